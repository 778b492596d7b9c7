/* `weir check --reference` on sound servers, and with a reference that cannot serve. */
#include "tests/conformance/trials.h"
#include "tests/support/scripted_server.h"

TEST(a_sound_server_agrees_in_every_api)
{
    static const char *const apis[] = {"chat", "completions", "responses", "messages", "triton"};
    struct test_server reference = test_server_start("--quiet --api-key reference-secret");
    setenv("WEIR_REFERENCE_KEY", "reference-secret", true);
    struct trials trials = {0};
    for (size_t index = 0; index < COUNT_OF(apis); index++) {
        trials_add(&trials, NULL, text_copy("--itl 1ms --max-running 8"),
                   text_format("--api %s --only answer/ --long-tokens 1000 --reference %s",
                               apis[index], reference.url));
    }
    trials_run(&trials);
    unsetenv("WEIR_REFERENCE_KEY");
    for (size_t index = 0; index < COUNT_OF(apis); index++) {
        const struct trial *trial = &trials.all.items[index];
        trial_explain(trial);
        assert_status(&trial->check, 0);
        assert_string_equal(verdict_of(trial->result, "answer/alone"), "pass");
        assert_string_equal(verdict_of(trial->result, "answer/long-prompt"), "pass");
        assert_lacks(trial->check.out, "reference-secret");
    }
    trials_free(&trials);
    test_server_stop(&reference);
}

static void answer_everything_alike(const struct exchange *exchange)
{
    exchange_answer(exchange, "Hello");
}

TEST(a_reference_that_cannot_score_gives_no_verdict)
{
    struct scripted_server unable = scripted_server_start(answer_everything_alike);
    struct test_server locked = test_server_start("--quiet --api-key target-secret");
    const struct {
        const char *options;
        const char *url;
        int status;
        const char *message;
    } cases[] = {
        {"--reference", unable.url, 3, "did not score an answer"},
        {"--api-key target-secret --reference", locked.url, 3, "--reference:"},
        {"", "", 2, "need --reference"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct program check = program_run("weir check --demo --only answer/ %s %s 2>&1",
                                           cases[index].options, cases[index].url);
        assert_contains(check.out, cases[index].message);
        assert_status(&check, cases[index].status);
        program_free(&check);
    }
    test_server_stop(&locked);
    scripted_server_stop(&unable);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_server_agrees_in_every_api),
        cmocka_unit_test(a_reference_that_cannot_score_gives_no_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
