/* The servers' own metrics, as the result file keeps them. */
#ifndef WEIR_REPORTS_FILE_SERVER_DATA_H
#define WEIR_REPORTS_FILE_SERVER_DATA_H

#include "lib/measure/server_metrics.h"

/* The series, into a run's "data". */
void server_data_write(cJSON *data, const struct server_metrics *metrics);
bool server_data_read(const cJSON *data, struct server_metrics *metrics, struct error *error);

/* The figures that follow from them. */
cJSON *server_data_write_figures(const struct server_metrics *metrics);

#endif
