/* The lines of a --records file: a JSON object for each measured request, with no prompt and no
 * answer. */
#ifndef WEIR_REPORTS_FILE_RECORD_LINES_H
#define WEIR_REPORTS_FILE_RECORD_LINES_H

#include "lib/measure/bench_result.h"

#define RECORD_LINE_START "{\"run\":"

/* `run` gives the names, and `index` its place among the result's runs. */
void record_line_write(struct buffer *out, size_t index, const struct bench_run *run,
                       const struct request_record *record);

/* Adds the record to its run, and that to the result if it is the next. */
bool record_line_read(const cJSON *line, struct bench_result *result, struct error *error);

#endif
