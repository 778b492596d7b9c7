/* The parts of reading a tokenizer.json. */
#ifndef WEIR_TOKENIZER_LOAD_H
#define WEIR_TOKENIZER_LOAD_H

#include "lib/base/json.h"
#include "lib/tokenizer/parts.h"

/* The files in `folder`, which ends in a slash. Comes first, and edits the object `root`. */
bool tokenizer_read_settings(struct tokenizer *tokenizer, cJSON *root, const char *folder,
                             int32_t id_limit, struct error *error);

/* The normalizer, pre-tokenizer, post-processor and decoder. */
bool tokenizer_read_pipeline(struct tokenizer *tokenizer, const cJSON *root, struct error *error);

/* The model and the added tokens. Comes last, since added tokens are normalized. */
bool tokenizer_read_tokens(struct tokenizer *tokenizer, const cJSON *root, struct error *error);

#endif
