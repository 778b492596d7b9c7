/* Turns schemas into the nodes of a graph.
 *
 * A value must meet a list of demands at once, such as the schemas that two parts of an `allOf`
 * have for one property. Each distinct list becomes one rule, which is how recursion ends. A rule
 * is expanded into alternatives, one for each way through its `anyOf`s and `enum`s. */
#ifndef WEIR_GRAMMAR_SCHEMA_H
#define WEIR_GRAMMAR_SCHEMA_H

#include "server/grammar/graph.h"
#include "server/grammar/keywords.h"

enum demand_kind {
    SATISFY,
    EQUAL,
    SATISFY_ANY, /* of the children */
    EQUAL_ANY,
};

struct demand {
    const cJSON *item;
    uintptr_t kind; /* as wide as the pointer, since lists are compared as bytes */
};

enum {
    /* Far more than real schemas combine. Only a `$ref` that leads back to itself gets here. */
    DEMAND_LIMIT = 256
};

struct demands {
    struct demand items[DEMAND_LIMIT];
    size_t count;
};

struct schema_builder {
    struct graph_builder *out;
    struct schema_reader reader;
    struct interner rules;
    ARRAY_OF(int32_t) rule_nodes;
    size_t rules_built;
    struct interner automata; /* what each of the graph's was made from */
    struct buffer text;       /* for any function, until it calls another */
};

/* A value of these types that satisfies `root`, which may be NULL, and then `next`. */
int32_t schema_build(struct schema_builder *builder, const cJSON *root, unsigned types,
                     int32_t next);
void schema_builder_free(struct schema_builder *builder);

/* For the files that build an alternative: */

/* Adds to the list, unless `item` is NULL or is there already. */
void schema_demand(struct schema_builder *builder, struct demands *demands, const cJSON *item,
                   enum demand_kind kind);

/* A value that meets the demands, and then `next`. */
int32_t schema_call(struct schema_builder *builder, const struct demands *demands, int32_t next);

/* The number of the automaton for `key`. When it is new, it is empty and `*to_build` is set. */
int32_t schema_automaton(struct schema_builder *builder, char kind, const void *key, size_t length,
                         struct automaton **to_build);

/* The number of the automaton for a string's pattern or format. */
int32_t schema_string_automaton(struct schema_builder *builder, const struct bounds *bounds);

/* What the schemas of `propertyNames` demand. */
struct name_rule {
    struct bounds bounds;
    const cJSON *list; /* an enum, or NULL */
};

struct name_rule schema_name_rule(struct schema_builder *builder, const struct demands *schemas);
bool schema_allows_name(struct schema_builder *builder, const struct name_rule *names,
                        const char *name);

/* These read only the demands to SATISFY and to EQUAL. Their nodes end by returning. */
int32_t schema_build_array(struct schema_builder *builder, const struct demands *demands,
                           struct range item_count);
int32_t schema_build_object(struct schema_builder *builder, const struct demands *demands);

#endif
