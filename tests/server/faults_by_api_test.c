/* Faults and oddities in every API: each acts where the lists say that it does, and nowhere else.
 */
#include "lib/base/random.h"
#include "tests/server/call.h"

#include <string.h>

static struct test_server server;

static const struct api {
    const char *name;
    const char *path;
    const char *prompt;
    const char *tools; /* with reasoning, where there are any */
} apis[] = {
    {"chat", CHAT, HELLO, THINKING "," TWO_TOOLS},
    {"completions", COMPLETIONS, "'prompt':'hello','temperature':0"},
    {"responses", RESPONSES, "'input':'hello','temperature':0",
     THINKING "," FLAT_TOOLS("parameters")},
    {"messages", MESSAGES, HELLO, THINKING "," FLAT_TOOLS("input_schema")},
    {"triton", GENERATE_STREAM, "'text_input':'hello','temperature':0"},
    {"embeddings", EMBEDDINGS, "'input':['a','b']"},
};
static const struct api *const responses = &apis[2];
static const struct api *const messages = &apis[3];

#define SHORT "'max_tokens':24"
#define WHOLE "'max_tokens':999"

/* Between them these give every fault below something to act on. */
static const struct {
    const char *members;
    bool with_tools;
} stimuli[] = {
    {SHORT ",'stream_options':{'include_usage':true},'seed':1"},
    {WHOLE},
    {WHOLE ",'stop':'e'"},
    {"'max_tokens':1,'n':2"},
    {SHORT ",'logit_bias':{'120':100}"},
    {"'model':'other'"},
    {WHOLE, true},
};

/* These need other requests or a client that leaves, never end, or change only when bytes come. */
static const char untried[] =
    "no-response,headers-then-silence,second-request-hangs,concurrent-500,kv-deadlock,long-batch-"
    "oom,"
    "stall-mid-stream,pings-forever,wedge-after-n,never-closes,slow-reader-blocks,bad-request-"
    "wedges,"
    "crash-on-disconnect,crash-at-end,wedge-on-disconnect,kills-bystander,ignore-disconnect,"
    "ignore-queued-disconnect,leak-slot,stale-tokens,swap-under-load,cross-talk,buffer-all,buffer-"
    "blocks,"
    "close-after-stream,unread-body,overload-500,overload-drops,batch-dependent,late-headers,one-"
    "slot,"
    "slow-model,refuses-under-load,kv-pressure-errors,slow-abort,batch-dependent-text,lagging-"
    "gauges,"
    "no-gauges,cut-block-open,flat-error,"
    /* And these need one member, or a server with a past. */
    "option-crashes,option-500,option-ignored,option-derails,mixed-batch-wedges,neighbour-derails,"
    "empty-refused,option-stalls,option-collapses,mute-after-n,unhealthy-when-busy,"
    "null-refused,seeds-alike,swap-prompts,cut-prompt,wrong-tokens-long-prompt,"
    "wrong-tokens-under-load,wrong-tokens-on-cache-hit,stream-loses-logprobs,ever-slower,idle-"
    "death";

static struct call *start_with(const struct test_server *target, const struct api *api,
                               const char *fault, const char *members, bool with_tools)
{
    char *header = fault != NULL ? text_format("X-Weir-Fault: %s\r\n", fault) : text_copy("");
    struct call *call =
        call_post(call_open(target), api->path, header, "{%s,'stream':true,%s,%s}", members,
                  api->prompt, with_tools && api->tools != NULL ? api->tools : "'user':'u'");
    free(header);
    return call;
}

static struct call *ask(const struct api *api, const char *fault, const char *members,
                        bool with_tools)
{
    return call_finish(start_with(&server, api, fault, members, with_tools));
}

/* The reply without what differs between any two: ids, and times, but for whether `created`
 * changes. */
static char *describe(const struct call *call)
{
    enum {
        TIME_DIGITS = 10,
        ID_DIGITS = 16
    };
    struct buffer out = {0};
    int64_t first_time = 0;
    buffer_printf(&out, "%d %d %d %d ", call->state, call->status,
                  strstr(buffer_text(&call->head), "event-stream") != NULL,
                  strstr(buffer_text(&call->head), "Connection: close") != NULL);
    for (const char *at = buffer_text(&call->body); *at != '\0';) {
        size_t run = strspn(at, "0123456789abcdef");
        if (run == TIME_DIGITS && text_ends_with(out.data, "\"created\":")) {
            first_time = first_time != 0 ? first_time : strtoll(at, NULL, 10);
            buffer_printf(&out, "%d", strtoll(at, NULL, 10) != first_time);
        } else if (run < ID_DIGITS && !(run == TIME_DIGITS && text_ends_with(out.data, "_at\":"))) {
            buffer_append(&out, at, MAX(run, 1));
        }
        at += MAX(run, 1);
    }
    return buffer_take(&out);
}

