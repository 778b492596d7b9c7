#include "lib/client/target/gauges.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#define RUNNING offsetof(struct gauges, running)
#define WAITING offsetof(struct gauges, waiting)
#define KV_USAGE offsetof(struct gauges, kv_usage)

static const struct {
    const char *name;
    size_t field;
} known[] = {
    {"vllm:num_requests_running", RUNNING},
    {"vllm:num_requests_waiting", WAITING},
    {"vllm:kv_cache_usage_perc", KV_USAGE},
    {"vllm:gpu_cache_usage_perc", KV_USAGE},
    {"sglang:num_running_reqs", RUNNING},
    {"sglang:num_queue_reqs", WAITING},
    {"sglang:token_usage", KV_USAGE},
    {"llamacpp:requests_processing", RUNNING},
    {"llamacpp:requests_deferred", WAITING},
    {"llamacpp:kv_cache_usage_ratio", KV_USAGE},
    {"tgi_batch_current_size", RUNNING},
    {"tgi_queue_size", WAITING},
    {"lmdeploy:num_requests_running", RUNNING},
    {"lmdeploy:num_requests_waiting", WAITING},
    {"lmdeploy:gpu_cache_usage_perc", KV_USAGE},
};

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

/* With priority scheduling, SGLang gives the total under an empty priority and its parts beside it.
 */
static bool is_part_of_a_total(const char *labels, const char *labels_end)
{
    static const char label[] = "priority=\"";
    const char *priority = memmem(labels, (size_t)(labels_end - labels), label, strlen(label));
    return priority != NULL && priority[strlen(label)] != '"';
}

/* Replicas have a series each: counts add up, and the fullest cache is the one that matters. */
static bool take_line(const char *line, const char *line_end, bool has_totals,
                      struct gauges *gauges)
{
    size_t name_length = strcspn(line, "{ \t\n");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strlen(known[i].name) != name_length || memcmp(line, known[i].name, name_length) != 0) {
            continue;
        }
        const char *at = line + name_length;
        at = *at == '{' ? skip_labels(at, line_end) : at;
        if (has_totals && is_part_of_a_total(line, at)) {
            return false;
        }
        char *end = NULL;
        double value = strtod(at, &end);
        if (end == at || end > line_end || !isfinite(value)) {
            return false;
        }
        double *field = (double *)((char *)gauges + known[i].field);
        *field = isnan(*field) || known[i].field == KV_USAGE ? fmax(*field, value) : *field + value;
        return true;
    }
    return false;
}

bool gauges_parse(const char *page, struct gauges *gauges)
{
    *gauges = (struct gauges){NAN, NAN, NAN};
    bool found = false;
    bool has_totals = strstr(page, "priority=\"\"") != NULL;
    while (*page != '\0') {
        const char *line_end = strchrnul(page, '\n');
        found |= take_line(page, line_end, has_totals, gauges);
        page = *line_end != '\0' ? line_end + 1 : line_end;
    }
    return found;
}

char *gauges_url(const struct target *target)
{
    return target_locate(target, target->root, "/metrics");
}
