/* The --records file: one JSON line for each measured request. It holds no prompt and no answer. */
#ifndef WEIR_BENCH_RECORDS_H
#define WEIR_BENCH_RECORDS_H

#include "lib/measure/bench_result.h"

bool records_write(const char *path, const struct bench_result *result, struct error *error);

#endif
