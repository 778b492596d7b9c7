/* What a model says of whole workloads: whether a load holds, and the highest that does. Pure. */
#ifndef WEIR_BENCH_PLAN_CAPACITY_H
#define WEIR_BENCH_PLAN_CAPACITY_H

#include "bench/plan/simulation.h"

struct question {
    const struct server_model *model;
    const struct traffic *traffic;
    const struct plan_goal *goal;
};

/* The requests that traffic needs for its answers not to be luck. */
size_t capacity_sample_size(const struct plan_goal *goal, bool is_trace);

/* What keeps the fleet from carrying that load, on a target that is slower by the model's margin:
 * a latency's name or one of LIMITED_BY_... NULL if it holds. */
const char *capacity_limit(const struct question *question, double rate_per_s, struct fleet fleet);

struct capacity {
    double rate_per_s;      /* 0 if no load holds */
    const char *limited_by; /* NULL if `most_per_s` holds */
};

/* To within 1%. It is quicker the nearer `guess_per_s` is. */
struct capacity capacity_find(const struct question *question, struct fleet fleet,
                              double guess_per_s, double most_per_s);

/* With no margin. */
struct forecast capacity_forecast(const struct question *question, double rate_per_s,
                                  struct fleet fleet);

#endif
