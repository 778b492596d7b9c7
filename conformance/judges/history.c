#include "conformance/judges/history.h"

#define PROBE_TIMEOUT_NS NS_PER_S /* that Kubernetes has by default */

struct record *history_add(struct history *history, struct ask ask, bool starts_batch)
{
    struct record *record = MEMORY_NEW(struct record, 1);
    ask.label = text_copy(ask.label);
    ask.prompt = text_copy(ask.prompt);
    ask.stop = text_copy(ask.stop);
    *record = (struct record){.history = history, .number = ++history->count, .ask = ask};
    record->batch = starts_batch || history->last == NULL ? record->number : history->last->batch;
    *(history->last != NULL ? &history->last->next : &history->first) = record;
    history->last = record;
    return record;
}

void history_free(struct history *history)
{
    while (history->first != NULL) {
        struct record *next = history->first->next;
        record_destroy(history->first);
        history->first = next;
    }
    free(history->slot_counts.items);
    free(history->releases.items);
    free(history->health.items);
    *history = (struct history){0};
}

const struct record *history_first(const struct history *history, enum purpose purpose)
{
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == purpose) {
            return record;
        }
    }
    return NULL;
}

const struct record *history_last(const struct history *history, enum purpose purpose)
{
    const struct record *last = NULL;
    FOR_EACH_RECORD (record, history) {
        last = record->ask.purpose == purpose ? record : last;
    }
    return last;
}

int32_t history_sent(const struct history *history, enum purpose purpose)
{
    int32_t sent = 0;
    FOR_EACH_RECORD (record, history) {
        sent += record->ask.purpose == purpose;
    }
    return sent;
}

int32_t history_served(const struct history *history, enum purpose purpose)
{
    int32_t served = 0;
    FOR_EACH_RECORD (record, history) {
        served += record->ask.purpose == purpose && record_was_served(record);
    }
    return served;
}

int32_t history_dropped(const struct history *history)
{
    int32_t dropped = 0;
    FOR_EACH_RECORD (record, history) {
        dropped += record->dropped_ns != 0;
    }
    return dropped;
}

bool history_ends_down(const struct history *history)
{
    return history->liveness.state != LIVENESS_PENDING && history->liveness.state != LIVENESS_ALIVE;
}

const char *history_death_detail(const struct history *history)
{
    return history->liveness.state == LIVENESS_MUTE ? "text" : NULL;
}

bool health_is_good(const struct health_answer *answer)
{
    return answer->status / 100 == 2 && answer->wait_ns < PROBE_TIMEOUT_NS;
}

const struct record *batch_after(const struct record *first)
{
    const struct record *record = first;
    while (record != NULL && record->batch == first->batch) {
        record = record->next;
    }
    return record;
}

int32_t batch_size(const struct record *first)
{
    int32_t size = 0;
    FOR_EACH_IN_BATCH (record, first) {
        size++;
    }
    return size;
}

int32_t batch_served(const struct record *first)
{
    int32_t served = 0;
    FOR_EACH_IN_BATCH (record, first) {
        served += record_was_served(record);
    }
    return served;
}

int64_t batch_duration_ns(const struct record *first)
{
    int64_t duration_ns = 1;
    FOR_EACH_IN_BATCH (record, first) {
        duration_ns = MAX(duration_ns, record->status->ended_ns - first->status->started_ns);
    }
    return duration_ns;
}

double batch_gain(const struct record *first)
{
    int64_t serial_ns = 0;
    FOR_EACH_IN_BATCH (record, first) {
        const struct traits *traits = record->history->traits;
        if (record_is_ok(record)) {
            int32_t tokens = MIN(record_tokens(record), record->cap);
            serial_ns += traits->first_token_ns + MAX(tokens - 1, 0) * traits->token_ns;
        }
    }
    return (double)serial_ns / (double)batch_duration_ns(first);
}

/* The last quarter is left out, so that a stream that takes over a slot never seems to overlap the
 * one that had it. */
static bool was_advancing(const struct record *record, int64_t time_ns)
{
    int64_t first_ns = record->facts->first_content_ns;
    int64_t span_ns = record->facts->last_content_ns - first_ns;
    return first_ns != 0 && time_ns >= first_ns && time_ns < first_ns + span_ns - span_ns / 4;
}

struct concurrency batch_overlap(const struct record *first)
{
    struct concurrency most = {0};
    FOR_EACH_IN_BATCH (record, first) {
        int64_t time_ns = record->facts->first_content_ns;
        int64_t fill_ns = time_ns - first->status->started_ns;
        int32_t streams = 0;
        FOR_EACH_IN_BATCH (other, first) {
            streams += was_advancing(other, time_ns);
        }
        if (streams > most.streams || (streams == most.streams && fill_ns < most.fill_ns)) {
            most.streams = streams;
            most.fill_ns = fill_ns;
        }
    }
    return most;
}
