/* OpenAI's Responses. With "response." before each name, a stream is
 *
 *     stream  = created [queued] in_progress item* (completed | incomplete | failed)
 *     item    = output_item.added (part* | function_call_arguments.delta* and .done)
 * output_item.done part    = content_part.added X.delta* X.done content_part.done
 *
 * The summary of a reasoning item is a second list of parts, with events of its own. */
#include "lib/base/text.h"
#include "lib/client/dialects/openai.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define PREFIX "response."

enum {
    /* In a reply, and in one item. Finding an item by its id walks them. */
    MAX_ITEMS = 4096,
    MAX_PARTS = 4096,
    NO_INDEX = INT32_MAX,
};

static void write_content(cJSON *item, const char *key, const struct request_message *message)
{
    if (message->part_count == 0 || message->role == ROLE_ASSISTANT) {
        struct buffer text = {0};
        request_message_append_text(&text, message);
        cJSON_AddStringToObject(item, key, buffer_text(&text));
        buffer_free(&text);
        return;
    }
    cJSON *parts = cJSON_AddArrayToObject(item, key);
    for (size_t i = 0; i < message->part_count; i++) {
        const struct request_part *part = &message->parts[i];
        cJSON *added =
            dialect_add_object(parts, "type", part->text != NULL ? "input_text" : "input_image");
        dialect_add_text(added, "text", part->text);
        if (part->text == NULL) {
            dialect_add_text(added, "image_url", part->image_url);
            dialect_add_text(added, "detail",
                             part->image_detail != NULL ? part->image_detail : "auto");
        }
    }
}

static bool write_message(cJSON *input, const struct request_message *message, struct error *error)
{
    static const char *const roles[] = {
        [ROLE_USER] = "user", [ROLE_ASSISTANT] = "assistant", [ROLE_SYSTEM] = "system"};
    for (size_t i = 0; i < message->part_count; i++) {
        if (message->role == ROLE_ASSISTANT && message->parts[i].text == NULL) {
            return error_set(error, "the responses API cannot carry the assistant's `image_url`");
        }
    }
    if (message->role == ROLE_TOOL) {
        cJSON *result = dialect_add_object(input, "type", "function_call_output");
        dialect_add_text(result, "call_id", message->call_id);
        write_content(result, "output", message);
    } else if (message->call_count == 0 || message->part_count > 0 ||
               (message->text != NULL && message->text[0] != '\0')) {
        cJSON *item = dialect_add_object(input, "type", "message");
        cJSON_AddStringToObject(item, "role", roles[message->role]);
        write_content(item, "content", message);
    }
    for (size_t i = 0; i < message->call_count; i++) {
        cJSON *call = dialect_add_object(input, "type", "function_call");
        cJSON_AddStringToObject(call, "call_id", message->calls[i].id);
        cJSON_AddStringToObject(call, "name", message->calls[i].name);
        cJSON_AddStringToObject(call, "arguments", message->calls[i].arguments);
    }
    return true;
}

static bool write_prompt(cJSON *body, const struct request *request, struct error *error)
{
    cJSON *input = cJSON_AddArrayToObject(body, "input");
    bool written = request->text == NULL ||
                   write_message(input, &(struct request_message){ROLE_USER, request->text}, error);
    for (size_t i = 0; written && i < request->message_count; i++) {
        written = write_message(input, &request->messages[i], error);
    }
    return written;
}

static void write_tools(cJSON *body, const struct request *request)
{
    cJSON *tools = request->tool_count > 0 ? cJSON_AddArrayToObject(body, "tools") : NULL;
    for (size_t i = 0; i < request->tool_count; i++) {
        cJSON *tool = dialect_add_object(tools, "type", "function");
        openai_write_function(tool, &request->tools[i]);
        /* Unlike chat's, these are strict by default. */
        json_set(tool, "strict", cJSON_CreateBool(request->tools[i].strict));
    }
    if (request->tool_choice == TOOL_CHOICE_NAMED) {
        cJSON *choice = cJSON_AddObjectToObject(body, "tool_choice");
        cJSON_AddStringToObject(choice, "type", "function");
        dialect_add_text(choice, "name", request->chosen_tool);
    } else if (request->tool_choice != TOOL_CHOICE_DEFAULT) {
        cJSON_AddStringToObject(body, "tool_choice",
                                request->tool_choice == TOOL_CHOICE_NONE ? "none" : "required");
    }
}

