/* What must be known of a target before scenarios can be drawn for it, and their answers judged. It
 * is learnt from outlines too, so that one which harms the target is blamed like any other. */
#include "conformance/explore/session.h"
#include "conformance/judges/comparison.h"
#include "conformance/probes/asks.h"
#include "conformance/probes/baseline.h"
#include "conformance/runner/selection.h"

#include <string.h>

/* Briefer answers may be over before their neighbours arrive. */
#define OVERLAP_NS (40 * NS_PER_MS)
#define LONGEST_ANSWER_NS (4 * NS_PER_S)
#define THRONG_NS (8 * NS_PER_S)
#define UNMEASURED_GAIN 2.0 /* of batching, which on a CPU is seldom more */
#define LONGEST_PROMPT_NS (3 * NS_PER_S)

enum {
    FEW_TOKENS = 8,
    PAST_REASONING_TOKENS = 40, /* where the reasoning is brief enough to wait for */
    MIN_LONGEST_TOKENS = 64,
    MAX_LONGEST_TOKENS = 1024,
    MEASURED_WORDS = 160,
    USUAL_TOGETHER = 8,
    MAX_THRONG = 128,
    COMPANY_ROUNDS = 3,
    MAX_BRIEF_PROMPT_TOKENS = 33000, /* a dozen that are longer would use up the default budget */
    /* A prompt may take this share of a long exploration. */
    PROMPT_SHARE_DIVISOR = 40,
};

static struct outline ask_alone(struct question question, int32_t times)
{
    struct outline outline = {.lacks_references = true};
    int32_t asked = outline_ask(&outline, question);
    while (outline.caller_count < times) {
        outline_call(&outline, (struct caller){asked});
    }
    return outline;
}

/* The first answer may differ from those after it, which hit a cache. So the third is kept. */
static void remember(struct session *session, struct question question, bool *is_steady)
{
    struct outline outline = ask_alone(question, CONFIRMING_ANSWERS);
    struct trial trial;
    trial_run(session, &outline, 0, &trial);
    const struct record *latest = NULL;
    for (int32_t caller = 0; caller < CONFIRMING_ANSWERS; caller++) {
        const struct record *record = trial_record(&trial, caller);
        if (record != NULL && record_was_served(record)) {
            *is_steady = caller < CONFIRMING_ANSWERS - 1 || latest == NULL ||
                         text_equal(latest->answer, record->answer);
            latest = record;
        }
    }
    if (latest != NULL) {
        *ARRAY_ADD(&session->references) =
            (struct reference_answer){text_copy(trial.written.scenario.steps.items[0].body),
                                      context_keep(session->check, latest)};
    }
    trial_end(session, &trial);
}

static void remember_topics(struct session *session)
{
    int32_t unsteady = 0;
    session_forget_references(session);
    for (int32_t topic = 0; topic < USUAL_TOPICS && session_goes_on(session); topic++) {
        bool is_steady = true;
        remember(session, (struct question){session->scope.routes[0], topic}, &is_steady);
        unsteady += !is_steady;
    }
    session->varies_alone |= unsteady > 1;
}

/* A cache that is filled anew, in another batch, may turn a near tie in each answer. It does not
 * turn the first word of half of them. */
bool session_answers_have_changed(struct session *session, struct text_list *before)
{
    for (size_t index = 0; index < session->references.count; index++) {
        text_list_add(before, "%s", session->references.items[index].record->answer);
    }
    remember_topics(session);
    size_t changed = 0;
    size_t derailed = 0;
    for (size_t index = 0; index < MIN(session->references.count, before->count); index++) {
        const char *answer = session->references.items[index].record->answer;
        changed += !text_list_has(before, answer);
        derailed += strncmp(before->items[index], answer, strcspn(answer, " \n")) != 0;
    }
    return changed == USUAL_TOPICS && 2 * derailed >= USUAL_TOPICS && !session->varies_alone;
}

struct sample {
    bool was_served;
    bool has_text;
    bool has_reasoning;
    bool ended_by_itself;
    int64_t input;
};

