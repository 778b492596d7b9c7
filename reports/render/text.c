/* Reports for a terminal: within 100 columns, with the answer at the end. */
#include "lib/base/utf8.h"
#include "reports/render/render.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

enum {
    PAGE_WIDTH = 100,
    GAP = 2,
    LABEL_WIDTH = 6, /* "FAIL  " */
    PASSAGE_INDENT = 17,
    MAX_ID_WIDTH = 36,
    MAX_EXCERPT_LINES = 12,
    MAX_EXCERPT_ROWS = 3, /* that one long line may take */
};

struct terminal {
    struct buffer *out;
    bool in_color;
    size_t column;
};

/* The length of the longest start of printable `text` that fits in `room` columns. */
static size_t fit(const char *text, size_t room, size_t *width)
{
    size_t length = 0;
    for (*width = 0; text[length] != '\0';) {
        int32_t codepoint = 0;
        size_t size = (size_t)utf8proc_iterate((const uint8_t *)text + length, -1, &codepoint);
        size_t columns = (size_t)utf8proc_charwidth(codepoint);
        if (*width + columns > room) {
            break;
        }
        *width += columns;
        length += size;
    }
    return length;
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    fit(text, SIZE_MAX, &width);
    return width;
}

static char *printable(const char *text)
{
    struct buffer out = {0};
    utf8_append_printable(&out, text, text != NULL ? strlen(text) : 0);
    return buffer_take(&out);
}

static void end_line(struct terminal *terminal)
{
    buffer_append_char(terminal->out, '\n');
    terminal->column = 0;
}

/* Writes `length` bytes of printable text, starting no further left than `column`. */
static void put(struct terminal *terminal, size_t column, enum tone tone, const char *text,
                size_t length)
{
    static const char *const codes[] = {[TONE_GOOD] = "\x1b[32m",
                                        [TONE_WARN] = "\x1b[33m",
                                        [TONE_BAD] = "\x1b[1;31m",
                                        [TONE_MUTED] = "\x1b[2m"};
    if (length == 0) {
        return;
    }
    bool colored = terminal->in_color && tone != TONE_PLAIN;
    char *part = text_copy_bytes(text, length);
    column = MAX(column, terminal->column);
    buffer_printf(terminal->out, "%*s%s%s%s", (int)(column - terminal->column), "",
                  colored ? codes[tone] : "", part, colored ? "\x1b[0m" : "");
    terminal->column = column + width_of(part);
    free(part);
}

static void put_word(struct terminal *terminal, size_t column, enum tone tone, const char *word)
{
    put(terminal, column, tone, word, strlen(word));
}

/* Writes as much as fits in `room` columns, breaking at a space, and returns the rest. */
static const char *put_row(struct terminal *terminal, size_t column, size_t room, enum tone tone,
                           const char *text)
{
    size_t width = 0;
    size_t length = fit(text, MAX(room, 2), &width);
    const char *space = text[length] != '\0' ? memrchr(text, ' ', length + 1) : NULL;
    /* A number stays with its unit. */
    if (space != NULL && space > text && isdigit((unsigned char)space[-1])) {
        const char *earlier = memrchr(text, ' ', (size_t)(space - text));
        space = earlier != NULL ? earlier : space;
    }
    length = space != NULL && space > text ? (size_t)(space - text) : length;
    put(terminal, column, tone, text, length);
    return text + length + strspn(text + length, " ");
}

/* Writes any text from `column` to the right margin, over as many lines as it needs. */
static void put_paragraph(struct terminal *terminal, size_t column, enum tone tone,
                          const char *text)
{
    char *clean = printable(text);
    if (terminal->column > 0 && terminal->column >= column) {
        end_line(terminal);
    }
    const char *rest = clean;
    do {
        rest = put_row(terminal, column, PAGE_WIDTH - column, tone, rest);
        end_line(terminal);
    } while (*rest != '\0');
    free(clean);
}