static void write_options(cJSON *body, const struct request *request, unsigned features)
{
    write_tools(body, request);
    if (request->format != ANSWER_TEXT) {
        bool has_schema = request->format == ANSWER_JSON_SCHEMA;
        cJSON *format = cJSON_AddObjectToObject(cJSON_AddObjectToObject(body, "text"), "format");
        cJSON_AddStringToObject(format, "type", has_schema ? "json_schema" : "json_object");
        if (has_schema) {
            openai_write_schema(format, request);
        }
    }
    if (request->logprobs > 0) {
        cJSON_AddNumberToObject(body, "top_logprobs", request->logprobs);
        json_set(body, "include", dialect_json("[\"message.output_text.logprobs\"]"));
    }
    if (features & FEATURE_BIT(FEATURE_THINKING)) {
        json_set(body, "reasoning", dialect_json("{\"effort\":\"low\",\"summary\":\"auto\"}"));
    }
    /* Unlike chat, the API keeps every prompt and answer by default. */
    if (features & FEATURE_BIT(FEATURE_NO_STORE)) {
        cJSON_AddFalseToObject(body, "store");
    }
}

static void read_demands(const cJSON *members, struct demands *demands)
{
    const cJSON *choice = json_get(members, "tool_choice");
    const cJSON *format = json_get(json_get(members, "text"), "format");
    demands->tool_call = text_equal(cJSON_GetStringValue(choice), "required") ||
                         text_equal(json_get_text(choice, "type"), "function");
    demands->schema = json_get(format, "schema");
    demands->json_answer =
        demands->schema != NULL || text_equal(json_get_text(format, "type"), "json_object");
}

enum item_kind {
    ITEM_MESSAGE,
    ITEM_REASONING,
    ITEM_CALL,
    ITEM_OTHER, /* such as a tool that the server runs */
};

static const char *const item_types[] = {"message", "reasoning", "function_call", "other"};

enum part_kind {
    PART_TEXT,
    PART_REFUSAL,
    PART_REASONING,
    PART_SUMMARY,
    PART_ARGUMENTS, /* a call's one part, which no event opens or closes */
    PART_OTHER,
};

static const struct {
    const char *type;
    enum item_kind item;
    const char *member; /* that holds its whole text */
} part_kinds[] = {
    [PART_TEXT] = {"output_text", ITEM_MESSAGE, "text"},
    [PART_REFUSAL] = {"refusal", ITEM_MESSAGE, "refusal"},
    [PART_REASONING] = {"reasoning_text", ITEM_REASONING, "text"},
    [PART_SUMMARY] = {"summary_text", ITEM_REASONING, "text"},
    [PART_ARGUMENTS] = {"arguments", ITEM_CALL, "arguments"},
    [PART_OTHER] = {"other", ITEM_OTHER, "text"},
};

enum part_stage {
    PART_FILLING,
    PART_FILLED, /* its text is done */
    PART_CLOSED,
};

struct part {
    enum part_kind kind;
    enum part_stage stage;
    struct buffer deltas; /* joined */
};

struct part_list {
    struct part *items;
    size_t count;
    size_t capacity;
};

struct item {
    enum item_kind kind;
    bool is_open;
    char *id;
    char *call_id;
    int32_t tool_index;
    struct part_list content;
    struct part_list summary;
    uint64_t text_hash; /* once it is done, for the final response to be held to */
};

struct stream {
    bool has_started;
    int64_t next_number;
    ARRAY_OF(struct item) items;
    size_t open_items;
    int32_t tool_calls;
};

