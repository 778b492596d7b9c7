/* A reply in parts, so that a large one is put together and sent without being copied, which would
 * hold up the loop. All zero is empty. */
#ifndef WEIR_HTTP_BODY_H
#define WEIR_HTTP_BODY_H

#include "lib/base/buffer.h"

struct http_body {
    ARRAY_OF(struct buffer) parts;
    size_t length;
};

/* Both leave their second argument empty. */
void http_body_take(struct http_body *body, struct buffer *bytes);
void http_body_join(struct http_body *body, struct http_body *more);

void http_body_free(struct http_body *body);

#endif
