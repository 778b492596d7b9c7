/* api/: shapes, caps and usage. */
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#include <inttypes.h>

#define REPEATS_NS (6 * NS_PER_S)

enum {
    LOW_CAP = 4,
    ROUND = 40,
};

/* A plain reply has no framing and no order of events: whatever is wrong with it is its shape. */
static bool watch_shape(struct check_context *check, const struct probe *probe)
{
    uint64_t elsewhere = FINDING_BIT(FINDING_WRONG_USAGE_SUM);
    if (!probe->ask.stream) {
        expect_no_findings(check, probe, ~elsewhere);
    }
    return watch_findings(check, probe);
}

/* A word is at least one token. Without usage, that is all that is known. */
static bool exceeds_cap(const struct probe *probe, int32_t cap)
{
    const struct usage *usage = &probe->facts->usage;
    int32_t words = probe_words(probe);
    if (probe->ask.dialect == &triton_dialect) {
        words -= ASK_PROMPT_TOKENS + probe->ask.filler_words; /* it may echo the prompt */
    }
    if (probe_has_true_usage(probe)) {
        return usage->output - MAX(usage->reasoning, 0) > (int64_t)cap * probe->ask.choices ||
               words > 2 * cap + 2;
    }
    if (probe->choices[0].reasoning.length > 0) {
        return false; /* some servers do not count it against the cap */
    }
    return probe->ask.stream ? MIN(words, (int32_t)probe->pieces.count) > cap
                             : words > cap + cap / 4 + 1;
}

static bool watch_cap(struct check_context *check, const struct probe *probe)
{
    if (probe->ask.tokens == 0 || !watch_findings(check, probe)) {
        return false;
    }
    if (exceeds_cap(probe, probe->ask.tokens)) {
        check->run->exceeds_caps = true;
        check_fail(check, probe, "max_tokens was %d, but the answer has %d tokens",
                   probe->ask.tokens, MAX(probe_tokens(probe), probe_words(probe)));
    }
    /* An answer that ended by itself did not put the cap to the test. */
    return text_equal(probe->facts->finish_reason, "length") ||
           probe_tokens(probe) >= probe->ask.tokens;
}

static void caps_hold(struct check_context *check)
{
    survey_replies(check);
    if (!(check->run->has & NEEDS_CHAT)) {
        return;
    }
    char *members = text_format("{\"max_tokens\":null,\"max_completion_tokens\":%d}", LOW_CAP);
    for (int mode = 0; mode < 2 && check_goes_on(check); mode++) {
        const struct probe *probe = probe_run(check, (struct ask){.stream = mode == 0,
                                                                  .tokens = LOW_CAP,
                                                                  .members = members,
                                                                  .special = true});
        if (exceeds_cap(probe, LOW_CAP)) {
            check_fail(check, probe, "max_completion_tokens was %d, but the answer has %d tokens",
                       LOW_CAP, probe_tokens(probe));
        }
    }
    free(members);
}

/* One prompt, cut short at the same token, in both modes. */
static struct batch capped_round(struct check_context *check, int32_t cap)
{
    struct ask ask = {.tokens = cap};
    struct batch batch = batch_begin(check);
    int32_t count = load_affordable(check, ask, REPEATS_NS / 2, ROUND);
    for (int32_t index = 0; index < count; index++) {
        ask.stream = (check->probes_started & 1) != 0;
        batch_add(&batch, ask);
    }
    wait_for_all(check);
    return batch;
}

static void cap_gives_length(struct check_context *check)
{
    const struct probe *longer = probe_run(check, short_answer(check, 0, false));
    int32_t cap = MIN(probe_tokens(longer) / 2, LOW_CAP);
    if (!probe_was_served(longer)) {
        check_unsure(check, "there was no answer to cut: %s", probe_story(longer).text);
        return;
    }
    if (cap == 0) {
        check_unsure(check, "the model's answers are too short to be cut by a cap");
        return;
    }
    int32_t sent = 0;
    int32_t cut = 0;
    int32_t stopped = 0;
    while (check_repeats(check, sent, 2 * AMPLE_REQUESTS, REPEATS_NS)) {
        struct batch batch = capped_round(check, cap);
        for (size_t index = 0; index < batch.count; index++, sent++) {
            const struct probe *probe = batch_at(&batch, index);
            int64_t counted = probe->facts->usage.output;
            if (!probe_was_served(probe) || probe->ask.tokens != cap || exceeds_cap(probe, cap) ||
                (counted > 0 && counted < cap)) {
                continue;
            }
            cut++;
            /* Unless it is the start of the longer answer, it may have ended there by chance. */
            bool goes_on = text_starts_with(probe_text(longer), probe_text(probe));
            if (!text_equal(probe->facts->finish_reason, "length") && (goes_on || ++stopped > 2)) {
                bool is_own_name =
                    reply_finding(call_reply(probe->call), FINDING_UNKNOWN_FINISH_REASON);
                check_report(check, is_own_name ? VERDICT_WARN : VERDICT_FAIL, probe,
                             "an answer cut at its cap finished with '%s'",
                             probe->facts->finish_reason);
            }
        }
    }
    if (cut == 0) {
        check_unsure(check, "no answer was cut at its cap");
    }
    check_pass(check, "%d answers cut at their cap finished with 'length'", cut);
}

