/* What OpenAI's APIs, and those that follow them, have in common. */
#ifndef WEIR_CLIENT_OPENAI_H
#define WEIR_CLIENT_OPENAI_H

#include "lib/client/reply/validator.h"
#include "lib/client/request/request.h"

/* What chat and completions both take. */
#define OPENAI_MEMBERS                                                                         \
    [FEATURE_IGNORE_EOS] = "ignore_eos", [FEATURE_CAP] = "max_tokens",                         \
    [FEATURE_OTHER_CAP] = "max_completion_tokens", [FEATURE_STREAM_USAGE] = "stream_options",  \
    [FEATURE_TEMPERATURE] = "temperature", [FEATURE_TOP_P] = "top_p", [FEATURE_SEED] = "seed", \
    [FEATURE_STOPS] = "stop", [FEATURE_CHOICES] = "n", [FEATURE_LOGPROBS] = "logprobs",        \
    [FEATURE_LOGIT_BIAS] = "logit_bias", [FEATURE_JSON_OBJECT] = "response_format",            \
    [FEATURE_JSON_SCHEMA] = "response_format"

#define OPENAI_DONE "[DONE]"

/* Those of OPENAI_MEMBERS, less logprobs. */
void openai_write_options(cJSON *body, const struct request *request, unsigned features);
void openai_read_demands(const cJSON *members, struct demands *demands);

/* The name, schema and strictness of a response format; a function's name and so on. */
void openai_write_schema(cJSON *object, const struct request *request);
void openai_write_function(cJSON *object, const struct request_tool *tool);

bool openai_is_done(const struct buffer *data);

/* A `decode_marker` for a stream that [DONE] closes. */
bool openai_decode_done(struct validator *validator, const struct buffer *data);

typedef void (*choice_decoder)(struct validator *validator, const cJSON *choice, int32_t index);

/* Judges the id and `object`, and decodes each choice, its finish reason, and the usage. */
void openai_decode(struct validator *validator, const cJSON *payload, const char *object,
                   choice_decoder decode_choice);

/* A list of logprobs, as chat and Responses have it. `ids` is vLLM's list beside it, or NULL. */
void openai_decode_tokens(struct validator *validator, const cJSON *entries, const cJSON *ids,
                          int32_t index);

void openai_decode_usage(struct validator *validator, const cJSON *payload);

/* Whether the first choice has that member. */
bool openai_choice_has(const cJSON *payload, const char *key);

#endif
