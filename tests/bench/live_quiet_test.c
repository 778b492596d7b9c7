/* With the machine to itself, bench must pass a good server and give its true figures. */
#include "lib/base/status.h"
#include "tests/bench/benching.h"

#include <math.h>

#define TIMED_SERVER "--quiet --ttft 100ms --itl 10ms"

TEST(a_good_server_passes_with_its_true_figures)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"", "--rate 20"},
        {"", "--api completions"},
        {"", "--extra-body '{\"n\":2}'"},
        {"--oddity tokens-per-chunk:n=4", ""},
        {"--oddity options-refused", "--concurrency 16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_server server = test_server_start(TIMED_SERVER " %s", cases[i][0]);
        struct benching run =
            benching_run("weir bench %s --requests 16 --output-tokens 64 --slo ttft:1s,tpot:20ms "
                         "--require 'attainment>=100%%,tpot.p99<20ms' %s",
                         server.url, cases[i][1]);
        assert_status(&run.program, STATUS_PASSED);
        assert_int_equal(result_number(&run, "requests.ok"), 16);
        assert_near(result_number(&run, "latency_ms.tpot.p50"), 10, 1.5);
        assert_true(result_number(&run, "latency_ms.itl.p50") > 9);
        assert_true(result_number(&run, "latency_ms.ttft.min") >= 100);
        benching_free(&run);
        test_server_stop(&server);
    }
}

TEST(the_demo_passes_with_no_options)
{
    struct benching run = benching_run("weir bench --demo");
    assert_status(&run.program, STATUS_PASSED);
    benching_free(&run);
}

TEST(a_slow_server_fails_its_gate_and_a_buffered_one_is_named)
{
    struct test_server server = test_server_start(TIMED_SERVER " --fault buffer-blocks:size=4096");
    struct benching run =
        benching_run("weir bench %s --requests 4 --require 'tpot.p50<5ms'", server.url);
    assert_status(&run.program, STATUS_FAILED);
    assert_near(result_number(&run, "latency_ms.tpot.p50"), 10, 1.5);
    assert_contains(run.program.out, "4 of 4 streams were buffered");
    benching_free(&run);
    test_server_stop(&server);
}

TEST(a_fast_server_with_a_slow_start_keeps_its_tpot)
{
    struct test_server server = test_server_start("--quiet --ttft 300ms --itl 500us");
    struct benching run = benching_run(
        "weir bench %s --requests 4 --concurrency 2 --output-tokens 32 --slo tpot:10ms",
        server.url);
    assert_status(&run.program, 0);
    assert_int_equal(result_number(&run, "requests.buffered"), 0);
    assert_near(result_number(&run, "latency_ms.tpot.p50"), 0.5, 0.25);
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
