#include "lib/base/random.h"
#include "reports/compare/change.h"
#include "reports/compare/compare.h"
#include "tests/reports/made_up.h"
#include "tests/support/program.h"

#include <math.h>
#include <stdio.h>

enum {
    RUNS = 5,
    TRIALS = 1000,
};

/* Takes both results. The caller destroys what it returns. */
static struct result *compare(struct result *base, struct result *new, const char *metrics,
                              double tolerance, struct error *error)
{
    struct compare_request request = {{"base"}, {"new"}, tolerance};
    text_list_split(&request.metrics, metrics, ',');
    result_set_add(&request.base.set, "base.json", base);
    result_set_add(&request.new.set, "new.json", new);
    struct result *result = compare_results(&request, error);
    result_set_free(&request.base.set);
    result_set_free(&request.new.set);
    text_list_free(&request.metrics);
    return result;
}

static enum status status_at(struct result *base, struct result *new, double tolerance)
{
    struct result *result = compare(base, new, "", tolerance, &(struct error){0});
    assert_non_null(result);
    enum status status = result_status(result);
    result_destroy(result);
    return status;
}

static enum status status_of(struct result *base, struct result *new)
{
    return status_at(base, new, COMPARE_DEFAULT_TOLERANCE);
}

struct scenario {
    const char *name;
    double noise;
    bool shared_noise; /* a run is slow in every metric at once */
    double ttft_factor;
    double tpot_factor;
    double tolerance;
};

static struct result *noisy_runs(struct random *random, const struct scenario *scenario,
                                 bool is_new)
{
    struct result *result = made_up_result(RESULT_BENCH);
    for (int i = 0; i < RUNS; i++) {
        double first = exp(scenario->noise * random_normal(random));
        double second =
            scenario->shared_noise ? first : exp(scenario->noise * random_normal(random));
        add_run(result, 1, 2 * first * (is_new ? scenario->ttft_factor : 1),
                2 * second * (is_new ? scenario->tpot_factor : 1));
    }
    return result;
}

static double regression_rate(struct scenario scenario)
{
    struct random random = random_stream(6, scenario.name);
    int counts[STATUS_NO_VERDICT + 1] = {0};
    for (int i = 0; i < TRIALS; i++) {
        struct result *base = noisy_runs(&random, &scenario, false);
        counts[status_at(base, noisy_runs(&random, &scenario, true), scenario.tolerance)]++;
    }
    printf("%-44s of %d: %4d regression, %4d pass, %4d no verdict\n", scenario.name, TRIALS,
           counts[STATUS_FAILED], counts[STATUS_PASSED], counts[STATUS_NO_VERDICT]);
    return (double)counts[STATUS_FAILED] / TRIALS;
}

TEST(identical_builds_are_rarely_called_a_regression)
{
    assert_true(
        regression_rate((struct scenario){"identical, 2% noise", 0.02, false, 1, 1, 0.05}) <= 0.05);
    assert_true(
        regression_rate((struct scenario){"identical, 20% noise", 0.2, false, 1, 1, 0.05}) <= 0.05);
    assert_true(regression_rate((struct scenario){"identical, 2% noise, no tolerance", 0.02, false,
                                                  1, 1, 0}) <= 0.05);
}

TEST(a_ten_percent_slowdown_is_nearly_always_caught)
{
    assert_true(regression_rate(
                    (struct scenario){"10% slower, 2% noise", 0.02, false, 1.1, 1.1, 0.05}) >= 0.9);
    assert_true(regression_rate((struct scenario){"10% slower, 2% noise shared by the metrics",
                                                  0.02, true, 1.1, 1.1, 0.05}) >= 0.9);
    assert_true(regression_rate((struct scenario){"10% slower in ttft alone, 2% noise", 0.02, false,
                                                  1.1, 1, 0.05}) >= 0.9);
}

TEST(the_interval_is_welchs)
{
    struct sample base = {0};
    struct sample new = {0};
    for (int i = -1; i <= 1; i++) {
        sample_add(&base, i);
        sample_add(&new, 10 + i);
    }
    /* Four degrees of freedom, and a tail of 15% over 3. */
    assert_near(change_judge(&base, &new, 5, 3).high, 10 + 2.132 * sqrt(2.0 / 3), 0.001);
    assert_int_equal(change_judge(&base, &new, 8, 3).verdict, VERDICT_FAIL);
    assert_int_equal(change_judge(&base, &new, 9, 3).verdict, VERDICT_INCONCLUSIVE);
    assert_int_equal(change_judge(&base, &new, 12, 3).verdict, VERDICT_PASS);
}

