#include "server/grammar/keywords.h"

#include "lib/base/text.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

const struct bounds no_bounds = {TYPE_ANY, -INFINITY, INFINITY, {0, UNBOUNDED}, {0, UNBOUNDED}};

/* They demand nothing of a value. The last five are OpenAPI's and Gemini's. */
static const char *const annotations[] = {
    "title",       "description",   "default",       "examples",        "deprecated",
    "readOnly",    "writeOnly",     "$comment",      "$schema",         "$defs",
    "definitions", "$anchor",       "contentSchema", "contentEncoding", "contentMediaType",
    "example",     "discriminator", "externalDocs",  "nullable",        "propertyOrdering",
};

static const struct {
    const char *name;
    enum json_type type;
} type_names[] = {
    {"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER},
    {"number", TYPE_NUMBER}, {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
    {"object", TYPE_OBJECT},
};

enum json_type keywords_type_of(const cJSON *value)
{
    if (cJSON_IsNumber(value)) {
        return value->valuedouble == floor(value->valuedouble) ? TYPE_INTEGER : TYPE_FRACTION;
    }
    return cJSON_IsString(value)   ? TYPE_STRING
           : cJSON_IsArray(value)  ? TYPE_ARRAY
           : cJSON_IsObject(value) ? TYPE_OBJECT
           : cJSON_IsBool(value)   ? TYPE_BOOLEAN
                                   : TYPE_NULL;
}

/* Appends the path from `tree` to the parent of `item`, if it is there. */
static bool find_place(const cJSON *tree, const cJSON *item, struct buffer *path)
{
    size_t length = path->length;
    int index = 0;
    for (const cJSON *child = tree->child; child != NULL; child = child->next, index++) {
        if (child == item) {
            return true;
        }
        if (child->child == NULL) {
            continue;
        }
        if (cJSON_IsObject(tree)) {
            buffer_printf(path, "/%.60s", child->string);
        } else {
            buffer_printf(path, "/%d", index);
        }
        if (find_place(child, item, path)) {
            return true;
        }
        buffer_truncate(path, length);
    }
    return false;
}

void keywords_blame(struct schema_reader *reader, const cJSON *item)
{
    struct buffer place = {0};
    struct buffer printable = {0};
    if (item != reader->root && item->string != NULL) {
        buffer_printf(&place, "'%.60s' at #", item->string);
    } else {
        buffer_append_text(&place, "at #");
    }
    find_place(reader->root, item, &place);
    utf8_append_printable(&printable, place.data, MIN(place.length, ERROR_MESSAGE_SIZE / 2));
    error_prepend(reader->compilation->error, "%s", printable.data);
    buffer_free(&place);
    buffer_free(&printable);
}

void keywords_refuse(struct schema_reader *reader, const cJSON *item, const char *problem)
{
    if (!reader->compilation->failed) {
        compilation_fail(reader->compilation, "%s", problem);
        keywords_blame(reader, item);
    }
}

/* The place for that member, or with a NULL name for the mark that the object has been read. */
static const cJSON **member_slot(struct schema_reader *reader, const cJSON *object,
                                 const char *name)
{
    enum {
        LOOKUP_WORK = 24
    };
    uintptr_t address = (uintptr_t)object;
    buffer_truncate(&reader->key, 0);
    buffer_append(&reader->key, &address, sizeof address);
    if (name != NULL) {
        buffer_append(&reader->key, name, strlen(name) + 1);
    }
    compilation_charge(reader->compilation, LOOKUP_WORK + reader->key.length);
    uint32_t number = interner_add(&reader->member_keys, reader->key.data, reader->key.length);
    if (number == reader->members.count) {
        *ARRAY_ADD(&reader->members) = NULL;
    }
    return &reader->members.items[number];
}

const cJSON *keywords_member(struct schema_reader *reader, const cJSON *object, const char *name)
{
    if (!cJSON_IsObject(object)) {
        return NULL;
    }
    const cJSON **mark = member_slot(reader, object, NULL);
    if (*mark == NULL) {
        *mark = object;
        for (const cJSON *member = object->child; member != NULL && !reader->compilation->failed;
             member = member->next) {
            *member_slot(reader, object, member->string) = member;
        }
    }
    return *member_slot(reader, object, name);
}

/* An `$id` changes what the references below it mean, unless it is only a fragment. */
static void note_id(struct schema_reader *reader, const cJSON *schema, const cJSON *id)
{
    if (schema != reader->root && cJSON_IsString(id) && id->valuestring[0] != '#') {
        reader->inner_id = id;
    }
}

/* Reads a step of a JSON pointer in a URI, and returns what follows it. */
static const char *take_step(const char *text, struct buffer *step)
{
    buffer_truncate(step, 0);
    for (; *text != '\0' && *text != '/'; text++) {
        char character = *text;
        if (text[0] == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2])) {
            character = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else if (text[0] == '~' && (text[1] == '0' || text[1] == '1')) {
            character = *++text == '0' ? '~' : '/';
        }
        buffer_append_char(step, character);
    }
    return text;
}

static const cJSON *resolve(struct schema_reader *reader, const cJSON *reference)
{
    const char *text = cJSON_GetStringValue(reference);
    if (text == NULL || (strcmp(text, "#") != 0 && !text_starts_with(text, "#/"))) {
        keywords_refuse(reader, reference, "only a pointer within the schema, #/..., is supported");
        return NULL;
    }
    reader->reference = reference;
    const cJSON *target = reader->root;
    struct buffer step = {0};
    for (text++; target != NULL && *text == '/';) {
        text = take_step(text + 1, &step);
        note_id(reader, target, keywords_member(reader, target, "$id"));
        note_id(reader, target, keywords_member(reader, target, "id"));
        if (cJSON_IsArray(target)) {
            char *end = NULL;
            unsigned long index = strtoul(buffer_text(&step), &end, 10);
            bool valid = step.length > 0 && *end == '\0' && index < UNBOUNDED &&
                         compilation_charge(reader->compilation, index);
            target = valid ? cJSON_GetArrayItem(target, (int)index) : NULL;
        } else {
            target = keywords_member(reader, target, buffer_text(&step));
        }
    }
    buffer_free(&step);
    if (target == NULL) {
        keywords_refuse(reader, reference, "it points to nothing");
    }
    return target;
}

static const cJSON *expect(struct schema_reader *reader, const cJSON *item, bool holds,
                           const char *problem)
{
    if (!holds) {
        keywords_refuse(reader, item, problem);
    }
    return holds ? item : NULL;
}

static unsigned read_types(struct schema_reader *reader, const cJSON *item)
{
    unsigned types = 0;
    bool is_list = cJSON_IsArray(item);
    for (const cJSON *name = is_list ? item->child : item; name != NULL;
         name = is_list ? name->next : NULL) {
        size_t i = 0;
        while (i < COUNT_OF(type_names) &&
               !text_equal(cJSON_GetStringValue(name), type_names[i].name)) {
            i++;
        }
        if (!expect(reader, item, i < COUNT_OF(type_names),
                    "it must be null, boolean, integer, number, string, array or object")) {
            break;
        }
        types |= type_names[i].type;
    }
    return types;
}

static int32_t read_count(struct schema_reader *reader, const cJSON *item)
{
    bool valid = keywords_type_of(item) == TYPE_INTEGER && item->valuedouble >= 0;
    expect(reader, item, valid, "it must be a whole number, and not negative");
    return valid ? (int32_t)MIN(item->valuedouble, UNBOUNDED) : 0;
}

/* Validators divide doubles, and so disagree on the multiples of a fraction. */
static int32_t read_step(struct schema_reader *reader, const cJSON *item)
{
    bool valid = keywords_type_of(item) == TYPE_INTEGER && item->valuedouble >= 1 &&
                 item->valuedouble < UNBOUNDED;
    expect(reader, item, valid, "it is supported only for a small whole number above 0");
    return valid ? (int32_t)item->valuedouble : 0;
}

/* `inward` is the infinity on the allowed side. Past 2^53 a bound may have been rounded outward
 * when it was read, so it counts as exclusive. Draft 4 says "exclusive" in a flag beside it. */
static double read_bound(struct schema_reader *reader, const cJSON *item, bool exclusive,
                         double inward)
{
    if (!expect(reader, item, cJSON_IsNumber(item), "it must be a number")) {
        return -inward;
    }
    double bound = item->valuedouble;
    return exclusive || fabs(bound) >= 0x1p53 ? nextafter(bound, inward) : bound;
}

static bool read_bounds(struct schema_reader *reader, const cJSON *schema, const cJSON *item,
                        struct bounds *bounds)
{
    const char *name = item->string;
    bool above = text_equal(name, "exclusiveMinimum");
    bool below = text_equal(name, "exclusiveMaximum");
    if ((above || below) && cJSON_IsBool(item)) {
        return true;
    }
    if (text_equal(name, "type")) {
        bounds->types &= read_types(reader, item);
    } else if (text_equal(name, "not") && cJSON_IsObject(item) && item->child == NULL) {
        bounds->types = 0; /* how Zod spells `false` */
    } else if (text_equal(name, "multipleOf")) {
        bounds->step = read_step(reader, item);
        bounds->types &= ~TYPE_FRACTION;
    } else if (above || text_equal(name, "minimum")) {
        above |= cJSON_IsTrue(keywords_member(reader, schema, "exclusiveMinimum"));
        bounds->minimum = fmax(bounds->minimum, read_bound(reader, item, above, INFINITY));
    } else if (below || text_equal(name, "maximum")) {
        below |= cJSON_IsTrue(keywords_member(reader, schema, "exclusiveMaximum"));
        bounds->maximum = fmin(bounds->maximum, read_bound(reader, item, below, -INFINITY));
    } else if (text_equal(name, "minLength")) {
        bounds->length.first = read_count(reader, item);
    } else if (text_equal(name, "maxLength")) {
        bounds->length.last = read_count(reader, item);
    } else if (text_equal(name, "minItems")) {
        bounds->item_count.first = read_count(reader, item);
    } else if (text_equal(name, "maxItems")) {
        bounds->item_count.last = read_count(reader, item);
    } else if (text_equal(name, "pattern")) {
        bounds->pattern = expect(reader, item, cJSON_IsString(item), "it must be a string");
    } else if (text_equal(name, "format")) {
        bounds->format = cJSON_IsString(item) ? format_pattern(item->valuestring) : NULL;
    } else {
        return false;
    }
    return true;
}

static bool is_list_of_strings(const cJSON *list)
{
    const cJSON *item = list->child;
    while (cJSON_IsString(item)) {
        item = item->next;
    }
    return cJSON_IsArray(list) && item == NULL;
}

static bool read_subschemas(struct schema_reader *reader, const cJSON *schema, const cJSON *item,
                            struct keywords *keywords)
{
    const char *name = item->string;
    bool is_list = cJSON_IsArray(item);
    const cJSON **list = text_equal(name, "enum")               ? &keywords->enumeration
                         : text_equal(name, "allOf")            ? &keywords->all_of
                         : text_equal(name, "anyOf")            ? &keywords->any_of
                         : text_equal(name, "oneOf")            ? &keywords->one_of
                         : text_equal(name, "prefixItems")      ? &keywords->first_items
                         : text_equal(name, "items") && is_list ? &keywords->first_items
                                                                : NULL;
    if (list != NULL) {
        *list = expect(reader, item, is_list, "it must be an array");
    } else if (text_equal(name, "const")) {
        keywords->constant = item;
    } else if (text_equal(name, "$ref")) {
        keywords->reference = resolve(reader, item);
    } else if (text_equal(name, "items")) {
        keywords->other_items = item;
    } else if (text_equal(name, "additionalItems")) {
        if (cJSON_IsArray(keywords_member(reader, schema, "items"))) {
            keywords->other_items = item;
        }
    } else if (text_equal(name, "properties")) {
        keywords->properties = expect(reader, item, cJSON_IsObject(item), "it must be an object");
    } else if (text_equal(name, "additionalProperties")) {
        keywords->other_properties = item;
    } else if (text_equal(name, "propertyNames")) {
        keywords->property_names = item;
    } else if (text_equal(name, "required")) {
        keywords->required =
            expect(reader, item, is_list_of_strings(item), "it must be an array of names");
    } else {
        return false;
    }
    return true;
}

static bool demands_nothing(const cJSON *item)
{
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        if (text_equal(item->string, annotations[i])) {
            return true;
        }
    }
    return text_starts_with(item->string, "x-") ||
           (text_equal(item->string, "uniqueItems") && cJSON_IsFalse(item));
}

