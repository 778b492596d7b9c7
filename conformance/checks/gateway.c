/* gateway/: each request names a plan, which Weir's upstream then answers it by. The faults of
 * these checks are configurations of nginx. */
#include "conformance/checks/check.h"

#define BYTE_GAP_NS (200 * NS_PER_US)
/* A gateway that buffers shows nothing until thousands of small writes are over. */
#define SMALL_WRITES_NS (60 * NS_PER_S)
#define TOKEN_GAP_NS (50 * NS_PER_MS)
#define ARRIVAL_NS (10 * NS_PER_S)
#define POLL_NS (20 * NS_PER_MS)
#define RETRY_WAIT_NS (500 * NS_PER_MS)

enum {
    FEW_TOKENS = 3,
    ALL_KINDS_OF_TOKEN = 10,
    TIMED_TOKENS = 40,
    MANY_TOKENS = 300,
};

struct relay {
    const struct record *record;
    int32_t plan;
};

/* With no label, it is no subject. */
static struct relay relay_start(struct check_context *check, struct upstream_plan plan, bool stream,
                                const char *label)
{
    int32_t number = upstream_add(check_upstream(check), &plan);
    char *cue = upstream_cue(number);
    struct ask ask = {.purpose = label != NULL ? PURPOSE_SUBJECT : PURPOSE_LOAD,
                      .label = label,
                      .stream = stream,
                      .tokens = MAX_UPSTREAM_TOKENS,
                      .prompt = cue,
                      .allowance_ns = plan.silence_ns + plan.tokens * plan.gap_ns +
                                      (plan.write_bytes > 0 ? SMALL_WRITES_NS : 0)};
    struct relay relay = {probe_start(check, ask), number};
    free(cue);
    return relay;
}

static const struct upstream_log *relay_log(struct relay relay)
{
    probe_note_upstream(relay.record, relay.plan);
    return relay.record->upstream;
}

static struct relay relay_finish(struct relay relay)
{
    wait_for_end(relay.record);
    relay_log(relay);
    return relay;
}

static void write_in_odd_pieces(struct check_context *check)
{
    static const struct {
        const char *label;
        struct upstream_plan plan;
        bool is_plain;
    } cases[] = {
        {"a long stream written an event at a time", {MANY_TOKENS, BYTE_GAP_NS}},
        {"a stream written a byte at a time", {ALL_KINDS_OF_TOKEN, BYTE_GAP_NS, 1}},
        {"a stream with CRLF, written a byte at a time",
         {ALL_KINDS_OF_TOKEN, BYTE_GAP_NS, 1, .framing = FRAMING_CRLF}},
        {"a stream with comments, written 7 bytes at a time",
         {ALL_KINDS_OF_TOKEN, BYTE_GAP_NS, 7, .framing = FRAMING_COMMENTS}},
        {"a plain reply written a byte at a time", {ALL_KINDS_OF_TOKEN, BYTE_GAP_NS, 1}, true},
    };
    for (size_t index = 0; index < COUNT_OF(cases) && check_is_undecided(check); index++) {
        relay_finish(
            relay_start(check, cases[index].plan, !cases[index].is_plain, cases[index].label));
    }
}

static void write_at_a_steady_pace(struct check_context *check)
{
    relay_finish(relay_start(check, (struct upstream_plan){TIMED_TOKENS, TOKEN_GAP_NS}, true,
                             "a timed stream"));
}

static void drop_relay(struct check_context *check, struct upstream_plan plan, bool stream,
                       enum drop_style style, const char *when)
{
    struct relay relay = relay_start(check, plan, stream, when);
    int64_t until_ns = clock_now_ns() + ARRIVAL_NS;
    bool has_tokens = stream && (plan.silence_ns == 0 || plan.silent_after > 0);
    while (!relay.record->ended && clock_now_ns() < until_ns &&
           (has_tokens ? relay_log(relay)->token_sent_ns[FEW_TOKENS - 1] == 0
                       : relay_log(relay)->arrivals == 0)) {
        wait_for_time(check, POLL_NS);
    }
    wait_for_time(check, TOKEN_GAP_NS);
    probe_drop(relay.record, style);
    wait_for_end(relay.record);
    until_ns = clock_now_ns() + GATEWAY_GRACE_NS;
    while (relay_log(relay)->left_ns == 0 && relay.record->dropped_ns != 0 &&
           clock_now_ns() < until_ns && check_goes_on(check)) {
        wait_for_time(check, POLL_NS);
    }
}

