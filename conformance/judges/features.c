/* api/: what a server must put together across chunks: stop strings, tool calls and reasoning. */
#include "conformance/judges/comparison.h"
#include "conformance/judges/judges.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <string.h>

char *choose_stop_string(const struct record *model)
{
    const char *text = record_text(model);
    for (size_t index = 1; index + 1 < model->deltas.count; index++) {
        const struct delta *delta = &model->deltas.items[index];
        size_t start = delta[-1].text_end;
        while (start < delta->text_end && isspace((unsigned char)text[start])) {
            start++;
        }
        char *stop = text_copy_bytes(text + start, delta[1].text_end - start);
        if (delta[-1].text_end > 0 && start < delta->text_end &&
            delta[1].text_end > delta->text_end && strstr(text, stop) == text + start &&
            strstr(stop, UTF8_REPLACEMENT) == NULL) {
            return stop;
        }
        free(stop);
    }
    return NULL;
}

/* Returns whether the answer ended just where the stop string begins. */
static bool judge_stopped(struct judgement *judgement, const struct record *record,
                          const char *whole)
{
    const char *stop = record->ask.stop;
    const char *text = record_text(record);
    size_t length = strlen(text);
    size_t before = (size_t)(strstr(whole, stop) - whole);
    if (!record_is_ok(record)) {
        return false;
    }
    if (strstr(text, stop) != NULL) {
        verdict_fail(judgement, record, "the stop string is in the %s",
                     record->ask.stream ? "stream" : "plain reply");
    } else if (length > before && length < before + strlen(stop) && text_starts_with(whole, text)) {
        verdict_fail(judgement, record,
                     "the start of the stop string was sent before the rest was known");
    } else if (length == before && record_hit_cap(record)) {
        verdict_fail(judgement, record, "an answer ended by a stop string finished with '%s'",
                     record->facts->finish_reason);
    } else {
        bool stopped = text_starts_with(whole, text) && length <= before &&
                       length + strspn(whole + length, " \t\r\n") >= before;
        /* The older APIs have one word for a stop string and a natural end. */
        if (stopped && record->history->target->dialect->has_typed_events &&
            !record->facts->ended_at_stop_string) {
            verdict_warn(judgement, record, "an answer ended by a stop string finished with '%s'",
                         record->facts->finish_reason);
        }
        return stopped;
    }
    verdict_quote(judgement, "stop", stop, 0);
    verdict_quote(judgement, "text", text, before);
    return false;
}

/* The answer begins a stop string and does not complete it, so all of it must come. One that does
 * not is asked for again. Returns whether it came. */
static bool judge_near_miss(struct judgement *judgement, const struct record *record,
                            const struct record *model)
{
    const struct record *again = record->next;
    if (again != NULL && text_equal(again->ask.stop, record->ask.stop) &&
        record_difference(model).kind == DIFFERENCE_NONE &&
        record_difference(record).kind == DIFFERENCE_GAP &&
        record_difference(again).kind == DIFFERENCE_GAP) {
        verdict_fail(judgement, record, "text that only began a stop string was never sent");
        observe_difference(judgement, record);
    }
    const char *text = record_text(record);
    return record_is_ok(record) && memmem(text, strlen(text), record->ask.stop,
                                          strlen(record->ask.stop) - strlen(NEVER_WRITTEN)) != NULL;
}

/* False, with a verdict, when no stop string could be tried. */
static bool judge_stop_model(struct judgement *judgement, const struct record *model)
{
    const struct record *first = history_first(model->history, PURPOSE_SUBJECT);
    if (!record_was_served(model)) {
        verdict_inconclusive(judgement, "there was no answer to cut a stop string from: %s",
                             record_describe(model).text);
    } else if (difference_is_structural(record_difference(model).kind)) {
        verdict_inconclusive(judgement,
                             "streams differ from plain answers even with no stop string");
    } else if (first == NULL) {
        verdict_inconclusive(judgement,
                             "the answer has too few events with text to cut a stop string from");
    } else if (record_was_refused(first)) {
        verdict_skip(judgement, "the target refuses stop strings: %s", first->status->cause);
    } else {
        return true;
    }
    return false;
}

void judge_stop(const struct history *history, struct judgement *judgement)
{
    const struct record *model = history_last(history, PURPOSE_CONTROL);
    if (model == NULL || !judge_stop_model(judgement, model)) {
        return;
    }
    bool stopped = false;
    bool released = false;
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_SUBJECT) {
            continue;
        }
        if (text_ends_with(record->ask.stop, NEVER_WRITTEN)) {
            released |= judge_near_miss(judgement, record, model);
        } else {
            stopped |= judge_stopped(judgement, record, record_text(model)) && record->ask.stream;
        }
    }
    if (!stopped) {
        verdict_inconclusive(judgement,
                             "no stream got as far as the stop string with the same text");
    } else if (!released) {
        verdict_inconclusive(judgement,
                             "a stop string was withheld, but no answer came to a near miss");
    }
    verdict_pass(judgement,
                 "a stop string across two events was withheld, and near misses were released");
}

