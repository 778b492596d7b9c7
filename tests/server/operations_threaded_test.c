/* Running the server: keys, the queue, health, the log, replicas, large prompts and shutdown. */
#include "lib/base/clock.h"
#include "server/server.h"
#include "tests/server/call.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONG_STREAM "{" HELLO "," STREAMED "," ENDLESS "}"

static void await_exit(struct test_server *server, int status)
{
    calls_close();
    program_wait(&server->program);
    assert_status(&server->program, status);
    program_free(&server->program);
}

static int port_in(const char *log)
{
    return (int)strtol(strrchr(log, ':') + 1, NULL, 10);
}

static int status_with(const struct test_server *server, const char *headers)
{
    return call_finish(call_post(call_open(server), CHAT, headers, "{" HELLO "}"))->status;
}

TEST(a_key_guards_every_route_but_health)
{
    struct test_server server = test_server_start(FAST "--api-key sesame");
    static const char *const guarded[] = {"/v1/models", "/metrics", "/v2", "/v2/models/simulated",
                                          "/nothing"};
    for (size_t i = 0; i < COUNT_OF(guarded); i++) {
        assert_int_equal(get(&server, guarded[i])->status, 401);
    }
    assert_int_equal(get(&server, "/health")->status, 200);
    assert_int_equal(get(&server, "/v2/health/ready")->status, 200);
    assert_int_equal(status_with(&server, ""), 401);
    assert_int_equal(status_with(&server, "Authorization: Bearer sesam\r\n"), 401);
    assert_int_equal(status_with(&server, "Authorization: Bearer sesamesesame\r\n"), 401);
    assert_int_equal(status_with(&server, "Authorization: Bearer\r\n"), 401);
    assert_int_equal(status_with(&server, "authorization: bearer sesame\r\n"), 200);
    char *log = program_await(&server.program, "finish=stop");
    assert_lacks(log, "sesam");
    free(log);
    stop_server(&server);
}

TEST(a_full_queue_answers_429_and_recovers)
{
    struct test_server server = test_server_start("--max-running 1 --max-queue 1");
    struct call *running = call_await(start(&server, CHAT, LONG_STREAM), "content");
    struct call *queued = start(&server, CHAT, "{" HELLO ",'max_tokens':2}");
    await_metric(&server, WAITING, 1);
    const struct call *refused = post(&server, CHAT, LONG_STREAM);
    assert_int_equal(refused->status, 429);
    assert_contains(refused->head.data, "Retry-After: 1");
    assert_string_equal(string_at(refused, "error.code"), "queue_full");
    call_drop(running, false);
    assert_int_equal(call_finish(queued)->status, 200);
    assert_int_equal(post(&server, CHAT, "{" HELLO ",'max_tokens':2,'n':3}")->status, 200);
    stop_server(&server);
}

TEST(health_fails_while_the_engine_makes_no_progress)
{
    struct test_server server = test_server_start("--itl 1m --health-timeout 50ms");
    assert_int_equal(get(&server, "/health")->status, 200);
    call_await(start(&server, CHAT, LONG_STREAM), "content"); /* the long step follows this token */
    for (int tries = 0; tries < 3000 && get(&server, "/health")->status == 200; tries++) {
        clock_sleep_until(clock_now_ns() + 10 * NS_PER_MS);
    }
    assert_string_equal(string_at(get(&server, "/health"), "error.code"), "engine_stalled");
    assert_int_equal(get(&server, "/v2/health/live")->status, 200);
    kill(server.program.process, SIGTERM);
    await_exit(&server, 1);
}

TEST(the_log_has_a_line_for_each_request_and_no_text)
{
    struct test_server server = test_server_start(FAST);
    post(&server, CHAT "?key=private",
         "{'messages':[{'role':'user','content':'private'}],"
         "'max_tokens':3}");
    post(&server, CHAT, "{'messages':[{'role':'user','content':[{'type':'private'}]}]}");
    get(&server, "/%1b%0aend");
    char *log = program_await(&server.program, "end 404");
    assert_contains(log, "a simulated model");
    assert_contains(log, "127.0.0.1 POST " CHAT " 200 ");
    assert_contains(log, "generated=3");
    assert_contains(log, "error=messages");
    assert_contains(log, "/\\x1b\\nend");
    assert_lacks(log, "private");
    free(log);
    stop_server(&server);

    server = test_server_start(FAST "--quiet");
    post(&server, CHAT, "{" HELLO "}");
    log = must_read(server.program.err_path);
    assert_lacks(log, "POST");
    free(log);
    stop_server(&server);
}

