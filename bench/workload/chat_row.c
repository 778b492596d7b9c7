#include "bench/workload/chat_row.h"

#include <assert.h>

struct reading {
    struct chat_row *row;
    const struct dialect *dialect;
    struct error *error;
};

static bool refuse(const struct reading *reading, const char *name)
{
    return error_set(reading->error, "the %s API cannot carry `%.40s`", reading->dialect->name,
                     name);
}

void *chat_row_keep(struct chat_row *row, void *memory)
{
    *ARRAY_ADD(&row->owned) = memory;
    return memory;
}

/* Room for an item of `size` for each of a list's. */
static void *make_room(struct chat_row *row, const cJSON *list, size_t size)
{
    return chat_row_keep(row, memory_zeroed((size_t)cJSON_GetArraySize(list) + 1, size));
}

/* NULL for NULL. */
static const char *as_json(struct chat_row *row, const cJSON *item)
{
    if (item == NULL) {
        return NULL;
    }
    struct buffer text = {0};
    json_write(&text, item);
    return chat_row_keep(row, buffer_take(&text));
}

/* Refuses a member that is not among `known`. An API of plain text takes only the text, and
 * refuses only media. */
static bool check_members(const struct reading *reading, const cJSON *object,
                          const char *const *known)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, object) {
        if (member->string != NULL &&
            (!reading->dialect->takes_chat_members || dataset_is_media(member)) &&
            !dataset_is_among(member->string, known) && !dataset_is_blank(member)) {
            return refuse(reading, member->string);
        }
    }
    return true;
}

static bool read_part(const struct reading *reading, const cJSON *item, struct request_part *part)
{
    const cJSON *image = json_get(item, "image_url");
    *part = (struct request_part){
        .text = cJSON_IsString(item) ? item->valuestring : json_get_text(item, "text"),
        .image_url = cJSON_IsString(image) ? image->valuestring : json_get_text(image, "url"),
        .image_detail = json_get_text(image, "detail"),
    };
    if (part->text == NULL && part->image_url == NULL) {
        const char *type = json_get_text(item, "type");
        return refuse(reading, type != NULL ? type : "content");
    }
    return check_members(reading, item, (const char *[]){"type", "text", "image_url", NULL});
}

static bool read_call(const struct reading *reading, const cJSON *item, struct request_call *call)
{
    const cJSON *function = json_get(item, "function");
    const cJSON *arguments = json_get(function, "arguments");
    *call = (struct request_call){json_get_text(item, "id"), json_get_text(function, "name"),
                                  cJSON_IsString(arguments) ? arguments->valuestring
                                                            : as_json(reading->row, arguments)};
    call->arguments =
        call->arguments != NULL && call->arguments[0] != '\0' ? call->arguments : "{}";
    if (!dialect_can(reading->dialect, FEATURE_TOOL_CALLS)) {
        return refuse(reading, "tool_calls");
    }
    return (call->id != NULL && call->name != NULL) ||
           error_set(reading->error, "an item of `tool_calls` lacks `id` or `function.name`");
}

static bool read_role(const struct reading *reading, const cJSON *item, enum request_role *role)
{
    static const struct {
        const char *name;
        enum request_role role;
    } roles[] = {{"user", ROLE_USER},
                 {"assistant", ROLE_ASSISTANT},
                 {"system", ROLE_SYSTEM},
                 {"developer", ROLE_SYSTEM},
                 {"tool", ROLE_TOOL}};
    const char *name = json_get_text(item, "role");
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (text_equal(name, roles[i].name)) {
            *role = roles[i].role;
            return true;
        }
    }
    return reading->dialect->takes_chat_members ||
           error_set(reading->error, "the %s API has no role `%.40s`", reading->dialect->name,
                     name);
}

static bool read_message(const struct reading *reading, const cJSON *item,
                         struct request_message *message)
{
    const cJSON *content = json_get(item, "content");
    const cJSON *calls = json_get(item, "tool_calls");
    struct request_part *parts = make_room(reading->row, content, sizeof *parts);
    struct request_call *made = make_room(reading->row, calls, sizeof *made);
    *message = (struct request_message){.text = cJSON_GetStringValue(content),
                                        .parts = parts,
                                        .calls = made,
                                        .call_id = json_get_text(item, "tool_call_id")};
    bool read = read_role(reading, item, &message->role);
    const cJSON *each = NULL;
    cJSON_ArrayForEach (each, content) {
        read = read && read_part(reading, each, &parts[message->part_count++]);
    }
    cJSON_ArrayForEach (each, calls) {
        read = read && read_call(reading, each, &made[message->call_count++]);
    }
    bool is_result = message->role == ROLE_TOOL;
    if (read && is_result && message->call_id == NULL && !reading->dialect->takes_chat_members) {
        return error_set(reading->error, "a tool's message lacks `tool_call_id`");
    }
    /* `weight` is for training, and a result's `name` repeats its call's. */
    return read && check_members(reading, item,
                                 (const char *[]){"role", "content", "tool_calls", "tool_call_id",
                                                  "weight", is_result ? "name" : NULL, NULL});
}

