/* The end of a step against the CPU's: logits, sampling, logprobs and embeddings.
 *
 * A row of the residual stream with a single 1 normalises to exactly 4, so both back ends get the
 * same logits, a column of the head. Those are bf16 values, of which many tie. */
#include "tests/cuda/pair.h"

#include <math.h>

enum {
    HIDDEN = 16,
    MOST_SPANS = 20,
    MOST_RESULTS = 2 * MOST_SPANS,
    EDITS = 40,
};

static void finish(struct backend *backend, const void *side)
{
    const struct product *product = &((const struct side *)side)->product;
    backend->operations->finish(backend, product->norm, product->matrix);
}

static void load(struct side *pair, int32_t vocabulary)
{
    pair_create(pair, &(struct model_shape){1, HIDDEN, 1, 1, 64, 16, vocabulary, 0},
                (struct pair_limits){2 * MOST_SPANS, MOST_RESULTS, KV_PAGE_TOKENS});
    const struct host_tensor ones = {FORMAT_RANDOM, NULL, 1, HIDDEN, 0, 1, 0};
    const struct host_tensor head = {FORMAT_RANDOM, NULL, vocabulary, HIDDEN, 1, -0.5F, 2};
    for (struct side *side = pair; side < pair + SIDES; side++) {
        struct error error;
        side->product.norm =
            side->backend->operations->vector_create(side->backend, &ones, 1, &error);
        side->product.matrix = side_matrix(side, &head, 1, PRODUCT_STORE);
    }
    pair_prepare(pair, finish, 1);
}

/* Of two tokens, so that the row which counts is not the span's index. */
static struct span make_span(struct sampling sampling)
{
    static const int32_t zeros[2];
    return (struct span){.position = (int32_t)(sampling.seed % 7),
                         .length = 2,
                         .tokens = zeros,
                         .pages = zeros,
                         .output = SPAN_SAMPLE,
                         .sampling = sampling};
}

static void assert_same_row(struct head_row row, const struct span_result *actual,
                            const struct span_result *expected, int32_t vocabulary)
{
    assert_int_equal(actual->sampled.token, expected->sampled.token);
    assert_int_equal(actual->rank, expected->rank);
    if (row.sampling.logprobs) {
        assert_near(actual->sampled.logprob, expected->sampled.logprob, 1e-3);
        for (int32_t i = 0; i < MIN(row.sampling.top_logprobs, vocabulary); i++) {
            assert_int_equal(actual->top[i].token, expected->top[i].token);
            assert_near(actual->top[i].logprob, expected->top[i].logprob, 1e-3);
        }
    }
}

/* The device gets the rules of every other span only after the launch. */
static void run_with_late_rules(struct side *side, const struct span *spans, int32_t count,
                                struct span_result *results)
{
    struct span early[MOST_SPANS];
    struct span whole[MOST_SPANS];
    for (int32_t i = 0; i < count; i++) {
        whole[i] = spans[i];
        whole[i].rules_are_late = i % 2 == 1 && spans[i].output == SPAN_SAMPLE;
        early[i] = whole[i];
        early[i].rules = early[i].rules_are_late ? NULL : early[i].rules;
    }
    struct error error;
    const struct backend_operations *device = side->backend->operations;
    must_succeed(
        device->launch(side->backend, &(struct step){early, count, 2 * count}, &error) &&
            device->amend(side->backend, &(struct step){whole, count, 2 * count}, &error) &&
            device->collect(side->backend, results, &error),
        &error);
}

static void check_step(struct side *pair, const struct span *spans, int32_t count,
                       int32_t vocabulary)
{
    float hidden[2 * MOST_SPANS][HIDDEN] = {0};
    size_t samples = 0;
    for (int32_t row = 0; row < 2 * count; row++) {
        hidden[row][random_hash(spans[row / 2].sampling.seed, row) % HIDDEN] = 1;
        hidden[row][0] += spans[row / 2].output == SPAN_EMBED ? 0.75F : 0;
        samples += row % 2 == 1 ? span_head_rows(&spans[row / 2]) : 0;
    }
    struct span_result results[SIDES][MOST_RESULTS];
    float *logits[SIDES];
    for (int i = 0; i < SIDES; i++) {
        logits[i] = MEMORY_NEW(float, samples *vocabulary);
        side_write(&pair[i], ACTIVATION_HIDDEN, &hidden[0][0], (size_t)2 * count * HIDDEN);
        (i == DEVICE ? run_with_late_rules : side_run)(&pair[i], spans, count, results[i]);
        side_read(&pair[i], ACTIVATION_LOGITS, logits[i], samples * vocabulary);
    }
    assert_rows_near(logits[DEVICE], logits[ORACLE], samples, vocabulary, 0);
    const struct span_result *actual = results[DEVICE];
    const struct span_result *expected = results[ORACLE];
    for (const struct span *span = spans; span < spans + count; span++) {
        if (span->output == SPAN_EMBED) {
            assert_rows_near(actual->embedding, expected->embedding, 1, HIDDEN, 1e-5);
        }
        for (int32_t i = 0; i < span_head_rows(span); i++) {
            assert_same_row(span_head_row(span, i), &actual[i], &expected[i], vocabulary);
        }
        actual += span_result_count(span);
        expected += span_result_count(span);
    }
    free(logits[ORACLE]);
    free(logits[DEVICE]);
}

