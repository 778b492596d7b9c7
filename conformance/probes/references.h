/* Asks for what answers should be: the same question, alone and not streamed. Each check makes its
 * own references, when it first needs them. No other request may be open meanwhile. */
#ifndef WEIR_CONFORMANCE_PROBES_REFERENCES_H
#define WEIR_CONFORMANCE_PROBES_REFERENCES_H

#include "conformance/judges/comparison.h"
#include "conformance/probes/probe.h"

/* How many topics the target is fast enough for; at least 4. */
int32_t reference_topics(const struct check_context *check);

/* Unless the history has it already. */
struct reference reference_ask(struct check_context *check, struct ask question);

/* Asks again, until it is known whether the answer is steady. */
void reference_confirm(struct check_context *check, struct ask question);

/* Confirms the reference of each answer of the batch that differs from it. */
void references_confirm_differing(struct check_context *check, const struct record *first);

/* Sends `count` of `ask` at once, on the next topics in turn, with all the references that it takes
 * to compare them. */
void references_compare_round(struct check_context *check, struct ask ask, int32_t count);

/* A short answer in which each of the first `topics` topics repeats a token of its own. It is
 * greedy instead where a bias does not give answers that cannot be taken for each other. */
struct ask forced_answer(struct check_context *check, int32_t topics);

#endif
