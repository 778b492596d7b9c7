/* The options that say how to generate. */
#include "lib/base/random.h"
#include "lib/base/units.h"
#include "server/request/reader.h"

#define MAX_TEMPERATURE 2.0
/* Dividing logits by less than this could overflow, and picks the likeliest token anyway. */
#define GREEDY_TEMPERATURE 1e-5F
#define MAX_PENALTY 2.0
#define MIN_REPETITION_PENALTY 0.01
#define MAX_REPETITION_PENALTY 100.0
#define MAX_BIAS 100.0

static bool read_seed(struct reader *reader, uint64_t *seed)
{
    const cJSON *item = json_get(reader->body, "seed");
    int64_t number = 0;
    if (item == NULL) {
        *seed = random_entropy();
        return true;
    }
    if (!json_integer(item, &number)) {
        return refuse_field(reader, "seed", "must be a whole number that fits 64 signed bits");
    }
    *seed = (uint64_t)number;
    return true;
}

static bool read_sampling(struct reader *reader, struct generation_request *generation)
{
    struct sampling *sampling = &generation->sampling;
    *sampling = reader->model->card->default_sampling;
    bool valid = read_number(reader, "temperature", 0, MAX_TEMPERATURE, &sampling->temperature) &&
                 read_integer(reader, "top_k", -1, INT32_MAX, &sampling->top_k) &&
                 read_number(reader, "top_p", 0, 1, &sampling->top_p) &&
                 read_number(reader, "min_p", 0, 1, &sampling->min_p) &&
                 read_number(reader, "repetition_penalty", MIN_REPETITION_PENALTY,
                             MAX_REPETITION_PENALTY, &sampling->repetition_penalty) &&
                 read_number(reader, "presence_penalty", -MAX_PENALTY, MAX_PENALTY,
                             &generation->presence_penalty) &&
                 read_number(reader, "frequency_penalty", -MAX_PENALTY, MAX_PENALTY,
                             &generation->frequency_penalty) &&
                 read_seed(reader, &sampling->seed);
    if (sampling->top_k < 0 || sampling->top_k >= reader->model->card->vocabulary_size) {
        sampling->top_k = 0;
    }
    if (sampling->temperature < GREEDY_TEMPERATURE || sampling->top_p == 0) {
        sampling->temperature = 0;
        sampling->top_p = 1;
    }
    return valid;
}

static bool read_lengths(struct reader *reader, struct generation_request *generation)
{
    const char *const keys[] = {"max_tokens", "max_completion_tokens", reader->cap_key};
    int32_t cap = INT32_MAX;
    for (size_t i = 0; i < COUNT_OF(keys) && keys[i] != NULL; i++) {
        int32_t given = INT32_MAX;
        if (!read_integer(reader, keys[i], reader->request->echo ? 0 : 1, INT32_MAX, &given)) {
            return false;
        }
        cap = MIN(cap, given);
    }
    /* The engine cannot give no token, so one is made and left out. */
    reader->request->echo_only = cap == 0;
    generation->max_tokens = MIN(MAX(cap, 1), reader->model->max_context);
    return read_integer(reader, "min_tokens", 0, cap, &generation->min_tokens) &&
           read_bool(reader, reader->body, "ignore_eos", &generation->ignore_stop_tokens);
}

static bool is_short_list(struct reader *reader, const char *key, const cJSON *list)
{
    return cJSON_GetArraySize(list) <= MAX_LIST_ENTRIES ||
           refuse_field(reader, key, "may have at most %d entries", MAX_LIST_ENTRIES);
}

/* ignore_eos sets aside the model's stop tokens, but not those of the request. */
static bool read_stop_tokens(struct reader *reader, struct generation_request *generation)
{
    struct token_list *tokens = &reader->request->stop_tokens;
    const struct token_list *own = &reader->model->card->stop_tokens;
    const cJSON *given = json_get(reader->body, "stop_token_ids");
    if (given != NULL && !(is_short_list(reader, "stop_token_ids", given) &&
                           read_tokens(reader, "stop_token_ids", given, tokens))) {
        return false;
    }
    if (generation->ignore_stop_tokens && tokens->count > 0) {
        generation->ignore_stop_tokens = false;
    } else {
        for (size_t i = 0; i < own->count; i++) {
            *ARRAY_ADD(tokens) = own->items[i];
        }
    }
    generation->stop_tokens = tokens->items;
    generation->stop_token_count = (int32_t)tokens->count;
    return true;
}

