/* What a trusted server with the same model made of an answer. */
#ifndef WEIR_CONFORMANCE_JUDGES_SCORE_H
#define WEIR_CONFORMANCE_JUDGES_SCORE_H

#include "lib/base/json.h"
#include "lib/base/memory.h"

struct scored_token {
    char *text;
    double logprob;
    char *first_choice; /* NULL where this token was that, or tied with it */
    double first_logprob;
    /* The answer was tokenized again, and its text here is that of the first choice, split in
     * another way. Nothing can be said of such a token. */
    bool is_resplit;
};

struct score {
    int32_t prompt_tokens;
    bool has_own_tokens; /* the target gave their ids; else its text was tokenized again */
    ARRAY_OF(struct scored_token) tokens;
};

/* Reads the tokens of `ids` that follow the prompt from a list of `prompt_logprobs`, as vLLM
 * writes it. The caller has set the other members. */
bool score_read(struct score *score, const cJSON *ids, const cJSON *prompt_logprobs,
                struct error *error);

/* In nats: by how much the first choice was likelier. 0 for one that agrees, or was resplit. */
double scored_token_gap(const struct scored_token *token);

/* Takes NULL. */
void score_destroy(struct score *score);

#endif