static struct result *usual(void)
{
    return made_up_bench(50, 100, 10);
}

TEST(one_run_a_side_is_a_plain_threshold)
{
    assert_int_equal(status_of(usual(), made_up_bench(50, 104, 10)), STATUS_PASSED);
    assert_int_equal(status_of(usual(), made_up_bench(50, 50, 5)), STATUS_PASSED);
    struct program program = program_run("weir compare %s %s", save_result(usual(), "base.json"),
                                         save_result(made_up_bench(50, 106, 10), "new.json"));
    assert_status(&program, STATUS_FAILED);
    assert_contains(program.out, "There is a regression in ttft.p50.");
    assert_contains(program.out, "plain threshold");
    program_free(&program);
}

TEST(a_noisy_result_is_no_worse_than_itself)
{
    struct result *sides[] = {usual(), usual()};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        add_run(sides[i], 50, 150, 10);
    }
    assert_int_equal(status_of(sides[0], sides[1]), STATUS_PASSED);
}

static struct result *with_failures(struct result *result, int count)
{
    for (int i = 0; i < count; i++) {
        add_failure(result->bench.runs.items, OUTCOME_REJECTED, "HTTP 429");
    }
    return result;
}

TEST(shedding_load_is_a_regression)
{
    assert_int_equal(status_of(usual(), with_failures(made_up_bench(49, 50, 5), 1)), STATUS_FAILED);
    assert_int_equal(status_of(usual(), with_failures(made_up_bench(0, 0, 0), 50)), STATUS_FAILED);
    assert_int_equal(status_of(with_failures(usual(), 2), with_failures(usual(), 2)),
                     STATUS_PASSED);
    assert_int_equal(status_of(with_failures(made_up_bench(0, 0, 0), 5),
                               with_failures(made_up_bench(0, 0, 0), 5)),
                     STATUS_NO_VERDICT);
}

static struct result *lagging(struct result *result)
{
    histogram_add(&result->bench.runs.items->read_lag, MS(60));
    return result;
}

TEST(an_invalid_run_is_never_a_baseline_or_a_pass)
{
    assert_int_equal(status_of(lagging(usual()), usual()), STATUS_NO_VERDICT);
    assert_int_equal(status_of(lagging(usual()), made_up_bench(50, 900, 10)), STATUS_NO_VERDICT);
    assert_int_equal(status_of(usual(), lagging(usual())), STATUS_NO_VERDICT);
    assert_int_equal(status_of(usual(), lagging(made_up_bench(50, 150, 10))), STATUS_NO_VERDICT);
    assert_int_equal(status_of(usual(), lagging(made_up_bench(50, 900, 10))), STATUS_FAILED);
    assert_int_equal(status_of(usual(), lagging(with_failures(usual(), 5))), STATUS_FAILED);
}

TEST(tokens_do_not_compare_with_events)
{
    struct result *new = made_up_bench(50, 100, 30);
    new->bench.runs.items->records.items->token_source = TOKENS_FROM_EVENTS;
    assert_int_equal(status_of(usual(), new), STATUS_NO_VERDICT);
}

static struct result *degraded(size_t count, uint8_t flags, enum token_source source)
{
    struct result *result = usual();
    for (size_t i = 0; i < count; i++) {
        result->bench.runs.items->records.items[i].flags |= flags;
        result->bench.runs.items->records.items[i].token_source = source;
    }
    return result;
}

static struct result *buffered(size_t count)
{
    return degraded(count, REQUEST_BUFFERED, TOKENS_FROM_USAGE);
}

TEST(a_bench_that_lost_streaming_or_usage_has_regressed)
{
    assert_int_equal(status_of(buffered(2), buffered(40)), STATUS_FAILED);
    assert_int_equal(status_of(usual(), buffered(10)), STATUS_PASSED);
    assert_int_equal(status_of(buffered(50), buffered(50)), STATUS_PASSED);
    assert_int_equal(status_of(buffered(50), usual()), STATUS_PASSED);
    assert_int_equal(status_of(usual(), lagging(buffered(50))), STATUS_NO_VERDICT);
    struct program program =
        program_run("weir compare %s %s", save_result(usual(), "base.json"),
                    save_result(degraded(50, 0, TOKENS_FROM_TOKENIZER), "new.json"));
    assert_status(&program, STATUS_FAILED);
    assert_contains(program.out, "lost usage: 100% of the new answers had no usage, against 0%");
    program_free(&program);
}