static void free_parts(struct part_list *parts)
{
    for (size_t i = 0; i < parts->count; i++) {
        buffer_free(&parts->items[i].deltas);
    }
    free(parts->items);
    *parts = (struct part_list){0};
}

static void free_stream(void *state)
{
    struct stream *stream = state;
    for (size_t i = 0; i < stream->items.count; i++) {
        struct item *item = &stream->items.items[i];
        free_parts(&item->content);
        free_parts(&item->summary);
        free(item->id);
        free(item->call_id);
    }
    free(stream->items.items);
}

static enum item_kind kind_of_item(const cJSON *item)
{
    enum item_kind kind = 0;
    while (kind < ITEM_OTHER && !text_equal(json_get_text(item, "type"), item_types[kind])) {
        kind++;
    }
    return kind;
}

static enum part_kind kind_of_part(const cJSON *part)
{
    enum part_kind kind = 0;
    while (kind < PART_OTHER && !text_equal(json_get_text(part, "type"), part_kinds[kind].type)) {
        kind++;
    }
    return kind;
}

/* `item` may be NULL. */
static void take_content(struct validator *validator, const struct item *item, enum part_kind kind,
                         const char *text, const cJSON *source)
{
    if (kind == PART_ARGUMENTS && item != NULL && item->kind == ITEM_CALL) {
        validator_take_call(validator, item->tool_index, NULL, NULL, text);
    } else if (kind < PART_ARGUMENTS) {
        validator->facts.refused |= kind == PART_REFUSAL;
        validator_take_text(validator,
                            part_kinds[kind].item == ITEM_MESSAGE ? EVENT_TEXT : EVENT_REASONING, 0,
                            text, source);
        openai_decode_tokens(validator, json_get(source, "logprobs"), NULL, 0);
    }
}

static void open_call(struct validator *validator, struct stream *stream, struct item *item,
                      const cJSON *source)
{
    item->tool_index = stream->tool_calls++;
    validator_take_call(validator, item->tool_index,
                        validator_text_member(validator, source, "call_id"),
                        validator_text_member(validator, source, "name"), NULL);
}

static void judge_number(struct validator *validator, struct stream *stream, const cJSON *payload)
{
    int64_t number = stream->next_number;
    const cJSON *given = json_get(payload, "sequence_number");
    if (given == NULL) {
        validator_breach(validator, FINDING_NO_NUMBERING, "an event has no `sequence_number`");
    } else if (!json_integer(given, &number) || number < 0 || number > INT32_MAX) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`sequence_number` is not a count");
        number = stream->next_number;
    } else if (number != stream->next_number &&
               !validator_finding(validator, FINDING_NO_NUMBERING)) {
        validator_breach_order(validator, FINDING_BAD_NUMBERING,
                               "an event has the number %" PRId64 ", where the next is %" PRId64,
                               number, stream->next_number);
    }
    stream->next_number = number + 1;
}

/* Without it, OpenAI's client cannot put the stream together, though the order still tells. */
static int32_t read_index(struct validator *validator, const cJSON *payload, const char *key)
{
    int32_t index = validator_index_member(payload, key, NO_INDEX);
    if (index == NO_INDEX) {
        validator_breach(validator, FINDING_LOOSE_LIFECYCLE, "an event has no `%s`", key);
    }
    return index;
}

static void add_item(struct validator *validator, struct stream *stream, const cJSON *payload)
{
    const cJSON *source = json_get(payload, "item");
    int32_t index = read_index(validator, payload, "output_index");
    if (json_get_text(source, "type") == NULL || stream->items.count == MAX_ITEMS) {
        validator_breach(validator, FINDING_BAD_SHAPE,
                         "an item has no `type`, or is past number %d", MAX_ITEMS);
        return;
    }
    if (index != NO_INDEX && (size_t)index != stream->items.count) {
        validator_breach_order(validator, FINDING_BAD_NUMBERING,
                               "an item has index %d, where the next is %zu", index,
                               stream->items.count);
    } else if (stream->open_items > 0) {
        validator_breach_order(validator, FINDING_LOOSE_LIFECYCLE,
                               "item %zu was added while another was open", stream->items.count);
    }
    stream->open_items++;
    struct item *item = ARRAY_ADD(&stream->items);
    *item = (struct item){kind_of_item(source), true, text_copy(json_get_text(source, "id")),
                          text_copy(json_get_text(source, "call_id"))};
    validator_judge_role(validator, source, 0);
    if (item->kind == ITEM_CALL) {
        open_call(validator, stream, item, source);
        *ARRAY_ADD(&item->content) = (struct part){PART_ARGUMENTS};
    }
}

