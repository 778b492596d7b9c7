#include "conformance/gateway/body.h"

#include "lib/base/json.h"

#include <string.h>

const char *upstream_token(int32_t position)
{
    /* Characters of two, three and four bytes, escapes, and what looks like framing. */
    static const char *const tokens[] = {"Weir",      " café", " 水门", " 🌊",      " \"quoted\"",
                                         "\n\ndata:", " \\",   " ends", " [DONE]", " here."};
    return tokens[(size_t)position % COUNT_OF(tokens)];
}

void upstream_append_text(struct buffer *out, int32_t tokens)
{
    for (int32_t position = 0; position < tokens; position++) {
        buffer_append_text(out, upstream_token(position));
    }
}

void upstream_add_event(struct upstream_body *body, const char *name, const char *format, ...)
{
    const char *line_end = body->framing == FRAMING_CRLF ? "\r\n" : "\n";
    const char *space = body->framing == FRAMING_COMMENTS ? "" : " ";
    buffer_append_text(&body->bytes, body->framing == FRAMING_COMMENTS ? ": ping\n\n" : "");
    if (name != NULL) {
        buffer_printf(&body->bytes, "event:%s%s%s", space, name, line_end);
    }
    buffer_printf(&body->bytes, "data:%s", space);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&body->bytes, format, arguments);
    va_end(arguments);
    buffer_printf(&body->bytes, "%s%s", line_end, line_end);
    body->events++;
}

/* The caller frees it. */
static char *quoted(const char *text)
{
    struct buffer out = {0};
    json_write_string(&out, text, strlen(text));
    return buffer_take(&out);
}

static void write_stream(struct upstream_body *body, const struct upstream_plan *plan,
                         const struct upstream_api *api, const char *answer)
{
    if (api->write_start != NULL) {
        api->write_start(body);
    }
    for (int32_t position = 0; position < plan->tokens; position++) {
        char *token = quoted(upstream_token(position));
        api->write_token(body, token);
        body->token_ends[position] = body->bytes.length;
        free(token);
    }
    if (plan->ending == ENDING_ERROR) {
        api->write_error(body);
    } else if (plan->ending == ENDING_PROPER && api->write_end != NULL) {
        api->write_end(body, answer, plan->tokens);
    }
}

void upstream_body_write(struct upstream_body *body, const struct upstream_plan *plan,
                         const struct upstream_api *api, bool stream)
{
    struct buffer text = {0};
    upstream_append_text(&text, plan->tokens);
    char *answer = quoted(buffer_text(&text));
    body->framing = plan->framing;
    if (stream) {
        write_stream(body, plan, api, answer);
    } else {
        api->write_plain(&body->bytes, answer, plan->tokens);
    }
    free(answer);
    buffer_free(&text);
}
