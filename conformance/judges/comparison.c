#include "conformance/judges/comparison.h"

#include <math.h>
#include <string.h>

enum {
    /* Where no streams show a batch, speed must. One slot gains a little too, as the trips of
     * queued requests overlap. */
    MIN_BATCH_GAIN = 3,
    /* Where the batch changes words, at most one change in this many looks like a gap or a repeat.
     */
    CHANCE_SHARE = 4,
    /* A near tie belongs to one prompt, so a pattern needs two; three if words change anyway. */
    PATTERN_TOPICS = 2,
};

/* A stream whose last events repeat another text still has its deltas. */
static bool has_whole_answer(const struct record *record)
{
    const struct reply_finding *failure = record_first_failure(record);
    return record_is_ok(record) || (record->ended && record->facts->finished && failure != NULL &&
                                    failure->finding == FINDING_FINAL_TEXT_DIFFERS);
}

struct reference reference_of(const struct history *history, struct ask question)
{
    struct reference reference = {0};
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_REFERENCE ||
            !ask_is_same_question(&record->ask, &question)) {
            continue;
        }
        reference.asked++;
        if (!record_is_ok(record) || record->answer[0] == '\0') {
            reference.failure = record;
        } else if (++reference.answers < CONFIRMING_ANSWERS) {
            reference.text = reference.text != NULL ? reference.text : record->answer;
            reference.later_text = record->answer;
        } else {
            reference.confirmed = text_equal(record->answer, reference.later_text);
            reference.varies = !reference.confirmed;
        }
    }
    return reference;
}

struct difference reference_compare(const struct reference *reference, const struct record *record)
{
    if (reference->text == NULL || !has_whole_answer(record) ||
        text_equal(record->answer, reference->text)) {
        return (struct difference){DIFFERENCE_NONE, 0};
    }
    return difference_between(reference->later_text, record->answer);
}

struct difference record_difference(const struct record *record)
{
    struct reference reference = reference_of(record->history, record->ask);
    return reference_compare(&reference, record);
}

void observe_difference(struct judgement *judgement, const struct record *record)
{
    struct reference reference = reference_of(record->history, record->ask);
    if (reference.text == NULL) {
        return;
    }
    char *label = text_format("#%d", record->number);
    size_t offset = difference_between(reference.later_text, record->answer).offset;
    verdict_quote(judgement, "alone and plain", reference.later_text, offset);
    verdict_quote(judgement, label, record->answer, offset);
    free(label);
}

/* A model that is stuck in a loop repeats a phrase, whatever the bias. */
bool reference_is_forced(const struct reference *reference)
{
    size_t period = reference->text != NULL ? text_period(reference->text) : 0;
    return period > 0 && strcspn(reference->text, " ") + 1 >= period;
}

bool holds_token_of(const struct record *record, int32_t topic)
{
    struct ask question = record->ask;
    struct reference own = reference_of(record->history, question);
    question.topic = topic;
    struct reference other = reference_of(record->history, question);
    if (question.sampling != SAMPLING_FORCED || own.text == NULL || !reference_is_forced(&other)) {
        return false;
    }
    char *token =
        text_copy_bytes(other.text, MIN(text_period(other.text), strcspn(other.text, " \t\r\n")));
    bool holds = strstr(own.text, token) == NULL && strstr(record_text(record), token) != NULL;
    free(token);
    return holds;
}

void mismatches_add(struct mismatches *mismatches, const struct record *record)
{
    mismatches->first = mismatches->count++ == 0 ? record : mismatches->first;
    mismatches->topics |= 1U << record->ask.topic;
}

int mismatched_topics(const struct mismatches *mismatches)
{
    return __builtin_popcount(mismatches->topics);
}

/* A model may give several prompts one answer, or fall into a loop that it has for another too. */
static bool has_answer_of_another(const struct record *record)
{
    int32_t owners = 0;
    struct ask question = record->ask;
    for (question.topic = 0; question.topic < TOPIC_COUNT; question.topic++) {
        owners += text_equal(reference_of(record->history, question).later_text, record->answer);
    }
    return owners == 1 && strlen(record->answer) >= MIN_DISTINCT_BYTES &&
           text_period(record->answer) == 0;
}

