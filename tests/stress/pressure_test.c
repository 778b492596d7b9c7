/* weir serve when it is short of something: KV pages, slots or time. */
#include "tests/server/call.h"

#include <string.h>

#define ENDLESS_STREAM \
    "{\"prompt\": \"hello\", \"stream\": true, \"ignore_eos\": true, \"max_tokens\": 130000}"
#define SHORT "{'prompt': 'hello', 'max_tokens': 5}"

static struct call *start_numbered(const struct test_server *server, int number)
{
    /* One in four grows until it fills the whole pool by itself. */
    return start(server, COMPLETIONS,
                 "{'prompt': '%0*d', 'temperature': 0, 'stream': true, 'ignore_eos': true, "
                 "'max_tokens': %d}",
                 1 + number * 3, number, number % 4 == 0 ? 256 - 1 - number * 3 : 60);
}

static const char *answer_of(struct call *call)
{
    assert_true(call_succeeded(call_finish(call)));
    call_drop(call, false);
    return text_of(call);
}

static void expect_answer(const struct test_server *server, const char *body)
{
    answer_of(start(server, COMPLETIONS, "%s", body));
}

/* Returns once the stream is decoding. */
static struct call *start_endless(const struct test_server *server)
{
    return call_await(start(server, COMPLETIONS, ENDLESS_STREAM), "data:");
}

TEST(with_a_pool_far_too_small_every_stream_ends_with_the_text_it_has_alone)
{
    struct test_server roomy = test_server_start("--ttft 0 --itl 0");
    struct test_server tight = test_server_start("--ttft 0 --itl 100us --kv-tokens 256");
    struct call *calls[48];
    for (int number = 0; number < (int)COUNT_OF(calls); number++) {
        calls[number] = start_numbered(&tight, number);
    }
    for (int number = 0; number < (int)COUNT_OF(calls); number++) {
        const char *alone = answer_of(start_numbered(&roomy, number));
        assert_string_equal(answer_of(calls[number]), alone);
    }
    assert_true(metric(&tight, "vllm:num_preemptions_total") > 0);
    await_idle(&tight);
    stop_server(&roomy);
    stop_server(&tight);
}

TEST(a_chat_with_no_cap_ends_where_the_pool_does)
{
    struct test_server server = test_server_start("--ttft 0 --itl 0 --kv-tokens 512");
    struct call *call = start(&server, CHAT,
                              "{\"messages\": [{\"role\": \"user\", \"content\": \"hello\"}], "
                              "\"ignore_eos\": true, \"early_stopping\": true}");
    expect_answer(&server, SHORT);
    assert_true(call_read_reply(call));
    assert_contains(call->body.data, "\"finish_reason\":\"length\"");
    assert_contains(call->body.data, "\"total_tokens\":512");
    stop_server(&server);
}

/* Each replica has one slot, so a request that is sent to a busy one never gets an answer. */
TEST(requests_go_to_the_replica_that_is_free)
{
    struct test_server server = test_server_start("--gpus 0,0,0 --max-running 1 --itl 20ms");
    struct call *streams[3];
    for (size_t index = 0; index < COUNT_OF(streams); index++) {
        streams[index] = start_endless(&server);
    }
    assert_true(metric(&server, "vllm:num_requests_running") == 3);
    for (size_t index = 0; index < COUNT_OF(streams); index++) {
        call_drop(streams[index], false);
        await_metric(&server, "vllm:num_requests_running", 2);
        expect_answer(&server, SHORT);
        expect_answer(&server, SHORT);
        streams[index] = start_endless(&server);
    }
    for (size_t index = 0; index < COUNT_OF(streams); index++) {
        call_drop(streams[index], false);
    }
    await_idle(&server);
    stop_server(&server);
}

TEST(a_stream_gets_a_token_in_every_step_of_a_megabyte_prompt)
{
    enum {
        STEP_TOKENS = 256
    };
    static const char word[] = " relationship"; /* one token */
    struct buffer body = {0};
    buffer_append_text(&body, "{\"max_tokens\": 1, \"prompt\": \"");
    while (body.length < MIB) {
        buffer_append_text(&body, word);
    }
    buffer_append_text(&body, "\"}");

    struct test_server server = test_server_start("--itl 2ms --max-step-tokens %d", STEP_TOKENS);
    struct call *bystander = start_endless(&server);
    expect_answer(&server, body.data);
    call_drop(bystander, false);
    await_idle(&server);
    double steps = metric(&server, "weir_engine_steps_total");
    assert_true(steps * STEP_TOKENS * (double)strlen(word) > (double)MIB);
    /* The large prompt's own token makes up for one that the cancellation may have discarded. */
    assert_true(metric(&server, "vllm:generation_tokens_total") >= steps);
    buffer_free(&body);
    stop_server(&server);
}

TEST(a_stalled_reader_holds_no_slot_and_is_dropped_at_the_deadline)
{
    struct test_server server =
        test_server_start("--ttft 0 --itl 0 --max-running 1 --write-timeout 300ms");
    int descriptors = server_descriptors(&server);
    struct call *stalled = call_connect(server.port, 2048);
    char *request = request_text(COMPLETIONS, ENDLESS_STREAM);
    assert_true(call_write(stalled, request, strlen(request)) && call_read_head(stalled));
    expect_answer(&server, SHORT);
    await_idle(&server);
    await_descriptors(&server, descriptors);
    assert_false(call_read_reply(stalled));
    call_free(stalled, false);
    free(request);
    stop_server(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_a_pool_far_too_small_every_stream_ends_with_the_text_it_has_alone),
        cmocka_unit_test(a_chat_with_no_cap_ends_where_the_pool_does),
        cmocka_unit_test(requests_go_to_the_replica_that_is_free),
        cmocka_unit_test(a_stream_gets_a_token_in_every_step_of_a_megabyte_prompt),
        cmocka_unit_test(a_stalled_reader_holds_no_slot_and_is_dropped_at_the_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
