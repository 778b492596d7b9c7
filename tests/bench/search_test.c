/* The planner's search and its judging of trials, against a seeded model of a queue. */
#include "bench/load/schedule.h"
#include "bench/plan/plan.h"
#include "bench/plan/search.h"
#include "lib/base/clock.h"
#include "lib/measure/statistics.h"
#include "tests/support/testing.h"

#include <math.h>

#define DEFAULT_HEADROOM 0.2

enum {
    MAX_TRIALS = 60,
    SEEDS = 20,
};

/* Slots behind a first-come queue. A request's first token comes when it gets one. */
struct model {
    int slots;
    double service_s;
    double service_spread; /* service is uniform within this share either way */
    const char *arrival;
    struct plan_goal goal;
    double harness_rate_per_s; /* above it the harness lags; 0 if it never does */
    double failure_share;
};

static struct workload *workload;

static struct plan_goal ttft_goal(double limit_s)
{
    struct plan_goal goal = {.attainment = 0.99};
    goal.slo.limit_ns[LATENCY_TTFT] = clock_from_seconds(limit_s);
    return goal;
}

static struct bench_run simulate(const struct model *model, double rate_per_s,
                                 struct trial_size size, uint64_t seed)
{
    struct error error;
    struct load load = {
        .workload = workload,
        .rate_per_s = rate_per_s,
        .arrival = arrival_process_named(model->arrival, &error),
        .exact_rate = true,
        .requests = size.requests,
        .warmup.requests = size.warmup_requests,
        .seed = seed,
        .shard = {0, 1},
    };
    struct random random = random_stream(seed, "service");
    int64_t *free_ns = MEMORY_NEW(int64_t, (size_t)model->slots);
    struct bench_run run = {0};
    struct schedule schedule = schedule_begin(&load);
    struct schedule_entry entry;
    while (schedule_next(&schedule, 0, &entry)) {
        int64_t *soonest = free_ns;
        for (int i = 1; i < model->slots; i++) {
            soonest = free_ns[i] < *soonest ? &free_ns[i] : soonest;
        }
        double stretch = 1 + model->service_spread * (2 * random_unit(&random) - 1);
        int64_t first_ns = MAX(*soonest, entry.at_ns);
        *soonest = first_ns + clock_from_seconds(model->service_s * stretch);
        bool fails = random_unit(&random) < model->failure_share;
        if (entry.measured) {
            *ARRAY_ADD(&run.records) = (struct request_record){
                entry.at_ns, entry.at_ns, first_ns,
                *soonest,    *soonest,    .outcome = fails ? OUTCOME_HTTP_ERROR : OUTCOME_OK};
        }
    }
    if (model->harness_rate_per_s > 0 && rate_per_s > model->harness_rate_per_s) {
        histogram_add(&run.send_lag, 10 * NS_PER_S);
    }
    free(free_ns);
    return run;
}

struct answer {
    enum plan_ending ending;
    double capacity_per_s; /* 0 if none */
    double failing_per_s;
    const char *limited_by;
};

static struct answer search_model(const struct model *model, double max_rate_per_s, uint64_t seed)
{
    struct search search = {model->service_s,
                            max_rate_per_s,
                            {!text_equal(model->arrival, "constant"),
                             clock_to_seconds(model->goal.slo.limit_ns[LATENCY_TTFT]),
                             1 - model->goal.attainment}};
    struct answer answer = {0};
    struct trial trial;
    while (search_next(&search, &trial, &answer.ending)) {
        assert_true(search.trials.count < MAX_TRIALS);
        assert_true(trial.rate_per_s > 0 && trial.rate_per_s <= max_rate_per_s);
        struct bench_run run =
            simulate(model, trial.rate_per_s, trial_size(&trial, &model->goal, model->service_s),
                     random_hash(seed, search.trials.count));
        trial_judge(&trial, &model->goal, &run);
        *ARRAY_ADD(&search.trials) = trial;
        bench_run_free(&run);
    }
    struct bracket bracket = search_bracket(&search);
    if (bracket.passing != NULL) {
        assert_int_equal(bracket.passing->kind, TRIAL_CONFIRMATION);
        answer.capacity_per_s = bracket.passing->rate_per_s;
    }
    if (bracket.failing != NULL) {
        answer.failing_per_s = search_missed_rate(&search);
        answer.limited_by = trial_limit(bracket.failing);
    }
    free(search.trials.items);
    return answer;
}

