/* All that follows from a result: its figures, its verdicts and its exit code. Every format is made
 * from one assessment, so none can disagree with another. It borrows the result. */
#ifndef WEIR_REPORTS_ASSESSMENT_H
#define WEIR_REPORTS_ASSESSMENT_H

#include "reports/result/load_parts.h"
#include "reports/result/result.h"

struct assessment {
    const struct result *result;
    enum status status;
    const struct check_result *checks; /* the result's own, or `gates` */
    struct check_result gates;         /* what a bench or plan result was held to */
    struct text_list invalid_reasons;
    struct measured_runs runs; /* bench's by load; plan's in the order of its points */
    struct load_groups loads;  /* bench only */
    struct load_parts *parts;  /* see assessment_parts */
};

struct assessment *assessment_create(const struct result *result);
void assessment_destroy(struct assessment *assessment);

/* The load with the highest goodput, or NULL when there is none. */
const struct load_group *assessment_best_load(const struct assessment *assessment);

/* The figures of a load, by its place in `loads`. */
const struct load_parts *assessment_parts(const struct assessment *assessment, size_t load,
                                          enum grouping grouping);

/* Adds why the run's figures cannot be trusted, if so. */
void measured_run_list_invalid(const struct measured_run *measured, struct text_list *reasons);

#endif
