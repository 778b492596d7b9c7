#include "bench/plan/intervals.h"

#include "bench/plan/heap.h"

enum moment {
    FIRST_TOKEN,
    LAST_TOKEN,
    AFTER_FIRST_STEP,
    AFTER_LAST_STEP,
    MOMENTS,
};

static double time_of(const struct timing *timing, enum moment moment, double same_step_s)
{
    bool is_first = moment == FIRST_TOKEN || moment == AFTER_FIRST_STEP;
    return timing->start_s + timing->latency_s[is_first ? LATENCY_TTFT : LATENCY_E2E] +
           (moment >= AFTER_FIRST_STEP ? same_step_s : 0);
}

static void add_prompt(double *work, const struct timing *timing)
{
    double tokens = fdim(timing->input_tokens, timing->cached_tokens);
    work[COST_PROMPT]++;
    work[COST_PREFILL_TOKEN] += tokens;
    work[COST_PREFILL_PAIR] += tokens * (timing->cached_tokens + tokens / 2);
}

static void add_lone_starts(struct intervals *intervals, const struct observation *seen,
                            size_t count)
{
    double busy_until_s = 0;
    for (size_t i = 0; i < count; i++) {
        const struct timing *timing = &seen->timings[i];
        double next_s = i + 1 < seen->served.count ? timing[1].start_s : INFINITY;
        if (!timing->unjudged && timing->start_s >= busy_until_s &&
            next_s >= time_of(timing, FIRST_TOKEN, 0)) {
            double steps = seen->served.streams ? 1 : fmax(timing->output_tokens, 1);
            struct interval interval = {
                timing->latency_s[LATENCY_TTFT],
                {[COST_STEP] = steps, [COST_SEQUENCE] = steps - 1, [COST_DELAY] = 1}};
            add_prompt(interval.work, timing);
            interval.work[COST_DELAY_TOKEN] = interval.work[COST_PREFILL_TOKEN];
            *ARRAY_ADD(intervals) = interval;
        }
        busy_until_s = fmax(busy_until_s, time_of(timing, LAST_TOKEN, 0));
    }
}

/* `since` holds the totals at the first token. */
static void add_answer(struct intervals *intervals, const struct timing *timing,
                       const struct interval *since, const struct interval *totals)
{
    struct interval interval = {totals->length_s - since->length_s};
    if (timing->unjudged || isnan(timing->latency_s[LATENCY_TPOT]) || interval.length_s <= 0) {
        return;
    }
    for (int i = 0; i < COST_COUNT; i++) {
        interval.work[i] = totals->work[i] - since->work[i];
    }
    double steps = timing->output_tokens - 1;
    interval.work[COST_STEP] = steps;
    interval.work[COST_SEQUENCE] *= steps / interval.length_s;
    interval.work[COST_CONTEXT_TOKEN] *= steps / interval.length_s;
    *ARRAY_ADD(intervals) = interval;
}

void intervals_add(struct intervals *intervals, const struct observation *seen, size_t count,
                   double same_step_s)
{
    add_lone_starts(intervals, seen, count);
    struct heap moments = {0};
    for (size_t i = 0; i < seen->served.count * MOMENTS; i++) {
        heap_push(&moments, time_of(&seen->timings[i / MOMENTS], i % MOMENTS, same_step_s), i);
    }
    /* Of prompts so far; and of the sequences and their context, over time. */
    struct interval totals = {0};
    struct interval *at_first = MEMORY_NEW(struct interval, count);
    double sequences = 0;
    double context = 0;
    while (moments.count > 0) {
        double passed_s = heap_least(&moments) - totals.length_s;
        totals.length_s += passed_s;
        totals.work[COST_SEQUENCE] += sequences * passed_s;
        totals.work[COST_CONTEXT_TOKEN] += context * passed_s;
        size_t event = heap_pop(&moments);
        size_t index = event / MOMENTS;
        enum moment moment = event % MOMENTS;
        const struct timing *timing = &seen->timings[index];
        double change = (moment == FIRST_TOKEN) - (moment == LAST_TOKEN);
        sequences += change;
        context += change * (timing->input_tokens + timing->output_tokens / 2.0);
        if (moment == FIRST_TOKEN) {
            add_prompt(totals.work, timing);
        } else if (moment == AFTER_FIRST_STEP && index < count) {
            at_first[index] = totals;
        } else if (moment == AFTER_LAST_STEP && index < count) {
            add_answer(intervals, timing, &at_first[index], &totals);
        }
    }
    free(at_first);
    free(moments.items);
}
