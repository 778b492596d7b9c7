/* order/ and determinism/: answers to hold against their references, and against each other. */
#include "conformance/checks/check.h"
#include "conformance/probes/references.h"
#include "conformance/probes/slow_reader.h"

#define ALONE_NS (8 * NS_PER_S)
#define LOADED_NS (15 * NS_PER_S)
#define ISOLATION_NS (8 * NS_PER_S)
#define ROUND_NS (6 * NS_PER_S)
#define INDICES_NS (5 * NS_PER_S)
#define DETERMINISM_NS (3 * NS_PER_S)

enum {
    ROUND = 16,
    FORCED_TOPICS = 4,
    INDEXED_TOKENS = 6,
};

static struct comparison subjects(struct check_context *check)
{
    return comparison_of(check_history(check), PURPOSE_SUBJECT);
}

static bool needs_more(struct check_context *check, int32_t wanted, int64_t budget_ns)
{
    struct comparison streams = subjects(check);
    bool is_hopeless = streams.sent >= TOPIC_COUNT && streams.compared == 0;
    return !is_hopeless && check_repeats(check, streams.sent, wanted, budget_ns);
}

/* Many streams at once show a rare fault sooner, so that is left to order/under-load if it can. */
static void stream_alone(struct check_context *check)
{
    int32_t wanted = check_traits(check)->pairs.works ? reference_topics(check) : AMPLE_REQUESTS;
    while (needs_more(check, subjects(check).changed.count > 0 ? 2 * wanted : wanted, ALONE_NS)) {
        references_compare_round(check, short_answer(check, 0, true), 1);
    }
}

static void stream_under_load(struct check_context *check)
{
    struct ask ask = short_answer(check, 0, true);
    int32_t round = concurrency_affordable(check, ask, ROUND_NS, ROUND);
    struct comparison streams = {0};
    while (!comparison_shows_pattern(&streams) && needs_more(check, AMPLE_REQUESTS, LOADED_NS)) {
        references_compare_round(check, ask, round);
        streams = subjects(check);
    }
    /* Plain replies under the same load are the control for any difference. */
    int32_t controls = comparison_stands_out(&streams) ? MAX(streams.sent, 2 * round) : round;
    struct comparison plain = {0};
    while (streams.structural.count + streams.changed.count > 0 && plain.sent < controls &&
           plain.structural.count == 0 && check_goes_on(check)) {
        references_compare_round(
            check, with_purpose(short_answer(check, 0, false), PURPOSE_CONTROL), round);
        plain = comparison_of(check_history(check), PURPOSE_CONTROL);
    }
    concurrency_measure(check);
}

static void read_slowly(struct check_context *check)
{
    struct slow_reader reader = slow_reader_start(check, slow_reader_ask(check));
    slow_reader_finish(check, &reader);
    if (!record_finished(reader.record) || reader.record->facts->content_chunks == 0) {
        return;
    }
    reference_ask(check, reader.record->ask);
    references_confirm_differing(check, reader.record);
    if (subjects(check).structural.count > 0) {
        reader = slow_reader_start(check, reader.record->ask);
        slow_reader_finish(check, &reader);
    }
}

/* With forced tokens every topic runs beside every other, and some rounds are plain. Without them
 * two topics run at a time, so that a foreign word has only one place to come from. */
static void send_unlike_answers(struct check_context *check)
{
    int32_t round = concurrency_affordable(check, short_answer(check, 0, true), ROUND_NS, ROUND);
    struct ask ask = forced_answer(check, FORCED_TOPICS);
    bool is_forced = ask.sampling == SAMPLING_FORCED;
    int32_t pairs = reference_topics(check) / 2;
    for (ask.topic = 0; !is_forced && ask.topic < 2 * pairs; ask.topic++) {
        reference_ask(check, ask);
    }
    for (int32_t done = 0; check_repeats(check, done * round, AMPLE_REQUESTS + ROUND, ISOLATION_NS);
         done++) {
        struct batch batch = {check};
        ask.stream = !is_forced || done % 4 != 1;
        while (batch.count < round) {
            ask.topic =
                is_forced ? batch.count % FORCED_TOPICS : 2 * (done % pairs) + batch.count % 2;
            batch_add(&batch, ask);
        }
        wait_for_all(check);
        if (!is_forced) {
            references_confirm_differing(check, batch.first);
        }
    }
}

/* Sends `ask` plain, and if that works, many more times in both modes. */
static void send_indexed(struct check_context *check, struct ask ask, int32_t most)
{
    for (int32_t index = 0; ask.prompts != NULL && index < ask.choices; index++) {
        struct ask single = {.purpose = PURPOSE_REFERENCE,
                             .dialect = ask.dialect,
                             .tokens = ask.tokens,
                             .prompt = ask.prompts[index]};
        if (!record_is_ok(probe_run(check, single))) {
            return;
        }
    }
    ask.first_use = true;
    if (!record_was_served(probe_run(check, ask))) {
        return;
    }
    ask.first_use = false;
    int32_t count = concurrency_affordable(check, ask, INDICES_NS, most);
    struct batch batch = {check};
    while (batch.count < count) {
        ask.stream = batch.count % 4 != 3;
        batch_add(&batch, ask);
    }
    wait_for_all(check);
}

