/* What one load run measured. bench fills in the measurements; every figure is derived from them,
 * here, in one way for a live run, a saved file and merged shards. Times are from the start of the
 * measured run, so warm-up is before 0. */
#ifndef WEIR_MEASURE_BENCH_RESULT_H
#define WEIR_MEASURE_BENCH_RESULT_H

#include "lib/base/large_array.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/client/reply/outcome.h"
#include "lib/client/reply/tokens.h"
#include "lib/measure/histogram.h"
#include "lib/measure/server_metrics.h"
#include "lib/measure/slo.h"
#include "lib/measure/statistics.h"

enum request_flag {
    REQUEST_STREAMED = 1,
    REQUEST_BUFFERED = 2,        /* a long answer came in a lump or in bursts */
    REQUEST_OTHERS_ADVANCED = 4, /* a hang, while other streams made progress */
    REQUEST_CLIENT_FAULT = 8,    /* it failed through the harness, not the target */
    REQUEST_EMPTY = 16,          /* an answer with no text */
    /* Its usage counts more tokens than the text can hold. */
    REQUEST_UNCONFIRMED_INPUT = 32,
    REQUEST_UNCONFIRMED_OUTPUT = 64,
    REQUEST_IN_DOUBT = 128,       /* it may not be the work that was asked for, so it is not good */
    REQUEST_REPETITIVE = 256,     /* its text ended in a loop */
    REQUEST_CACHE_REPORTED = 512, /* its usage gave cached tokens, if only as 0 */
};

/* What a run's figures can be broken down by. */
enum grouping {
    BY_MODEL,
    BY_URL,
    GROUPING_COUNT,
};

const char *grouping_name(enum grouping grouping); /* "by_model" */

/* One measured request. Warm-up requests have none. */
struct request_record {
    int64_t start_ns;       /* scheduled in an open loop, sent in a closed one */
    int64_t sent_ns;        /* -1 if it never was */
    int64_t first_token_ns; /* -1 if none came */
    int64_t last_token_ns;  /* -1 if none came */
    int64_t end_ns;
    int64_t longest_gap_ns;     /* between content events */
    int64_t longest_gap_end_ns; /* when that gap ended; 0 if there was none */
    int64_t paced_ns;           /* tpot is this over `paced_tokens`, unless that is 0 */
    int64_t reasoning_ns;       /* from its first token to the first of its answer */
    int32_t paced_tokens;
    int32_t input_tokens; /* achieved */
    int32_t output_tokens;
    int32_t cached_tokens;
    int32_t reasoning_tokens;       /* among its output tokens */
    int32_t requested_input_tokens; /* 0 if no length was asked for */
    int32_t requested_output_tokens;
    int16_t http_status;
    int16_t model; /* among the run's names; 0 if it has none */
    int16_t url;
    uint16_t flags;       /* enum request_flag */
    uint8_t outcome;      /* enum outcome */
    uint8_t token_source; /* enum token_source */
    /* A bit for each latency that it had, but that could not be seen. It meets no limit on those.
     * An answer of a word or two simply has no tpot, and no bit. */
    uint8_t unmeasured;
    uint8_t doubt; /* enum doubt, of the reply alone. The run decides the flag, and only that is
                      saved */
};

static inline size_t request_group(const struct request_record *record, enum grouping grouping)
{
    return (size_t)(grouping == BY_MODEL ? record->model : record->url);
}

#define LATENCY_BIT(latency) (1U << (latency))

/* NAN where the request has no such latency. LATENCY_ITL gives its longest gap. */
double request_latency_ms(const struct request_record *record, enum latency latency);

/* Failures with one outcome and one cause, numbers aside. */
struct failure_group {
    enum outcome outcome;
    int64_t count;
    char *example;
    char *url; /* where the run had several; else NULL */
};

/* The load that was asked for, summed over any shards. */
struct offered_load {
    int64_t concurrency; /* a closed loop's streams, or an open loop's cap; 0 if none */
    double rate_per_s;   /* 0 in a closed loop */
};

bool offered_load_equal(const struct offered_load *left, const struct offered_load *right);
struct units_text offered_load_text(const struct offered_load *load); /* "16 streams", "8 req/s" */

/* Output tokens of ok requests, warm-up too, by when they arrived. Bin i starts at i * bin_ns. The
 * bins double in width as a run grows, so that memory is bounded and any two series merge. */
struct token_series {
    int64_t bin_ns;
    ARRAY_OF(double) tokens;
};

/* Spreads `tokens` evenly from `from_ns` to `to_ns`; the share before 0 is left out. */
void token_series_add(struct token_series *series, int64_t from_ns, int64_t to_ns, double tokens);
void token_series_merge(struct token_series *series, const struct token_series *part,
                        int64_t shift_ns);
double token_series_between(const struct token_series *series, int64_t from_ns, int64_t to_ns);

struct bench_run {
    struct offered_load load;
    int64_t origin_wall_ns; /* its time 0 since 1970, by which shards are lined up */
    int64_t duration_ns;
    /* The window between ramp-up and drain; empty when the run had none. */
    int64_t steady_from_ns;
    int64_t steady_to_ns;
    LARGE_ARRAY_OF(struct request_record) records; /* once it has ended, in order of start */
    struct text_list names[GROUPING_COUNT];        /* none in a file of the first release */
    struct token_series arrivals;
    struct histogram itl; /* of ok requests */
    /* The same by the place of each name, where there are several. It may lack the last ones. */
    ARRAY_OF(struct histogram) itl_by[GROUPING_COUNT];
    struct histogram send_lag;
    struct histogram read_lag;
    int64_t cpu_ns;
    ARRAY_OF(struct failure_group) failures;
    struct server_metrics server;
    /* Why its figures cannot be trusted, such as "interrupted". Lag is judged from the histograms,
     * and is not listed here. */
    struct text_list invalid_reasons;
    struct text_list notes; /* in plain words: wedging, buffering, rows left out */
    /* NULL, unless the run comes from a file that has its figures and no measurements. */
    struct bench_figures *bare_figures;
};

