#include "server/grammar/compile.h"

#include "lib/base/text.h"
#include "server/grammar/schema.h"

#include <assert.h>
#include <string.h>

/* With these, escapes can spell any string, and any character that is begun can be finished. */
static void check_bytes(struct graph_builder *out)
{
    for (int byte = ' '; byte < 0xC0; byte++) {
        if (byte != 0x7F && !out->has_byte[byte]) {
            compilation_fail(out->compilation, "the model has no token for the byte 0x%02X", byte);
        }
    }
}

static void blame_choice(struct graph_builder *out, const struct grammar_choice *choice)
{
    if (choice->label != NULL) {
        error_prepend(out->compilation->error, "%s", choice->label);
    }
}

/* The choices, from after the `trigger` that the first of them begins with. */
static int32_t build_choices(struct graph_builder *out, const struct grammar_source *source,
                             const char *trigger)
{
    struct schema_builder builder = {out, {out->compilation}};
    int32_t *values = MEMORY_NEW(int32_t, source->choice_count + 1);
    int32_t after_call = graph_add(out, (struct node){NODE_EITHER, .other = NODE_END});
    int32_t first = NODE_NOTHING;
    int32_t calls = NODE_NOTHING;
    for (size_t i = 0; i < source->choice_count && !out->compilation->failed; i++) {
        const struct grammar_choice *choice = &source->choices[i];
        const char *before = choice->before != NULL ? choice->before : "";
        assert(text_starts_with(before, trigger));
        int32_t after = graph_literal(out, choice->after, choice->is_call ? after_call : NODE_END);
        unsigned types = choice->is_call || choice->schema == NULL ? TYPE_OBJECT : TYPE_ANY;
        values[i] = schema_build(&builder, choice->schema, types, after);
        first = graph_either(out, first, graph_literal(out, before + strlen(trigger), values[i]));
        if (choice->is_call && source->separator != NULL) {
            calls = graph_either(out, calls, graph_literal(out, before, values[i]));
        }
        if (out->compilation->failed) {
            blame_choice(out, choice);
        }
    }
    calls = graph_literal(out, source->separator, calls);
    out->graph->nodes.items[after_call].next = calls;
    graph_settle(out);
    for (size_t i = 0; i < source->choice_count && !out->compilation->failed; i++) {
        if (out->graph->nodes.items[values[i]].nesting == UNBOUNDED) {
            compilation_fail(out->compilation, "found no %s that satisfies the schema",
                             source->choices[i].is_call ? "object" : "value");
            blame_choice(out, &source->choices[i]);
        }
    }
    free(values);
    schema_builder_free(&builder);
    return first;
}

static int32_t build_answer(struct graph_builder *out, const struct grammar_source *source)
{
    if (source->text == GRAMMAR_TEXT_NEVER) {
        return graph_space(out, build_choices(out, source, ""));
    }
    enum node_kind kind =
        source->text == GRAMMAR_TEXT_BEFORE ? NODE_TAG_ANYWHERE : NODE_TAG_AFTER_SPACE;
    int32_t choices = build_choices(out, source, source->trigger);
    int32_t tag = graph_text(out, kind, source->trigger, choices);
    return graph_either(out, tag, graph_add(out, (struct node){NODE_ANY_TEXT, NODE_END}));
}

static int32_t build_reasoning(struct graph_builder *out, const struct grammar_source *source,
                               int32_t answer)
{
    if (source->reasoning_end == NULL) {
        return answer;
    }
    int32_t reasoning = graph_text(out, NODE_TAG_ANYWHERE, source->reasoning_end, answer);
    if (source->reasoning_start == NULL) {
        return reasoning;
    }
    /* Only where text is free may white space go on without end. */
    int32_t opening =
        source->text == GRAMMAR_TEXT_NEVER
            ? graph_space(out, graph_text(out, NODE_TAG_HERE, source->reasoning_start, reasoning))
            : graph_text(out, NODE_TAG_AFTER_SPACE, source->reasoning_start, reasoning);
    return graph_either(out, opening, answer);
}

bool graph_compile(struct graph *graph, const struct grammar_source *source, const bool *has_byte,
                   struct error *error)
{
    assert(source->choice_count > 0);
    struct compilation compilation = {COMPILATION_WORK_LIMIT, .error = error};
    struct graph_builder out = {graph, &compilation, has_byte};
    graph_add(&out, (struct node){NODE_NOTHING});
    graph_add(&out, (struct node){NODE_RETURN});
    graph_add(&out, (struct node){NODE_END});
    check_bytes(&out);
    graph->start = build_reasoning(&out, source, build_answer(&out, source));
    graph_settle(&out);
    return !compilation.failed;
}
