#include "bench/plan/timings.h"

#include "lib/base/clock.h"
#include "lib/measure/statistics.h"

#include <math.h>

#define STANDARD_ERRORS 2.0 /* about 95% confidence */
#define MS_PER_S 1e3

enum {
    MIN_LINE_POINTS = 4, /* a line takes two, and its standard error needs two more */
    /* Sorting costs more than simulating, and so many leave 500 beyond a p99. */
    MAX_SORTED = 50000,
};

struct timings timings_of_run(const struct bench_run *run)
{
    struct timings timings = {MEMORY_NEW(struct timing, run->records.count + 1),
                              run->records.count};
    for (size_t i = 0; i < timings.count; i++) {
        const struct request_record *record = &run->records.items[i];
        timings.items[i] = (struct timing){
            .start_s = clock_to_seconds(record->start_ns),
            .input_tokens = record->input_tokens,
            .output_tokens = record->output_tokens,
            .cached_tokens = record->cached_tokens,
            .failed = outcome_is_failure(record->outcome),
            .unjudged = record->outcome == OUTCOME_CANCELLED,
        };
        for (int latency = 0; latency < LATENCY_COUNT; latency++) {
            timings.items[i].latency_s[latency] = request_latency_ms(record, latency) / MS_PER_S;
        }
    }
    return timings;
}

static bool is_served(const struct timing *timing)
{
    return !timing->failed && !timing->unjudged && !isnan(timing->latency_s[LATENCY_E2E]);
}

/* The slope of a least-squares line, less its uncertainty. */
static double growth_of(struct timings timings)
{
    struct sample starts = {0};
    struct sample lengths = {0};
    double products = 0;
    for (size_t i = 0; i < timings.count; i++) {
        const struct timing *timing = &timings.items[i];
        if (is_served(timing)) {
            double distance = timing->start_s - starts.mean;
            sample_add(&starts, timing->start_s);
            sample_add(&lengths, timing->latency_s[LATENCY_E2E]);
            products += distance * (timing->latency_s[LATENCY_E2E] - lengths.mean);
        }
    }
    if (starts.count < MIN_LINE_POINTS || starts.squares == 0) {
        return 0;
    }
    double slope = products / starts.squares;
    double unexplained = fdim(lengths.squares, slope * products) / (starts.count - 2);
    return slope - STANDARD_ERRORS * sqrt(unexplained / starts.squares);
}

struct tally timings_tally(struct timings timings, const struct slo *slo)
{
    struct tally tally = {.commonest_miss = LIMITED_BY_ERRORS, .growth = growth_of(timings)};
    double beyond[LATENCY_COUNT] = {0};
    double most = 0;
    for (size_t i = 0; i < timings.count; i++) {
        const struct timing *timing = &timings.items[i];
        if (timing->unjudged) {
            continue;
        }
        double strain = 0;
        for (int latency = 0; latency < LATENCY_COUNT && !timing->failed; latency++) {
            if (slo->limit_ns[latency] > 0) {
                double ratio =
                    timing->latency_s[latency] / clock_to_seconds(slo->limit_ns[latency]);
                beyond[latency] += ratio > 1;
                strain = ratio > strain ? ratio : strain;
            }
        }
        tally.judged++;
        tally.misses += timing->failed || strain > 1;
        tally.strain += strain;
        most += timing->failed;
    }
    tally.strain /= fmax(tally.judged, 1);
    for (int latency = 0; latency < LATENCY_COUNT; latency++) {
        if (beyond[latency] > most) {
            most = beyond[latency];
            tally.commonest_miss = latency_name(latency);
        }
    }
    return tally;
}

struct forecast timings_forecast(struct timings timings, const struct plan_goal *goal,
                                 double rate_per_s)
{
    struct tally tally = timings_tally(timings, &goal->slo);
    struct forecast forecast = {rate_per_s, 1 - tally.misses / tally.judged};
    size_t stride = timings.count / MAX_SORTED + 1;
    double *values_ms = MEMORY_NEW(double, MAX_SORTED + 1);
    for (int latency = 0; latency < LATENCY_COUNT; latency++) {
        size_t count = 0;
        for (size_t i = 0; i < timings.count; i += stride) {
            const struct timing *timing = &timings.items[i];
            if (is_served(timing) && !isnan(timing->latency_s[latency])) {
                values_ms[count++] = timing->latency_s[latency] * MS_PER_S;
            }
        }
        statistics_sort(values_ms, count);
        for (int i = 0; i < PERCENTILE_COUNT; i++) {
            forecast.latency_ms[latency][i] = statistics_percentile(
                values_ms, count, 0, plan_percentile_share(i, goal->attainment));
        }
    }
    free(values_ms);
    for (size_t i = 0; i < timings.count; i++) { /* Little's law */
        double open_s = timings.items[i].failed ? 0 : timings.items[i].latency_s[LATENCY_E2E];
        forecast.concurrency += fmax(open_s, 0) * rate_per_s / (double)timings.count;
    }
    return forecast;
}
