/* What one JSON row means. Its shape is told by the first member of `shapes` that it has. */
#include "bench/workload/dataset.h"

#include "lib/base/clock.h"
#include "lib/client/budget.h"

#include <math.h>
#include <string.h>

#define MAX_TIMESTAMP_MS 9e12

struct row_reading {
    struct dataset *dataset;
    const cJSON *row;
    const cJSON *value; /* of the member that told its shape */
    int64_t line;
    struct error *error;
    cJSON *request; /* what it sends beside its turns */
};

/* Leaves `*count` alone when the member is absent. */
static bool read_count(const struct row_reading *reading, const cJSON *object, const char *key,
                       int32_t *count)
{
    const cJSON *member = json_get(object, key);
    if (member != NULL && !cJSON_IsNumber(member)) {
        return error_set(reading->error, "`%s` is not a number", key);
    }
    return member == NULL || dataset_token_count(member->valuedouble, key, count, reading->error);
}

/* Gives every turn of the last row the output length that `object` names, if it names one. */
static bool read_output_length(const struct row_reading *reading, const cJSON *object)
{
    int32_t cap = 0;
    int32_t length = 0;
    if (!read_count(reading, object, "max_tokens", &cap) ||
        !read_count(reading, object, "max_completion_tokens", &cap) ||
        !read_count(reading, object, "max_output_tokens", &cap) ||
        !read_count(reading, object, "output_length", &length) ||
        !read_count(reading, object, "output_tokens", &length)) {
        return false;
    }
    struct dataset *dataset = reading->dataset;
    size_t first = dataset_last_row(dataset)->first_turn;
    for (size_t i = first; i < dataset->turns.count && (cap > 0 || length > 0); i++) {
        dataset->turns.items[i].output_tokens = length > 0 ? length : cap;
        dataset->turns.items[i].holds_length = length > 0;
    }
    return true;
}

/* An answer that a row holds is not sent, but the server's is held to its length. */
static void match_answer(struct dataset *dataset, const char *answer)
{
    struct dataset_turn *turn = &dataset->turns.items[dataset->turns.count - 1];
    turn->output_tokens += dataset_measure(dataset, answer);
    turn->holds_length = turn->output_tokens > 0;
}

/* Of a string, a message, a part, or a list of those. Messages get a line each. */
static void append_text(struct buffer *out, const cJSON *item)
{
    if (cJSON_IsString(item)) {
        buffer_append_text(out, item->valuestring);
    } else if (cJSON_IsObject(item)) {
        bool is_message = json_get(item, "role") != NULL;
        buffer_append_text(out, is_message && out->length > 0 ? "\n" : "");
        append_text(out, json_get(item, is_message ? "content" : "text"));
    } else {
        const cJSON *each = NULL;
        cJSON_ArrayForEach (each, item) {
            append_text(out, each);
        }
    }
}

static int32_t measure_prompt(const struct dataset *dataset, const cJSON *prompt)
{
    struct buffer text = {0};
    append_text(&text, prompt);
    int32_t tokens = dataset_measure(dataset, buffer_text(&text));
    buffer_free(&text);
    return tokens;
}

static bool read_prompt(const struct row_reading *reading)
{
    if (!cJSON_IsString(reading->value)) {
        return error_set(reading->error, "`%s` is not a string", reading->value->string);
    }
    if (reading->value->valuestring[0] == '\0') {
        dataset_leave_out(reading->dataset, reading->line, "has an empty prompt");
        return true;
    }
    dataset_add_row(reading->dataset, reading->line);
    dataset_add_turn(reading->dataset, reading->value->valuestring);
    return read_output_length(reading, reading->row);
}

static bool check_list(const struct row_reading *reading, const cJSON *list)
{
    return (cJSON_IsArray(list) && list->child != NULL) ||
           error_set(reading->error, "`%s` is not a list with something in it", list->string);
}

