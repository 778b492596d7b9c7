/* Reads the keywords of a JSON schema, one subschema at a time, and refuses what cannot be
 * enforced.
 */
#ifndef WEIR_GRAMMAR_KEYWORDS_H
#define WEIR_GRAMMAR_KEYWORDS_H

#include "lib/base/json.h"
#include "server/grammar/automaton.h"

enum json_type {
    TYPE_NULL = 1 << 0,
    TYPE_BOOLEAN = 1 << 1,
    TYPE_INTEGER = 1 << 2,
    TYPE_FRACTION = 1 << 3,
    TYPE_STRING = 1 << 4,
    TYPE_ARRAY = 1 << 5,
    TYPE_OBJECT = 1 << 6,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = (1 << 7) - 1,
};

/* What a schema demands of a value itself. Every bound is inclusive. */
struct bounds {
    unsigned types;
    double minimum;
    double maximum;
    struct range length;
    struct range item_count;
    const cJSON *pattern;
    const char *format; /* as a pattern */
    int32_t step;       /* that a number is a multiple of; or 0 */
};

extern const struct bounds no_bounds;

/* Any of the trees may be NULL. */
struct keywords {
    struct bounds bounds;
    const cJSON *constant;
    const cJSON *enumeration;
    const cJSON *reference; /* what `$ref` points to */
    const cJSON *all_of;
    const cJSON *any_of;
    const cJSON *one_of;
    const cJSON *first_items;
    const cJSON *other_items;
    const cJSON *properties;
    const cJSON *other_properties;
    const cJSON *required;
    const cJSON *tag; /* the property that a discriminator names for `one_of`; it is required too */
    const cJSON *property_names;
};

struct schema_reader {
    struct compilation *compilation;
    const cJSON *root;
    const cJSON *reference; /* any `$ref` that has been read, and any `$id` below the root */
    const cJSON *inner_id;
    struct interner schemas; /* by address */
    ARRAY_OF(struct keywords) keywords;
    struct interner member_keys; /* an object's address and a name; the address alone once read */
    ARRAY_OF(const cJSON *) members;
    struct buffer key;
};

struct keywords keywords_read(struct schema_reader *reader, const cJSON *schema);

/* As json_get, but in constant time, and a null counts. */
const cJSON *keywords_member(struct schema_reader *reader, const cJSON *object, const char *name);

/* Fails with the problem and the place of `item` in the schema. */
void keywords_refuse(struct schema_reader *reader, const cJSON *item, const char *problem);

/* Says of the error that the compilation has just met which keyword caused it. */
void keywords_blame(struct schema_reader *reader, const cJSON *item);

void schema_reader_free(struct schema_reader *reader);

enum json_type keywords_type_of(const cJSON *value);

/* Whether it is plain to see that no value satisfies two of the alternatives of a `oneOf`, so that
 * it means the same as `anyOf`. */
bool schemas_are_exclusive(struct schema_reader *reader, const cJSON *schemas, const cJSON *tag);

/* The pattern for a `format`, or NULL for one that is only an annotation here. */
const char *format_pattern(const char *format);

#endif
