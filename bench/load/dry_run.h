/* Shows what a load would send, and sends nothing. */
#ifndef WEIR_BENCH_DRY_RUN_H
#define WEIR_BENCH_DRY_RUN_H

#include "bench/load/load.h"

#include <stdio.h>

/* One JSON line for each request. A closed loop's requests have no time of their own and are shown
 * at 0, so its load must end by a count. False when `out` cannot be written. */
bool dry_run_print(const struct load *load, FILE *out);

#endif