static struct keywords read_schema(struct schema_reader *reader, const cJSON *schema)
{
    enum {
        KEYWORD_WORK = 32
    };
    struct keywords keywords = {no_bounds};
    if (!cJSON_IsObject(schema)) {
        expect(reader, schema, cJSON_IsBool(schema), "a schema must be an object, true or false");
        keywords.bounds.types = cJSON_IsTrue(schema) ? TYPE_ANY : 0;
        return keywords;
    }
    for (const cJSON *item = schema->child;
         item != NULL && compilation_charge(reader->compilation, KEYWORD_WORK); item = item->next) {
        if (text_equal(item->string, "$id") || text_equal(item->string, "id")) {
            note_id(reader, schema, item);
        } else if (!read_bounds(reader, schema, item, &keywords.bounds) &&
                   !read_subschemas(reader, schema, item, &keywords) && !demands_nothing(item)) {
            keywords_refuse(reader, item, "this keyword is not supported");
        }
    }
    if (keywords.one_of != NULL) {
        const cJSON *discriminator = keywords_member(reader, schema, "discriminator");
        const cJSON *tag = keywords_member(reader, discriminator, "propertyName");
        keywords.tag = cJSON_IsString(tag) ? tag : NULL;
    }
    if (reader->inner_id != NULL && reader->reference != NULL) {
        keywords_refuse(reader, reader->inner_id,
                        "below the root, it is not supported in a schema that has a $ref");
    }
    return keywords;
}

struct keywords keywords_read(struct schema_reader *reader, const cJSON *schema)
{
    uintptr_t address = (uintptr_t)schema;
    uint32_t number = interner_add(&reader->schemas, &address, sizeof address);
    if (number == reader->keywords.count) {
        compilation_charge(reader->compilation, sizeof(struct keywords));
        struct keywords keywords = read_schema(reader, schema);
        *ARRAY_ADD(&reader->keywords) = keywords;
    }
    return reader->keywords.items[number];
}

void schema_reader_free(struct schema_reader *reader)
{
    interner_free(&reader->schemas);
    interner_free(&reader->member_keys);
    free(reader->keywords.items);
    free(reader->members.items);
    buffer_free(&reader->key);
}
