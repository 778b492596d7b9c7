/* A page of the runs so far for Prometheus to scrape, served on a thread of its own. */
#ifndef WEIR_BENCH_EXPORTER_H
#define WEIR_BENCH_EXPORTER_H

#include "lib/measure/bench_result.h"

struct exporter;

/* `address` is "PORT", which is on loopback, or "HOST:PORT". Port 0 takes any that is free. */
struct exporter *exporter_start(const char *address, struct error *error);

/* NULL is allowed. */
void exporter_stop(struct exporter *exporter);

/* Counts the records of `part`. `run` gives their names, which are the same in every run. */
void exporter_take(struct exporter *exporter, const struct bench_run *run,
                   const struct bench_run *part);
void exporter_set_open(struct exporter *exporter, int64_t open_requests);

#endif
