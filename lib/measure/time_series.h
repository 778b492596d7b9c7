/* A run's load and results over time, in bins of a round width. */
#ifndef WEIR_MEASURE_TIME_SERIES_H
#define WEIR_MEASURE_TIME_SERIES_H

#include "lib/measure/bench_result.h"

enum {
    TIME_SERIES_MAX_BINS = 120
};

struct time_series {
    int64_t bin_ns;
    int64_t end_ns;
    size_t count;
    double output_tokens_per_s[TIME_SERIES_MAX_BINS];
    double open_streams[TIME_SERIES_MAX_BINS]; /* the mean over the bin */
    double sent[TIME_SERIES_MAX_BINS];
    double ok[TIME_SERIES_MAX_BINS]; /* by when they ended */
    double failed[TIME_SERIES_MAX_BINS];
};

void time_series_fill(struct time_series *series, const struct bench_run *run);

/* Fills `values_ms` with a percentile of a latency, by when the requests started; NAN for a bin in
 * which no ok request did. It is within 0.5%. */
void time_series_latency_ms(const struct time_series *series, const struct bench_run *run,
                            enum latency latency, double share, double *values_ms);

/* The last bin ends with the run, and is from a half to one and a half times as wide. */
int64_t time_series_bin_end_ns(const struct time_series *series, size_t bin);

#endif
