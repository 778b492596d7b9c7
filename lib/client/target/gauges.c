#include "lib/client/target/gauges.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

static const struct {
    const char *name;
    enum page_value value;
} known[] = {
    {"vllm:num_requests_running", PAGE_RUNNING},
    {"vllm:num_requests_waiting", PAGE_WAITING},
    {"vllm:kv_cache_usage_perc", PAGE_KV_USAGE},
    {"vllm:gpu_cache_usage_perc", PAGE_KV_USAGE},
    {"vllm:num_preemptions_total", PAGE_PREEMPTIONS},
    {"vllm:prompt_tokens_total", PAGE_INPUT_TOKENS},
    {"vllm:generation_tokens_total", PAGE_OUTPUT_TOKENS},
    {"vllm:prefix_cache_hits_total", PAGE_CACHE_HITS},
    {"vllm:prefix_cache_queries_total", PAGE_CACHE_QUERIES},
    {"vllm:request_queue_time_seconds_sum", PAGE_QUEUE_SECONDS},
    {"vllm:request_queue_time_seconds_count", PAGE_QUEUE_COUNT},
    {"vllm:time_to_first_token_seconds_sum", PAGE_TTFT_SECONDS},
    {"vllm:time_to_first_token_seconds_count", PAGE_TTFT_COUNT},
    {"sglang:num_running_reqs", PAGE_RUNNING},
    {"sglang:num_queue_reqs", PAGE_WAITING},
    {"sglang:token_usage", PAGE_KV_USAGE},
    {"sglang:num_retracted_requests_total", PAGE_PREEMPTIONS},
    {"sglang:prompt_tokens_total", PAGE_INPUT_TOKENS},
    {"sglang:generation_tokens_total", PAGE_OUTPUT_TOKENS},
    {"sglang:cached_tokens_total", PAGE_CACHE_HITS},
    {"sglang:queue_time_seconds_sum", PAGE_QUEUE_SECONDS},
    {"sglang:queue_time_seconds_count", PAGE_QUEUE_COUNT},
    {"sglang:time_to_first_token_seconds_sum", PAGE_TTFT_SECONDS},
    {"sglang:time_to_first_token_seconds_count", PAGE_TTFT_COUNT},
    {"llamacpp:requests_processing", PAGE_RUNNING},
    {"llamacpp:requests_deferred", PAGE_WAITING},
    {"llamacpp:kv_cache_usage_ratio", PAGE_KV_USAGE},
    {"llamacpp:prompt_tokens_total", PAGE_INPUT_TOKENS},
    {"llamacpp:tokens_predicted_total", PAGE_OUTPUT_TOKENS},
    {"tgi_batch_current_size", PAGE_RUNNING},
    {"tgi_queue_size", PAGE_WAITING},
    {"tgi_request_input_length_sum", PAGE_INPUT_TOKENS},
    {"tgi_request_generated_tokens_sum", PAGE_OUTPUT_TOKENS},
    {"tgi_request_queue_duration_sum", PAGE_QUEUE_SECONDS},
    {"tgi_request_queue_duration_count", PAGE_QUEUE_COUNT},
    {"lmdeploy:num_requests_running", PAGE_RUNNING},
    {"lmdeploy:num_requests_waiting", PAGE_WAITING},
    {"lmdeploy:gpu_cache_usage_perc", PAGE_KV_USAGE},
    {"lmdeploy:prompt_tokens_total", PAGE_INPUT_TOKENS},
    {"lmdeploy:generation_tokens_total", PAGE_OUTPUT_TOKENS},
    {"lmdeploy:cached_tokens_total", PAGE_CACHE_HITS},
    {"lmdeploy:request_queue_time_seconds_sum", PAGE_QUEUE_SECONDS},
    {"lmdeploy:request_queue_time_seconds_count", PAGE_QUEUE_COUNT},
    {"lmdeploy:time_to_first_token_seconds_sum", PAGE_TTFT_SECONDS},
    {"lmdeploy:time_to_first_token_seconds_count", PAGE_TTFT_COUNT},
};

const char *page_value_name(enum page_value value)
{
    static const char *const names[PAGE_VALUE_COUNT] = {
        [PAGE_RUNNING] = "running",
        [PAGE_WAITING] = "waiting",
        [PAGE_KV_USAGE] = "kv_usage",
        [PAGE_PREEMPTIONS] = "preemptions",
        [PAGE_INPUT_TOKENS] = "input_tokens",
        [PAGE_OUTPUT_TOKENS] = "output_tokens",
        [PAGE_CACHE_HITS] = "cache_hits",
        [PAGE_CACHE_QUERIES] = "cache_queries",
        [PAGE_QUEUE_SECONDS] = "queue_seconds",
        [PAGE_QUEUE_COUNT] = "queue_count",
        [PAGE_TTFT_SECONDS] = "ttft_seconds",
        [PAGE_TTFT_COUNT] = "ttft_count",
    };
    return names[value];
}

