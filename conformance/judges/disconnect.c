/* disconnect/: a client that walks away harms neither the server nor anybody else. Those that leave
 * ask on the first topic, and those that stay on another. */
#include "conformance/judges/comparison.h"
#include "conformance/judges/judges.h"
#include "lib/base/units.h"

#include <string.h>

enum {
    /* A few tokens, which a change of mind is unlikely to bring back later in the answer. */
    RECOGNISABLE_BYTES = 12,
    /* One displaced answer may be a near tie that only looks so. */
    PROVING_ANSWERS = 2,
    /* The soak compares thousands of answers, so it takes one topic more than order/under-load. */
    PROVING_TOPICS = 3,
    /* Each cell starts this many bystanders at most, and there are dozens of cells. */
    MAX_BYSTANDERS = 40,
};

bool can_queue_behind_bystanders(const struct traits *traits)
{
    return traits->concurrency.is_limit && traits->concurrency.streams <= MAX_BYSTANDERS;
}

static bool stays(const struct record *record)
{
    return record->ask.purpose == PURPOSE_BYSTANDER || record->ask.purpose == PURPOSE_NEXT;
}

/* An answer before which something has been put runs into its cap, and so looks changed. */
static enum difference_kind displacement_of(const struct record *record)
{
    struct reference reference = reference_of(record->history, record->ask);
    enum difference_kind kind = reference_compare(&reference, record).kind;
    if (kind == DIFFERENCE_NONE || !reference.confirmed) {
        return DIFFERENCE_NONE;
    }
    char *start = text_copy_bytes(reference.text, strnlen(reference.text, RECOGNISABLE_BYTES));
    bool starts_late =
        !text_starts_with(record->answer, start) && strstr(record->answer, start) != NULL;
    free(start);
    return starts_late ? DIFFERENCE_EXTRA : kind;
}

bool has_displaced_text(const struct record *record)
{
    return stays(record) && difference_is_structural(displacement_of(record));
}

/* In a batch with no drop in it. */
static bool recurs_in_control(const struct record *record)
{
    bool recurs = false;
    FOR_EACH_RECORD (control, record->history) {
        recurs |=
            control->ask.purpose == PURPOSE_CONTROL && text_equal(control->answer, record->answer);
    }
    return recurs;
}

static void judge_harm(const struct history *history, struct judgement *judgement)
{
    int32_t displaced = 0;
    FOR_EACH_RECORD (record, history) {
        if (!stays(record) || record_met_full_cache(record)) {
            continue;
        }
        const char *who = record->ask.purpose == PURPOSE_NEXT ? "the next request" : "a bystander";
        if (record_symptom(record) != SYMPTOM_OWN) {
            verdict_fail_by_outcome(judgement, record, "%s %s, after %s", who,
                                    record_hung(record) ? "hung" : "failed", record->ask.label);
        } else if (record_difference(record).kind == DIFFERENCE_NONE) {
            continue;
        } else if (strstr(record_text(record), topic_marker(0)) != NULL ||
                   holds_token_of(record, 0)) {
            verdict_give(judgement, VERDICT_FAIL, SYMPTOM_WRONG_TEXT, record,
                         "%s got the text of a dropped request, after %s", who, record->ask.label);
            observe_difference(judgement, record);
        } else if (has_displaced_text(record) && !recurs_in_control(record)) {
            verdict_give(judgement, ++displaced >= PROVING_ANSWERS ? VERDICT_FAIL : VERDICT_WARN,
                         SYMPTOM_WRONG_TEXT, record, "%s %s, after %s", who,
                         difference_verb(displacement_of(record)), record->ask.label);
            observe_difference(judgement, record);
            judgement->suspects = true;
        }
    }
}

/* As far as a client can see. The moment of a plain request is only timed. */
static bool was_dropped_in(const struct record *record, enum phase phase)
{
    bool had_content = record->facts->content_chunks > 0;
    if (record->status->outcome != OUTCOME_CANCELLED || record->status->sent_ns == 0) {
        return false;
    }
    if (phase == PHASE_DECODE) {
        return record->ask.stream ? had_content && !record->history->traits->buffers
                                  : record->status->headers_ns == 0;
    }
    return phase == PHASE_END || !had_content;
}

static void judge_drops(const struct history *history, struct judgement *judgement,
                        enum phase phase)
{
    judge_harm(history, judgement);
    int32_t dropped = 0;
    bool has_witness = false;
    FOR_EACH_RECORD (record, history) {
        has_witness |= dropped > 0 && record_was_served(record);
        dropped += was_dropped_in(record, phase);
    }
    if (dropped == 0) {
        verdict_inconclusive(judgement, "no request could be dropped %s", phase_name(phase));
    } else if (!has_witness) {
        verdict_inconclusive(
            judgement, "no request was served after the drops, to show whether they did harm");
    } else if (phase == PHASE_QUEUED && !can_queue_behind_bystanders(history->traits)) {
        verdict_inconclusive(
            judgement,
            "no harm from %d drops just after sending, but the target could not be made to queue",
            dropped);
    }
    verdict_pass(judgement, "no harm from %d drops %s", dropped, phase_name(phase));
}

void judge_queued_drops(const struct history *history, struct judgement *judgement)
{
    judge_drops(history, judgement, PHASE_QUEUED);
}

void judge_prefill_drops(const struct history *history, struct judgement *judgement)
{
    judge_drops(history, judgement, PHASE_PREFILL);
}

void judge_decode_drops(const struct history *history, struct judgement *judgement)
{
    judge_drops(history, judgement, PHASE_DECODE);
}

void judge_final_drops(const struct history *history, struct judgement *judgement)
{
    judge_drops(history, judgement, PHASE_END);
}

bool soak_may_cite(const struct record *record)
{
    bool is_judged = record->ask.purpose == PURPOSE_SUBJECT || stays(record);
    return is_judged && (record_symptom(record) != SYMPTOM_OWN || has_displaced_text(record) ||
                         difference_is_structural(record_difference(record).kind));
}

void judge_soak(const struct history *history, struct judgement *judgement)
{
    judge_harm(history, judgement);
    struct comparison answers = comparison_of(history, PURPOSE_SUBJECT);
    struct mismatches broken[2] = {0}; /* plain and streamed */
    FOR_EACH_BATCH (first, history) {
        if (first->ask.purpose != PURPOSE_SUBJECT || first->ask.drop.moment != DROP_NEVER) {
            continue;
        }
        judge_batch_finished(judgement, first, "requests in a round of the soak");
        FOR_EACH_IN_BATCH (record, first) {
            judge_well_formed(judgement, record);
            if (difference_is_structural(record_difference(record).kind) &&
                reference_of(history, record->ask).confirmed) {
                mismatches_add(&broken[record->ask.stream], record);
            }
        }
    }
    if (broken[true].count > 0) {
        bool proven =
            broken[false].count == 0 && mismatched_topics(&broken[true]) >= PROVING_TOPICS;
        judge_mismatches(judgement, proven ? VERDICT_FAIL : VERDICT_WARN, &answers, &broken[true],
                         "answers that the soak kept");
    }
    int64_t served = history->forgotten_served + history_served(history, PURPOSE_SUBJECT);
    int64_t drops = history->forgotten_drops + history_dropped(history);
    if (served == 0 || drops == 0) {
        verdict_inconclusive(judgement, "no request was %s", served == 0 ? "served" : "dropped");
    }
    verdict_pass(judgement, "no harm from %s answers and %s drops", units_count(served).text,
                 units_count(drops).text);
}
