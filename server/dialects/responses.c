/* /v1/responses, OpenAI's Responses API. Nothing is stored, so each request holds its whole
 * conversation. */
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "server/dialects/openai.h"
#include "server/request/turns.h"

#include <inttypes.h>

/* A stream has what a response repeats three times, and the loop copies it. This is a few
 * milliseconds, and more than the tools and instructions that fit a million tokens. */
#define MAX_REPEATED_BYTES (4 * MIB)

static const struct unsupported unsupported[] = {
    {"background", "false"},
    {"context_management", "[]"},
    {"conversation", NULL},
    {"moderation", NULL},
    {"previous_response_id", NULL},
    {"prompt", NULL},
    {"reasoning.summary", "\"auto\""},
    {"store", "false"},
    {"text.verbosity", "\"medium\""},
    {"truncation", "\"disabled\""},
    {NULL},
};

/* Reasoning comes as plain text, which can be sent back as its encrypted form would be. */
static bool read_include(struct reader *reader)
{
    const cJSON *include = json_get(reader->body, "include");
    bool valid = include == NULL || cJSON_IsArray(include);
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, include) {
        valid &= text_equal(cJSON_GetStringValue(entry), "reasoning.encrypted_content");
    }
    return valid || refuse_field(reader, "include", "this server can add nothing; leave it out");
}

/* A chat template knows only whether to reason. */
static bool read_effort(struct reader *reader)
{
    static const char *const efforts[] = {"none", "minimal", "low", "medium",
                                          "high", "xhigh",   "max"};
    const cJSON *reasoning = NULL;
    if (!read_object(reader, "reasoning", &reasoning)) {
        return false;
    }
    const cJSON *effort = json_get(reasoning, "effort");
    for (size_t i = 0; i < COUNT_OF(efforts); i++) {
        if (text_equal(cJSON_GetStringValue(effort), efforts[i])) {
            reader->thinking_key = "reasoning.effort";
            reader->thinks = i > 0;
            return true;
        }
    }
    return effort == NULL || refuse_field(reader, "reasoning.effort",
                                          "must be none, minimal, low, medium, high, xhigh or max");
}

static bool read_message(struct turns *turns, const cJSON *item, int index)
{
    const char *role = json_get_text(item, "role");
    if (text_equal(role, "assistant")) {
        turns_continue(turns, role);
    } else if (text_equal(role, "user") || text_equal(role, "system") ||
               text_equal(role, "developer")) {
        turns_begin(turns, role);
    } else {
        return refuse_field(turns->reader, "input",
                            "item %d needs a role: system, developer, user or assistant", index);
    }
    return turns_add_content(turns, "input", json_get(item, "content"));
}

static void read_reasoning(struct turns *turns, const cJSON *item)
{
    const cJSON *content = json_get(item, "content");
    const cJSON *parts = cJSON_GetArraySize(content) > 0 ? content : json_get(item, "summary");
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, parts) {
        if (json_get_text(part, "text") != NULL) {
            turns_add_reasoning(turns, json_get_text(part, "text"));
        }
    }
}

static bool read_item(struct turns *turns, const cJSON *item, int index)
{
    const char *type = json_get_text(item, "type");
    const char *call_id = json_get_text(item, "call_id");
    if (type == NULL || text_equal(type, "message")) {
        return read_message(turns, item, index);
    }
    if (text_equal(type, "reasoning")) {
        read_reasoning(turns, item);
        return true;
    }
    if (text_equal(type, "function_call")) {
        const char *name = json_get_text(item, "name");
        if (call_id == NULL || name == NULL || json_get_text(item, "arguments") == NULL) {
            return refuse_field(turns->reader, "input",
                                "item %d needs the strings call_id, name and arguments", index);
        }
        turns_add_call(turns, call_id, name, json_get(item, "arguments"));
        return true;
    }
    if (text_equal(type, "function_call_output")) {
        if (call_id == NULL || json_get(item, "output") == NULL) {
            return refuse_field(turns->reader, "input", "item %d needs call_id and output", index);
        }
        turns_begin_result(turns, call_id);
        return turns_add_content(turns, "input", json_get(item, "output"));
    }
    return refuse_field(turns->reader, "input",
                        "item %d has the type %.40s; this server takes message, reasoning, "
                        "function_call and function_call_output",
                        index, type);
}

