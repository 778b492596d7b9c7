/* The sampler of each set of kernels, against sorting and against the laws of chance. */
#include "kernels/cpu/sampler.h"
#include "kernels/noise.h"
#include "tests/kernels/rig.h"

#include <math.h>
#include <string.h>

enum {
    VOCABULARY = 301,
    PADDED = roundup(VOCABULARY, MAX_PANEL_WIDTH),
    POSITION = 7,
};

static struct sampler *sampler;

static struct head_row row_with(struct sampling sampling)
{
    sampling.top_p = sampling.top_p != 0 ? sampling.top_p : 1;
    return (struct head_row){POSITION, NO_TOKEN, sampling};
}

static struct span_result pick(const float *logits, struct head_row row)
{
    float padded[PADDED];
    memset(padded, 0x7F, sizeof padded); /* padding that would win */
    memcpy(padded, logits, VOCABULARY * sizeof *padded);
    struct span_result result = {0};
    sampler_pick(sampler, padded, &row, &result);
    assert_in_range(result.sampled.token, 0, VOCABULARY - 1);
    return result;
}

static int falling(const void *left, const void *right)
{
    return (*(const float *)left < *(const float *)right) -
           (*(const float *)left > *(const float *)right);
}

/* The least logit that the cuts keep. */
static float cut_by_sorting(const float *logits, const struct sampling *sampling)
{
    float sorted[VOCABULARY];
    memcpy(sorted, logits, sizeof sorted);
    qsort(sorted, VOCABULARY, sizeof *sorted, falling);
    int32_t count = sampling->top_k > 0 ? MIN(sampling->top_k, VOCABULARY) : VOCABULARY;
    double weights[VOCABULARY];
    double total = 0;
    for (int32_t i = 0; i < VOCABULARY; i++) {
        weights[i] = exp((double)(sorted[i] - sorted[0]) / sampling->temperature);
        total += sorted[i] >= sorted[count - 1] ? weights[i] : 0;
    }
    int32_t last = 0;
    double kept = weights[0];
    while (last + 1 < count && kept < sampling->top_p * total &&
           weights[last + 1] >= sampling->min_p) {
        kept += weights[++last];
    }
    return sorted[last];
}

static int32_t pick_by_sorting(const float *logits, const struct sampling *sampling)
{
    float least = cut_by_sorting(logits, sampling);
    int32_t winner = 0;
    double best = -INFINITY;
    for (int32_t token = 0; token < VOCABULARY; token++) {
        double uniform = sampling_uniform(sampling->seed, POSITION, token);
        double score = logits[token] / sampling->temperature - log(-log(uniform));
        if (logits[token] >= least && score > best) {
            best = score;
            winner = token;
        }
    }
    return winner;
}

TEST(every_mix_of_cuts_equals_sorting)
{
    struct random random = random_stream(1, "cuts");
    for (int i = 0; i < 2000; i++) {
        float *logits = rig_random_values(&random, VOCABULARY);
        for (int32_t token = 0; token < VOCABULARY; token++) {
            logits[token] = i % 3 == 0 ? roundf(2 * logits[token]) : 2 * logits[token]; /* ties */
        }
        struct head_row row = row_with((struct sampling){
            .temperature = 0.2F + 2 * (float)random_unit(&random),
            .top_k = i & 1 ? (int32_t)random_between(&random, 1, i & 8 ? 9 : VOCABULARY + 9) : 0,
            .top_p = i & 2 ? (float)random_unit(&random) : 1,
            .min_p = i & 4 ? (float)pow(random_unit(&random), 3) : 0,
            .seed = random_next(&random),
        });
        assert_int_equal(pick(logits, row).sampled.token, pick_by_sorting(logits, &row.sampling));
        free(logits);
    }
}

static void fill(float *logits, float value)
{
    for (int32_t token = 0; token < VOCABULARY; token++) {
        logits[token] = value;
    }
}

