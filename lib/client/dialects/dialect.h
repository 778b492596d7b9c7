/* An API that Weir speaks: how to ask, and how to read the answer as neutral events. A new API is
 * one file and one row of `dialects`. */
#ifndef WEIR_CLIENT_DIALECT_H
#define WEIR_CLIENT_DIALECT_H

#include "lib/base/json.h"

struct validator;

/* Give `messages` or `text`; a dialect converts the one that it does not take. */
struct prompt {
    const cJSON *messages; /* an array of {"role", "content"} */
    const char *text;
    int32_t max_tokens; /* 0 leaves it out */
    bool stream;        /* asks for usage too, where the dialect has that */
    bool ignore_eos;
    bool greedy; /* asks for a temperature of 0 */
};

/* The prompt as one string item, with a line for each message. */
cJSON *prompt_as_text(const struct prompt *prompt);

/* Appends the text of a message's content: a string, or an array of parts. */
void prompt_append_content(struct buffer *out, const cJSON *content);

cJSON *prompt_create_message(const char *role, const char *content);

struct dialect {
    const char *name;
    const char *plain_path;  /* after the target's prefix; "{model}" stands for the model */
    const char *stream_path; /* NULL where the API does not stream */
    const char *text_key;    /* the member of a request that holds the prompt */
    bool paths_from_root;    /* they follow the target's root, not its base */
    bool takes_messages;     /* and with them images and tools; else only text */
    bool may_echo;           /* an answer may start with its prompt */
    bool has_finish;         /* whether a whole answer ends with a finish reason */
    cJSON *(*encode)(const char *model, const struct prompt *prompt);
    bool (*recognizes)(const cJSON *payload);
    void (*decode)(struct validator *validator, const cJSON *payload);
};

extern const struct dialect chat_dialect;
extern const struct dialect completions_dialect;
extern const struct dialect triton_dialect;
extern const struct dialect embeddings_dialect;

/* Ends with NULL. */
extern const struct dialect *const dialects[];

const struct dialect *dialect_named(const char *name, struct error *error);

#endif
