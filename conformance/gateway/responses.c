/* The upstream's answers in OpenAI's Responses: one message, with one part. */
#include "conformance/gateway/body.h"

#define PART "{\"type\":\"output_text\",\"text\":%s,\"annotations\":[],\"logprobs\":[]}"
#define ITEM(status, parts)                                                                 \
    "{\"id\":\"msg_weir\",\"type\":\"message\",\"role\":\"assistant\",\"status\":\"" status \
    "\",\"content\":[" parts "]}"
#define RESPONSE(status, items, rest)                                                            \
    "{\"id\":\"resp_weir\",\"object\":\"response\",\"created_at\":1,\"model\":\"" UPSTREAM_MODEL \
    "\",\"parallel_tool_calls\":true,\"tool_choice\":\"auto\",\"tools\":[],\"status\":\"" status \
    "\",\"output\":[" items "]" rest "}"
#define USAGE                                                                        \
    ",\"usage\":{\"input_tokens\":1,\"input_tokens_details\":{\"cached_tokens\":0}," \
    "\"output_tokens\":%d,\"output_tokens_details\":{\"reasoning_tokens\":0},\"total_tokens\":%d}"
#define COMPLETED RESPONSE("completed", ITEM("completed", PART), USAGE)
#define FAILURE                                                                   \
    "\"error\":{\"type\":\"server_error\",\"code\":\"server_error\",\"message\":" \
    "\"" UPSTREAM_FAILURE "\",\"param\":null}"
#define IN_PART "\"item_id\":\"msg_weir\",\"output_index\":0,\"content_index\":0,"

PRINTF_LIKE(3, 4)
static void add_event(struct upstream_body *body, const char *type, const char *format, ...)
{
    struct buffer members = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&members, format, arguments);
    va_end(arguments);
    upstream_add_event(body, type, "{\"type\":\"%s\",\"sequence_number\":%d,%s}", type,
                       body->events, buffer_text(&members));
    buffer_free(&members);
}

static void write_plain(struct buffer *out, const char *text, int32_t tokens)
{
    buffer_printf(out, COMPLETED, text, tokens, tokens + 1);
}

static void write_start(struct upstream_body *body)
{
    add_event(body, "response.created", "\"response\":" RESPONSE("in_progress", "", ""));
    add_event(body, "response.in_progress", "\"response\":" RESPONSE("in_progress", "", ""));
    add_event(body, "response.output_item.added",
              "\"output_index\":0,\"item\":" ITEM("in_progress", ""));
    add_event(body, "response.content_part.added", IN_PART "\"part\":" PART, "\"\"");
}

static void write_token(struct upstream_body *body, const char *text)
{
    add_event(body, "response.output_text.delta", IN_PART "\"delta\":%s,\"logprobs\":[]", text);
}

static void write_end(struct upstream_body *body, const char *text, int32_t tokens)
{
    add_event(body, "response.output_text.done", IN_PART "\"text\":%s,\"logprobs\":[]", text);
    add_event(body, "response.content_part.done", IN_PART "\"part\":" PART, text);
    add_event(body, "response.output_item.done",
              "\"output_index\":0,\"item\":" ITEM("completed", PART), text);
    add_event(body, "response.completed", "\"response\":" COMPLETED, text, tokens, tokens + 1);
}

static void write_error(struct upstream_body *body)
{
    add_event(body, "error", FAILURE);
    add_event(body, "response.failed", "\"response\":" RESPONSE("failed", "", "," FAILURE));
}

const struct upstream_api upstream_responses = {
    .path = "/responses",
    .error_body = "{" FAILURE "}",
    .write_plain = write_plain,
    .write_start = write_start,
    .write_token = write_token,
    .write_end = write_end,
    .write_error = write_error,
};
