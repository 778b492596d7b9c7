#include "tests/cuda/answers.h"

#include "kernels/cuda_module.h"
#include "tests/cuda/pair.h"

#include <string.h>

enum {
    VOCABULARY = 61,
};

struct sequence {
    int32_t prompt_length;
    int32_t known; /* also counts a token that is still being sampled */
    int32_t computed;
    int32_t last_result;
    bool was_preempted;
    int32_t *tokens;
    int32_t *pages;
};

struct flight {
    struct span spans[MAX_ANSWERS];
    int32_t owners[MAX_ANSWERS];
    int32_t result_count;
    struct step step;
};

const char *answers_model(const char *type, struct model_shape shape)
{
    char *config = text_format(
        "{\"model_type\": \"%s\", \"num_hidden_layers\": %d, \"hidden_size\": %d,"
        " \"num_attention_heads\": %d, \"num_key_value_heads\": %d, \"head_dim\": %d,"
        " \"intermediate_size\": %d, \"vocab_size\": %d, \"max_position_embeddings\": 2048}",
        type, shape.layers, shape.hidden, shape.heads, shape.kv_heads, shape.head_size,
        shape.intermediate, shape.vocabulary);
    scratch_file("config.json", config);
    free(config);
    return scratch_path(".");
}

const char *answers_tiny_model(const char *type)
{
    return answers_model(type, (struct model_shape){2, 48, 1, 1, 64, 48, VOCABULARY});
}

static int32_t pages_each(struct prompts prompts)
{
    return howmany(prompts.longest + ANSWER_TOKENS, KV_PAGE_TOKENS);
}

struct model_settings answers_settings(const char *folder, const struct backend_operations *backend,
                                       struct prompts prompts, int32_t step_tokens)
{
    return (struct model_settings){.folder = folder,
                                   .random_weights = true,
                                   .backend = backend,
                                   .threads = 1,
                                   .kv_tokens =
                                       prompts.count * pages_each(prompts) * KV_PAGE_TOKENS,
                                   .max_running = prompts.count,
                                   .max_step_tokens = step_tokens,
                                   .max_context = prompts.longest + ANSWER_TOKENS};
}

bool answers_fall_back(const struct model_settings *settings)
{
    struct error error;
    struct executor *executor = model_executor_create(settings, &error);
    must_succeed(executor != NULL, &error);
    assert_non_null(executor);
    bool falls_back = strstr(executor->description, CUDA_FALLBACK_NOTE) != NULL;
    executor->destroy(executor);
    return falls_back;
}

static struct sequence start_sequence(struct prompts prompts, int32_t index)
{
    int32_t length =
        index == 0 ? prompts.longest : 1 + (int32_t)(random_hash(0, index) % prompts.others);
    struct sequence sequence = {.prompt_length = length,
                                .known = length,
                                .tokens = MEMORY_NEW(int32_t, length + ANSWER_TOKENS),
                                .pages = MEMORY_NEW(int32_t, pages_each(prompts))};
    for (int32_t i = 0; i < length; i++) {
        sequence.tokens[i] = (int32_t)(random_hash(index, i) % VOCABULARY);
    }
    for (int32_t i = 0; i < pages_each(prompts); i++) {
        sequence.pages[i] = i * prompts.count + index;
    }
    return sequence;
}

static void add_span(struct flight *flight, struct sequence *sequence, int32_t index, int32_t most,
                     bool guesses)
{
    int32_t length = MIN(most, sequence->known - sequence->computed);
    bool samples = sequence->computed + length == sequence->known;
    int32_t end = sequence->computed + length;
    int32_t first_scored = MAX(sequence->computed, sequence->prompt_length - 1 - SCORED_TOKENS);
    bool scores = index == 0 && !sequence->was_preempted;
    struct span *span = &flight->spans[flight->step.span_count];
    *span = (struct span){
        .position = sequence->computed,
        .length = length,
        .prompt_length = sequence->prompt_length,
        .tokens = sequence->tokens + sequence->computed,
        .carried_from = sequence->last_result,
        .pages = sequence->pages,
        .output = samples ? SPAN_SAMPLE : SPAN_NO_OUTPUT,
        .sampling = {(float)(index % 2), 0, 0.9F, 0, 1, index, true, ANSWER_TOP},
        .drafted = guesses && samples && sequence->was_preempted ? length - 1 : 0,
        .scored = scores ? MAX(0, MIN(end, sequence->prompt_length - 1) - first_scored) : 0,
    };
    flight->result_count += span_result_count(span);
    sequence->last_result = flight->result_count - 1;
    flight->owners[flight->step.span_count++] = index;
    flight->step.token_count += length;
    sequence->computed += length;
    if (samples) {
        sequence->tokens[sequence->known++] = TOKEN_CARRIED;
    }
}

