/* A thread that sends load. It owns its loop, its connections and its measurements, and shares only
 * the run's state. */
#ifndef WEIR_BENCH_WORKER_H
#define WEIR_BENCH_WORKER_H

#include "bench/load/session.h"

struct worker;

/* NULL when the process has no descriptors left for a loop. */
struct worker *worker_create(struct run_state *shared, int32_t index, struct error *error);

/* Closes its connections. */
void worker_destroy(struct worker *worker);

/* Once the run's state is open. The worker's counters say when it has finished. */
void worker_start(struct worker *worker);

/* From any thread: what it has measured since the last time, for the caller to free. */
struct bench_run worker_hand_over(struct worker *worker);

/* Waits for the thread. The caller may then take what it likes from the measurements. */
struct measurements *worker_join(struct worker *worker);

#endif
