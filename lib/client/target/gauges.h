/* A server's own account of its work, read from its Prometheus page. */
#ifndef WEIR_CLIENT_GAUGES_H
#define WEIR_CLIENT_GAUGES_H

#include "lib/client/target/target.h"

/* What vLLM, SGLang, llama.cpp, LMDeploy and TGI each have their own name for. */
enum page_value {
    PAGE_RUNNING,
    PAGE_WAITING,
    PAGE_KV_USAGE, /* 0 to 1 */
    /* Counters, from here on. */
    PAGE_PREEMPTIONS,
    PAGE_INPUT_TOKENS,
    PAGE_OUTPUT_TOKENS,
    PAGE_CACHE_HITS,
    PAGE_CACHE_QUERIES,
    PAGE_QUEUE_SECONDS,
    PAGE_QUEUE_COUNT,
    PAGE_TTFT_SECONDS,
    PAGE_TTFT_COUNT,
    PAGE_VALUE_COUNT,
};

/* Weir's name for it, in results. */
const char *page_value_name(enum page_value value);

/* NAN for one that the page lacks. */
struct page_values {
    double of[PAGE_VALUE_COUNT];
    /* Differs between processes that say when they started, or that label their gauges apart. */
    uint64_t identity;
};

/* False when the page has none. */
bool page_values_parse(const char *page, struct page_values *values);

/* Any metric by its own name, summed over its labels; NAN if the page lacks it. */
double page_sum(const char *page, const char *name);

/* Whether the page says that it is a counter, or its name does. */
bool page_is_counter(const char *page, const char *name);

/* The three gauges alone. */
struct gauges {
    double running;
    double waiting;
    double kv_usage;
};

/* False when the page has none of them. */
bool gauges_parse(const char *page, struct gauges *gauges);

/* Where the target's page would be. The caller frees it. */
char *gauges_url(const struct target *target);

#endif
