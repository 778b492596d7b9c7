/* The bytes of the upstream's answers. Each API is one file, and one row of `apis` in upstream.c.
 * They share nothing with `weir serve`, nor with the decoders that read them back. */
#ifndef WEIR_CONFORMANCE_GATEWAY_BODY_H
#define WEIR_CONFORMANCE_GATEWAY_BODY_H

#include "conformance/gateway/upstream.h"

#define UPSTREAM_MODEL "weir-upstream"
#define UPSTREAM_FAILURE "a planned failure"

struct upstream_body {
    struct buffer bytes;
    size_t token_ends[MAX_UPSTREAM_TOKENS]; /* where the event of each token ends */
    enum upstream_framing framing;
    int32_t events;
};

/* Each text is a JSON string, with its quotes. */
struct upstream_api {
    const char *path;        /* how it ends */
    const char *stream_path; /* one that streams whatever the request says; or NULL */
    const char *error_body;  /* of HTTP 500 */
    void (*write_plain)(struct buffer *out, const char *text, int32_t tokens);

    void (*write_start)(struct upstream_body *body); /* may be NULL */
    void (*write_token)(struct upstream_body *body, const char *text);
    /* May be NULL. `text` is the whole answer. */
    void (*write_end)(struct upstream_body *body, const char *text, int32_t tokens);
    void (*write_error)(struct upstream_body *body);
};

extern const struct upstream_api upstream_chat;
extern const struct upstream_api upstream_completions;
extern const struct upstream_api upstream_responses;
extern const struct upstream_api upstream_messages;
extern const struct upstream_api upstream_triton;

void upstream_body_write(struct upstream_body *body, const struct upstream_plan *plan,
                         const struct upstream_api *api, bool stream);

/* `name` may be NULL. */
PRINTF_LIKE(3, 4)
void upstream_add_event(struct upstream_body *body, const char *name, const char *format, ...);

#endif
