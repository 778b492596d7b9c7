/* The members of a result file that are both written and read. */
#ifndef WEIR_REPORTS_LAYOUT_H
#define WEIR_REPORTS_LAYOUT_H

#include "reports/file/members.h"
#include "reports/result/result.h"

extern const struct member result_members[]; /* of struct result */
extern const struct member target_members[];
extern const struct member check_result_members[];
extern const struct member coverage_members[];
extern const struct member check_members[];
extern const struct member evidence_members[];
extern const struct member timeline_members[];
extern const struct member slo_members[];
extern const struct member gate_members[];
extern const struct member compare_members[];
extern const struct member comparison_members[];

/* The list that holds a result's runs. A bench file without "runs" is taken load by load, or else
 * as one run, for which this is NULL. */
const char *layout_runs_key(const cJSON *root, enum result_kind kind);

/* The object of each run, in the file's order. A growable array; free `items`. */
struct run_objects {
    const cJSON **items;
    size_t count;
    size_t capacity;
};

struct run_objects layout_run_objects(const cJSON *root, enum result_kind kind);

#endif
