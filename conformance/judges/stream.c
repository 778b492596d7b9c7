/* stream/: tokens arrive as they are made, and characters arrive whole. */
#include "conformance/judges/comparison.h"
#include "conformance/judges/judges.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <string.h>

/* Delayed acknowledgements alone can hold bytes back for 40 ms. */
#define NOTICEABLE_NS (60 * NS_PER_MS)

enum {
    /* Speculative decoding puts up to eight tokens in an event. */
    ONE_EVENT_TOKENS = 10,
    /* A busy machine bunches up a stream now and then, but hardly in this many rounds. */
    PROVING_ROUNDS = 3,
    /* A model that seldom makes half a character does not do so in this many streams, and in none
     * of as many plain replies. */
    PROVING_STREAMS = 3,
};

/* A hiccup while the baseline was measured would make answers seem slow enough to judge. However
 * one was delivered, it cannot have taken longer to make than to arrive. */
static int64_t pace_ns(const struct history *history)
{
    int64_t token_ns = history->traits->token_ns;
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == PURPOSE_SUBJECT && record_is_ok(record) &&
            record->account.delivery != DELIVERY_UNTOLD) {
            token_ns = MIN(token_ns, record_duration_ns(record) / MAX(record_tokens(record), 1));
        }
    }
    return token_ns;
}

/* No stall and no queue can do this. */
static bool is_one_event(const struct record *record)
{
    return record_is_ok(record) && record->facts->content_chunks == 1 &&
           record_tokens(record) >= ONE_EVENT_TOKENS;
}

/* A stall of Weir's own bunches up the tokens that are made meanwhile. A third of them are too few
 * to pass for a buffer. A fast answer that waited for a slot looks like one that was held back. */
static bool can_tell(const struct record *record, int64_t token_ns)
{
    int64_t making_ns = record_tokens(record) * token_ns;
    bool may_have_queued = record->had_company && record->account.lump && record->account.spaced;
    return record_is_ok(record) && record->account.delivery != DELIVERY_UNTOLD &&
           !may_have_queued && making_ns >= NOTICEABLE_NS && 3 * record->stalled_ns < making_ns;
}

struct flow {
    int32_t telling;
    int32_t buffered;
    int32_t lumps;
    const struct record *culprit;
};

static struct flow flow_of(const struct record *first, int64_t token_ns)
{
    struct flow flow = {0};
    FOR_EACH_IN_BATCH (record, first) {
        bool tells = is_one_event(record) || can_tell(record, token_ns);
        flow.telling += tells;
        if (is_one_event(record) || (tells && delivery_is_buffered(record->account.delivery))) {
            flow.buffered++;
            flow.lumps += is_one_event(record) || record->account.delivery == DELIVERY_IN_ONE_LUMP;
            flow.culprit = record;
        }
    }
    return flow;
}

/* A pause of the server's whole process bunches up every stream at once. So a round of several
 * proves nothing if over a third were, unless each was from its first token to its last. */
static bool is_proof(const struct record *first, const struct flow *flow)
{
    return flow->buffered > 0 && (batch_size(first) == 1 || 3 * flow->buffered <= flow->telling ||
                                  flow->lumps == flow->buffered);
}

bool batch_shows_buffering(const struct record *first)
{
    struct flow flow = flow_of(first, pace_ns(first->history));
    return is_proof(first, &flow);
}

static void report_buffering(struct judgement *judgement, enum verdict verdict,
                             const struct record *record)
{
    int32_t bursts = (int32_t)record->facts->tokens.bursts;
    if (is_one_event(record)) {
        verdict_give(judgement, verdict, SYMPTOM_OWN, record, "all %d tokens came in one event",
                     record_tokens(record));
    } else {
        verdict_give(judgement, verdict, SYMPTOM_OWN, record, "%d tokens came in %d burst%s",
                     record_tokens(record), bursts, text_plural((size_t)bursts));
    }
    verdict_observe(
        judgement, "the first came after %s, though a one-token answer takes %s",
        units_duration(record->facts->first_content_ns - record->status->started_ns).text,
        units_duration(record->history->traits->first_token_ns).text);
}

