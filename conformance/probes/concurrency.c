#include "conformance/probes/concurrency.h"

#include "conformance/probes/asks.h"
#include "conformance/probes/context.h"
#include "conformance/probes/waiting.h"

#include <math.h>

#define BRIEF_ANSWER_NS (250 * NS_PER_MS)
#define OVERLAP_NS (400 * NS_PER_MS)
#define MAX_STEP_NS (4 * NS_PER_S)
#define SURVEY_NS (10 * NS_PER_S)
#define SURVEY_ROUND_NS (5 * NS_PER_S)

enum {
    MIN_BRIEF_TOKENS = 2,
    MAX_BRIEF_TOKENS = 24,
    OVERLAP_FIRST_TOKENS = 4,
    MAX_DOUBLINGS = 3,
    MIN_HIGH_GAIN = 6,
    SURVEY_ROUND = 16,
};

/* Each is a little above a number of slots that servers often have. */
static const int32_t steps[] = {3, 10, 36, 72, 136, 264, 520, 1032};

int32_t concurrency_allowed(struct check_context *check, int32_t wanted)
{
    int32_t count = check->traits.pairs.works ? MIN(wanted, check->settings->max_streams) : 1;
    check->lacked_files |= count > check->settings->max_streams_by_files;
    return MIN(count, check->settings->max_streams_by_files);
}

const struct record *concurrency_send_brief(struct check_context *check, int32_t count,
                                            int32_t streams)
{
    struct batch batch = {check};
    while (batch.count < concurrency_allowed(check, count)) {
        struct ask ask = short_answer(check, batch.count, batch.count % 4 < streams);
        ask.label = streams == 4 ? "simultaneous streams" : "simultaneous requests";
        ask.tokens = tokens_in(check, BRIEF_ANSWER_NS, MIN_BRIEF_TOKENS, MAX_BRIEF_TOKENS);
        batch_add(&batch, ask);
    }
    wait_for_all(check);
    return batch.first;
}

/* Streams that break off are no reason to send fewer. */
static enum symptom try_pair(struct check_context *check, int32_t streams)
{
    const struct record *first = concurrency_send_brief(check, 2, streams);
    FOR_EACH_IN_BATCH (record, first) {
        enum symptom symptom = record_symptom(record);
        if (symptom == SYMPTOM_HANG || symptom == SYMPTOM_FAILED) {
            return symptom;
        }
    }
    return SYMPTOM_OWN;
}

void concurrency_try_pairs(struct check_context *check)
{
    enum symptom symptom = try_pair(check, 4);
    if (symptom == SYMPTOM_OWN && check_goes_on(check)) {
        symptom = try_pair(check, 0);
    }
    if (symptom == SYMPTOM_FAILED) {
        symptom = try_pair(check, 1); /* it may have been chance */
    }
    check->traits.pairs = (struct ability){symptom == SYMPTOM_OWN, symptom};
}

int32_t concurrency_affordable(struct check_context *check, struct ask ask, int64_t duration_ns,
                               int32_t most)
{
    const struct traits *traits = &check->traits;
    int64_t each_ns = MAX(traits->first_token_ns + ask.tokens * traits->token_ns +
                              ask.filler_words * traits->prompt_word_ns,
                          1);
    int64_t count = wait_budget_ns(check, duration_ns) / each_ns;
    if (count < most && ask.filler_words == 0) {
        double gain = concurrency_measure(check)->gain;
        count = (int64_t)(gain * (double)wait_budget_ns(check, duration_ns) / (double)each_ns);
    }
    return concurrency_allowed(check, (int32_t)MIN(MAX(count, 2), most));
}

struct ask overlapping_answer(const struct check_context *check)
{
    int64_t duration_ns = MAX(OVERLAP_FIRST_TOKENS * check->traits.first_token_ns, OVERLAP_NS);
    return long_answer(check, duration_ns << check->traits.concurrency.doublings, true);
}

/* Whether it was rejected, or waited for a third of what a stream lasts, which a slow connection
 * does not explain. */
static bool was_kept_waiting(const struct record *record)
{
    const struct reply_facts *facts = record->facts;
    int64_t waited_ns = facts->first_content_ns - record->status->started_ns -
                        record->history->traits->first_token_ns;
    return record_was_rejected(record) ||
           (facts->first_content_ns != 0 &&
            3 * waited_ns > facts->last_content_ns - facts->first_content_ns);
}