static bool read_turns(const struct row_reading *reading)
{
    if (!check_list(reading, reading->value)) {
        return false;
    }
    struct dataset_row *row = dataset_add_row(reading->dataset, reading->line);
    uint32_t most = (uint32_t)reading->dataset->max_turns;
    const cJSON *turn = NULL;
    cJSON_ArrayForEach (turn, reading->value) {
        const char *text = cJSON_IsString(turn) ? turn->valuestring : json_get_text(turn, "text");
        if (text == NULL) {
            return error_set(reading->error, "an item of `turns` is not a string");
        }
        for (const cJSON *member = turn->child; member != NULL; member = member->next) {
            if (!text_equal(member->string, "text") && !cJSON_IsNull(member)) {
                return error_set(reading->error,
                                 "an item of `turns` has `%.40s`, which Weir cannot "
                                 "send with one turn; give it to the row, or remove it",
                                 member->string);
            }
        }
        if (most == 0 || row->turn_count < most) {
            dataset_add_turn(reading->dataset, text);
        }
    }
    return read_output_length(reading, reading->row);
}

static bool check_messages(const struct row_reading *reading, const cJSON *messages)
{
    if (!check_list(reading, messages)) {
        return false;
    }
    const cJSON *message = NULL;
    cJSON_ArrayForEach (message, messages) {
        const cJSON *content = json_get(message, "content");
        if (json_get_text(message, "role") == NULL) {
            return error_set(reading->error, "a message has no `role`");
        }
        if (!cJSON_IsString(content) && !cJSON_IsArray(content) &&
            json_get(message, "tool_calls") == NULL) {
            return error_set(reading->error, "a message has no `content`");
        }
    }
    return true;
}

static bool read_messages(const struct row_reading *reading)
{
    if (!check_messages(reading, reading->value)) {
        return false;
    }
    cJSON *messages = cJSON_Duplicate(reading->value, true);
    json_set(reading->request, "messages", messages);
    dataset_add_row(reading->dataset, reading->line);
    struct dataset_turn *turn = dataset_add_turn(reading->dataset, NULL);
    cJSON *last = messages->child->prev;
    if (last != messages->child && text_equal(json_get_text(last, "role"), "assistant") &&
        !json_get_bool(reading->row, "continue_final_message", false) &&
        !json_get_bool(last, "prefix", false)) {
        const char *answer = json_get_text(last, "content");
        match_answer(reading->dataset, answer != NULL ? answer : "");
        cJSON_Delete(cJSON_DetachItemViaPointer(messages, last));
    }
    turn->input_tokens = measure_prompt(reading->dataset, messages);
    return read_output_length(reading, reading->row);
}

/* Anthropic's API has the chat API's `messages`, with other things in and beside them. */
static bool is_in_own_words(const cJSON *body, const struct dialect *dialect)
{
    static const char *const types[] = {"tool_use", "tool_result", "image",
                                        "document", "thinking",    NULL};
    if (dialect->takes_chat_members) {
        return false;
    }
    bool is_own = cJSON_IsArray(json_get(body, "system")) || json_get(body, "thinking") != NULL ||
                  json_get(body, "stop_sequences") != NULL ||
                  json_get(cJSON_GetArrayItem(json_get(body, "tools"), 0), "input_schema") != NULL;
    const cJSON *message = NULL;
    cJSON_ArrayForEach (message, json_get(body, "messages")) {
        const cJSON *part = NULL;
        cJSON_ArrayForEach (part, json_get(message, "content")) {
            is_own |= dataset_is_among(json_get_text(part, "type"), types) ||
                      json_get(part, "cache_control") != NULL;
        }
    }
    return is_own;
}

static const char *find_url(const cJSON *row)
{
    static const char *const names[] = {"url", "path", "endpoint"};
    const char *url = NULL;
    for (size_t i = 0; url == NULL && i < COUNT_OF(names); i++) {
        url = json_get_text(row, names[i]);
        url = url != NULL ? url : json_get_text(json_get(row, "request"), names[i]);
    }
    return url;
}

