/* What each fault does, seen from a bare socket. */
#include "lib/base/utf8.h"
#include "tests/server/call.h"

#include <signal.h>
#include <string.h>

#define SHORT "'max_tokens':24"
#define SHORT_STREAM "{" HELLO "," STREAMED "," SHORT "}"
#define LONG_STREAM "{" HELLO "," STREAMED "," ENDLESS "}"
#define FORCED(token) "{" HELLO "," STREAMED ",'logit_bias':{'" #token "':100},"

/* Shared by the faults that leave no damage behind. */
static struct test_server shared;
static const struct call *clean;

static struct call *start_with(const char *fault, const char *path, const char *body)
{
    char *header = text_format("X-Weir-Fault: %s\r\n", fault);
    struct call *call = call_post(call_open(&shared), path, header, "%s", body);
    free(header);
    return call;
}

static struct call *post_with(const char *fault, const char *path, const char *body)
{
    return call_finish(start_with(fault, path, body));
}

static int event_count(const struct call *call)
{
    return cJSON_GetArraySize(call->json);
}

/* Event 0 has the role, so the token at position n is in event n + 1. */
static const char *token_at(const struct call *call, int position)
{
    return json_at(cJSON_GetArrayItem(call->json, position + 1), "choices.0.delta.content")
        ->valuestring;
}

static void assert_ends_cleanly(const struct call *call)
{
    assert_int_equal(call->state, CALL_COMPLETE);
    assert_string_equal(event_from_end(call, 0)->valuestring, "[DONE]");
    assert_int_equal(json_at(event_from_end(call, 1), "usage.completion_tokens")->valueint, 24);
}

TEST(order_faults_touch_one_token_and_spare_the_plain_reply)
{
    const struct call *swapped = post_with("swap:at=6", CHAT, SHORT_STREAM);
    assert_string_equal(token_at(swapped, 6), token_at(clean, 7));
    assert_string_equal(token_at(swapped, 7), token_at(clean, 6));
    assert_string_equal(token_at(swapped, 8), token_at(clean, 8));
    const struct call *dropped = post_with("drop:at=6", CHAT, SHORT_STREAM);
    assert_string_equal(token_at(dropped, 6), token_at(clean, 7));
    assert_int_equal(event_count(dropped), event_count(clean) - 1);
    const struct call *doubled = post_with("duplicate:at=6", CHAT, SHORT_STREAM);
    assert_string_equal(token_at(doubled, 7), token_at(clean, 6));
    assert_int_equal(event_count(doubled), event_count(clean) + 1);
    const struct call *short_one = post_with("lose-tail", CHAT, SHORT_STREAM);
    assert_true(text_starts_with(text_of(clean), text_of(short_one)));
    assert_int_equal(event_count(short_one), event_count(clean) - 1);
    const struct call *late = post_with("text-after-finish", CHAT, SHORT_STREAM);
    assert_string_equal(text_of(late), text_of(clean));
    assert_true(cJSON_IsString(json_at(event_from_end(late, 3), "choices.0.finish_reason")));

    static const char *const names[] = {"swap", "drop", "duplicate", "lose-tail"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct call *stream = post_with(names[i], CHAT, SHORT_STREAM);
        assert_string_not_equal(text_of(stream), text_of(clean));
        assert_ends_cleanly(stream);
        assert_string_equal(text_of(post_with(names[i], CHAT, "{" HELLO "," SHORT "}")),
                            text_of(clean));
    }
    assert_lacks(post_with("wrong-index", CHAT, "{" HELLO "," STREAMED ",'n':2}")->body.data,
                 "\"index\":1");
    assert_int_equal(
        integer_at(post_with("wrong-index", EMBEDDINGS, "{'input':['a','b']}"), "data.1.index"), 0);
}

