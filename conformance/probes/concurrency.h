/* How much the target can do at once. */
#ifndef WEIR_CONFORMANCE_PROBES_CONCURRENCY_H
#define WEIR_CONFORMANCE_PROBES_CONCURRENCY_H

#include "conformance/probes/probe.h"

/* Sends brief requests together as subjects, `streams` of each four streamed, and waits. */
const struct record *concurrency_send_brief(struct check_context *check, int32_t count,
                                            int32_t streams);

/* Learns whether two requests at once work. If not, later checks would only find the same again, at
 * a deadline each. */
void concurrency_try_pairs(struct check_context *check);

/* `wanted`, within --max-streams and the limit on open files; 1 where two at once do not work. */
int32_t concurrency_allowed(struct check_context *check, int32_t wanted);

/* How many of these, at most `most`, the target gets through in `duration_ns`. At least 2. No
 * request may be open, because this may measure the concurrency. */
int32_t concurrency_affordable(struct check_context *check, struct ask ask, int64_t duration_ns,
                               int32_t most);

/* A stream that lasts long enough for many to overlap. */
struct ask overlapping_answer(const struct check_context *check);

/* Measured when first asked for. Nothing is dropped to measure it. */
const struct concurrency *concurrency_measure(struct check_context *check);

/* Whether many requests take it little longer than one. It must have been measured. */
bool concurrency_is_high(const struct check_context *check);

/* Ask for short answers until the rules for single replies have seen plenty: of streams, or of
 * streams and plain replies. The checks of those rules share one survey. */
void survey_streams(struct check_context *check);
void survey_replies(struct check_context *check);

#endif
