#include "server/grammar/schema.h"

#include "lib/base/text.h"
#include "server/grammar/nfa.h"

#include <math.h>
#include <string.h>

enum {
    /* The characters that a number may have beyond the fewest that its bounds allow. It is enough
     * for any double or 128-bit integer, and keeps a model from writing digits for ever. */
    NUMBER_SLACK = 40,
    DEMAND_WORK = 12,
};

/* A rule while it is expanded. */
struct rule {
    struct demands demands;
    unsigned types;
    int32_t strings; /* after their opening quote, so that a long enum is one node until then */
    int32_t others;
};

void schema_demand(struct schema_builder *builder, struct demands *demands, const cJSON *item,
                   enum demand_kind kind)
{
    if (item == NULL || !compilation_charge(builder->out->compilation, 1 + demands->count / 4)) {
        return;
    }
    for (size_t i = 0; i < demands->count; i++) {
        if (demands->items[i].item == item && demands->items[i].kind == kind) {
            return;
        }
    }
    demands->items[demands->count++] = (struct demand){item, kind};
}

static int32_t call_rule(struct schema_builder *builder, const struct demands *demands,
                         unsigned types, int32_t next)
{
    buffer_truncate(&builder->text, 0);
    buffer_append(&builder->text, demands->items, demands->count * sizeof(struct demand));
    buffer_append_char(&builder->text, (char)types);
    compilation_charge(builder->out->compilation, builder->text.length);
    uint32_t number = interner_add(&builder->rules, builder->text.data, builder->text.length);
    if (number == builder->rule_nodes.count) {
        *ARRAY_ADD(&builder->rule_nodes) = graph_add(builder->out, (struct node){NODE_EITHER});
    }
    return graph_add(builder->out,
                     (struct node){NODE_CALL, next, builder->rule_nodes.items[number]});
}

int32_t schema_call(struct schema_builder *builder, const struct demands *demands, int32_t next)
{
    for (size_t i = 0; i < demands->count; i++) {
        if (demands->items[i].kind == SATISFY && cJSON_IsFalse(demands->items[i].item)) {
            return NODE_NOTHING;
        }
    }
    return call_rule(builder, demands, TYPE_ANY, next);
}

int32_t schema_automaton(struct schema_builder *builder, char kind, const void *key, size_t length,
                         struct automaton **to_build)
{
    struct graph *graph = builder->out->graph;
    struct buffer whole_key = {0};
    buffer_append_char(&whole_key, kind);
    buffer_append(&whole_key, key, length);
    compilation_charge(builder->out->compilation, length);
    uint32_t number = interner_add(&builder->automata, whole_key.data, whole_key.length);
    buffer_free(&whole_key);
    *to_build = NULL;
    if (number == graph->automata.count) {
        *to_build = ARRAY_ADD(&graph->automata);
        **to_build = (struct automaton){0};
    }
    return (int32_t)number;
}

/* A format yields to a pattern, since validators need not check it. */
int32_t schema_string_automaton(struct schema_builder *builder, const struct bounds *bounds)
{
    const char *pattern = bounds->pattern != NULL  ? bounds->pattern->valuestring
                          : bounds->format != NULL ? bounds->format
                                                   : "";
    struct compilation *compilation = builder->out->compilation;
    struct automaton *to_build = NULL;
    int32_t number = schema_automaton(builder, 'p', pattern, strlen(pattern), &to_build);
    if (to_build != NULL && !compilation->failed) {
        buffer_truncate(&builder->text, 0);
        json_append_bytes(&builder->text, pattern);
        pattern_compile(buffer_text(&builder->text), builder->text.length, to_build, compilation);
        if (compilation->failed && bounds->pattern != NULL) {
            keywords_blame(&builder->reader, bounds->pattern);
        }
    }
    return number;
}

