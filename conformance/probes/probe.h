/* How a check sends requests. Each leaves a record in its history, which lasts until the check
 * ends.
 */
#ifndef WEIR_CONFORMANCE_PROBES_PROBE_H
#define WEIR_CONFORMANCE_PROBES_PROBE_H

#include "conformance/judges/history.h"
#include "conformance/settings.h"

enum {
    /* Enough requests to miss a fault that strikes one in ten about once in 5,000 runs. */
    AMPLE_REQUESTS = 80,
    /* No server may fail with this many at once. More are a burst, for overload/ to judge. */
    MAX_ORDINARY_COMPANY = 32,
};

struct check_context;

const struct target *check_target(const struct check_context *check);
const struct traits *check_traits(const struct check_context *check);
const struct check_settings *check_settings(const struct check_context *check);
struct upstream *check_upstream(const struct check_context *check);

/* For what a check sees beside replies, such as gauges. */
struct history *check_history(struct check_context *check);

/* From `least` to `most`, both included. */
int64_t check_random(struct check_context *check, int64_t least, int64_t most);

/* Whether a check can go on: the target lives, nothing has hung, Weir was not paused, and the run
 * has not stopped. */
bool check_goes_on(const struct check_context *check);

/* The same, and its judge has found no failure so far but what another rule is known to explain. No
 * request may be open. */
bool check_is_undecided(struct check_context *check);

/* The same, while `done` is under `wanted` and the check has run for less than `budget_ns`. So a
 * fast target gets enough repeats to show a rare fault, and a slow one still gets through. Both
 * limits are higher while the judge suspects something. */
bool check_repeats(struct check_context *check, int32_t done, int32_t wanted, int64_t budget_ns);

/* As a budget counts it. */
int64_t check_elapsed_ns(const struct check_context *check);

/* On attempts before this one, which a pause of Weir ended. */
int64_t check_spent_ns(const struct check_context *check);

/* Only generation proves life: a wedged server keeps answering /health. No request may be open. */
void check_liveness(struct check_context *check);

/* Frees the records after `kept` but the references, so that a soak can go on for hours. No request
 * may be open. */
void check_forget(struct check_context *check, const struct record *kept);

/* A stream is asked for as a plain reply where the target has no streams, and the other way. Once
 * the run has stopped or the target is down, a request is cancelled before it is sent. */
const struct record *probe_start(struct check_context *check, struct ask ask);

/* Starts one, and waits for its end. A few in each check are sent again after a 429 or 503. */
const struct record *probe_run(struct check_context *check, struct ask ask);

void probe_drop(const struct record *record, enum drop_style style);
void probe_pause(const struct record *record, bool paused);

/* Adds what the upstream has seen of that plan by now to the record. */
void probe_note_upstream(const struct record *record, int32_t plan);

/* Requests that are sent together. No other may be started among them. */
struct batch {
    struct check_context *check;
    const struct record *first;
    const struct record *stride; /* the first since the last pause */
    int32_t count;
};

const struct record *batch_add(struct batch *batch, struct ask ask);

/* Returns the first, or NULL if `count` is 0. */
const struct record *batch_start(struct check_context *check, struct ask ask, int32_t count);

/* The same, and waits for every open request. */
const struct record *batch_run(struct check_context *check, struct ask ask, int32_t count);

#endif
