/* Answers that were well formed, and yet are no evidence that the work was done. */
#ifndef WEIR_BENCH_DOUBTS_H
#define WEIR_BENCH_DOUBTS_H

#include "bench/load/load.h"
#include "lib/measure/bench_result.h"

/* Flags those that the rest of the run does not explain. If the run would fail were they failures,
 * it is invalid. */
void doubts_settle(const struct load *load, struct bench_run *run);

#endif
