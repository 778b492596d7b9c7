/* The JSON values that replies are written from. */
#ifndef WEIR_DIALECTS_VALUES_H
#define WEIR_DIALECTS_VALUES_H

#include "lib/base/buffer.h"

#include <stdint.h>

/* Bytes that belong to someone else. All zero is empty. */
struct slice {
    const char *bytes;
    size_t length;
};

static inline struct slice slice_of(const struct buffer *buffer)
{
    return (struct slice){buffer->data, buffer->length};
}

void write_text(struct buffer *out, const char *text); /* as a JSON string; NULL is null */
void write_bytes(struct buffer *out, const struct buffer *bytes);
void write_slice(struct buffer *out, struct slice slice);
void write_count(struct buffer *out, uint64_t value);
void write_float(struct buffer *out, float value);

#endif
