/* Connections: their limits, their deadlines, and clients that leave or do not read. */
#include "tests/server/call.h"

#include <string.h>
#include <sys/resource.h>

#define HEALTH_REQUEST "GET /health HTTP/1.1\r\n\r\n"

static struct call *exchange(const struct test_server *server, const char *bytes)
{
    struct call *call = call_open(server);
    call_send(call, bytes);
    return call_finish(call);
}

static void assert_refusal(const struct call *call, int status, const char *message)
{
    assert_int_equal(call->status, status);
    assert_contains(call->head.data, "Content-Type: application/json");
    assert_contains(string_at(call, "error.message"), message);
}

TEST(what_is_not_http_or_is_too_large_gets_a_readable_error)
{
    struct test_server server = test_server_start(FAST);
    assert_refusal(exchange(&server, "nonsense\r\n\r\n"), 400, "HTTP/1.1");
    assert_refusal(exchange(&server, "POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n"), 400, "HTTP");
    assert_refusal(exchange(&server, "GET //v1/models?a HTTP/1.1\r\n\r\n"), 404, "at //v1/models;");
    assert_refusal(exchange(&server, "BREW /health HTTP/1.1\r\n\r\n"), 405, "GET");
    assert_refusal(exchange(&server, "POST / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"), 413,
                   "16 MiB");
    char *header = text_format("X-Long: %070000d\r\n", 0);
    assert_refusal(call_finish(call_post(call_open(&server), CHAT, header, "{}")), 400, "64 KiB");
    free(header);
    /* This client sends its whole body before it reads. */
    assert_refusal(post(&server, CHAT, "%17000000s", ""), 413, "16 MiB");
    char nested[1000] = "";
    memset(nested, '[', sizeof nested - 1);
    assert_refusal(post(&server, CHAT, "%s", nested), 400, "128");
    assert_int_equal(post(&server, CHAT, "{" HELLO "}")->status, 200);
    stop_server(&server);
}

TEST(chunked_bodies_and_expect_are_understood)
{
    struct test_server server = test_server_start(FAST);
    struct call *call = call_open(&server);
    call_send(call, "POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\n"
                    "Transfer-Encoding: chunked\r\n\r\n");
    assert_int_equal(call_await(call, "")->status, 100);
    call_send(call_reuse(call), "a\r\n{\"prompt\":\r\n5\r\n\"ab\"}\r\n0\r\n\r\n");
    assert_int_equal(integer_at(call_finish(call), "count"), 2);
    const struct call *head = exchange(&server, "HEAD /health HTTP/1.1\r\n\r\n");
    assert_int_equal(head->status, 200);
    assert_int_equal(head->body.length, 0);
    stop_server(&server);
}

TEST(an_http_1_0_stream_ends_by_closing)
{
    struct test_server server = test_server_start(FAST);
    const struct call *call =
        exchange(&server, "POST " COMPLETIONS " HTTP/1.0\r\nConnection: keep-alive\r\n"
                          "Content-Length: 28\r\n\r\n{\"prompt\":\"a\",\"stream\":true}");
    assert_int_equal(call->state, CALL_CLOSED);
    assert_true(text_starts_with(call->body.data, "data: {"));
    assert_true(text_ends_with(call->body.data, "data: [DONE]\n\n"));
    stop_server(&server);
}

TEST(pipelined_requests_are_answered_in_order)
{
    struct test_server server = test_server_start("--max-running 1 --itl 1ms");
    struct call *blocker =
        call_await(start(&server, CHAT, "{" HELLO "," STREAMED "," ENDLESS "}"), "content");
    struct call *call = start(&server, CHAT, "{" HELLO ",'max_tokens':2}");
    await_metric(&server, WAITING, 1);
    call_post(call, CHAT, "", "{" HELLO "," STREAMED ",'max_tokens':3}");
    call_send(call, HEALTH_REQUEST);
    assert_true(call_stays_open(call));
    call_drop(blocker, false);
    assert_int_equal(integer_at(call_finish(call), "usage.completion_tokens"), 2);
    assert_contains(call_finish(call_reuse(call))->body.data, "\"completion_tokens\":3");
    assert_string_equal(string_at(call_finish(call_reuse(call)), "status"), "ok");
    stop_server(&server);
}

TEST(work_stops_when_its_client_leaves)
{
    struct test_server server = test_server_start("--max-running 1");
    static const char *const modes[] = {"'stream':true", "'stream':false"};
    for (int round = 0; round < 4; round++) {
        struct call *running = start(&server, CHAT, "{" HELLO "," ENDLESS ",%s}", modes[round / 2]);
        await_metric(&server, RUNNING, 1);
        struct call *queued = start(&server, CHAT, "{" HELLO "," ENDLESS ",%s}", modes[round / 2]);
        await_metric(&server, WAITING, 1);
        call_drop(queued, round % 2);
        await_metric(&server, WAITING, 0);
        call_drop(running, round % 2);
        await_metric(&server, RUNNING, 0);
    }
    await_metric(&server, "weir_kv_pages_held", 0);
    stop_server(&server);
}

