/* Runs the chosen checks against one target, on the calling thread. */
#ifndef WEIR_CONFORMANCE_RUNNER_RUNNER_H
#define WEIR_CONFORMANCE_RUNNER_RUNNER_H

#include "conformance/gateway/upstream.h"
#include "conformance/runner/selection.h"
#include "lib/client/target/target.h"
#include "reports/result/result.h"

/* Fills in `result`. `upstream` is NULL unless the target is a gateway in front of it. */
void checks_run(const struct target *target, const struct check_settings *settings,
                struct upstream *upstream, struct result *result);

#endif
