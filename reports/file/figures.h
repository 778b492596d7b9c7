/* The figures of a bench or plan result, as its file states them. */
#ifndef WEIR_REPORTS_FILE_FIGURES_H
#define WEIR_REPORTS_FILE_FIGURES_H

#include "lib/base/json.h"
#include "reports/result/assessment.h"

void figures_write(cJSON *object, const struct offered_load *load,
                   const struct bench_figures *figures);

/* Whether that section of a sweep's top level is of its best load, rather than of all its runs. */
bool figures_section_is_of_best_load(const char *section);

/* Gives each run of `result`, whose measurements have been read from the list `runs`, the figures
 * that the file states. Those are the ones that its measurements give, unless somebody edited it.
 * An edit to a load or to the top level is shared among its runs in proportion, so that the noise
 * between them is kept. */
bool figures_adopt(const cJSON *root, const cJSON *runs, struct result *result,
                   struct error *error);

#endif
