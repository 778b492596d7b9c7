/* With the machine to themselves, bench and plan must pass a good server and give its true figures.
 */
#include "lib/base/status.h"
#include "tests/bench/benching.h"

#include <math.h>

#define TIMED_SERVER "--quiet --ttft 100ms --itl 10ms"

/* A pause of either process spoils one run, but a fault of Weir's spoils every one. */
enum {
    ATTEMPTS = 3
};

/* A run with that exit code and that median tpot. */
static struct benching run_expecting(int status, double tpot_ms, double tolerance_ms,
                                     const char *url, const char *options)
{
    for (int attempt = 1;; attempt++) {
        struct benching run = benching_run("weir bench %s %s", url, options);
        const cJSON *tpot = json_get(json_at(run.result, "latency_ms"), "tpot");
        double measured_ms = json_get_number(tpot, "p50", NAN);
        bool is_valid = json_get_bool(run.result, "valid", false);
        if (attempt == ATTEMPTS || (is_valid && run.program.status == status &&
                                    fabs(measured_ms - tpot_ms) <= tolerance_ms)) {
            assert_status(&run.program, status);
            assert_near(measured_ms, tpot_ms, tolerance_ms);
            return run;
        }
        benching_free(&run);
    }
}

TEST(a_good_server_passes_with_its_true_figures)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"", "--rate 20"},
        {"", "--api completions"},
        {"", "--api triton --concurrency 16"},
        {"", "--extra-body '{\"n\":2}'"},
        {"--oddity tokens-per-chunk:n=4", ""},
        {"--oddity options-refused", "--concurrency 16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_server server = test_server_start(TIMED_SERVER " %s", cases[i][0]);
        char *options = text_format("--requests 16 --output-tokens 64 --slo ttft:1s,tpot:20ms "
                                    "--require 'attainment>=100%%,tpot.p99<20ms' %s",
                                    cases[i][1]);
        struct benching run = run_expecting(STATUS_PASSED, 10, 1.5, server.url, options);
        free(options);
        assert_int_equal(result_number(&run, "requests.ok"), 16);
        assert_true(result_number(&run, "latency_ms.itl.p50") > 9);
        assert_true(result_number(&run, "latency_ms.ttft.min") >= 100);
        benching_free(&run);
        test_server_stop(&server);
    }
}

TEST(the_demo_passes_with_no_options)
{
    struct benching run = benching_run("weir bench --demo");
    for (int attempt = 1; attempt < ATTEMPTS && run.program.status == STATUS_NO_VERDICT;
         attempt++) {
        assert_no_failure(&run);
        benching_free(&run);
        run = benching_run("weir bench --demo");
    }
    assert_status(&run.program, STATUS_PASSED);
    benching_free(&run);
}

TEST(a_slow_server_fails_its_gate_and_a_buffered_one_is_named)
{
    struct test_server server = test_server_start(TIMED_SERVER " --fault buffer-blocks:size=4096");
    struct benching run =
        run_expecting(STATUS_FAILED, 10, 1.5, server.url, "--requests 4 --require 'tpot.p50<5ms'");
    assert_contains(run.program.out, "4 of 4 streams were buffered");
    benching_free(&run);
    test_server_stop(&server);
}

/* 8 slots, each held for 20 + 20 * 4 ms. */
#define SLOTTED_SERVER "--quiet --max-running 8 --ttft 20ms --itl 4ms"
#define REQUESTS "--output-tokens 21 --input-tokens 40"
#define TRUE_CAPACITY_PER_S 80.0

TEST(a_plan_brackets_the_true_capacity)
{
    struct test_server server = test_server_start(SLOTTED_SERVER);
    struct benching plan =
        benching_run("weir plan %s " REQUESTS " --slo ttft:2s --attainment 90%% --arrival constant "
                     "--demand 500 --gpus-per-replica 2 --gpu-hour-price 3",
                     server.url);
    assert_status(&plan.program, STATUS_PASSED);
    assert_string_equal(json_get_text(plan.result, "ending"), "bracketed");
    double capacity = result_number(&plan, "capacity.requests_per_s");
    assert_true(capacity > 0.8 * TRUE_CAPACITY_PER_S && capacity <= TRUE_CAPACITY_PER_S);
    assert_true(result_number(&plan, "capacity.failing_requests_per_s") >= TRUE_CAPACITY_PER_S);
    assert_string_equal(json_at(plan.result, "capacity.limited_by")->valuestring, "backlog");
    assert_near(result_number(&plan, "model.slots"), 8, 0);
    double replicas = result_number(&plan, "demand.replicas");
    /* The simulated fleet is sized to 1%, so it may differ from a division at a boundary. */
    assert_near(replicas, 500 / (0.8 * capacity) + 0.5, 0.6);
    assert_near(result_number(&plan, "demand.gpus"), 2 * replicas, 0);
    benching_free(&plan);
    test_server_stop(&server);
}

TEST(an_slo_that_a_lone_request_misses_is_found_out_at_once)
{
    struct test_server server = test_server_start(TIMED_SERVER);
    struct benching plan = benching_run("weir plan %s " REQUESTS " --slo ttft:50ms", server.url);
    assert_status(&plan.program, STATUS_FAILED);
    assert_contains(plan.program.out, "No load meets the SLO");
    assert_int_equal(cJSON_GetArraySize(json_at(plan.result, "points")), 1);
    assert_true(cJSON_IsNull(json_at(plan.result, "capacity.requests_per_s")));
    benching_free(&plan);
    test_server_stop(&server);
}

TEST(a_fast_server_with_a_slow_start_keeps_its_tpot)
{
    struct test_server server = test_server_start("--quiet --ttft 300ms --itl 500us");
    struct benching run = run_expecting(
        STATUS_PASSED, 0.5, 0.25, server.url,
        "--requests 4 --concurrency 2 --output-tokens 32 --slo tpot:10ms --require 'buffered<1'");
    benching_free(&run);
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_good_server_passes_with_its_true_figures),
        cmocka_unit_test(the_demo_passes_with_no_options),
        cmocka_unit_test(a_slow_server_fails_its_gate_and_a_buffered_one_is_named),
        cmocka_unit_test(a_plan_brackets_the_true_capacity),
        cmocka_unit_test(an_slo_that_a_lone_request_misses_is_found_out_at_once),
        cmocka_unit_test(a_fast_server_with_a_slow_start_keeps_its_tpot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
