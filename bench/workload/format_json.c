/* Cuts JSON lines, or one JSON array, into rows, so that only one row is ever parsed at a time. */
#include "bench/workload/dataset.h"
#include "lib/client/budget.h"

#include <stdio.h>
#include <string.h>

#define SPACES " \t\r\n"

static bool recognizes(const char *extension, const char *head)
{
    if (strcasestr(extension, "json") != NULL) {
        return true;
    }
    head += strspn(head, SPACES);
    bool is_array = head[0] == '[';
    if (head[0] != '{' && !is_array) {
        return false;
    }
    /* A plain prompt may start with a bracket, but hardly with the start of a row. */
    head += 1 + strspn(head + 1, SPACES);
    return head[0] == '"' || (is_array && head[0] == '{');
}

/* Whether the byte at `at` ends a line. The window has a byte after it, if only its NUL. */
static bool ends_line(const char *at)
{
    return at[0] == '\n' || (at[0] == '\r' && at[1] != '\n');
}

/* How many bytes from `at` on may be looked at: each needs the next one too. */
static size_t visible(const struct source *source)
{
    size_t left = source->window.length - source->at;
    return source->ended || left == 0 ? left : left - 1;
}

/* `*next` is the byte after the white space, or EOF. */
static bool skip_space(struct source *source, int *next, struct error *error)
{
    for (;;) {
        for (; visible(source) > 0; source->at++) {
            const char *at = source->window.data + source->at;
            if (*at == '\0' || strchr(SPACES, *at) == NULL) {
                source->row_line = source->line;
                *next = (unsigned char)*at;
                return true;
            }
            source->line += ends_line(at);
        }
        if (source->ended) {
            *next = EOF;
            return true;
        }
        if (!source_extend(source, error)) {
            return false;
        }
    }
}

struct cut {
    size_t length;
    int depth;
    bool in_string;
    bool spans_lines; /* in JSON lines it does not, so that a broken row spoils only itself */
};

/* Whether the value ends within the `limit` bytes at `start`. */
static bool find_end(struct source *source, struct cut *cut, const char *start, size_t limit)
{
    for (; cut->length < limit; cut->length++) {
        if (cut->in_string) {
            cut->length += strcspn(start + cut->length, "\"\\\r\n");
            if (cut->length >= limit) {
                break;
            }
        }
        char byte = start[cut->length];
        if (byte == '\n' || byte == '\r') {
            cut->spans_lines |= cut->length == 1; /* a lone { starts an indented object */
            if (cut->in_string || !cut->spans_lines) {
                return true;
            }
            source->line += ends_line(start + cut->length);
        } else if (byte == '"' || cut->in_string) {
            cut->length += byte == '\\';
            cut->in_string ^= byte == '"';
        } else {
            cut->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        }
        if (cut->depth <= 0 && !cut->in_string) {
            cut->length++;
            return true;
        }
    }
    return false;
}

static bool read_row(struct dataset *dataset, struct source *source, bool in_array,
                     struct error *error)
{
    char first = source->window.data[source->at];
    if (first != '{' && first != '"') {
        return error_set(error, "a row must be a JSON object or string, but '%.*s' starts here",
                         (int)MIN(strcspn(source->window.data + source->at, "\r\n"), 20),
                         source->window.data + source->at);
    }
    struct cut cut = {.spans_lines = in_array};
    while (!find_end(source, &cut, source->window.data + source->at, visible(source)) &&
           !source->ended) {
        if (!source_extend(source, error)) {
            return false;
        }
    }
    size_t length = MIN(cut.length, source->window.length - source->at);
    cJSON *row = budget_parse_json(source->window.data + source->at, length, &(bool){false}, error);
    source->at += length;
    /* Scraped conversations are sometimes cut in the middle of a character. */
    if (row == NULL && strstr(error->message, JSON_HALF_PAIR) != NULL) {
        dataset_leave_out(dataset, source->row_line, "holds " JSON_HALF_PAIR);
        return true;
    }
    bool taken = row != NULL && dataset_admit(dataset, length, error) &&
                 dataset_take_json_row(dataset, row, source->row_line, error);
    cJSON_Delete(row);
    return taken;
}

static bool read_rows(struct dataset *dataset, struct source *source, struct error *error)
{
    bool in_array = false;
    int next = EOF;
    while (skip_space(source, &next, error)) {
        if (next == EOF) {
            return !in_array || error_set(error, "the file ends before the array's closing ]");
        }
        if (next == ',' || next == (in_array ? ']' : '[')) {
            in_array ^= next != ',';
            source->at++;
        } else if (!read_row(dataset, source, in_array, error)) {
            return false;
        }
    }
    return false;
}

const struct dataset_format json_format = {recognizes, read_rows};