static const struct sampling rules[] = {
    {0, 0, 1, 0},     {0, 5, 0.5F, 0},       {1, 0, 1, 0},     {2, 1, 1, 0},
    {2, 40, 1, 0},    {0.7F, 0, 0.9F, 0},    {2, 0, 0.2F, 0},  {1, 0, 1e-6F, 0},
    {2, 0, 1, 0.6F},  {2, 0, 1, 1},          {2, 90, 0.4F, 0}, {2, 3000, 0.7F, 0.3F},
    {50, 3900, 1, 0}, {1, 1 << 20, 0.8F, 0},
};

static void make_edits(struct logit_edit *edits, int32_t count, int32_t vocabulary,
                       struct random *random)
{
    for (int32_t i = 0; i < count; i++) {
        float add = i % 5 == 1 ? -INFINITY : (float)random_between(random, -2, 9);
        edits[i] = (struct logit_edit){(i + 1) * vocabulary / count - 1, add, i % 3 != 0};
    }
}

/* It leaves about a quarter of the tokens, and always the first, which no edit bans. */
static void make_mask(uint32_t *mask, size_t words, struct random *random)
{
    for (size_t i = 0; i < words; i++) {
        uint64_t bits = random_next(random);
        mask[i] = (uint32_t)(bits & bits >> 32) | (i == 0);
    }
}

/* Every rule, beside spans that do not sample; a third of them with edits, some with masks or
 * logprobs, and some with a second row that samples or is scored. */
static void check_rules(int32_t vocabulary, int steps)
{
    struct side pair[SIDES];
    load(pair, vocabulary);
    struct random random = random_stream(vocabulary, "rules");
    struct logit_edit edits[MOST_SPANS][EDITS];
    struct logit_rules row_rules[MOST_SPANS][2] = {0};
    int32_t tokens[MOST_SPANS][3] = {0};
    size_t words = howmany(vocabulary, MASK_WORD_TOKENS);
    uint32_t *masks = MEMORY_NEW(uint32_t, MOST_SPANS * words);
    struct span spans[MOST_SPANS];
    for (int step = 0; step < steps; step++) {
        int32_t count = step % 2 == 0 ? MOST_SPANS : 9;
        for (int32_t i = 0; i < count; i++) {
            struct sampling sampling = rules[(i + 3 * step) % COUNT_OF(rules)];
            sampling.repetition_penalty = 1.5F;
            sampling.seed = random_next(&random);
            sampling.logprobs = i % 4 == 0;
            sampling.top_logprobs = i == 0 ? MAX_TOP_LOGPROBS : i % 3;
            spans[i] = make_span(sampling);
            struct logit_rules *first = row_rules[i];
            *first = (struct logit_rules){edits[i], i % 3 == step % 3 ? MIN(EDITS, vocabulary) : 0,
                                          i % 5 < 2 ? &masks[i * words] : NULL};
            make_edits(edits[i], first->edit_count, vocabulary, &random);
            make_mask(&masks[i * words], words, &random);
            spans[i].rules = first;
            spans[i].drafted = i % 7 == 5;
            spans[i].scored = i % 7 == 4;
            spans[i].scored_top = step;
            spans[i].tokens = tokens[i];
            tokens[i][1] = (int32_t)random_between(&random, 0, vocabulary - 1);
            tokens[i][2] = (int32_t)random_between(&random, 0, vocabulary - 1);
        }
        spans[1].output = spans[3].output = SPAN_NO_OUTPUT;
        spans[3].scored = 2;
        spans[count - 1].drafted = 0;
        spans[2].output = spans[count - 1].output = SPAN_EMBED;
        check_step(pair, spans, count, vocabulary);
    }
    free(masks);
    pair_destroy(pair);
}

TEST(a_vocabulary_of_two_slices_and_no_whole_tiles)
{
    check_rules(4203, 3);
}

TEST(fewer_tokens_than_top_logprobs)
{
    check_rules(13, 1);
}

TEST(the_vocabulary_of_a_real_model)
{
    if (!device_is_fast()) {
        skip();
    }
    check_rules(151936, 6);
}

/* The token goes on to index the embedding table. */
TEST(logits_that_are_all_nan_still_give_a_token)
{
    enum {
        VOCABULARY = 100
    };
    struct side pair[SIDES];
    load(pair, VOCABULARY);
    const float hidden[4 * HIDDEN] = {[HIDDEN] = NAN, [3 * HIDDEN] = NAN};
    const struct span spans[] = {make_span((struct sampling){0, 0, 1, 0, 1, 0, true, 2}),
                                 make_span((struct sampling){1, 5, 0.5F, 0.1F, 1})};
    struct span_result results[COUNT_OF(spans)];
    side_write(&pair[DEVICE], ACTIVATION_HIDDEN, hidden, COUNT_OF(hidden));
    side_run(&pair[DEVICE], spans, COUNT_OF(spans), results);
    assert_in_range(results[0].sampled.token, 0, VOCABULARY - 1);
    assert_in_range(results[0].top[1].token, 0, VOCABULARY - 1);
    assert_in_range(results[1].sampled.token, 0, VOCABULARY - 1);
    pair_destroy(pair);
}

int main(void)
{
    device_operations();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vocabulary_of_two_slices_and_no_whole_tiles),
        cmocka_unit_test(fewer_tokens_than_top_logprobs),
        cmocka_unit_test(the_vocabulary_of_a_real_model),
        cmocka_unit_test(logits_that_are_all_nan_still_give_a_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
