#include "server/grammar/automaton.h"

#include <string.h>
#include <utf8proc.h>

static const struct range plain_ranges[] = {
    {' ', '"' - 1},
    {'"' + 1, '\\' - 1},
    {'\\' + 1, 0x2027},
    {0x202A, FIRST_SURROGATE - 1},
    {LAST_SURROGATE + 1, LAST_CHARACTER},
};

static int32_t count_plain(struct range range)
{
    int32_t count = 0;
    for (size_t i = 0; i < COUNT_OF(plain_ranges); i++) {
        int32_t first = MAX(range.first, plain_ranges[i].first);
        count += MAX(0, MIN(range.last, plain_ranges[i].last) - first + 1);
    }
    return count;
}

bool automaton_is_plain(int32_t character)
{
    return count_plain((struct range){character, character}) > 0;
}

void automaton_add_state(struct automaton *automaton, bool matches)
{
    *ARRAY_ADD(&automaton->states) = (struct automaton_state){
        .first_edge = (int32_t)automaton->edges.count,
        .distance = matches ? 0 : UNBOUNDED,
        .all_plain = UNBOUNDED,
        .any_plain = UNBOUNDED,
    };
}

static void append_edge(struct automaton *automaton, int32_t first, int32_t last, int32_t target)
{
    if (first > last) {
        return;
    }
    struct automaton_state *state = &automaton->states.items[automaton->states.count - 1];
    if (state->edge_count > 0) {
        struct edge *previous = &automaton->edges.items[automaton->edges.count - 1];
        if (previous->target == target && previous->range.last + 1 == first) {
            previous->range.last = last;
            return;
        }
    }
    *ARRAY_ADD(&automaton->edges) = (struct edge){{first, last}, target};
    state->edge_count++;
}

void automaton_add_edge(struct automaton *automaton, struct range range, int32_t target)
{
    append_edge(automaton, range.first, MIN(range.last, FIRST_SURROGATE - 1), target);
    append_edge(automaton, MAX(range.first, LAST_SURROGATE + 1), range.last, target);
}

static bool lower(int32_t *value, int32_t to)
{
    bool lowered = to < *value;
    *value = MIN(*value, to);
    return lowered;
}

static bool lower_distance(const struct automaton *automaton, struct automaton_state *state)
{
    int32_t least = UNBOUNDED;
    for (int32_t i = 0; i < state->edge_count; i++) {
        int32_t target = automaton->edges.items[state->first_edge + i].target;
        least = MIN(least, automaton->states.items[target].distance + 1);
    }
    return lower(&state->distance, least);
}

static bool lower_plain_lengths(const struct automaton *automaton, struct automaton_state *state)
{
    int32_t missing = count_plain((struct range){0, LAST_CHARACTER});
    int32_t all = UNBOUNDED;
    int32_t any = 0;
    for (int32_t i = 0; i < state->edge_count; i++) {
        const struct edge *edge = &automaton->edges.items[state->first_edge + i];
        const struct automaton_state *target = &automaton->states.items[edge->target];
        int32_t count = target->distance < UNBOUNDED ? count_plain(edge->range) : 0;
        if (count > 0) {
            missing -= count;
            all = MIN(all, target->all_plain + 1);
            any = MAX(any, target->any_plain + 1);
        }
    }
    bool lowered = lower(&state->all_plain, missing == 0 ? all : 0);
    return lower(&state->any_plain, any) || lowered;
}

/* Most edges lead to later states, so going backwards takes few passes. */
static void settle(struct automaton *automaton, struct compilation *compilation,
                   bool (*improve)(const struct automaton *, struct automaton_state *))
{
    bool changed = true;
    while (changed &&
           compilation_charge(compilation, automaton->states.count + automaton->edges.count)) {
        changed = false;
        for (size_t i = automaton->states.count; i-- > 0;) {
            changed |= improve(automaton, &automaton->states.items[i]);
        }
    }
}

void automaton_finish(struct automaton *automaton, struct compilation *compilation)
{
    compilation_charge(compilation, automaton->states.count * sizeof(struct automaton_state) +
                                        automaton->edges.count * sizeof(struct edge));
    settle(automaton, compilation, lower_distance);
    settle(automaton, compilation, lower_plain_lengths);
    for (size_t i = 0; i < automaton->states.count; i++) {
        if (automaton->states.items[i].distance < UNBOUNDED) {
            automaton->farthest = MAX(automaton->farthest, automaton->states.items[i].distance);
        }
    }
}

/* What is left of a text. */
struct rest {
    const uint8_t *bytes;
    size_t length;
};

static int compare_rests(const void *left, const void *right)
{
    const struct rest *a = left;
    const struct rest *b = right;
    int order = memcmp(a->bytes, b->bytes, MIN(a->length, b->length));
    return order != 0 ? order : (a->length > b->length) - (a->length < b->length);
}

static int32_t take_character(struct rest *rest)
{
    int32_t character = 0;
    utf8proc_ssize_t size =
        utf8proc_iterate(rest->bytes, (utf8proc_ssize_t)rest->length, &character);
    rest->bytes += MAX(size, 1);
    rest->length -= (size_t)MAX(size, 1);
    return character;
}

