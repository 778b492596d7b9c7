/* stream/: tokens arrive as they are made, in valid events, and the stream has a proper end. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/tally.h"
#include "conformance/unread_lines.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <string.h>

#define EVENT_STREAM "text/event-stream"
#define FLOWING_NS (700 * NS_PER_MS)
#define FLOWING_BUDGET_NS (10 * NS_PER_S)
#define CHARACTERS_NS (5 * NS_PER_S)
/* Delayed acknowledgements alone can hold bytes back for 40 ms. */
#define NOTICEABLE_NS (60 * NS_PER_MS)

enum {
    FLOWING_LEAST_TOKENS = 40,
    FLOWING_MOST_TOKENS = 160,
    WHOLE_ANSWER_TOKENS = 16, /* fewer in one lump prove nothing */
    ONE_EVENT_TOKENS = 10,    /* likewise, for an answer that is all in one event */
    BURST_TOKENS = 24,
    BURST_EVENTS = 14,
    BURST_SPEEDUP = 4, /* over the pace at which tokens are made */
    PROVING_ROUNDS = 3,
    ROUND = 20,
    PURSUIT = 3,
};

/* The tokens of a stream that came in bursts: dozens at a time, far faster than they are made. */
struct bursts {
    int32_t count;
    int64_t tokens;
};

static struct bursts find_bursts(const struct probe *probe, int64_t token_ns)
{
    int64_t total = probe_tokens(probe);
    const struct piece *pieces = probe->pieces.items;
    struct bursts bursts = {0};
    for (size_t first = 0, next = 0; first < probe->pieces.count; first = next) {
        int64_t bytes = 0;
        do {
            bytes += (int64_t)pieces[next++].length;
        } while (next < probe->pieces.count &&
                 pieces[next].time_ns - pieces[next - 1].time_ns < BURST_SPEEDUP * token_ns);
        int64_t tokens = total * bytes / probe->facts->content_bytes;
        int64_t making_ns = tokens * token_ns;
        bool is_large = tokens >= BURST_TOKENS || next - first >= BURST_EVENTS ||
                        (tokens == total && tokens >= WHOLE_ANSWER_TOKENS);
        if (is_large && making_ns >= NOTICEABLE_NS &&
            BURST_SPEEDUP * (pieces[next - 1].time_ns - pieces[first].time_ns) < making_ns) {
            bursts.count++;
            bursts.tokens += tokens;
        }
    }
    return bursts;
}

static bool is_one_event(const struct probe *probe)
{
    return probe->facts->content_chunks == 1 && probe_tokens(probe) >= ONE_EVENT_TOKENS;
}

static bool is_buffered(const struct probe *probe, int64_t token_ns)
{
    return probe_is_ok(probe) && (is_one_event(probe) || 3 * find_bursts(probe, token_ns).tokens >=
                                                             2 * (int64_t)probe_tokens(probe));
}

static bool could_show_buffering(const struct probe *probe, int64_t token_ns)
{
    int32_t tokens = probe_tokens(probe);
    return probe_was_served(probe) && tokens >= WHOLE_ANSWER_TOKENS &&
           tokens * token_ns >= NOTICEABLE_NS;
}

static void report_buffering(struct check_context *check, enum verdict verdict,
                             const struct probe *probe, int32_t bursts)
{
    int32_t tokens = probe_tokens(probe);
    if (is_one_event(probe)) {
        check_report(check, verdict, probe, "all %d tokens came in one event", tokens);
    } else {
        check_report(check, verdict, probe, "%d tokens came in %d burst%s", tokens, bursts,
                     text_plural((size_t)bursts));
    }
    check_observe(check, "the first came after %s, though a one-token answer takes %s",
                  units_duration(probe->facts->first_content_ns - probe->status->started_ns).text,
                  units_duration(check->run->baseline.first_token_ns).text);
}

struct flow {
    int32_t sent;
    int32_t telling; /* streams that were long and slow enough to show buffering */
    int32_t flowed;  /* of those, the ones that did not show it */
    int32_t buffered_rounds;
    const struct probe *culprit;
    int32_t culprit_bursts;
    int64_t token_ns;
};

/* A hiccup while the baseline was measured would make a steady stream look like one long burst.
 * However an answer was delivered, it cannot have taken longer to make than to arrive. */
static void correct_pace(struct flow *flow, const struct batch *batch)
{
    for (size_t index = 0; index < batch->count; index++) {
        const struct probe *probe = batch_at(batch, index);
        if (probe_is_ok(probe) && probe_tokens(probe) >= WHOLE_ANSWER_TOKENS) {
            flow->token_ns = MIN(flow->token_ns, probe_duration_ns(probe) / probe_tokens(probe));
        }
    }
}

/* A pause in the harness, or in the server's whole process, bunches up every stream at once. So a
 * round does not count if the harness stalled, or if most of several streams were bunched, unless
 * each was bunched from its first token to its last. Returns whether the round counted. */