static void compare(struct comparison *comparison, const struct record *record)
{
    struct reference reference = reference_of(record->history, record->ask);
    enum difference_kind kind = reference_compare(&reference, record).kind;
    comparison->sent++;
    if (reference.text == NULL || reference.varies ||
        (kind != DIFFERENCE_NONE && !reference.confirmed)) {
        comparison->lacking = reference;
        return;
    }
    if (!has_whole_answer(record)) {
        comparison->unserved = record;
        return;
    }
    comparison->compared++;
    if (difference_is_structural(kind)) {
        mismatches_add(&comparison->structural, record);
    } else if (kind != DIFFERENCE_NONE) {
        mismatches_add(kind == DIFFERENCE_CHANGED ? &comparison->changed : &comparison->characters,
                       record);
    }
    if (kind == DIFFERENCE_CHANGED && has_answer_of_another(record)) {
        mismatches_add(&comparison->foreign, record);
    }
}

struct comparison comparison_of(const struct history *history, enum purpose purpose)
{
    struct comparison comparison = {0};
    FOR_EACH_BATCH (first, history) {
        if (first->ask.purpose != purpose || first->ask.drop.moment != DROP_NEVER) {
            continue;
        }
        int32_t together = 0;
        FOR_EACH_IN_BATCH (record, first) {
            compare(&comparison, record);
            together += has_whole_answer(record) && record->facts->content_chunks > 0;
        }
        comparison.most_together = MAX(comparison.most_together, together);
        comparison.gain = fmax(comparison.gain, batch_gain(first));
    }
    return comparison;
}

bool judge_compared(struct judgement *judgement, const struct comparison *comparison)
{
    if (comparison->compared > 0) {
        return true;
    }
    if (comparison->lacking.varies) {
        verdict_inconclusive(judgement, "plain answers to one prompt differ even when asked for "
                                        "alone, so there is nothing to compare with");
    } else if (comparison->lacking.failure != NULL) {
        verdict_inconclusive(judgement, "no plain answer came to compare with: %s",
                             record_describe(comparison->lacking.failure).text);
    } else {
        verdict_inconclusive(judgement, "no answer came to compare: %s",
                             comparison->unserved != NULL
                                 ? record_describe(comparison->unserved).text
                                 : "none was sent");
    }
    return false;
}

int32_t judge_batched(struct judgement *judgement, const struct traits *traits,
                      const struct comparison *comparison)
{
    const struct concurrency *concurrency = &traits->concurrency;
    bool by_gain =
        concurrency->streams == 1 && !concurrency->is_limit && comparison->gain >= MIN_BATCH_GAIN;
    int32_t running =
        MIN(comparison->most_together, by_gain ? (int32_t)comparison->gain : concurrency->streams);
    if (concurrency->is_limit && concurrency->streams == 1) {
        verdict_skip(judgement, "the target runs one request at a time, so there is no batch");
    } else if (running < 2) {
        verdict_inconclusive(judgement, "no two requests were seen to run at the same time");
    }
    return running;
}

void judge_mismatches(struct judgement *judgement, enum verdict verdict,
                      const struct comparison *comparison, const struct mismatches *mismatches,
                      const char *what)
{
    verdict_give(judgement, verdict, SYMPTOM_WRONG_TEXT, mismatches->first, "%d of %d %s %s",
                 mismatches->count, comparison->compared, what,
                 difference_verb(record_difference(mismatches->first).kind));
    observe_difference(judgement, mismatches->first);
}

bool comparison_shows_pattern(const struct comparison *comparison)
{
    return mismatched_topics(&comparison->structural) >=
           PATTERN_TOPICS + (comparison->changed.count > 0);
}

bool comparison_stands_out(const struct comparison *comparison)
{
    return comparison->structural.count > 0 &&
           CHANCE_SHARE * comparison->structural.count >= comparison->changed.count;
}
