#include "bench/load/page_history.h"

#include <math.h>

enum {
    /* A server may once restart between two readings, but hardly twice without missing one. */
    MAX_UNEXPLAINED_RESTARTS = 1
};

/* A counter that falls has started again from 0, as Prometheus takes it. */
double counter_history_take(struct counter_history *history, double value)
{
    if (isnan(value)) {
        return NAN;
    }
    bool had_value = history->has_value;
    history->rise += !had_value ? 0 : value >= history->last ? value - history->last : value;
    history->has_value = true;
    history->last = value;
    return had_value ? history->rise : NAN;
}

/* A process that has ended never answers again. */
static void take_identity(struct page_history *history, uint64_t identity)
{
    size_t count = history->identity_count;
    if (count > 0 && history->identities[(count - 1) % PAGE_HISTORY_IDENTITIES] == identity) {
        return;
    }
    for (size_t i = 0; i < MIN(count, PAGE_HISTORY_IDENTITIES); i++) {
        history->is_balanced |= history->identities[i] == identity;
    }
    history->identities[history->identity_count++ % PAGE_HISTORY_IDENTITIES] = identity;
}

void page_history_take(struct page_history *history, struct page_values *values)
{
    bool is_first = history->identity_count == 0;
    take_identity(history, values->identity);
    bool fell = false;
    for (int i = PAGE_PREEMPTIONS; i < PAGE_VALUE_COUNT; i++) {
        struct counter_history *counter = &history->counters[i];
        fell |= counter->has_value && values->of[i] < counter->last;
        /* A counter with labels is not on the page until it has counted something. */
        counter->has_value |= !is_first && !isnan(values->of[i]);
        values->of[i] = counter_history_take(counter, values->of[i]);
    }
    history->restarts += fell;
    history->unexplained += fell && !history->missed_last;
    history->is_balanced |= history->unexplained > MAX_UNEXPLAINED_RESTARTS;
    history->missed_last = false;
}
