/* The shapes of load, end to end against the simulator. A busy machine only makes things later, so
 * the tests count, and bound times from below. */
#include "tests/bench/benching.h"

static struct test_server server;

static int start_server(void **state UNUSED)
{
    server = test_server_start(QUICK_SERVER);
    return 0;
}

static int stop_server(void **state UNUSED)
{
    test_server_stop(&server);
    return 0;
}

TEST(with_no_options_a_run_is_short_and_whole)
{
    struct benching run = benching_run("weir bench %s", server.url);
    assert_no_failure(&run);
    assert_int_equal(result_number(&run, "requests.ok"), 32);
    assert_int_equal(result_number(&run, "tokens.input"), 32 * 128);
    assert_int_equal(result_number(&run, "tokens.output"), 32 * 128);
    assert_string_equal(json_at(run.result, "tokens.source")->valuestring, "usage");
    assert_true(result_number(&run, "latency_ms.ttft.p50") >= 4);
    assert_true(result_number(&run, "client.read_lag_ms.count") > 0);
    assert_int_equal(result_number(&run, "client.send_lag_ms.count"), 32);
    assert_true(result_number(&run, "runs.0.data.gauges.0.kv_usage") >= 0);
    benching_free(&run);
}

enum {
    COMPANY = 7,
    COMPANY_CAP = 21, /* which no probe has */
};

static void answer_only_in_company(const struct exchange *exchange)
{
    if (exchange_cap(exchange) == COMPANY_CAP) {
        meeting_arrive();
        meeting_await(COMPANY);
    }
    exchange_answer(exchange, NULL);
}

/* It can end only if all its streams are open at once. */
static struct benching run_in_company(const char *options)
{
    meeting_open();
    char *command =
        text_format("weir bench --concurrency %d --output-tokens %d", COMPANY, COMPANY_CAP);
    struct benching run = benching_against(answer_only_in_company, command, options);
    free(command);
    assert_no_failure(&run);
    return run;
}

TEST(threads_share_a_closed_loop_exactly)
{
    struct benching run = run_in_company("--threads 3 --requests 30");
    assert_int_equal(result_number(&run, "requests.ok"), 30);
    assert_true(max_open_at_once(&run) <= COMPANY);
    benching_free(&run);
}

TEST(a_warmup_adds_only_the_tokens_that_came_after_it)
{
    struct benching run = benching_run(
        "weir bench %s --concurrency 7 --threads 3 --requests 50 --warmup 9 --output-tokens 60",
        server.url);
    assert_no_failure(&run);
    assert_int_equal(result_number(&run, "requests.ok"), 50);
    assert_int_equal(cJSON_GetArraySize(run.records), 50);
    double tokens = 0;
    const cJSON *bin = NULL;
    cJSON_ArrayForEach (bin, json_at(run.result, "runs.0.data.token_bins")) {
        tokens += bin->valuedouble;
    }
    assert_in_range(tokens + 0.5, 50 * 60, 56 * 60);
    benching_free(&run);
}

TEST(an_open_loop_sends_the_schedule_that_a_dry_run_shows)
{
    const char *load = "--rate 100 --duration 400ms --warmup 100ms --seed 5 --threads 2 "
                       "--input-tokens 20:60 --output-tokens 2:9";
    struct program dry =
        program_run("weir bench %s %s --dry-run | grep -v warmup", server.url, load);
    cJSON *planned = parse_lines(dry.out);
    struct benching run = benching_run("weir bench %s %s", server.url, load);
    assert_no_failure(&run);
    assert_true(cJSON_GetArraySize(planned) > 20);
    assert_int_equal(cJSON_GetArraySize(run.records), cJSON_GetArraySize(planned));
    for (int i = 0; i < cJSON_GetArraySize(planned); i++) {
        const cJSON *line = cJSON_GetArrayItem(planned, i);
        assert_near(record_number(&run, i, "start_s") + 0.1, json_get_number(line, "at_s", 0),
                    1e-6);
        assert_true(record_number(&run, i, "sent_s") >= record_number(&run, i, "start_s"));
        assert_int_equal(record_number(&run, i, "input_tokens"),
                         json_get_integer(line, "input_tokens", 0));
        assert_int_equal(record_number(&run, i, "output_tokens"),
                         json_get_integer(line, "output_tokens", 0));
    }
    assert_true(result_number(&run, "duration_s") >= 0.4);
    cJSON_Delete(planned);
    program_free(&dry);
    benching_free(&run);
}

TEST(the_queue_behind_a_cap_counts_as_latency)
{
    const char *load =
        "--rate 1000 --arrival constant --concurrency 2 --threads 2 --output-tokens 47";
    struct benching run = benching_run("weir bench %s %s --requests 20", server.url, load);
    assert_no_failure(&run);
    assert_true(max_open_at_once(&run) <= 2);
    /* The last waits for nine rounds of 50 ms, less the 19 ms by which it was due later. */
    assert_true(record_number(&run, 19, "ttft_ms") > 400);
    assert_true(result_number(&run, "client.send_lag_ms.p50") < 100);
    benching_free(&run);

    run = benching_run("weir bench %s %s --duration 400ms", server.url, load);
    assert_true(result_number(&run, "requests.sent") <= 18);
    assert_contains(run.program.out, "held the load back");
    benching_free(&run);
}

