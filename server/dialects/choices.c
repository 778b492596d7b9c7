/* Gathers a plain reply that is a list of choices. Each is written when it finishes, and the parts
 * are joined without a copy, so that no one event holds up the loop. */
#include "server/dialects/dialect.h"

struct choice_output *choices_at(struct encoder *encoder, int32_t choice)
{
    while (encoder->choices.count <= (size_t)choice) {
        *ARRAY_ADD(&encoder->choices) = (struct choice_output){0};
    }
    return &encoder->choices.items[choice];
}

void choices_count_memory(struct encoder *encoder, struct choice_output *choice)
{
    size_t size = choice->json.length + choice->text.length + choice->reasoning.length;
    for (size_t i = 0; i < COUNT_OF(choice->logprobs); i++) {
        size += choice->logprobs[i].length;
    }
    size += choice->token_ids.length + choice->prompt_logprobs.length;
    encoder->choice_memory += size - choice->memory;
    choice->memory = size;
}

struct choice_output *choices_add_logprobs(struct encoder *encoder, const struct reply_event *event)
{
    struct choice_output *choice = choices_at(encoder, event->choice);
    int32_t stride = 1 + encoder->request->generation.sampling.top_logprobs;
    for (int32_t at = 0; at < event->logprob_count; at += stride) {
        encoder->dialect->logprobs->add_token(encoder, choice, &event->logprobs[at]);
    }
    return choice;
}

void choices_forget(struct encoder *encoder, int32_t choice)
{
    if ((size_t)choice >= encoder->choices.count) {
        return;
    }
    struct choice_output *output = &encoder->choices.items[choice];
    for (size_t i = 0; i < output->tool_calls.count; i++) {
        buffer_free(&output->tool_calls.items[i].name);
        buffer_free(&output->tool_calls.items[i].arguments);
    }
    for (size_t i = 0; i < COUNT_OF(output->logprobs); i++) {
        buffer_free(&output->logprobs[i]);
    }
    buffer_free(&output->token_ids);
    buffer_free(&output->prompt_logprobs);
    free(output->tool_calls.items);
    buffer_free(&output->text);
    buffer_free(&output->reasoning);
    *output = (struct choice_output){
        .json = output->json, .memory = output->memory, .has_told_prompt = true};
}

void choices_write_opening(struct buffer *out, struct encoder *encoder, struct http_body *body)
{
    buffer_append_char(out, '{');
    if (encoder->dialect->prompt_details_once) {
        choices_at(encoder, 0);
        encoder_write_prompt_details(out, body, encoder, 0);
    }
    buffer_append(out, encoder->opening.data + 1, encoder->opening.length - 1);
}

static void join_finished(struct encoder *encoder)
{
    while (encoder->joined_count < encoder->choices.count &&
           encoder->choices.items[encoder->joined_count].json.length > 0) {
        struct choice_output *choice = &encoder->choices.items[encoder->joined_count];
        struct buffer before = {0};
        buffer_append_text(&before, encoder->joined_count++ > 0 ? "," : "");
        http_body_take(&encoder->body, &before);
        http_body_join(&encoder->body, &choice->json);
        choices_count_memory(encoder, choice);
    }
}

static void append(struct buffer *buffer, struct slice slice)
{
    buffer_append(buffer, slice.bytes, slice.length);
}

void choices_gather(struct encoder *encoder, const struct reply_event *event)
{
    struct buffer json = {0};
    if (event->kind == EVENT_DONE) {
        encoder->dialect->write_closing(&json, event->usage);
        http_body_take(&encoder->body, &json);
        return;
    }
    struct choice_output *choice = choices_at(encoder, event->choice);
    if (event->logprob_count > 0) {
        choices_add_logprobs(encoder, event);
    }
    switch (event->kind) {
    case EVENT_TEXT:
        append(&choice->text, event->text);
        break;
    case EVENT_REASONING:
        append(&choice->reasoning, event->text);
        break;
    case EVENT_TOOL_CALL:
        *ARRAY_ADD(&choice->tool_calls) = (struct gathered_call){0};
        append(&choice->tool_calls.items[event->call].name, event->name);
        append(&choice->tool_calls.items[event->call].arguments, event->text);
        break;
    case EVENT_TOOL_ARGUMENTS:
        append(&choice->tool_calls.items[event->call].arguments, event->text);
        break;
    case EVENT_FINISH:
        if (event->choice == 0) {
            choices_write_opening(&json, encoder, &encoder->body);
            http_body_take(&encoder->body, &json);
        }
        encoder->dialect->write_choice(&json, encoder, choice, event);
        http_body_take(&choice->json, &json);
        choices_forget(encoder, event->choice);
        join_finished(encoder);
        break;
    default:
        break;
    }
    choices_count_memory(encoder, choice);
}
