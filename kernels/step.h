/* One step of a model: which tokens of which sequences to compute, and what comes back. The engine
 * fills it in and an executor reads it. This header is also read by nvcc. */
#ifndef WEIR_KERNELS_STEP_H
#define WEIR_KERNELS_STEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    KV_PAGE_TOKENS = 16,
    MAX_TOP_LOGPROBS = 20,
    /* A span's only token is the one that the step before samples, which the host has not seen. */
    TOKEN_CARRIED = -1,
    NO_TOKEN = -1,
    MASK_WORD_TOKENS = 32,
    /* An executor holds this many steps at once: one running, and one queued behind it. */
    STEPS_IN_FLIGHT = 2,
};

/* Changes one token's logit before sampling. In order: a `seen` token's logit is divided by the
 * repetition penalty when positive and multiplied when negative; then `add` is added. `add` sums
 * logit_bias and the presence and frequency penalties; -INFINITY bans the token. */
struct logit_edit {
    int32_t token;
    float add;
    bool seen;
};

/* What is done to one row of logits before sampling. All zero leaves it alone. */
struct logit_rules {
    const struct logit_edit *edits; /* at most one for each token, in rising order */
    int32_t edit_count;
    const uint32_t *mask; /* a bit for each token, which is banned unless that is set; or NULL */
};

#define MASK_ALLOWS(mask, token) \
    (((mask)[(token) / MASK_WORD_TOKENS] >> (token) % MASK_WORD_TOKENS & 1U) != 0)

/* After the rules: temperature, then top_k, top_p over what top_k left, and min_p; tokens that tie
 * at a cut are kept. The winner has the largest logit plus Gumbel noise, which is a hash of the
 * seed, the position and the token id. The lowest id wins a tie. */
struct sampling {
    float temperature;        /* 0 is greedy */
    int32_t top_k;            /* 0 is off */
    float top_p;              /* 1 is off */
    float min_p;              /* 0 is off */
    float repetition_penalty; /* 1 is off */
    uint64_t seed;
    bool logprobs; /* of the model's own distribution, before rules and temperature */
    int32_t top_logprobs;
};

enum span_output {
    SPAN_NO_OUTPUT, /* a chunk that does not reach the end of its sequence; it may still score */
    SPAN_SAMPLE,
    SPAN_EMBED, /* the last token's final hidden state, scaled to length 1 */
};

/* Consecutive tokens of one sequence. A token's arithmetic depends only on its position and on
 * whether it is a prompt token, never on the span or the step that holds it.
 *
 * Its last rows go through the output head: first those that are scored, then those that sample.
 * Each of them has a result, and a span with none of them has one result all the same. */
struct span {
    int32_t position; /* of the first token; all before it are in the KV pages */
    int32_t length;
    int32_t prompt_length; /* positions from here on are generated ones */
    const int32_t *tokens; /* [length], and the one after them if the last row is scored */
    int32_t carried_from;  /* with TOKEN_CARRIED: the index of that result in the step before */
    const int32_t *pages;  /* [pages that cover position + length] */
    enum span_output output;
    struct sampling sampling;
    const struct logit_rules *rules; /* one for each row that samples, or NULL */
    bool rules_are_late;             /* they depend on the carried token, and come with `amend` */
    int32_t drafted;    /* with SPAN_SAMPLE: so many rows before the last sample as well */
    int32_t scored;     /* rows that give the logprob and rank of the token that follows them */
    int32_t scored_top; /* their top_logprobs */
};

struct step {
    const struct span *spans;
    int32_t span_count;
    int32_t token_count; /* the sum of the spans' lengths */
};

struct token_logprob {
    int32_t token;
    float logprob;
};

struct span_result {
    struct token_logprob sampled; /* or scored. A sample's logprob is set only when asked for */
    struct token_logprob top[MAX_TOP_LOGPROBS]; /* the likeliest first; of equals, the lowest id */
    int32_t rank;                               /* of a scored token in that order, from 1 */
    const float *embedding;                     /* [hidden]; valid until the next launch */
};

/* What is to be done with one row of logits. */
struct head_row {
    int32_t position;
    int32_t given; /* the token to score, or NO_TOKEN to sample */
    struct sampling sampling;
    struct logit_rules rules;
};

static inline int32_t span_head_rows(const struct span *span)
{
    return span->scored + (span->output == SPAN_SAMPLE ? 1 + span->drafted : 0);
}

static inline int32_t span_result_count(const struct span *span)
{
    int32_t rows = span_head_rows(span);
    return rows > 0 ? rows : 1;
}

static inline struct head_row span_head_row(const struct span *span, int32_t index)
{
    int32_t row = span->length - span_head_rows(span) + index;
    struct head_row head = {span->position + row, NO_TOKEN, span->sampling};
    if (index < span->scored) {
        head.given = span->tokens[row + 1];
        head.sampling.logprobs = true;
        head.sampling.top_logprobs = span->scored_top;
    } else if (span->rules != NULL) {
        head.rules = span->rules[index - span->scored];
    }
    return head;
}

#endif
