/* The names, labels and buckets are vLLM's, so that its dashboards and alerts work unchanged. What
 * vLLM has no name for starts with weir_. */
#include "server/api/metrics.h"

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    MAX_BUCKETS = 23,
    HTTP_STATUS_LIMIT = 600,
};

/* Rising upper bounds; the rest of the array is 0. */
static const double token_bounds[MAX_BUCKETS] = {1,    2,    5,    10,  20,  50,  100, 200, 500,
                                                 1000, 2000, 5000, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5};
static const double first_token_bounds[MAX_BUCKETS] = {
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75,
    1,     2.5,   5,    7.5,  10,   20,   40,   80,  160,  640, 2560};
/* vLLM's start at 10 ms, which would put every token of a small model in one bucket. */
static const double gap_bounds[MAX_BUCKETS] = {
    0.001, 0.0025, 0.005, 0.0075, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3,
    0.4,   0.5,    0.75,  1,      2.5,  5,     7.5,  10,    20,  40,   80};
static const double request_bounds[MAX_BUCKETS] = {
    0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680};

enum measure {
    PROMPT_TOKENS,
    GENERATED_TOKENS,
    FIRST_TOKEN_TIME,
    TOKEN_GAP,
    TIME_PER_TOKEN,
    WHOLE_TIME,
    QUEUE_TIME,
    INFERENCE_TIME,
    PREFILL_TIME,
    DECODE_TIME,
    MEASURE_COUNT,
};

static const struct {
    const char *name;
    const char *help;
    const double *bounds;
    const char *other_name; /* that dashboards ask for too; or NULL */
} measures[MEASURE_COUNT] = {
    [PROMPT_TOKENS] = {"vllm:request_prompt_tokens", "Prompt tokens of a sequence.", token_bounds},
    [GENERATED_TOKENS] = {"vllm:request_generation_tokens", "Tokens generated for a sequence.",
                          token_bounds, "vllm:request_max_num_generation_tokens"},
    [FIRST_TOKEN_TIME] = {"vllm:time_to_first_token_seconds", "From arrival to the first token.",
                          first_token_bounds},
    [TOKEN_GAP] = {"vllm:inter_token_latency_seconds", "From one token to the next.", gap_bounds,
                   "vllm:time_per_output_token_seconds"},
    [TIME_PER_TOKEN] = {"vllm:request_time_per_output_token_seconds",
                        "The mean gap between the tokens of a sequence.", gap_bounds},
    [WHOLE_TIME] = {"vllm:e2e_request_latency_seconds", "From arrival to the last token.",
                    request_bounds},
    [QUEUE_TIME] = {"vllm:request_queue_time_seconds", "From arrival to admission.",
                    request_bounds},
    [INFERENCE_TIME] = {"vllm:request_inference_time_seconds", "From admission to the last token.",
                        request_bounds},
    [PREFILL_TIME] = {"vllm:request_prefill_time_seconds", "From admission to the first token.",
                      request_bounds},
    [DECODE_TIME] = {"vllm:request_decode_time_seconds", "From the first token to the last.",
                     request_bounds},
};

static const char *const ending_names[] = {
    [SEQUENCE_STOPPED] = "stop",
    [SEQUENCE_AT_LENGTH] = "length",
    [SEQUENCE_ABORTED] = "abort",
    [SEQUENCE_FAILED] = "error",
};

struct distribution {
    int64_t buckets[MAX_BUCKETS]; /* not cumulative */
    int64_t count;
    double sum;
};

struct metrics {
    struct buffer labels; /* that every sample has */
    struct distribution distributions[MEASURE_COUNT];
    int64_t endings[COUNT_OF(ending_names)];
    int64_t responses[HTTP_STATUS_LIMIT];
};

static void append_label_value(struct buffer *out, const char *value)
{
    struct buffer valid = {0};
    utf8_append_repaired(&valid, value, strlen(value));
    for (const char *at = buffer_text(&valid); *at != '\0'; at++) {
        if (strchr("\\\"\n", *at) != NULL) {
            buffer_append_char(out, '\\');
        }
        buffer_append(out, *at == '\n' ? "n" : at, 1);
    }
    buffer_free(&valid);
}

