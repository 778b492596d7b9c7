/* What a target did in the base's runs and has stopped doing, which no metric need show. */
#ifndef WEIR_REPORTS_COMPARE_ABILITIES_H
#define WEIR_REPORTS_COMPARE_ABILITIES_H

#include "reports/result/check_result.h"
#include "reports/result/load_group.h"

/* Adds a check for each ability that was lost. `place` follows its id: " at 8 streams", or "". */
void abilities_compare(const struct load_group *base, const struct load_group *new,
                       const char *place, struct check_result *checks);

#endif
