/* api/: what a server must put together across chunks: stop strings, tool calls and reasoning. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/reference.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#include <ctype.h>
#include <string.h>

#define REPEATS_NS (8 * NS_PER_S)
#define TOOLS_NS (3 * NS_PER_S)
#define NEVER_WRITTEN "~#~" /* ends a stop string that the answer only begins */

enum {
    TOOL_LEAST_TOKENS = 64,
    TOOL_MOST_TOKENS = 256,
};

#define TOOL(name)                                          \
    "{\"type\":\"function\",\"function\":{\"name\":\"" name \
    "\",\"parameters\":{\"type\":\"object\","               \
    "\"properties\":{\"city\":{\"type\":\"string\"}},\"required\":[\"city\"]}}}"
#define TOOLS "\"tools\":[" TOOL("get_weather") "," TOOL("get_time") "]"

/* Streams of `ask`, as many at once as are affordable, all ended. */
static struct batch stream_many(struct check_context *check, struct ask ask)
{
    ask.stream = true;
    ask.first_use = false;
    struct batch batch =
        batch_start(check, ask, load_affordable(check, ask, REPEATS_NS, AMPLE_REQUESTS));
    wait_for_all(check);
    return batch;
}

static char *stop_member(const char *stop)
{
    struct buffer members = {0};
    buffer_append_text(&members, "{\"stop\":[");
    json_write_string(&members, stop, strlen(stop));
    buffer_append_text(&members, "]}");
    return buffer_take(&members);
}

/* The text of two neighbouring events, at its first place in the answer and not at the start. The
 * caller frees it. */
static char *choose_stop(const struct probe *model)
{
    const char *text = probe_text(model);
    for (size_t index = 1; index + 1 < model->pieces.count; index++) {
        const struct piece *piece = &model->pieces.items[index];
        size_t start = piece[-1].text_end;
        while (start < piece->text_end && isspace((unsigned char)text[start])) {
            start++;
        }
        char *stop = text_copy_bytes(text + start, piece[1].text_end - start);
        if (piece[-1].text_end > 0 && start < piece->text_end &&
            piece[1].text_end > piece->text_end && strstr(text, stop) == text + start &&
            strstr(stop, "\xEF\xBF\xBD") == NULL) {
            return stop;
        }
        free(stop);
    }
    return NULL;
}

/* Returns whether the answer ended just where the stop string begins. */
static bool judge_stopped(struct check_context *check, const struct probe *probe,
                          const struct probe *model, const char *stop)
{
    const char *text = probe_text(probe);
    size_t before = (size_t)(strstr(probe_text(model), stop) - probe_text(model));
    if (!probe_is_ok(probe)) {
        return false;
    }
    if (strstr(text, stop) != NULL) {
        check_fail(check, probe, "the stop string is in the %s",
                   probe->ask.stream ? "stream" : "plain reply");
    } else if (strlen(text) > before && strlen(text) < before + strlen(stop) &&
               text_starts_with(probe_text(model), text)) {
        check_fail(check, probe, "the start of the stop string was sent before the rest was known");
    } else if (strlen(text) == before && text_equal(probe->facts->finish_reason, "length")) {
        check_fail(check, probe, "an answer ended by a stop string finished with 'length'");
    } else {
        size_t length = strlen(text);
        return text_starts_with(probe_text(model), text) && length <= before &&
               length + strspn(probe_text(model) + length, " \t\r\n") >= before;
    }
    check_quote(check, "stop", stop, 0);
    check_quote(check, "text", text, before);
    return false;
}

/* False when the target refuses stop strings. */
static bool stop_is_withheld(struct check_context *check, const struct probe *model,
                             const char *stop)
{
    char *members = stop_member(stop);
    struct ask ask = model->ask;
    ask.stream = false;
    ask.members = members;
    ask.special = true;
    const struct probe *plain = probe_run(check, ask);
    judge_stopped(check, plain, model, stop);
    if (probe_was_refused(plain)) {
        check_skip(check, "the target refuses stop strings: %s", plain->status->cause);
    } else {
        struct batch batch = stream_many(check, ask);
        bool stopped = false;
        for (size_t index = 0; index < batch.count; index++) {
            stopped |= judge_stopped(check, batch_at(&batch, index), model, stop);
        }
        if (!stopped) {
            check_unsure(check, "no stream got as far as the stop string with the same text");
        }
    }
    free(members);
    return !probe_was_refused(plain);
}

/* The answer begins a stop string and does not complete it, so all of it must come. Returns
 * whether it did. */
