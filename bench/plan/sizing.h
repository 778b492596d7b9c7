/* What follows from a plan's model and capacity: latency against load, and the replicas that a
 * demand needs, in all and through a trace. It sends nothing. */
#ifndef WEIR_BENCH_PLAN_SIZING_H
#define WEIR_BENCH_PLAN_SIZING_H

#include "bench/plan/capacity.h"

struct demand {
    /* At most one is not NAN. With neither, the demand is a trace as it was recorded, or none. */
    double requests_per_s;
    double speed;
    double headroom;
    enum routing routing;
    int32_t replicas; /* to predict for; 0 to find how many are needed */
};

/* `traffic` is that of `load`. Without a model, the replicas come from a division. */
void sizing_fill(struct plan_result *plan, const struct load *load, const struct traffic *traffic,
                 const struct demand *demand);

#endif
