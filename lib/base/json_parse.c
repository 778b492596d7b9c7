/* Strict parsing: one pass refuses what cJSON would let through, then cJSON builds the tree. */
#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <endian.h>
#include <limits.h>
#include <string.h>

/* Integers of up to this many digits are exact as doubles. */
enum {
    EXACT_DIGITS = 15
};

struct spelling {
    size_t ordinal; /* among the document's numbers */
    const char *start;
    size_t length;
};

struct scan {
    const char *at;
    const char *end;
    const char *problem;
    size_t numbers;
    ARRAY_OF(struct spelling) spellings;
    ARRAY_OF(const char *) nul_escapes;
};

static const char NUL_ESCAPE[] = "\\u0000";
enum {
    ESCAPE_LENGTH = sizeof NUL_ESCAPE - 1
};

static int peek(const struct scan *scan)
{
    return scan->at < scan->end ? (unsigned char)*scan->at : -1;
}

static void scan_escape(struct scan *scan)
{
    size_t left = (size_t)(scan->end - scan->at);
    if (left < 2 || scan->at[1] != 'u') {
        scan->at += MIN(left, 2);
        return;
    }
    for (size_t i = 2; i < ESCAPE_LENGTH; i++) {
        if (i >= left || !isxdigit((unsigned char)scan->at[i])) {
            scan->problem = "a \\u escape without four hex digits";
            return;
        }
    }
    if (memcmp(scan->at, NUL_ESCAPE, ESCAPE_LENGTH) == 0) {
        *ARRAY_ADD(&scan->nul_escapes) = scan->at;
    }
    scan->at += ESCAPE_LENGTH;
}

/* Past the characters of a string that need no second look: ASCII, and no quote, escape or control.
 * Eight are tried at once, and the lowest byte that is flagged is truly the first such. */
static const char *skip_plain(const char *at, const char *end)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (uint64_t word = 0; (size_t)(end - at) >= sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t flagged = (word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                            ((word ^ ones * '\\') - ones)) &
                           ones << (CHAR_BIT - 1);
        if (flagged != 0) {
            return at + __builtin_ctzll(flagged) / CHAR_BIT;
        }
    }
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\') {
        at++;
    }
    return at;
}

static void scan_string(struct scan *scan)
{
    scan->at++;
    while (scan->problem == NULL) {
        const char *at = scan->at = skip_plain(scan->at, scan->end);
        int next = peek(scan);
        if (next == '"') {
            scan->at++;
            return;
        }
        if (next == '\\') {
            scan_escape(scan);
        } else if (next < ' ') {
            scan->problem = next < 0 ? "the text ends inside a string"
                                     : "a raw line break or control character in a string";
        } else {
            size_t size = utf8_character_length(at, (size_t)(scan->end - at));
            scan->problem = size == 0 ? "invalid UTF-8" : NULL;
            scan->at += size;
        }
    }
}

static size_t scan_digits(struct scan *scan)
{
    const char *start = scan->at;
    while (peek(scan) >= '0' && peek(scan) <= '9') {
        scan->at++;
    }
    return (size_t)(scan->at - start);
}

static void scan_number(struct scan *scan)
{
    const char *start = scan->at;
    scan->at += peek(scan) == '-';
    bool leading_zero = peek(scan) == '0';
    size_t digits = scan_digits(scan);
    const char *integer_end = scan->at;
    bool valid = digits == 1 || (digits > 1 && !leading_zero);
    if (valid && peek(scan) == '.') {
        scan->at++;
        valid = scan_digits(scan) > 0;
    }
    if (valid && (peek(scan) == 'e' || peek(scan) == 'E')) {
        scan->at++;
        scan->at += peek(scan) == '+' || peek(scan) == '-';
        valid = scan_digits(scan) > 0;
    }
    if (!valid) {
        scan->at = start;
        scan->problem = "a malformed number";
    } else if (scan->at != integer_end || digits > EXACT_DIGITS) {
        *ARRAY_ADD(&scan->spellings) =
            (struct spelling){scan->numbers, start, (size_t)(scan->at - start)};
    }
    scan->numbers++;
}

static bool is_space(int character)
{
    return character == ' ' || character == '\n' || character == '\r' || character == '\t';
}

/* Checks the words of the document; their order is left to cJSON. */
static void scan_document(struct scan *scan)
{
    int depth = 0;
    while (scan->at < scan->end && scan->problem == NULL) {
        int next = peek(scan);
        if (next == ':' || next == ',') {
            scan->at++;
            continue;
        }
        depth += (next == '{' || next == '[') - (next == '}' || next == ']');
        if (next == '"') {
            scan_string(scan);
        } else if (next == '-' || (next >= '0' && next <= '9')) {
            scan_number(scan);
        } else if (depth > JSON_MAX_DEPTH) {
            scan->problem = "nesting deeper than the limit of 128";
        } else if ((next < ' ' && !is_space(next)) || next > '~') {
            scan->problem = "an unexpected character";
        } else {
            scan->at++;
        }
    }
}