static bool has_whole_arguments(const struct recorded_call *call)
{
    cJSON *arguments =
        json_parse(buffer_text(&call->arguments), call->arguments.length, &(struct error){0});
    bool whole = arguments != NULL || call->arguments.length == 0;
    cJSON_Delete(arguments);
    return whole;
}

/* A model may write arguments that are not JSON, but then it does so in the plain reply too.
 * Returns whether the stream had calls to judge. */
static bool judge_calls(struct judgement *judgement, const struct record *record,
                        const struct record *plain)
{
    const struct choice *choice = &record->choices[0];
    judge_well_formed(judgement, record);
    if (!record_is_ok(record) || record_hit_cap(record)) {
        return false;
    }
    if (choice->tool_count == 0) {
        verdict_warn(judgement, record, "the plain reply calls a tool, but the stream does not");
    }
    for (int32_t index = 0; index < choice->tool_count; index++) {
        const struct recorded_call *call = &choice->tools[index];
        if (call->name.length == 0) {
            verdict_fail(judgement, record, "tool call %d never got a name", index);
            continue;
        }
        if (has_whole_arguments(call)) {
            continue;
        }
        if (has_whole_arguments(plain->choices[0].tools)) {
            verdict_give(judgement, VERDICT_FAIL, SYMPTOM_WRONG_TEXT, record,
                         "the arguments of tool call %d do not join into JSON", index);
        } else {
            verdict_warn(judgement, record,
                         "the arguments of tool call %d are not JSON, nor in the plain reply",
                         index);
        }
        verdict_quote(judgement, "arguments", buffer_text(&call->arguments), 0);
    }
    return choice->tool_count > 0;
}

void judge_tool_calls(const struct history *history, struct judgement *judgement)
{
    const struct record *plain = history_last(history, PURPOSE_CONTROL);
    if (plain == NULL) {
        return;
    }
    bool is_ok = record_is_ok(plain);
    if (plain->choices[0].tool_count == 0) {
        if (is_ok && record_text(plain)[0] == '\0' && record_hit_cap(plain)) {
            verdict_inconclusive(
                judgement, "the model reached its cap before it had called a tool or answered");
        }
        verdict_skip(judgement, "the target called no tool%s%s", is_ok ? "" : ": ",
                     is_ok ? "" : plain->status->cause);
        return;
    }
    int32_t judged = 0;
    FOR_EACH_RECORD (record, history) {
        judged += record->ask.purpose == PURPOSE_SUBJECT && judge_calls(judgement, record, plain);
    }
    if (judged == 0) {
        verdict_inconclusive(judgement, "no stream completed a call within its cap: %s",
                             record_describe(history->last).text);
    }
    verdict_pass(judgement, "calls reassembled in %d stream%s", judged,
                 text_plural((size_t)judged));
}

static bool has_think_tag(const struct record *record)
{
    return strstr(record_text(record), "<think>") != NULL ||
           strstr(record_text(record), "</think>") != NULL;
}

/* A server with no reasoning parser leaves it in the content in both modes, and that is its right.
 */
void judge_reasoning(const struct history *history, struct judgement *judgement)
{
    const struct record *plain = history_last(history, PURPOSE_CONTROL);
    if (plain == NULL) {
        return;
    }
    if (!record_was_served(plain)) {
        verdict_inconclusive(judgement, "no plain answer came to compare with: %s",
                             record_describe(plain).text);
        return;
    }
    const char *reasoning = buffer_text(&plain->choices[0].reasoning);
    reasoning += strspn(reasoning, " \n");
    if (reasoning[0] == '\0') {
        verdict_skip(judgement,
                     has_think_tag(plain)
                         ? "the target leaves reasoning in the content, in plain replies too"
                         : "the target gave no reasoning");
        return;
    }
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_SUBJECT) {
            continue;
        }
        judge_well_formed(judgement, record);
        bool lacks = record->choices[0].reasoning.length == 0;
        bool moved = (lacks && strstr(record_text(record), reasoning) != NULL) ||
                     (has_think_tag(record) && !has_think_tag(plain));
        if (record_is_ok(record) && moved) {
            verdict_fail(judgement, record,
                         "the stream has in its content what the plain reply gives as reasoning");
            verdict_quote(judgement, "plain reasoning", reasoning, 0);
            verdict_quote(judgement, "streamed content", record_text(record), 0);
        } else if (record_is_ok(record) && lacks) {
            verdict_warn(judgement, record,
                         "the plain reply has reasoning, but the stream has none");
        }
    }
    int32_t served = history_served(history, PURPOSE_SUBJECT);
    if (served == 0) {
        verdict_inconclusive(judgement, "no stream came to compare: %s",
                             record_describe(history->last).text);
    }
    verdict_pass(judgement, "reasoning came apart from the content in %d streams", served);
}