struct metrics *metrics_create(const char *model_name)
{
    struct metrics *metrics = MEMORY_NEW(struct metrics, 1);
    buffer_append_text(&metrics->labels, "engine=\"0\",model_name=\"");
    append_label_value(&metrics->labels, model_name);
    buffer_append_char(&metrics->labels, '"');
    return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
    if (metrics != NULL) {
        buffer_free(&metrics->labels);
        free(metrics);
    }
}

static void observe(struct metrics *metrics, enum measure measure, double value)
{
    struct distribution *distribution = &metrics->distributions[measure];
    distribution->count++;
    distribution->sum += value;
    for (size_t bucket = 0; bucket < MAX_BUCKETS; bucket++) {
        if (value <= measures[measure].bounds[bucket]) {
            distribution->buckets[bucket]++;
            return;
        }
    }
}

static void observe_time(struct metrics *metrics, enum measure measure, int64_t from_ns,
                         int64_t to_ns)
{
    if (from_ns != 0 && to_ns != 0) {
        observe(metrics, measure, clock_to_seconds(to_ns - from_ns));
    }
}

void metrics_count_sequence(struct metrics *metrics, const struct sequence_record *record)
{
    metrics->endings[record->ending]++;
    observe_time(metrics, QUEUE_TIME, record->arrived_ns, record->admitted_ns);
    observe_time(metrics, PREFILL_TIME, record->admitted_ns, record->first_token_ns);
    observe_time(metrics, FIRST_TOKEN_TIME, record->arrived_ns, record->first_token_ns);
    /* A sequence that was cut short would make the server look faster than it is. */
    if (record->ending == SEQUENCE_ABORTED || record->ending == SEQUENCE_FAILED) {
        return;
    }
    observe(metrics, PROMPT_TOKENS, record->prompt_tokens);
    observe(metrics, GENERATED_TOKENS, record->generated_tokens);
    observe_time(metrics, WHOLE_TIME, record->arrived_ns, record->ended_ns);
    observe_time(metrics, INFERENCE_TIME, record->admitted_ns, record->ended_ns);
    observe_time(metrics, DECODE_TIME, record->first_token_ns, record->ended_ns);
    if (record->generated_tokens > 1) {
        observe(metrics, TIME_PER_TOKEN,
                clock_to_seconds(record->ended_ns - record->first_token_ns) /
                    (record->generated_tokens - 1));
    }
}

void metrics_count_token_gap(struct metrics *metrics, int64_t gap_ns)
{
    observe(metrics, TOKEN_GAP, clock_to_seconds(gap_ns));
}

void metrics_count_response(struct metrics *metrics, int http_status)
{
    if (http_status > 0 && http_status < HTTP_STATUS_LIMIT) {
        metrics->responses[http_status]++;
    }
}

static void write_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_sample(const struct metrics *metrics, const char *name, const char *suffix,
                         double value, struct buffer *out)
{
    buffer_printf(out, "%s%s{%s} ", name, suffix, metrics->labels.data);
    json_write_number(out, value);
    buffer_append_char(out, '\n');
}

