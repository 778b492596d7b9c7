/* connection/: a connection can be used again, unless the server said that it would close. Each
 * subject was offered the connection of the request before it. */
#include "conformance/judges/judges.h"

enum {
    /* A balancer may retire a connection now and then; a client notices that before it sends. */
    PROVING_CLOSES = 2
};

static bool ended_cleanly(const struct record *record)
{
    return record_is_ok(record) || record_was_refused(record);
}

static bool precedes_subject(const struct record *record)
{
    return record->next != NULL && record->next->ask.purpose == PURPOSE_SUBJECT &&
           ended_cleanly(record);
}

static bool needed_new_connection(const struct record *record)
{
    const struct call_status *status = record->status;
    return !status->lost_reused_connection && !status->reused_connection && status->sent_ns != 0;
}

struct reuse reuse_of(const struct history *history)
{
    struct reuse reuse = {0};
    FOR_EACH_RECORD (record, history) {
        if (precedes_subject(record)) {
            bool announced = record->status->announced_close;
            reuse.announced += announced;
            reuse.offered += !announced;
            reuse.closed += !announced && needed_new_connection(record->next);
        }
    }
    return reuse;
}

static void judge_offer(struct judgement *judgement, const struct record *before, int32_t closed)
{
    const struct record *after = before->next;
    const char *what = before->ask.flaw != FLAW_NONE ? "a refused request" : "a stream";
    enum symptom symptom = record_symptom(after);
    if (after->status->lost_reused_connection) {
        verdict_fail(judgement, after, "a request was lost on the connection of %s", what);
    } else if (needed_new_connection(after)) {
        verdict_give(judgement, closed >= PROVING_CLOSES ? VERDICT_FAIL : VERDICT_WARN, SYMPTOM_OWN,
                     before, "the connection was closed after %s, with no Connection: close", what);
    } else if (symptom == SYMPTOM_HANG || symptom == SYMPTOM_FAILED) {
        verdict_fail_by_outcome(judgement, after, "a valid request failed on the connection of %s",
                                what);
    } else {
        return;
    }
    verdict_observe(judgement, "before that, %s", record_describe(before).text);
}

void judge_reuse(const struct history *history, struct judgement *judgement)
{
    struct reuse reuse = reuse_of(history);
    FOR_EACH_RECORD (record, history) {
        if (precedes_subject(record) && !record->status->announced_close) {
            judge_offer(judgement, record, reuse.closed);
        }
    }
    judgement->suspects = reuse.closed > 0;
    if (reuse.offered > 0) {
        verdict_pass(judgement, "reused %d time%s", reuse.offered,
                     text_plural((size_t)reuse.offered));
    } else if (reuse.announced > 0) {
        verdict_pass(judgement, "the target says that it will close each connection");
    } else {
        verdict_inconclusive(judgement,
                             "no request ended in a way that leaves a connection to reuse");
    }
}
