/* Carries out a scenario with the probes that every check uses. */
#ifndef WEIR_CONFORMANCE_PROBES_PLAYBACK_H
#define WEIR_CONFORMANCE_PROBES_PLAYBACK_H

#include "conformance/judges/anomalies.h"
#include "conformance/probes/probe.h"

/* With no records yet. The caller frees `records`. */
struct playback playback_of(struct check_context *check, const struct scenario *scenario);

/* Sends the steps of `playback->scenario` into the check's history, and returns when all have
 * ended. A step that already has a record is not sent: that record stands in for it. */
void playback_run(struct check_context *check, struct playback *playback);

/* After a moment, since a process may take that long to go down. */
void playback_ask_for_life(struct check_context *check);

#endif