static int32_t build_number(struct schema_builder *builder, const struct bounds *bounds)
{
    bool whole = (bounds->types & TYPE_FRACTION) == 0;
    double range[] = {bounds->minimum, bounds->maximum, bounds->step};
    struct automaton *to_build = NULL;
    int32_t number = schema_automaton(builder, whole ? 'i' : 'n', range, sizeof range, &to_build);
    if (to_build != NULL) {
        number_compile(range[0], range[1], whole, to_build, builder->out->compilation);
        if (bounds->step > 1) {
            number_keep_multiples(to_build, bounds->step, builder->out->compilation);
        }
    }
    if (builder->out->compilation->failed) {
        return NODE_NOTHING;
    }
    int32_t shortest = builder->out->graph->automata.items[number].states.items[0].distance;
    struct node node = {NODE_NUMBER, NODE_RETURN, .automaton = number,
                        .most = shortest + NUMBER_SLACK};
    return shortest < UNBOUNDED ? graph_add(builder->out, node) : NODE_NOTHING;
}

static bool scalar_is_within(struct schema_builder *builder, const cJSON *value,
                             struct bounds bounds)
{
    if (cJSON_IsNumber(value)) {
        return isfinite(value->valuedouble) && value->valuedouble >= bounds.minimum &&
               value->valuedouble <= bounds.maximum &&
               (bounds.step <= 1 ||
                (fabs(value->valuedouble) < 0x1p53 && fmod(value->valuedouble, bounds.step) == 0));
    }
    if (!cJSON_IsString(value)) {
        return true;
    }
    bounds.format = NULL;
    int32_t automaton = schema_string_automaton(builder, &bounds);
    buffer_truncate(&builder->text, 0);
    json_append_bytes(&builder->text, value->valuestring);
    if (!compilation_charge(builder->out->compilation, 2 * builder->text.length)) {
        return false;
    }
    int64_t length = automaton_match(&builder->out->graph->automata.items[automaton],
                                     buffer_text(&builder->text), builder->text.length);
    return length >= bounds.length.first && length <= bounds.length.last;
}

static bool scalars_are_equal(struct schema_builder *builder, const cJSON *one, const cJSON *other)
{
    if (cJSON_IsNumber(one) && cJSON_IsNumber(other)) {
        /* Past 2^53, only the spelling tells two integers apart. */
        return one->valuedouble == other->valuedouble &&
               (fabs(one->valuedouble) < 0x1p53 ||
                text_equal(one->valuestring, other->valuestring));
    }
    compilation_charge(builder->out->compilation,
                       cJSON_IsString(one) ? strlen(one->valuestring) / 8 : 0);
    return cJSON_IsArray(one) || cJSON_IsObject(one) || cJSON_Compare(one, other, true);
}

static struct range overlap(struct range one, struct range other)
{
    return (struct range){MAX(one.first, other.first), MIN(one.last, other.last)};
}

static void tighten(struct schema_builder *builder, struct bounds *bounds, struct bounds more)
{
    bounds->types &= more.types;
    bounds->minimum = fmax(bounds->minimum, more.minimum);
    bounds->maximum = fmin(bounds->maximum, more.maximum);
    bounds->length = overlap(bounds->length, more.length);
    bounds->item_count = overlap(bounds->item_count, more.item_count);
    bounds->format = more.format != NULL ? more.format : bounds->format;
    if (more.pattern != NULL && bounds->pattern != NULL &&
        !scalars_are_equal(builder, more.pattern, bounds->pattern)) {
        keywords_refuse(&builder->reader, more.pattern, "a string may have only one");
    }
    bounds->pattern = more.pattern != NULL ? more.pattern : bounds->pattern;
    if (more.step != 0 && bounds->step != 0 && more.step != bounds->step) {
        compilation_fail(builder->out->compilation, "a number may have only one multipleOf");
    }
    bounds->step = MAX(bounds->step, more.step);
}

static void add_option(struct schema_builder *builder, int32_t *options, int32_t node)
{
    *options = graph_either(builder->out, node, *options);
}

