/* disconnect/: a client that walks away harms neither the server nor anybody else. */
#include "conformance/groups/disconnect.h"

#include "conformance/baseline.h"
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/reference.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#include <stdio.h>
#include <string.h>

#define DECODE_NS (10 * NS_PER_S)
#define PHASE_NS (3 * NS_PER_S)
#define LEAVER_NS (600 * NS_PER_MS)
#define CROWD_NS (3 * NS_PER_S)
#define PREFILL_NS (60 * NS_PER_MS)
#define QUEUED_JITTER_NS (20 * NS_PER_MS)

enum {
    CROWD = 16,
    MOST_HOLDERS = 40,
    MOST_PREFILL_WORDS = 1000,
    ENDING_TOKENS = 3,
    MOST_DECODE_TOKENS = 4,
    LEAVER_TOPIC = 0,
    WITNESS_TOPIC = 1,
    RECOGNISABLE_BYTES = 12,
    PROVING_ANSWERS = 2,
};

static const char *const phase_names[PHASE_COUNT] = {"while queued", "in prefill", "in decode",
                                                     "at the end"};

struct cell {
    enum phase phase;
    bool stream;
    enum drop_style style;
    bool busy;
    char name[80]; /* "a stream was reset in decode" */
    /* Where logit_bias works, any token of the leaver's is known at sight. */
    enum sampling sampling;
    struct reference *leaver;
    struct reference *witness;
    int32_t prefill_words;
};

static int64_t jitter(struct check_context *check, int64_t least, int64_t most)
{
    return random_between(&check->run->random, least, MAX(most, least));
}

static struct ask leaver_ask(struct check_context *check, const struct cell *cell)
{
    const struct baseline *baseline = &check->run->baseline;
    struct ask ask = long_answer(check, LEAVER_NS, cell->stream);
    ask.members = cell->leaver->ask.members;
    ask.special = true;
    ask.drop = (struct drop_plan){.moment = DROP_AFTER_SENDING, .style = cell->style};
    int32_t tokens = (int32_t)jitter(check, 1, MOST_DECODE_TOKENS);
    if (cell->phase == PHASE_QUEUED) {
        ask.drop.delay_ns = jitter(check, 0, cell->busy ? QUEUED_JITTER_NS : NS_PER_MS);
    } else if (cell->phase == PHASE_PREFILL) {
        ask.filler_words = cell->prefill_words;
        int64_t prefill_ns = baseline->first_token_ns + ask.filler_words * baseline->prompt_word_ns;
        ask.drop.delay_ns = jitter(check, prefill_ns / 5, prefill_ns - prefill_ns / 5);
    } else if (cell->phase == PHASE_END) {
        ask.tokens = ENDING_TOKENS;
        ask.drop.moment = DROP_AT_THE_END;
    } else if (cell->stream) {
        ask.drop.moment = DROP_AFTER_TOKENS;
        ask.drop.tokens = tokens;
    } else {
        ask.drop.delay_ns = baseline->first_token_ns + (tokens + 1) * baseline->token_ns;
    }
    return ask;
}

static struct ask witness_ask(const struct cell *cell, bool stream)
{
    struct ask ask = reference_ask(cell->witness, stream);
    ask.special = true;
    return ask;
}

/* Something has been put before the answer, which then runs into its cap. */
static bool starts_late(const struct reference *reference, const struct probe *probe)
{
    char *start = text_copy_bytes(reference->text, strnlen(reference->text, RECOGNISABLE_BYTES));
    char *text = answer_text(probe);
    bool late = !text_starts_with(text, start) && strstr(text, start) != NULL;
    free(text);
    free(start);
    return late;
}

static void judge_text(struct check_context *check, const struct cell *cell,
                       const struct probe *probe, const char *who)
{
    struct run *run = check->run;
    struct reference *witness = cell->witness;
    if (!check_goes_on(check) || reference_compare(witness, probe).kind == DIFFERENCE_NONE) {
        return;
    }
    if (run_has_failed(run, "order/isolation")) {
        check_unsure(check, "%s got other text, but so do requests when no client leaves", who);
        return;
    }
    if (strstr(probe_text(probe), ask_marker(LEAVER_TOPIC)) != NULL ||
        (cell->sampling == SAMPLING_FORCED &&
         reference_is_heard_in(cell->leaver, witness, probe))) {
        check_fail(check, probe, "%s got the text of a dropped request, after %s", who, cell->name);
        reference_observe(check, witness, probe);
        return;
    }
    if (!reference_confirm(check, witness) || run->breaks_unaided) {
        return;
    }
    enum difference_kind kind = reference_compare(witness, probe).kind;
    kind = kind != DIFFERENCE_NONE && starts_late(witness, probe) ? DIFFERENCE_EXTRA : kind;
    if (difference_is_structural(kind)) {
        /* Unless the same comes of a batch with no drop in it. */
        struct batch control =
            batch_start(check, witness_ask(cell, true), load_allowed(check, MOST_DECODE_TOKENS));
        wait_for_all(check);
        for (size_t index = 0; index < control.count; index++) {
            if (text_equal(probe_text(batch_at(&control, index)), probe_text(probe))) {
                return;
            }
        }
        check_report(check, ++run->stale_answers >= PROVING_ANSWERS ? VERDICT_FAIL : VERDICT_WARN,
                     probe, "%s %s, after %s", who, difference_verb(kind), cell->name);
        reference_observe(check, witness, probe);
    }
}

