/* disconnect/: clients leave in each phase, streamed and plain, by close and by reset, from an idle
 * and from a busy server. Bystanders and a next request show whether that did harm. */
#include "conformance/checks/check.h"
#include "conformance/probes/baseline.h"
#include "conformance/probes/references.h"

#define DECODE_NS (10 * NS_PER_S)
#define PHASE_NS (3 * NS_PER_S)
#define LEAVER_NS (600 * NS_PER_MS)
#define CROWD_NS (3 * NS_PER_S)
#define PREFILL_NS (60 * NS_PER_MS)
#define QUEUED_JITTER_NS (20 * NS_PER_MS)
#define SOAK_ROUND_NS (10 * NS_PER_S)

enum {
    CELLS_IN_A_PHASE = 8,
    CROWD = 16,
    CONTROLS = 4,
    MAX_PREFILL_WORDS = 1000,
    MAX_CROWD_WORDS = 4000, /* a full cache is for hang/kv-pressure to try */
    ENDING_TOKENS = 3,
    MAX_DECODE_TOKENS = 4,
    MAX_SOAK_ROUNDS_KEPT = 20, /* one that warns again and again has shown enough by then */
};

struct cell {
    enum phase phase;
    bool stream;
    enum drop_style style;
    bool busy;
    /* Where a bias works, any token of the leavers' is known at sight. */
    struct ask witness;
    int32_t prefill_words;
};

static struct ask leaver_ask(struct check_context *check, const struct cell *cell)
{
    const struct traits *traits = check_traits(check);
    struct ask ask = long_answer(check, LEAVER_NS, cell->stream);
    ask.sampling = cell->witness.sampling;
    ask.first_forced = cell->witness.first_forced;
    ask.drop = (struct drop_plan){.moment = DROP_AFTER_SENDING, .style = cell->style};
    int32_t tokens = (int32_t)check_random(check, 1, MAX_DECODE_TOKENS);
    if (cell->phase == PHASE_QUEUED) {
        ask.drop.delay_ns = check_random(check, 0, cell->busy ? QUEUED_JITTER_NS : NS_PER_MS);
    } else if (cell->phase == PHASE_PREFILL) {
        ask.filler_words = cell->prefill_words;
        int64_t prefill_ns = traits->first_token_ns + ask.filler_words * traits->prompt_word_ns;
        ask.drop.delay_ns = check_random(check, prefill_ns / 5, prefill_ns - prefill_ns / 5);
    } else if (cell->phase == PHASE_END) {
        ask.tokens = ENDING_TOKENS;
        ask.drop.moment = DROP_AT_THE_END;
    } else if (cell->stream) {
        ask.drop.moment = DROP_AFTER_TOKENS;
        ask.drop.tokens = tokens;
    } else {
        ask.drop.delay_ns = traits->first_token_ns + (tokens + 1) * traits->token_ns;
    }
    return ask;
}

/* They are under way before the leavers come. To make those queue, they take every slot. */
static void start_bystanders(struct check_context *check, const struct cell *cell)
{
    const struct traits *traits = check_traits(check);
    int32_t count = cell->phase == PHASE_QUEUED && can_queue_behind_bystanders(traits)
                        ? traits->concurrency.streams
                        : MIN(traits->concurrency.streams / 2, 2);
    count = traits->concurrency.is_limit ? count : MAX(count, 1);
    const struct record *first = batch_start(check, cell->witness, count);
    if (traits->streams.works) {
        wait_for_content(first);
    }
}

static int32_t count_leavers(struct check_context *check, const struct cell *cell)
{
    const struct concurrency *concurrency = &check_traits(check)->concurrency;
    struct ask brief = {.tokens = MAX_DECODE_TOKENS, .filler_words = cell->prefill_words};
    int32_t count = cell->busy ? concurrency_affordable(check, brief, CROWD_NS, CROWD) : 1;
    if ((cell->phase != PHASE_QUEUED || !cell->stream) && concurrency->is_limit) {
        count = MIN(count, 2 * concurrency->streams);
    }
    return wait_is_slow(check) ? 1 : MIN(count, MAX_CROWD_WORDS / MAX(cell->prefill_words, 1));
}

/* Displaced text counts unless the same comes of a batch with no drop in it. */
static void send_controls_if_needed(struct check_context *check, const struct cell *cell,
                                    const struct record *before)
{
    bool is_needed = false;
    for (const struct record *record = before->next; record != NULL; record = record->next) {
        is_needed |= has_displaced_text(record);
    }
    if (is_needed && check_goes_on(check)) {
        batch_run(check, with_purpose(cell->witness, PURPOSE_CONTROL),
                  concurrency_allowed(check, CONTROLS));
    }
}

static int32_t run_cell(struct check_context *check, const struct cell *cell)
{
    int32_t count = count_leavers(check, cell);
    const struct record *before = check_history(check)->last;
    if (cell->busy) {
        start_bystanders(check, cell);
    }
    struct batch leavers = {check};
    while (leavers.count < count) {
        batch_add(&leavers, leaver_ask(check, cell));
    }
    /* When busy, one more is already waiting to take over a slot. */
    const struct record *last = cell->busy ? probe_start(check, cell->witness) : NULL;
    int32_t dropped = 0;
    FOR_EACH_IN_BATCH (leaver, leavers.first) {
        wait_for_end(leaver);
        dropped += leaver->dropped_ns != 0;
    }
    if (check_goes_on(check) && (last == NULL || !wait_is_slow(check))) {
        struct ask next = with_purpose(cell->witness, PURPOSE_NEXT);
        next.stream = cell->stream;
        last = probe_start(check, next);
    }
    wait_for_all(check);
    if (last == NULL || !record_is_ok(last)) {
        check_liveness(check);
    }
    send_controls_if_needed(check, cell, before);
    return dropped;
}

