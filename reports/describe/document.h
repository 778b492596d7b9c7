/* A report in no particular format. Each kind of result is described once, as a document, and each
 * format renders documents. Strings are kept as they came; renderers make them safe. */
#ifndef WEIR_REPORTS_DOCUMENT_H
#define WEIR_REPORTS_DOCUMENT_H

#include "lib/base/status.h"
#include "reports/describe/chart.h"
#include "reports/result/check_result.h"

enum tone {
    TONE_PLAIN,
    TONE_GOOD,
    TONE_WARN,
    TONE_BAD,
    TONE_MUTED,
};

enum tone tone_of_verdict(enum verdict verdict);
enum tone tone_of_status(enum status status);
const char *status_word(enum status status); /* "Passed" */

/* "PASS", "FAIL", "KNOWN" and so on. */
const char *check_label(const struct check_entry *check);
enum tone tone_of_check(const struct check_entry *check);

struct cell {
    char *text;
    enum tone tone;
    bool is_number; /* in the first row, for its whole column */
};

enum block_kind {
    BLOCK_HEADING,
    BLOCK_NOTE,
    BLOCK_FACTS, /* rows of a label and a text */
    BLOCK_TABLE, /* the first row names the columns */
    BLOCK_CHECKS,
    BLOCK_TILES, /* on a page only: rows of a label, a large figure and a remark */
    BLOCK_CHART, /* on a page only */
};

struct block {
    enum block_kind kind;
    char *text; /* of a heading or a note */
    enum tone tone;
    size_t columns;
    ARRAY_OF(struct cell) cells; /* row by row */
    struct chart chart;
};

struct document {
    bool is_page; /* it has room for charts and for every detail */
    char *title;  /* "weir bench" */
    char *subject;
    enum status status;
    struct text_list verdict; /* in sentences, of which the first is the answer */
    int64_t duration_ns;
    const struct check_result *checks; /* borrowed, or `own_checks` */
    struct check_result own_checks;
    bool groups_checks; /* their ids start with a group, as in "hang/concurrent" */
    ARRAY_OF(struct block *) blocks;
};

void document_destroy(struct document *document);

struct block *document_add(struct document *document, enum block_kind kind);
PRINTF_LIKE(2, 3) void document_add_heading(struct document *document, const char *format, ...);
PRINTF_LIKE(3, 4)
void document_add_note(struct document *document, enum tone tone, const char *format, ...);
PRINTF_LIKE(2, 3)
struct chart *document_add_chart(struct document *document, const char *title_format, ...);

/* Each joins the last block if that is of its kind. */
PRINTF_LIKE(3, 4)
void document_add_fact(struct document *document, const char *label, const char *format, ...);
void document_add_tile(struct document *document, const char *label, const char *figure,
                       const char *remark, enum tone tone);

/* Every column comes before the first cell. */
void table_add_column(struct block *table, const char *name, bool is_number);
PRINTF_LIKE(3, 4) void table_add_cell(struct block *table, enum tone tone, const char *format, ...);

enum passage_style {
    PASSAGE_PROSE,
    PASSAGE_EXCERPT, /* its spacing matters */
    PASSAGE_COMMAND,
};

/* One labelled part of a check's evidence, as printable lines. */
struct passage {
    const char *label;
    enum passage_style style;
    struct text_list lines;
};

struct passages {
    struct passage *items;
    size_t count;
    size_t capacity;
};

/* An excerpt of more than `max_lines` keeps its start and its end. Only with SIZE_MAX is
 * the reproducer's script among them. */
struct passages evidence_passages(const struct check_entry *check, size_t max_lines);
void passages_free(struct passages *passages);

#endif
