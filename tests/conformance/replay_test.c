/* From a failure to its scenario and back, restarts, and the budget of tokens. */
#include "tests/conformance/trials.h"

#define FAST "--quiet --itl 2ms --ttft 5ms"

TEST(a_fixed_check_names_the_client_that_left_and_its_scenario_fails_only_a_faulty_server)
{
    const char *folder = scratch_path("found");
    struct program check = program_run("ulimit -c 0; weir check --launch 'weir serve " FAST
                                       " --fault crash-at-end --port {port}' "
                                       "--only disconnect/at-the-end,hang/uncapped --skip "
                                       "order/,hang/c --long-tokens 64 --scenarios %s --json -",
                                       folder);
    assert_status(&check, 1);
    assert_contains(check.err, "FAIL disconnect/at-the-end: ");
    cJSON *result = must_parse(check.out);
    const cJSON *evidence = json_at(entry_of(result, "disconnect/at-the-end"), "evidence");
    assert_contains(json_get_text(evidence, "trigger"), "at the end of its answer");
    assert_string_not_equal(verdict_of(result, "hang/uncapped"), "skip");
    static const char *const faults[] = {"", "--fault crash-at-end"};
    for (int index = 0; index < (int)COUNT_OF(faults); index++) {
        struct program replay =
            program_run("ulimit -c 0; sed 's|\"id\": \"disconnect/at-the-end\"|\"id\": \"mine\"|' "
                        "%s/disconnect-at-the-end.json >%s/mine.json && "
                        "weir replay %s/mine.json --launch 'weir serve " FAST " %s --port {port}'",
                        folder, folder, folder, faults[index]);
        assert_status(&replay, index);
        program_free(&replay);
    }
    cJSON_Delete(result);
    program_free(&check);
}

TEST(replay_refuses_what_is_no_scenario)
{
    struct program replay = program_run(
        "cd %s && echo '{}' >empty.json && weir replay empty.json --demo", scratch_path(""));
    assert_status(&replay, 2);
    assert_contains(replay.err, "empty.json: it is not a scenario");
    program_free(&replay);
}

TEST(the_budget_ends_exploring_and_leaves_other_checks_without_a_verdict)
{
    static const struct {
        const char *only;
        int status;
    } cases[] = {{"explore/replies", 0}, {"hang/", 3}};
    struct test_server server = test_server_start(FAST);
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct program check = program_run("weir check %s --only %s --token-budget 30000 --json -",
                                           server.url, cases[index].only);
        assert_status(&check, cases[index].status);
        assert_contains(check.out, "the budget of 30,000 tokens was spent");
        cJSON *result = must_parse(check.out);
        assert_in_range(json_at(result, "input_tokens")->valueint +
                            json_at(result, "output_tokens")->valueint,
                        1000, 30000);
        cJSON_Delete(result);
        program_free(&check);
    }
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_fixed_check_names_the_client_that_left_and_its_scenario_fails_only_a_faulty_server),
        cmocka_unit_test(replay_refuses_what_is_no_scenario),
        cmocka_unit_test(the_budget_ends_exploring_and_leaves_other_checks_without_a_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
