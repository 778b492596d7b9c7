/* What is sent is what was asked for, and what Weir adds never costs a good server its pass. */
#include "lib/base/status.h"
#include "lib/client/target/target.h"
#include "tests/bench/benching.h"
#include "tests/support/chunks.h"

#include <string.h>

/* Set before the server, which is a copy of this process, starts. */
static const char *refused[4];
static int refusal_status;
static int least_cap;

/* Its errors name nothing, as many do. */
static void refuse_members(const struct exchange *exchange)
{
    int64_t cap = json_get_integer(exchange->body, "max_completion_tokens", exchange_cap(exchange));
    bool objects = cap < least_cap;
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        objects |= json_get(exchange->body, refused[i]) != NULL;
    }
    if (objects) {
        exchange_refuse(exchange, refusal_status, "bad request");
    } else {
        exchange_answer(exchange, NULL);
    }
}

TEST(a_refusal_costs_only_its_own_member)
{
    static const struct {
        const char *refused[4];
        int status;
        int least_cap;
        int notes;
    } cases[] = {
        {{"ignore_eos"}, 400, 0, 1},
        {{"stream_options"}, 422, 0, 1},
        {{"ignore_eos"}, 500, 0, 1},
        {{"max_tokens"}, 400, 0, 1},
        {{"ignore_eos", "max_tokens", "stream_options"}, 400, 16, 3},
        {{"ignore_eos", "stream_options", "max_completion_tokens"}, 400, 0, 2},
        {{NULL}, 400, 16, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        memcpy(refused, cases[i].refused, sizeof refused);
        refusal_status = cases[i].status;
        least_cap = cases[i].least_cap;
        struct benching run =
            benching_against(refuse_members, "weir bench", "--requests 2 --output-tokens 20");
        assert_no_failure(&run);
        assert_int_equal(result_number(&run, "tokens.input"), 2 * 128);
        assert_int_equal(result_number(&run, "tokens.output"), 2 * 20);
        assert_int_equal(cJSON_GetArraySize(json_at(run.result, "notes")), cases[i].notes);
        for (int note = 0; note < cases[i].notes; note++) {
            assert_contains(cJSON_GetArrayItem(json_at(run.result, "notes"), note)->valuestring,
                            cases[i].refused[note]);
        }
        benching_free(&run);
    }
}

TEST(what_the_user_gave_is_never_given_up)
{
    memcpy(refused, (const char *[4]){"ignore_eos"}, sizeof refused);
    refusal_status = 400;
    least_cap = 0;
    struct benching run = benching_against(refuse_members, "weir bench",
                                           "--requests 2 --extra-body '{\"ignore_eos\":true}'");
    assert_status(&run.program, STATUS_FAILED);
    assert_int_equal(result_number(&run, "requests.outcomes.http_error"), 2);
    benching_free(&run);
}

static void break_off(const struct exchange *exchange, bool breaks)
{
    if (breaks) {
        exchange_send(exchange, STREAM_HEAD TEXT("a") "data: {\"error\":\"past the end\"}\n\n");
    } else {
        exchange_answer(exchange, NULL);
    }
}

static void break_past_the_end(const struct exchange *exchange)
{
    break_off(exchange, exchange_cap(exchange) > 10 && exchange->number % 2 == 0 &&
                            json_get(exchange->body, "ignore_eos") != NULL);
}

static void break_now_and_then(const struct exchange *exchange)
{
    break_off(exchange, exchange_cap(exchange) > 10 && exchange->number % 2 == 0);
}

TEST(failures_over_ignore_eos_are_found_out)
{
    struct benching run =
        benching_against(break_past_the_end, "weir bench", "--requests 8 --output-tokens 12");
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "fail over ignore_eos");
    benching_free(&run);

    run = benching_against(break_past_the_end, "weir bench",
                           "--requests 8 --output-tokens 12 --extra-body '{\"ignore_eos\": null}'");
    assert_no_failure(&run);
    benching_free(&run);

    run = benching_against(break_past_the_end, "weir plan", "--output-tokens 12 --slo ttft:1s");
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "fail over ignore_eos");
    benching_free(&run);

    run = benching_against(break_now_and_then, "weir bench", "--requests 8 --output-tokens 12");
    assert_status(&run.program, STATUS_FAILED);
    assert_lacks(run.program.out, "ignore_eos");
    benching_free(&run);
}

static const char *retry_after;

/* Lets the two probes and two more requests through. */
static void limit_the_rate(const struct exchange *exchange)
{
    if (exchange->number <= 4) {
        exchange_answer(exchange, NULL);
    } else {
        exchange_send(exchange, "HTTP/1.1 429 -\r\n%s\r\nConnection: close\r\n\r\n", retry_after);
    }
}

