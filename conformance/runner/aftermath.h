/* What follows a fixed check's failure: its scenario, and a restart of a target that is down. */
#ifndef WEIR_CONFORMANCE_RUNNER_AFTERMATH_H
#define WEIR_CONFORMANCE_RUNNER_AFTERMATH_H

#include "conformance/probes/context.h"

/* Gives each objection that came of the check's history its trigger and its scenario. */
void aftermath_attach(struct check_context *check, struct judgement *all);

/* Ends the attempt that left a launched target down, and starts that again. Where less than the
 * whole history brings it down too, that becomes the scenario of `judgement`. Returns whether it is
 * up. */
bool aftermath_restart(struct check_context *check, struct judgement *judgement);

#endif
