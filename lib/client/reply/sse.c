#include "lib/client/reply/sse.h"

#include "lib/base/utf8.h"

#include <string.h>

#define MAX_STRAY_BYTES (16 * KIB)

static bool is_named(const char *name, size_t length, const char *wanted)
{
    return length == strlen(wanted) && memcmp(name, wanted, length) == 0;
}

static void take_field(struct sse_parser *parser, const char *line, size_t length)
{
    const char *end = line + length;
    const char *colon = memchr(line, ':', length);
    size_t name_length = colon != NULL ? (size_t)(colon - line) : length;
    const char *value = colon != NULL ? colon + 1 : end;
    value += value < end && *value == ' ';
    size_t value_length = (size_t)(end - value);

    struct sse_event *event = &parser->event;
    if (is_named(line, name_length, "data")) {
        if (event->has_data) {
            buffer_append_char(&event->data, '\n');
        }
        buffer_append(&event->data, value, value_length);
        event->has_data = true;
    } else if (is_named(line, name_length, "event")) {
        buffer_truncate(&event->type, 0);
        buffer_append(&event->type, value, value_length);
    } else if (is_named(line, name_length, "error")) {
        buffer_truncate(&event->error, 0);
        buffer_append(&event->error, value, value_length);
    } else if (!is_named(line, name_length, "id") && !is_named(line, name_length, "retry")) {
        if (parser->stray.length < MAX_STRAY_BYTES) {
            buffer_append(&parser->stray, line, MIN(length, MAX_STRAY_BYTES));
            buffer_append_char(&parser->stray, '\n');
        }
        return;
    }
    parser->has_fields = true;
}

/* Returns whether the line is blank. */
static bool take_line(struct sse_parser *parser, const char *line, size_t length)
{
    if (!parser->past_first_line) {
        size_t mark = utf8_bom_length(line, length);
        parser->had_byte_order_mark = mark > 0;
        parser->past_first_line = true;
        line += mark;
        length -= mark;
    }
    if (length > 0 && line[0] != ':') {
        take_field(parser, line, length);
    }
    return length == 0;
}

static void dispatch(struct sse_parser *parser, sse_listener listener, void *context)
{
    if (parser->has_fields) {
        listener(context, &parser->event);
        buffer_truncate(&parser->event.data, 0);
        buffer_truncate(&parser->event.type, 0);
        buffer_truncate(&parser->event.error, 0);
        parser->event.has_data = false;
        parser->has_fields = false;
    }
}

static const char *find(const char *from, const char *end, char character)
{
    const char *found = memchr(from, character, (size_t)(end - from));
    return found != NULL ? found : end;
}

bool sse_feed(struct sse_parser *parser, const char *bytes, size_t length, sse_listener listener,
              void *context)
{
    const char *end = bytes + length;
    const char *next_cr = find(bytes, end, '\r');
    const char *next_lf = find(bytes, end, '\n');
    while (bytes < end) {
        bool ends_crlf = parser->after_cr && *bytes == '\n';
        parser->after_cr = false;
        if (ends_crlf) {
            bytes++;
            continue;
        }
        next_cr = next_cr < bytes ? find(bytes, end, '\r') : next_cr;
        next_lf = next_lf < bytes ? find(bytes, end, '\n') : next_lf;
        const char *line_end = MIN(next_cr, next_lf);
        const char *line = bytes;
        size_t line_length = (size_t)(line_end - bytes);
        if (parser->event.data.length + parser->line.length + line_length > SSE_MAX_EVENT_BYTES) {
            return false;
        }
        if (line_end == end || parser->line.length > 0) {
            buffer_append(&parser->line, line, line_length);
            line = parser->line.data;
            line_length = parser->line.length;
        }
        if (line_end == end) {
            break;
        }
        if (take_line(parser, line, line_length)) {
            dispatch(parser, listener, context);
        }
        buffer_truncate(&parser->line, 0);
        parser->after_cr = *line_end == '\r';
        bytes = line_end + 1;
    }
    return true;
}

bool sse_end(struct sse_parser *parser)
{
    take_line(parser, buffer_text(&parser->line), parser->line.length);
    buffer_truncate(&parser->line, 0);
    return parser->event.has_data;
}

void sse_free(struct sse_parser *parser)
{
    buffer_free(&parser->event.data);
    buffer_free(&parser->event.type);
    buffer_free(&parser->event.error);
    buffer_free(&parser->line);
    buffer_free(&parser->stray);
}
