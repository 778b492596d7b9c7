/* The upstream's answers in Triton's generate extension, which has no end event. */
#include "conformance/gateway/body.h"

#define OUTPUT "{\"model_name\":\"" UPSTREAM_MODEL "\",\"text_output\":%s}"
#define FAILURE "{\"error\":\"" UPSTREAM_FAILURE "\"}"

static void write_plain(struct buffer *out, const char *text, int32_t tokens UNUSED)
{
    buffer_printf(out, OUTPUT, text);
}

static void write_token(struct upstream_body *body, const char *text)
{
    upstream_add_event(body, NULL, OUTPUT, text);
}

static void write_error(struct upstream_body *body)
{
    upstream_add_event(body, NULL, FAILURE);
}

const struct upstream_api upstream_triton = {
    .path = "/generate",
    .stream_path = "/generate_stream",
    .error_body = FAILURE,
    .write_plain = write_plain,
    .write_token = write_token,
    .write_error = write_error,
};
