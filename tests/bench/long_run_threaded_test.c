/* Runs that are killed, scraped and ridden through, and traffic that depends on its answers. */
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/status.h"
#include "tests/bench/benching.h"
#include "tests/support/chunks.h"

#include <signal.h>
#include <string.h>

TEST(a_run_can_be_scraped_and_its_records_outlive_a_kill)
{
    struct test_server server =
        test_server_start(QUICK_SERVER " --fault truncate:probability=20%%");
    const char *records = scratch_path("killed.jsonl");
    struct program run = program_start("exec weir bench %s " SHORT_ANSWERS " --duration 2m "
                                       "--slo ttft:1m --prometheus 0 --records %s",
                                       server.url, records);
    char *said = program_await(&run, "/metrics\n");
    await_in_file(records, "\"ok\"", 30);
    await_in_file(records, "truncated", 1);
    await_in_file(scratch_path("killed.jsonl.state"), "unfinished_runs", 1);
    const char *url = strstr(said, "http://");
    struct program page = program_run("curl -sS --noproxy '*' %.*s", (int)strcspn(url, "\n"), url);
    assert_contains(page.out, "weir_ttft_seconds_count{model=\"simulated\",url=\"http");
    assert_lacks(page.out, "outcome=\"ok\"} 0\n");
    kill(run.process, SIGKILL);
    program_wait(&run);

    int lines = count_in_file(records, "}\n");
    struct program report = program_run(
        "printf '{\"run\":0,\"outc\\0\\0' >> %s; weir report %s --json -", records, records);
    assert_status(&report, STATUS_FAILED);
    cJSON *result = must_parse(report.out);
    assert_near(json_at(result, "requests.sent")->valuedouble, lines, 0);
    assert_near(json_at(result, "slo.ttft_s")->valuedouble, 60, 0);
    assert_true(json_at(result, "runs.0.data.cpu_ns")->valuedouble > 0);
    assert_contains(json_at(result, "invalid_reasons.0")->valuestring, "did not end");
    struct program again = program_run("weir report %s", scratch_file("rescued.json", report.out));
    assert_status(&again, STATUS_FAILED);
    program_free(&again);
    again = program_run("rm %s.state; sed -i '2s/ok\\|truncated/fine/' %s; weir report %s", records,
                        records, records);
    assert_status(&again, STATUS_USAGE);
    assert_contains(again.err, "line 2: \"outcome\"");

    program_free(&again);
    cJSON_Delete(result);
    program_free(&report);
    program_free(&page);
    program_free(&run);
    free(said);
    test_server_stop(&server);
}

TEST(the_load_stays_on_through_a_restart)
{
    struct test_server server = test_server_start(QUICK_SERVER);
    const char *records = scratch_path("records.jsonl");
    struct benching run = benching_start("exec weir bench %s " SHORT_ANSWERS " --concurrency 2 "
                                         "--duration 2m --ride-through 2m",
                                         server.url);
    await_in_file(records, "\"ok\"", 10);
    int port = server.port;
    test_server_kill(&server);
    await_in_file(records, "connection_error", 12);
    struct program restarted = program_start("exec weir serve " QUICK_SERVER " --port %d", port);
    await_in_file(records, "\"ok\"", count_in_file(records, "\"ok\"") + 10);
    kill(run.program.process, SIGINT);
    benching_wait(&run);
    assert_status(&run.program, STATUS_FAILED);
    assert_near(result_number(&run, "availability.outages"), 1, 0);
    assert_true(result_number(&run, "availability.requests_lost") >= 12);
    /* Each stream waits 100 ms after a failure. */
    double outage_s = result_number(&run, "availability.outage_s");
    assert_true(outage_s >= 0.4 && result_number(&run, "requests.failed") <= 20 * outage_s + 6);
    assert_contains(run.program.out, "1 outage lost");
    assert_false(file_exists(scratch_path("records.jsonl.state")));
    benching_free(&run);
    kill(restarted.process, SIGTERM);
    program_wait(&restarted);
    program_free(&restarted);
}

TEST(an_outage_that_lasts_too_long_ends_the_run)
{
    struct test_server server = test_server_start(QUICK_SERVER);
    struct benching run = benching_start("exec weir bench %s " SHORT_ANSWERS " --rate 20 "
                                         "--duration 2m --ride-through 500ms",
                                         server.url);
    await_in_file(scratch_path("records.jsonl"), "\"ok\"", 1);
    test_server_kill(&server);
    benching_wait(&run);
    assert_status(&run.program, STATUS_FAILED);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "went down");
    assert_true(cJSON_IsNull(json_at(run.result, "availability.outage_s")));
    benching_free(&run);
}

static void fail_behind_a_gateway(const struct exchange *exchange)
{
    if (exchange->number <= 10) {
        exchange_answer(exchange, NULL);
    } else {
        exchange_refuse(exchange, 502, "no upstream");
    }
}

TEST(no_allowance_passes_a_target_that_never_came_back)
{
    struct benching run = benching_against(
        fail_behind_a_gateway, "weir bench",
        SHORT_ANSWERS " --concurrency 1 --requests 13 --ride-through 1m --max-error-rate 90%");
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "still down");
    benching_free(&run);
}