TEST(tokens_come_as_often_as_their_probability)
{
    enum {
        DRAWS = 8000,
        LIKELY = 8
    };
    float logits[VOCABULARY];
    fill(logits, -9);
    for (int32_t i = 0; i < LIKELY; i++) {
        logits[i * 40] = logf((float)i + 1) / 2;
    }
    int counts[VOCABULARY] = {0};
    struct head_row row = row_with((struct sampling){.temperature = 0.5F, .top_p = 0.999F});
    for (row.position = 0; row.position < DRAWS; row.position++) {
        counts[pick(logits, row).sampled.token]++;
    }
    double chi_square = 0;
    int total = 0;
    for (int32_t i = 0; i < LIKELY; i++) {
        double expected = DRAWS * (i + 1) / (LIKELY * (LIKELY + 1) / 2.0);
        chi_square += pow(counts[i * 40] - expected, 2) / expected;
        total += counts[i * 40];
    }
    assert_int_equal(total, DRAWS);
    assert_true(chi_square < 24.3); /* p = 0.001 at 7 degrees of freedom */
}

TEST(greedy_takes_the_lowest_id_of_a_tie)
{
    float logits[VOCABULARY];
    fill(logits, -5);
    logits[VOCABULARY - 1] = -1;
    assert_int_equal(pick(logits, row_with((struct sampling){0})).sampled.token, VOCABULARY - 1);
    logits[77] = -1;
    assert_int_equal(pick(logits, row_with((struct sampling){0})).sampled.token, 77);
}

TEST(edits_change_the_choice_but_not_the_logprobs)
{
    float logits[VOCABULARY];
    fill(logits, -100);
    logits[1] = 4;
    logits[2] = 3;
    logits[3] = -1;
    logits[4] = -1.5F;
    const struct logit_edit edits[] = {{1, 0, true}, {2, -INFINITY}, {3, 3.9F, true}, {4, 3.6F}};
    const int32_t winners[] = {1, 2, 1, 1, 4};
    struct head_row row = row_with((struct sampling){.repetition_penalty = 2, .logprobs = true});
    row.rules.edits = edits;
    double log_total = log(exp(4) + exp(3) + exp(-1) + exp(-1.5));
    for (; row.rules.edit_count <= (int32_t)COUNT_OF(edits); row.rules.edit_count++) {
        struct token_logprob sampled = pick(logits, row).sampled;
        assert_int_equal(sampled.token, winners[row.rules.edit_count]);
        assert_near(sampled.logprob, logits[sampled.token] - log_total, 1e-5);
    }
}

TEST(top_logprobs_fall_and_ties_rise_by_id)
{
    struct random random = random_stream(1, "top");
    float *logits = rig_random_values(&random, VOCABULARY);
    double total = 0;
    for (int32_t token = 0; token < VOCABULARY; token++) {
        logits[token] = roundf(4 * logits[token]);
        total += exp((double)logits[token]);
    }
    struct sampling sampling = {
        .temperature = 2, .logprobs = true, .top_logprobs = MAX_TOP_LOGPROBS};
    struct span_result result = pick(logits, row_with(sampling));
    for (int i = 0; i < MAX_TOP_LOGPROBS; i++) {
        int32_t best = 0;
        for (int32_t token = 0; token < VOCABULARY; token++) {
            best = logits[token] > logits[best] ? token : best;
        }
        assert_int_equal(result.top[i].token, best);
        assert_near(result.top[i].logprob, logits[best] - log(total), 1e-5);
        logits[best] = -INFINITY;
    }
    free(logits);
}

