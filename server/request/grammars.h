/* The grammars of the open requests. Requests with the same source share one, so that its memory is
 * counted once, and a mask that one has worked out costs the engine only a copy for the others.
 * Any thread may use this. */
#ifndef WEIR_REQUEST_GRAMMARS_H
#define WEIR_REQUEST_GRAMMARS_H

#include "lib/base/quota.h"
#include "server/grammar/grammar.h"
#include "server/model/card.h"

struct grammars;
struct grammars *grammars_create(const struct model_card *card);

/* No grammar may be held, and no state of one be left. */
void grammars_destroy(struct grammars *grammars);

/* NULL with `error` set, and with the refusal in `quota` if it was memory that lacked. The grammar
 * is counted in the pool of `quota` until its last holder lets go. */
struct held_grammar;
struct held_grammar *grammars_hold(struct grammars *grammars, const struct grammar_source *source,
                                   struct quota *quota, struct error *error);
struct grammar *held_grammar_get(const struct held_grammar *held);
void held_grammar_release(struct held_grammar *held); /* NULL is ignored */

#endif
