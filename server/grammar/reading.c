#include "server/grammar/reading.h"

#include <ctype.h>
#include <string.h>

/* White space is one space, or one or two line feeds and an indent. It is bounded because a model
 * that is denied what it wants to say will write white space for ever. */
enum {
    LINE_FEED_LIMIT = 2,
    INDENT_LIMIT = 32,
};

/* The values of `spelling`. An escape counts its bytes so far, as in \ud83d\ude00. */
enum {
    AFTER_BACKSLASH = 1,
    AFTER_FIRST_UNIT = 6,
    AFTER_SECOND_U = 8,
    AFTER_SECOND_UNIT = 12,
    /* Plus the bytes to come. The character has been counted, as all that it can become are alike.
     */
    UTF8_SETTLED = 16,
    UTF8_OPEN = 32, /* plus four times the bytes after the first, plus those to come */
    FIRST_ASTRAL = 0x10000,
};

int32_t reading_next_count(const struct node *node, int32_t count)
{
    return node->most == UNBOUNDED ? MIN(count + 1, node->least) : count + 1;
}

static bool leave(struct reading *reading, const struct node *node)
{
    reading->node = node->next;
    reading->at = 0;
    return true;
}

/* The first edge that a character from `range` could take, and still let the text end. */
static const struct edge *find_edge(const struct graph *graph, const struct reading *reading,
                                    struct range range)
{
    const struct node *node = &graph->nodes.items[reading->node];
    const struct edge *end = NULL;
    const struct edge *edge =
        automaton_seek(&graph->automata.items[node->automaton], reading->at, range.first, &end);
    for (; range.first <= range.last && edge != end && edge->range.first <= range.last; edge++) {
        if (graph_can_finish(graph, node, edge->target, reading->count + 1)) {
            return edge;
        }
    }
    return NULL;
}

static bool take_edge(const struct graph *graph, struct reading *reading, const struct edge *edge)
{
    if (edge == NULL) {
        return false;
    }
    reading->at = edge->target;
    reading->count = reading_next_count(&graph->nodes.items[reading->node], reading->count);
    reading->partial = 0;
    reading->spelling = 0;
    return true;
}

static bool take_character(const struct graph *graph, struct reading *reading, int32_t character)
{
    return take_edge(graph, reading,
                     find_edge(graph, reading, (struct range){character, character}));
}

/* `bits` are those so far of a character with `more` bytes after its first, and `left` to come. */
static bool take_utf8_bits(const struct graph *graph, struct reading *reading, uint32_t bits,
                           int more, int left)
{
    static const int32_t shortest_form[] = {0, 0x80, 0x800, FIRST_ASTRAL};
    struct range block = {(int32_t)(bits << 6 * left), (int32_t)((bits + 1) << 6 * left) - 1};
    struct range range = {MAX(block.first, shortest_form[more]), block.last};
    const struct edge *edge = find_edge(graph, reading, range);
    if (edge == NULL) {
        return false;
    }
    if (range.first == block.first && edge->range.first <= block.first &&
        edge->range.last >= block.last) {
        take_edge(graph, reading, edge);
        reading->spelling = (uint16_t)(left > 0 ? UTF8_SETTLED + left : 0);
    } else {
        reading->partial = bits;
        reading->spelling = (uint16_t)(UTF8_OPEN + 4 * more + left);
    }
    return true;
}

static bool take_continuation(const struct graph *graph, struct reading *reading, uint8_t byte)
{
    if ((byte & 0xC0) != 0x80) {
        return false;
    }
    if (reading->spelling < UTF8_OPEN) {
        reading->spelling = reading->spelling == UTF8_SETTLED + 1 ? 0 : reading->spelling - 1;
        return true;
    }
    int code = reading->spelling - UTF8_OPEN;
    return take_utf8_bits(graph, reading, reading->partial << 6 | (byte & 0x3FU), code / 4,
                          code % 4 - 1);
}

/* The characters that pairs of surrogates from these ranges stand for. */
static struct range astral_range(struct range high, struct range low)
{
    high =
        (struct range){MAX(high.first, FIRST_SURROGATE), MIN(high.last, FIRST_LOW_SURROGATE - 1)};
    low = (struct range){MAX(low.first, FIRST_LOW_SURROGATE), MIN(low.last, LAST_SURROGATE)};
    if (high.first > high.last || low.first > low.last) {
        return (struct range){0, -1};
    }
    return (struct range){FIRST_ASTRAL + ((high.first & 0x3FF) << 10) + (low.first & 0x3FF),
                          FIRST_ASTRAL + ((high.last & 0x3FF) << 10) + (low.last & 0x3FF)};
}

