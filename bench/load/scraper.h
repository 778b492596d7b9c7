/* Reads the servers' own metrics during a run, on the watching thread's loop. */
#ifndef WEIR_BENCH_SCRAPER_H
#define WEIR_BENCH_SCRAPER_H

#include "bench/load/run_state.h"
#include "lib/base/clock.h"
#include "lib/client/transport/client.h"
#include "lib/measure/bench_result.h"

/* The longest that a run waits for the readings before and after it. Counters are short without
 * them, and a busy server may take a second. */
#define SCRAPER_WAIT_NS (2 * NS_PER_S)

struct scraper;

/* Samples are added to `run`. */
struct scraper *scraper_create(struct event_base *loop, const struct run_state *shared,
                               struct bench_run *run);
void scraper_destroy(struct scraper *scraper);

/* Just before the first request: waits for the values from which counters rise. */
void scraper_begin(struct scraper *scraper);

/* Starts a round of requests if one is due. */
void scraper_poll(struct scraper *scraper, int64_t now_ns);

/* After the last request: waits for the counters' last values, and adds notes on the pages. */
void scraper_end(struct scraper *scraper);

#endif
