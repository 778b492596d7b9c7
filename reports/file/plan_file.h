/* The members of a plan's result file, less the runs of its points. */
#ifndef WEIR_REPORTS_PLAN_FILE_H
#define WEIR_REPORTS_PLAN_FILE_H

#include "reports/file/members.h"
#include "reports/result/plan_result.h"

/* Adds "points" too, with an object for each that the caller adds its run to. */
void plan_file_write(cJSON *root, const struct plan_result *plan);

/* Only what plan_result_derive can check: "capacity", "demand" and "cost". */
void plan_file_write_answer(cJSON *root, const struct plan_result *plan);

bool plan_file_read(const cJSON *root, struct plan_result *plan, struct error *error);

#endif
