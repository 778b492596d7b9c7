/* api/: caps, their endings, and usage. */
#include "conformance/judges/judges.h"

#include <inttypes.h>

enum {
    /* Where the batch changes words, an answer may end by itself just at its cap, but not often. */
    PROVING_ENDINGS = 3
};

void judge_other_cap_name(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        bool is_readable = record_is_ok(record) || record_finding(record, FINDING_RUNAWAY) != NULL;
        if (record->ask.extra == EXTRA_OTHER_CAP_NAME && is_readable && exceeds_cap(record)) {
            verdict_give(judgement, VERDICT_FAIL, SYMPTOM_TOO_LONG, record,
                         "%s was %d, but the answer has %d tokens",
                         history->target->dialect->members[FEATURE_OTHER_CAP], record->cap,
                         record_tokens(record));
        }
    }
}

static bool was_cut(const struct record *record, const struct record *longer)
{
    int64_t counted = record->facts->usage.output;
    return record->ask.purpose == PURPOSE_SUBJECT && record_was_served(record) &&
           record->cap < record_tokens(longer) && !exceeds_cap(record) &&
           (counted <= 0 || counted >= record->cap);
}

void judge_finish_reason(const struct history *history, struct judgement *judgement)
{
    const struct record *longer = history_first(history, PURPOSE_CONTROL);
    if (longer == NULL) {
        return;
    }
    if (!record_was_served(longer)) {
        verdict_inconclusive(judgement, "there was no answer to cut: %s",
                             record_describe(longer).text);
        return;
    }
    int32_t cut = 0;
    int32_t others = 0;
    FOR_EACH_RECORD (record, history) {
        if (!was_cut(record, longer)) {
            continue;
        }
        cut++;
        bool goes_on = text_starts_with(record_text(longer), record_text(record));
        if (!record_hit_cap(record) && (goes_on || ++others >= PROVING_ENDINGS)) {
            bool is_own_name = record_finding(record, FINDING_UNKNOWN_FINISH_REASON) != NULL;
            verdict_give(judgement, is_own_name ? VERDICT_WARN : VERDICT_FAIL, SYMPTOM_OWN, record,
                         "an answer cut at its cap finished with '%s'",
                         record->facts->finish_reason);
        }
    }
    if (cut == 0) {
        verdict_inconclusive(judgement, history_sent(history, PURPOSE_SUBJECT) == 0
                                            ? "the model's answers are too short to be cut by a cap"
                                            : "no answer was cut at its cap");
    }
    verdict_pass(judgement, "%d answers cut at their cap finished with '%s'", cut,
                 history->target->dialect->cap_ending);
}

/* Of plain replies, or of streams. */
struct usages {
    int32_t served;
    int32_t given;
    int32_t compared; /* their text is the control's */
    const struct record *odd;
};

static struct usages usages_of(const struct record *control, bool stream)
{
    const struct usage *due = &control->facts->usage;
    struct usages usages = {0};
    FOR_EACH_RECORD (record, control->history) {
        const struct usage *usage = &record->facts->usage;
        if (record->ask.purpose != PURPOSE_SUBJECT || record->ask.stream != stream ||
            !record_is_ok(record)) {
            continue;
        }
        usages.served++;
        usages.given += record->facts->has_usage;
        if (!record->facts->has_usage || !text_equal(record_text(record), record_text(control))) {
            continue;
        }
        usages.compared++;
        if (usage->output != due->output || (usage->input != due->input && usages.odd == NULL)) {
            usages.odd = record;
        }
    }
    return usages;
}

/* Usage over the cap is a wrong count, and no overrun, if on no prompt the answer shows more events
 * or words than the cap allows. In an API whose usage has no total, nothing else shows that. */
static void judge_overcount(const struct history *history, struct judgement *judgement)
{
    const struct record *culprit = NULL;
    unsigned topics = 0;
    FOR_EACH_RECORD (record, history) {
        if (!record->ask.stream || !record_is_ok(record) ||
            record->ask.purpose == PURPOSE_MEASUREMENT) {
            continue;
        }
        if (MAX((int32_t)record->deltas.count, record_words(record)) > record->cap) {
            return;
        }
        culprit = exceeds_cap(record) ? record : culprit;
        topics |= 1U << record->ask.topic;
    }
    if (culprit != NULL && __builtin_popcount(topics) == TOPIC_COUNT) {
        verdict_give(judgement, VERDICT_FAIL, SYMPTOM_TOO_LONG, culprit,
                     "usage counts %d tokens in an answer that keeps to its cap of %d",
                     record_tokens(culprit), culprit->cap);
    }
}

/* Prompt counts may fall with a cache hit, so the control is a repeat, and a stream is at fault
 * only while plain replies keep to it. */
void judge_usage(const struct history *history, struct judgement *judgement)
{
    const struct record *control = history_last(history, PURPOSE_CONTROL);
    if (control == NULL) {
        return;
    }
    if (!record_is_ok(control)) {
        verdict_inconclusive(judgement, "no plain answer came to compare with: %s",
                             record_describe(control).text);
        return;
    }
    judge_overcount(history, judgement);
    struct usages plain = usages_of(control, false);
    struct usages streamed = usages_of(control, true);
    if (!control->facts->has_usage) {
        verdict_skip(judgement, "plain replies have no usage");
    } else if (streamed.served > 0 && streamed.given == 0) {
        verdict_skip(judgement, "streams have no usage");
    } else if (history->traits->streams.works && streamed.compared == 0) {
        verdict_inconclusive(judgement,
                             "no stream came with the text of the plain answer, to compare usage");
    }
    const struct record *culprit = streamed.odd != NULL ? streamed.odd : plain.odd;
    if (culprit == NULL || !control->facts->has_usage) {
        return;
    }
    const struct usage *usage = &culprit->facts->usage;
    const struct usage *due = &control->facts->usage;
    bool proven = plain.odd == NULL || usage->output != due->output;
    verdict_give(judgement, proven ? VERDICT_FAIL : VERDICT_WARN, SYMPTOM_OWN, culprit,
                 "the same prompt and answer got different usage");
    verdict_observe(judgement,
                    "#%d, plain: %" PRId64 " in, %" PRId64 " out; #%d, %s: %" PRId64 " in, %" PRId64
                    " out",
                    control->number, due->input, due->output, culprit->number,
                    culprit->ask.stream ? "streamed" : "plain", usage->input, usage->output);
}
