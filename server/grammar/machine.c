#include "server/grammar/machine.h"

#include <string.h>

/* Beside one for a reading's step. */
enum {
    FOLLOWING_WORK = 2,
    SORTING_WORK = 8,
    NEW_SET_WORK = 32,
};

static const struct reading *readings_of(const struct machine *machine, uint32_t set, size_t *count)
{
    const struct reading *readings = interner_key(&machine->sets, set, count);
    *count /= sizeof *readings;
    return readings;
}

static const struct node *node_of(const struct machine *machine, const struct reading *reading)
{
    return &machine->graph->nodes.items[reading->node];
}

static int compare_readings(const void *left, const void *right)
{
    int order = ((const struct reading *)left)->node - ((const struct reading *)right)->node;
    return order != 0 ? order : memcmp(left, right, sizeof(struct reading));
}

static void start_transitions(struct machine *machine, const struct reading *readings, size_t count)
{
    struct transitions *row = ARRAY_ADD(&machine->transitions);
    memset(row, SET_EMPTY, sizeof *row);
    for (size_t i = 0; i < count; i++) {
        size_t length = 0;
        const char *bytes = reading_candidates(machine->graph, &readings[i], &length);
        if (bytes == NULL) {
            memset(row, UINT8_MAX, sizeof *row);
            return;
        }
        for (size_t j = 0; j < length; j++) {
            row->by_byte[(uint8_t)bytes[j]] = SET_UNKNOWN;
        }
    }
}

/* Reorders the readings. */
static uint32_t add_set(struct machine *machine, struct reading *readings, size_t count)
{
    size_t kept = MIN(count, 1);
    size_t sorted = 1; /* a step mostly keeps the order */
    while (sorted < count && compare_readings(&readings[sorted - 1], &readings[sorted]) <= 0) {
        sorted++;
    }
    if (sorted < count) {
        qsort(readings, count, sizeof *readings, compare_readings);
        machine->work += SORTING_WORK * count;
    }
    for (size_t i = 1; i < count; i++) {
        if (compare_readings(&readings[i], &readings[kept - 1]) != 0) {
            readings[kept++] = readings[i];
        }
    }
    uint32_t set = interner_add(&machine->sets, readings, kept * sizeof *readings);
    if (set == machine->transitions.count) {
        start_transitions(machine, readings, kept);
        machine->work += NEW_SET_WORK;
    }
    return set;
}

void machine_init(struct machine *machine, const struct graph *graph)
{
    *machine = (struct machine){graph};
    add_set(machine, NULL, 0);
}

void machine_free(struct machine *machine)
{
    interner_free(&machine->sets);
    free(machine->transitions.items);
    free(machine->pending.items);
    free(machine->calls.items);
    free(machine->settled.items);
}

size_t machine_size(const struct machine *machine)
{
    return machine->sets.bytes.length + machine->transitions.count * sizeof(struct transitions);
}

static void go_to(struct machine *machine, struct reading reading, int32_t node, int32_t count)
{
    *ARRAY_ADD(&machine->pending) =
        (struct reading){node, reading.callers, .count = count, .nesting = reading.nesting};
}

/* Moves a reading on to the nodes that read bytes, except through a call. */
static void follow(struct machine *machine, struct reading reading)
{
    const struct node *node = node_of(machine, &reading);
    switch (node->kind) {
    case NODE_EITHER:
        go_to(machine, reading, node->next, reading.count);
        go_to(machine, reading, node->other, reading.count);
        return;
    case NODE_REPEAT:
        if (reading.count < node->most) {
            go_to(machine, reading, node->next, reading_next_count(node, reading.count));
        }
        if (reading.count >= node->least) {
            go_to(machine, reading, node->other, 0);
        }
        return;
    case NODE_CALL: /* until the call is made, `at` is the value that it wants */
        reading.node = node->next;
        reading.at = node->other;
        *ARRAY_ADD(&machine->calls) = reading;
        return;
    case NODE_SPACE:
    case NODE_ANY_TEXT:
        go_to(machine, reading, node->next, reading.count);
        break;
    case NODE_NUMBER:
        if (machine->graph->automata.items[node->automaton].states.items[reading.at].distance ==
            0) {
            go_to(machine, reading, node->next, 0);
        }
        break;
    default:
        break;
    }
    *ARRAY_ADD(&machine->settled) = reading;
}

static void follow_pending(struct machine *machine)
{
    uint32_t returned_to = SET_EMPTY;
    while (machine->pending.count > 0) {
        struct reading reading = machine->pending.items[--machine->pending.count];
        machine->work += FOLLOWING_WORK;
        if (reading.nesting + node_of(machine, &reading)->nesting > NESTING_LIMIT) {
            continue;
        }
        if (reading.node != NODE_RETURN) {
            follow(machine, reading);
        } else if (reading.callers != returned_to) {
            returned_to = reading.callers;
            size_t count = 0;
            const struct reading *callers = readings_of(machine, returned_to, &count);
            for (size_t i = 0; i < count; i++) {
                *ARRAY_ADD(&machine->pending) = callers[i];
            }
        }
    }
}