/* The open item that an event is for: by its index, else by its id, else the last. */
static struct item *find_item(struct validator *validator, struct stream *stream,
                              const cJSON *payload, const char *id)
{
    int64_t index = read_index(validator, payload, "output_index");
    if (index == NO_INDEX) {
        index = (int64_t)stream->items.count - 1;
        int64_t named = index;
        while (id != NULL && named >= 0 && !text_equal(id, stream->items.items[named].id)) {
            named--;
        }
        index = named >= 0 ? named : index;
    }
    if (index < 0 || (size_t)index >= stream->items.count || !stream->items.items[index].is_open) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE,
                               "an event came for item %" PRId64 ", which is not open",
                               MAX(index, 0));
        return NULL;
    }
    struct item *item = &stream->items.items[index];
    if (id != NULL && !text_equal(id, item->id)) {
        validator_breach(validator, FINDING_UNSTEADY_ID, "the id of item %" PRId64 " changed",
                         index);
    }
    return item;
}

/* The part that an event is for, which it adds if it `opens` it; or NULL. */
static struct part *find_part(struct validator *validator, struct item *item, const cJSON *payload,
                              enum part_kind kind, bool opens)
{
    if (item->kind != part_kinds[kind].item && item->kind != ITEM_OTHER && kind != PART_OTHER) {
        validator_breach_order(validator, FINDING_WRONG_DELTA_KIND, "a %s item got %s",
                               item_types[item->kind], part_kinds[kind].type);
        return NULL;
    }
    if (item->kind == ITEM_OTHER || item->kind == ITEM_CALL) {
        return item->content.items;
    }
    struct part_list *parts = kind == PART_SUMMARY ? &item->summary : &item->content;
    int32_t index =
        read_index(validator, payload, kind == PART_SUMMARY ? "summary_index" : "content_index");
    size_t place = index != NO_INDEX ? (size_t)index : parts->count - (!opens && parts->count > 0);
    if (place > parts->count || place >= MAX_PARTS || (opens && place < parts->count)) {
        validator_breach_order(validator, FINDING_BAD_NUMBERING,
                               "a part has index %d, where the next new one is %zu", index,
                               parts->count);
        return NULL;
    }
    if (place == parts->count) {
        if (!opens) {
            validator_breach_order(validator, FINDING_LOOSE_LIFECYCLE, "part %zu was never opened",
                                   place);
        }
        *ARRAY_ADD(parts) = (struct part){kind};
    }
    struct part *part = &parts->items[place];
    if (part->kind != kind && part->kind != PART_OTHER && kind != PART_OTHER) {
        validator_breach_order(validator, FINDING_WRONG_DELTA_KIND, "a part of %s got %s",
                               part_kinds[part->kind].type, part_kinds[kind].type);
    }
    return part;
}

/* Arguments and reasoning may come whole, but text that was never a delta is lost to a client that
 * shows the stream. After a delta of the wrong kind a difference says nothing new. */
static void judge_text(struct validator *validator, const struct item *item, struct part *part,
                       const char *whole, const char *where)
{
    if (whole == NULL || validator_finding(validator, FINDING_WRONG_DELTA_KIND) != NULL) {
        return;
    }
    if (part->deltas.length == 0 && part_kinds[part->kind].item != ITEM_MESSAGE) {
        buffer_append_text(&part->deltas, whole);
        take_content(validator, item, part->kind, whole, NULL);
    }
    const char *joined = buffer_text(&part->deltas);
    size_t same = 0;
    while (joined[same] != '\0' && joined[same] == whole[same]) {
        same++;
    }
    if (joined[same] != whole[same]) {
        validator_breach_order(validator, FINDING_FINAL_TEXT_DIFFERS,
                               "the %zu bytes of the deltas and the %zu of %s differ from byte %zu",
                               part->deltas.length, strlen(whole), where, same);
    }
}

