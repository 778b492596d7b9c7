/* Proves, in the usual cases, that the alternatives of a `oneOf` exclude one another. */
#include "server/grammar/keywords.h"

#include <string.h>

enum {
    /* A tag is a property of the value itself, or one level further down. */
    DEPTH_LIMIT = 2,
    REFERENCE_LIMIT = 8, /* ends a loop of references */
    PAIR_WORK = 32,
};

/* Older drafts ignore what stands beside a `$ref`, so only its target is sure to hold. */
static struct keywords read_target(struct schema_reader *reader, const cJSON *schema)
{
    for (int i = 0; i < REFERENCE_LIMIT; i++) {
        struct keywords keywords = keywords_read(reader, schema);
        if (keywords.reference == NULL) {
            return keywords;
        }
        schema = keywords.reference;
    }
    return (struct keywords){no_bounds};
}

static bool may_be_equal(struct schema_reader *reader, const cJSON *one, const cJSON *other)
{
    enum json_type type = keywords_type_of(one);
    if (!compilation_charge(reader->compilation,
                            4 + (type == TYPE_STRING ? strlen(one->valuestring) / 8 : 0))) {
        return true;
    }
    return type == keywords_type_of(other) &&
           ((type & (TYPE_ARRAY | TYPE_OBJECT)) != 0 || cJSON_Compare(one, other, true));
}

static const cJSON *next_value(const struct keywords *keywords, const cJSON *previous)
{
    if (keywords->constant != NULL) {
        return previous == NULL ? keywords->constant : NULL;
    }
    return previous == NULL ? keywords->enumeration->child : previous->next;
}

static bool lists_values(const struct keywords *keywords)
{
    return keywords->constant != NULL || keywords->enumeration != NULL;
}

/* Whether `one` lists its values, and `other` allows none of them. */
static bool values_differ(struct schema_reader *reader, const struct keywords *one,
                          const struct keywords *other)
{
    if (!lists_values(one)) {
        return false;
    }
    for (const cJSON *value = next_value(one, NULL); value != NULL;
         value = next_value(one, value)) {
        if (!compilation_charge(reader->compilation, 1) ||
            (!lists_values(other) && (keywords_type_of(value) & other->bounds.types) != 0)) {
            return false;
        }
        for (const cJSON *rival = lists_values(other) ? next_value(other, NULL) : NULL;
             rival != NULL; rival = next_value(other, rival)) {
            if (may_be_equal(reader, value, rival)) {
                return false;
            }
        }
    }
    return true;
}

static bool exclude(struct schema_reader *reader, const cJSON *one, const cJSON *other, int depth);

static const cJSON *property_schema(struct schema_reader *reader, const struct keywords *keywords,
                                    const char *name)
{
    static const cJSON anything = {.type = cJSON_True};
    const cJSON *schema = keywords_member(reader, keywords->properties, name);
    schema = schema != NULL ? schema : keywords->other_properties;
    return schema != NULL ? schema : &anything;
}

static bool differ_in(struct schema_reader *reader, const struct keywords *one,
                      const struct keywords *other, const cJSON *name, int depth)
{
    return exclude(reader, property_schema(reader, one, name->valuestring),
                   property_schema(reader, other, name->valuestring), depth + 1);
}

/* Whether `one` requires a property on which the two cannot agree. */
static bool tags_differ(struct schema_reader *reader, const struct keywords *one,
                        const struct keywords *other, int depth)
{
    const cJSON *name = NULL;
    cJSON_ArrayForEach (name, one->required) {
        if (reader->compilation->failed || differ_in(reader, one, other, name, depth)) {
            return true;
        }
    }
    return false;
}

static bool exclude(struct schema_reader *reader, const cJSON *one, const cJSON *other, int depth)
{
    compilation_charge(reader->compilation, PAIR_WORK);
    struct keywords a = read_target(reader, one);
    struct keywords b = read_target(reader, other);
    unsigned shared = a.bounds.types & b.bounds.types;
    if (shared == 0 || values_differ(reader, &a, &b) || values_differ(reader, &b, &a)) {
        return true;
    }
    return shared == TYPE_OBJECT && depth < DEPTH_LIMIT &&
           (tags_differ(reader, &a, &b, depth) || tags_differ(reader, &b, &a, depth));
}

/* pydantic does not require a tag that has a default, but the discriminator does. */
static bool exclude_by_tag(struct schema_reader *reader, const cJSON *one, const cJSON *other,
                           const cJSON *tag)
{
    struct keywords a = read_target(reader, one);
    struct keywords b = read_target(reader, other);
    return tag != NULL && (a.bounds.types & b.bounds.types) == TYPE_OBJECT &&
           differ_in(reader, &a, &b, tag, 0);
}

bool schemas_are_exclusive(struct schema_reader *reader, const cJSON *schemas, const cJSON *tag)
{
    for (const cJSON *one = schemas->child; one != NULL; one = one->next) {
        for (const cJSON *other = one->next; other != NULL; other = other->next) {
            if (reader->compilation->failed ||
                !(exclude(reader, one, other, 0) || exclude_by_tag(reader, one, other, tag))) {
                return false;
            }
        }
    }
    return true;
}
