/* `weir compare` on live runs, each of which must be valid. */
#include "lib/base/status.h"
#include "tests/support/program.h"

static void measure(const char *folder, const char *server_options)
{
    struct test_server server = test_server_start("--quiet %s", server_options);
    struct program bench =
        program_run("cd %s; mkdir %s && for run in 1 2 3; do weir bench %s --concurrency 3 "
                    "--requests 3 --output-tokens 24 --json %s/$run.json || exit; done",
                    scratch_path(""), folder, server.url, folder);
    assert_status(&bench, STATUS_PASSED);
    program_free(&bench);
    test_server_stop(&server);
}

static void assert_compared(const char *folder, int status)
{
    struct program program =
        program_run("cd %s; weir compare base %s --metrics tpot.p50 --tolerance 10%%",
                    scratch_path(""), folder);
    assert_status(&program, status);
    assert_contains(program.out, "3 base and 3 new runs");
    program_free(&program);
}

TEST(a_simulator_that_is_made_30_percent_slower_is_caught)
{
    measure("base", "--ttft 100ms --itl 40ms");
    measure("same", "--ttft 100ms --itl 40ms");
    measure("slow", "--ttft 100ms --itl 52ms");
    assert_compared("same", STATUS_PASSED);
    assert_compared("slow", STATUS_FAILED);
}

TEST(live_comparisons_tell_a_slowdown_of_ten_percent_from_none)
{
    struct test_server base = test_server_start("--quiet --ttft 20ms --itl 10ms");
    for (int is_slow = 0; is_slow <= 1; is_slow++) {
        struct test_server new = test_server_start("--quiet --ttft 20ms --itl %dms", 10 + is_slow);
        struct program program = program_run(
            "weir compare --live %s %s --output-tokens 12 --requests 8", base.url, new.url);
        assert_status(&program, is_slow ? STATUS_FAILED : STATUS_PASSED);
        program_free(&program);
        test_server_stop(&new);
    }
    test_server_stop(&base);
}

/* Locked into step, every request would wait for nearly all of one, or for none. */
TEST(a_closed_loop_meets_every_moment_of_the_servers_step)
{
    struct test_server server = test_server_start("--quiet --ttft 20ms --itl 10ms");
    struct program program =
        program_run("weir bench %s --concurrency 16 --requests 64 --warmup 16 --output-tokens 24 "
                    "--require 'ttft.p25<25ms,ttft.p75>25ms'",
                    server.url);
    assert_status(&program, STATUS_PASSED);
    program_free(&program);
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_simulator_that_is_made_30_percent_slower_is_caught),
        cmocka_unit_test(live_comparisons_tell_a_slowdown_of_ten_percent_from_none),
        cmocka_unit_test(a_closed_loop_meets_every_moment_of_the_servers_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
