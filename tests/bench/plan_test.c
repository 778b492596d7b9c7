/* How weir plan ends when it is cut short. live_quiet_test.c holds it to a true capacity. */
#include "lib/base/status.h"
#include "tests/bench/benching.h"

#include <signal.h>

#define SERVER "--quiet --max-running 8 --ttft 30ms --itl 5ms"
#define REQUESTS "--output-tokens 5 --input-tokens 20"

static const char *ending(const struct benching *plan)
{
    return json_at(plan->result, "ending")->valuestring;
}

TEST(an_interrupt_or_a_time_limit_gives_no_verdict)
{
    struct test_server server = test_server_start(SERVER);
    struct benching plan =
        benching_start("exec weir plan %s " REQUESTS " --slo ttft:2s", server.url);
    free(program_await(&plan.program, "alone"));
    kill(plan.program.process, SIGINT);
    benching_wait(&plan);
    assert_status(&plan.program, STATUS_NO_VERDICT);
    assert_string_equal(ending(&plan), "interrupted");
    benching_free(&plan);

    plan = benching_run("weir plan %s " REQUESTS " --slo ttft:2s --time-limit 1ms", server.url);
    assert_status(&plan.program, STATUS_NO_VERDICT);
    assert_contains(plan.program.out, "--time-limit");
    benching_free(&plan);
    test_server_stop(&server);
}

TEST(a_target_that_dies_fails_the_plan)
{
    struct test_server server = test_server_start(SERVER);
    struct benching plan =
        benching_start("weir plan %s " REQUESTS " --slo ttft:2s --silence-timeout 1s", server.url);
    free(program_await(&plan.program, "alone"));
    test_server_kill(&server);
    benching_wait(&plan);
    assert_status(&plan.program, STATUS_FAILED);
    assert_string_equal(ending(&plan), "target_failed");
    benching_free(&plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_interrupt_or_a_time_limit_gives_no_verdict),
        cmocka_unit_test(a_target_that_dies_fails_the_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
