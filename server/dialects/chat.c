/* /v1/chat/completions */
#include "lib/base/random.h"
#include "server/dialects/openai.h"

#include <inttypes.h>

static bool read_logprobs(struct reader *reader)
{
    struct sampling *sampling = &reader->request->generation.sampling;
    if (!read_bool(reader, reader->body, "logprobs", &sampling->logprobs) ||
        !read_integer(reader, "top_logprobs", 0, MAX_TOP_LOGPROBS, &sampling->top_logprobs)) {
        return false;
    }
    return sampling->logprobs || sampling->top_logprobs == 0 ||
           refuse_field(reader, "top_logprobs", "needs logprobs to be true");
}

static bool read_request(struct reader *reader)
{
    if (json_get_bool(reader->body, "echo", false)) {
        return refuse_field(reader, "echo", "this server supports it only in /v1/completions");
    }
    return read_generation(reader) && read_token_details(reader) && read_logprobs(reader) &&
           read_response_format(reader) && read_conversation_prompt(reader);
}

static void write_opening(struct buffer *out, const struct encoder *encoder)
{
    openai_write_opening(out, encoder, "chatcmpl",
                         encoder->request->streams ? "chat.completion.chunk" : "chat.completion");
}

/* Up to the value of the function's name. */
static void open_tool_call(struct buffer *out, const struct encoder *encoder, int32_t choice,
                           int32_t call)
{
    uint64_t id = random_hash(random_hash(encoder->id, (uint64_t)choice), (uint64_t)call);
    buffer_printf(
        out, "\"id\":\"call_%016" PRIx64 "\",\"type\":\"function\",\"function\":{\"name\":", id);
}

static void write_role(struct buffer *out, const struct reply_event *event)
{
    buffer_append_text(out, "\"role\":");
    write_text(out, event->role != NULL ? event->role : "assistant");
}

static void write_tool_delta(struct buffer *out, const struct encoder *encoder,
                             const struct reply_event *event)
{
    buffer_printf(out, "\"tool_calls\":[{\"index\":%d,", event->call_index);
    if (event->kind == EVENT_TOOL_CALL) {
        open_tool_call(out, encoder, event->choice, event->call);
        write_slice(out, event->name);
        buffer_append_text(out, ",\"arguments\":");
    } else {
        buffer_append_text(out, "\"function\":{\"arguments\":");
    }
    write_slice(out, event->text);
    buffer_append_text(out, "}}]");
}

static void write_chunk_choice(struct buffer *out, const struct encoder *encoder,
                               const struct reply_event *event)
{
    buffer_append_text(out, "\"delta\":{");
    if (event->kind == EVENT_TEXT || event->kind == EVENT_REASONING) {
        buffer_append_text(out,
                           event->kind == EVENT_TEXT ? "\"content\":" : "\"reasoning_content\":");
        write_slice(out, event->text);
    } else if (event->kind == EVENT_TOOL_CALL || event->kind == EVENT_TOOL_ARGUMENTS) {
        write_tool_delta(out, encoder, event);
    } else if (event->kind == EVENT_CHOICE) {
        write_role(out, event);
        buffer_append_text(out, ",\"content\":\"\"");
    }
    buffer_append_char(out, '}');
}

static void stream(struct encoder *encoder, const struct reply_event *event)
{
    openai_stream(encoder, event, write_chunk_choice);
}

static void write_choice(struct buffer *out, const struct encoder *encoder,
                         struct choice_output *choice, const struct reply_event *finish)
{
    openai_open_choice(out, finish);
    buffer_append_text(out, "\"message\":{");
    write_role(out, finish);
    buffer_append_text(out, ",\"content\":");
    if (choice->text.length == 0 && choice->tool_calls.count > 0) {
        write_text(out, NULL);
    } else {
        write_bytes(out, &choice->text);
    }
    if (choice->reasoning.length > 0) {
        buffer_append_text(out, ",\"reasoning_content\":");
        write_bytes(out, &choice->reasoning);
    }
    for (size_t i = 0; i < choice->tool_calls.count; i++) {
        buffer_append_text(out, i == 0 ? ",\"tool_calls\":[{" : ",{");
        open_tool_call(out, encoder, finish->choice, (int32_t)i);
        write_bytes(out, &choice->tool_calls.items[i].name);
        buffer_append_text(out, ",\"arguments\":");
        write_bytes(out, &choice->tool_calls.items[i].arguments);
        buffer_append_text(out, i + 1 == choice->tool_calls.count ? "}}]" : "}}");
    }
    buffer_append_char(out, '}');
    openai_close_choice(out, encoder, choice, finish);
}

static const struct dialect dialect = {
    .name = "chat",
    .features = OPENAI_FEATURES | HAS_ROLES | HAS_TOOLS | HAS_REASONING,
    .write_error = openai_write_error,
    .write_opening = write_opening,
    .stream = stream,
    .gather = choices_gather,
    .logprobs = &chat_logprobs,
    .prompt_details_once = true,
    .write_choice = write_choice,
    .write_closing = openai_write_closing,
};

const struct endpoint chat_endpoint = {&dialect, read_request};