static void write_engine(const struct metrics *metrics, const struct engine_gauges *gauges,
                         struct buffer *out)
{
    double kv_use = (double)gauges->pages_held / (double)MAX(gauges->pages_total, 1);
    const struct {
        const char *name;
        const char *help;
        double value;
    } rows[] = {
        {"vllm:num_requests_running", "Sequences that hold a slot.", (double)gauges->running},
        {"vllm:num_requests_waiting", "Sequences that are queued or preempted.",
         (double)gauges->waiting},
        {"vllm:kv_cache_usage_perc", "The share of KV pages that are held, from 0 to 1.", kv_use},
        {"vllm:gpu_cache_usage_perc", "The older name of vllm:kv_cache_usage_perc.", kv_use},
        {"vllm:num_preemptions_total", "Times that a sequence gave up its KV pages.",
         (double)gauges->preemptions},
        {"vllm:prompt_tokens_total", "Prompt tokens admitted.", (double)gauges->prompt_tokens},
        {"vllm:generation_tokens_total", "Tokens generated.", (double)gauges->generated_tokens},
        {"vllm:prefix_cache_queries_total", "Prompt tokens looked up in the prefix cache.",
         (double)gauges->cache_queried_tokens},
        {"vllm:prefix_cache_hits_total", "Prompt tokens found in the prefix cache.",
         (double)gauges->cache_hit_tokens},
        {"vllm:spec_decode_num_draft_tokens_total", "Tokens that were guessed.",
         (double)gauges->drafted_tokens},
        {"vllm:spec_decode_num_accepted_tokens_total", "Guessed tokens that were right.",
         (double)gauges->accepted_tokens},
        {"weir_slots", "The most sequences that can run at once.", (double)gauges->slots},
        {"weir_kv_pages", "Pages in the KV pool.", (double)gauges->pages_total},
        {"weir_kv_pages_held", "Pages that sequences hold.", (double)gauges->pages_held},
        {"weir_kv_pages_cached", "Pages that only the prefix cache keeps.",
         (double)gauges->pages_cached},
        {"weir_engine_steps_total", "Steps completed.", (double)gauges->steps},
        {"weir_engine_stalled_seconds", "How long there has been work and no completed step.",
         clock_to_seconds(gauges->stalled_ns)},
    };
    for (size_t index = 0; index < COUNT_OF(rows); index++) {
        const char *type = text_ends_with(rows[index].name, "_total") ? "counter" : "gauge";
        write_heading(out, rows[index].name, type, rows[index].help);
        write_sample(metrics, rows[index].name, "", rows[index].value, out);
    }
}

static void write_outcomes(const struct metrics *metrics, struct buffer *out)
{
    const char *name = "vllm:request_success_total";
    write_heading(out, name, "counter", "Sequences that have ended, by reason.");
    for (size_t ending = 0; ending < COUNT_OF(ending_names); ending++) {
        buffer_printf(out, "%s{%s,finished_reason=\"%s\"} %" PRId64 "\n", name,
                      metrics->labels.data, ending_names[ending], metrics->endings[ending]);
    }
    name = "weir_http_responses_total";
    write_heading(out, name, "counter", "HTTP responses, by status code.");
    for (int status = 0; status < HTTP_STATUS_LIMIT; status++) {
        if (metrics->responses[status] > 0) {
            buffer_printf(out, "%s{%s,code=\"%d\"} %" PRId64 "\n", name, metrics->labels.data,
                          status, metrics->responses[status]);
        }
    }
}

static void write_histogram(const struct metrics *metrics, enum measure measure, const char *name,
                            struct buffer *out)
{
    const struct distribution *distribution = &metrics->distributions[measure];
    const double *bounds = measures[measure].bounds;
    const char *labels = metrics->labels.data;
    write_heading(out, name, "histogram", measures[measure].help);
    int64_t within = 0;
    for (size_t bucket = 0; bucket < MAX_BUCKETS && bounds[bucket] > 0; bucket++) {
        within += distribution->buckets[bucket];
        /* A query names a bucket by its spelling, and vLLM spells whole numbers as 1.0. */
        const char *point = bounds[bucket] == floor(bounds[bucket]) ? ".0" : "";
        buffer_printf(out, "%s_bucket{%s,le=\"%g%s\"} %" PRId64 "\n", name, labels, bounds[bucket],
                      point, within);
    }
    buffer_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRId64 "\n", name, labels,
                  distribution->count);
    write_sample(metrics, name, "_sum", distribution->sum, out);
    write_sample(metrics, name, "_count", (double)distribution->count, out);
}

void metrics_write(const struct metrics *metrics, const struct engine_gauges *gauges,
                   struct buffer *out)
{
    write_engine(metrics, gauges, out);
    write_outcomes(metrics, out);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        write_histogram(metrics, measure, measures[measure].name, out);
        if (measures[measure].other_name != NULL) {
            write_histogram(metrics, measure, measures[measure].other_name, out);
        }
    }
}

void metrics_write_memory(const struct metrics *metrics, const struct quota_pool *pool,
                          struct buffer *out)
{
    const char *name = "weir_request_memory_bytes";
    write_heading(out, name, "gauge", "Memory that connections and requests hold.");
    write_sample(metrics, name, "", (double)pool->used, out);
    name = "weir_request_memory_limit_bytes";
    write_heading(out, name, "gauge", "The most that they may hold.");
    write_sample(metrics, name, "", (double)pool->limit, out);
}