static void judge_witness(struct check_context *check, const struct cell *cell,
                          const struct probe *probe, const char *who)
{
    if (probe_is_ok(probe) || probe->status->outcome == OUTCOME_REJECTED ||
        probe_met_full_cache(probe)) {
        return;
    }
    bool down = probe->status->outcome == OUTCOME_HANG || probe->status->sent_ns == 0;
    if (check->run->breaks_unaided && !down) {
        check_unsure(check, "%s failed, but so do requests when no client leaves", who);
    } else {
        check_fail(check, probe, "%s %s, after %s", who,
                   probe->status->outcome == OUTCOME_HANG ? "hung" : "failed", cell->name);
    }
}

static bool can_hold_every_slot(const struct width *width)
{
    return width->is_limit && width->streams <= MOST_HOLDERS;
}

/* Bystanders that are under way before the leavers come. To make those queue, they take every slot.
 */
static struct batch start_bystanders(struct check_context *check, const struct cell *cell)
{
    const struct width *width = &check->run->width;
    int32_t count = cell->phase == PHASE_QUEUED && can_hold_every_slot(width)
                        ? width->streams
                        : MIN(width->streams / 2, 2);
    count = width->is_limit ? count : MAX(count, 1);
    struct batch batch = batch_start(check, witness_ask(cell, true), cell->busy ? count : 0);
    if (check->run->has & NEEDS_STREAMS) {
        wait_for_content(&batch);
    }
    return batch;
}

/* Judges each request of a cell whose client did not mean to leave. */
static void judge_stayers(struct check_context *check, const struct cell *cell,
                          const struct batch *all, const struct probe *last,
                          void (*judge)(struct check_context *check, const struct cell *cell,
                                        const struct probe *probe, const char *who))
{
    for (size_t index = 0; index < all->count && check->entry.verdict != VERDICT_FAIL; index++) {
        const struct probe *probe = batch_at(all, index);
        if (probe->ask.drop.moment == DROP_NEVER) {
            judge(check, cell, probe, probe == last ? "the next request" : "a bystander");
        }
    }
}

static int32_t try_cell(struct check_context *check, const struct cell *cell)
{
    struct ask brief = {.tokens = MOST_DECODE_TOKENS, .filler_words = cell->prefill_words};
    int32_t count = cell->busy ? load_affordable(check, brief, CROWD_NS, CROWD) : 1;
    if ((cell->phase != PHASE_QUEUED || !cell->stream) && check->run->width.is_limit) {
        count = MIN(count, 2 * check->run->width.streams);
    }
    count = wait_is_slow(check->run) ? 1 : count;
    struct batch bystanders = start_bystanders(check, cell);
    struct batch leavers = batch_begin(check);
    for (int32_t index = 0; index < count; index++) {
        batch_add(&leavers, leaver_ask(check, cell));
    }
    /* When busy, one more is already waiting to take over a slot. */
    struct probe *next = cell->busy ? probe_start(check, witness_ask(cell, true)) : NULL;
    int32_t dropped = 0;
    for (size_t index = 0; index < leavers.count; index++) {
        wait_for_end(batch_at(&leavers, index));
        dropped += batch_at(&leavers, index)->dropped_ns != 0;
    }
    bool has_last = check->saw_hang || (next != NULL && wait_is_slow(check->run));
    const struct probe *last =
        has_last ? next : probe_start(check, witness_ask(cell, cell->stream));
    wait_for_all(check);

    struct batch all = {check->run, bystanders.first, check->run->probes.count - bystanders.first};
    judge_stayers(check, cell, &all, last, judge_witness);
    if (last == NULL || !probe_is_ok(last)) {
        expect_target_alive(check);
    }
    judge_stayers(check, cell, &all, last, judge_text);
    return dropped;
}

int32_t disconnect_try(struct check_context *check, enum phase phase, int32_t number)
{
    const struct run *run = check->run;
    struct cell cell = {.phase = phase,
                        .stream = (number & 4) == 0,
                        .style = number & 1 ? DROP_WITH_RESET : DROP_WITH_CLOSE,
                        .busy = (number & 2) != 0};
    if (!(run->has & (cell.stream ? NEEDS_STREAMS : NEEDS_PLAIN)) ||
        (cell.busy && !(run->has & NEEDS_CONCURRENCY))) {
        return 0;
    }
    load_width(check);
    cell.sampling = references_can_force(check, 2) ? SAMPLING_FORCED : SAMPLING_GREEDY;
    cell.leaver = reference_for(check, cell.sampling, LEAVER_TOPIC);
    cell.witness = reference_for(check, cell.sampling, WITNESS_TOPIC);
    /* Before any drop, because what a drop leaves behind would make it seem unsteady. */
    reference_confirm(check, cell.witness);
    if (phase == PHASE_PREFILL) {
        int32_t room =
            run->target->max_context > 0 ? run->target->max_context / 4 : MOST_PREFILL_WORDS / 4;
        cell.prefill_words =
            MIN(baseline_prompt_words(check, PREFILL_NS), MIN(room, MOST_PREFILL_WORDS));
    }
    snprintf(cell.name, sizeof cell.name, "a %s was %s %s",
             cell.stream ? "stream" : "plain request",
             cell.style == DROP_WITH_RESET ? "reset" : "closed", phase_names[phase]);
    return try_cell(check, &cell);
}

