#include "lib/client/reply/fulfilment.h"

#include "lib/base/text.h"
#include "lib/client/budget.h"
#include "lib/client/reply/reply.h"
#include "lib/client/reply/schema.h"

#include <inttypes.h>
#include <string.h>

#define JSON_SPACE " \t\r\n"
#define JSON_STARTS "{[\"-0123456789tfn"

void fulfilment_observe(struct choice_work *work, const struct demands *demands,
                        const struct reply_event *event)
{
    if (event->kind == EVENT_TEXT && demands->json_answer) {
        json_append_bytes(&work->answer, event->text);
    } else if (event->kind == EVENT_TOOL && demands->json_arguments) {
        if ((size_t)event->tool_index == work->arguments.count) {
            *ARRAY_ADD(&work->arguments) = (struct buffer){0};
        }
        if ((size_t)event->tool_index < work->arguments.count) {
            json_append_bytes(&work->arguments.items[event->tool_index], event->text);
        }
    } else if (event->kind == EVENT_FINISH) {
        work->ended_early |= event->finish == FINISH_STOP ? demands->has_stop_strings
                                                          : event->finish != FINISH_TOOL_CALLS;
    }
}

void choice_work_free(struct choice_work *work)
{
    for (size_t i = 0; i < work->arguments.count; i++) {
        buffer_free(&work->arguments.items[i]);
    }
    free(work->arguments.items);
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

char *fulfilment_judge_choice(const struct choice_work *work,
                              const struct reply_expectation *expectation,
                              const struct reply_facts *facts)
{
    const struct demands *demands = &expectation->demands;
    /* Some servers say tool_calls even of a call that the cap cut. */
    int64_t spent = facts->has_usage ? facts->usage.output : facts->tokens.all.events;
    bool may_be_cut = work->ended_early || !facts->dialect->has_finish ||
                      (expectation->max_tokens > 0 && spent >= expectation->max_tokens);
    for (size_t i = 0; i < work->arguments.count; i++) {
        const struct buffer *arguments = &work->arguments.items[i];
        bool is_last = i + 1 == work->arguments.count;
        if (arguments->length > 0 && judge_json(arguments, may_be_cut && is_last, "{", NULL)) {
            return text_format("the arguments of tool call %zu are not JSON", i);
        }
    }
    if (work->arguments.count > 0 || facts->refused) {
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