enum part_step {
    STEP_OPEN,
    STEP_DELTA,
    STEP_TEXT_DONE,
    STEP_CLOSE,
};

static void step_part(struct validator *validator, struct stream *stream, const cJSON *payload,
                      enum part_step step, enum part_kind kind)
{
    const cJSON *holder = payload;
    if (step == STEP_OPEN || step == STEP_CLOSE) {
        holder = json_get(payload, "part");
        kind = kind == PART_SUMMARY ? kind : kind_of_part(holder);
    }
    const char *text = step == STEP_DELTA
                           ? validator_needed_text(validator, payload, "delta")
                           : validator_text_member(validator, holder, part_kinds[kind].member);
    /* What follows the end is the validator's to report. */
    struct item *item = validator->facts.finished ? NULL
                                                  : find_item(validator, stream, payload,
                                                              json_get_text(payload, "item_id"));
    struct part *part =
        item != NULL ? find_part(validator, item, payload, kind, step == STEP_OPEN) : NULL;
    if (part != NULL && part->stage > (step == STEP_CLOSE ? PART_FILLED : PART_FILLING)) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE,
                               "an event came for %s that was done", part_kinds[kind].type);
    }
    if (step == STEP_DELTA || step == STEP_OPEN) {
        take_content(validator, item, kind, text, payload);
        if (part != NULL && text != NULL) {
            buffer_append_text(&part->deltas, text);
        }
    } else if (part != NULL) {
        part->stage = step == STEP_CLOSE || kind == PART_ARGUMENTS ? PART_CLOSED : PART_FILLED;
        judge_text(validator, item, part, text, step == STEP_CLOSE ? "their part" : "their .done");
    }
}

/* Holds the parts that were streamed to a finished item's list of them. */
static void close_parts(struct validator *validator, const struct item *item,
                        struct part_list *parts, const cJSON *list)
{
    const cJSON *given = cJSON_IsArray(list) ? list->child : NULL;
    for (size_t i = 0; i < parts->count || (given != NULL && i < MAX_PARTS); i++) {
        if (i == parts->count) {
            *ARRAY_ADD(parts) = (struct part){kind_of_part(given), PART_CLOSED};
        }
        struct part *part = &parts->items[i];
        const char *whole = json_get_text(given, part_kinds[part->kind].member);
        if (part->stage != PART_CLOSED) {
            validator_breach_order(validator, FINDING_LOOSE_LIFECYCLE,
                                   "an item was done before its %s was",
                                   part_kinds[part->kind].type);
        }
        /* A finished item need not repeat its reasoning. */
        judge_text(validator, item, part, whole == NULL && item->kind == ITEM_MESSAGE ? "" : whole,
                   "their item");
        given = given != NULL ? given->next : NULL;
    }
    free_parts(parts);
}

/* Of its answer or its arguments. Reasoning is left out, since providers trim and encrypt it. */
static uint64_t hash_item(const cJSON *item)
{
    const char *text = json_get_text(item, "arguments");
    uint64_t hash = text != NULL ? XXH3_64bits(text, strlen(text)) : 0;
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, json_get(item, "content")) {
        text = kind_of_part(part) == PART_TEXT ? json_get_text(part, "text") : NULL;
        hash = text != NULL ? XXH3_64bits_withSeed(text, strlen(text), hash) : hash;
    }
    return hash;
}

