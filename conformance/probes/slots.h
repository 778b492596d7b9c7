/* Tells whether the slots that the target had at first are free. */
#ifndef WEIR_CONFORMANCE_PROBES_SLOTS_H
#define WEIR_CONFORMANCE_PROBES_SLOTS_H

#include "conformance/probes/probe.h"

/* Whether as many short streams as ever advanced at once do so now. Quick, and drops nothing, but a
 * no may be chance: a connection that overflows a listen queue starts a second late. */
bool slots_are_free(struct check_context *check);

struct fill {
    const struct record *first; /* of its batch; or NULL */
    struct slot_count count;
};

/* Takes every slot with `ask`, a few at a time, so that only a lack of slots can make one wait. It
 * stops at one that is blocked. The streams are left running. */
struct fill slots_fill(struct check_context *check, struct ask ask, int64_t limit_ns);

/* Drops them. */
void slots_release(const struct fill *fill);

/* How many of them have had a token, and have not ended. */
int32_t slots_running(const struct fill *fill);

#endif
