/* hang/: long requests that overflow the KV cache. */
#include "conformance/baseline.h"
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/units.h"

#include <math.h>
#include <string.h>

#define PROMPT_NS (3 * NS_PER_S)
#define WAVE_NS (10 * NS_PER_S)
#define GROWING_NS (1500 * NS_PER_MS)
#define GAUGE_PERIOD_NS (200 * NS_PER_MS)
#define UNCAPPED_NS (5 * NS_PER_S)
#define FULL_CACHE 0.9

enum {
    LONG_PROMPT_WORDS = 2100,
    LEAST_PROMPT_WORDS = 32,
    LONG_PROMPTS = 16,
    GROWING_STREAMS = 32,
    MOST_WAVES = 3,
    PROMPT_SIZES = 4,
    BRIEF_TOKENS = 8,
};

struct pressure {
    bool shown;
    double peak_usage;
    int64_t most_tokens; /* asked for at one time */
};

static bool ran_out_of_memory(const struct probe *probe)
{
    return strcasestr(probe->status->cause, "out of memory") != NULL ||
           strstr(probe->status->cause, "OutOfMemory") != NULL;
}

/* A server may end requests with a readable error when its cache is full, as llama.cpp does. */
static void judge_pressed(struct check_context *check, struct pressure *pressure,
                          const struct probe *probe)
{
    const struct call_status *status = probe->status;
    /* A limit on requests or on their rate refuses them with the cache far from full. */
    pressure->shown |= status->outcome == OUTCOME_REJECTED &&
                       (strcasestr(status->cause, "cache") != NULL || ran_out_of_memory(probe));
    if (probe_finished(probe) || probe_was_refused(probe) || excuse_broken_stream(check, probe)) {
        return;
    }
    pressure->shown = true;
    bool readable = status->outcome == OUTCOME_STREAM_ERROR ||
                    (status->outcome == OUTCOME_HTTP_ERROR && buffer_text(&status->body)[0] == '{');
    if (status->outcome == OUTCOME_HANG) {
        check_fail(check, probe,
                   probe->had_company ? "a request hung among long ones that press on the cache"
                                      : "a long request hung");
    } else if (ran_out_of_memory(probe)) {
        check_fail(check, probe, "long requests ran the server out of memory");
    } else if (readable) {
        check_warn(check, probe, "a long request was ended with an error instead of waiting");
    } else {
        check_fail(check, probe, "a long request was cut off with no readable error");
    }
}

/* Long, but affordable, and short enough to be served alone. */
static int32_t long_prompt_words(struct check_context *check, struct pressure *pressure)
{
    const struct run *run = check->run;
    int32_t words = MIN(baseline_prompt_words(check, PROMPT_NS), LONG_PROMPT_WORDS);
    words = MAX(words, run->settings->long_tokens);
    if (run->target->max_context > 0) {
        words = MIN(words, run->target->max_context / 5 * 3);
    }
    for (; words > LEAST_PROMPT_WORDS; words /= 2) {
        struct ask ask = {.stream = true, .tokens = 1, .filler_words = words, .special = true};
        const struct probe *probe = probe_run(check, ask);
        if (!probe_was_refused(probe)) {
            judge_pressed(check, pressure, probe);
            break;
        }
    }
    return MAX(words, LEAST_PROMPT_WORDS);
}

/* Adds a small request, which must get in too, and waits. */
static void endure(struct check_context *check, struct pressure *pressure, struct batch *batch)
{
    struct ask latecomer = tiny_answer(true);
    latecomer.special = true;
    batch_add(batch, latecomer);
    int64_t tokens = 0;
    for (size_t index = 0; index < batch->count; index++) {
        const struct probe *probe = batch_at(batch, index);
        while (!probe->ended) {
            struct gauges gauges;
            if (load_read_gauges(check->run, &gauges)) {
                pressure->peak_usage = fmax(pressure->peak_usage, gauges.kv_usage);
            }
            wait_for_end_within(probe, GAUGE_PERIOD_NS);
        }
        tokens += probe_is_ok(probe) ? probe->ask.filler_words + probe_tokens(probe) : 0;
    }
    for (size_t index = 0; index < batch->count; index++) {
        judge_pressed(check, pressure, batch_at(batch, index));
    }
    pressure->most_tokens = MAX(pressure->most_tokens, tokens);
    pressure->shown |= pressure->peak_usage >= FULL_CACHE;
}

