/* Whether a target grew slower through a run, under a load that stayed the same. */
#ifndef WEIR_MEASURE_DRIFT_H
#define WEIR_MEASURE_DRIFT_H

#include "lib/measure/bench_result.h"

/* Of ttft or tpot. */
struct drift drift_measure(const struct bench_run *run, enum latency latency);

#endif
