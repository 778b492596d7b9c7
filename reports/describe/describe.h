/* Turns assessed results into documents, which borrow them. */
#ifndef WEIR_REPORTS_DESCRIBE_H
#define WEIR_REPORTS_DESCRIBE_H

#include "reports/describe/document.h"
#include "reports/result/assessment.h"

struct document *describe_result(const struct assessment *assessment, bool as_page);

/* Several results of one kind, each under its name. */
struct document *describe_side_by_side(struct assessment *const *assessments,
                                       const char *const *names, size_t count, bool as_page);

/* One for each kind of result: adds its verdict and its blocks. */
void describe_check(struct document *document, const struct assessment *assessment);
void describe_bench(struct document *document, const struct assessment *assessment);
void describe_plan(struct document *document, const struct assessment *assessment);
void describe_compare(struct document *document, const struct assessment *assessment);

/* Parts that the kinds share. */

/* Adds the notes of the result and of its runs, each once. */
void describe_notes(struct document *document, const struct assessment *assessment);

/* Adds a table of failed requests by cause, if there were any. */
void describe_failures(struct document *document, const struct assessment *assessment);

/* Appends the ids of the first few checks with that verdict: "a, b and 3 more". */
void describe_append_ids(struct buffer *out, const struct check_result *checks,
                         enum verdict verdict);

/* Adds a sentence for the first reason why the result is invalid, if it is. */
void describe_invalid(struct document *document, const struct assessment *assessment);

/* "tokens", or "events" when tokens could not be counted. */
const char *describe_token_word(const struct bench_figures *figures);

#endif
