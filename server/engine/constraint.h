/* One sequence's place in its grammar, and the mask that a step carries for it. */
#ifndef WEIR_ENGINE_CONSTRAINT_H
#define WEIR_ENGINE_CONSTRAINT_H

#include "server/engine/generation.h"

struct constraint;

/* NULL for a request without a grammar. */
struct constraint *constraint_create(const struct generation_request *request);
struct constraint *constraint_copy(const struct constraint *constraint); /* which may be NULL */
void constraint_destroy(struct constraint *constraint);

/* Adds the mask for the next token to `rules`, which already have their edits. */
void constraint_attach(struct constraint *constraint, struct logit_rules *rules);

/* Whether that mask was too much work, and so was left out. */
bool constraint_gave_up(const struct constraint *constraint);

/* False for a token that the mask left out, which only logits that are not finite can give. */
bool constraint_accept(struct constraint *constraint, int32_t token);

#endif
