/* Compares one metric between the base and the new runs at one load. */
#ifndef WEIR_REPORTS_COMPARE_METRICS_H
#define WEIR_REPORTS_COMPARE_METRICS_H

#include "reports/result/assessment.h"

struct metric_pair {
    struct metric metric;
    const struct load_group *base; /* of valid runs */
    const struct load_group *new;
    double tolerance;
    int64_t floor_ns;
    bool is_paired;
    size_t family_size;
};

/* Fills in the figures and the verdict, and appends the finding in words to `summary`. */
void metric_compare(const struct metric_pair *pair, struct comparison *row, struct buffer *summary);

#endif
