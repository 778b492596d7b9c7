/* What the target's own gauges say of its load, and whether they can be trusted. */
#ifndef WEIR_CONFORMANCE_PROBES_GAUGES_H
#define WEIR_CONFORMANCE_PROBES_GAUGES_H

#include "conformance/probes/probe.h"

/* Those that lag by more are of no use. */
#define MAX_GAUGE_LAG_NS (3 * NS_PER_S)

/* Adds the use of the KV cache, and whether the target is idle, to the history. Returns how many
 * requests run and wait; NAN without gauges. */
double gauges_read(struct check_context *check);

/* How long until they are above idle, or back at it; -1 if not within `limit_ns`. */
int64_t gauges_await(struct check_context *check, bool busy, int64_t limit_ns);

/* Measured when first asked for. */
const struct long_answer *long_answer_measure(struct check_context *check);

#endif
