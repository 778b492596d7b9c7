#include "lib/measure/histogram.h"

#include "lib/base/macros.h"
#include "lib/base/memory.h"

#include <math.h>

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS,
    TOP_BIT = 63,
};

/* Like a float: an exponent, then the leading bits. */
static size_t bucket_of(int64_t duration_ns)
{
    int shift = TOP_BIT - __builtin_clzll((uint64_t)duration_ns | STEPS) - HISTOGRAM_STEP_BITS;
    return (size_t)shift * STEPS + (size_t)(duration_ns >> shift);
}

int64_t histogram_bucket_ns(size_t bucket)
{
    size_t shift = MAX(bucket / STEPS, 1) - 1;
    return ((int64_t)(bucket - shift * STEPS) << shift) + (INT64_C(1) << shift) / 2;
}

static void widen(struct histogram *histogram, int64_t min_ns, int64_t max_ns)
{
    if (histogram->buckets == NULL) {
        histogram->buckets = MEMORY_NEW(int64_t, HISTOGRAM_BUCKETS);
        histogram->min_ns = min_ns;
    }
    histogram->min_ns = MIN(histogram->min_ns, min_ns);
    histogram->max_ns = MAX(histogram->max_ns, max_ns);
}

void histogram_add_many(struct histogram *histogram, int64_t duration_ns, int64_t count)
{
    duration_ns = MAX(duration_ns, 0);
    widen(histogram, duration_ns, duration_ns);
    histogram->buckets[bucket_of(duration_ns)] += count;
    histogram->count += count;
    histogram->sum_ns += (double)duration_ns * (double)count;
    histogram->sum_of_squares += (double)duration_ns * (double)duration_ns * (double)count;
}

void histogram_add(struct histogram *histogram, int64_t duration_ns)
{
    histogram_add_many(histogram, duration_ns, 1);
}

void histogram_merge(struct histogram *histogram, const struct histogram *other)
{
    if (other->count == 0) {
        return;
    }
    widen(histogram, other->min_ns, other->max_ns);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        histogram->buckets[i] += other->buckets[i];
    }
    histogram->count += other->count;
    histogram->sum_ns += other->sum_ns;
    histogram->sum_of_squares += other->sum_of_squares;
}

static double value_at_rank(const struct histogram *histogram, int64_t rank)
{
    if (rank == 0 || rank >= histogram->count - 1) {
        return (double)(rank == 0 ? histogram->min_ns : histogram->max_ns);
    }
    size_t bucket = 0;
    for (int64_t seen = histogram->buckets[0]; seen <= rank; seen += histogram->buckets[bucket]) {
        bucket++;
    }
    int64_t middle_ns = histogram_bucket_ns(bucket);
    return (double)MIN(MAX(middle_ns, histogram->min_ns), histogram->max_ns);
}

double histogram_percentile_ns(const struct histogram *histogram, double share)
{
    if (histogram->count == 0) {
        return NAN;
    }
    double position = share * (double)(histogram->count - 1);
    int64_t rank = (int64_t)position;
    double below = value_at_rank(histogram, rank);
    return below + (value_at_rank(histogram, rank + 1) - below) * (position - (double)rank);
}

void histogram_free(struct histogram *histogram)
{
    free(histogram->buckets);
    *histogram = (struct histogram){0};
}
