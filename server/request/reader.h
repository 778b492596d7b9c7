/* What the endpoints read a body with. A function that returns false has filled in the problem. An
 * absent or null field leaves its variable as it was. */
#ifndef WEIR_REQUEST_READER_H
#define WEIR_REQUEST_READER_H

#include "server/http/http.h"
#include "server/request/request.h"

struct reader {
    const struct served_model *model;
    cJSON *body; /* an object, which may be edited */
    struct request *request;
    struct problem *problem;
    struct quota *quota; /* for whatever can grow beyond the size of the body */
    size_t body_cost;    /* the memory that `body` took */

    /* Where dialects name one thing differently. */
    const char *messages_key;
    const char *stop_key;
    const char *cap_key;      /* beside max_tokens and max_completion_tokens, or NULL */
    const char *thinking_key; /* the member that turned reasoning on or off, or NULL */
    bool thinks;

    /* What has been read so far of the form that the answer must take. */
    const char *format_key; /* the member that asks for JSON, or NULL */
    const cJSON *schema;    /* of that; NULL for any object */
    const cJSON *tools;     /* that the model is told of, or NULL */
    bool must_call;
    const cJSON *named_tool; /* the one of them that it must call, or NULL */
};

/* Is false. `field` is static text, and the message that follows it says what is wrong. */
#define refuse_field(reader, name, ...)                                                       \
    ((reader)->problem->field = (name), error_format(&(reader)->problem->error, __VA_ARGS__), \
     error_wrap(&(reader)->problem->error, "%s", (reader)->problem->field))

/* Counts memory that is about to be allocated. */
bool reader_reserve(struct reader *reader, size_t bytes);

/* json_parse, with the tree counted. */
cJSON *read_json(struct reader *reader, const char *bytes, size_t length);

/* `*object` becomes NULL where the member is absent. */
bool read_object(struct reader *reader, const char *key, const cJSON **object);
bool read_bool(struct reader *reader, const cJSON *object, const char *key, bool *value);
bool read_integer(struct reader *reader, const char *key, int32_t least, int32_t most,
                  int32_t *value);
bool read_number(struct reader *reader, const char *key, double least, double most, float *value);

/* Appends the ids in `array`, which is the field `key`. */
bool read_tokens(struct reader *reader, const char *key, const cJSON *array,
                 struct token_list *tokens);

/* An option that this server cannot honour. A table of them ends with one that has no name. */
struct unsupported {
    const char *name;     /* "text.format" is a member of a member */
    const char *harmless; /* the JSON of the value that asks for nothing, or NULL */
};

bool refuse_options(struct reader *reader, const struct unsupported *options);

/* Refuses the options of other servers that this one would otherwise ignore. */
bool refuse_unsupported(struct reader *reader);

/* Refuses those that only chat and completions take. */
bool refuse_openai_extras(struct reader *reader);

/* Everything about how to generate that the endpoints spell alike. Read the prompts last. */
bool read_generation(struct reader *reader);

/* vLLM's prompt_logprobs and return_token_ids, after read_generation. */
bool read_token_details(struct reader *reader);

/* read_generation for a dialect that has one answer, with usage and without logprobs. */
bool read_single_generation(struct reader *reader);

/* Adds a prompt for each text or list of ids in the field `key`. */
bool read_prompts(struct reader *reader, const char *key);
bool add_text_prompt(struct reader *reader, const char *key, const struct buffer *text,
                     bool add_special);

/* Renders `messages` and `tools` with the model's template. */
bool read_conversation(struct reader *reader, struct buffer *text);

/* Adds the conversation as the request's prompt, and compiles its constraint. */
bool read_conversation_prompt(struct reader *reader);

/* `format`, which may be NULL, is the field `key`. A json_schema has its `schema` in `holder`. */
bool read_format(struct reader *reader, const char *key, const cJSON *format, const cJSON *holder);
bool read_response_format(struct reader *reader);

/* Gives the request a grammar, if its format or its tools call for one. This comes last. */
bool compile_constraint(struct reader *reader);

/* The tokens' text, special ones included. It need not be whole characters. */
bool append_pieces(struct reader *reader, struct buffer *out, const struct token_list *tokens);

#endif
