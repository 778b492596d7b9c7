/* /v1/messages and /v1/messages/count_tokens, Anthropic's Messages API. */
#include "lib/base/text.h"
#include "server/dialects/dialect.h"
#include "server/request/turns.h"

#include <inttypes.h>

static const struct unsupported unsupported[] = {
    {"container", NULL},
    {"context_management", "{}"},
    {"mcp_servers", "[]"},
    {"output_config.effort", "\"high\""},
    {"thinking.display", "\"summarized\""},
    {NULL},
};

/* A chat template knows only whether to reason, so a budget is no more than that. */
static bool read_thinking(struct reader *reader)
{
    const cJSON *thinking = json_get(reader->body, "thinking");
    const char *type = json_get_text(thinking, "type");
    if (text_equal(type, "adaptive")) {
        reader->thinks = reader->model->card->reasons;
    } else if (text_equal(type, "enabled")) {
        reader->thinks = true;
    } else if (!text_equal(type, "disabled")) {
        return thinking == NULL ||
               refuse_field(reader, "thinking", "needs the type enabled, adaptive or disabled");
    }
    reader->thinking_key = "thinking";
    return true;
}

static bool read_tool_choice(struct reader *reader)
{
    const cJSON *choice = json_get(reader->body, "tool_choice");
    const char *type = json_get_text(choice, "type");
    bool one_call = false;
    if (choice == NULL) {
        return true;
    }
    if (type == NULL) {
        return refuse_field(reader, "tool_choice", "must be like {\"type\": \"auto\"}");
    }
    if (!read_bool(reader, choice, "disable_parallel_tool_use", &one_call)) {
        return false;
    }
    json_set(reader->body, "parallel_tool_calls", cJSON_CreateBool(!one_call));
    if (text_equal(type, "tool") && json_get_text(choice, "name") != NULL) {
        json_set((cJSON *)choice, "type", cJSON_CreateString("function"));
    } else if (text_equal(type, "auto") || text_equal(type, "none") || text_equal(type, "any")) {
        json_set(reader->body, "tool_choice",
                 cJSON_CreateString(text_equal(type, "any") ? "required" : type));
    } else {
        return refuse_field(reader, "tool_choice",
                            "needs the type auto, none or any, or the type tool and a name");
    }
    return true;
}

/* It was output_format while it was in beta. */
static bool read_output_format(struct reader *reader)
{
    const cJSON *format = json_get(json_get(reader->body, "output_config"), "format");
    const cJSON *beta = json_get(reader->body, "output_format");
    return format != NULL ? read_format(reader, "output_config.format", format, format)
                          : read_format(reader, "output_format", beta, beta);
}

static bool read_block(struct turns *turns, const char *role, const cJSON *block, int index)
{
    const char *type = json_get_text(block, "type");
    bool is_assistant = text_equal(role, "assistant");
    if (is_assistant && text_equal(type, "thinking")) {
        const char *text = json_get_text(block, "thinking");
        turns_add_reasoning(turns, text != NULL ? text : "");
        return true;
    }
    /* Only the model that wrote it could read it. */
    if (is_assistant && text_equal(type, "redacted_thinking")) {
        return true;
    }
    if (text_equal(type, "tool_use")) {
        const char *id = json_get_text(block, "id");
        const char *name = json_get_text(block, "name");
        if (!is_assistant || id == NULL || name == NULL ||
            !cJSON_IsObject(json_get(block, "input"))) {
            return refuse_field(
                turns->reader, "messages",
                "the tool_use in message %d must be the assistant's, with id, name and input",
                index);
        }
        turns_add_call(turns, id, name, json_get(block, "input"));
        return true;
    }
    if (text_equal(type, "tool_result")) {
        const char *id = json_get_text(block, "tool_use_id");
        const cJSON *content = json_get(block, "content");
        if (!text_equal(role, "user") || id == NULL) {
            return refuse_field(
                turns->reader, "messages",
                "the tool_result in message %d must be the user's, with tool_use_id", index);
        }
        turns_begin_result(turns, id);
        return content == NULL || turns_add_content(turns, "messages", content);
    }
    turns_continue(turns, role);
    return turns_add_part(turns, "messages", block);
}

