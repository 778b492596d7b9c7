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

enum center {
    CENTER_MEDIAN, /* which the rounds that a neighbour disturbs do not move */
    CENTER_MEAN,   /* for what is 0 in most rounds, such as an error rate */
};

/* From the differences within pairs of runs, new less base, which it may reorder. Its error rates
 * hold however often it is asked as pairs come in, so measuring may stop at the first verdict. */
struct change change_judge_pairs(double *differences, size_t count, enum center center,
                                 double allowed, size_t family_size);

#endif
