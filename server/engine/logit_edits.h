/* One sequence's logit_bias, penalties and ban on stop tokens, kept as the sorted list of edits
 * that a step carries. A new token changes one entry; the list is never rebuilt. */
#ifndef WEIR_ENGINE_LOGIT_EDITS_H
#define WEIR_ENGINE_LOGIT_EDITS_H

#include "server/engine/generation.h"

struct logit_edits;

/* NULL when the request needs none, as most do. */
struct logit_edits *logit_edits_create(const struct generation_request *request);
struct logit_edits *logit_edits_copy(const struct logit_edits *edits); /* which may be NULL */
void logit_edits_destroy(struct logit_edits *edits);

/* Whether the edits for a token depend on the token before it. */
bool logit_edits_need_tokens(const struct logit_edits *edits);

void logit_edits_count_token(struct logit_edits *edits, int32_t token);

/* Gives `rules` the edits for sampling the token that follows `generated` others. */
void logit_edits_attach(struct logit_edits *edits, int32_t generated, struct logit_rules *rules);

#endif