TEST(stream_faults)
{
    const struct call *single = post_with("single-event", CHAT, SHORT_STREAM);
    assert_string_equal(token_at(single, 0), text_of(clean));
    const struct call *buffered = post_with("buffer-all", CHAT, SHORT_STREAM);
    assert_int_equal(buffered->chunk_count, 1);
    assert_string_equal(text_of(buffered), text_of(clean));
    struct call *blocks = call_await(
        start_with("buffer-blocks:size=1000", CHAT, "{" HELLO "," STREAMED "," ENDLESS "}"),
        "data");
    assert_int_equal(blocks->body.length % 1000, 0);
    call_drop(blocks, false);
    const struct call *broken = post_with("bad-json", CHAT, SHORT_STREAM);
    assert_true(cJSON_IsString(json_at(broken->json, "3")));
    assert_ends_cleanly(broken);
    assert_contains(text_of(post_with("split-utf8", CHAT, SHORT_STREAM)), UTF8_REPLACEMENT);

    const struct call *truncated = post_with("truncate:at=2", CHAT, SHORT_STREAM);
    assert_int_equal(truncated->state, CALL_COMPLETE);
    assert_int_equal(event_count(truncated), 3);
    assert_int_equal(post_with("reset-mid-stream", CHAT, SHORT_STREAM)->state, CALL_RESET);
    assert_int_equal(event_count(post_with("no-done", CHAT, SHORT_STREAM)), event_count(clean) - 1);
    assert_contains(string_at(post_with("error-mid-stream", CHAT, SHORT_STREAM), "4.error.message"),
                    "failed");
    assert_contains(
        string_at(post_with("error-mid-stream", GENERATE_STREAM, "{'text_input':'a'}"), "3.error"),
        "failed");
    assert_lacks(post_with("wrong-content-type", CHAT, SHORT_STREAM)->head.data, "event-stream");
}

TEST(api_faults)
{
    const struct call *echoed = post_with("echo-user-choice", CHAT, "{" HELLO "," SHORT "}");
    assert_string_equal(text_of(echoed), "hello");
    assert_string_equal(string_at(echoed, "choices.1.message.content"), text_of(clean));
    assert_string_equal(text_of(post_with("echo-user-choice", CHAT, SHORT_STREAM)), "hello");
    assert_int_equal(post_with("embeddings-500", EMBEDDINGS, "{'input':'a'}")->status, 500);
    assert_ends_cleanly(post_with("embeddings-500", CHAT, SHORT_STREAM));
    assert_contains(post_with("ignore-max-tokens:n=3", CHAT, SHORT_STREAM)->body.data,
                    "\"completion_tokens\":27");
    assert_lacks(post_with("wrong-finish-reason", CHAT, SHORT_STREAM)->body.data, "\"length\"");
    assert_contains(post_with("wrong-usage", CHAT, SHORT_STREAM)->body.data,
                    "\"completion_tokens\":25");
    assert_string_equal(text_of(post_with("leak-stop", CHAT, FORCED(120) "'stop':'xx'}")), "xx");
    const struct call *tools =
        post_with("tool-index-zero", CHAT, "{" HELLO "," STREAMED "," TWO_TOOLS "}");
    assert_contains(tools->body.data, "clock");
    assert_lacks(tools->body.data, "\"index\":1");
    assert_int_equal(post_with("unreadable-error", CHAT, "{}")->state, CALL_RESET);
    const char *thinking = "{" HELLO "," STREAMED "," THINKING "}";
    assert_true(post_with("reasoning-in-content", CHAT, thinking)->text.length >
                post(&shared, CHAT, "%s", thinking)->text.length);
    /* A reasoning model may never get as far as its content. */
    assert_int_equal(event_count(post_with("truncate:at=2", CHAT, thinking)), 3);
    assert_string_equal(text_of(post_with("tokens-per-chunk:n=999", CHAT, thinking)),
                        text_of(post(&shared, CHAT, "%s", thinking)));
}

