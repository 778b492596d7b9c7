/* Anthropic's Messages. A stream is
 *
 *     message_start (content_block_start content_block_delta* content_block_stop)*
 *     message_delta+ message_stop
 *
 * with pings, and types that are yet to be invented, anywhere. */
#include "lib/base/text.h"
#include "lib/client/dialects/openai.h"

#include <string.h>

#define CLOSING_EVENT "message_stop"
#define BASE64_MARK ";base64,"

enum {
    DEFAULT_MAX_TOKENS = 1024,  /* the API needs a cap, and every model allows this one */
    MIN_THINKING_BUDGET = 1024, /* the API's own */
    STATUS_OVERLOADED = 529,
};

static bool write_image(cJSON *blocks, const struct request_part *part, struct error *error)
{
    if (part->image_detail != NULL && !text_equal(part->image_detail, "auto")) {
        return error_set(error, "the messages API cannot carry an image's `detail`");
    }
    const char *url = part->image_url;
    cJSON *source = cJSON_AddObjectToObject(dialect_add_object(blocks, "type", "image"), "source");
    if (!text_starts_with(url, "data:")) {
        cJSON_AddStringToObject(source, "type", "url");
        cJSON_AddStringToObject(source, "url", url);
        return true;
    }
    const char *mark = strstr(url, BASE64_MARK);
    if (mark == NULL) {
        return error_set(error, "the messages API cannot carry a data `image_url` without base64");
    }
    const char *media_type = url + strlen("data:");
    cJSON_AddStringToObject(source, "type", "base64");
    json_set(source, "media_type", json_create_bytes(media_type, strcspn(media_type, ";")));
    cJSON_AddStringToObject(source, "data", mark + strlen(BASE64_MARK));
    return true;
}

/* The API refuses an empty text block. */
static void write_text(cJSON *blocks, const char *text)
{
    if (text != NULL && text[0] != '\0') {
        cJSON_AddStringToObject(dialect_add_object(blocks, "type", "text"), "text", text);
    }
}

static bool write_blocks(cJSON *blocks, const struct request_message *message, struct error *error)
{
    write_text(blocks, message->text);
    for (size_t i = 0; i < message->part_count; i++) {
        write_text(blocks, message->parts[i].text);
        if (message->parts[i].text == NULL && !write_image(blocks, &message->parts[i], error)) {
            return false;
        }
    }
    for (size_t i = 0; i < message->call_count; i++) {
        cJSON *block = dialect_add_object(blocks, "type", "tool_use");
        cJSON *input = dialect_json(message->calls[i].arguments);
        cJSON_AddStringToObject(block, "id", message->calls[i].id);
        cJSON_AddStringToObject(block, "name", message->calls[i].name);
        cJSON_AddItemToObject(block, "input", input);
        if (!cJSON_IsObject(input)) {
            return error_set(error, "the messages API cannot carry `arguments` that are no object");
        }
    }
    return true;
}

/* Text alone is a string, which every server takes. */
static bool write_content(cJSON *object, const char *key, const struct request_message *message,
                          struct error *error)
{
    if (message->part_count == 0 && message->call_count == 0) {
        cJSON_AddStringToObject(object, key, message->text != NULL ? message->text : "");
        return true;
    }
    return write_blocks(cJSON_AddArrayToObject(object, key), message, error);
}

/* The messages that open a conversation with the system's words. */
static bool write_system(cJSON *body, const struct request_message *messages, size_t count,
                         struct error *error)
{
    if (count == 1) {
        return write_content(body, "system", messages, error);
    }
    cJSON *blocks = count > 0 ? cJSON_AddArrayToObject(body, "system") : NULL;
    bool written = true;
    for (size_t i = 0; written && i < count; i++) {
        written = write_blocks(blocks, &messages[i], error);
    }
    return written;
}