static void put_excerpt(struct terminal *terminal, const char *line)
{
    for (int row = 1; row <= MAX_EXCERPT_ROWS && (row == 1 || *line != '\0'); row++) {
        size_t width = 0;
        size_t room = PAGE_WIDTH - PASSAGE_INDENT - (row == MAX_EXCERPT_ROWS ? strlen("...") : 0);
        size_t length = fit(line, room, &width);
        put(terminal, PASSAGE_INDENT, TONE_PLAIN, line, length);
        line += length;
        put_word(terminal, 0, TONE_MUTED, row == MAX_EXCERPT_ROWS && *line != '\0' ? "..." : "");
        end_line(terminal);
    }
}

/* Breaks only between the shell's words, so that the command can still be pasted. */
static void put_command(struct terminal *terminal, const char *command)
{
    while (*command != '\0') {
        size_t length = 0;
        for (bool quoted = false; command[length] != '\0' && (quoted || command[length] != ' ');) {
            quoted ^= command[length] == '\'';
            length += !quoted && command[length] == '\\' && command[length + 1] != '\0' ? 2 : 1;
        }
        bool first = terminal->column < PASSAGE_INDENT;
        if (!first && terminal->column + length + strlen("  \\") > PAGE_WIDTH) {
            put_word(terminal, 0, TONE_PLAIN, " \\");
            end_line(terminal);
        }
        put(terminal, MAX(terminal->column + 1, PASSAGE_INDENT), TONE_PLAIN, command, length);
        command += length + strspn(command + length, " ");
    }
    end_line(terminal);
}

static void put_evidence(struct terminal *terminal, const struct check_entry *check)
{
    struct passages passages = evidence_passages(check, MAX_EXCERPT_LINES);
    for (size_t i = 0; i < passages.count; i++) {
        const struct passage *passage = &passages.items[i];
        /* Short of a failure, the history of a request is left to --html and --json. */
        if (passage->style == PASSAGE_EXCERPT && check->verdict != VERDICT_FAIL &&
            check->evidence.timeline.count > 0) {
            continue;
        }
        put_word(terminal, LABEL_WIDTH, TONE_MUTED, passage->label);
        for (size_t j = 0; j < passage->lines.count; j++) {
            if (passage->style == PASSAGE_PROSE) {
                put_paragraph(terminal, PASSAGE_INDENT, TONE_PLAIN, passage->lines.items[j]);
            } else if (passage->style == PASSAGE_EXCERPT) {
                put_excerpt(terminal, passage->lines.items[j]);
            } else {
                put_command(terminal, passage->lines.items[j]);
            }
        }
    }
    passages_free(&passages);
}

static void put_check_line(struct terminal *terminal, const struct check_entry *check,
                           size_t label_width, size_t id_width)
{
    char *id = printable(check->id);
    size_t id_column = MAX(label_width, strlen(check_label(check))) + GAP;
    put_word(terminal, 0, tone_of_check(check), check_label(check));
    put_row(terminal, id_column, PAGE_WIDTH - id_column, TONE_PLAIN, id);
    put_paragraph(terminal, id_column + MIN(id_width, MAX_ID_WIDTH) + GAP, TONE_PLAIN,
                  check->summary);
    free(id);
}

void render_check_text(struct buffer *out, const struct check_entry *check)
{
    struct terminal terminal = {out};
    put_check_line(&terminal, check, 0, strlen(check->id));
    put_evidence(&terminal, check);
}

static bool needs_explaining(const struct check_entry *check)
{
    const struct evidence *evidence = &check->evidence;
    return !check->known &&
           (check->verdict == VERDICT_FAIL || check->verdict == VERDICT_WARN ||
            (check->verdict == VERDICT_INCONCLUSIVE && evidence->expected == NULL)) &&
           (evidence->expected != NULL || evidence->observed.count > 0 || evidence->wire != NULL);
}

/* Those that need explaining come last, and the worst of them nearest to the answer. */
static void put_checks(struct terminal *terminal, const struct check_result *checks)
{
    static const enum verdict order[] = {VERDICT_INCONCLUSIVE, VERDICT_WARN, VERDICT_FAIL};
    size_t label_width = 0;
    size_t id_width = 0;
    for (size_t i = 0; i < checks->checks.count; i++) {
        label_width = MAX(label_width, strlen(check_label(&checks->checks.items[i])));
        id_width = MAX(id_width, strlen(checks->checks.items[i].id));
    }
    size_t start = terminal->out->length;
    for (size_t i = 0; i < checks->checks.count; i++) {
        if (!needs_explaining(&checks->checks.items[i])) {
            put_check_line(terminal, &checks->checks.items[i], label_width, id_width);
        }
    }
    for (size_t rank = 0; rank < COUNT_OF(order); rank++) {
        for (size_t i = 0; i < checks->checks.count; i++) {
            const struct check_entry *check = &checks->checks.items[i];
            if (check->verdict == order[rank] && needs_explaining(check)) {
                buffer_append_text(terminal->out, terminal->out->length > start ? "\n" : "");
                put_check_line(terminal, check, 0, strlen(check->id) + 1);
                put_evidence(terminal, check);
            }
        }
    }
}

