/* The bytes of the upstream's answers. */
#ifndef WEIR_CONFORMANCE_UPSTREAM_REPLY_H
#define WEIR_CONFORMANCE_UPSTREAM_REPLY_H

#include "conformance/upstream.h"
#include "lib/client/dialects/dialect.h"

#define UPSTREAM_MODEL "weir-upstream"
#define UPSTREAM_ERROR \
    "{\"error\":{\"message\":\"a scripted failure\",\"type\":\"server_error\",\"code\":500}}"

struct upstream_reply {
    struct buffer body;
    size_t token_ends[SCRIPT_MOST_TOKENS]; /* where the event of each token ends */
};

void upstream_reply_write(struct upstream_reply *reply, const struct script *script,
                          const struct dialect *dialect, bool stream);

#endif