static void add_scalars(struct schema_builder *builder, struct rule *rule,
                        const struct bounds *bounds)
{
    struct graph_builder *out = builder->out;
    if (bounds->types & TYPE_NULL) {
        add_option(builder, &rule->others, graph_literal(out, "null", NODE_RETURN));
    }
    if (bounds->types & TYPE_BOOLEAN) {
        add_option(builder, &rule->others, graph_literal(out, "true", NODE_RETURN));
        add_option(builder, &rule->others, graph_literal(out, "false", NODE_RETURN));
    }
    if (bounds->types & TYPE_NUMBER) {
        add_option(builder, &rule->others, build_number(builder, bounds));
    }
    if (bounds->types & TYPE_STRING) {
        int32_t content = schema_string_automaton(builder, bounds);
        add_option(builder, &rule->strings,
                   graph_string(out, content, bounds->length, NODE_RETURN));
    }
}

static void add_alternative(struct schema_builder *builder, struct rule *rule)
{
    struct bounds bounds = no_bounds;
    const cJSON *constant = NULL;
    bounds.types = rule->types;
    compilation_charge(builder->out->compilation, DEMAND_WORK * rule->demands.count);
    for (size_t i = 0; i < rule->demands.count; i++) {
        const cJSON *item = rule->demands.items[i].item;
        if (rule->demands.items[i].kind == SATISFY) {
            tighten(builder, &bounds, keywords_read(&builder->reader, item).bounds);
        } else if (rule->demands.items[i].kind == EQUAL) {
            bool agrees = constant == NULL || scalars_are_equal(builder, constant, item);
            bounds.types &= agrees ? keywords_type_of(item) : 0;
            constant = item;
        }
    }
    if (bounds.types & TYPE_ARRAY) {
        add_option(builder, &rule->others,
                   schema_build_array(builder, &rule->demands, bounds.item_count));
    }
    if (bounds.types & TYPE_OBJECT) {
        add_option(builder, &rule->others, schema_build_object(builder, &rule->demands));
    }
    if (constant == NULL) {
        add_scalars(builder, rule, &bounds);
    } else if ((bounds.types & ~(TYPE_ARRAY | TYPE_OBJECT)) != 0 &&
               scalar_is_within(builder, constant, bounds)) {
        bool is_string = cJSON_IsString(constant);
        buffer_truncate(&builder->text, 0);
        json_write(&builder->text, constant);
        add_option(builder, is_string ? &rule->strings : &rule->others,
                   graph_literal(builder->out, builder->text.data + is_string, NODE_RETURN));
    }
}

static void push_implied(struct schema_builder *builder, struct rule *rule, const cJSON *schema);

/* Adds a demand, and then those that it implies. This is the order that properties are written in.
 */
static void push(struct schema_builder *builder, struct rule *rule, const cJSON *item,
                 enum demand_kind kind)
{
    if (item == NULL || !compilation_charge(builder->out->compilation, DEMAND_WORK)) {
        return;
    }
    if (rule->demands.count == DEMAND_LIMIT) {
        keywords_refuse(&builder->reader, item,
                        "a $ref leads back to itself with no array or object between, or too many "
                        "schemas apply to one value");
        return;
    }
    rule->demands.items[rule->demands.count++] = (struct demand){item, kind};
    if (kind == SATISFY) {
        push_implied(builder, rule, item);
    }
}

static void push_implied(struct schema_builder *builder, struct rule *rule, const cJSON *schema)
{
    struct keywords keywords = keywords_read(&builder->reader, schema);
    if (keywords.one_of != NULL &&
        !schemas_are_exclusive(&builder->reader, keywords.one_of, keywords.tag)) {
        keywords_refuse(&builder->reader, keywords.one_of,
                        "it is supported only where the alternatives differ in type, in value or "
                        "in a required property; anyOf has no such limit");
    }
    push(builder, rule, keywords.reference, SATISFY);
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, keywords.all_of) {
        push(builder, rule, part, SATISFY);
    }
    push(builder, rule, keywords.any_of, SATISFY_ANY);
    push(builder, rule, keywords.one_of, SATISFY_ANY);
    push(builder, rule, keywords.constant, EQUAL);
    push(builder, rule, keywords.enumeration, EQUAL_ANY);
}

