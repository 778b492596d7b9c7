/* Large requests under the default settings: with a limit on the address space, which sanitizers
 * cannot run under, and beside a stream whose pace shows whether they hold it up. */
#include "lib/base/clock.h"
#include "tests/server/bodies.h"
#include "tests/server/call.h"

#include <sys/resource.h>

/* Sixty of the stream's tokens. The requests here cost it a few; a stall costs it hundreds. */
#define STALL_NS (250 * NS_PER_MS)

static struct test_server start_within(size_t address_space)
{
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_AS, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){address_space, usual.rlim_max}), 0);
    struct test_server server = test_server_start(FAST "--quiet");
    assert_int_equal(setrlimit(RLIMIT_AS, &usual), 0);
    return server;
}

static void expect_refusal(struct call *call)
{
    assert_in_set(call_finish(call)->status, ((LargestIntegralType[]){400, 413, 429}), 3);
    assert_contains(call->body.data, "memory");
    call_drop(call, false);
}

static void await_small_again(const struct test_server *server)
{
    calls_close();
    for (int tries = 0; tries < 300 && server_memory(server, "RssAnon:") > 80 * MIB; tries++) {
        clock_sleep_until(clock_now_ns() + 100 * NS_PER_MS);
    }
    assert_in_range(server_memory(server, "RssAnon:"), 0, 80 * MIB);
}

TEST(no_request_ends_a_server_that_has_little_address_space)
{
    static const size_t limits[] = {256 * MIB, 1024 * MIB};
    struct test_server servers[COUNT_OF(limits)];
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        servers[i] = start_within(limits[i]);
    }
    const char *ids = repeated("1,", 8000000);
    const char *word = repeated("a", 16000000);
    for (struct test_server *server = servers; server < servers + COUNT_OF(servers); server++) {
        expect_refusal(
            start(server, CHAT, "{" HELLO ",'n':128,'max_tokens':16000," TOP_LOGPROBS "}"));
        expect_refusal(start(server, CHAT, "{" HELLO ",'n':128,'stop':'#'," TOP_LOGPROBS "}"));
        expect_refusal(start(server, COMPLETIONS, "{'prompt':[%s1]}", ids));
        expect_refusal(start(server, "/tokenize", "{'prompt':'%s'}", word));
        for (int crowd = 0; crowd < 40; crowd++) {
            start(server, CHAT, "{" HELLO "," STREAMED ",'n':128," TOP_LOGPROBS "}");
            struct call *upload = call_open(server);
            call_send(upload, "POST /tokenize HTTP/1.1\r\nContent-Length: 16000001\r\n\r\n");
            call_send(upload, word);
        }
        await_small_again(server);
        await_idle(server);
        assert_int_equal(post(server, CHAT, "{" HELLO "}")->status, 200);
        stop_server(server);
    }
}

TEST(memory_goes_back_to_the_system)
{
    struct test_server server = test_server_start(FAST "--quiet");
    assert_int_equal(
        post(&server, CHAT, "{" HELLO ",'unknown':[%s1]}", repeated("1,", 2500000))->status, 200);
    expect_refusal(start(&server, CHAT, "{" HELLO ",'n':128,'stop':'#'," TOP_LOGPROBS "}"));
    assert_true(server_memory(&server, "VmHWM:") > 200 * MIB);
    await_small_again(&server);
    stop_server(&server);
}

/* Sends the request while a stream runs, and follows that for two seconds' worth of tokens. */
static void expect_no_stall(const char *body)
{
    struct test_server server = test_server_start("--quiet");
    struct call *stream =
        call_await(start(&server, COMPLETIONS, "{'prompt':'a'," STREAMED "," ENDLESS "}"), "data:");
    struct call *large = start(&server, COMPLETIONS, "%s", body);
    int64_t longest_ns = 0;
    while (stream->chunk_count < 500) {
        int64_t before_ns = clock_now_ns();
        assert_true(call_read_chunk(stream));
        int64_t gap_ns = clock_now_ns() - before_ns;
        longest_ns = MAX(longest_ns, gap_ns);
    }
    assert_in_range(longest_ns, 0, STALL_NS);
    assert_int_equal(call_finish(large)->status, 200);
    stop_server(&server);
}

TEST(penalties_on_many_long_prompts_stall_no_stream)
{
    char *prompt = text_format("[%s],", numbers(300, 8100, ","));
    char *body = text_format("{'prompt':[%s[1]],'n':128,'max_tokens':20,'repetition_penalty':1.1}",
                             repeated(prompt, 15));
    expect_no_stall(body);
    free(body);
    body = text_format("{'prompt':[%s],'n':128,'max_tokens':20,'repetition_penalty':1.1}",
                       numbers(0, 32000, ","));
    expect_no_stall(body);
    free(body);
    free(prompt);
}

TEST(a_short_body_passes_long_ones)
{
    enum {
        UPLOADS = 24
    };
    struct test_server server = test_server_start(FAST);
    const char *ids = repeated("1,", 2000000);
    struct call *calls[UPLOADS];
    for (size_t i = 0; i < UPLOADS; i++) {
        calls[i] = start(&server, COMPLETIONS, "{'prompt':[%s1]}", ids);
    }
    /* It passes the large ones that are still waiting. */
    assert_int_equal(post(&server, COMPLETIONS, "{'prompt':'%s'}", repeated(" word", 2000))->status,
                     200);
    assert_true(call_stays_open(calls[UPLOADS - 1]));
    calls_close();
    await_small_again(&server);
    stop_server(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_request_ends_a_server_that_has_little_address_space),
        cmocka_unit_test(memory_goes_back_to_the_system),
        cmocka_unit_test(penalties_on_many_long_prompts_stall_no_stream),
        cmocka_unit_test(a_short_body_passes_long_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