static bool near_miss_is_released(struct check_context *check, const struct probe *model,
                                  const char *beginning)
{
    char *stop = text_format("%s" NEVER_WRITTEN, beginning);
    char *members = stop_member(stop);
    struct reference whole = reference_make(check, model->ask);
    struct ask ask = model->ask;
    ask.members = members;
    ask.special = true;
    const struct probe *probe = probe_run(check, ask);
    if (reference_compare(&whole, model).kind == DIFFERENCE_NONE &&
        reference_compare(&whole, probe).kind == DIFFERENCE_GAP &&
        reference_compare(&whole, probe_run(check, ask)).kind == DIFFERENCE_GAP) {
        check_fail(check, probe, "text that only began a stop string was never sent");
        reference_observe(check, &whole, probe);
    }
    reference_free(&whole);
    free(members);
    free(stop);
    return probe_is_ok(probe) && strstr(probe_text(probe), beginning) != NULL;
}

static void stop_strings_work(struct check_context *check)
{
    const struct probe *model = probe_run(check, short_answer(check, 0, true));
    if (!probe_was_served(model)) {
        check_unsure(check, "there was no answer to cut a stop string from: %s",
                     probe_story(model).text);
        return;
    }
    if (run_has_failed(check->run, "order/") &&
        reference_compare(reference_for(check, SAMPLING_GREEDY, 0), model).kind !=
            DIFFERENCE_NONE) {
        check_unsure(check, "streams differ from plain answers even with no stop string");
        return;
    }
    char *stop = choose_stop(model);
    if (stop == NULL) {
        check_unsure(check, "the answer has too few events with text to cut a stop string from");
        return;
    }
    if (stop_is_withheld(check, model, stop) && check_goes_on(check)) {
        bool released = near_miss_is_released(check, model, stop);
        const struct piece *last = &model->pieces.items[model->pieces.count - 1];
        released |= near_miss_is_released(check, model, probe_text(model) + last[-1].text_end);
        if (!released) {
            check_unsure(check, "a stop string was withheld, but no answer came to a near miss");
        }
    }
    check_pass(check,
               "a stop string across two events was withheld, and near misses were released");
    free(stop);
}

static bool has_whole_arguments(const struct tool_call *tool)
{
    struct error error;
    cJSON *arguments = json_parse(buffer_text(&tool->arguments), tool->arguments.length, &error);
    bool whole = arguments != NULL || tool->arguments.length == 0;
    cJSON_Delete(arguments);
    return whole;
}

/* A model may write arguments that are not JSON, but then it does so in the plain reply too.
 * Returns whether the stream had calls to judge. */
static bool judge_tool_calls(struct check_context *check, const struct probe *probe,
                             const struct probe *plain)
{
    const struct choice *choice = &probe->choices[0];
    expect_no_findings(check, probe,
                       FINDING_BIT(FINDING_BAD_TOOL_INDEX) | FINDING_BIT(FINDING_BAD_SHAPE));
    if (!probe_is_ok(probe) || text_equal(probe->facts->finish_reason, "length")) {
        return false;
    }
    if (choice->tool_count == 0) {
        check_warn(check, probe, "the plain reply calls a tool, but the stream does not");
    }
    for (int32_t index = 0; index < choice->tool_count; index++) {
        const struct tool_call *tool = &choice->tools[index];
        if (tool->name.length == 0) {
            check_fail(check, probe, "tool call %d never got a name", index);
        } else if (!has_whole_arguments(tool) && has_whole_arguments(plain->choices[0].tools)) {
            check_fail(check, probe, "the arguments of tool call %d do not join into JSON", index);
            check_quote(check, "arguments", buffer_text(&tool->arguments), 0);
        } else if (!has_whole_arguments(tool)) {
            check_warn(check, probe,
                       "the arguments of tool call %d are not JSON, nor in the plain reply", index);
            check_quote(check, "arguments", buffer_text(&tool->arguments), 0);
        }
    }
    return choice->tool_count > 0;
}

