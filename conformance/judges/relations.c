/* Holds an answer against the one that its step relates to, member by member. */
#include "conformance/judges/anomalies.h"
#include "conformance/judges/difference.h"
#include "conformance/promises/promise.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Batching moves a logprob of a 16-bit model by tenths at the most. So it can turn over two tokens
 * that are within a factor of 1.6, and never one of 1 in 3,000. */
#define NEAR_TIE_NATS 0.5
#define UNLIKELY_NATS 8.0

enum {
    /* Shorter texts are lost, added to or periodic by chance. */
    MIN_TELLING_BYTES = 6
};

static size_t next_token(const struct choice *choice, size_t index)
{
    do {
        index++;
    } while (index < choice->tokens.count && choice->tokens.items[index].is_alternative);
    return index;
}

/* By how much `expected` preferred its own token, where `actual` first took another; or NAN. A
 * token that is not among the alternatives is at most as likely as the last of them. */
static double find_preference(const struct choice *expected, const struct choice *actual,
                              bool *is_bound)
{
    size_t at = 0;
    for (size_t other = 0; at < expected->tokens.count && other < actual->tokens.count;
         at = next_token(expected, at), other = next_token(actual, other)) {
        const struct recorded_token *own = &expected->tokens.items[at];
        if (text_equal(own->text, actual->tokens.items[other].text)) {
            continue;
        }
        double least = NAN;
        for (size_t index = at + 1; index < next_token(expected, at); index++) {
            const struct recorded_token *alternative = &expected->tokens.items[index];
            if (text_equal(alternative->text, actual->tokens.items[other].text)) {
                return own->logprob - alternative->logprob;
            }
            least = fmin(least, alternative->logprob);
        }
        *is_bound = true;
        return own->logprob - least;
    }
    return NAN;
}

/* The same by the reference's scores, if its first choice is how `expected` goes on. Both texts are
 * trimmed, and part at `offset`. */
static double find_scored_preference(const struct score *score, const char *expected, size_t offset)
{
    size_t start = 0;
    for (size_t index = 0; index < score->tokens.count; index++) {
        const struct scored_token *token = &score->tokens.items[index];
        const char *first = token->first_choice != NULL ? token->first_choice : "";
        size_t length = strlen(token->text + (start == 0 ? strspn(token->text, " \n") : 0));
        first += start == 0 ? strspn(first, " \n") : 0;
        if (start + length > offset ||
            (token->first_choice != NULL && start + strlen(first) > offset)) {
            bool is_expected = token->first_choice != NULL && !token->is_resplit &&
                               text_starts_with(expected + start, first);
            return is_expected ? scored_token_gap(token) : NAN;
        }
        start += length;
    }
    return NAN;
}

static bool has_collapsed(const char *expected, const char *actual, size_t offset)
{
    const char *rest = actual + offset;
    return strlen(rest) >= MIN_TELLING_BYTES && text_period(rest) > 0 &&
           text_period(expected + offset) == 0 && 4 * text_period(rest) <= strlen(rest) + 1;
}

/* The one place that tells a near tie from corruption. */
static enum strength weigh(const struct exchange_view *view, size_t choice, const char *expected,
                           const char *actual, struct difference difference)
{
    bool is_bound = false;
    double preference = view_samples(view)
                            ? NAN
                            : find_preference(&view->other->choices[choice],
                                              &view->record->choices[choice], &is_bound);
    const struct score *score = choice == 0 && !view_samples(view) ? view->record->score : NULL;
    double scored =
        score != NULL ? find_scored_preference(score, expected, difference.offset) : NAN;
    if (!isnan(scored) && (isnan(preference) || is_bound)) {
        preference = scored;
        is_bound = false;
    }
    if (preference < NEAR_TIE_NATS && !is_bound) {
        return STRENGTH_NONE;
    }
    if (preference > UNLIKELY_NATS || has_collapsed(expected, actual, difference.offset) ||
        (actual[0] == '\0' && strlen(expected) >= MIN_TELLING_BYTES)) {
        return STRENGTH_GROSS;
    }
    if (difference.kind != DIFFERENCE_CHANGED) {
        return STRENGTH_STRUCTURAL;
    }
    return difference.offset < strcspn(expected, " \n") && difference.offset < MIN_TELLING_BYTES
               ? STRENGTH_FIRST_TOKEN
               : STRENGTH_LATE;
}

static char *trim(const char *text)
{
    struct buffer trimmed = {0};
    record_append_trimmed(&trimmed, text);
    return buffer_take(&trimmed);
}

/* Cuts both to what their requests have in common. A server may have a lower cap of its own. */
static void keep_common(const struct exchange_view *view, char *expected, char *actual)
{
    size_t common = MIN(strlen(actual), strlen(expected));
    if (view->record->cap != view->other->cap && view->record->facts->finish != FINISH_STOP) {
        expected[common] = '\0';
    }
    if (view->record->cap != view->other->cap && view->other->facts->finish != FINISH_STOP) {
        actual[common] = '\0';
    }
}