TEST(connection_faults)
{
    struct call *call = post_with("close-after-stream", CHAT, SHORT_STREAM);
    assert_ends_cleanly(call);
    assert_lacks(call->head.data, "Connection");
    assert_int_equal(call_finish(call_post(call_reuse(call), CHAT, "", SHORT_STREAM))->state,
                     CALL_RESET);
    static const char *const refusing_paths[] = {CHAT, "/nothing"};
    for (size_t i = 0; i < COUNT_OF(refusing_paths); i++) {
        call = post_with("unread-body", refusing_paths[i], "{}");
        assert_int_equal(call_finish(call_post(call_reuse(call), CHAT, "", SHORT_STREAM))->status,
                         400);
    }
}

TEST(hangs_of_one_request)
{
    struct call *mute = start_with("no-response", CHAT, SHORT_STREAM);
    struct call *headers = call_await(start_with("headers-then-silence", CHAT, SHORT_STREAM), "");
    struct call *stalled =
        call_await(start_with("stall-mid-stream:at=1", CHAT, SHORT_STREAM), token_at(clean, 0));
    struct call *pinging = call_await(start_with("pings-forever:delay=5ms", CHAT, SHORT_STREAM),
                                      ": ping\n\n: ping\n\n");
    struct call *unclosed = call_await(start_with("never-closes", CHAT, SHORT_STREAM), "[DONE]");
    assert_true(call_stays_open(mute) && mute->status == 0);
    assert_true(call_stays_open(headers) && headers->body.length == 0);
    assert_true(call_stays_open(stalled));
    assert_lacks(stalled->body.data, token_at(clean, 1));
    assert_lacks(pinging->body.data, token_at(clean, 0));
    assert_true(call_stays_open(unclosed));
}

TEST(a_bad_header_is_refused)
{
    const struct call *refused = post_with("swop", CHAT, SHORT_STREAM);
    assert_int_equal(refused->status, 400);
    assert_contains(string_at(refused, "error.message"), "X-Weir-Fault");
    stop_server(&shared);
}

TEST(the_header_is_ignored_by_default)
{
    shared = test_server_start(FAST);
    assert_ends_cleanly(post_with("truncate", CHAT, SHORT_STREAM));
    stop_server(&shared);
}

static uint64_t faulty_requests(const char *keys)
{
    struct test_server server = test_server_start(FAST "--fault truncate:%s", keys);
    uint64_t faulty = 0;
    for (int i = 0; i < 64; i++) {
        faulty = faulty << 1 | (event_count(post(&server, CHAT, SHORT_STREAM)) < 10);
    }
    stop_server(&server);
    return faulty;
}

TEST(a_probability_picks_some_requests_by_its_seed)
{
    uint64_t faulty = faulty_requests("probability=25%,seed=7");
    assert_in_range(__builtin_popcountll(faulty), 6, 28);
    assert_true(faulty == faulty_requests("p=0.25,seed=7"));
    assert_true(faulty != faulty_requests("p=0.25,seed=8"));
}

static struct call *start_running(const struct test_server *server, const char *body)
{
    return call_await(start(server, CHAT, "%s", body), "{\"content\":");
}

static void assert_wedged(const struct test_server *server)
{
    assert_true(call_stays_open(start(server, CHAT, "{" HELLO ",'max_tokens':1}")));
    assert_int_equal(get(server, "/health")->status, 200);
}

TEST(faults_that_need_other_requests)
{
    shared = test_server_start("--ttft 0 --itl 1ms --allow-fault-header");
    static const char *const names[] = {
        "second-request-hangs", "concurrent-500", "overload-500:n=1", "overload-drops:n=1",
        "swap-under-load:n=2",  "cross-talk",     "batch-dependent"};
    const char *body = "{" HELLO "," STREAMED ",'max_tokens':50}";
    const char *expected = text_of(post(&shared, CHAT, "%s", body));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(text_of(post_with(names[i], CHAT, body)), expected);
    }
    start_running(&shared, FORCED(35) ENDLESS "}");
    struct call *hanging = call_await(start_with(names[0], CHAT, body), "");
    assert_true(call_stays_open(hanging) && hanging->body.length == 0);
    assert_int_equal(post_with(names[1], CHAT, body)->status, 500);
    assert_int_equal(post_with(names[2], CHAT, body)->status, 500);
    assert_int_equal(post_with(names[3], CHAT, body)->state, CALL_RESET);
    assert_string_not_equal(text_of(post_with(names[4], CHAT, body)), expected);
    assert_contains(text_of(post_with(names[5], CHAT, body)), "##");
    assert_string_not_equal(text_of(post_with(names[6], CHAT, body)), expected);
    stop_server(&shared);
}

