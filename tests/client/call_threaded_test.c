/* Calls against a scripted server on a thread of its own. */
#include "lib/base/clock.h"
#include "lib/client/transport/client.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define STREAM_HEAD "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
#define OPEN_STREAM STREAM_HEAD "Connection: close\r\n\r\n"
#define SHORT_NS (50 * NS_PER_MS)
#define LONG_NS (60 * NS_PER_S)

/* The server answers each request on its first connection with the next reply. After the last it
 * closes, or waits for the client to. */
struct script {
    const char *replies[3];
    bool waits;
    int listener;
    pthread_t thread;
    int requests;
    int leaving_errno; /* 0 for a close */
    struct target target;
    struct event_base *loop;
    struct client *client;
    struct call *call;
    enum drop_style drop_style;
};

static bool read_request(int connection)
{
    char last = 0;
    while (read(connection, &last, 1) == 1) {
        if (last == '}') {
            return true;
        }
    }
    return false;
}

static void *play(void *context)
{
    struct script *script = context;
    int connection = accept(script->listener, NULL, NULL);
    for (const char **reply = script->replies; *reply != NULL && read_request(connection);
         reply++) {
        script->requests++;
        send(connection, *reply, strlen(*reply), MSG_NOSIGNAL);
    }
    char byte = 0;
    if (script->waits && read(connection, &byte, 1) < 0) {
        script->leaving_errno = errno;
    }
    close(connection);
    return NULL;
}

static void begin(struct script *script)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    script->listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(script->listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(script->listener, 4), 0);
    getsockname(script->listener, (struct sockaddr *)&address, &size);
    char *url = text_format("127.0.0.1:%d", ntohs(address.sin_port));
    struct error error;
    assert_true(target_set_url(&script->target, url, &error));
    free(url);
    script->loop = client_loop_create(&error);
    script->client = client_create(script->loop, &script->target);
    pthread_create(&script->thread, NULL, play, script);
}

static void start_call(struct script *script, struct call_request request)
{
    call_destroy(script->call);
    request.body = "{}";
    request.body_length = 2;
    request.expect = (struct reply_expectation){&chat_dialect, true, 1};
    request.context = script;
    request.first_token_timeout_ns = request.first_token_timeout_ns ?: LONG_NS;
    script->call = call_start(script->client, &request);
}

static const struct call_status *await_end(struct script *script)
{
    while (call_status(script->call)->ended_ns == 0) {
        event_base_loop(script->loop, EVLOOP_ONCE);
    }
    return call_status(script->call);
}

static const struct call_status *run_call(struct script *script, struct call_request request)
{
    start_call(script, request);
    return await_end(script);
}

static void finish(struct script *script)
{
    call_destroy(script->call);
    client_destroy(script->client);
    event_base_free(script->loop);
    shutdown(script->listener, SHUT_RDWR);
    pthread_join(script->thread, NULL);
    close(script->listener);
    target_free(&script->target);
}

