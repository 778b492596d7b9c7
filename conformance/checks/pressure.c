/* hang/ and overload/: more than the KV cache or the queue can hold. */
#include "conformance/checks/check.h"
#include "conformance/probes/baseline.h"
#include "conformance/probes/gauges.h"

#define PROMPT_NS (3 * NS_PER_S)
#define WAVE_NS (10 * NS_PER_S)
#define GROWING_NS (1500 * NS_PER_MS)
#define GAUGE_PERIOD_NS (200 * NS_PER_MS)
#define UNCAPPED_NS (5 * NS_PER_S)
#define BURSTS_NS (6 * NS_PER_S)
#define BURST_ANSWER_NS (300 * NS_PER_MS)
/* A connection that overflows a listen queue is retried after 1, 2, 4, 8 and 16 s. */
#define RETRANSMISSION_NS (8 * NS_PER_S)

enum {
    LONG_PROMPT_WORDS = 2100, /* just over the 2,048 of a field report */
    MIN_PROMPT_WORDS = 32,
    LONG_PROMPTS = 16,
    GROWING_STREAMS = 32,
    MAX_WAVES = 3,
    PROMPT_SIZES = 4,
    BRIEF_TOKENS = 8,

    /* Each is a little above a size that queues often have. */
    FIRST_BURST = 40,
    MIN_SECOND_BURST = 72,
    MIN_BURST_TOKENS = 2,
    MAX_BURST_TOKENS = 100,
};

/* Long, but affordable, and short enough to be served alone. */
static int32_t long_prompt_words(struct check_context *check)
{
    int32_t words = MIN(baseline_prompt_words(check, PROMPT_NS), LONG_PROMPT_WORDS);
    words = MAX(words, check_settings(check)->long_tokens);
    if (check_target(check)->max_context > 0) {
        words = MIN(words, check_target(check)->max_context / 5 * 3);
    }
    while (words > MIN_PROMPT_WORDS &&
           record_was_refused(probe_run(
               check, (struct ask){.stream = true, .tokens = 1, .filler_words = words}))) {
        words /= 2;
    }
    return MAX(words, MIN_PROMPT_WORDS);
}

/* Adds a small request, which must get in too, and reads the gauges until all have ended. */
static void finish_wave(struct batch *batch)
{
    batch_add(batch, tiny_answer(true));
    FOR_EACH_IN_BATCH (record, batch->first) {
        while (!record->ended) {
            gauges_read(batch->check);
            wait_for_end_within(record, GAUGE_PERIOD_NS);
        }
    }
}

/* Prompts of mixed sizes pack the cache, so that it runs out as the answers grow. */
static void send_growing_answers(struct check_context *check, int32_t words)
{
    const struct check_settings *settings = check_settings(check);
    int32_t streams = concurrency_measure(check)->streams;
    bool raised = settings->long_tokens > 0;
    struct ask ask = raised ? answer_of(check, settings->long_tokens, true)
                            : long_answer(check, GROWING_NS, true);
    if (check_target(check)->max_context > 0) {
        ask.tokens = MIN(ask.tokens, check_target(check)->max_context / 2);
    }
    int32_t count = MIN(streams + 2, raised ? settings->max_streams : GROWING_STREAMS);
    struct batch batch = {check};
    while (batch.count < concurrency_allowed(check, count)) {
        ask.filler_words = words / 2 >> batch.count % PROMPT_SIZES;
        batch_add(&batch, ask);
    }
    finish_wave(&batch);
}

static void fill_the_cache(struct check_context *check)
{
    struct ask ask = {.tokens = BRIEF_TOKENS, .filler_words = long_prompt_words(check)};
    int32_t count = concurrency_affordable(check, ask, WAVE_NS, LONG_PROMPTS);
    struct batch batch = {check};
    while (batch.count < count && check_goes_on(check)) {
        ask.stream = batch.count % 2 == 0;
        batch_add(&batch, ask);
    }
    finish_wave(&batch);
    /* A wave that was sent slowly may not have piled up, so a quick target gets more of them. */
    for (int32_t wave = 0;
         check_target(check)->dialect->generates &&
         (wave == 0 || (!shows_kv_pressure(check_history(check)) && concurrency_is_high(check))) &&
         check_repeats(check, wave, MAX_WAVES, WAVE_NS);
         wave++) {
        send_growing_answers(check, ask.filler_words);
    }
}

/* The answer may run to the end of the context, so it is dropped after a while. */
static void send_without_cap(struct check_context *check)
{
    struct ask ask = {
        .stream = true, .filler_words = long_prompt_words(check), .extra = EXTRA_UNKNOWN_MEMBER};
    const struct record *record = probe_start(check, ask);
    wait_for_content(record);
    if (record_was_refused(record)) {
        ask.extra = EXTRA_NONE;
        record = probe_start(check, ask);
        wait_for_content(record);
    }
    int64_t until_ns = clock_now_ns() + UNCAPPED_NS;
    while (!record->ended && record->facts->last_progress_ns < until_ns) {
        wait_for_end_within(record, GAUGE_PERIOD_NS);
    }
    probe_drop(record, DROP_WITH_CLOSE);
    wait_for_end(record);
    if (record->dropped_ns == 0) {
        check_liveness(check);
    }
}

static const struct record *send_burst(struct check_context *check, int64_t count)
{
    struct ask ask = answer_of(check, MAX_BURST_TOKENS, true);
    ask.tokens = tokens_in(check, BURST_ANSWER_NS, MIN_BURST_TOKENS, ask.tokens);
    /* They pile up in a queue, or else by outlasting the time that it takes to send them. */
    if (!check_traits(check)->concurrency.is_limit && concurrency_is_high(check)) {
        ask = answer_of(check, overlapping_answer(check).tokens * 3 / 2, true);
    }
    ask.label = "requests in a burst";
    ask.allowance_ns = RETRANSMISSION_NS;
    struct batch batch = {check};
    while (batch.count < concurrency_allowed(check, (int32_t)MIN(count, INT32_MAX))) {
        ask.stream = batch.count % 4 != 3;
        batch_add(&batch, ask);
    }
    wait_for_all(check);
    return batch.first;
}

static void send_bursts(struct check_context *check)
{
    concurrency_measure(check);
    bool is_slow = wait_is_slow(check);
    int32_t modest = is_slow ? FIRST_BURST / 2 : FIRST_BURST;
    const struct record *first =
        send_burst(check, concurrency_is_high(check) ? 2 * MIN_SECOND_BURST : modest);
    if (check_repeats(check, 1, 2, BURSTS_NS)) {
        int64_t affordable = batch_size(first) * BURSTS_NS / 2 / batch_duration_ns(first);
        send_burst(check, MAX(MAX(affordable, batch_size(first)), is_slow ? 0 : MIN_SECOND_BURST));
    }
    check_liveness(check);
}

const struct check pressure_checks[] = {
    {RULE_HANG_KV_PRESSURE, fill_the_cache, judge_kv_pressure, NEEDS_PAIRS},
    {RULE_HANG_UNCAPPED, send_without_cap, judge_uncapped, NEEDS_OPTIONAL_CAP | NEEDS_STREAMS,
     .is_serial = true},
    {RULE_OVERLOAD_BURST, send_bursts, judge_burst, NEEDS_PAIRS},
    {0},
};