/* Narrows the widest columns until the table fits; their cells then take several lines. */
static size_t *column_widths(const struct block *table, char *const *texts)
{
    size_t *widths = MEMORY_NEW(size_t, table->columns);
    size_t total = GAP * (table->columns - 1);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t *width = &widths[i % table->columns];
        size_t growth = MAX(MIN(width_of(texts[i]), PAGE_WIDTH), *width) - *width;
        *width += growth;
        total += growth;
    }
    for (; total > PAGE_WIDTH; total--) {
        size_t *widest = widths;
        for (size_t i = 1; i < table->columns; i++) {
            widest = widths[i] > *widest ? &widths[i] : widest;
        }
        *widest -= *widest > 0;
    }
    return widths;
}

static void put_table_row(struct terminal *terminal, const struct block *table, size_t first,
                          char *const *texts, const size_t *widths)
{
    const char **rest = memory_copy(texts + first, table->columns, sizeof *rest);
    for (bool more = true; more; end_line(terminal)) {
        more = false;
        for (size_t i = 0, column = 0; i < table->columns; column += widths[i++] + GAP) {
            bool is_label = table->kind == BLOCK_TABLE ? first == 0 : i == 0;
            size_t spare = widths[i] - MIN(width_of(rest[i]), widths[i]);
            rest[i] =
                put_row(terminal, column + (table->cells.items[i].is_number ? spare : 0), widths[i],
                        is_label ? TONE_MUTED : table->cells.items[first + i].tone, rest[i]);
            more |= *rest[i] != '\0';
        }
    }
    free(rest);
}

static void put_table(struct terminal *terminal, const struct block *table)
{
    struct text_list texts = {0};
    for (size_t i = 0; i < table->cells.count; i++) {
        *ARRAY_ADD(&texts) = printable(table->cells.items[i].text);
    }
    size_t *widths = column_widths(table, texts.items);
    for (size_t first = 0; first < table->cells.count; first += table->columns) {
        put_table_row(terminal, table, first, texts.items, widths);
    }
    free(widths);
    text_list_free(&texts);
}

static void put_block(struct terminal *terminal, const struct document *document,
                      const struct block *block)
{
    size_t start = terminal->out->length;
    if (block->kind == BLOCK_CHECKS) {
        put_checks(terminal, document->checks);
    } else if (block->kind == BLOCK_FACTS || block->kind == BLOCK_TABLE) {
        put_table(terminal, block);
    } else if (block->kind == BLOCK_NOTE && block->tone == TONE_WARN) {
        put_word(terminal, 0, TONE_WARN, "Note");
        put_paragraph(terminal, LABEL_WIDTH, TONE_PLAIN, block->text);
    } else if (block->text != NULL) {
        put_paragraph(terminal, 0, block->tone, block->text);
    }
    if (terminal->out->length > start) {
        end_line(terminal);
    }
}

void render_text(struct buffer *out, const struct document *document, bool in_color)
{
    struct terminal terminal = {out, in_color};
    put_word(&terminal, 0, TONE_PLAIN, document->title);
    put_paragraph(&terminal, terminal.column + GAP, TONE_MUTED, document->subject);
    end_line(&terminal);
    for (size_t i = 0; i < document->blocks.count; i++) {
        put_block(&terminal, document, document->blocks.items[i]);
    }
    put_word(&terminal, 0, tone_of_status(document->status), status_word(document->status));
    size_t indent = terminal.column + GAP;
    for (size_t i = 0; i < document->verdict.count; i++) {
        put_paragraph(&terminal, indent, TONE_PLAIN, document->verdict.items[i]);
    }
}
