#include "conformance/catalogue.h"
#include "tests/support/chunks.h"
#include "tests/support/program.h"

#include <glob.h>

/* Lints a file through a pipe, and compares the rules that neither passed nor were skipped. */
static void assert_graded(const char *path, const char *options, int status, const char *expected)
{
    struct program lint = program_run("cat %s | weir lint --json - %s", path, options);
    assert_status(&lint, status);
    cJSON *result = must_parse(lint.out);
    assert_string_equal(json_get_text(result, "kind"), "check");
    struct buffer grades = {0};
    const cJSON *check = NULL;
    cJSON_ArrayForEach (check, json_at(result, "checks")) {
        if (!text_equal(json_get_text(check, "verdict"), "pass") &&
            !text_equal(json_get_text(check, "verdict"), "skip")) {
            buffer_printf(&grades, "%s %s;", json_get_text(check, "verdict"),
                          json_get_text(check, "id"));
        }
    }
    assert_string_equal(buffer_text(&grades), expected);
    buffer_free(&grades);
    cJSON_Delete(result);
    program_free(&lint);
}

TEST(recorded_provider_streams_get_their_grades)
{
    static const struct {
        const char *name;
        int status;
        const char *grades;
    } streams[] = {
        {"azure-grok-chat-text", 0, ""},
        {"deepseek-chat-tool", 0, ""},
        {"gpustack-chat-reasoning", 0, "warn stream/ending;"},
        {"groq-chat-error", 1, "fail stream/no-error;"},
        {"groq-chat-tool", 0, ""},
        {"mistral-chat-thinking", 0, "warn api/shape;"},
        {"ollama-cloud-chat-tool", 0, ""},
        {"openai-chat-length", 0, ""},
        {"openai-chat-moderation", 0, ""},
        {"openai-chat-parallel-tools", 0, ""},
        {"openai-chat-text", 0, ""},
        {"openai-completions-usage", 0, ""},
        {"openrouter-chat-text", 0, ""},
        {"snowflake-chat-text", 1, "fail stream/ending;warn api/shape;"},
        {"vllm-crusoe-chat-text", 0, ""},
    };
    const char *folder = test_data_path("streams");
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        char *path = text_format("%s/%s.sse", folder, streams[i].name);
        assert_graded(path, "", streams[i].status, streams[i].grades);
        free(path);
    }
}

TEST(recorded_typed_streams_get_their_grades)
{
    /* Every other recording breaks no rule. */
    static const struct {
        const char *name;
        int status;
        const char *grades;
    } deviant[] = {
        {"messages-gateway-done.sse", 0, "warn order/events;"},
        {"responses-chatgpt-empty-output.sse", 0, "warn order/final-text;"},
        {"responses-error.sse", 1, "fail stream/no-error;"},
        {"responses-openrouter-deviant.sse", 0,
         "warn order/lifecycle;warn stream/framing;warn api/shape;"},
        {NULL, 0, ""},
    };
    char *pattern = text_format("%s/*.sse", test_data_path("typed-streams"));
    glob_t paths;
    assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
    size_t deviations = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        size_t row = 0;
        while (deviant[row].name != NULL && !text_ends_with(paths.gl_pathv[i], deviant[row].name)) {
            row++;
        }
        deviations += deviant[row].name != NULL;
        assert_graded(paths.gl_pathv[i], "", deviant[row].status, deviant[row].grades);
    }
    assert_int_equal(deviations, COUNT_OF(deviant) - 1);
    assert_true(paths.gl_pathc > deviations);
    globfree(&paths);
    free(pattern);
}

TEST(an_unknown_api_gets_no_verdict)
{
    static const char *const recordings[] = {
        "data: {\"candidates\":[{\"content\":{\"parts\":[{\"text\":\"a\"}]}}]}\n\n",
        "event: content-delta\ndata: {\"type\":\"content-delta\"}\n\ndata: [DONE]\n\n",
        "{\"response\":\"a\",\"done\":false}\n{\"response\":\"\",\"done\":true}\n",
        "{\n  \"generated_text\": \"a\"\n}",
        "[{\n\"candidates\": []}]",
    };
    for (size_t i = 0; i < COUNT_OF(recordings); i++) {
        assert_graded(scratch_file("case", recordings[i]), "", 3, "inconclusive api/shape;");
    }
    const char *path = scratch_file("case", recordings[0]);
    struct program lint = program_run("weir lint %s", path);
    assert_contains(lint.out, "does not know this API");
    program_free(&lint);
    assert_graded(path, "--api chat", 1, "fail stream/ending;warn api/shape;");
    assert_graded(scratch_file("case", CHUNK("\"choices\":[]")), "", 1, "fail stream/ending;");
}

TEST(every_finding_belongs_to_a_rule_that_check_has)
{
    struct program list = program_run("weir check --list");
    for (int finding = 0; finding < FINDING_COUNT; finding++) {
        assert_int_not_equal(rule_of_finding((enum finding)finding), RULE_COUNT);
        assert_contains(list.out, finding_rules[finding].id);
    }
    program_free(&list);
}

