/* What must be known of a target before it can be judged fairly. */
#ifndef WEIR_CONFORMANCE_BASELINE_H
#define WEIR_CONFORMANCE_BASELINE_H

#include "conformance/probe.h"

/* Finds out which kinds of request the target answers, and how fast. Where it answers none, or
 * never with text, the run stops: `check` fails if the target is broken, and the result is invalid
 * if it only refuses us. */
void baseline_measure(struct check_context *check);

/* How many words of prompt the target reads in `duration_ns`. Measured when first asked for. */
int32_t baseline_prompt_words(struct check_context *check, int64_t duration_ns);

/* The words of a prompt that is too long for the target. With no known limit, as many as it could
 * read quickly if it takes them after all; 0 when those would be too few to be over any limit. */
int32_t baseline_oversize_words(struct check_context *check);

#endif