TEST(a_closed_loop_waits_out_retry_after)
{
    static const struct {
        const char *header;
        double wait_s;
    } spellings[] = {{"Retry-After: 1", 1},
                     {"Retry-After: 0.2", 0.2},
                     {"retry-after-ms: 200", 0.2},
                     {"Retry-After: 3600\r\nX-MS-Retry-After-MS: 200.5", 0.2},
                     {"retry-after-ms: soon\r\nRetry-After: 0.2", 0.2}};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        retry_after = spellings[i].header;
        struct benching run = benching_against(limit_the_rate, "weir bench",
                                               "--concurrency 1 --requests 4 " SHORT_ANSWERS);
        assert_int_equal(result_number(&run, "requests.outcomes.rejected"), 2);
        assert_true(record_number(&run, 3, "start_s") >=
                    record_number(&run, 2, "end_s") + spellings[i].wait_s);
        benching_free(&run);
    }

    retry_after = "Retry-After: 3600";
    struct benching run = benching_against(limit_the_rate, "weir bench",
                                           "--concurrency 2 --duration 1500ms " SHORT_ANSWERS);
    assert_status(&run.program, STATUS_FAILED);
    assert_int_equal(result_number(&run, "requests.outcomes.rejected"), 2);
    assert_true(result_number(&run, "duration_s") >= 1.5);
    benching_free(&run);

    run = benching_against(limit_the_rate, "weir bench", "--rate 100 --requests 10 " SHORT_ANSWERS);
    assert_int_equal(result_number(&run, "requests.outcomes.rejected"), 8);
    benching_free(&run);

    retry_after = "Retry-After: Fri, 01 Jan 2100 00:00:00 GMT";
    run = benching_against(limit_the_rate, "weir bench",
                           "--concurrency 1 --requests 9 " SHORT_ANSWERS);
    assert_status(&run.program, STATUS_FAILED);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "asked for a wait");
    benching_free(&run);
}

/* Whatever it is told, as TensorRT-LLM does when its configuration says so. */
static void echo_the_prompt(const struct exchange *exchange)
{
    if (exchange_words(exchange) > 330 ||
        json_get(exchange->body, "exclude_input_in_output") == NULL) {
        exchange_refuse(exchange, 400, "not what was expected");
        return;
    }
    struct buffer answer = {0};
    const char *prompt = json_get_text(exchange->body, "text_input");
    json_write_string(&answer, prompt, strlen(prompt));
    exchange_send(exchange,
                  "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"text_output\":%.*s and more\"}",
                  (int)answer.length - 1, answer.data);
    buffer_free(&answer);
}

TEST(an_echo_of_the_prompt_is_not_fed_back)
{
    struct benching run =
        benching_against(echo_the_prompt, "weir bench",
                         "--api triton --no-stream --turns 3 --requests 3 --input-tokens 100");
    assert_int_equal(result_number(&run, "requests.ok"), 3);
    benching_free(&run);
}

static void serve_one_path(const struct exchange *exchange)
{
    if (text_starts_with(exchange->head, "POST /api/v2/team/v1/chat/completions ")) {
        exchange_answer(exchange, NULL);
    } else {
        exchange_refuse(exchange, 404, "no such path");
    }
}

TEST(a_prefix_that_holds_a_version_still_gets_its_v1)
{
    struct scripted_server server = scripted_server_start(serve_one_path);
    struct benching run =
        benching_run("weir bench %s/api/v2/team --requests 2 " SHORT_ANSWERS, server.url);
    assert_int_equal(result_number(&run, "requests.ok"), 2);
    benching_free(&run);
    scripted_server_stop(&server);
}

TEST(a_profile_is_learnt_for_any_prompt_and_kept)
{
    memcpy(refused, (const char *[4]){"temperature"}, sizeof refused);
    refusal_status = 400;
    least_cap = 16;
    struct scripted_server server = scripted_server_start(refuse_members);
    struct target target = {0};
    assert_true(target_set_url(&target, server.url, &(struct error){0}));
    struct request request = {
        .text = "a", .max_tokens = 1, .stream = true, .ignore_eos = true, .has_temperature = true};
    assert_int_equal(profile_negotiate(&target, &request, NULL).outcome, OUTCOME_OK);
    assert_int_equal(target.profile.refused,
                     FEATURE_BIT(FEATURE_TEMPERATURE) | FEATURE_BIT(FEATURE_SMALL_CAP));
    assert_int_equal(profile_probe(&target, &request, NULL).outcome, OUTCOME_OK);
    target_free(&target);
    scripted_server_stop(&server);
}

TEST(triton_reaches_a_model_of_any_name)
{
    static const char *const names[] = {"/models/tiny", "../tiny", "./tiny/", "org/a b%2F"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct test_server server =
            test_server_start(QUICK_SERVER " --served-model-name '%s'", names[i]);
        struct benching run =
            benching_run("weir bench %s --api triton --requests 2 " SHORT_ANSWERS, server.url);
        assert_int_equal(result_number(&run, "requests.ok"), 2);
        benching_free(&run);
        test_server_stop(&server);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_costs_only_its_own_member),
        cmocka_unit_test(what_the_user_gave_is_never_given_up),
        cmocka_unit_test(failures_over_ignore_eos_are_found_out),
        cmocka_unit_test(a_closed_loop_waits_out_retry_after),
        cmocka_unit_test(an_echo_of_the_prompt_is_not_fed_back),
        cmocka_unit_test(a_prefix_that_holds_a_version_still_gets_its_v1),
        cmocka_unit_test(a_profile_is_learnt_for_any_prompt_and_kept),
        cmocka_unit_test(triton_reaches_a_model_of_any_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
