/* order/: a stream holds the answer, whole and in order. Greedy text may rightly change with the
 * batch, so a failure needs a pattern that recurs, and that plain replies never show. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/slow_reader.h"
#include "conformance/tally.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#include <string.h>

#define ALONE_NS (8 * NS_PER_S)
#define LOADED_NS (15 * NS_PER_S)
#define ROUND_NS (6 * NS_PER_S)

enum {
    ROUND = 16,
    PURSUIT = 3, /* how much longer to look for a second case once there is one */
    RECURRING_TOPICS = 2,
    CHANCE_SHARE = 4, /* at most one change in this many looks structural */
};

static bool recurs(const struct departure *departure)
{
    return departure_topics(departure) >= RECURRING_TOPICS;
}

/* Where the batch changes words, a change now and then looks like a gap or a repeat. */
static bool stands_out(const struct tally *tally)
{
    return tally->structural.count > 0 &&
           CHANCE_SHARE * tally->structural.count >= tally->changed.count;
}

static bool needs_more(const struct check_context *check, const struct tally *tally, int32_t wanted,
                       int64_t budget_ns)
{
    int32_t effort = stands_out(tally) ? PURSUIT : 1;
    bool hopeless = tally->sent >= TOPIC_COUNT && tally->compared == 0;
    bool is_enough =
        recurs(&tally->structural) &&
        (tally->changed.count == 0 || departure_topics(&tally->structural) > RECURRING_TOPICS);
    return !is_enough && !hopeless &&
           check_repeats(check, tally->sent, effort * wanted, effort * budget_ns);
}

/* Usage is a witness that needs no reference: it counts fewer tokens than there were events, and
 * events that repeat the one before make up the difference. */
static bool watch_doubling(struct check_context *check, const struct probe *probe)
{
    int64_t surplus = (int64_t)probe->pieces.count - probe->facts->usage.output;
    if (!probe_is_ok(probe) || probe->facts->usage.output <= 0 || surplus <= 0) {
        return false;
    }
    int64_t repeats = 0;
    size_t offset = 0;
    for (size_t index = 1; index < probe->pieces.count; index++) {
        const struct piece *piece = &probe->pieces.items[index];
        const char *end = probe_text(probe) + piece[-1].text_end;
        size_t length = piece->text_end - piece[-1].text_end;
        if (length > 1 && length == piece[-1].length && length <= piece[-1].text_end &&
            memcmp(end - length, end, length) == 0) {
            repeats++;
            offset = piece[-1].text_end;
        }
    }
    if (repeats == surplus) {
        check_fail(check, probe, "a stream doubled text: %zu events for %d tokens by its own usage",
                   probe->pieces.count, probe_tokens(probe));
        check_quote(check, "text", probe_text(probe), offset);
    }
    return true;
}

static void pass_as_equal(struct check_context *check, const struct tally *tally, const char *when)
{
    int32_t equal = tally->compared - tally->characters.count;
    if (equal == 0) {
        check_unsure(check, "every stream spoilt characters; see stream/characters");
    }
    check_pass(check, "%d stream%s%s equalled the plain answer", equal, text_plural((size_t)equal),
               when);
}

static void stream_equals_plain(struct check_context *check)
{
    struct tally tally = {0};
    int32_t topics = reference_topics(check);
    int32_t wanted = check->run->has & NEEDS_CONCURRENCY ? topics : AMPLE_REQUESTS;
    while (needs_more(check, &tally, tally.changed.count > 0 ? 2 * wanted : wanted, ALONE_NS)) {
        tally_round(check, &tally, SAMPLING_GREEDY, true, 1);
    }
    bool always_changes = recurs(&tally.changed) && 4 * tally.changed.count > 3 * tally.compared;
    if (tally.structural.count > 0) {
        bool proven = recurs(&tally.structural) || tally.structural.count > 2;
        tally_report(check, proven ? VERDICT_FAIL : VERDICT_WARN, &tally, &tally.structural,
                     "streams");
    }
    if (tally.changed.count > 0) {
        tally_report(check, always_changes ? VERDICT_FAIL : VERDICT_WARN, &tally, &tally.changed,
                     "streams");
    }
    check->run->breaks_unaided |= tally.structural.count > 0;
    tally_expect_evidence(check, &tally);
    pass_as_equal(check, &tally, "");
}

