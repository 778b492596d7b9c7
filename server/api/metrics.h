/* The Prometheus page. It belongs to the HTTP loop. */
#ifndef WEIR_API_METRICS_H
#define WEIR_API_METRICS_H

#include "lib/base/buffer.h"
#include "lib/base/quota.h"
#include "server/engine/engine.h"

enum sequence_ending {
    SEQUENCE_STOPPED,
    SEQUENCE_AT_LENGTH,
    SEQUENCE_ABORTED, /* its client left */
    SEQUENCE_FAILED,
};

/* Times are on the monotonic clock, and 0 for what never happened. */
struct sequence_record {
    enum sequence_ending ending;
    int32_t prompt_tokens;
    int32_t generated_tokens;
    int64_t arrived_ns;
    int64_t admitted_ns;
    int64_t first_token_ns;
    int64_t ended_ns;
};

struct metrics;
struct metrics *metrics_create(const char *model_name);
void metrics_destroy(struct metrics *metrics);

void metrics_count_sequence(struct metrics *metrics, const struct sequence_record *record);
void metrics_count_token_gap(struct metrics *metrics, int64_t gap_ns);
void metrics_count_response(struct metrics *metrics, int http_status);

void metrics_write(const struct metrics *metrics, const struct engine_gauges *gauges,
                   struct buffer *out);
void metrics_write_memory(const struct metrics *metrics, const struct quota_pool *pool,
                          struct buffer *out);

#endif
