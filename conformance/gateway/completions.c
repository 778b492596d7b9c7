/* The upstream's answers in OpenAI's text completions. */
#include "conformance/gateway/openai.h"

#define LAST OPENAI_REPLY("text_completion", "\"stop\"", "\"text\":%s", OPENAI_USAGE)

static void write_plain(struct buffer *out, const char *text, int32_t tokens)
{
    buffer_printf(out, LAST, text, tokens, tokens + 1);
}

static void write_token(struct upstream_body *body, const char *text)
{
    upstream_add_event(body, NULL, OPENAI_REPLY("text_completion", "null", "\"text\":%s", ""),
                       text);
}

static void write_end(struct upstream_body *body, const char *text UNUSED, int32_t tokens)
{
    upstream_add_event(body, NULL, LAST, "\"\"", tokens, tokens + 1);
    upstream_add_event(body, NULL, "[DONE]");
}

static void write_error(struct upstream_body *body)
{
    upstream_add_event(body, NULL, OPENAI_ERROR);
}

const struct upstream_api upstream_completions = {
    .path = "/completions",
    .error_body = OPENAI_ERROR,
    .write_plain = write_plain,
    .write_token = write_token,
    .write_end = write_end,
    .write_error = write_error,
};
