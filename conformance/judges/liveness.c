/* Whether the target is there: at first, and after each check. */
#include "conformance/judges/judges.h"
#include "conformance/judges/rejections.h"
#include "lib/base/units.h"

void judge_first_requests(const struct history *history, struct judgement *judgement)
{
    const struct record *last = history->last;
    if (history->traits->plain.works || history->traits->streams.works ||
        record_was_refused(last) || record_was_rejected(last) ||
        last->status->http_status / 100 == 3) {
        return;
    }
    verdict_fail(judgement, last,
                 record_hung(last) ? "the target answers no request, not even for one token"
                                   : "the target completes no request");
    if (history->liveness.health_status / 100 == 2) {
        verdict_observe(judgement, "/health still answers %d", history->liveness.health_status);
    }
}

bool has_said_something(const struct history *history)
{
    bool said = false;
    FOR_EACH_RECORD (record, history) {
        said |= record->answer[0] != '\0' || record->choices[0].tool_count > 0;
    }
    return said;
}

/* Every rule about text holds in an answer that has none. The last request has left room for
 * reasoning that is not shown. */
void judge_first_answers(const struct history *history, struct judgement *judgement)
{
    const struct record *last = history->last;
    if (last->ask.purpose == PURPOSE_SUBJECT && !has_said_something(history) &&
        last->facts->usage.reasoning <= 0 && !record_was_rejected(last)) {
        verdict_fail(judgement, last,
                     "no answer has any text but white space, whatever the prompt and the cap");
    }
}

const char *liveness_words(enum liveness state)
{
    switch (state) {
    case LIVENESS_DEAD:
        return "is dead";
    case LIVENESS_WEDGED:
        return "is wedged";
    case LIVENESS_MUTE:
        return "gives only empty answers";
    case LIVENESS_BUSY:
        return "refuses every request";
    default:
        return "fails every request";
    }
}

/* Nothing milder can explain what ends in a dead target, so the report becomes the rule's own. */
static void add_to_failure(struct judgement *judgement, const char *state)
{
    struct report *gravest = judgement_gravest(judgement);
    struct report failure = *gravest;
    *gravest = (struct report){0};
    judgement_clear(judgement);
    char *summary = text_format("%s; now the target %s", failure.entry.summary, state);
    free(failure.entry.summary);
    failure.entry.summary = summary;
    judgement->latest = &judgement->reports[SYMPTOM_OWN];
    *judgement->latest = failure;
}

void judge_idle(const struct history *history, struct judgement *judgement)
{
    const struct record *last = history_last(history, PURPOSE_SUBJECT);
    if (last != NULL && !record_finished(last)) {
        verdict_fail(judgement, last, "the first request after a rest %s",
                     record_hung(last) ? "hung" : "failed");
    } else if (last != NULL && record_was_served(last)) {
        verdict_pass(judgement, "the first request after a rest took %s",
                     units_duration(record_duration_ns(last)).text);
    }
}

/* A busy machine may delay any one answer, so each must have been bad. */
void judge_health(const struct history *history, struct judgement *judgement)
{
    if (history->health.count < 2) {
        verdict_skip(judgement, "the target has no /health that answers at once when it is idle");
        return;
    }
    const struct health_answer *answer = &history->health.items[history->health.count - 1];
    struct units_text wait = units_duration(answer->wait_ns);
    bool was_busy = false;
    FOR_EACH_RECORD (record, history) {
        was_busy |= record->ask.purpose == PURPOSE_SUBJECT && record_was_served(record) &&
                    record->status->ended_ns > answer->asked_ns + answer->wait_ns;
    }
    if (health_is_good(answer) && was_busy) {
        verdict_pass(judgement, "it answered in %s, beside two requests", wait.text);
    } else if (health_is_good(answer) || history->health.count <= HEALTH_ROUNDS) {
        verdict_inconclusive(judgement, "no answer lasted long enough to tell");
    } else if (answer->status == 0 || answer->status / 100 == 2) {
        verdict_warn(judgement, NULL, "beside two requests, /health is silent for %s", wait.text);
    } else {
        verdict_warn(judgement, NULL, "beside two requests, /health answers %d", answer->status);
    }
}

/* A hang is never passed over. */
void judge_hangs(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (record_hung(record) && !judgement_fails(judgement)) {
            verdict_fail_by_outcome(judgement, record, "a request hung");
        }
    }
}

void judge_liveness(const struct history *history, struct judgement *judgement)
{
    const struct liveness_record *liveness = &history->liveness;
    if (!history_ends_down(history) || rejections_shut_us_out(history)) {
        return;
    }
    if (judgement_fails(judgement)) {
        add_to_failure(judgement, liveness_words(liveness->state));
    } else {
        const struct record *trigger = history_last(history, PURPOSE_SUBJECT);
        judgement_clear(judgement);
        verdict_fail(judgement, trigger != NULL ? trigger : history->last,
                     "afterwards the target %s", liveness_words(liveness->state));
    }
    observe_liveness(history, judgement);
}

void observe_liveness(const struct history *history, struct judgement *judgement)
{
    const struct liveness_record *liveness = &history->liveness;
    if (liveness->state == LIVENESS_MUTE) {
        verdict_observe(
            judgement,
            "afterwards, none of %d ordinary prompts got any text, not even with a high cap",
            TOPIC_COUNT);
    } else {
        verdict_observe(judgement, "afterwards, a one-token request: %s", liveness->cause.message);
    }
    if (liveness->health_status / 100 == 2) {
        verdict_observe(judgement, "/health still answers %d", liveness->health_status);
    }
}
