#include "conformance/judges/answer.h"

#include "conformance/judges/comparison.h"
#include "lib/base/units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define LEAST_SHOWN_PERCENT 0.01

enum {
    SHOWN_PASSAGES = 3,
    TOKENS_BEFORE = 8,
    /* A cache that is left out of the count may hold a block more of one prompt than of another. */
    COUNT_SLACK_TOKENS = 32,
};

struct agreement history_agreement(const struct history *history, enum purpose purpose)
{
    struct agreement agreement = {0};
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == purpose && record->score != NULL) {
            agreement_add(&agreement, record->score);
        }
    }
    return agreement;
}

static bool has_count(const struct record *record, enum purpose purpose)
{
    return record->ask.purpose == purpose && record->score != NULL && record->facts->has_usage &&
           record->facts->usage.input > 0;
}

/* Servers count cached tokens inside the prompt's, or beside them. */
static int64_t prompt_excess(const struct record *record)
{
    const struct usage *usage = &record->facts->usage;
    int64_t excess = usage->input - record->score->prompt_tokens;
    int64_t with_cached = excess + MAX(usage->cached, 0);
    return llabs(with_cached) < llabs(excess) ? with_cached : excess;
}

int64_t history_prompt_excess(const struct history *history, enum purpose purpose)
{
    int64_t least = INT64_MAX;
    FOR_EACH_RECORD (record, history) {
        least = has_count(record, purpose) ? MIN(least, prompt_excess(record)) : least;
    }
    return least == INT64_MAX ? 0 : least;
}

/* Returns whether any subject was scored. */
static bool judge_outcomes(const struct history *history, struct judgement *judgement)
{
    const struct record *unscored = NULL;
    bool any = false;
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_SUBJECT) {
            continue;
        }
        if (!record_finished(record) && !record_was_refused(record)) {
            verdict_fail_by_outcome(judgement, record, "a request did not finish");
        }
        any |= record->score != NULL;
        unscored = record->score == NULL ? record : unscored;
    }
    if (!any && unscored != NULL && record_is_ok(unscored) &&
        unscored->choices[0].reasoning.length > 0) {
        verdict_inconclusive(judgement,
                             "the answers have reasoning and no token ids, so the "
                             "reference cannot read them; turn it off with --extra-body");
    } else if (!any) {
        verdict_inconclusive(judgement, "no answer came to score%s%s", unscored != NULL ? ": " : "",
                             unscored != NULL ? record_describe(unscored).text : "");
    }
    return any;
}

/* The control repeats a subject's prompt. */
static bool leaves_cache_out(const struct history *history)
{
    const struct record *control = history_last(history, PURPOSE_CONTROL);
    return control != NULL && has_count(control, PURPOSE_CONTROL) &&
           prompt_excess(control) < history_prompt_excess(history, PURPOSE_SUBJECT);
}

void judge_template(const struct history *history, struct judgement *judgement)
{
    if (!judge_outcomes(history, judgement)) {
        return;
    }
    int32_t counted = 0;
    FOR_EACH_RECORD (record, history) {
        int64_t excess = has_count(record, PURPOSE_SUBJECT) ? prompt_excess(record) : 0;
        counted += has_count(record, PURPOSE_SUBJECT);
        if (excess < 0 && leaves_cache_out(history)) {
            verdict_inconclusive(judgement, "the target's count leaves out what its cache held");
        } else if (excess != 0) {
            verdict_fail(judgement, record,
                         "a prompt has %" PRId64 " tokens on the target, and %d on the reference",
                         record->score->prompt_tokens + excess, record->score->prompt_tokens);
        }
    }
    if (counted == 0) {
        verdict_skip(judgement, "the target does not count a prompt's tokens");
    }
    verdict_pass(judgement, "%d prompts have as many tokens as on the reference", counted);
}

struct passage {
    const struct record *record;
    size_t token;
    double gap;
};

static struct passage worst_of(const struct record *record)
{
    struct passage worst = {record};
    for (size_t index = 0; index < record->score->tokens.count; index++) {
        double gap = scored_token_gap(&record->score->tokens.items[index]);
        worst = gap > worst.gap ? (struct passage){record, index, gap} : worst;
    }
    return worst;
}

/* The worst passage of each answer, for the answers where it is worst. */
static void find_passages(const struct history *history, struct passage *passages)
{
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_SUBJECT || record->score == NULL) {
            continue;
        }
        struct passage passage = worst_of(record);
        for (size_t place = 0; place < SHOWN_PASSAGES; place++) {
            if (passage.gap > passages[place].gap) {
                struct passage displaced = passages[place];
                passages[place] = passage;
                passage = displaced;
            }
        }
    }
}

static void append_token(struct buffer *line, const char *text, double logprob)
{
    double percent = 100 * exp(logprob);
    json_write_string(line, text, strlen(text));
    if (percent < LEAST_SHOWN_PERCENT) {
        buffer_printf(line, " (under %g%%)", LEAST_SHOWN_PERCENT);
    } else {
        buffer_printf(line, " (%s%%)", units_number(percent).text);
    }
}

