#include "lib/base/random.h"
#include "lib/measure/time_series.h"
#include "reports/result/assessment.h"
#include "tests/reports/made_up.h"
#include "tests/support/testing.h"

#include <math.h>

static const struct slo no_slo;

TEST(percentiles_interpolate_as_numpy_does)
{
    struct bench_run run = {0};
    const double ttfts[] = {40, 10, 100, 20, 30};
    for (size_t i = 0; i < COUNT_OF(ttfts); i++) {
        add_request(&run, 0, ttfts[i], 2);
    }
    add_failure(&run, OUTCOME_HANG, "no token");
    struct distribution ttft = bench_run_figures(&run, &no_slo).latency[LATENCY_TTFT];
    assert_int_equal(ttft.count, 5);
    assert_near(ttft.mean, 40, 1e-9);
    assert_near(ttft.deviation, sqrt(1000), 1e-9);
    assert_near(ttft.min, 10, 0);
    assert_near(ttft.p50, 30, 0);
    assert_near(ttft.p90, 76, 1e-9);
    assert_near(ttft.p95, 88, 1e-9);
    assert_near(ttft.p99, 97.6, 1e-9);
    assert_near(ttft.max, 100, 0);
    bench_run_free(&run);
}

TEST(histograms_stay_within_half_a_percent)
{
    enum {
        COUNT = 5000
    };
    static double values[COUNT];
    struct random random = random_stream(1, "gaps");
    struct histogram halves[2] = {0};
    assert_true(isnan(histogram_percentile_ns(halves, 0.5)));
    for (size_t i = 0; i < COUNT; i++) {
        values[i] = floor(exp(random_unit(&random) * 42));
        histogram_add(&halves[i % 2], (int64_t)values[i]);
    }
    histogram_merge(&halves[0], &halves[1]);
    statistics_sort(values, COUNT);
    for (int i = 0; i <= 1000; i++) {
        double exact = statistics_percentile(values, COUNT, 0, i / 1000.0);
        assert_near(histogram_percentile_ns(halves, i / 1000.0), exact, exact * 0.005);
    }
    histogram_add(halves, -5);
    histogram_add(halves, INT64_MAX);
    assert_int_equal(halves[0].min_ns, 0);
    histogram_free(&halves[0]);
    histogram_free(&halves[1]);
}

TEST(only_ok_requests_are_throughput_and_failures_count_against_attainment)
{
    struct bench_run run = {0};
    add_request(&run, 0, 100, 10);
    add_request(&run, 0, 900, 10);
    add_request(&run, 1400, 100, 50);
    add_failure(&run, OUTCOME_TRUNCATED, "cut")->output_tokens = 500;
    add_failure(&run, OUTCOME_CANCELLED, NULL)->output_tokens = 500;
    struct slo slo = {0};
    assert_true(slo_parse("ttft:500ms, tpot:20ms", &slo, &(struct error){0}));
    struct bench_figures figures = bench_run_figures(&run, &slo);
    assert_int_equal(figures.sent, 5);
    assert_int_equal(figures.failed, 1);
    assert_int_equal(figures.slo_misses[LATENCY_TTFT], 1);
    assert_int_equal(figures.slo_misses[LATENCY_TPOT], 1);
    assert_near(figures.output_tokens_per_s, 33 / 2.0, 1e-9);
    assert_near(figures.requests_per_s, 1.5, 1e-9);
    assert_near(figures.goodput_per_s, 0.5, 1e-9);
    assert_near(figures.attainment, 0.25, 0);
    assert_near(figures.error_rate, 0.25, 0);
    assert_true(isnan(figures.steady_output_tokens_per_s));
    bench_run_free(&run);
}

TEST(one_token_and_plain_replies_have_no_tpot)
{
    struct bench_run run = {0};
    add_request(&run, 0, 10, 0)->paced_tokens = 0;
    add_request(&run, 0, 10, 0)->unmeasured = LATENCY_BIT(LATENCY_TPOT);
    struct bench_figures figures = bench_run_figures(&run, &no_slo);
    assert_int_equal(figures.latency[LATENCY_TPOT].count, 0);
    assert_true(isnan(figures.latency[LATENCY_TPOT].p50));
    assert_int_equal(figures.latency[LATENCY_E2E].count, 2);
    bench_run_free(&run);
}

TEST(queueing_in_an_open_loop_is_counted)
{
    struct bench_run run = {.load.rate_per_s = 10};
    for (int i = 0; i < 11; i++) {
        add_request(&run, i * 100, 1500, 1)->sent_ns = MS(i * 200);
    }
    struct bench_figures figures = bench_run_figures(&run, &no_slo);
    assert_near(figures.latency[LATENCY_TTFT].min, 1500, 0);
    assert_near(figures.sent_per_s, 5, 1e-9);
    bench_run_free(&run);
}

