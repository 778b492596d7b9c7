/* What each legal oddity does, and that the manual lists every fault and oddity as it is. */
#include "lib/base/clock.h"
#include "lib/base/utf8.h"
#include "tests/server/call.h"

#include <string.h>

#define STREAM "{" HELLO "," STREAMED ",'max_tokens':24}"
#define BAD_STREAM "{'stream':true}"
#define LONG_STREAM "{" HELLO "," STREAMED "," ENDLESS "}"

static struct call *start_with(const struct test_server *server, const char *oddity,
                               const char *body)
{
    char *header = text_format("X-Weir-Fault: %s\r\n", oddity);
    struct call *call = call_post(call_open(server), CHAT, header, "%s", body);
    free(header);
    return call;
}

/* Each mark is in the odd reply or in the clean one, but not in both. */
static const struct {
    const char *name;
    const char *body;
    const char *mark;
    bool hides_text; /* from the helper's simple parser */
} marks[] = {
    {"role-repeated", STREAM, "\"delta\":{\"role\":\"assistant\"}"},
    {"role-absent", STREAM, "role"},
    {"finish-reason-absent", STREAM, "\"finish_reason\":null"},
    {"usage-on-choice", STREAM, "\"length\"}],\"usage\""},
    {"usage-unasked", "{" HELLO ",'stream':true}", "usage"},
    {"chunk-after-usage", STREAM, "\"choices\":[]}"},
    {"unknown-fields", STREAM, "x_timings"},
    {"reasoning-field", "{" HELLO "," STREAMED "," THINKING "}", "\"reasoning\""},
    {"reasoning-field", "{" HELLO "," THINKING "}", "\"reasoning\""},
    {"whole-tool-calls", "{" HELLO "," STREAMED "," TWO_TOOLS "}",
     "\"clock\",\"arguments\":\"{}\""},
    {"integer-error-code", BAD_STREAM, "\"code\":400"},
    {"id-empty", STREAM, "\"id\":\"\""},
    {"id-varies", STREAM, "-2\",\"object\""},
    {"wrong-object", STREAM, "chat.completion.chunk"},
    {"odd-finish-reason", STREAM, "\"max_tokens\""},
    {"content-array", STREAM, "\"content\":[{\"type\":\"text\"", true},
    {"comments", STREAM, "\n: keep-alive\n"},
    {"crlf", STREAM, "}\r\n\r\n"},
    {"cr", STREAM, "}\r\rdata", true},
    {"no-space", STREAM, "data: ", true},
    {"multi-line-data", STREAM, "data: {\ndata: \"id\"", true},
    {"no-done", STREAM, "[DONE]"},
    {"bom", STREAM, UTF8_BOM "data: "},
    {"retry-event", STREAM, "retry: 3000\n\ndata: "},
    {"error-in-200", BAD_STREAM, "data: {\"error\""},
    {"error-field", BAD_STREAM, "error: {\"error\""},
    {"options-ignored", "{" HELLO ",'n':2}", "\"index\":1"},
    {"options-refused", "{" HELLO ",'n':2}", "n is not supported", true},
    {"no-usage", STREAM, "usage"},
};

TEST(oddities_leave_their_mark_and_keep_the_text)
{
    struct test_server server = test_server_start(FAST "--allow-fault-header");
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const struct call *clean = post(&server, CHAT, "%s", marks[i].body);
        const struct call *odd = call_finish(start_with(&server, marks[i].name, marks[i].body));
        if ((strstr(clean->body.data, marks[i].mark) == NULL) ==
            (strstr(odd->body.data, marks[i].mark) == NULL)) {
            fail_msg("%s left no mark on %s", marks[i].name, odd->body.data);
        }
        if (!marks[i].hides_text) {
            assert_string_equal(text_of(odd), text_of(clean));
        }
    }
    const struct call *call = call_finish(start_with(&server, "created-varies", STREAM));
    assert_int_not_equal(integer_at(call, "0.created"), integer_at(call, "1.created"));
    char *reasons = join_events(call_finish(start_with(&server, "finish-reason-repeated", STREAM)),
                                0, "choices.0.finish_reason");
    assert_string_equal(reasons, "lengthlength");
    free(reasons);
    assert_contains(call_finish(start_with(&server, "connection-close", STREAM))->head.data,
                    "Connection: close");

    call = call_finish(start_with(&server, "tokens-per-chunk",
                                  "{" HELLO "," STREAMED ",'max_tokens':4,'logprobs':true,"
                                  "'logit_bias':{'120':100}}"));
    assert_string_equal(string_at(call, "1.choices.0.delta.content"), "xxx");
    assert_string_equal(string_at(call, "1.choices.0.logprobs.content.2.token"), "x");
    assert_string_equal(text_of(call), "xxxx");

    int64_t start_ns = clock_now_ns();
    call_finish(start_with(&server, "slow-model:delay=5ms", STREAM));
    assert_true(clock_now_ns() - start_ns >= 24 * (5 * NS_PER_MS));
    stop_server(&server);
}

