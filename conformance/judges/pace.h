/* The speed of lone streams, throughout a run. Checks send those anyway, so it costs nothing. */
#ifndef WEIR_CONFORMANCE_JUDGES_PACE_H
#define WEIR_CONFORMANCE_JUDGES_PACE_H

#include "conformance/judges/history.h"

enum pace_part {
    PACE_TOKEN, /* from one to the next */
    PACE_FIRST_TOKEN,
    PACE_PART_COUNT,
};

struct pace_sample {
    int64_t parts_ns[PACE_PART_COUNT];
};

struct pace {
    ARRAY_OF(struct pace_sample) samples;
    int64_t baseline_ns[PACE_PART_COUNT];
    int64_t requests;
};

/* Adds the history's short, lone streams. */
void pace_note(struct pace *pace, const struct history *history);
void pace_free(struct pace *pace);

/* The time per token of the fastest of the last few samples; 0 without any. */
int64_t pace_lately_ns(const struct pace *pace);

/* A slowing that was never made good. A neighbour on the machine slows a target at one stroke, and
 * then lets go; a leak does so step by step. */
struct slowing {
    int64_t first_ns;
    int64_t last_ns;
    int32_t steps;
};

struct slowing pace_slowing(const struct pace *pace, enum pace_part part);

#endif