TEST(a_trial_is_long_enough_for_the_attainment)
{
    assert_false(attainment_is_shown(0.99, 298, 0));
    assert_true(attainment_is_shown(0.99, 299, 0));
    assert_false(attainment_is_shown(0.99, 472, 1));
    assert_true(attainment_is_shown(0.99, 473, 1));
    assert_true(attainment_is_shown(0.99, 1000000, 9800));
    assert_false(attainment_is_shown(0.99, 1000000, 9900));
    struct plan_goal goal = ttft_goal(1);
    assert_int_equal(trial_size(&(struct trial){TRIAL_FULL, 1}, &goal, 1).requests, 299);
    assert_int_equal(trial_size(&(struct trial){TRIAL_FULL, 100}, &goal, 5).requests, 5000);
}

/* With even arrivals, or an SLO that leaves room to queue, capacity is slots over service time. */
TEST(a_capacity_known_by_arithmetic_is_found_within_a_tenth_and_never_exceeded)
{
    const struct model models[] = {
        {1, 0.1, 0, "constant", ttft_goal(0.05)}, {8, 0.5, 0, "constant", ttft_goal(0.1)},
        {8, 0.5, 0, "constant", ttft_goal(1000)}, {3, 2, 0, "poisson", ttft_goal(1000)},
        {8, 0.5, 0, "poisson", ttft_goal(5)},     {64, 0.3, 0, "poisson", ttft_goal(0.5)},
        {48, 4, 0.3, "poisson", ttft_goal(60)},
    };
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        double true_per_s = models[i].slots / models[i].service_s;
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            struct answer answer = search_model(&models[i], 1e4, seed);
            assert_int_equal(answer.ending, PLAN_BRACKETED);
            assert_near(answer.capacity_per_s / true_per_s, 0.95, 0.05);
            assert_true(answer.failing_per_s > answer.capacity_per_s);
        }
    }
}

/* Only a very long run knows it. */
static double true_capacity_per_s(const struct model *model)
{
    double low_per_s = 0;
    double high_per_s = model->slots / model->service_s;
    while (high_per_s > low_per_s * 1.01) {
        double rate_per_s = (low_per_s + high_per_s) / 2;
        struct bench_run run = simulate(model, rate_per_s, (struct trial_size){0, 50000}, 1);
        bool met = bench_run_figures(&run, &model->goal.slo).attainment >= model->goal.attainment;
        *(met ? &low_per_s : &high_per_s) = rate_per_s;
        bench_run_free(&run);
    }
    return high_per_s;
}

/* Here chance queues bind before throughput does: well before, and only just. */
TEST(under_a_tight_slo_the_answer_errs_low_and_headroom_covers_the_rest)
{
    const struct model models[] = {
        {8, 0.5, 0.5, "poisson", ttft_goal(0.4)},
        {8, 0.5, 0.5, "poisson", ttft_goal(2)},
    };
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        double true_per_s = true_capacity_per_s(&models[i]);
        double shares[5 * SEEDS];
        int bracketed = 0;
        for (size_t seed = 0; seed < COUNT_OF(shares); seed++) {
            struct answer answer = search_model(&models[i], 1e4, seed);
            assert_true(text_equal(answer.limited_by, "ttft") ||
                        (i == 1 && text_equal(answer.limited_by, LIMITED_BY_BACKLOG)));
            bracketed += answer.failing_per_s > true_per_s;
            shares[seed] = answer.capacity_per_s / true_per_s;
        }
        assert_in_range(bracketed, 9 * COUNT_OF(shares) / 10, COUNT_OF(shares));
        statistics_sort(shares, COUNT_OF(shares));
        assert_near(statistics_percentile(shares, COUNT_OF(shares), 0, 0.5), 0.93, 0.05);
        assert_true(statistics_percentile(shares, COUNT_OF(shares), 0, 0.95) <= 1);
        assert_true(shares[COUNT_OF(shares) - 1] * (1 - DEFAULT_HEADROOM) <= 1);
    }
}