/* A label's value may hold any character, braces and escaped quotes too. */
static const char *skip_labels(const char *at, const char *line_end)
{
    bool quoted = false;
    for (; at < line_end && (quoted || *at != '}'); at++) {
        quoted ^= *at == '"';
        at += quoted && *at == '\\';
    }
    return at < line_end ? at + 1 : line_end;
}

/* With priority scheduling, SGLang gives a gauge's total under an empty priority, and its parts
 * beside it. */
static bool is_part_of_a_total(const char *labels, const char *labels_end)
{
    static const char label[] = "priority=\"";
    const char *priority = memmem(labels, (size_t)(labels_end - labels), label, strlen(label));
    return priority != NULL && priority[strlen(label)] != '"';
}

/* One line of a page. */
struct page_line {
    const char *start;
    size_t name_length;
    const char *labels_end;
    double value;
};

/* Moves `*page` past the next line that has a value. */
static bool next_line(const char **page, struct page_line *line)
{
    while (**page != '\0') {
        const char *line_end = strchrnul(*page, '\n');
        *line = (struct page_line){*page, strcspn(*page, "{ \t\n")};
        *page = *line_end != '\0' ? line_end + 1 : line_end;
        const char *at = line->start + line->name_length;
        line->labels_end = *at == '{' ? skip_labels(at, line_end) : at;
        char *end = NULL;
        line->value = line->start[0] != '#' ? strtod(line->labels_end, &end) : NAN;
        if (isfinite(line->value) && end != line->labels_end && end <= line_end) {
            return true;
        }
    }
    return false;
}

/* Exporters that allow no colon in a name write an underscore for it. */
static bool is_named(const struct page_line *line, const char *name)
{
    size_t at = 0;
    while (at < line->name_length &&
           (line->start[at] == name[at] || (line->start[at] == '_' && name[at] == ':'))) {
        at++;
    }
    return at == line->name_length && name[at] == '\0';
}

/* Engines have a series each: counts add up, and the fullest cache is the one that matters. */
static void take_value(struct page_values *values, enum page_value value,
                       const struct page_line *line)
{
    double *sum = &values->of[value];
    *sum = isnan(*sum) || value == PAGE_KV_USAGE ? fmax(*sum, line->value) : *sum + line->value;
    if (value == PAGE_RUNNING) {
        values->identity += XXH3_64bits(line->start, (size_t)(line->labels_end - line->start));
    }
}

bool page_values_parse(const char *page, struct page_values *values)
{
    *values = (struct page_values){0};
    for (int i = 0; i < PAGE_VALUE_COUNT; i++) {
        values->of[i] = NAN;
    }
    bool found = false;
    bool has_totals = strstr(page, "priority=\"\"") != NULL;
    struct page_line line;
    while (next_line(&page, &line)) {
        if (is_named(&line, "process_start_time_seconds")) {
            values->identity += XXH3_64bits(&line.value, sizeof line.value);
        }
        for (size_t i = 0; i < COUNT_OF(known); i++) {
            bool is_part = has_totals && known[i].value < PAGE_PREEMPTIONS;
            if (is_named(&line, known[i].name) &&
                !(is_part && is_part_of_a_total(line.start, line.labels_end))) {
                take_value(values, known[i].value, &line);
                found = true;
            }
        }
    }
    /* A server that counts only its hits looks up every token of a prompt. */
    if (isnan(values->of[PAGE_CACHE_QUERIES]) && !isnan(values->of[PAGE_CACHE_HITS])) {
        values->of[PAGE_CACHE_QUERIES] = values->of[PAGE_INPUT_TOKENS];
    }
    return found;
}

double page_sum(const char *page, const char *name)
{
    double sum = NAN;
    struct page_line line;
    while (next_line(&page, &line)) {
        if (is_named(&line, name)) {
            sum = isnan(sum) ? line.value : sum + line.value;
        }
    }
    return sum;
}

bool page_is_counter(const char *page, const char *name)
{
    char *counter = text_format("# TYPE %s counter", name);
    char *gauge = text_format("# TYPE %s gauge", name);
    bool is_counter = strstr(page, counter) != NULL ||
                      (strstr(page, gauge) == NULL &&
                       (text_ends_with(name, "_total") || text_ends_with(name, "_sum") ||
                        text_ends_with(name, "_count")));
    free(gauge);
    free(counter);
    return is_counter;
}

bool gauges_parse(const char *page, struct gauges *gauges)
{
    struct page_values values;
    page_values_parse(page, &values);
    *gauges =
        (struct gauges){values.of[PAGE_RUNNING], values.of[PAGE_WAITING], values.of[PAGE_KV_USAGE]};
    return !isnan(gauges->running) || !isnan(gauges->waiting) || !isnan(gauges->kv_usage);
}

char *gauges_url(const struct target *target)
{
    return target_locate(target, target->root, "/metrics");
}
