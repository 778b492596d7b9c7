/* Faults in what a reply says. */
#include "server/faults/fault.h"

static void note_last_message(struct injection *injection, cJSON *body)
{
    const cJSON *messages = json_get(body, "messages");
    const cJSON *content =
        json_get(cJSON_GetArrayItem(messages, cJSON_GetArraySize(messages) - 1), "content");
    const char *text = cJSON_IsArray(content)
                           ? json_get_text(cJSON_GetArrayItem(content, 0), "text")
                           : cJSON_GetStringValue(content);
    json_append_bytes(&injection->bytes, text != NULL ? text : "");
}

static void echo_user(struct injection *injection, struct reply_event event)
{
    bool has_choice = event.kind >= EVENT_CHOICE && event.kind <= EVENT_FINISH;
    if (has_choice && injection->count++ == 0) {
        if (injection->proxy->streams) {
            injection_pass(injection, (struct reply_event){EVENT_CHOICE, .role = "user"});
        }
        injection_pass(injection,
                       (struct reply_event){EVENT_TEXT, .text = slice_of(&injection->bytes)});
        injection_pass(injection, (struct reply_event){EVENT_FINISH, .role = "user"});
    }
    event.choice += has_choice;
    event.choice_index += has_choice;
    injection_pass(injection, event);
}

static void crash(struct injection *injection)
{
    proxy_crash(injection->proxy);
}

static void overrun_cap(struct injection *injection)
{
    int32_t *cap = &injection->proxy->request->generation.max_tokens;
    *cap = (int32_t)MIN(*cap + injection->fault.n,
                        injection->proxy->outlet->encoder.model->max_context);
}

static void call_length_stop(struct injection *injection, struct reply_event event)
{
    if (event.kind == EVENT_FINISH && finish_is_at_length(event.finish)) {
        event.finish = FINISH_STOP_TOKEN;
    }
    injection_pass(injection, event);
}

static void miscount(struct injection *injection, struct reply_event event)
{
    struct usage usage;
    if (event.usage != NULL) {
        usage = *event.usage;
        usage.completion_tokens++;
        event.usage = &usage;
    }
    injection_pass(injection, event);
}

static void leak_stop(struct injection *injection)
{
    struct request *request = injection->proxy->request;
    request->include_stop |= request->streams;
}

/* Where calls are parts, `count` is one more than the index of the first. */
static void zero_tool_index(struct injection *injection, struct reply_event event)
{
    event.call_index = 0;
    if (event.part_kind == PART_TOOL_CALL) {
        injection->count = injection->count > 0 ? injection->count : event.part_index + 1;
        event.part_index = (int32_t)injection->count - 1;
    }
    injection_pass(injection, event);
}

static void stream_reasoning_as_content(struct injection *injection, struct reply_event event)
{
    if (injection_is_token(injection, event)) {
        event.kind = EVENT_TEXT;
    }
    injection_pass(injection, event);
}

static void refuse_without_a_word(struct injection *injection, struct reply_event event)
{
    if (injection_refuses(injection, event)) {
        proxy_reset(injection->proxy);
    }
    injection_pass(injection, event);
}

const struct fault_row api_faults[] = {
    {"echo-user-choice", NULL, "The user's own message is choice 0, and the answer is choice 1.",
     HAS_ROLES, .body = note_last_message, .event = echo_user},
    {"embeddings-500", NULL, "Embeddings get HTTP 500.", HAS_EMBEDDINGS, .admit = crash},
    {"ignore-max-tokens", "n=32", "An answer runs up to `n` tokens past its cap.", HAS_STREAMS,
     .admit = overrun_cap},
    {"wrong-finish-reason", NULL,
     "An answer that reached its cap says stop, completed or end_turn.", HAS_FINISH_REASONS,
     .event = call_length_stop},
    {"wrong-usage", NULL, "Usage has one output token too many, which any total leaves out.",
     HAS_USAGE, .event = miscount},
    {"leak-stop", NULL, "A stream includes the stop string that ended it.", HAS_STREAMS,
     .admit = leak_stop},
    {"tool-index-zero", NULL, "Every streamed tool call has the index of the first.", HAS_TOOLS,
     .part = zero_tool_index},
    {"reasoning-in-content", NULL, "A stream sends reasoning as content.", HAS_REASONING,
     .event = stream_reasoning_as_content},
    {"unreadable-error", NULL, "In place of a 400 or a 404, the connection is reset.",
     .event = refuse_without_a_word},
    {NULL},
};
