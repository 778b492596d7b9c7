/* What a server promises by accepting a request, read from the body that was sent. A promise is
 * told only where no other member of the request could stand in its way. */
#include "conformance/judges/anomalies.h"
#include "conformance/judges/difference.h"
#include "conformance/judges/judges.h"
#include "lib/client/reply/schema.h"

#include <ctype.h>
#include <string.h>

/* Rounding may leave a certain token just above 0. */
#define MOST_LOGPROB 1e-3
#define NARROW_TOP_P 1e-3

enum {
    /* Two sampled answers that are shorter may well be the same. */
    MIN_VARIED_BYTES = 20,
    /* The most alternatives that every API which has them allows. */
    USUAL_MOST_ALTERNATIVES = 5,
    MIN_FLOWING_WORDS = 24,  /* more than a server puts in one event on purpose */
    SMALLEST_CONTEXT = 2048, /* that a server has by default */
};

static enum keeping kept_if(bool is_kept)
{
    return is_kept ? KEEPING_KEPT : KEEPING_BROKEN;
}

/* `names` has a space before and after each. */
static bool is_listed(const char *names, const char *name)
{
    char *word = text_format(" %s ", name);
    bool is_found = strstr(names, word) != NULL;
    free(word);
    return is_found;
}

static bool has_any(const struct exchange_view *view, const char *names)
{
    bool has = false;
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, view->body) {
        has |= !cJSON_IsNull(member) && !cJSON_IsFalse(member) && is_listed(names, member->string);
    }
    return has;
}

#define GRAMMARS                                                                              \
    " response_format text output_config json_schema guided_json guided_choice guided_regex " \
    "structured_outputs grammar regex "
#define ENDINGS \
    " stop stop_sequences stop_token_ids ignore_eos min_tokens logit_bias allowed_token_ids echo "
#define NARROWING " top_k top_p min_p typical_p mirostat best_of use_beam_search "

static int32_t recorded_choices(const struct record *record)
{
    return MIN(record->choices_seen, MAX_RECORDED_CHOICES);
}

