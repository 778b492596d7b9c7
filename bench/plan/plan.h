/* Plans a target's capacity: measures it, fits a model, simulates the workload, and confirms. */
#ifndef WEIR_BENCH_PLAN_PLAN_H
#define WEIR_BENCH_PLAN_PLAN_H

#include "bench/plan/sizing.h"
#include "reports/result/result.h"

struct plan_settings {
    struct plan_goal goal;
    bool keeps_times; /* of a trace; else arrivals are the load's */
    double max_rate_per_s;
    int64_t time_limit_ns;
    struct demand demand;
    double gpus_per_replica;
    double gpu_hour_price; /* NAN if not given */
};

/* `base` gives the workload, the target and the kind of arrivals. */
void plan_run(const struct plan_settings *settings, const struct load *base, struct result *result);

/* The same from the model of `saved`, with no target. */
void plan_predict(const struct plan_settings *settings, const struct load *base,
                  const struct plan_result *saved, struct result *result);

#endif
