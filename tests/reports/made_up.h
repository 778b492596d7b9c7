/* Results that are made up, so that every figure is known beforehand. */
#ifndef WEIR_TESTS_REPORTS_MADE_UP_H
#define WEIR_TESTS_REPORTS_MADE_UP_H

#include "lib/base/clock.h"
#include "reports/result/result.h"

#define MS(value) ((int64_t)((value) * (double)NS_PER_MS))

/* Adds a streamed ok request of 11 output tokens, with its gaps and arrivals, and lengthens the run
 * to hold it. The record is valid until the next is added. */
struct request_record *add_request(struct bench_run *run, double start_ms, double ttft_ms,
                                   double tpot_ms);
struct request_record *add_failure(struct bench_run *run, enum outcome outcome, const char *cause);

/* An empty result, with a target and a workload. */
struct result *made_up_result(enum result_kind kind);

/* Adds a run of `count` like requests, one after another. It is valid until the next is added. */
struct bench_run *add_run(struct result *result, int count, double ttft_ms, double tpot_ms);

/* A bench result of one such run. */
struct result *made_up_bench(int count, double ttft_ms, double tpot_ms);

/* The result file's text, for the caller to free. */
char *result_text(const struct result *result);

/* Writes the result to a scratch file, destroys it, and returns the path. */
const char *save_result(struct result *result, const char *name);

/* The path of a file in tests/reports/samples, valid until the next call. */
const char *sample_path(const char *name);

#endif