static bool names_cap(const struct exchange_view *view, enum feature feature)
{
    return view_member(view, feature) != NULL && !has_any(view, " echo best_of ");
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

static enum keeping keeps_stop(const struct exchange_view *view)
{
    bool has_stop = false;
    for (int32_t index = 0; index < recorded_choices(view->record); index++) {
        has_stop |= view_find_stop(view, buffer_text(&view->record->choices[index].text)) != NULL;
    }
    return has_stop &&
                   !has_any(view, " echo include_stop_str_in_output no_stop_trim tools " GRAMMARS)
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

/* A server may have a limit of its own, which is a round number or the end of its context. */
static enum keeping keeps_finish(const struct exchange_view *view)
{
    const struct record *record = view->record;
    const struct usage *usage = &record->facts->usage;
    if (!record_has_true_usage(record) || record->cap == 0 || record->choices_seen != 1 ||
        has_any(view, " tools echo ")) {
        return KEEPING_UNTOLD;
    }
    if (record_hit_cap(record)) {
        int32_t context = record->history->target->max_context;
        bool is_round = usage->output % TOKENS_MIN_OWN_CAP == 0 || usage->output % 10 == 0;
        bool is_early =
            4 * usage->output < 3 * (int64_t)record->cap && !is_round &&
            usage->input + usage->output < (context > 0 ? context : SMALLEST_CONTEXT) / 2;
        return is_early ? KEEPING_BROKEN : KEEPING_UNTOLD;
    }
    bool has_stop = view_member(view, FEATURE_STOPS) != NULL &&
                    (view->other == NULL || view->step->relation != RELATION_PREFIX ||
                     view_find_stop(view, record_text(view->other)) != NULL);
    return record->facts->finish == FINISH_STOP && usage->output == record->cap && !has_stop &&
                   !has_any(view, GRAMMARS " stop_token_ids logit_bias ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

/* An answer that reached its cap has that many tokens, in each choice. Servers differ by one. */
static enum keeping keeps_count(const struct exchange_view *view)
{
    const struct record *record = view->record;
    const struct usage *usage = &record->facts->usage;
    if (!record->facts->has_usage || !record_was_served(record) || !view->dialect->generates) {
        return KEEPING_UNTOLD;
    }
    int32_t capped = 0;
    for (int32_t index = 0; index < recorded_choices(record); index++) {
        capped += record->choices[index].finish == FINISH_LENGTH;
    }
    int64_t least = capped > 1 ? capped * (int64_t)(MIN(record->cap, TOKENS_MIN_OWN_CAP) - 1) : 0;
    bool is_low = usage->output == 0 || (usage->output > 0 && usage->output < least);
    bool is_empty = usage->input == 0 && usage->cached <= 0;
    return (is_low && !has_any(view, " echo ")) || is_empty ? KEEPING_BROKEN : KEEPING_UNTOLD;
}

/* Each word of filler is a token at the least, and a quarter is left for counts that are estimates.
 */
static enum keeping keeps_prompt_whole(const struct exchange_view *view)
{
    const struct usage *usage = &view->record->facts->usage;
    if (view->step->body == NULL || usage->input <= 0 || !view->record->facts->has_usage) {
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
    return !view->record->ask.stream && view->dialect->generates && view->dialect->has_finish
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

static struct demands read_demands(const struct exchange_view *view)
{
    struct demands demands = {0};
    if (view->dialect->read_demands != NULL) {
        view->dialect->read_demands(view->body, &demands);
    }
    return demands;
}

/* No prompt asks for JSON, so an answer that is JSON was made to be. */
static enum keeping judge_json(const struct exchange_view *view, bool with_schema)
{
    struct demands demands = read_demands(view);
    if (!demands.json_answer || (demands.schema != NULL) != with_schema ||
        has_any(view, ENDINGS
                " tools json_schema guided_json structured_outputs continue_final_message ")) {
        return KEEPING_UNTOLD;
    }
    enum keeping keeping = KEEPING_UNTOLD;
    for (int32_t index = 0; index < recorded_choices(view->record) && keeping != KEEPING_BROKEN;
         index++) {
        const struct choice *choice = &view->record->choices[index];
        const char *text = buffer_text(&choice->text);
        cJSON *value = dialect_json(text);
        char first = text[strspn(text, " \t\r\n")];
        if (value != NULL || choice->finish == FINISH_STOP) {
            keeping = kept_if(value != NULL && schema_find_breach(demands.schema, value) == NULL);
        } else if (first != '\0') {
            keeping = kept_if(first == '{' || first == '[');
        }
        cJSON_Delete(value);
    }
    return view->record->facts->refused ? KEEPING_UNTOLD : keeping;
}

static enum keeping keeps_json(const struct exchange_view *view)
{
    return judge_json(view, false);
}

static enum keeping keeps_schema(const struct exchange_view *view)
{
    return judge_json(view, true);
}

static const char *chosen_tool(const struct exchange_view *view)
{
    const cJSON *choice = view_member(view, FEATURE_TOOL_CHOICE);
    const char *name = json_get_text(json_get(choice, "function"), "name");
    return name != NULL ? name : json_get_text(choice, "name");
}

static enum keeping judge_call(const struct exchange_view *view, bool is_named)
{
    const struct choice *choice = &view->record->choices[0];
    const char *name = chosen_tool(view);
    if (!read_demands(view).tool_call || (name != NULL) != is_named ||
        has_any(view, ENDINGS GRAMMARS) || choice->finish == FINISH_LENGTH) {
        return KEEPING_UNTOLD;
    }
    return kept_if(choice->tool_count > 0 &&
                   (name == NULL || text_equal(buffer_text(&choice->tools[0].name), name)));
}

static enum keeping keeps_call(const struct exchange_view *view)
{
    return judge_call(view, false);
}

static enum keeping keeps_named_call(const struct exchange_view *view)
{
    return judge_call(view, true);
}

static enum keeping keeps_from_calling(const struct exchange_view *view)
{
    const cJSON *choice = view_member(view, FEATURE_TOOL_CHOICE);
    bool forbids = text_equal(cJSON_GetStringValue(choice), "none") ||
                   text_equal(json_get_text(choice, "type"), "none") ||
                   view_member(view, FEATURE_TOOLS) == NULL;
    int32_t most = forbids                                                  ? 0
                   : json_get_bool(view->body, "parallel_tool_calls", true) ? INT32_MAX
                                                                            : 1;
    return view->record->choices[0].tool_count > most ? KEEPING_BROKEN : KEEPING_UNTOLD;
}

/* A client answers a call by its id, and knows to by the finish. A named call may end in `stop`. */
static enum keeping keeps_calls_whole(const struct exchange_view *view)
{
    const struct choice *choice = &view->record->choices[0];
    if (choice->finish == FINISH_LENGTH || has_any(view, ENDINGS) ||
        (view->record->cap > 0 && view->record->facts->usage.output >= view->record->cap)) {
        return KEEPING_UNTOLD;
    }
    bool is_whole = choice->tool_count > 0
                        ? choice->finish != FINISH_STOP || read_demands(view).tool_call
                        : choice->finish != FINISH_TOOL_CALLS;
    for (int32_t index = 0; index < choice->tool_count; index++) {
        const struct recorded_call *call = &choice->tools[index];
        cJSON *arguments = dialect_json(call->arguments.length > 0 ? call->arguments.data : "{}");
        is_whole &= cJSON_IsObject(arguments) && call->name.length > 0 && call->id.length > 0 &&
                    (index == 0 || !buffer_equal(&call->id, &call[-1].id));
        cJSON_Delete(arguments);
    }
    return is_whole ? KEEPING_UNTOLD : KEEPING_BROKEN;
}

/* -1 where no logprobs are asked for. */
static int64_t asked_alternatives(const struct exchange_view *view)
{
    const cJSON *logprobs = view_member(view, FEATURE_LOGPROBS);
    if (logprobs == NULL || cJSON_IsFalse(logprobs)) {
        return -1;
    }
    return cJSON_IsNumber(logprobs) ? logprobs->valueint
                                    : json_get_integer(view->body, "top_logprobs", 0);
}

static enum keeping keeps_logprobs(const struct exchange_view *view)
{
    bool has_all = true;
    for (int32_t index = 0; index < recorded_choices(view->record); index++) {
        const struct choice *choice = &view->record->choices[index];
        has_all &= choice->tokens.count > 0 || choice->text.length == 0;
    }
    return asked_alternatives(view) >= 0 && record_text(view->record)[0] != '\0' ? kept_if(has_all)
                                                                                 : KEEPING_UNTOLD;
}

/* The most that any token has. */
static int64_t count_alternatives(const struct choice *choice)
{
    int64_t most = 0;
    for (int64_t index = 0, run = 0; (size_t)index < choice->tokens.count; index++) {
        run = choice->tokens.items[index].is_alternative ? run + 1 : 0;
        most = MAX(most, run);
    }
    return most;
}

static enum keeping keeps_alternatives(const struct exchange_view *view)
{
    const struct choice *choice = &view->record->choices[0];
    int64_t asked = asked_alternatives(view);
    return asked > 1 && asked <= USUAL_MOST_ALTERNATIVES && choice->tokens.count > 0 &&
                   !has_any(view, GRAMMARS NARROWING " tools logit_bias allowed_token_ids ")
               ? kept_if(count_alternatives(choice) >= asked)
               : KEEPING_UNTOLD;
}

/* The sampled token may come beside the alternatives that were asked for. The first token of an
 * echoed prompt has no logprob. */
static enum keeping keeps_logprobs_true(const struct exchange_view *view)
{
    int64_t asked = asked_alternatives(view);
    bool is_true = true;
    for (int32_t index = 0; asked >= 0 && index < recorded_choices(view->record); index++) {
        const struct choice *choice = &view->record->choices[index];
        const char *text = buffer_text(&choice->text);
        for (size_t at = 0; at < choice->tokens.count; at++) {
            const struct recorded_token *token = &choice->tokens.items[at];
            is_true &= token->logprob <= MOST_LOGPROB || token->is_alternative ||
                       (at == 0 && has_any(view, " echo "));
            for (const char *letter = token->text; *letter != '\0' && !token->is_alternative;
                 letter++) {
                while (*text != '\0' && !isalnum((unsigned char)*text)) {
                    text++;
                }
                text += *text == *letter;
            }
        }
        while (*text != '\0' && !isalnum((unsigned char)*text)) {
            text++;
        }
        is_true &= count_alternatives(choice) <= MAX(asked, 1) + 1 &&
                   (*text == '\0' || choice->tokens.count == 0 ||
                    has_any(view, " echo return_tokens_as_token_ids tools stop "));
    }
    return is_true ? KEEPING_UNTOLD : KEEPING_BROKEN;
}

static enum keeping keeps_echo(const struct exchange_view *view)
{
    const char *prompt = json_get_text(view->body, "prompt");
    if (prompt == NULL || !json_get_bool(view->body, "echo", false) ||
        view->record->ask.filler_words > TOKENS_MIN_OWN_CAP * 4) {
        return KEEPING_UNTOLD;
    }
    const char *found = strstr(record_text(view->record), prompt);
    return kept_if(found != NULL && strstr(found + 1, prompt) == NULL);
}

/* A bias of 100 outweighs any logit. */
static enum keeping keeps_bias(const struct exchange_view *view)
{
    const cJSON *biases = view_member(view, FEATURE_LOGIT_BIAS);
    bool forces = cJSON_GetArraySize(biases) == 1 && cJSON_GetNumberValue(biases->child) >= 100;
    if (!forces ||
        has_any(view, GRAMMARS " tools echo stop allowed_token_ids repetition_penalty "
                               "repeat_penalty frequency_penalty dry_multiplier ") ||
        view->record->cap < USUAL_MOST_ALTERNATIVES) {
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

/* An answer that is long enough may have been so by itself, unless it is just that long. */
static enum keeping keeps_min_tokens(const struct exchange_view *view)
{
    int64_t least = json_get_integer(view->body, "min_tokens", 0);
    int64_t output = view->record->facts->usage.output;
    if (least == 0 || !record_has_true_usage(view->record) || record_hit_cap(view->record) ||
        view->record->choices_seen > 1 || has_any(view, GRAMMARS " tools stop stop_token_ids ")) {
        return KEEPING_UNTOLD;
    }
    return output < least ? KEEPING_BROKEN : output <= least + 1 ? KEEPING_KEPT : KEEPING_UNTOLD;
}

/* An answer that reaches its cap may have been as long anyway, so this is never seen to be kept. */
static enum keeping keeps_going(const struct exchange_view *view)
{
    bool is_free = !has_any(
        view, GRAMMARS " tools stop stop_sequences stop_token_ids logit_bias allowed_token_ids ");
    return json_get_bool(view->body, "ignore_eos", false) && is_free &&
                   view->record->facts->finish == FINISH_STOP
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

/* Events are counted, and not timed, so no load can feign this. */
static enum keeping keeps_flowing(const struct exchange_view *view)
{
    const struct record *record = view->record;
    return record->ask.stream && !record->history->traits->buffers && record->deltas.count == 1 &&
                   record->choices[0].tool_count == 0 &&
                   record_words(record) >= MIN_FLOWING_WORDS && !has_any(view, " echo ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

static bool is_same_request(const struct exchange_view *view)
{
    return view->other != NULL &&
           (view->step->relation == RELATION_TWIN || view->step->relation == RELATION_REPEAT);
}

static bool is_free_to_vary(const struct exchange_view *view)
{
    return json_get_number(view->body, "temperature", 0) >= 1 &&
           strlen(view->record->answer) >= MIN_VARIED_BYTES &&
           !has_any(view, GRAMMARS NARROWING " tools logit_bias allowed_token_ids echo ");
}

static enum keeping keeps_seed(const struct exchange_view *view)
{
    return is_same_request(view) && is_free_to_vary(view) && view_member(view, FEATURE_SEED) != NULL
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
    return is_same_request(view) && json_get(view->body, "seed") == NULL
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

static enum keeping keeps_dimensions(const struct exchange_view *view)
{
    int64_t asked = json_get_integer(view->body, "dimensions", 0);
    return asked > 0 ? kept_if((int64_t)view->record->choices[0].vector.count == asked)
                     : KEEPING_UNTOLD;
}

/* A request's own id, sent in a header, may come back as that of the reply. */
static enum keeping keeps_own_id(const struct exchange_view *view)
{
    const char *id = view->record->facts->id;
    bool is_shared = false;
    FOR_EACH_RECORD (other, view->record->history) {
        is_shared |= other->number < view->record->number && text_equal(other->facts->id, id);
    }
    return is_shared && id != NULL && id[0] != '\0' && view->step->header == NULL &&
                   !has_any(view, " request_id rid id ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

static enum keeping keeps_to_itself(const struct exchange_view *view)
{
    bool is_foreign = false;
    for (int32_t topic = 0; topic < TOPIC_COUNT; topic++) {
        is_foreign |= strstr(view->record->answer, topic_marker(topic)) != NULL &&
                      strstr(view->record->body, topic_marker(topic)) == NULL;
    }
    return is_foreign ? KEEPING_BROKEN : KEEPING_UNTOLD;
}

/* A server that answers from a cache under too short a key gives the other prompt's count too. */
static enum keeping keeps_own_answer(const struct exchange_view *view)
{
    const struct record *record = view->record;
    if (view->other == NULL || view->step->relation != RELATION_OTHER) {
        return KEEPING_UNTOLD;
    }
    bool is_same = strlen(record->answer) >= MIN_VARIED_BYTES &&
                   text_equal(record->answer, view->other->answer) &&
                   record->facts->usage.input > 0 &&
                   record->facts->usage.input == view->other->facts->usage.input;
    return is_same ? KEEPING_BROKEN : KEEPING_UNTOLD;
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
                   !has_any(view, " include_stop_str_in_output no_stop_trim logit_bias ")
               ? KEEPING_BROKEN
               : KEEPING_UNTOLD;
}

const struct promise promises[] = {
    {"cap", "is longer than its cap", keeps_cap, NULL, STRENGTH_PLAIN, RULE_API_TOKEN_CAPS},
    {"other-cap", "is longer than its cap", keeps_other_cap, "max_completion_tokens",
     STRENGTH_PLAIN, RULE_API_TOKEN_CAPS},
    {"stop", "holds a stop string", keeps_stop, NULL, STRENGTH_PLAIN, RULE_API_STOP},
    {"finish", "has a finish reason that its length belies", keeps_finish, NULL, STRENGTH_LATE,
     RULE_API_FINISH_REASON},
    {"usage-count", "has more tokens than its usage counts", keeps_count, NULL, STRENGTH_PLAIN,
     RULE_API_USAGE},
    {"whole-prompt", "is to only a part of its prompt, by its usage", keeps_prompt_whole, NULL,
     STRENGTH_PLAIN, RULE_API_USAGE},
    {"usage", "lacks the usage that was asked for", keeps_usage, "include_usage", STRENGTH_PLAIN,
     RULE_COUNT},
    {"plain-usage", "has no usage", keeps_plain_usage, "usage", STRENGTH_PLAIN, RULE_COUNT},
    {"choices", "has another number of choices than was asked for", keeps_choices, "n",
     STRENGTH_PLAIN, RULE_ORDER_INDICES},
    {"prompts", "does not have one choice for each prompt", keeps_prompts, "a list of prompts",
     STRENGTH_PLAIN, RULE_ORDER_INDICES},
    {"json", "is not JSON", keeps_json, "json_object", STRENGTH_PLAIN, RULE_COUNT},
    {"schema", "does not fit its schema", keeps_schema, "json_schema", STRENGTH_PLAIN, RULE_COUNT},
    {"tool-call", "lacks the call that was required", keeps_call, "tool_choice required",
     STRENGTH_PLAIN, RULE_COUNT},
    {"named-call", "lacks the call that was named", keeps_named_call, "a named tool_choice",
     STRENGTH_PLAIN, RULE_COUNT},
    {"no-tool-call", "has a call that was not allowed", keeps_from_calling, NULL, STRENGTH_PLAIN,
     RULE_COUNT},
    {"whole-calls",
     "has a call without its own id, a name, an object of arguments or its finish reason",
     keeps_calls_whole, NULL, STRENGTH_LATE, RULE_API_TOOL_CALLS},
    {"logprobs", "lacks its logprobs", keeps_logprobs, "logprobs", STRENGTH_PLAIN, RULE_COUNT},
    {"top-logprobs", "has fewer alternatives than were asked for", keeps_alternatives,
     "top_logprobs", STRENGTH_PLAIN, RULE_COUNT},
    {"true-logprobs", "has logprobs that are above 0, too many, or not those of its text",
     keeps_logprobs_true, NULL, STRENGTH_PLAIN, RULE_COUNT},
    {"echo", "does not hold its prompt once", keeps_echo, "echo", STRENGTH_PLAIN, RULE_COUNT},
    {"bias", "is not the token that its bias forces", keeps_bias, "logit_bias", STRENGTH_PLAIN,
     RULE_COUNT},
    {"min-tokens", "is shorter than its min_tokens", keeps_min_tokens, "min_tokens", STRENGTH_PLAIN,
     RULE_COUNT},
    {"ignore-eos", "ends by itself", keeps_going, "ignore_eos", STRENGTH_PLAIN, RULE_COUNT},
    {"incremental", "comes in one event, where others are streamed", keeps_flowing, NULL,
     STRENGTH_PLAIN, RULE_STREAM_INCREMENTAL},
    {"seed", "differs from another with the same seed", keeps_seed, "seed", STRENGTH_LATE,
     RULE_COUNT},
    {"varied", "is the same as another, though both were sampled", keeps_varied, "temperature",
     STRENGTH_LATE, RULE_COUNT},
    {"top-k", "is not the greedy one", keeps_top_k, "top_k", STRENGTH_LATE, RULE_COUNT},
    {"top-p", "is not the greedy one", keeps_top_p, "top_p", STRENGTH_LATE, RULE_COUNT},
    {"dimensions", "has other dimensions than were asked for", keeps_dimensions, "dimensions",
     STRENGTH_PLAIN, RULE_COUNT},
    {"id", "has the id of another", keeps_own_id, NULL, STRENGTH_PLAIN, RULE_COUNT},
    {"isolation", "holds a name that only another request's prompt has", keeps_to_itself, NULL,
     STRENGTH_PLAIN, RULE_ORDER_ISOLATION},
    {"own-answer", "is that to another prompt", keeps_own_answer, NULL, STRENGTH_LATE, RULE_COUNT},
    {"special-token", "ends in the template's end-of-turn token", keeps_template_out, NULL,
     STRENGTH_STRUCTURAL, RULE_COUNT},
    {NULL},
};

_Static_assert(COUNT_OF(promises) <= MAX_PROMISES, "each promise needs its place in kept_by");
