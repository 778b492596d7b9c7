/* A prompt's logprobs and token ids, as vLLM spells them, on the simulator. */
#include "tests/server/call.h"

#include <stdio.h>
#include <string.h>

static struct test_server server;

static const cJSON *entry_of(const cJSON *scores, int position, int token)
{
    char key[16];
    snprintf(key, sizeof key, "%d", token);
    const cJSON *entry = json_get(cJSON_GetArrayItem(scores, position), key);
    assert_non_null(entry);
    return entry;
}

static void append_ids(struct buffer *out, const cJSON *ids)
{
    const cJSON *id = NULL;
    cJSON_ArrayForEach (id, ids) {
        buffer_printf(out, "%s%d", out->length > 0 ? "," : "", id->valueint);
    }
}

/* Scores a greedy answer as the end of a prompt. */
static void check_own_answer(const cJSON *prompt, const cJSON *answer)
{
    struct buffer ids = {0};
    append_ids(&ids, prompt);
    append_ids(&ids, answer);
    const struct call *call =
        post(&server, COMPLETIONS, "{'prompt':[%s],'max_tokens':1,'prompt_logprobs':0}", ids.data);
    const cJSON *scores = json_at(call->json, "choices.0.prompt_logprobs");
    int position = cJSON_GetArraySize(prompt);
    assert_int_equal(cJSON_GetArraySize(scores), position + cJSON_GetArraySize(answer));
    assert_true(cJSON_GetArraySize(answer) > 50);
    const cJSON *token = NULL;
    cJSON_ArrayForEach (token, answer) {
        assert_int_equal(json_get_integer(entry_of(scores, position++, token->valueint), "rank", 0),
                         1);
    }
    buffer_free(&ids);
}

TEST(the_simulator_ranks_its_own_greedy_answers_first)
{
    const char *const extras[] = {"", ("," THINKING), ",'ignore_eos':true,'max_tokens':1200"};
    for (int i = 0; i < 12; i++) {
        const struct call *chat = post(&server, CHAT,
                                       "{'messages':[{'role':'user','content':'a  b %d'}],"
                                       "'temperature':0,'return_token_ids':true%s}",
                                       i, extras[i % 3]);
        const cJSON *answer = json_at(chat->json, "choices.0.token_ids");
        assert_int_equal(cJSON_GetArraySize(answer), integer_at(chat, "usage.completion_tokens"));
        check_own_answer(json_at(chat->json, "prompt_token_ids"), answer);
        const struct call *text =
            post(&server, COMPLETIONS,
                 "{'prompt':'%d','temperature':0,'max_tokens':null,'return_token_ids':true}", i);
        check_own_answer(json_at(text->json, "choices.0.prompt_token_ids"),
                         json_at(text->json, "choices.0.token_ids"));
    }
}

TEST(chat_has_the_scores_once_and_a_cached_prompt_has_them_all)
{
#define ASK "{" HELLO ",'n':2,'max_tokens':2,'prompt_logprobs':3,'return_token_ids':true}"
    const struct call *first = post(&server, CHAT, ASK);
    const struct call *again = post(&server, CHAT, ASK);
    const cJSON *scores = json_at(first->json, "prompt_logprobs");
    assert_true(cJSON_Compare(scores, json_at(again->json, "prompt_logprobs"), true));
    assert_null(json_get(json_at(first->json, "choices.1"), "prompt_logprobs"));
    assert_int_equal(cJSON_GetArraySize(scores), integer_at(first, "usage.prompt_tokens"));
    assert_true(cJSON_IsNull(scores->child));
    for (int position = 1; position < cJSON_GetArraySize(scores); position++) {
        int token =
            cJSON_GetArrayItem(json_at(first->json, "prompt_token_ids"), position)->valueint;
        const cJSON *own = entry_of(scores, position, token);
        assert_non_null(json_get_text(own, "decoded_token"));
        assert_int_equal(cJSON_GetArraySize(cJSON_GetArrayItem(scores, position)),
                         json_get_integer(own, "rank", 0) <= 3 ? 3 : 4);
    }
}

static void append_list(cJSON *all, const cJSON *event, const char *outer, const char *key)
{
    const cJSON *choice = cJSON_GetArrayItem(json_get(event, "choices"), 0);
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(outer != NULL ? json_get(choice, outer) : choice, key)) {
        cJSON_AddItemToArray(all, cJSON_Duplicate(item, true));
    }
}

