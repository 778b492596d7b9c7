/* order/: each choice or embedding of a request comes under its own index. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#include <math.h>

#define INDICES_NS (5 * NS_PER_S)

enum {
    INDEXED_TOKENS = 6
};

/* False when the target refused or ignored the request for two choices. */
static bool judge_two_choices(struct check_context *check, const struct probe *probe)
{
    uint64_t misplaced =
        FINDING_BIT(FINDING_BAD_CHOICE_INDEX) | FINDING_BIT(FINDING_TEXT_AFTER_FINISH);
    expect_no_findings(check, probe, misplaced);
    bool has_second = probe->choices[1].text.length + probe->choices[1].reasoning.length > 0;
    int32_t events = probe->ask.stream ? (int32_t)probe->pieces.count : INT32_MAX;
    int32_t cap = probe->ask.tokens;
    if (!has_second && MIN(events, probe_words(probe)) > cap && probe->facts->usage.output != cap &&
        !check->run->breaks_unaided && !check->run->exceeds_caps) {
        check_fail(check, probe, "the text of both choices came with index 0");
        check_quote(check, "choice 0", probe_text(probe), 0);
    } else if (has_second && probe->status->outcome == OUTCOME_TRUNCATED && probe->facts->done) {
        check_fail(check, probe, "both choices had text, but only one got a finish reason");
    }
    return probe_was_served(probe);
}

/* Sends `ask` plain, and if that works, many more times in both modes. `singles` are the answers to
 * each of its two prompts alone, or NULL. Returns whether it works. */
static bool try_two_choices(struct check_context *check, struct ask ask, const char *const *singles)
{
    ask.choices = 2;
    ask.special = true;
    ask.first_use = true;
    const struct probe *first = probe_run(check, ask);
    ask.first_use = false;
    if (!judge_two_choices(check, first)) {
        return false;
    }
    int32_t count = load_affordable(check, ask, INDICES_NS, AMPLE_REQUESTS);
    struct batch batch = batch_begin(check);
    for (int32_t index = 0; index < count; index++) {
        ask.stream = index % 4 != 3;
        batch_add(&batch, ask);
    }
    wait_for_all(check);
    for (size_t index = 0; index < batch.count; index++) {
        const struct probe *probe = batch_at(&batch, index);
        if (judge_two_choices(check, probe) && singles != NULL &&
            !text_equal(singles[0], singles[1]) && text_equal(probe_text(probe), singles[1]) &&
            text_equal(buffer_text(&probe->choices[1].text), singles[0])) {
            check_fail(check, probe, "each of two prompts got the other's answer");
        }
    }
    return batch_served(&batch) > 0;
}

static bool try_prompt_array(struct check_context *check)
{
    struct ask ask = {.tokens = INDEXED_TOKENS, .dialect = &completions_dialect, .special = true};
    const char *singles[2];
    for (size_t index = 0; index < COUNT_OF(singles); index++) {
        ask.prompt = index == 0 ? "The sea is" : "To bake bread,";
        const struct probe *single = probe_run(check, ask);
        if (!probe_is_ok(single)) {
            return false;
        }
        singles[index] = probe_text(single);
    }
    ask.members = "{\"prompt\":[\"The sea is\",\"To bake bread,\"]}";
    return try_two_choices(check, ask, singles);
}

static double distance(const struct choice *left, const struct choice *right)
{
    double sum = 0;
    for (size_t index = 0; index < MIN(left->vector.count, right->vector.count); index++) {
        sum += pow((double)left->vector.items[index] - right->vector.items[index], 2);
    }
    return sqrt(sum);
}

static bool try_embedding_batch(struct check_context *check)
{
    static const char *const inputs[] = {"The sea is deep.", "def sort(items): pass", "Bread"};
    struct ask ask = {.dialect = &embeddings_dialect, .special = true};
    const struct probe *singles[COUNT_OF(inputs)];
    for (size_t index = 0; index < COUNT_OF(inputs); index++) {
        ask.prompt = inputs[index];
        singles[index] = probe_run(check, ask);
        if (!probe_is_ok(singles[index])) {
            return false;
        }
    }
    char *members =
        text_format("{\"input\":[\"%s\",\"%s\",\"%s\"]}", inputs[0], inputs[1], inputs[2]);
    ask.members = members;
    ask.choices = COUNT_OF(inputs);
    struct batch batch =
        batch_start(check, ask, load_affordable(check, ask, INDICES_NS, AMPLE_REQUESTS / 2));
    wait_for_all(check);
    free(members);
    for (size_t index = 0; index < batch.count; index++) {
        const struct probe *probe = batch_at(&batch, index);
        expect_no_findings(check, probe, FINDING_BIT(FINDING_BAD_CHOICE_INDEX));
        for (size_t own = 0; probe_is_ok(probe) && own < COUNT_OF(inputs); own++) {
            const struct choice *got = &probe->choices[own];
            for (size_t other = 0; other < COUNT_OF(inputs); other++) {
                if (4 * distance(got, singles[other]->choices) <
                    distance(got, singles[own]->choices)) {
                    check_fail(check, probe, "index %zu holds the embedding of input %zu", own,
                               other);
                }
            }
        }
    }
    return batch_served(&batch) > 0;
}

static void indices_are_right(struct check_context *check)
{
    struct text_list tried = {0};
    /* Some servers refuse several greedy choices. */
    struct ask two = {.tokens = INDEXED_TOKENS, .members = "{\"n\":2,\"temperature\":0.8}"};
    if ((check->run->has & NEEDS_OPENAI) && try_two_choices(check, two, NULL)) {
        text_list_add(&tried, "n = 2");
    }
    if ((check->run->has & NEEDS_OPENAI) && check_goes_on(check) && try_prompt_array(check)) {
        text_list_add(&tried, "prompt arrays");
    }
    if (check->run->target->dialect != &triton_dialect && check_goes_on(check) &&
        try_embedding_batch(check)) {
        text_list_add(&tried, "embeddings");
    }
    if (tried.count == 0) {
        check_skip(check, "the target serves no request for several choices or embeddings");
    }
    struct buffer list = {0};
    text_list_join(&list, &tried, ", ");
    check_pass(check, "right for %s", buffer_text(&list));
    buffer_free(&list);
    text_list_free(&tried);
}

const struct check index_checks[] = {
    {.id = "order/indices",
     .expected = "indices are right for n > 1, prompt arrays and embeddings",
     .usually = "the index is a constant, or follows the order in which results finish",
     .fails_on = "wrong-index",
     .needs = NEEDS_PLAIN,
     .perform = indices_are_right},
    {0},
};