struct spelling_cursor {
    size_t ordinal;
    const struct spelling *next;
    const struct spelling *end;
};

static void attach_spellings(cJSON *item, struct spelling_cursor *cursor)
{
    for (; item != NULL && cursor->next < cursor->end; item = item->next) {
        if (cJSON_IsNumber(item) && cursor->ordinal++ == cursor->next->ordinal) {
            item->valuestring = text_copy_bytes(cursor->next->start, cursor->next->length);
            cursor->next++;
        }
        attach_spellings(item->child, cursor);
    }
}

static void replace_nul_escapes(struct buffer *out, const char *bytes, const struct scan *scan)
{
    for (size_t i = 0; i < scan->nul_escapes.count; i++) {
        buffer_append(out, bytes, (size_t)(scan->nul_escapes.items[i] - bytes));
        buffer_append_text(out, "\xC0\x80");
        bytes = scan->nul_escapes.items[i] + ESCAPE_LENGTH;
    }
    buffer_append(out, bytes, (size_t)(scan->end - bytes));
}

static const char *grammar_problem(const cJSON *tree, const char *stop, const char *end)
{
    if (tree != NULL) {
        return "more text after the value";
    }
    if (end - stop >= 2 && stop[0] == '\\') {
        return stop[1] == 'u' ? JSON_HALF_PAIR : "an unknown escape";
    }
    return end - stop > 1 ? "an unexpected character" : "the value is cut short or badly closed";
}

static cJSON *build_tree(const char *bytes, struct scan *scan)
{
    struct buffer replaced = {0};
    const char *text = bytes;
    const char *end = scan->end;
    if (scan->nul_escapes.count > 0) {
        replace_nul_escapes(&replaced, bytes, scan);
        text = replaced.data;
        end = text + replaced.length;
    }
    const char *stop = text;
    cJSON *tree = cJSON_ParseWithLengthOpts(text, (size_t)(end - text), &stop, false);
    while (tree != NULL && stop < end && is_space(*stop)) {
        stop++;
    }
    if (tree == NULL || stop < end) {
        scan->problem = grammar_problem(tree, stop, end);
        scan->at = bytes + (stop - text);
        cJSON_Delete(tree);
        tree = NULL;
    } else if (scan->spellings.count > 0) {
        const struct spelling *first = scan->spellings.items;
        attach_spellings(tree, &(struct spelling_cursor){0, first, first + scan->spellings.count});
    }
    buffer_free(&replaced);
    return tree;
}

static void describe_problem(const char *bytes, const struct scan *scan, struct error *error)
{
    size_t line = 1;
    const char *line_start = bytes;
    for (const char *at = bytes; at < scan->at; at++) {
        if (*at == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    size_t column = (size_t)(scan->at - line_start) + 1;
    if (line > 1) {
        error_format(error, "not JSON: %s at line %zu, column %zu", scan->problem, line, column);
    } else {
        error_format(error, "not JSON: %s at column %zu", scan->problem, column);
    }
}

cJSON *json_parse(const char *bytes, size_t length, struct error *error)
{
    if (length == 0) {
        error_format(error, "not JSON: it is empty");
        return NULL;
    }
    struct scan scan = {.at = bytes, .end = bytes + length};
    scan_document(&scan);
    cJSON *tree = scan.problem == NULL ? build_tree(bytes, &scan) : NULL;
    if (tree == NULL) {
        describe_problem(bytes, &scan, error);
    }
    free(scan.spellings.items);
    free(scan.nul_escapes.items);
    return tree;
}

size_t json_parse_cost(const char *bytes, size_t length)
{
    /* With what glibc adds to an allocation. A fraction keeps its spelling. */
    const size_t value_cost = sizeof(cJSON) + 16;
    const size_t quote_cost = 16;
    size_t cost = value_cost + length;
    bool in_string = false;
    for (size_t at = 0; at < length; at++) {
        char next = bytes[at];
        if (next == '"') {
            in_string = !in_string;
            cost += quote_cost;
        } else if (in_string) {
            at += next == '\\';
        } else if (next == ',' || next == '[' || next == '{' || next == '.' || next == 'E' ||
                   (next == 'e' && at > 0 && isdigit((unsigned char)bytes[at - 1]))) {
            cost += value_cost;
        }
    }
    return cost;
}

cJSON *json_read_file(const char *path, size_t size_limit, struct error *error)
{
    struct buffer content = {0};
    cJSON *tree = NULL;
    if (file_read(path, size_limit, &content, error)) {
        size_t mark = utf8_bom_length(buffer_text(&content), content.length);
        tree = json_parse(buffer_text(&content) + mark, content.length - mark, error);
        if (tree == NULL) {
            error_prepend(error, "%s", path);
        }
    }
    buffer_free(&content);
    return tree;
}
