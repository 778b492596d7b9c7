/* The keys of `vllm bench serve --save-result`, for scripts that were written against them. */
#include "lib/base/clock.h"
#include "reports/file/result_file.h"

#include <math.h>
#include <time.h>

static void add_text(cJSON *object, const char *key, const char *text)
{
    json_set(object, key, text != NULL ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static void add_setup(cJSON *object, const struct result *result,
                      const struct measured_run *measured)
{
    const char *api = result->target.api;
    const char *backend = text_equal(api, "chat")          ? "openai-chat"
                          : text_equal(api, "completions") ? "openai"
                          : text_equal(api, "embeddings")  ? "openai-embeddings"
                                                           : api;
    const cJSON *workload = json_get(result->settings, "workload");
    const struct offered_load *load = &measured->run->load;
    struct tm parts = {0};
    char date[64];
    localtime_r(&(time_t){result->started_s}, &parts);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", &parts);
    add_text(object, "date", date);
    add_text(object, "endpoint_type", backend);
    add_text(object, "backend", backend);
    add_text(object, "label", NULL);
    add_text(object, "model_id", result->target.model);
    add_text(object, "tokenizer_id", json_get_text(result->settings, "tokenizer"));
    cJSON_AddNumberToObject(object, "num_prompts", (double)measured->figures.sent);
    json_set(object, "request_rate",
             load->rate_per_s > 0 ? cJSON_CreateNumber(load->rate_per_s)
                                  : cJSON_CreateString("inf"));
    cJSON_AddNumberToObject(object, "burstiness", json_get_number(workload, "burstiness", 1));
    cJSON_AddNumberToObject(object, "max_concurrency",
                            load->concurrency > 0 ? (double)load->concurrency : NAN);
}

static double peak_open(const struct bench_run *run)
{
    double *starts = MEMORY_NEW(double, run->records.count + 1);
    double *ends = MEMORY_NEW(double, run->records.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < run->records.count; i++) {
        if (run->records.items[i].outcome == OUTCOME_OK) {
            starts[count] = (double)run->records.items[i].sent_ns;
            ends[count++] = (double)run->records.items[i].end_ns;
        }
    }
    statistics_sort(starts, count);
    statistics_sort(ends, count);
    size_t most = 0;
    for (size_t started = 1, ended = 0; started <= count; started++) {
        while (ended < started && ends[ended] <= starts[started - 1]) {
            ended++;
        }
        most = MAX(most, started - ended);
    }
    free(starts);
    free(ends);
    return (double)most;
}

/* vLLM takes the peak rate over whole seconds. In a long run, a bin is wider than that. */
static void add_peaks(cJSON *object, const struct bench_run *run)
{
    int64_t width_ns = MAX(run->arrivals.bin_ns, NS_PER_S);
    int64_t end_ns = run->arrivals.bin_ns * (int64_t)run->arrivals.tokens.count;
    double peak_tokens = 0;
    for (int64_t at_ns = 0; at_ns < end_ns; at_ns += width_ns) {
        peak_tokens =
            fmax(peak_tokens, token_series_between(&run->arrivals, at_ns, at_ns + width_ns));
    }
    cJSON_AddNumberToObject(object, "max_output_tokens_per_s",
                            round(peak_tokens / clock_to_seconds(width_ns)));
    cJSON_AddNumberToObject(object, "max_concurrent_requests", peak_open(run));
}

static void add_latency(cJSON *object, const char *name, const struct distribution *latency,
                        bool unmeasured)
{
    const struct {
        const char *prefix;
        double value;
    } statistics[] = {
        {"mean", latency->mean}, {"median", latency->p50}, {"std", latency->deviation},
        {"p50", latency->p50},   {"p90", latency->p90},    {"p95", latency->p95},
        {"p99", latency->p99},
    };
    for (size_t i = 0; i < COUNT_OF(statistics); i++) {
        char *key = text_format("%s_%s_ms", statistics[i].prefix, name);
        /* vLLM writes 0 for a latency that has no samples. One that could not be measured is null,
         * so that no script takes it for fast. */
        cJSON_AddNumberToObject(object, key,
                                latency->count > 0 || unmeasured ? statistics[i].value : 0);
        free(key);
    }
}

static void add_figures(cJSON *object, const struct bench_figures *figures, const struct slo *slo)
{
    cJSON_AddNumberToObject(object, "duration", figures->duration_s);
    cJSON_AddNumberToObject(object, "completed", (double)figures->ok);
    cJSON_AddNumberToObject(object, "failed", (double)figures->failed);
    cJSON_AddNumberToObject(object, "total_input_tokens", (double)figures->input_tokens);
    cJSON_AddNumberToObject(object, "total_output_tokens", (double)figures->output_tokens);
    cJSON_AddNumberToObject(object, "request_throughput", figures->requests_per_s);
    cJSON_AddNumberToObject(object, "request_goodput",
                            slo_is_set(slo) ? figures->goodput_per_s : NAN);
    cJSON_AddNumberToObject(object, "output_throughput", figures->output_tokens_per_s);
    cJSON_AddNumberToObject(object, "total_token_throughput",
                            figures->input_tokens_per_s + figures->output_tokens_per_s);
    cJSON_AddNumberToObject(object, "rtfx", 0); /* of audio */
    for (int i = 0; i < LATENCY_COUNT; i++) {
        add_latency(object, i == LATENCY_E2E ? "e2el" : latency_name(i), &figures->latency[i],
                    figures->unmeasured[i] > 0);
    }
}

void result_file_write_vllm(struct buffer *out, const struct assessment *assessment)
{
    for (size_t i = 0; i < assessment->runs.count; i++) {
        const struct measured_run *measured = &assessment->runs.items[i];
        cJSON *object = cJSON_CreateObject();
        add_setup(object, assessment->result, measured);
        add_figures(object, &measured->figures, &assessment->result->bench.gate.slo);
        if (measured->run->bare_figures == NULL) {
            add_peaks(object, measured->run);
        }
        json_write(out, object);
        buffer_append_char(out, '\n');
        cJSON_Delete(object);
    }
}