TEST(a_client_that_is_not_reading_holds_no_slot_and_loses_nothing)
{
    struct test_server server = test_server_start(FAST "--max-running 1");
    struct call *slow =
        start(&server, CHAT, "{" HELLO "," STREAMED ",'ignore_eos':true,'max_tokens':10000}");
    await_metric(&server, "vllm:generation_tokens_total", 10000);
    const struct call *plain =
        post(&server, CHAT, "{" HELLO ",'ignore_eos':true,'max_tokens':10000}");
    /* Only the plain answer has been written out in full. */
    assert_near(metric(&server, "vllm:request_generation_tokens_count"), 1, 0);
    assert_string_equal(text_of(call_finish(slow)), text_of(plain));
    stop_server(&server);
}

TEST(a_client_that_never_reads_is_dropped)
{
    struct test_server server = test_server_start(FAST "--write-timeout 100ms");
    struct call *stalled =
        start(&server, CHAT, "{" HELLO "," STREAMED ",'ignore_eos':true,'max_tokens':10000}");
    free(program_await(&server.program, "disconnected"));
    assert_int_not_equal(call_finish(stalled)->state, CALL_COMPLETE);
    stop_server(&server);
}

TEST(idle_and_half_sent_connections_are_closed_but_slow_answers_are_not)
{
    struct test_server server = test_server_start("--idle-timeout 2s --ttft 2500ms");
    struct call *slow = start(&server, CHAT, "{" HELLO ",'max_tokens':1}");
    struct call *silent = call_open(&server);
    struct call *used = call_reuse(exchange(&server, HEALTH_REQUEST));
    struct call *dripping = call_open(&server);
    call_send(dripping, "GET /");
    for (int drips = 0; drips < 400 && call_stays_open(dripping); drips++) {
        call_send(dripping, "a");
    }
    assert_int_not_equal(dripping->state, CALL_OPEN);
    assert_int_equal(call_finish(silent)->state, CALL_CLOSED);
    assert_int_equal(call_finish(used)->state, CALL_CLOSED);
    assert_int_equal(call_finish(slow)->status, 200);
    stop_server(&server);
}

TEST(connections_past_the_limit_get_503)
{
    struct test_server server = test_server_start("--max-connections 2");
    exchange(&server, HEALTH_REQUEST);
    struct call *second = exchange(&server, HEALTH_REQUEST);
    const struct call *third = exchange(&server, HEALTH_REQUEST);
    assert_refusal(third, 503, "--max-connections");
    assert_contains(third->head.data, "Retry-After");
    call_send(call_reuse(second), HEALTH_REQUEST);
    assert_int_equal(call_finish(second)->status, 200);
    stop_server(&server);
}

TEST(running_out_of_descriptors_is_survived)
{
    enum {
        DESCRIPTORS = 32,
        CLIENTS = 60
    };
    struct test_server server = test_server_start(FAST);
    struct call *early = post(&server, CHAT, "{" HELLO "}");
    struct rlimit limit = {DESCRIPTORS, DESCRIPTORS};
    assert_int_equal(prlimit(server.program.process, RLIMIT_NOFILE, &limit, NULL), 0);
    struct call *clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = start(&server, CHAT, "{" HELLO ",'max_tokens':2}");
    }
    assert_true(call_stays_open(clients[CLIENTS - 1]));
    assert_int_equal(call_finish(call_post(call_reuse(early), CHAT, "", "{" HELLO "}"))->status,
                     200);
    for (size_t i = 0; i < CLIENTS; i++) {
        assert_int_equal(call_finish(clients[i])->status, 200);
        call_drop(clients[i], false);
    }
    stop_server(&server);
}

TEST(bodies_that_are_still_arriving_are_limited_in_total)
{
    enum {
        PART_BYTES = 15 << 20,
        PARTS_THAT_FIT = 7 /* in the 124 MiB outside the reserve, leaving as much as one holds */
    };
    struct test_server server = test_server_start(FAST "--request-memory 132");
    int descriptors = server_descriptors(&server);
    char *part =
        text_format("POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n{\"prompt\":\"a\"%*s",
                    PART_BYTES + 14, PART_BYTES, "");
    struct call *calls[PARTS_THAT_FIT + 1];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = call_open(&server);
        call_send(calls[i], part);
    }
    free(part);
    free(program_await(&server.program, " 429 "));
    assert_int_equal(post(&server, CHAT, "{" HELLO "}")->status, 200);
    int refused = 0;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (!call_stays_open(calls[i])) {
            refused++;
            assert_refusal(call_finish(calls[i]), 429, "memory");
            assert_contains(calls[i]->head.data, "Retry-After");
        }
    }
    assert_int_equal(refused, 1);
    calls_close();
    await_descriptors(&server, descriptors);
    assert_int_equal(post(&server, "/tokenize", "{'prompt':'a'%*s}", PART_BYTES, "")->status, 200);
    stop_server(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_not_http_or_is_too_large_gets_a_readable_error),
        cmocka_unit_test(chunked_bodies_and_expect_are_understood),
        cmocka_unit_test(an_http_1_0_stream_ends_by_closing),
        cmocka_unit_test(pipelined_requests_are_answered_in_order),
        cmocka_unit_test(work_stops_when_its_client_leaves),
        cmocka_unit_test(a_client_that_is_not_reading_holds_no_slot_and_loses_nothing),
        cmocka_unit_test(a_client_that_never_reads_is_dropped),
        cmocka_unit_test(idle_and_half_sent_connections_are_closed_but_slow_answers_are_not),
        cmocka_unit_test(connections_past_the_limit_get_503),
        cmocka_unit_test(running_out_of_descriptors_is_survived),
        cmocka_unit_test(bodies_that_are_still_arriving_are_limited_in_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
