#include "lib/client/reply/fulfilment.h"

#include "lib/base/text.h"
#include "lib/client/budget.h"
#include "lib/client/reply/reply.h"
#include "lib/client/reply/schema.h"

#include <inttypes.h>
#include <string.h>

#define JSON_SPACE " \t\r\n"
#define JSON_STARTS "{[\"-0123456789tfn"

/* Gateways pass on the words of the engine or the API behind them. */
static bool means_whole(const char *word)
{
    static const char *const words[] = {"stop",     "eos",       "eos_token",
                                        "end_turn", "complete",  "completed",
                                        "tool_use", "tool_call", "tool_calls"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(word, words[i]) == 0) {
            return true;
        }
    }
    return false;
}

void fulfilment_observe(struct choice_work *work, const struct demands *demands,
                        const struct reply_event *event)
{
    if (event->kind == EVENT_TEXT && demands->json_answer) {
        json_append_bytes(&work->answer, event->text);
    } else if (event->kind == EVENT_TOOL && demands->json_arguments) {
        if ((size_t)event->tool_index == work->calls.count) {
            *ARRAY_ADD(&work->calls) = (struct call_work){0};
        }
        if ((size_t)event->tool_index < work->calls.count) {
            struct call_work *call = &work->calls.items[event->tool_index];
            json_append_bytes(&call->arguments, event->text);
            call->has_name |= event->tool_name != NULL && event->tool_name[0] != '\0';
        }
    } else if (event->kind == EVENT_FINISH && work->finish == FINISH_NONE) {
        bool is_whole = event->finish == FINISH_OTHER && means_whole(event->text);
        work->finish = is_whole ? FINISH_STOP : event->finish;
    }
}

void choice_work_free(struct choice_work *work)
{
    for (size_t i = 0; i < work->calls.count; i++) {
        buffer_free(&work->calls.items[i].arguments);
    }
    free(work->calls.items);
    buffer_free(&work->answer);
}

char *fulfilment_judge_prompt(const struct demands *demands, const struct reply_facts *facts)
{
    /* Cached tokens are usually part of the count, but some servers give them beside it. */
    if (facts->usage.input <= 0 ||
        facts->usage.input + MAX(facts->usage.cached, 0) >= demands->min_input_tokens) {
        return NULL;
    }
    return text_format("the server cut the prompt: it counts %" PRId64
                       " tokens, of at least %d that were sent",
                       facts->usage.input, demands->min_input_tokens);
}

/* What is wrong with `text` as JSON, or NULL. If it `may_be_cut`, it need only start with one of
 * `starts`. The text is the user's, so none of it is repeated. */
static const char *judge_json(const struct buffer *text, bool may_be_cut, const char *starts,
                              const cJSON *schema)
{
    bool over_budget = false;
    cJSON *value =
        budget_parse_json(buffer_text(text), text->length, &over_budget, &(struct error){0});
    const char *problem = NULL;
    if (value != NULL) {
        problem = may_be_cut && cJSON_IsNumber(value) ? NULL : schema_find_breach(schema, value);
    } else if (!over_budget) {
        char first = buffer_text(text)[strspn(buffer_text(text), JSON_SPACE)];
        problem = may_be_cut && strchr(starts, first) != NULL ? NULL : "is not JSON";
    }
    cJSON_Delete(value);
    return problem;
}

static char *find_shortfall(const struct choice_work *work, const struct demands *demands,
                            const struct reply_facts *facts, bool may_be_cut)
{
    for (size_t i = 0; i < work->calls.count; i++) {
        const struct call_work *call = &work->calls.items[i];
        bool is_cut = may_be_cut && i + 1 == work->calls.count;
        if (call->arguments.length > 0 && judge_json(&call->arguments, is_cut, "{", NULL)) {
            return text_format("the arguments of tool call %zu are not JSON", i);
        }
        if (!call->has_name && !is_cut) {
            return text_format("tool call %zu has no name", i);
        }
    }
    if (work->calls.count > 0 || facts->refused) {
        return NULL;
    }
    if (demands->tool_call && !may_be_cut) {
        return text_copy("tool_choice demanded a tool call, and none came");
    }
    bool wants_object =
        demands->schema == NULL || text_equal(json_get_text(demands->schema, "type"), "object");
    const char *problem = demands->json_answer
                              ? judge_json(&work->answer, may_be_cut,
                                           wants_object ? "{[" : JSON_STARTS, demands->schema)
                              : NULL;
    return problem != NULL ? text_format("JSON was asked for, but the answer %s", problem) : NULL;
}

enum cut {
    CUT_NOT,
    CUT_PERHAPS,
    CUT_SURELY,
};

static enum cut find_cut(const struct choice_work *work,
                         const struct reply_expectation *expectation,
                         const struct reply_facts *facts)
{
    int64_t cap = expectation->max_tokens;
    /* Some servers say tool_calls even of a call that the cap cut. Without usage or a finish, the
     * most that can be seen is that the text is long enough: a token has a byte of it. */
    int64_t spent = facts->has_usage             ? facts->usage.output
                    : facts->dialect->has_finish ? facts->tokens.all.events
                                                 : facts->tokens.all.bytes;
    if (work->finish == FINISH_LENGTH || work->finish == FINISH_FILTERED ||
        work->finish == FINISH_ERROR || facts->ended_at_stop_string ||
        (cap > 0 && spent >= cap * MAX(expectation->choices, 1))) {
        return CUT_SURELY;
    }
    bool says_whole = work->finish == FINISH_TOOL_CALLS ||
                      (work->finish == FINISH_STOP && !expectation->demands.has_stop_strings);
    bool may_be_at_cap = work->finish == FINISH_TOOL_CALLS && cap > 0 && spent >= cap;
    return says_whole && !may_be_at_cap ? CUT_NOT : CUT_PERHAPS;
}

char *fulfilment_judge_choice(const struct choice_work *work,
                              const struct reply_expectation *expectation,
                              struct reply_facts *facts)
{
    char *if_whole = find_shortfall(work, &expectation->demands, facts, false);
    if (if_whole == NULL) {
        return NULL;
    }
    enum cut cut = find_cut(work, expectation, facts);
    if (cut == CUT_NOT) {
        return if_whole;
    }
    free(if_whole);
    facts->may_fall_short |= cut == CUT_PERHAPS;
    return find_shortfall(work, &expectation->demands, facts, true);
}