TEST(oddities_of_a_busy_server)
{
    struct test_server server = test_server_start("--ttft 0 --itl 1ms --allow-fault-header");
    const char *longer = "{" HELLO ",'max_tokens':50}";
    const char *expected = text_of(post(&server, CHAT, "%s", longer));
    struct call *first =
        call_await(start_with(&server, "slow-abort:delay=300ms", LONG_STREAM), "id");
    assert_int_equal(call_finish(start_with(&server, "refuses-under-load:n=1", STREAM))->status,
                     429);
    assert_contains(
        call_finish(start_with(&server, "kv-pressure-errors:size=9", STREAM))->body.data,
        "KV cache is full");
    assert_string_not_equal(
        text_of(call_finish(start_with(&server, "batch-dependent-text", longer))), expected);

    struct call *queued = start_with(&server, "one-slot", longer);
    await_metric(&server, WAITING, 1);
    int64_t dropped_ns = clock_now_ns();
    call_drop(first, false);
    assert_string_equal(text_of(call_finish(queued)), expected);
    assert_true(clock_now_ns() - dropped_ns >= 300 * NS_PER_MS);
    stop_server(&server);
}

TEST(headers_and_gauges_may_be_late)
{
    struct test_server server =
        test_server_start("--max-running 1 --oddity late-headers --oddity lagging-gauges:delay=1h");
    assert_near(metric(&server, RUNNING), 0, 0);
    struct call *first = call_await(start(&server, CHAT, LONG_STREAM), "content");
    assert_near(metric(&server, RUNNING), 0, 0);
    struct call *queued = start(&server, CHAT, STREAM);
    assert_true(call_stays_open(queued) && queued->status == 0);
    call_drop(first, false);
    assert_contains(call_finish(queued)->body.data, "[DONE]");
    stop_server(&server);

    server = test_server_start("--oddity no-gauges");
    assert_int_equal(get(&server, "/metrics")->status, 404);
    stop_server(&server);
}

static char *manual_apis(const char *listed)
{
    if (text_starts_with(listed, "chat,completions,responses,messages,triton")) {
        return text_copy(text_ends_with(listed, "embeddings") ? "all" : "streaming");
    }
    struct text_list names = {0};
    struct buffer joined = {0};
    text_list_split(&names, listed, ',');
    text_list_join(&joined, &names, ", ");
    text_list_free(&names);
    return buffer_take(&joined);
}

/* "name   Summary. [keys] apis=a,b" becomes "| `name` | Summary. | a, b | `keys` |". */
static char *manual_row(const char *line)
{
    int name_length = (int)strcspn(line, " ");
    const char *summary = line + name_length + strspn(line + name_length, " ");
    const char *end = strrchr(line, ' ');
    assert_true(text_starts_with(end, " apis="));
    char *apis = manual_apis(end + strlen(" apis="));
    const char *keys = end[-1] == ']' ? strrchr(line, '[') : NULL;
    char *row = keys == NULL ? text_format("\n| `%.*s` | %.*s | %s | |\n", name_length, line,
                                           (int)(end - summary), summary, apis)
                             : text_format("\n| `%.*s` | %.*s| %s | `%.*s` |\n", name_length, line,
                                           (int)(keys - summary), summary, apis,
                                           (int)(end - keys) - 2, keys + 1);
    free(apis);
    return row;
}

TEST(the_manual_has_the_same_rows_as_the_tables)
{
    char *manual = must_read(WEIR_SOURCE_DIR "/docs/faults.md");
    struct program list = program_run("weir serve --list-faults --list-oddities");
    struct text_list lines = {0};
    text_list_split(&lines, list.out, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *row = manual_row(lines.items[i]);
        assert_contains(manual, row);
        free(row);
    }
    size_t manual_rows = 0;
    const char *end = strstr(manual, "\n## Adding one\n");
    for (const char *row = strstr(manual, "\n## Faults\n");
         row != NULL && (row = strstr(row + 1, "\n| `")) != NULL && row < end;) {
        manual_rows++;
    }
    assert_true(lines.count > 0);
    assert_int_equal(manual_rows, lines.count);
    text_list_free(&lines);
    program_free(&list);
    free(manual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(oddities_leave_their_mark_and_keep_the_text),
        cmocka_unit_test(oddities_of_a_busy_server),
        cmocka_unit_test(headers_and_gauges_may_be_late),
        cmocka_unit_test(the_manual_has_the_same_rows_as_the_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
