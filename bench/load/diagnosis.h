/* Says in plain words what went wrong in a run that has ended, and whether it can be trusted. */
#ifndef WEIR_BENCH_DIAGNOSIS_H
#define WEIR_BENCH_DIAGNOSIS_H

#include "bench/load/session.h"

/* Adds to the notes and the invalid reasons of the measured run. After failures it may send a
 * few more requests, to find their cause. */
void diagnose(const struct run_state *shared, struct measurements *measurements);

#endif
