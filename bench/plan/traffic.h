/* A workload as a list of lengths and arrivals, without text, for a simulation to replay. */
#ifndef WEIR_BENCH_PLAN_TRAFFIC_H
#define WEIR_BENCH_PLAN_TRAFFIC_H

#include "bench/load/load.h"

struct planned_request {
    int64_t item;
    double at; /* in mean gaps between requests, so in seconds at one request a second */
    int32_t input_tokens;
    int32_t output_tokens; /* 0 if there is no cap */
    int32_t cached_tokens; /* where the traffic is recorded */
    uint32_t first_start;
    uint32_t start_count;
    bool follows;  /* it is the next turn of the request before it, and has that one's `at` */
    bool unjudged; /* it is work for the target, but its latency does not count */
};

struct traffic {
    struct planned_request *requests; /* by `at` */
    size_t count;
    struct shared_start *starts;
    double think_s;
    bool streams;
    bool is_recorded; /* its lengths are what the target counted, not what was asked for */
    /* For a trace, else 0: its own mean rate, and the requests in one pass. */
    double trace_rate_per_s;
    size_t pass_count;
};

/* Whether the workload is a trace whose rows take up some time. */
bool traffic_has_times(const struct workload *workload);

/* At least `least` requests, with the load's kind of arrivals. A dataset's rows are shuffled, so
 * that any stretch is a sample of the whole file. */
struct traffic traffic_sample(const struct load *load, size_t least);

/* Rows `from` up to `to` of a trace at their own times, repeated until there are `least`. */
struct traffic traffic_replay(const struct load *load, int64_t from, int64_t to, size_t least);

void traffic_free(struct traffic *traffic);

/* A view of about `count` requests from `from` on, in whole conversations. It is not freed. */
struct traffic traffic_stretch(const struct traffic *traffic, size_t from, size_t count);

/* For sending it at that rate. The caller frees it. */
struct scripted_item *traffic_script(const struct traffic *traffic, double rate_per_s,
                                     int64_t *count);

#endif
