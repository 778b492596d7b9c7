#include "lib/client/reply/validator.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "lib/client/reply/error_body.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum {
    /* Far above any real reply: they only bound the memory that a wrong index can take. */
    MAX_CHOICES = 65536,
    MAX_TOOL_CALLS = 4096,
    EXCERPT_BYTES = 400,
    /* A gateway may split a token into characters, and some servers do not count reasoning against
     * the cap, so a stream is a runaway only far beyond it. */
    RUNAWAY_CHUNKS_PER_TOKEN = 8,
    RUNAWAY_SLACK_CHUNKS = 256,
    /* Twice the longest answer that hosted models allow. */
    RUNAWAY_UNCAPPED_CHUNKS = 256 * 1024,
    /* The longest tokens of real vocabularies, and room for reasoning or an inline image. */
    RUNAWAY_BYTES_PER_TOKEN = 256,
    RUNAWAY_SLACK_BYTES = 8 * 1024 * 1024,
};

static uint64_t hash_text(const char *text)
{
    return text != NULL && text[0] != '\0' ? XXH3_64bits(text, strlen(text)) : 0;
}

const struct reply_finding *validator_finding(const struct validator *validator,
                                              enum finding finding)
{
    for (size_t i = 0; i < validator->facts.findings.count; i++) {
        if (validator->facts.findings.items[i].finding == finding) {
            return &validator->facts.findings.items[i];
        }
    }
    return NULL;
}

PRINTF_LIKE(3, 0)
static void record_breach(struct validator *validator, enum finding finding, const char *format,
                          va_list arguments)
{
    if (validator_finding(validator, finding) != NULL) {
        return;
    }
    struct buffer observed = {0};
    buffer_vprintf(&observed, format, arguments);
    char *excerpt = NULL;
    if (validator->raw != NULL) {
        size_t length = validator->raw_length;
        if (length > EXCERPT_BYTES) {
            length = utf8_whole_prefix(validator->raw, EXCERPT_BYTES);
        }
        excerpt = text_copy_bytes(validator->raw, length);
    }
    *ARRAY_ADD(&validator->facts.findings) = (struct reply_finding){
        finding, MAX(validator->facts.chunks - 1, 0), buffer_take(&observed), excerpt};
}

void validator_breach(struct validator *validator, enum finding finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record_breach(validator, finding, format, arguments);
    va_end(arguments);
}

void validator_breach_order(struct validator *validator, enum finding finding, const char *format,
                            ...)
{
    if (!validator->lost_chunk && validator_finding(validator, FINDING_BAD_NUMBERING) == NULL &&
        validator_finding(validator, FINDING_ERROR_EVENT) == NULL) {
        va_list arguments;
        va_start(arguments, format);
        record_breach(validator, finding, format, arguments);
        va_end(arguments);
    }
}

const char *validator_event_type(struct validator *validator, const char *name,
                                 const cJSON *payload)
{
    const char *type = validator_needed_text(validator, payload, "type");
    if (text_equal(type, "error")) {
        validator_take_error(validator, validator->raw, validator->raw_length);
        return NULL;
    }
    if (type != NULL && !text_equal(name, type)) {
        validator_breach(validator, FINDING_WRONG_EVENT_NAME, "a %.60s event %s%.60s", type,
                         name[0] != '\0' ? "is named " : "has no name", name);
    }
    return type;
}

/* An answer may end by itself with the last token that its cap allows, but that token has no text.
 * So only a full count of tokens, each in an event of its own, proves that it was cut. */
void validator_judge_cap_ending(struct validator *validator, int64_t cap)
{
    const struct reply_facts *facts = &validator->facts;
    if (facts->finish == FINISH_STOP && validator->expectation.stream && cap > 0 &&
        facts->usage.output == cap && facts->tokens.all.events == cap &&
        !validator->expectation.demands.has_stop_strings) {
        validator_breach(validator, FINDING_WRONG_CAP_ENDING,
                         "an answer cut at its cap of %" PRId64 " ends with '%s', not '%s'", cap,
                         facts->finish_reason, facts->dialect->cap_ending);
    }
}

