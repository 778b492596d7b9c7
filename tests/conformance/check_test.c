/* `weir check` as a command: choosing, exit codes, evidence, and what it does without help from the
 * target. */
#include "tests/conformance/trials.h"

#include <signal.h>

TEST(wrong_usage_names_the_remedy)
{
    static const struct {
        const char *arguments;
        const char *message;
    } cases[] = {
        {"", "give the server's URL"},
        {"--demo --only strem/json", "did you mean 'stream/json'"},
        {"--demo --skip nothing", "--list"},
        {"--demo --only ,", "such as stream/"},
        {"--demo --only api/ --skip api/", "no check to run"},
        {"--demo --only gateway/", "--upstream-port"},
        {"--demo --only disconnect/soak", "--soak 10m"},
        {"--demo --upstream-port 9000", "URL of a gateway"},
        {"--demo --json /no/such/folder/result.json", "/no/such/folder"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct program program = program_run("weir check %s", cases[index].arguments);
        assert_status(&program, 2);
        assert_contains(program.err, cases[index].message);
        program_free(&program);
    }
}

TEST(the_list_follows_only_and_skip)
{
    struct program program =
        program_run("weir check --list --only stream/,gateway/ --skip stream/json");
    assert_status(&program, 0);
    assert_contains(program.out, "stream/incremental");
    assert_contains(program.out, "gateway/drop");
    assert_lacks(program.out, "stream/json");
    assert_lacks(program.out, "hang/");
    program_free(&program);
}

TEST(a_failure_ends_the_search_and_keeps_the_key_secret)
{
    /* The server's error quotes its fault, and so this key. */
    struct test_server server =
        test_server_start("--fault error-mid-stream --api-key error-mid-stream");
    struct program program =
        program_run("weir check %s --api-key error-mid-stream --only stream/no-error --json %s",
                    server.url, scratch_path("result.json"));
    assert_status(&program, 1);
    assert_contains(program.err, "may crash");
    char *saved = must_read(scratch_path("result.json"));
    assert_lacks(saved, "error-mid-stream");
    assert_lacks(program.out, "error-mid-stream");
    cJSON *result = must_parse(saved);
    const cJSON *evidence = json_at(result, "checks.0.evidence");
    assert_contains(json_at(evidence, "request")->valuestring, "POST /v1/chat/completions {");
    assert_contains(json_at(evidence, "wire")->valuestring, "\"error\"");
    assert_contains(json_at(evidence, "repeat")->valuestring, "--only stream/no-error");
    assert_true(cJSON_GetArraySize(json_at(evidence, "timeline")) >= 3);
    assert_contains(program.out, "output tokens");
    cJSON_Delete(result);
    free(saved);
    program_free(&program);
    test_server_stop(&server);
}

TEST(the_summary_says_that_the_target_died)
{
    struct program program = program_run(
        "weir check --demo --fault crash-on-disconnect --only disconnect/decode --json -");
    cJSON *result = must_parse(program.out);
    assert_contains(json_at(result, "checks.0.summary")->valuestring, "the target is dead");
    cJSON_Delete(result);
    program_free(&program);
}

TEST(an_interrupted_run_gives_what_it_has_and_no_verdict)
{
    struct program program =
        program_start("exec weir check --demo --only disconnect/soak --soak 5m --json -");
    free(program_await(&program, "check 1 of 1"));
    kill(program.process, SIGINT);
    program_wait(&program);
    assert_status(&program, 3);
    cJSON *result = must_parse(program.out);
    assert_string_equal(verdict_of(result, "disconnect/soak"), "skip");
    assert_contains(program.out, "interrupted");
    cJSON_Delete(result);
    program_free(&program);
}

/* Each is a server, a run, and what one check must say. */
static const struct {
    const char *server_options;
    const char *check_options;
    int status;
    const char *id;
    const char *verdict;
} outcomes[] = {
    {"--fault no-done", "--only stream/ending --strict", 1, "stream/ending", "warn"},
    {"--fault batch-dependent", "--only determinism/greedy --require-determinism", 1,
     "determinism/greedy", "fail"},
    {"--fault bad-json:probability=0.1", "--only stream/ --skip stream/json,stream/incremental", 0,
     "stream/json", "absent"},
    {"", "--only api/shape --extra-body '{\"messages\":7}'", 3, "api/shape", "skip"},
    {"", "--only api/stop --api embeddings", 3, "api/stop", "skip"},
    {"", "--only stream/json --soak 3s", 0, "disconnect/soak", "pass"},
    /* A target that is down is blamed once, and nothing more is sent to it. */
    {"--fault no-response", "--first-token-timeout 3s", 1, "disconnect/decode", "skip"},
    {"--fault no-response", "--first-token-timeout 3s --only api/", 1, "hang/plain", "fail"},
    {"--fault crash-on-disconnect", "--only disconnect/", 1, "disconnect/capacity", "skip"},
    {"--fault buffer-all", "--only disconnect/capacity", 3, "disconnect/capacity", "inconclusive"},
    /* With no gauges, no logit_bias or no usage, there are other witnesses. */
    {"--fault ignore-disconnect --oddity no-gauges --max-running 4",
     "--only disconnect/abort-streamed", 1, "disconnect/abort-streamed", "fail"},
    {"--fault ignore-disconnect --oddity no-gauges",
     "--only disconnect/abort-streamed --max-streams 10", 3, "disconnect/abort-streamed",
     "inconclusive"},
    {"--fault cross-talk --oddity options-ignored", "--only order/isolation", 1, "order/isolation",
     "fail"},
    {"--fault stale-tokens --oddity options-ignored", "--only disconnect/decode", 1,
     "disconnect/decode", "fail"},
    {"--fault ignore-max-tokens --oddity no-usage", "--only api/token-caps", 1, "api/token-caps",
     "fail"},
    /* What explains a chosen check is shown, unless it was left out, and nothing else is. */
    {"--fault headers-then-silence", "--only stream/json --first-token-timeout 3s", 1,
     "hang/streamed", "fail"},
    {"--fault truncate", "--only hang/concurrent --skip stream/", 3, "stream/ending", "absent"},
    {"--fault wrong-content-type", "--only hang/concurrent", 0, "stream/framing", "absent"},
};

TEST(each_run_has_its_outcome)
{
    struct trials trials = {0};
    for (size_t index = 0; index < COUNT_OF(outcomes); index++) {
        trials_add(&trials, NULL, text_copy(outcomes[index].server_options),
                   text_copy(outcomes[index].check_options));
    }
    trials_run(&trials);
    int wrong = 0;
    for (size_t index = 0; index < COUNT_OF(outcomes); index++) {
        const struct trial *trial = &trials.all.items[index];
        if (trial->check.status != outcomes[index].status ||
            !text_equal(verdict_of(trial->result, outcomes[index].id), outcomes[index].verdict)) {
            trial_explain(trial);
            wrong++;
        }
    }
    trials_free(&trials);
    assert_int_equal(wrong, 0);
}

/* Each fault has one rule that answers for it, and another that only runs into it. */
static const struct {
    const char *fault;
    const char *cause;
    const char *other;
    const char *verdict; /* of the other */
} blames[] = {
    {"truncate", "stream/ending", "hang/concurrent", "inconclusive"},
    {"error-mid-stream", "stream/no-error", "overload/burst", "inconclusive"},
    {"concurrent-500", "hang/concurrent", "order/under-load", "skip"},
    {"swap", "order/alone", "order/under-load", "inconclusive"},
    {"cross-talk", "order/isolation", "disconnect/at-the-end", "inconclusive"},
    {"text-after-finish", "order/events", "order/indices", "inconclusive"},
    {"wrong-index", "order/indices", "api/embeddings", "inconclusive"},
    {"kills-bystander", "disconnect/decode", "disconnect/prefill", "inconclusive"},
};

TEST(one_cause_fails_one_check_whichever_are_chosen)
{
    struct trials trials = {0};
    for (size_t index = 0; index < 2 * COUNT_OF(blames); index++) {
        trials_add(&trials, NULL, text_format("--fault %s", blames[index / 2].fault),
                   text_format("--max-streams 40 --only %s,%s", blames[index / 2].other,
                               index % 2 == 0 ? blames[index / 2].cause : ""));
    }
    trials_run(&trials);
    int wrong = 0;
    for (size_t index = 0; index < trials.all.count; index++) {
        const struct trial *trial = &trials.all.items[index];
        if (trial->check.status != 1 || count_verdicts(trial->result, "fail") != 1 ||
            !text_equal(verdict_of(trial->result, blames[index / 2].cause), "fail") ||
            !text_equal(verdict_of(trial->result, blames[index / 2].other),
                        blames[index / 2].verdict)) {
            trial_explain(trial);
            wrong++;
        }
    }
    trials_free(&trials);
    assert_int_equal(wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_usage_names_the_remedy),
        cmocka_unit_test(the_list_follows_only_and_skip),
        cmocka_unit_test(a_failure_ends_the_search_and_keeps_the_key_secret),
        cmocka_unit_test(the_summary_says_that_the_target_died),
        cmocka_unit_test(an_interrupted_run_gives_what_it_has_and_no_verdict),
        cmocka_unit_test(each_run_has_its_outcome),
        cmocka_unit_test(one_cause_fails_one_check_whichever_are_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
