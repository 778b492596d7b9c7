/* The pieces that an answer reaches its client in. */
#ifndef WEIR_ANSWER_DELTA_H
#define WEIR_ANSWER_DELTA_H

#include "lib/base/buffer.h"

#include <stdint.h>

enum delta_kind {
    DELTA_TEXT,
    DELTA_REASONING,
    DELTA_TOOL_NAME, /* opens call `tool_index`, with its whole name */
    DELTA_TOOL_ARGUMENTS,
};

struct delta {
    enum delta_kind kind;
    int32_t tool_index;
    const char *bytes; /* valid UTF-8, never empty, valid only during the call */
    size_t length;
};

typedef void (*delta_sink)(void *context, const struct delta *delta);

/* Gathers bytes of one kind into one delta. */
struct delta_writer {
    delta_sink sink;
    void *context;
    int32_t tool_calls; /* opened so far */
    enum delta_kind kind;
    struct buffer pending;
};

/* Each DELTA_TOOL_NAME opens a call, and must be followed by its arguments. */
void delta_writer_add(struct delta_writer *writer, enum delta_kind kind, const char *bytes,
                      size_t length);
void delta_writer_flush(struct delta_writer *writer);

#endif
