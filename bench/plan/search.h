/* The search for the highest rate that meets an SLO, as a pure function of the trials so far.
 *
 * Coarse trials double the rate until the target is plainly overloaded. They only say where to
 * look. Full trials then close in from both sides, and the best is confirmed by a longer one.
 *
 * No finite trial can tell a load just over the target's throughput from one just under it: the
 * backlog grows too slowly to see. So the rate at which an overloaded trial's requests came out is
 * a ceiling on the answer, whatever passed above it; and with random arrivals, so is the rate at
 * which an ideal server of that throughput would miss the SLO. */
#ifndef WEIR_BENCH_PLAN_SEARCH_H
#define WEIR_BENCH_PLAN_SEARCH_H

#include "bench/plan/queueing.h"
#include "bench/plan/trial.h"
#include "reports/result/plan_result.h"

struct search {
    double alone_s; /* how long a request takes on the idle target */
    double max_rate_per_s;
    struct queueing queueing;
    ARRAY_OF(struct trial) trials; /* in the order run */
};

/* The trials that bound the capacity. Either may be NULL. */
struct bracket {
    const struct trial *passing; /* the one that was confirmed; until then, the best */
    const struct trial *failing;
};

struct bracket search_bracket(const struct search *search);

/* The bracket's upper end: the lowest rate that clearly missed the SLO, else the highest that
 * missed it at all, else NAN. */
double search_missed_rate(const struct search *search);

/* Gives the kind and rate of the next trial; or false, with how the search ended. */
bool search_next(const struct search *search, struct trial *next, enum plan_ending *ending);

#endif
