/* The one judge of neutral events, whatever dialect they came from. Dialects report to it while
 * they decode; reply.c owns it. */
#ifndef WEIR_CLIENT_VALIDATOR_H
#define WEIR_CLIENT_VALIDATOR_H

#include "lib/client/reply/reply.h"

/* For a decoder to give as `tool_index`. */
enum {
    TOOL_INDEX_ABSENT = INT32_MAX
};

struct choice_state {
    bool seen;
    bool finished;
    uint64_t finish_hash;
    ARRAY_OF(uint64_t) tool_id_hashes; /* 0 for a call without an id */
    struct choice_pace pace;
    struct choice_work work;
};

struct validator {
    struct reply_expectation expectation;
    reply_listener listener;
    void *context;
    struct reply_facts facts;
    ARRAY_OF(struct choice_state) choices;
    size_t finished_choices;
    int64_t answer_chunks; /* content chunks that are not reasoning */

    /* The chunk or body being decoded. */
    int64_t time_ns;
    const char *raw;
    size_t raw_length;
    const cJSON *payload;
    bool chunk_has_content;
    bool chunk_has_answer;
    bool chunk_has_usage;
};

/* Fills in the event's time, chunk and payload, judges it, and passes it to the listener. */
void validator_take(struct validator *validator, struct reply_event *event);

/* Takes text or reasoning, unless `text` is NULL or empty. */
void validator_take_text(struct validator *validator, enum reply_event_kind kind, int32_t index,
                         const char *text, const cJSON *source);

/* Records the breach of a rule, if it is the first. Users' text must stay out of `format`. */
PRINTF_LIKE(3, 4)
void validator_breach(struct validator *validator, enum finding finding, const char *format, ...);

/* The member `key`, which must be a string if it is there. */
const char *validator_text_member(struct validator *validator, const cJSON *object,
                                  const char *key);

/* The member "index", or `fallback` without one. -1 when it is no index. */
int32_t validator_index_member(const cJSON *object, int32_t fallback);

void validator_begin_chunk(struct validator *validator, const char *raw, size_t length);
void validator_end_chunk(struct validator *validator);

/* Judges what is missing, given that `how`, such as "the body ended". */
void validator_demand_finish(struct validator *validator, const char *how);

/* Judges the usage and the demands, once the body is over. */
void validator_end(struct validator *validator);

const struct reply_finding *validator_finding(const struct validator *validator,
                                              enum finding finding);
void validator_free(struct validator *validator);

#endif
