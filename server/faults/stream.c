/* Faults in how a stream is paced, framed and ended. */
#include "lib/base/utf8.h"
#include "server/faults/fault.h"

#include <string.h>

void gather_tokens(struct injection *injection, struct reply_event event)
{
    const struct reply_event *held = &injection->held.event;
    if (event.kind != held->kind || event.choice != held->choice) {
        injection_pass_held(injection);
    }
    if (!injection_is_token(injection, event)) {
        injection_pass(injection, event);
        return;
    }
    injection->count = injection->held.is_set ? injection->count + 1 : 1;
    injection_hold(injection, event);
    if (injection->count == injection->fault.n) {
        injection_pass_held(injection);
    }
}

/* With no size, everything waits for the end. */
static void fill_buffer(struct injection *injection, struct buffer *wire)
{
    struct buffer *withheld = &injection->withheld;
    size_t size = (size_t)injection->fault.size;
    buffer_append(withheld, wire->data, wire->length);
    buffer_truncate(wire, 0);
    if (size > 0 && withheld->length >= size) {
        size_t blocks_length = withheld->length / size * size;
        buffer_append(wire, withheld->data, blocks_length);
        buffer_consume(withheld, blocks_length);
    }
}

static void cut_json_short(struct injection *injection, struct buffer *wire)
{
    const char *json = memchr(wire->data, '{', wire->length);
    if (json != NULL && injection->count++ == injection->fault.at) {
        size_t start = (size_t)(json - wire->data);
        buffer_truncate(wire, start + (wire->length - start) * 2 / 3);
        buffer_truncate(wire, utf8_whole_prefix(wire->data, wire->length));
        buffer_append_text(wire, "\n\n");
    }
}

/* As when each token is decoded alone, and every byte beyond ASCII is a token. */
static void decode_bytes_alone(struct injection *injection, struct reply_event event)
{
    if (injection_is_token(injection, event)) {
        buffer_truncate(&injection->bytes, 0);
        for (size_t i = 0; i < event.text.length; i++) {
            utf8_append_repaired(&injection->bytes, &event.text.bytes[i], 1);
        }
        event.text = slice_of(&injection->bytes);
    }
    injection_pass(injection, event);
}

static void truncate_stream(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        proxy_crash(injection->proxy);
    }
    injection_pass(injection, event);
}

static void reset_stream(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        proxy_reset(injection->proxy);
    }
    injection_pass(injection, event);
}

void drop_done(struct injection *injection, struct reply_event event)
{
    if (event.kind != EVENT_DONE || !injection->proxy->streams) {
        injection_pass(injection, event);
    }
}

static void fail_stream(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        proxy_fail(injection->proxy, HTTP_STATUS_INTERNAL_ERROR,
                   "generation failed (the fault error-mid-stream)");
    }
    injection_pass(injection, event);
}

static void mislabel(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_START) {
        event.content_type = HTTP_JSON;
    }
    injection_pass(injection, event);
}

const struct fault_row stream_faults[] = {
    {"single-event", NULL, "The whole answer comes in one event, at the end.", HAS_STREAMS,
     .event = gather_tokens},
    {"buffer-all", NULL, "Every event is held back until the end.", HAS_STREAMS,
     .frame = fill_buffer},
    {"buffer-blocks", "size=8192", "A stream comes in blocks of `size` bytes.", HAS_STREAMS,
     .frame = fill_buffer},
    {"bad-json", "at=3", "The JSON of event number `at` is cut short.", HAS_STREAMS,
     .frame = cut_json_short},
    {"split-utf8", NULL, "A stream has U+FFFD for each byte of a character beyond ASCII.",
     HAS_STREAMS, .event = decode_bytes_alone},
    {"truncate", "at=3", "After `at` tokens the body ends, with neither finish nor error.",
     HAS_STREAMS, .event = truncate_stream},
    {"reset-mid-stream", "at=3", "After `at` tokens the connection is reset.", HAS_STREAMS,
     .event = reset_stream},
    {"no-done", NULL, "A stream ends without its [DONE] or message_stop event.",
     HAS_CHOICES | HAS_BLOCKS, .event = drop_done},
    {"error-mid-stream", "at=3", "After `at` tokens a stream ends with an error event.",
     HAS_STREAMS, .event = fail_stream},
    {"wrong-content-type", NULL, "A stream is labelled application/json.", HAS_STREAMS,
     .event = mislabel},
    {NULL},
};