/* As in: #2 after "The| sky| is" has " green" (0.1%), not " blue" (92%) */
static void show_passage(struct judgement *judgement, const struct passage *passage)
{
    const struct scored_token *tokens = passage->record->score->tokens.items;
    const struct scored_token *worst = &tokens[passage->token];
    struct buffer before = {0};
    for (size_t index = passage->token - MIN(passage->token, TOKENS_BEFORE); index < passage->token;
         index++) {
        buffer_printf(&before, "%s%s", before.length > 0 ? "|" : "", tokens[index].text);
    }
    struct buffer line = {0};
    if (passage->token > 0) {
        buffer_append_text(&line, "after ");
        json_write_string(&line, buffer_text(&before), before.length);
    }
    buffer_append_text(&line, passage->token > 0 ? " has " : "starts with ");
    append_token(&line, worst->text, worst->logprob);
    buffer_append_text(&line, ", not ");
    append_token(&line, worst->first_choice, worst->first_logprob);
    verdict_observe(judgement, "#%d %s", passage->record->number, buffer_text(&line));
    buffer_free(&line);
    buffer_free(&before);
}

static char *describe(const struct agreement *agreement, const struct agreement *alone)
{
    struct share share = agreement_share(agreement);
    struct buffer text = {0};
    buffer_printf(&text, "%.1f%% of %s tokens were the reference's first choice (%.1f to %.1f%%)",
                  100 * share.value, units_count(agreement->tokens).text, 100 * share.low,
                  100 * share.high);
    if (alone->tokens > 0) {
        buffer_printf(&text, ", %s %.1f%% alone",
                      agreement_is_worse(agreement, alone) ? "worse than" : "against",
                      100 * agreement_share(alone).value);
    }
    return buffer_take(&text);
}

/* Each condition answers only for what it makes worse than a lone, short prompt. */
static void judge_agreement(const struct history *history, struct judgement *judgement)
{
    static const struct agreement none;
    const struct agreement *alone =
        history->rule == RULE_ANSWER_ALONE ? &none : &history->traits->answers.alone;
    struct agreement agreement = history_agreement(history, PURPOSE_SUBJECT);
    struct share share = agreement_share(&agreement);
    bool is_worse = agreement_is_worse(&agreement, alone);
    bool is_too_low = share.high < history->min_agreement;
    struct passage passages[SHOWN_PASSAGES] = {0};
    find_passages(history, passages);
    char *summary = describe(&agreement, alone);
    if (is_too_low || is_worse) {
        verdict_give(judgement, is_too_low ? VERDICT_FAIL : VERDICT_WARN,
                     is_worse ? SYMPTOM_OWN : SYMPTOM_DISAGREES, passages[0].record, "%s", summary);
        verdict_observe(judgement,
                        "--min-agreement is %g%%; the worst passages, with the "
                        "reference's probabilities:",
                        100 * history->min_agreement);
        for (size_t place = 0; place < SHOWN_PASSAGES && passages[place].record != NULL; place++) {
            show_passage(judgement, &passages[place]);
        }
    } else if (share.low < history->min_agreement) {
        verdict_inconclusive(judgement, "%s, too close to --min-agreement %g%% to tell", summary,
                             100 * history->min_agreement);
    }
    verdict_pass(judgement, "%s", summary);
    free(summary);
}

void judge_answers(const struct history *history, struct judgement *judgement)
{
    if (judge_outcomes(history, judgement)) {
        judge_agreement(history, judgement);
    }
}

void judge_loaded_answers(const struct history *history, struct judgement *judgement)
{
    struct comparison batches = comparison_of(history, PURPOSE_SUBJECT);
    judge_batched(judgement, history->traits, &batches);
    if (history_sent(history, PURPOSE_SUBJECT) > 0) {
        judge_answers(history, judgement);
    }
}

void judge_cached_answers(const struct history *history, struct judgement *judgement)
{
    bool may_have_hit = false;
    FOR_EACH_RECORD (record, history) {
        may_have_hit |= record->ask.purpose == PURPOSE_SUBJECT &&
                        (!record->facts->has_usage || record->facts->usage.cached != 0);
    }
    judge_answers(history, judgement);
    if (!may_have_hit) {
        verdict_skip(judgement, "the target took no repeated prompt from a cache");
    }
}

void judge_long_answers(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (has_count(record, PURPOSE_SUBJECT) &&
            prompt_excess(record) < history->traits->answers.prompt_excess - COUNT_SLACK_TOKENS) {
            verdict_fail(judgement, record, "a prompt of %s tokens was cut to %s without an error",
                         units_count(record->score->prompt_tokens).text,
                         units_count(record->score->prompt_tokens + prompt_excess(record)).text);
            return;
        }
    }
    judge_answers(history, judgement);
}
