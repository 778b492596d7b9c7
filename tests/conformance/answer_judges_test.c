/* The judges of answer/, on scores that are made up. */
#include "conformance/judges/answer.h"
#include "lib/base/random.h"
#include "tests/conformance/histories.h"

enum {
    PROMPT_TOKENS = 500,
    ANSWER_TOKENS = 64,
};

/* The first `wrong` of its tokens were not the first choice. */
static struct score *make_score(int tokens, int wrong)
{
    struct score *score = MEMORY_NEW(struct score, 1);
    score->prompt_tokens = PROMPT_TOKENS;
    for (int index = 0; index < tokens; index++) {
        *ARRAY_ADD(&score->tokens) =
            index < wrong ? (struct scored_token){text_copy(" green"), -3, text_copy(" blue"), -0.1}
                          : (struct scored_token){text_copy(" sky"), -0.1, NULL, -0.1};
    }
    return score;
}

static struct record *add_answer(struct made_up *made_up, enum purpose purpose, int wrong)
{
    struct record *record =
        made_up_add(made_up, (struct sketch){{purpose}, .text = "sky", .usage = 1});
    record->score = make_score(ANSWER_TOKENS, wrong);
    facts_of(record)->usage.input = PROMPT_TOKENS;
    facts_of(record)->usage.cached = -1;
    made_up->history.min_agreement = 0.95;
    return record;
}

static struct made_up *make_answers(enum rule_id rule, int count, int wrong)
{
    struct made_up *made_up = made_up_create(rule);
    for (int index = 0; index < count; index++) {
        add_answer(made_up, PURPOSE_SUBJECT, wrong);
    }
    return made_up;
}