TEST(the_dialect_and_the_wrapping_are_recognised)
{
    assert_graded(
        scratch_file("i",
                     "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\n\r\n" TEXT("a") END),
        "", 0, "");
    assert_graded(scratch_file("t", "data: {\"text_output\":\"a\"}\r\n\r\n"), "", 0, "");
    assert_graded(scratch_file("e", "{\"data\":[{\"embedding\":[1]}]}"), "", 0, "");
    assert_graded(scratch_file("h", "<html>\n"), "", 1, "fail stream/framing;fail stream/ending;");
    assert_graded(scratch_file("c", TEXT("a") END), "--api completions", 1, "fail api/shape;");
}

TEST(warnings_fail_only_when_strict)
{
    const char *path = scratch_file("no-done", TEXT("a") FINISH("stop"));
    assert_graded(path, "", 0, "warn stream/ending;");
    assert_graded(path, "--strict", 1, "warn stream/ending;");
}

TEST(nothing_to_judge_never_passes)
{
    assert_graded(
        scratch_file("r", "data: {\"error\":{\"message\":\"too long\",\"code\":400}}\n\n"), "", 3,
        "warn api/errors;");
    struct program lint = program_run("weir lint");
    assert_status(&lint, 2);
    assert_contains(lint.err, "it is empty");
    program_free(&lint);
}

TEST(the_headers_and_every_line_count)
{
    static const struct {
        const char *recording;
        int status;
        const char *grades;
    } cases[] = {
        {"HTTP/1.1 500 Oops\r\n\r\n" TEXT("a") END, 1, "fail api/errors;"},
        {"\xEF\xBB\xBFHTTP/2 502\n", 1, "fail api/errors;"},
        {"HTTP/1.1 200 Connection established\r\n\r\nHTTP/2 504 \r\n\r\n", 1, "fail api/errors;"},
        {"HTTP/1.1 400 Bad\r\n\r\n{\"error\":{\"message\":\"bad\"}}", 3,
         "inconclusive api/errors;"},
        {"HTTP/1.1 503 Busy\r\n\r\n" TEXT("a") END, 3, "inconclusive api/errors;"},
        {"HTTP/1.1 529 Overloaded\r\n\r\n", 3, "inconclusive api/errors;"},
        {"HTTP/1.1 307 Moved\r\n\r\n", 3, "inconclusive api/errors;"},
        {"HTTP/1.1 307 Moved\r\nContent-Type: text/html\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" TEXT("a")
             END,
         0, ""},
        {"HTTP/1.1 200 OK\r\n\r\n", 1, "fail stream/ending;"},
        {"HTTP/2 200\ncontent-type: text/plain\n\n" TEXT("a") END, 1, "fail stream/framing;"},
        {"HTTP/2 200\ncontent-type: text/event-stream\n\n{\"choices\":[]}", 1,
         "fail stream/framing;fail stream/ending;"},
        {TEXT("a") " " TEXT("b") END, 1, "fail stream/framing;"},
        {TEXT("a") "INFO sent\n{\"choices\":[{\"delta\":{}}]}\n\n" END, 1, "fail stream/framing;"},
        {TEXT("a") END "INFO sent\n{\"error\":\"lost\"}", 1, "fail stream/framing;"},
        {TEXT("a") "INFO sent\n\n" END, 0, "warn stream/framing;"},
        {": ping\nid: 1\n" TEXT("a") END, 0, ""},
        {DELTA("\"tool_calls\":[{\"index\":0,\"function\":{\"name\":\"f\",\"arguments\":\"{a\"}}]")
             END,
         1, "fail api/tool-calls;"},
        {END, 0, "warn api/shape;"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_graded(scratch_file("case", cases[i].recording), "", cases[i].status,
                      cases[i].grades);
    }
}

TEST(a_rule_that_was_not_put_to_the_test_does_not_pass)
{
    struct program lint =
        program_run("weir lint %s | tr -s ' '", scratch_file("bare", TEXT("a") END));
    assert_contains(lint.out, "SKIP api/usage");
    assert_contains(lint.out, "SKIP api/tool-calls");
    assert_contains(lint.out, "PASS stream/ending");
    program_free(&lint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recorded_provider_streams_get_their_grades),
        cmocka_unit_test(recorded_typed_streams_get_their_grades),
        cmocka_unit_test(an_unknown_api_gets_no_verdict),
        cmocka_unit_test(every_finding_belongs_to_a_rule_that_check_has),
        cmocka_unit_test(the_dialect_and_the_wrapping_are_recognised),
        cmocka_unit_test(warnings_fail_only_when_strict),
        cmocka_unit_test(nothing_to_judge_never_passes),
        cmocka_unit_test(the_headers_and_every_line_count),
        cmocka_unit_test(a_rule_that_was_not_put_to_the_test_does_not_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