/* `*results` is the content of the user's turn that holds a run of tool results, or NULL. */
static bool write_message(cJSON *turns, const struct request_message *message, cJSON **results,
                          struct error *error)
{
    if (message->role == ROLE_SYSTEM) {
        return error_set(error, "the messages API cannot carry a `system` message after another");
    }
    if (message->role != ROLE_TOOL) {
        *results = NULL;
        const char *role = message->role == ROLE_USER ? "user" : "assistant";
        return write_content(dialect_add_object(turns, "role", role), "content", message, error);
    }
    if (*results == NULL) {
        *results = cJSON_AddArrayToObject(dialect_add_object(turns, "role", "user"), "content");
    }
    cJSON *result = dialect_add_object(*results, "type", "tool_result");
    dialect_add_text(result, "tool_use_id", message->call_id);
    return write_content(result, "content", message, error);
}

static bool write_prompt(cJSON *body, const struct request *request, struct error *error)
{
    size_t next = 0;
    while (next < request->message_count && request->messages[next].role == ROLE_SYSTEM) {
        next++;
    }
    bool written = write_system(body, request->messages, next, error);
    cJSON *turns = cJSON_AddArrayToObject(body, "messages");
    if (request->text != NULL) {
        dialect_add_text(dialect_add_object(turns, "role", "user"), "content", request->text);
    }
    for (cJSON *results = NULL; written && next < request->message_count; next++) {
        written = write_message(turns, &request->messages[next], &results, error);
    }
    return written;
}

static void write_tools(cJSON *body, const struct request *request)
{
    static const char *const choices[] = {
        [TOOL_CHOICE_NONE] = "none", [TOOL_CHOICE_REQUIRED] = "any", [TOOL_CHOICE_NAMED] = "tool"};
    cJSON *tools = request->tool_count > 0 ? cJSON_AddArrayToObject(body, "tools") : NULL;
    for (size_t i = 0; i < request->tool_count; i++) {
        const struct request_tool *tool = &request->tools[i];
        cJSON *item = dialect_add_object(tools, "name", tool->name);
        dialect_add_text(item, "description", tool->description);
        cJSON_AddItemToObject(
            item, "input_schema",
            dialect_json(tool->parameters != NULL ? tool->parameters : "{\"type\":\"object\"}"));
        if (tool->strict) {
            cJSON_AddTrueToObject(item, "strict");
        }
    }
    if (request->tool_choice != TOOL_CHOICE_DEFAULT) {
        cJSON *choice = cJSON_AddObjectToObject(body, "tool_choice");
        cJSON_AddStringToObject(choice, "type", choices[request->tool_choice]);
        dialect_add_text(choice, "name", request->chosen_tool);
    }
}

static void write_options(cJSON *body, const struct request *request, unsigned features)
{
    write_tools(body, request);
    if (request->format == ANSWER_JSON_SCHEMA) {
        cJSON *format =
            cJSON_AddObjectToObject(cJSON_AddObjectToObject(body, "output_config"), "format");
        cJSON_AddStringToObject(format, "type", "json_schema");
        cJSON_AddItemToObject(format, "schema", dialect_json(request->schema));
    }
    if (features & FEATURE_BIT(FEATURE_THINKING)) {
        cJSON *thinking = cJSON_AddObjectToObject(body, "thinking");
        cJSON_AddStringToObject(thinking, "type", "enabled");
        cJSON_AddNumberToObject(thinking, "budget_tokens", MIN_THINKING_BUDGET);
    }
}

static void read_demands(const cJSON *members, struct demands *demands)
{
    const char *choice = json_get_text(json_get(members, "tool_choice"), "type");
    demands->tool_call = text_equal(choice, "any") || text_equal(choice, "tool");
    demands->schema = json_get(json_get(json_get(members, "output_config"), "format"), "schema");
    demands->json_answer = demands->schema != NULL;
}

enum block_kind {
    BLOCK_TEXT,
    BLOCK_THINKING,
    BLOCK_TOOL,
    BLOCK_WHOLE,   /* it has no deltas */
    BLOCK_UNKNOWN, /* it may have any */
};

struct stream {
    bool has_started;
    int32_t blocks;
    bool is_open; /* the last of those */
    enum block_kind kind;
    int32_t tool_calls;
    /* A tool's input as its block's start gave it, which stands unless deltas follow; or NULL. */
    char *first_input;
    /* Each count is cumulative, and replaces the one before. */
    int64_t input_tokens;
    int64_t cache_read_tokens;
    int64_t cache_written_tokens;
};

