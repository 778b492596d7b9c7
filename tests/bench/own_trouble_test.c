/* The harness's own trouble is never put down to the server, and never ends in an abort. */
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "tests/bench/benching.h"
#include "tests/support/chunks.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static void answer_soundly(const struct exchange *exchange)
{
    exchange_answer(exchange, NULL);
}

enum {
    HELD = 2 * 8
};

/* Starts a long answer, and holds it until the test has come to the meeting too. */
static bool hold(const struct exchange *exchange)
{
    if (exchange_cap(exchange) < 100) {
        exchange_answer(exchange, NULL);
        return false;
    }
    exchange_send(exchange, STREAM_HEAD TEXT("a"));
    meeting_arrive();
    meeting_await(HELD + 1);
    return true;
}

static void hold_and_finish(const struct exchange *exchange)
{
    if (hold(exchange)) {
        exchange_finish(exchange, "stop", exchange_words(exchange), 1);
    }
}

static void hold_and_drop(const struct exchange *exchange)
{
    hold(exchange);
}

TEST(a_suspended_client_blames_itself)
{
    const server_script scripts[] = {hold_and_finish, hold_and_drop};
    struct scripted_server servers[COUNT_OF(scripts)];
    struct program runs[COUNT_OF(scripts)];
    meeting_open();
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        servers[i] = scripted_server_start(scripts[i]);
        runs[i] = program_start("exec weir bench %s --requests 8 --output-tokens 2000 "
                                "--silence-timeout 2500ms --json -",
                                servers[i].url);
        meeting_await(8 * (int)(i + 1));
        kill(runs[i].process, SIGSTOP);
        assert_int_equal(waitpid(runs[i].process, NULL, WUNTRACED), runs[i].process);
    }
    meeting_arrive();
    clock_sleep_until(clock_now_ns() + 3100 * NS_PER_MS);
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        kill(runs[i].process, SIGCONT);
        program_wait(&runs[i]);
        assert_status(&runs[i], STATUS_NO_VERDICT);
        assert_contains(runs[i].out, "Weir was suspended");
        assert_contains(runs[i].out, i == 0 ? "\"ok\": 8" : "\"truncated\"");
        program_free(&runs[i]);
        scripted_server_stop(&servers[i]);
    }
}

TEST(no_shortage_of_descriptors_fails_the_server)
{
    struct test_server server = test_server_start(QUICK_SERVER);
    static const char *const commands[] = {"bench --concurrency 30", "plan --slo ttft:5s"};
    for (int limit = 8; limit <= 22; limit += 2) {
        for (size_t i = 0; i < COUNT_OF(commands); i++) {
            struct program run =
                program_run("ulimit -n %d; weir %s localhost:%d --output-tokens 20 --json - 2>&1",
                            limit, commands[i], server.port);
            assert_status(&run, STATUS_NO_VERDICT);
            assert_contains(run.out, "ulimit -n");
            program_free(&run);
        }
    }
    test_server_stop(&server);
}

static void refuse_all(const struct exchange *exchange)
{
    exchange_refuse(exchange, 401, "who are you?");
}

TEST(a_refused_key_gives_a_plan_no_verdict)
{
    struct benching run = benching_against(refuse_all, "weir plan", "--slo ttft:1s");
    assert_status(&run.program, STATUS_NO_VERDICT);
    assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "refused the key");
    benching_free(&run);
}

TEST(failures_name_their_own_url)
{
    struct test_server servers[] = {test_server_start(QUICK_SERVER),
                                    test_server_start(QUICK_SERVER " --fault truncate"),
                                    test_server_start(QUICK_SERVER " --fault truncate")};
    struct benching run = benching_run("weir bench %s %s %s --requests 9 " SHORT_ANSWERS,
                                       servers[0].url, servers[1].url, servers[2].url);
    assert_int_equal(cJSON_GetArraySize(json_at(run.result, "failures")), 2);
    const char *failures = strstr(run.program.out, "For example"); /* after the figures by URL */
    assert_non_null(failures);
    assert_lacks(failures, servers[0].url);
    assert_contains(failures, servers[1].url);
    assert_contains(failures, servers[2].url);
    benching_free(&run);

    struct test_server wedged = test_server_start("--fault no-response");
    run = benching_run("weir bench %s %s --silence-timeout 1300ms " SHORT_ANSWERS, servers[0].url,
                       wedged.url);
    assert_status(&run.program, STATUS_FAILED);
    assert_contains(json_at(run.result, "runs.0.data.notes.0")->valuestring, wedged.url);
    assert_lacks(strstr(run.program.out, "For example"), servers[0].url);
    benching_free(&run);
    test_server_kill(&wedged);
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        test_server_stop(&servers[i]);
    }
}