TEST(steady_throughput_leaves_out_the_drain)
{
    struct bench_run run = {.steady_from_ns = MS(1000), .steady_to_ns = MS(9000)};
    for (int i = 0; i < 400; i++) {
        int wave = i / 4;
        add_request(&run, wave * 100, 0, 10);
    }
    add_request(&run, 10000, 0, 3000);
    struct bench_figures figures = bench_run_figures(&run, &no_slo);
    assert_near(figures.output_tokens_per_s, 401 * 11 / 40.0, 1e-9);
    assert_near(figures.steady_output_tokens_per_s, 440, 0.01);
    assert_near(figures.steady_requests_per_s, 40, 0.001);
    assert_near(figures.mean_concurrency, 4, 1e-9);

    struct time_series series;
    time_series_fill(&series, &run);
    assert_int_equal(series.bin_ns, MS(500));
    assert_int_equal(series.count, 80);
    assert_near(series.output_tokens_per_s[3], 440, 0.01);
    assert_near(series.open_streams[3], 4, 1e-9);
    assert_near(series.open_streams[79], 1, 1e-9);
    assert_near(series.sent[3], 20, 0);
    bench_run_free(&run);
}

TEST(a_token_series_keeps_its_total_in_bounded_memory)
{
    struct random random = random_stream(2, "tokens");
    struct bench_run parts[2] = {0};
    for (int64_t i = 1; i <= 2000; i++) {
        int64_t from_ns = random_between(&random, 0, i * (i % 2 == 0 ? NS_PER_S : NS_PER_MS));
        token_series_add(&parts[i % 2].arrivals, from_ns, from_ns + i % 3 * NS_PER_MS, 3);
    }
    token_series_add(&parts[1].arrivals, -MS(30), MS(10), 8);
    token_series_add(&parts[1].arrivals, -MS(30), -MS(30), 8);
    bench_run_merge(&parts[1], &parts[0]);
    assert_true(parts[1].arrivals.tokens.count <= 2048);
    assert_near(token_series_between(&parts[1].arrivals, 0, 3000 * NS_PER_S), 6002, 1e-6);
    bench_run_free(&parts[1]);
}

TEST(failures_group_by_cause_whatever_their_numbers)
{
    struct bench_run run = {0};
    bench_run_add_failure(&run, OUTCOME_HANG, "no token for 10.2 s (request req-8f3a91)", NULL);
    bench_run_add_failure(&run, OUTCOME_HANG, "no token for 9 s (request req-ab77)", NULL);
    bench_run_add_failure(&run, OUTCOME_HTTP_ERROR, "HTTP 500: oops", NULL);
    bench_run_add_failure(&run, OUTCOME_HTTP_ERROR, "HTTP 502: oops", NULL);
    assert_int_equal(run.failures.count, 3);
    assert_int_equal(run.failures.items[0].count, 2);
    for (int i = 0; i < 26 * 26; i++) {
        bench_run_add_failure(&run, OUTCOME_MALFORMED,
                              (char[]){(char)('a' + i / 26), (char)('a' + i % 26), 0}, NULL);
    }
    assert_int_equal(run.failures.count, 32);
    bench_run_free(&run);
}

TEST(t_limits_match_the_tables)
{
    assert_near(statistics_t_limit(0.025, 1), 12.706, 0.001);
    assert_near(statistics_t_limit(0.025, 4), 2.776, 0.001);
    assert_near(statistics_t_limit(0.005, 2), 9.925, 0.001);
    assert_near(statistics_t_limit(0.05, 30), 1.697, 0.001);
    assert_near(statistics_t_limit(0.025, 1000), 1.962, 0.001);
}

TEST(repeats_and_sweeps_have_headline_figures_and_intervals)
{
    struct result *result = made_up_result(RESULT_BENCH);
    for (int i = 0; i < 3; i++) {
        add_run(result, 10, 500, 10);
        add_run(result, 10, 90 + 10 * i, 10)->load.concurrency = 8;
    }
    char *text = result_text(result);
    cJSON *root = must_parse(text);
    assert_near(json_at(root, "requests.ok")->valuedouble, 60, 0);
    assert_near(json_at(root, "load.concurrency")->valuedouble, 8, 0);
    assert_near(json_at(root, "latency_ms.ttft.p50")->valuedouble, 100, 1e-9);
    assert_near(json_at(root, "loads.0.latency_ms.ttft.p50")->valuedouble, 500, 1e-9);
    const cJSON *interval = json_get(json_at(root, "loads.1.intervals"), "ttft.p50");
    assert_near(json_get_number(interval, "high", NAN), 100 + 4.303 * 10 / sqrt(3), 0.01);
    cJSON_Delete(root);
    free(text);
    result_destroy(result);
}

TEST(a_bad_slo_says_what_is_wanted)
{
    const char *cases[][2] = {{"ttft:500", "needs a unit"},
                              {"latency:1s", "such as ttft:500ms"},
                              {"ttft", "such as ttft:500ms"},
                              {"", "such as ttft:500ms"},
                              {"tpot:0", "no request can meet"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_false(slo_parse(cases[i][0], &(struct slo){0}, &error));
        assert_contains(error.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_interpolate_as_numpy_does),
        cmocka_unit_test(histograms_stay_within_half_a_percent),
        cmocka_unit_test(only_ok_requests_are_throughput_and_failures_count_against_attainment),
        cmocka_unit_test(one_token_and_plain_replies_have_no_tpot),
        cmocka_unit_test(queueing_in_an_open_loop_is_counted),
        cmocka_unit_test(steady_throughput_leaves_out_the_drain),
        cmocka_unit_test(a_token_series_keeps_its_total_in_bounded_memory),
        cmocka_unit_test(failures_group_by_cause_whatever_their_numbers),
        cmocka_unit_test(t_limits_match_the_tables),
        cmocka_unit_test(repeats_and_sweeps_have_headline_figures_and_intervals),
        cmocka_unit_test(a_bad_slo_says_what_is_wanted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