static bool read_input(struct turns *turns)
{
    const cJSON *instructions = json_get(turns->reader->body, "instructions");
    const cJSON *input = json_get(turns->reader->body, "input");
    if (instructions != NULL) {
        if (!cJSON_IsString(instructions)) {
            return refuse_field(turns->reader, "instructions", "must be a string");
        }
        turns_begin(turns, "system");
        turns_add_text(turns, instructions->valuestring);
    }
    if (cJSON_IsString(input)) {
        turns_begin(turns, "user");
        return turns_add_content(turns, "input", input);
    }
    if (!cJSON_IsArray(input) || cJSON_GetArraySize(input) == 0) {
        return refuse_field(turns->reader, "input",
                            "is required: a string or a list of at least one item");
    }
    int index = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, input) {
        if (!read_item(turns, item, index++)) {
            return false;
        }
    }
    return true;
}

static void repeat_number(struct reader *reader, const char *key, float used)
{
    struct buffer *out = &reader->request->repeated;
    buffer_printf(out, ",\"%s\":", key);
    if (json_get(reader->body, key) != NULL) {
        json_write(out, json_get(reader->body, key));
    } else {
        buffer_printf(out, "%g", (double)used);
    }
}

/* A response repeats how it was asked for. */
static void repeat_members(struct reader *reader)
{
    static const struct {
        const char *key;
        const char *absent;
    } members[] = {
        {"instructions", "null"}, {"max_output_tokens", "null"},
        {"metadata", "{}"},       {"parallel_tool_calls", "true"},
        {"reasoning", "null"},    {"tool_choice", "\"auto\""},
        {"tools", "[]"},          {"text", "{\"format\":{\"type\":\"text\"}}"},
    };
    const struct sampling *sampling = &reader->request->generation.sampling;
    struct buffer *out = &reader->request->repeated;
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const cJSON *given = json_get(reader->body, members[i].key);
        buffer_printf(out, ",\"%s\":%s", members[i].key, given == NULL ? members[i].absent : "");
        if (given != NULL) {
            json_write(out, given);
        }
    }
    repeat_number(reader, "temperature", sampling->temperature);
    repeat_number(reader, "top_p", sampling->top_p);
    buffer_append_text(out, ",\"background\":false,\"previous_response_id\":null,\"store\":false,"
                            "\"truncation\":\"disabled\"");
}

static bool read_request(struct reader *reader)
{
    const cJSON *object = NULL;
    reader->messages_key = "input";
    reader->cap_key = "max_output_tokens";
    if (!refuse_options(reader, unsupported) || !read_include(reader) || !read_effort(reader) ||
        !read_object(reader, "text", &object) || !read_object(reader, "metadata", &object) ||
        !read_single_generation(reader) || !turns_read(reader, read_input)) {
        return false;
    }
    repeat_members(reader);
    const cJSON *format = json_get(json_get(reader->body, "text"), "format");
    if (!read_format(reader, "text.format", format, format) ||
        !turns_read_tools(reader, "function", "parameters") || !read_conversation_prompt(reader)) {
        return false;
    }
    return reader->request->repeated.length <= MAX_REPEATED_BYTES ||
           refuse_field(reader, "metadata",
                        "with instructions, tools and text it may take at most %zu MiB",
                        (size_t)(MAX_REPEATED_BYTES / MIB));
}

static const struct {
    const char *id_prefix;
    const char *delta_event;
    const char *done_event;
    const char *part_opening; /* of its one content part, up to the text; NULL if it has none */
} kinds[] = {
    [PART_TEXT] = {"msg_", "response.output_text.delta", "response.output_text.done",
                   "{\"type\":\"output_text\",\"annotations\":[],\"logprobs\":[],\"text\":"},
    [PART_REASONING] = {"rs_", "response.reasoning_text.delta", "response.reasoning_text.done",
                        "{\"type\":\"reasoning_text\",\"text\":"},
    [PART_TOOL_CALL] = {"fc_", "response.function_call_arguments.delta",
                        "response.function_call_arguments.done"},
};

static void write_part(struct buffer *out, const struct reply_event *event)
{
    buffer_append_text(out, kinds[event->part_kind].part_opening);
    write_slice(out, event->text);
    buffer_append_char(out, '}');
}

