/* Whether one set of runs is worse than another by more than is allowed. docs/ci.md gives the
 * reasons and the error rates. */
#ifndef WEIR_REPORTS_CHANGE_H
#define WEIR_REPORTS_CHANGE_H

#include "lib/measure/statistics.h"
#include "reports/result/check_result.h"

struct change {
    double estimate; /* the new mean less the base mean */
    double low;      /* its interval; NAN where there are too few runs for one */
    double high;
    enum verdict verdict;
};

/* Higher values are worse. `family_size` is the number of changes that are judged together. */
struct change change_judge(const struct sample *base, const struct sample *new, double allowed,
                           size_t family_size);

/* From the differences within pairs of runs, new less base. Its error rates hold however often it
 * is asked as pairs come in, so measuring may stop at the first verdict. */
struct change change_judge_pairs(const struct sample *differences, double allowed,
                                 size_t family_size);

#endif
