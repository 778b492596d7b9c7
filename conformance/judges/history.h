/* All that one check did and saw. It is plain data, and a judge is a function of it alone. */
#ifndef WEIR_CONFORMANCE_JUDGES_HISTORY_H
#define WEIR_CONFORMANCE_JUDGES_HISTORY_H

#include "conformance/catalogue.h"
#include "conformance/judges/record.h"
#include "conformance/judges/traits.h"
#include "lib/base/clock.h"
#include "lib/client/target/liveness.h"

/* How long an abort may take. llama.cpp looks for closed connections once a second. */
#define ABORT_GRACE_NS (2 * NS_PER_S)

enum {
    HEALTH_ROUNDS = 2 /* of asking a busy target, while the answer is bad */
};

/* An attempt to take every slot that the target had at first. */
struct slot_count {
    int32_t running;               /* at its end */
    int64_t longest_wait_ns;       /* of a few streams, for their first tokens */
    const struct record *blocked;  /* one that got no slot in time; or NULL */
    bool got_in_late;              /* that one did after all, beside all the others */
    const struct record *rejected; /* one that got 429 or 503; or NULL */
};

/* How soon the target was free after some requests had been dropped. */
struct release {
    const struct record *leaver; /* NULL if all had ended by then */
    int32_t dropped;
    bool by_gauges; /* else by taking the slots again */
    int64_t grace_ns;
    int64_t left_ns;   /* that the answers would have gone on for, at the least */
    int64_t waited_ns; /* -1 for never */
    /* A request was rejected meanwhile, and again when no dropped work could be in its way. */
    const struct record *rate_limited;
};

/* What one-token requests on new connections showed. */
struct liveness_record {
    enum liveness state; /* pending if they were not sent */
    int http_status;
    struct error cause;
    int health_status; /* of /health, asked afterwards; or 0 */
};

struct health_answer {
    int status; /* or 0 */
    int64_t asked_ns;
    int64_t wait_ns;
};

struct history {
    enum rule_id rule; /* whose check made it; RULE_COUNT for the first requests of a run */
    const struct target *target;
    const struct traits *traits;
    bool requires_determinism;
    int64_t started_ns;
    double min_agreement;

    struct record *first;
    struct record *last;
    int32_t count; /* also of those that a soak has forgotten */
    int64_t forgotten_served;
    int64_t forgotten_drops;

    struct liveness_record liveness;
    double peak_kv_usage; /* by the gauges */
    bool gauges_idle;     /* they showed no request after the last */
    ARRAY_OF(struct slot_count) slot_counts;
    ARRAY_OF(struct release) releases;
    ARRAY_OF(struct health_answer) health; /* the first of an idle target, the rest of a busy one */
    bool was_short_of_cores;               /* Weir's machine, if the check looked */
};

#define FOR_EACH_RECORD(item, history) \
    for (const struct record *item = (history)->first; item != NULL; item = item->next)

/* A batch is given by its first record. */
#define FOR_EACH_BATCH(item, history) \
    for (const struct record *item = (history)->first; item != NULL; item = batch_after(item))

#define FOR_EACH_IN_BATCH(item, first)                                                       \
    for (const struct record *item = (first); item != NULL && item->batch == (first)->batch; \
         item = item->next)

/* Adds a record that has only its ask, of whose strings it makes copies. */
struct record *history_add(struct history *history, struct ask ask, bool starts_batch);

/* Frees the records too. */
void history_free(struct history *history);

/* NULL if there is none with that purpose. */
const struct record *history_first(const struct history *history, enum purpose purpose);
const struct record *history_last(const struct history *history, enum purpose purpose);

int32_t history_sent(const struct history *history, enum purpose purpose);
int32_t history_served(const struct history *history, enum purpose purpose);
int32_t history_dropped(const struct history *history);

/* Whether the target is known not to answer any more. */
bool history_ends_down(const struct history *history);

/* The `detail` of the claim that such a target belies; or NULL. */
const char *history_death_detail(const struct history *history);

/* Whether an orchestrator would take it for a sign of life. */
bool health_is_good(const struct health_answer *answer);

const struct record *batch_after(const struct record *first);
int32_t batch_size(const struct record *first);
int32_t batch_served(const struct record *first);

/* From the start of the first to the end of the last. */
int64_t batch_duration_ns(const struct record *first);

/* How many times longer it would have taken, one request at a time. */
double batch_gain(const struct record *first);

/* The most streams that were advancing at one time, in `streams` and `fill_ns`. */
struct concurrency batch_overlap(const struct record *first);

#endif