static bool changes_a_reply(const struct api *api, const char *fault, char *const *clean)
{
    bool changes = false;
    for (size_t i = 0; i < COUNT_OF(stimuli) && !changes; i++) {
        char *faulty = describe(ask(api, fault, stimuli[i].members, stimuli[i].with_tools));
        changes = !text_equal(faulty, clean[i]);
        free(faulty);
    }
    calls_close();
    return changes;
}

TEST(the_lists_say_where_each_acts)
{
    struct program list = program_run("weir serve --list-faults --list-oddities");
    struct text_list lines = {0};
    struct text_list skipped = {0};
    struct text_list tried = {0};
    text_list_split(&lines, list.out, '\n');
    text_list_split(&skipped, untried, ',');
    for (const struct api *api = apis; api < apis + COUNT_OF(apis); api++) {
        char *clean[COUNT_OF(stimuli)];
        for (size_t i = 0; i < COUNT_OF(stimuli); i++) {
            clean[i] = describe(ask(api, NULL, stimuli[i].members, stimuli[i].with_tools));
        }
        for (size_t i = 0; i < lines.count; i++) {
            char *name = text_copy_bytes(lines.items[i], strcspn(lines.items[i], " "));
            bool is_listed = strstr(strrchr(lines.items[i], ' '), api->name) != NULL;
            /* The header takes a name that is in both lists for the fault. */
            if (!text_list_has(&skipped, name) && !text_list_has(&tried, name) &&
                changes_a_reply(api, name, clean) != is_listed) {
                fail_msg("%s %s on %s", name, is_listed ? "does nothing" : "acts", api->name);
            }
            text_list_add(&tried, "%s", name);
            free(name);
        }
        text_list_free(&tried);
        tried = (struct text_list){0};
        for (size_t i = 0; i < COUNT_OF(stimuli); i++) {
            free(clean[i]);
        }
    }
    text_list_free(&skipped);
    text_list_free(&lines);
    program_free(&list);
}

static void assert_joined(const struct call *call, const char *type, const char *path,
                          const char *expected)
{
    char *joined = join_typed(call, type, path);
    assert_string_equal(joined, expected);
    free(joined);
}

static const char *type_from_end(const struct call *call, int distance)
{
    return json_get_text(event_from_end(call, distance), "type");
}

static int skipped_numbers(const struct call *call)
{
    return json_at(event_from_end(call, 0), "sequence_number")->valueint + 1 -
           cJSON_GetArraySize(call->json);
}

TEST(a_fault_of_text_leaves_the_other_rules_whole)
{
    static const char *const names[] = {"swap", "drop", "duplicate", "lose-tail", "split-utf8"};
    const char *truth = text_of(ask(responses, NULL, SHORT, false));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct call *call = ask(responses, names[i], SHORT, false);
        assert_string_not_equal(text_of(call), truth);
        assert_joined(call, "response.output_text.done", "text", text_of(call));
        assert_joined(call, "response.incomplete", "response.output.0.content.0.text",
                      text_of(call));
        assert_int_equal(skipped_numbers(call), 0);
    }
    assert_string_equal(type_from_end(ask(responses, "text-after-finish", SHORT, false), 1),
                        "response.incomplete");
    assert_string_equal(type_from_end(ask(messages, "text-after-finish", SHORT, false), 2),
                        "message_delta");
    assert_joined(ask(responses, "wrong-finish-reason", SHORT, false), "response.completed",
                  "response.output.0.status", "completed");
    assert_joined(ask(messages, "wrong-finish-reason", SHORT, false), "message_delta",
                  "delta.stop_reason", "end_turn");
    assert_string_equal(type_from_end(ask(responses, "error-mid-stream", SHORT, false), 0),
                        "response.failed");
    assert_string_equal(type_from_end(ask(messages, "error-mid-stream", SHORT, false), 0), "error");
    assert_string_equal(type_from_end(ask(messages, "no-done", SHORT, false), 0), "message_delta");
}

