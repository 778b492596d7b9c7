/* The budget for requests' memory, and requests that multiply work. */
#include "lib/base/clock.h"
#include "tests/server/bodies.h"
#include "tests/server/call.h"

#include <string.h>
#include <sys/stat.h>

#define HELD "weir_request_memory_bytes"
#define TEMPLATE_BODY "{" HELLO ",'chat_template_kwargs':{'turns':%d,'words':%d}}"
#define SMALL_BUDGET FAST "--request-memory 16 "

static void expect_too_large(const struct call *call)
{
    assert_int_equal(call->status, 400);
    assert_contains(buffer_text(&call->body), "6 MiB that one may have");
}

/* All that is left is the connection that asks. */
static void await_all_given_back(const struct test_server *server)
{
    calls_close();
    for (int tries = 0; tries < 6000 && metric(server, HELD) > 8 * KIB; tries++) {
        clock_sleep_until(clock_now_ns() + 10 * NS_PER_MS);
    }
    assert_true(metric(server, HELD) <= 8 * KIB);
}

TEST(whatever_multiplies_memory_is_refused_before_any_work)
{
    struct test_server server = test_server_start(SMALL_BUDGET);
    const char *ids = repeated("1,", 100000);
    expect_too_large(post(&server, CHAT, "{" HELLO ",'n':128,'max_tokens':200," TOP_LOGPROBS "}"));
    expect_too_large(post(&server, COMPLETIONS, "{'prompt':[%s1],'n':128}", repeated("1,", 20000)));
    expect_too_large(post(&server, COMPLETIONS, "{'prompt':[%s],'n':128,'repetition_penalty':2}",
                          numbers(300, 4000, ",")));
    expect_too_large(post(&server, COMPLETIONS, "{'prompt':'%s','n':128,'echo':true}",
                          repeated(" relationship", 4000)));
    expect_too_large(post(&server, COMPLETIONS,
                          "{'prompt':['a','b','c','d'],'n':128,'logit_bias':{'%s':1}}",
                          numbers(0, 1024, "':1,'")));
    expect_too_large(post(&server, CHAT, "{" HELLO ",'unknown':[%s1]}", ids));
    expect_too_large(post(&server, CHAT,
                          "{'messages':[{'role':'assistant','tool_calls':[{'function':{'name':'f','"
                          "arguments':'[%s1]'}}]}]}",
                          ids));
    expect_too_large(post(&server, "/tokenize", "{'prompt':'%s'}", repeated("a", 200000)));
    expect_too_large(post(&server, "/tokenize", "{'prompt':'%s'}", repeated(" qz", 300000)));
    expect_too_large(post(&server, "/detokenize", "{'tokens':[%s1]}", ids));
    assert_int_equal(
        post(&server, GENERATE, "{'text_input':'a','parameters':'{\\'a\\':[%s1]}'}", ids)->status,
        400);
    assert_int_equal(post(&server, CHAT, "%7000000s", "")->status, 413);
    struct call *headers = call_open(&server);
    call_send(headers, "GET /health HTTP/1.1\r\n");
    call_send(headers, repeated(":\n", 60000));
    assert_int_equal(call_finish(headers)->status, 413);
    assert_near(metric(&server, "weir_engine_steps_total"), 0, 0);
    await_all_given_back(&server);
    stop_server(&server);
}

TEST(an_answer_that_outgrows_its_share_fails_alone)
{
    struct test_server server = test_server_start(SMALL_BUDGET);
    struct call *bystander =
        start(&server, CHAT, "{" HELLO "," STREAMED ",'ignore_eos':true,'max_tokens':10000}");
    /* A stop string might have ended it early, so it is let in. */
    expect_too_large(post(&server, CHAT, "{" HELLO ",'stop':'#'," TOP_LOGPROBS "}"));
    struct call *unread = start(&server, CHAT, "{" HELLO "," STREAMED ",'n':8," TOP_LOGPROBS "}");
    await_metric(&server, RUNNING, 0);
    assert_string_equal(
        json_get_text(json_get(event_from_end(call_finish(unread), 0), "error"), "code"),
        "request_too_large");
    assert_true(call_succeeded(call_finish(bystander)));
    await_idle(&server);
    await_all_given_back(&server);
    stop_server(&server);
}

TEST(replies_that_nobody_reads_count_and_small_requests_still_get_in)
{
    struct test_server server = test_server_start(SMALL_BUDGET);
    char *request = request_text(
        CHAT, "{\"messages\":[{\"role\":\"user\",\"content\":\"a\"}],\"max_tokens\":2000,"
              "\"ignore_eos\":true,\"logprobs\":true,\"top_logprobs\":20}");
    struct call *calls[8];
    size_t count = 0;
    do {
        assert_true(count < COUNT_OF(calls));
        calls[count] = call_connect(server.port, 2048);
        assert_true(call_write(calls[count], request, strlen(request)) &&
                    call_read_head(calls[count]));
    } while (calls[count++]->status == 200);
    free(request);
    assert_true(count > 2);
    assert_string_equal(string_at(call_finish(calls[count - 1]), "error.code"), "memory_full");
    assert_int_equal(calls[count - 1]->status, 429);
    assert_contains(calls[count - 1]->head.data, "Retry-After");
    assert_int_equal(post(&server, CHAT, "{" HELLO "}")->status, 200);
    while (count > 0) {
        call_free(calls[--count], true);
    }
    await_all_given_back(&server);
    stop_server(&server);
}