static void judge_against_plain(struct check_context *check, const struct tally *streams,
                                int32_t round)
{
    struct tally plain = {0};
    int32_t wanted = stands_out(streams) ? MAX(streams->sent, 2 * round) : round;
    while (plain.sent < wanted && plain.structural.count == 0 && check_goes_on(check)) {
        tally_round(check, &plain, SAMPLING_GREEDY, false, round);
    }
    int proving_topics = RECURRING_TOPICS + (plain.changed.count > 0);
    if (streams->structural.count > 0) {
        bool proven = plain.compared > 0 && plain.structural.count == 0 &&
                      (plain.changed.count == 0 || stands_out(streams)) &&
                      departure_topics(&streams->structural) >= proving_topics;
        tally_report(check, proven ? VERDICT_FAIL : VERDICT_WARN, streams, &streams->structural,
                     "streams under load");
        check_observe(check, "%d of %d plain replies under the same load did the like",
                      plain.structural.count, plain.compared);
        check->run->breaks_unaided |= proven;
    } else if (plain.changed.count + plain.structural.count == 0) {
        tally_report(check, VERDICT_WARN, streams, &streams->changed, "streams under load");
    }
    check_pass(check, "nothing lost, doubled or swapped in %d streams; words vary with the batch",
               streams->compared);
}

static void order_holds_under_load(struct check_context *check)
{
    struct tally tally = {0};
    int32_t round = load_affordable(check, short_answer(check, 0, true), ROUND_NS, ROUND);
    while (needs_more(check, &tally, AMPLE_REQUESTS, LOADED_NS)) {
        tally_round(check, &tally, SAMPLING_GREEDY, true, round);
    }
    if (!tally_expect_evidence(check, &tally)) {
        return;
    }
    if (tally.structural.count + tally.changed.count > 0) {
        judge_against_plain(check, &tally, round);
    }
    if (check_goes_on(check)) {
        char *when = text_format(", %d at a time,",
                                 load_expect_batch(check, tally.most_together, tally.gain));
        pass_as_equal(check, &tally, when);
        free(when);
    }
}

static void order_holds_when_read_slowly(struct check_context *check)
{
    struct ask ask = slow_reader_ask(check);
    struct slow_reader reader = slow_reader_start(check, ask);
    slow_reader_finish(check, &reader);
    if (!probe_is_ok(reader.probe)) {
        check_unsure(check, "the slow reader's stream did not finish: %s",
                     probe_story(reader.probe).text);
        return;
    }
    ask.tokens = reader.probe->ask.tokens;
    struct reference reference = reference_make(check, ask);
    struct tally tally = {0};
    tally_add(check, &tally, &reference, reader.probe);
    if (tally.structural.count > 0) {
        reader = slow_reader_start(check, ask);
        slow_reader_finish(check, &reader);
        tally_add(check, &tally, &reference, reader.probe);
        tally_report(check, tally.structural.count > 1 ? VERDICT_FAIL : VERDICT_WARN, &tally,
                     &tally.structural, "slowly read streams");
    } else if (tally.changed.count > 0) {
        tally_report(check, VERDICT_WARN, &tally, &tally.changed, "slowly read streams");
    }
    tally_expect_evidence(check, &tally);
    pass_as_equal(check, &tally, " that was held back");
    reference_free(&reference);
}

const struct check order_checks[] = {
    {.id = "order/alone",
     .expected = "the deltas of a stream, joined, equal the plain answer",
     .usually = "deltas are cut from the text by a wrong offset, or the last is not flushed",
     .fails_on = "swap,drop,duplicate,lose-tail",
     .needs = NEEDS_STREAMS | NEEDS_PLAIN,
     .perform = stream_equals_plain,
     .watch = watch_doubling},
    {.id = "order/under-load",
     .expected = "no text is lost, doubled or swapped while other streams run",
     .usually = "chunks are sent from several threads or tasks, with nothing to keep their order",
     .fails_on = "swap-under-load",
     .needs = NEEDS_STREAMS | NEEDS_PLAIN | NEEDS_CONCURRENCY,
     .perform = order_holds_under_load},
    {.id = "order/slow-reader",
     .expected = "no text is lost, doubled or swapped when the client reads slowly",
     .usually = "a full queue drops or overwrites chunks, or a short write is not continued",
     .fails_on = "drop",
     .needs = NEEDS_STREAMS | NEEDS_PLAIN,
     .perform = order_holds_when_read_slowly},
    {.id = "order/events",
     .expected = "a choice's text comes before its finish, and [DONE] comes last",
     .fails_on = "text-after-finish",
     .needs = NEEDS_STREAMS,
     .perform = survey_streams,
     .watch = watch_stream_findings,
     .findings = FINDING_BIT(FINDING_TEXT_AFTER_FINISH) | FINDING_BIT(FINDING_FINISH_CHANGED) |
                 FINDING_BIT(FINDING_DATA_AFTER_DONE) | FINDING_BIT(FINDING_BAD_CHOICE_INDEX)},
    {0},
};
