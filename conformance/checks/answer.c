/* answer/: greedy answers to real prompts, for the reference to score. */
#include "conformance/judges/answer.h"
#include "conformance/checks/check.h"
#include "conformance/probes/baseline.h"
#include "conformance/probes/questions.h"
#include "conformance/probes/scoring.h"

#define ALONE_NS (40 * NS_PER_S)
#define CONDITION_NS (25 * NS_PER_S)
#define LONG_PROMPT_NS (3 * NS_PER_S)
#define ROUND_NS (10 * NS_PER_S)

enum {
    /* A wrong template shows most in an answer's first words, and a small model soon loops. */
    ANSWER_TOKENS = 64,
    /* Each costs the reference its whole prompt, so there are fewer and longer ones. */
    LONG_PROMPT_ANSWER_TOKENS = 160,
    /* Fewer would not show how much answers differ from each other. */
    MIN_ANSWERS = 8,
    MIN_LONG_ANSWERS = 3,
    /* These tell a share within a point of the limit from it. */
    MAX_SCORED_TOKENS = 6000,
    /* Answers that were refused, empty or unreadable. More would bring nothing either. */
    MAX_UNSCORED = 12,
    COUNTED_PROMPTS = 4,
    ROUND = 16,
    /* Over the largest block of the common prefix caches, which is 256. */
    CACHED_TOKENS = 320,
    MIN_LONG_TOKENS = 1024,
    /* Past the 4,096 at which several servers cut by default. */
    MAX_LONG_TOKENS = 8192,
};

struct condition {
    void (*send_round)(struct check_context *check, struct ask ask, int32_t round);
    int32_t least_answers;
    int64_t budget_ns;
};

/* Takes the prompt. */
static const struct record *ask_and_score(struct check_context *check, struct ask ask, char *prompt)
{
    ask.prompt = prompt;
    const struct record *record = scoring_ask(&(struct batch){check}, ask);
    wait_for_end(record);
    if (ask.purpose != PURPOSE_LOAD) {
        scoring_score(record);
    }
    free(prompt);
    return record;
}

static void send_alone(struct check_context *check, struct ask ask, int32_t round)
{
    ask_and_score(check, ask, question_short(check, round));
}

/* Scoring waits for the whole batch, since the reference may share the target's machine. */
static void send_together(struct check_context *check, struct ask ask, int32_t round)
{
    int32_t count = concurrency_affordable(check, ask, ROUND_NS, ROUND);
    struct batch batch = {check};
    while (batch.count < count) {
        char *prompt = question_short(check, round * count + batch.count);
        ask.prompt = prompt;
        scoring_ask(&batch, ask);
        free(prompt);
    }
    wait_for_all(check);
    FOR_EACH_IN_BATCH (record, batch.first) {
        scoring_score(record);
    }
}

/* The same prompt again, and then another that shares all but its end. */
static void send_repeats(struct check_context *check, struct ask ask, int32_t round)
{
    char *notes = question_notes(check, CACHED_TOKENS);
    ask_and_score(check, (struct ask){PURPOSE_LOAD, .tokens = 1}, question_about(notes, round));
    ask.repeats_prompt = true;
    ask_and_score(check, ask, question_about(notes, round));
    ask_and_score(check, ask, question_about(notes, round + 1));
    free(notes);
}

static int32_t within_context(int32_t tokens, const struct target *target)
{
    int32_t room = (target->max_context - LONG_PROMPT_ANSWER_TOKENS) / 4 * 3;
    return target->max_context > 0 ? MIN(tokens, MAX(room, 1)) : tokens;
}

/* A target may refuse a prompt for its length, so it is halved until one is served. */
static void send_long(struct check_context *check, struct ask ask, int32_t round)
{
    const struct check_settings *settings = check_settings(check);
    int32_t affordable = baseline_prompt_words(check, LONG_PROMPT_NS);
    int32_t tokens = settings->long_tokens > 0
                         ? settings->long_tokens
                         : MIN(MAX(affordable, MIN_LONG_TOKENS), MAX_LONG_TOKENS);
    tokens = within_context(within_context(tokens, check_target(check)), settings->reference);
    FOR_EACH_RECORD (record, check_history(check)) {
        tokens /= record->ask.purpose == PURPOSE_SUBJECT && record_was_refused(record) ? 2 : 1;
    }
    ask.tokens = LONG_PROMPT_ANSWER_TOKENS;
    ask.filler_words = tokens; /* for its deadline */
    char *notes = question_notes(check, tokens);
    ask_and_score(check, ask, question_about(notes, round));
    free(notes);
}