/* As far as a client can see. The moment of a plain request is only timed. */
static bool was_dropped_in(const struct probe *probe, enum phase phase)
{
    bool had_content = probe->facts->content_chunks > 0;
    if (probe->status->outcome != OUTCOME_CANCELLED || probe->status->sent_ns == 0) {
        return false;
    }
    if (phase == PHASE_DECODE) {
        return probe->ask.stream ? had_content && !probe->run->baseline.buffers
                                 : probe->status->headers_ns == 0;
    }
    return phase == PHASE_END || !had_content;
}

static void conclude(struct check_context *check, enum phase phase)
{
    const struct run *run = check->run;
    int32_t dropped = 0;
    bool has_witness = false;
    for (size_t index = 0; index < run->probes.count; index++) {
        const struct probe *probe = run->probes.items[index];
        has_witness |= dropped > 0 && !probe->is_aside && probe_was_served(probe);
        dropped += was_dropped_in(probe, phase);
    }
    if (dropped == 0) {
        check_unsure(check, "no request could be dropped %s", phase_names[phase]);
    } else if (!has_witness) {
        check_unsure(check, "no request was served after the drops, to show whether they did harm");
    } else if (phase == PHASE_QUEUED && !can_hold_every_slot(&run->width)) {
        check_unsure(
            check,
            "no harm from %d drops just after sending, but the target could not be made to queue",
            dropped);
    }
    check_pass(check, "no harm from %d drops %s", dropped, phase_names[phase]);
}

/* Every cell once, and then the busy ones, which drop many at a time, while time allows. */
static void survives_drops(struct check_context *check, enum phase phase)
{
    int32_t streams = 0;
    for (int32_t cell = 0; cell < CELLS_IN_A_PHASE && check_goes_on(check); cell++) {
        int32_t count = disconnect_try(check, phase, cell);
        streams += cell < CELLS_IN_A_PHASE / 2 ? count : 0;
    }
    int32_t wanted = phase == PHASE_DECODE ? AMPLE_REQUESTS : 2 * CROWD;
    int32_t busy = check->run->has & NEEDS_CONCURRENCY ? 2 : 0;
    for (int32_t round = 0;
         streams > 0 && round < wanted &&
         check_repeats(check, streams, wanted, phase == PHASE_DECODE ? DECODE_NS : PHASE_NS);
         round++) {
        streams += disconnect_try(check, phase, busy + round % 2);
    }
    conclude(check, phase);
}

static void survives_queued_drops(struct check_context *check)
{
    survives_drops(check, PHASE_QUEUED);
}

static void survives_prefill_drops(struct check_context *check)
{
    survives_drops(check, PHASE_PREFILL);
}

static void survives_decode_drops(struct check_context *check)
{
    survives_drops(check, PHASE_DECODE);
}

static void survives_final_drops(struct check_context *check)
{
    survives_drops(check, PHASE_END);
}

const struct check disconnect_checks[] = {
    {.id = "disconnect/decode",
     .expected = "a client that leaves in mid-answer harms no other request, nor the server",
     .usually = "a failed write is not handled, the abort frees what the running batch still uses, "
                "or the dropped request's tokens stay in a shared queue",
     .fails_on = "crash-on-disconnect,wedge-on-disconnect,kills-bystander,stale-tokens",
     .needs = NEEDS_TEXT,
     .must_recover = true,
     .perform = survives_decode_drops},
    {.id = "disconnect/prefill",
     .expected =
         "a client that leaves before its first token harms no other request, nor the server",
     .usually = "the abort assumes that the request has begun to generate",
     .fails_on = "crash-on-disconnect",
     .must_recover = true,
     .perform = survives_prefill_drops},
    {.id = "disconnect/queued",
     .expected = "a client that leaves the queue harms no other request, nor the server",
     .usually = "the abort assumes that the request is running, or skips waking the next in line",
     .fails_on = "wedge-on-disconnect",
     .must_recover = true,
     .perform = survives_queued_drops},
    {.id = "disconnect/at-the-end",
     .expected = "a client that leaves as its answer ends harms no other request, nor the server",
     .usually = "the request is released twice: once for its finish, and once for the abort",
     .fails_on = "crash-at-end",
     .must_recover = true,
     .perform = survives_final_drops},
    {0},
};
