/* How a check says what it found. The gravest report stands, and among equals the first, so a
 * check may end with check_pass whatever came before. Nothing is recorded once the run has
 * stopped, or in an attempt during which Weir was paused. */
#ifndef WEIR_CONFORMANCE_VERDICT_H
#define WEIR_CONFORMANCE_VERDICT_H

#include "conformance/probe.h"

/* `culprit`, unless NULL, gives the evidence its request, wire excerpt and timeline. */
PRINTF_LIKE(4, 5)
void check_report(struct check_context *check, enum verdict verdict, const struct probe *culprit,
                  const char *format, ...);

#define check_pass(check, ...) check_report((check), VERDICT_PASS, NULL, __VA_ARGS__)
#define check_skip(check, ...) check_report((check), VERDICT_SKIP, NULL, __VA_ARGS__)
#define check_unsure(check, ...) check_report((check), VERDICT_INCONCLUSIVE, NULL, __VA_ARGS__)
#define check_warn(check, culprit, ...) check_report((check), VERDICT_WARN, (culprit), __VA_ARGS__)
#define check_fail(check, culprit, ...) check_report((check), VERDICT_FAIL, (culprit), __VA_ARGS__)

/* Whether a chosen check whose id starts with `prefix` has failed. */
bool run_has_failed(const struct run *run, const char *prefix);

/* Adds a line to the evidence of the latest report, if that one stands. */
PRINTF_LIKE(2, 3) void check_observe(struct check_context *check, const char *format, ...);

/* Adds a line that quotes `text`, from a little before `offset`. */
void check_quote(struct check_context *check, const char *label, const char *text, size_t offset);

/* Reports a finding of the validator at its own grade, with its own explanation. */
void check_report_finding(struct check_context *check, const struct probe *probe,
                          const struct reply_finding *finding);

/* "#2 got HTTP 200, then nothing for 10.0 s", with no secret in it. */
struct probe_story {
    char text[400];
};

struct probe_story probe_story(const struct probe *probe);

#endif