enum offer {
    OFFER_TAKEN,
    OFFER_SPREAD_OUT, /* few overlapped, but only because the last were sent too late */
    OFFER_FINAL,
};

static enum offer offer_streams(struct check_context *check, int32_t count)
{
    struct concurrency *concurrency = &check->traits.concurrency;
    const struct record *first =
        batch_run(check, with_purpose(overlapping_answer(check), PURPOSE_MEASUREMENT), count);
    struct concurrency seen = batch_overlap(first);
    int32_t sound = 0;
    int32_t waited = 0;
    FOR_EACH_IN_BATCH (record, first) {
        sound += record_finished(record);
        waited += was_kept_waiting(record);
        concurrency->had_failures |= !record_finished(record) && record->facts->content_chunks > 0;
    }
    /* A few streams that start late are no limit. A quarter of them are, if most of those waited.
     */
    bool fell_short = seen.streams < sound - sound / 4;
    concurrency->is_limit =
        fell_short && seen.streams > 0 && 4 * waited >= 3 * (sound - seen.streams);
    concurrency->gain = fmax(batch_gain(first), concurrency->gain);
    if (seen.streams >= concurrency->streams) {
        concurrency->streams = seen.streams;
        concurrency->fill_ns = seen.fill_ns;
    }
    if (concurrency->is_limit || seen.streams == 0 || batch_duration_ns(first) > MAX_STEP_NS ||
        !check_goes_on(check)) {
        return OFFER_FINAL;
    }
    return fell_short ? OFFER_SPREAD_OUT : OFFER_TAKEN;
}

/* A rate limit rejects streams too, but goes on doing so once the others have ended. */
static void note_how_it_sheds(struct check_context *check)
{
    const struct record *rejected = check->attempt.history.last;
    if (rejected == NULL || !record_was_rejected(rejected) || !check_goes_on(check)) {
        return;
    }
    const struct record *alone = probe_start(check, rejected->ask);
    wait_for_end(alone);
    if (record_was_served(alone)) {
        error_format(&check->traits.concurrency.full, "%s", rejected->status->cause);
    }
}

const struct concurrency *concurrency_measure(struct check_context *check)
{
    struct concurrency *concurrency = &check->traits.concurrency;
    if (concurrency->streams > 0) {
        return concurrency;
    }
    *concurrency = (struct concurrency){.streams = 1, .gain = 1};
    int64_t began_ns = clock_now_ns();
    bool goes_on = check->traits.streams.works && !check->traits.buffers;
    for (size_t step = 0; goes_on && step < COUNT_OF(steps);) {
        int32_t count = concurrency_allowed(check, steps[step]);
        enum offer offer = offer_streams(check, count);
        if (offer == OFFER_SPREAD_OUT && concurrency->doublings < MAX_DOUBLINGS) {
            concurrency->doublings++;
        } else {
            goes_on = offer == OFFER_TAKEN && count == steps[step++];
        }
    }
    if (concurrency->is_limit) {
        note_how_it_sheds(check);
    }
    check->attempt.measuring_ns += clock_now_ns() - began_ns;
    return concurrency;
}

bool concurrency_is_high(const struct check_context *check)
{
    return check->traits.concurrency.gain > MIN_HIGH_GAIN;
}

static void survey(struct check_context *check, bool stream)
{
    if (check->surveyed[stream] || !(stream ? check->traits.streams : check->traits.plain).works) {
        return;
    }
    int64_t budget_ns = check_elapsed_ns(check) + SURVEY_NS;
    int32_t served = 0;
    for (int32_t sent = 0;
         served < AMPLE_REQUESTS && check_repeats(check, sent, 2 * AMPLE_REQUESTS, budget_ns);) {
        int32_t count = concurrency_affordable(check, short_answer(check, 0, stream),
                                               SURVEY_ROUND_NS, SURVEY_ROUND);
        struct batch batch = {check};
        while (batch.count < count) {
            batch_add(&batch, short_answer(check, sent++, stream));
        }
        wait_for_all(check);
        FOR_EACH_IN_BATCH (record, batch.first) {
            served += record->status->http_status / 100 == 2;
        }
    }
    check->surveyed[stream] = served > 0 && check_is_undecided(check);
}

void survey_streams(struct check_context *check)
{
    survey(check, true);
}

void survey_replies(struct check_context *check)
{
    survey(check, true);
    survey(check, false);
}
