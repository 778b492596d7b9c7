/* Traffic and targets that are made up, so that the truth about them is known. */
#ifndef WEIR_TESTS_PLAN_MADE_UP_H
#define WEIR_TESTS_PLAN_MADE_UP_H

#include "bench/plan/trial.h"
#include "tests/support/testing.h"

struct lengths {
    int32_t least_input;
    int32_t most_input;
    int32_t least_output;
    int32_t most_output;
};

/* With Poisson arrivals. */
struct traffic made_up_traffic(uint64_t seed, size_t count, struct lengths lengths);

/* Each request holds one of the slots for `first_s`, and `step_s` for each token but the first. */
struct server_model slotted_model(double slots, double first_s, double step_s);

/* Somewhere between a small GPU and a processor, with limits of any kind. */
struct server_model random_model(struct random *random);

/* What a target that follows `model` would give, with each time off by a share of about `noise`. */
struct bench_run made_up_run(const struct server_model *model, const struct traffic *traffic,
                             double rate_per_s, double noise, struct random *random);

struct plan_goal goal_of(const char *slo, double attainment);

#endif
