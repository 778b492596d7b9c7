#include "reports/file/result_file.h"
#include "reports/result/assessment.h"
#include "tests/reports/made_up.h"
#include "tests/support/testing.h"

#include <math.h>

/* 100 requests with a ttft of 100 ms, a tpot of 10 ms and so an e2e of 200 ms, at 5 a second. */
static struct result *usual_bench(void)
{
    return made_up_bench(100, 100, 10);
}

static enum status status_under(struct result *result, const char *requirement)
{
    assert_true(requirement_check(requirement, &(struct error){0}));
    text_list_add(&result->bench.gate.requirements, "%s", requirement);
    enum status status = result_status(result);
    text_list_free(&result->bench.gate.requirements);
    return status;
}

static void add_read_lag(struct result *result, double lag_ms, int percent)
{
    histogram_add_many(&result->bench.runs.items->read_lag, MS(0.1), 100 - percent);
    histogram_add_many(&result->bench.runs.items->read_lag, MS(lag_ms), percent);
}

TEST(any_metric_can_be_required)
{
    const char *met[] = {"ttft.p99<800ms",
                         " e2e.max <= 0.2s",
                         "latency_ms.tpot.mean<11ms",
                         "itl.p99.9<11ms",
                         "ttft.median>=100ms",
                         "requests_per_s>4.9",
                         "throughput.output_tokens_per_s>=55",
                         "error_rate<1%",
                         "attainment>=0.99",
                         "requests.ok>=100",
                         "outcomes.hang<1",
                         "tokens.output>1000",
                         "duration_s<1m"};
    const char *missed[] = {"ttft.p99<100ms", "tpot.min<9ms", "goodput_per_s>5", "sent<100"};
    struct result *result = usual_bench();
    for (size_t i = 0; i < COUNT_OF(met); i++) {
        assert_int_equal(status_under(result, met[i]), STATUS_PASSED);
    }
    for (size_t i = 0; i < COUNT_OF(missed); i++) {
        assert_int_equal(status_under(result, missed[i]), STATUS_FAILED);
    }
    assert_int_equal(status_under(result, "steady_output_tokens_per_s>1"), STATUS_NO_VERDICT);
    result_destroy(result);
}