static void plan(struct flight *flight, struct sequence *sequences, int32_t count,
                 struct schedule schedule)
{
    flight->step = (struct step){flight->spans};
    flight->result_count = 0;
    for (int32_t i = 0; i < count && flight->step.span_count < schedule.spans; i++) {
        struct sequence *sequence = &sequences[i];
        int32_t remaining = sequence->prompt_length + ANSWER_TOKENS - sequence->known;
        int32_t room = schedule.step_tokens - flight->step.token_count;
        if (schedule.preempts && remaining == 1 && !sequence->was_preempted) {
            sequence->was_preempted = true; /* and it sits out this step, to learn its last token */
            sequence->computed = schedule.guesses ? sequence->prompt_length : 0;
        } else if (remaining > 0 && room > 0) {
            add_span(flight, sequence, i, room, schedule.guesses);
        }
    }
}

static bool land(struct executor *executor, const struct flight *flight, struct sequence *sequences,
                 struct answer *answers, struct error *error)
{
    struct span_result results[MAX_ANSWERS + SCORED_TOKENS + MAX_ANSWERS * ANSWER_TOKENS];
    const struct span_result *result = results;
    if (flight->step.span_count > 0 && !executor->collect(executor, results, error)) {
        return false;
    }
    for (int32_t i = 0; i < flight->step.span_count; i++) {
        const struct span *span = &flight->spans[i];
        int32_t end = span->position + span->length;
        for (int32_t j = 0; j < span->scored; j++) {
            answers->scores[span->prompt_length - 2 - (end - span_head_rows(span) + j)] =
                (struct token_logprob){result[j].rank, result[j].sampled.logprob};
        }
        result += span_result_count(span);
        for (int32_t back = 0; span->output == SPAN_SAMPLE && back <= span->drafted; back++) {
            const struct span_result *sample = result - 1 - back;
            struct token_logprob *logprobs =
                answers[flight->owners[i]].logprobs[end - back - span->prompt_length];
            logprobs[0] = sample->sampled;
            memcpy(logprobs + 1, sample->top, ANSWER_TOP * sizeof *logprobs);
            sequences[flight->owners[i]].tokens[end - back] = sample->sampled.token;
        }
    }
    return true;
}

static bool run(struct executor *executor, struct sequence *sequences, int32_t count,
                struct schedule schedule, struct answer *answers, struct error *error)
{
    struct flight flights[2] = {0};
    int empty_steps = 0;
    for (int turn = 0; empty_steps < 2; turn ^= 1) {
        struct flight *flight = &flights[turn];
        plan(flight, sequences, count, schedule);
        empty_steps = flight->step.span_count == 0 ? empty_steps + 1 : 0;
        if ((empty_steps == 0 && !executor->launch(executor, &flight->step, error)) ||
            !land(executor, &flights[turn ^ schedule.looks_ahead], sequences, answers, error)) {
            return false;
        }
    }
    return true;
}

bool answers_generate(const struct model_settings *settings, struct prompts prompts,
                      struct schedule schedule, struct answer *answers, struct error *error)
{
    struct executor *executor = model_executor_create(settings, error);
    if (executor == NULL) {
        return false;
    }
    struct sequence sequences[MAX_ANSWERS];
    for (int32_t i = 0; i < prompts.count; i++) {
        sequences[i] = start_sequence(prompts, i);
    }
    memset(answers, 0, prompts.count * sizeof *answers);
    bool succeeded = run(executor, sequences, prompts.count, schedule, answers, error);
    for (int32_t i = 0; i < prompts.count; i++) {
        free(sequences[i].tokens);
        free(sequences[i].pages);
    }
    executor->destroy(executor);
    return succeeded;
}