/* Messages in a row with one role are one turn. */
static bool read_message(struct turns *turns, const cJSON *message, int index)
{
    const char *role = json_get_text(message, "role");
    const cJSON *content = json_get(message, "content");
    if (!text_equal(role, "user") && !text_equal(role, "assistant") &&
        !text_equal(role, "system")) {
        return refuse_field(turns->reader, "messages",
                            "message %d needs a role: user, assistant or system", index);
    }
    if (cJSON_GetArraySize(content) == 0 || !cJSON_IsArray(content)) {
        turns_continue(turns, role);
        return turns_add_content(turns, "messages", content);
    }
    const cJSON *block = NULL;
    cJSON_ArrayForEach (block, content) {
        if (!read_block(turns, role, block, index)) {
            return false;
        }
    }
    return true;
}

static bool read_messages(struct turns *turns)
{
    const cJSON *system = json_get(turns->reader->body, "system");
    const cJSON *messages = json_get(turns->reader->body, "messages");
    bool is_empty = text_equal(cJSON_GetStringValue(system), "") ||
                    (cJSON_IsArray(system) && cJSON_GetArraySize(system) == 0);
    if (system != NULL && !is_empty) {
        turns_begin(turns, "system");
        if (!turns_add_content(turns, "system", system)) {
            return false;
        }
    }
    if (!cJSON_IsArray(messages) || cJSON_GetArraySize(messages) == 0) {
        return refuse_field(turns->reader, "messages",
                            "is required: a list of at least one message");
    }
    int index = 0;
    const cJSON *message = NULL;
    cJSON_ArrayForEach (message, messages) {
        if (!read_message(turns, message, index++)) {
            return false;
        }
    }
    return true;
}

static bool read_messages_to_answer(struct turns *turns)
{
    return read_messages(turns) &&
           (!turns_ends_with(turns, "assistant") ||
            refuse_field(
                turns->reader, "messages",
                "this server cannot continue the assistant's message; end with the user's"));
}

static bool rewrite_conversation(struct reader *reader, bool (*read)(struct turns *turns))
{
    const cJSON *object = NULL;
    return refuse_options(reader, unsupported) && read_object(reader, "output_config", &object) &&
           read_thinking(reader) && read_tool_choice(reader) && turns_read(reader, read) &&
           turns_read_tools(reader, "custom", "input_schema");
}

static bool read_request(struct reader *reader)
{
    if (json_get(reader->body, "stop_sequences") != NULL) {
        reader->stop_key = "stop_sequences";
    }
    return rewrite_conversation(reader, read_messages_to_answer) &&
           (json_get(reader->body, "max_tokens") != NULL ||
            refuse_field(reader, "max_tokens", "is required")) &&
           read_single_generation(reader) && read_output_format(reader) &&
           read_conversation_prompt(reader);
}

/* Reading this request also answers it. The prompt may be longer than the context. */
static bool read_count_request(struct reader *reader)
{
    struct buffer text = {0};
    struct token_list tokens = {0};
    bool valid =
        rewrite_conversation(reader, read_messages) && read_conversation(reader, &text) &&
        tokenizer_encode_within(reader->model->card->tokenizer, buffer_text(&text), text.length,
                                false, reader->quota, &tokens, &reader->problem->error);
    buffer_printf(&reader->request->reply, "{\"input_tokens\":%zu}", tokens.count);
    free(tokens.items);
    buffer_free(&text);
    return valid;
}

static const char *error_type(int status)
{
    switch (status) {
    case HTTP_STATUS_UNAUTHORIZED:
        return "authentication_error";
    case HTTP_STATUS_NOT_FOUND:
        return "not_found_error";
    case HTTP_STATUS_TOO_MANY:
        return "rate_limit_error";
    case HTTP_STATUS_UNAVAILABLE:
        return "overloaded_error";
    default:
        return status >= HTTP_STATUS_INTERNAL_ERROR ? "api_error" : "invalid_request_error";
    }
}

