/* The figures of a bench or plan result, as its file states them. */
#ifndef WEIR_REPORTS_FILE_FIGURES_H
#define WEIR_REPORTS_FILE_FIGURES_H

#include "lib/base/json.h"
#include "reports/result/assessment.h"

void figures_write(cJSON *object, const struct offered_load *load,
                   const struct bench_figures *figures);

/* The top level of a bench result. In a sweep, counts cover every run, and rates and latencies are
 * those of the best load. */
void figures_write_summary(cJSON *root, const struct assessment *assessment);
cJSON *figures_write_loads(const struct assessment *assessment);

/* For a run without its data. `figures` starts as all zero. */
bool figures_read(const cJSON *object, struct bench_figures *figures, struct error *error);

#endif
