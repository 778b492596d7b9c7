/* Asks whether a target still generates, with one-token requests on new connections: a wedged
 * server keeps answering /health. It runs on the client's loop, beside whatever else runs there. */
#ifndef WEIR_CLIENT_LIVENESS_H
#define WEIR_CLIENT_LIVENESS_H

#include "lib/client/transport/client.h"

enum liveness {
    LIVENESS_PENDING,
    LIVENESS_ALIVE,
    LIVENESS_BUSY,     /* it answers only 429 or 503 */
    LIVENESS_REFUSING, /* with another 4xx, as when a key expires */
    LIVENESS_FAILING,  /* it takes requests, and each breaks */
    LIVENESS_MUTE,     /* it answers, and no longer with text; one token cannot show that */
    LIVENESS_WEDGED,
    LIVENESS_DEAD,   /* it takes no connection */
    LIVENESS_UNTOLD, /* this process was interrupted, or lacked the means to ask */
};

struct liveness_settings {
    bool stream;
    int64_t timeout_ns; /* the silence that makes a wedge */
    /* For how long to go on asking while every request fails at once: with 429, with 503, and in
     * any other way. Even with 0 a few are sent. */
    int64_t rate_limit_patience_ns;
    int64_t busy_patience_ns;
    int64_t error_patience_ns;
};

struct liveness_probe;

struct liveness_probe *liveness_start(struct client *client, const struct target *target,
                                      const struct liveness_settings *settings);

/* At any time. NULL is allowed. */
void liveness_destroy(struct liveness_probe *probe);

enum liveness liveness_state(const struct liveness_probe *probe);

/* Once it is no longer pending: the ended call that decided it. It belongs to the probe. */
const struct call *liveness_call(const struct liveness_probe *probe);
int32_t liveness_requests_sent(const struct liveness_probe *probe);

/* The same, on a loop of its own. */
enum liveness liveness_run(const struct target *target, const struct liveness_settings *settings);

#endif
