/* Whether a check can run against a target. */
#ifndef WEIR_CONFORMANCE_RUNNER_NEEDS_H
#define WEIR_CONFORMANCE_RUNNER_NEEDS_H

#include "conformance/checks/check.h"

/* False, with a skip that says what is lacking, unless the target has all that the check needs. */
bool needs_are_met(const struct check *check, const struct traits *traits,
                   struct judgement *judgement);

#endif
