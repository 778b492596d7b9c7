/* The figures of one load, by model or by URL. */
#ifndef WEIR_REPORTS_LOAD_PARTS_H
#define WEIR_REPORTS_LOAD_PARTS_H

#include "reports/result/load_group.h"

struct load_part {
    const char *name;             /* the run's */
    struct bench_figures figures; /* over the repeats, as figures_combine gives them */
};

/* A growable array; free `items`. It leaves out a name that got no request. */
struct load_parts {
    struct load_part *items;
    size_t count;
    size_t capacity;
};

struct load_parts load_parts_measure(const struct load_group *group, enum grouping grouping,
                                     const struct slo *slo);

#endif
