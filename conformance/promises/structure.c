/* Constrained output, and calls of tools. */
#include "conformance/promises/promise.h"
#include "lib/client/reply/schema.h"

#include <string.h>

#define JSON_FORMAT "a JSON format"

static struct demands read_demands(const struct exchange_view *view)
{
    struct demands demands = {0};
    if (view->dialect->read_demands != NULL) {
        view->dialect->read_demands(view->body, &demands);
    }
    return demands;
}

/* No prompt asks for JSON, so an answer that is JSON was made to be. One that is accepted with an
 * invalid schema need only be JSON. */
static enum keeping judge_json(const struct exchange_view *view, bool with_schema)
{
    struct demands demands = read_demands(view);
    if (!demands.json_answer || (demands.schema != NULL) != with_schema ||
        view_has_any(view, ENDINGS " tools json_schema guided_json structured_outputs "
                                   "continue_final_message reasoning_format ")) {
        return KEEPING_UNTOLD;
    }
    const cJSON *schema = view->step->validity != INVALID ? demands.schema : NULL;
    enum keeping keeping = KEEPING_UNTOLD;
    for (int32_t index = 0; index < record_choices(view->record) && keeping != KEEPING_BROKEN;
         index++) {
        const struct choice *choice = &view->record->choices[index];
        const char *text = buffer_text(&choice->text);
        cJSON *value = dialect_json(text);
        char first = text[strspn(text, " \t\r\n")];
        if (value != NULL || choice->finish == FINISH_STOP) {
            keeping = kept_if(value != NULL && schema_find_breach(schema, value) == NULL);
        } else if (first != '\0') {
            bool may_be_scalar = view->step->validity != VALID && strchr("\"-0123456789tfn", first);
            keeping = may_be_scalar ? KEEPING_UNTOLD : kept_if(first == '{' || first == '[');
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
        view_has_any(view, ENDINGS GRAMMARS) || choice_may_be_cut(choice)) {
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

static bool spent_cap(const struct record *record)
{
    return record->cap > 0 && record->facts->usage.output >= record->cap;
}

/* A client answers a call by its id, and knows to by the finish. A named call may end in `stop`. */
static enum keeping keeps_calls_whole(const struct exchange_view *view)
{
    const struct choice *choice = &view->record->choices[0];
    if (choice_may_be_cut(choice) || view_has_any(view, ENDINGS) || spent_cap(view->record)) {
        return KEEPING_UNTOLD;
    }
    bool is_whole = choice->tool_count > 0
                        ? choice->finish != FINISH_STOP || read_demands(view).tool_call
                        : choice->finish != FINISH_TOOL_CALLS;
    for (int32_t index = 0; index < choice->tool_count; index++) {
        const struct recorded_call *call = &choice->tools[index];
        cJSON *arguments = call_read_arguments(call);
        is_whole &= cJSON_IsObject(arguments) && call->name.length > 0 && call->id.length > 0 &&
                    (index == 0 || !buffer_equal(&call->id, &call[-1].id));
        cJSON_Delete(arguments);
    }
    return is_whole ? KEEPING_UNTOLD : KEEPING_BROKEN;
}

/* A client runs the calls of an answer that finishes with them, so one that the cap cut must not.
 */
static enum keeping keeps_cut_call(const struct exchange_view *view)
{
    const struct choice *choice = &view->record->choices[0];
    if (choice->finish != FINISH_TOOL_CALLS || choice->tool_count == 0 ||
        !spent_cap(view->record) || view->record->choices_seen > 1 || view_has_any(view, ENDINGS)) {
        return KEEPING_UNTOLD;
    }
    cJSON *arguments = call_read_arguments(&choice->tools[choice->tool_count - 1]);
    enum keeping keeping = arguments != NULL ? KEEPING_UNTOLD : KEEPING_BROKEN;
    cJSON_Delete(arguments);
    return keeping;
}

/* A model may get its arguments wrong, unless the server makes it call. */
static enum keeping keeps_call_schema(const struct exchange_view *view)
{
    const struct choice *choice = &view->record->choices[0];
    if (!read_demands(view).tool_call || choice->tool_count == 0) {
        return KEEPING_UNTOLD;
    }
    cJSON *arguments = dialect_json(buffer_text(&choice->tools[0].arguments));
    const cJSON *tools = view_member(view, FEATURE_TOOLS);
    const cJSON *tool = NULL;
    bool fits = false;
    cJSON_ArrayForEach (tool, tools) {
        const cJSON *own = json_get(tool, "function") != NULL ? json_get(tool, "function") : tool;
        const cJSON *schema = json_get(own, "parameters");
        schema = schema != NULL ? schema : json_get(own, "input_schema");
        fits |= arguments != NULL &&
                text_equal(json_get_text(own, "name"), buffer_text(&choice->tools[0].name)) &&
                schema_find_breach(schema, arguments) == NULL;
    }
    enum keeping keeping =
        arguments != NULL && !choice_may_be_cut(choice) ? kept_if(fits) : KEEPING_UNTOLD;
    cJSON_Delete(arguments);
    return keeping;
}

const struct promise structure_promises[] = {
    {"schema", "does not fit its schema", keeps_schema, JSON_FORMAT, STRENGTH_PLAIN, RULE_COUNT,
     INVALID},
    {"json", "is not JSON", keeps_json, JSON_FORMAT, STRENGTH_PLAIN, RULE_COUNT},
    {"tool-call", "lacks the call that was required", keeps_call, "tool_choice required",
     STRENGTH_PLAIN, RULE_COUNT},
    {"named-call", "lacks the call that was named", keeps_named_call, "a named tool_choice",
     STRENGTH_PLAIN, RULE_COUNT},
    {"no-tool-call", "has a call that was not allowed", keeps_from_calling, NULL, STRENGTH_PLAIN,
     RULE_COUNT},
    {"whole-calls",
     "has a call without its own id, a name, an object of arguments or its finish reason",
     keeps_calls_whole, NULL, STRENGTH_LATE, RULE_API_TOOL_CALLS},
    {"cut-call", "finishes with a call that its cap cut short", keeps_cut_call, NULL,
     STRENGTH_PLAIN, RULE_API_FINISH_REASON},
    {"call-schema", "has a call whose arguments do not fit its tool", keeps_call_schema,
     "a required tool's parameters", STRENGTH_LATE, RULE_COUNT},
    {NULL},
};