static bool read_messages(const struct reading *reading, const cJSON *messages)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, messages) {
        struct request_message *message = ARRAY_ADD(&reading->row->messages);
        *message = (struct request_message){.original = item};
        if (!reading->dialect->takes_chat_messages && !read_message(reading, item, message)) {
            return false;
        }
    }
    return true;
}

/* Each of these is false for a value that it cannot convert. */

static bool read_temperature(struct chat_row *row, const cJSON *value)
{
    row->request.has_temperature = true;
    row->request.temperature = value->valuedouble;
    row->request.given |= FEATURE_BIT(FEATURE_TEMPERATURE);
    return cJSON_IsNumber(value);
}

static bool read_top_p(struct chat_row *row, const cJSON *value)
{
    row->request.top_p = value->valuedouble;
    return cJSON_IsNumber(value) && value->valuedouble > 0;
}

static bool read_seed(struct chat_row *row, const cJSON *value)
{
    row->request.has_seed = true;
    return json_integer(value, &row->request.seed);
}

static bool read_choices(struct chat_row *row, const cJSON *value)
{
    row->request.choices = value->valueint;
    return cJSON_IsNumber(value);
}

static bool read_logprobs(struct chat_row *row, const cJSON *value)
{
    row->request.logprobs = MAX(row->request.logprobs, cJSON_IsTrue(value) ? 1 : value->valueint);
    return cJSON_IsBool(value) || cJSON_IsNumber(value);
}

static bool read_stops(struct chat_row *row, const cJSON *value)
{
    const char **stops = make_room(row, value, sizeof *stops);
    row->request.stops = stops;
    if (cJSON_IsString(value)) {
        stops[row->request.stop_count++] = value->valuestring;
        return true;
    }
    const cJSON *stop = NULL;
    cJSON_ArrayForEach (stop, value) {
        if (!cJSON_IsString(stop)) {
            return false;
        }
        stops[row->request.stop_count++] = stop->valuestring;
    }
    return cJSON_IsArray(value);
}

static bool read_tools(struct chat_row *row, const cJSON *value)
{
    struct request_tool *tools = make_room(row, value, sizeof *tools);
    row->request.tools = tools;
    const cJSON *tool = NULL;
    cJSON_ArrayForEach (tool, value) {
        const cJSON *function = json_get(tool, "function");
        if (json_get_text(function, "name") == NULL) {
            return false;
        }
        tools[row->request.tool_count++] = (struct request_tool){
            json_get_text(function, "name"), json_get_text(function, "description"),
            as_json(row, json_get(function, "parameters")),
            json_get_bool(function, "strict", false)};
    }
    return true;
}

static bool read_tool_choice(struct chat_row *row, const cJSON *value)
{
    struct request *request = &row->request;
    const char *word = cJSON_GetStringValue(value);
    request->chosen_tool = json_get_text(json_get(value, "function"), "name");
    if (request->chosen_tool != NULL) {
        request->tool_choice = TOOL_CHOICE_NAMED;
    } else if (text_equal(word, "required")) {
        request->tool_choice = TOOL_CHOICE_REQUIRED;
    } else if (text_equal(word, "none")) {
        request->tool_choice = TOOL_CHOICE_NONE;
    }
    return request->tool_choice != TOOL_CHOICE_DEFAULT || text_equal(word, "auto");
}

static bool read_format(struct chat_row *row, const cJSON *value)
{
    struct request *request = &row->request;
    const char *type = json_get_text(value, "type");
    const cJSON *named = json_get(value, "json_schema");
    request->schema = as_json(row, json_get(named, "schema"));
    request->strict_schema = json_get_bool(named, "strict", false);
    if (request->schema != NULL) {
        request->format = ANSWER_JSON_SCHEMA;
    } else if (text_equal(type, "json_object") && json_get(value, "schema") == NULL) {
        request->format = ANSWER_JSON_OBJECT;
    }
    return request->format != ANSWER_TEXT || text_equal(type, "text");
}

/* The chat API's own members. Any other is a server's extension, and is sent as it is. One that has
 * no reader is refused, unless the dialect has a place for it. */
