/* One open-loop trial of a plan: which stretch of the workload it sends, whether it met the SLO,
 * and whether it bears the model out. No I/O. */
#ifndef WEIR_BENCH_PLAN_TRIAL_H
#define WEIR_BENCH_PLAN_TRIAL_H

#include "bench/plan/capacity.h"

struct trial_design {
    double rate_per_s;
    struct traffic stretch; /* a view */
    double needed_attainment;
    double allowed_growth;
    bool foresees_rejections;
};

/* `lifetime_s` is how long a lone request or conversation takes. A `repeat` at the same load sends
 * another stretch, unless that would be an easier part of a trace; each `extension` doubles it. */
struct trial_design trial_design(const struct question *question, double rate_per_s,
                                 double lifetime_s, size_t repeat, int extensions);

/* Too short to prove anything. It fails only when the target is plainly overloaded. */
struct trial_design trial_design_probe(const struct traffic *traffic, size_t from,
                                       const struct plan_goal *goal, double rate_per_s,
                                       double lifetime_s);

struct trial_verdict {
    const char *limited_by; /* a latency's name or one of LIMITED_BY_...; NULL if it met the SLO */
    bool too_close;         /* it did, but with so many errors that this may have been luck */
};

struct trial_verdict trial_judge(const struct trial_design *design, const struct plan_goal *goal,
                                 const struct bench_run *run);

enum agreement {
    TARGET_AGREES,
    /* In a median or in attainment, and worse in nothing. A tail rests on a handful of requests,
     * too few to raise the answer. */
    TARGET_IS_BETTER,
    TARGET_DIFFERS,
};

/* Sets the latencies that the SLO limits against the model's, allowing for the errors of both. */
enum agreement trial_agreement(const struct question *question, double rate_per_s,
                               const struct bench_run *run);

/* Whether so few misses show, with 95% confidence, that the attainment is at least that. */
bool attainment_is_shown(double attainment, int64_t requests, int64_t misses);

#endif
