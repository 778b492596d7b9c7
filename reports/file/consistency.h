/* Holds what a result file states to what Weir would write for the same runs. */
#ifndef WEIR_REPORTS_FILE_CONSISTENCY_H
#define WEIR_REPORTS_FILE_CONSISTENCY_H

#include "reports/file/layout.h"
#include "reports/result/assessment.h"

/* `assessment` is of the result that was read from `root`. An error names the first member that
 * differs. One that is left out, or null, contradicts nothing. */
bool consistency_check(const cJSON *root, const struct run_objects *runs,
                       const struct assessment *assessment, struct error *error);

#endif