static void free_stream(void *state)
{
    free(((struct stream *)state)->first_input);
}

static enum block_kind kind_of_block(const char *type)
{
    if (text_equal(type, "text")) {
        return BLOCK_TEXT;
    }
    if (text_equal(type, "thinking")) {
        return BLOCK_THINKING;
    }
    if (text_ends_with(type, "tool_use")) {
        return BLOCK_TOOL;
    }
    return text_equal(type, "redacted_thinking") || text_ends_with(type, "tool_result")
               ? BLOCK_WHOLE
               : BLOCK_UNKNOWN;
}

static void close_block(struct validator *validator, struct stream *stream)
{
    if (stream->first_input != NULL) {
        validator_take_call(validator, stream->tool_calls - 1, NULL, NULL, stream->first_input);
    }
    free(stream->first_input);
    stream->first_input = NULL;
    stream->is_open = false;
}

static void open_block(struct validator *validator, struct stream *stream, const cJSON *block)
{
    const char *type = json_get_text(block, "type");
    if (type == NULL) {
        validator_breach(validator, FINDING_BAD_SHAPE, "a content block has no `type`");
    }
    stream->blocks++;
    stream->is_open = true;
    stream->kind = kind_of_block(type != NULL ? type : "");
    if (stream->kind == BLOCK_TEXT || stream->kind == BLOCK_THINKING) {
        validator_take_text(validator, stream->kind == BLOCK_TEXT ? EVENT_TEXT : EVENT_REASONING, 0,
                            validator_text_member(validator, block, type), block);
    } else if (stream->kind == BLOCK_TOOL) {
        validator_take_call(validator, stream->tool_calls++,
                            validator_text_member(validator, block, "id"),
                            validator_text_member(validator, block, "name"), NULL);
        const cJSON *input = json_get(block, "input");
        if (input != NULL && input->child != NULL) {
            struct buffer text = {0};
            json_write(&text, input);
            stream->first_input = buffer_take(&text);
        }
    }
}

static void start_block(struct validator *validator, struct stream *stream, const cJSON *payload)
{
    int32_t index = validator_index_member(payload, "index", -1);
    if (stream->is_open) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE,
                               "block %d started while block %d was open", index,
                               stream->blocks - 1);
    } else if (index != stream->blocks) {
        validator_breach_order(validator, FINDING_BAD_NUMBERING,
                               "a block has index %d, where the next is %d", index, stream->blocks);
    } else if (validator->facts.finished) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE,
                               "block %d started after the stop reason", index);
    }
    close_block(validator, stream);
    open_block(validator, stream, json_get(payload, "content_block"));
}

static bool is_for_open_block(struct validator *validator, const struct stream *stream,
                              const cJSON *payload, const char *what)
{
    int32_t index = validator_index_member(payload, "index", -1);
    bool is_open = stream->is_open && index == stream->blocks - 1;
    if (!is_open) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE,
                               "%s came for block %d, which is not open", what, index);
    }
    return is_open;
}

static void take_delta(struct validator *validator, struct stream *stream, const cJSON *payload)
{
    static const struct {
        const char *type;
        enum block_kind kind;
        const char *member; /* NULL for one that holds no generated text */
    } deltas[] = {
        {"text_delta", BLOCK_TEXT, "text"},
        {"thinking_delta", BLOCK_THINKING, "thinking"},
        {"input_json_delta", BLOCK_TOOL, "partial_json"},
        {"signature_delta", BLOCK_THINKING},
        {"citations_delta", BLOCK_TEXT},
    };
    const cJSON *delta = json_get(payload, "delta");
    const char *type = json_get_text(delta, "type");
    if (type == NULL) {
        validator_breach(validator, FINDING_BAD_SHAPE, "a delta has no `type`");
    }
    /* Text after the stop reason is the validator's to report. */
    bool is_placed =
        !validator->facts.finished && is_for_open_block(validator, stream, payload, "a delta");
    size_t row = 0;
    while (row < COUNT_OF(deltas) && !text_equal(type, deltas[row].type)) {
        row++;
    }
    if (row == COUNT_OF(deltas)) {
        return;
    }
    enum block_kind kind = deltas[row].kind;
    if (is_placed && kind != stream->kind && stream->kind != BLOCK_UNKNOWN) {
        validator_breach_order(validator, FINDING_WRONG_DELTA_KIND,
                               "block %d got a %s, which is for another kind of block",
                               stream->blocks - 1, type);
    }
    const char *text = deltas[row].member != NULL
                           ? validator_needed_text(validator, delta, deltas[row].member)
                           : NULL;
    if (kind != BLOCK_TOOL) {
        validator_take_text(validator, kind == BLOCK_TEXT ? EVENT_TEXT : EVENT_REASONING, 0, text,
                            delta);
    } else if (stream->kind == BLOCK_TOOL && text != NULL && text[0] != '\0') {
        free(stream->first_input);
        stream->first_input = NULL;
        validator_take_call(validator, stream->tool_calls - 1, NULL, NULL, text);
    }
}