/* As it is at the start or the end of its part. */
static void write_item(struct buffer *out, const struct encoder *encoder,
                       const struct reply_event *event)
{
    bool ended = event->kind == EVENT_PART_END;
    const char *status = finish_is_at_length(event->finish) ? "incomplete" : "completed";
    buffer_append_text(out, "{\"id\":");
    encoder_write_part_id(out, encoder, kinds[event->part_kind].id_prefix, event->part);
    buffer_printf(out, ",\"status\":\"%s\",", ended ? status : "in_progress");
    if (event->part_kind == PART_TOOL_CALL) {
        buffer_append_text(out, "\"type\":\"function_call\",\"call_id\":");
        encoder_write_part_id(out, encoder, "call_", event->part);
        buffer_append_text(out, ",\"name\":");
        write_slice(out, event->name);
        buffer_append_text(out, ",\"arguments\":");
        write_slice(out, event->text);
    } else {
        buffer_append_text(out, event->part_kind == PART_TEXT
                                    ? "\"type\":\"message\",\"role\":\"assistant\",\"content\":["
                                    : "\"type\":\"reasoning\",\"summary\":[],\"content\":[");
        if (ended) {
            write_part(out, event);
        }
        buffer_append_char(out, ']');
    }
    buffer_append_char(out, '}');
}

static void keep_item(struct encoder *encoder, const struct reply_event *event)
{
    struct buffer *items = &encoder->parts.json;
    buffer_append_text(items, items->length > 0 ? "," : "");
    write_item(items, encoder, event);
}

static void write_usage(struct buffer *out, const struct usage *usage)
{
    if (usage == NULL) {
        buffer_append_text(out, "null");
        return;
    }
    buffer_printf(out,
                  "{\"input_tokens\":%" PRId64
                  ",\"input_tokens_details\":{\"cached_tokens\":%" PRId64
                  ",\"cache_write_tokens\":0},\"output_tokens\":%" PRId64
                  ",\"output_tokens_details\":{\"reasoning_tokens\":%" PRId64
                  "},\"total_tokens\":%" PRId64 "}",
                  usage->prompt_tokens, usage->cached_tokens, usage->completion_tokens,
                  usage->reasoning_tokens, usage->total_tokens);
}

/* A failed response has a list of codes of its own. */
static const char *failure_code(int status)
{
    if (status == HTTP_STATUS_TOO_MANY) {
        return "rate_limit_exceeded";
    }
    return status >= HTTP_STATUS_INTERNAL_ERROR ? "server_error" : "invalid_prompt";
}

static void write_status(struct buffer *out, const struct reply_event *event)
{
    if (event->kind == EVENT_ERROR) {
        buffer_printf(
            out, "\"failed\",\"incomplete_details\":null,\"error\":{\"code\":\"%s\",\"message\":",
            failure_code(event->problem->status));
        write_text(out, event->problem->error.message);
        buffer_append_char(out, '}');
    } else if (event->kind != EVENT_FINISH) {
        buffer_append_text(out, "\"in_progress\",\"incomplete_details\":null,\"error\":null");
    } else if (finish_is_at_length(event->finish)) {
        buffer_append_text(out, "\"incomplete\",\"incomplete_details\":{\"reason\":\"max_output_"
                                "tokens\"},\"error\":null");
    } else {
        buffer_printf(
            out,
            "\"completed\",\"incomplete_details\":null,\"error\":null,\"completed_at\":%" PRId64,
            clock_wall_ns() / NS_PER_S);
    }
}

/* As it is after this CHOICE, FINISH or ERROR. */
static void write_response(struct buffer *out, const struct encoder *encoder,
                           const struct reply_event *event)
{
    buffer_printf(
        out, "{\"id\":\"resp_%s\",\"object\":\"response\",\"created_at\":%" PRId64 ",\"status\":",
        encoder->id_text, encoder->created_s);
    write_status(out, event);
    encoder_write_model(out, encoder);
    buffer_append_text(out, ",\"output\":[");
    buffer_append(out, encoder->parts.json.data, encoder->parts.json.length);
    buffer_append_text(out, "],\"usage\":");
    write_usage(out, event->kind == EVENT_FINISH ? event->usage : NULL);
    if (encoder->request != NULL) {
        buffer_append(out, encoder->request->repeated.data, encoder->request->repeated.length);
    }
    buffer_append_char(out, '}');
}

static void gather(struct encoder *encoder, const struct reply_event *event)
{
    if (event->kind == EVENT_PART_END) {
        keep_item(encoder, event);
    } else if (event->kind == EVENT_FINISH) {
        struct buffer json = {0};
        write_response(&json, encoder, event);
        http_body_take(&encoder->body, &json);
    }
}