static int compare_calls(const void *left, const void *right)
{
    return ((const struct reading *)left)->at - ((const struct reading *)right)->at;
}

/* The set that the pending readings come to. A value reads a byte before it calls or returns, so
 * one round of calls is enough. */
static uint32_t settle(struct machine *machine)
{
    machine->settled.count = 0;
    machine->calls.count = 0;
    follow_pending(machine);
    struct reading *calls = machine->calls.items;
    if (machine->calls.count > 1) {
        qsort(calls, machine->calls.count, sizeof *calls, compare_calls);
    }
    for (size_t first = 0, end = 0; first < machine->calls.count; first = end) {
        struct reading value = {calls[first].at};
        for (; end < machine->calls.count && calls[end].at == value.node; end++) {
            value.nesting = (uint16_t)MAX(value.nesting, calls[end].nesting + 1);
            calls[end].at = 0;
        }
        value.callers = add_set(machine, calls + first, end - first);
        *ARRAY_ADD(&machine->pending) = value;
    }
    follow_pending(machine);
    return add_set(machine, machine->settled.items, machine->settled.count);
}

uint32_t machine_start(struct machine *machine)
{
    *ARRAY_ADD(&machine->pending) = (struct reading){machine->graph->start};
    return settle(machine);
}

uint32_t machine_step(struct machine *machine, uint32_t set, uint8_t byte)
{
    uint32_t next = machine->transitions.items[set].by_byte[byte];
    if (next != SET_UNKNOWN) {
        return next;
    }
    size_t count = 0;
    const struct reading *readings = readings_of(machine, set, &count);
    enum reading_step step = STEP_REFUSED;
    machine->work += count;
    for (size_t i = count; i-- > 0 && step != STEP_ENDED_TAG;) {
        struct reading reading = readings[i];
        step = reading_step(machine->graph, &reading, byte);
        if (step == STEP_ENDED_TAG) {
            machine->pending.count = 0;
        }
        if (step != STEP_REFUSED) {
            *ARRAY_ADD(&machine->pending) = reading;
        }
    }
    next = machine->pending.count > 0 ? settle(machine) : SET_EMPTY;
    machine->transitions.items[set].by_byte[byte] = next;
    return next;
}

bool machine_may_end(const struct machine *machine, uint32_t set)
{
    size_t count = 0;
    const struct reading *readings = readings_of(machine, set, &count);
    for (size_t i = 0; i < count; i++) {
        if (readings[i].node == NODE_END) {
            return true;
        }
    }
    return false;
}

uint32_t machine_adopt(struct machine *machine, const struct machine *from, uint32_t set,
                       uint32_t *moved)
{
    if (set != SET_EMPTY && moved[set] == SET_EMPTY) {
        size_t count = 0;
        const struct reading *original = readings_of(from, set, &count);
        struct reading *readings = memory_copy(original, count, sizeof *readings);
        for (size_t i = 0; i < count; i++) {
            readings[i].callers = machine_adopt(machine, from, readings[i].callers, moved);
        }
        moved[set] = add_set(machine, readings, count);
        free(readings);
    }
    return moved[set];
}

/* How many characters a string surely has room for, wherever they take its automaton. */
static int32_t sure_room(const struct graph *graph, const struct node *node, int32_t count)
{
    return node->most == UNBOUNDED
               ? UNBOUNDED
               : node->most - count - graph->automata.items[node->automaton].farthest;
}

uint32_t machine_generalize(struct machine *machine, uint32_t set, int32_t horizon)
{
    size_t count = 0;
    const struct reading *readings = readings_of(machine, set, &count);
    bool changed = false;
    machine->settled.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct reading reading = readings[i];
        const struct node *node = node_of(machine, &reading);
        if (node->kind == NODE_STRING && reading.count > node->least &&
            sure_room(machine->graph, node, reading.count) >= horizon) {
            reading.count = node->least;
            changed = true;
        }
        *ARRAY_ADD(&machine->settled) = reading;
    }
    return changed ? add_set(machine, machine->settled.items, count) : set;
}

int32_t machine_plain_length(const struct machine *machine, uint32_t set, int32_t horizon)
{
    const struct graph *graph = machine->graph;
    size_t count = 0;
    const struct reading *readings = readings_of(machine, set, &count);
    int32_t all = -1;
    int32_t any = 0;
    for (size_t i = 0; i < count; i++) {
        const struct reading *reading = &readings[i];
        const struct node *node = node_of(machine, reading);
        if (node->kind != NODE_STRING || reading->spelling != 0) {
            any = horizon;
            continue;
        }
        const struct automaton_state *state =
            &graph->automata.items[node->automaton].states.items[reading->at];
        bool can_be_padded =
            state->all_plain == UNBOUNDED && sure_room(graph, node, node->least) >= 0;
        if (reading->count >= node->least || can_be_padded) {
            all = MAX(all, MIN(state->all_plain, sure_room(graph, node, reading->count)));
        }
        any = MAX(any, MIN(state->any_plain, node->most - reading->count));
    }
    any = MIN(any, horizon);
    return all >= any ? any : -1;
}