/* Where two APIs would take it, the one that the user named, or else the one whose words it has. */
static const struct dialect *find_dialect(const struct row_reading *reading, const cJSON *body,
                                          const char *url)
{
    char *path = url != NULL ? text_copy_bytes(url, strcspn(url, "?")) : NULL;
    const struct dialect *found = NULL;
    for (const struct dialect *const *each = dialects; *each != NULL; each++) {
        const struct dialect *dialect = *each;
        bool fits =
            json_get(body, dialect->prompt_member) != NULL &&
            (path == NULL || dialect->paths_from_root || text_ends_with(path, dialect->plain_path));
        bool is_likelier =
            text_equal(dialect->prompt_member, "messages")
                ? is_in_own_words(body, dialect)
                : dialect->generates &&
                      (cJSON_IsObject(cJSON_GetArrayItem(json_get(body, "input"), 0)) ||
                       json_get(body, "instructions") != NULL || json_get(body, "stream") != NULL ||
                       json_get(body, "max_output_tokens") != NULL);
        if (fits && (found == NULL || dialect == reading->dataset->dialect ||
                     (is_likelier && found != reading->dataset->dialect))) {
            found = dialect;
        }
    }
    free(path);
    return found;
}

static bool take_body(const struct row_reading *reading, const cJSON *body,
                      const struct dialect *dialect)
{
    const struct dialect *named = reading->dataset->dialect;
    if (named != NULL && dialect != named) {
        return error_set(reading->error,
                         "the row is for the %s API, but --api or the URL names the %s API; name "
                         "none, and each row goes to its own",
                         dialect->name, named->name);
    }
    const cJSON *prompt = json_get(body, dialect->prompt_member);
    if (dialect->takes_chat_messages && !check_messages(reading, prompt)) {
        return false;
    }
    dataset_add_row(reading->dataset, reading->line)->dialect = dialect;
    dataset_add_turn(reading->dataset, NULL)->input_tokens =
        measure_prompt(reading->dataset, prompt);
    dataset_set_request(reading->dataset, body);
    return read_output_length(reading, body);
}

/* A line of a batch or a log, with a request's body in a member, perhaps as a string. */
static bool read_wrapped_body(const struct row_reading *reading)
{
    const cJSON *inner = json_get(reading->value, "body");
    const cJSON *body = inner != NULL ? inner : reading->value;
    /* A proxy's log also has the requests for /health and the like. nginx writes "-" for no body.
     */
    if (dataset_is_blank(body) || text_equal(cJSON_GetStringValue(body), "-")) {
        dataset_leave_out(reading->dataset, reading->line, "has no body");
        return true;
    }
    cJSON *parsed = NULL;
    if (cJSON_IsString(body)) {
        body = parsed = budget_parse_json(body->valuestring, strlen(body->valuestring),
                                          &(bool){false}, reading->error);
        if (parsed == NULL) {
            return error_wrap(reading->error, "`%s`", reading->value->string);
        }
    }
    const struct dialect *dialect = find_dialect(reading, body, find_url(reading->row));
    const char *const own[] = {reading->value->string, "url", "path", "method", "custom_id", NULL};
    bool read =
        (dialect != NULL ||
         error_set(reading->error, "`%s` and `url` are not those of an API that Weir knows",
                   reading->value->string)) &&
        take_body(reading, body, dialect) &&
        dataset_take_log(reading->dataset, reading->row, body, reading->error) &&
        dataset_note_unsent(reading->dataset, reading->row, own, reading->line, reading->error);
    cJSON_Delete(parsed);
    return read;
}

/* The API of a row that is itself a body, and not the chat API's; else NULL. An `input` beside
 * no model may be any dataset's column. */