TEST(each_fault_of_parts_breaks_its_rule)
{
    const char *truth = text_of(ask(responses, NULL, SHORT, false));
    const struct call *call = ask(responses, "event-numbering", SHORT, false);
    assert_int_equal(skipped_numbers(call), 1);
    assert_string_equal(text_of(call), truth);
    call = ask(messages, "event-numbering", SHORT, false);
    assert_joined(call, "content_block_start", "content_block.type", "texttext");
    assert_lacks(call->body.data, "\"index\":1");
    assert_string_equal(text_of(call), truth);

    call = ask(responses, "part-lifecycle", SHORT, false);
    assert_string_equal(type_from_end(call, 2), "response.output_item.done");
    assert_string_equal(text_of(call), truth);
    call = ask(messages, "part-lifecycle", SHORT, false);
    assert_string_equal(type_from_end(call, 3), "content_block_stop");
    assert_string_equal(text_of(call), truth);

    call = ask(responses, "final-text-differs", SHORT, false);
    char *shorter = text_copy_bytes(truth, strlen(truth) - 1);
    assert_joined(call, "response.output_text.done", "text", shorter);
    assert_string_equal(text_of(call), truth);
    free(shorter);

    call = ask(messages, "delta-kind:at=0", SHORT, false);
    assert_string_equal(string_at(call, "1.content_block.type"), "text");
    assert_string_equal(string_at(call, "2.delta.type"), "thinking_delta");
}

TEST(oddities_of_parts_leave_their_mark)
{
    /* Each mark is in the odd reply or in the clean one, but not in both. */
    const struct {
        const struct api *api;
        const char *name;
        const char *mark;
    } marks[] = {
        {responses, "no-sequence-numbers", "sequence_number"},
        {responses, "no-event-names", "event: "},
        {responses, "empty-final-output", "\"output\":[{"},
        {responses, "id-varies", "-4\",\"output_index\""},
        {responses, "reasoning-field", "event: response.reasoning.delta\n"},
        {responses, "part-unannounced", "\"part\":{\"type\":\"reasoning_text"},
        {responses, "items-overlap", "\"logprobs\":[]}\n\nevent: response.reasoning_text.done"},
        {responses, "done-sentinel", "}\n\ndata: [DONE]\n\n"},
        {messages, "done-sentinel", "stop\"}\n\ndata: [DONE]\n\n"},
        {messages, "pings", "\n\nevent: ping\n"},
        {messages, "unknown-events", "\n\nevent: x_progress\n"},
        {messages, "padded-json", "  }\n\n"},
        {messages, "first-usage-zero", "\"input_tokens\":0"},
        {messages, "new-stop-reason", "end_turn"},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const struct call *clean = ask(marks[i].api, NULL, WHOLE "," THINKING, false);
        const struct call *odd = ask(marks[i].api, marks[i].name, WHOLE "," THINKING, false);
        if ((strstr(clean->body.data, marks[i].mark) == NULL) ==
            (strstr(odd->body.data, marks[i].mark) == NULL)) {
            fail_msg("%s left no mark on %s", marks[i].name, odd->body.data);
        }
        assert_string_equal(text_of(odd), text_of(clean));
    }
    const struct call *call = ask(responses, "item-left-open", WHOLE "," THINKING, false);
    assert_joined(call, "response.output_item.done", "item.type", "message");
    assert_int_equal(skipped_numbers(call), 0);
    assert_contains(ask(messages, "empty-tool-input", WHOLE, true)->body.data,
                    "\"index\":2,\"delta\":{\"type\":\"input_json_delta\",\"partial_json\":\"\"}");

    int cut_calls = 0;
    for (int cap = 10; cap < 60; cap += 2) {
        char *members = text_format("'max_tokens':%d,%s", cap, FLAT_TOOLS("input_schema"));
        call = ask(messages, "cut-block-open", members, false);
        cut_calls += text_equal(type_from_end(call, 2), "content_block_delta");
        free(members);
    }
    assert_true(cut_calls > 0);

    struct test_server flat =
        test_server_start(FAST "--oddity flat-error --fault error-mid-stream");
    assert_contains(
        json_get_text(
            event_from_end(call_finish(start_with(&flat, responses, NULL, SHORT, false)), 1),
            "message"),
        "generation failed");
    stop_server(&flat);
}

