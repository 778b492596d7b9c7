/* One open-loop trial of a plan: how long it must be, and whether it met the SLO. No I/O. */
#ifndef WEIR_BENCH_PLAN_TRIAL_H
#define WEIR_BENCH_PLAN_TRIAL_H

#include "lib/measure/bench_result.h"
#include "lib/measure/statistics.h"

#define LIMITED_BY_ERRORS "errors"
#define LIMITED_BY_BACKLOG "backlog"
#define LIMITED_BY_HARNESS "harness"
#define LIMITED_BY_UNMEASURED "unmeasured"

enum trial_kind {
    TRIAL_SCOUT,        /* too short to prove anything; fails only when plainly overloaded */
    TRIAL_FULL,         /* passes when it reaches the attainment */
    TRIAL_CONFIRMATION, /* passes when it proves it */
};

struct trial {
    enum trial_kind kind;
    double rate_per_s;
    int32_t extensions; /* undecided confirmations before it; each makes it longer */
    bool bunched;       /* a confirmation whose misses may come in bunches, and so prove less */
    /* Once judged. */
    bool unproven;           /* it reached the attainment, but by too little to prove it */
    bool undecided;          /* and a longer one is to be tried; else it counts as failed */
    const char *limited_by;  /* NULL unless it failed; else a latency's name or one of the above */
    double served_per_s;     /* the pace at which its ok requests ended; 0 if too few did */
    bool refuted;            /* it failed by more than bad luck would explain */
    bool saturated;          /* its backlog grew, so that pace is the target's throughput */
    struct sample service_s; /* from the first token to the end */
    /* How far a latency's p99 got from its least towards a limit; 1 is all the way. */
    double slack_used;
};

static inline bool trial_passed(const struct trial *trial)
{
    return trial->limited_by == NULL && !trial->undecided;
}

struct plan_goal {
    struct slo slo;
    double attainment; /* below 1 */
};

/* Whether so few misses show, with 95% confidence, that the attainment is at least that. */
bool attainment_is_shown(double attainment, int64_t requests, int64_t misses);

struct trial_size {
    int64_t warmup_requests;
    int64_t requests;
};

/* `alone_s` is how long a request takes on the idle target. */
struct trial_size trial_size(const struct trial *trial, const struct plan_goal *goal,
                             double alone_s);

void trial_judge(struct trial *trial, const struct plan_goal *goal, const struct bench_run *run);

/* The commonest reason why a request was not good. */
const char *trial_commonest_miss(const struct bench_figures *figures);

#endif
