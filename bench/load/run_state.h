/* All that the threads of one run share: the schedule, the order to stop, and a few live counts.
 * Measurements are not here; each worker hands over its own. Any thread may call any function
 * between run_state_open and the joining of the workers. Times are on the monotonic clock. */
#ifndef WEIR_BENCH_RUN_STATE_H
#define WEIR_BENCH_RUN_STATE_H

#include "bench/load/prefetch.h"
#include "bench/load/schedule.h"
#include "lib/measure/bench_result.h"

#include <pthread.h>
#include <stdatomic.h>

/* Why a run stopped before its schedule did. */
enum halt {
    HALT_NONE,
    HALT_INTERRUPTED,
    HALT_WEDGED,
    HALT_ALL_HANG, /* though the target starts to answer */
    HALT_DEAD,
    HALT_REFUSED,
    HALT_TOLD_TO_WAIT, /* by a Retry-After, for too long */
    HALT_CLIENT_FAULT,
};

enum {
    CACHE_LINE_BYTES = 64
};

/* One worker's live counts. Only it writes them. */
struct worker_counters {
    _Atomic int64_t progress_ns; /* when a stream last advanced */
    _Atomic int64_t trouble_ns;  /* when a request last hung or could not connect */
    _Atomic size_t trouble_target;
    _Atomic int64_t open;
    _Atomic int64_t first_end_ns; /* of any ok request, warm-up too; 0 if none */
    _Atomic int64_t refused;      /* with an HTTP error, warm-up too */
    _Atomic int64_t served;       /* ok, likewise */
    _Atomic int64_t hung;         /* likewise */
    _Atomic bool finished;
    char apart[CACHE_LINE_BYTES]; /* from the next worker's */
};

/* The counters of all workers together. */
struct run_totals {
    int64_t progress_ns;
    int64_t trouble_ns;
    size_t trouble_target;
    int64_t open;
    int64_t first_end_ns;
    int64_t refused;
    int64_t served;
    int64_t hung;
    bool finished;
};

/* A target's places among the run's names. */
struct target_names {
    int16_t model;
    int16_t url;
};

struct run_state {
    const struct load *load;
    int32_t worker_count;
    struct worker_counters *counters;
    struct target_names *names;       /* one for each target */
    bool has_several[GROUPING_COUNT]; /* models, or URLs */
    int64_t began_ns;
    int64_t began_cpu_ns;         /* the process's, then */
    _Atomic int64_t origin_ns;    /* the start of the measured run, or SCHEDULE_NOT_YET */
    _Atomic int64_t deadline_ns;  /* when sending stops, or SCHEDULE_NOT_YET */
    _Atomic int64_t exhausted_ns; /* since when there is nothing to start, or SCHEDULE_NOT_YET */
    _Atomic enum halt halt;

    pthread_mutex_t lock; /* guards all below */
    struct schedule schedule;
    struct prefetch *prefetch;
    int64_t backlog_ns; /* how long the queue behind the cap was at the deadline */
    char *halt_cause;
};

/* Gives `run` the names of the load's models and URLs. */
struct run_state *run_state_create(const struct load *load, int32_t worker_count,
                                   struct bench_run *run);

void run_state_destroy(struct run_state *shared);

/* Starts the schedule's clock. */
void run_state_open(struct run_state *shared, int64_t began_ns);

/* The next conversation, with its time on the monotonic clock; false when sending is over. A worker
 * takes one only when it has room, so the queue behind a cap is just the rest of the schedule. */
bool run_state_take(struct run_state *shared, struct schedule_entry *entry,
                    struct prepared *prepared);

/* The first reason stands. `cause` may be NULL. */
void run_state_halt(struct run_state *shared, enum halt halt, const char *cause);

struct run_totals run_state_totals(const struct run_state *shared);

/* Sets the steady window of `run`, as far as that has come. */
void run_state_find_steady_window(const struct run_state *shared, struct bench_run *run);

#endif
