/* All that limits or steers one sequence's next token: its edits and its constraint. */
#ifndef WEIR_ENGINE_TOKEN_RULES_H
#define WEIR_ENGINE_TOKEN_RULES_H

#include "server/engine/generation.h"

struct token_rules;

/* NULL when the request needs none, as most do. */
struct token_rules *token_rules_create(const struct generation_request *request);
void token_rules_destroy(struct token_rules *rules);

/* Whether those for a token depend on the token before it. */
bool token_rules_need_tokens(const struct token_rules *rules);

/* Gives a span that samples the rules for each row, valid until the next call. Each drafted row
 * gets those that would hold if the guesses before it were right. The span is cut short at a guess
 * that cannot be. */
void token_rules_attach(struct token_rules *rules, struct span *span);

/* GENERATION_RUNNING, unless the constraint has been broken. */
enum generation_state token_rules_accept(struct token_rules *rules, int32_t token);

#endif