static bool take_hex_digit(const struct graph *graph, struct reading *reading, uint8_t byte)
{
    if (!isxdigit(byte)) {
        return false;
    }
    reading->partial =
        reading->partial << 4 | (uint32_t)(byte <= '9' ? byte - '0' : tolower(byte) - 'a' + 10);
    bool second = ++reading->spelling > AFTER_FIRST_UNIT;
    int shift = 4 * ((second ? AFTER_SECOND_UNIT : AFTER_FIRST_UNIT) - reading->spelling);
    uint32_t bits = reading->partial << shift;
    struct range unit = {(int32_t)(bits & 0xFFFF), (int32_t)((bits & 0xFFFF) + (1U << shift) - 1)};
    struct range before = {(int32_t)(bits >> 16), (int32_t)(bits >> 16)};
    const struct edge *edge = find_edge(graph, reading, second ? astral_range(before, unit) : unit);
    if (edge != NULL) {
        return shift > 0 || take_edge(graph, reading, edge);
    }
    return !second &&
           find_edge(graph, reading, astral_range(unit, (struct range){0, UINT16_MAX})) != NULL;
}

static bool take_escape(const struct graph *graph, struct reading *reading, uint8_t byte)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    if (reading->spelling == AFTER_BACKSLASH && byte != 'u') {
        const char *letter = memchr(letters, byte, sizeof letters - 1);
        return letter != NULL && take_character(graph, reading, meanings[letter - letters]);
    }
    if (reading->spelling == AFTER_FIRST_UNIT) {
        reading->spelling++;
        return byte == '\\';
    }
    if (reading->spelling == AFTER_BACKSLASH || reading->spelling == AFTER_SECOND_U - 1) {
        reading->spelling++;
        return byte == 'u';
    }
    return take_hex_digit(graph, reading, byte);
}

static bool step_string(const struct graph *graph, struct reading *reading, uint8_t byte)
{
    const struct node *node = &graph->nodes.items[reading->node];
    if (reading->spelling != 0) {
        return reading->spelling < UTF8_SETTLED ? take_escape(graph, reading, byte)
                                                : take_continuation(graph, reading, byte);
    }
    if (byte == '"') {
        const struct automaton *content = &graph->automata.items[node->automaton];
        bool whole =
            reading->count >= node->least && content->states.items[reading->at].distance == 0;
        reading->count = 0;
        return whole && leave(reading, node);
    }
    if (byte == '\\') {
        reading->spelling = AFTER_BACKSLASH;
        return find_edge(graph, reading, (struct range){0, LAST_CHARACTER}) != NULL;
    }
    if (byte < 0x80) {
        return byte >= ' ' && take_character(graph, reading, byte);
    }
    int more = (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
    return more > 0 && byte < 0xF8 &&
           take_utf8_bits(graph, reading, byte & (0x3FU >> more), more, more);
}

static bool step_space(struct reading *reading, const struct node *node, uint8_t byte)
{
    if (byte == '\n') {
        return ++reading->at <= LINE_FEED_LIMIT;
    }
    if (reading->at == 0) {
        return byte == ' ' && leave(reading, node);
    }
    reading->at = MAX(reading->at, LINE_FEED_LIMIT) + 1;
    return (byte == ' ' || byte == '\t') && reading->at <= LINE_FEED_LIMIT + INDENT_LIMIT;
}

/* A tag's first byte occurs in it only once, so no tag can begin within a miss. */
static bool miss_tag(struct reading *reading, const struct node *node, const char *tag, char byte)
{
    if (node->kind == NODE_TAG_ANYWHERE) {
        reading->at = byte == tag[0];
        return true;
    }
    return node->kind == NODE_TAG_AFTER_SPACE && reading->at == 0 && isspace((uint8_t)byte);
}

enum reading_step reading_step(const struct graph *graph, struct reading *reading, uint8_t byte)
{
    const struct node *node = &graph->nodes.items[reading->node];
    bool taken = false;
    switch (node->kind) {
    case NODE_END:
        break;
    case NODE_ANY_TEXT:
        taken = true;
        break;
    case NODE_SPACE:
        taken = step_space(reading, node, byte);
        break;
    case NODE_STRING:
        taken = step_string(graph, reading, byte);
        break;
    case NODE_NUMBER:
        taken = take_character(graph, reading, byte);
        break;
    default: {
        const char *text = graph->bytes.data + node->offset;
        if (text[reading->at] != (char)byte) {
            taken = miss_tag(reading, node, text, (char)byte);
        } else if (++reading->at == node->length) {
            leave(reading, node);
            return node->kind == NODE_LITERAL ? STEP_TAKEN : STEP_ENDED_TAG;
        } else {
            taken = true;
        }
    }
    }
    return taken ? STEP_TAKEN : STEP_REFUSED;
}

const char *reading_candidates(const struct graph *graph, const struct reading *reading,
                               size_t *count)
{
    const struct node *node = &graph->nodes.items[reading->node];
    if (node->kind == NODE_LITERAL || node->kind == NODE_TAG_HERE) {
        *count = 1;
        return graph->bytes.data + node->offset + reading->at;
    }
    const char *bytes = node->kind == NODE_END      ? ""
                        : node->kind == NODE_SPACE  ? " \t\n"
                        : node->kind == NODE_NUMBER ? "0123456789+-.eE"
                                                    : NULL;
    *count = bytes != NULL ? strlen(bytes) : 0;
    return bytes;
}