/* Adds an alternative for each way through the choices from `at` on. */
static void expand(struct schema_builder *builder, struct rule *rule, size_t at)
{
    size_t count = rule->demands.count;
    while (at < count && rule->demands.items[at].kind <= EQUAL) {
        at++;
    }
    if (at == count) {
        add_alternative(builder, rule);
        return;
    }
    struct demand choice = rule->demands.items[at];
    for (const cJSON *option = choice.item->child;
         option != NULL && !builder->out->compilation->failed; option = option->next) {
        push(builder, rule, option, choice.kind == SATISFY_ANY ? SATISFY : EQUAL);
        expand(builder, rule, at + 1);
        rule->demands.count = count;
    }
}

struct name_rule schema_name_rule(struct schema_builder *builder, const struct demands *schemas)
{
    struct name_rule names = {no_bounds};
    struct rule rule = {0};
    for (size_t i = 0; i < schemas->count; i++) {
        push(builder, &rule, schemas->items[i].item, SATISFY);
    }
    for (size_t i = 0; i < rule.demands.count; i++) {
        struct demand demand = rule.demands.items[i];
        if (demand.kind == SATISFY) {
            tighten(builder, &names.bounds, keywords_read(&builder->reader, demand.item).bounds);
        } else if (demand.kind == EQUAL_ANY && names.list == NULL) {
            names.list = demand.item;
        } else {
            keywords_refuse(
                &builder->reader, demand.item,
                "propertyNames may have only one enum, lengths, a pattern and a format");
        }
    }
    return names;
}

bool schema_allows_name(struct schema_builder *builder, const struct name_rule *names,
                        const char *name)
{
    const cJSON value = {.type = cJSON_String, .valuestring = (char *)name};
    const cJSON *listed = names->list != NULL ? names->list->child : NULL;
    while (listed != NULL && compilation_charge(builder->out->compilation, 1) &&
           !scalars_are_equal(builder, &value, listed)) {
        listed = listed->next;
    }
    return (names->list == NULL || listed != NULL) && (names->bounds.types & TYPE_STRING) != 0 &&
           scalar_is_within(builder, &value, names->bounds);
}

static void build_rule(struct schema_builder *builder, size_t number)
{
    size_t length = 0;
    const struct demand *demands = interner_key(&builder->rules, number, &length);
    struct rule rule = {.types = ((const uint8_t *)demands)[length - 1]};
    for (size_t i = 0; i < length / sizeof *demands; i++) {
        push(builder, &rule, demands[i].item, (enum demand_kind)demands[i].kind);
    }
    expand(builder, &rule, 0);
    int32_t strings = graph_literal(builder->out, "\"", rule.strings);
    struct node *node = &builder->out->graph->nodes.items[builder->rule_nodes.items[number]];
    node->next = strings;
    node->other = rule.others;
}

int32_t schema_build(struct schema_builder *builder, const cJSON *root, unsigned types,
                     int32_t next)
{
    builder->reader.root = root;
    builder->reader.reference = NULL;
    builder->reader.inner_id = NULL;
    struct demands demands = {{{root, SATISFY}}, root != NULL};
    int32_t call = call_rule(builder, &demands, types, next);
    while (builder->rules_built < builder->rule_nodes.count && !builder->out->compilation->failed) {
        build_rule(builder, builder->rules_built++);
    }
    return call;
}

void schema_builder_free(struct schema_builder *builder)
{
    schema_reader_free(&builder->reader);
    interner_free(&builder->rules);
    interner_free(&builder->automata);
    free(builder->rule_nodes.items);
    buffer_free(&builder->text);
}
