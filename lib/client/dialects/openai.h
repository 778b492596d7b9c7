/* What OpenAI's chat, completions and embeddings APIs have in common. */
#ifndef WEIR_CLIENT_OPENAI_H
#define WEIR_CLIENT_OPENAI_H

#include "lib/client/reply/validator.h"

/* Owns `input`, which becomes the member `key`. */
cJSON *openai_encode(const char *model, const struct prompt *prompt, const char *key, cJSON *input);

typedef void (*choice_decoder)(struct validator *validator, const cJSON *choice, int32_t index);

/* Judges the id and `object`, and decodes each choice, its finish reason, and the usage. */
void openai_decode(struct validator *validator, const cJSON *payload, const char *object,
                   choice_decoder decode_choice);

void openai_decode_usage(struct validator *validator, const cJSON *payload);

/* Whether the first choice has that member. */
bool openai_choice_has(const cJSON *payload, const char *key);

#endif
