/* What reading a body has in common at every endpoint. */
#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "server/request/reader.h"

bool served_model_is(const struct served_model *model, const char *name, struct problem *problem)
{
    if (text_equal(name, model->name)) {
        return true;
    }
    *problem = (struct problem){HTTP_STATUS_NOT_FOUND, "model_not_found", "model"};
    return error_set(&problem->error, "the model '%.200s' does not exist; this server has '%s'",
                     name, model->name);
}

static bool read_model(struct reader *reader)
{
    const cJSON *name = json_get(reader->body, "model");
    if (name != NULL && !cJSON_IsString(name)) {
        return refuse_field(reader, "model", "must be a string");
    }
    return name == NULL || served_model_is(reader->model, name->valuestring, reader->problem);
}

static void count_distinct_tokens(struct request *request, int32_t vocabulary_size)
{
    bool *seen = MEMORY_NEW(bool, (size_t)vocabulary_size);
    for (size_t i = 0; i < request->prompts.count; i++) {
        struct prompt *prompt = &request->prompts.items[i];
        for (size_t at = 0; at < prompt->tokens.count; at++) {
            prompt->distinct_tokens += !seen[prompt->tokens.items[at]];
            seen[prompt->tokens.items[at]] = true;
        }
        for (size_t at = 0; at < prompt->tokens.count; at++) {
            seen[prompt->tokens.items[at]] = false;
        }
    }
    free(seen);
}

bool request_read(request_reader read, const struct served_model *model, const struct buffer *body,
                  struct quota *quota, struct request *request, struct problem *problem)
{
    *problem = (struct problem){HTTP_STATUS_BAD_REQUEST};
    request->choices_per_prompt = 1;
    request->answer.tokenizer = model->card->tokenizer;
    size_t start = utf8_bom_length(buffer_text(body), body->length);
    size_t held = quota->held;
    struct reader reader = {
        model, NULL, request, problem, quota, .messages_key = "messages", .stop_key = "stop"};
    cJSON *json = reader.body = read_json(&reader, buffer_text(body) + start, body->length - start);
    if (json == NULL) {
        return error_wrap(&problem->error, "the body");
    }
    reader.body_cost = quota->held - held;
    bool valid = cJSON_IsObject(json)
                     ? read_model(&reader) && refuse_unsupported(&reader) && read(&reader)
                     : error_set(&problem->error, "the body must be a JSON object");
    cJSON_Delete(json);
    if (valid && request->prompts.count > 0 &&
        request->generation.sampling.repetition_penalty != 1) {
        count_distinct_tokens(request, model->card->vocabulary_size);
    }
    return valid;
}

size_t request_size(const struct request *request)
{
    size_t size = request->reply.length + request->repeated.length +
                  request->stop_tokens.count * sizeof(int32_t) +
                  request->biases.count * sizeof(struct token_bias) + stop_set_size(request->stops);
    for (size_t i = 0; i < request->prompts.count; i++) {
        const struct prompt *prompt = &request->prompts.items[i];
        size += sizeof *prompt + prompt->tokens.count * sizeof(int32_t) + prompt->echo.length;
    }
    return size;
}

void request_free(struct request *request)
{
    for (size_t i = 0; i < request->prompts.count; i++) {
        free(request->prompts.items[i].tokens.items);
        buffer_free(&request->prompts.items[i].echo);
    }
    if (request->stops != NULL) {
        stop_set_destroy(request->stops);
    }
    held_grammar_release(request->grammar);
    free(request->prompts.items);
    free(request->stop_tokens.items);
    free(request->biases.items);
    buffer_free(&request->repeated);
    buffer_free(&request->reply);
}