static const char *name_answer(const struct exchange_view *view)
{
    if (view->step->relation == RELATION_TWIN) {
        return view->record->ask.stream ? "a stream" : "a plain reply";
    }
    return view->step->relation == RELATION_REPEAT ? "a repeated request" : "a request";
}

static const char *name_other(const struct exchange_view *view)
{
    if (view->step->relation == RELATION_TWIN) {
        return view->record->ask.stream ? "its plain twin" : "its streamed twin";
    }
    return view->step->relation == RELATION_REPEAT ? "the same request before"
                                                   : "the same without its options";
}

/* Returns whether they are the same. */
static bool compare_text(const struct exchange_view *view, size_t index, bool is_reasoning,
                         struct anomalies *anomalies)
{
    const struct choice *due = &view->other->choices[index];
    const struct choice *got = &view->record->choices[index];
    char *whole = text_copy(buffer_text(is_reasoning ? &due->reasoning : &due->text));
    bool is_cut_earlier = choice_may_be_cut(got) && view->record->cap < view->other->cap;
    const char *stop = view->step->relation == RELATION_PREFIX && !is_cut_earlier
                           ? view_find_stop(view, whole)
                           : NULL;
    whole[stop != NULL ? (size_t)(stop - whole) : strlen(whole)] = '\0';
    char *expected = trim(whole);
    char *actual = trim(buffer_text(is_reasoning ? &got->reasoning : &got->text));
    bool is_stopped = stop != NULL;
    free(whole);
    if (view->step->relation == RELATION_PREFIX) {
        keep_common(view, expected, actual);
    }
    /* That a stop string was let through is a broken promise, and is reported as that. */
    if (view_find_stop(view, buffer_text(is_reasoning ? &got->reasoning : &got->text)) != NULL &&
        is_stopped) {
        actual[MIN(strlen(actual), strlen(expected))] = '\0';
    }
    struct difference difference = difference_between(expected, actual);
    enum strength strength = difference.kind != DIFFERENCE_NONE
                                 ? weigh(view, index, expected, actual, difference)
                                 : STRENGTH_NONE;
    if (strength == STRENGTH_NONE) {
        free(expected);
        free(actual);
        return difference.kind == DIFFERENCE_NONE;
    }
    struct anomaly *anomaly = anomalies_add(
        anomalies, view, CLAIM_SAME, is_reasoning ? "reasoning" : "text", "%s %s%s, unlike %s",
        name_answer(view),
        has_collapsed(expected, actual, difference.offset) ? "collapsed into repetition"
        : strength == STRENGTH_FIRST_TOKEN ? "gave other text from the first token on"
                                           : difference_verb(difference.kind),
        is_reasoning ? " in its reasoning" : "", name_other(view));
    anomaly->symptom = SYMPTOM_WRONG_TEXT;
    anomaly->fixed_rule = view_member(view, FEATURE_STOPS) != NULL ? RULE_API_STOP : RULE_COUNT;
    anomaly->strength = strength;
    anomaly->expected = expected;
    anomaly->actual = actual;
    anomaly->offset = difference.offset;
    return false;
}

enum strength view_departure(const struct exchange_view *view)
{
    struct anomalies found = {0};
    if (compare_text(view, 0, true, &found)) {
        compare_text(view, 0, false, &found);
    }
    enum strength strength = found.all.count > 0 ? found.all.items[0].strength : STRENGTH_NONE;
    anomalies_free(&found);
    return strength;
}

/* Takes both strings. */
static struct anomaly *compare_words(const struct exchange_view *view, const char *member,
                                     char *expected, char *actual, struct anomalies *anomalies)
{
    if (text_equal(expected, actual)) {
        free(expected);
        free(actual);
        return NULL;
    }
    struct anomaly *anomaly =
        anomalies_add(anomalies, view, CLAIM_SAME, member, "%s differs from %s in its %s",
                      name_answer(view), name_other(view), member);
    anomaly->expected = expected;
    anomaly->actual = actual;
    anomaly->offset = difference_between(expected, actual).offset;
    return anomaly;
}

static char *list_calls(const struct choice *choice)
{
    struct buffer list = {0};
    for (int32_t index = 0; index < choice->tool_count; index++) {
        const struct recorded_call *call = &choice->tools[index];
        cJSON *arguments = call_read_arguments(call);
        buffer_printf(&list, "%s%s", buffer_text(&call->name),
                      call->id.length > 0 ? "" : " (no id)");
        if (arguments != NULL) {
            json_write(&list, arguments);
        } else {
            buffer_append_text(&list, buffer_text(&call->arguments));
        }
        cJSON_Delete(arguments);
    }
    return buffer_take(&list);
}

