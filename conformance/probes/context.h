/* What sends a run's requests, and keeps its deadlines. It belongs to the thread that called
 * checks_run. Only probes/, explore/ and runner/ see inside: a check has its history, the target's
 * traits and the functions of probes/, and nothing that another check wrote. */
#ifndef WEIR_CONFORMANCE_PROBES_CONTEXT_H
#define WEIR_CONFORMANCE_PROBES_CONTEXT_H

#include "conformance/judges/judges.h"
#include "conformance/judges/pace.h"
#include "conformance/probes/probe.h"
#include "lib/base/random.h"

struct probe {
    struct check_context *check;
    struct record *record;
    struct call *call;
    struct event *timer; /* for a planned drop */
    int64_t stalled_before_ns;
    bool paused;
};

/* One try at one check. */
struct attempt {
    struct history history;
    judge_function *judge;
    struct judgement interim; /* as of the last time that the check asked */
    int64_t measuring_ns;     /* on traits and references, which its budget leaves out */
    int32_t retries;
    bool saw_hang;
    bool was_paused; /* Weir itself was, so this attempt proves nothing more */
};

struct check_context {
    struct target *target; /* its profile is learnt by the first requests */
    const struct check_settings *settings;
    struct upstream *upstream;
    struct check_result *totals;
    const struct judgement *judgements; /* of every rule, for the table of blame */
    struct event_base *loop;
    struct client *client;
    struct event *tick;
    struct random random;
    struct traits traits;
    struct pace pace;
    struct attempt attempt;
    int64_t started_ns; /* the run */
    int64_t spent_ns;   /* on the same check, in attempts that have ended */

    char *progress; /* the line that is shown */
    char *stopped;  /* why no more is sent; or NULL */
    bool lacked_means;
    bool spent_budget;
    int64_t tokens_open;  /* that the open requests may come to */
    uint64_t output_mark; /* of a launched target, when the attempt began */
    bool lacked_files;    /* so fewer requests were sent together than a check wanted */
    bool surveyed[2];     /* plain replies, streams */

    int64_t last_tick_ns;
    int64_t quiet_since_ns;   /* the last start or end of a request */
    int64_t stalled_ns;       /* in all, for which Weir itself was not running */
    bool has_dropped;         /* any request of the run */
    int64_t dropped_until_ns; /* when dropped requests would end, if the target went on with them */
};

/* Starts the timer that keeps deadlines, shows progress and notices Ctrl-C. */
void context_start_ticking(struct check_context *check);

void context_begin_attempt(struct check_context *check, enum rule_id rule, judge_function *judge);

/* Waits for what is open, and asks what any history needs before it is judged: whether rejections
 * came of a rate limit, and whether the target lives. */
void context_complete_history(struct check_context *check);

/* Frees the history. */
void context_end_attempt(struct check_context *check);

/* Cancels what is open, and sends nothing more. */
void context_stop(struct check_context *check, const char *reason);

/* Stops the run if this machine lacked the means for that call, which would falsify any check. */
void context_stop_if_short(struct check_context *check, const struct call_status *status);

/* Counts a request that is about to be sent, and stops the run if the budget has no room for it. */
void context_charge(struct check_context *check, const struct record *record);

/* Takes an ended record out of the history, to outlast it. The caller destroys it and its probe. */
struct record *context_keep(struct check_context *check, const struct record *record);

/* Starts a launched target again, and waits until it generates. No attempt may be under way. False
 * if there is none, or it does not come back. */
bool context_restart(struct check_context *check);

/* Runs the loop once. */
void context_turn(struct check_context *check);

/* For a request that is already encoded. */
const struct record *probe_run_encoded(struct check_context *check, struct ask ask,
                                       const struct encoded_request *encoded);
const struct record *batch_add_encoded(struct batch *batch, struct ask ask,
                                       const struct encoded_request *encoded);
void probe_destroy(struct probe *probe);

#endif
