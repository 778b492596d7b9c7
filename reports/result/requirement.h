/* A threshold on a metric, such as "ttft.p99<800ms", and whether a run meets it. */
#ifndef WEIR_REPORTS_REQUIREMENT_H
#define WEIR_REPORTS_REQUIREMENT_H

#include "reports/result/check_result.h"
#include "reports/result/metric.h"

struct requirement {
    struct metric metric;
    enum grouping grouping; /* of the part that it is about; GROUPING_COUNT for the whole run */
    char part[METRIC_NAME_SIZE];
    bool is_ceiling;
    bool allows_equal;
    double limit; /* in the metric's unit */
};

bool requirement_parse(const char *text, struct requirement *requirement, struct error *error);

/* Appends what was measured, and why that proves nothing if so, to `summary`. */
enum verdict requirement_judge(const struct requirement *requirement,
                               const struct measured_run *measured, const struct slo *slo,
                               struct buffer *summary);

#endif
