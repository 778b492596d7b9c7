/* A run's requests by model or by URL. Each part is a run of its own, so its figures are derived as
 * the whole's are. It lacks the servers' metrics, and the course of its tokens over time. */
#ifndef WEIR_MEASURE_BREAKDOWN_H
#define WEIR_MEASURE_BREAKDOWN_H

#include "lib/measure/bench_result.h"

/* It borrows from the run. */
struct breakdown {
    struct bench_run *parts; /* one for each of the run's names */
    size_t count;
    struct bench_run sorted; /* owns the parts' records and token bins */
};

struct breakdown breakdown_create(const struct bench_run *run, enum grouping grouping);
void breakdown_free(struct breakdown *breakdown);

#endif
