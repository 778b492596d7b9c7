/* gateway/: Weir is the server behind the target, so whatever arrives can be held against what was
 * sent. */
#include "conformance/judges/difference.h"
#include "conformance/judges/judges.h"
#include "lib/base/units.h"

#include <string.h>

/* Tokens are sent 50 ms apart. A delay of two shows to a reader, and one of five is a buffer's. */
#define TOLERABLE_DELAY_NS (100 * NS_PER_MS)
#define BUFFERED_DELAY_NS (250 * NS_PER_MS)

/* False, with a verdict for a subject, unless it is one that came through to the upstream. */
static bool judge_arrival(struct judgement *judgement, const struct record *record)
{
    if (record->ask.purpose != PURPOSE_SUBJECT || record->upstream == NULL) {
        return false;
    }
    if (record->upstream->arrivals == 0) {
        verdict_inconclusive(judgement, "a request never reached --upstream-port: %s",
                             record_describe(record).text);
    }
    return record->upstream->arrivals > 0;
}

static void judge_intact(struct judgement *judgement, const struct record *record)
{
    const char *what = record->ask.label;
    const char *type = record->status->content_type;
    struct buffer sent = {0};
    upstream_append_text(&sent, record->upstream->plan.tokens);
    struct difference difference = difference_between(buffer_text(&sent), record_text(record));
    if (!record_is_ok(record)) {
        verdict_fail(judgement, record, "%s did not get through", what);
    } else if (difference.kind != DIFFERENCE_NONE) {
        verdict_fail(judgement, record, "the gateway changed the text of %s", what);
        verdict_quote(judgement, "sent", buffer_text(&sent), difference.offset);
        verdict_quote(judgement, "received", record_text(record), difference.offset);
    } else if (record->ask.stream && strcasestr(type, "text/event-stream") == NULL) {
        verdict_fail(judgement, record, "the gateway changed the content type of a stream to '%s'",
                     type);
    }
    buffer_free(&sent);
}

/* The upstream's streams break no rule, so whatever the validator warns of is the gateway's. */
void judge_gateway_bytes(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (!judge_arrival(judgement, record)) {
            continue;
        }
        judge_intact(judgement, record);
        for (size_t index = 0; record_is_ok(record) && index < record->facts->findings.count;
             index++) {
            verdict_of_finding(judgement, SYMPTOM_OWN, record,
                               &record->facts->findings.items[index]);
        }
    }
    verdict_pass(judgement, "text survived splits at every byte, CRLF and comments");
}

void judge_gateway_silence(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (judge_arrival(judgement, record)) {
            judge_intact(judgement, record);
            verdict_pass(judgement, "silences of %s survived; --silence tries longer",
                         units_duration(record->upstream->plan.silence_ns).text);
        }
    }
}

static int compare_times(const void *left, const void *right)
{
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

void judge_gateway_delay(const struct history *history, struct judgement *judgement)
{
    const struct record *record = history_first(history, PURPOSE_SUBJECT);
    if (record == NULL || !judge_arrival(judgement, record)) {
        return;
    }
    const struct upstream_log *log = record->upstream;
    int64_t delays_ns[MAX_UPSTREAM_TOKENS];
    int32_t count = 0;
    size_t sent_bytes = strlen(upstream_token(0));
    for (size_t index = 0; index < record->deltas.count; index++) {
        const struct delta *delta = &record->deltas.items[index];
        for (; count < log->plan.tokens && sent_bytes <= delta->text_end; count++) {
            delays_ns[count] = MAX(delta->time_ns - log->token_sent_ns[count], 0);
            sent_bytes += strlen(upstream_token(count + 1));
        }
    }
    if (count == 0 || 2 * count < log->plan.tokens) {
        verdict_inconclusive(judgement, "too few tokens came through to time: %s",
                             record_describe(record).text);
        return;
    }
    qsort(delays_ns, (size_t)count, sizeof delays_ns[0], compare_times);
    int64_t proven_ns = delays_ns[count / 2] - record->stalled_ns;
    enum verdict verdict = proven_ns > BUFFERED_DELAY_NS    ? VERDICT_FAIL
                           : proven_ns > TOLERABLE_DELAY_NS ? VERDICT_WARN
                                                            : VERDICT_PASS;
    verdict_give(judgement, verdict, SYMPTOM_OWN, record,
                 "the gateway adds %s to the median token, and %s at most",
                 units_duration(delays_ns[count / 2]).text,
                 units_duration(delays_ns[count - 1]).text);
}

void judge_gateway_drop(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (!judge_arrival(judgement, record)) {
            continue;
        }
        if (record->dropped_ns == 0) {
            verdict_inconclusive(judgement, "a request ended before it could be dropped: %s",
                                 record_describe(record).text);
        } else if (record->upstream->left_ns == 0) {
            verdict_give(judgement, record->ask.stream ? VERDICT_FAIL : VERDICT_WARN, SYMPTOM_OWN,
                         record,
                         "%s after a client left %s, the upstream's connection was still open",
                         units_duration(GATEWAY_GRACE_NS).text, record->ask.label);
        }
    }
    verdict_pass(judgement, "closes and resets reached the upstream, before and during the answer");
}

void judge_gateway_failures(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (!judge_arrival(judgement, record)) {
            continue;
        }
        enum outcome outcome = record->status->outcome;
        bool hides_status =
            record->upstream->plan.tokens == 0 && record->status->http_status / 100 == 2;
        if (outcome == OUTCOME_HANG) {
            verdict_fail(judgement, record, "the client was left waiting after %s",
                         record->ask.label);
        } else if (outcome != OUTCOME_STREAM_ERROR &&
                   (outcome == OUTCOME_OK || hides_status || record->facts->done ||
                    record->facts->finished)) {
            verdict_fail(judgement, record, "%s upstream reached the client as a success",
                         record->ask.label);
        } else if (hides_status) {
            verdict_warn(judgement, record, "%s upstream became HTTP %d with an error inside",
                         record->ask.label, record->status->http_status);
        }
    }
    verdict_pass(judgement, "errors, resets and cut streams all reached the client as failures");
}

/* Retrying after a clear refusal is a policy; after silence or some of an answer, a gamble. */
void judge_gateway_once(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (judge_arrival(judgement, record) && record->upstream->arrivals > 1) {
            const struct upstream_plan *plan = &record->upstream->plan;
            bool was_refused = plan->tokens == 0 && plan->ending == ENDING_ERROR;
            verdict_give(judgement, was_refused ? VERDICT_WARN : VERDICT_FAIL, SYMPTOM_OWN, record,
                         "after %s, one request was sent upstream %d times", record->ask.label,
                         record->upstream->arrivals);
        }
    }
    verdict_pass(judgement, "each of %d failed requests was sent once",
                 history_sent(history, PURPOSE_SUBJECT));
}
