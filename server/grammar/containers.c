/* The nodes of arrays and objects. A constant one is built like any other: it fixes the items or
 * the names, and demands that each value be equal to its own. */
#include "server/grammar/schema.h"

#include <string.h>

static const cJSON forbidden = {.type = cJSON_False};

/* What one demand says of the parts of a container. */
struct parts {
    enum demand_kind kind;
    const cJSON *listed; /* an object of them by name, or the next in an array */
    const cJSON *others;
    const cJSON *required;
    const cJSON *tag;
    const cJSON *names;
};

static size_t read_parts(struct schema_builder *builder, const struct demands *demands,
                         enum json_type type, struct parts *parts)
{
    size_t count = 0;
    for (size_t i = 0; i < demands->count; i++) {
        const cJSON *item = demands->items[i].item;
        if (demands->items[i].kind == EQUAL) {
            parts[count++] = (struct parts){EQUAL, item, &forbidden, item};
        } else if (demands->items[i].kind == SATISFY) {
            struct keywords read = keywords_read(&builder->reader, item);
            parts[count++] =
                type == TYPE_ARRAY
                    ? (struct parts){SATISFY, read.first_items, read.other_items}
                    : (struct parts){SATISFY,       read.properties, read.other_properties,
                                     read.required, read.tag,        read.property_names};
        }
    }
    return count;
}

static void demand_part(struct schema_builder *builder, struct demands *demands,
                        const struct parts *parts, const cJSON *listed)
{
    schema_demand(builder, demands, listed != NULL ? listed : parts->others,
                  listed != NULL ? parts->kind : SATISFY);
}

static int32_t after_comma(struct graph_builder *out, int32_t next)
{
    return graph_literal(out, ",", graph_space(out, next));
}

static void set_next(struct graph_builder *out, int32_t node, int32_t next)
{
    if (node != NODE_NOTHING) {
        out->graph->nodes.items[node].next = next;
    }
}

/* Turns the calls for the first items, the last of which stands for all others, into an array. */
static int32_t join_items(struct graph_builder *out, const int32_t *calls, int32_t count,
                          struct range allowed)
{
    int32_t bracket = graph_literal(out, "]", NODE_RETURN);
    int32_t close = graph_space(out, bracket);
    int32_t item = NODE_NOTHING;
    for (int32_t i = count; i-- > 0 && !out->compilation->failed;) {
        int32_t after = NODE_NOTHING;
        if (calls[i] == NODE_NOTHING || i >= allowed.last) {
            item = NODE_NOTHING;
            continue;
        }
        if (i == count - 1) {
            int32_t most = allowed.last == UNBOUNDED ? UNBOUNDED : allowed.last - count;
            after =
                graph_add(out, (struct node){NODE_REPEAT, .other = close,
                                             .least = MAX(0, allowed.first - count), .most = most});
            set_next(out, after, after_comma(out, calls[i]));
        } else {
            after = graph_either(out, i + 1 >= allowed.first ? close : NODE_NOTHING,
                                 after_comma(out, item));
        }
        struct node call = out->graph->nodes.items[calls[i]];
        call.next = after;
        set_next(out, calls[i], after);
        item = graph_add(out, call); /* a copy that comes after its successor settles sooner */
    }
    int32_t content = graph_either(out, allowed.first == 0 ? bracket : NODE_NOTHING, item);
    return graph_literal(out, "[", graph_space(out, content));
}

int32_t schema_build_array(struct schema_builder *builder, const struct demands *demands,
                           struct range item_count)
{
    struct parts parts[DEMAND_LIMIT];
    size_t count = read_parts(builder, demands, TYPE_ARRAY, parts);
    for (size_t i = 0; i < count; i++) {
        if (parts[i].kind == EQUAL) {
            item_count.first = MAX(item_count.first, cJSON_GetArraySize(parts[i].listed));
        }
        parts[i].listed = parts[i].listed != NULL ? parts[i].listed->child : NULL;
    }
    ARRAY_OF(int32_t) calls = {0};
    for (bool listed = true; listed && compilation_charge(builder->out->compilation, count);) {
        struct demands item;
        item.count = 0;
        listed = false;
        for (size_t i = 0; i < count; i++) {
            demand_part(builder, &item, &parts[i], parts[i].listed);
            listed |= parts[i].listed != NULL;
            parts[i].listed = parts[i].listed != NULL ? parts[i].listed->next : NULL;
        }
        *ARRAY_ADD(&calls) = schema_call(builder, &item, NODE_NOTHING);
    }
    int32_t array = item_count.first <= item_count.last
                        ? join_items(builder->out, calls.items, (int32_t)calls.count, item_count)
                        : NODE_NOTHING;
    free(calls.items);
    return array;
}

struct property {
    const char *name;
    bool required;
};

struct object {
    struct parts parts[DEMAND_LIMIT];
    size_t part_count;
    bool has_name_rule;
    struct name_rule name_rule;
    struct interner names; /* by their true bytes, in the order in which they are written */
    ARRAY_OF(struct property) properties;
};