static void write_error(struct buffer *out, const struct problem *problem)
{
    buffer_printf(out, "{\"type\":\"error\",\"error\":{\"type\":\"%s\",\"message\":",
                  error_type(problem->status));
    write_text(out, problem->error.message);
    buffer_append_text(out, "}}");
}

/* An input must be an object. One that was cut short is empty, and anything else that a model wrote
 * in place of one is handed over as text. */
static void write_input(struct buffer *out, const struct reply_event *event)
{
    struct error ignored;
    cJSON *input =
        event->text.length > 0 ? json_parse(event->text.bytes, event->text.length, &ignored) : NULL;
    if (cJSON_IsObject(input)) {
        buffer_append(out, event->text.bytes, event->text.length);
    } else if (event->text.length == 0 || finish_is_at_length(event->finish)) {
        buffer_append_text(out, "{}");
    } else {
        buffer_append_text(out, "{\"INVALID_JSON\":");
        write_slice(out, event->text);
        buffer_append_char(out, '}');
    }
    cJSON_Delete(input);
}

/* Clients expect a signature, and send it back. Nothing checks it. */
static void write_signature(struct buffer *out, const struct encoder *encoder,
                            const struct reply_event *event)
{
    buffer_append_text(out, ",\"signature\":");
    if (event->kind == EVENT_PART_END) {
        encoder_write_part_id(out, encoder, "", event->part);
    } else {
        write_text(out, "");
    }
}

/* As it is at the start or the end of its part. */
static void write_block(struct buffer *out, const struct encoder *encoder,
                        const struct reply_event *event)
{
    if (event->part_kind == PART_TEXT) {
        buffer_append_text(out, "{\"type\":\"text\",\"text\":");
        write_slice(out, event->text);
    } else if (event->part_kind == PART_REASONING) {
        buffer_append_text(out, "{\"type\":\"thinking\",\"thinking\":");
        write_slice(out, event->text);
        write_signature(out, encoder, event);
    } else {
        buffer_append_text(out, "{\"type\":\"tool_use\",\"id\":");
        encoder_write_part_id(out, encoder, "toolu_", event->part);
        buffer_append_text(out, ",\"name\":");
        write_slice(out, event->name);
        buffer_append_text(out, ",\"input\":");
        write_input(out, event);
    }
    buffer_append_char(out, '}');
}

static void write_stop(struct buffer *out, const struct reply_event *event)
{
    static const char *const reasons[] = {
        [FINISH_STOP_TOKEN] = "end_turn",
        [FINISH_STOP_STRING] = "stop_sequence",
        [FINISH_TOOL_CALLS] = "tool_use",
        [FINISH_CAP] = "max_tokens",
        [FINISH_CONTEXT] = "model_context_window_exceeded",
    };
    bool finished = event->kind == EVENT_FINISH;
    buffer_append_text(out, "\"stop_reason\":");
    write_text(out, finished ? reasons[event->finish] : NULL);
    buffer_append_text(out, ",\"stop_sequence\":");
    if (finished && event->finish == FINISH_STOP_STRING) {
        write_slice(out, event->text);
    } else {
        write_text(out, NULL);
    }
}

/* Here the cached tokens are not among the input tokens. */
static void write_usage(struct buffer *out, const struct usage *usage)
{
    if (usage != NULL) {
        buffer_printf(out,
                      ",\"usage\":{\"input_tokens\":%" PRId64
                      ",\"cache_creation_input_tokens\":0,\"cache_read_input_tokens\":%" PRId64
                      ",\"output_tokens\":%" PRId64
                      ",\"output_tokens_details\":{\"thinking_tokens\":%" PRId64 "}}",
                      usage->prompt_tokens - usage->cached_tokens, usage->cached_tokens,
                      usage->completion_tokens, usage->reasoning_tokens);
    }
}

/* As it is after this CHOICE or FINISH. */
static void write_message(struct buffer *out, const struct encoder *encoder,
                          const struct reply_event *event)
{
    buffer_printf(out, "{\"id\":\"msg_%s\",\"type\":\"message\",\"role\":\"assistant\"",
                  encoder->id_text);
    encoder_write_model(out, encoder);
    buffer_append_text(out, ",\"content\":[");
    buffer_append(out, encoder->parts.json.data, encoder->parts.json.length);
    buffer_append_text(out, "],");
    write_stop(out, event);
    write_usage(out, event->usage);
    buffer_append_char(out, '}');
}

