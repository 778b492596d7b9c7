#include "lib/client/reply/schema.h"

#include "lib/base/text.h"

#include <math.h>
#include <string.h>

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

/* A schema that refers to itself without taking a step into the value is followed no further, and
 * nor are alternatives of alternatives without end. */
enum {
    MAX_DEPTH = 64,
    MAX_VISITS = 100000,
};

struct walk {
    const cJSON *root;
    int depth;
    int visits;
};

/* Only a path of plain names within the document. Anything else is NULL, which all values meet. */
static const cJSON *resolve(const cJSON *root, const char *reference)
{
    if (reference == NULL || reference[0] != '#' || strpbrk(reference, "~%") != NULL ||
        (reference[1] != '/' && reference[1] != '\0')) {
        return NULL;
    }
    const cJSON *schema = root;
    for (const char *at = reference + 1; *at == '/'; at += 1 + strcspn(at + 1, "/")) {
        char *name = text_format("%.*s", (int)strcspn(at + 1, "/"), at + 1);
        schema = json_get(schema, name);
        free(name);
    }
    return schema;
}

static bool is_outside(double number, const cJSON *schema, const char *least, const char *most)
{
    return number < json_get_number(schema, least, -INFINITY) ||
           number > json_get_number(schema, most, INFINITY);
}

static const char *find_own_breach(const cJSON *schema, const cJSON *value)
{
    const cJSON *constant = json_get(schema, "const");
    if (!matches_any(value, json_get(schema, "type"), has_type)) {
        return "has a value of another type than its schema gives";
    }
    if (!matches_any(value, json_get(schema, "enum"), equals) ||
        (constant != NULL && !equals(value, constant))) {
        return "has a value that its schema does not list";
    }
    if (cJSON_IsObject(value) && !has_required(value, json_get(schema, "required"))) {
        return "lacks a member that its schema requires";
    }
    bool is_beyond = cJSON_IsNumber(value)
                         ? is_outside(value->valuedouble, schema, "minimum", "maximum")
                         : cJSON_IsArray(value) && is_outside(cJSON_GetArraySize(value), schema,
                                                              "minItems", "maxItems");
    return is_beyond ? "has a number or a list outside the bounds of its schema" : NULL;
}

static const char *find_breach(struct walk *walk, const cJSON *schema, const cJSON *value);

static const char *find_breach_of_all(struct walk *walk, const cJSON *options, const cJSON *value)
{
    const cJSON *option = NULL;
    cJSON_ArrayForEach (option, options) {
        if (find_breach(walk, option, value) == NULL) {
            return NULL;
        }
    }
    return cJSON_GetArraySize(options) > 0 ? "has a value that fits none of its alternatives"
                                           : NULL;
}

static const char *find_inner_breach(struct walk *walk, const cJSON *schema, const cJSON *value)
{
    const cJSON *items = json_get(schema, "prefixItems") == NULL ? json_get(schema, "items") : NULL;
    bool is_closed = cJSON_IsFalse(json_get(schema, "additionalProperties")) &&
                     json_get(schema, "patternProperties") == NULL;
    const char *breach = find_breach_of_all(walk, json_get(schema, "anyOf"), value);
    for (const cJSON *part = value->child; breach == NULL && part != NULL; part = part->next) {
        const cJSON *inner =
            cJSON_IsObject(value) ? json_get(json_get(schema, "properties"), part->string) : items;
        breach = inner == NULL && is_closed && cJSON_IsObject(value)
                     ? "has a member that its schema forbids"
                     : find_breach(walk, inner, part);
    }
    return breach;
}

static const char *find_breach(struct walk *walk, const cJSON *schema, const cJSON *value)
{
    /* OpenAPI adds nullable. */
    if (!cJSON_IsObject(schema) || walk->depth == MAX_DEPTH || walk->visits == MAX_VISITS ||
        (cJSON_IsNull(value) && json_get_bool(schema, "nullable", false))) {
        return NULL;
    }
    struct walk outer = *walk;
    *walk = (struct walk){json_get(schema, "$id") != NULL ? schema : outer.root, outer.depth + 1,
                          outer.visits + 1};
    const char *breach = NULL;
    if (json_get(schema, "$ref") != NULL) {
        /* Older drafts ignore what stands beside it. */
        breach = find_breach(walk, resolve(walk->root, json_get_text(schema, "$ref")), value);
    } else {
        breach = find_own_breach(schema, value);
        breach = breach != NULL ? breach : find_inner_breach(walk, schema, value);
    }
    *walk = (struct walk){outer.root, outer.depth, walk->visits};
    return breach;
}

const char *schema_find_breach(const cJSON *schema, const cJSON *value)
{
    /* A dialect of the user's own may give the keywords any meaning. */
    const char *dialect = json_get_text(schema, "$schema");
    return dialect == NULL || strstr(dialect, "json-schema.org") != NULL
               ? find_breach(&(struct walk){schema}, schema, value)
               : NULL;
}
