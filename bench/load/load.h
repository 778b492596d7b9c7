/* One run's load: when requests start, and for how long. What they hold is the workload's business.
 * Counts and rates are those of the whole run, of which a shard sends its share. */
#ifndef WEIR_BENCH_LOAD_H
#define WEIR_BENCH_LOAD_H

#include "bench/load/arrivals.h"
#include "bench/load/shard.h"
#include "bench/workload/workload.h"
#include "lib/client/target/liveness.h"

struct exporter;
struct records_file;

/* A count of requests or a time; at most one is not 0. */
struct warmup {
    int64_t requests;
    int64_t duration_ns;
};

/* An item of the workload, and when to send it. */
struct scripted_item {
    int64_t item;
    int64_t at_ns;
};

struct load {
    const struct workload *workload;
    const struct target *targets; /* conversations go to each in turn */
    size_t target_count;

    /* With a rate or a speed the loop is open, and `concurrency`, unless 0, is its cap. */
    int64_t concurrency;
    double rate_per_s;
    double speed; /* of a trace's own times */
    const struct arrival_process *arrival;
    double burstiness;
    /* Unless NULL, just these are sent, in this order. An open loop keeps to their times, and its
     * `rate_per_s` only describes them. */
    const struct scripted_item *script;
    int64_t script_count;
    int64_t ramp_ns;
    double ramp_from; /* the share of the load at which the ramp starts */

    /* Sending stops at the first of these that is not 0, or at the end of a trace. */
    int64_t requests;
    int64_t duration_ns;
    struct warmup warmup;

    bool stream;
    struct spread think; /* in ns */
    int64_t think_ns;    /* the mean of that */
    double cancel_share;
    double max_error_rate; /* which answers in doubt may use up, too */
    /* Where a target has no deadline of its own, a request hangs once neither it nor any other has
     * advanced for this long. So one that waits in a moving queue does not. */
    int64_t silence_timeout_ns;
    const struct target *suspect;      /* one on which a lone request has just hung; or NULL */
    bool additions_cleared;            /* an earlier run's failures were not over what Weir adds */
    const struct tokenizer *tokenizer; /* counts the answers that come without usage; or NULL */

    int64_t ride_through_ns; /* how long a target may be down before the run ends */

    /* Prometheus pages to read in place of the targets' own, and further metrics to take from them.
     */
    const struct target *pages;
    size_t page_count;
    struct text_list server_metrics;
    /* Each is given requests as they end; or is NULL. */
    struct records_file *records;
    struct exporter *exporter;

    int64_t first_item;
    uint64_t seed;
    uint64_t salt;
    struct shard shard;
    int64_t start_wall_ns; /* 0 is at once */
    int32_t threads;       /* 0 chooses by the load */
};

static inline bool load_is_open(const struct load *load)
{
    return load->rate_per_s > 0 || load->speed > 0;
}

/* Requests a second that an open loop offers at full load, a trace's on average. Else 0. */
double load_mean_rate(const struct load *load);

/* A shallow copy of a target, for requests that are alone: for them the silence timeout is a
 * deadline like the others. */
struct target load_lone_target(const struct load *load, size_t index);

/* For asking whether a target is alive, with no patience for failures. */
struct liveness_settings load_liveness_settings(const struct load *load);

/* The target's URL where there are several to tell apart; else NULL. */
const char *load_target_label(const struct load *load, size_t index);

/* The pause before that turn of an item, from 1. */
int64_t load_think_ns(const struct load *load, int64_t item, int32_t turn);

/* A model's name or a URL as results show it, without secrets. The caller frees it. */
char *load_shown_name(const char *name);

/* For people: "16 streams", "40 requests/s, at most 64 at once". The caller frees it. */
char *load_describe(const struct load *load);

#endif