static bool watch_usage(struct check_context *check, const struct probe *probe)
{
    const struct usage *usage = &probe->facts->usage;
    if (!watch_findings(check, probe) || !probe->facts->has_usage) {
        return false;
    }
    int32_t events = probe->ask.stream ? (int32_t)probe->pieces.count : INT32_MAX;
    int32_t least = MIN(events, probe_words(probe));
    if (usage->output >= 0 && 2 * (usage->output + MAX(usage->reasoning, 0)) + 2 < least) {
        check_fail(check, probe,
                   "usage counts %" PRId64 " completion tokens in an answer of %d words",
                   usage->output, probe_words(probe));
    }
    return true;
}

static bool same_usage(const struct probe *left, const struct probe *right)
{
    return left->facts->usage.input == right->facts->usage.input &&
           left->facts->usage.output == right->facts->usage.output;
}

struct usage_survey {
    /* Each is for plain replies, and then streams. */
    int32_t served[2];
    int32_t with_usage[2];
    int32_t compared[2]; /* their text is the yardstick's */
    const struct probe *odd[2];
};

static void survey_usage(struct usage_survey *survey, const struct probe *probe,
                         const struct probe *yardstick)
{
    bool mode = probe->ask.stream;
    survey->served[mode] += probe_is_ok(probe);
    if (!probe_is_ok(probe) || !probe->facts->has_usage) {
        return;
    }
    survey->with_usage[mode]++;
    if (!text_equal(probe_text(probe), probe_text(yardstick))) {
        return;
    }
    survey->compared[mode]++;
    if (!same_usage(probe, yardstick) &&
        (survey->odd[mode] == NULL ||
         probe->facts->usage.output != yardstick->facts->usage.output)) {
        survey->odd[mode] = probe;
    }
}

/* Prompt counts may fall with a cache hit, so the yardstick is a repeat, and a stream is at fault
 * only while plain replies keep to it. */
static void usage_agrees(struct check_context *check)
{
    probe_run(check, (struct ask){.tokens = LOW_CAP});
    const struct probe *yardstick = probe_run(check, (struct ask){.tokens = LOW_CAP});
    if (!probe_is_ok(yardstick)) {
        check_unsure(check, "no plain answer came to compare with: %s",
                     probe_story(yardstick).text);
        return;
    }
    if (!yardstick->facts->has_usage) {
        check_skip(check, "plain replies have no usage");
        return;
    }
    struct usage_survey survey = {0};
    for (int32_t sent = 0; check_repeats(check, sent, 2 * AMPLE_REQUESTS, REPEATS_NS);) {
        struct batch batch = capped_round(check, LOW_CAP);
        for (size_t index = 0; index < batch.count; index++, sent++) {
            survey_usage(&survey, batch_at(&batch, index), yardstick);
        }
    }
    if (survey.served[true] > 0 && survey.with_usage[true] == 0) {
        check_skip(check, "streams have no usage");
    } else if ((check->run->has & NEEDS_STREAMS) && survey.compared[true] == 0) {
        check_unsure(check, "no stream came with the text of the plain answer, to compare usage");
    }
    const struct probe *const *odd = survey.odd;
    const struct probe *culprit = odd[odd[true] != NULL];
    if (culprit == NULL) {
        return;
    }
    const struct usage *usage = &culprit->facts->usage;
    const struct usage *plain = &yardstick->facts->usage;
    bool proven = odd[false] == NULL || usage->output != plain->output;
    check_report(check, proven ? VERDICT_FAIL : VERDICT_WARN, culprit,
                 "the same prompt and answer got different usage");
    check_observe(check,
                  "#%d, plain: %" PRId64 " in, %" PRId64 " out; #%d, %s: %" PRId64 " in, %" PRId64
                  " out",
                  yardstick->number, plain->input, plain->output, culprit->number,
                  culprit->ask.stream ? "streamed" : "plain", usage->input, usage->output);
}

const struct check api_checks[] = {
    {.id = "api/shape",
     .expected = "chunks and plain replies have the API's shape, and speak as the assistant",
     .fails_on = "echo-user-choice",
     .perform = survey_replies,
     .watch = watch_shape,
     .findings = FINDING_BIT(FINDING_BAD_SHAPE) | FINDING_BIT(FINDING_WRONG_ROLE) |
                 FINDING_BIT(FINDING_UNSTEADY_ID) | FINDING_BIT(FINDING_WRONG_OBJECT) |
                 FINDING_BIT(FINDING_UNKNOWN_FINISH_REASON) | FINDING_BIT(FINDING_CONTENT_ARRAY) |
                 FINDING_BIT(FINDING_BAD_TOOL_INDEX)},
    {.id = "api/token-caps",
     .expected = "no answer exceeds max_tokens or max_completion_tokens",
     .usually = "the cap is not passed on to the engine, or only one of its two names is read",
     .fails_on = "ignore-max-tokens",
     .needs = NEEDS_TEXT,
     .perform = caps_hold,
     .watch = watch_cap,
     .findings = FINDING_BIT(FINDING_RUNAWAY)},
    {.id = "api/finish-reason",
     .expected = "an answer that is cut at its cap finishes with 'length'",
     .usually = "the finish reason is a constant",
     .fails_on = "wrong-finish-reason",
     .needs = NEEDS_OPENAI,
     .perform = cap_gives_length},
    {.id = "api/usage",
     .expected = "usage adds up, and is the same streamed and plain",
     .usually = "the stream counts chunks or characters, or leaves out the prompt",
     .fails_on = "wrong-usage",
     .needs = NEEDS_OPENAI | NEEDS_PLAIN,
     .perform = usage_agrees,
     .watch = watch_usage,
     .findings = FINDING_BIT(FINDING_WRONG_USAGE_SUM)},
    {0},
};
