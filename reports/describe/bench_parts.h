/* The tables of figures in reports of load runs. */
#ifndef WEIR_REPORTS_BENCH_PARTS_H
#define WEIR_REPORTS_BENCH_PARTS_H

#include "reports/describe/document.h"
#include "reports/result/assessment.h"

void bench_parts_add_facts(struct document *document, const struct load_group *group,
                           const struct slo *slo);
void bench_parts_add_latencies(struct document *document, const struct load_group *group,
                               const struct slo *slo);

/* The means over each load's repeats, with their confidence intervals. */
void bench_parts_add_intervals(struct document *document, const struct assessment *assessment);

/* A table with a row for each load or each result. */
struct block *load_table_add(struct document *document, const char *first_column, bool with_slo);
void load_table_add_row(struct block *table, const char *name, const struct bench_figures *figures);

#endif
