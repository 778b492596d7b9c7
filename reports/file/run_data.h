/* The measurements of a run, as the result file keeps them. */
#ifndef WEIR_REPORTS_RUN_DATA_H
#define WEIR_REPORTS_RUN_DATA_H

#include "lib/measure/bench_result.h"
#include "reports/file/members.h"

#include <stdio.h>

extern const struct member offered_load_members[];
extern const struct member failure_group_members[];

bool offered_load_read(const cJSON *object, struct offered_load *load, struct error *error);

/* All but its records. */
cJSON *run_data_write(const struct bench_run *run);

/* Likewise. The caller frees `run` even after a failure. */
bool run_data_read(const cJSON *data, struct bench_run *run, struct error *error);

/* The records as compressed columns, which is how a million of them stay small and quick. They
 * are printed as a JSON object, since a long run's would not fit in memory as text. */
void record_columns_print(FILE *out, const struct bench_run *run);
bool record_columns_read(const cJSON *columns, struct bench_run *run, struct error *error);

#endif
