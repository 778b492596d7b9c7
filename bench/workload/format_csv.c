/* A table with a header, over libcsv: a trace as Azure and BurstGPT publish them, or prompts. */
#include "bench/workload/csv_columns.h"
#include "bench/workload/dataset.h"
#include "bench/workload/timestamp.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>

#define SEPARATORS ",;\t|"
#define COLUMNS_WANTED                                                                             \
    "a trace needs the columns ContextTokens and GeneratedTokens, or Request tokens and Response " \
    "tokens; a table of prompts needs the column prompt, or --prompt-field"

enum {
    /* Room for an export's title and notes, before a file is said to have no header. */
    LINES_ABOVE_HEADER = 30,
    MAX_NAME_BYTES = 32,
    MAX_COLUMNS = 16384, /* as in a spreadsheet */
    NO_COLUMN = -1,
};

enum column {
    COLUMN_TIME,
    COLUMN_INPUT,
    COLUMN_OUTPUT,
    COLUMN_CAP,
    COLUMN_PROMPT,
    COLUMN_COUNT,
};

/* In lower case, with only their letters. */
static const struct {
    const char *name;
    enum column column;
} column_names[] = {
    {"timestamp", COLUMN_TIME},          {"contexttokens", COLUMN_INPUT},
    {"requesttokens", COLUMN_INPUT},     {"inputtokens", COLUMN_INPUT},
    {"inputlength", COLUMN_INPUT},       {"prompttokens", COLUMN_INPUT},
    {"generatedtokens", COLUMN_OUTPUT},  {"responsetokens", COLUMN_OUTPUT},
    {"outputtokens", COLUMN_OUTPUT},     {"outputlength", COLUMN_OUTPUT},
    {"completiontokens", COLUMN_OUTPUT}, {"maxtokens", COLUMN_CAP},
    {"maxcompletiontokens", COLUMN_CAP}, {"prompt", COLUMN_PROMPT},
};

struct table {
    struct dataset *dataset;
    struct source *source;
    struct error *error;
    bool failed;
    bool has_header;
    bool in_row;
    int width; /* of the header */
    int positions[COLUMN_COUNT];
    char *names[COLUMN_COUNT];
    int field; /* how many the row in hand has had */
    int last_filled;
    struct buffer cells[COLUMN_COUNT];
    bool is_padded; /* its header has a space after a separator */
    struct text_list headings;
    struct csv_columns columns;
    cJSON *others; /* the cells of the row in hand that are in no column above */
};

