/* What must be known of a target before it can be judged fairly. */
#ifndef WEIR_CONFORMANCE_PROBES_BASELINE_H
#define WEIR_CONFORMANCE_PROBES_BASELINE_H

#include "conformance/probes/probe.h"

/* Learns the target's profile, which kinds of request it answers, and how fast. Where it answers
 * none, or rejects them, neither streams nor plain replies work in its traits. */
void baseline_measure(struct check_context *check);

/* How many words of prompt the target reads in `duration_ns`. Measured when first asked for. */
int32_t baseline_prompt_words(struct check_context *check, int64_t duration_ns);

/* Whether the history ends with an empty answer, and no prompt or cap brings text as at first. */
bool baseline_has_fallen_mute(struct check_context *check);

#endif
