/* Limits that each request must meet to count as good. */
#ifndef WEIR_MEASURE_SLO_H
#define WEIR_MEASURE_SLO_H

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#include <stdint.h>

enum latency {
    LATENCY_TTFT,
    LATENCY_TPOT,
    LATENCY_ITL, /* in an SLO: a request's longest gap */
    LATENCY_E2E,
    LATENCY_TTFA, /* to the first token of the answer, after any reasoning */
    LATENCY_COUNT,
};

struct slo {
    int64_t limit_ns[LATENCY_COUNT]; /* 0 is no limit */
};

const char *latency_name(enum latency latency);

/* Adds the limits in "ttft:500ms,tpot:50ms". */
bool slo_parse(const char *text, struct slo *slo, struct error *error);
bool slo_is_set(const struct slo *slo);

/* Appends "ttft 500 ms, tpot 50.0 ms". */
void slo_append(struct buffer *out, const struct slo *slo);

#endif
