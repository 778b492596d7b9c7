/* An API that Weir speaks: what it can express, how to reach it, how to ask, and how to read the
 * answer as neutral events. A new API is one file and one row of `dialects`. Code outside a dialect
 * asks what it can do, never which one it is. */
#ifndef WEIR_CLIENT_DIALECT_H
#define WEIR_CLIENT_DIALECT_H

#include "lib/base/json.h"
#include "lib/client/request/feature.h"

struct demands;
struct request;
struct validator;

/* Where an API takes a member of a chat request that Weir gives no meaning to. */
struct chat_member_place {
    const char *chat_name;
    const char *within; /* an object of the body; or NULL */
    const char *name;
};

struct dialect {
    const char *name;

    /* Where it is, and how it takes a key. */
    const char *plain_path;  /* after the target's base; "{model}" stands for the model */
    const char *stream_path; /* NULL where the API does not stream */
    bool paths_from_root;    /* they follow the target's root, and name the model */
    const char *key_header;  /* that holds the key alone; NULL for Authorization: Bearer */
    const char *header;      /* one that every request needs, "Name: value"; or NULL */
    int overloaded_status;   /* its own, beside 429 and 503; or 0 */
    /* A POST under the root that lists the models, where the base has no /models; or NULL. */
    const char *index_path;
    const char *index_body;

    /* What it can ask. */
    const char *prompt_member;
    /* The member of a body that holds each feature; NULL for one that it cannot express. */
    const char *members[FEATURE_COUNT];
    int32_t default_cap;      /* for an API that refuses a request without a cap; else 0 */
    bool takes_chat_messages; /* as a dataset has them, whatever they hold */
    bool takes_chat_members;  /* a row's other members mean the same here, and need no conversion */
    const struct chat_member_place *chat_member_places; /* else these; ends with all zero */

    /* What it answers. */
    bool generates;            /* text, in place of embeddings */
    bool may_echo;             /* an answer may start with its prompt */
    bool has_finish;           /* a whole answer has a finish reason, and usage */
    bool has_reasoning;        /* apart from the text */
    bool has_typed_events;     /* with items or blocks that open and close */
    bool numbers_events;       /* or those items or blocks */
    bool repeats_text;         /* whole, after its deltas */
    const char *closing_event; /* that follows the finish in a stream, for messages; or NULL */
    const char *cap_ending;    /* its word for an answer that was cut at its cap; or NULL */

    /* Fails over something in the prompt that it cannot express. */
    bool (*write_prompt)(cJSON *body, const struct request *request, struct error *error);
    /* Writes those of `features` that are more than one plain value. */
    void (*write_options)(cJSON *body, const struct request *request, unsigned features);
    /* Adds what a user's own members demand of an answer: a tool call, or JSON. May be NULL. */
    void (*read_demands)(const cJSON *members, struct demands *demands);

    bool (*recognizes)(const cJSON *payload);
    /* Whether SSE events of that name are its own. NULL where its events have no names. */
    bool (*names_event)(const char *name);
    /* `name` is the SSE event's, or "". The validator has `state_size` zeroed bytes for it. */
    void (*decode)(struct validator *validator, const char *name, const cJSON *payload);
    /* Takes an event's data that is not JSON, if that is a marker of this API. */
    bool (*decode_marker)(struct validator *validator, const struct buffer *data);
    size_t state_size;
    void (*free_state)(void *state); /* what it points to; may be NULL */
};

/* For naming a route to ask on, never for comparing with. */
extern const struct dialect chat_dialect;
extern const struct dialect completions_dialect;
extern const struct dialect triton_dialect;
extern const struct dialect embeddings_dialect;
extern const struct dialect responses_dialect;
extern const struct dialect messages_dialect;

/* The default comes first. Ends with NULL. */
extern const struct dialect *const dialects[];

const struct dialect *dialect_named(const char *name, struct error *error);

/* The one that a reply or an event is of, or NULL. */
const struct dialect *dialect_recognize(const cJSON *payload);

/* A bit for each feature that it can express. */
unsigned dialect_features(const struct dialect *dialect);
bool dialect_can(const struct dialect *dialect, enum feature feature);

/* For dialects to write with. */

/* The tree of JSON text; NULL if it is NULL or not JSON. */
cJSON *dialect_json(const char *text);

/* Adds an object to `array`, with the member `key` unless that is NULL, and gives it. */
cJSON *dialect_add_object(cJSON *array, const char *key, const char *value);

/* Adds a string, unless it is NULL. */
void dialect_add_text(cJSON *object, const char *key, const char *text);

/* A `write_prompt` for an API of plain text. */
bool dialect_write_text(cJSON *body, const struct request *request, struct error *error);

#endif
