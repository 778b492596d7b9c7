#include "conformance/judges/history.h"

enum {
    /* The smallest KV cache that a server has by default. */
    SMALLEST_CACHE_TOKENS = 2048
};

const char *symptom_name(enum symptom symptom)
{
    static const char *const names[SYMPTOM_COUNT] = {
        [SYMPTOM_HANG] = "hang",
        [SYMPTOM_LEFT_OPEN] = "left-open",
        [SYMPTOM_FAILED] = "error",
        [SYMPTOM_TRUNCATED] = "cut",
        [SYMPTOM_ERROR_EVENT] = "error-event",
        [SYMPTOM_MALFORMED] = "malformed",
        [SYMPTOM_WRONG_INDEX] = "wrong-index",
        [SYMPTOM_WRONG_TEXT] = "wrong-text",
        [SYMPTOM_TOO_LONG] = "too-long",
        [SYMPTOM_DISAGREES] = "disagrees",
    };
    return names[symptom];
}

/* As when a key expires or its credit runs out, in the middle of a check. */
static bool was_shut_out(const struct record *record)
{
    const struct liveness_record *liveness = &record->history->liveness;
    return record_was_refused(record) && liveness->state == LIVENESS_REFUSING &&
           liveness->http_status == record->status->http_status;
}

enum symptom record_symptom(const struct record *record)
{
    enum symptom of_plain = record->facts->content_chunks > 0 ? SYMPTOM_MALFORMED : SYMPTOM_FAILED;
    switch (record->status->outcome) {
    case OUTCOME_OK:
    case OUTCOME_CANCELLED:
    case OUTCOME_REJECTED:
        return SYMPTOM_OWN;
    case OUTCOME_HANG:
        return record->facts->finished || record->facts->done ? SYMPTOM_LEFT_OPEN : SYMPTOM_HANG;
    case OUTCOME_TRUNCATED:
        return record->ask.stream ? SYMPTOM_TRUNCATED : of_plain;
    case OUTCOME_STREAM_ERROR:
        return record->ask.stream ? SYMPTOM_ERROR_EVENT : of_plain;
    case OUTCOME_MALFORMED:
    case OUTCOME_UNFULFILLED:
        return SYMPTOM_MALFORMED;
    default:
        return was_shut_out(record) || record->status->client_fault ? SYMPTOM_OWN : SYMPTOM_FAILED;
    }
}

bool record_finished(const struct record *record)
{
    enum symptom symptom = record_symptom(record);
    return symptom == SYMPTOM_OWN || symptom == SYMPTOM_MALFORMED;
}

/* Three quarters of the cache are enough, since the count leaves out the chat template. */
bool record_was_under_pressure(const struct record *record)
{
    int32_t context = record->history->target->max_context;
    int64_t cache = context > 0 ? MIN(context, SMALLEST_CACHE_TOKENS) : SMALLEST_CACHE_TOKENS;
    return record->had_company && 4 * record->tokens_in_flight >= 3 * cache;
}

static bool failed_under_pressure(const struct record *record)
{
    return record_was_under_pressure(record) && record_has_readable_error(record);
}

/* No API has a code for a full cache. It differs from a full queue in that it also ends streams
 * that are under way. */
bool record_met_full_cache(const struct record *record)
{
    if (!failed_under_pressure(record)) {
        return false;
    }
    FOR_EACH_RECORD (other, record->history) {
        if (other->facts->content_chunks > 0 && failed_under_pressure(other)) {
            return true;
        }
    }
    return false;
}
