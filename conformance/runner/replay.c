#include "conformance/runner/replay.h"

#include "conformance/judges/rejections.h"
#include "conformance/probes/playback.h"
#include "conformance/promises/promise.h"
#include "lib/base/units.h"
#include "lib/launch/launch.h"

/* A race may need several runs, for as long as they are quick. */
#define REPEATING_NS (5 * NS_PER_S)
#define SLOWER_NS NS_PER_S
#define SLOWER 2.5

enum {
    MAX_RUNS = 10
};

/* A scenario that names no failure is held to all that no near tie, lack or busy machine can
 * explain. */
static bool matches(const struct scenario_failure *failure, const struct anomaly *anomaly)
{
    if (failure->claim == CLAIM_NONE) {
        return anomaly->strength >= STRENGTH_STRUCTURAL && anomaly->claim != CLAIM_SERVED &&
               anomaly->claim != CLAIM_PACE &&
               (anomaly->promise == NULL || anomaly->promise->option == NULL);
    }
    return anomaly->claim == failure->claim &&
           (failure->detail == NULL || failure->claim == CLAIM_ANSWERED ||
            text_equal(failure->detail, anomaly->detail)) &&
           (anomaly->strength >= STRENGTH_STRUCTURAL || anomaly->step == failure->step);
}

static void judge_pace(const struct playback *playback, struct judgement *judgement)
{
    const struct scenario_failure *failure = &playback->scenario->failure;
    if (failure->claim != CLAIM_PACE || failure->detail != NULL || failure->step == 0 ||
        failure->other == 0) {
        return;
    }
    const struct record *late = playback->records[failure->step - 1];
    const struct record *early = playback->records[failure->other - 1];
    if (late != NULL && early != NULL &&
        (double)(record_duration_ns(late) - SLOWER_NS) >
            SLOWER * (double)record_duration_ns(early)) {
        verdict_fail(judgement, late, "a request took %s, where one like it had taken %s",
                     units_duration(record_duration_ns(late)).text,
                     units_duration(record_duration_ns(early)).text);
    }
}

static void judge_playback(const struct playback *playback, struct judgement *judgement)
{
    const struct history *history = playback->history;
    if (history_ends_down(history) && !rejections_shut_us_out(history)) {
        judge_liveness(history, judgement);
        return;
    }
    struct anomalies anomalies;
    anomalies_find(playback, &anomalies);
    for (size_t index = 0; index < anomalies.all.count; index++) {
        if (matches(&playback->scenario->failure, &anomalies.all.items[index])) {
            anomaly_report(&anomalies.all.items[index], judgement);
        }
    }
    anomalies_free(&anomalies);
    judge_pace(playback, judgement);
    struct rejections rejections = rejections_of(history);
    if (rejections_starve(&rejections) || history_ends_down(history)) {
        verdict_inconclusive(judgement, "the target's limits kept the scenario from running");
    }
}

struct check_entry replay_judge(struct check_context *check, const struct scenario *scenario)
{
    struct judgement judgement = {RULE_EXPLORE_REPLIES, check->target};
    for (enum rule_id rule = 0; scenario->id != NULL && rule < RULE_COUNT; rule++) {
        judgement.rule = text_starts_with(scenario->id, rules[rule].id) ? rule : judgement.rule;
    }
    int64_t started_ns = clock_now_ns();
    int runs = 0;
    char *output = NULL;
    while (scenario->failure.claim != CLAIM_CHECK && check->stopped == NULL && runs < MAX_RUNS &&
           judgement_gravest(&judgement) == NULL && clock_now_ns() - started_ns < REPEATING_NS) {
        struct playback playback = playback_of(check, scenario);
        context_begin_attempt(check, judgement.rule, NULL);
        playback_run(check, &playback);
        playback_ask_for_life(check);
        if (check->stopped == NULL && !check->attempt.was_paused) {
            judge_playback(&playback, &judgement);
            runs++;
        }
        free(output);
        output = launch_output(check->settings->launch, check->output_mark);
        context_end_attempt(check);
        free(playback.records);
    }
    if (runs == 0) {
        verdict_inconclusive(
            &judgement, "%s",
            check->stopped != NULL ? check->stopped
            : scenario->failure.claim == CLAIM_CHECK
                ? "only its check can judge this scenario, and that needs other options"
                : "Weir itself was paused");
    }
    verdict_pass(&judgement, "held in %d run%s", runs, text_plural((size_t)runs));
    struct report *report = judgement_gravest(&judgement);
    struct check_entry entry = report->entry;
    report->entry = (struct check_entry){0};
    judgement_clear(&judgement);
    entry.id = text_copy(scenario->id != NULL ? scenario->id : rules[judgement.rule].id);
    entry.duration_ns = clock_now_ns() - started_ns;
    if (entry.verdict == VERDICT_FAIL) {
        entry.evidence.trigger = text_copy(scenario->trigger);
        entry.evidence.server_output = output;
        output = NULL;
    }
    free(output);
    return entry;
}