TEST(a_figure_that_one_new_run_lacks_does_not_pass)
{
    struct result *sides[] = {usual(), usual()};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        add_run(sides[i], 50, 100, 10);
        add_run(sides[i], 50, 100, 10);
    }
    struct bench_run *run = sides[1]->bench.runs.items;
    for (size_t i = 0; i < run->records.count; i++) {
        run->records.items[i].paced_tokens = 0;
    }
    struct result *result = compare(sides[0], sides[1], "tpot.p50", 0.05, &(struct error){0});
    assert_contains(result->check.checks.items->summary, "a new run lacks this figure");
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    result_destroy(result);
}

static void assert_refused(struct result *new, const char *metrics, const char *message)
{
    struct error error;
    assert_null(compare(usual(), new, metrics, 0.05, &error));
    assert_contains(error.message, message);
}

TEST(what_differs_is_refused)
{
    struct result *new = usual();
    json_set(new->settings, "workload", must_parse("{\"input_tokens\": 200}"));
    assert_refused(new, "", "\"input_tokens\" is 100 in base.json, but 200 in new.json");
    new = usual();
    json_set(new->settings, "workload", must_parse("{\"input_tokens\": 100, \"turns\": 2}"));
    assert_refused(new, "", "\"turns\" is null in base.json");
    new = usual();
    new->bench.runs.items->load.concurrency = 2;
    assert_refused(new, "", "the workloads differ");
    new = usual();
    new->bench.gate.slo.limit_ns[LATENCY_TTFT] = MS(5);
    assert_refused(new, "goodput_per_s", "different SLOs");
    struct result *base = usual();
    struct error error;
    new = usual();
    base->target.api = text_copy("chat");
    new->target.api = text_copy("completions");
    assert_null(compare(base, new, "", 0.05, &error));
    assert_contains(error.message, "the APIs differ");
    assert_refused(made_up_result(RESULT_CHECK), "", "is one of check");
    assert_refused(usual(), "ttft", "--metrics");
}

static struct result *checked(enum verdict first, enum verdict second)
{
    struct result *result = made_up_result(RESULT_CHECK);
    check_result_add(&result->check, "hang/one", first, "first");
    check_result_add(&result->check, "hang/two", second, "second");
    return result;
}

TEST(a_check_that_newly_fails_is_a_regression)
{
    const enum verdict pass = VERDICT_PASS;
    const enum verdict fail = VERDICT_FAIL;
    const enum verdict skip = VERDICT_SKIP;
    assert_int_equal(status_of(checked(pass, pass), checked(pass, fail)), STATUS_FAILED);
    assert_int_equal(status_of(checked(pass, skip), checked(pass, fail)), STATUS_FAILED);
    assert_int_equal(status_of(checked(fail, pass), checked(pass, fail)), STATUS_FAILED);
    assert_int_equal(status_of(checked(pass, fail), checked(pass, fail)), STATUS_PASSED);
    assert_int_equal(status_of(checked(pass, pass), checked(skip, skip)), STATUS_FAILED);
    assert_int_equal(status_of(checked(skip, skip), checked(pass, fail)), STATUS_NO_VERDICT);
}

static enum status status_of_change(const char *id, enum verdict base, enum verdict new)
{
    struct result *sides[] = {checked(VERDICT_PASS, VERDICT_PASS),
                              checked(VERDICT_PASS, VERDICT_PASS)};
    check_result_add(&sides[0]->check, id, base, "before");
    check_result_add(&sides[1]->check, id, new, "after");
    return status_of(sides[0], sides[1]);
}