/* Returns how many requests it dropped. */
static int32_t try_cell(struct check_context *check, enum phase phase, int32_t number)
{
    const struct traits *traits = check_traits(check);
    struct cell cell = {.phase = phase,
                        .stream = (number & 4) == 0,
                        .style = number & 1 ? DROP_WITH_RESET : DROP_WITH_CLOSE,
                        .busy = (number & 2) != 0};
    if (!(cell.stream ? traits->streams : traits->plain).works ||
        (cell.busy && !traits->pairs.works)) {
        return 0;
    }
    concurrency_measure(check);
    cell.witness = with_purpose(forced_answer(check, 2), PURPOSE_BYSTANDER);
    /* Unless it is forced, the second topic would test split characters too. */
    cell.witness.topic = cell.witness.sampling == SAMPLING_FORCED ? 1 : TOPIC_UNICODE + 1;
    /* Before any drop, because what a drop leaves behind would make it seem unsteady. */
    reference_confirm(check, cell.witness);
    if (phase == PHASE_PREFILL) {
        int32_t context = check_target(check)->max_context;
        int32_t room = MIN((context > 0 ? context : MAX_PREFILL_WORDS) / 4, MAX_PREFILL_WORDS);
        cell.prefill_words = MIN(baseline_prompt_words(check, PREFILL_NS), room);
    }
    char *name = text_format("a %s was %s %s", cell.stream ? "stream" : "plain request",
                             cell.style == DROP_WITH_RESET ? "reset" : "closed", phase_name(phase));
    cell.witness.label = name;
    int32_t dropped = check_goes_on(check) ? run_cell(check, &cell) : 0;
    free(name);
    return dropped;
}

/* Every cell once, and then the busy ones, which drop many at a time, while time allows. */
static void drop_in_phase(struct check_context *check, enum phase phase)
{
    int32_t streams = 0;
    for (int32_t cell = 0; cell < CELLS_IN_A_PHASE && check_is_undecided(check); cell++) {
        int32_t count = try_cell(check, phase, cell);
        streams += cell < CELLS_IN_A_PHASE / 2 ? count : 0;
    }
    int32_t wanted = phase == PHASE_DECODE || phase == PHASE_END ? AMPLE_REQUESTS : 2 * CROWD;
    int32_t busy = check_traits(check)->pairs.works ? 2 : 0;
    for (int32_t round = 0;
         streams > 0 && round < wanted &&
         check_repeats(check, streams, wanted, phase == PHASE_DECODE ? DECODE_NS : PHASE_NS);
         round++) {
        streams += try_cell(check, phase, busy + round % 2);
    }
}

static void drop_while_queued(struct check_context *check)
{
    drop_in_phase(check, PHASE_QUEUED);
}

static void drop_in_prefill(struct check_context *check)
{
    drop_in_phase(check, PHASE_PREFILL);
}

static void drop_in_decode(struct check_context *check)
{
    drop_in_phase(check, PHASE_DECODE);
}

static void drop_at_the_end(struct check_context *check)
{
    drop_in_phase(check, PHASE_END);
}

static void soak_round(struct check_context *check)
{
    struct ask ask = short_answer(check, 0, check_random(check, 0, 1) == 0);
    int32_t most = concurrency_affordable(check, ask, SOAK_ROUND_NS, MAX_ORDINARY_COMPANY);
    references_compare_round(check, ask, (int32_t)check_random(check, 1, most));
    enum flaw flaw = (enum flaw)check_random(check, FLAW_NONE + 1, FLAW_COUNT - 1);
    batch_run(check, with_purpose(bad_request(flaw, check_random(check, 0, 1) == 0), PURPOSE_LOAD),
              1);
    try_cell(check, (enum phase)check_random(check, 0, PHASE_COUNT - 1),
             (int32_t)check_random(check, 0, CELLS_IN_A_PHASE - 1));
    check_liveness(check);
}

/* Load, bad requests and drops, mixed at random for as long as the user asks, for faults that are
 * rarer than the other checks can reach. */
static void soak(struct check_context *check)
{
    const struct history *history = check_history(check);
    int64_t until_ns = clock_now_ns() + check_settings(check)->soak_ns - check_spent_ns(check);
    soak_round(check);
    for (int32_t rounds_kept = 0; check_is_undecided(check) && clock_now_ns() < until_ns;) {
        const struct record *before = history->last;
        soak_round(check);
        bool may_be_cited = false;
        for (const struct record *record = before->next; record != NULL; record = record->next) {
            may_be_cited |= soak_may_cite(record);
        }
        if (may_be_cited && rounds_kept < MAX_SOAK_ROUNDS_KEPT) {
            rounds_kept++;
        } else if (check_is_undecided(check)) {
            check_forget(check, before);
        }
    }
}

const struct check disconnect_checks[] = {
    {RULE_DISCONNECT_DECODE, drop_in_decode, judge_decode_drops, NEEDS_TEXT,
     .has_bystanders = true},
    {RULE_DISCONNECT_PREFILL, drop_in_prefill, judge_prefill_drops, .has_bystanders = true},
    {RULE_DISCONNECT_QUEUED, drop_while_queued, judge_queued_drops, .has_bystanders = true},
    {RULE_DISCONNECT_AT_THE_END, drop_at_the_end, judge_final_drops, .has_bystanders = true},
    {RULE_DISCONNECT_SOAK, soak, judge_soak, NEEDS_SOAK, .has_bystanders = true},
    {0},
};