const char *validator_needed_text(struct validator *validator, const cJSON *object, const char *key)
{
    const char *text = json_get_text(object, key);
    if (text == NULL) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`%s` is missing, or is not a string", key);
    }
    return text;
}

const char *validator_text_member(struct validator *validator, const cJSON *object, const char *key)
{
    const cJSON *member = json_get(object, key);
    if (member != NULL && !cJSON_IsString(member)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`%s` is not a string", key);
    }
    return cJSON_GetStringValue(member);
}

int64_t validator_count_member(struct validator *validator, const cJSON *object, const char *key)
{
    const cJSON *member = json_get(object, key);
    int64_t count = -1;
    if (member != NULL && (!json_integer(member, &count) || count < 0 || count > INT32_MAX)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`%s` is not a count of tokens", key);
        return -1;
    }
    return count;
}

int64_t validator_usage_detail(struct validator *validator, const cJSON *usage, const char *within,
                               const char *key)
{
    int64_t beside = json_get_integer(usage, key, -1);
    int64_t count = validator_count_member(validator, json_get(usage, within), key);
    return count <= 0 && beside > 0 && beside <= INT32_MAX ? beside : count;
}

void validator_judge_envelope(struct validator *validator, const cJSON *object, const char *key,
                              const char *kind)
{
    const char *id = json_get_text(object, "id");
    if (id == NULL || id[0] == '\0') {
        validator_breach(validator, FINDING_UNSTEADY_ID, "the id is missing or empty");
    } else if (validator->facts.id == NULL) {
        validator->facts.id = text_copy(id);
    } else if (!text_equal(id, validator->facts.id)) {
        validator_breach(validator, FINDING_UNSTEADY_ID, "the id changed from '%.60s' to '%.60s'",
                         validator->facts.id, id);
    }
    const char *given = json_get_text(object, key);
    if (!text_equal(given, kind)) {
        validator_breach(validator, FINDING_WRONG_OBJECT, "`%s` is '%.60s', not '%s'", key,
                         given != NULL ? given : "", kind);
    }
}

void validator_judge_role(struct validator *validator, const cJSON *message, int32_t index)
{
    const char *role = validator_text_member(validator, message, "role");
    if (role != NULL && role[0] != '\0' && !text_equal(role, "assistant")) {
        validator_breach(validator, FINDING_WRONG_ROLE, "choice %d has the role '%.40s'", index,
                         role);
    }
}

int32_t validator_index_member(const cJSON *object, const char *key, int32_t fallback)
{
    const cJSON *member = json_get(object, key);
    int64_t index = fallback;
    if (member != NULL && (!json_integer(member, &index) || index < 0 || index > INT32_MAX)) {
        return -1;
    }
    return (int32_t)index;
}

static size_t expected_choices(const struct validator *validator)
{
    return MAX((size_t)validator->expectation.choices, MAX(validator->choices.count, 1));
}

static struct choice_state *find_choice(struct validator *validator, int32_t index)
{
    int32_t asked = validator->expectation.choices;
    if (index < 0) {
        validator_breach(validator, FINDING_BAD_CHOICE_INDEX, "an index is not a count from 0");
        return NULL;
    }
    if (index >= (asked > 0 ? asked : MAX_CHOICES)) {
        validator_breach(validator, FINDING_BAD_CHOICE_INDEX, "index %d, where %d is the highest",
                         index, (asked > 0 ? asked : MAX_CHOICES) - 1);
        return NULL;
    }
    while (validator->choices.count <= (size_t)index) {
        *ARRAY_ADD(&validator->choices) = (struct choice_state){0};
    }
    validator->choices.items[index].seen = true;
    return &validator->choices.items[index];
}

