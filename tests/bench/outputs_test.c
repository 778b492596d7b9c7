/* The files of bench and plan: none is stale, none falls on an input, and none holds a secret. */
#include "lib/base/file.h"
#include "lib/base/status.h"
#include "tests/bench/benching.h"

#include <signal.h>

/* Nothing listens there. */
#define DEAD "127.0.0.1:0"

static const char *const commands[] = {"bench", "plan --slo ttft:1s"};

TEST(an_unreachable_target_leaves_no_earlier_file)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *json = scratch_file("old.json", "green");
        struct program run = program_run("weir %s " DEAD " --json %s", commands[i], json);
        assert_status(&run, STATUS_NO_VERDICT);
        assert_false(file_exists(json));
        program_free(&run);
    }
}

TEST(a_slip_or_a_dry_run_changes_no_file)
{
    static const struct {
        const char *options;
        int status;
    } cases[] = {
        {"bench " DEAD " --dataset kept --json kept", STATUS_USAGE},
        {"bench " DEAD " --dataset kept --records ./kept", STATUS_USAGE},
        {"bench " DEAD " --cacert kept --html kept", STATUS_USAGE},
        {"bench " DEAD " --tokenizer kept --junit kept", STATUS_USAGE},
        {"plan " DEAD " --slo ttft:1s --dataset kept --json kept", STATUS_USAGE},
        {"bench " DEAD " --speed 2 --json kept", STATUS_USAGE},
        {"bench " DEAD " --dry-run --json kept", STATUS_PASSED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = scratch_file("kept", "a prompt\n");
        struct program run = program_run("cd %s; weir %s", scratch_path(""), cases[i].options);
        assert_status(&run, cases[i].status);
        char *kept = must_read(path);
        assert_string_equal(kept, "a prompt\n");
        free(kept);
        program_free(&run);
    }
}

TEST(a_closed_terminal_loses_no_run)
{
    struct test_server server = test_server_start("--quiet --ttft 4ms --itl 20ms");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct benching run =
            benching_start("exec env --default-signal=HUP weir %s %s --output-tokens 2000",
                           commands[i], server.url);
        free(program_await(&run.program, " open"));
        kill(run.program.process, SIGHUP);
        benching_wait(&run);
        assert_status(&run.program, STATUS_NO_VERDICT);
        assert_contains(json_at(run.result, "invalid_reasons.0")->valuestring, "interrupted");
        benching_free(&run);
    }
    test_server_stop(&server);
}

static void repeat_the_request(const struct exchange *exchange)
{
    char *message = text_format("%s %s", json_get_text(exchange->body, "api_key"), exchange->head);
    exchange_refuse(exchange, 500, message);
    free(message);
}

TEST(no_secret_is_shown_or_saved)
{
    static const char *const runs[] = {"bench --requests 1", "plan --slo ttft:1s",
                                       "bench --requests 1 --dry-run"};
    struct scripted_server server = scripted_server_start(repeat_the_request);
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        struct program run = program_run(
            "weir %s '%s?key=hush-query' --api-key hush/key+1= --header 'X-Team: hush-header' "
            "--extra-body '{\"api_key\":\"hush-body\"}' --json - 2>&1",
            runs[i], server.url);
        assert_contains(run.out, "[redacted]");
        assert_lacks(run.out, "hush");
        program_free(&run);
    }
    scripted_server_stop(&server);
}

static void repeat_the_rows_key(const struct exchange *exchange)
{
    if (json_get(exchange->body, "gateway") == NULL) {
        exchange_answer(exchange, NULL);
        return;
    }
    exchange_send(exchange, "HTTP/1.1 500 -\r\nConnection: close\r\n\r\nbad %s in %.70s",
                  cJSON_GetStringValue(json_at(exchange->body, "gateway.api_key")), exchange->head);
}

TEST(a_key_in_a_row_or_in_the_path_is_hidden)
{
    const char *rows = scratch_file(
        "rows.jsonl", "{\"prompt\":\"a\",\"gateway\":{\"api_key\":\"sk-RowZq9Xw7\"},\"guided_"
                      "json\":{\"properties\":{\"key\":{\"type\":\"string\"}}}}");
    struct scripted_server server = scripted_server_start(repeat_the_rows_key);
    struct program run = program_run("run='weir bench %s/gpt-4o-mini-2024-07-18/PathLm3Pk8Rt5Vb2Yc "
                                     "--model m --dataset %s --requests 1'; "
                                     "$run --dry-run; $run; $run --json -",
                                     server.url, rows);
    assert_contains(run.out, "\"api_key\":\"[redacted]\"");
    assert_contains(run.out, "\"key\":{\"type\":\"string\"}");
    assert_contains(run.out, "bad [redacted] in POST /gpt-4o-mini-2024-07-18/[redacted]");
    const char *const printed[] = {run.out, run.err};
    for (size_t i = 0; i < COUNT_OF(printed); i++) {
        assert_lacks(printed[i], "RowZq9");
        assert_lacks(printed[i], "PathLm3");
    }
    program_free(&run);
    scripted_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unreachable_target_leaves_no_earlier_file),
        cmocka_unit_test(a_slip_or_a_dry_run_changes_no_file),
        cmocka_unit_test(a_closed_terminal_loses_no_run),
        cmocka_unit_test(no_secret_is_shown_or_saved),
        cmocka_unit_test(a_key_in_a_row_or_in_the_path_is_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