TEST(a_log_that_nobody_reads_does_not_stop_the_server)
{
    const char *pipe = scratch_path("log");
    assert_int_equal(mkfifo(pipe, 0600), 0);
    struct test_server server = {program_start("exec weir serve --port 0 2>%s", pipe)};
    FILE *log = fopen(pipe, "re");
    char line[1024];
    assert_non_null(log);
    while (fgets(line, sizeof line, log) != NULL && !text_starts_with(line, "listening")) {
    }
    server.port = port_in(line);
    assert_true(fcntl(fileno(log), F_SETPIPE_SZ, 1) > 0);
    struct call *call = call_open(&server);
    for (int i = 0; i < 300; i++) {
        assert_int_equal(call_finish(call_post(call_reuse(call), "/nothing", "", "{}"))->status,
                         404);
    }
    assert_true(read(fileno(log), (char[64 * KIB]){0}, 64 * KIB) > 0);
    get(&server, "/health");
    assert_contains(fgets(line, sizeof line, log), "log lines were dropped");
    stop_server(&server);
    fclose(log);
}

TEST(sigterm_lets_open_requests_finish)
{
    struct test_server server = test_server_start("--max-running 1 --drain-timeout 5m");
    struct call *blocker = call_await(start(&server, CHAT, LONG_STREAM), "content");
    struct call *queued = start(&server, CHAT, "{" HELLO "," STREAMED ",'max_tokens':20}");
    await_metric(&server, WAITING, 1);
    kill(server.program.process, SIGTERM);
    free(program_await(&server.program, "draining"));
    assert_int_equal(get(&server, "/health")->status, 503);
    assert_int_equal(post(&server, CHAT, "{" HELLO "}")->status, 503);
    call_drop(blocker, false);
    assert_contains(call_finish(queued)->body.data, "\"completion_tokens\":20");
    await_exit(&server, 0);
}

TEST(the_deadline_or_a_second_signal_ends_requests_with_an_error)
{
    for (int signals = 1; signals <= 2; signals++) {
        struct test_server server =
            test_server_start("--drain-timeout %s", signals == 1 ? "50ms" : "1h");
        struct call *stream = start(&server, CHAT, LONG_STREAM);
        struct call *plain = start(&server, CHAT, "{" HELLO "," ENDLESS "}");
        await_metric(&server, RUNNING, 2);
        kill(server.program.process, SIGTERM);
        if (signals == 2) {
            free(program_await(&server.program, "draining"));
            kill(server.program.process, SIGINT);
        }
        assert_int_equal(call_finish(plain)->status, 503);
        assert_int_equal(call_finish(stream)->state, CALL_COMPLETE);
        assert_contains(json_at(event_from_end(stream, 0), "error.message")->valuestring,
                        "shutting down");
        await_exit(&server, 0);
    }
}

static bool (*real_launch)(struct executor *, const struct step *, struct error *);

static bool launch_unless_batched(struct executor *executor, const struct step *step,
                                  struct error *error)
{
    return step->span_count == 1 ? real_launch(executor, step, error)
                                 : error_set(error, "the device fell off the bus");
}

static enum status serve_until_batched(void)
{
    struct error error;
    struct replicas replicas = {0};
    struct server_settings settings = server_defaults;
    struct faults *faults = faults_create();
    settings.model_name = "fragile";
    replicas_simulate(&replicas, &sim_defaults, 0, &(struct gpu_list){0});
    real_launch = replicas.executors.items[0]->launch;
    replicas.executors.items[0]->launch = launch_unless_batched;
    signal(SIGPIPE, SIG_IGN);
    enum status status =
        server_run(&settings, http_bind("127.0.0.1", 0, &error), &replicas, faults);
    replicas_free(&replicas);
    faults_destroy(faults);
    return status;
}

static const char *own_path;

TEST(an_engine_failure_ends_requests_and_the_process)
{

    struct test_server server = {program_start("exec '%s' serve", own_path)};
    char *log = program_await(&server.program, "listening on");
    server.port = port_in(log);
    free(log);
    struct call *stream = call_await(start(&server, CHAT, LONG_STREAM), "content");
    const struct call *plain = post(&server, CHAT, "{" HELLO "}");
    assert_int_equal(plain->status, 500);
    assert_contains(string_at(plain, "error.message"), "fell off the bus");
    assert_contains(call_finish(stream)->body.data, "fell off the bus");
    await_exit(&server, 1);
}

