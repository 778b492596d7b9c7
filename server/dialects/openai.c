#include "server/dialects/openai.h"

#include <inttypes.h>

static const char *error_type(int status)
{
    if (status == HTTP_STATUS_TOO_MANY) {
        return "rate_limit_error";
    }
    return status >= HTTP_STATUS_INTERNAL_ERROR ? "server_error" : "invalid_request_error";
}

void openai_write_error_object(struct buffer *out, const struct problem *problem)
{
    buffer_append_text(out, "{\"message\":");
    write_text(out, problem->error.message);
    buffer_printf(out, ",\"type\":\"%s\",\"param\":", error_type(problem->status));
    write_text(out, problem->field);
    buffer_append_text(out, ",\"code\":");
    write_text(out, problem->code);
    buffer_append_char(out, '}');
}

void openai_write_error(struct buffer *out, const struct problem *problem)
{
    buffer_append_text(out, "{\"error\":");
    openai_write_error_object(out, problem);
    buffer_append_char(out, '}');
}

void openai_write_opening(struct buffer *out, const struct encoder *encoder, const char *id_prefix,
                          const char *object)
{
    buffer_printf(out, "{\"id\":\"%s-%s\",\"object\":\"%s\",\"created\":%" PRId64, id_prefix,
                  encoder->id_text, object, encoder->created_s);
    encoder_write_model(out, encoder);
    buffer_append_text(out, ",\"choices\":[");
}

void openai_write_closing(struct buffer *out, const struct usage *usage)
{
    if (usage == NULL) {
        buffer_append(out, "]}", 2);
        return;
    }
    buffer_printf(
        out,
        "],\"usage\":{\"prompt_tokens\":%" PRId64 ",\"completion_tokens\":%" PRId64
        ",\"total_tokens\":%" PRId64 ",\"prompt_tokens_details\":{\"cached_tokens\":%" PRId64 "}}}",
        usage->prompt_tokens, usage->completion_tokens, usage->total_tokens, usage->cached_tokens);
}

void openai_open_choice(struct buffer *out, const struct reply_event *event)
{
    if (event->choice_index == 0) {
        buffer_append_text(out, "{\"index\":0,"); /* nearly every chunk */
        return;
    }
    buffer_append_text(out, "{\"index\":");
    write_count(out, (uint64_t)event->choice_index);
    buffer_append_char(out, ',');
}

const char *openai_finish_reason(enum finish_reason reason)
{
    static const char *const names[] = {
        [FINISH_STOP_TOKEN] = "stop",       [FINISH_STOP_STRING] = "stop",
        [FINISH_TOOL_CALLS] = "tool_calls", [FINISH_CAP] = "length",
        [FINISH_CONTEXT] = "length",
    };
    return names[reason];
}

static void write_logprobs(struct buffer *out, const struct encoder *encoder,
                           struct choice_output *choice)
{
    const char *const *lists = encoder->dialect->logprobs->lists;
    buffer_append_text(out, ",\"logprobs\":");
    for (size_t i = 0; i < MAX_LOGPROB_LISTS && lists[i] != NULL; i++) {
        buffer_printf(out, "%c\"%s\":[", i == 0 ? '{' : ',', lists[i]);
        if (encoder->streams) {
            buffer_append(out, buffer_text(&choice->logprobs[i]), choice->logprobs[i].length);
        } else {
            http_body_take(&choice->json, out);
            http_body_take(&choice->json, &choice->logprobs[i]);
        }
        buffer_append_char(out, ']');
        buffer_truncate(&choice->logprobs[i], 0);
    }
    buffer_append_char(out, '}');
}

void openai_close_choice(struct buffer *out, const struct encoder *encoder,
                         struct choice_output *choice, const struct reply_event *event)
{
    const struct request *request = encoder->request;
    if (choice != NULL && request->returns_token_ids) {
        buffer_printf(out, ",\"token_ids\":[%s]", buffer_text(&choice->token_ids));
        buffer_truncate(&choice->token_ids, 0);
    }
    if (choice != NULL && request->generation.sampling.logprobs &&
        (!encoder->streams || choice->logprobs[0].length > 0)) {
        write_logprobs(out, encoder, choice);
    } else {
        buffer_append_text(out, ",\"logprobs\":null");
    }
    if (event->kind == EVENT_FINISH) {
        buffer_printf(out, ",\"finish_reason\":\"%s\"}", openai_finish_reason(event->finish));
    } else {
        buffer_append_text(out, ",\"finish_reason\":null}");
    }
}

void openai_stream(struct encoder *encoder, const struct reply_event *event,
                   chunk_writer write_members)
{
    if (event->kind == EVENT_ERROR) {
        encoder_write_error_event(encoder, NULL, event->problem);
        return;
    }
    struct buffer *out = encoder_begin_event(encoder, NULL);
    if (event->kind == EVENT_DONE) {
        buffer_append_text(out, "[DONE]");
        encoder_end_event(encoder);
        return;
    }
    const struct request *request = encoder->request;
    struct choice_output *choice = NULL;
    if (event->kind != EVENT_USAGE && request != NULL &&
        (request->generation.sampling.logprobs || request->returns_token_ids)) {
        choice = choices_add_logprobs(encoder, event);
        choices_write_opening(out, encoder, NULL);
    } else {
        buffer_append(out, encoder->opening.data, encoder->opening.length);
    }
    if (event->kind != EVENT_USAGE) {
        openai_open_choice(out, event);
        if (choice != NULL && !encoder->dialect->prompt_details_once) {
            encoder_write_prompt_details(out, NULL, encoder, event->choice);
        }
        write_members(out, encoder, event);
        openai_close_choice(out, encoder, choice, event);
    }
    openai_write_closing(out, event->usage);
    encoder_end_event(encoder);
    if (event->kind == EVENT_FINISH) {
        choices_forget(encoder, event->choice);
    }
    if (choice != NULL) {
        choices_count_memory(encoder, choice);
    }
}
