/* Tells whether the slots that the target had at first are free. */
#ifndef WEIR_CONFORMANCE_SLOTS_H
#define WEIR_CONFORMANCE_SLOTS_H

#include "conformance/probe.h"

/* How long an abort may take. llama.cpp looks for closed connections once a second. */
#define ABORT_GRACE_NS (2 * NS_PER_S)

/* Whether as many short streams as ever advanced at once do so now. Quick, and drops nothing, but a
 * no may be chance: a connection that overflows a listen queue starts a second late. */
bool slots_are_free(struct check_context *check);

struct fill {
    struct batch batch;
    int32_t running;             /* at the end */
    int64_t longest_wait_ns;     /* of a few streams, for their first tokens */
    const struct probe *blocked; /* one that got no slot within the limit; or NULL */
    const struct probe *limited; /* one that a rate limit refused; or NULL */
};

/* Takes every slot with `ask`, a few at a time, so that only a lack of slots can make one wait. It
 * stops at one that is blocked. The streams are left running. */
struct fill slots_fill(struct check_context *check, struct ask ask, int64_t limit_ns);

/* Drops them. */
void slots_release(const struct fill *fill);

/* How many streams of the batch have had a token, and have not ended. */
int32_t slots_running(const struct batch *batch);

#endif
