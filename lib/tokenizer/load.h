/* The parts of reading a tokenizer.json. */
#ifndef WEIR_TOKENIZER_LOAD_H
#define WEIR_TOKENIZER_LOAD_H

#include "lib/base/json.h"
#include "lib/tokenizer/parts.h"

/* An absent file reads as an empty object. */
cJSON *tokenizer_read_beside(const char *folder, const char *name, struct error *error);

/* For tokens that have no id yet: they come after `first` and the vocab, and those that are only
 * named are left out from `limit` on. */
struct id_range {
    int32_t first;
    int32_t limit;
};

/* The files in `folder`, which ends in a slash. Comes first, and edits the object `root`. */
bool tokenizer_read_settings(struct tokenizer *tokenizer, cJSON *root, const char *folder,
                             struct id_range new_ids, struct error *error);

/* The normalizer, pre-tokenizer, post-processor and decoder. */
bool tokenizer_read_pipeline(struct tokenizer *tokenizer, const cJSON *root, struct error *error);

/* The model and the added tokens. Comes last, since added tokens are normalized. */
bool tokenizer_read_tokens(struct tokenizer *tokenizer, const cJSON *root, struct error *error);

/* Its steps that other files need too. The first raises `size` past every id in added_tokens. */
bool tokenizer_cover_added(const cJSON *added, int32_t *size, struct error *error);
bool tokenizer_check_bytes(const struct vocabulary *vocabulary, struct error *error);
bool tokenizer_read_added(struct tokenizer *tokenizer, const cJSON *added, struct error *error);

#endif