/* Until the interval of the share is on one side of the limit. */
static void sample(struct check_context *check, const struct condition *condition,
                   enum purpose purpose)
{
    const struct history *history = check_history(check);
    int64_t until_ns = clock_now_ns() + condition->budget_ns;
    for (int32_t round = 0; check_goes_on(check); round++) {
        struct agreement agreement = history_agreement(history, purpose);
        struct share share = agreement_share(&agreement);
        bool is_open = share.low < history->min_agreement && share.high >= history->min_agreement;
        bool is_enough =
            agreement.answers >= condition->least_answers &&
            (!is_open || agreement.tokens >= MAX_SCORED_TOKENS || clock_now_ns() > until_ns);
        if (is_enough || history_sent(history, purpose) - agreement.answers >= MAX_UNSCORED) {
            return;
        }
        condition->send_round(check, (struct ask){purpose, .tokens = ANSWER_TOKENS}, round);
    }
}

static void measure_alone(struct check_context *check, enum purpose purpose)
{
    sample(check, &(struct condition){send_alone, MIN_ANSWERS, ALONE_NS}, purpose);
    scoring_keep_alone(check, purpose);
}

static void sample_beside_alone(struct check_context *check, const struct condition *condition)
{
    if (check_traits(check)->answers.alone.answers == 0) {
        measure_alone(check, PURPOSE_REFERENCE);
    }
    sample(check, condition, PURPOSE_SUBJECT);
}

static void count_prompts(struct check_context *check)
{
    struct ask ask = {.tokens = 1};
    for (int32_t index = 0; index < COUNTED_PROMPTS && check_goes_on(check); index++) {
        ask_and_score(check, ask, question_short(check, index));
    }
    char *notes = question_notes(check, CACHED_TOKENS);
    ask_and_score(check, ask, question_about(notes, 0));
    ask_and_score(check, with_purpose(ask, PURPOSE_CONTROL), question_about(notes, 0));
    free(notes);
}

static void answer_alone(struct check_context *check)
{
    measure_alone(check, PURPOSE_SUBJECT);
}

static void answer_under_load(struct check_context *check)
{
    const struct concurrency *concurrency = concurrency_measure(check);
    if (concurrency->streams > 1 || !concurrency->is_limit) {
        sample_beside_alone(check, &(struct condition){send_together, MIN_ANSWERS, CONDITION_NS});
    }
}

static void answer_from_cache(struct check_context *check)
{
    sample_beside_alone(check, &(struct condition){send_repeats, MIN_ANSWERS, CONDITION_NS});
}

static void answer_long_prompts(struct check_context *check)
{
    sample_beside_alone(check, &(struct condition){send_long, MIN_LONG_ANSWERS, CONDITION_NS});
}

#define SCORED (NEEDS_TEXT | NEEDS_REFERENCE)
#define GREEDY FEATURE_BIT(FEATURE_TEMPERATURE)

const struct check answer_checks[] = {
    {RULE_ANSWER_TEMPLATE, count_prompts, judge_template, SCORED | NEEDS_FINISH, .is_serial = true},
    {RULE_ANSWER_ALONE, answer_alone, judge_answers, SCORED, GREEDY, .is_serial = true},
    {RULE_ANSWER_UNDER_LOAD, answer_under_load, judge_loaded_answers, SCORED | NEEDS_PAIRS, GREEDY},
    {RULE_ANSWER_CACHE_HIT, answer_from_cache, judge_cached_answers, SCORED, GREEDY,
     .is_serial = true},
    {RULE_ANSWER_LONG_PROMPT, answer_long_prompts, judge_long_answers, SCORED, GREEDY,
     .is_serial = true},
    {0},
};