static struct sample take_sample(struct session *session, struct question question)
{
    struct sample sample = {0};
    if (!session_goes_on(session)) {
        return sample;
    }
    struct outline outline = ask_alone(question, 1);
    struct trial trial;
    trial_run(session, &outline, 0, &trial);
    const struct record *record = trial_record(&trial, 0);
    if (record != NULL && record_was_served(record)) {
        sample = (struct sample){true, record_text(record)[0] != '\0',
                                 record->choices[0].reasoning.length > 0,
                                 record->facts->finish == FINISH_STOP,
                                 record->facts->has_usage ? record->facts->usage.input : 0};
    }
    trial_end(session, &trial);
    return sample;
}

static struct sample sample_with(struct session *session, const struct value *value)
{
    return take_sample(session, (struct question){session->scope.routes[0], 0, {value}, 1});
}

static void choose_caps(struct session *session)
{
    static const struct value longer = {"cap=past-reasoning", .words = "with a longer cap",
                                        .tokens = PAST_REASONING_TOKENS};
    static const struct value brief = {"cap=natural-end", .words = "whose answer ends by itself",
                                       .flags = VALUE_BRIEF, .tokens = MAX_LONGEST_TOKENS / 2};
    struct check_context *check = session->check;
    struct sizing *sizing = &session->sizing;
    bool needs_more = (check->target->profile.refused & FEATURE_BIT(FEATURE_SMALL_CAP)) != 0;
    sizing->tokens =
        check->upstream != NULL
            ? PROFILE_USUAL_MIN_CAP
            : tokens_in(check, OVERLAP_NS, needs_more ? PROFILE_USUAL_MIN_CAP : FEW_TOKENS,
                        3 * FEW_TOKENS);
    sizing->most_tokens =
        answer_of(check,
                  tokens_in(check, LONGEST_ANSWER_NS, MIN_LONGEST_TOKENS, MAX_LONGEST_TOKENS),
                  false)
            .tokens;
    if (!check->target->dialect->generates) {
        return;
    }
    struct sample usual = take_sample(session, (struct question){session->scope.routes[0]});
    if (!usual.has_text && sample_with(session, &longer).has_text) {
        sizing->tokens = PAST_REASONING_TOKENS;
    }
    session->scope.answers_end = sample_with(session, &brief).ended_by_itself;
}

/* The filler is one that no cache holds. */
static void measure_prompts(struct session *session)
{
    static const struct value bare = {"prompt=bare", .words = "with a short prompt",
                                      .request.text = SIZED_PROMPT};
    static const struct value filled = {"prompt=filled", .words = "with a prompt of 160 words",
                                        .request.text = "{{filler 160 99}}" SIZED_PROMPT};
    struct sizing *sizing = &session->sizing;
    int64_t few = sample_with(session, &bare).input;
    int64_t many = sample_with(session, &filled).input;
    bool is_told = few > 0 && many - few >= MEASURED_WORDS / 2 && many < INT16_MAX;
    sizing->bare_tokens = is_told ? (int32_t)few : TOPIC_PROMPT_TOKENS;
    sizing->word_tokens = is_told ? (double)(many - few) / MEASURED_WORDS : 1;
}

/* So that the grade of a 5xx does not depend on whether api/errors was chosen. */
static void try_bad_request(struct session *session)
{
    const struct question question = {
        session->scope.routes[0], 0, {value_named("body=trailing")}, 1};
    session->has_loose_errors =
        session->judgements[RULE_API_ERRORS].reports[SYMPTOM_OWN].entry.verdict == VERDICT_WARN;
    if (session->has_loose_errors || !session_goes_on(session) ||
        judgement_fails(&session->judgements[RULE_HANG_AFTER_REFUSAL])) {
        return;
    }
    struct outline outline = ask_alone(question, 1);
    struct trial trial;
    trial_run(session, &outline, 0, &trial);
    const struct record *record = trial_record(&trial, 0);
    session->has_loose_errors = record != NULL && record_has_readable_error(record) &&
                                !record_was_refused(record) && !record_was_rejected(record);
    trial_end(session, &trial);
}