static const struct dialect *find_own_dialect(const struct row_reading *reading)
{
    const cJSON *row = reading->row;
    const char *url = find_url(row);
    const struct dialect *dialect = find_dialect(reading, row, url);
    if (dialect == NULL || dialect->takes_chat_messages) {
        return NULL;
    }
    if (url != NULL && !dialect->paths_from_root) {
        return dialect;
    }
    if (json_get(row, "messages") != NULL) {
        return text_equal(dialect->prompt_member, "messages") && is_in_own_words(row, dialect)
                   ? dialect
                   : NULL;
    }
    bool has_other_prompt = json_get(row, "prompt") != NULL || json_get(row, "turns") != NULL ||
                            json_get_text(row, "text") != NULL ||
                            json_get(row, "conversations") != NULL;
    return !has_other_prompt &&
                   (dialect == reading->dataset->dialect || json_get(row, "model") != NULL)
               ? dialect
               : NULL;
}

static bool read_own_body(const struct row_reading *reading, const struct dialect *dialect)
{
    cJSON *body = cJSON_Duplicate(reading->row, true);
    dataset_remove_labels(body, dialect->prompt_member);
    bool read = take_body(reading, body, dialect) && read_output_length(reading, reading->row) &&
                dataset_take_log(reading->dataset, reading->row, NULL, reading->error);
    cJSON_Delete(body);
    return read;
}

enum speaker {
    SPEAKER_USER,
    SPEAKER_ASSISTANT,
    SPEAKER_SYSTEM,
    SPEAKER_TOOL,
};

static bool read_speech(const struct row_reading *reading, const cJSON *speech,
                        enum speaker *speaker, const char **text)
{
    static const struct {
        const char *name;
        enum speaker speaker;
    } speakers[] = {
        {"human", SPEAKER_USER},          {"user", SPEAKER_USER},
        {"gpt", SPEAKER_ASSISTANT},       {"chatgpt", SPEAKER_ASSISTANT},
        {"assistant", SPEAKER_ASSISTANT}, {"bing", SPEAKER_ASSISTANT},
        {"bard", SPEAKER_ASSISTANT},      {"function_call", SPEAKER_ASSISTANT},
        {"system", SPEAKER_SYSTEM},       {"tool", SPEAKER_TOOL},
        {"observation", SPEAKER_TOOL},
    };
    bool has_role = json_get(speech, "role") != NULL;
    const char *from = json_get_text(speech, has_role ? "role" : "from");
    *text = json_get_text(speech, has_role ? "content" : "value");
    if (from == NULL || *text == NULL) {
        return error_set(reading->error, "an item of `conversations` lacks the string `%s`",
                         from == NULL ? "from" : "value");
    }
    for (size_t i = 0; i < COUNT_OF(speakers); i++) {
        if (strcasecmp(from, speakers[i].name) == 0) {
            *speaker = speakers[i].speaker;
            return true;
        }
    }
    return error_set(reading->error, "`from` is '%.40s'; it must be human, gpt or system", from);
}

static void set_system_prompt(struct dataset *dataset, cJSON *request, const char *text)
{
    cJSON_AddItemToArray(cJSON_AddArrayToObject(request, "messages"),
                         dataset_create_message("system", text));
    dataset->turns.items[dataset->turns.count - 1].input_tokens += dataset_measure(dataset, text);
}

/* As in other load tools, only the first exchange is sent unless more are asked for. */
static bool read_sharegpt(const struct row_reading *reading)
{
    if (!cJSON_IsArray(reading->value)) {
        return error_set(reading->error, "`conversations` is not a list");
    }
    struct dataset *dataset = reading->dataset;
    const char *system_prompt = NULL;
    int32_t turns = 0;
    const cJSON *speech = NULL;
    cJSON_ArrayForEach (speech, reading->value) {
        enum speaker speaker = SPEAKER_USER;
        const char *text = NULL;
        if (!read_speech(reading, speech, &speaker, &text)) {
            return false;
        }
        bool asks = speaker == SPEAKER_USER && text[0] != '\0';
        turns += asks;
        if (turns <= MAX(dataset->max_turns, 1) &&
            !dataset_note_unsent(dataset, speech,
                                 (const char *[]){"from", "value", "role", "content", NULL},
                                 reading->line, reading->error)) {
            return false;
        }
        if (asks && turns == 1) {
            dataset_add_row(dataset, reading->line);
        }
        if (turns == 0) {
            system_prompt = speaker == SPEAKER_SYSTEM ? text : system_prompt;
        } else if (turns <= MAX(dataset->max_turns, 1) && asks) {
            dataset_add_turn(dataset, text);
        } else if (turns <= MAX(dataset->max_turns, 1) && speaker == SPEAKER_ASSISTANT) {
            match_answer(dataset, text);
        }
        if (asks && turns == 1 && system_prompt != NULL) {
            set_system_prompt(dataset, reading->request, system_prompt);
        }
    }
    if (turns == 0) {
        dataset_leave_out(dataset, reading->line, "has nothing that a user said");
    }
    return turns == 0 || read_output_length(reading, reading->row);
}

