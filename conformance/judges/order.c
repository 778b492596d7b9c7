/* order/ and determinism/: an answer is its reference, whole and in order. Greedy text may rightly
 * change with the batch, so a failure needs a pattern that recurs, and that plain replies never
 * show. */
#include "conformance/judges/comparison.h"
#include "conformance/judges/judges.h"

enum {
    /* A near tie belongs to one prompt. Where plain answers change too, it takes one more. */
    RECURRING_TOPICS = 2,
    /* With no batch and a steady reference, no near tie explains this many, even on one prompt. */
    RECURRING_ALONE = 3,
};

static void pass_as_equal(struct judgement *judgement, const struct comparison *comparison,
                          const char *when)
{
    int32_t equal = comparison->compared - comparison->characters.count;
    if (judge_compared(judgement, comparison) && equal == 0) {
        verdict_inconclusive(judgement, "every stream spoilt characters; see stream/characters");
    }
    verdict_pass(judgement, "%d stream%s%s equalled the plain answer", equal,
                 text_plural((size_t)equal), when);
}

void judge_order_alone(const struct history *history, struct judgement *judgement)
{
    struct comparison streams = comparison_of(history, PURPOSE_SUBJECT);
    if (streams.structural.count > 0) {
        bool proven = mismatched_topics(&streams.structural) >= RECURRING_TOPICS ||
                      streams.structural.count >= RECURRING_ALONE;
        judge_mismatches(judgement, proven ? VERDICT_FAIL : VERDICT_WARN, &streams,
                         &streams.structural, "streams");
    }
    if (streams.changed.count > 0) {
        /* A cache hit changes the odd answer. Three in four, over all the topics that were tried,
         * means that streams take another path. */
        bool always = streams.compared >= TOPIC_COUNT &&
                      mismatched_topics(&streams.changed) >= RECURRING_TOPICS &&
                      4 * streams.changed.count > 3 * streams.compared;
        judge_mismatches(judgement, always ? VERDICT_FAIL : VERDICT_WARN, &streams,
                         &streams.changed, "streams");
    }
    judgement->suspects = comparison_stands_out(&streams);
    pass_as_equal(judgement, &streams, "");
}

void judge_order_under_load(const struct history *history, struct judgement *judgement)
{
    struct comparison streams = comparison_of(history, PURPOSE_SUBJECT);
    struct comparison plain = comparison_of(history, PURPOSE_CONTROL);
    judgement->suspects = comparison_stands_out(&streams) || streams.foreign.count > 0;
    if (!judge_compared(judgement, &streams)) {
        return;
    }
    if (mismatched_topics(&streams.foreign) > RECURRING_TOPICS &&
        2 * streams.foreign.count > streams.changed.count) {
        verdict_give(judgement, VERDICT_FAIL, SYMPTOM_WRONG_TEXT, streams.foreign.first,
                     "%d of %d streams under load got the answer to another's prompt",
                     streams.foreign.count, streams.compared);
        observe_difference(judgement, streams.foreign.first);
    } else if (streams.structural.count > 0) {
        bool proven =
            plain.compared > 0 && plain.structural.count == 0 &&
            (plain.changed.count == 0 || comparison_stands_out(&streams)) &&
            mismatched_topics(&streams.structural) >= RECURRING_TOPICS + (plain.changed.count > 0);
        judge_mismatches(judgement, proven ? VERDICT_FAIL : VERDICT_WARN, &streams,
                         &streams.structural, "streams under load");
        verdict_observe(judgement, "%d of %d plain replies under the same load did the like",
                        plain.structural.count, plain.compared);
    } else if (streams.changed.count > 0 && plain.changed.count + plain.structural.count == 0) {
        judge_mismatches(judgement, VERDICT_WARN, &streams, &streams.changed, "streams under load");
    } else if (streams.changed.count > 0) {
        verdict_pass(judgement,
                     "nothing lost, doubled or swapped in %d streams; words vary with the batch",
                     streams.compared);
    }
    char *when =
        text_format(", %d at a time,", judge_batched(judgement, history->traits, &streams));
    pass_as_equal(judgement, &streams, when);
    free(when);
}

void judge_order_read_slowly(const struct history *history, struct judgement *judgement)
{
    const struct record *reader = history_first(history, PURPOSE_SUBJECT);
    struct comparison streams = comparison_of(history, PURPOSE_SUBJECT);
    if (reader == NULL) {
        return;
    }
    if (streams.unserved == reader || history_first(history, PURPOSE_REFERENCE) == NULL) {
        verdict_inconclusive(judgement, "the slow reader's stream did not finish: %s",
                             record_describe(reader).text);
        return;
    }
    judge_backpressure(judgement, reader);
    if (streams.structural.count > 0) {
        judge_mismatches(judgement, streams.structural.count > 1 ? VERDICT_FAIL : VERDICT_WARN,
                         &streams, &streams.structural, "slowly read streams");
    } else if (streams.changed.count > 0) {
        judge_mismatches(judgement, VERDICT_WARN, &streams, &streams.changed,
                         "slowly read streams");
    }
    pass_as_equal(judgement, &streams, " that was held back");
}

/* A server that ignores the temperature would pass with greedy answers. */
static bool was_sampled(const struct history *history)
{
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == PURPOSE_REFERENCE && record->ask.sampling == SAMPLING_SEEDED) {
            struct ask greedy = record->ask;
            greedy.sampling = SAMPLING_GREEDY;
            struct reference reference = reference_of(history, greedy);
            if (reference_compare(&reference, record).kind != DIFFERENCE_NONE) {
                return true;
            }
        }
    }
    return false;
}

/* On most servers an answer does depend on its batch, so this only warns, unless the user requires
 * otherwise. */
void judge_determinism(const struct history *history, struct judgement *judgement)
{
    const struct record *first = history_first(history, PURPOSE_REFERENCE);
    if (first == NULL) {
        return;
    }
    if (record_was_refused(first)) {
        verdict_skip(judgement, "the target does not serve such a request: %s",
                     record_describe(first).text);
        return;
    }
    bool is_seeded = first->ask.sampling == SAMPLING_SEEDED;
    const char *what = is_seeded ? "seeded answers" : "greedy answers";
    enum verdict grade = history->requires_determinism ? VERDICT_FAIL : VERDICT_WARN;
    struct comparison batched = comparison_of(history, PURPOSE_SUBJECT);
    const struct record *example = batched.changed.count > 0      ? batched.changed.first
                                   : batched.structural.count > 0 ? batched.structural.first
                                                                  : batched.characters.first;
    if (example != NULL) {
        int32_t changed =
            batched.changed.count + batched.structural.count + batched.characters.count;
        verdict_give(judgement, grade, SYMPTOM_OWN, example,
                     "%d of %d %s (%d%%) changed when sent %d at a time", changed, batched.compared,
                     what, 100 * changed / batched.compared, batched.most_together);
        observe_difference(judgement, example);
    } else if (batched.compared == 0 && batched.lacking.varies) {
        verdict_give(judgement, grade, SYMPTOM_OWN, NULL, "%s vary even when asked for alone",
                     what);
    } else if (judge_compared(judgement, &batched)) {
        int32_t running = judge_batched(judgement, history->traits, &batched);
        if (running > 1 && is_seeded && !was_sampled(history)) {
            verdict_inconclusive(
                judgement,
                "seeded answers equal the greedy ones, so nothing was seen to be sampled");
        }
        verdict_pass(judgement, "none of %d %s changed with %d running at once", batched.compared,
                     what, running);
    }
}
