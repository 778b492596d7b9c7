/* Runs grouped by the load that was offered, and the figures of each group. */
#ifndef WEIR_REPORTS_LOAD_GROUP_H
#define WEIR_REPORTS_LOAD_GROUP_H

#include "lib/measure/statistics.h"
#include "reports/result/metric.h"

/* The repeats of one load. */
struct load_group {
    struct offered_load load;
    const struct measured_run *runs;
    size_t count;
    struct bench_figures figures; /* as figures_combine gives them */
};

/* Both are growable arrays; free `items`. */
struct measured_runs {
    struct measured_run *items;
    size_t count;
    size_t capacity;
};

struct load_groups {
    struct load_group *items;
    size_t count;
    size_t capacity;
};

/* Brings the runs of each load together, keeping their order. The groups point into `runs`. */
struct load_groups load_groups_form(struct measured_runs *runs);

/* Counts, times and shares cover all of `runs`; rates and percentiles are averaged. */
struct bench_figures figures_combine(const struct measured_run *runs, size_t count);

/* A metric over the runs of the group that have it. */
struct sample load_group_sample(const struct load_group *group, const struct metric *metric);

#endif
