#include "server/engine/constraint.h"

#include "lib/base/macros.h"
#include "lib/base/memory.h"
#include "server/grammar/grammar.h"

struct constraint {
    struct grammar_state *state; /* NULL after a stop token: with ignore_eos, the rest is free */
    int32_t *stop_tokens;
    int32_t stop_token_count;
    size_t mask_words;
    uint32_t *mask; /* from its first step on, since many more wait than run */
    bool gave_up;
};

struct constraint *constraint_create(const struct generation_request *request)
{
    if (request->grammar == NULL) {
        return NULL;
    }
    struct constraint constraint = {
        .state = grammar_state_create(request->grammar),
        .stop_tokens =
            memory_copy(request->stop_tokens, (size_t)request->stop_token_count, sizeof(int32_t)),
        .stop_token_count = request->stop_token_count,
        .mask_words = howmany((size_t)request->vocabulary_size, MASK_WORD_TOKENS),
    };
    return memory_copy(&constraint, 1, sizeof constraint);
}

struct constraint *constraint_copy(const struct constraint *constraint)
{
    if (constraint == NULL) {
        return NULL;
    }
    struct constraint *copy = memory_copy(constraint, 1, sizeof *constraint);
    copy->state = constraint->state != NULL ? grammar_state_copy(constraint->state) : NULL;
    copy->stop_tokens =
        memory_copy(constraint->stop_tokens, (size_t)constraint->stop_token_count, sizeof(int32_t));
    copy->mask = NULL;
    return copy;
}

void constraint_destroy(struct constraint *constraint)
{
    if (constraint == NULL) {
        return;
    }
    grammar_state_destroy(constraint->state);
    free(constraint->stop_tokens);
    free(constraint->mask);
    free(constraint);
}

void constraint_attach(struct constraint *constraint, struct logit_rules *rules)
{
    if (constraint->state == NULL) {
        return;
    }
    if (constraint->mask == NULL) {
        constraint->mask = MEMORY_NEW(uint32_t, constraint->mask_words);
    }
    bool may_go_on = grammar_state_mask(constraint->state, constraint->mask);
    bool may_end = grammar_state_may_end(constraint->state);
    constraint->gave_up = !may_go_on && !may_end;
    rules->mask = constraint->gave_up ? NULL : constraint->mask;
    if (!may_go_on) {
        rules->edit_count = 0; /* the answer must end, though min_tokens may ban that */
    }
    for (int32_t index = 0; may_end && index < constraint->stop_token_count; index++) {
        int32_t token = constraint->stop_tokens[index];
        constraint->mask[token / MASK_WORD_TOKENS] |= 1U << token % MASK_WORD_TOKENS;
    }
}

bool constraint_gave_up(const struct constraint *constraint)
{
    return constraint->gave_up;
}

bool constraint_accept(struct constraint *constraint, int32_t token)
{
    if (constraint->state == NULL) {
        return true;
    }
    for (int32_t index = 0; index < constraint->stop_token_count; index++) {
        if (token == constraint->stop_tokens[index] && grammar_state_may_end(constraint->state)) {
            grammar_state_destroy(constraint->state);
            constraint->state = NULL;
            return true;
        }
    }
    return grammar_state_advance(constraint->state, token);
}