static void tool_calls_reassemble(struct check_context *check)
{
    struct ask ask = {
        .tokens = ask_tokens_in(check->run, TOOLS_NS, TOOL_LEAST_TOKENS, TOOL_MOST_TOKENS),
        .prompt = "Call get_weather for Paris and get_time for Tokyo.",
        .members = "{\"tool_choice\":\"required\"," TOOLS "}",
        .first_use = true,
        .allowance_ns = (int64_t)sizeof TOOLS * check->run->baseline.token_ns,
        .special = true,
    };
    const struct probe *plain = probe_run(check, ask);
    if (probe_was_refused(plain)) {
        ask.members = "{" TOOLS "}";
        plain = probe_run(check, ask);
    }
    if (plain->choices[0].tool_count == 0 && probe_is_ok(plain) && probe_text(plain)[0] == '\0' &&
        text_equal(plain->facts->finish_reason, "length")) {
        check_unsure(check, "the model reached its cap before it had called a tool or answered");
        return;
    }
    if (plain->choices[0].tool_count == 0) {
        check_skip(check, "the target called no tool%s%s", probe_is_ok(plain) ? "" : ": ",
                   probe_is_ok(plain) ? "" : plain->status->cause);
        return;
    }
    ask.tokens = MIN(ask.tokens, MAX(2 * probe_tokens(plain), TOOL_LEAST_TOKENS));
    struct batch batch = stream_many(check, ask);
    int32_t judged = 0;
    for (size_t index = 0; index < batch.count; index++) {
        judged += judge_tool_calls(check, batch_at(&batch, index), plain);
    }
    if (judged == 0) {
        check_unsure(check, "no stream completed a call within its cap: %s",
                     probe_story(batch_at(&batch, 0)).text);
    }
    check_pass(check, "calls reassembled in %d stream%s", judged, text_plural((size_t)judged));
}

/* A server with no reasoning parser leaves it in the content in both modes, and that is its right.
 */
static void reasoning_stays_apart(struct check_context *check)
{
    struct ask ask = short_answer(check, 0, false);
    ask.tokens *= 2;
    ask.members = "{\"chat_template_kwargs\":{\"enable_thinking\":true}}";
    ask.special = true;
    const struct probe *plain = probe_run(check, ask);
    if (probe_was_refused(plain)) {
        ask.members = NULL;
        plain = probe_run(check, ask);
    }
    if (!probe_was_served(plain)) {
        check_unsure(check, "no plain answer came to compare with: %s", probe_story(plain).text);
        return;
    }
    const char *reasoning = buffer_text(&plain->choices[0].reasoning);
    reasoning += strspn(reasoning, " \n");
    bool has_tags = strstr(probe_text(plain), "<think>") != NULL;
    if (reasoning[0] == '\0') {
        check_skip(check, has_tags
                              ? "the target leaves reasoning in the content, in plain replies too"
                              : "the target gave no reasoning");
        return;
    }
    struct batch batch = stream_many(check, ask);
    for (size_t index = 0; index < batch.count; index++) {
        const struct probe *probe = batch_at(&batch, index);
        const char *text = probe_text(probe);
        bool tagged =
            !has_tags && (strstr(text, "<think>") != NULL || strstr(text, "</think>") != NULL);
        bool moved = probe->choices[0].reasoning.length == 0 && strstr(text, reasoning) != NULL;
        if (probe_is_ok(probe) && (tagged || moved)) {
            check_fail(check, probe,
                       "the stream has in its content what the plain reply gives as reasoning");
            check_quote(check, "plain reasoning", reasoning, 0);
            check_quote(check, "streamed content", text, 0);
        } else if (probe_is_ok(probe) && probe->choices[0].reasoning.length == 0) {
            check_warn(check, probe, "the plain reply has reasoning, but the stream has none");
        }
    }
    int32_t served = batch_served(&batch);
    if (served == 0) {
        check_unsure(check, "no stream came to compare: %s", probe_story(batch_at(&batch, 0)).text);
    }
    check_pass(check, "reasoning came apart from the content in %d streams", served);
}

const struct check feature_checks[] = {
    {.id = "api/stop",
     .expected = "a stop string across chunks is withheld, and a near miss is released",
     .usually = "text is sent before it is known not to begin a stop string, held text is not "
                "flushed at the end, or `stop` is not applied",
     .fails_on = "leak-stop",
     .needs = NEEDS_OPENAI | NEEDS_STREAMS,
     .perform = stop_strings_work},
    {.id = "api/tool-calls",
     .expected = "tool-call deltas reassemble into whole calls",
     .usually = "every call is sent with index 0, or the parser drops a piece of the arguments",
     .fails_on = "tool-index-zero",
     .needs = NEEDS_CHAT | NEEDS_STREAMS | NEEDS_PLAIN,
     .perform = tool_calls_reassemble},
    {.id = "api/reasoning",
     .expected = "reasoning is kept apart from the content in a stream, as in a plain reply",
     .usually = "the reasoning parser is only applied to whole replies",
     .fails_on = "reasoning-in-content",
     .needs = NEEDS_CHAT | NEEDS_STREAMS | NEEDS_PLAIN,
     .perform = reasoning_stays_apart},
    {0},
};
