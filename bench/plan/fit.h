/* Finds the model that, given the requests of some runs at the times that they were sent, gives
 * most nearly each one's ttft and tpot. A pure function. */
#ifndef WEIR_BENCH_PLAN_FIT_H
#define WEIR_BENCH_PLAN_FIT_H

#include "bench/plan/observation.h"

/* There is at least one observation. `earlier` is a fit to some of them, or NULL. */
struct server_model fit_model(const struct observations *observations,
                              const struct server_model *earlier);

#endif
