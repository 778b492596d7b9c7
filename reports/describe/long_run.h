/* What a report says of the servers behind a run, and of how they changed through it. */
#ifndef WEIR_REPORTS_LONG_RUN_H
#define WEIR_REPORTS_LONG_RUN_H

#include "reports/describe/document.h"
#include "reports/result/assessment.h"

/* Sentences of the verdict: outages, and a target that grew slower. */
void long_run_add_verdict(struct document *document, const struct assessment *assessment);

void long_run_add_outages(struct document *document, const struct assessment *assessment);

/* The servers' own figures, in the first run of a load. */
void long_run_add_server_facts(struct document *document, const char *label,
                               const struct load_group *group);

/* A table by model and one by URL, where a load has several. */
void long_run_add_parts(struct document *document, const struct assessment *assessment);

#endif
