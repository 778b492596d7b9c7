/* Runs one load: starts the workers, watches them from the calling thread, and merges what they
 * measured. */
#ifndef WEIR_BENCH_RUN_H
#define WEIR_BENCH_RUN_H

#include "bench/load/run_state.h"
#include "lib/measure/bench_result.h"

/* Fills in `run`, whatever happens, and says whether it was cut short. Moves `load` on to new text,
 * so that the next run does not hit this one's prefix cache. */
enum halt run_load(struct load *load, struct bench_run *run);

#endif
