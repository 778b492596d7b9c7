/* What the readings of one Prometheus page show together: how far its counters have risen, through
 * any restart, and whether more than one process answers for it. */
#ifndef WEIR_BENCH_PAGE_HISTORY_H
#define WEIR_BENCH_PAGE_HISTORY_H

#include "lib/client/target/gauges.h"

/* All zero to begin with. */
struct counter_history {
    bool has_value;
    double last;
    double rise;
};

/* Returns the rise since the first value. That is NAN for the first, and for NAN. */
double counter_history_take(struct counter_history *history, double value);

enum {
    PAGE_HISTORY_IDENTITIES = 64
};

/* All zero to begin with. */
struct page_history {
    struct counter_history counters[PAGE_VALUE_COUNT];
    uint64_t identities[PAGE_HISTORY_IDENTITIES]; /* the latest, in a ring */
    size_t identity_count;
    int32_t restarts;    /* or jumps to another replica */
    int32_t unexplained; /* of those, the ones that no failed reading came before */
    bool missed_last;    /* the last reading failed */
    bool is_balanced;
};

/* Replaces each counter in `values` with its rise. */
void page_history_take(struct page_history *history, struct page_values *values);

#endif