static bool read_blocks(const struct row_reading *reading)
{
    struct dataset *dataset = reading->dataset;
    const cJSON *ids = json_get(reading->row, "hash_ids");
    if (ids != NULL && !cJSON_IsArray(ids)) {
        return error_set(reading->error, "`hash_ids` is not a list");
    }
    const cJSON *id = NULL;
    cJSON_ArrayForEach (id, ids) {
        int64_t value = 0;
        if (!json_integer(id, &value)) {
            return error_set(reading->error, "an item of `hash_ids` is not a whole number");
        }
        *LARGE_ADD(&dataset->blocks) = (uint64_t)value;
        dataset_last_row(dataset)->block_count++;
    }
    return true;
}

static bool read_mooncake(const struct row_reading *reading)
{
    int32_t input = 0;
    int32_t output = -1;
    if (!read_count(reading, reading->row, reading->value->string, &input) ||
        !read_count(reading, reading->row, "output_length", &output) ||
        !read_count(reading, reading->row, "output_tokens", &output)) {
        return false;
    }
    if (output < 0) {
        return error_set(reading->error, "the row has no `output_length`");
    }
    const cJSON *timestamp = cJSON_GetObjectItemCaseSensitive(reading->row, "timestamp");
    double at_ms = timestamp != NULL ? cJSON_GetNumberValue(timestamp) : 0;
    if (!(at_ms >= 0 && at_ms <= MAX_TIMESTAMP_MS)) {
        return error_set(reading->error, "`timestamp` is not a number of milliseconds");
    }
    int64_t at_ns = llroundl((long double)at_ms * NS_PER_MS);
    size_t rows = reading->dataset->rows.count;
    return dataset_add_lengths(reading->dataset, reading->line, timestamp != NULL ? &at_ns : NULL,
                               input, output, reading->error) &&
           (reading->dataset->rows.count == rows || read_blocks(reading));
}

static const struct shape {
    const char *key;
    const char *format;
    bool (*read)(const struct row_reading *reading);
} shapes[] = {
    {"conversations", "sharegpt", read_sharegpt},
    {"messages", "jsonl", read_messages},
    {"turns", "jsonl", read_turns},
    {"prompt", "jsonl", read_prompt},
    {"body", "openai-batch", read_wrapped_body},
    {"text", "jsonl", read_prompt},
    {"request", "log", read_wrapped_body},
    {"request_body", "log", read_wrapped_body},
    {"payload", "log", read_wrapped_body},
    {"input_length", "mooncake", read_mooncake},
    {"input_tokens", "mooncake", read_mooncake},
};

/* "a.b" is b within a, unless the row has a member of that whole name; a number is a list's item.
 */
static const cJSON *find_field(const cJSON *object, const char *field)
{
    const cJSON *whole =
        cJSON_IsArray(object) && field[strspn(field, "0123456789")] == '\0'
            ? cJSON_GetArrayItem(object, (int)MIN(strtol(field, NULL, 10), INT32_MAX))
            : json_get(object, field);
    const char *dot = strchr(field, '.');
    if (whole != NULL || dot == NULL) {
        return whole;
    }
    char *first = text_copy_bytes(field, (size_t)(dot - field));
    const cJSON *outer = find_field(object, first);
    free(first);
    return outer != NULL ? find_field(outer, dot + 1) : NULL;
}

