/* An executor for tests whose every output depends on every KV cell and edit of its sequence, and
 * an oracle that gives the same outputs with no pages, steps or batches. Like a GPU, the device
 * runs a step only after launch has returned, and takes carried tokens from the step before. */
#ifndef WEIR_TESTS_MOCK_DEVICE_H
#define WEIR_TESTS_MOCK_DEVICE_H

#include "lib/base/random.h"
#include "server/engine/executor.h"
#include "server/engine/generation.h"

enum {
    MOCK_VOCABULARY = 24,
    MOCK_GRAMMAR_VOCABULARY = 264, /* under a mask: the smallest synthetic one */
    MOCK_MAX_CONTEXT = 128,
    MOCK_MAX_SPANS = 12,
    MOCK_MAX_EXTRA_RESULTS = 40,
    MOCK_MAX_RESULTS = MOCK_MAX_SPANS + MOCK_MAX_EXTRA_RESULTS,
    MOCK_MAX_TOP = 3,
    MOCK_CHEAP_ROWS = 24,
};

struct mock_settings {
    int32_t pages;
    int32_t cache_allowance;
    int32_t max_step_tokens;
    int32_t max_running; /* at most MOCK_MAX_SPANS */
    int32_t steps_in_flight;
    int64_t failing_launch; /* counted from 1; 0 is never */
    int64_t failing_collect;
    int64_t step_ns;
    int32_t extra_results;
    int32_t max_drafted; /* for the scheduler */
};

struct mock_totals {
    int64_t spans;
    int64_t carried_spans;
    int64_t amended_spans;
    int64_t overlapped_steps; /* launched while another was in flight */
    int64_t mixed_steps;      /* with both prompt tokens and generated ones */
    int32_t highest_page;
};

/* `totals` is kept up to date by the thread that drives the device. */
struct executor *mock_device_create(const struct mock_settings *settings,
                                    struct mock_totals *totals);

/* A request, the arrays that it points to, and what must come of it. It must not be moved. */
struct mock_job {
    struct generation_request request;
    int32_t prompt[MOCK_MAX_CONTEXT];
    int32_t stop_tokens[2];
    struct token_bias biases[2];

    int32_t ranks[MOCK_MAX_CONTEXT]; /* of the prompt's tokens, from the second */
    int32_t answer[MOCK_MAX_CONTEXT];
    int32_t answer_length;
    enum generation_state ending;
    float embedding;
};

/* Prompts often share a prefix, or continue the answer of `earlier`, which may be NULL. */
void mock_job_invent(struct mock_job *job, const struct mock_job *earlier, int32_t max_context,
                     struct random *random);

/* Fills in what must come of the job's request. */
void mock_job_solve(struct mock_job *job, int32_t max_context);

/* What the device gives as entry `rank` of a token's logprobs, the sampled one being 0. */
float mock_logprob(int32_t token, int32_t rank);

#endif
