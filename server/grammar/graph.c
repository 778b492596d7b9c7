#include "server/grammar/graph.h"

#include <string.h>

int32_t graph_add(struct graph_builder *builder, struct node node)
{
    compilation_charge(builder->compilation, sizeof node);
    node.nesting = UNBOUNDED;
    *ARRAY_ADD(&builder->graph->nodes) = node;
    return (int32_t)builder->graph->nodes.count - 1;
}

int32_t graph_either(struct graph_builder *builder, int32_t one, int32_t other)
{
    if (one == NODE_NOTHING || other == NODE_NOTHING) {
        return one == NODE_NOTHING ? other : one;
    }
    return graph_add(builder, (struct node){NODE_EITHER, one, other});
}

int32_t graph_space(struct graph_builder *builder, int32_t next)
{
    return next == NODE_NOTHING ? next : graph_add(builder, (struct node){NODE_SPACE, next});
}

int32_t graph_text(struct graph_builder *builder, enum node_kind kind, const char *text,
                   int32_t next)
{
    size_t length = text != NULL ? strlen(text) : 0;
    if (length == 0 || next == NODE_NOTHING || !compilation_charge(builder->compilation, length)) {
        return next;
    }
    for (size_t i = 0; i < length; i++) {
        if (!builder->has_byte[(uint8_t)text[i]]) {
            compilation_fail(builder->compilation, "the model has no token for the byte 0x%02X",
                             (uint8_t)text[i]);
        }
    }
    struct buffer *bytes = &builder->graph->bytes;
    struct node node = {kind, next, .offset = (int32_t)bytes->length, .length = (int32_t)length};
    buffer_append(bytes, text, length);
    return graph_add(builder, node);
}

int32_t graph_literal(struct graph_builder *builder, const char *text, int32_t next)
{
    return graph_text(builder, NODE_LITERAL, text, next);
}

bool graph_can_finish(const struct graph *graph, const struct node *node, int32_t state,
                      int32_t count)
{
    const struct automaton *automaton = &graph->automata.items[node->automaton];
    if (count < node->least) {
        return graph->bytes.data[node->offset + count * automaton->states.count + state] != 0;
    }
    int32_t distance = automaton->states.items[state].distance;
    return distance < UNBOUNDED && (node->most == UNBOUNDED || count + distance <= node->most);
}

int32_t graph_string(struct graph_builder *builder, int32_t automaton, struct range length,
                     int32_t next)
{
    struct graph *graph = builder->graph;
    const struct automaton *content = &graph->automata.items[automaton];
    size_t states = content->states.count;
    if (length.first > length.last ||
        !compilation_charge(builder->compilation,
                            (size_t)length.first * (states + content->edges.count))) {
        return NODE_NOTHING;
    }
    struct node node = {NODE_STRING,
                        next,
                        .automaton = automaton,
                        .least = length.first,
                        .most = length.last,
                        .offset = (int32_t)graph->bytes.length};
    char *table = buffer_extend(&graph->bytes, (size_t)node.least * states);
    for (int32_t count = node.least; count-- > 0;) {
        for (size_t state = 0; state < states; state++) {
            const struct edge *end = NULL;
            const struct edge *edge = automaton_seek(content, (int32_t)state, 0, &end);
            while (edge != end && !graph_can_finish(graph, &node, edge->target, count + 1)) {
                edge++;
            }
            table[(size_t)count * states + state] = (char)(edge != end);
        }
    }
    return graph_can_finish(graph, &node, 0, 0) ? graph_add(builder, node) : NODE_NOTHING;
}

static int32_t least_nesting(const struct node *nodes, const struct node *node)
{
    int32_t next = nodes[node->next].nesting;
    int32_t other = nodes[node->other].nesting;
    switch (node->kind) {
    case NODE_RETURN:
    case NODE_END:
        return 0;
    case NODE_EITHER:
        return MIN(next, other);
    case NODE_CALL:
        return other < NESTING_LIMIT ? MAX(next, other + 1) : UNBOUNDED;
    case NODE_REPEAT: /* it is only reached through an item like those that it repeats */
        return other;
    default:
        return next;
    }
}

void graph_settle(struct graph_builder *builder)
{
    struct node *nodes = builder->graph->nodes.items;
    size_t count = builder->graph->nodes.count;
    bool changed = true;
    while (changed && compilation_charge(builder->compilation, count / 2)) {
        changed = false;
        for (size_t i = 0; i < count; i++) {
            int32_t nesting = least_nesting(nodes, &nodes[i]);
            changed |= nesting != nodes[i].nesting;
            nodes[i].nesting = nesting;
        }
    }
}

size_t graph_size(const struct graph *graph)
{
    size_t size = graph->nodes.capacity * sizeof(struct node) + graph->bytes.capacity +
                  graph->automata.capacity * sizeof(struct automaton);
    for (size_t i = 0; i < graph->automata.count; i++) {
        size += graph->automata.items[i].states.capacity * sizeof(struct automaton_state) +
                graph->automata.items[i].edges.capacity * sizeof(struct edge);
    }
    return size;
}

void graph_free(struct graph *graph)
{
    for (size_t i = 0; i < graph->automata.count; i++) {
        automaton_free(&graph->automata.items[i]);
    }
    free(graph->automata.items);
    free(graph->nodes.items);
    buffer_free(&graph->bytes);
}
