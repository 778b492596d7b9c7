#include "lib/measure/time_series.h"

#include "lib/base/clock.h"
#include "lib/measure/statistics.h"

#include <math.h>

enum {
    GAPS_PER_BIN = 10,
    MIN_BINS = 50, /* before the width is rounded up */
};

static size_t bin_of(const struct time_series *series, int64_t time_ns)
{
    return MIN((size_t)(MAX(time_ns, 0) / series->bin_ns), series->count - 1);
}

int64_t time_series_bin_end_ns(const struct time_series *series, size_t bin)
{
    return bin + 1 == series->count ? series->end_ns : (int64_t)(bin + 1) * series->bin_ns;
}

/* Adds the time that the request was open, in ns, to each bin. */
static void add_open_time(struct time_series *series, const struct request_record *record)
{
    size_t last = bin_of(series, record->end_ns);
    for (size_t bin = bin_of(series, record->sent_ns); bin <= last; bin++) {
        int64_t from_ns = (int64_t)bin * series->bin_ns;
        int64_t open_ns = MIN(record->end_ns, time_series_bin_end_ns(series, bin)) -
                          MAX(record->sent_ns, from_ns);
        series->open_streams[bin] += (double)MAX(open_ns, 0);
    }
}

void time_series_fill(struct time_series *series, const struct bench_run *run)
{
    int64_t duration_ns = MAX(run->duration_ns, 1);
    /* A bin narrower than a few gaps between tokens would show only how they fall into bins. */
    double least_ns = fmin(GAPS_PER_BIN * histogram_percentile_ns(&run->itl, 0.5),
                           (double)duration_ns / MIN_BINS);
    least_ns = fmax(fmax(least_ns, (double)duration_ns / TIME_SERIES_MAX_BINS), NS_PER_MS);
    *series = (struct time_series){llround(statistics_round_step(least_ns)), duration_ns};
    series->count = (size_t)MAX((duration_ns + series->bin_ns / 2) / series->bin_ns, 1);
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        series->ok[bin_of(series, record->end_ns)] += record->outcome == OUTCOME_OK;
        series->failed[bin_of(series, record->end_ns)] += outcome_is_failure(record->outcome);
        if (record->sent_ns != -1) {
            series->sent[bin_of(series, record->sent_ns)]++;
            add_open_time(series, record);
        }
    }
    for (size_t bin = 0; bin < series->count; bin++) {
        int64_t from_ns = (int64_t)bin * series->bin_ns;
        int64_t width_ns = time_series_bin_end_ns(series, bin) - from_ns;
        series->open_streams[bin] /= (double)width_ns;
        series->output_tokens_per_s[bin] =
            token_series_between(&run->arrivals, from_ns, from_ns + width_ns) /
            clock_to_seconds(width_ns);
    }
}

void time_series_latency_ms(const struct time_series *series, const struct bench_run *run,
                            enum latency latency, double share, double *values_ms)
{
    struct histogram bins[TIME_SERIES_MAX_BINS] = {0};
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        double value_ms = request_latency_ms(record, latency);
        if (record->outcome == OUTCOME_OK && !isnan(value_ms)) {
            histogram_add(&bins[bin_of(series, record->start_ns)], llround(value_ms * NS_PER_MS));
        }
    }
    for (size_t bin = 0; bin < series->count; bin++) {
        values_ms[bin] = histogram_percentile_ns(&bins[bin], share) / NS_PER_MS;
        histogram_free(&bins[bin]);
    }
}
