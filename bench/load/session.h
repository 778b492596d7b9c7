/* One user: sends the turns of a conversation, thinks between them, perhaps walks away from one,
 * and records each request. A session lives on its worker's thread. */
#ifndef WEIR_BENCH_SESSION_H
#define WEIR_BENCH_SESSION_H

#include "bench/load/run_state.h"
#include "lib/client/target/addition_trial.h"
#include "lib/client/transport/client.h"
#include "lib/measure/bench_result.h"

struct session;

/* What one worker measured. */
struct measurements {
    struct bench_run run; /* in a worker, since it was last handed over */
    int64_t warmup_failures;
    char *warmup_cause;   /* of the first */
    int64_t waits;        /* for a Retry-After */
    int64_t suspended_ns; /* how long this process once did not run; 0 unless that was long */
    /* The first failure that one of Weir's own members could explain; else its outcome is ok. */
    struct failed_request sample;
    size_t sample_target;
};

/* Frees all but `run`. */
void measurements_free(struct measurements *measurements);

/* What a worker lends to its sessions. */
struct session_host {
    struct run_state *shared;
    struct worker_counters *counters;
    struct event_base *loop;
    struct client **clients; /* one for each target */
    struct measurements measurements;
    pthread_mutex_t run_lock; /* guards `measurements.run` */
    int64_t last_ttft_ns;
    struct session *sessions;
    void (*on_session_end)(void *context);
    void *context;
};

/* Takes over `prepared`, and sends its first request now. That could have been done at `ready_ns`;
 * the difference is the harness's lag. The session frees itself at its end. */
void session_start(struct session_host *host, const struct schedule_entry *entry,
                   struct prepared prepared, int64_t ready_ns);

/* Ends the sessions that are thinking, and treats open requests as the run's halt demands. */
void sessions_wind_down(struct session_host *host);

/* Gives up on requests that have waited out the load's silence timeout. */
void sessions_check_silence(struct session_host *host, int64_t now_ns);

#endif
