/* connection/: the only requests that share connections. They go one at a time, so each is offered
 * the connection of the one before. */
#include "conformance/checks/check.h"

#define REUSE_NS (6 * NS_PER_S)

enum {
    STREAM_TOKENS = 3
};

static const struct record *run_shared(struct check_context *check, struct ask ask)
{
    ask.shares_connection = true;
    return probe_run(check, ask);
}

static bool needs_more(struct check_context *check, int32_t sent)
{
    struct reuse reuse = reuse_of(check_history(check));
    bool always_closes = reuse.offered == 0 && reuse.announced >= FLAW_COUNT;
    return !always_closes && check_repeats(check, sent, AMPLE_REQUESTS, REUSE_NS);
}

/* An idle connection would hold up a server that attends to one at a time. */
static void close_shared(struct check_context *check)
{
    if (check_goes_on(check)) {
        run_shared(check, (struct ask){.purpose = PURPOSE_LOAD, .tokens = 1, .ends_sharing = true});
    }
}

static void reuse_after_streams(struct check_context *check)
{
    run_shared(check,
               (struct ask){.purpose = PURPOSE_LOAD, .stream = true, .tokens = STREAM_TOKENS});
    for (int32_t sent = 0; needs_more(check, sent); sent++) {
        run_shared(check, tiny_answer(true));
    }
    close_shared(check);
}

static void reuse_after_refusals(struct check_context *check)
{
    for (int32_t sent = 0; needs_more(check, sent); sent++) {
        /* An unknown path is refused before the body is read, so it is every second one. */
        enum flaw flaw = sent % 2 == 0 ? FLAW_PATH : FLAW_JSON + sent / 2 % (FLAW_PATH - FLAW_JSON);
        if (record_was_refused(
                run_shared(check, with_purpose(bad_request(flaw, false), PURPOSE_LOAD)))) {
            run_shared(check, tiny_answer(false));
        }
    }
    close_shared(check);
}

const struct check connection_checks[] = {
    {RULE_CONNECTION_AFTER_STREAM, reuse_after_streams, judge_reuse, NEEDS_STREAMS | NEEDS_HTTP1,
     .is_serial = true},
    {RULE_CONNECTION_AFTER_REFUSAL, reuse_after_refusals, judge_reuse, NEEDS_HTTP1,
     .is_serial = true},
    {0},
};
