/* hang/: requests alone, together, in a row, after bad ones, and beside a slow reader. */
#include "conformance/checks/check.h"
#include "conformance/probes/slow_reader.h"

#define CONCURRENT_NS (6 * NS_PER_S)
#define SEQUENTIAL_NS (25 * NS_PER_S)
#define REFUSALS_NS (4 * NS_PER_S)
#define BUSY_NS (2 * NS_PER_S) /* well over the timeout of a health probe */
#define UNDER_WAY_NS (100 * NS_PER_MS)
#define RESUME_GAP_NS (10 * NS_PER_MS)
#define FAILED_PAUSE_NS (250 * NS_PER_MS)

enum {
    IN_A_ROW = 100,
    REFUSAL_ROUNDS = 16,
    SPARED_SLOTS = 2,
};

static void send_lone_stream(struct check_context *check)
{
    probe_run(check, short_answer(check, 0, true));
}

static void send_lone_plain_request(struct check_context *check)
{
    probe_run(check, short_answer(check, 0, false));
}

/* Pairs have been tried already, under this rule. */
static void send_together(struct check_context *check)
{
    concurrency_send_brief(check, MAX_ORDINARY_COMPANY / 4, 2);
    for (int32_t sent = 0; check_repeats(check, sent, 2 * AMPLE_REQUESTS, CONCURRENT_NS);
         sent += MAX_ORDINARY_COMPANY) {
        concurrency_send_brief(check, MAX_ORDINARY_COMPANY, 2);
    }
}

static void send_in_a_row(struct check_context *check)
{
    for (int32_t sent = 0; check_repeats(check, sent, IN_A_ROW, SEQUENTIAL_NS); sent++) {
        struct ask ask = tiny_answer(sent % 2 == 0);
        ask.topic = sent % TOPIC_COUNT;
        probe_run(check, ask);
    }
}

/* The first round asks for life after each, to name the one that does harm. */
static void send_bad_requests(struct check_context *check)
{
    for (int32_t round = 0; check_repeats(check, round, REFUSAL_ROUNDS, REFUSALS_NS); round++) {
        for (enum flaw flaw = FLAW_NONE + 1; flaw < FLAW_COUNT && check_goes_on(check); flaw++) {
            probe_run(check, bad_request(flaw, round % 2 == 0));
            if (round == 0 || flaw == FLAW_COUNT - 1) {
                check_liveness(check);
            }
        }
    }
    struct ask oversize = check_goes_on(check) ? oversize_request(check, true) : (struct ask){0};
    if (oversize.filler_words > 0) {
        probe_run(check, oversize);
        check_liveness(check);
    }
}

static bool is_healthy(struct check_context *check)
{
    struct health_answer answer = {.asked_ns = clock_now_ns()};
    answer.status = wait_for_health(check);
    answer.wait_ns = clock_now_ns() - answer.asked_ns;
    *ARRAY_ADD(&check_history(check)->health) = answer;
    return health_is_good(&answer);
}

/* Streams and plain replies have handlers of their own, and either may block the rest. */
static void ask_for_health_under_load(struct check_context *check)
{
    bool asks_again = is_healthy(check);
    for (int round = 0; round < HEALTH_ROUNDS && asks_again && check_goes_on(check); round++) {
        probe_start(check, long_answer(check, BUSY_NS, false));
        probe_start(check, long_answer(check, BUSY_NS, true));
        wait_for_time(check, UNDER_WAY_NS);
        asks_again = !is_healthy(check);
        wait_for_all(check);
    }
}

static bool waits_for_the_only_slot(struct check_context *check, const struct record *bystander,
                                    const struct slow_reader *reader)
{
    if (check_traits(check)->concurrency.streams > 1) {
        return false;
    }
    wait_for_end_within(bystander, reader->answer_ns + wait_deadline_ns(check, false) / 3);
    return !bystander->ended && bystander->facts->first_content_ns == 0;
}

static void pause_all(const struct record *first)
{
    FOR_EACH_IN_BATCH (record, first) {
        probe_pause(record, true);
    }
}

/* Each has a whole answer waiting. Read in one turn of the loop, they would hold up its clock for
 * long enough, on a busy machine, to look like a pause of Weir's. */
static void resume_in_turn(struct check_context *check, const struct record *first)
{
    FOR_EACH_IN_BATCH (record, first) {
        probe_pause(record, false);
        wait_for_time(check, RESUME_GAP_NS);
    }
}

/* By how much the unread answer fell behind the pace of a lone one while this bystander ran. */
static int64_t lag_during_ns(const struct check_context *check, const struct record *bystander)
{
    int64_t usual_ns = check_traits(check)->token_ns * (record_tokens(bystander) - 1);
    int64_t span_ns = bystander->facts->last_content_ns - bystander->facts->first_content_ns;
    if (!record_was_served(bystander) || usual_ns <= 0 || span_ns <= usual_ns) {
        return 0;
    }
    double lost_share = 1 - (double)usual_ns / (double)span_ns;
    return (int64_t)((double)record_duration_ns(bystander) * lost_share);
}

/* The pause lasts until the whole answer could have been made, or its buffers may never fill. */
static void stream_beside_slow_reader(struct check_context *check)
{
    /* Others stop reading too, in the slots that are to spare, for a fault that is rare. */
    int32_t spare = concurrency_measure(check)->streams - SPARED_SLOTS;
    struct ask ask = slow_reader_ask(check);
    struct ask lean = with_purpose(ask, PURPOSE_LOAD);
    lean.extra = EXTRA_NONE;
    const struct record *others = batch_start(
        check, lean, concurrency_is_high(check) ? MIN(spare / 4 * 3, AMPLE_REQUESTS) : 0);
    pause_all(others);
    struct slow_reader reader = slow_reader_start(check, ask);
    for (bool is_last = false; !is_last && check_goes_on(check);) {
        is_last = clock_now_ns() > reader.resume_ns;
        const struct record *bystander =
            probe_start(check, with_purpose(short_answer(check, 2, true), PURPOSE_BYSTANDER));
        if (waits_for_the_only_slot(check, bystander, &reader)) {
            break;
        }
        wait_for_end(bystander);
        reader.resume_ns += is_last ? 0 : lag_during_ns(check, bystander);
        wait_for_time(check, record_is_ok(bystander) ? 0 : FAILED_PAUSE_NS);
    }
    resume_in_turn(check, others);
    slow_reader_finish(check, &reader);
}

const struct check hang_checks[] = {
    {RULE_HANG_STREAMED, send_lone_stream, judge_lone_request, NEEDS_STREAMS, .is_serial = true},
    {RULE_HANG_PLAIN, send_lone_plain_request, judge_lone_request, NEEDS_PLAIN, .is_serial = true},
    {RULE_HANG_CONCURRENT, send_together, judge_concurrent, NEEDS_PAIRS},
    {RULE_HANG_SEQUENTIAL, send_in_a_row, judge_sequential, .is_serial = true},
    {RULE_HANG_AFTER_REFUSAL, send_bad_requests, judge_after_refusal, .is_serial = true},
    {RULE_HANG_HEALTH, ask_for_health_under_load, judge_health, NEEDS_TEXT | NEEDS_PAIRS},
    {RULE_HANG_SLOW_READER, stream_beside_slow_reader, judge_slow_reader,
     NEEDS_STREAMS | NEEDS_PAIRS},
    {RULE_HANG_BODY_ENDS, survey_streams, NULL, NEEDS_STREAMS},
    {0},
};
