/* How weir compare --live ends. Its error rates are in tests/reports/compare_pairs_test.c. */
#include "lib/base/status.h"
#include "tests/support/program.h"

#include <signal.h>

#define SERVER "--quiet --ttft 60ms --itl 5ms"
#define LOAD "--concurrency 4 --requests 4 --output-tokens 4 --silence-timeout 2s"

enum victim {
    BASE_SERVER,
    NEW_SERVER,
    WEIR_ITSELF,
};

static void assert_ending(enum victim victim, int status, const char *message)
{
    struct test_server servers[] = {test_server_start(SERVER), test_server_start(SERVER)};
    /* With nothing allowed, identical servers get no verdict for a long time. */
    struct program program = program_start("exec weir compare --live %s %s " LOAD
                                           " --tolerance 0 --floor 0 --markdown -",
                                           servers[0].url, servers[1].url);
    free(program_await(&program, "round 1"));
    if (victim == WEIR_ITSELF) {
        kill(program.process, SIGINT);
    } else {
        test_server_kill(&servers[victim]);
    }
    program_wait(&program);
    assert_status(&program, status);
    assert_contains(program.out, message);
    program_free(&program);
    for (enum victim i = BASE_SERVER; i <= NEW_SERVER; i++) {
        if (i != victim) {
            test_server_stop(&servers[i]);
        }
    }
}

TEST(only_the_new_sides_death_is_a_regression)
{
    assert_ending(NEW_SERVER, STATUS_FAILED, "regression in survival");
    assert_ending(BASE_SERVER, STATUS_NO_VERDICT, "on the base side");
    assert_ending(WEIR_ITSELF, STATUS_NO_VERDICT, "interrupted");
}

TEST(a_time_limit_gives_no_verdict_and_one_server_is_too_few)
{
    struct test_server server = test_server_start(SERVER);
    struct program program =
        program_run("weir compare --live %s %s " LOAD " --time-limit 1ms", server.url, server.url);
    assert_status(&program, STATUS_NO_VERDICT);
    assert_contains(program.out, "--time-limit");
    program_free(&program);

    program = program_run("weir compare --live %s", server.url);
    assert_status(&program, STATUS_USAGE);
    assert_contains(program.err, "needs two servers");
    program_free(&program);
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_new_sides_death_is_a_regression),
        cmocka_unit_test(a_time_limit_gives_no_verdict_and_one_server_is_too_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
