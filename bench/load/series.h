/* The runs of one `weir bench`: a single load, or a sweep over several, any number of times. */
#ifndef WEIR_BENCH_SERIES_H
#define WEIR_BENCH_SERIES_H

#include "bench/load/load.h"
#include "reports/result/result.h"

#include <stdio.h>

struct levels {
    double *items;
    size_t count;
    size_t capacity;
};

/* An empty list was not asked for. At most one has several values, and is the sweep. */
struct series {
    struct levels concurrency;
    struct levels rate_per_s;
    struct levels speed;
    int32_t repeats;
};

void series_free(struct series *series);

/* Refuses a series that contradicts itself or `base`, the rest of its loads. */
bool series_check(const struct series *series, const struct load *base, struct error *error);

/* Adds the runs and their description to `result`. A run that is cut short is the last. */
void series_run(const struct series *series, const struct load *base, struct result *result);

/* Prints each load once. False when `out` cannot be written. */
bool series_dry_run(const struct series *series, const struct load *base, FILE *out);

#endif
