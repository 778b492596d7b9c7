/* What the calling thread does while the workers send: shows progress, samples gauges, and halts
 * the run on an interrupt or when the target has wedged or died. */
#ifndef WEIR_BENCH_WATCH_H
#define WEIR_BENCH_WATCH_H

#include "bench/load/run_state.h"
#include "lib/measure/bench_result.h"

struct event_base;

/* Returns when every worker has finished. Gauge samples go to `run`. */
void watch_run(struct event_base *loop, struct run_state *shared, struct bench_run *run);

#endif
