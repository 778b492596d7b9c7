/* How requests fared, in one form for a real run and a simulated one, and what follows from it. */
#ifndef WEIR_BENCH_PLAN_TIMINGS_H
#define WEIR_BENCH_PLAN_TIMINGS_H

#include "reports/result/plan_result.h"

#define LIMITED_BY_ERRORS "errors"
#define LIMITED_BY_BACKLOG "backlog"
#define LIMITED_BY_HARNESS "harness"
#define LIMITED_BY_UNMEASURED "unmeasured"

struct plan_goal {
    struct slo slo;
    double attainment; /* below 1 */
};

struct timing {
    double start_s;
    double latency_s[LATENCY_COUNT]; /* NAN for one that it does not have */
    int32_t input_tokens;
    int32_t output_tokens;
    int32_t cached_tokens;
    bool failed;
    bool unjudged;
};

struct timings {
    struct timing *items;
    size_t count;
};

/* The caller frees `items`. */
struct timings timings_of_run(const struct bench_run *run);

struct tally {
    double judged;
    double misses;
    const char *commonest_miss; /* a latency's name, or LIMITED_BY_ERRORS */
    double strain;              /* the mean of each request's greatest latency over its limit */
    /* The rise in e2e, in seconds a second, as far as it is beyond chance. That is the share by
     * which the load is above the throughput. */
    double growth;
};

struct tally timings_tally(struct timings timings, const struct slo *slo);

struct forecast timings_forecast(struct timings timings, const struct plan_goal *goal,
                                 double rate_per_s);

#endif
