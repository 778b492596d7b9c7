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
    TRIAL_COARSE,       /* too short to prove anything; fails only when plainly overloaded */
    TRIAL_FULL,         /* passes when it reaches the attainment */
    TRIAL_CONFIRMATION, /* passes when it proves it */
};

enum trial_state {
    TRIAL_PASSED,
    TRIAL_TO_BE_EXTENDED, /* it reached the attainment by too little to prove it, and runs again */

    /* From here on it has failed. */
    TRIAL_UNPROVEN, /* likewise, but a longer one is not worth its time */
    TRIAL_MISSED,   /* by so little that it may have been bad luck */
    TRIAL_MISSED_CLEARLY,
    TRIAL_BACKLOGGED, /* it met the limits, but its latency kept growing */
    TRIAL_HARNESS_LIMITED,
    TRIAL_UNMEASURED,
};

struct trial {
    enum trial_kind kind;
    double rate_per_s;
    int32_t extensions; /* confirmations before it that were too close to call */
    /* Its misses may come in bunches, so it is longer, and takes several requests for one sample.
     */
    bool bunched;

    /* Once judged. */
    enum trial_state state;
    const char *commonest_miss; /* a latency's name, or LIMITED_BY_ERRORS */
    double served_per_s;        /* the pace at which its ok requests ended; 0 if too few did */
    double backlog_growth;      /* the rise in latency, in seconds a second */
    struct sample service_s;    /* from the first token to the end */
    /* How far a latency's p99 got from its least towards a limit; 1 is all the way. */
    double slack_used;
};

static inline bool trial_failed(const struct trial *trial)
{
    return trial->state >= TRIAL_UNPROVEN;
}

/* A latency's name or one of LIMITED_BY_...; NULL unless it failed. */
const char *trial_limit(const struct trial *trial);

/* Whether its backlog grew, so that the pace of its requests is the target's throughput. */
bool trial_saturated(const struct trial *trial);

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