TEST(overload_faults_replace_429)
{
    shared = test_server_start("--max-running 1 --max-queue 0 --allow-fault-header");
    start_running(&shared, LONG_STREAM);
    assert_int_equal(post_with("overload-500", CHAT, SHORT_STREAM)->status, 500);
    assert_int_equal(post_with("overload-drops", CHAT, SHORT_STREAM)->state, CALL_RESET);
    stop_server(&shared);
}

/* Two dozen requests with prompts of 600 tokens. Returns the last. */
static struct call *crowd(const struct test_server *server)
{
    struct call *last = NULL;
    for (int i = 0; i < 24; i++) {
        last = start(server, COMPLETIONS, "{'prompt':'%0600d'," ENDLESS "}", i);
    }
    return last;
}

TEST(long_requests_deadlock_or_crash_on_a_pool_of_any_size)
{
    static const char *const pools[] = {"", "--kv-tokens 2048"};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        struct test_server server = test_server_start("--fault kv-deadlock %s", pools[i]);
        assert_ends_cleanly(post(&server, CHAT, SHORT_STREAM));
        crowd(&server);
        int pages = (int)metric(&server, "weir_kv_pages");
        await_metric(&server, "weir_kv_pages_held", (int)(0.94 * pages));
        assert_wedged(&server);
        stop_server(&server);

        server = test_server_start("--fault long-batch-oom %s", pools[i]);
        struct call *first = start(&server, CHAT, "{" HELLO "," ENDLESS "}");
        await_metric(&server, RUNNING, 1);
        crowd(&server);
        assert_int_equal(call_finish(first)->status, 500);
        stop_server(&server);
    }
}

TEST(wedges)
{
    struct test_server server = test_server_start(FAST "--fault wedge-after-n:n=2");
    assert_ends_cleanly(post(&server, CHAT, SHORT_STREAM));
    assert_ends_cleanly(post(&server, CHAT, SHORT_STREAM));
    assert_wedged(&server);
    stop_server(&server);

    server = test_server_start(FAST "--fault bad-request-wedges");
    assert_int_equal(get(&server, "/nothing")->status, 404);
    assert_ends_cleanly(post(&server, CHAT, SHORT_STREAM));
    assert_int_equal(post(&server, CHAT, "{")->status, 400);
    assert_wedged(&server);
    stop_server(&server);

    server = test_server_start("--fault wedge-on-disconnect");
    assert_ends_cleanly(post(&server, CHAT, SHORT_STREAM));
    call_drop(start_running(&server, LONG_STREAM), false);
    free(program_await(&server.program, "disconnected"));
    assert_wedged(&server);
    stop_server(&server);
}

TEST(a_slow_reader_blocks_the_others_until_it_leaves)
{
    struct test_server server = test_server_start(FAST "--fault slow-reader-blocks");
    struct call *slow =
        start(&server, CHAT, "{" HELLO "," STREAMED ",'ignore_eos':true,'max_tokens':5000}");
    await_metric(&server, "vllm:generation_tokens_total", 5000);
    struct call *other = start(&server, CHAT, SHORT_STREAM);
    for (int tries = 0; tries < 100 && !call_stays_open(other); tries++) {
        other = start(&server, CHAT, SHORT_STREAM); /* the buffers had not yet filled */
    }
    assert_int_equal(other->state, CALL_OPEN);
    call_drop(slow, true);
    assert_ends_cleanly(call_finish(other));
    stop_server(&server);
}

