/* What respectable servers do differently in the JSON that they send. */
#include "lib/base/text.h"
#include "server/faults/fault.h"

#include <inttypes.h>

static cJSON *member_of(const cJSON *object, const char *key)
{
    return (cJSON *)json_get(object, key);
}

static cJSON *first_choice(const cJSON *json)
{
    return cJSON_GetArrayItem(json_get(json, "choices"), 0);
}

static cJSON *delta_of(const cJSON *json)
{
    return member_of(first_choice(json), "delta");
}

static bool is_chunk(const struct injection *injection, const cJSON *json)
{
    return injection->proxy->streams && json_get(json, "choices") != NULL;
}

static bool has_type(const cJSON *json, const char *type)
{
    return text_equal(json_get_text(json, "type"), type);
}

static void set_text(cJSON *object, const char *key, const char *text)
{
    json_set(object, key, cJSON_CreateString(text));
}

static void vary_created(struct injection *injection, cJSON *json)
{
    if (is_chunk(injection, json)) {
        int64_t created = json_get_integer(json, "created", 0) + injection->count++;
        json_set(json, "created", json_create_integer(created));
    }
}

static void repeat_role(struct injection *injection UNUSED, cJSON *json)
{
    if (delta_of(json) != NULL) {
        set_text(delta_of(json), "role", "assistant");
    }
}

static void omit_role(struct injection *injection UNUSED, cJSON *json)
{
    cJSON_DeleteItemFromObjectCaseSensitive(delta_of(json), "role");
}

static void omit_null_finish(struct injection *injection UNUSED, cJSON *json)
{
    if (json_get(first_choice(json), "finish_reason") == NULL) {
        cJSON_DeleteItemFromObjectCaseSensitive(first_choice(json), "finish_reason");
    }
}

static void add_unknown_fields(struct injection *injection UNUSED, cJSON *json)
{
    cJSON_AddNumberToObject(cJSON_AddObjectToObject(json, "x_timings"), "queue_ms", 1.5);
    if (first_choice(json) != NULL) {
        cJSON_AddObjectToObject(first_choice(json), "content_filter_results");
    }
}

static void rename_reasoning(struct injection *injection, cJSON *json)
{
    const cJSON *choices = json_get(json, "choices");
    cJSON *choice = NULL;
    cJSON_ArrayForEach (choice, choices) {
        cJSON *said = member_of(choice, injection->proxy->streams ? "delta" : "message");
        cJSON *reasoning = cJSON_DetachItemFromObjectCaseSensitive(said, "reasoning_content");
        if (reasoning != NULL) {
            json_set(said, "reasoning", reasoning);
        }
    }
    if (has_type(json, "response.reasoning_text.delta")) {
        set_text(json, "type", "response.reasoning.delta");
    } else if (has_type(json, "response.reasoning_text.done")) {
        set_text(json, "type", "response.reasoning.done");
    }
}

static void number_error_code(struct injection *injection, cJSON *json)
{
    cJSON *error = member_of(json, "error");
    if (cJSON_IsObject(error)) {
        json_set(error, "code", cJSON_CreateNumber(injection->proxy->outlet->encoder.status));
    }
}

static void empty_id(struct injection *injection, cJSON *json)
{
    if (is_chunk(injection, json)) {
        set_text(json, "id", "");
    }
}

static void add_suffix(cJSON *object, const char *key, int64_t number)
{
    if (json_get_text(object, key) != NULL) {
        char *id = text_format("%s-%" PRId64, json_get_text(object, key), number);
        set_text(object, key, id);
        free(id);
    }
}

static void vary_ids(struct injection *injection, cJSON *json)
{
    if (injection->proxy->streams) {
        int64_t number = injection->count++;
        add_suffix(json, "id", number);
        add_suffix(json, "item_id", number);
        add_suffix(member_of(json, "item"), "id", number);
        add_suffix(member_of(json, "response"), "id", number);
    }
}

static void misname_object(struct injection *injection, cJSON *json)
{
    if (is_chunk(injection, json)) {
        set_text(json, "object", "chat.completion");
    }
}

static void rename_finish(struct injection *injection UNUSED, cJSON *json)
{
    const cJSON *choices = json_get(json, "choices");
    cJSON *choice = NULL;
    cJSON_ArrayForEach (choice, choices) {
        const char *reason = json_get_text(choice, "finish_reason");
        if (text_equal(reason, "stop") || text_equal(reason, "length")) {
            set_text(choice, "finish_reason",
                     text_equal(reason, "stop") ? "end_turn" : "max_tokens");
        }
    }
}

