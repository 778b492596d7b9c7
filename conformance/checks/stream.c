/* stream/: long streams to time, and answers with characters of several bytes. */
#include "conformance/checks/check.h"
#include "conformance/probes/references.h"

#define FLOWING_NS (700 * NS_PER_MS)
#define FLOWING_BUDGET_NS (10 * NS_PER_S)
#define CHARACTERS_NS (5 * NS_PER_S)

enum {
    MIN_FLOWING_TOKENS = 40,
    MAX_FLOWING_TOKENS = 160,
    ROUND = 20,
};

/* One at a time for as long as that shows buffering, since no pause of a batch can explain it. */
static void send_long_streams(struct check_context *check)
{
    struct ask ask = answer_of(
        check, tokens_in(check, FLOWING_NS, MIN_FLOWING_TOKENS, MAX_FLOWING_TOKENS), true);
    int32_t count = 1;
    for (int32_t sent = 0; check_repeats(check, sent, AMPLE_REQUESTS, FLOWING_BUDGET_NS);) {
        sent += count;
        if (!batch_shows_buffering(batch_run(check, ask, count))) {
            count = concurrency_affordable(check, ask, FLOWING_BUDGET_NS / 2, ROUND);
        }
    }
}

static void ask_for_characters(struct check_context *check, struct ask ask, int32_t count)
{
    struct batch batch = {check};
    ask.tokens *= 2;
    while (batch.count < count) {
        ask.topic = batch.count % 2 == 0 ? TOPIC_UNICODE : batch.count / 2 % TOPIC_COUNT;
        batch_add(&batch, ask);
    }
    wait_for_all(check);
}

static void send_wide_characters(struct check_context *check)
{
    struct ask ask = short_answer(check, 0, true);
    int32_t round = concurrency_affordable(check, ask, CHARACTERS_NS / 2, ROUND);
    const struct record *spoilt = NULL;
    for (int32_t sent = 0;
         spoilt == NULL && check_repeats(check, sent, AMPLE_REQUESTS, CHARACTERS_NS);
         sent += round) {
        ask_for_characters(check, ask, round);
        spoilt = find_spoilt_stream(check_history(check));
    }
    if (spoilt != NULL && reference_ask(check, spoilt->ask).text != NULL &&
        check_is_undecided(check)) {
        ask_for_characters(check, with_purpose(short_answer(check, 0, false), PURPOSE_CONTROL),
                           round);
    }
}

const struct check stream_checks[] = {
    {RULE_STREAM_INCREMENTAL, send_long_streams, judge_incremental, NEEDS_STREAMS},
    {RULE_STREAM_FRAMING, survey_streams, NULL, NEEDS_STREAMS},
    {RULE_STREAM_JSON, survey_streams, NULL, NEEDS_STREAMS},
    {RULE_STREAM_CHARACTERS, send_wide_characters, judge_characters, NEEDS_STREAMS},
    {RULE_STREAM_ENDING, survey_streams, NULL, NEEDS_STREAMS},
    {RULE_STREAM_NO_ERROR, survey_streams, NULL, NEEDS_STREAMS},
    {0},
};
