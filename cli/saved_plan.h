/* What `weir plan --from` takes from a saved plan. */
#ifndef WEIR_CLI_SAVED_PLAN_H
#define WEIR_CLI_SAVED_PLAN_H

#include "cli/load_options.h"

/* NULL unless the file is a plan with a model. */
struct result *saved_plan_read(const char *path, struct error *error);

/* Adds the saved plan's goal, prices and workload as options, less those that `given` has. */
bool saved_plan_add_options(const struct result *saved, const struct options *given,
                            struct text_list *arguments, struct error *error);

/* Makes the result of a prediction, and leaves out the rows that the target had no room for. NULL
 * if none is left. */
struct result *saved_plan_begin(const struct result *saved, struct load_options *chosen,
                                struct error *error);

#endif