static void invent_stop_reason(struct injection *injection, cJSON *json)
{
    cJSON *holder = injection->proxy->streams ? member_of(json, "delta") : json;
    if (text_equal(json_get_text(holder, "stop_reason"), "end_turn")) {
        set_text(holder, "stop_reason", "turn_complete");
    }
}

static void wrap_content(struct injection *injection UNUSED, cJSON *json)
{
    cJSON *delta = delta_of(json);
    const char *text = json_get_text(delta, "content");
    if (text != NULL && text[0] != '\0') {
        cJSON *part = cJSON_CreateObject();
        cJSON_AddStringToObject(part, "type", "text");
        json_set(part, "text", cJSON_DetachItemFromObjectCaseSensitive(delta, "content"));
        cJSON_AddItemToArray(cJSON_AddArrayToObject(delta, "content"), part);
    }
}

static void omit_number(struct injection *injection UNUSED, cJSON *json)
{
    cJSON_DeleteItemFromObjectCaseSensitive(json, "sequence_number");
}

static void empty_output(struct injection *injection UNUSED, cJSON *json)
{
    if (json_get(json, "response") != NULL) {
        json_set(member_of(json, "response"), "output", cJSON_CreateArray());
    }
}

static void flatten_error(struct injection *injection UNUSED, cJSON *json)
{
    if (has_type(json, "error")) {
        cJSON *error = cJSON_DetachItemFromObjectCaseSensitive(json, "error");
        static const char *const keys[] = {"code", "message", "param"};
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            json_set(json, keys[i], cJSON_DetachItemFromObjectCaseSensitive(error, keys[i]));
        }
        cJSON_Delete(error);
    }
}

static bool is_reasoning_part(struct injection *injection UNUSED, const cJSON *json)
{
    return has_type(json_get(json, "part"), "reasoning_text");
}

static bool ends_reasoning_item(struct injection *injection UNUSED, const cJSON *json)
{
    return has_type(json, "response.output_item.done") &&
           has_type(json_get(json, "item"), "reasoning");
}

const struct fault_row json_oddities[] = {
    {"created-varies", NULL, "Each chunk has another creation time.", HAS_CHOICES,
     .json = vary_created},
    {"role-repeated", NULL, "Every delta names the role.", HAS_ROLES, .json = repeat_role},
    {"role-absent", NULL, "No delta names the role.", HAS_ROLES, .json = omit_role},
    {"finish-reason-absent", NULL, "Chunks before the last have no finish_reason key.", HAS_CHOICES,
     .json = omit_null_finish},
    {"unknown-fields", NULL, "Replies have fields that no specification knows.",
     .json = add_unknown_fields},
    {"reasoning-field", NULL,
     "Reasoning is called reasoning, not reasoning_content or reasoning_text.",
     HAS_ROLES | HAS_ITEMS, .json = rename_reasoning},
    {"integer-error-code", NULL, "An error's code is its HTTP status.", HAS_ERROR_CODES,
     .json = number_error_code},
    {"id-empty", NULL, "Chunks have an empty id.", HAS_CHOICES, .json = empty_id},
    {"id-varies", NULL, "Each event has other ids.", HAS_CHOICES | HAS_ITEMS, .json = vary_ids},
    {"wrong-object", NULL, "Chunks call themselves chat.completion.", HAS_CHOICES,
     .json = misname_object},
    {"odd-finish-reason", NULL, "The finish reasons are end_turn and max_tokens.", HAS_CHOICES,
     .json = rename_finish},
    {"new-stop-reason", NULL, "In place of end_turn comes a stop_reason that no list has.",
     HAS_BLOCKS, .json = invent_stop_reason},
    {"content-array", NULL, "A delta's content is a list of text parts.", HAS_ROLES,
     .json = wrap_content},
    {"no-sequence-numbers", NULL, "Events have no sequence_number.", HAS_ITEMS,
     .json = omit_number},
    {"empty-final-output", NULL, "The response in a stream's last event has an empty output.",
     HAS_ITEMS, .json = empty_output},
    {"flat-error", NULL, "An error event has its code and message at the top.", HAS_ITEMS,
     .json = flatten_error},
    {"part-unannounced", NULL, "Reasoning has no content_part events around its deltas.", HAS_ITEMS,
     .omits = is_reasoning_part},
    {"item-left-open", NULL, "A reasoning item never gets its output_item.done.", HAS_ITEMS,
     .omits = ends_reasoning_item},
    {NULL},
};