static void finish_choice(struct validator *validator, struct choice_state *choice)
{
    choice->finished = true;
    validator->finished_choices++;
    validator->facts.last_progress_ns = validator->time_ns;
}

static bool has_chat_calls(const struct validator *validator)
{
    return validator->facts.dialect != NULL && !validator->facts.dialect->has_typed_events;
}

static void demand_arguments(struct validator *validator, const struct choice_state *choice)
{
    for (size_t i = 0; i < choice->calls.count && has_chat_calls(validator); i++) {
        if (!choice->calls.items[i].has_arguments) {
            validator_breach(validator, FINDING_NO_ARGUMENTS,
                             "the arguments of tool call %zu are an empty string", i);
        }
    }
}

static void take_finish(struct validator *validator, struct choice_state *choice,
                        const struct reply_event *event)
{
    if (!choice->finished) {
        if (validator->finished_choices == 0) {
            validator->facts.finish = event->finish;
            snprintf(validator->facts.finish_reason, sizeof validator->facts.finish_reason, "%s",
                     event->text);
        }
        choice->finish_hash = hash_text(event->text);
        validator->facts.tokens.stops += event->finish != FINISH_LENGTH;
        if (event->finish == FINISH_TOOL_CALLS) {
            demand_arguments(validator, choice);
        }
        finish_choice(validator, choice);
    } else if (!validator->expectation.stream) {
        validator_breach(validator, FINDING_BAD_CHOICE_INDEX, "two choices have index %d",
                         event->index);
    } else if (choice->finish_hash != hash_text(event->text)) {
        validator_breach(validator, FINDING_FINISH_CHANGED,
                         "choice %d finished a second time, with '%.40s'", event->index,
                         event->text);
    }
}

/* In chat, clients join the strings of a call's deltas, whichever member they are in. */
static void continue_call(struct validator *validator, struct call_state *call,
                          const struct reply_event *event)
{
    bool named = hash_text(event->tool_name) != 0;
    uint64_t id_hash = hash_text(event->tool_id);
    bool has_second_id = id_hash != 0 && call->id_hash != 0;
    if (named && has_second_id && id_hash != call->id_hash) {
        validator_breach(validator, FINDING_BAD_TOOL_INDEX, "two tool calls have index %d",
                         event->tool_index);
    } else if (has_chat_calls(validator) && (has_second_id || (named && call->has_name))) {
        validator_breach(validator, FINDING_CALL_REPEATS, "a later delta of tool call %d has %s",
                         event->tool_index,
                         !has_second_id             ? "a name too"
                         : id_hash == call->id_hash ? "its id again"
                                                    : "another id");
    }
    call->has_name |= named;
    call->has_arguments |= event->length > 0;
}

/* A call that comes without an index is a new one if it has a name. */
static void take_tool(struct validator *validator, struct choice_state *choice,
                      struct reply_event *event)
{
    int32_t count = (int32_t)choice->calls.count;
    bool named = hash_text(event->tool_name) != 0;
    if (event->tool_index == TOOL_INDEX_ABSENT) {
        event->tool_index = named ? count : count - 1;
    }
    if (event->tool_index < 0 || event->tool_index > count || count >= MAX_TOOL_CALLS) {
        validator_breach(validator, FINDING_BAD_TOOL_INDEX,
                         "a tool call has index %d, where the next new one is %d",
                         event->tool_index, count);
    } else if (event->tool_index == count) {
        *ARRAY_ADD(&choice->calls) =
            (struct call_state){hash_text(event->tool_id), named, event->length > 0};
        validator->facts.tokens.tool_calls++;
    } else {
        continue_call(validator, &choice->calls.items[event->tool_index], event);
    }
}

