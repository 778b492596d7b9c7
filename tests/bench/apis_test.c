/* bench on the Responses and Messages APIs, and on lines that no API has. */
#include "lib/base/status.h"
#include "tests/bench/benching.h"
#include "tests/support/chunks.h"

#include <string.h>

static const char *const apis[] = {"responses", "messages"};

TEST(both_are_measured_streamed_and_plain)
{
    struct test_server server = test_server_start(QUICK_SERVER " --api-key sesame");
    for (size_t i = 0; i < 2 * COUNT_OF(apis); i++) {
        struct benching run = benching_run(
            "weir bench %s/v1/%s --api-key sesame --requests 4 --input-tokens 50 " SHORT_ANSWERS
            " %s",
            server.url, apis[i / 2], i % 2 == 0 ? "" : "--no-stream");
        assert_no_failure(&run);
        assert_string_equal(json_at(run.result, "target.api")->valuestring, apis[i / 2]);
        assert_int_equal(result_number(&run, "tokens.input"), 4 * 50);
        assert_int_equal(result_number(&run, "tokens.output"), 4 * 8);
        benching_free(&run);
    }
    test_server_stop(&server);
}

TEST(chat_rows_with_tools_and_several_turns_are_served)
{
    const char *rows = scratch_file(
        "rows.jsonl",
        "{\"turns\":[\"a\",\"b\"],\"system\":\"Be brief\",\"temperature\":0.5,\"max_tokens\":8}\n"
        "{\"messages\":[{\"role\":\"user\",\"content\":\"a\"},{\"role\":\"assistant\","
        "\"tool_calls\":[{\"id\":\"c\",\"function\":{\"name\":\"f\",\"arguments\":\"{}\"}}]},"
        "{\"role\":\"tool\",\"tool_call_id\":\"c\",\"content\":\"1\"}],\"tool_choice\":"
        "\"auto\","
        "\"tools\":[{\"type\":\"function\",\"function\":{\"name\":\"f\"}}]}\n");
    struct test_server server = test_server_start(QUICK_SERVER);
    for (size_t i = 0; i < COUNT_OF(apis); i++) {
        struct benching run = benching_run("weir bench %s --api %s --dataset %s --requests 3",
                                           server.url, apis[i], rows);
        assert_no_failure(&run);
        assert_int_equal(result_number(&run, "requests.ok"), 3);
        benching_free(&run);
    }
    test_server_stop(&server);
}

TEST(a_stream_that_breaks_their_rules_is_no_success)
{
    static const char *const cases[][3] = {
        {"responses", "event-numbering", "malformed"},
        {"responses", "part-lifecycle", "malformed"},
        {"responses", "final-text-differs", "malformed"},

        {"responses", "truncate", "truncated"},
        {"responses", "error-mid-stream", "stream_error"},
        {"responses", "wrong-finish-reason", "ok"},
        {"messages", "event-numbering", "malformed"},
        {"messages", "part-lifecycle", "malformed"},
        {"messages", "delta-kind", "malformed"},
        {"messages", "truncate", "truncated"},
        {"messages", "error-mid-stream", "stream_error"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_server server = test_server_start(QUICK_SERVER " --fault %s", cases[i][1]);
        struct benching run = benching_run("weir bench %s --api %s --requests 2 --output-tokens 20",
                                           server.url, cases[i][0]);
        if (json_get_integer(json_at(run.result, "requests.outcomes"), cases[i][2], 0) != 2) {
            fail_msg("%s on %s:\n%s", cases[i][1], cases[i][0], run.program.out);
        }
        benching_free(&run);
        test_server_kill(&server);
    }
}

static void be_overloaded_for_the_right_key(const struct exchange *exchange)
{
    bool is_right = strstr(exchange->head, "x-api-key: sesame\r\n") != NULL &&
                    strstr(exchange->head, "anthropic-version: ") != NULL &&
                    strstr(exchange->head, "Authorization") == NULL;
    exchange_refuse(exchange, is_right ? 529 : 401, "sesame");
}

TEST(messages_has_its_own_key_header_and_status)
{
    struct benching run = benching_against(be_overloaded_for_the_right_key, "weir bench",
                                           "--api messages --api-key sesame --requests 2");
    assert_int_equal(result_number(&run, "requests.outcomes.rejected"), 2);
    assert_lacks(run.program.out, "sesame");
    benching_free(&run);
}

static void forget_a_field_name(const struct exchange *exchange)
{
    exchange_send(exchange, STREAM_HEAD TEXT("a") " " TEXT("b") END);
}

TEST(a_chunk_that_no_client_reads_fails_its_request)
{
    struct benching run = benching_against(forget_a_field_name, "weir bench", "--requests 2");
    assert_status(&run.program, STATUS_FAILED);
    assert_int_equal(result_number(&run, "requests.outcomes.malformed"), 2);
    benching_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_are_measured_streamed_and_plain),
        cmocka_unit_test(chat_rows_with_tools_and_several_turns_are_served),
        cmocka_unit_test(a_stream_that_breaks_their_rules_is_no_success),
        cmocka_unit_test(messages_has_its_own_key_header_and_status),
        cmocka_unit_test(a_chunk_that_no_client_reads_fails_its_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