/* Starts a server with the fault and a client, which then leaves. */
static struct test_server abandoned(const char *options, struct call **bystander)
{
    struct test_server server = test_server_start("--itl 1ms --fault %s", options);
    if (bystander != NULL) {
        *bystander = start_running(&server, LONG_STREAM);
    }
    call_drop(start_running(&server, FORCED(35) ENDLESS "}"), false);
    return server;
}

TEST(disconnect_faults)
{
    struct test_server server = abandoned("crash-on-disconnect", NULL);
    program_wait(&server.program);
    assert_status(&server.program, 128 + SIGKILL);
    program_free(&server.program);

    server = test_server_start("--fault crash-at-end:delay=1h");
    call_drop(start_running(&server, LONG_STREAM), false);
    await_metric(&server, RUNNING, 0);
    call_drop(call_await(start(&server, CHAT, SHORT_STREAM), "\"length\""), false);
    program_wait(&server.program);
    assert_status(&server.program, 128 + SIGKILL);
    program_free(&server.program);

    struct call *bystander = NULL;
    server = abandoned("kills-bystander", &bystander);
    assert_lacks(call_finish(bystander)->body.data, "[DONE]");
    stop_server(&server);

    server = abandoned("stale-tokens", NULL);
    await_metric(&server, RUNNING, 0);
    assert_true(text_starts_with(text_of(post(&server, CHAT, "{" HELLO "," SHORT "}")), "#"));
    assert_lacks(text_of(post(&server, CHAT, SHORT_STREAM)), "#");
    stop_server(&server);

    server = abandoned("leak-slot:n=2", NULL);
    free(program_await(&server.program, "disconnected"));
    struct call *last = start_running(&server, LONG_STREAM);
    struct call *queued = start(&server, CHAT, SHORT_STREAM);
    await_metric(&server, WAITING, 1);
    await_metric(&server, RUNNING, 2);
    call_drop(last, false);
    assert_true(call_stays_open(queued));
    stop_server(&server);
}

TEST(ignored_disconnects_run_to_the_end)
{
    static const char *const names[] = {"ignore-disconnect", "ignore-queued-disconnect"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct test_server server = test_server_start("--max-running 1 --fault %s", names[i]);
        struct call *running = start_running(&server, LONG_STREAM);
        struct call *queued = start(&server, CHAT, LONG_STREAM);
        await_metric(&server, WAITING, 1);
        call_drop(queued, false);
        free(program_await(&server.program, "disconnected"));
        call_drop(running, false);
        assert_wedged(&server);
        await_metric(&server, WAITING, i == 0 ? 2 : 1);
        await_metric(&server, RUNNING, 1);
        stop_server(&server);
    }
}

static int start_shared(void **state UNUSED)
{
    shared = test_server_start(FAST "--allow-fault-header");
    clean = post(&shared, CHAT, SHORT_STREAM);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_faults_touch_one_token_and_spare_the_plain_reply),
        cmocka_unit_test(stream_faults),
        cmocka_unit_test(api_faults),
        cmocka_unit_test(connection_faults),
        cmocka_unit_test(hangs_of_one_request),
        cmocka_unit_test(a_bad_header_is_refused),
        cmocka_unit_test(the_header_is_ignored_by_default),
        cmocka_unit_test(a_probability_picks_some_requests_by_its_seed),
        cmocka_unit_test(faults_that_need_other_requests),
        cmocka_unit_test(overload_faults_replace_429),
        cmocka_unit_test(long_requests_deadlock_or_crash_on_a_pool_of_any_size),
        cmocka_unit_test(wedges),
        cmocka_unit_test(a_slow_reader_blocks_the_others_until_it_leaves),
        cmocka_unit_test(disconnect_faults),
        cmocka_unit_test(ignored_disconnects_run_to_the_end),
    };
    return cmocka_run_group_tests(tests, start_shared, NULL);
}