/* The exact figures are those of Erlang's formula for queues with 32 and 500 slots. */
TEST(the_limit_of_an_ideal_server_agrees_with_erlang)
{
    struct queueing queueing = {.gap_variance = 1, .patience_s = 0.5, .miss_share = 0.01};
    assert_near(queueing_highest_rate(&queueing, 32, 1, 1), 26.09, 0.4);
    assert_near(queueing_highest_rate(&queueing, 100, 5, 1), 94.60, 0.4);
    queueing.gap_variance = 0;
    assert_near(queueing_highest_rate(&queueing, 32, 1, 1), 32, 0);
}

TEST(rare_failures_within_the_attainment_do_not_hide_the_capacity)
{
    struct model model = {8, 0.5, 0, "constant", ttft_goal(1), .failure_share = 0.003};
    int near = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct answer answer = search_model(&model, 1e4, seed);
        assert_int_equal(answer.ending, PLAN_BRACKETED);
        near += answer.capacity_per_s >= 0.9 * 16;
    }
    assert_true(near >= SEEDS * 8 / 10);

    model = (struct model){8, 0.5, 0.5, "poisson", ttft_goal(0.4), .failure_share = 0.005};
    double true_per_s = true_capacity_per_s(&model);
    near = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        near += search_model(&model, 1e4, seed).capacity_per_s >= 0.7 * true_per_s;
    }
    assert_true(near >= SEEDS * 8 / 10);
}

TEST(the_other_endings_are_told_apart)
{
    struct model model = {8, 0.5, 0, "constant", ttft_goal(1)};
    struct answer capped = search_model(&model, 10, 0);
    assert_int_equal(capped.ending, PLAN_REACHED_LIMIT);
    assert_near(capped.capacity_per_s, 10, 0);

    model.harness_rate_per_s = 9;
    struct answer lagging = search_model(&model, 1e4, 0);
    assert_int_equal(lagging.ending, PLAN_HARNESS_GAVE_OUT);
    assert_near(lagging.capacity_per_s, 8.5, 0.5);
    assert_true(isnan(lagging.failing_per_s));

    model.harness_rate_per_s = 0;
    model.failure_share = 0.1;
    struct answer failing = search_model(&model, 1e4, 0);
    assert_int_equal(failing.ending, PLAN_NO_LOAD_MEETS_SLO);
    assert_string_equal(failing.limited_by, "errors");
    assert_near(failing.capacity_per_s, 0, 0);
}

TEST(a_fleet_is_sized_with_headroom_and_priced_at_capacity)
{
    struct plan_result plan = {.requests_per_s = 10,
                               .output_tokens_per_s = 1000,
                               .input_tokens_per_s = 3000,
                               .headroom = 0.2,
                               .gpus_per_replica = 2,
                               .demand_per_s = 81,
                               .gpu_hour_price = 1.8};
    plan_result_derive(&plan);
    assert_near(plan.replicas, 11, 0);
    assert_near(plan.gpus, 22, 0);
    assert_near(plan.cost_per_million_output_tokens, 1, 1e-9);
    assert_near(plan.cost_per_million_tokens, 0.25, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trial_is_long_enough_for_the_attainment),
        cmocka_unit_test(a_capacity_known_by_arithmetic_is_found_within_a_tenth_and_never_exceeded),
        cmocka_unit_test(under_a_tight_slo_the_answer_errs_low_and_headroom_covers_the_rest),
        cmocka_unit_test(the_limit_of_an_ideal_server_agrees_with_erlang),
        cmocka_unit_test(rare_failures_within_the_attainment_do_not_hide_the_capacity),
        cmocka_unit_test(the_other_endings_are_told_apart),
        cmocka_unit_test(a_fleet_is_sized_with_headroom_and_priced_at_capacity),
    };
    struct error error;
    workload = workload_create(&(struct workload_settings){0}, &error);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    workload_destroy(workload);
    return failures;
}
