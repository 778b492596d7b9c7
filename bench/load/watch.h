/* What the calling thread does while the workers send: gathers what they measure, shows
 * progress, reads the servers' metrics, and halts the run on an interrupt or when the target has
 * wedged or died. */
#ifndef WEIR_BENCH_WATCH_H
#define WEIR_BENCH_WATCH_H

#include "bench/load/scraper.h"
#include "bench/load/worker.h"

/* Returns when every worker has finished, and all their measurements are in `run`. */
void watch_run(struct event_base *loop, struct run_state *shared, struct worker **workers,
               struct scraper *scraper, struct bench_run *run);

#endif
