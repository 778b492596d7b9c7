/* The --records file, which outlives a killed run. Lines are added as requests end. Beside it, a
 * state file holds the rest of the result as it stood a few seconds ago. When the command ends, the
 * lines are written again in order of start, with what only the whole run could tell, and the state
 * file is removed. */
#ifndef WEIR_REPORTS_FILE_RECORDS_FILE_H
#define WEIR_REPORTS_FILE_RECORDS_FILE_H

#include "reports/result/result.h"

#define RECORDS_STATE_SUFFIX ".state"

struct records_file;

/* For the runs of `result`, whose last is always the empty place of the one in progress. */
struct records_file *records_file_open(const char *path, struct result *result);

/* Adds the records of `part`, which are about to join `run`. */
void records_file_append(struct records_file *file, const struct bench_run *run,
                         const struct bench_run *part);

/* Makes all so far survive a power cut, when that is due. */
bool records_file_is_due(const struct records_file *file, int64_t now_ns);
void records_file_sync(struct records_file *file, const struct bench_run *run, int64_t now_ns);

/* Frees it, whether or not the lines could be written. */
bool records_file_close(struct records_file *file, struct error *error);

bool records_file_recognizes(const char *path);

/* A result that has no verdict, unless its requests prove a failure. */
struct result *records_file_read(const char *path, struct error *error);

#endif
