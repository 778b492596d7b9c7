/* What one JSON row means. Its shape is told by the first member of `shapes` that it has. */
#include "bench/workload/dataset.h"

#include "lib/base/clock.h"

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
    size_t first = dataset->rows.items[dataset->rows.count - 1].first_turn;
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

static bool read_batch_line(const struct row_reading *reading)
{
    const cJSON *body = reading->value;
    const char *url = json_get_text(reading->row, "url");
    const struct dialect *named = reading->dataset->dialect;
    const struct dialect *dialect = NULL;
    for (size_t i = 0; dialects[i] != NULL; i++) {
        if ((dialect == NULL || dialects[i] == named) &&
            json_get(body, dialects[i]->prompt_member) != NULL &&
            (url == NULL || text_ends_with(url, dialects[i]->plain_path))) {
            dialect = dialects[i];
        }
    }
    if (dialect == NULL) {
        return error_set(reading->error,
                         "`body` and `url` are not those of an API that Weir knows");
    }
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
    return read_output_length(reading, body) &&
           dataset_note_unsent(reading->dataset, reading->row,
                               (const char *[]){"body", "url", "method", "custom_id", NULL},
                               reading->line, reading->error);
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
        *ARRAY_ADD(&dataset->blocks) = (uint64_t)value;
        dataset->rows.items[dataset->rows.count - 1].block_count++;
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

static const struct {
    const char *key;
    const char *format;
    bool (*read)(const struct row_reading *reading);
} shapes[] = {
    {"conversations", "sharegpt", read_sharegpt},
    {"messages", "jsonl", read_messages},
    {"turns", "jsonl", read_turns},
    {"prompt", "jsonl", read_prompt},
    {"body", "openai-batch", read_batch_line},
    {"text", "jsonl", read_prompt},
    {"input_length", "mooncake", read_mooncake},
    {"input_tokens", "mooncake", read_mooncake},
};

bool dataset_take_json_row(struct dataset *dataset, const cJSON *row, int64_t line,
                           struct error *error)
{
    struct row_reading reading = {dataset, row, row, line, error};
    bool (*read)(const struct row_reading *) = cJSON_IsString(row) ? read_prompt : NULL;
    const char *format = "jsonl";
    for (size_t i = 0; read == NULL && i < COUNT_OF(shapes); i++) {
        reading.value = json_get(row, shapes[i].key);
        read = reading.value != NULL ? shapes[i].read : NULL;
        format = shapes[i].format;
    }
    if (read == NULL) {
        return error_set(error, "the row has none of `prompt`, `messages`, `turns`, "
                                "`conversations`, `body` and `input_length`");
    }
    if (dataset->is_trace && read != read_mooncake) {
        return error_set(error, "the row holds text, but those before it are a trace of lengths");
    }
    dataset->format = dataset->format != NULL ? dataset->format : format;
    size_t rows = dataset->rows.count;
    reading.request = cJSON_CreateObject();
    bool taken = read(&reading);
    if (taken && dataset->rows.count > rows && cJSON_IsObject(row) && read != read_batch_line) {
        bool is_trace = read == read_mooncake;
        const char *const own[] = {reading.value->string, is_trace ? "timestamp" : NULL, "hash_ids",
                                   NULL};
        taken = dataset_take_members(dataset, row, own, reading.request, error);
    }
    cJSON_Delete(reading.request);
    return taken;
}