TEST(a_ramp_opens_streams_one_by_one)
{
    struct benching run = run_in_company("--ramp 280ms --requests 7");
    for (int i = 0; i < COMPANY; i++) {
        assert_true(record_number(&run, i, "start_s") >= 0.04 * i - 1e-6);
    }
    benching_free(&run);
}

TEST(a_sweep_repeats_each_load_with_new_text)
{
    struct benching run = benching_run(
        "weir bench %s --concurrency 1,3 --repeat 2 --requests 6 " SHORT_ANSWERS, server.url);
    assert_no_failure(&run);
    assert_int_equal(cJSON_GetArraySize(json_at(run.result, "runs")), 4);
    assert_int_equal(result_number(&run, "loads.1.load.concurrency"), 3);
    assert_int_equal(result_number(&run, "loads.1.repeats"), 2);
    assert_contains(run.program.out, "Server, 3 streams  in the first run: running");
    for (int i = 0; i < 24; i++) {
        assert_int_equal(record_number(&run, i, "run"), i / 6);
        assert_true(record_number(&run, i, "cached_tokens") < 32);
    }
    benching_free(&run);
}

TEST(a_trace_is_replayed_at_its_speed)
{
    const char *trace = scratch_file("trace.csv", "Timestamp,Request tokens,Response tokens\n"
                                                  "50,30,3\n51,40,4\n53,50,5\n");
    struct benching run = benching_run("weir bench %s --dataset %s --speed 10", server.url, trace);
    assert_no_failure(&run);
    assert_near(record_number(&run, 2, "start_s"), 0.3, 1e-6);
    assert_int_equal(result_number(&run, "tokens.output"), 12);
    benching_free(&run);
}

TEST(a_conversation_thinks_and_feeds_its_answers_back)
{
    struct benching run = benching_run("weir bench %s --concurrency 1 --turns 3 --requests 5 "
                                       "--think-time 60ms --output-tokens 40",
                                       server.url);
    assert_no_failure(&run);
    assert_int_equal(result_number(&run, "requests.ok"), 5);
    for (int turn = 1; turn < 3; turn++) {
        assert_true(record_number(&run, turn, "start_s") >=
                    record_number(&run, turn - 1, "end_s") + 0.06);
        assert_true(record_number(&run, turn, "input_tokens") >
                    record_number(&run, turn - 1, "input_tokens") + 100 + 40);
        assert_true(record_number(&run, turn, "cached_tokens") > 100);
    }
    assert_int_equal(record_number(&run, 3, "input_tokens"),
                     record_number(&run, 0, "input_tokens"));
    benching_free(&run);
}

TEST(cancelled_requests_neither_fail_nor_count)
{
    struct benching run = benching_run(
        "weir bench %s --cancel 50%% --concurrency 50 --requests 100 --output-tokens 64",
        server.url);
    assert_no_failure(&run);
    double cancelled = result_number(&run, "requests.outcomes.cancelled");
    /* A quarter of them go by a timer, which the answer may outrun. */
    assert_in_range(cancelled, 25, 65);
    assert_int_equal(result_number(&run, "requests.failed"), 0);
    assert_int_equal(result_number(&run, "tokens.output"), (100 - cancelled) * 64);
    benching_free(&run);
}

TEST(every_api_is_driven_streamed_and_plain)
{
    static const struct {
        const char *options;
        bool streams;
    } cases[] = {
        {"--no-stream", false},
        {"--api completions", true},
        {"--api completions --no-stream", false},
        {"--api triton", true},
        {"--api triton --no-stream", false},
        {"--api embeddings", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct benching run = benching_run("weir bench %s --requests 4 " SHORT_ANSWERS " %s",
                                           server.url, cases[i].options);
        assert_no_failure(&run);
        assert_int_equal(result_number(&run, "requests.ok"), 4);
        assert_int_equal(json_get_bool(run.records->child, "streamed", false), cases[i].streams);
        /* A stream that is read late comes in one lump, and has no tpot either. */
        assert_true(cases[i].streams || json_get(run.records->child, "tpot_ms") == NULL);
        benching_free(&run);
    }
}

TEST(several_urls_take_turns)
{
    struct test_server other = test_server_start(QUICK_SERVER " --fault truncate");
    struct benching run =
        benching_run("weir bench %s %s --requests 10 " SHORT_ANSWERS, server.url, other.url);
    assert_int_equal(result_number(&run, "requests.ok"), 5);
    assert_int_equal(result_number(&run, "requests.outcomes.truncated"), 5);
    benching_free(&run);
    test_server_stop(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_options_a_run_is_short_and_whole),
        cmocka_unit_test(threads_share_a_closed_loop_exactly),
        cmocka_unit_test(a_warmup_adds_only_the_tokens_that_came_after_it),
        cmocka_unit_test(an_open_loop_sends_the_schedule_that_a_dry_run_shows),
        cmocka_unit_test(the_queue_behind_a_cap_counts_as_latency),
        cmocka_unit_test(a_ramp_opens_streams_one_by_one),
        cmocka_unit_test(a_sweep_repeats_each_load_with_new_text),
        cmocka_unit_test(a_trace_is_replayed_at_its_speed),
        cmocka_unit_test(a_conversation_thinks_and_feeds_its_answers_back),
        cmocka_unit_test(cancelled_requests_neither_fail_nor_count),
        cmocka_unit_test(every_api_is_driven_streamed_and_plain),
        cmocka_unit_test(several_urls_take_turns),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
