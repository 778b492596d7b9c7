/* What `compare` found. Its verdicts, one for each metric or check, are the result's checks. */
#ifndef WEIR_REPORTS_COMPARE_RESULT_H
#define WEIR_REPORTS_COMPARE_RESULT_H

#include "lib/base/units.h"
#include "reports/result/check_result.h"

/* One metric at one load. A change is new over base, less 1; or if it is a difference, as for the
 * error rate, new less base. */
struct comparison {
    char *name; /* the metric, with the load if there are several */
    char *metric;
    bool is_difference;
    enum verdict verdict;
    int64_t base_runs;
    int64_t new_runs;
    double base_value;
    double new_value;
    double change;
    double change_low; /* the interval; NAN with one run a side */
    double change_high;
    double allowed_change; /* negative where less is worse */
};

/* "+4.2%", or for a difference of shares "+0.50 pt". */
struct units_text comparison_change_text(const struct comparison *comparison, double change);

struct compare_result {
    char *base_name;
    char *new_name;
    double tolerance;
    bool is_paired;                          /* the two sides were measured in turns */
    ARRAY_OF(struct comparison) comparisons; /* none for results of `check` */
};

#endif
