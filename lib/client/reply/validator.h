/* The one judge of neutral events, whatever dialect they came from. Dialects report to it while
 * they decode; reply.c owns it. */
#ifndef WEIR_CLIENT_VALIDATOR_H
#define WEIR_CLIENT_VALIDATOR_H

#include "lib/client/reply/reply.h"

/* For a decoder to give as `tool_index`. */
enum {
    TOOL_INDEX_ABSENT = INT32_MAX
};

struct call_state {
    uint64_t id_hash; /* 0 without an id */
    bool has_name;
    bool has_arguments;
};

struct choice_state {
    bool seen;
    bool finished;
    uint64_t finish_hash; /* of the word */
    double text_offset;   /* of its latest token with logprobs */
    ARRAY_OF(struct call_state) calls;
    struct choice_pace pace;
    struct choice_work work;
};

struct validator {
    struct reply_expectation expectation;
    reply_listener listener;
    void *context;
    struct reply_facts facts;
    void *state; /* the dialect's own */
    ARRAY_OF(struct choice_state) choices;
    size_t finished_choices;
    const char *closed_by; /* the last event, once it has come */
    bool lost_chunk; /* one could not be read, so what seems to be missing may have been in it */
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

/* Passes an EVENT_TOKEN or EVENT_ALTERNATIVE to the listener, unjudged. Each item may be NULL. */
void validator_pass_token(struct validator *validator, enum reply_event_kind kind, int32_t index,
                          const char *text, const cJSON *logprob, const cJSON *id);

/* Takes the places in the choice's text at which its next tokens start; or NULL. */
void validator_take_offsets(struct validator *validator, int32_t index, const cJSON *offsets);

/* Takes a piece of a call of the only choice. Each string may be NULL. */
void validator_take_call(struct validator *validator, int32_t tool_index, const char *id,
                         const char *name, const char *arguments);

/* Unless it counts nothing, as some servers send for want of a count. */
void validator_take_usage(struct validator *validator, struct usage usage);

/* Takes an error, in whichever of the usual shapes `body` has it. */
void validator_take_error(struct validator *validator, const char *body, size_t length);

/* Records the breach of a rule, if it is the first. Users' text must stay out of `format`. */
PRINTF_LIKE(3, 4)
void validator_breach(struct validator *validator, enum finding finding, const char *format, ...);

/* The same, for a rule that a lost event would also break. After an error, an unreadable event or a
 * wrong number, that is only their consequence, and is not recorded. */
PRINTF_LIKE(3, 4)
void validator_breach_order(struct validator *validator, enum finding finding, const char *format,
                            ...);

/* The `type` of a typed event, after which its SSE event must be named. Takes the event, and gives
 * NULL, if it is an error or has no type. */
const char *validator_event_type(struct validator *validator, const char *name,
                                 const cJSON *payload);

/* For a reply of one choice, once its finish and usage are in. */
void validator_judge_cap_ending(struct validator *validator, int64_t cap);

/* The member `key`, which must be a string. */
const char *validator_needed_text(struct validator *validator, const cJSON *object,
                                  const char *key);

/* The member `key`, which must be a string if it is there. */
const char *validator_text_member(struct validator *validator, const cJSON *object,
                                  const char *key);

/* The member `key`, or `fallback` without one. -1 when it is no index. */
int32_t validator_index_member(const cJSON *object, const char *key, int32_t fallback);

/* The member `key`, which must be a count of tokens if it is there; else -1. */
int64_t validator_count_member(struct validator *validator, const cJSON *object, const char *key);

/* The same, of the object `within` a usage. Some servers, such as SGLang, put it beside that. */
int64_t validator_usage_detail(struct validator *validator, const cJSON *usage, const char *within,
                               const char *key);

/* An API's word for a finish. A list of them ends with all zero. */
struct finish_word {
    const char *word;
    enum finish finish;
};

void validator_take_finish(struct validator *validator, int32_t index, const char *word,
                           const struct finish_word *known);

/* Judges the reply's `id`, and that the member `key` is `kind`. */
void validator_judge_envelope(struct validator *validator, const cJSON *object, const char *key,
                              const char *kind);
void validator_judge_role(struct validator *validator, const cJSON *message, int32_t index);

/* The stream's last event has come. `name` must outlive the validator. */
void validator_close(struct validator *validator, const char *name);

/* For an event that must not follow the last. */
void validator_judge_lateness(struct validator *validator);

/* Whether the reply must have a finish reason to be whole. */
bool validator_needs_finish(const struct validator *validator);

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