TEST(a_verdict_needs_the_whole_interval_on_one_side)
{
    static const struct {
        int answers;
        int wrong;
        enum verdict verdict;
        const char *summary;
    } cases[] = {
        {8, 1, VERDICT_PASS, "98.4% of 512 tokens"},
        {1, 0, VERDICT_INCONCLUSIVE, "too close"},
        {8, 4, VERDICT_INCONCLUSIVE, "too close"},
        {20, 5, VERDICT_FAIL,
         "92.2% of 1,280 tokens were the reference's first choice (90.0 to 93.9%)"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct made_up *made_up =
            make_answers(RULE_ANSWER_ALONE, cases[index].answers, cases[index].wrong);
        assert_judged(made_up, judge_answers, cases[index].verdict, cases[index].summary);
        made_up->history.min_agreement = 0.8;
        assert_judged(made_up, judge_answers, VERDICT_PASS, "first choice");
        made_up_destroy(made_up);
    }
}

TEST(a_condition_is_held_against_lone_prompts)
{
    struct made_up *alone = make_answers(RULE_ANSWER_ALONE, 60, 0);
    struct made_up *cached = make_answers(RULE_ANSWER_CACHE_HIT, 60, 3);
    cached->traits.answers.alone = history_agreement(&alone->history, PURPOSE_SUBJECT);
    assert_judged(cached, judge_cached_answers, VERDICT_WARN, "worse than 100.0% alone");
    cached->history.min_agreement = 0.9;
    cached->traits.answers.alone = history_agreement(&cached->history, PURPOSE_SUBJECT);
    assert_judged(cached, judge_cached_answers, VERDICT_PASS, "against 95.3% alone");
    for (struct record *record = cached->history.first; record != NULL; record = record->next) {
        facts_of(record)->usage.cached = 0;
    }
    assert_judged(cached, judge_cached_answers, VERDICT_SKIP, "from a cache");
    made_up_destroy(cached);
    made_up_destroy(alone);
}

TEST(prompt_counts_show_a_template_and_a_cut_but_not_a_cache)
{
    struct made_up *made_up = made_up_create(RULE_ANSWER_TEMPLATE);
    struct usage *usage = &facts_of(add_answer(made_up, PURPOSE_SUBJECT, 0))->usage;
    assert_judged(made_up, judge_template, VERDICT_PASS, "1 prompts");
    usage->input = PROMPT_TOKENS + 1;
    assert_judged(made_up, judge_template, VERDICT_FAIL, "501 tokens on the target, and 500");
    *usage = (struct usage){.input = 100, .cached = 400};
    assert_judged(made_up, judge_template, VERDICT_PASS, "as many");
    usage->cached = -1;
    assert_judged(made_up, judge_template, VERDICT_FAIL, "100 tokens");
    assert_judged(made_up, judge_long_answers, VERDICT_FAIL, "of 500 tokens was cut to 100");
    facts_of(add_answer(made_up, PURPOSE_CONTROL, 0))->usage.input = 4;
    assert_judged(made_up, judge_template, VERDICT_INCONCLUSIVE, "leaves out what its cache held");
    made_up_destroy(made_up);
}

#define ENTRY(id, logprob, text) \
    "\"" #id "\":{\"logprob\":" #logprob ",\"decoded_token\":\"" text "\"}"

TEST(only_text_that_was_tokenized_again_is_excused_for_another_split)
{
    cJSON *ids = must_parse("[9,1,2,3,4]");
    cJSON *logprobs = must_parse(
        "[null,"
        "{" ENTRY(1, -9, "a") "," ENTRY(
            5, -0.1, "ab") "},"
                           "{" ENTRY(2, -9, "bc") "," ENTRY(
                               6, -0.1, "n") "},"
                                             "{" ENTRY(3, -1, " d") "," ENTRY(
                                                 7, -1, " tie") "},"
                                                                "{" ENTRY(4, -5, " e") "," ENTRY(
                                                                    8, -0.1, " f") "}]");
    for (int has_own = 0; has_own <= 1; has_own++) {
        struct score *score = MEMORY_NEW(struct score, 1);
        *score = (struct score){.prompt_tokens = 1, .has_own_tokens = has_own};
        struct agreement agreement = {0};
        assert_true(score_read(score, ids, logprobs, &(struct error){0}));
        agreement_add(&agreement, score);
        assert_int_equal(agreement.tokens, has_own ? 4 : 2);
        assert_int_equal(agreement.agreeing, 1);
        score_destroy(score);
    }
    struct error error;
    assert_false(score_read(&(struct score){0}, ids, NULL, &error));
    assert_contains(error.message, "no `prompt_logprobs`");
    cJSON_Delete(logprobs);
    cJSON_Delete(ids);
}

/* Each answer has a rate of its own, from 0 to 20%, so its tokens are far from independent. */
TEST(the_interval_covers_the_true_share_when_answers_differ)
{
    struct random random = random_stream(1, "agreement");
    int missed = 0;
    for (int run = 0; run < 1000; run++) {
        struct agreement agreement = {0};
        for (int answer = 0; answer < 30; answer++) {
            int64_t percent = random_between(&random, 0, 20);
            int wrong = 0;
            for (int token = 0; token < ANSWER_TOKENS; token++) {
                wrong += random_between(&random, 1, 100) <= percent;
            }
            struct score *score = make_score(ANSWER_TOKENS, wrong);
            agreement_add(&agreement, score);
            score_destroy(score);
        }
        struct share share = agreement_share(&agreement);
        missed += share.low > 0.9 || share.high < 0.9;
    }
    assert_in_range(missed, 1, 25); /* an interval for independent tokens misses far more */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_verdict_needs_the_whole_interval_on_one_side),
        cmocka_unit_test(a_condition_is_held_against_lone_prompts),
        cmocka_unit_test(prompt_counts_show_a_template_and_a_cut_but_not_a_cache),
        cmocka_unit_test(only_text_that_was_tokenized_again_is_excused_for_another_split),
        cmocka_unit_test(the_interval_covers_the_true_share_when_answers_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