static void take_content(struct validator *validator, struct choice_state *choice,
                         struct reply_event *event)
{
    if (choice->finished && (event->kind == EVENT_EMBEDDING || !validator->expectation.stream)) {
        validator_breach(validator, FINDING_BAD_CHOICE_INDEX, "index %d came twice", event->index);
    } else if (choice->finished) {
        validator_breach(validator, FINDING_TEXT_AFTER_FINISH,
                         "choice %d got more text after its finish reason", event->index);
    } else if (event->kind == EVENT_EMBEDDING) {
        finish_choice(validator, choice);
    }
    if (event->kind == EVENT_TOOL) {
        take_tool(validator, choice, event);
    }
    if (event->length > 0 || hash_text(event->tool_name) != 0) {
        validator->facts.content_bytes += (int64_t)event->length;
        validator->chunk_has_answer |= event->kind != EVENT_REASONING;
        validator->facts.content_chunks += !validator->chunk_has_content;
        validator->chunk_has_content = true;
        if (validator->facts.first_content_ns == 0) {
            validator->facts.first_content_ns = validator->time_ns;
        }
        validator->facts.last_content_ns = validator->time_ns;
        if (event->kind != EVENT_REASONING || !validator->facts.overran) {
            validator->facts.last_progress_ns = validator->time_ns;
        }
        if (event->kind != EVENT_EMBEDDING) {
            size_t name_length = event->tool_name != NULL ? strlen(event->tool_name) : 0;
            tokens_observe(&validator->facts.tokens, &choice->pace, event,
                           (int64_t)(event->length + name_length));
        }
    }
}

static void take_usage(struct validator *validator, const struct reply_event *event)
{
    validator->facts.usage = event->usage;
    validator->facts.has_usage = true;
    validator->chunk_has_usage = true;
    const struct choice_state *choice = validator->choices.items;
    if (validator->choices.count == 1 && validator->chunk_has_content &&
        !choice->pace.past_opening) {
        validator->facts.tokens.opening_usage = event->usage.output;
    }
}

void validator_take(struct validator *validator, struct reply_event *event)
{
    event->time_ns = validator->time_ns;
    event->chunk = MAX(validator->facts.chunks - 1, 0);
    event->payload = validator->payload;
    if (event->kind == EVENT_USAGE) {
        take_usage(validator, event);
    } else if (event->kind == EVENT_ERROR) {
        validator_breach(validator, FINDING_ERROR_EVENT, "an error inside HTTP 200: %s",
                         event->text);
    } else {
        struct choice_state *choice = find_choice(validator, event->index);
        if (choice == NULL) {
            return;
        }
        if (event->kind == EVENT_FINISH) {
            take_finish(validator, choice, event);
        } else {
            take_content(validator, choice, event);
        }
        fulfilment_observe(&choice->work, &validator->expectation.demands, event);
        validator->facts.finished = validator->finished_choices == expected_choices(validator);
    }
    if (validator->listener != NULL) {
        validator->listener(validator->context, event);
    }
}

void validator_take_text(struct validator *validator, enum reply_event_kind kind, int32_t index,
                         const char *text, const cJSON *source)
{
    if (text != NULL && text[0] != '\0') {
        struct reply_event event = {
            .kind = kind, .index = index, .text = text, .length = strlen(text), .source = source};
        validator_take(validator, &event);
    }
}

void validator_take_offsets(struct validator *validator, int32_t index, const cJSON *offsets)
{
    struct choice_state *choice = offsets != NULL ? find_choice(validator, index) : NULL;
    for (const cJSON *offset = choice != NULL ? offsets->child : NULL; offset != NULL;
         offset = offset->next) {
        if (!cJSON_IsNumber(offset) || offset->valuedouble < 0) {
            continue; /* as from a server that does not count */
        }
        if (offset->valuedouble < choice->text_offset) {
            validator_breach(validator, FINDING_OFFSET_GOES_BACK,
                             "`text_offset` goes back from %.0f to %.0f", choice->text_offset,
                             offset->valuedouble);
        }
        choice->text_offset = offset->valuedouble;
    }
}

