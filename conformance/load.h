/* How much the target can do at once, and how much it is doing now. */
#ifndef WEIR_CONFORMANCE_LOAD_H
#define WEIR_CONFORMANCE_LOAD_H

#include "conformance/probe.h"
#include "lib/client/target/gauges.h"

/* `wanted`, within --max-streams; 1 once requests are known to fail in company. */
int32_t load_allowed(const struct check_context *check, int32_t wanted);

/* How many of these, at most `most`, the target gets through in `duration_ns`. At least 2. No probe
 * may be open, because this may measure the width. */
int32_t load_affordable(struct check_context *check, struct ask ask, int64_t duration_ns,
                        int32_t most);

/* The most streams of an ended batch that were advancing at one time. */
struct width load_overlap(const struct batch *batch);

/* How many times longer than `duration_ns` the batch would have taken, one request at a time. */
double load_gain(const struct batch *batch, int64_t duration_ns);

/* A stream that lasts long enough for many to overlap. */
struct ask overlapping_answer(const struct check_context *check);

/* Measured when first asked for. Nothing is dropped to measure it. */
const struct width *load_width(struct check_context *check);

/* Whether many requests take it little longer than one. The width must have been measured. */
bool load_is_parallel(const struct run *run);

/* How many requests ran at once, of `served` that were sent together and gained `gain` over one at
 * a time. Under 2, the check is skipped or inconclusive, since there was no batch to judge. */
int32_t load_expect_batch(struct check_context *check, int32_t served, double gain);

/* False when the target has no gauges. */
bool load_read_gauges(struct run *run, struct gauges *gauges);

/* Requests running and waiting, by the gauges; NAN without them. */
double load_gauged(struct run *run);

/* Ask for short answers until the checks that watch have seen plenty: of streams, or of streams and
 * plain replies. */
void survey_streams(struct check_context *check);
void survey_replies(struct check_context *check);

#endif