/* Prompts of mixed sizes pack the cache, so that it runs out as the answers grow. */
static void press_with_answers(struct check_context *check, struct pressure *pressure,
                               int32_t words)
{
    const struct run *run = check->run;
    const struct width *width = load_width(check);
    bool raised = run->settings->long_tokens > 0;
    struct ask ask = raised ? answer_of(check, run->settings->long_tokens, true)
                            : long_answer(check, GROWING_NS, true);
    if (run->target->max_context > 0) {
        ask.tokens = MIN(ask.tokens, run->target->max_context / 2);
    }
    ask.special = true;
    int32_t count = MIN(width->streams + 2, raised ? run->settings->max_streams : GROWING_STREAMS);
    struct batch batch = batch_begin(check);
    for (int32_t index = 0; index < load_allowed(check, count); index++) {
        ask.filler_words = words / 2 >> index % PROMPT_SIZES;
        batch_add(&batch, ask);
    }
    endure(check, pressure, &batch);
}

static void full_cache_is_survived(struct check_context *check)
{
    struct pressure pressure = {.peak_usage = NAN};
    int32_t words = long_prompt_words(check, &pressure);
    struct ask ask = {.tokens = BRIEF_TOKENS, .filler_words = words, .special = true};
    struct batch batch = batch_begin(check);
    int32_t count = load_affordable(check, ask, WAVE_NS, LONG_PROMPTS);
    for (int32_t index = 0; index < count && check_goes_on(check); index++) {
        ask.stream = index % 2 == 0;
        batch_add(&batch, ask);
    }
    endure(check, &pressure, &batch);
    /* A wave that was sent slowly may not have piled up, so a quick target gets more of them. */
    for (int32_t wave = 0; (check->run->has & NEEDS_TEXT) &&
                           (wave == 0 || (!pressure.shown && load_is_parallel(check->run))) &&
                           check_repeats(check, wave, MOST_WAVES, WAVE_NS);
         wave++) {
        press_with_answers(check, &pressure, words);
    }
    if (!pressure.shown) {
        check_unsure(
            check,
            "%s tokens in one wave were served, with no sign of a full cache; --long-tokens "
            "asks for more",
            units_count(pressure.most_tokens).text);
    }
    check_pass(check, "with the cache full, every request finished or was refused");
}

/* The answer may run to the end of the context, so it is dropped after a while. */
static void uncapped_answer_ends(struct check_context *check)
{
    struct pressure pressure = {.peak_usage = NAN};
    struct ask ask = {.stream = true,
                      .filler_words = long_prompt_words(check, &pressure),
                      .members = "{\"early_stopping\":false}",
                      .special = true};
    struct batch batch = batch_start(check, ask, 1);
    wait_for_content(&batch);
    if (probe_was_refused(batch_at(&batch, 0))) {
        ask.members = NULL;
        batch = batch_start(check, ask, 1);
        wait_for_content(&batch);
    }
    struct probe *probe = batch_at(&batch, 0);
    int64_t until_ns = clock_now_ns() + UNCAPPED_NS;
    while (!probe->ended && probe->facts->last_progress_ns < until_ns) {
        wait_for_end_within(probe, GAUGE_PERIOD_NS);
    }
    probe_drop(probe, DROP_WITH_CLOSE);
    wait_for_end(probe);
    judge_pressed(check, &pressure, probe);
    if (probe_was_refused(probe)) {
        check_skip(check, "the target refuses such a request: %s", probe->status->cause);
    } else if (probe->facts->content_chunks == 0) {
        check_unsure(check, "no answer began: %s", probe_story(probe).text);
    }
    if (probe->dropped_ns == 0) {
        expect_target_alive(check);
    }
    check_pass(check, "it %s after %d tokens",
               probe->facts->finished ? "ended" : "was still advancing", probe_tokens(probe));
}

const struct check pressure_checks[] = {
    {.id = "hang/kv-pressure",
     .expected = "long requests that overflow the KV cache finish or are refused",
     .usually = "batches are sized in requests and not in tokens, or nothing is ever preempted",
     .fails_on = "kv-deadlock,long-batch-oom",
     .needs = NEEDS_CONCURRENCY,
     .perform = full_cache_is_survived},
    {0},
};

const struct check uncapped_checks[] = {
    {.id = "hang/uncapped",
     .expected = "a long request with no token cap and an unknown member keeps advancing",
     .usually =
         "the answer outgrew the KV cache, and the scheduler waits for room that never comes",
     .fails_on = "stall-mid-stream",
     .needs = NEEDS_OPENAI | NEEDS_STREAMS,
     .perform = uncapped_answer_ends},
    {0},
};
