#include "conformance/probes/references.h"

#include "conformance/probes/asks.h"
#include "conformance/probes/context.h"
#include "conformance/probes/waiting.h"

#define ALL_TOPICS_NS (4500 * NS_PER_MS)

enum {
    MAX_FAILED_TRIES = 3,
    MIN_TOPICS = 4,
};

int32_t reference_topics(const struct check_context *check)
{
    const struct traits *traits = check_traits(check);
    int64_t each_ns =
        traits->first_token_ns + short_answer(check, 0, false).tokens * traits->token_ns;
    return (int32_t)MIN(MAX(ALL_TOPICS_NS / MAX(each_ns, 1), MIN_TOPICS), TOPIC_COUNT);
}

/* A refusal or an empty answer would only come again. */
static bool is_hopeless(const struct reference *reference)
{
    const struct record *failure = reference->failure;
    return failure != NULL && (record_was_refused(failure) || record_is_ok(failure) ||
                               reference->asked - reference->answers >= MAX_FAILED_TRIES);
}

static struct reference ask_until(struct check_context *check, struct ask question, int32_t answers)
{
    question.purpose = PURPOSE_REFERENCE;
    question.stream = question.small_window = false;
    struct reference reference = reference_of(check_history(check), question);
    while (reference.answers < answers && !is_hopeless(&reference) && check_goes_on(check)) {
        question.first_use =
            reference.asked == 0 && question.topic == 0 && question.sampling != SAMPLING_GREEDY;
        int64_t began_ns = clock_now_ns();
        probe_run(check, question);
        check->attempt.measuring_ns += clock_now_ns() - began_ns;
        reference = reference_of(check_history(check), question);
    }
    return reference;
}

struct reference reference_ask(struct check_context *check, struct ask question)
{
    return ask_until(check, question, 1);
}

void reference_confirm(struct check_context *check, struct ask question)
{
    ask_until(check, question, CONFIRMING_ANSWERS);
}

void references_confirm_differing(struct check_context *check, const struct record *first)
{
    FOR_EACH_IN_BATCH (record, first) {
        if (record_difference(record).kind != DIFFERENCE_NONE) {
            reference_confirm(check, record->ask);
        }
    }
}

void references_compare_round(struct check_context *check, struct ask ask, int32_t count)
{
    int32_t topics = reference_topics(check);
    const struct record *last = history_last(check_history(check), ask.purpose);
    int32_t first = last != NULL ? last->ask.topic + 1 : 0;
    for (int32_t index = 0; index < MIN(count, topics); index++) {
        ask.topic = (first + index) % topics;
        reference_ask(check, ask);
    }
    struct batch batch = {check};
    while (batch.count < count) {
        ask.topic = (first + batch.count) % topics;
        batch_add(&batch, ask);
    }
    wait_for_all(check);
    references_confirm_differing(check, batch.first);
}

static bool forces(struct check_context *check, struct ask ask, int32_t topics)
{
    const char *texts[TOPIC_COUNT];
    for (ask.topic = 0; ask.topic < topics; ask.topic++) {
        struct reference reference = reference_ask(check, ask);
        texts[ask.topic] = reference.text;
        if (!reference_is_forced(&reference)) {
            return false;
        }
        for (int32_t earlier = 0; earlier < ask.topic; earlier++) {
            if (text_equal(texts[earlier], reference.text)) {
                return false;
            }
        }
    }
    return true;
}

struct ask forced_answer(struct check_context *check, int32_t topics)
{
    /* Where to look for tokens with text: single letters in most vocabularies, and past the special
     * tokens with which the others begin. */
    static const int32_t first_tokens[] = {70, 1100};
    struct ask ask = short_answer(check, 0, true);
    ask.sampling = SAMPLING_FORCED;
    for (size_t index = 0;
         target_takes(check_target(check), FEATURE_LOGIT_BIAS) && index < COUNT_OF(first_tokens);
         index++) {
        ask.first_forced = first_tokens[index];
        if (forces(check, ask, topics)) {
            return ask;
        }
    }
    return short_answer(check, 0, true);
}
