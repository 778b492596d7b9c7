#include "cli/load_settings.h"

#include "lib/base/clock.h"
#include "lib/client/target/target_redact.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

/* The same for any order of members, and any spelling of a number. Results keep it, so it must
 * never change. */
static uint64_t digest(const cJSON *item)
{
    struct buffer text = {0};
    int64_t whole = 0;
    if (json_integer(item, &whole)) {
        buffer_printf(&text, "%" PRId64, whole);
    } else if (cJSON_IsNumber(item)) {
        buffer_printf(&text, "%.17g", item->valuedouble);
    } else if (item->child == NULL) {
        json_write(&text, item);
    }
    uint64_t hash = XXH3_64bits(buffer_text(&text), text.length);
    buffer_free(&text);
    for (const cJSON *part = item->child; part != NULL; part = part->next) {
        if (part->string != NULL) {
            hash += XXH3_64bits_withSeed(part->string, strlen(part->string), digest(part));
        } else {
            hash = XXH3_64bits_withSeed("", 0, hash) ^ digest(part);
        }
    }
    return hash;
}

/* It may hold anything, so it goes by a digest, taken without its credentials: they change no load.
 * With none there is no member, as in the results of the first release. */
static void describe_extra_body(const struct target *target, cJSON *workload)
{
    cJSON *extra = target_shown_extra_body(target);
    if (extra != NULL && extra->child != NULL) {
        char *text = text_format("digest %016" PRIx64, digest(extra));
        json_set(workload, "extra_body", cJSON_CreateString(text));
        free(text);
    }
    cJSON_Delete(extra);
}

/* What a comparison may be about, and so is no part of the workload. */
static void describe_route(const struct load_options *chosen, cJSON *settings)
{
    const struct target *target = &chosen->load.targets[0];
    json_set(settings, "http", cJSON_CreateString(target->http2 ? "HTTP/2" : "HTTP/1.1"));
    json_set(settings, "proxied", cJSON_CreateBool(target->proxy != NULL));
    cJSON *headers = cJSON_AddArrayToObject(settings, "header_names");
    for (size_t i = 0; i < target->headers.count; i++) {
        const char *header = target->headers.items[i];
        cJSON_AddItemToArray(headers, json_create_bytes(header, strcspn(header, ":")));
    }
    cJSON *members = cJSON_AddArrayToObject(settings, "extra_body_names");
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, target->extra_body) {
        cJSON_AddItemToArray(members, cJSON_CreateString(member->string));
    }
    if (chosen->settings.session_header != NULL) {
        json_set(settings, "session_header", cJSON_CreateString(chosen->settings.session_header));
    }
    if (chosen->load.ride_through_ns > 0) {
        json_set(settings, "ride_through_s",
                 cJSON_CreateNumber(clock_to_seconds(chosen->load.ride_through_ns)));
    }
    if (chosen->tokenizer_name != NULL) {
        json_set(settings, "tokenizer", cJSON_CreateString(chosen->tokenizer_name));
    }
}

static void add_name(cJSON *list, const char *name)
{
    char *shown = load_shown_name(name);
    cJSON_AddItemToArray(list, cJSON_CreateString(shown));
    free(shown);
}

void load_settings_describe(const struct load_options *chosen, cJSON *settings)
{
    const struct load *load = &chosen->load;
    cJSON *workload = cJSON_CreateObject();
    workload_describe(chosen->workload, workload);
    json_set(workload, "arrival", cJSON_CreateString(load->arrival->name));
    if (load->arrival->uses_burstiness) {
        json_set(workload, "burstiness", cJSON_CreateNumber(load->burstiness));
    }
    if (load->think_ns > 0) {
        json_set(workload, "think_time_s", cJSON_CreateNumber(clock_to_seconds(load->think_ns)));
    }
    if (load->think.min < load->think.max) {
        char *spread = spread_describe(&load->think, NS_PER_S);
        json_set(workload, "think_time_spread_s", cJSON_CreateString(spread));
        free(spread);
    }
    if (load->cancel_share > 0) {
        json_set(workload, "cancel", cJSON_CreateNumber(load->cancel_share));
    }
    describe_extra_body(&load->targets[0], workload);
    json_set(settings, "workload", workload);
    describe_route(chosen, settings);
    json_set(settings, "seed", json_create_integer(chosen->seed));
    if (load->target_count > 1) {
        cJSON *urls = cJSON_AddArrayToObject(settings, "urls");
        for (size_t i = 0; i < load->target_count; i++) {
            add_name(urls, load->targets[i].url);
        }
    }
    const struct text_list *models = workload_models(chosen->workload);
    cJSON *names = models->count > 1 ? cJSON_AddArrayToObject(settings, "models") : NULL;
    for (size_t i = 0; names != NULL && i < models->count; i++) {
        add_name(names, models->items[i]);
    }
}
