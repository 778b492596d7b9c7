/* What the engine is asked to generate, and the states that the work goes through. */
#ifndef WEIR_ENGINE_GENERATION_H
#define WEIR_ENGINE_GENERATION_H

#include "kernels/step.h"

struct grammar;

struct token_bias {
    int32_t token;
    float bias;
};

/* One sequence. It is copied, and the caller has checked it: ids lie within the vocabulary, and the
 * prompt is neither empty nor too long. */
struct generation_request {
    const int32_t *prompt;
    int32_t prompt_length;
    bool embed;         /* give the prompt's embedding, and no tokens */
    int32_t max_tokens; /* at least 1; the context limit may end the answer sooner */
    int32_t min_tokens; /* stop tokens are banned until this many are out */
    const int32_t *stop_tokens;
    int32_t stop_token_count;
    bool ignore_stop_tokens;
    struct sampling sampling;
    bool scores; /* give the logprob and rank of each token of the prompt but the first */
    int32_t scored_top;
    float presence_penalty;
    float frequency_penalty;
    const struct token_bias *biases; /* at most one for each token */
    int32_t bias_count;
    struct grammar *grammar; /* that the answer keeps to until a stop token; or NULL */
    int32_t vocabulary_size; /* with a grammar */
};

enum generation_state {
    GENERATION_WAITING, /* has not yet been admitted */
    GENERATION_RUNNING, /* has been admitted, though it may be preempted just now */
    GENERATION_STOPPED, /* its last token is a stop token, or its embedding is ready */
    GENERATION_AT_LENGTH,
    GENERATION_TOO_COSTLY, /* its grammar gave up, and its last token is not to be used */
    GENERATION_FAILED,
};

#endif