static void gather(struct encoder *encoder, const struct reply_event *event)
{
    struct buffer *blocks = &encoder->parts.json;
    if (event->kind == EVENT_PART_END) {
        buffer_append_text(blocks, blocks->length > 0 ? "," : "");
        write_block(blocks, encoder, event);
    } else if (event->kind == EVENT_FINISH) {
        struct buffer json = {0};
        write_message(&json, encoder, event);
        http_body_take(&encoder->body, &json);
    }
}

static struct buffer *begin_block_event(struct encoder *encoder, const char *name,
                                        const struct reply_event *event)
{
    struct buffer *out = encoder_begin_typed_event(encoder, name);
    buffer_append_text(out, ",\"index\":");
    write_count(out, (uint64_t)event->part_index);
    return out;
}

static void end_event(struct encoder *encoder, struct buffer *out)
{
    buffer_append_char(out, '}');
    encoder_end_event(encoder);
}

static void send_delta(struct encoder *encoder, const struct reply_event *event)
{
    static const char *const openings[] = {
        [EVENT_TEXT] = ",\"delta\":{\"type\":\"text_delta\",\"text\":",
        [EVENT_REASONING] = ",\"delta\":{\"type\":\"thinking_delta\",\"thinking\":",
        [EVENT_TOOL_ARGUMENTS] = ",\"delta\":{\"type\":\"input_json_delta\",\"partial_json\":",
    };
    struct buffer *out = begin_block_event(encoder, "content_block_delta", event);
    buffer_append_text(out, openings[event->kind]);
    write_slice(out, event->text);
    buffer_append_char(out, '}');
    end_event(encoder, out);
}

static void send_block_stop(struct encoder *encoder, const struct reply_event *event)
{
    if (event->part_kind == PART_REASONING) {
        struct buffer *out = begin_block_event(encoder, "content_block_delta", event);
        buffer_append_text(out, ",\"delta\":{\"type\":\"signature_delta\"");
        write_signature(out, encoder, event);
        buffer_append_char(out, '}');
        end_event(encoder, out);
    }
    end_event(encoder, begin_block_event(encoder, "content_block_stop", event));
}

static void stream(struct encoder *encoder, const struct reply_event *event)
{
    struct buffer *out = NULL;
    switch (event->kind) {
    case EVENT_CHOICE:
        out = encoder_begin_typed_event(encoder, "message_start");
        buffer_append_text(out, ",\"message\":");
        write_message(out, encoder, event);
        end_event(encoder, out);
        break;
    case EVENT_PART_START:
        out = begin_block_event(encoder, "content_block_start", event);
        buffer_append_text(out, ",\"content_block\":");
        write_block(out, encoder, event);
        end_event(encoder, out);
        break;
    case EVENT_TEXT:
    case EVENT_REASONING:
    case EVENT_TOOL_ARGUMENTS:
        send_delta(encoder, event);
        break;
    case EVENT_PART_END:
        send_block_stop(encoder, event);
        break;
    case EVENT_FINISH:
        out = encoder_begin_typed_event(encoder, "message_delta");
        buffer_append_text(out, ",\"delta\":{");
        write_stop(out, event);
        buffer_append_char(out, '}');
        write_usage(out, event->usage);
        end_event(encoder, out);
        break;
    case EVENT_DONE:
        end_event(encoder, encoder_begin_typed_event(encoder, "message_stop"));
        break;
    case EVENT_ERROR:
        encoder_write_error_event(encoder, "error", event->problem);
        break;
    default:
        break;
    }
}

static const struct dialect dialect = {
    .name = "messages",
    .features =
        HAS_STREAMS | HAS_FINISH_REASONS | HAS_USAGE | HAS_TOOLS | HAS_REASONING | HAS_BLOCKS,
    .write_error = write_error,
    .stream = stream,
    .gather = gather,
};

const struct endpoint messages_endpoint = {&dialect, read_request};
const struct endpoint count_tokens_endpoint = {&dialect, read_count_request};
