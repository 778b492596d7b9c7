/* The order and times of a load's conversations. It reads no clock and holds no list, so it is the
 * same on every machine and its memory does not grow. Times are from the beginning of the load,
 * warm-up included. */
#ifndef WEIR_BENCH_SCHEDULE_H
#define WEIR_BENCH_SCHEDULE_H

#include "bench/load/load.h"

#define SCHEDULE_NOT_YET INT64_MAX

/* One conversation; most are a single request. */
struct schedule_entry {
    int64_t item; /* of the workload */
    int64_t at_ns;
    int32_t turns;
    bool measured; /* not warm-up */
};

struct schedule {
    const struct load *load;
    struct random gaps;
    int64_t position; /* among the entries of all shards */
    double arrivals;  /* when that entry is due, in mean gaps */
    int64_t requests; /* so far, of the warm-up and then of the measured run */
    bool measuring;   /* the warm-up is over */
    bool ended;
    int64_t origin_ns; /* the start of the measured run, or SCHEDULE_NOT_YET */
};

struct schedule schedule_begin(const struct load *load);

/* Gives this shard's next entry; false from the end on. A closed loop's entry is due at `now_ns`.
 */
bool schedule_next(struct schedule *schedule, int64_t now_ns, struct schedule_entry *entry);

/* When sending stops, or SCHEDULE_NOT_YET. */
int64_t schedule_deadline_ns(const struct schedule *schedule);

/* The item and the target of this shard's `nth` entry, which need no schedule. */
int64_t schedule_item(const struct load *load, int64_t nth);
size_t schedule_target(const struct load *load, int64_t item);

/* When that stream of the load's `concurrency` may first be used. */
int64_t schedule_stream_opens_ns(const struct load *load, int64_t stream);

#endif