static void assert_same_list(const struct call *plain, const struct call *stream, const char *outer,
                             const char *key)
{
    cJSON *expected = cJSON_CreateArray();
    cJSON *joined = cJSON_CreateArray();
    append_list(expected, plain->json, outer, key);
    for (const cJSON *event = stream->json->child; event != NULL; event = event->next) {
        append_list(joined, event, outer, key);
    }
    assert_non_null(expected->child);
    assert_true(cJSON_Compare(expected, joined, true));
    cJSON_Delete(expected);
    cJSON_Delete(joined);
}

TEST(an_echo_has_logprobs_in_a_stream_too)
{
    struct buffer prompt = {0};
    for (int i = 0; i < 300; i++) {
        buffer_printf(&prompt, "é %d ", i);
    }
#define ECHO "{'prompt':'%s','echo':true,'logprobs':2,'seed':1,'return_token_ids':true"
    const struct call *plain = post(&server, COMPLETIONS, ECHO "}", prompt.data);
    const struct call *stream = post(&server, COMPLETIONS, ECHO ",'stream':true}", prompt.data);
    assert_true(text_starts_with(text_of(plain), prompt.data));
    assert_string_equal(text_of(stream), text_of(plain));
    const cJSON *logprobs = json_at(plain->json, "choices.0.logprobs");
    assert_int_equal(cJSON_GetArraySize(json_get(logprobs, "tokens")),
                     integer_at(plain, "usage.total_tokens"));
    assert_true(cJSON_IsNull(json_get(logprobs, "token_logprobs")->child));
    assert_int_equal(cJSON_GetArrayItem(json_get(logprobs, "text_offset"),
                                        integer_at(plain, "usage.prompt_tokens"))
                         ->valueint,
                     prompt.length - 300);
    for (const cJSON *list = logprobs->child; list != NULL; list = list->next) {
        assert_same_list(plain, stream, "logprobs", list->string);
    }
    assert_same_list(plain, stream, NULL, "token_ids");
    assert_same_list(plain, stream, NULL, "prompt_token_ids");
    buffer_free(&prompt);
}

TEST(a_chat_stream_has_the_prompts_ids_in_its_first_chunk)
{
    const struct call *plain = post(&server, CHAT, "{" HELLO ",'return_token_ids':true}");
    const struct call *stream =
        post(&server, CHAT, "{" HELLO "," STREAMED ",'return_token_ids':true}");
    assert_true(cJSON_Compare(json_at(plain->json, "prompt_token_ids"),
                              json_at(stream->json, "0.prompt_token_ids"), true));
    assert_null(json_get(json_at(stream->json, "1"), "prompt_token_ids"));
    assert_same_list(plain, stream, NULL, "token_ids");
}

TEST(no_tokens_may_be_asked_for_with_an_echo)
{
    const struct call *call = post(
        &server, COMPLETIONS, "{'prompt':[[97],[97,98]],'echo':true,'logprobs':0,'max_tokens':0}");
    assert_string_equal(string_at(call, "choices.1.text"), "ab");
    assert_string_equal(string_at(call, "choices.1.finish_reason"), "length");
    assert_int_equal(cJSON_GetArraySize(json_at(call->json, "choices.0.logprobs.tokens")), 1);
    assert_int_equal(cJSON_GetArraySize(json_at(call->json, "choices.1.logprobs.tokens")), 2);
    assert_int_equal(integer_at(call, "usage.completion_tokens"), 0);
}

TEST(scores_that_cannot_fit_in_memory_are_refused_at_once)
{
    struct buffer prompt = {0};
    for (int i = 0; i < 100000; i++) {
        buffer_append_text(&prompt, "7,");
    }
    double before = metric(&server, "vllm:prompt_tokens_total");
    const struct call *call =
        post(&server, COMPLETIONS, "{'prompt':[%s7],'n':16,'prompt_logprobs':20}", prompt.data);
    assert_string_equal(string_at(call, "error.code"), "request_too_large");
    assert_true(metric(&server, "vllm:prompt_tokens_total") == before);
    buffer_free(&prompt);
}

static int start_server(void **state UNUSED)
{
    server = test_server_start(FAST "--max-step-tokens 300");
    return 0;
}

static int end_server(void **state UNUSED)
{
    stop_server(&server);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_simulator_ranks_its_own_greedy_answers_first),
        cmocka_unit_test(chat_has_the_scores_once_and_a_cached_prompt_has_them_all),
        cmocka_unit_test(an_echo_has_logprobs_in_a_stream_too),
        cmocka_unit_test(a_chat_stream_has_the_prompts_ids_in_its_first_chunk),
        cmocka_unit_test(no_tokens_may_be_asked_for_with_an_echo),
        cmocka_unit_test(scores_that_cannot_fit_in_memory_are_refused_at_once),
    };
    return cmocka_run_group_tests(tests, start_server, end_server);
}