TEST(faults_of_time_and_load_reach_every_stream)
{
    struct test_server paced = test_server_start("--ttft 0 --itl 1ms --allow-fault-header");
    call_await(start(&paced, CHAT, "{" HELLO "," STREAMED "," ENDLESS ",'logit_bias':{'35':100}}"),
               "#");
    for (const struct api *api = responses; !text_equal(api->name, "embeddings"); api++) {
        const char *truth = text_of(call_finish(start_with(&paced, api, NULL, SHORT, false)));
        assert_contains(text_of(call_finish(start_with(&paced, api, "cross-talk", SHORT, false))),
                        "##");
        assert_string_not_equal(
            text_of(call_finish(start_with(&paced, api, "swap-under-load:n=1", SHORT, false))),
            truth);
        assert_string_not_equal(text_of(call_finish(start_with(&paced, api, "batch-dependent",
                                                               "'seed':1," SHORT, false))),
                                truth);
        assert_int_equal(
            call_finish(start_with(&paced, api, "buffer-all", SHORT, false))->chunk_count, 1);
        assert_int_equal(
            call_finish(start_with(&paced, api, "concurrent-500", SHORT, false))->status, 500);
        assert_int_equal(
            call_finish(start_with(&paced, api, "refuses-under-load:n=1", SHORT, false))->status,
            429);
        struct call *silent =
            call_await(start_with(&paced, api, "headers-then-silence", SHORT, false), "");
        struct call *stalled =
            call_await(start_with(&paced, api, "stall-mid-stream", SHORT, false), "data: ");
        assert_true(call_stays_open(silent) && silent->body.length == 0);
        assert_true(call_stays_open(stalled));
    }
    stop_server(&paced);
}

/* Under the sanitizers, this also shows that no mixture leaks or reads what was freed. */
TEST(any_mixture_ends_its_reply_and_spares_the_server)
{
    struct program list = program_run("weir serve --list-faults --list-oddities");
    struct program faults = program_run("weir serve --list-faults");
    struct text_list lines = {0};
    struct text_list skipped = {0};
    struct buffer options = {0};
    text_list_split(&lines, list.out, '\n');
    text_list_split(&skipped, untried, ',');
    for (size_t i = 0; i < lines.count; i++) {
        char *name = text_copy_bytes(lines.items[i], strcspn(lines.items[i], " "));
        if (!text_list_has(&skipped, name)) {
            buffer_printf(&options, " --%s %s:p=15%%",
                          strstr(faults.out, lines.items[i]) != NULL ? "fault" : "oddity", name);
        }
        free(name);
    }
    struct test_server mixed =
        test_server_start(FAST "--quiet --oddity late-headers:p=30%% --oddity flat-error:p=30%% %s "
                               "--fault buffer-blocks:p=30%%,size=99",
                          options.data);
    struct random random = random_stream(1, "mixtures");
    for (int i = 0; i < 600; i++) {
        size_t stimulus = random_next(&random) % COUNT_OF(stimuli);
        char *members = text_format("%s%s", random_unit(&random) < 0.3 ? "'stream':false," : "",
                                    stimuli[stimulus].members);
        call_finish(start_with(&mixed, &apis[random_next(&random) % COUNT_OF(apis)], NULL, members,
                               stimuli[stimulus].with_tools));
        free(members);
        calls_close();
    }
    await_idle(&mixed);
    stop_server(&mixed);
    buffer_free(&options);
    text_list_free(&skipped);
    text_list_free(&lines);
    program_free(&faults);
    program_free(&list);
}

static int start_server(void **state UNUSED)
{
    server = test_server_start(FAST "--quiet --no-prefix-cache --allow-fault-header");
    return 0;
}

static int end_server(void **state UNUSED)
{
    stop_server(&server);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lists_say_where_each_acts),
        cmocka_unit_test(a_fault_of_text_leaves_the_other_rules_whole),
        cmocka_unit_test(each_fault_of_parts_breaks_its_rule),
        cmocka_unit_test(oddities_of_parts_leave_their_mark),
        cmocka_unit_test(faults_of_time_and_load_reach_every_stream),
        cmocka_unit_test(any_mixture_ends_its_reply_and_spares_the_server),
    };
    return cmocka_run_group_tests(tests, start_server, end_server);
}
