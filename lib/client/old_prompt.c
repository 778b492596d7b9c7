#include "lib/client/old_prompt.h"

cJSON *old_prompt_encode(const struct dialect *dialect, char *model, const struct prompt *prompt)
{
    struct request request = {.stream = prompt->stream,
                              .text = prompt->text,
                              .max_tokens = prompt->max_tokens,
                              .ignore_eos = prompt->ignore_eos};
    struct encoded_request encoded = {0};
    request_encode(&request, &(struct target){.dialect = dialect, .model = model}, &encoded,
                   &(struct error){0});
    cJSON *body = dialect_json(encoded.body.data);
    encoded_request_free(&encoded);
    return body;
}

void target_apply_extra_body(const struct target *target, cJSON *body)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, target->extra_body) {
        cJSON_DeleteItemFromObjectCaseSensitive(body, member->string);
        if (!cJSON_IsNull(member)) {
            json_set(body, member->string, cJSON_Duplicate(member, true));
        }
    }
}