static const struct {
    const char *name;
    bool (*read)(struct chat_row *row, const cJSON *value);
} chat_members[] = {
    {"temperature", read_temperature},
    {"top_p", read_top_p},
    {"seed", read_seed},
    {"n", read_choices},
    {"logprobs", read_logprobs},
    {"top_logprobs", read_logprobs},
    {"stop", read_stops},
    {"tools", read_tools},
    {"tool_choice", read_tool_choice},
    {"response_format", read_format},
    {"audio"},
    {"frequency_penalty"},
    {"function_call"},
    {"functions"},
    {"logit_bias"},
    {"modalities"},
    {"parallel_tool_calls"},
    {"prediction"},
    {"presence_penalty"},
    {"reasoning_effort"},
    {"user"},
    {"verbosity"},
    {"web_search_options"},
};

bool chat_row_knows(const char *name)
{
    bool knows = false;
    for (size_t i = 0; i < COUNT_OF(chat_members); i++) {
        knows |= text_equal(name, chat_members[i].name);
    }
    return knows;
}

static void send_as(cJSON *members, const char *within, const char *name, const cJSON *value)
{
    if (within != NULL) {
        cJSON *object = cJSON_GetObjectItemCaseSensitive(members, within);
        members = cJSON_IsObject(object) ? object : cJSON_AddObjectToObject(members, within);
    }
    json_set(members, name, cJSON_Duplicate(value, true));
}

static bool convert_member(const struct reading *reading, const cJSON *member)
{
    const char *name = member->string;
    for (const struct chat_member_place *place = reading->dialect->chat_member_places;
         place != NULL && place->chat_name != NULL; place++) {
        if (text_equal(name, place->chat_name)) {
            send_as(reading->row->members, place->within, place->name, member);
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(chat_members); i++) {
        if (text_equal(name, chat_members[i].name)) {
            return chat_members[i].read == NULL
                       ? refuse(reading, name)
                       : chat_members[i].read(reading->row, member) ||
                             error_set(reading->error,
                                       "`%s` has a value that cannot be converted for the %s API",
                                       name, reading->dialect->name);
        }
    }
    send_as(reading->row->members, NULL, name, member);
    return true;
}

/* The streaming is the run's. The dataset has already read the model and the cap, but the cap
 * goes under the name that the row gave it. */
static bool read_member(const struct reading *reading, const cJSON *member, bool is_whole_body)
{
    static const char *const for_tools[] = {"tools", "tool_choice", "functions", "function_call",
                                            NULL};
    struct chat_row *row = reading->row;
    const struct dialect *dialect = reading->dialect;
    const char *name = member->string;
    if (text_equal(name, "max_completion_tokens")) {
        row->request.other_cap_name = dialect_can(dialect, FEATURE_OTHER_CAP) &&
                                      (is_whole_body || dialect->takes_chat_messages);
    } else if (text_equal(name, "model") || text_equal(name, "stream") ||
               text_equal(name, dialect->members[FEATURE_CAP])) {
        return true;
    } else if (!is_whole_body && text_equal(name, "messages")) {
        return read_messages(reading, member);
    } else if (dataset_is_among(name, for_tools) && !dialect_can(dialect, FEATURE_TOOLS)) {
        return refuse(reading, name);
    } else if (is_whole_body || dialect->takes_chat_members) {
        send_as(row->members, NULL, name, member);
    } else {
        return convert_member(reading, member);
    }
    return true;
}

bool chat_row_read(struct chat_row *row, const struct dataset *dataset,
                   const struct dataset_row *source, const struct target *target,
                   struct error *error)
{
    bool is_whole_body = source != NULL && source->dialect != NULL;
    struct reading reading = {row, is_whole_body ? source->dialect : target->dialect, error};
    *row = (struct chat_row){.request = {reading.dialect, .given = ~FEATURE_ADDITIONS}};
    if (source == NULL || source->request == 0) {
        return true;
    }
    row->tree = dialect_json(dataset_text(dataset, source->request));
    assert(row->tree != NULL);
    row->prompt = json_get(row->tree, is_whole_body ? reading.dialect->prompt_member : "messages");
    row->request.members = row->members = cJSON_CreateObject();
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, row->tree) {
        bool is_removed =
            cJSON_IsNull(member) ||
            cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(target->extra_body, member->string));
        if (!is_removed && !read_member(&reading, member, is_whole_body)) {
            return false;
        }
    }
    return true;
}

void chat_row_free(struct chat_row *row)
{
    for (size_t i = 0; i < row->owned.count; i++) {
        free(row->owned.items[i]);
    }
    free(row->owned.items);
    free(row->messages.items);
    cJSON_Delete(row->members);
    cJSON_Delete(row->tree);
}

struct request_message *chat_row_say(struct chat_row *row, enum request_role role, char *text)
{
    *ARRAY_ADD(&row->messages) = (struct request_message){role, chat_row_keep(row, text)};
    return &row->messages.items[row->messages.count - 1];
}

struct request chat_row_request(const struct chat_row *row)
{
    struct request request = row->request;
    request.messages = row->messages.items;
    request.message_count = row->messages.count;
    return request;
}
