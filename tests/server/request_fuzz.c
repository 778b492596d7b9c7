/* Reads any bytes as a request. The first picks the endpoint. What is accepted must be what the
 * engine takes on trust, and what is refused must give an error that is valid JSON. */
#include "server/dialects/dialect.h"

#include <assert.h>

enum {
    VOCABULARY_SIZE = 1024,
    MAX_CONTEXT = 512,
    EMBEDDING_SIZE = 8,
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void check_json(const struct buffer *text)
{
    struct error error;
    cJSON *json = json_parse(buffer_text(text), text->length, &error);
    assert(json != NULL);
    cJSON_Delete(json);
}

static void check_tokens(const int32_t *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert(tokens[i] >= 0 && tokens[i] < VOCABULARY_SIZE);
    }
}

static void check_request(const struct request *request)
{
    const struct generation_request *generation = &request->generation;
    if (request->prompts.count == 0) {
        check_json(&request->reply);
        return;
    }
    assert(request->prompts.count * (size_t)request->choices_per_prompt <= MAX_REQUEST_SEQUENCES);
    struct buffer reply = {0};
    buffer_printf(&reply, "{\"id\":0%s}", buffer_text(&request->repeated));
    check_json(&reply);
    buffer_free(&reply);
    assert(generation->max_tokens >= 1);
    assert(generation->sampling.top_logprobs <= MAX_TOP_LOGPROBS);
    assert(generation->sampling.top_p > 0 && generation->sampling.top_k >= 0);
    check_tokens(generation->stop_tokens, (size_t)generation->stop_token_count);
    for (int32_t i = 0; i < generation->bias_count; i++) {
        check_tokens(&generation->biases[i].token, 1);
    }
    for (size_t i = 0; i < request->prompts.count; i++) {
        const struct token_list *tokens = &request->prompts.items[i].tokens;
        assert(tokens->count > 0 && tokens->count < MAX_CONTEXT);
        check_tokens(tokens->items, tokens->count);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct endpoint *const endpoints[] = {
        &chat_endpoint,          &completions_endpoint,  &embeddings_endpoint, &triton_endpoint,
        &triton_stream_endpoint, &tokenize_endpoint,     &detokenize_endpoint, &responses_endpoint,
        &messages_endpoint,      &count_tokens_endpoint,
    };
    static struct served_model model = {"m", NULL, true, MAX_CONTEXT, EMBEDDING_SIZE};
    if (model.card == NULL) {
        model.card = model_card_create_synthetic(VOCABULARY_SIZE, MAX_CONTEXT);
        model.grammars = grammars_create(model.card);
    }
    if (length == 0) {
        return 0;
    }
    const struct endpoint *endpoint = endpoints[bytes[0] % COUNT_OF(endpoints)];
    struct buffer body = {0};
    struct request request = {0};
    struct problem problem;
    buffer_append(&body, bytes + 1, length - 1);
    /* Small enough for some inputs to be refused halfway, or else enough for a grammar. */
    size_t share = bytes[0] <= INT8_MAX ? 128 * KIB : 64 * MIB;
    struct quota_pool pool = {.limit = 2 * share, .holder_limit = share};
    struct quota quota;
    quota_init(&quota, &pool);
    if (request_read(endpoint->read, &model, &body, &quota, &request, &problem)) {
        check_request(&request);
    } else {
        assert(problem.status == HTTP_STATUS_BAD_REQUEST ||
               problem.status == HTTP_STATUS_NOT_FOUND);
        buffer_truncate(&body, 0);
        endpoint->dialect->write_error(&body, &problem);
        check_json(&body);
    }
    request_free(&request);
    assert(pool.used == quota.held && quota.held <= pool.holder_limit);
    buffer_free(&body);
    return 0;
}