void validator_pass_token(struct validator *validator, enum reply_event_kind kind, int32_t index,
                          const char *text, const cJSON *logprob, const cJSON *id)
{
    struct reply_event event = {
        .kind = kind,
        .time_ns = validator->time_ns,
        .index = index,
        .text = text != NULL ? text : "",
        .length = text != NULL ? strlen(text) : 0,
        .logprob = cJSON_GetNumberValue(logprob),
        .payload = validator->payload,
    };
    if (!json_integer(id, &event.token_id)) {
        event.token_id = -1;
    }
    if (validator->listener != NULL) {
        validator->listener(validator->context, &event);
    }
}

void validator_take_call(struct validator *validator, int32_t tool_index, const char *id,
                         const char *name, const char *arguments)
{
    struct reply_event event = {.kind = EVENT_TOOL,
                                .text = arguments != NULL ? arguments : "",
                                .length = arguments != NULL ? strlen(arguments) : 0,
                                .tool_index = tool_index,
                                .tool_id = id,
                                .tool_name = name};
    validator_take(validator, &event);
}

void validator_take_usage(struct validator *validator, struct usage usage)
{
    if (usage.input > 0 || usage.output > 0 || usage.total > 0) {
        validator_take(validator,
                       &(struct reply_event){.kind = EVENT_USAGE, .text = "", .usage = usage});
    }
}

void validator_take_error(struct validator *validator, const char *body, size_t length)
{
    struct buffer message = {0};
    error_body_append_message(&message, body, length);
    validator->facts.error_blames_request |= error_body_blames_request(validator->payload);
    struct reply_event event = {
        .kind = EVENT_ERROR, .text = buffer_text(&message), .length = message.length};
    validator_take(validator, &event);
    buffer_free(&message);
}

void validator_take_finish(struct validator *validator, int32_t index, const char *word,
                           const struct finish_word *known)
{
    while (known->word != NULL && !text_equal(known->word, word)) {
        known++;
    }
    if (known->word == NULL) {
        validator_breach(validator, FINDING_UNKNOWN_FINISH_REASON, "the finish reason is '%.40s'",
                         word);
    } else if (known->finish == FINISH_ERROR) {
        char *message = text_format("the finish reason is '%s'", word);
        validator_take_text(validator, EVENT_ERROR, index, message, NULL);
        free(message);
    }
    struct reply_event event = {.kind = EVENT_FINISH,
                                .index = index,
                                .text = word,
                                .length = strlen(word),
                                .finish = known->word != NULL ? known->finish : FINISH_OTHER};
    validator_take(validator, &event);
}

bool validator_needs_finish(const struct validator *validator)
{
    const struct dialect *dialect = validator->facts.dialect;
    return dialect == NULL || dialect->has_finish || validator->facts.chunks == 0;
}

void validator_close(struct validator *validator, const char *name)
{
    validator->facts.done = true;
    validator->closed_by = name;
    if (!validator->facts.finished && validator_needs_finish(validator)) {
        char *how = text_format("%s came", name);
        validator_demand_finish(validator, how);
        free(how);
    }
}

void validator_judge_lateness(struct validator *validator)
{
    if (validator->facts.done) {
        validator_breach(validator, FINDING_DATA_AFTER_DONE, "another event followed %s",
                         validator->closed_by);
    }
}

void validator_begin_chunk(struct validator *validator, const char *raw, size_t length)
{
    validator->raw = raw;
    validator->raw_length = length;
    validator->chunk_has_content = false;
    validator->chunk_has_answer = false;
    validator->chunk_has_usage = false;
}

static bool is_far_too_long(const struct validator *validator)
{
    const struct reply_expectation *expectation = &validator->expectation;
    int64_t most =
        (int64_t)expectation->max_tokens * RUNAWAY_BYTES_PER_TOKEN + expectation->request_bytes;
    int64_t excess = validator->facts.tokens.all.bytes - RUNAWAY_SLACK_BYTES;
    return expectation->max_tokens > 0 && excess / (int64_t)expected_choices(validator) > most;
}

