/* `weir compare` on live runs, each of which must be valid. */
#include "lib/base/status.h"
#include "tests/support/program.h"

/* A pause of any process spoils one attempt, but a fault of Weir's spoils every one. */
enum {
    ATTEMPTS = 3
};

/* Takes `command`. Returns what it printed, for the caller to free. */
static char *run_until(int status, char *command)
{
    struct program program = program_run("%s", command);
    for (int attempt = 1; attempt < ATTEMPTS && program.status != status; attempt++) {
        program_free(&program);
        program = program_run("%s", command);
    }
    assert_status(&program, status);
    char *out = text_copy(program.out);
    program_free(&program);
    free(command);
    return out;
}

TEST(a_simulator_that_is_made_30_percent_slower_is_caught)
{
    struct test_server base = test_server_start("--quiet --ttft 100ms --itl 40ms");
    for (int is_slow = 0; is_slow <= 1; is_slow++) {
        struct test_server new =
            test_server_start("--quiet --ttft 100ms --itl %dms", is_slow ? 52 : 40);
        char *out =
            run_until(is_slow ? STATUS_FAILED : STATUS_PASSED,
                      text_format("cd %s; measure() { mkdir -p $1; for run in 1 2 3; do weir bench "
                                  "$2 --concurrency 3 "
                                  "--requests 3 --output-tokens 24 --json $1/$run.json; done; }; "
                                  "measure base %s & measure new %s; wait; "
                                  "weir compare base new --metrics tpot.p50 --tolerance 10%%",
                                  scratch_path(""), base.url, new.url));
        assert_contains(out, "3 base and 3 new runs");
        free(out);
        test_server_stop(&new);
    }
    test_server_stop(&base);
}

TEST(live_comparisons_tell_a_slowdown_of_ten_percent_from_none)
{
    struct test_server base = test_server_start("--quiet --ttft 20ms --itl 10ms");
    for (int is_slow = 0; is_slow <= 1; is_slow++) {
        struct test_server new = test_server_start("--quiet --ttft 20ms --itl %dms", 10 + is_slow);
        free(run_until(is_slow ? STATUS_FAILED : STATUS_PASSED,
                       text_format("weir compare --live %s %s --output-tokens 12 --requests 8",
                                   base.url, new.url)));
        test_server_stop(&new);
    }
    test_server_stop(&base);
}

/* Locked into step, every request would wait for nearly all of one, or for none. */
TEST(a_closed_loop_meets_every_moment_of_the_servers_step)
{
    struct test_server server = test_server_start("--quiet --ttft 20ms --itl 10ms");
    free(run_until(
        STATUS_PASSED,
        text_format("weir bench %s --concurrency 16 --requests 64 --warmup 16 --output-tokens 24 "
                    "--require 'ttft.p25<25ms,ttft.p75>25ms'",
                    server.url)));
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