static struct buffer *begin_event(struct encoder *encoder, const char *name)
{
    struct buffer *out = encoder_begin_typed_event(encoder, name);
    buffer_append_text(out, ",\"sequence_number\":");
    write_count(out, (uint64_t)encoder->event_count);
    return out;
}

static void end_event(struct encoder *encoder, struct buffer *out)
{
    buffer_append_char(out, '}');
    encoder_end_event(encoder);
}

static void send_response(struct encoder *encoder, const char *name,
                          const struct reply_event *event)
{
    struct buffer *out = begin_event(encoder, name);
    buffer_append_text(out, ",\"response\":");
    write_response(out, encoder, event);
    end_event(encoder, out);
}

static void send_item(struct encoder *encoder, const char *name, const struct reply_event *event)
{
    struct buffer *out = begin_event(encoder, name);
    buffer_printf(out, ",\"output_index\":%d,\"item\":", event->part_index);
    write_item(out, encoder, event);
    end_event(encoder, out);
}

static struct buffer *begin_event_in_item(struct encoder *encoder, const char *name,
                                          const struct reply_event *event)
{
    struct buffer *out = begin_event(encoder, name);
    buffer_append_text(out, ",\"item_id\":");
    encoder_write_part_id(out, encoder, kinds[event->part_kind].id_prefix, event->part);
    buffer_append_text(out, ",\"output_index\":");
    write_count(out, (uint64_t)event->part_index);
    if (event->part_kind != PART_TOOL_CALL) {
        buffer_append_text(out, ",\"content_index\":0");
    }
    return out;
}

static void send_part(struct encoder *encoder, const char *name, const struct reply_event *event)
{
    if (event->part_kind != PART_TOOL_CALL) {
        struct buffer *out = begin_event_in_item(encoder, name, event);
        buffer_append_text(out, ",\"part\":");
        write_part(out, event);
        end_event(encoder, out);
    }
}

static void send_text(struct encoder *encoder, const char *name, const char *member,
                      const struct reply_event *event)
{
    struct buffer *out = begin_event_in_item(encoder, name, event);
    buffer_append_text(out, member);
    write_slice(out, event->text);
    if (event->part_kind == PART_TEXT) {
        buffer_append_text(out, ",\"logprobs\":[]");
    }
    end_event(encoder, out);
}

static void send_start(struct encoder *encoder)
{
    static const struct reply_event start = {EVENT_CHOICE};
    if (encoder->event_count == 0) {
        send_response(encoder, "response.created", &start);
        send_response(encoder, "response.in_progress", &start);
    }
}

static void send_failure(struct encoder *encoder, const struct reply_event *event)
{
    send_start(encoder);
    struct buffer *out = begin_event(encoder, "error");
    buffer_append_text(out, ",\"error\":");
    openai_write_error_object(out, event->problem);
    end_event(encoder, out);
    send_response(encoder, "response.failed", event);
}

static void stream(struct encoder *encoder, const struct reply_event *event)
{
    switch (event->kind) {
    case EVENT_CHOICE:
        send_start(encoder);
        break;
    case EVENT_PART_START:
        send_item(encoder, "response.output_item.added", event);
        send_part(encoder, "response.content_part.added", event);
        break;
    case EVENT_TEXT:
    case EVENT_REASONING:
    case EVENT_TOOL_ARGUMENTS:
        send_text(encoder, kinds[event->part_kind].delta_event, ",\"delta\":", event);
        break;
    case EVENT_PART_END:
        send_text(encoder, kinds[event->part_kind].done_event,
                  event->part_kind == PART_TOOL_CALL ? ",\"arguments\":" : ",\"text\":", event);
        send_part(encoder, "response.content_part.done", event);
        send_item(encoder, "response.output_item.done", event);
        keep_item(encoder, event);
        break;
    case EVENT_FINISH:
        send_response(encoder,
                      finish_is_at_length(event->finish) ? "response.incomplete"
                                                         : "response.completed",
                      event);
        break;
    case EVENT_ERROR:
        /* After the last event the client has its whole answer. */
        if (!encoder->parts.finished) {
            send_failure(encoder, event);
        }
        break;
    default:
        break;
    }
}

static const struct dialect dialect = {
    .name = "responses",
    .features = HAS_STREAMS | HAS_FINISH_REASONS | HAS_USAGE | HAS_TOOLS | HAS_REASONING |
                HAS_ERROR_CODES | HAS_ITEMS,
    .write_error = openai_write_error,
    .stream = stream,
    .gather = gather,
};

const struct endpoint responses_endpoint = {&dialect, read_request};
