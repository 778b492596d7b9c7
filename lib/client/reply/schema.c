#include "lib/client/reply/schema.h"

#include "lib/base/text.h"

#include <math.h>

static bool has_type(const cJSON *value, const cJSON *type)
{
    static const struct {
        const char *name;
        cJSON_bool (*holds)(const cJSON *value);
    } types[] = {
        {"object", cJSON_IsObject}, {"array", cJSON_IsArray},  {"string", cJSON_IsString},
        {"number", cJSON_IsNumber}, {"boolean", cJSON_IsBool}, {"null", cJSON_IsNull},
    };
    const char *name = cJSON_GetStringValue(type);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_equal(name, types[i].name)) {
            return types[i].holds(value);
        }
    }
    return !text_equal(name, "integer") ||
           (cJSON_IsNumber(value) && value->valuedouble == floor(value->valuedouble));
}

static bool equals(const cJSON *value, const cJSON *other)
{
    return cJSON_Compare(value, other, true);
}

/* `options` is one, or a list of them. */
static bool matches_any(const cJSON *value, const cJSON *options,
                        bool (*matches)(const cJSON *value, const cJSON *option))
{
    if (!cJSON_IsArray(options)) {
        return options == NULL || matches(value, options);
    }
    const cJSON *option = NULL;
    cJSON_ArrayForEach (option, options) {
        if (matches(value, option)) {
            return true;
        }
    }
    return false;
}

static bool has_required(const cJSON *value, const cJSON *names)
{
    const cJSON *name = NULL;
    cJSON_ArrayForEach (name, names) {
        if (cJSON_IsString(name) &&
            cJSON_GetObjectItemCaseSensitive(value, name->valuestring) == NULL) {
            return false;
        }
    }
    return true;
}

const char *schema_find_breach(const cJSON *schema, const cJSON *value)
{
    /* Older drafts ignore what stands beside $ref, and OpenAPI adds nullable. */
    if (!cJSON_IsObject(schema) || json_get(schema, "$ref") != NULL ||
        (cJSON_IsNull(value) && json_get_bool(schema, "nullable", false))) {
        return NULL;
    }
    if (!matches_any(value, json_get(schema, "type"), has_type)) {
        return "has a value of another type than its schema gives";
    }
    if (!matches_any(value, json_get(schema, "enum"), equals)) {
        return "has a value that its schema does not list";
    }
    bool is_object = cJSON_IsObject(value);
    if (is_object && !has_required(value, json_get(schema, "required"))) {
        return "lacks a member that its schema requires";
    }
    const cJSON *items = json_get(schema, "prefixItems") == NULL ? json_get(schema, "items") : NULL;
    const char *breach = NULL;
    for (const cJSON *part = value->child; breach == NULL && part != NULL; part = part->next) {
        breach = schema_find_breach(
            is_object ? json_get(json_get(schema, "properties"), part->string) : items, part);
    }
    return breach;
}
