#include "server/template/builtin.h"

#include "lib/base/text.h"

static const struct {
    const char *noun;
    const struct builtin *tables[4];
} KINDS[] = {
    [BUILTIN_FILTER] = {"filter", {STRING_FILTERS, COLLECTION_FILTERS, CONVERSION_FILTERS}},
    [BUILTIN_TEST] = {"test", {PREDICATES}},
    [BUILTIN_STRING_METHOD] = {"method", {STRING_METHODS}},
    [BUILTIN_DICT_METHOD] = {"method", {DICT_METHODS}},
    [BUILTIN_FUNCTION] = {"function", {FUNCTIONS}},
};

const struct builtin *builtin_find(enum builtin_kind kind, struct text_span name)
{
    for (const struct builtin *const *table = KINDS[kind].tables; *table != NULL; table++) {
        for (const struct builtin *row = *table; row->name != NULL; row++) {
            if (name.length > 0 && name.bytes[0] == row->name[0] && span_is(name, row->name)) {
                return row;
            }
        }
    }
    return NULL;
}

void builtin_refuse(struct sandbox *sandbox, enum builtin_kind kind, struct text_span name)
{
    sandbox_fail(sandbox, "the %s '%.*s' is not supported", KINDS[kind].noun, SPAN_SHOWN(name));
}

const struct builtin *builtin_need(struct sandbox *sandbox, enum builtin_kind kind,
                                   struct text_span name)
{
    const struct builtin *builtin = builtin_find(kind, name);
    if (builtin == NULL) {
        builtin_refuse(sandbox, kind, name);
    }
    return builtin;
}

static size_t parameter_index(struct sandbox *sandbox, const struct builtin *builtin,
                              struct value name, size_t position)
{
    bool named = name.kind == VALUE_STRING;
    for (size_t i = 0; i < BUILTIN_PARAMETER_LIMIT && builtin->parameters[i] != NULL; i++) {
        if (named ? span_is(name.string, builtin->parameters[i]) : i == position) {
            return i;
        }
    }
    if (named) {
        sandbox_fail(sandbox, "the argument '%.*s' of '%s' is not supported",
                     SPAN_SHOWN(name.string), builtin->name);
    }
    sandbox_fail(sandbox, "argument %zu of '%s' is not supported", position + 1, builtin->name);
}

struct value builtin_call(const struct builtin *builtin, struct call call)
{
    sandbox_enter(call.sandbox);
    call.variant = builtin->variant;
    bool binds = !text_equal(builtin->parameters[0], "*");
    for (size_t i = 0; binds && i < call.arguments.count; i++) {
        const struct entry *argument = &call.arguments.items[i];
        call.parameters[parameter_index(call.sandbox, builtin, argument->key, i)] = argument->value;
    }
    struct value result = builtin->function(&call);
    sandbox_leave(call.sandbox);
    return result;
}
