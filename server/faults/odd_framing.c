/* What respectable servers do differently around their events. */
#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "server/faults/fault.h"

#include <string.h>

/* `limit` is the most replacements to make. */
static void replace(struct buffer *wire, const char *old, const char *replacement, size_t limit)
{
    struct buffer edited = {0};
    const char *rest = buffer_text(wire);
    for (const char *found = strstr(rest, old); found != NULL && limit > 0;
         found = strstr(rest, old), limit--) {
        buffer_append(&edited, rest, (size_t)(found - rest));
        buffer_append_text(&edited, replacement);
        rest = found + strlen(old);
    }
    buffer_append_text(&edited, rest);
    buffer_free(wire);
    *wire = edited;
}

static void prepend(struct buffer *wire, const char *text)
{
    replace(wire, "", text, 1);
}

static void add_comment(struct injection *injection UNUSED, struct buffer *wire)
{
    prepend(wire, ": keep-alive\n\n");
}

static void end_lines_with_crlf(struct injection *injection UNUSED, struct buffer *wire)
{
    replace(wire, "\n", "\r\n", SIZE_MAX);
}

static void end_lines_with_cr(struct injection *injection UNUSED, struct buffer *wire)
{
    replace(wire, "\n", "\r", SIZE_MAX);
}

static void omit_space(struct injection *injection UNUSED, struct buffer *wire)
{
    replace(wire, "data: ", "data:", 1);
}

static void break_data(struct injection *injection UNUSED, struct buffer *wire)
{
    replace(wire, "{", "{\ndata: ", 1);
}

static void start_with_bom(struct injection *injection, struct buffer *wire)
{
    if (injection->count++ == 0) {
        prepend(wire, UTF8_BOM);
    }
}

static void start_with_retry(struct injection *injection, struct buffer *wire)
{
    if (injection->count++ == 0) {
        prepend(wire, "retry: 3000\n\n");
    }
}

static void note_streaming(struct injection *injection, cJSON *body)
{
    injection->count =
        json_get_bool(body, "stream", false) || injection->proxy->outlet->endpoint->always_streams;
}

static void refuse_in_stream(struct injection *injection, struct reply_event event)
{
    if (injection->count > 0 && injection_refuses(injection, event)) {
        injection->proxy->streams = true;
        injection_pass(injection, (struct reply_event){EVENT_START, .content_type = EVENT_STREAM});
    }
    injection_pass(injection, event);
}

static void use_error_field(struct injection *injection UNUSED, struct buffer *wire)
{
    replace(wire, "data: {\"error\":", "error: {\"error\":", 1);
}

static void delay_headers(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_START) {
        injection_hold(injection, event);
    } else {
        injection_pass_held(injection);
        injection_pass(injection, event);
    }
}

static void announce_close(struct injection *injection, struct reply_event event)
{
    if (injection->count++ == 0) {
        http_add_header(injection->proxy->outlet->exchange, "Connection", "close");
    }
    injection_pass(injection, event);
}

static void omit_name(struct injection *injection UNUSED, struct buffer *wire)
{
    char *name = strstr(wire->data, "event: ");
    const char *data = strstr(wire->data, "data:");
    if (name != NULL && data != NULL && name < data) {
        memmove(name, data, strlen(data) + 1);
        buffer_truncate(wire, strlen(wire->data));
    }
}

static void add_done(struct injection *injection, struct reply_event event)
{
    injection_pass(injection, event);
    if (event.kind == EVENT_DONE) {
        buffer_append_text(&injection->bytes, "[DONE]");
        pipeline_send_data(injection->proxy, NULL, &injection->bytes);
    }
}

static void add_ping(struct injection *injection, struct buffer *wire)
{
    if (injection->count++ > 0) {
        prepend(wire, "event: ping\ndata: {\"type\": \"ping\"}\n\n");
    }
}

static void add_unknown_event(struct injection *injection, struct buffer *wire)
{
    if (injection->count++ > 0) {
        prepend(wire, "event: x_progress\ndata: {\"type\":\"x_progress\"}\n\n");
    }
}

static void pad_json(struct injection *injection UNUSED, struct buffer *wire)
{
    const char *brace = strrchr(wire->data, '}');
    if (brace != NULL) {
        char *tail = text_copy(brace);
        buffer_truncate(wire, (size_t)(brace - wire->data));
        buffer_printf(wire, "       %s", tail);
        free(tail);
    }
}

const struct fault_row framing_oddities[] = {
    {"comments", NULL, "A comment comes before each event.", HAS_STREAMS, .frame = add_comment},
    {"crlf", NULL, "Lines end with CR and LF.", HAS_STREAMS, .frame = end_lines_with_crlf},
    {"cr", NULL, "Lines end with CR alone.", HAS_STREAMS, .frame = end_lines_with_cr},
    {"no-space", NULL, "No space follows the name of the data field.", HAS_STREAMS,
     .frame = omit_space},
    {"multi-line-data", NULL, "An event's JSON takes two data lines.", HAS_STREAMS,
     .frame = break_data},
    {"late-headers", NULL, "A stream's headers wait for its first token.", HAS_STREAMS,
     .event = delay_headers},
    {"connection-close", NULL, "Every reply closes its connection, and says so.",
     .event = announce_close},
    {"no-done", NULL, "A stream ends without its [DONE] event.", HAS_CHOICES, .event = drop_done},
    {"bom", NULL, "A stream starts with a byte order mark.", HAS_STREAMS, .frame = start_with_bom},
    {"retry-event", NULL, "A stream starts with an event that has only a retry field.", HAS_STREAMS,
     .frame = start_with_retry},
    {"error-in-200", NULL, "A bad streamed request gets HTTP 200 and an error event.", HAS_STREAMS,
     .body = note_streaming, .event = refuse_in_stream},
    {"error-field", NULL, "As error-in-200, with a field called error in place of data.",
     HAS_UNNAMED_EVENTS, .body = note_streaming, .event = refuse_in_stream,
     .frame = use_error_field},
    {"no-event-names", NULL, "Events have no event field; only their JSON has the type.", HAS_ITEMS,
     .frame = omit_name},
    {"done-sentinel", NULL, "A [DONE] event follows the last.", HAS_PARTS, .part = add_done},
    {"pings", NULL, "A ping event comes between any two others.", HAS_BLOCKS, .frame = add_ping},
    {"unknown-events", NULL, "An event of an unknown type comes between any two others.",
     HAS_BLOCKS, .frame = add_unknown_event},
    {"padded-json", NULL, "An event's JSON has spaces before its last brace.", HAS_BLOCKS,
     .frame = pad_json},
    {NULL},
};
