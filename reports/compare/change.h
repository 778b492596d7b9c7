/* Whether one set of runs is worse than another by more than is allowed. docs/ci.md gives the
 * reasons and the error rates. */
#ifndef WEIR_REPORTS_CHANGE_H
#define WEIR_REPORTS_CHANGE_H

#include "lib/measure/statistics.h"
#include "reports/result/check_result.h"

struct change {
    double estimate; /* the new mean less the base mean */
    double margin;   /* half the width of its interval; NAN with one run a side */
    enum verdict verdict;
};

/* Higher values are worse. `family_size` is the number of changes that are judged together. */
struct change change_judge(const struct sample *base, const struct sample *new, double allowed,
                           size_t family_size);

#endif