static void drop_through_gateway(struct check_context *check)
{
    struct upstream_plan flowing = {.tokens = MAX_UPSTREAM_TOKENS, .gap_ns = TOKEN_GAP_NS};
    struct upstream_plan pausing = {
        .tokens = ALL_KINDS_OF_TOKEN, .silent_after = FEW_TOKENS, .silence_ns = 2 * ARRIVAL_NS};
    struct upstream_plan waiting = {.tokens = ALL_KINDS_OF_TOKEN, .silence_ns = 2 * ARRIVAL_NS};
    for (int style = DROP_WITH_CLOSE; style <= DROP_WITH_RESET && check_is_undecided(check);
         style++) {
        drop_relay(check, flowing, true, style, "a flowing stream");
        drop_relay(check, pausing, true, style, "a stream between tokens");
    }
    if (check_is_undecided(check)) {
        drop_relay(check, waiting, true, DROP_WITH_CLOSE, "before the first token");
        drop_relay(check, waiting, false, DROP_WITH_CLOSE, "a plain request");
    }
}

static void keep_silent(struct check_context *check)
{
    struct upstream_plan before = {.tokens = ALL_KINDS_OF_TOKEN,
                                   .silence_ns = check_settings(check)->silence_ns};
    struct upstream_plan between = before;
    between.silent_after = FEW_TOKENS;
    struct relay relays[3];
    relays[0] = relay_start(check, between, true, "a stream with a long silence between tokens");
    relays[1] = relay_start(check, before, true, "a stream with a long wait for its first token");
    relays[2] = relay_start(check, before, false, "a plain reply that was long in coming");
    for (size_t index = 0; index < COUNT_OF(relays); index++) {
        relay_finish(relays[index]);
    }
}

static const struct {
    const char *label;
    struct upstream_plan plan;
} failures[] = {
    {"an error event", {FEW_TOKENS, TOKEN_GAP_NS, .ending = ENDING_ERROR}},
    {"a reset in mid-stream", {FEW_TOKENS, TOKEN_GAP_NS, .ending = ENDING_RESET}},
    {"a stream with no finish", {FEW_TOKENS, TOKEN_GAP_NS, .ending = ENDING_CUT}},
    {"a reset before any response", {.ending = ENDING_RESET}},
    {"HTTP 500", {.ending = ENDING_ERROR}},
};

static void fail_upstream(struct check_context *check)
{
    for (size_t index = 0; index < COUNT_OF(failures) && check_is_undecided(check); index++) {
        if (failures[index].plan.ending != ENDING_CUT || check_target(check)->dialect->has_finish) {
            relay_finish(relay_start(check, failures[index].plan, true, failures[index].label));
        }
    }
}

static void fail_on_kept_connections(struct check_context *check)
{
    struct relay relays[COUNT_OF(failures)];
    for (size_t index = 0; index < COUNT_OF(failures); index++) {
        /* A gateway is readiest to retry when a connection that it had kept dies. */
        relay_finish(relay_start(check, (struct upstream_plan){.tokens = 1}, true, NULL));
        relays[index] =
            relay_finish(relay_start(check, failures[index].plan, true, failures[index].label));
    }
    wait_for_time(check, RETRY_WAIT_NS);
    for (size_t index = 0; index < COUNT_OF(failures); index++) {
        relay_log(relays[index]);
    }
}

#define GATEWAY (NEEDS_UPSTREAM | NEEDS_STREAMS)

const struct check gateway_checks[] = {
    {RULE_GATEWAY_BYTES, write_in_odd_pieces, judge_gateway_bytes, GATEWAY},
    {RULE_GATEWAY_DELAY, write_at_a_steady_pace, judge_gateway_delay, GATEWAY},
    {RULE_GATEWAY_DROP, drop_through_gateway, judge_gateway_drop, GATEWAY},
    {RULE_GATEWAY_SILENCE, keep_silent, judge_gateway_silence, GATEWAY},
    {RULE_GATEWAY_FAILURES, fail_upstream, judge_gateway_failures, GATEWAY},
    {RULE_GATEWAY_ONCE, fail_on_kept_connections, judge_gateway_once, GATEWAY},
    {0},
};
