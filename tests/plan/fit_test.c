/* Fits to runs of made-up targets, judged on traffic that the fit has not seen. */
#include "bench/plan/fit.h"
#include "tests/plan/made_up.h"

#include <math.h>

#define NOISE 0.1 /* of a step */

static const struct lengths varied = {100, 1200, 10, 80};

/* As a plan's probes would: from nearly alone to overloaded. */
static struct server_model fit_to(const struct server_model *truth, const struct traffic *traffic,
                                  double capacity_per_s, struct random *random)
{
    static const struct {
        double share;
        size_t requests;
    } runs[] = {{0.01, 12}, {0.5, 24}, {2, 64}, {1.1, 150}};
    struct observations observations = {0};
    size_t from = 0;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        struct traffic stretch = traffic_stretch(traffic, from, runs[i].requests);
        double rate_per_s = runs[i].share * capacity_per_s;
        struct bench_run run = made_up_run(truth, &stretch, rate_per_s, NOISE, random);
        observations_add(&observations, &run, &stretch, rate_per_s);
        bench_run_free(&run);
        from += stretch.count;
    }
    struct server_model model = fit_model(&observations, NULL);
    observations_free(&observations);
    return model;
}

static bool predicts(const struct question *truth, const struct question *fitted, double rate_per_s)
{
    struct forecast real = capacity_forecast(truth, rate_per_s, ONE_REPLICA);
    struct forecast guess = capacity_forecast(fitted, rate_per_s, ONE_REPLICA);
    bool near = true;
    for (int latency = LATENCY_TTFT; latency <= LATENCY_TPOT; latency++) {
        for (int at = PERCENTILE_50; at <= PERCENTILE_95; at++) {
            near &= fabs(guess.latency_ms[latency][at] / real.latency_ms[latency][at] - 1) <= 0.1;
        }
    }
    return near;
}

TEST(a_fit_gives_the_capacity_and_the_latencies_of_its_target)
{
    const int targets = 20;
    struct plan_goal goal = goal_of("ttft:1s,tpot:100ms", 0.95);
    struct traffic seen = made_up_traffic(1, 300, varied);
    struct traffic unseen = made_up_traffic(2, 4000, varied);
    for (int seed = 0; seed < targets; seed++) {
        struct random random = random_stream((uint64_t)seed, "fit");
        struct server_model truth = random_model(&random);
        struct question real = {&truth, &unseen, &goal};
        double true_per_s = capacity_find(&real, ONE_REPLICA, 10, 1e4).rate_per_s;
        struct server_model model = fit_to(&truth, &seen, true_per_s, &random);
        struct question fitted = {&model, &unseen, &goal};
        double found_per_s = capacity_find(&fitted, ONE_REPLICA, 10, 1e4).rate_per_s;
        assert_near(found_per_s / true_per_s, 0.95, 0.05);
        assert_true(predicts(&real, &fitted, 0.85 * found_per_s));
    }
    traffic_free(&seen);
    traffic_free(&unseen);
}

TEST(a_fit_sees_answers_that_end_early_a_count_that_differs_and_a_full_queue)
{
    struct server_model truth = slotted_model(4, 0.05, 0.01);
    truth.input_scale = 1.3;
    truth.max_open = 6;
    for (int i = 0; i < ANSWER_QUANTILES / 2; i++) {
        truth.answer_tokens[i] = 20;
    }
    struct traffic traffic = made_up_traffic(1, 300, (struct lengths){100, 200, 40, 80});
    struct server_model model = fit_to(&truth, &traffic, 9, &(struct random){1});
    assert_near(model.slots, 4, 0);
    assert_near(model.max_open, 6, 0);
    assert_near(model.input_scale, 1.3, 0.03);
    assert_near(model.answer_tokens[ANSWER_QUANTILES / 4], 20, 0);
    assert_near(model.answer_tokens[ANSWER_QUANTILES * 3 / 4], 0, 0);
    traffic_free(&traffic);
}

TEST(a_fit_finds_a_cache_no_larger_than_the_hits_show)
{
    struct traffic traffic = made_up_traffic(1, 300, (struct lengths){1100, 1100, 20, 20});
    traffic.starts = MEMORY_NEW(struct shared_start, traffic.count);
    for (size_t i = 0; i < traffic.count; i++) {
        traffic.starts[i] = (struct shared_start){random_hash(3, i) % 30, 1000};
        traffic.requests[i].first_start = (uint32_t)i;
        traffic.requests[i].start_count = 1;
    }
    struct server_model truth = slotted_model(8, 0.02, 0.01);
    truth.cost_s[COST_PREFILL_TOKEN] = 2e-5;
    assert_near(fit_to(&truth, &traffic, 20, &(struct random){1}).cache_tokens, 0, 0);
    truth.cache_tokens = 15000;
    assert_near(fit_to(&truth, &traffic, 20, &(struct random){1}).cache_tokens, 14000, 2000);
    traffic_free(&traffic);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fit_gives_the_capacity_and_the_latencies_of_its_target),
        cmocka_unit_test(a_fit_sees_answers_that_end_early_a_count_that_differs_and_a_full_queue),
        cmocka_unit_test(a_fit_finds_a_cache_no_larger_than_the_hits_show),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