TEST(a_lost_ability_is_a_regression)
{
    assert_int_equal(status_of_change("api/tool-calls", VERDICT_PASS, VERDICT_SKIP), STATUS_FAILED);
    assert_int_equal(status_of_change("api/usage", VERDICT_WARN, VERDICT_SKIP), STATUS_FAILED);
    assert_int_equal(status_of_change("stream/ending", VERDICT_PASS, VERDICT_WARN), STATUS_FAILED);
    assert_int_equal(status_of_change("api/stop", VERDICT_PASS, VERDICT_INCONCLUSIVE),
                     STATUS_NO_VERDICT);
    assert_int_equal(status_of_change("stream/incremental", VERDICT_PASS, VERDICT_WARN),
                     STATUS_PASSED);
    assert_int_equal(status_of_change("stream/ending", VERDICT_WARN, VERDICT_WARN), STATUS_PASSED);
    assert_int_equal(status_of_change("api/usage", VERDICT_SKIP, VERDICT_SKIP), STATUS_PASSED);
    assert_int_equal(status_of_change("api/usage", VERDICT_FAIL, VERDICT_SKIP), STATUS_PASSED);

    struct result *interrupted = checked(VERDICT_PASS, VERDICT_SKIP);
    text_list_add(&interrupted->invalid_reasons, "interrupted");
    assert_int_equal(status_of(checked(VERDICT_PASS, VERDICT_PASS), interrupted),
                     STATUS_NO_VERDICT);
}

TEST(a_pass_says_how_many_checks_were_left_out)
{
    struct result *base = checked(VERDICT_PASS, VERDICT_PASS);
    check_result_add(&base->check, "api/usage", VERDICT_PASS, "before");
    struct program program =
        program_run("weir compare %s %s", save_result(base, "base.json"),
                    save_result(checked(VERDICT_PASS, VERDICT_PASS), "new.json"));
    assert_status(&program, STATUS_PASSED);
    assert_contains(program.out, "1 of 3 were not run");
    program_free(&program);
}

TEST(another_extra_body_is_refused)
{
    static const char *const commands[] = {"check --demo --only hang/plain",
                                           "bench --demo --requests 1 --output-tokens 2"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct program program =
            program_run("cd %s; run() { weir %s --json \"$@\" >/dev/null; }; run a; "
                        "run b --extra-body '{\"top_p\":1,\"api_key\":\"first\"}'; "
                        "run c --extra-body '{\"api_key\":\"second\",\"top_p\":1}'; "
                        "weir compare b c; weir compare a b",
                        scratch_path(""), commands[i]);
        assert_contains(program.out, "c against b");
        assert_contains(program.err, "\"extra_body\" is null in a");
        assert_status(&program, STATUS_USAGE);
        program_free(&program);
    }
}

TEST(results_that_share_no_check_do_not_pass)
{
    struct result *new = made_up_result(RESULT_CHECK);
    check_result_add(&new->check, "api/other", VERDICT_PASS, "other");
    assert_int_equal(status_of(checked(VERDICT_PASS, VERDICT_PASS), new), STATUS_NO_VERDICT);
    new = made_up_result(RESULT_CHECK);
    check_result_add(&new->check, "hang/two", VERDICT_PASS, "second");
    assert_int_equal(status_of(checked(VERDICT_PASS, VERDICT_SKIP), new), STATUS_NO_VERDICT);
    new = made_up_result(RESULT_CHECK);
    check_result_add(&new->check, "hang/two", VERDICT_PASS, "second");
    assert_int_equal(status_of(checked(VERDICT_PASS, VERDICT_PASS), new), STATUS_PASSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identical_builds_are_rarely_called_a_regression),
        cmocka_unit_test(a_ten_percent_slowdown_is_nearly_always_caught),
        cmocka_unit_test(the_interval_is_welchs),
        cmocka_unit_test(one_run_a_side_is_a_plain_threshold),
        cmocka_unit_test(a_noisy_result_is_no_worse_than_itself),
        cmocka_unit_test(shedding_load_is_a_regression),
        cmocka_unit_test(an_invalid_run_is_never_a_baseline_or_a_pass),
        cmocka_unit_test(tokens_do_not_compare_with_events),
        cmocka_unit_test(a_figure_that_one_new_run_lacks_does_not_pass),
        cmocka_unit_test(what_differs_is_refused),
        cmocka_unit_test(a_check_that_newly_fails_is_a_regression),
        cmocka_unit_test(a_lost_ability_is_a_regression),
        cmocka_unit_test(a_bench_that_lost_streaming_or_usage_has_regressed),
        cmocka_unit_test(a_pass_says_how_many_checks_were_left_out),
        cmocka_unit_test(another_extra_body_is_refused),
        cmocka_unit_test(results_that_share_no_check_do_not_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
