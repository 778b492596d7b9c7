#include "conformance/judges/history.h"
#include "lib/base/http_status.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

void record_append_trimmed(struct buffer *out, const char *text)
{
    while (isspace((unsigned char)*text)) {
        text++;
    }
    size_t length = strlen(text);
    size_t mark = strlen(UTF8_REPLACEMENT);
    while (length > 0) {
        if (isspace((unsigned char)text[length - 1])) {
            length--;
        } else if (length >= mark && memcmp(text + length - mark, UTF8_REPLACEMENT, mark) == 0) {
            length -= mark;
        } else {
            break;
        }
    }
    buffer_append(out, text, length);
}

char *record_make_answer(const struct record *record)
{
    char *prompt = ask_prompt(&record->ask);
    const char *text = record_text(record);
    if (record->history->target->dialect->may_echo && text_starts_with(text, prompt)) {
        text += strlen(prompt);
    }
    struct buffer answer = {0};
    record_append_trimmed(&answer, buffer_text(&record->choices[0].reasoning));
    record_append_trimmed(&answer, text);
    free(prompt);
    return buffer_take(&answer);
}

void record_destroy(struct record *record)
{
    for (size_t index = 0; index < MAX_RECORDED_CHOICES; index++) {
        struct choice *choice = &record->choices[index];
        for (int32_t tool = 0; tool < choice->tool_count; tool++) {
            buffer_free(&choice->tools[tool].id);
            buffer_free(&choice->tools[tool].name);
            buffer_free(&choice->tools[tool].arguments);
        }
        for (size_t token = 0; token < choice->tokens.count; token++) {
            free(choice->tokens.items[token].text);
        }
        free(choice->tokens.items);
        buffer_free(&choice->text);
        buffer_free(&choice->reasoning);
        free(choice->vector.items);
    }
    free((char *)record->ask.label);
    free((char *)record->ask.prompt);
    free((char *)record->ask.stop);
    buffer_free(&record->wire);
    free(record->deltas.items);
    free(record->model);
    free(record->stray_id);
    free(record->answer);
    score_destroy(record->score);
    free(record->upstream);
    free(record->body);
    free(record->url);
    free(record);
}

bool record_is_ok(const struct record *record)
{
    return record->ended && record->status->outcome == OUTCOME_OK;
}

bool record_hung(const struct record *record)
{
    return record->status->outcome == OUTCOME_HANG;
}

bool record_was_served(const struct record *record)
{
    return record_is_ok(record) && record->facts->content_chunks > 0;
}

bool record_is_empty(const struct record *record)
{
    return record_is_ok(record) && record->account.empty;
}

bool record_proves_life(const struct record *record)
{
    return record_is_ok(record) && !record->account.empty && !record->had_company;
}

bool record_was_refused(const struct record *record)
{
    return record->status->outcome == OUTCOME_HTTP_ERROR && record->status->http_status / 100 == 4;
}

bool record_blames_request(const struct record *record)
{
    return record_was_refused(record) || record->facts->error_blames_request;
}

bool record_was_rejected(const struct record *record)
{
    return record->status->outcome == OUTCOME_REJECTED;
}

bool record_finds_no_service(const struct record *record)
{
    return record->status->http_status == HTTP_STATUS_UNAVAILABLE && record->ask.dialect != NULL;
}

static bool is_json(const struct buffer *text)
{
    cJSON *tree = json_parse(buffer_text(text), text->length, &(struct error){0});
    bool parsed = tree != NULL;
    cJSON_Delete(tree);
    return parsed;
}

bool record_has_readable_error(const struct record *record)
{
    const struct call_status *status = record->status;
    return status->outcome == OUTCOME_STREAM_ERROR ||
           (status->outcome == OUTCOME_HTTP_ERROR && is_json(&status->body));
}

bool record_hit_cap(const struct record *record)
{
    return record->facts->finish == FINISH_LENGTH;
}

bool choice_may_be_cut(const struct choice *choice)
{
    return choice->finish == FINISH_LENGTH || choice->finish == FINISH_OTHER;
}

bool record_has_true_usage(const struct record *record)
{
    return record->facts->usage.output > 0 &&
           record_finding(record, FINDING_WRONG_USAGE_SUM) == NULL;
}

const struct reply_finding *record_finding(const struct record *record, enum finding finding)
{
    for (size_t index = 0; index < record->facts->findings.count; index++) {
        if (record->facts->findings.items[index].finding == finding) {
            return &record->facts->findings.items[index];
        }
    }
    return NULL;
}