/* Whether a word is missing from its alternatives, though it is clearly likelier than the last. */
static bool is_left_out(const struct choice *choice, size_t index)
{
    const struct recorded_token *tokens = choice->tokens.items;
    const char *word = tokens[index].text + strspn(tokens[index].text, " ");
    size_t last = next_token(choice, index) - 1;
    bool is_out = tokens[index].logprob > tokens[last].logprob + NEAR_TIE_NATS;
    for (size_t other = index + 1; other <= last; other++) {
        is_out &= !text_equal(tokens[other].text, tokens[index].text);
    }
    while (isalnum((unsigned char)*word)) {
        word++;
    }
    return is_out && *word == '\0';
}

/* "+" follows a token that has alternatives, and "-" one that they leave out. How a part of a
 * character is spelt is up to the server, so only ASCII is kept. */
static char *list_tokens(const struct choice *choice)
{
    struct buffer list = {0};
    for (size_t index = 0; index < choice->tokens.count; index = next_token(choice, index)) {
        for (const char *at = choice->tokens.items[index].text; *at != '\0'; at++) {
            buffer_append(&list, at, (unsigned char)*at < 0x80);
        }
        buffer_append_text(&list, is_left_out(choice, index)              ? "-|"
                                  : next_token(choice, index) > index + 1 ? "+|"
                                                                          : "|");
    }
    return buffer_take(&list);
}

static void compare_logprobs(const struct exchange_view *view, size_t index,
                             struct anomalies *anomalies)
{
    const struct choice *due = &view->other->choices[index];
    const struct choice *got = &view->record->choices[index];
    if (compare_words(view, "logprobs", list_tokens(due), list_tokens(got), anomalies) != NULL) {
        return;
    }
    for (size_t left = 0, right = 0; left < due->tokens.count && right < got->tokens.count;
         left = next_token(due, left), right = next_token(got, right)) {
        double expected = due->tokens.items[left].logprob;
        double actual = got->tokens.items[right].logprob;
        if (fabs(expected - actual) > 2 * NEAR_TIE_NATS) {
            compare_words(view, "logprobs", text_format("%.2f", expected),
                          text_format("%.2f", actual), anomalies);
            return;
        }
    }
}

static void compare_vectors(const struct exchange_view *view, size_t index,
                            struct anomalies *anomalies)
{
    double cosine = choice_cosine(&view->other->choices[index], &view->record->choices[index]);
    if (!(cosine >= SAME_EMBEDDING_COSINE)) {
        anomalies_add(anomalies, view, CLAIM_SAME, "embedding",
                      "%s has another embedding than %s: their cosine is %.2f", name_answer(view),
                      name_other(view), cosine);
    }
}

static const char *name_finish(enum finish finish)
{
    static const char *const names[] = {
        [FINISH_NONE] = "none",          [FINISH_STOP] = "stop",
        [FINISH_LENGTH] = "length",      [FINISH_TOOL_CALLS] = "tool calls",
        [FINISH_FILTERED] = "filtered",  [FINISH_ERROR] = "error",
        [FINISH_OTHER] = "another word",
    };
    return names[finish];
}

static void compare_finish(const struct exchange_view *view, const struct choice *due,
                           const struct choice *got, struct anomalies *anomalies)
{
    compare_words(view, "finish", text_copy(name_finish(due->finish)),
                  text_copy(name_finish(got->finish)), anomalies);
}

static bool has_same_last_call(const struct choice *due, const struct choice *got)
{
    int32_t last = due->tool_count - 1;
    return due->tool_count == got->tool_count &&
           buffer_equal(&due->tools[last].arguments, &got->tools[last].arguments);
}

/* Returns whether they say the same. A call that the cap or a stop string cut may be held back, but
 * is no text. */
static bool compare_choice(const struct exchange_view *view, size_t index, bool is_same_request,
                           struct anomalies *anomalies)
{
    const struct choice *due = &view->other->choices[index];
    const struct choice *got = &view->record->choices[index];
    if (!view->dialect->generates) {
        compare_vectors(view, index, anomalies);
        return true;
    }
    bool is_cut = choice_may_be_cut(due) || choice_may_be_cut(got) ||
                  view->other->facts->ended_at_stop_string ||
                  view->record->facts->ended_at_stop_string;
    if ((!is_same_request && view_find_stop(view, buffer_text(&due->reasoning)) != NULL) ||
        !compare_text(view, index, true, anomalies) ||
        !compare_text(view, index, false, anomalies)) {
        return false;
    }
    if (is_cut && due->tool_count + got->tool_count > 0) {
        if (is_same_request && has_same_last_call(due, got)) {
            compare_finish(view, due, got, anomalies);
        }
        return false;
    }
    struct anomaly *calls =
        compare_words(view, "calls", list_calls(due), list_calls(got), anomalies);
    if (calls != NULL) {
        bool is_changed =
            difference_between(calls->expected, calls->actual).kind == DIFFERENCE_CHANGED;
        calls->strength = is_changed ? STRENGTH_LATE : STRENGTH_STRUCTURAL;
        calls->fixed_rule = RULE_API_TOOL_CALLS;
        return false;
    }
    if (view->step->relation != RELATION_PREFIX) {
        compare_finish(view, due, got, anomalies);
    }
    if (is_same_request) {
        compare_logprobs(view, index, anomalies);
    }
    return true;
}

