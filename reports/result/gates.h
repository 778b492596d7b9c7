/* Holds the figures of a bench or plan result to what was asked of it. Each adds to the
 * assessment's gates and invalid reasons. */
#ifndef WEIR_REPORTS_GATES_H
#define WEIR_REPORTS_GATES_H

#include "reports/result/assessment.h"

#define GATE_VALIDITY "validity"
#define GATE_REQUESTS "requests"
#define GATE_SLO "slo"

void gates_judge_bench(struct assessment *assessment);
void gates_judge_plan(struct assessment *assessment);

#endif
