/* Replays traffic through replicas of a model, in virtual time. A pure function. */
#ifndef WEIR_BENCH_PLAN_SIMULATION_H
#define WEIR_BENCH_PLAN_SIMULATION_H

#include "bench/plan/timings.h"
#include "bench/plan/traffic.h"

enum routing {
    ROUTING_ROUND_ROBIN,
    ROUTING_LEAST_BUSY,
    ROUTING_PREFIX, /* to where most of the prompt is cached, unless that replica is too busy */
    ROUTING_COUNT,
};

const char *routing_name(enum routing routing);

struct fleet {
    size_t replicas;
    enum routing routing;
};

#define ONE_REPLICA ((struct fleet){1, ROUTING_ROUND_ROBIN})

/* A timing for each request, in the traffic's order. The caller frees `items`. */
struct timings simulation_run(const struct server_model *model, const struct traffic *traffic,
                              double rate_per_s, struct fleet fleet);

/* The same target, with every time longer by that share. */
struct server_model model_slowed(const struct server_model *model, double share);

#endif
