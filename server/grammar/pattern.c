/* Regular expressions. JSON Schema names those of ECMA-262, and many validators use Python's. Where
 * the two differ, a class keeps only the characters that both match, and syntax is refused. */
#include "server/grammar/nfa.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

enum {
    END = -1,
    NO_PART = -1,
    GROUP_DEPTH_LIMIT = 64, /* keeps the recursion within any thread's stack */
};

/* A class, an anchor or a group, with the number of times that it comes. */
struct part {
    struct nfa_node node; /* NFA_EITHER for a group */
    int32_t last;         /* of a group: the last part of its last alternative */
    int32_t earlier;      /* of a group: a group of the alternatives before that one */
    int32_t previous;     /* in its sequence */
    int32_t least;
    int32_t most;
};

struct parser {
    const char *at;
    const char *end;
    bool forbids; /* it reads what must not match, so what only one dialect matches counts as in */
    struct nfa nfa;
    ARRAY_OF(struct part) parts;
};

/* The first `sure_count` ranges match in both dialects, and the rest may match in one. */
static const struct shorthand {
    char letter;
    size_t sure_count;
    size_t count;
    struct range ranges[12];
} shorthands[] = {
    {'d', 1, 2, {{'0', '9'}, {0x80, LAST_CHARACTER}}},
    {'w', 4, 5, {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0x80, LAST_CHARACTER}}},
    {'s',
     9,
     12,
     {{'\t', '\r'},
      {' ', ' '},
      {0xA0, 0xA0},
      {0x1680, 0x1680},
      {0x2000, 0x200A},
      {0x2028, 0x2029},
      {0x202F, 0x202F},
      {0x205F, 0x205F},
      {0x3000, 0x3000},
      {0x1C, 0x1F},
      {0x85, 0x85},
      {0xFEFF, 0xFEFF}}},
};

static int32_t refuse(struct parser *parser, const char *what)
{
    compilation_fail(parser->nfa.compilation, "%s", what);
    parser->at = parser->end;
    return END;
}

static int32_t peek(const struct parser *parser)
{
    return parser->at < parser->end ? (unsigned char)*parser->at : END;
}

static bool take(struct parser *parser, const char *text)
{
    size_t length = strlen(text);
    bool found =
        (size_t)(parser->end - parser->at) >= length && memcmp(parser->at, text, length) == 0;
    parser->at += found ? length : 0;
    return found;
}

static int32_t take_character(struct parser *parser)
{
    int32_t character = END;
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)parser->at, parser->end - parser->at, &character);
    if (size <= 0) {
        return refuse(parser, "it ends inside a class or an escape");
    }
    parser->at += size;
    return character;
}

static void add_range(struct parser *parser, int32_t first, int32_t last)
{
    if (first <= last && compilation_charge(parser->nfa.compilation, 8 * sizeof(struct range))) {
        *ARRAY_ADD(&parser->nfa.ranges) = (struct range){first, last};
    }
}

static int compare_ranges(const void *left, const void *right)
{
    return ((const struct range *)left)->first - ((const struct range *)right)->first;
}

/* Replaces the ranges from `start` on with the characters that they leave out. */
static void invert(struct parser *parser, size_t start)
{
    if (parser->nfa.compilation->failed) {
        return;
    }
    size_t count = parser->nfa.ranges.count - start;
    struct range *ranges = memory_copy(parser->nfa.ranges.items + start, count, sizeof *ranges);
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    parser->nfa.ranges.count = start;
    int32_t uncovered = 0;
    for (size_t i = 0; i < count; i++) {
        add_range(parser, uncovered, ranges[i].first - 1);
        uncovered = MAX(uncovered, ranges[i].last + 1);
    }
    add_range(parser, uncovered, LAST_CHARACTER);
    free(ranges);
}

/* Reads \d and the like. In a class that will be `negated`, doubtful characters count as in. */
static bool take_shorthand(struct parser *parser, bool negated)
{
    for (size_t i = 0; i < COUNT_OF(shorthands); i++) {
        const struct shorthand *set = &shorthands[i];
        bool opposite = take(parser, (char[]){'\\', (char)toupper(set->letter), '\0'});
        if (opposite || take(parser, (char[]){'\\', set->letter, '\0'})) {
            size_t start = parser->nfa.ranges.count;
            bool takes_doubtful = opposite ^ negated ^ parser->forbids;
            for (size_t j = 0; j < (takes_doubtful ? set->count : set->sure_count); j++) {
                add_range(parser, set->ranges[j].first, set->ranges[j].last);
            }
            if (opposite) {
                invert(parser, start);
            }
            return true;
        }
    }
    return false;
}

static int32_t take_hex(struct parser *parser, size_t digits)
{
    char text[8] = "";
    for (size_t i = 0; i < digits; i++) {
        if (!isxdigit(peek(parser))) {
            return refuse(parser, "an escape lacks hexadecimal digits");
        }
        text[i] = *parser->at++;
    }
    return (int32_t)strtol(text, NULL, 16);
}

