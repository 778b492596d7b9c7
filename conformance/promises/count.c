/* How many tokens, choices, dimensions and events a reply has. */
#include "conformance/promises/promise.h"

enum {
    MIN_FLOWING_WORDS = 24 /* more than a server puts in one event on purpose */
};

/* An answer that reached its cap has that many tokens, in each choice. Servers differ by one. */
static enum keeping keeps_count(const struct exchange_view *view)
{
    const struct record *record = view->record;
    const struct usage *usage = &record->facts->usage;
    if (!record->facts->has_usage || !record_was_served(record)) {
        return KEEPING_UNTOLD;
    }
    int32_t capped = 0;
    for (int32_t index = 0; index < record_choices(record); index++) {
        capped += record->choices[index].finish == FINISH_LENGTH;
    }
    int64_t least = capped > 1 ? capped * (int64_t)(MIN(record->cap, TOKENS_MIN_OWN_CAP) - 1) : 0;
    bool is_low = view->dialect->generates && usage->output >= 0 && usage->output < MAX(least, 1);
    bool is_empty = usage->input == 0 && usage->cached <= 0;
    return (is_low && !view_has_any(view, " echo ")) || is_empty ? KEEPING_BROKEN : KEEPING_UNTOLD;
}

/* Each word of filler is a token at the least, and a quarter is left for counts that are estimates.
 */
static enum keeping keeps_prompt_whole(const struct exchange_view *view)
{
    const struct usage *usage = &view->record->facts->usage;
    if (view->step->body == NULL || usage->input <= 0 || !view->record->facts->has_usage ||
        (view->step->validity != VALID &&
         view_has_any(view, " stop stop_sequences truncate_prompt_tokens "))) {
        return KEEPING_UNTOLD;
    }
    struct buffer body = {0};
    int64_t words = scenario_expand(&body, view->step->body, &(struct scenario_values){0});
    buffer_free(&body);
    return 4 * (usage->input + MAX(usage->cached, 0)) < 3 * words ? KEEPING_BROKEN : KEEPING_UNTOLD;
}

static enum keeping keeps_usage(const struct exchange_view *view)
{
    bool is_asked = json_get_bool(view_member(view, FEATURE_STREAM_USAGE), "include_usage", false);
    return view->record->ask.stream && is_asked ? kept_if(view->record->facts->has_usage)
                                                : KEEPING_UNTOLD;
}

static enum keeping keeps_plain_usage(const struct exchange_view *view)
{
    return !view->record->ask.stream && (view->dialect->has_finish || !view->dialect->generates)
               ? kept_if(view->record->facts->has_usage)
               : KEEPING_UNTOLD;
}

static enum keeping keeps_choices(const struct exchange_view *view)
{
    const struct record *record = view->record;
    return json_get_integer(view->body, "n", 1) > 1 && view_member(view, FEATURE_CHOICES) != NULL
               ? kept_if(record->choices_seen == record->choice_count)
               : KEEPING_UNTOLD;
}

static enum keeping keeps_prompts(const struct exchange_view *view)
{
    const struct record *record = view->record;
    return record->choice_count > 1 && view_member(view, FEATURE_CHOICES) == NULL
               ? kept_if(record->choices_seen == record->choice_count)
               : KEEPING_UNTOLD;
}

static enum keeping keeps_dimensions(const struct exchange_view *view)
{
    int64_t asked = json_get_integer(view->body, "dimensions", 0);
    return asked > 0 ? kept_if((int64_t)view->record->choices[0].vector.count == asked)
                     : KEEPING_UNTOLD;
}

static enum keeping keeps_base64(const struct exchange_view *view)
{
    bool is_asked = text_equal(cJSON_GetStringValue(view_member(view, FEATURE_BASE64)), "base64");
    return view->dialect->generates || !is_asked ? KEEPING_UNTOLD
                                                 : kept_if(view->record->choices[0].came_as_base64);
}

/* Events are counted, and not timed, so no load can feign this. */
static enum keeping keeps_flowing(const struct exchange_view *view)
{
    const struct record *record = view->record;
    return record->ask.stream && !record->history->traits->buffers && record->deltas.count == 1 &&
                   record->choices[0].tool_count == 0 &&
                   record_words(record) >= MIN_FLOWING_WORDS && !view_has_any(view, " echo ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

const struct promise count_promises[] = {
    {"usage-count", "has more tokens than its usage counts", keeps_count, NULL, STRENGTH_PLAIN,
     RULE_API_USAGE},
    {"whole-prompt", "is to only a part of its prompt, by its usage", keeps_prompt_whole, NULL,
     STRENGTH_PLAIN, RULE_API_USAGE, INVALID, .is_apart_from_text = true, .warns_if_invalid = true},
    {"usage", "lacks the usage that was asked for", keeps_usage, "include_usage", STRENGTH_PLAIN,
     RULE_COUNT, .is_apart_from_text = true},
    {"plain-usage", "has no usage", keeps_plain_usage, "usage", STRENGTH_PLAIN, RULE_COUNT,
     .is_apart_from_text = true},
    {"choices", "has another number of choices than was asked for", keeps_choices, "n",
     STRENGTH_PLAIN, RULE_ORDER_INDICES, .is_apart_from_text = true},
    {"prompts", "does not have one choice for each prompt", keeps_prompts, "a list of prompts",
     STRENGTH_PLAIN, RULE_ORDER_INDICES, .is_apart_from_text = true},
    {"dimensions", "has other dimensions than were asked for", keeps_dimensions, "dimensions",
     STRENGTH_PLAIN, RULE_COUNT, .is_apart_from_text = true},
    {"base64", "is a list of numbers", keeps_base64, "base64", STRENGTH_PLAIN, RULE_COUNT,
     .is_apart_from_text = true},
    {"incremental", "comes in one event, where others are streamed", keeps_flowing, NULL,
     STRENGTH_PLAIN, RULE_STREAM_INCREMENTAL},
    {NULL},
};