void judge_incremental(const struct history *history, struct judgement *judgement)
{
    int64_t token_ns = pace_ns(history);
    struct flow all = {0};
    int32_t rounds = 0;
    FOR_EACH_BATCH (first, history) {
        struct flow flow =
            first->ask.purpose == PURPOSE_SUBJECT ? flow_of(first, token_ns) : (struct flow){0};
        all.telling += flow.telling;
        all.buffered += flow.buffered;
        if (is_proof(first, &flow)) {
            rounds += is_one_event(flow.culprit) ? PROVING_ROUNDS : 1;
            all.culprit = flow.culprit;
        }
    }
    /* Rounds that Weir's own stalls spoilt are made up for, too. */
    judgement->suspects =
        all.buffered > 0 ||
        (all.telling > 0 && 2 * all.telling < history_served(history, PURPOSE_SUBJECT));
    if (all.culprit != NULL) {
        report_buffering(judgement, rounds >= PROVING_ROUNDS ? VERDICT_FAIL : VERDICT_WARN,
                         all.culprit);
    } else if (all.telling == 0) {
        verdict_inconclusive(judgement,
                             "no answer was long and slow enough to tell, with Weir keeping up");
    } else if (2 * all.buffered > all.telling) {
        verdict_inconclusive(
            judgement,
            "%d of %d streams came in bursts, but together, as when the whole server pauses",
            all.buffered, all.telling);
    }
    verdict_pass(judgement, "%d long streams flowed, at %s a token", all.telling - all.buffered,
                 units_duration(token_ns).text);
}

static bool is_spoilt(const struct record *record)
{
    return strstr(record->answer, UTF8_REPLACEMENT) != NULL;
}

static bool is_ascii(const char *text)
{
    while (*text != '\0' && (unsigned char)*text <= '~') {
        text++;
    }
    return *text == '\0';
}

const struct record *find_spoilt_stream(const struct history *history)
{
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == PURPOSE_SUBJECT && is_spoilt(record)) {
            return record;
        }
    }
    return NULL;
}

/* A model may make bytes that are no character, but then plain replies have U+FFFD too. */
void judge_characters(const struct history *history, struct judgement *judgement)
{
    int32_t whole = 0;
    int32_t spoilt = 0;
    int32_t spoilt_plain = 0;
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == PURPOSE_SUBJECT) {
            spoilt += is_spoilt(record);
            whole += !is_spoilt(record) && !is_ascii(record->answer);
        }
        spoilt_plain += record->ask.purpose == PURPOSE_CONTROL && is_spoilt(record);
    }
    const struct record *culprit = find_spoilt_stream(history);
    struct reference plain =
        culprit != NULL ? reference_of(history, culprit->ask) : (struct reference){0};
    if (plain.text != NULL && strstr(plain.text, UTF8_REPLACEMENT) == NULL) {
        bool proven = reference_compare(&plain, culprit).kind == DIFFERENCE_CHARACTERS ||
                      (spoilt >= PROVING_STREAMS && history_served(history, PURPOSE_CONTROL) > 0 &&
                       spoilt_plain == 0);
        verdict_give(judgement, proven ? VERDICT_FAIL : VERDICT_WARN, SYMPTOM_OWN, culprit,
                     "a stream has U+FFFD where the plain answer has none");
        observe_difference(judgement, culprit);
    } else if (plain.text == NULL && plain.failure != NULL) {
        verdict_inconclusive(judgement,
                             "a stream has U+FFFD, and no plain answer came to compare with: %s",
                             record_describe(plain.failure).text);
    }
    if (whole == 0) {
        verdict_inconclusive(judgement, spoilt > 0 ? "the model writes U+FFFD in plain answers too"
                                                   : "no stream had a character beyond ASCII");
    }
    verdict_pass(judgement, "whole in %d streams that had characters of several bytes", whole);
}
