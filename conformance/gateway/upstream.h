/* The server that Weir plays behind a gateway, so that what the gateway was given is known. It runs
 * on a thread of its own; these functions may be called from any other. */
#ifndef WEIR_CONFORMANCE_GATEWAY_UPSTREAM_H
#define WEIR_CONFORMANCE_GATEWAY_UPSTREAM_H

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#include <stdint.h>

enum {
    MAX_UPSTREAM_TOKENS = 400
};

enum upstream_framing {
    FRAMING_PLAIN,
    FRAMING_CRLF,
    FRAMING_COMMENTS, /* between events, and no space after "data:" */
};

enum upstream_ending {
    ENDING_PROPER,
    ENDING_RESET,
    ENDING_CUT,   /* the body ends properly, but the answer has no finish */
    ENDING_ERROR, /* an error event; with no tokens, HTTP 500 */
};

/* How to answer one request. */
struct upstream_plan {
    int32_t tokens;
    int64_t gap_ns;       /* between writes */
    int32_t write_bytes;  /* of each; 0 is an event at a time */
    int32_t silent_after; /* that many tokens; after 0, the headers wait too */
    int64_t silence_ns;
    enum upstream_framing framing;
    enum upstream_ending ending;
};

/* Times are on the monotonic clock, and 0 for what has not happened. */
struct upstream_log {
    struct upstream_plan plan;
    int32_t arrivals;
    int64_t token_sent_ns[MAX_UPSTREAM_TOKENS];
    int64_t left_ns; /* when the gateway closed the connection before the end */
};

struct upstream;

struct upstream *upstream_start(const char *host, int port, struct error *error);

/* `upstream` may be NULL. */
void upstream_stop(struct upstream *upstream);

/* Returns the plan's number. A request whose prompt is upstream_cue's gets that plan. */
int32_t upstream_add(struct upstream *upstream, const struct upstream_plan *plan);

/* For requests that have no cue. */
void upstream_set_default(struct upstream *upstream, const struct upstream_plan *plan);

/* The caller frees it. */
char *upstream_cue(int32_t number);

struct upstream_log upstream_log(struct upstream *upstream, int32_t number);

/* The text of the token at `position` in every answer. */
const char *upstream_token(int32_t position);

/* Appends the text of an answer of that length. */
void upstream_append_text(struct buffer *out, int32_t tokens);

#endif
