/* Carries out a scenario with the probes that every check uses. */
#ifndef WEIR_CONFORMANCE_PROBES_PLAYBACK_H
#define WEIR_CONFORMANCE_PROBES_PLAYBACK_H

#include "conformance/judges/anomalies.h"
#include "conformance/probes/probe.h"

/* Sends the steps of `playback->scenario` into the check's history, and returns when all have ended.
 * A step that already has a record is not sent: that record stands in for it. */
void playback_run(struct check_context *check, struct playback *playback);

#endif
