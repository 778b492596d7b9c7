/* Runs a saved scenario, and judges it. */
#ifndef WEIR_CONFORMANCE_RUNNER_REPLAY_H
#define WEIR_CONFORMANCE_RUNNER_REPLAY_H

#include "conformance/probes/context.h"

/* The entry has the scenario's id. */
struct check_entry replay_judge(struct check_context *check, const struct scenario *scenario);

#endif
