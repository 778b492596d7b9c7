/* The charts of a plan. */
#ifndef WEIR_REPORTS_PLAN_CHARTS_H
#define WEIR_REPORTS_PLAN_CHARTS_H

#include "reports/describe/document.h"
#include "reports/result/assessment.h"

/* A run's figures in the form of a forecast, to be shown beside one. */
struct forecast plan_measured(const struct measured_run *measured, double attainment);

void plan_charts_add(struct document *document, const struct assessment *assessment);

#endif