void validator_end_chunk(struct validator *validator)
{
    validator->answer_chunks += validator->chunk_has_answer;
    int64_t cap = validator->expectation.max_tokens;
    int64_t allowed = cap * (int64_t)expected_choices(validator) * RUNAWAY_CHUNKS_PER_TOKEN;
    /* Reasoning that does not count against the cap is legal, but must not hold a run for ever. It
     * has until the deadline for a stall to turn into an answer. */
    validator->facts.overran =
        cap > 0 && !validator->chunk_has_answer &&
        validator->facts.tokens.reasoning.events > allowed + RUNAWAY_SLACK_CHUNKS;
    if (cap > 0 && validator->answer_chunks > allowed + RUNAWAY_SLACK_CHUNKS) {
        validator_breach(validator, FINDING_RUNAWAY,
                         "%" PRId64 " chunks of text and still going, for a cap of %" PRId64
                         " tokens",
                         validator->answer_chunks, cap);
    } else if (!validator->expectation.recorded &&
               validator->facts.content_chunks > allowed + RUNAWAY_UNCAPPED_CHUNKS) {
        validator_breach(validator, FINDING_RUNAWAY, "%" PRId64 " chunks and still going",
                         validator->facts.content_chunks);
    } else if (validator->facts.tokens.all.bytes > RUNAWAY_SLACK_BYTES &&
               is_far_too_long(validator)) {
        validator_breach(validator, FINDING_RUNAWAY,
                         "%" PRId64 " bytes of text, for a cap of %" PRId64 " tokens",
                         validator->facts.tokens.all.bytes, cap);
    }
    if (validator->chunk_has_usage && validator->facts.finished) {
        tokens_judge_usage(validator); /* while its chunk can still be quoted */
    }
    validator->raw = NULL;
    validator->payload = NULL;
}

void validator_demand_finish(struct validator *validator, const char *how)
{
    const struct reply_facts *facts = &validator->facts;
    if (facts->finished || validator_finding(validator, FINDING_ERROR_EVENT) != NULL) {
        return;
    }
    for (size_t i = 0; i < validator->choices.count; i++) {
        if (!validator->choices.items[i].seen) {
            validator_breach(validator, FINDING_BAD_CHOICE_INDEX, "index %zu came, but never %zu",
                             validator->choices.count - 1, i);
        }
    }
    if (validator->finished_choices > 0) {
        validator_breach(validator, FINDING_NO_FINISH, "%s with only %zu of %zu choices complete",
                         how, validator->finished_choices, expected_choices(validator));
    } else {
        validator_breach(validator, FINDING_NO_FINISH,
                         "%s after %" PRId64 " chunk%s of content, with no finish reason", how,
                         facts->content_chunks, text_plural((size_t)facts->content_chunks));
    }
}

void validator_end(struct validator *validator)
{
    struct reply_facts *facts = &validator->facts;
    if (facts->has_usage) {
        tokens_judge_usage(validator);
    }
    facts->shortfall = fulfilment_judge_prompt(&validator->expectation.demands, facts);
    for (size_t i = 0; facts->shortfall == NULL && i < validator->choices.count; i++) {
        facts->shortfall = fulfilment_judge_choice(&validator->choices.items[i].work,
                                                   &validator->expectation, facts);
    }
}

void validator_free(struct validator *validator)
{
    for (size_t i = 0; i < validator->choices.count; i++) {
        free(validator->choices.items[i].calls.items);
        choice_work_free(&validator->choices.items[i].work);
    }
    for (size_t i = 0; i < validator->facts.findings.count; i++) {
        free(validator->facts.findings.items[i].observed);
        free(validator->facts.findings.items[i].excerpt);
    }
    if (validator->state != NULL && validator->facts.dialect->free_state != NULL) {
        validator->facts.dialect->free_state(validator->state);
    }
    free(validator->state);
    free(validator->choices.items);
    free(validator->facts.findings.items);
    free(validator->facts.id);
    free(validator->facts.shortfall);
}
