/* The settings of a bench or plan result. Its member "workload" holds all that shapes the load,
 * since compare refuses results in which that differs. */
#ifndef WEIR_CLI_LOAD_SETTINGS_H
#define WEIR_CLI_LOAD_SETTINGS_H

#include "cli/load_options.h"

void load_settings_describe(const struct load_options *chosen, cJSON *settings);

#endif
