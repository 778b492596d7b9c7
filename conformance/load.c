#include "conformance/load.h"

#include "conformance/expect.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#include <math.h>

#define OVERLAP_NS (400 * NS_PER_MS)
#define WIDTH_STEP_NS (4 * NS_PER_S)
#define SURVEY_NS (15 * NS_PER_S)
#define SURVEY_ROUND_NS (5 * NS_PER_S)

enum {
    OVERLAP_FIRST_TOKENS = 4,
    MOST_DOUBLINGS = 3,
    LEAST_PARALLEL_GAIN = 6,
    /* Where no streams show a batch, speed must. One slot gains a little too, as the trips of
     * queued requests overlap. */
    LEAST_BATCH_GAIN = 3,
    SURVEY_ROUND = 16,
};

/* Each is a little above a number of slots that servers often have. */
static const int32_t width_steps[] = {3, 10, 36, 72, 136, 264, 520, 1032};

int32_t load_allowed(const struct check_context *check, int32_t wanted)
{
    const struct run *run = check->run;
    return run->has & NEEDS_CONCURRENCY ? MIN(wanted, run->settings->max_streams) : 1;
}

int32_t load_affordable(struct check_context *check, struct ask ask, int64_t duration_ns,
                        int32_t most)
{
    const struct baseline *baseline = &check->run->baseline;
    int64_t each_ns = baseline->first_token_ns + ask.tokens * baseline->token_ns +
                      ask.filler_words * baseline->prompt_word_ns;
    int64_t count = wait_budget_ns(check->run, duration_ns) / MAX(each_ns, 1);
    if (count < most && ask.filler_words == 0) {
        double gain = load_width(check)->gain;
        count = (int64_t)(gain * (double)wait_budget_ns(check->run, duration_ns) / (double)each_ns);
    }
    return load_allowed(check, (int32_t)MIN(MAX(count, 2), most));
}

/* The last quarter is left out, so that a stream that takes over a slot never seems to overlap the
 * one that had it. */
static bool was_advancing(const struct probe *probe, int64_t time_ns)
{
    int64_t first_ns = probe->facts->first_content_ns;
    int64_t span_ns = probe->facts->last_content_ns - first_ns;
    return first_ns != 0 && time_ns >= first_ns && time_ns < first_ns + span_ns - span_ns / 4;
}

struct width load_overlap(const struct batch *batch)
{
    struct width width = {0};
    for (size_t index = 0; index < batch->count; index++) {
        int64_t time_ns = batch_at(batch, index)->facts->first_content_ns;
        int64_t fill_ns = time_ns - batch_at(batch, 0)->status->started_ns;
        int32_t streams = 0;
        for (size_t other = 0; other < batch->count; other++) {
            streams += was_advancing(batch_at(batch, other), time_ns);
        }
        if (streams > width.streams || (streams == width.streams && fill_ns < width.fill_ns)) {
            width = (struct width){.streams = streams, .fill_ns = fill_ns};
        }
    }
    return width;
}

double load_gain(const struct batch *batch, int64_t duration_ns)
{
    const struct baseline *baseline = &batch->run->baseline;
    int64_t serial_ns = 0;
    for (size_t index = 0; index < batch->count; index++) {
        const struct probe *probe = batch_at(batch, index);
        if (probe_is_ok(probe)) {
            int32_t tokens = MIN(probe_tokens(probe), probe->ask.tokens);
            serial_ns += baseline->first_token_ns + MAX(tokens - 1, 0) * baseline->token_ns;
        }
    }
    return (double)serial_ns / (double)duration_ns;
}

struct ask overlapping_answer(const struct check_context *check)
{
    const struct run *run = check->run;
    int64_t duration_ns = MAX(OVERLAP_FIRST_TOKENS * run->baseline.first_token_ns, OVERLAP_NS);
    return long_answer(check, duration_ns << run->overlap_doublings, true);
}

