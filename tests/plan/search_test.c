/* Which loads and stretches a plan tries, and how it judges them. */
#include "bench/plan/search.h"
#include "lib/base/clock.h"
#include "tests/plan/made_up.h"

#include <math.h>

struct outcome_of_search {
    double answer_per_s;
    size_t trials;
    bool by_trials;
};

/* Trials hold up to `true_per_s`, and the model always predicts `predicted_per_s`. */
static struct outcome_of_search search_with(double true_per_s, double predicted_per_s,
                                            enum agreement agreement, double max_rate_per_s)
{
    struct search search = {.lightest_per_s = 0.5,
                            .max_rate_per_s = max_rate_per_s,
                            .predicted_per_s = fmin(predicted_per_s, max_rate_per_s)};
    double overload_per_s = 2 * fmax(true_per_s, predicted_per_s);
    if (overload_per_s < max_rate_per_s) {
        *ARRAY_ADD(&search.trials) = (struct search_trial){overload_per_s, "backlog", true};
    }
    size_t trials = 0;
    for (double rate_per_s = 0; search_next(&search, &rate_per_s); trials++) {
        assert_true(rate_per_s > 0 && rate_per_s <= max_rate_per_s && trials < 20);
        search_add(&search,
                   (struct search_trial){rate_per_s, rate_per_s > true_per_s ? "ttft" : NULL},
                   search.predicted_per_s, agreement);
    }
    struct outcome_of_search outcome = {search_answer(&search), trials,
                                        search_is_by_trials(&search)};
    free(search.trials.items);
    return outcome;
}

TEST(a_model_that_is_right_is_confirmed_in_two_trials)
{
    struct outcome_of_search outcome = search_with(100, 96, TARGET_AGREES, 1e4);
    assert_near(outcome.answer_per_s, 96, 0);
    assert_int_equal(outcome.trials, 2);
    assert_false(outcome.by_trials);
}

TEST(a_lucky_trial_does_not_outvote_a_model_that_explains_it)
{
    assert_near(search_with(130, 100, TARGET_AGREES, 1e4).answer_per_s, 100, 0);
    assert_near(search_with(130, 100, TARGET_DIFFERS, 1e4).answer_per_s, 100, 0);
}

TEST(trials_overrule_a_model_that_is_wrong_in_either_direction)
{
    struct random random = random_stream(1, "search");
    for (int i = 0; i < 2000; i++) {
        double true_per_s = exp(1 + 5 * random_unit(&random));
        double factor = 1.3 + 4 * random_unit(&random);
        static const enum agreement agreements[] = {TARGET_IS_BETTER, TARGET_DIFFERS,
                                                    TARGET_AGREES};
        enum agreement agreement = agreements[i % 3];
        double predicted_per_s = true_per_s * (agreement == TARGET_IS_BETTER ? 1 / factor : factor);
        struct outcome_of_search outcome =
            search_with(true_per_s, i % 30 == 1 ? 0 : predicted_per_s, agreement, 1e4);
        assert_true(outcome.answer_per_s <= true_per_s && outcome.answer_per_s >= 0.9 * true_per_s);
        assert_true(outcome.by_trials);
    }
}

TEST(a_search_keeps_between_the_lightest_load_and_the_highest_allowed)
{
    assert_near(search_with(100, 96, TARGET_AGREES, 30).answer_per_s, 30, 0);
    assert_near(search_with(100, 0, TARGET_IS_BETTER, 30).answer_per_s, 30, 0);
    assert_true(isnan(search_with(0.1, 50, TARGET_DIFFERS, 1e4).answer_per_s));
}

TEST(one_trial_confirms_that_some_requests_miss_at_any_load)
{
    for (int agrees = 0; agrees <= 1; agrees++) {
        struct search search = {
            .lightest_per_s = 0.1, .max_rate_per_s = 100, .predicted_limit = "e2e"};
        search_add(&search, (struct search_trial){4, "e2e"}, 0,
                   agrees ? TARGET_AGREES : TARGET_IS_BETTER);
        assert_int_equal(search_next(&search, &(double){0}), !agrees);
        free(search.trials.items);
    }
}

TEST(an_attainment_needs_enough_requests_to_be_shown)
{
    assert_false(attainment_is_shown(0.99, 298, 0));
    assert_true(attainment_is_shown(0.99, 299, 0));
    assert_false(attainment_is_shown(0.99, 472, 1));
    assert_true(attainment_is_shown(0.99, 473, 1));
}

static const struct lengths fixed = {10, 10, 21, 21}; /* 100 ms in a slot of the model below */

/* 20,000 requests, of which 400 from the 12,000th on come four times as fast. */
static struct traffic bursty_trace(void)
{
    struct traffic trace = made_up_traffic(1, 20000, fixed);
    for (size_t i = 1; i < trace.count; i++) {
        trace.requests[i].at = trace.requests[i - 1].at + (i >= 12000 && i < 12400 ? 0.25 : 1);
    }
    trace.pass_count = trace.count;
    trace.trace_rate_per_s = 1;
    return trace;
}

