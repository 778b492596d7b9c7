/* Waiting, and the deadline that ends every wait. Queueing is not a hang: requests are given up
 * only when none of those that are open has advanced for a whole deadline. */
#ifndef WEIR_CONFORMANCE_PROBES_WAITING_H
#define WEIR_CONFORMANCE_PROBES_WAITING_H

#include "conformance/probes/probe.h"

/* Until every request that is not paused has ended. */
void wait_for_all(struct check_context *check);
void wait_for_end(const struct record *record);

/* Each of these also returns when the requests end. `first` is that of a batch, or NULL. */
void wait_for_content(const struct record *first);
void wait_for_end_within(const struct record *record, int64_t duration_ns);

void wait_for_time(struct check_context *check, int64_t duration_ns);

/* A GET that is no part of the test, such as /metrics. The caller destroys the call. */
struct call *wait_for_page(struct check_context *check, const char *url);

/* The status of /health, or 0. */
int wait_for_health(struct check_context *check);

/* The silence that makes a hang of a small request. */
int64_t wait_deadline_ns(const struct check_context *check, bool has_content);

/* How long the target would need, alone, for what is left of this request. */
int64_t wait_work_ns(const struct record *record);

/* How long after `since_ns` the target may still be busy with requests that were dropped. */
int64_t wait_dropped_ns(const struct check_context *check, int64_t since_ns);

/* Tells the deadlines that it is known not to be. */
void wait_forget_dropped(struct check_context *check);

/* For how long Weir itself has not been running, in all. */
int64_t wait_stalled_ns(const struct check_context *check);

/* Whether the target gets through under two short answers a second. */
bool wait_is_slow(const struct check_context *check);

/* A slow target would not reach enough repeats in the usual budgets anyway, so it gets less. */
int64_t wait_budget_ns(const struct check_context *check, int64_t usual_ns);

#endif
