/* determinism/: whether an answer depends on what else is running. On most servers it does, so this
 * only warns, unless the user requires otherwise. */
#include "conformance/load.h"
#include "conformance/tally.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#define BUDGET_NS (3 * NS_PER_S)

enum {
    ROUND = 16
};

/* A server that ignores the temperature would pass with greedy answers. */
static bool samples(struct check_context *check)
{
    for (int32_t topic = 0; topic < reference_topics(check); topic++) {
        const char *seeded = reference_for(check, SAMPLING_SEEDED, topic)->text;
        const char *greedy = reference_for(check, SAMPLING_GREEDY, topic)->text;
        if (seeded != NULL && greedy != NULL && !text_equal(seeded, greedy)) {
            return true;
        }
    }
    return false;
}

static void measure_changes(struct check_context *check, enum sampling sampling, const char *what)
{
    enum verdict grade = check->run->settings->require_determinism ? VERDICT_FAIL : VERDICT_WARN;
    struct tally tally = {0};
    const struct reference *first = reference_for(check, sampling, 0);
    if (first->was_refused) {
        check_skip(check, "the target does not serve such a request: %s", first->failure.text);
        return;
    }
    int32_t round = load_affordable(check, short_answer(check, 0, false), BUDGET_NS, ROUND);
    do {
        tally_round(check, &tally, sampling, false, round);
    } while (tally.compared > 0 && check_repeats(check, tally.sent, AMPLE_REQUESTS, BUDGET_NS));

    const struct departure *example = tally.changed.count > 0      ? &tally.changed
                                      : tally.structural.count > 0 ? &tally.structural
                                                                   : &tally.characters;
    int32_t changed = tally.changed.count + tally.structural.count + tally.characters.count;
    if (changed > 0) {
        check_report(check, grade, example->probe,
                     "%d of %d %s (%d%%) changed when sent %d at a time", changed, tally.compared,
                     what, 100 * changed / tally.compared, round);
        reference_observe(check, example->reference, example->probe);
    } else if (grade == VERDICT_FAIL && tally.compared == 0 && tally.lacking != NULL &&
               tally.lacking->varies) {
        check_fail(check, NULL, "%s vary even when asked for alone", what);
    } else if (tally_expect_evidence(check, &tally)) {
        int32_t running = load_expect_batch(check, tally.most_together, tally.gain);
        if (running > 1 && sampling == SAMPLING_SEEDED && !samples(check)) {
            check_unsure(check,
                         "seeded answers equal the greedy ones, so nothing was seen to be sampled");
        }
        check_pass(check, "none of %d %s changed with %d running at once", tally.compared, what,
                   running);
    }
}

static void greedy_answers_hold(struct check_context *check)
{
    measure_changes(check, SAMPLING_GREEDY, "greedy answers");
}

static void seeded_answers_hold(struct check_context *check)
{
    measure_changes(check, SAMPLING_SEEDED, "seeded answers");
}

const struct check determinism_checks[] = {
    {.id = "determinism/greedy",
     .expected = "a greedy answer is the same alone and in a batch",
     .usually = "kernels add in an order that depends on the batch; if answers get worse, padding",
     .warns_on = "batch-dependent",
     .needs = NEEDS_TEXT | NEEDS_PLAIN | NEEDS_CONCURRENCY,
     .perform = greedy_answers_hold},
    {.id = "determinism/seeded",
     .expected = "a seeded answer is the same alone and in a batch",
     .usually = "kernels depend on the batch, or its requests draw from one random generator",
     .warns_on = "batch-dependent",
     .needs = NEEDS_OPENAI | NEEDS_PLAIN | NEEDS_CONCURRENCY,
     .perform = seeded_answers_hold},
    {0},
};