/* Whether it was refused for load, or waited for a good part of what a stream lasts. */
static bool was_kept_waiting(const struct probe *probe)
{
    const struct reply_facts *facts = probe->facts;
    int64_t waited_ns =
        facts->first_content_ns - probe->status->started_ns - probe->run->baseline.first_token_ns;
    return probe->status->outcome == OUTCOME_REJECTED ||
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
    struct width *width = &check->run->width;
    struct ask ask = overlapping_answer(check);
    ask.special = true;
    int64_t began_ns = clock_now_ns();
    struct batch batch = batch_start(check, ask, count);
    wait_for_all(check);
    int64_t duration_ns = clock_now_ns() - began_ns;
    int32_t sound = 0;
    int32_t waited = 0;
    for (size_t index = 0; index < batch.count; index++) {
        sound += probe_finished(batch_at(&batch, index));
        waited += was_kept_waiting(batch_at(&batch, index));
    }
    struct width seen = load_overlap(&batch);
    /* A few streams that start late are no limit; a quarter of them are. */
    bool fell_short = seen.streams < sound - sound / 4;
    width->is_limit = fell_short && seen.streams > 0 && 4 * waited >= 3 * (sound - seen.streams);
    width->gain = fmax(load_gain(&batch, duration_ns), width->gain);
    if (seen.streams >= width->streams) {
        width->streams = seen.streams;
        width->fill_ns = seen.fill_ns;
    }
    if (width->is_limit || seen.streams == 0 || duration_ns > WIDTH_STEP_NS || check->saw_hang) {
        return OFFER_FINAL;
    }
    return fell_short ? OFFER_SPREAD_OUT : OFFER_TAKEN;
}

const struct width *load_width(struct check_context *check)
{
    struct run *run = check->run;
    if (run->width.streams > 0) {
        return &run->width;
    }
    run->width = (struct width){.streams = 1, .gain = 1};
    int64_t began_ns = clock_now_ns();
    bool goes_on = (run->has & NEEDS_STREAMS) && !run->baseline.buffers;
    for (size_t step = 0; goes_on && step < COUNT_OF(width_steps);) {
        int32_t count = load_allowed(check, width_steps[step]);
        enum offer offer = offer_streams(check, count);
        if (offer == OFFER_SPREAD_OUT && run->overlap_doublings < MOST_DOUBLINGS) {
            run->overlap_doublings++;
        } else {
            goes_on = offer == OFFER_TAKEN && count == width_steps[step++];
        }
    }
    check->measuring_ns = clock_now_ns() - began_ns;
    return &run->width;
}

bool load_is_parallel(const struct run *run)
{
    return run->width.gain > LEAST_PARALLEL_GAIN;
}

int32_t load_expect_batch(struct check_context *check, int32_t served, double gain)
{
    const struct width *width = load_width(check);
    bool by_gain = width->streams == 1 && !width->is_limit && gain >= LEAST_BATCH_GAIN;
    int32_t running = MIN(served, by_gain ? (int32_t)gain : width->streams);
    if (width->is_limit && width->streams == 1) {
        check_skip(check, "the target runs one request at a time, so there is no batch");
    } else if (running < 2) {
        check_unsure(check, "no two requests were seen to run at the same time");
    }
    return running;
}

bool load_read_gauges(struct run *run, struct gauges *gauges)
{
    if (run->lacks_gauges || run->stopped != NULL) {
        return false;
    }
    char *url = gauges_url(run->target);
    struct call *call = wait_for_page(run, url);
    bool found = call_status(call)->outcome == OUTCOME_OK &&
                 gauges_parse(buffer_text(&call_status(call)->body), gauges);
    run->lacks_gauges = !found && call_status(call)->outcome != OUTCOME_HANG;
    call_destroy(call);
    free(url);
    return found;
}

double load_gauged(struct run *run)
{
    struct gauges gauges;
    if (!load_read_gauges(run, &gauges)) {
        return NAN;
    }
    return gauges.running + (isnan(gauges.waiting) ? 0 : gauges.waiting);
}

static void survey(struct check_context *check, bool stream)
{
    struct run *run = check->run;
    if (run->surveyed[stream] || !(run->has & (stream ? NEEDS_STREAMS : NEEDS_PLAIN))) {
        return;
    }
    run->surveyed[stream] = true;
    int32_t sent = 0;
    int64_t budget_ns = clock_now_ns() - check->started_ns + SURVEY_NS;
    while (sent < 2 * AMPLE_REQUESTS && run->sampled[stream] < AMPLE_REQUESTS &&
           check_repeats(check, sent, INT32_MAX, budget_ns)) {
        struct batch batch = batch_begin(check);
        int32_t count =
            load_affordable(check, short_answer(check, 0, stream), SURVEY_ROUND_NS, SURVEY_ROUND);
        for (int32_t index = 0; index < count; index++) {
            batch_add(&batch, short_answer(check, sent++, stream));
        }
        wait_for_all(check);
        probes_watch(check);
    }
    run->surveyed[stream] = check->entry.verdict != VERDICT_FAIL || check->saw_hang;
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
