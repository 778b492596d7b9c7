/* An incremental parser of server-sent events, by the rules of the WHATWG HTML standard. The bytes
 * may be split anywhere. All zero is a new parser. */
#ifndef WEIR_CLIENT_SSE_H
#define WEIR_CLIENT_SSE_H

#include "lib/base/buffer.h"

/* Room for a generated image, or for a whole answer with its logprobs. */
#define SSE_MAX_EVENT_BYTES (16 * MIB)

/* The lines up to a blank one. The standard dispatches it only when it has data; the others are
 * given too, because some clients trip over them. Comments alone make no event. */
struct sse_event {
    bool has_data;
    struct buffer data;
    struct buffer type;
    struct buffer error; /* an `error:` field, which is not in the standard */
};

typedef void (*sse_listener)(void *context, const struct sse_event *event);

struct sse_parser {
    struct sse_event event;
    bool has_fields;
    struct buffer line;  /* the start of a line whose end has not come */
    struct buffer stray; /* the first lines that are no known field, as in a plain JSON body */
    bool after_cr;
    bool past_first_line;
    bool had_byte_order_mark;
};

/* False once an event is larger than SSE_MAX_EVENT_BYTES. */
bool sse_feed(struct sse_parser *parser, const char *bytes, size_t length, sse_listener listener,
              void *context);

/* The stream is over. Returns whether an event was left without its blank line; the standard
 * discards it. */
bool sse_end(struct sse_parser *parser);

void sse_free(struct sse_parser *parser);

#endif
