/* The upstream's answers in Anthropic's Messages: one block of text. */
#include "conformance/gateway/body.h"

#define BLOCK "{\"type\":\"text\",\"text\":%s}"
#define MESSAGE(blocks, stop_reason)                                                               \
    "{\"id\":\"msg_weir\",\"type\":\"message\",\"role\":\"assistant\",\"model\":\"" UPSTREAM_MODEL \
    "\",\"content\":[" blocks "],\"stop_reason\":" stop_reason                                     \
    ",\"stop_sequence\":null,\"usage\":{\"input_tokens\":1,\"output_tokens\":%d}}"
#define FAILURE \
    "{\"type\":\"error\",\"error\":{\"type\":\"api_error\",\"message\":\"" UPSTREAM_FAILURE "\"}}"

/* The name of an event, and then its data. */
#define EVENT(type, members) type, "{\"type\":\"" type "\"" members "}"

static void write_plain(struct buffer *out, const char *text, int32_t tokens)
{
    buffer_printf(out, MESSAGE(BLOCK, "\"end_turn\""), text, tokens);
}

static void write_start(struct upstream_body *body)
{
    upstream_add_event(body, EVENT("message_start", ",\"message\":" MESSAGE("", "null")), 1);
    upstream_add_event(body, EVENT("content_block_start", ",\"index\":0,\"content_block\":" BLOCK),
                       "\"\"");
    upstream_add_event(body, EVENT("ping", ""));
}

static void write_token(struct upstream_body *body, const char *text)
{
    upstream_add_event(body,
                       EVENT("content_block_delta",
                             ",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":%s}"),
                       text);
}

static void write_end(struct upstream_body *body, const char *text UNUSED, int32_t tokens)
{
    upstream_add_event(body, EVENT("content_block_stop", ",\"index\":0"));
    upstream_add_event(body,
                       EVENT("message_delta", ",\"delta\":{\"stop_reason\":\"end_turn\",\"stop_"
                                              "sequence\":null},\"usage\":{\"output_tokens\":%d}"),
                       tokens);
    upstream_add_event(body, EVENT("message_stop", ""));
}

static void write_error(struct upstream_body *body)
{
    upstream_add_event(body, "error", FAILURE);
}

const struct upstream_api upstream_messages = {
    .path = "/messages",
    .error_body = FAILURE,
    .write_plain = write_plain,
    .write_start = write_start,
    .write_token = write_token,
    .write_end = write_end,
    .write_error = write_error,
};