TEST(each_ending_has_its_outcome)
{
    static const struct {
        const char *reply;
        enum outcome outcome;
        const char *cause;
    } cases[] = {
        {OPEN_STREAM TEXT("a") END, OUTCOME_OK, NULL},
        {OPEN_STREAM TEXT("a"), OUTCOME_TRUNCATED, "the body ended after 1 chunk"},
        {STREAM_HEAD "Content-Length: 9999\r\n\r\n" END, OUTCOME_TRUNCATED, "connection was lost"},
        {"", OUTCOME_CONNECTION_ERROR, "without a response"},
        {"SSH-2.0-OpenSSH\r\n", OUTCOME_CONNECTION_ERROR, "not plain HTTP"},
        {"HTTP/1.1 429 Busy\r\n\r\n{\"error\":{\"message\":\"full\"}}", OUTCOME_REJECTED,
         "HTTP 429: full"},
        {"HTTP/1.1 502 Bad\r\n\r\n<h1>Bad\n gateway</h1>", OUTCOME_HTTP_ERROR,
         "HTTP 502: Bad gateway"},
        {"HTTP/1.1 401 No\r\n\r\n{\"detail\":\"sk-secret?\"}", OUTCOME_HTTP_ERROR,
         "[redacted]? (check the key"},
        {"HTTP/1.1 307 Go\r\nLocation: /there?k=1\r\n\r\n", OUTCOME_HTTP_ERROR,
         "redirect to /there:"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct script script = {{cases[i].reply}, .target.api_key = text_copy("sk-secret")};
        begin(&script);
        const struct call_status *status = run_call(&script, (struct call_request){0});
        assert_string_equal(outcome_name(status->outcome), outcome_name(cases[i].outcome));
        if (cases[i].cause != NULL) {
            assert_contains(status->cause, cases[i].cause);
        }
        finish(&script);
    }
}

TEST(silence_ends_at_the_deadline)
{
    struct script silent = {{OPEN_STREAM ": ping\n\n"}, .waits = true};
    begin(&silent);
    struct call_request impatient = {.first_token_timeout_ns = 10 * SHORT_NS};
    assert_int_equal(run_call(&silent, impatient)->outcome, OUTCOME_HANG);
    finish(&silent);

    static const char *const cases[][2] = {
        {OPEN_STREAM TEXT("a"), "1 chunk of content, then no token"},
        {OPEN_STREAM END, "the body had not ended"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct script script = {{cases[i][0]}, .waits = true};
        begin(&script);
        const struct call_status *status =
            run_call(&script, (struct call_request){.stall_timeout_ns = SHORT_NS});
        assert_int_equal(status->outcome, OUTCOME_HANG);
        assert_contains(status->cause, cases[i][1]);
        finish(&script);
    }
}

TEST(a_request_is_never_sent_twice)
{
    char *whole = text_format(STREAM_HEAD "Content-Length: %zu\r\n\r\n" END, strlen(END));
    struct script script = {{whole, ""}};
    begin(&script);
    assert_false(run_call(&script, (struct call_request){0})->reused_connection);
    assert_false(call_status(script.call)->announced_close);
    const struct call_status *status = run_call(&script, (struct call_request){0});
    assert_int_equal(status->outcome, OUTCOME_CONNECTION_ERROR);
    assert_true(status->reused_connection && status->lost_reused_connection);
    finish(&script);
    assert_int_equal(script.requests, 2);
    free(whole);
}

TEST(a_body_without_framing_announces_its_close)
{
    struct script script = {{STREAM_HEAD "\r\n" END}};
    begin(&script);
    assert_true(run_call(&script, (struct call_request){0})->announced_close);
    finish(&script);
}

static void drop_on_event(void *context, const struct reply_event *event UNUSED)
{
    struct script *script = context;
    call_drop(script->call, script->drop_style);
}

TEST(a_drop_closes_or_resets)
{
    for (enum drop_style style = DROP_WITH_CLOSE; style <= DROP_WITH_RESET; style++) {
        struct script script = {{OPEN_STREAM TEXT("a")}, .waits = true, .drop_style = style};
        begin(&script);
        struct call_request request = {.on_event = drop_on_event};
        assert_int_equal(run_call(&script, request)->outcome, OUTCOME_CANCELLED);
        finish(&script);
        assert_int_equal(script.leaving_errno, style == DROP_WITH_RESET ? ECONNRESET : 0);
    }
}

TEST(a_paused_call_reads_nothing_and_has_no_deadline)
{
    struct script script = {{OPEN_STREAM TEXT("a") END}};
    begin(&script);
    start_call(&script, (struct call_request){.first_token_timeout_ns = SHORT_NS});
    call_pause(script.call, true);
    while (call_status(script.call)->headers_ns == 0) {
        event_base_loop(script.loop, EVLOOP_ONCE);
    }
    struct timeval pause = clock_timeval(3 * SHORT_NS);
    event_base_loopexit(script.loop, &pause);
    event_base_dispatch(script.loop);
    assert_int_equal(reply_facts(call_reply(script.call))->bytes, 0);
    call_pause(script.call, false);
    assert_int_equal(await_end(&script)->outcome, OUTCOME_OK);
    finish(&script);
}

static void keep_worst(void *context, int64_t lag_ns)
{
    int64_t *worst_ns = context;
    *worst_ns = MAX(*worst_ns, lag_ns);
}

static void stall_the_loop(void *context UNUSED)
{
    clock_sleep_until(clock_now_ns() + 2 * SHORT_NS);
}

TEST(a_stalled_loop_shows_as_read_lag)
{
    struct script script = {{OPEN_STREAM TEXT("a")}, .waits = true};
    begin(&script);
    int64_t worst_ns = 0;
    client_on_read_lag(script.client, keep_worst, &worst_ns);
    run_call(&script,
             (struct call_request){.on_headers = stall_the_loop, .stall_timeout_ns = 3 * SHORT_NS});
    assert_true(worst_ns >= SHORT_NS);
    finish(&script);
}

TEST(running_out_of_descriptors_is_the_clients_fault)
{
    struct script script = {{""}};
    begin(&script);
    start_call(&script, (struct call_request){0});
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max});
    const struct call_status *status = await_end(&script);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_true(status->client_fault);
    assert_contains(status->cause, "ulimit -n");
    finish(&script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_ending_has_its_outcome),
        cmocka_unit_test(silence_ends_at_the_deadline),
        cmocka_unit_test(a_request_is_never_sent_twice),
        cmocka_unit_test(a_body_without_framing_announces_its_close),
        cmocka_unit_test(a_drop_closes_or_resets),
        cmocka_unit_test(a_paused_call_reads_nothing_and_has_no_deadline),
        cmocka_unit_test(a_stalled_loop_shows_as_read_lag),
        cmocka_unit_test(running_out_of_descriptors_is_the_clients_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