static void finish_item(struct validator *validator, struct stream *stream, const cJSON *payload)
{
    const cJSON *source = json_get(payload, "item");
    struct item *item = find_item(validator, stream, payload, json_get_text(source, "id"));
    if (item == NULL) {
        return;
    }
    if (kind_of_item(source) != item->kind) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE,
                               "a %s item was done as another kind", item_types[item->kind]);
    } else if (item->kind == ITEM_CALL) {
        judge_text(validator, item, item->content.items,
                   validator_needed_text(validator, source, "arguments"), "their item");
    } else if (item->kind != ITEM_OTHER) {
        close_parts(validator, item, &item->content, json_get(source, "content"));
        close_parts(validator, item, &item->summary, json_get(source, "summary"));
    }
    item->text_hash = hash_item(source);
    item->is_open = false;
    stream->open_items--;
}

static void judge_output(struct validator *validator, const struct stream *stream,
                         const cJSON *output)
{
    const cJSON *given = cJSON_IsArray(output) ? output->child : NULL;
    bool has_all = (size_t)cJSON_GetArraySize(output) == stream->items.count;
    if (!has_all) {
        validator_breach_order(validator, FINDING_FINAL_OUTPUT_DIFFERS,
                               "the final response has %d of the %zu items that were streamed",
                               cJSON_GetArraySize(output), stream->items.count);
    }
    for (size_t i = 0; i < stream->items.count; i++, given = given != NULL ? given->next : NULL) {
        const struct item *item = &stream->items.items[i];
        if (item->is_open) {
            /* Clients act on the end of a message or a call. OpenAI has left another item open. */
            bool is_awaited = item->kind == ITEM_MESSAGE || item->kind == ITEM_CALL;
            validator_breach_order(validator,
                                   is_awaited ? FINDING_BAD_LIFECYCLE : FINDING_LOOSE_LIFECYCLE,
                                   "item %zu was still open at the end", i);
        } else if (has_all &&
                   (kind_of_item(given) != item->kind || hash_item(given) != item->text_hash ||
                    !text_equal(json_get_text(given, "call_id"), item->call_id))) {
            validator_breach_order(
                validator, FINDING_FINAL_OUTPUT_DIFFERS,
                "item %zu has another type, text or call_id in the final response", i);
        } else if (has_all && !text_equal(json_get_text(given, "id"), item->id)) {
            validator_breach(validator, FINDING_UNSTEADY_ID,
                             "item %zu has another id in the final response", i);
        }
    }
}

static void take_usage(struct validator *validator, const cJSON *usage)
{
    validator_take_usage(
        validator, (struct usage){
                       .input = validator_count_member(validator, usage, "input_tokens"),
                       .output = validator_count_member(validator, usage, "output_tokens"),
                       .total = validator_count_member(validator, usage, "total_tokens"),
                       .cached = validator_usage_detail(validator, usage, "input_tokens_details",
                                                        "cached_tokens"),
                       .reasoning = validator_usage_detail(
                           validator, usage, "output_tokens_details", "reasoning_tokens"),
                   });
}

/* `ending` is the last event's name less its prefix, or a plain reply's status. */
static void take_ending(struct validator *validator, const struct stream *stream,
                        const char *ending, const cJSON *response)
{
    const struct finish_word words[] = {
        {"completed", stream->tool_calls > 0 ? FINISH_TOOL_CALLS : FINISH_STOP},
        {"max_output_tokens", FINISH_LENGTH},
        {"content_filter", FINISH_FILTERED},
        {"failed", FINISH_ERROR},
        {"cancelled", FINISH_ERROR},
        {0},
    };
    const char *message = json_get_text(json_get(response, "error"), "message");
    if (message != NULL && message[0] != '\0') {
        validator_take_error(validator, message, strlen(message));
    }
    const char *reason = json_get_text(json_get(response, "incomplete_details"), "reason");
    bool has_reason = reason != NULL && reason[0] != '\0' && !text_equal(ending, "failed");
    if (has_reason && text_equal(ending, "completed")) {
        validator_breach(validator, FINDING_WRONG_CAP_ENDING,
                         "the response ends as completed, but is incomplete for '%.40s'", reason);
    }
    validator_take_finish(validator, 0, has_reason ? reason : ending, words);
    take_usage(validator, json_get(response, "usage"));
    /* A recording has no request, but the response repeats the cap. */
    validator_judge_cap_ending(validator, json_get_integer(response, "max_output_tokens",
                                                           validator->expectation.max_tokens));
}

