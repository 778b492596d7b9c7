/* A target's life. */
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
    for (size_t i = 0; i < target->models.count; i++) {
        free(target->models.items[i].name);
    }
    free(target->models.items);
    *target = (struct target){0};
}
