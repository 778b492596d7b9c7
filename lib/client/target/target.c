/* A target's life, and the bodies of its requests. */
#include "lib/client/target/target.h"

bool target_copy_for(struct target *copy, const struct target *target, const char *url,
                     struct error *error)
{
    *copy = (struct target){
        .dialect = target->dialect,
        .model = text_copy(target->model),
        .api_key = text_copy(target->api_key),
        .extra_body = cJSON_Duplicate(target->extra_body, true),
        .first_token_timeout_ns = target->first_token_timeout_ns,
        .stall_timeout_ns = target->stall_timeout_ns,
        .http2 = target->http2,
        .proxy = text_copy(target->proxy),
        .cacert = text_copy(target->cacert),
    };
    for (size_t i = 0; i < target->headers.count; i++) {
        text_list_add(&copy->headers, "%s", target->headers.items[i]);
    }
    if (!target_set_url(copy, url, error)) {
        target_free(copy);
        return false;
    }
    return true;
}

void target_free(struct target *target)
{
    free(target->url);
    free(target->root);
    free(target->base);
    free(target->query);
    free(target->login);
    free(target->model);
    free(target->api_key);
    text_list_free(&target->headers);
    cJSON_Delete(target->extra_body);
    free(target->proxy);
    free(target->cacert);
    free(target->server);
    *target = (struct target){0};
}

/* JSON Merge Patch, RFC 7396. */
static void merge(cJSON *body, const cJSON *patch)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, patch) {
        cJSON *old = cJSON_GetObjectItemCaseSensitive(body, member->string);
        if (cJSON_IsNull(member)) {
            cJSON_DeleteItemFromObjectCaseSensitive(body, member->string);
        } else if (cJSON_IsObject(member) && cJSON_IsObject(old)) {
            merge(old, member);
        } else {
            json_set(body, member->string, cJSON_Duplicate(member, true));
        }
    }
}

void target_apply_extra_body(const struct target *target, cJSON *body)
{
    merge(body, target->extra_body);
}

cJSON *target_request_body(const struct target *target, const struct dialect *dialect,
                           const struct prompt *prompt)
{
    struct prompt fitted = *prompt;
    fitted.max_tokens = profile_cap(&target->profile, prompt->max_tokens);
    cJSON *body = dialect->encode(target->model != NULL ? target->model : "", &fitted);
    profile_apply(&target->profile, body);
    target_apply_extra_body(target, body);
    return body;
}
