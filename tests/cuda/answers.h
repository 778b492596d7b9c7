/* Generates a few tokens for some prompts on a whole model, under different schedules. */
#ifndef WEIR_TESTS_CUDA_ANSWERS_H
#define WEIR_TESTS_CUDA_ANSWERS_H

#include "server/model/model.h"

enum {
    ANSWER_TOKENS = 4,
    ANSWER_TOP = 2,
    MAX_ANSWERS = 160,
    SCORED_TOKENS = 12, /* the end of the first prompt, or all of it */
};

/* For each token, the one that was sampled and then the likeliest. */
struct answer {
    struct token_logprob logprobs[ANSWER_TOKENS][1 + ANSWER_TOP];
    struct token_logprob scores[SCORED_TOKENS]; /* from the last backwards, with ranks for tokens */
};

struct prompts {
    int32_t count;
    int32_t longest; /* the first one's length */
    int32_t others;  /* the most for the others */
};

struct schedule {
    int32_t spans;       /* the most in a step */
    int32_t step_tokens; /* likewise */
    bool looks_ahead;    /* launches a step before it collects the last, with TOKEN_CARRIED */
    bool preempts;       /* computes each sequence anew before its last token */
    bool guesses;        /* then only the generated tokens, as guesses that are right */
};

/* Each writes a config.json in the scratch folder, and returns that. `type` is a model_type. */
const char *answers_model(const char *type, struct model_shape shape);
const char *answers_tiny_model(const char *type);

/* With random weights, and room for just these prompts. */
struct model_settings answers_settings(const char *folder, const struct backend_operations *backend,
                                       struct prompts prompts, int32_t step_tokens);

/* Whether cuBLASLt was refused at any size. */
bool answers_fall_back(const struct model_settings *settings);

/* Makes no assertion, so any thread may call it. */
bool answers_generate(const struct model_settings *settings, struct prompts prompts,
                      struct schedule schedule, struct answer *answers, struct error *error);

#endif