static void decode_plain(struct validator *validator, struct stream *stream, const cJSON *response)
{
    validator_judge_envelope(validator, response, "object", "response");
    const cJSON *output = json_get(response, "output");
    if (!cJSON_IsArray(output)) {
        validator_breach(validator, FINDING_BAD_SHAPE, "`output` is not an array");
        return;
    }
    const cJSON *source = NULL;
    cJSON_ArrayForEach (source, output) {
        struct item item = {kind_of_item(source)};
        validator_judge_role(validator, source, 0);
        if (item.kind == ITEM_CALL) {
            open_call(validator, stream, &item, source);
            take_content(validator, &item, PART_ARGUMENTS,
                         validator_needed_text(validator, source, "arguments"), source);
        } else if (item.kind == ITEM_MESSAGE && !cJSON_IsArray(json_get(source, "content"))) {
            validator_breach(validator, FINDING_BAD_SHAPE, "`content` is not an array of parts");
        }
        const cJSON *const lists[] = {json_get(source, "summary"), json_get(source, "content")};
        for (size_t i = 0; i < COUNT_OF(lists); i++) {
            const cJSON *part = NULL;
            cJSON_ArrayForEach (part, lists[i]) {
                /* Gateways give reasoning the type of an answer's text. */
                enum part_kind kind =
                    item.kind == ITEM_REASONING ? PART_REASONING : kind_of_part(part);
                take_content(validator, &item, kind,
                             validator_text_member(validator, part, part_kinds[kind].member), part);
            }
        }
    }
    const char *status = validator_text_member(validator, response, "status");
    if (status != NULL && !text_equal(status, "in_progress") && !text_equal(status, "queued")) {
        take_ending(validator, stream, status, response);
    }
}

static bool decode_part_event(struct validator *validator, struct stream *stream, const char *name,
                              const cJSON *payload)
{
    /* The commonest come first. Open Responses has its own name for raw reasoning. */
    static const struct {
        const char *name;
        enum part_step step;
        enum part_kind kind;
    } events[] = {
        {"output_text.delta", STEP_DELTA, PART_TEXT},
        {"reasoning_text.delta", STEP_DELTA, PART_REASONING},
        {"reasoning_summary_text.delta", STEP_DELTA, PART_SUMMARY},
        {"function_call_arguments.delta", STEP_DELTA, PART_ARGUMENTS},
        {"reasoning.delta", STEP_DELTA, PART_REASONING},
        {"refusal.delta", STEP_DELTA, PART_REFUSAL},
        {"output_text.done", STEP_TEXT_DONE, PART_TEXT},
        {"reasoning_text.done", STEP_TEXT_DONE, PART_REASONING},
        {"reasoning_summary_text.done", STEP_TEXT_DONE, PART_SUMMARY},
        {"function_call_arguments.done", STEP_TEXT_DONE, PART_ARGUMENTS},
        {"reasoning.done", STEP_TEXT_DONE, PART_REASONING},
        {"refusal.done", STEP_TEXT_DONE, PART_REFUSAL},
        {"content_part.added", STEP_OPEN, PART_OTHER},
        {"content_part.done", STEP_CLOSE, PART_OTHER},
        {"reasoning_summary_part.added", STEP_OPEN, PART_SUMMARY},
        {"reasoning_summary_part.done", STEP_CLOSE, PART_SUMMARY},
    };
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        if (text_equal(name, events[i].name)) {
            step_part(validator, stream, payload, events[i].step, events[i].kind);
            return true;
        }
    }
    return false;
}

