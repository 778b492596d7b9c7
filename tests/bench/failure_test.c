/* What weir bench says, and how it exits, when the server or the client goes wrong. */
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "tests/bench/benching.h"
#include "tests/support/chunks.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

/* Gives a fault to the measured requests and to the probes before them alike. */
static struct benching bench_with_fault(const char *server_options, const char *options)
{
    struct test_server server = test_server_start(
        "--quiet %s %s %s", strstr(server_options, "--ttft") != NULL ? "" : "--ttft 4ms",
        strstr(server_options, "--itl") != NULL ? "" : "--itl 1ms", server_options);
    struct benching run = benching_run("weir bench %s %s", server.url, options);
    test_server_kill(&server);
    return run;
}

TEST(a_broken_stream_fails_the_run_and_adds_nothing)
{
    static const char *const cases[][2] = {
        {"--fault truncate", "requests.outcomes.truncated"},
        {"--fault reset-mid-stream", "requests.outcomes.truncated"},
        {"--fault error-mid-stream", "requests.outcomes.stream_error"},
        {"--fault bad-json", "requests.outcomes.malformed"},
        {"--fault text-after-finish", "requests.outcomes.malformed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct benching run = bench_with_fault(cases[i][0], "--requests 4 " SHORT_ANSWERS);
        assert_status(&run.program, STATUS_FAILED);
        assert_int_equal(result_number(&run, cases[i][1]), 4);
        assert_int_equal(result_number(&run, "tokens.output"), 0);
        assert_true(cJSON_IsNull(json_at(run.result, "latency_ms.itl")));
        benching_free(&run);
    }
}

TEST(refusals_are_told_apart_and_may_be_allowed)
{
    static const char *const cases[][2] = {
        {"--max-running 1 --max-queue 0", "requests.outcomes.rejected"},
        {"--fault concurrent-500", "requests.outcomes.http_error"},
        {"--fault overload-drops:n=1", "requests.outcomes.connection_error"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct benching run = bench_with_fault(cases[i][0], "--requests 4 --output-tokens 300");
        assert_status(&run.program, STATUS_FAILED);
        assert_true(result_number(&run, cases[i][1]) >= 1);
        assert_int_equal(result_number(&run, "tokens.output"),
                         300 * result_number(&run, "requests.ok"));
        benching_free(&run);
    }
    struct benching run =
        bench_with_fault(cases[0][0], "--requests 4 --output-tokens 300 --max-error-rate 75%");
    assert_no_failure(&run);
    benching_free(&run);
}

TEST(a_timed_run_does_not_go_on_being_refused)
{
    struct benching run =
        bench_with_fault("", "--extra-body '{\"temperature\": -5}' --duration 1h");
    assert_status(&run.program, STATUS_FAILED);
    assert_contains(run.program.out, "no request was accepted");
    benching_free(&run);
}

TEST(a_missed_requirement_fails_the_run)
{
    struct benching run = bench_with_fault(
        "", "--requests 2 --output-tokens 1 --slo ttft:1ms --require 'tokens.output>2'");
    assert_status(&run.program, STATUS_FAILED);
    assert_int_equal(result_number(&run, "requests.ok"), 2);
    assert_near(result_number(&run, "throughput.goodput_per_s"), 0, 0);
    benching_free(&run);
}

TEST(a_wedge_ends_the_run_early_even_in_its_warmup)
{
    static const char *const cases[][2] = {
        {"--fault wedge-after-n:n=30", "--warmup 1h --silence-timeout 1200ms " SHORT_ANSWERS},
        {"--fault headers-then-silence", "--duration 1h --first-token-timeout 1200ms"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct benching run = bench_with_fault(cases[i][0], cases[i][1]);
        assert_status(&run.program, STATUS_FAILED);
        assert_true(result_number(&run, "requests.outcomes.hang") >= 8);
        assert_contains(run.program.out, "The server is wedged");
        assert_false(cJSON_IsTrue(json_at(run.result, "valid")));
        benching_free(&run);
    }
}

TEST(a_server_that_hangs_every_request_is_not_waited_for_wave_after_wave)
{
    const char *options = "--requests 1000 --silence-timeout 1200ms " SHORT_ANSWERS;
    struct benching run = bench_with_fault("--fault never-closes", options);
    assert_status(&run.program, STATUS_FAILED);
    assert_in_range(result_number(&run, "requests.sent"), 8, 100);
    assert_false(cJSON_IsTrue(json_at(run.result, "valid")));
    benching_free(&run);
}

/* Of two long requests, one gets nothing, and the other flows until the client has left that. */
static void starve_one(const struct exchange *exchange)
{
    if (exchange_cap(exchange) < 100) {
        exchange_answer(exchange, NULL);
    } else if (meeting_arrive() == 1) {
        recv(exchange->socket, &(char){0}, 1, 0);
        meeting_arrive();
    } else {
        int tokens = 0;
        exchange_send(exchange, STREAM_HEAD);
        do {
            exchange_send(exchange, TEXT(" w%d"), tokens++);
            clock_sleep_until(clock_now_ns() + 10 * NS_PER_MS);
        } while (!meeting_has(3));
        exchange_finish(exchange, "stop", exchange_words(exchange), tokens);
    }
}

TEST(waiting_in_a_moving_queue_is_no_hang_unless_the_user_says_so)
{
    struct benching run = bench_with_fault(
        "--max-running 1 --itl 10ms",
        "--rate 1000 --arrival constant --requests 7 --output-tokens 30 --silence-timeout 1500ms");
    assert_no_failure(&run);
    assert_true(result_number(&run, "latency_ms.ttft.max") > 1500);
    benching_free(&run);

    meeting_open();
    run = benching_against(starve_one, "weir bench",
                           "--requests 2 --output-tokens 9000 --first-token-timeout 2200ms");
    assert_status(&run.program, STATUS_FAILED);
    assert_int_equal(result_number(&run, "requests.outcomes.hang"), 1);
    assert_contains(run.program.out, "1 request hung while other streams were advancing");
    assert_lacks(run.program.out, "is wedged");
    benching_free(&run);
}

TEST(a_buffered_stream_is_named)
{
    struct benching run =
        bench_with_fault("--itl 5ms --fault buffer-all", "--requests 4 --output-tokens 100");
    assert_no_failure(&run);
    bool kept_up = run.program.status == STATUS_PASSED;
    assert_int_equal(result_number(&run, "requests.buffered"), kept_up ? 4 : 0);
    assert_contains(run.program.out, kept_up ? "4 of 4 streams were buffered" : "bottleneck");
    benching_free(&run);
}

TEST(without_usage_tokens_are_counted_and_never_assumed)
{
    const char *server = "--oddity no-usage --oddity tokens-per-chunk:n=4";
    struct benching run = bench_with_fault(server, "--requests 2 --output-tokens 40");
    assert_no_failure(&run);
    assert_string_equal(json_at(run.result, "tokens.source")->valuestring, "events");
    assert_in_range(result_number(&run, "tokens.output"), 16, 22);
    benching_free(&run);
}

static struct benching start_endless(const struct test_server *server)
{
    struct benching run = benching_start(
        "exec weir bench %s --duration 1h --concurrency 4 --output-tokens 2000", server->url);
    free(program_await(&run.program, "4 streams"));
    await_running(server, 4);
    return run;
}

TEST(a_server_that_dies_ends_the_run_early)
{
    struct test_server server = test_server_start("--quiet --ttft 4ms --itl 100ms");
    struct benching run = start_endless(&server);
    test_server_kill(&server);
    benching_wait(&run);
    assert_status(&run.program, STATUS_FAILED);
    assert_contains(run.program.out, "went down");
    benching_free(&run);

    struct program again = program_run("weir bench %s", server.url);
    assert_status(&again, STATUS_NO_VERDICT);
    program_free(&again);
}

TEST(an_interrupt_still_writes_what_was_measured)
{
    struct test_server server = test_server_start("--quiet --ttft 4ms --itl 100ms");
    struct benching run = start_endless(&server);
    kill(run.program.process, SIGINT);
    benching_wait(&run);
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_string_equal(json_at(run.result, "invalid_reasons.0")->valuestring, "interrupted");
    assert_int_equal(result_number(&run, "requests.outcomes.cancelled"), 4);
    assert_int_equal(cJSON_GetArraySize(run.records), 4);
    benching_free(&run);
    test_server_stop(&server);
}

TEST(the_client_owns_up_to_its_faults)
{
    struct test_server server = test_server_start(QUICK_SERVER);
    struct benching run = benching_run(
        "ulimit -n 48; weir bench %s --concurrency 100 --output-tokens 2000", server.url);
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "ulimit -n");
    benching_free(&run);

    run = benching_run("ulimit -n 48; weir bench %s --concurrency 20 --threads 20", server.url);
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "ulimit -n");
    benching_free(&run);

    const char *records = scratch_path("records.jsonl");
    run = benching_start("exec weir bench %s --rate 200 --duration 1h " SHORT_ANSWERS, server.url);
    await_in_file(records, "\n", 1);
    kill(run.program.process, SIGSTOP);
    clock_sleep_until(clock_now_ns() + NS_PER_S / 2);
    int recorded = count_in_file(records, "\n");
    kill(run.program.process, SIGCONT);
    await_in_file(records, "\n", recorded + 100);
    kill(run.program.process, SIGINT);
    benching_wait(&run);
    assert_contains(json_at(run.result, "invalid_reasons.1")->valuestring, "bottleneck");
    assert_true(result_number(&run, "client.send_lag_ms.max") > 400);
    benching_free(&run);
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broken_stream_fails_the_run_and_adds_nothing),
        cmocka_unit_test(refusals_are_told_apart_and_may_be_allowed),
        cmocka_unit_test(a_timed_run_does_not_go_on_being_refused),
        cmocka_unit_test(a_missed_requirement_fails_the_run),
        cmocka_unit_test(a_wedge_ends_the_run_early_even_in_its_warmup),
        cmocka_unit_test(a_server_that_hangs_every_request_is_not_waited_for_wave_after_wave),
        cmocka_unit_test(waiting_in_a_moving_queue_is_no_hang_unless_the_user_says_so),
        cmocka_unit_test(a_buffered_stream_is_named),
        cmocka_unit_test(without_usage_tokens_are_counted_and_never_assumed),
        cmocka_unit_test(a_server_that_dies_ends_the_run_early),
        cmocka_unit_test(an_interrupt_still_writes_what_was_measured),
        cmocka_unit_test(the_client_owns_up_to_its_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
