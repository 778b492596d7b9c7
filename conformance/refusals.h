/* A 429 or 503 is a legal answer, but no evidence. Shedding our own load is told apart from a rate
 * limit, which refuses requests even while none is being served, and so starves a check. */
#ifndef WEIR_CONFORMANCE_REFUSALS_H
#define WEIR_CONFORMANCE_REFUSALS_H

#include "conformance/probe.h"

/* Adds the run's probes, which have all ended, to the counts of `check`. */
void refusals_count(struct check_context *check);

/* Whether the probe was refused by a rate limit: the target says so, or has shown one before. */
bool refusals_blame_rate_limit(const struct probe *probe);

/* Whether refusals kept most of the check's stimulus from the target. */
bool refusals_starved(const struct check_context *check);

/* Unless the check found a fault, takes back a verdict or a reason that refusals may have caused.
 */
void refusals_judge(struct check_context *check);

#endif