const struct reply_finding *record_first_failure(const struct record *record)
{
    for (size_t index = 0; index < record->facts->findings.count; index++) {
        const struct reply_finding *finding = &record->facts->findings.items[index];
        const struct finding_rule *rule = &finding_rules[finding->finding];
        if (rule->grade == FINDING_FAILS && !rule->spares_answer) {
            return finding;
        }
    }
    return NULL;
}

cJSON *call_read_arguments(const struct recorded_call *call)
{
    return dialect_json(call->arguments.length > 0 ? call->arguments.data : "{}");
}

double choice_cosine(const struct choice *left, const struct choice *right)
{
    double product = 0;
    double squares[2] = {0};
    for (size_t at = 0; at < left->vector.count && left->vector.count == right->vector.count;
         at++) {
        product += (double)left->vector.items[at] * right->vector.items[at];
        squares[0] += (double)left->vector.items[at] * left->vector.items[at];
        squares[1] += (double)right->vector.items[at] * right->vector.items[at];
    }
    return squares[0] * squares[1] > 0 ? product / sqrt(squares[0] * squares[1]) : 0;
}

int32_t record_choices(const struct record *record)
{
    return MIN(record->choices_seen, MAX_RECORDED_CHOICES);
}

const char *record_text(const struct record *record)
{
    return buffer_text(&record->choices[0].text);
}

int64_t record_duration_ns(const struct record *record)
{
    return record->status->ended_ns - record->status->started_ns;
}

static int32_t count_words(const char *text)
{
    int32_t words = 0;
    for (size_t at = 0; text[at] != '\0'; at++) {
        words +=
            !isspace((unsigned char)text[at]) && (at == 0 || isspace((unsigned char)text[at - 1]));
    }
    return words;
}

int32_t record_words(const struct record *record)
{
    return count_words(record_text(record)) +
           count_words(buffer_text(&record->choices[0].reasoning));
}

int32_t record_tokens(const struct record *record)
{
    const struct usage *usage = &record->facts->usage;
    bool hides_reasoning =
        record->facts->tokens.reasoning.events == 0 && usage->reasoning <= usage->output;
    int64_t hidden = hides_reasoning ? MAX(usage->reasoning, 0) : 0;
    if (record_has_true_usage(record) && !record->account.unconfirmed) {
        return (int32_t)MIN((usage->output - hidden) / MAX(record->choice_count, 1), INT32_MAX);
    }
    return MAX((int32_t)record->deltas.count, record_words(record));
}

int64_t record_most_tokens(const struct record *record)
{
    /* A token has a byte at the least. Answers that are left to end seldom go on longer than this.
     */
    enum {
        USUAL_LONGEST_ANSWER = 4096
    };
    int64_t answer = record->cap > 0
                         ? MIN(record->cap, MAX(record->ask.tokens, USUAL_LONGEST_ANSWER))
                         : USUAL_LONGEST_ANSWER;
    return (int64_t)strlen(record->body) + answer * MAX(record->choice_count, 1);
}

static void describe_hang(struct buffer *out, const struct record *record)
{
    const struct call_status *status = record->status;
    int64_t last_ns =
        MAX(MAX(status->started_ns, status->headers_ns), record->facts->last_progress_ns);
    if (status->headers_ns == 0) {
        buffer_append_text(out, "got no response");
    } else if (record->facts->finished || record->facts->done) {
        buffer_append_text(out, "got its last event, but the body stayed open");
    } else if (record->deltas.count == 0) {
        buffer_printf(out, "got HTTP %d, then no token", status->http_status);
    } else {
        buffer_printf(out, "got %zu token%s, then no more", record->deltas.count,
                      text_plural(record->deltas.count));
    }
    buffer_printf(out, " for %s", units_duration(status->ended_ns - last_ns).text);
}

struct description record_describe(const struct record *record)
{
    const struct call_status *status = record->status;
    struct buffer text = {0};
    buffer_printf(&text, "#%d ", record->number);
    if (!record->ended) {
        buffer_append_text(&text, "is still open");
    } else if (status->outcome == OUTCOME_OK) {
        buffer_printf(&text, "finished in %s%s", units_duration(record_duration_ns(record)).text,
                      record_was_served(record) ? "" : ", with no content");
    } else if (status->outcome == OUTCOME_CANCELLED) {
        buffer_append_text(&text, "was dropped on purpose");
    } else if (status->outcome == OUTCOME_HANG) {
        describe_hang(&text, record);
    } else {
        buffer_printf(&text, "ended as %s: %s", outcome_name(status->outcome), status->cause);
    }
    struct description description;
    size_t length = utf8_whole_prefix(text.data, MIN(text.length, sizeof description.text - 1));
    snprintf(description.text, sizeof description.text, "%.*s", (int)length, text.data);
    buffer_free(&text);
    return description;
}
