/* Measures two targets in turns, with the same requests, until a comparison has a verdict. */
#ifndef WEIR_BENCH_COMPARE_LIVE_H
#define WEIR_BENCH_COMPARE_LIVE_H

#include "bench/load/load.h"
#include "reports/compare/compare.h"

/* `load` is one side's share of a round, and has two targets: the base and the new one. Each side
 * of `request` holds one bench result with no runs, and gets those of the rounds that count. NULL
 * if the request cannot be compared. */
struct result *live_compare(const struct load *load, struct compare_request *request,
                            int64_t time_limit_ns, struct error *error);

#endif