/* Some servers count cached tokens beside the rest, and not among them. */
static void compare_usage(const struct exchange_view *view, bool has_same_output,
                          struct anomalies *anomalies)
{
    const struct usage *due = &view->other->facts->usage;
    const struct usage *got = &view->record->facts->usage;
    if (!view->other->facts->has_usage || !view->record->facts->has_usage) {
        return;
    }
    bool has_other_input = due->input >= 0 && got->input >= 0 && due->input != got->input &&
                           due->input + MAX(due->cached, 0) != got->input + MAX(got->cached, 0);
    bool has_other_output = has_same_output && (due->output != got->output ||
                                                MAX(due->reasoning, 0) != MAX(got->reasoning, 0));
    if (has_other_input || has_other_output) {
        const struct usage *both[] = {due, got};
        char *texts[2];
        for (size_t side = 0; side < COUNT_OF(both); side++) {
            texts[side] =
                text_format("%" PRId64 " in, %" PRId64 " out, %" PRId64 " reasoning",
                            both[side]->input, both[side]->output, MAX(both[side]->reasoning, 0));
        }
        struct anomaly *anomaly = compare_words(view, "usage", texts[0], texts[1], anomalies);
        anomaly->fixed_rule = RULE_API_USAGE;
        anomaly->offset = 0;
    }
}

/* A model may end a bare prompt at once, and unseen reasoning or a filter may leave no text. */
static bool must_say_something(const struct exchange_view *view)
{
    const struct record *record = view->record;
    return record->history->traits->speaks_at_once && record->cap >= view->other->cap &&
           record->facts->usage.reasoning <= 0 && record->facts->finish != FINISH_FILTERED &&
           !view_has_any(view, ENDINGS " prompt text_input ");
}

/* However tokens are chosen among the likely ones, there are some, and not one over and over. */
static void compare_sense(const struct exchange_view *view, struct anomalies *anomalies)
{
    const char *expected = view->other->answer;
    const char *actual = view->record->answer;
    bool is_empty =
        actual[0] == '\0' && strlen(expected) >= MIN_TELLING_BYTES && must_say_something(view);
    bool was_greedy = json_get_number(view->other_body, "temperature", 1) == 0;
    if (was_greedy && (is_empty || has_collapsed(expected, actual, 0))) {
        struct anomaly *anomaly = anomalies_add(
            anomalies, view, CLAIM_SAME, "text", "%s %s, unlike %s", name_answer(view),
            is_empty ? "gave no text" : "collapsed into repetition", name_other(view));
        anomaly->symptom = SYMPTOM_WRONG_TEXT;
        anomaly->strength = STRENGTH_GROSS;
        anomaly->expected = text_copy(expected);
        anomaly->actual = text_copy(actual);
    }
}

void judge_relation(const struct exchange_view *view, struct anomalies *anomalies)
{
    enum relation relation = view->step->relation;
    bool is_same_request = relation == RELATION_TWIN || relation == RELATION_REPEAT;
    /* What a sampled answer should be is a promise of its seed, or of an option that narrows it. */
    bool is_fixed = !view_samples(view) && relation != RELATION_OTHER && relation != RELATION_ALIKE;
    if (!is_fixed && !is_same_request && relation != RELATION_OTHER) {
        compare_sense(view, anomalies);
    }
    int32_t choices = is_same_request ? record_choices(view->other) : 1;
    bool is_same = is_fixed;
    for (int32_t index = 0; is_same && index < choices; index++) {
        is_same = compare_choice(view, (size_t)index, is_same_request, anomalies);
    }
    bool has_more_prompts = !is_same_request && cJSON_IsArray(view_member(view, FEATURE_BATCH));
    if (relation != RELATION_OTHER && !has_more_prompts) {
        compare_usage(view,
                      is_same && relation != RELATION_PREFIX &&
                          view->record->choices_seen == view->other->choices_seen &&
                          view->record->choices_seen <= MAX_RECORDED_CHOICES,
                      anomalies);
    }
    if (is_same_request && view->other->model != NULL && view->record->model != NULL) {
        compare_words(view, "model", text_copy(view->other->model), text_copy(view->record->model),
                      anomalies);
    }
}