TEST(replicas_share_the_load)
{
    struct test_server server =
        test_server_start("--gpus 0,0,1 --max-running 1 --served-model-name org/name");
    for (int i = 0; i < 3; i++) {
        call_await(start(&server, CHAT, LONG_STREAM), "content");
    }
    assert_near(metric(&server, RUNNING), 3, 0);
    assert_int_equal(get(&server, "/v2/models/org/name/ready")->status, 200);
    assert_true(cJSON_IsTrue(json_at(get(&server, "/v1/models/org%2Fname")->json, "simulated")));
    stop_server(&server);
}

TEST(the_prefix_cache_is_on_unless_turned_off)
{
    for (int cached = 0; cached <= 32; cached += 32) {
        struct test_server server =
            test_server_start(FAST "%s", cached > 0 ? "" : "--no-prefix-cache");
        post(&server, COMPLETIONS, "{'prompt':'%040d'}", 0);
        assert_int_equal(integer_at(post(&server, COMPLETIONS, "{'prompt':'%040d'}", 0),
                                    "usage.prompt_tokens_details.cached_tokens"),
                         cached);
        stop_server(&server);
    }
}

TEST(large_bodies_are_read_off_the_loop)
{
    struct test_server server = test_server_start(FAST);
    const char *expected = text_of(post(&server, CHAT, "{" HELLO "}"));
    struct call *calls[8];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = start(&server, CHAT, "{" HELLO ",'padding':'%020000d'}", 0);
        call_drop(start(&server, CHAT, "{'messages':[{'role':'user','content':'%0100000d'}]}", 0),
                  false);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_string_equal(text_of(call_finish(calls[i])), expected);
    }
    const struct call *huge = post(&server, COMPLETIONS, "{'prompt':'%01000000d'}", 0);
    assert_string_equal(string_at(huge, "error.code"), "context_length_exceeded");
    await_metric(&server, RUNNING, 0);
    call_drop(start(&server, COMPLETIONS, "{'prompt':'%01000000d'}", 0), false);
    stop_server(&server);
}

TEST(wrong_usage_names_its_cause)
{
    static const struct {
        const char *arguments;
        const char *message;
    } cases[] = {
        {"--fault crlf", "goes with --oddity"},
        {"--model a b", "one MODEL"},
        {"--fault swop", "did you mean 'swap'"},
        {"--oddity unheard-of", "--list-oddities"},
        {"--fault swap:size=3", "takes probability, seed and at=random"},
        {"--fault swap:p=2", "p: "},
        {"--fault swap:at", "key=value"},
        {"--device tpu", "auto, cuda or cpu"},
        {"--device cpu", "needs a MODEL"},
        {"./folder --ttft 1ms", "for the simulator"},
        {"./folder --gpus 63", "GPU"},
        {"./folder --device cpu --gpus 0", "--device cpu"},
        {"./no/such/folder --device cpu", "./no/such/folder"},
        {"--gpus ,", "such as 0,1"},
        {"--api-key ''", "is empty"},
        {"--idle-timeout 0", "cannot be 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run = program_run("weir serve --port 0 %s", cases[i].arguments);
        assert_status(&run, 2);
        assert_contains(run.err, cases[i].message);
        program_free(&run);
    }
    struct test_server server = test_server_start("--quiet");
    struct program second = program_run("weir serve --port %d", server.port);
    assert_status(&second, 2);
    assert_contains(second.err, "choose another --port");
    program_free(&second);
    stop_server(&server);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        return (int)serve_until_batched();
    }
    own_path = argv[0];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_guards_every_route_but_health),
        cmocka_unit_test(a_full_queue_answers_429_and_recovers),
        cmocka_unit_test(health_fails_while_the_engine_makes_no_progress),
        cmocka_unit_test(the_log_has_a_line_for_each_request_and_no_text),
        cmocka_unit_test(a_log_that_nobody_reads_does_not_stop_the_server),
        cmocka_unit_test(sigterm_lets_open_requests_finish),
        cmocka_unit_test(the_deadline_or_a_second_signal_ends_requests_with_an_error),
        cmocka_unit_test(an_engine_failure_ends_requests_and_the_process),
        cmocka_unit_test(replicas_share_the_load),
        cmocka_unit_test(the_prefix_cache_is_on_unless_turned_off),
        cmocka_unit_test(large_bodies_are_read_off_the_loop),
        cmocka_unit_test(wrong_usage_names_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
