/* How tokens are chosen. */
#include "conformance/judges/comparison.h"
#include "conformance/promises/promise.h"

#include <string.h>

#define NARROW_TOP_P 1e-3
#define COLD_TEMPERATURE 1e-3 /* only a near tie can then go the other way */

enum {
    MIN_REPEATED_TOKENS = 5 /* for a text to show a period */
};

/* A bias of 100 outweighs any logit. */
static enum keeping keeps_bias(const struct exchange_view *view)
{
    const cJSON *biases = view_member(view, FEATURE_LOGIT_BIAS);
    bool forces = cJSON_GetArraySize(biases) == 1 && cJSON_GetNumberValue(biases->child) >= 100;
    if (!forces ||
        view_has_any(view, GRAMMARS " tools echo stop allowed_token_ids repetition_penalty "
                                    "repeat_penalty frequency_penalty dry_multiplier ") ||
        view->record->cap < MIN_REPEATED_TOKENS) {
        return KEEPING_UNTOLD;
    }
    const struct choice *choice = &view->record->choices[0];
    struct buffer text = {0};
    record_append_trimmed(
        &text, buffer_text(choice->reasoning.length > 0 ? &choice->reasoning : &choice->text));
    enum keeping keeping = text.length > 0 ? kept_if(text_period(text.data) > 0) : KEEPING_UNTOLD;
    buffer_free(&text);
    return keeping;
}

static bool is_same_request(const struct exchange_view *view)
{
    return view->other != NULL &&
           (view->step->relation == RELATION_TWIN || view->step->relation == RELATION_REPEAT);
}

static bool is_free_to_vary(const struct exchange_view *view)
{
    return json_get_number(view->body, "temperature", 0) >= 1 &&
           strlen(view->record->answer) >= MIN_DISTINCT_BYTES &&
           !view_has_any(view, GRAMMARS NARROWING " tools logit_bias allowed_token_ids echo ");
}

static bool shares_seed(const struct exchange_view *view)
{
    const cJSON *seed = view_member(view, FEATURE_SEED);
    return seed != NULL && cJSON_Compare(seed, json_get(view->other_body, seed->string), true);
}

static enum keeping keeps_seed(const struct exchange_view *view)
{
    return is_same_request(view) && is_free_to_vary(view) && shares_seed(view)
               ? kept_if(view_departure(view) == STRENGTH_NONE)
               : KEEPING_UNTOLD;
}

static enum keeping keeps_varied(const struct exchange_view *view)
{
    const struct choice *choices = view->record->choices;
    if (!is_free_to_vary(view)) {
        return KEEPING_UNTOLD;
    }
    if (view->record->choices_seen > 1 && view_member(view, FEATURE_CHOICES) != NULL) {
        return kept_if(!buffer_equal(&choices[0].text, &choices[1].text) ||
                       !buffer_equal(&choices[0].reasoning, &choices[1].reasoning));
    }
    return is_same_request(view) && !shares_seed(view)
               ? kept_if(!text_equal(view->record->answer, view->other->answer))
               : KEEPING_UNTOLD;
}

/* Only the likeliest token is left, so the answer is the greedy one. */
static enum keeping judge_narrowed(const struct exchange_view *view, bool is_narrowed)
{
    return is_narrowed && view_samples(view) && view->other != NULL &&
                   view->step->relation == RELATION_NEUTRAL
               ? kept_if(view_departure(view) == STRENGTH_NONE)
               : KEEPING_UNTOLD;
}

static enum keeping keeps_top_k(const struct exchange_view *view)
{
    return judge_narrowed(view, json_get_integer(view->body, "top_k", 0) == 1);
}

static enum keeping keeps_top_p(const struct exchange_view *view)
{
    return judge_narrowed(view, json_get_number(view->body, "top_p", 1) <= NARROW_TOP_P);
}

static enum keeping keeps_cold(const struct exchange_view *view)
{
    return judge_narrowed(view, json_get_number(view->body, "temperature", 1) <= COLD_TEMPERATURE);
}

static bool repeats_a_word(const char *text)
{
    bool repeats = false;
    for (const char *at = strchr(text, ' '); at != NULL && !repeats; at = strchr(at + 1, ' ')) {
        size_t length = strcspn(at + 1, " ") + 2;
        repeats = length > 2 && at[length - 1] == ' ' &&
                  memmem(at + 1, strlen(at + 1), at, length) != NULL;
    }
    return repeats;
}

/* Together they take 4 nats from a token's second use, which few words can spare. */
static enum keeping keeps_penalties(const struct exchange_view *view)
{
    bool is_strongest = json_get_number(view->body, "frequency_penalty", 0) >= 2 &&
                        json_get_number(view->body, "presence_penalty", 0) >= 2;
    return is_strongest && view->other != NULL && view->step->relation == RELATION_ALIKE &&
                   view->record->cap == view->other->cap && repeats_a_word(view->other->answer)
               ? kept_if(!text_equal(view->record->answer, view->other->answer))
               : KEEPING_UNTOLD;
}

const struct promise sampling_promises[] = {
    {"bias", "is not the token that its bias forces", keeps_bias, "logit_bias", STRENGTH_PLAIN,
     RULE_COUNT},
    {"seed", "differs from another with the same seed", keeps_seed, "seed", STRENGTH_LATE,
     RULE_COUNT},
    {"varied", "is the same as another, though both were sampled", keeps_varied, "temperature",
     STRENGTH_LATE, RULE_COUNT},
    {"penalties", "is the same as without its penalties, repeated words and all", keeps_penalties,
     "frequency_penalty and presence_penalty", STRENGTH_LATE, RULE_COUNT},
    {"top-k", "is not the greedy one", keeps_top_k, "top_k", STRENGTH_LATE, RULE_COUNT},
    {"top-p", "is not the greedy one", keeps_top_p, "top_p", STRENGTH_LATE, RULE_COUNT},
    {"cold", "is not the greedy one", keeps_cold, "a temperature near 0", STRENGTH_LATE,
     RULE_COUNT},
    {NULL},
};