/* OpenAI's other routes are served by the same engine, and may harm it. */
static void find_routes(struct session *session)
{
    const struct dialect *const others[] = {&completions_dialect, &embeddings_dialect};
    const struct dialect *own = session->scope.routes[0];
    size_t count = 1;
    for (size_t index = 0; index < COUNT_OF(others) && own->takes_chat_members && own->generates &&
                           !own->paths_from_root && session->check->upstream == NULL;
         index++) {
        if (!text_equal(others[index]->plain_path, own->plain_path) &&
            take_sample(session, (struct question){others[index]}).was_served) {
            session->scope.routes[count++] = others[index];
        }
    }
}

static void measure_load(struct session *session)
{
    struct check_context *check = session->check;
    struct scope *scope = &session->scope;
    int64_t prompt_ns = MAX(LONGEST_PROMPT_NS, check->settings->explore_ns / PROMPT_SHARE_DIVISOR);
    context_begin_attempt(check, RULE_EXPLORE_REPLIES, NULL);
    scope->most_prompt_tokens = baseline_prompt_words(check, prompt_ns);
    /* What a burst does to a target that fails overload/ has been reported there. */
    if (check->upstream == NULL && check->target->dialect->generates &&
        !judgement_fails(&session->judgements[RULE_OVERLOAD_BURST]) &&
        !check_is_skipped(check->settings, RULE_OVERLOAD_BURST)) {
        int64_t each_ns =
            check->traits.first_token_ns + PAST_REASONING_TOKENS * check->traits.token_ns;
        double gain =
            check->traits.concurrency.gain > 0 ? check->traits.concurrency.gain : UNMEASURED_GAIN;
        scope->throng = (int32_t)MIN((int64_t)(gain * THRONG_NS) / MAX(each_ns, 1),
                                     MIN(MAX_THRONG, MIN(check->settings->max_streams,
                                                         check->settings->max_streams_by_files)));
    }
    context_end_attempt(check);
    if (check->settings->explores_briefly) {
        scope->most_prompt_tokens = MIN(scope->most_prompt_tokens, MAX_BRIEF_PROMPT_TOKENS);
    }
    int32_t streams = check->traits.concurrency.streams;
    scope->together = check->traits.pairs.works ? MIN(streams > 0 ? streams : USUAL_TOGETHER,
                                                      check->settings->max_streams)
                                                : 0;
}

/* Corruption starts at the first token. Words that change later, in ordinary company, are near
 * ties. */
static void look_for_near_ties(struct session *session)
{
    struct outline outline = {0};
    for (int32_t index = 0; index < MIN(2 * USUAL_TOPICS, session->scope.together); index++) {
        int32_t asked = outline_ask(
            &outline, (struct question){session->scope.routes[0], index % USUAL_TOPICS});
        outline_call(&outline, (struct caller){asked, false, JOINS_PREFILL});
    }
    /* A canary, as in every later scenario, so that the pace is known throughout. */
    if (outline.caller_count > 1) {
        outline_call(&outline, (struct caller){0, session->scope.streams});
    }
    for (int32_t round = 0;
         round < COMPANY_ROUNDS && outline.caller_count > 1 && session_goes_on(session); round++) {
        struct trial trial;
        trial_run(session, &outline, TRIAL_REMEMBERS, &trial);
        for (size_t index = 0; index < trial.anomalies.all.count; index++) {
            const struct anomaly *anomaly = &trial.anomalies.all.items[index];
            session->near_ties +=
                anomaly->claim == CLAIM_SAME && anomaly->strength == STRENGTH_LATE;
        }
        trial_end(session, &trial);
    }
    session->scope.keeps_twins_apart = session->near_ties >= MAX_NEAR_TIES;
}

bool session_survey(struct session *session)
{
    struct check_context *check = session->check;
    session->sizing = (struct sizing){check->target, !check->traits.plain.works};
    session->scope.sizing = &session->sizing;
    session->scope.routes[0] = check->target->dialect;
    session->scope.streams = check->traits.streams.works;
    session->scope.plain = check->traits.plain.works;
    measure_load(session);
    choose_caps(session);
    measure_prompts(session);
    find_routes(session);
    remember_topics(session);
    look_for_near_ties(session);
    try_bad_request(session);
    return session->references.count > 0;
}