static bool watch_flow(struct check_context *check, struct flow *flow, struct ask ask,
                       int32_t count)
{
    int64_t stalled_ns = check->run->stalled_ns;
    struct batch batch = batch_start(check, ask, count);
    wait_for_all(check);
    stalled_ns = check->run->stalled_ns - stalled_ns;
    correct_pace(flow, &batch);
    int64_t token_ns = flow->token_ns;
    const struct probe *culprit = NULL;
    size_t served = 0;
    size_t lumps = 0;
    size_t bunched = 0;
    for (size_t index = 0; index < batch.count; index++) {
        const struct probe *probe = batch_at(&batch, index);
        bool trusted = 3 * stalled_ns < probe_tokens(probe) * token_ns;
        bool tells = trusted && could_show_buffering(probe, token_ns);
        flow->telling += tells;
        flow->flowed += tells && !is_buffered(probe, token_ns);
        struct bursts bursts = find_bursts(probe, token_ns);
        served += probe_is_ok(probe);
        bunched += probe_is_ok(probe) && 4 * bursts.tokens > probe_tokens(probe);
        if (is_buffered(probe, token_ns) && (trusted || is_one_event(probe))) {
            culprit = probe;
            lumps +=
                is_one_event(probe) || (bursts.count == 1 && bursts.tokens == probe_tokens(probe));
        }
    }
    flow->sent += count;
    bool counts = culprit != NULL && (count == 1 || 3 * bunched <= served || lumps >= bunched);
    if (counts) {
        flow->buffered_rounds += is_one_event(culprit) ? PROVING_ROUNDS : 1;
        flow->culprit = culprit;
        flow->culprit_bursts = find_bursts(culprit, token_ns).count;
    }
    return counts;
}

static void tokens_arrive_as_made(struct check_context *check)
{
    struct ask ask = answer_of(
        check, ask_tokens_in(check->run, FLOWING_NS, FLOWING_LEAST_TOKENS, FLOWING_MOST_TOKENS),
        true);
    struct flow flow = {.token_ns = check->run->baseline.token_ns};
    int32_t count = 1;
    for (int32_t effort = 1;
         flow.buffered_rounds < PROVING_ROUNDS &&
         check_repeats(check, flow.sent, effort * AMPLE_REQUESTS, effort * FLOWING_BUDGET_NS);) {
        if (!watch_flow(check, &flow, ask, count)) {
            count = load_affordable(check, ask, FLOWING_BUDGET_NS / 2, ROUND);
        }
        /* Rounds that the harness's own stalls spoilt are made up for, where that is cheap. */
        bool fell_short =
            flow.telling > 0 && flow.telling < AMPLE_REQUESTS && load_is_parallel(check->run);
        effort = flow.buffered_rounds > 0 || fell_short ? PURSUIT : 1;
    }
    if (flow.culprit != NULL) {
        report_buffering(check,
                         flow.buffered_rounds >= PROVING_ROUNDS ? VERDICT_FAIL : VERDICT_WARN,
                         flow.culprit, flow.culprit_bursts);
    } else if (flow.telling == 0) {
        check_unsure(check, "no answer was long and slow enough to tell, with Weir keeping up");
    } else if (2 * flow.flowed < flow.telling) {
        check_unsure(
            check, "%d of %d streams came in bursts, but together, as when the whole server pauses",
            flow.telling - flow.flowed, flow.telling);
    }
    check_pass(check, "%d long streams flowed, at %s a token", flow.flowed,
               units_duration(flow.token_ns).text);
}

static bool watch_framing(struct check_context *check, const struct probe *probe)
{
    bool has_content = watch_stream_findings(check, probe);
    if (!probe->ask.stream || probe->status->http_status / 100 != 2) {
        return false;
    }
    const char *type = probe->status->content_type;
    if (strncasecmp(type, EVENT_STREAM, strlen(EVENT_STREAM)) != 0) {
        check_fail(check, probe, "a stream has the content type '%s'", type);
    }
    struct unread_lines unread = unread_lines_judge(&probe->lines, call_reply(probe->call));
    if (unread.line != NULL) {
        check_report(check, unread.verdict, probe, "%s", unread.summary);
        check_quote(check, "line", unread.line, 0);
    }
    free(unread.line);
    return has_content;
}

static bool is_ascii(const char *text)
{
    for (; *text != '\0' && (unsigned char)*text <= '~'; text++) {
    }
    return *text == '\0';
}

/* Returns the first answer of the batch with U+FFFD before its end. */
static const struct probe *find_spoilt(const struct batch *batch, int32_t *spoilt, int32_t *wide)
{
    const struct probe *first = NULL;
    for (size_t index = 0; index < batch->count; index++) {
        char *text = answer_text(batch_at(batch, index));
        if (strstr(text, UTF8_REPLACEMENT) != NULL) {
            first = first != NULL ? first : batch_at(batch, index);
            ++*spoilt;
        } else {
            *wide += !is_ascii(text);
        }
        free(text);
    }
    return first;
}

