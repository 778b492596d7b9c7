/* Counts durations in buckets that are within 0.5% of their values. All zero is empty. */
#ifndef WEIR_MEASURE_HISTOGRAM_H
#define WEIR_MEASURE_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 7, /* each doubling has 128 buckets, whose middles are within 0.4% */
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS) << HISTOGRAM_STEP_BITS,
};

struct histogram {
    int64_t count;
    int64_t min_ns;
    int64_t max_ns;
    double sum_ns;
    double sum_of_squares;
    int64_t *buckets; /* NULL while empty */
};

/* A negative duration counts as 0. */
void histogram_add(struct histogram *histogram, int64_t duration_ns);
void histogram_add_many(struct histogram *histogram, int64_t duration_ns, int64_t count);
void histogram_merge(struct histogram *histogram, const struct histogram *other);

/* `share` is from 0 to 1. NAN when the histogram is empty. */
double histogram_percentile_ns(const struct histogram *histogram, double share);

/* The duration that a bucket stands for. */
int64_t histogram_bucket_ns(size_t bucket);
void histogram_free(struct histogram *histogram);

#endif
