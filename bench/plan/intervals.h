/* Stretches of time in which the work that a target did can be told from outside: a request's time
 * from its first token to its last, and a lone request's time to its first. Each is linear in the
 * model's costs. That gives the fit a start from which replays do not drift apart. */
#ifndef WEIR_BENCH_PLAN_INTERVALS_H
#define WEIR_BENCH_PLAN_INTERVALS_H

#include "bench/plan/observation.h"

struct interval {
    double length_s;
    double work[COST_COUNT]; /* how many times each cost was paid in it */
};

struct intervals {
    struct interval *items;
    size_t count;
    size_t capacity;
};

/* From the first `count` requests. Tokens less than `same_step_s` apart are of one step. */
void intervals_add(struct intervals *intervals, const struct observation *seen, size_t count,
                   double same_step_s);

#endif