/* A trie. Each state stands for the run of sorted texts that begin with what it has read. */
void automaton_build_except(struct automaton *automaton, const struct interner *texts,
                            struct compilation *compilation)
{
    int32_t count = (int32_t)texts->keys.count;
    struct rest *rests = MEMORY_NEW(struct rest, texts->keys.count + 1);
    for (int32_t i = 0; i < count; i++) {
        rests[i].bytes = interner_key(texts, (size_t)i, &rests[i].length);
    }
    qsort(rests, texts->keys.count, sizeof *rests, compare_rests);
    ARRAY_OF(struct range) runs = {0};
    *ARRAY_ADD(&runs) = (struct range){0, count - 1};
    int32_t unlike_all = count > 0 ? 1 : 0;
    if (count > 0) {
        *ARRAY_ADD(&runs) = (struct range){0, -1};
    }
    for (size_t state = 0; state < runs.count; state++) {
        struct range run = runs.items[state];
        bool is_text = run.first <= run.last && rests[run.first].length == 0;
        automaton_add_state(automaton, !is_text);
        int32_t uncovered = 0;
        for (int32_t i = run.first + is_text; i <= run.last; i++) {
            int32_t character = take_character(&rests[i]);
            if (character >= uncovered) {
                automaton_add_edge(automaton, (struct range){uncovered, character - 1}, unlike_all);
                automaton_add_edge(automaton, (struct range){character, character},
                                   (int32_t)runs.count);
                ARRAY_ADD(&runs)->first = i;
                uncovered = character + 1;
            }
            runs.items[runs.count - 1].last = i;
        }
        automaton_add_edge(automaton, (struct range){uncovered, LAST_CHARACTER}, unlike_all);
    }
    free(runs.items);
    free(rests);
    automaton_finish(automaton, compilation);
}

/* A state of each of two automata. */
struct pair {
    int32_t own;
    int32_t other;
};

enum {
    NO_STATE = -1, /* where a character without an edge leads */
    PAIR_WORK = 16,
};

/* Where the first character of `range` leads. Cuts the range to those that surely lead there too.
 */
static int32_t follow_range(const struct automaton *automaton, int32_t state, struct range *range)
{
    const struct edge *end = NULL;
    const struct edge *edge =
        state != NO_STATE ? automaton_seek(automaton, state, range->first, &end) : NULL;
    if (edge == end) {
        return NO_STATE;
    }
    bool covers = edge->range.first <= range->first;
    range->last = MIN(range->last, covers ? edge->range.last : edge->range.first - 1);
    return covers ? edge->target : NO_STATE;
}

static bool matches_at(const struct automaton *automaton, int32_t state)
{
    return state != NO_STATE && automaton->states.items[state].distance == 0;
}

void automaton_narrow(struct automaton *automaton, const struct automaton *other, bool opposite,
                      struct compilation *compilation)
{
    struct automaton own = *automaton;
    struct interner pairs = {0};
    *automaton = (struct automaton){0};
    interner_add(&pairs, &(struct pair){0}, sizeof(struct pair));
    for (size_t state = 0; state < pairs.keys.count && !compilation->failed; state++) {
        size_t length = 0;
        struct pair from = *(const struct pair *)interner_key(&pairs, state, &length);
        automaton_add_state(automaton, matches_at(&own, from.own) &&
                                           matches_at(other, from.other) != opposite);
        for (int32_t first = 0;
             first <= LAST_CHARACTER && compilation_charge(compilation, PAIR_WORK);) {
            struct range range = {first, LAST_CHARACTER};
            struct pair to = {follow_range(&own, from.own, &range), NO_STATE};
            if (to.own != NO_STATE) {
                to.other = follow_range(other, from.other, &range);
            }
            if (to.own != NO_STATE && (to.other != NO_STATE || opposite)) {
                automaton_add_edge(automaton, range, (int32_t)interner_add(&pairs, &to, sizeof to));
            }
            first = range.last + 1;
        }
    }
    interner_free(&pairs);
    automaton_free(&own);
    automaton_finish(automaton, compilation);
}

const struct edge *automaton_seek(const struct automaton *automaton, int32_t state,
                                  int32_t character, const struct edge **end)
{
    const struct automaton_state *from = &automaton->states.items[state];
    if (from->edge_count == 0) {
        return *end = NULL;
    }
    const struct edge *low = automaton->edges.items + from->first_edge;
    *end = low + from->edge_count;
    for (const struct edge *high = *end; low < high;) {
        const struct edge *middle = low + (high - low) / 2;
        if (middle->range.last < character) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

int64_t automaton_match(const struct automaton *automaton, const char *text, size_t length)
{
    int32_t state = 0;
    int64_t count = 0;
    for (struct rest rest = {(const uint8_t *)text, length}; rest.length > 0; count++) {
        int32_t character = take_character(&rest);
        const struct edge *end = NULL;
        const struct edge *edge = automaton_seek(automaton, state, character, &end);
        if (edge == end || edge->range.first > character) {
            return -1;
        }
        state = edge->target;
    }
    return automaton->states.items[state].distance == 0 ? count : -1;
}

void automaton_free(struct automaton *automaton)
{
    free(automaton->states.items);
    free(automaton->edges.items);
}