TEST(a_scored_token_has_the_rank_and_the_logprob_that_sampling_lists)
{
    struct random random = random_stream(1, "rank");
    float *logits = rig_random_values(&random, VOCABULARY);
    for (int32_t token = 0; token < VOCABULARY; token++) {
        logits[token] = roundf(4 * logits[token]);
    }
    struct head_row row =
        row_with((struct sampling){.logprobs = true, .top_logprobs = MAX_TOP_LOGPROBS});
    struct span_result sampled = pick(logits, row);
    bool taken[VOCABULARY + 1] = {0};
    for (row.given = 0; row.given < VOCABULARY; row.given++) {
        struct span_result scored = pick(logits, row);
        assert_in_range(scored.rank, 1, VOCABULARY);
        assert_false(taken[scored.rank]);
        taken[scored.rank] = true;
        assert_memory_equal(scored.top, sampled.top, sizeof sampled.top);
        if (scored.rank <= MAX_TOP_LOGPROBS) {
            assert_memory_equal(&scored.sampled, &sampled.top[scored.rank - 1],
                                sizeof scored.sampled);
        }
    }
    free(logits);
}

TEST(a_mask_bans_what_it_leaves_out_before_the_cuts)
{
    struct random random = random_stream(1, "mask");
    for (int i = 0; i < 300; i++) {
        float *logits = rig_random_values(&random, VOCABULARY);
        uint32_t mask[howmany(VOCABULARY, MASK_WORD_TOKENS)];
        for (size_t word = 0; word < COUNT_OF(mask); word++) {
            mask[word] =
                (uint32_t[]){0, UINT32_MAX, (uint32_t)random_next(&random)}[(word + i) % 3];
        }
        struct head_row row = row_with((struct sampling){1, i % 7, 0.8F, .seed = i});
        row.rules.mask = mask;
        int32_t token = pick(logits, row).sampled.token;
        for (int32_t other = 0; other < VOCABULARY; other++) {
            logits[other] = MASK_ALLOWS(mask, other) ? logits[other] : -INFINITY;
        }
        assert_int_equal(token, pick_by_sorting(logits, &row.sampling));
        free(logits);
    }
}

TEST(extreme_settings_pick_the_likeliest)
{
    const struct sampling extremes[] = {
        {.temperature = 1e-45F}, {2, .top_p = 1e-30F}, {2, .min_p = 1}, {1e30F, .top_k = 1}};
    float logits[VOCABULARY];
    fill(logits, 20);
    logits[123] = 20.01F;
    for (size_t i = 0; i < COUNT_OF(extremes); i++) {
        assert_int_equal(pick(logits, row_with(extremes[i])).sampled.token, 123);
    }
}

TEST(broken_logits_still_give_a_token_of_the_vocabulary)
{
    const float broken[] = {NAN, INFINITY, -INFINITY};
    const struct sampling sampling = {1, 5, 0.5F, .logprobs = true, .top_logprobs = 3};
    for (size_t i = 0; i < COUNT_OF(broken); i++) {
        float logits[VOCABULARY];
        fill(logits, broken[i]);
        pick(logits, row_with(sampling));
        logits[9] = 1;
        pick(logits, row_with(sampling));
        pick(logits, row_with((struct sampling){1, .top_p = 0.5F}));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mix_of_cuts_equals_sorting),
        cmocka_unit_test(tokens_come_as_often_as_their_probability),
        cmocka_unit_test(greedy_takes_the_lowest_id_of_a_tie),
        cmocka_unit_test(edits_change_the_choice_but_not_the_logprobs),
        cmocka_unit_test(top_logprobs_fall_and_ties_rise_by_id),
        cmocka_unit_test(a_scored_token_has_the_rank_and_the_logprob_that_sampling_lists),
        cmocka_unit_test(a_mask_bans_what_it_leaves_out_before_the_cuts),
        cmocka_unit_test(extreme_settings_pick_the_likeliest),
        cmocka_unit_test(broken_logits_still_give_a_token_of_the_vocabulary),
    };
    int failures = 0;
    for (int i = 0; i < RIG_KERNEL_SETS && rig_use_kernels(rig_kernel_names[i]); i++) {
        struct error error;
        sampler = sampler_create(cpu_kernels_choose(&(struct model_shape){0}, &error), VOCABULARY);
        failures += cmocka_run_group_tests_name(rig_kernel_names[i], tests, NULL, NULL);
        sampler_destroy(sampler);
    }
    return failures;
}