static void overwrite(struct validator *validator, const cJSON *usage, const char *key,
                      int64_t *count)
{
    int64_t given = validator_count_member(validator, usage, key);
    *count = given >= 0 ? given : *count;
}

static void note_input(struct validator *validator, struct stream *stream, const cJSON *usage)
{
    overwrite(validator, usage, "input_tokens", &stream->input_tokens);
    overwrite(validator, usage, "cache_read_input_tokens", &stream->cache_read_tokens);
    overwrite(validator, usage, "cache_creation_input_tokens", &stream->cache_written_tokens);
}

/* `input_tokens` leaves out what a cache read or wrote. The output count at a stream's start is a
 * placeholder, so only those at its end are taken. */
static void take_usage(struct validator *validator, struct stream *stream, const cJSON *usage)
{
    note_input(validator, stream, usage);
    int64_t input = stream->input_tokens + stream->cache_read_tokens + stream->cache_written_tokens;
    int64_t output = validator_count_member(validator, usage, "output_tokens");
    validator_take_usage(validator,
                         (struct usage){
                             .input = input > 0 ? input : -1,
                             .output = output >= 0 ? output : validator->facts.usage.output,
                             .total = -1,
                             .cached = stream->cache_read_tokens,
                             .reasoning = validator_usage_detail(
                                 validator, usage, "output_tokens_details", "thinking_tokens"),
                         });
}

static void take_ending(struct validator *validator, struct stream *stream, const cJSON *holder,
                        const cJSON *usage)
{
    static const struct finish_word words[] = {
        {"end_turn", FINISH_STOP},
        {"stop_sequence", FINISH_STOP},
        {"max_tokens", FINISH_LENGTH},
        {"model_context_window_exceeded", FINISH_LENGTH},
        {"tool_use", FINISH_TOOL_CALLS},
        {"refusal", FINISH_FILTERED},
        {"pause_turn", FINISH_OTHER},
        {"schema_enforcement_failed", FINISH_OTHER},
        {0},
    };
    const char *reason = validator_text_member(validator, holder, "stop_reason");
    if (reason != NULL && reason[0] != '\0') {
        bool was_open = stream->is_open;
        close_block(validator, stream);
        validator_take_finish(validator, 0, reason, words);
        validator->facts.ended_at_stop_string = text_equal(reason, "stop_sequence");
        validator->facts.refused |= validator->facts.finish == FINISH_FILTERED;
        /* Anthropic never stops a tool's block that the cap cut. */
        if (was_open && !(stream->kind == BLOCK_TOOL && validator->facts.finish == FINISH_LENGTH)) {
            validator_breach_order(validator, FINDING_BAD_LIFECYCLE,
                                   "block %d was still open at the stop reason",
                                   stream->blocks - 1);
        }
    }
    take_usage(validator, stream, usage);
    if (text_equal(reason, "end_turn")) {
        validator_judge_cap_ending(validator, validator->expectation.max_tokens);
    }
}

/* A plain reply is one, and a stream starts with one that is empty. */
static void take_message(struct validator *validator, struct stream *stream, const cJSON *message)
{
    validator_judge_envelope(validator, message, "type", "message");
    validator_judge_role(validator, message, 0);
    const cJSON *content = json_get(message, "content");
    if (!cJSON_IsArray(content) && (content != NULL || !validator->expectation.stream)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`content` is not an array of blocks");
        return;
    }
    const cJSON *block = NULL;
    cJSON_ArrayForEach (block, content) {
        open_block(validator, stream, block);
        close_block(validator, stream);
    }
}

