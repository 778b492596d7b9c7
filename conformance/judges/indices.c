/* order/indices: each choice or embedding of a request comes under its own index. */
#include "conformance/judges/judges.h"

#include <math.h>

enum {
    /* Padding in a batch moves an embedding a little. One that is this many times nearer to another
     * input's than to its own is that input's. */
    NEARER_BY = 4
};

/* The answer to one of its prompts, asked alone; or NULL. */
static const struct choice *single_of(const struct record *record, int32_t index)
{
    const struct choice *single = NULL;
    FOR_EACH_RECORD (other, record->history) {
        if (other->ask.purpose == PURPOSE_REFERENCE && record_is_ok(other) &&
            text_equal(other->ask.prompt, record->ask.prompts[index])) {
            single = other->choices;
        }
    }
    return single;
}

static void judge_two_choices(struct judgement *judgement, const struct record *record)
{
    bool has_second = record->choices[1].text.length + record->choices[1].reasoning.length > 0;
    int32_t events = record->ask.stream ? (int32_t)record->deltas.count : INT32_MAX;
    if (!has_second && record->cap > 0 && MIN(events, record_words(record)) > record->cap &&
        record->facts->usage.output != record->cap) {
        verdict_give(judgement, VERDICT_FAIL, SYMPTOM_TOO_LONG, record,
                     "the text of both choices came with index 0");
        verdict_quote(judgement, "choice 0", record_text(record), 0);
    } else if (has_second && record->status->outcome == OUTCOME_TRUNCATED && record->facts->done) {
        verdict_fail_by_outcome(judgement, record,
                                "both choices had text, but only one got a finish reason");
    }
    if (record->ask.prompts == NULL || !record_was_served(record)) {
        return;
    }
    const struct choice *first = single_of(record, 0);
    const struct choice *second = single_of(record, 1);
    if (first != NULL && second != NULL && !buffer_equal(&first->text, &second->text) &&
        buffer_equal(&record->choices[0].text, &second->text) &&
        buffer_equal(&record->choices[1].text, &first->text)) {
        verdict_fail(judgement, record, "each of two prompts got the other's answer");
    }
}

static double distance(const struct choice *left, const struct choice *right)
{
    double sum = 0;
    for (size_t index = 0; index < MIN(left->vector.count, right->vector.count); index++) {
        sum += pow((double)left->vector.items[index] - right->vector.items[index], 2);
    }
    return sqrt(sum);
}

static void judge_vectors(struct judgement *judgement, const struct record *record)
{
    for (int32_t own = 0; own < record->ask.choices; own++) {
        const struct choice *got = &record->choices[own];
        const struct choice *due = single_of(record, own);
        for (int32_t other = 0; due != NULL && other < record->ask.choices; other++) {
            const struct choice *foreign = single_of(record, other);
            if (foreign != NULL && NEARER_BY * distance(got, foreign) < distance(got, due)) {
                verdict_fail(judgement, record, "index %d holds the embedding of input %d", own,
                             other);
            }
        }
    }
}

void judge_indices(const struct history *history, struct judgement *judgement)
{
    static const enum finding misplaced[] = {FINDING_BAD_CHOICE_INDEX, FINDING_TEXT_AFTER_FINISH};
    struct text_list served = {0};
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_SUBJECT) {
            continue;
        }
        for (size_t index = 0; index < COUNT_OF(misplaced); index++) {
            const struct reply_finding *finding = record_finding(record, misplaced[index]);
            if (finding != NULL) {
                verdict_of_finding(judgement, SYMPTOM_WRONG_INDEX, record, finding);
            }
        }
        /* Company is sent only where the same was served alone. */
        if (record->had_company && !record->ask.stream &&
            record_symptom(record) == SYMPTOM_FAILED && !record_was_refused(record) &&
            !record_met_full_cache(record)) {
            verdict_fail_by_outcome(judgement, record,
                                    "a request for %s was served alone, and failed beside others",
                                    record->ask.label);
        }
        if (record->choices[0].vector.count == 0) {
            judge_two_choices(judgement, record);
        } else if (record_is_ok(record)) {
            judge_vectors(judgement, record);
        }
        if (record_was_served(record) && !text_list_has(&served, record->ask.label)) {
            text_list_add(&served, "%s", record->ask.label);
        }
    }
    if (served.count == 0) {
        verdict_skip(judgement, "the target serves no request for several choices or embeddings");
    }
    struct buffer list = {0};
    text_list_join(&list, &served, ", ");
    verdict_pass(judgement, "right for %s", buffer_text(&list));
    buffer_free(&list);
    text_list_free(&served);
}
