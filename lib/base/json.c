/* Reading and building trees. */
#include "lib/base/json.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

const cJSON *json_get(const cJSON *object, const char *key)
{
    /* Every event of a load test is searched a dozen times, mostly past other keys. So types are
     * tested here, and not by calls into the library. */
    bool is_object = object != NULL && (object->type & cJSON_Object) != 0;
    const cJSON *member = is_object && key != NULL ? object->child : NULL;
    while (member != NULL && (member->string[0] != key[0] || strcmp(member->string, key) != 0)) {
        member = member->next;
    }
    return member != NULL && (member->type & cJSON_NULL) != 0 ? NULL : member;
}

const char *json_get_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(json_get(object, key));
}

double json_get_number(const cJSON *object, const char *key, double fallback)
{
    const cJSON *member = json_get(object, key);
    return member != NULL && cJSON_IsNumber(member) ? member->valuedouble : fallback;
}

int64_t json_get_integer(const cJSON *object, const char *key, int64_t fallback)
{
    int64_t value = 0;
    return json_integer(json_get(object, key), &value) ? value : fallback;
}

bool json_get_bool(const cJSON *object, const char *key, bool fallback)
{
    const cJSON *member = json_get(object, key);
    return cJSON_IsBool(member) ? cJSON_IsTrue(member) : fallback;
}

bool json_integer(const cJSON *item, int64_t *value)
{
    if (item == NULL || !cJSON_IsNumber(item)) {
        return false;
    }
    if (item->valuestring != NULL && strpbrk(item->valuestring, ".eE") == NULL) {
        errno = 0;
        *value = strtoll(item->valuestring, NULL, 10);
        return errno == 0;
    }
    if (item->valuedouble != floor(item->valuedouble) || fabs(item->valuedouble) >= 0x1p63) {
        return false;
    }
    *value = (int64_t)item->valuedouble;
    return true;
}

void json_append_bytes(struct buffer *out, const char *string)
{
    for (const char *nul = strstr(string, "\xC0\x80"); nul != NULL;
         nul = strstr(string, "\xC0\x80")) {
        buffer_append(out, string, (size_t)(nul - string));
        buffer_append_char(out, '\0');
        string = nul + 2;
    }
    buffer_append_text(out, string);
}

cJSON *json_create_bytes(const char *bytes, size_t length)
{
    struct buffer string = {0};
    size_t at = 0;
    while (at < length) {
        size_t run = strnlen(bytes + at, length - at);
        utf8_append_repaired(&string, bytes + at, run);
        at += run;
        if (at < length) {
            buffer_append_text(&string, "\xC0\x80");
            at++;
        }
    }
    cJSON *item = cJSON_CreateString(buffer_text(&string));
    buffer_free(&string);
    return item;
}

cJSON *json_create_integer(int64_t value)
{
    cJSON *item = cJSON_CreateNumber((double)value);
    item->valuestring = text_format("%" PRId64, value);
    return item;
}

void json_set(cJSON *object, const char *key, cJSON *value)
{
    if (cJSON_GetObjectItemCaseSensitive(object, key) != NULL) {
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    } else {
        cJSON_AddItemToObject(object, key, value);
    }
}

void json_prefer_last(cJSON *object)
{
    cJSON *first = cJSON_IsObject(object) ? object->child : NULL;
    if (first == NULL) {
        return;
    }
    /* The first member's `prev` is the last. */
    cJSON *last = first->prev;
    for (cJSON *member = first; member != NULL; member = member->prev) {
        cJSON *next = member->next;
        member->next = member != first ? member->prev : NULL;
        member->prev = next;
    }
    last->prev = first;
    object->child = last;
}

void json_merge_patch(cJSON *object, const cJSON *patch, bool keeps_nulls)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, patch) {
        cJSON *old = cJSON_GetObjectItemCaseSensitive(object, member->string);
        if (cJSON_IsNull(member) && !keeps_nulls) {
            cJSON_DeleteItemFromObjectCaseSensitive(object, member->string);
        } else if (cJSON_IsObject(member) && cJSON_IsObject(old)) {
            json_merge_patch(old, member, keeps_nulls);
        } else {
            json_set(object, member->string, cJSON_Duplicate(member, true));
        }
    }
}