static int32_t take_literal(struct parser *parser)
{
    static const char letters[] = "tnrfv";
    static const char controls[] = "\t\n\r\f\v";
    if (!take(parser, "\\")) {
        return take_character(parser);
    }
    int32_t character = take_character(parser);
    if (character > 'z' || !isalnum(character)) {
        return character;
    }
    if (character == 'x' || character == 'u') {
        return take_hex(parser, character == 'x' ? 2 : 4);
    }
    if (character == '0' && !isdigit(peek(parser))) {
        return 0;
    }
    const char *letter = strchr(letters, character);
    if (letter == NULL) {
        compilation_fail(parser->nfa.compilation, "the escape \\%c is not supported", character);
        return END;
    }
    return controls[letter - letters];
}

static void take_class(struct parser *parser)
{
    size_t start = parser->nfa.ranges.count;
    bool negated = take(parser, "^");
    if (peek(parser) == ']') {
        refuse(parser, "a class that begins with ] is not supported");
    }
    while (!parser->nfa.compilation->failed && !take(parser, "]")) {
        if (take_shorthand(parser, negated)) {
            continue;
        }
        int32_t first = take_literal(parser);
        int32_t last = first;
        if (parser->end - parser->at > 1 && parser->at[1] != ']' && take(parser, "-")) {
            last = take_literal(parser);
        }
        if (last < first) {
            refuse(parser, "a range in a class runs backwards");
        }
        add_range(parser, first, last);
    }
    if (negated) {
        invert(parser, start);
    }
}

static struct nfa_node take_characters(struct parser *parser)
{
    size_t start = parser->nfa.ranges.count;
    if (take(parser, "[")) {
        take_class(parser);
    } else if (take(parser, ".")) {
        add_range(parser, '\n', '\n');
        if (!parser->forbids) {
            add_range(parser, '\r', '\r');
            add_range(parser, 0x2028, 0x2029);
        }
        invert(parser, start);
    } else if (!take_shorthand(parser, false)) {
        int32_t character = take_literal(parser);
        add_range(parser, character, character);
    }
    return (struct nfa_node){NFA_RANGES, .first_range = (int32_t)start,
                             .range_count = (int32_t)(parser->nfa.ranges.count - start)};
}

static int32_t take_count(struct parser *parser, int32_t if_absent)
{
    int64_t count = isdigit(peek(parser)) ? 0 : if_absent;
    while (isdigit(peek(parser))) {
        count = count * 10 + *parser->at++ - '0';
        count = MIN(count, UNBOUNDED - 1);
    }
    return (int32_t)count;
}

static bool take_repeat(struct parser *parser, struct part *part)
{
    const char *start = parser->at;
    int32_t sign = peek(parser);
    if (take(parser, "*") || take(parser, "+") || take(parser, "?")) {
        part->least = sign == '+';
        part->most = sign == '?' ? 1 : UNBOUNDED;
        return true;
    }
    if (take(parser, "{") && peek(parser) != '}') {
        int32_t least = take_count(parser, END);
        int32_t most = take(parser, ",") ? take_count(parser, UNBOUNDED) : least;
        if (take(parser, "}")) {
            if (least == END || least > most) {
                refuse(parser, "a count must be {n}, {n,} or {n,m}, with n at most m");
            }
            part->least = least;
            part->most = most;
            return true;
        }
    }
    parser->at = start; /* any other brace stands for itself */
    return false;
}

static int32_t add_part(struct parser *parser, struct part part)
{
    if (!compilation_charge(parser->nfa.compilation, sizeof part)) {
        parser->at = parser->end;
    }
    *ARRAY_ADD(&parser->parts) = part;
    return (int32_t)parser->parts.count - 1;
}

static void skip_group_prefix(struct parser *parser)
{
    if (take(parser, "?=") || take(parser, "?!") || take(parser, "?<=") || take(parser, "?<!")) {
        refuse(parser, "lookahead is supported only right after a leading ^, and lookbehind never");
    } else if (take(parser, "?<") || take(parser, "?P<")) {
        while (isalnum(peek(parser)) || peek(parser) == '_') {
            parser->at++;
        }
        if (!take(parser, ">")) {
            refuse(parser, "a group's name is not closed");
        }
    } else if (!take(parser, "?:") && peek(parser) == '?') {
        refuse(parser, "flags and other (? groups are not supported");
    }
}

static struct part take_alternatives(struct parser *parser, int depth);

static struct part take_part(struct parser *parser, int depth)
{
    struct part part = {.least = 1, .most = 1};
    if (take_repeat(parser, &part)) {
        refuse(parser, "a repeat has nothing to repeat");
    } else if (take(parser, "(")) {
        skip_group_prefix(parser);
        if (depth == GROUP_DEPTH_LIMIT) {
            refuse(parser, "its groups nest too deeply");
        }
        part = take_alternatives(parser, depth + 1);
        if (!take(parser, ")")) {
            refuse(parser, "a group is not closed");
        }
    } else if (take(parser, "^")) {
        part.node.kind = NFA_AT_START;
    } else if (take(parser, "$")) {
        part.node.kind = NFA_AT_END;
    } else {
        part.node = take_characters(parser);
    }
    if (take_repeat(parser, &part)) {
        take(parser, "?"); /* a lazy repeat matches the same texts */
    }
    return part;
}

