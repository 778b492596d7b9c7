/* What becomes of a row's other members. Servers add options faster than a list could follow, so
 * every member is sent unless it is known to be something else. */
#include "bench/workload/chat_row.h"

#include <string.h>

enum {
    /* Several times what any API has. More means that the names are data. */
    MAX_MEMBER_NAMES = 256
};

static const char *const not_sent[] = {
    /* Labels. */
    "id",
    "uid",
    "uuid",
    "idx",
    "index",
    "custom_id",
    "question_id",
    "prompt_id",
    "conversation_id",
    "category",
    "source",
    "metadata",
    "session_id",
    "input_length",
    "input_tokens",
    /* What a log says about a request. */
    "request_id",
    "url",
    "path",
    "endpoint",
    "method",
    "headers",
    "status",
    "status_code",
    "latency",
    "latency_ms",
    "duration",
    "duration_ms",
    "end_time",
    "usage",
    "prompt_tokens",
    "completion_tokens",
    "total_tokens",
    /* Expected answers. */
    "reference",
    "answer",
    "response",
    "completion",
    "output",
    "label",
    /* A second form of the prompt. */
    "messages",
    "prompt",
    "text",
    "turns",
    "input",
    "text_input",
    /* The run's own. */
    "model",
    "stream",
    NULL,
};

static const char *const lengths[] = {"max_tokens",    "max_completion_tokens", "max_output_tokens",
                                      "output_length", "output_tokens",         NULL};
static const char *const system_prompts[] = {"system", "system_prompt", NULL};

/* Other tools load these as files. A server would ignore them, and answer without the picture. */
static const char *const media[] = {"image",  "images", "image_url", "video",
                                    "videos", "audios", NULL};

bool dataset_is_among(const char *name, const char *const *names)
{
    while (*names != NULL && !text_equal(name, *names)) {
        names++;
    }
    return *names != NULL;
}

bool dataset_note_member(struct dataset *dataset, const char *name, enum member_handling handling,
                         int64_t line, struct error *error)
{
    for (size_t i = 0; i < dataset->members.count; i++) {
        const struct dataset_member *member = &dataset->members.items[i];
        if (member->handling == handling && text_equal(member->name, name)) {
            return true;
        }
    }
    if (dataset->members.count == MAX_MEMBER_NAMES) {
        return error_set(error, "the rows have more than %d different members", MAX_MEMBER_NAMES);
    }
    *ARRAY_ADD(&dataset->members) = (struct dataset_member){
        text_copy(name), handling, dataset->first_line + line % LINES_PER_FILE};
    return true;
}

void dataset_set_request(struct dataset *dataset, const cJSON *request)
{
    struct buffer text = {0};
    json_write(&text, request);
    dataset_last_row(dataset)->request = dataset_keep_text(dataset, text.data);
    buffer_free(&text);
}

bool dataset_is_media(const cJSON *member)
{
    return dataset_is_among(member->string, media) ||
           (text_equal(member->string, "audio") && !cJSON_IsObject(member));
}

/* A file whose prompt had to be named holds data, not requests. So does LiteLLM's log, whose rows
 * have `call_type`, and dozens of members about keys and spending. */
static bool is_data(const struct dataset *dataset, const cJSON *row, const char *name)
{
    static const char *const options[] = {"top_k", "min_p", "repetition_penalty", "ignore_eos",
                                          NULL};
    return (dataset->prompt_field != NULL || json_get(row, "call_type") != NULL) &&
           !chat_row_knows(name) && !dataset_is_among(name, options) &&
           !dataset_is_among(name, system_prompts);
}

static enum member_handling handling_of(const struct dataset *dataset, const cJSON *row,
                                        const cJSON *member)
{
    const char *name = member->string;
    if (dataset_is_media(member) || (text_equal(name, "tools") && !cJSON_IsArray(member)) ||
        (dataset_is_among(name, system_prompts) && !cJSON_IsString(member))) {
        return MEMBER_IS_REFUSED;
    }
    return dataset_is_among(name, not_sent) || is_data(dataset, row, name) ? MEMBER_IS_NOT_SENT
                                                                           : MEMBER_IS_SENT;
}

cJSON *dataset_create_message(const char *role, const char *content)
{
    cJSON *message = cJSON_CreateObject();
    cJSON_AddStringToObject(message, "role", role);
    cJSON_AddStringToObject(message, "content", content);
    return message;
}

static void add_system_prompt(struct dataset *dataset, cJSON *request, const char *text)
{
    cJSON *messages = cJSON_CreateArray();
    cJSON_AddItemToArray(messages, dataset_create_message("system", text));
    cJSON *others = cJSON_GetObjectItemCaseSensitive(request, "messages");
    while (others != NULL && others->child != NULL) {
        cJSON_AddItemToArray(messages, cJSON_DetachItemViaPointer(others, others->child));
    }
    json_set(request, "messages", messages);
    size_t first = dataset_last_row(dataset)->first_turn;
    dataset->turns.items[first].input_tokens +=
        dataset->turns.items[first].is_filler ? 0 : dataset_measure(dataset, text);
}

void dataset_remove_labels(cJSON *body, const char *prompt_member)
{
    for (cJSON *member = body->child, *next = NULL; member != NULL; member = next) {
        next = member->next;
        const char *name = member->string;
        if (dataset_is_time(name) || text_equal(name, "output_tokens") ||
            text_equal(name, "output_length") ||
            (dataset_is_among(name, not_sent) && !text_equal(name, prompt_member) &&
             !text_equal(name, "text") && !text_equal(name, "metadata"))) {
            cJSON_Delete(cJSON_DetachItemViaPointer(body, member));
        }
    }
}

bool dataset_is_blank(const cJSON *member)
{
    return cJSON_IsNull(member) || text_equal(cJSON_GetStringValue(member), "") ||
           (cJSON_IsArray(member) && member->child == NULL);
}

bool dataset_note_unsent(struct dataset *dataset, const cJSON *object, const char *const *own,
                         int64_t line, struct error *error)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, object) {
        if (!dataset_is_among(member->string, own) && !dataset_is_blank(member) &&
            !dataset_is_time(member->string) &&
            !dataset_note_member(dataset, member->string,
                                 dataset_is_media(member) ? MEMBER_IS_REFUSED : MEMBER_IS_NOT_SENT,
                                 line, error)) {
            return false;
        }
    }
    return true;
}

bool dataset_take_members(struct dataset *dataset, const cJSON *row, const char *const *own,
                          cJSON *request, struct error *error)
{
    int64_t line = dataset_last_row(dataset)->line;
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, row) {
        const char *name = member->string;
        /* The cap goes under the name that the row gave it. */
        if (text_equal(name, "max_completion_tokens") && !dataset_is_blank(member)) {
            json_set(request, name, cJSON_Duplicate(member, true));
        }
        if (dataset_is_among(name, own) || dataset_is_among(name, lengths) ||
            dataset_is_time(name) || (text_equal(name, "model") && !dataset->ignores_models) ||
            dataset_is_blank(member)) {
            continue;
        }
        enum member_handling handling = handling_of(dataset, row, member);
        if (!dataset_note_member(dataset, name, handling, line, error)) {
            return false;
        }
        if (handling == MEMBER_IS_SENT && dataset_is_among(name, system_prompts)) {
            add_system_prompt(dataset, request, member->valuestring);
        } else if (handling == MEMBER_IS_SENT) {
            json_set(request, name, cJSON_Duplicate(member, true));
        }
    }
    if (request->child != NULL) {
        dataset_set_request(dataset, request);
    }
    return true;
}
