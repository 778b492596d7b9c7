/* How weir compare --live ends. Its error rates are in tests/reports/compare_pairs_test.c. */
#include "lib/base/status.h"
#include "lib/measure/statistics.h"
#include "tests/bench/benching.h"

#include <signal.h>

/* The rounds that a verdict takes last well over two seconds, so the tests act before one. */
#define SERVER "--quiet --ttft 150ms --itl 5ms"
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

/* A stall spoils one round, and the rounds go on until the others have decided. */
TEST(a_slower_server_fails_and_the_same_one_passes)
{
    struct test_server base = test_server_start(SERVER);
    struct test_server slow = test_server_start("--quiet --ttft 250ms --itl 5ms");
    struct program programs[2];
    for (int is_slow = 0; is_slow <= 1; is_slow++) {
        programs[is_slow] = program_start("exec weir compare --live %s %s " LOAD
                                          " --metrics ttft.p50 --tolerance 25%%",
                                          base.url, is_slow ? slow.url : base.url);
    }
    for (int is_slow = 0; is_slow <= 1; is_slow++) {
        program_wait(&programs[is_slow]);
        assert_status(&programs[is_slow], is_slow ? STATUS_FAILED : STATUS_PASSED);
        program_free(&programs[is_slow]);
    }
    test_server_stop(&base);
    test_server_stop(&slow);
}

/* The pauses average half a step, 5 ms. A busy machine can only make them longer. */
TEST(a_closed_loop_pauses_so_as_not_to_lock_into_step)
{
    enum {
        STREAMS = 4,
        REQUESTS = 28
    };
    struct test_server server = test_server_start("--quiet --ttft 100ms --itl 10ms");
    struct benching run =
        benching_run("weir bench %s --concurrency %d --requests %d --output-tokens 12", server.url,
                     STREAMS, REQUESTS);
    double starts_s[REQUESTS];
    double ends_s[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        starts_s[i] = record_number(&run, i, "start_s");
        ends_s[i] = record_number(&run, i, "end_s");
    }
    statistics_sort(starts_s, REQUESTS);
    statistics_sort(ends_s, REQUESTS);
    double paused_s = 0;
    for (int i = STREAMS; i < REQUESTS; i++) {
        paused_s += starts_s[i] - ends_s[i - STREAMS];
    }
    assert_true(paused_s / (REQUESTS - STREAMS) > 0.002);
    benching_free(&run);
    test_server_stop(&server);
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
        cmocka_unit_test(a_slower_server_fails_and_the_same_one_passes),
        cmocka_unit_test(a_closed_loop_pauses_so_as_not_to_lock_into_step),
        cmocka_unit_test(a_time_limit_gives_no_verdict_and_one_server_is_too_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
