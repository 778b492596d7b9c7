/* What chat and completions tell of tokens that have no event: their ids, and a prompt's scores. */
#include "server/dialects/openai.h"

static void add_id(struct buffer *list, int32_t token, bool is_first)
{
    buffer_append_text(list, is_first ? "" : ",");
    write_count(list, (uint64_t)token);
}

void encoder_add_token_id(struct encoder *encoder, int32_t choice, int32_t token)
{
    struct choice_output *output = choices_at(encoder, choice);
    add_id(&output->token_ids, token, output->token_ids.length == 0);
    choices_count_memory(encoder, output);
}

void encoder_add_prompt_token(struct encoder *encoder, int32_t choice, const struct prompt *prompt,
                              size_t position, const struct generation_progress *progress)
{
    const struct request *request = encoder->request;
    struct choice_output *output = choices_at(encoder, choice);
    size_t stride = 1 + (size_t)request->generation.scored_top;
    const struct token_logprob *entries =
        position > 0 ? &progress->scores[(position - 1) * stride] : NULL;
    if (request->echo && request->generation.sampling.logprobs) {
        text_logprobs_add_echoed(encoder, output, prompt, entries);
    }
    if (request->prompt_logprobs) {
        buffer_append_text(&output->prompt_logprobs, entries != NULL ? "," : "null");
    }
    if (request->prompt_logprobs && entries != NULL) {
        write_ranked_logprobs(&output->prompt_logprobs, encoder, entries,
                              progress->ranks[position - 1]);
    }
    choices_count_memory(encoder, output);
}

void encoder_write_prompt_details(struct buffer *out, struct http_body *body,
                                  const struct encoder *encoder, int32_t choice)
{
    const struct request *request = encoder->request;
    struct choice_output *output = &encoder->choices.items[choice];
    if (output->has_told_prompt) {
        return;
    }
    output->has_told_prompt = true;
    if (request->returns_token_ids) {
        const struct token_list *tokens =
            &request->prompts.items[choice / request->choices_per_prompt].tokens;
        buffer_append_text(out, "\"prompt_token_ids\":[");
        for (size_t i = 0; i < tokens->count; i++) {
            add_id(out, tokens->items[i], i == 0);
        }
        buffer_append_text(out, "],");
    }
    if (request->prompt_logprobs) {
        buffer_append_text(out, "\"prompt_logprobs\":[");
        http_body_take(body, out);
        http_body_take(body, &output->prompt_logprobs);
        buffer_append_text(out, "],");
    }
}