static bool read_stop_strings(struct reader *reader)
{
    const cJSON *stop = json_get(reader->body, reader->stop_key);
    bool is_list = cJSON_IsArray(stop);
    if (is_list && !is_short_list(reader, reader->stop_key, stop)) {
        return false;
    }
    ARRAY_OF(struct buffer) strings = {0};
    size_t total = 0;
    bool valid = true;
    for (const cJSON *item = is_list ? stop->child : stop; valid && item != NULL;
         item = is_list ? item->next : NULL) {
        valid = cJSON_IsString(item) && item->valuestring[0] != '\0';
        if (valid) {
            struct buffer string = {0};
            json_append_bytes(&string, item->valuestring);
            total += string.length;
            *ARRAY_ADD(&strings) = string;
        }
    }
    valid = valid && total <= MAX_STOP_BYTES;
    if (valid && strings.count > 0) {
        reader->request->stops = stop_set_create(strings.items, strings.count);
        reader->request->answer.stops = reader->request->stops;
        reader->request->answer.min_tokens = reader->request->generation.min_tokens;
    }
    for (size_t i = 0; i < strings.count; i++) {
        buffer_free(&strings.items[i]);
    }
    free(strings.items);
    return valid || refuse_field(reader, reader->stop_key,
                                 "must be a string or a list of strings, none of them empty, of at "
                                 "most %d bytes in all",
                                 MAX_STOP_BYTES);
}

static bool read_bias(struct reader *reader, const cJSON *entry)
{
    struct request *request = reader->request;
    int32_t last = reader->model->card->vocabulary_size - 1;
    int64_t token = 0;
    if (!units_parse_integer(entry->string, 0, last, &token, &reader->problem->error)) {
        return refuse_field(reader, "logit_bias", "its keys are token ids from 0 to %d", last);
    }
    if (!cJSON_IsNumber(entry) || entry->valuedouble < -MAX_BIAS || entry->valuedouble > MAX_BIAS) {
        return refuse_field(reader, "logit_bias", "its values are numbers from %g to %g", -MAX_BIAS,
                            MAX_BIAS);
    }
    for (size_t i = 0; i < request->biases.count; i++) {
        if (request->biases.items[i].token == token) {
            return refuse_field(reader, "logit_bias", "token %d is there twice", (int)token);
        }
    }
    *ARRAY_ADD(&request->biases) = (struct token_bias){(int32_t)token, (float)entry->valuedouble};
    return true;
}

static bool read_biases(struct reader *reader, struct generation_request *generation)
{
    const cJSON *biases = json_get(reader->body, "logit_bias");
    if (biases != NULL && !cJSON_IsObject(biases)) {
        return refuse_field(reader, "logit_bias", "must be an object, such as {\"42\": -100}");
    }
    if (!is_short_list(reader, "logit_bias", biases)) {
        return false;
    }
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, biases) {
        if (!read_bias(reader, entry)) {
            return false;
        }
    }
    generation->biases = reader->request->biases.items;
    generation->bias_count = (int32_t)reader->request->biases.count;
    return true;
}

static bool read_streaming(struct reader *reader)
{
    struct request *request = reader->request;
    const cJSON *options = NULL;
    return read_object(reader, "stream_options", &options) &&
           read_bool(reader, reader->body, "stream", &request->streams) &&
           read_bool(reader, options, "include_usage", &request->include_usage) &&
           read_bool(reader, options, "continuous_usage_stats", &request->continuous_usage);
}

bool read_generation(struct reader *reader)
{
    struct request *request = reader->request;
    struct generation_request *generation = &request->generation;
    return read_integer(reader, "n", 1, MAX_CHOICES_PER_PROMPT, &request->choices_per_prompt) &&
           read_streaming(reader) && read_sampling(reader, generation) &&
           read_lengths(reader, generation) && read_stop_tokens(reader, generation) &&
           read_stop_strings(reader) && read_biases(reader, generation) &&
           read_bool(reader, reader->body, "include_stop_str_in_output", &request->include_stop);
}

bool read_token_details(struct reader *reader)
{
    struct request *request = reader->request;
    request->prompt_logprobs = json_get(reader->body, "prompt_logprobs") != NULL;
    if (request->prompt_logprobs && request->streams) {
        return refuse_field(reader, "prompt_logprobs", "a stream has no place for them");
    }
    if (!read_integer(reader, "prompt_logprobs", 0, MAX_TOP_LOGPROBS, &request->prompt_top)) {
        return false;
    }
    request->generation.scores = request->prompt_logprobs;
    request->generation.scored_top = request->prompt_top;
    return read_bool(reader, reader->body, "return_token_ids", &request->returns_token_ids);
}

bool read_single_generation(struct reader *reader)
{
    static const struct unsupported options[] = {
        {"echo", "false"}, {"logprobs", "false"}, {"n", "1"}, {"top_logprobs", "0"}, {NULL},
    };
    bool valid =
        refuse_options(reader, options) && refuse_openai_extras(reader) && read_generation(reader);
    reader->request->include_usage = reader->request->continuous_usage = true;
    return valid;
}
