/* A whole model on the CPU gives the same bits in any batch, at any chunking, on any threads. */
#include "kernels/cpu/kernels.h"
#include "lib/base/random.h"
#include "server/model/model.h"
#include "tests/model/tiny_model.h"

#include <math.h>
#include <string.h>

enum {
    SEQUENCES = 5,
    GENERATED = 10,
    LONGEST = 272,
    PAGES = LONGEST / KV_PAGE_TOKENS,
    STEP_TOKENS = 100,
    TOP = 3,
};

/* One crosses into the second block of keys while it generates. */
static const int32_t prompt_lengths[SEQUENCES] = {BLOCK_KEYS - 4, 1, 15, 40, 7};

struct answer {
    struct token_logprob logprobs[GENERATED][1 + TOP];
    float embedding[TINY_HIDDEN]; /* of the prompt and all that was generated */
};

struct sequence {
    int32_t tokens[LONGEST];
    int32_t known;
    int32_t computed;
    int32_t pages[PAGES];
    bool preempted;
};

static struct span next_span(const struct sequence *sequence, int32_t index, int32_t most)
{
    int32_t length = MIN(most, sequence->known - sequence->computed);
    bool complete = sequence->known == prompt_lengths[index] + GENERATED;
    enum span_output output = complete ? SPAN_EMBED : SPAN_SAMPLE;
    return (struct span){
        .position = sequence->computed,
        .length = length,
        .prompt_length = prompt_lengths[index],
        .tokens = sequence->tokens + sequence->computed,
        .pages = sequence->pages,
        .output = sequence->computed + length == sequence->known ? output : SPAN_NO_OUTPUT,
        .sampling = {(float)(index % 2), 0, 0.9F, 0, 1, index, true, TOP},
    };
}

static void take_result(struct sequence *sequence, const struct span *span,
                        const struct span_result *result, struct answer *answer)
{
    sequence->computed += span->length;
    if (span->output == SPAN_EMBED) {
        memcpy(answer->embedding, result->embedding, sizeof answer->embedding);
    } else if (span->output == SPAN_SAMPLE) {
        struct token_logprob *logprobs = answer->logprobs[sequence->known - span->prompt_length];
        logprobs[0] = result->sampled;
        memcpy(logprobs + 1, result->top, TOP * sizeof *logprobs);
        sequence->tokens[sequence->known++] = result->sampled.token;
    }
}

/* Without `random`, a step has one sequence. With it, batches and chunks are left to chance, and
 * each sequence is once computed anew, as after a preemption. False when all are done. */
static bool run_step(struct executor *executor, struct sequence *sequences, struct random *random,
                     struct answer *answers)
{
    struct span spans[SEQUENCES];
    int32_t owners[SEQUENCES] = {0};
    struct step step = {spans};
    for (int32_t i = 0; i < SEQUENCES && (random != NULL || step.span_count == 0); i++) {
        struct sequence *sequence = &sequences[i];
        if (random != NULL && !sequence->preempted && sequence->known == prompt_lengths[i] + 6) {
            sequence->preempted = true;
            sequence->computed = 0;
        }
        int32_t room = STEP_TOKENS - step.token_count;
        int32_t most = random != NULL ? (int32_t)random_between(random, MIN(1, room), room) : room;
        if (sequence->computed < sequence->known && most > 0) {
            owners[step.span_count] = i;
            spans[step.span_count] = next_span(sequence, i, most);
            step.token_count += spans[step.span_count++].length;
        }
    }
    if (step.span_count == 0) {
        return false;
    }
    struct error error;
    struct span_result results[SEQUENCES];
    assert_true(executor->launch(executor, &step, &error));
    assert_true(executor->collect(executor, results, &error));
    for (int32_t i = 0; i < step.span_count; i++) {
        take_result(&sequences[owners[i]], &spans[i], &results[i], &answers[owners[i]]);
    }
    return true;
}

static struct executor *create(const char *folder, int32_t threads, struct error *error)
{
    return model_executor_create(&(struct model_settings){.folder = folder,
                                                          .random_weights = true,
                                                          .backend = &cpu_backend,
                                                          .threads = threads,
                                                          .kv_tokens = SEQUENCES * LONGEST,
                                                          .max_step_tokens = STEP_TOKENS},
                                 error);
}

