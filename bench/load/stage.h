/* All that the threads of one run share: the schedule, the order to stop, and a few live counts.
 * Measurements are not here; each worker keeps its own. Any thread may call any function between
 * stage_open and the joining of the workers. Times are on the monotonic clock. */
#ifndef WEIR_BENCH_STAGE_H
#define WEIR_BENCH_STAGE_H

#include "bench/load/schedule.h"
#include "bench/load/supply.h"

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
struct pulse {
    _Atomic int64_t progress_ns; /* when a stream last advanced */
    _Atomic int64_t trouble_ns;  /* when a request last hung or could not connect */
    _Atomic size_t trouble_target;
    _Atomic int64_t open;
    _Atomic int64_t ended; /* measured requests */
    _Atomic int64_t failed;
    _Atomic int64_t refused; /* with an HTTP error, warm-up too */
    _Atomic int64_t served;  /* ok, likewise */
    _Atomic int64_t hung;    /* likewise */
    _Atomic bool finished;
    char apart[CACHE_LINE_BYTES]; /* from the next worker's */
};

/* The pulses of all workers together. */
struct vitals {
    int64_t progress_ns;
    int64_t trouble_ns;
    size_t trouble_target;
    int64_t open;
    int64_t ended;
    int64_t failed;
    int64_t refused;
    int64_t served;
    int64_t hung;
    bool finished;
};

struct stage {
    const struct load *load;
    int32_t worker_count;
    struct pulse *pulses;
    int64_t began_ns;
    _Atomic int64_t origin_ns;   /* the start of the measured run, or SCHEDULE_NOT_YET */
    _Atomic int64_t deadline_ns; /* when sending stops, or SCHEDULE_NOT_YET */
    _Atomic int64_t dry_ns; /* when there was first nothing more to start, or SCHEDULE_NOT_YET */
    _Atomic enum halt halt;

    pthread_mutex_t lock; /* guards all below */
    struct schedule schedule;
    struct supply *supply;
    int64_t backlog_ns; /* how long the queue behind the cap was at the deadline */
    char *halt_cause;
};

struct stage *stage_create(const struct load *load, int32_t worker_count);
void stage_destroy(struct stage *stage);

/* Starts the schedule's clock. */
void stage_open(struct stage *stage, int64_t began_ns);

/* The next conversation, with its time on the monotonic clock; false when sending is over. A worker
 * takes one only when it has room, so the queue behind a cap is just the rest of the schedule. */
bool stage_take(struct stage *stage, struct slot *slot, struct script *script);

/* The first reason stands. `cause` may be NULL. */
void stage_halt(struct stage *stage, enum halt halt, const char *cause);

struct vitals stage_vitals(const struct stage *stage);

#endif
