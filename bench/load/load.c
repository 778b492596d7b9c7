#include "bench/load/load.h"

#include "lib/base/clock.h"
#include "lib/base/secrets.h"
#include "lib/base/units.h"

/* The user's own deadline may be so short that a server that is only slow would be called wedged,
 * or far longer than any idle server needs for one token. */
#define MIN_LIVENESS_TIMEOUT_NS (2 * NS_PER_S)
#define MAX_LIVENESS_TIMEOUT_NS (10 * NS_PER_S)

double load_mean_rate(const struct load *load)
{
    if (load->speed == 0) {
        return load->rate_per_s;
    }
    int64_t rows = workload_size(load->workload);
    if (load->requests > 0) {
        rows = MIN(rows, load->warmup.requests + load->requests);
    }
    while (load->duration_ns > 0 && rows > 2 &&
           (double)workload_arrival_ns(load->workload, rows - 1) / load->speed >
               (double)(load->warmup.duration_ns + load->duration_ns)) {
        rows--;
    }
    double span_s = clock_to_seconds(workload_arrival_ns(load->workload, rows - 1)) / load->speed;
    return span_s > 0 ? (double)(rows - 1) / span_s : 0;
}

int64_t load_think_ns(const struct load *load, int64_t item, int32_t turn)
{
    return spread_draw(&load->think, load->seed, "think", item, turn);
}

char *load_shown_name(const char *name)
{
    struct buffer shown = {0};
    buffer_append_text(&shown, name);
    secrets_redact(secrets_of_process(), &shown);
    return buffer_take(&shown);
}

char *load_describe(const struct load *load)
{
    if (!load_is_open(load)) {
        return text_format("%s stream%s", units_count(load->concurrency).text,
                           text_plural((size_t)load->concurrency));
    }
    struct buffer text = {0};
    if (load->speed > 0) {
        buffer_printf(&text, "the trace at %gx", load->speed);
    } else {
        buffer_printf(&text, "%s requests/s", units_number(load->rate_per_s).text);
    }
    if (load->concurrency > 0) {
        buffer_printf(&text, ", at most %s at once", units_count(load->concurrency).text);
    }
    return buffer_take(&text);
}

struct target load_lone_target(const struct load *load, size_t index)
{
    struct target target = load->targets[index];
    if (target.first_token_timeout_ns == 0) {
        target.first_token_timeout_ns = load->silence_timeout_ns;
    }
    if (target.stall_timeout_ns == 0) {
        target.stall_timeout_ns = load->silence_timeout_ns;
    }
    return target;
}

struct liveness_settings load_liveness_settings(const struct load *load)
{
    int64_t own_ns = load->targets[0].first_token_timeout_ns;
    own_ns = own_ns > 0 ? own_ns : load->silence_timeout_ns;
    return (struct liveness_settings){
        load->stream, MAX(MIN_LIVENESS_TIMEOUT_NS, MIN(own_ns, MAX_LIVENESS_TIMEOUT_NS))};
}

const char *load_target_label(const struct load *load, size_t index)
{
    return load->target_count > 1 ? load->targets[index].url : NULL;
}
