#include "server/api/openai.h"

#include "lib/base/clock.h"

#include <inttypes.h>

static const char *error_type(int status)
{
    if (status == HTTP_STATUS_TOO_MANY) {
        return "rate_limit_error";
    }
    return status >= HTTP_STATUS_INTERNAL_ERROR ? "server_error" : "invalid_request_error";
}

void openai_write_error(struct buffer *out, const struct problem *problem)
{
    buffer_append_text(out, "{\"error\":{\"message\":");
    write_text(out, problem->error.message);
    buffer_printf(out, ",\"type\":\"%s\",\"param\":", error_type(problem->status));
    write_text(out, problem->field);
    buffer_append_text(out, ",\"code\":");
    write_text(out, problem->code);
    buffer_append_text(out, "}}");
}

void openai_write_opening(struct buffer *out, const struct reply *reply, const char *id_prefix,
                          const char *object)
{
    buffer_printf(out, "{\"id\":\"%s-%016" PRIx64 "\",\"object\":\"%s\",\"created\":%" PRId64,
                  id_prefix, reply->id, object, clock_wall_ns() / NS_PER_S);
    buffer_append_text(out, ",\"model\":");
    write_text(out, reply->model->name);
    if (reply->model->simulated) {
        buffer_append_text(out, ",\"system_fingerprint\":\"simulated\"");
    }
    buffer_append_text(out, ",\"choices\":[");
}

void openai_write_closing(struct buffer *out, const struct reply *reply)
{
    const struct usage *usage = &reply->usage;
    buffer_printf(out,
                  "],\"usage\":{\"prompt_tokens\":%" PRId64 ",\"completion_tokens\":%" PRId64
                  ",\"total_tokens\":%" PRId64
                  ",\"prompt_tokens_details\":{\"cached_tokens\":%" PRId64 "}}}",
                  usage->prompt_tokens, usage->completion_tokens,
                  usage->prompt_tokens + usage->completion_tokens, usage->cached_tokens);
}

void openai_close_chunk(struct buffer *out, const struct reply *reply)
{
    if (reply->request->include_usage && reply->request->continuous_usage) {
        openai_write_closing(out, reply);
    } else {
        buffer_append(out, "]}", 2);
    }
}

void openai_close_choice(struct buffer *out, const struct reply *reply, struct choice *choice,
                         const char *const *logprob_lists)
{
    const struct request *request = reply->request;
    if (request->generation.sampling.logprobs &&
        (choice->logprobs[0].length > 0 || !request->streams)) {
        buffer_append_text(out, ",\"logprobs\":");
        for (size_t i = 0; logprob_lists[i] != NULL; i++) {
            buffer_printf(out, "%c\"%s\":[", i == 0 ? '{' : ',', logprob_lists[i]);
            if (request->streams) {
                buffer_append(out, buffer_text(&choice->logprobs[i]), choice->logprobs[i].length);
            } else {
                http_body_take(choice->written, out);
                http_body_take(choice->written, &choice->logprobs[i]);
            }
            buffer_append_char(out, ']');
            buffer_truncate(&choice->logprobs[i], 0);
        }
        buffer_append_char(out, '}');
    } else {
        buffer_append_text(out, ",\"logprobs\":null");
    }
    buffer_append_text(out, ",\"finish_reason\":");
    write_text(out, choice->finish_reason);
    buffer_append_char(out, '}');
}
