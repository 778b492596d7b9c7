#include "server/http/body.h"

/* Parts below this are joined: that takes microseconds, and saves an allocation and an iovec. */
#define SMALL_PART_BYTES (64 * KIB)

void http_body_take(struct http_body *body, struct buffer *bytes)
{
    struct buffer *last = body->parts.count > 0 ? &body->parts.items[body->parts.count - 1] : NULL;
    body->length += bytes->length;
    if (last != NULL && MAX(last->length, bytes->length) < SMALL_PART_BYTES) {
        buffer_append(last, buffer_text(bytes), bytes->length);
        buffer_free(bytes);
    } else {
        *ARRAY_ADD(&body->parts) = *bytes;
        *bytes = (struct buffer){0};
    }
}

void http_body_join(struct http_body *body, struct http_body *more)
{
    for (size_t i = 0; i < more->parts.count; i++) {
        http_body_take(body, &more->parts.items[i]);
    }
    http_body_free(more);
}

void http_body_free(struct http_body *body)
{
    for (size_t i = 0; i < body->parts.count; i++) {
        buffer_free(&body->parts.items[i]);
    }
    free(body->parts.items);
    *body = (struct http_body){0};
}
