/* gateway/: Weir is the server behind the target, so whatever arrives can be held against what was
 * sent. The faults of these checks are configurations of nginx. */
#include "conformance/difference.h"
#include "conformance/expect.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/units.h"

#include <string.h>

#define BYTE_GAP_NS (200 * NS_PER_US)
/* A gateway that buffers shows nothing until thousands of small writes are over. */
#define SMALL_WRITES_NS (60 * NS_PER_S)
#define TOKEN_GAP_NS (50 * NS_PER_MS)
#define TOLERABLE_DELAY_NS (100 * NS_PER_MS)
#define BUFFERED_DELAY_NS (250 * NS_PER_MS)
#define DROP_GRACE_NS (3 * NS_PER_S)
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
    struct probe *probe;
    int32_t number;
    int32_t tokens;
};

static struct relay relay_start(struct check_context *check, struct script script, bool stream)
{
    struct relay relay = {.number = upstream_add(check->run->upstream, &script),
                          .tokens = script.tokens};
    char *cue = upstream_cue(relay.number);
    relay.probe = probe_start(
        check, (struct ask){.stream = stream,
                            .tokens = SCRIPT_MOST_TOKENS,
                            .prompt = cue,
                            .special = true,
                            .allowance_ns = script.silence_ns + script.tokens * script.gap_ns +
                                            (script.write_bytes > 0 ? SMALL_WRITES_NS : 0)});
    free(cue);
    return relay;
}

static struct script_record relay_record(const struct relay *relay)
{
    return upstream_record(relay->probe->run->upstream, relay->number);
}

/* False, with a verdict, unless the request came through to us. */
static bool expect_arrival(struct check_context *check, const struct relay *relay)
{
    if (relay_record(relay).arrivals > 0) {
        return true;
    }
    check_unsure(check, "a request never reached --upstream-port: %s",
                 probe_story(relay->probe).text);
    return false;
}

static void expect_intact(struct check_context *check, const struct relay *relay, const char *what)
{
    wait_for_end(relay->probe);
    if (!expect_arrival(check, relay)) {
        return;
    }
    struct buffer sent = {0};
    for (int32_t position = 0; position < relay->tokens; position++) {
        buffer_append_text(&sent, upstream_token(position));
    }
    struct difference difference = difference_between(buffer_text(&sent), probe_text(relay->probe));
    if (!probe_is_ok(relay->probe)) {
        check_fail(check, relay->probe, "%s did not get through", what);
    } else if (difference.kind != DIFFERENCE_NONE) {
        check_fail(check, relay->probe, "the gateway changed the text of %s", what);
        check_quote(check, "sent", buffer_text(&sent), difference.offset);
        check_quote(check, "received", probe_text(relay->probe), difference.offset);
    } else if (relay->probe->ask.stream &&
               strcasestr(relay->probe->status->content_type, "text/event-stream") == NULL) {
        check_fail(check, relay->probe, "the gateway changed the content type of a stream to '%s'",
                   relay->probe->status->content_type);
    }
    expect_no_findings(check, relay->probe, FINDING_BIT(FINDING_NO_DONE));
    buffer_free(&sent);
}

static void bytes_survive(struct check_context *check)
{
    static const struct {
        const char *what;
        enum script_framing framing;
        int32_t write_bytes;
        bool stream;
        bool is_long;
    } cases[] = {
        {"a long stream written an event at a time", FRAMING_PLAIN, 0, true, true},
        {"a stream written a byte at a time", FRAMING_PLAIN, 1, true},
        {"a stream with CRLF, written a byte at a time", FRAMING_CRLF, 1, true},
        {"a stream with comments, written 7 bytes at a time", FRAMING_COMMENTS, 7, true},
        {"a plain reply written a byte at a time", FRAMING_PLAIN, 1, false},
    };
    for (size_t index = 0; index < COUNT_OF(cases) && check_goes_on(check); index++) {
        struct script script = {.tokens = cases[index].is_long ? MANY_TOKENS : ALL_KINDS_OF_TOKEN,
                                .gap_ns = BYTE_GAP_NS,
                                .write_bytes = cases[index].write_bytes,
                                .framing = cases[index].framing};
        struct relay relay = relay_start(check, script, cases[index].stream);
        expect_intact(check, &relay, cases[index].what);
    }
    check_pass(check, "text survived splits at every byte, CRLF and comments");
}