/* `name` is without its prefix. */
static void decode_event(struct validator *validator, struct stream *stream, const char *name,
                         const cJSON *payload)
{
    if (stream->has_started == text_equal(name, "created")) {
        validator_breach_order(validator, FINDING_BAD_LIFECYCLE, PREFIX "%.40s came %s", name,
                               stream->has_started ? "again" : "before " PREFIX "created");
    }
    stream->has_started = true;
    if (decode_part_event(validator, stream, name, payload)) {
        return;
    }
    const cJSON *response = json_get(payload, "response");
    if (response != NULL) {
        validator_judge_envelope(validator, response, "object", "response");
    }
    if (text_equal(name, "output_item.added")) {
        add_item(validator, stream, payload);
    } else if (text_equal(name, "output_item.done")) {
        finish_item(validator, stream, payload);
    } else if (text_equal(name, "completed") || text_equal(name, "incomplete") ||
               text_equal(name, "failed")) {
        take_ending(validator, stream, name, response);
        judge_output(validator, stream, json_get(response, "output"));
        validator_close(validator, "the final response");
    }
}

static bool names_event(const char *name)
{
    return text_starts_with(name, PREFIX);
}

/* OpenAI's keepalive events have no prefix, but take a number. */
static bool recognizes(const cJSON *payload)
{
    const char *type = json_get_text(payload, "type");
    return type != NULL ? names_event(type) || json_get(payload, "sequence_number") != NULL
                        : text_equal(json_get_text(payload, "object"), "response");
}

static void decode(struct validator *validator, const char *name, const cJSON *payload)
{
    struct stream *stream = validator->state;
    if (!validator->expectation.stream) {
        decode_plain(validator, stream, payload);
        return;
    }
    const char *type = validator_event_type(validator, name, payload);
    bool is_own = type != NULL && names_event(type);
    if (is_own || json_get(payload, "sequence_number") != NULL) {
        judge_number(validator, stream, payload);
    }
    if (is_own) {
        decode_event(validator, stream, type + strlen(PREFIX), payload);
    }
}

/* Open Responses demands [DONE] after the final response, and OpenAI sends none. */
static bool decode_marker(struct validator *validator, const struct buffer *data)
{
    bool is_done = openai_is_done(data);
    if (is_done) {
        validator_close(validator, OPENAI_DONE);
    }
    return is_done;
}

static const struct chat_member_place chat_member_places[] = {
    {"reasoning_effort", "reasoning", "effort"},
    {"verbosity", "text", "verbosity"},
    {"parallel_tool_calls", NULL, "parallel_tool_calls"},
    {"user", NULL, "user"},
    /* These two are in Open Responses. */
    {"frequency_penalty", NULL, "frequency_penalty"},
    {"presence_penalty", NULL, "presence_penalty"},
    {0},
};

const struct dialect responses_dialect = {
    .name = "responses",
    .plain_path = "/responses",
    .stream_path = "/responses",
    .prompt_member = "input",
    .members = {[FEATURE_IGNORE_EOS] = "ignore_eos",
                [FEATURE_CAP] = "max_output_tokens",
                [FEATURE_TEMPERATURE] = "temperature",
                [FEATURE_NO_STORE] = "store",
                [FEATURE_THINKING] = "reasoning",
                [FEATURE_TOP_P] = "top_p",
                [FEATURE_LOGPROBS] = "top_logprobs",
                [FEATURE_TOOL_CHOICE] = "tool_choice",
                [FEATURE_TOOLS] = "tools",
                [FEATURE_JSON_OBJECT] = "text",
                [FEATURE_JSON_SCHEMA] = "text",
                [FEATURE_IMAGES] = "input",
                [FEATURE_TOOL_CALLS] = "input"},
    .chat_member_places = chat_member_places,
    .generates = true,
    .has_finish = true,
    .has_reasoning = true,
    .has_typed_events = true,
    .numbers_events = true,
    .repeats_text = true,
    .cap_ending = "incomplete",
    .write_prompt = write_prompt,
    .write_options = write_options,
    .read_demands = read_demands,
    .recognizes = recognizes,
    .names_event = names_event,
    .decode = decode,
    .decode_marker = decode_marker,
    .state_size = sizeof(struct stream),
    .free_state = free_stream,
};
