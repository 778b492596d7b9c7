/* Typed fields. */
#include "server/request/reader.h"

bool reader_reserve(struct reader *reader, size_t bytes)
{
    return quota_take(reader->quota, bytes) ||
           error_set(&reader->problem->error, "it needs more memory than is allowed");
}

cJSON *read_json(struct reader *reader, const char *bytes, size_t length)
{
    /* Its strings may be copied once more, as a prompt is. */
    return reader_reserve(reader, json_parse_cost(bytes, length) + length)
               ? json_parse(bytes, length, &reader->problem->error)
               : NULL;
}

bool read_object(struct reader *reader, const char *key, const cJSON **object)
{
    *object = json_get(reader->body, key);
    return *object == NULL || cJSON_IsObject(*object) ||
           refuse_field(reader, key, "must be an object");
}

bool read_bool(struct reader *reader, const cJSON *object, const char *key, bool *value)
{
    const cJSON *item = json_get(object, key);
    if (item != NULL && !cJSON_IsBool(item)) {
        return refuse_field(reader, key, "must be true or false");
    }
    *value = json_get_bool(object, key, *value);
    return true;
}

bool read_integer(struct reader *reader, const char *key, int32_t least, int32_t most,
                  int32_t *value)
{
    const cJSON *item = json_get(reader->body, key);
    int64_t number = 0;
    if (item == NULL) {
        return true;
    }
    if (!json_integer(item, &number) || number < least || number > most) {
        return refuse_field(reader, key, "must be a whole number from %d to %d", least, most);
    }
    *value = (int32_t)number;
    return true;
}

bool read_number(struct reader *reader, const char *key, double least, double most, float *value)
{
    const cJSON *item = json_get(reader->body, key);
    if (item == NULL) {
        return true;
    }
    if (!cJSON_IsNumber(item) || item->valuedouble < least || item->valuedouble > most) {
        return refuse_field(reader, key, "must be a number from %g to %g", least, most);
    }
    *value = (float)item->valuedouble;
    return true;
}

bool read_tokens(struct reader *reader, const char *key, const cJSON *array,
                 struct token_list *tokens)
{
    int32_t size = reader->model->card->vocabulary_size;
    if (!cJSON_IsArray(array)) {
        return refuse_field(reader, key, "must be a list of token ids");
    }
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, array) {
        int64_t token = 0;
        if (!json_integer(item, &token) || token < 0 || token >= size) {
            return refuse_field(reader, key, "token ids are whole numbers from 0 to %d", size - 1);
        }
        *ARRAY_ADD(tokens) = (int32_t)token;
    }
    return true;
}
