/* Runs the search for a target's capacity against the target, and sizes a fleet from the answer. */
#ifndef WEIR_BENCH_PLAN_PLAN_H
#define WEIR_BENCH_PLAN_PLAN_H

#include "bench/load/load.h"
#include "bench/plan/trial.h"
#include "reports/result/result.h"

struct plan_settings {
    struct plan_goal goal;
    double max_rate_per_s;
    int64_t time_limit_ns;
    double headroom;
    double gpus_per_replica;
    double demand_per_s;   /* NAN if not given */
    double gpu_hour_price; /* likewise */
};

/* `base` gives the workload, the targets and the kind of arrivals. */
void plan_run(const struct plan_settings *settings, const struct load *base, struct result *result);

#endif