static int compare_times(const void *left, const void *right)
{
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

static void tokens_are_not_delayed(struct check_context *check)
{
    int64_t stalled_ns = check->run->stalled_ns;
    struct relay relay =
        relay_start(check, (struct script){.tokens = TIMED_TOKENS, .gap_ns = TOKEN_GAP_NS}, true);
    const struct probe *probe = relay.probe;
    wait_for_end(probe);
    struct script_record record = relay_record(&relay);
    int64_t delays_ns[TIMED_TOKENS];
    size_t count = 0;
    size_t sent_bytes = strlen(upstream_token(0));
    for (size_t index = 0; index < probe->pieces.count; index++) {
        const struct piece *piece = &probe->pieces.items[index];
        for (; count < TIMED_TOKENS && sent_bytes <= piece->text_end; count++) {
            delays_ns[count] = MAX(piece->time_ns - record.token_sent_ns[count], 0);
            sent_bytes += strlen(upstream_token((int32_t)count + 1));
        }
    }
    if (!expect_arrival(check, &relay) || count < TIMED_TOKENS / 2) {
        check_unsure(check, "too few tokens came through to time: %s", probe_story(probe).text);
        return;
    }
    qsort(delays_ns, count, sizeof delays_ns[0], compare_times);
    int64_t proven_ns = delays_ns[count / 2] - (check->run->stalled_ns - stalled_ns);
    enum verdict verdict = proven_ns > BUFFERED_DELAY_NS    ? VERDICT_FAIL
                           : proven_ns > TOLERABLE_DELAY_NS ? VERDICT_WARN
                                                            : VERDICT_PASS;
    check_report(check, verdict, probe, "the gateway adds %s to the median token, and %s at most",
                 units_duration(delays_ns[count / 2]).text,
                 units_duration(delays_ns[count - 1]).text);
}

static void expect_drop_to_arrive(struct check_context *check, struct script script, bool stream,
                                  enum drop_style style, const char *when)
{
    struct relay relay = relay_start(check, script, stream);
    int64_t until_ns = clock_now_ns() + ARRIVAL_NS;
    bool has_tokens = stream && (script.silence_ns == 0 || script.silent_after > 0);
    while (!relay.probe->ended && clock_now_ns() < until_ns &&
           (has_tokens ? relay_record(&relay).token_sent_ns[FEW_TOKENS - 1] == 0
                       : relay_record(&relay).arrivals == 0)) {
        wait_for_time(check, POLL_NS);
    }
    wait_for_time(check, TOKEN_GAP_NS);
    probe_drop(relay.probe, style);
    wait_for_end(relay.probe);
    if (!expect_arrival(check, &relay)) {
        return;
    }
    if (relay.probe->dropped_ns == 0) {
        check_unsure(check, "a request ended before it could be dropped: %s",
                     probe_story(relay.probe).text);
        return;
    }
    until_ns = clock_now_ns() + DROP_GRACE_NS;
    while (relay_record(&relay).left_ns == 0 && clock_now_ns() < until_ns && check_goes_on(check)) {
        wait_for_time(check, POLL_NS);
    }
    if (relay_record(&relay).left_ns == 0) {
        check_report(check, stream ? VERDICT_FAIL : VERDICT_WARN, relay.probe,
                     "%s after a client left %s, the upstream's connection was still open",
                     units_duration(DROP_GRACE_NS).text, when);
    }
}

static void drops_reach_the_upstream(struct check_context *check)
{
    struct script flowing = {.tokens = SCRIPT_MOST_TOKENS, .gap_ns = TOKEN_GAP_NS};
    struct script pausing = {
        .tokens = ALL_KINDS_OF_TOKEN, .silent_after = FEW_TOKENS, .silence_ns = 2 * ARRIVAL_NS};
    struct script waiting = {.tokens = ALL_KINDS_OF_TOKEN, .silence_ns = 2 * ARRIVAL_NS};
    for (int style = DROP_WITH_CLOSE; style <= DROP_WITH_RESET && check_goes_on(check); style++) {
        expect_drop_to_arrive(check, flowing, true, style, "a flowing stream");
        expect_drop_to_arrive(check, pausing, true, style, "a stream between tokens");
    }
    if (check_goes_on(check)) {
        expect_drop_to_arrive(check, waiting, true, DROP_WITH_CLOSE, "before the first token");
        expect_drop_to_arrive(check, waiting, false, DROP_WITH_CLOSE, "a plain request");
    }
    check_pass(check, "closes and resets reached the upstream, before and during the answer");
}

static void silences_survive(struct check_context *check)
{
    int64_t silence_ns = check->run->settings->silence_ns;
    struct script script = {.tokens = ALL_KINDS_OF_TOKEN, .silence_ns = silence_ns};
    struct relay before = relay_start(check, script, true);
    struct relay plain = relay_start(check, script, false);
    script.silent_after = FEW_TOKENS;
    struct relay between = relay_start(check, script, true);
    expect_intact(check, &between, "a stream with a long silence between tokens");
    expect_intact(check, &before, "a stream with a long wait for its first token");
    expect_intact(check, &plain, "a plain reply that was long in coming");
    check_pass(check, "silences of %s survived; --silence tries longer",
               units_duration(silence_ns).text);
}

static const struct {
    const char *what;
    struct script script;
    enum verdict resent; /* retrying after a clear refusal is a policy; after silence, a gamble */
} failures[] = {
    {"an error event", {FEW_TOKENS, TOKEN_GAP_NS, .ending = ENDING_ERROR}, VERDICT_FAIL},
    {"a reset in mid-stream", {FEW_TOKENS, TOKEN_GAP_NS, .ending = ENDING_RESET}, VERDICT_FAIL},
    {"a stream with no finish", {FEW_TOKENS, TOKEN_GAP_NS, .ending = ENDING_CUT}, VERDICT_FAIL},
    {"a reset before any response", {.ending = ENDING_RESET}, VERDICT_FAIL},
    {"HTTP 500", {.ending = ENDING_ERROR}, VERDICT_WARN},
};

static void failures_stay_failures(struct check_context *check)
{
    for (size_t index = 0; index < COUNT_OF(failures) && check_goes_on(check); index++) {
        const struct script *script = &failures[index].script;
        if (script->ending == ENDING_CUT && !check->run->target->dialect->has_finish) {
            continue;
        }
        struct relay relay = relay_start(check, *script, true);
        const struct probe *probe = relay.probe;
        wait_for_end(probe);
        enum outcome outcome = probe->status->outcome;
        if (!expect_arrival(check, &relay)) {
            continue;
        }
        if (outcome == OUTCOME_HANG) {
            check_fail(check, probe, "the client was left waiting after %s", failures[index].what);
        } else if (outcome != OUTCOME_STREAM_ERROR &&
                   (outcome == OUTCOME_OK || probe->facts->done || probe->facts->finished ||
                    (script->tokens == 0 && probe->status->http_status / 100 == 2))) {
            check_fail(check, probe, "%s upstream reached the client as a success",
                       failures[index].what);
        } else if (script->tokens == 0 && probe->status->http_status / 100 == 2) {
            check_warn(check, probe, "%s upstream became HTTP %d with an error inside",
                       failures[index].what, probe->status->http_status);
        }
    }
    check_pass(check, "errors, resets and cut streams all reached the client as failures");
}

static void nothing_is_sent_twice(struct check_context *check)
{
    struct relay relays[COUNT_OF(failures)];
    for (size_t index = 0; index < COUNT_OF(failures); index++) {
        /* A gateway is readiest to retry when a connection that it had kept dies. */
        wait_for_end(relay_start(check, (struct script){.tokens = 1}, true).probe);
        relays[index] = relay_start(check, failures[index].script, true);
        wait_for_end(relays[index].probe);
    }
    wait_for_time(check, RETRY_WAIT_NS);
    for (size_t index = 0; index < COUNT_OF(failures); index++) {
        int32_t arrivals = relay_record(&relays[index]).arrivals;
        if (expect_arrival(check, &relays[index]) && arrivals > 1) {
            check_report(check, failures[index].resent, relays[index].probe,
                         "after %s, one request was sent upstream %d times", failures[index].what,
                         arrivals);
        }
    }
    check_pass(check, "each of %zu failed requests was sent once", COUNT_OF(failures));
}

const struct check gateway_checks[] = {
    {.id = "gateway/bytes",
     .expected = "text survives splits at any offset, CRLF and comments",
     .usually = "the gateway parses each read as a whole event, or rewrites the body",
     .fails_on = "sub_filter",
     .needs = NEEDS_UPSTREAM | NEEDS_STREAMS,
     .perform = bytes_survive},
    {.id = "gateway/delay",
     .expected = "each token is passed on as it comes",
     .usually = "response buffering or compression is on; in nginx, set proxy_buffering off",
     .fails_on = "proxy_buffering",
     .needs = NEEDS_UPSTREAM | NEEDS_STREAMS,
     .perform = tokens_are_not_delayed},
    {.id = "gateway/drop",
     .expected = "a client's drop reaches the upstream",
     .usually = "the gateway does not watch the client's connection; see proxy_ignore_client_abort",
     .fails_on = "proxy_ignore_client_abort",
     .needs = NEEDS_UPSTREAM | NEEDS_STREAMS,
     .perform = drops_reach_the_upstream},
    {.id = "gateway/silence",
     .expected = "a request survives a long silence, before or between tokens",
     .usually = "a read or idle timeout is too short; in nginx, raise proxy_read_timeout",
     .fails_on = "proxy_read_timeout",
     .needs = NEEDS_UPSTREAM | NEEDS_STREAMS,
     .perform = silences_survive},
    {.id = "gateway/failures",
     .expected = "an upstream reset or error is not dressed up as success",
     .usually = "the gateway writes a finish or [DONE] of its own, whatever ended the stream",
     .fails_on = "proxy_intercept_errors",
     .needs = NEEDS_UPSTREAM | NEEDS_STREAMS,
     .perform = failures_stay_failures},
    {.id = "gateway/once",
     .expected = "no request is sent upstream twice",
     .usually = "retries are on for POST, so an answer may be made and paid for twice",
     .fails_on = "proxy_next_upstream",
     .needs = NEEDS_UPSTREAM | NEEDS_STREAMS,
     .perform = nothing_is_sent_twice},
    {0},
};