static struct part take_alternatives(struct parser *parser, int depth)
{
    struct part group = {{NFA_EITHER}, NO_PART, NO_PART, .least = 1, .most = 1};
    while (peek(parser) != END && peek(parser) != ')') {
        if (take(parser, "|")) {
            group.earlier = add_part(parser, group);
            group.last = NO_PART;
        } else {
            struct part part = take_part(parser, depth);
            part.previous = group.last;
            group.last = add_part(parser, part);
        }
    }
    return group;
}

static int32_t emit_repeated(struct parser *parser, const struct part *part, int32_t next);

static int32_t emit_once(struct parser *parser, const struct part *part, int32_t next)
{
    if (part->node.kind != NFA_EITHER) {
        struct nfa_node node = part->node;
        node.next = next;
        int32_t start = nfa_add(&parser->nfa, node);
        /* Python's $ also matches before a last line feed. */
        return node.kind == NFA_AT_END && parser->forbids
                   ? nfa_either(&parser->nfa, start, nfa_range(&parser->nfa, '\n', '\n', start))
                   : start;
    }
    int32_t start = NFA_NOTHING;
    while (part != NULL && !parser->nfa.compilation->failed) {
        int32_t sequence = next;
        for (int32_t at = part->last; at != NO_PART; at = parser->parts.items[at].previous) {
            sequence = emit_repeated(parser, &parser->parts.items[at], sequence);
        }
        start = nfa_either(&parser->nfa, sequence, start);
        part = part->earlier != NO_PART ? &parser->parts.items[part->earlier] : NULL;
    }
    return start;
}

static int32_t emit_repeated(struct parser *parser, const struct part *part, int32_t next)
{
    struct nfa *nfa = &parser->nfa;
    int32_t start = next;
    compilation_charge(nfa->compilation, 1);
    if (part->most == UNBOUNDED) {
        start = nfa_either(nfa, NFA_NOTHING, next);
        int32_t body = emit_once(parser, part, start);
        nfa->nodes.items[start].next = body;
    } else {
        for (int32_t i = part->least; i < part->most && !nfa->compilation->failed; i++) {
            start = nfa_either(nfa, emit_once(parser, part, start), next);
        }
    }
    for (int32_t i = 0; i < part->least && !nfa->compilation->failed; i++) {
        start = emit_once(parser, part, start);
    }
    return start;
}

/* Compiles up to the end or a `)`, and says whether that was one sequence with no alternatives. */
static bool compile_alternatives(struct parser *parser, bool searches, struct automaton *automaton)
{
    parser->nfa = nfa_create(parser->nfa.compilation);
    parser->parts.count = 0;
    struct part whole = take_alternatives(parser, 0);
    int32_t start = emit_once(parser, &whole, NFA_MATCH);
    start = searches ? nfa_range_loop(&parser->nfa, 0, LAST_CHARACTER, start) : start;
    nfa_finish(&parser->nfa, start, automaton);
    return whole.earlier == NO_PART;
}

static bool take_lookahead(struct parser *parser)
{
    parser->forbids = take(parser, "(?!");
    return parser->forbids || take(parser, "(?=");
}

/* Lookaheads at the start are further patterns, which the whole text must match or must not. */
static void compile_lookaheads(struct parser *parser, struct automaton *automaton)
{
    struct compilation *compilation = parser->nfa.compilation;
    struct automaton part = {0};
    pattern_compile("", 0, automaton, compilation);
    for (bool looks = true; looks && !compilation->failed; part = (struct automaton){0}) {
        looks = take_lookahead(parser);
        bool is_sequence = compile_alternatives(parser, false, &part);
        if (looks && !take(parser, ")")) {
            refuse(parser, "a group is not closed");
        } else if (!looks && !is_sequence) {
            refuse(parser, "after a lookahead, alternatives must stand in a group");
        }
        automaton_narrow(automaton, &part, parser->forbids, compilation);
        automaton_free(&part);
    }
}

void pattern_compile(const char *pattern, size_t length, struct automaton *automaton,
                     struct compilation *compilation)
{
    struct parser parser = {pattern, pattern + length, .nfa.compilation = compilation};
    struct parser ahead = parser;
    if (take(&ahead, "^") && take_lookahead(&ahead)) {
        take(&parser, "^");
        compile_lookaheads(&parser, automaton);
    } else {
        compile_alternatives(&parser, true, automaton);
    }
    if (peek(&parser) != END) {
        refuse(&parser, "a ) closes no group");
    }
    free(parser.parts.items);
}