static const char *judged(const struct server_model *target, const struct trial_design *design,
                          const struct plan_goal *goal)
{
    struct bench_run run =
        made_up_run(target, &design->stretch, design->rate_per_s, 0.1, &(struct random){1});
    const char *limit = trial_judge(design, goal, &run).limited_by;
    bench_run_free(&run);
    return limit;
}

TEST(a_trace_is_planned_for_its_burst_and_tried_there)
{
    struct server_model model = slotted_model(8, 0.02, 0.004);
    model.margin = 0.02;
    struct traffic trace = bursty_trace();
    struct plan_goal goal = goal_of("ttft:200ms", 0.99);
    struct question question = {&model, &trace, &goal};
    double rate_per_s = capacity_find(&question, ONE_REPLICA, 50, 1e4).rate_per_s;
    assert_near(rate_per_s, 21, 1); /* a quarter of the throughput, and a little queue */
    struct trial_design design = trial_design(&question, rate_per_s, 0.1, 0, 0);
    assert_true(design.stretch.requests->item >= 11950 && design.stretch.requests->item < 12150);
    assert_true(design.needed_attainment < goal.attainment);
    assert_null(judged(&model, &design, &goal));
    struct server_model slower = model_slowed(&model, 0.06);
    assert_string_equal(judged(&slower, &design, &goal), "ttft");
    traffic_free(&trace);
}

TEST(a_confirmed_load_holds_in_nineteen_replays_of_twenty)
{
    struct server_model model = slotted_model(8, 0.02, 0.004);
    model.margin = 0.02;
    struct plan_goal goal = goal_of("ttft:150ms", 0.98);
    struct traffic sample = made_up_traffic(0, capacity_sample_size(&goal, false), fixed);
    struct question question = {&model, &sample, &goal};
    double rate_per_s = capacity_find(&question, ONE_REPLICA, 60, 1e4).rate_per_s;
    struct trial_design design = trial_design(&question, rate_per_s, 0.1, 0, 0);
    assert_null(judged(&model, &design, &goal));
    int held[2] = {0};
    for (uint64_t seed = 1; seed <= 100; seed++) {
        struct traffic replay = made_up_traffic(seed, 1000, fixed);
        for (int above = 0; above <= 1; above++) {
            held[above] += capacity_forecast(&(struct question){&model, &replay, &goal},
                                             rate_per_s / (above ? 0.9 : 1), ONE_REPLICA)
                               .attainment >= goal.attainment;
        }
        traffic_free(&replay);
    }
    assert_in_range(held[0], 95, 100);
    assert_in_range(held[1], 0, 90);
    traffic_free(&sample);
}

TEST(a_trial_tells_a_backlog_errors_lag_and_a_wrong_model_apart)
{
    struct server_model model = slotted_model(8, 0.02, 0.004);
    struct traffic traffic = made_up_traffic(1, 300, fixed);
    struct plan_goal goal = goal_of("ttft:1h", 0.99);
    struct trial_design design = {100, traffic, 0.99, 0.05};
    assert_string_equal(judged(&model, &design, &goal), "backlog");

    design.rate_per_s = 30;
    struct bench_run run = made_up_run(&model, &traffic, 30, 0, &(struct random){1});
    struct server_model other = model_slowed(&model, 1);
    assert_int_equal(trial_agreement(&(struct question){&model, &traffic, &goal}, 30, &run),
                     TARGET_AGREES);
    assert_int_equal(trial_agreement(&(struct question){&other, &traffic, &goal}, 30, &run),
                     TARGET_IS_BETTER);
    other = model_slowed(&model, -0.5);
    assert_int_equal(trial_agreement(&(struct question){&other, &traffic, &goal}, 30, &run),
                     TARGET_DIFFERS);

    struct plan_goal tight = goal_of("ttft:15ms", 0.99);
    assert_string_equal(trial_judge(&design, &tight, &run).limited_by, "ttft");
    histogram_add(&run.read_lag, 100 * NS_PER_MS);
    assert_string_equal(trial_judge(&design, &tight, &run).limited_by, "harness");
    assert_null(trial_judge(&design, &goal, &run).limited_by);

    run.records.items[7].outcome = OUTCOME_HTTP_ERROR;
    assert_true(trial_judge(&design, &goal, &run).too_close);
    for (int i = 0; i < 4; i++) {
        run.records.items[i].outcome = OUTCOME_HTTP_ERROR;
    }
    assert_string_equal(trial_judge(&design, &goal, &run).limited_by, "errors");
    bench_run_free(&run);
    traffic_free(&traffic);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_that_is_right_is_confirmed_in_two_trials),
        cmocka_unit_test(a_lucky_trial_does_not_outvote_a_model_that_explains_it),
        cmocka_unit_test(trials_overrule_a_model_that_is_wrong_in_either_direction),
        cmocka_unit_test(a_search_keeps_between_the_lightest_load_and_the_highest_allowed),
        cmocka_unit_test(one_trial_confirms_that_some_requests_miss_at_any_load),
        cmocka_unit_test(an_attainment_needs_enough_requests_to_be_shown),
        cmocka_unit_test(a_trace_is_planned_for_its_burst_and_tried_there),
        cmocka_unit_test(a_confirmed_load_holds_in_nineteen_replays_of_twenty),
        cmocka_unit_test(a_trial_tells_a_backlog_errors_lag_and_a_wrong_model_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
