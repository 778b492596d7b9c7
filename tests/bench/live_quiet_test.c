/* With the machine to itself, bench must pass a good server and give its true figures. */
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
        cmocka_unit_test(a_fast_server_with_a_slow_start_keeps_its_tpot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