TEST(a_bad_requirement_says_what_is_wanted)
{
    const char *cases[][2] = {
        {"ttft.p99", "in quotes"},
        {"ttft.p99<800", "needs a unit"},
        {"ttft<1s", "as in ttft.p99"},
        {"ttft.p101<1s", "as in ttft.p99"},
        {"ttf.p99<1s", "did you mean 'ttft.p99'"},
        {"speed>1", "output_tokens_per_s"},
        {"error_rate<5", "like 5%"},
        {"requests_per_s>5ms", "not a number"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_false(requirement_check(cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
}

TEST(a_failed_request_ranks_as_infinitely_slow)
{
    struct result *result = usual_bench();
    result->bench.gate.max_error_rate = 0.1;
    for (int i = 0; i < 3; i++) {
        add_failure(result->bench.runs.items, OUTCOME_REJECTED, "HTTP 429");
    }
    assert_int_equal(status_under(result, "ttft.p95<1s"), STATUS_PASSED);
    assert_int_equal(status_under(result, "itl.p95<1s"), STATUS_PASSED);
    assert_int_equal(status_under(result, "ttft.p99<1h"), STATUS_FAILED);
    assert_int_equal(status_under(result, "itl.p99<1h"), STATUS_FAILED);
    assert_int_equal(status_under(result, "tpot.mean<1h"), STATUS_FAILED);
    result->bench.gate.max_error_rate = 0.02;
    assert_int_equal(result_status(result), STATUS_FAILED);
    result_destroy(result);
}

TEST(a_timing_failure_is_proven_only_without_the_harnesss_lag)
{
    struct result *result = usual_bench();
    add_read_lag(result, 30, 15);
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    assert_int_equal(status_under(result, "ttft.p50<1s"), STATUS_NO_VERDICT);
    assert_int_equal(status_under(result, "ttft.p50<80ms"), STATUS_NO_VERDICT);
    assert_int_equal(status_under(result, "ttft.p50<60ms"), STATUS_FAILED);
    assert_int_equal(status_under(result, "tpot.p50<8ms"), STATUS_NO_VERDICT);
    assert_int_equal(status_under(result, "tpot.p50<6ms"), STATUS_FAILED);
    assert_int_equal(status_under(result, "requests_per_s>1000"), STATUS_NO_VERDICT);
    add_failure(result->bench.runs.items, OUTCOME_TRUNCATED, "cut");
    assert_int_equal(result_status(result), STATUS_FAILED);
    result_destroy(result);
}

TEST(one_pause_of_the_harness_convicts_no_tail)
{
    const int pauses_ms[] = {30, 300}; /* one that leaves the run valid, and one that does not */
    for (size_t i = 0; i < COUNT_OF(pauses_ms); i++) {
        struct result *result = usual_bench();
        struct bench_run *run = result->bench.runs.items;
        /* As the client samples it: every 5 ms, with the samples that the pause kept from it. */
        histogram_add_many(&run->read_lag, MS(0.1), 1000);
        for (int left_ms = pauses_ms[i]; left_ms > 0; left_ms -= 5) {
            histogram_add(&run->read_lag, MS(left_ms));
        }
        for (int stream = 0; stream < 8; stream++) {
            add_request(run, 0, 100 + pauses_ms[i], 10);
        }
        assert_int_equal(status_under(result, "ttft.p99<110ms"), STATUS_NO_VERDICT);
        result_destroy(result);
    }
}

TEST(lag_invalidates_a_run_only_when_it_matters)
{
    const struct {
        double ttft_ms;
        double tpot_ms;
        double lag_ms;
        int percent;
        double ttft_limit_ms;
        enum status status;
    } cases[] = {
        {1, 0.1, 4, 99, 0, STATUS_PASSED},       /* below the floor */
        {100, 10, 15, 5, 0, STATUS_PASSED},      /* small against e2e */
        {50, 100, 15, 5, 0, STATUS_PASSED},      /* a busy machine's occasional delay */
        {20, 10, 20, 5, 0, STATUS_PASSED},       /* the same, with short answers */
        {20, 10, 20, 15, 0, STATUS_NO_VERDICT},  /* no longer occasional */
        {20, 10, 80, 2, 0, STATUS_NO_VERDICT},   /* rare, but longer than a scheduler's delay */
        {100, 10, 15, 5, 50, STATUS_PASSED},     /* the SLO was missed by far more than the lag */
        {50, 100, 15, 80, 0, STATUS_NO_VERDICT}, /* usual, and large against ttft */
        {100, 10, 15, 5, 110, STATUS_PASSED},    /* the SLO was met all the same */
        {100, 10, 15, 5, 95, STATUS_NO_VERDICT}, /* and here it may be why it was missed */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct result *result = made_up_bench(10, cases[i].ttft_ms, cases[i].tpot_ms);
        add_read_lag(result, cases[i].lag_ms, cases[i].percent);
        result->bench.gate.slo.limit_ns[LATENCY_TTFT] = MS(cases[i].ttft_limit_ms);
        assert_int_equal(result_status(result), cases[i].status);
        result_destroy(result);
    }
}

TEST(a_dead_server_never_passes)
{
    struct result *result = made_up_result(RESULT_BENCH);
    result->bench.gate.max_error_rate = 1;
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    struct bench_run *run = add_run(result, 0, 0, 0);
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    add_failure(run, OUTCOME_HTTP_ERROR, "HTTP 401")->http_status = 401;
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    assert_int_equal(status_under(result, "ttft.p99<1s"), STATUS_NO_VERDICT);
    add_failure(run, OUTCOME_CONNECTION_ERROR, "refused");
    assert_int_equal(result_status(result), STATUS_FAILED);
    result_destroy(result);
}

TEST(the_harnesss_own_failures_accuse_nobody)
{
    struct result *result = usual_bench();
    add_failure(result->bench.runs.items, OUTCOME_CONNECTION_ERROR, "no descriptors")->flags =
        REQUEST_CLIENT_FAULT;
    assert_int_equal(status_under(result, "ttft.max<1s"), STATUS_NO_VERDICT);
    assert_int_equal(status_under(result, "failed<1"), STATUS_NO_VERDICT);
    result_destroy(result);
}

TEST(a_failure_outranks_an_interruption)
{
    struct result *result = usual_bench();
    text_list_add(&result->bench.runs.items->invalid_reasons, "interrupted");
    assert_int_equal(status_under(result, "requests.ok>1000"), STATUS_NO_VERDICT);
    add_failure(result->bench.runs.items, OUTCOME_HANG, "no token");
    assert_int_equal(result_status(result), STATUS_FAILED);
    result_destroy(result);
}

TEST(every_run_must_meet_a_requirement)
{
    struct result *result = usual_bench();
    add_run(result, 10, 300, 10)->load.concurrency = 8;
    add_run(result, 10, 100, 10)->load.concurrency = 8;
    text_list_add(&result->bench.gate.requirements, "ttft.p50<250ms");
    struct assessment *assessment = assessment_create(result);
    assert_int_equal(assessment->status, STATUS_FAILED);
    assert_string_equal(check_result_find(assessment->checks, "ttft.p50<250ms")->summary,
                        "at 8 streams, run 1 of 2: measured 300 ms");
    assessment_destroy(assessment);
    result_destroy(result);
}

TEST(checks_give_their_exit_codes)
{
    struct result *result = made_up_result(RESULT_CHECK);
    check_result_add(&result->check, "a/skipped", VERDICT_SKIP, "down");
    check_result_add(&result->check, "a/inconclusive", VERDICT_INCONCLUSIVE, "no pressure");
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    check_result_add(&result->check, "a/odd", VERDICT_WARN, "odd");
    assert_int_equal(result_status(result), STATUS_PASSED);
    text_list_add(&result->invalid_reasons, "interrupted");
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    result->check.strict = true;
    assert_int_equal(result_status(result), STATUS_FAILED);
    result_destroy(result);
}

TEST(plans_give_their_exit_codes)
{
    const enum status expected[PLAN_ENDING_COUNT] = {
        [PLAN_BRACKETED] = STATUS_PASSED,
        [PLAN_NO_LOAD_MEETS_SLO] = STATUS_FAILED,
        [PLAN_HARNESS_GAVE_OUT] = STATUS_NO_VERDICT,
        [PLAN_REACHED_LIMIT] = STATUS_PASSED,
        [PLAN_INTERRUPTED] = STATUS_NO_VERDICT,
        [PLAN_TARGET_FAILED] = STATUS_FAILED,
        [PLAN_UNMEASURED] = STATUS_NO_VERDICT,
        [PLAN_PREDICTED] = STATUS_PASSED,
    };
    struct result *result = made_up_result(RESULT_PLAN);
    result->plan.requests_per_s = 10;
    for (int ending = 0; ending < PLAN_ENDING_COUNT; ending++) {
        result->plan.ending = ending;
        assert_int_equal(result_status(result), expected[ending]);
    }
    result->plan.ending = PLAN_REACHED_LIMIT;
    result->plan.requests_per_s = NAN;
    assert_int_equal(result_status(result), STATUS_NO_VERDICT);
    result_destroy(result);
}

TEST(what_could_not_be_measured_neither_passes_nor_fails)
{
    struct result *result = made_up_bench(100, 100, 10);
    struct bench_run *run = result->bench.runs.items;
    result->bench.gate.slo.limit_ns[LATENCY_TPOT] = MS(20);
    for (size_t i = 0; i < 20; i++) {
        run->records.items[i].unmeasured = LATENCY_BIT(LATENCY_TPOT);
        run->records.items[i].flags |= REQUEST_UNCONFIRMED_OUTPUT;
    }
    static const struct {
        const char *rule;
        enum status status;
    } cases[] = {
        {"tpot.p50<20ms", STATUS_PASSED},       {"tpot.p99<20ms", STATUS_NO_VERDICT},
        {"tpot.mean<20ms", STATUS_NO_VERDICT},  {"tpot.p50<5ms", STATUS_FAILED},
        {"ttft.p99<1s", STATUS_PASSED},         {"attainment>=80%", STATUS_PASSED},
        {"attainment>=99%", STATUS_NO_VERDICT}, {"goodput_per_s>6", STATUS_FAILED},
        {"tokens.output>=880", STATUS_PASSED},  {"tokens.output>880", STATUS_NO_VERDICT},
        {"tokens.output>1100", STATUS_FAILED},  {"tokens.input>=10000", STATUS_PASSED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (status_under(result, cases[i].rule) != cases[i].status) {
            fail_msg("%s", cases[i].rule);
        }
    }
    assert_int_equal(result_status(result), STATUS_PASSED);
    for (size_t i = 0; i < run->records.count; i++) {
        run->records.items[i].unmeasured = LATENCY_BIT(LATENCY_TPOT);
    }
    struct result *saved =
        result_file_read(save_result(result, "unmeasured.json"), &(struct error){0});
    assert_int_equal(result_status(saved), STATUS_NO_VERDICT);
    result_destroy(saved);
}

TEST(the_empty_gaps_of_buffered_blocks_pass_no_gate)
{
    const struct {
        const char *requirement;
        enum status status;
    } cases[] = {{"itl.p90<1ms", STATUS_NO_VERDICT},
                 {"itl.p90<20ms", STATUS_PASSED},
                 {"itl.max<1ms", STATUS_FAILED}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct result *result = made_up_bench(1, 100, 10);
        result->bench.runs.items->records.items->flags |= REQUEST_BUFFERED;
        histogram_add_many(&result->bench.runs.items->itl, 0, 190);
        text_list_add(&result->bench.gate.requirements, "%s", cases[i].requirement);
        assert_int_equal(result_status(result), cases[i].status);
        result_destroy(result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_metric_can_be_required),
        cmocka_unit_test(a_bad_requirement_says_what_is_wanted),
        cmocka_unit_test(a_failed_request_ranks_as_infinitely_slow),
        cmocka_unit_test(a_timing_failure_is_proven_only_without_the_harnesss_lag),
        cmocka_unit_test(one_pause_of_the_harness_convicts_no_tail),
        cmocka_unit_test(lag_invalidates_a_run_only_when_it_matters),
        cmocka_unit_test(a_dead_server_never_passes),
        cmocka_unit_test(the_harnesss_own_failures_accuse_nobody),
        cmocka_unit_test(a_failure_outranks_an_interruption),
        cmocka_unit_test(every_run_must_meet_a_requirement),
        cmocka_unit_test(checks_give_their_exit_codes),
        cmocka_unit_test(plans_give_their_exit_codes),
        cmocka_unit_test(what_could_not_be_measured_neither_passes_nor_fails),
        cmocka_unit_test(the_empty_gaps_of_buffered_blocks_pass_no_gate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
