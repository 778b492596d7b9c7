/* The result file, which docs/results.md describes. Reading takes the measurements, derives figures
 * and verdicts again, and refuses a file that states other figures. */
#ifndef WEIR_REPORTS_RESULT_FILE_H
#define WEIR_REPORTS_RESULT_FILE_H

#include "lib/base/json.h"
#include "reports/result/assessment.h"

#include <stdio.h>

enum {
    RESULT_FORMAT = 1
};

/* `summary` is the verdict in sentences. The stream shows whether it could be written. */
void result_file_print(FILE *out, const struct assessment *assessment,
                       const struct text_list *summary);

/* The same, in memory. */
void result_file_write(struct buffer *out, const struct assessment *assessment,
                       const struct text_list *summary);

/* All of a bench result but its records and its figures: see records_file.h. */
void result_file_write_state(struct buffer *out, const struct result *result);
struct result *result_from_state(const cJSON *root, struct error *error);

/* An error names the file, and the member that is wrong. */
struct result *result_file_read(const char *path, struct error *error);
struct result *result_from_json(const cJSON *root, struct error *error);

/* What `vllm bench serve --save-result` would write: a line for each run. */
void result_file_write_vllm(struct buffer *out, const struct assessment *assessment);

#endif