static void add_property(struct schema_builder *builder, struct object *object, const char *name,
                         bool required)
{
    enum {
        NAME_WORK = 8 /* for each byte, which may become a state of an automaton */
    };
    if (name == NULL ||
        !compilation_charge(builder->out->compilation, NAME_WORK * (strlen(name) + 1))) {
        return;
    }
    buffer_truncate(&builder->text, 0);
    json_append_bytes(&builder->text, name);
    uint32_t number = interner_add(&object->names, builder->text.data, builder->text.length);
    if (number == object->properties.count) {
        *ARRAY_ADD(&object->properties) = (struct property){name};
    }
    object->properties.items[number].required |= required;
}

static void add_properties(struct schema_builder *builder, struct object *object, const cJSON *list,
                           bool required)
{
    for (const cJSON *item = list != NULL ? list->child : NULL;
         item != NULL && compilation_charge(builder->out->compilation, 1); item = item->next) {
        add_property(builder, object,
                     cJSON_IsObject(list) ? item->string : cJSON_GetStringValue(item), required);
    }
}

static void list_properties(struct schema_builder *builder, struct object *object)
{
    struct demands names;
    names.count = 0;
    for (size_t i = 0; i < object->part_count; i++) {
        add_properties(builder, object, object->parts[i].listed, false);
        schema_demand(builder, &names, object->parts[i].names, SATISFY);
    }
    object->has_name_rule = names.count > 0;
    object->name_rule =
        object->has_name_rule ? schema_name_rule(builder, &names) : (struct name_rule){no_bounds};
    add_properties(builder, object, object->name_rule.list, false);
    for (size_t i = 0; i < object->part_count; i++) {
        add_properties(builder, object, object->parts[i].required, true);
        add_property(builder, object, cJSON_GetStringValue(object->parts[i].tag), true);
    }
}

/* What follows a name's closing quote. A NULL name stands for those that are not listed. */
static int32_t build_value(struct schema_builder *builder, const struct object *object,
                           const char *name, int32_t next)
{
    if (name != NULL && object->has_name_rule &&
        !schema_allows_name(builder, &object->name_rule, name)) {
        return NODE_NOTHING;
    }
    struct demands value;
    value.count = 0;
    compilation_charge(builder->out->compilation, object->part_count);
    for (size_t i = 0; i < object->part_count; i++) {
        const struct parts *parts = &object->parts[i];
        demand_part(builder, &value, parts,
                    name != NULL ? keywords_member(&builder->reader, parts->listed, name) : NULL);
    }
    int32_t call = schema_call(builder, &value, next);
    return graph_literal(builder->out, ":", graph_space(builder->out, call));
}

/* Any number of members that are not listed, from after the first one's opening quote. */
static int32_t build_other_members(struct schema_builder *builder, const struct object *object,
                                   int32_t close)
{
    struct graph_builder *out = builder->out;
    const struct bounds *bounds = &object->name_rule.bounds;
    int32_t after = graph_add(out, (struct node){NODE_EITHER, .other = close});
    int32_t value = build_value(builder, object, NULL, after);
    if (value == NODE_NOTHING || out->compilation->failed || object->name_rule.list != NULL ||
        (bounds->types & TYPE_STRING) == 0) {
        return NODE_NOTHING;
    }
    bool has_pattern = bounds->pattern != NULL || bounds->format != NULL;
    int32_t pattern = has_pattern ? schema_string_automaton(builder, bounds) : -1;
    buffer_truncate(&builder->text, 0);
    buffer_append(&builder->text, &pattern, sizeof pattern);
    for (size_t i = 0; i < object->properties.count; i++) {
        const char *name = object->properties.items[i].name;
        buffer_append(&builder->text, name, strlen(name) + 1);
    }
    struct automaton *to_build = NULL;
    int32_t other_names = schema_automaton(builder, 'k', buffer_text(&builder->text),
                                           builder->text.length, &to_build);
    if (to_build != NULL) {
        automaton_build_except(to_build, &object->names, out->compilation);
        if (has_pattern) {
            automaton_narrow(to_build, &out->graph->automata.items[pattern], false,
                             out->compilation);
        }
    }
    int32_t member = graph_string(out, other_names, bounds->length, value);
    set_next(out, after, after_comma(out, graph_literal(out, "\"", member)));
    return member;
}

int32_t schema_build_object(struct schema_builder *builder, const struct demands *demands)
{
    struct graph_builder *out = builder->out;
    struct object object = {0};
    object.part_count = read_parts(builder, demands, TYPE_OBJECT, object.parts);
    list_properties(builder, &object);
    int32_t brace = graph_literal(out, "}", NODE_RETURN);
    int32_t close = graph_space(out, brace);
    /* The members that may come next, after their opening quote. */
    int32_t members = build_other_members(builder, &object, close);
    for (size_t i = object.properties.count; i-- > 0 && !out->compilation->failed;) {
        struct property property = object.properties.items[i];
        int32_t more = after_comma(out, graph_literal(out, "\"", members));
        int32_t value =
            build_value(builder, &object, property.name, graph_either(out, close, more));
        size_t length = 0;
        const char *name = interner_key(&object.names, i, &length);
        buffer_truncate(&builder->text, 0);
        json_write_string(&builder->text, name, length);
        int32_t member = graph_literal(out, builder->text.data + 1, value);
        members = graph_either(out, member, property.required ? NODE_NOTHING : members);
        if (property.required) {
            brace = close = NODE_NOTHING;
        }
    }
    interner_free(&object.names);
    free(object.properties.items);
    int32_t content = graph_either(out, brace, graph_literal(out, "\"", members));
    return graph_literal(out, "{", graph_space(out, content));
}