TEST(pages_are_read_for_each_server_and_the_key_stays_with_its_own)
{
    struct test_server first = test_server_start(QUICK_SERVER " --api-key secret-key");
    struct test_server second = test_server_start(QUICK_SERVER " --api-key secret-key");
    struct benching run = benching_run(
        "weir bench %s %s " SHORT_ANSWERS " --requests 16 --api-key secret-key --require "
        "'server.output_tokens>=128,server.vllm:request_success_total>=16'",
        first.url, second.url);
    assert_no_failure(&run);
    assert_near(result_number(&run, "server.output_tokens"), 128, 0);
    const cJSON *part = json_get(json_at(run.result, "by_url"), second.url);
    assert_near(json_at(part, "requests.ok")->valuedouble, 8, 0);
    assert_string_equal(json_get_text(run.records->child, "url"), first.url);
    benching_free(&run);

    run = benching_run("weir bench %s " SHORT_ANSWERS " --requests 8 --api-key secret-key "
                       "--metrics-url %s --metrics-url %s --require 'server.waiting.max<100'",
                       first.url, first.url, second.url);
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_near(result_number(&run, "server.output_tokens"), 64, 0);
    assert_contains(json_at(run.result, "runs.0.data.server.unread_pages.0")->valuestring,
                    second.url);
    benching_free(&run);
    test_server_stop(&second);
    test_server_stop(&first);
}

static void reason_then_loop(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD DELTA("\"reasoning_content\":\"Let\"")
                                DELTA("\"reasoning_content\":\" me\"") TEXT("\\n\\n"));
    clock_sleep_until(clock_now_ns() + 30 * NS_PER_MS);
    for (int i = 0; i < 9; i++) {
        exchange_send(exchange, TEXT(" round and round"));
    }
    exchange_finish(exchange, "stop", exchange_words(exchange), 12);
}

static void only_reason(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD DELTA("\"reasoning_content\":\"Hm\""));
    exchange_finish(exchange, "length", exchange_words(exchange), 1);
}

TEST(reasoning_and_repetition_are_counted_apart)
{
    struct benching run = benching_against(
        reason_then_loop, "weir bench", "--requests 4 --output-tokens 12 --require 'repetitive<1'");
    assert_near(result_number(&run, "tokens.reasoning"), 8, 0);
    assert_near(result_number(&run, "requests.repetition_rate"), 1, 0);
    assert_true(result_number(&run, "latency_ms.ttfa.min") >= 30);
    assert_contains(run.program.out, "collapsed into repetition");
    assert_status(&run.program, STATUS_FAILED);
    benching_free(&run);

    run =
        benching_against(only_reason, "weir bench", "--requests 2 --output-tokens 1 --slo ttfa:1m");
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_near(result_number(&run, "requests.good"), 0, 0);
    benching_free(&run);
}

/* Takes only a result for its own call, which is named after the session. */
static void call_a_tool(const struct exchange *exchange)
{
    const char *session = strstr(exchange->head, "X-Session: ");
    const cJSON *last = json_get(exchange->body, "messages")->child->prev;
    char *id = text_format("%.36s", session != NULL ? session + strlen("X-Session: ") : "");
    if (session != NULL && text_equal(json_get_text(last, "role"), "user")) {
        exchange_send(
            exchange,
            STREAM_HEAD DELTA("\"tool_calls\":[{\"index\":0,\"id\":\"%s\",\"type\":\"function\","
                              "\"function\":{\"name\":\"search\",\"arguments\":\"{\\\"q\\\"\"}}]")
                DELTA("\"tool_calls\":[{\"index\":0,\"function\":{\"arguments\":\":1}\"}}]")
                    FINISH("tool_calls") DONE,
            id);
    } else if (session == NULL || (text_equal(json_get_text(last, "tool_call_id"), id) &&
                                   strstr(exchange->text, "{\\\"q\\\":1}") != NULL)) {
        exchange_answer(exchange, NULL);
    } else {
        exchange_refuse(exchange, 400, "that is no result of my call");
    }
    free(id);
}

TEST(an_agent_answers_the_call_that_the_model_made)
{
    struct benching run =
        benching_against(call_a_tool, "weir bench",
                         SHORT_ANSWERS " --requests 8 --tool-turns 1 --session-header X-Session");
    assert_no_failure(&run);
    assert_near(result_number(&run, "requests.ok"), 8, 0);
    benching_free(&run);
}

TEST(rows_ask_their_own_models_unless_the_target_has_none_of_them)
{
    struct test_server server = test_server_start(QUICK_SERVER);
    const char *foreign = scratch_file("foreign.jsonl", "{\"model\":\"gpt-4\",\"prompt\":\"hi\"}");
    struct benching run =
        benching_run("weir bench %s " SHORT_ANSWERS " --dataset %s", server.url, foreign);
    assert_no_failure(&run);
    assert_near(result_number(&run, "by_model.simulated.requests.ok"), 1, 0);
    assert_contains(json_at(run.result, "notes.0")->valuestring, "none of the rows' models");
    benching_free(&run);

    const char *partly = scratch_file("partly.csv", "model,prompt\ngpt-4,hi\nsimulated,hi\n");
    struct program refused = program_run("weir bench %s --dataset %s", server.url, partly);
    assert_status(&refused, STATUS_USAGE);
    assert_contains(refused.err, "has no model 'gpt-4'");
    program_free(&refused);
    test_server_stop(&server);

    run = benching_against(call_a_tool, "weir bench",
                           SHORT_ANSWERS " --requests 8 --model a --model b");
    assert_near(result_number(&run, "by_model.b.requests.ok"), 4, 1);
    benching_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_can_be_scraped_and_its_records_outlive_a_kill),
        cmocka_unit_test(the_load_stays_on_through_a_restart),
        cmocka_unit_test(an_outage_that_lasts_too_long_ends_the_run),
        cmocka_unit_test(no_allowance_passes_a_target_that_never_came_back),
        cmocka_unit_test(pages_are_read_for_each_server_and_the_key_stays_with_its_own),
        cmocka_unit_test(reasoning_and_repetition_are_counted_apart),
        cmocka_unit_test(an_agent_answers_the_call_that_the_model_made),
        cmocka_unit_test(rows_ask_their_own_models_unless_the_target_has_none_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
