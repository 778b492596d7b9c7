/* Reads the targets' own gauges during a run, on the watching thread's loop. */
#ifndef WEIR_BENCH_SCRAPER_H
#define WEIR_BENCH_SCRAPER_H

#include "bench/load/run_state.h"
#include "lib/client/transport/client.h"
#include "lib/measure/bench_result.h"

struct scraper;

/* `clients` has one for each target. Samples are added to `run`. */
struct scraper *scraper_create(const struct run_state *shared, struct client **clients,
                               struct bench_run *run);
void scraper_destroy(struct scraper *scraper);

/* Starts a round of requests if one is due. */
void scraper_poll(struct scraper *scraper, int64_t now_ns);

#endif