TEST(what_a_fault_holds_back_counts)
{
    struct test_server server = test_server_start(SMALL_BUDGET "--fault buffer-all");
    const struct call *call = post(&server, CHAT, "{" HELLO "," STREAMED "," ENDLESS "}");
    assert_contains(call->body.data, "request_too_large");
    stop_server(&server);
}

TEST(a_template_that_makes_much_of_little_is_served_or_refused)
{
    mkdir(scratch_path("model"), S_IRWXU);
    scratch_file(
        "model/config.json",
        "{\"model_type\": \"llama\", \"vocab_size\": 20, \"hidden_size\": 64,"
        " \"intermediate_size\": 64, \"num_hidden_layers\": 1, \"num_attention_heads\": 1}");
    char *tokenizer = must_read(WEIR_SOURCE_DIR "/tests/tokenizer/small.json");
    scratch_file("model/tokenizer.json", tokenizer);
    free(tokenizer);
    scratch_file("model/chat_template.jinja",
                 "{% for i in range(1000) %}{% for j in range(turns) %}{% endfor %}"
                 "{% for j in range(words) %}<s>{% endfor %}{% endfor %}");
    struct test_server server = test_server_start(
        "%s --random-weights --device cpu --request-memory 16", scratch_path("model"));
    assert_int_equal(integer_at(post(&server, "/tokenize", TEMPLATE_BODY, 20, 20), "count"), 20000);
    expect_too_large(post(&server, "/tokenize", TEMPLATE_BODY, 0, 1000));
    expect_too_large(post(&server, "/tokenize", TEMPLATE_BODY, 10000, 0));
    await_all_given_back(&server);
    stop_server(&server);
}

TEST(a_request_for_many_sequences_lets_later_ones_in)
{
    struct test_server server = test_server_start("--max-running 128 --ttft 0 --itl 5ms");
    const char *prompts = repeated("'a',", 15);
    struct call *blocker = start(&server, COMPLETIONS, "{'prompt':'a','n':128," ENDLESS "}");
    await_metric(&server, RUNNING, 128);
    struct call *large =
        start(&server, COMPLETIONS, "{'prompt':[%s'a'],'n':128,'ignore_eos':true,'max_tokens':3}",
              prompts);
    await_metric(&server, WAITING, 2048);
    struct call *later = start(&server, CHAT, "{" HELLO ",'max_tokens':1}");
    await_metric(&server, WAITING, 2049);
    call_drop(blocker, false);
    assert_int_equal(call_finish(later)->status, 200);
    assert_int_equal(integer_at(call_finish(large), "usage.completion_tokens"), 2048 * 3);
    assert_int_equal(integer_at(large, "choices.2047.index"), 2047);
    char *log = program_await(&server.program, "POST " COMPLETIONS " 200");
    assert_contains(log, CHAT " 200");
    assert_true(strstr(log, CHAT " 200") < strstr(log, "POST " COMPLETIONS " 200"));
    free(log);
    start(&server, COMPLETIONS, "{'prompt':[%s'a'],'n':128," ENDLESS "}", prompts);
    await_metric(&server, WAITING, 15 * 128);
    stop_server(&server);
}

TEST(logprobs_of_tokens_with_no_text_do_not_pile_up)
{
    struct test_server server = test_server_start(FAST);
    const struct call *call = post(
        &server, CHAT,
        "{" HELLO ",'stream':true,'max_tokens':500,'logit_bias':{'257':100}," TOP_LOGPROBS "}");
    int total = 0;
    const cJSON *event = NULL;
    cJSON_ArrayForEach (event, call->json) {
        const cJSON *choice = cJSON_GetArrayItem(json_get(event, "choices"), 0);
        int count = cJSON_GetArraySize(json_get(json_get(choice, "logprobs"), "content"));
        assert_true(count < 100);
        total += count;
    }
    assert_int_equal(total, 500);
    stop_server(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_multiplies_memory_is_refused_before_any_work),
        cmocka_unit_test(an_answer_that_outgrows_its_share_fails_alone),
        cmocka_unit_test(replies_that_nobody_reads_count_and_small_requests_still_get_in),
        cmocka_unit_test(what_a_fault_holds_back_counts),
        cmocka_unit_test(a_template_that_makes_much_of_little_is_served_or_refused),
        cmocka_unit_test(a_request_for_many_sequences_lets_later_ones_in),
        cmocka_unit_test(logprobs_of_tokens_with_no_text_do_not_pile_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