static struct batch ask_for_characters(struct check_context *check, bool stream, int32_t count)
{
    struct ask ask = short_answer(check, 0, stream);
    ask.tokens *= 2;
    struct batch batch = batch_begin(check);
    for (int32_t index = 0; index < count; index++) {
        ask.topic = index % 2 == 0 ? TOPIC_UNICODE : index / 2 % TOPIC_COUNT;
        batch_add(&batch, ask);
    }
    wait_for_all(check);
    return batch;
}

/* A model may make bytes that are no character, but then plain replies have U+FFFD too. */
static void split_characters_survive(struct check_context *check)
{
    int32_t round = load_affordable(check, short_answer(check, 0, true), CHARACTERS_NS / 2, ROUND);
    int32_t wide = 0;
    int32_t spoilt = 0;
    const struct probe *culprit = NULL;
    for (int32_t sent = 0;
         culprit == NULL && check_repeats(check, sent, AMPLE_REQUESTS, CHARACTERS_NS);
         sent += round) {
        struct batch batch = ask_for_characters(check, true, round);
        culprit = find_spoilt(&batch, &spoilt, &wide);
    }
    if (culprit != NULL) {
        struct reference reference = reference_make(check, culprit->ask);
        bool clean = reference.text != NULL && strstr(reference.text, UTF8_REPLACEMENT) == NULL;
        bool proven = clean && reference_compare(&reference, culprit).kind == DIFFERENCE_CHARACTERS;
        if (clean && !proven && spoilt >= PROVING_ROUNDS) {
            struct batch plain = ask_for_characters(check, false, round);
            proven = batch_served(&plain) > 0 &&
                     find_spoilt(&plain, &(int32_t){0}, &(int32_t){0}) == NULL;
        }
        if (clean) {
            check_report(check, proven ? VERDICT_FAIL : VERDICT_WARN, culprit,
                         "a stream has U+FFFD where the plain answer has none");
            reference_observe(check, &reference, culprit);
        } else if (reference.text == NULL) {
            check_unsure(check, "a stream has U+FFFD, and no plain answer came to compare with: %s",
                         reference.failure.text);
        }
        reference_free(&reference);
    }
    if (wide == 0) {
        check_unsure(check, spoilt > 0 ? "the model writes U+FFFD in plain answers too"
                                       : "no stream had a character beyond ASCII");
    }
    check_pass(check, "whole in %d streams that had characters of several bytes", wide);
}

const struct check stream_checks[] = {
    {.id = "stream/incremental",
     .expected = "tokens arrive as they are made",
     .usually = "a proxy or a compressor buffers the body, or a wrapper collects the answer first",
     .fails_on = "single-event,buffer-all,buffer-blocks",
     .needs = NEEDS_STREAMS,
     .perform = tokens_arrive_as_made},
    {.id = "stream/framing",
     .expected = "a stream is server-sent events, with the content type text/event-stream",
     .usually = "the framework's default content type was left in place",
     .fails_on = "wrong-content-type",
     .needs = NEEDS_STREAMS,
     .perform = survey_streams,
     .watch = watch_framing,
     .findings = FINDING_BIT(FINDING_NOT_SSE) | FINDING_BIT(FINDING_OVERSIZED) |
                 FINDING_BIT(FINDING_BYTE_ORDER_MARK) | FINDING_BIT(FINDING_EMPTY_EVENT) |
                 FINDING_BIT(FINDING_ERROR_FIELD) | FINDING_BIT(FINDING_UNENDED_EVENT)},
    {.id = "stream/json",
     .expected = "the data of every event is valid JSON",
     .fails_on = "bad-json",
     .needs = NEEDS_STREAMS,
     .perform = survey_streams,
     .watch = watch_stream_findings,
     .findings = FINDING_BIT(FINDING_BAD_JSON)},
    {.id = "stream/characters",
     .expected = "a character that spans several tokens arrives whole, as valid UTF-8",
     .usually = "each token is decoded by itself, instead of holding back an unfinished character",
     .fails_on = "split-utf8",
     .needs = NEEDS_STREAMS,
     .perform = split_characters_survive,
     .watch = watch_stream_findings,
     .findings = FINDING_BIT(FINDING_INVALID_UTF8)},
    {.id = "stream/ending",
     .expected = "a stream ends with a finish and [DONE], and never just stops",
     .fails_on = "truncate,reset-mid-stream",
     .warns_on = "no-done",
     .needs = NEEDS_STREAMS,
     .perform = survey_streams,
     .watch = watch_stream_findings,
     .findings = FINDING_BIT(FINDING_NO_FINISH) | FINDING_BIT(FINDING_NO_DONE)},
    {.id = "stream/no-error",
     .expected = "a valid request under no pressure gets no error event",
     .fails_on = "error-mid-stream",
     .needs = NEEDS_STREAMS,
     .perform = survey_streams,
     .watch = watch_stream_findings,
     .findings = FINDING_BIT(FINDING_ERROR_EVENT)},
    {0},
};