static enum column column_named(const char *text, size_t length)
{
    char name[MAX_NAME_BYTES + 1] = {0};
    for (size_t i = 0, kept = 0; i < length && kept < MAX_NAME_BYTES; i++) {
        if (isalpha((unsigned char)text[i])) {
            name[kept++] = (char)tolower((unsigned char)text[i]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(column_names); i++) {
        if (text_equal(name, column_names[i].name)) {
            return column_names[i].column;
        }
    }
    return COLUMN_COUNT;
}

/* With --prompt-field, no other column is the prompt. */
static enum column column_in(const struct table *table, const char *text, size_t length)
{
    const char *field = table->dataset->prompt_field;
    enum column column = column_named(text, length);
    if (field != NULL && length == strlen(field) && strncasecmp(text, field, length) == 0) {
        return COLUMN_PROMPT;
    }
    return field != NULL && (column == COLUMN_PROMPT || column == COLUMN_INPUT) ? COLUMN_COUNT
                                                                                : column;
}

static bool recognizes(const char *extension, const char *head)
{
    if (strcasecmp(extension, ".csv") == 0 || strcasecmp(extension, ".tsv") == 0) {
        return true;
    }
    bool found[COLUMN_COUNT + 1] = {0};
    for (int line = 0; *head != '\0' && line < LINES_ABOVE_HEADER; head += *head != '\0') {
        size_t length = strcspn(head, SEPARATORS "\r\n");
        found[column_named(head, length)] = true;
        head += length;
        line += *head == '\r' || *head == '\n';
    }
    return found[COLUMN_INPUT] && found[COLUMN_OUTPUT];
}

static void take_field(void *bytes, size_t length, void *context)
{
    struct table *table = context;
    int position = table->field++;
    const char *text = bytes;
    /* Spaces alone fill no cell, and are part of none but a prompt. */
    size_t start = 0;
    while (start < length && text[start] == ' ') {
        start++;
    }
    if (start == length || position != table->positions[COLUMN_PROMPT]) {
        text += start;
        length -= start;
        while (length > 0 && text[length - 1] == ' ') {
            length--;
        }
    }
    table->last_filled = length > 0 ? position : table->last_filled;
    enum column named = table->has_header ? COLUMN_COUNT : column_in(table, text, length);
    if (named != COLUMN_COUNT && table->positions[named] == NO_COLUMN) {
        table->positions[named] = position;
        table->names[named] = text_copy_bytes(text, length);
    }
    if (!table->has_header && position < MAX_COLUMNS) {
        *ARRAY_ADD(&table->headings) = text_copy_bytes(text, length);
        csv_columns_add(&table->columns, text, named == COLUMN_COUNT ? length : 0);
    } else if (table->has_header && table->positions[COLUMN_PROMPT] != NO_COLUMN) {
        csv_columns_take(&table->columns, (size_t)position, text, length, table->source->row_line,
                         table->others);
    }
    for (int column = 0; table->has_header && column < COLUMN_COUNT; column++) {
        if (table->positions[column] == position) {
            buffer_append(&table->cells[column], text, length);
        }
    }
}

/* Leaves `*count` alone when the table has no such column. */
static bool read_count(const struct table *table, enum column column, int32_t *count)
{
    if (table->positions[column] == NO_COLUMN) {
        return true;
    }
    const char *cell = buffer_text(&table->cells[column]);
    const char *point = strchr(cell, '.');
    double value = 0;
    if (point != NULL && strlen(point + 1) == 3 && strspn(point + 1, "0123456789") == 3) {
        return error_set(table->error, "%s: '%s' may have a thousands separator; write only digits",
                         table->names[column], cell);
    }
    if (!units_parse_number(cell, 0, DATASET_MAX_TOKENS, &value, table->error)) {
        return error_wrap(table->error, "%s", table->names[column]);
    }
    return dataset_token_count(value, table->names[column], count, table->error);
}

static bool take_prompt(const struct table *table)
{
    const struct buffer *prompt = &table->cells[COLUMN_PROMPT];
    int32_t length = 0;
    int32_t cap = 0;
    if ((table->cells[COLUMN_OUTPUT].length > 0 && !read_count(table, COLUMN_OUTPUT, &length)) ||
        (table->cells[COLUMN_CAP].length > 0 && !read_count(table, COLUMN_CAP, &cap))) {
        return false;
    }
    if (utf8_valid_prefix(prompt->data, prompt->length) < prompt->length) {
        return error_set(table->error, "it is not UTF-8 text; save it as CSV UTF-8");
    }
    if (prompt->length == 0) {
        dataset_leave_out(table->dataset, table->source->row_line, "has an empty prompt");
        return true;
    }
    cJSON *text = json_create_bytes(prompt->data, prompt->length);
    dataset_add_row(table->dataset, table->source->row_line);
    struct dataset_turn *turn = dataset_add_turn(table->dataset, text->valuestring);
    turn->output_tokens = length > 0 ? length : cap;
    turn->holds_length = length > 0;
    cJSON_Delete(text);
    cJSON *request = cJSON_CreateObject();
    cJSON_AddStringToObject(table->others, "timestamp", buffer_text(&table->cells[COLUMN_TIME]));
    bool taken = dataset_take_log(table->dataset, table->others, NULL, table->error) &&
                 dataset_take_members(table->dataset, table->others, (const char *[]){NULL},
                                      request, table->error);
    cJSON_Delete(request);
    return taken;
}

static bool take_row(const struct table *table)
{
    if (table->last_filled >= table->width) {
        return error_set(table->error, "the row has %d cells, but the header has %d",
                         table->last_filled + 1, table->width);
    }
    if (table->positions[COLUMN_PROMPT] != NO_COLUMN) {
        return take_prompt(table);
    }
    int32_t input = 0;
    int32_t output = 0;
    int64_t at_ns = 0;
    bool is_timed = table->positions[COLUMN_TIME] != NO_COLUMN;
    if (is_timed &&
        !timestamp_parse(buffer_text(&table->cells[COLUMN_TIME]), &at_ns, table->error)) {
        return error_wrap(table->error, "%s", table->names[COLUMN_TIME]);
    }
    return read_count(table, COLUMN_INPUT, &input) && read_count(table, COLUMN_OUTPUT, &output) &&
           dataset_add_lengths(table->dataset, table->source->row_line, is_timed ? &at_ns : NULL,
                               input, output, table->error);
}

/* A trace holds only times and lengths, so its other columns cannot be sent; nor can a second
 * column for one purpose, or one that this kind of table has no use for. */
static bool note_unsent_columns(const struct table *table)
{
    bool is_trace = table->positions[COLUMN_PROMPT] == NO_COLUMN;
    bool noted = true;
    for (size_t i = 0; noted && i < table->headings.count; i++) {
        const char *heading = table->headings.items[i];
        enum column column = column_in(table, heading, strlen(heading));
        bool is_used = column == COLUMN_COUNT
                           ? !is_trace
                           : table->positions[column] == (int)i &&
                                 (is_trace ? column != COLUMN_CAP : column != COLUMN_INPUT);
        if (!is_used && heading[0] != '\0') {
            noted = dataset_note_member(table->dataset, heading, MEMBER_IS_NOT_SENT,
                                        table->source->row_line, table->error);
        }
    }
    return noted;
}

static void forget_header(struct table *table)
{
    for (int column = 0; column < COLUMN_COUNT; column++) {
        table->positions[column] = NO_COLUMN;
        free(table->names[column]);
        table->names[column] = NULL;
    }
    csv_columns_free(&table->columns);
    text_list_free(&table->headings);
}

static void end_row(int terminator UNUSED, void *context)
{
    struct table *table = context;
    const int *positions = table->positions;
    if (!table->has_header) {
        table->width = table->last_filled + 1;
        table->has_header =
            positions[COLUMN_PROMPT] != NO_COLUMN ||
            (positions[COLUMN_INPUT] != NO_COLUMN && positions[COLUMN_OUTPUT] != NO_COLUMN);
        if (!table->has_header) {
            forget_header(table);
        }
        table->failed = !note_unsent_columns(table);
    } else if (table->last_filled >= 0 && !table->failed) {
        table->failed = !take_row(table);
    }
    for (int column = 0; column < COLUMN_COUNT; column++) {
        buffer_truncate(&table->cells[column], 0);
    }
    while (table->others->child != NULL) {
        cJSON_Delete(cJSON_DetachItemViaPointer(table->others, table->others->child));
    }
    table->field = 0;
    table->last_filled = -1;
    table->in_row = false;
}

static char commonest_separator(const char *line, size_t length)
{
    size_t counts[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < length; i++) {
        counts[(uint8_t)line[i]]++;
    }
    char best = SEPARATORS[0];
    for (const char *separator = SEPARATORS; *separator != '\0'; separator++) {
        best = (char)(counts[(uint8_t)*separator] > counts[(uint8_t)best] ? *separator : best);
    }
    return best;
}

/* libcsv would also trim tabs, which may be the separator. */
static int is_padding(unsigned char character)
{
    return character == ' ';
}

static int is_never_padding(unsigned char character UNUSED)
{
    return false;
}

/* Spaces are part of a prompt, unless the header shows that they only set the columns apart. */
static void choose_padding(struct table *table, struct csv_parser *parser, const char *line,
                           size_t length)
{
    if (!table->has_header) {
        char separator = commonest_separator(line, length);
        csv_set_delim(parser, (unsigned char)separator);
        table->is_padded = memmem(line, length, (char[]){separator, ' '}, 2) != NULL;
    } else if (table->positions[COLUMN_PROMPT] != NO_COLUMN && !table->is_padded) {
        csv_set_space_func(parser, is_never_padding);
    }
}

static bool feed_lines(struct table *table, struct csv_parser *parser)
{
    struct source *source = table->source;
    while (!table->failed && (table->has_header || source->line <= LINES_ABOVE_HEADER)) {
        const char *line = NULL;
        size_t length = 0;
        source->row_line = table->in_row ? source->row_line : source->line;
        if (!source_line(source, &line, &length, table->error)) {
            return false;
        }
        if (line == NULL) {
            break;
        }
        choose_padding(table, parser, line, length);
        /* A quote that is never closed makes one cell of all the rest. */
        if (!dataset_admit(table->dataset, table->in_row ? csv_get_buffer_size(parser) : length,
                           table->error)) {
            return false;
        }
        table->in_row = true;
        /* The parser's buffer grows by a fixed step, which must keep up with a long cell. */
        csv_set_blk_size(parser, MAX(length, csv_get_buffer_size(parser)) + 1);
        if (csv_parse(parser, line, length, take_field, end_row, table) != length ||
            csv_parse(parser, "\n", 1, take_field, end_row, table) != 1) {
            return error_set(table->error, "%s", csv_strerror(csv_error(parser)));
        }
    }
    if (!table->has_header) {
        source->row_line = 0;
        if (table->dataset->prompt_field != NULL) {
            return error_set(table->error, "it has no column %s", table->dataset->prompt_field);
        }
        return error_set(table->error, "it has no header that Weir knows: " COLUMNS_WANTED);
    }
    return !table->failed && (!table->in_row || error_set(table->error, "a quote is never closed"));
}

static bool read_table(struct dataset *dataset, struct source *source, struct error *error)
{
    dataset->format = "csv";
    dataset->in_table = true;
    struct table table = {dataset, source, error, .last_filled = -1,
                          .others = cJSON_CreateObject()};
    forget_header(&table);
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_space_func(&parser, is_padding);
    bool read = feed_lines(&table, &parser) &&
                csv_columns_check(&table.columns, dataset, &source->row_line, error);
    csv_free(&parser);
    cJSON_Delete(table.others);
    forget_header(&table);
    for (int column = 0; column < COLUMN_COUNT; column++) {
        buffer_free(&table.cells[column]);
    }
    return read;
}

const struct dataset_format csv_format = {recognizes, read_table};
