/* explore/: the rules that the explorer judges in one run of its own, and the one that waits. */
#include "conformance/checks/check.h"

/* A server may unload its model when it is idle. */
#define RELOADING_NS (20 * NS_PER_S)

/* A pause may come once by chance, so a failure is tried again. */
static void ask_after_idling(struct check_context *check)
{
    struct ask ask = short_answer(check, 0, true);
    ask.prompt = "Tell a long story."; /* so that no other rule takes it for an ordinary request */
    ask.allowance_ns = check_target(check)->first_token_timeout_ns == 0 ? RELOADING_NS : 0;
    for (int tries = 0; tries < 2; tries++) {
        probe_run(check, with_purpose(ask, PURPOSE_CONTROL));
        wait_for_time(check, check_settings(check)->idle_ns);
        const struct record *record = probe_run(check, ask);
        if (record_finished(record)) {
            return;
        }
        check_liveness(check);
        if (history_ends_down(check_history(check))) {
            return;
        }
    }
}

const struct check explore_checks[] = {
    {RULE_EXPLORE_SURVIVES, .needs = NEEDS_EXPLORING},
    {RULE_EXPLORE_REPLIES, .needs = NEEDS_EXPLORING},
    {RULE_EXPLORE_BYSTANDERS, .needs = NEEDS_EXPLORING},
    {RULE_EXPLORE_TWINS, .needs = NEEDS_EXPLORING},
    {RULE_EXPLORE_OPTIONS, .needs = NEEDS_EXPLORING},
    {RULE_EXPLORE_REPEATS, .needs = NEEDS_EXPLORING},
    {RULE_EXPLORE_PACE, .needs = NEEDS_EXPLORING},
    {RULE_EXPLORE_IDLE, ask_after_idling, judge_idle, NEEDS_IDLE, .is_serial = true},
    {0},
};
