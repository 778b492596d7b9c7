#include "conformance/judges/rejections.h"

#include "conformance/judges/judges.h"
#include "lib/base/http_status.h"

enum {
    /* One or two may come of a slot that is freed a moment after its answer has ended. */
    PROVING_IDLE_REJECTIONS = 3
};

static bool met_our_load(const struct record *record)
{
    FOR_EACH_RECORD (other, record->history) {
        if (!record_was_rejected(other) && other->status->started_ns <= record->status->ended_ns &&
            other->status->ended_ns >= record->status->started_ns) {
            return true;
        }
    }
    return record->follows_drop;
}

struct rejections rejections_of(const struct history *history)
{
    struct rejections rejections = {0};
    FOR_EACH_RECORD (record, history) {
        if (record_finds_no_service(record)) {
            continue;
        }
        rejections.while_idle += record_was_rejected(record) && !met_our_load(record);
        /* What is dropped before its response may have been about to be rejected. */
        bool is_unknown = record->dropped_ns != 0 && record->status->headers_ns == 0;
        if (record->ask.purpose == PURPOSE_RETRIED || is_unknown) {
            continue;
        }
        rejections.sent++;
        if (record_was_rejected(record) && rejections.rejected++ == 0) {
            rejections.first = record;
        }
    }
    return rejections;
}

bool rejections_are_most(const struct rejections *rejections)
{
    return 2 * rejections->rejected > rejections->sent;
}

bool rejections_starve(const struct rejections *rejections)
{
    return rejections_are_most(rejections) && (rejections->rejected == rejections->sent ||
                                               rejections->while_idle >= PROVING_IDLE_REJECTIONS);
}

char *rejections_describe(const struct rejections *rejections)
{
    return text_format("%d of %d request%s refused: %s", rejections->rejected, rejections->sent,
                       rejections->sent == 1 ? " was" : "s were", rejections->first->status->cause);
}

/* A 429 speaks of the client's allowance (RFC 6585), unless it is the very answer that the target
 * gives when its slots are full: then they have stayed full, with no client left. */
bool rejections_shut_us_out(const struct history *history)
{
    const struct liveness_record *liveness = &history->liveness;
    return liveness->state == LIVENESS_REFUSING ||
           (liveness->state == LIVENESS_BUSY && liveness->http_status == HTTP_STATUS_TOO_MANY &&
            !text_equal(liveness->cause.message, history->traits->concurrency.full.message));
}

/* Unless the check found a fault, takes back a verdict or a reason that rejections may have caused.
 */
void judge_rejections(const struct history *history, struct judgement *judgement)
{
    struct rejections rejections = rejections_of(history);
    struct report *gravest = judgement_gravest(judgement);
    enum verdict verdict = gravest != NULL ? gravest->entry.verdict : VERDICT_PASS;
    if (rejections.rejected == 0 || verdict == VERDICT_FAIL || verdict == VERDICT_WARN) {
        return;
    }
    char *account = rejections_describe(&rejections);
    if (rejections_starve(&rejections) || (verdict != VERDICT_PASS && rejections.while_idle > 0)) {
        judgement_clear(judgement);
        verdict_inconclusive(judgement, "%s", account);
    } else if (verdict == VERDICT_INCONCLUSIVE && rejections_are_most(&rejections)) {
        char *summary = text_format("%s; %s", gravest->entry.summary, account);
        free(gravest->entry.summary);
        gravest->entry.summary = summary;
    }
    free(account);
}