/* What the member that the user named holds tells the shape. */
static struct shape named_shape(struct row_reading *reading)
{
    const char *field = reading->dataset->prompt_field;
    reading->value = find_field(reading->row, field);
    const cJSON *first = cJSON_IsArray(reading->value) ? reading->value->child : NULL;
    struct shape shape = {field, "jsonl"};
    if (cJSON_IsString(reading->value)) {
        shape.read = read_prompt;
    } else if (first != NULL && reading->value->string != NULL) {
        shape.read = json_get(first, "role") != NULL   ? read_messages
                     : json_get(first, "from") != NULL ? read_sharegpt
                                                       : read_turns;
    } else if (cJSON_IsObject(reading->value) && reading->value->string != NULL) {
        shape.read = read_wrapped_body;
    }
    return shape;
}

static struct shape find_shape(struct row_reading *reading)
{
    if (reading->dataset->prompt_field != NULL) {
        return named_shape(reading);
    }
    if (cJSON_IsString(reading->row)) {
        return (struct shape){"", "jsonl", read_prompt};
    }
    /* LiteLLM's log has the whole request there, or else {}. */
    reading->value = json_get(reading->row, "proxy_server_request");
    if (reading->value != NULL && reading->value->child != NULL) {
        return (struct shape){reading->value->string, "log", read_wrapped_body};
    }
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        reading->value = json_get(reading->row, shapes[i].key);
        if (reading->value != NULL) {
            return shapes[i];
        }
    }
    return (struct shape){0};
}

static bool refuse_shape(const struct row_reading *reading)
{
    struct buffer names = {0};
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, reading->row) {
        if (names.length < ERROR_MESSAGE_SIZE / 4) {
            buffer_printf(&names, "%s`%.40s`", names.length > 0 ? ", " : "; it has ",
                          member->string);
        }
    }
    if (reading->dataset->prompt_field != NULL) {
        error_format(reading->error, "the row has no text or messages in `%s`%s",
                     reading->dataset->prompt_field, buffer_text(&names));
    } else {
        error_format(reading->error,
                     "the row has none of `prompt`, `messages`, `turns`, `conversations`, `body` "
                     "and `input_length`%s. Name its prompt with --prompt-field",
                     buffer_text(&names));
    }
    buffer_free(&names);
    return false;
}

bool dataset_take_json_row(struct dataset *dataset, const cJSON *row, int64_t line,
                           struct error *error)
{
    struct row_reading reading = {dataset, row, row, line, error};
    struct shape shape = find_shape(&reading);
    const struct dialect *own_dialect = dataset->prompt_field == NULL &&
                                                shape.read != read_wrapped_body &&
                                                shape.read != read_mooncake
                                            ? find_own_dialect(&reading)
                                            : NULL;
    if (shape.read == NULL && own_dialect == NULL) {
        return refuse_shape(&reading);
    }
    if (dataset->is_trace && shape.read != read_mooncake) {
        return error_set(error, "the row holds text, but those before it are a trace of lengths");
    }
    if (dataset->format == NULL) {
        dataset->format = shape.format != NULL ? shape.format : "log";
    }
    if (own_dialect != NULL) {
        return read_own_body(&reading, own_dialect);
    }
    size_t rows = dataset->rows.count;
    reading.request = cJSON_CreateObject();
    bool taken = shape.read(&reading);
    if (taken && dataset->rows.count > rows && shape.read != read_wrapped_body) {
        char *outer = text_copy_bytes(shape.key, strcspn(shape.key, "."));
        const char *const own[] = {shape.key, outer,
                                   shape.read == read_mooncake ? "hash_ids" : NULL, NULL};
        taken = dataset_take_log(dataset, row, NULL, error) &&
                dataset_take_members(dataset, row, own, reading.request, error);
        free(outer);
    }
    cJSON_Delete(reading.request);
    return taken;
}
