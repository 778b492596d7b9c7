/* The upstream's answers in OpenAI's chat completions. */
#include "conformance/gateway/openai.h"

#define MESSAGE(key) "\"" key "\":{\"role\":\"assistant\",\"content\":%s}"

static void write_plain(struct buffer *out, const char *text, int32_t tokens)
{
    buffer_printf(out,
                  OPENAI_REPLY("chat.completion", "\"stop\"", MESSAGE("message"), OPENAI_USAGE),
                  text, tokens, tokens + 1);
}

static void write_token(struct upstream_body *body, const char *text)
{
    upstream_add_event(body, NULL,
                       OPENAI_REPLY("chat.completion.chunk", "null", MESSAGE("delta"), ""), text);
}

static void write_end(struct upstream_body *body, const char *text UNUSED, int32_t tokens)
{
    upstream_add_event(
        body, NULL, OPENAI_REPLY("chat.completion.chunk", "\"stop\"", "\"delta\":{}", OPENAI_USAGE),
        tokens, tokens + 1);
    upstream_add_event(body, NULL, "[DONE]");
}

static void write_error(struct upstream_body *body)
{
    upstream_add_event(body, NULL, OPENAI_ERROR);
}

const struct upstream_api upstream_chat = {
    .path = "/chat/completions",
    .error_body = OPENAI_ERROR,
    .write_plain = write_plain,
    .write_token = write_token,
    .write_end = write_end,
    .write_error = write_error,
};
