/* Where an answer ends, and what it says of that. */
#include "conformance/judges/judges.h"
#include "conformance/promises/promise.h"

#include <string.h>

enum {
    /* That a server has by default. Any lower cap, such as the 16 of /completions, is round. */
    SMALLEST_CONTEXT = 2048,
    SMALLEST_DEFAULT_CAP = 64,
};

static bool names_cap(const struct exchange_view *view, enum feature feature)
{
    return view_member(view, feature) != NULL && !view_has_any(view, " echo best_of ");
}

static enum keeping judge_length(const struct record *record)
{
    if (record->cap == 0 || exceeds_cap(record)) {
        return record->cap == 0 ? KEEPING_UNTOLD : KEEPING_BROKEN;
    }
    return record_hit_cap(record) ? KEEPING_KEPT : KEEPING_UNTOLD;
}

static enum keeping keeps_cap(const struct exchange_view *view)
{
    return names_cap(view, FEATURE_CAP) && !names_cap(view, FEATURE_OTHER_CAP)
               ? judge_length(view->record)
               : KEEPING_UNTOLD;
}

static enum keeping keeps_other_cap(const struct exchange_view *view)
{
    return names_cap(view, FEATURE_OTHER_CAP) && !names_cap(view, FEATURE_CAP)
               ? judge_length(view->record)
               : KEEPING_UNTOLD;
}

/* A server may make one token, since the prompt's pass brings it anyway. */
static enum keeping keeps_zero_cap(const struct exchange_view *view)
{
    const cJSON *cap = view_member(view, FEATURE_CAP);
    bool is_zero = names_cap(view, FEATURE_CAP) && cJSON_IsNumber(cap) && cap->valuedouble == 0;
    return is_zero && record_tokens(view->record) > 1 && record_words(view->record) > 1
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

static enum keeping keeps_stop(const struct exchange_view *view)
{
    bool has_stop = false;
    for (int32_t index = 0; index < record_choices(view->record); index++) {
        has_stop |= view_find_stop(view, buffer_text(&view->record->choices[index].text)) != NULL;
    }
    return has_stop &&
                   !view_has_any(
                       view,
                       " echo include_stop_str_in_output no_stop_trim min_tokens tools " GRAMMARS)
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

/* Well short of the context's end, where a server may keep some of it to itself. */
static bool had_room(const struct record *record)
{
    const struct usage *usage = &record->facts->usage;
    int32_t context = record->history->target->max_context;
    return usage->input + usage->output < (context > 0 ? context : SMALLEST_CONTEXT) / 2;
}

/* A server may have a limit of its own, which is a round number or the end of its context. */
static enum keeping keeps_finish(const struct exchange_view *view)
{
    const struct record *record = view->record;
    const struct usage *usage = &record->facts->usage;
    if (!record_has_true_usage(record) || record->choices_seen != 1 ||
        view_has_any(view, " tools echo ")) {
        return KEEPING_UNTOLD;
    }
    if (record_hit_cap(record)) {
        bool is_round = usage->output % TOKENS_MIN_OWN_CAP == 0 || usage->output % 10 == 0;
        int64_t cap = record->cap > 0 ? record->cap : SMALLEST_DEFAULT_CAP;
        bool is_early = 4 * usage->output < 3 * cap && !is_round && had_room(record);
        return is_early ? KEEPING_BROKEN : KEEPING_UNTOLD;
    }
    bool has_stop = view_member(view, FEATURE_STOPS) != NULL &&
                    (view->other == NULL || view->step->relation != RELATION_PREFIX ||
                     view_find_stop(view, record_text(view->other)) != NULL);
    return record->facts->finish == FINISH_STOP && usage->output == record->cap && !has_stop &&
                   !view_has_any(view, GRAMMARS " stop_token_ids logit_bias ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

/* A server that will not serve a request says so with an error. */
static enum keeping keeps_room(const struct exchange_view *view)
{
    const struct record *record = view->record;
    const struct usage *usage = &record->facts->usage;
    return record_hit_cap(record) && record->cap > 1 && record->facts->content_chunks == 0 &&
                   usage->output == 0 && usage->input > 0 && had_room(record)
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

/* An answer that is long enough may have been so by itself, unless it is just that long. */
static enum keeping keeps_min_tokens(const struct exchange_view *view)
{
    int64_t least = json_get_integer(view->body, "min_tokens", 0);
    int64_t output = view->record->facts->usage.output;
    if (least == 0 || !record_has_true_usage(view->record) ||
        choice_may_be_cut(&view->record->choices[0]) || view->record->choices_seen > 1 ||
        view_has_any(view, GRAMMARS " tools stop stop_token_ids ")) {
        return KEEPING_UNTOLD;
    }
    return output < least ? KEEPING_BROKEN : output <= least + 1 ? KEEPING_KEPT : KEEPING_UNTOLD;
}

/* An answer that reaches its cap may have been as long anyway, so this is never seen to be kept. */
static enum keeping keeps_going(const struct exchange_view *view)
{
    bool is_free = !view_has_any(
        view, GRAMMARS " tools stop stop_sequences stop_token_ids logit_bias allowed_token_ids ");
    return json_get_bool(view->body, "ignore_eos", false) && is_free &&
                   view->record->facts->finish == FINISH_STOP
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

static enum keeping keeps_template_out(const struct exchange_view *view)
{
    static const char *const ends_of_turn[] = {"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "</s>",
                                               "<|end|>",    "<end_of_turn>", "<|return|>"};
    bool has_end = false;
    for (size_t index = 0; index < COUNT_OF(ends_of_turn); index++) {
        has_end |= text_ends_with(view->record->answer, ends_of_turn[index]) &&
                   strstr(view->record->body, ends_of_turn[index]) == NULL;
    }
    return has_end && view->record->facts->finish == FINISH_STOP &&
                   json_get_bool(view->body, "skip_special_tokens", true) &&
                   !view_has_any(view, " include_stop_str_in_output no_stop_trim logit_bias ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

const struct promise ending_promises[] = {
    {"cap", "is longer than its cap", keeps_cap, NULL, STRENGTH_PLAIN, RULE_API_TOKEN_CAPS},
    {"other-cap", "is longer than its cap", keeps_other_cap, "max_completion_tokens",
     STRENGTH_PLAIN, RULE_API_TOKEN_CAPS},
    {"zero-cap", "goes on under a cap of 0", keeps_zero_cap, NULL, STRENGTH_PLAIN,
     RULE_API_TOKEN_CAPS, DOUBTFUL},
    {"stop", "holds a stop string", keeps_stop, NULL, STRENGTH_PLAIN, RULE_API_STOP, DOUBTFUL},
    {"finish", "has a finish reason that its length belies", keeps_finish, NULL, STRENGTH_LATE,
     RULE_API_FINISH_REASON},
    {"room", "was cut before its first token, though there was room", keeps_room, NULL,
     STRENGTH_PLAIN, RULE_API_FINISH_REASON, DOUBTFUL, .is_apart_from_text = true},
    {"min-tokens", "is shorter than its min_tokens", keeps_min_tokens, "min_tokens", STRENGTH_PLAIN,
     RULE_COUNT, .is_apart_from_text = true},
    {"ignore-eos", "ends by itself", keeps_going, "ignore_eos", STRENGTH_PLAIN, RULE_COUNT,
     DOUBTFUL, .is_apart_from_text = true},
    {"special-token", "ends in the template's end-of-turn token", keeps_template_out, NULL,
     STRENGTH_STRUCTURAL, RULE_COUNT},
    {NULL},
};
