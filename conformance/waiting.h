/* Waiting, and the deadline that ends every wait. Queueing is not a hang: requests are given up
 * only when none of those that are open has advanced for a whole deadline. */
#ifndef WEIR_CONFORMANCE_WAITING_H
#define WEIR_CONFORMANCE_WAITING_H

#include "conformance/probe.h"

/* Starts the timer that keeps deadlines, shows progress and notices Ctrl-C. */
void waiting_begin(struct run *run);

/* Until every probe that is not paused has ended. */
void wait_for_all(struct check_context *check);
void wait_for_end(const struct probe *probe);

/* Each of these also returns when the probes end. */
void wait_for_content(const struct batch *batch);
void wait_for_end_within(const struct probe *probe, int64_t duration_ns);

void wait_for_time(struct check_context *check, int64_t duration_ns);

/* A GET that is no part of the test, such as /metrics. The caller destroys the call. */
struct call *wait_for_page(struct run *run, const char *url);

/* The silence that makes a hang of a small request. */
int64_t wait_deadline_ns(const struct run *run, bool has_content);

/* How long the target would need, alone, for what is left of this request. */
int64_t wait_work_ns(const struct probe *probe);

/* How long after `since_ns` the target may still be busy with requests that were dropped. */
int64_t wait_dropped_ns(const struct run *run, int64_t since_ns);

/* Cancels what is open, and sends nothing more. Takes `reason`. */
void run_stop(struct run *run, char *reason);

/* Stops the run if this machine lacked the means for that call, which would falsify any check. */
void run_stop_if_short(struct run *run, const struct call_status *status);

/* Whether the target gets through under two short answers a second. */
bool wait_is_slow(const struct run *run);

/* A slow target would not reach enough repeats in the usual budgets anyway, so it gets less. */
int64_t wait_budget_ns(const struct run *run, int64_t usual_ns);

/* Whether a check should go on: it has not failed, nothing has hung, Weir was not paused, and the
 * run has not stopped. */
bool check_goes_on(const struct check_context *check);

/* The same, while `done` is under `wanted` and the check has run for less than `budget_ns`. So a
 * fast target gets enough repeats to show a rare fault, and a slow one still gets through. */
bool check_repeats(const struct check_context *check, int32_t done, int32_t wanted,
                   int64_t budget_ns);

#endif
