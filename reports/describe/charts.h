/* The charts of load runs, which the reports of bench and plan share. */
#ifndef WEIR_REPORTS_CHARTS_H
#define WEIR_REPORTS_CHARTS_H

#include "reports/describe/document.h"
#include "reports/result/assessment.h"

/* One run in depth: its latencies, its course over time and its requests. `which` ends each
 * heading, and says which run this is. It is empty for a lone run. */
void charts_add_run(struct document *document, const struct measured_run *measured,
                    const struct slo *slo, const char *which);

void charts_add_course(struct document *document, const struct measured_run *measured,
                       const struct slo *slo);
void charts_add_waterfall(struct document *document, const struct measured_run *measured);

/* "Time to first token" */
const char *latency_title(enum latency latency);

/* Marks the limit on that latency, if there is one. */
void chart_add_slo(struct chart *chart, bool is_vertical, const struct slo *slo,
                   enum latency latency);

/* An empty chart of a latency against throughput. */
struct chart *charts_add_tradeoff(struct document *document, enum latency latency,
                                  const char *throughput_label, const struct slo *slo);

/* An empty chart of the share of requests within each latency, and one run's curve for it. */
struct chart *charts_add_cumulative(struct document *document, enum latency latency);
void chart_add_cumulative_curve(struct chart *chart, const char *name, enum ink ink,
                                const struct bench_run *run, enum latency latency);

#endif
