/* weir plan against a real server. tests/plan/whole_test.c holds it to a true capacity. */
#include "lib/base/status.h"
#include "tests/bench/benching.h"

#include <signal.h>

#define SERVER "--quiet --max-running 8 --ttft 30ms --itl 5ms"
#define REQUESTS "--output-tokens 5 --input-tokens 20"

static const char *ending(const struct benching *plan)
{
    return json_at(plan->result, "ending")->valuestring;
}

/* 8 slots of 100 ms carry 80 a second. A busy machine can lower the answer, or leave none. */
TEST(a_launched_server_is_planned_below_its_overload)
{
    struct benching plan = benching_run(
        "weir plan --launch 'weir serve --quiet --port {port} --max-running 8' --output-tokens 21 "
        "--input-tokens 20 --slo ttft:5s --attainment 90%% --arrival constant --time-limit 20s");
    assert_int_not_equal(plan.program.status, STATUS_FAILED);
    assert_contains(plan.program.err, "probe at");
    assert_false(cJSON_GetNumberValue(json_at(plan.result, "capacity.requests_per_s")) > 100);
    if (text_equal(ending(&plan), "bracketed")) {
        assert_status(&plan.program, STATUS_PASSED);
        assert_contains(plan.program.out, "confirmed");
    }
    benching_free(&plan);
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
        cmocka_unit_test(a_launched_server_is_planned_below_its_overload),
        cmocka_unit_test(an_interrupt_or_a_time_limit_gives_no_verdict),
        cmocka_unit_test(a_target_that_dies_fails_the_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