/* Set before the server, which is a copy of this process, starts. */
static const char *opening;
static const char *repeated;

static void never_end(const struct exchange *exchange)
{
    bool open = exchange_send(exchange, STREAM_HEAD "%s", opening);
    while (open) {
        open = exchange_send(exchange, "%s", repeated);
        clock_sleep_until(clock_now_ns() + NS_PER_MS);
    }
}

TEST(an_endless_reply_ends)
{
    static const char *const cases[][2] = {
        {DELTA("\"reasoning\":\"hm\""), "reasoned on"},
        {DELTA("\"tool_calls\":[{\"index\":0,\"function\":{\"arguments\":\"\"}}]"), "no token"},
    };
    struct scripted_server servers[COUNT_OF(cases)];
    struct program runs[COUNT_OF(cases)];
    opening = "";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        repeated = cases[i][0];
        servers[i] = scripted_server_start(never_end);
        runs[i] = program_start("weir bench %s --requests 2 --silence-timeout 1300ms " SHORT_ANSWERS
                                " --json -",
                                servers[i].url);
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        program_wait(&runs[i]);
        assert_status(&runs[i], STATUS_FAILED);
        cJSON *result = must_parse(runs[i].out);
        assert_int_equal(json_at(result, "requests.outcomes.hang")->valueint, 2);
        assert_contains(json_at(result, "failures.0.example")->valuestring, cases[i][1]);
        cJSON_Delete(result);
        program_free(&runs[i]);
        scripted_server_stop(&servers[i]);
    }
}

/* A sanitizer needs terabytes of address space. */
static void skip_if_sanitized(void)
{
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
}

static void send_a_wide_array(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD "{\"a\":[");
    for (int i = 0; i < 100; i++) {
        exchange_send(exchange, "%s", repeated);
    }
    exchange_send(exchange, "0]}");
}

TEST(no_reply_takes_the_process_past_its_memory)
{
    skip_if_sanitized();
    struct buffer zeros = {0};
    while (zeros.length < 256 * KIB) {
        buffer_append_text(&zeros, "0,");
    }
    repeated = zeros.data;
    static const struct {
        server_script script;
        const char *opening;
        const char *options;
        const char *said;
    } cases[] = {
        {never_end, "{\"a\":[", "--no-stream", "memory budget"},
        {never_end, "data: ", "--concurrency 64", "memory budget"},
        {never_end, "<html>", "--no-stream", "not JSON"},
        {send_a_wide_array, "", "--no-stream", "memory budget"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        opening = cases[i].opening;
        struct benching run =
            benching_against(cases[i].script, "ulimit -v 300000; weir bench", cases[i].options);
        assert_true(run.program.status == STATUS_FAILED || run.program.status == STATUS_NO_VERDICT);
        assert_contains(json_at(run.result, "failures.0.example")->valuestring, cases[i].said);
        benching_free(&run);
    }
    buffer_free(&zeros);
}

TEST(a_workload_too_large_for_the_memory_is_refused)
{
    skip_if_sanitized();
    static const char *const cases[][2] = {
        {"yes a | head -n 5000000 >rows", "--dataset rows"},
        {"yes '\"a\"' | head -n 5000000 >rows.jsonl", "--dataset rows.jsonl"},
        {"(echo input_tokens,output_tokens; yes 1,1 | head -n 5000000) >rows.csv",
         "--dataset rows.csv"},
        {"(printf '{\"a\":['; yes 0, | head -n 5000000 | tr -d '\\n'; echo '0]}') >row.json",
         "--dataset row.json"},
        {"true", "--input-tokens 16000000"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run =
            program_run("cd %s; %s; ulimit -v 300000; weir bench 127.0.0.1:0 --dry-run "
                        "--requests 1 %s",
                        scratch_path(""), cases[i][0], cases[i][1]);
        assert_status(&run, STATUS_USAGE);
        assert_contains(run.err, "memory budget");
        program_free(&run);
    }
    struct benching run = benching_against(answer_soundly, "ulimit -v 300000; weir bench",
                                           "--concurrency 64 --threads 4 " SHORT_ANSWERS);
    assert_int_equal(result_number(&run, "requests.ok"), 256);
    benching_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_suspended_client_blames_itself),
        cmocka_unit_test(no_shortage_of_descriptors_fails_the_server),
        cmocka_unit_test(a_refused_key_gives_a_plan_no_verdict),
        cmocka_unit_test(failures_name_their_own_url),
        cmocka_unit_test(an_endless_reply_ends),
        cmocka_unit_test(no_reply_takes_the_process_past_its_memory),
        cmocka_unit_test(a_workload_too_large_for_the_memory_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
