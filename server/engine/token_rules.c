#include "server/engine/token_rules.h"

#include "lib/base/memory.h"
#include "server/engine/constraint.h"
#include "server/engine/logit_edits.h"

/* After some tokens. Either part may be NULL. */
struct rule_state {
    struct logit_edits *edits;
    struct constraint *constraint;
};

struct token_rules {
    struct rule_state state;
    ARRAY_OF(struct rule_state) guessed; /* after each guess of the latest span */
    ARRAY_OF(struct logit_rules) rows;
};

struct token_rules *token_rules_create(const struct generation_request *request)
{
    struct token_rules rules = {{logit_edits_create(request), constraint_create(request)}};
    bool needed = rules.state.edits != NULL || rules.state.constraint != NULL;
    return needed ? memory_copy(&rules, 1, sizeof rules) : NULL;
}

static void state_free(struct rule_state state)
{
    logit_edits_destroy(state.edits);
    constraint_destroy(state.constraint);
}

static void forget_guesses(struct token_rules *rules)
{
    while (rules->guessed.count > 0) {
        state_free(rules->guessed.items[--rules->guessed.count]);
    }
}

void token_rules_destroy(struct token_rules *rules)
{
    if (rules != NULL) {
        forget_guesses(rules);
        state_free(rules->state);
        free(rules->guessed.items);
        free(rules->rows.items);
        free(rules);
    }
}

bool token_rules_need_tokens(const struct token_rules *rules)
{
    return rules->state.constraint != NULL || logit_edits_need_tokens(rules->state.edits);
}

static struct logit_rules row_of(struct rule_state state, int32_t generated)
{
    struct logit_rules row = {0};
    if (state.edits != NULL) {
        logit_edits_attach(state.edits, generated, &row);
    }
    if (state.constraint != NULL) {
        constraint_attach(state.constraint, &row);
    }
    return row;
}

static bool gave_up(struct rule_state state)
{
    return state.constraint != NULL && constraint_gave_up(state.constraint);
}

static bool advance(struct rule_state state, int32_t token)
{
    if (state.edits != NULL) {
        logit_edits_count_token(state.edits, token);
    }
    return state.constraint == NULL || constraint_accept(state.constraint, token);
}

void token_rules_attach(struct token_rules *rules, struct span *span)
{
    int32_t known = span->length - span->drafted;
    int32_t generated = span->position + known - span->prompt_length;
    struct rule_state state = rules->state;
    forget_guesses(rules);
    rules->rows.count = 0;
    *ARRAY_ADD(&rules->rows) = row_of(state, generated);
    int32_t kept = 0;
    for (; kept < span->drafted; kept++) {
        state =
            (struct rule_state){logit_edits_copy(state.edits), constraint_copy(state.constraint)};
        *ARRAY_ADD(&rules->guessed) = state;
        if (gave_up(state) || !advance(state, span->tokens[known + kept])) {
            break;
        }
        *ARRAY_ADD(&rules->rows) = row_of(state, generated + kept + 1);
        if (gave_up(state)) {
            break;
        }
    }
    span->rules = rules->rows.items;
    span->drafted = kept;
    span->length = known + kept;
}

enum generation_state token_rules_accept(struct token_rules *rules, int32_t token)
{
    if (gave_up(rules->state)) {
        return GENERATION_TOO_COSTLY;
    }
    /* An answer that has left its grammar is not whole, and must not seem so. */
    return advance(rules->state, token) ? GENERATION_RUNNING : GENERATION_AT_LENGTH;
}