/* False if this processor lacks the kernels that were asked for. */
static bool answer_all(const char *folder, int32_t threads, struct random *random,
                       struct answer *answers)
{
    struct error error;
    struct executor *executor = create(folder, threads, &error);
    if (executor == NULL) {
        assert_contains(error.message, "names no kernels");
        return false;
    }
    struct sequence sequences[SEQUENCES] = {0};
    for (int32_t i = 0; i < SEQUENCES; i++) {
        sequences[i].known = prompt_lengths[i];
        for (int32_t j = 0; j < prompt_lengths[i]; j++) {
            sequences[i].tokens[j] = (int32_t)(random_hash(i, j) % TINY_VOCABULARY);
        }
        for (int32_t j = 0; j < PAGES; j++) {
            sequences[i].pages[j] = random != NULL ? j * SEQUENCES + i : i * PAGES + j;
        }
    }
    while (run_step(executor, sequences, random, answers)) {
    }
    executor->destroy(executor);
    return true;
}

static void check_sense(const struct answer *answers)
{
    bool seen[TINY_VOCABULARY] = {0};
    int distinct = 0;
    for (int32_t i = 0; i < SEQUENCES; i++) {
        for (int32_t j = 0; j < GENERATED; j++) {
            struct token_logprob likeliest = answers[i].logprobs[j][1];
            assert_true(likeliest.logprob < 0 && likeliest.logprob > -logf(TINY_VOCABULARY));
            distinct += !seen[likeliest.token];
            seen[likeliest.token] = true;
        }
        double squares = 0;
        for (int32_t j = 0; j < TINY_HIDDEN; j++) {
            squares += answers[i].embedding[j] * answers[i].embedding[j];
        }
        assert_near(squares, 1, 1e-5);
    }
    assert_true(distinct > SEQUENCES * GENERATED / 2);
}

static bool check_same_bits(const char *changes, const char *kernels)
{
    const char *folder = tiny_folder(changes);
    setenv("WEIR_CPU_KERNELS", kernels, 1);
    struct answer alone[SEQUENCES];
    if (!answer_all(folder, 1, NULL, alone)) {
        return false;
    }
    check_sense(alone);
    for (int32_t threads = 2; threads <= 5; threads += 3) {
        struct random random = random_stream(threads, "steps");
        struct answer together[SEQUENCES];
        assert_true(answer_all(folder, threads, &random, together));
        assert_memory_equal(alone, together, sizeof alone);
    }
    return true;
}

TEST(with_avx512)
{
    if (!check_same_bits("{\"model_type\": \"qwen3\"}", "avx512")) {
        skip();
    }
}

TEST(with_avx2)
{
    if (!check_same_bits("{\"model_type\": \"qwen2\", \"tie_word_embeddings\": false}", "avx2")) {
        skip();
    }
}

/* Random weights are quantised to the width that the config names. */
TEST(with_quantised_weights)
{
    const char *int4 = "{\"quantization_config\": {\"quant_method\": \"gptq\", \"bits\": 4}}";
    assert_true(check_same_bits(int4, ""));
}

TEST(with_sizes_that_only_the_portable_kernels_take)
{
    assert_true(check_same_bits("{\"head_dim\": 6, \"intermediate_size\": 21}", ""));
}

TEST(a_second_step_carries_the_token_of_the_first)
{
    struct error error;
    unsetenv("WEIR_CPU_KERNELS");
    struct executor *executor = create(tiny_folder("{}"), 2, &error);
    assert_non_null(executor);
    struct sequence sequence = {.tokens = {5, TOKEN_CARRIED}, .known = 1};
    struct span first = next_span(&sequence, 1, 1);
    struct span second = first;
    second.position++;
    second.tokens++;
    struct span_result results[3];
    assert_true(executor->launch(executor, &(struct step){&first, 1, 1}, &error));
    assert_true(executor->launch(executor, &(struct step){&second, 1, 1}, &error));
    assert_true(executor->collect(executor, &results[0], &error));
    assert_true(executor->collect(executor, &results[1], &error));
    sequence.tokens[1] = results[0].sampled.token;
    assert_true(executor->launch(executor, &(struct step){&second, 1, 1}, &error));
    assert_true(executor->collect(executor, &results[2], &error));
    assert_memory_equal(results[1].top, results[2].top, TOP * sizeof(struct token_logprob));
    executor->destroy(executor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_avx512),
        cmocka_unit_test(with_avx2),
        cmocka_unit_test(with_quantised_weights),
        cmocka_unit_test(with_sizes_that_only_the_portable_kernels_take),
        cmocka_unit_test(a_second_step_carries_the_token_of_the_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