void bench_run_add_failure(struct bench_run *run, enum outcome outcome, const char *cause,
                           const char *url);
void bench_run_copy_failures(struct bench_run *run, const struct bench_run *other);

/* Adds the measurements of `part`, a worker's or a shard's, to `run`, and empties `part`. Duration
 * becomes the longer, and the steady window what the two share. */
void bench_run_merge(struct bench_run *run, struct bench_run *part);
void bench_run_free(struct bench_run *run);

void bench_run_sort_records(struct bench_run *run);

/* The place of `name` among the run's, to which it is added if need be. */
int16_t bench_run_name(struct bench_run *run, enum grouping grouping, const char *name);

/* The gaps of the name in that place, for which room is made if need be. */
struct histogram *bench_run_itl_by(struct bench_run *run, enum grouping grouping, size_t place);

/* Adds those of the notes or reasons in `part` that `list` lacks. */
void texts_merge(struct text_list *list, const struct text_list *part);

/* The requests with that outcome and all of those flags. */
int64_t bench_run_count(const struct bench_run *run, enum outcome outcome, unsigned flags);

/* In ms. All NAN when `count` is 0. */
struct distribution {
    int64_t count;
    double mean;
    double deviation;
    double min;
    double p50;
    double p90;
    double p95;
    double p99;
    double max;
};

/* A latency's median in the first and the last quarter of the steady window. All NAN where there
 * are too few requests, or the load rose. */
struct drift {
    double ratio; /* late over early */
    double early_ms;
    double late_ms;
    bool grew_slower; /* by more than chance explains */
};

/* NAN for a figure that the run does not have. */
struct bench_figures {
    int64_t sent;
    int64_t ok;
    int64_t failed;
    int64_t outcomes[OUTCOME_COUNT];
    int64_t client_faults; /* failed requests that say nothing about the target */
    bool key_refused;      /* every request got HTTP 401 or 403 */
    int64_t buffered;
    int64_t empty;
    int64_t repetitive;
    double repetition_rate; /* of ok requests */
    int64_t undecided;      /* ok and beyond no limit, but in doubt, or not measured for one */
    int64_t good;           /* ok, and within every SLO */
    double attainment;      /* good over ok and failed */
    double error_rate;
    int64_t slo_misses[LATENCY_COUNT]; /* ok requests beyond each limit */
    int64_t unmeasured[LATENCY_COUNT];
    int64_t unconfirmed_input_tokens;
    int64_t unconfirmed_output_tokens;
    int64_t input_tokens;
    int64_t output_tokens;
    int64_t cached_tokens;
    double cache_hit_rate; /* cached over input tokens, if any usage gave them */
    int64_t reasoning_tokens;
    int64_t answer_tokens;          /* the rest of the output */
    int64_t requested_input_tokens; /* of ok requests; 0 unless each of them asked for a length */
    int64_t requested_output_tokens;
    enum token_source token_source; /* the weakest that was used */
    double duration_s;
    double cpu_s;
    double requests_per_s;
    double input_tokens_per_s;
    double output_tokens_per_s;
    double goodput_per_s;
    double steady_requests_per_s;
    double steady_output_tokens_per_s;
    double sent_per_s;       /* the load achieved */
    double mean_concurrency; /* over the steady window, else the whole run */
    struct distribution latency[LATENCY_COUNT];
    struct distribution send_lag;
    struct distribution read_lag;
    struct drift ttft_drift;
    struct drift tpot_drift;
    int64_t outages;
    int64_t requests_lost; /* in them */
    double outage_s;       /* the longest; 0 with none, and INFINITY if it never ended */
    double recovery_s;     /* likewise, until first tokens came as quickly as before */
    bool harness_lagged;   /* its own lag is large against what it measured, or against the SLO */
    bool tails_lagged;     /* it was so at least now and then, which shows in high percentiles */
};

struct bench_figures bench_run_figures(const struct bench_run *run, const struct slo *slo);

/* A latency that the SLO limits and that no ok request could be measured for, or LATENCY_COUNT. */
enum latency bench_figures_unmeasured_limit(const struct bench_figures *figures,
                                            const struct slo *slo);

/* Whether it has that latency to show. Without reasoning, ttfa only repeats ttft. */
bool bench_figures_show(const struct bench_figures *figures, enum latency latency);

/* Replaces each of `count` shares with that percentile of the ok requests' latency, as
 * statistics_percentile gives it with `infinite_count` more. Returns their mean and spread. */
struct sample bench_run_percentiles_ms(const struct bench_run *run, enum latency latency,
                                       size_t infinite_count, double *shares, size_t count);

/* How much of that latency may be the harness's own, taking its lag at percentile `share`. */
double bench_run_lag_ms(const struct bench_run *run, enum latency latency, double share);

/* What a run must meet to pass. */
struct gate {
    struct slo slo;
    double max_error_rate;
    struct text_list requirements; /* "ttft.p99<800ms", each accepted by requirement_check */
};

/* Whether `text` is a requirement on a known metric, in a fitting unit. */
bool requirement_check(const char *text, struct error *error);

/* One run, the repeats of one load, or a sweep over loads with any repeats of each. */
struct bench_result {
    ARRAY_OF(struct bench_run) runs;
    struct gate gate;
    int32_t shard_index; /* from 0 */
    int32_t shard_count; /* 1 for a whole run */
    char *run_id;        /* the same in the shards of one run, and in no other; or NULL */
};

#endif
