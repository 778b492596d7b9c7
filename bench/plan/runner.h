/* Sends a plan's runs to the target, and ends the plan when one of them shows that it must. */
#ifndef WEIR_BENCH_PLAN_RUNNER_H
#define WEIR_BENCH_PLAN_RUNNER_H

#include "bench/plan/trial.h"
#include "reports/result/result.h"

struct runner {
    struct load load;
    const struct plan_goal *goal;
    struct result *result;
    int64_t deadline_ns;
    bool repeated_rows; /* the same row of a dataset was sent twice */
    ARRAY_OF(bool) sent_rows;
};

void runner_free(struct runner *runner);

/* Each returns false, with the plan's ending set and `run` gone, when the plan is over. */

/* So many requests of `stretch` one at a time, after one unmeasured. If all of those miss the SLO,
 * so will any load. */
bool runner_send_alone(struct runner *runner, const struct traffic *stretch, int64_t requests,
                       struct bench_run *run);

/* A few synthetic prompts of up to that length, one at a time, which part the cost of a prompt from
 * that of its tokens. Their failure ends nothing but the run. */
bool runner_send_lengths(struct runner *runner, int32_t longest_tokens, struct bench_run *run);

bool runner_send_trial(struct runner *runner, const struct trial_design *design,
                       struct bench_run *run, struct trial_verdict *verdict);

#endif