static void send_several_in_one(struct check_context *check)
{
    static const char *const prompts[] = {"The sea is", "To bake bread,"};
    static const char *const inputs[] = {"The sea is deep.", "def sort(items): pass", "Bread"};
    const struct target *target = check_target(check);
    if (target_takes(target, FEATURE_CHOICES)) {
        /* Some servers refuse several greedy choices. */
        struct ask ask = {
            .label = "n = 2", .tokens = INDEXED_TOKENS, .choices = 2, .sampling = SAMPLING_RANDOM};
        send_indexed(check, ask, AMPLE_REQUESTS);
    }
    /* An API that has choices may stand beside completions, which takes a list of prompts. */
    if (target_takes(target, FEATURE_CHOICES) && check_is_undecided(check)) {
        struct ask ask = {.label = "prompt arrays",
                          .tokens = INDEXED_TOKENS,
                          .prompts = prompts,
                          .choices = COUNT_OF(prompts)};
        ask.dialect = target_takes(target, FEATURE_BATCH) ? NULL : &completions_dialect;
        send_indexed(check, ask, AMPLE_REQUESTS);
    }
    if (check_is_undecided(check)) {
        struct ask ask = {.label = "embeddings",
                          .dialect = embeddings_route(check),
                          .prompts = inputs,
                          .choices = COUNT_OF(inputs)};
        send_indexed(check, ask, AMPLE_REQUESTS / 2);
    }
}

static void send_batches_of(struct check_context *check, enum sampling sampling)
{
    struct ask ask = short_answer(check, 0, false);
    ask.sampling = sampling;
    const struct record *failure = reference_ask(check, ask).failure;
    if (failure != NULL && record_was_refused(failure)) {
        return;
    }
    int32_t round = concurrency_affordable(check, ask, DETERMINISM_NS, ROUND);
    do {
        references_compare_round(check, ask, round);
    } while (subjects(check).compared > 0 &&
             check_repeats(check, subjects(check).sent, AMPLE_REQUESTS, DETERMINISM_NS));
    concurrency_measure(check);
}

static void send_greedy_batches(struct check_context *check)
{
    send_batches_of(check, SAMPLING_GREEDY);
}

/* A greedy answer that differs shows that the seeded ones were sampled. */
static void send_seeded_batches(struct check_context *check)
{
    send_batches_of(check, SAMPLING_SEEDED);
    for (int32_t topic = 0; topic < reference_topics(check); topic++) {
        struct ask ask = short_answer(check, topic, false);
        ask.sampling = SAMPLING_SEEDED;
        const char *seeded = reference_of(check_history(check), ask).text;
        ask.sampling = SAMPLING_GREEDY;
        if (seeded != NULL && !text_equal(seeded, reference_ask(check, ask).text)) {
            return;
        }
    }
}

#define BOTH_MODES (NEEDS_STREAMS | NEEDS_PLAIN)
#define PLAIN_BATCHES (NEEDS_TEXT | NEEDS_PLAIN | NEEDS_PAIRS)

const struct check order_checks[] = {
    {RULE_ORDER_ALONE, stream_alone, judge_order_alone, BOTH_MODES},
    {RULE_ORDER_UNDER_LOAD, stream_under_load, judge_order_under_load, BOTH_MODES | NEEDS_PAIRS},
    {RULE_ORDER_SLOW_READER, read_slowly, judge_order_read_slowly, BOTH_MODES, .is_serial = true},
    {RULE_ORDER_EVENTS, survey_streams, NULL, NEEDS_STREAMS},
    {RULE_ORDER_NUMBERING, survey_streams, NULL, NEEDS_STREAMS | NEEDS_TYPED_EVENTS},
    {RULE_ORDER_LIFECYCLE, survey_streams, NULL, NEEDS_STREAMS | NEEDS_TYPED_EVENTS},
    {RULE_ORDER_FINAL_TEXT, survey_streams, NULL, NEEDS_STREAMS | NEEDS_REPEATED_TEXT},
    {RULE_ORDER_ISOLATION, send_unlike_answers, judge_isolation, PLAIN_BATCHES},
    {RULE_ORDER_INDICES, send_several_in_one, judge_indices, NEEDS_PLAIN | NEEDS_OTHER_ROUTES},
    {RULE_DETERMINISM_GREEDY, send_greedy_batches, judge_determinism, PLAIN_BATCHES,
     FEATURE_BIT(FEATURE_TEMPERATURE)},
    {RULE_DETERMINISM_SEEDED, send_seeded_batches, judge_determinism, PLAIN_BATCHES,
     FEATURE_BIT(FEATURE_TEMPERATURE) | FEATURE_BIT(FEATURE_SEED)},
    {0},
};
