/* What respectable servers do differently in their capacity, options and gauges. */
#include "lib/base/clock.h"
#include "server/faults/fault.h"

/* What a client cannot count on finding in a compatible server. */
static const char *const optional_fields[] = {
    "ignore_eos", "min_tokens",   "logit_bias",     "seed",  "n",
    "logprobs",   "top_logprobs", "stream_options", "tools", "chat_template_kwargs",
};

static bool waits_for_slot(struct injection *injection)
{
    return injection_waits_for_slot(injection, injection->fault.n);
}

static bool waits_for_next_token(struct injection *injection)
{
    return injection_paces_tokens(injection, injection->fault.delay_ns);
}

static void refuse_in_burst(struct injection *injection)
{
    if (faults_working_count(injection->faults) > injection->fault.n) {
        http_add_header(injection->proxy->outlet->exchange, "Retry-After", "1");
        proxy_fail(injection->proxy, HTTP_STATUS_TOO_MANY, "too many requests are open");
    }
}

/* The oldest request is spared, so that a lone one always finishes. */
static bool fail_when_full(struct injection *injection)
{
    if (proxy_is_working(injection->proxy) && injection->proxy != injection->faults->admitted &&
        injection_overflows_cache(injection)) {
        proxy_fail(injection->proxy, HTTP_STATUS_INTERNAL_ERROR, "the KV cache is full");
    }
    return false;
}

static void abort_late(struct injection *injection)
{
    injection->proxy->cancel_ns = clock_now_ns() + injection->fault.delay_ns;
}

static void ignore_options(struct injection *injection UNUSED, cJSON *body)
{
    for (size_t i = 0; i < COUNT_OF(optional_fields); i++) {
        cJSON_DeleteItemFromObjectCaseSensitive(body, optional_fields[i]);
        cJSON_DeleteItemFromObjectCaseSensitive((cJSON *)json_get(body, "parameters"),
                                                optional_fields[i]);
    }
}

static void find_option(struct injection *injection, cJSON *body)
{
    for (size_t i = 0; i < COUNT_OF(optional_fields) && injection->bytes.length == 0; i++) {
        if (json_get(body, optional_fields[i]) != NULL ||
            json_get(json_get(body, "parameters"), optional_fields[i]) != NULL) {
            buffer_printf(&injection->bytes, "%s is not supported", optional_fields[i]);
        }
    }
}

static void refuse_option(struct injection *injection)
{
    if (injection->bytes.length > 0) {
        proxy_fail(injection->proxy, HTTP_STATUS_BAD_REQUEST, injection->bytes.data);
    }
}

static void omit_usage(struct injection *injection, struct reply_event event)
{
    event.usage = NULL;
    if (event.kind != EVENT_USAGE) {
        injection_pass(injection, event);
    }
}

static bool show_old_gauges(struct injection *injection, struct engine_gauges *gauges)
{
    struct faults *faults = injection->faults;
    if (faults->old_gauges_ns == 0 ||
        clock_now_ns() - faults->old_gauges_ns >= injection->fault.delay_ns) {
        faults->old_gauges = *gauges;
        faults->old_gauges_ns = clock_now_ns();
    }
    *gauges = faults->old_gauges;
    return true;
}

static bool show_no_gauges(struct injection *injection UNUSED, struct engine_gauges *gauges UNUSED)
{
    return false;
}

const struct fault_row service_oddities[] = {
    {"one-slot", "n=1", "Only `n` requests run at once, and the rest queue.",
     .holds = waits_for_slot},
    {"slow-model", "delay=50ms", "Each token takes at least `delay`.",
     .holds = waits_for_next_token},
    {"refuses-under-load", "n=8", "Past `n` open requests the answer is HTTP 429.",
     .admit = refuse_in_burst},
    {"kv-pressure-errors", "size=12288",
     "Requests end with a readable error while they hold `size` tokens, or 94% of the KV cache.",
     .holds = fail_when_full},
    {"slow-abort", "delay=1s", "Work goes on for `delay` after its client has left.",
     .leave = abort_late},
    {"batch-dependent-text", NULL, "Answers change when other requests are running.", HAS_STREAMS,
     .admit = vary_with_batch},
    {"options-ignored", NULL, "Optional fields, such as ignore_eos, seed and n, are ignored.",
     HAS_STREAMS, .body = ignore_options},
    {"options-refused", NULL, "Optional fields, such as ignore_eos, seed and n, get HTTP 400.",
     .body = find_option, .admit = refuse_option},
    {"no-usage", NULL, "No reply has usage.", HAS_USAGE | HAS_EMBEDDINGS, .event = omit_usage},
    {"lagging-gauges", "delay=2s", "The gauges of /metrics are up to `delay` old.",
     .gauges = show_old_gauges},
    {"no-gauges", NULL, "There is no /metrics.", .gauges = show_no_gauges},
    {NULL},
};
