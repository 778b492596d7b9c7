#include "conformance/probes/slow_reader.h"

#include "conformance/probes/asks.h"
#include "conformance/probes/waiting.h"

#define ANSWER_NS (1200 * NS_PER_MS)
#define PAUSE_MARGIN_NS (300 * NS_PER_MS)
#define MAX_ANSWER_NS (3 * NS_PER_S)

enum {
    MIN_TOKENS = 16,
    /* Their events are about as much as a socket takes. */
    MIN_PRESSING_TOKENS = 256,
    PRESSING_TOKENS = 640,
    MAX_TOKENS = 30000,
    /* Less than five alternatives take, and more than two ids and times can differ by. */
    MIN_LOGPROB_BYTES = 60,
};

/* Logprobs make each event far longer, where the target sends them. */
static bool sends_logprobs(struct check_context *check)
{
    if (!target_takes(check_target(check), FEATURE_LOGPROBS)) {
        return false;
    }
    struct ask trial = {.purpose = PURPOSE_MEASUREMENT, .stream = true, .tokens = 2};
    const struct record *without = probe_run(check, trial);
    trial.extra = EXTRA_LOGPROBS;
    trial.first_use = true;
    const struct record *with = probe_run(check, trial);
    return record_is_ok(with) && with->facts->bytes > without->facts->bytes + MIN_LOGPROB_BYTES;
}

struct ask slow_reader_ask(struct check_context *check)
{
    bool has_logprobs = sends_logprobs(check);
    int32_t tokens = check_settings(check)->long_tokens;
    if (tokens == 0) {
        int32_t pressing = tokens_in(check, MAX_ANSWER_NS, 0, PRESSING_TOKENS);
        bool lengthen = !has_logprobs && pressing >= MIN_PRESSING_TOKENS;
        tokens = tokens_in(check, ANSWER_NS, lengthen ? pressing : MIN_TOKENS, MAX_TOKENS);
    }
    struct ask ask = answer_of(check, tokens, true);
    ask.extra = has_logprobs ? EXTRA_LOGPROBS : EXTRA_NONE;
    ask.small_window = true;
    return ask;
}

struct slow_reader slow_reader_start(struct check_context *check, struct ask ask)
{
    const struct record *record = NULL;
    do {
        ask.tokens = answer_of(check, ask.tokens, true).tokens;
        record = probe_start(check, ask);
        wait_for_content(record);
    } while (record->ended && lower_refused_cap(check, record));
    probe_pause(record, true);
    int64_t answer_ns = ask.tokens * check_traits(check)->token_ns;
    return (struct slow_reader){record, answer_ns,
                                clock_now_ns() + answer_ns + answer_ns / 4 + PAUSE_MARGIN_NS};
}

void slow_reader_finish(struct check_context *check, const struct slow_reader *reader)
{
    if (!reader->record->ended) {
        wait_for_time(check, reader->resume_ns - clock_now_ns());
        probe_pause(reader->record, false);
        wait_for_end(reader->record);
    }
}
