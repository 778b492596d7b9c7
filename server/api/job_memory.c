/* What an admitted request holds. Its worst case is far above what answers really take, so only
 * what is certain is reserved, with a start on the answer; the rest is counted as it comes. */
#include "server/api/job.h"

#include <limits.h>

enum {
    SEQUENCE_BYTES = 1024, /* its records in the engine, and its answer's */
    TOKEN_BYTES = 8,       /* the id, on both sides of the engine */
    EDIT_BYTES = 24,       /* in server/engine/logit_edits.c */
    SCORE_BYTES = 12,      /* a logprob of a prompt, and at most a rank */
    /* Most answers end within this, and so are never stopped halfway for want of memory. */
    RESERVED_TOKENS = 1024,
    TEXT_BYTES_PER_TOKEN = 8,
    /* The least that a reply spends on a logprob with its token, and on a number of an embedding.
     */
    MIN_LOGPROB_BYTES = 16,
    MIN_FLOAT_BYTES = 5,
    /* The reserve is for ordinary answers under way. A few large ones must not use it up. */
    RESERVE_SHARES = 16,
};

size_t request_edit_count(const struct request *request, const struct prompt *prompt)
{
    const struct generation_request *generation = &request->generation;
    return prompt->distinct_tokens + (size_t)generation->bias_count +
           (generation->min_tokens > 0 ? (size_t)generation->stop_token_count : 0);
}

static size_t logprobs_per_token(const struct request *request)
{
    const struct sampling *sampling = &request->generation.sampling;
    return sampling->logprobs ? 1 + (size_t)sampling->top_logprobs : 0;
}

static size_t score_count(const struct request *request, const struct prompt *prompt)
{
    const struct generation_request *generation = &request->generation;
    return generation->scores ? prompt->tokens.count * (1 + (size_t)generation->scored_top) : 0;
}

static size_t sequence_size(const struct job *job, const struct prompt *prompt, size_t generated)
{
    const struct request *request = &job->request;
    const struct generation_request *generation = &request->generation;
    bool penalises = generation->sampling.repetition_penalty != 1 ||
                     generation->presence_penalty != 0 || generation->frequency_penalty != 0;
    size_t edits = request_edit_count(request, prompt) + (penalises ? generated : 0);
    size_t mask = generation->grammar != NULL ? (size_t)generation->vocabulary_size / CHAR_BIT : 0;
    return SEQUENCE_BYTES + mask +
           (prompt->tokens.count + request->stop_tokens.count) * sizeof(int32_t) +
           edits * EDIT_BYTES + score_count(request, prompt) * SCORE_BYTES +
           generated * (TOKEN_BYTES + logprobs_per_token(request) * sizeof(struct token_logprob)) +
           (generation->embed ? (size_t)job->api->model.embedding_size * sizeof(float) : 0);
}

/* What one choice is sure to add to a plain reply. */
static size_t min_choice_size(const struct job *job, const struct prompt *prompt)
{
    const struct request *request = &job->request;
    const struct generation_request *generation = &request->generation;
    if (generation->embed) {
        return (size_t)job->api->model.embedding_size * MIN_FLOAT_BYTES;
    }
    bool cannot_stop = generation->ignore_stop_tokens && request->stops == NULL;
    size_t room = (size_t)job->api->model.max_context - prompt->tokens.count;
    size_t tokens =
        MIN(room, (size_t)(cannot_stop ? generation->max_tokens : generation->min_tokens));
    size_t scores = job->endpoint->dialect->prompt_details_once ? 0 : score_count(request, prompt);
    return prompt->echo.length +
           (scores + tokens * logprobs_per_token(request)) * MIN_LOGPROB_BYTES;
}

void job_explain_refusal(struct job *job)
{
    const struct quota_pool *pool = job->quota.pool;
    if (job->quota.refusal == QUOTA_POOL_FULL) {
        job->problem = (struct problem){HTTP_STATUS_TOO_MANY, "memory_full"};
        error_format(&job->problem.error,
                     "the server's memory for requests is in use; try again shortly");
        return;
    }
    job->problem = (struct problem){HTTP_STATUS_BAD_REQUEST, "request_too_large"};
    error_format(
        &job->problem.error,
        "this request and its reply need more than the %zu MiB that one may have; split it, "
        "ask for fewer choices, tokens or logprobs, or raise --request-memory",
        pool->holder_limit / MIB);
}

static bool grow_to(struct job *job, size_t bytes)
{
    bool granted = quota_grow_to(&job->quota, bytes);
    if (!granted) {
        job_explain_refusal(job);
    }
    return granted;
}

bool job_reserve_memory(struct job *job, size_t sequence_count)
{
    const struct request *request = &job->request;
    size_t choices = (size_t)request->choices_per_prompt;
    size_t tokens = MIN(RESERVED_TOKENS, (size_t)request->generation.max_tokens);
    size_t all = 0;
    size_t largest = 0;
    size_t reply = 0;
    for (size_t i = 0; i < request->prompts.count; i++) {
        const struct prompt *prompt = &request->prompts.items[i];
        size_t size = sequence_size(job, prompt, 0) + tokens * (TOKEN_BYTES + TEXT_BYTES_PER_TOKEN);
        all += choices * size;
        largest = MAX(largest, size);
        reply += request->streams ? 0 : choices * min_choice_size(job, prompt);
    }
    job->fixed_memory = sizeof *job + request_size(request) +
                        sequence_count * (sizeof(struct choice) + sizeof(struct choice_output));
    return grow_to(job, job->fixed_memory + MIN(all, largest * job->api->sequence_window) + reply);
}

void choice_count_memory(struct choice *choice)
{
    size_t size = 0;
    if (choice->generation != NULL) {
        size_t generated = (size_t)choice->record.generated_tokens;
        /* Text may also be held back, as a possible stop string, or gathered as a tool's call. */
        size += sequence_size(choice->job, choice->prompt, generated) +
                generated * TEXT_BYTES_PER_TOKEN;
    }
    choice->job->choice_memory += size - choice->memory;
    choice->memory = size;
}

bool job_count_memory(struct job *job)
{
    size_t bytes = job->fixed_memory + job->choice_memory + outlet_memory(job->outlet);
    job->quota.may_use_reserve = bytes <= job->quota.pool->reserve / RESERVE_SHARES;
    return grow_to(job, bytes);
}