static bool names_event(const char *name)
{
    return text_starts_with(name, "content_block_") || text_starts_with(name, "message_");
}

static bool recognizes(const cJSON *payload)
{
    const char *type = json_get_text(payload, "type");
    return type != NULL && (names_event(type) || text_equal(type, "message"));
}

static void decode_event(struct validator *validator, struct stream *stream, const char *type,
                         const cJSON *payload)
{
    bool starts = !stream->has_started;
    stream->has_started = true;
    if (starts && !text_equal(type, "message_start")) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE, "%.40s came before message_start",
                               type);
    }
    if (text_equal(type, "content_block_delta")) {
        take_delta(validator, stream, payload);
    } else if (text_equal(type, "content_block_start")) {
        start_block(validator, stream, payload);
    } else if (text_equal(type, "content_block_stop")) {
        is_for_open_block(validator, stream, payload, "a stop");
        close_block(validator, stream);
    } else if (text_equal(type, "message_delta")) {
        take_ending(validator, stream, json_get(payload, "delta"), json_get(payload, "usage"));
    } else if (text_equal(type, CLOSING_EVENT)) {
        validator_close(validator, CLOSING_EVENT);
    } else if (text_equal(type, "message_start")) {
        if (!starts) {
            validator_breach_order(validator, FINDING_BAD_LIFECYCLE, "message_start came again");
        }
        take_message(validator, stream, json_get(payload, "message"));
        note_input(validator, stream, json_get(json_get(payload, "message"), "usage"));
    }
}

static void decode(struct validator *validator, const char *name, const cJSON *payload)
{
    struct stream *stream = validator->state;
    if (!validator->expectation.stream) {
        take_message(validator, stream, payload);
        take_ending(validator, stream, payload, json_get(payload, "usage"));
        return;
    }
    const char *type = validator_event_type(validator, name, payload);
    if (type != NULL && names_event(type)) {
        decode_event(validator, stream, type, payload);
    }
}

/* Some gateways add OpenAI's [DONE], on which Anthropic's Python client raises an exception. */
static bool decode_marker(struct validator *validator, const struct buffer *data)
{
    bool is_done = openai_is_done(data);
    if (is_done) {
        validator_breach(validator, FINDING_DATA_AFTER_DONE,
                         OPENAI_DONE " came, which this API does not have");
    }
    return is_done;
}

const struct dialect messages_dialect = {
    .name = "messages",
    .plain_path = "/messages",
    .stream_path = "/messages",
    .key_header = "x-api-key",
    .header = "anthropic-version: 2023-06-01",
    .overloaded_status = STATUS_OVERLOADED,
    .prompt_member = "messages",
    .members = {[FEATURE_IGNORE_EOS] = "ignore_eos",
                [FEATURE_CAP] = "max_tokens",
                [FEATURE_TEMPERATURE] = "temperature",
                [FEATURE_THINKING] = "thinking",
                [FEATURE_TOP_P] = "top_p",
                [FEATURE_STOPS] = "stop_sequences",
                [FEATURE_TOOL_CHOICE] = "tool_choice",
                [FEATURE_TOOLS] = "tools",
                [FEATURE_JSON_SCHEMA] = "output_config",
                [FEATURE_IMAGES] = "messages",
                [FEATURE_TOOL_CALLS] = "messages"},
    .default_cap = DEFAULT_MAX_TOKENS,
    .chat_member_places = (const struct chat_member_place[]){{"user", "metadata", "user_id"}, {0}},
    .generates = true,
    .has_finish = true,
    .has_reasoning = true,
    .has_typed_events = true,
    .numbers_events = true,
    .closing_event = CLOSING_EVENT,
    .cap_ending = "max_tokens",
    .write_prompt = write_prompt,
    .write_options = write_options,
    .read_demands = read_demands,
    .recognizes = recognizes,
    .names_event = names_event,
    .decode = decode,
    .decode_marker = decode_marker,
    .state_size = sizeof(struct stream),
    .free_state = free_stream,
};
