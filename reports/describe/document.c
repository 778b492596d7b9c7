#include "reports/describe/document.h"

#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "reports/result/formatted.h"

#include <string.h>

static const struct {
    const char *label;
    enum tone tone;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_PASS] = {"PASS", TONE_GOOD},
    [VERDICT_WARN] = {"WARN", TONE_WARN},
    [VERDICT_FAIL] = {"FAIL", TONE_BAD},
    [VERDICT_SKIP] = {"SKIP", TONE_MUTED},
    [VERDICT_INCONCLUSIVE] = {"INCONCLUSIVE", TONE_WARN},
};

enum tone tone_of_verdict(enum verdict verdict)
{
    return verdicts[verdict].tone;
}

const char *check_label(const struct check_entry *check)
{
    return check->known ? "KNOWN" : verdicts[check->verdict].label;
}

enum tone tone_of_check(const struct check_entry *check)
{
    return check->known ? TONE_WARN : tone_of_verdict(check->verdict);
}

enum tone tone_of_status(enum status status)
{
    return status == STATUS_PASSED ? TONE_GOOD : status == STATUS_FAILED ? TONE_BAD : TONE_WARN;
}

const char *status_word(enum status status)
{
    return status == STATUS_PASSED ? "Passed" : status == STATUS_FAILED ? "Failed" : "No verdict";
}

void document_destroy(struct document *document)
{
    for (size_t i = 0; i < document->blocks.count; i++) {
        struct block *block = document->blocks.items[i];
        for (size_t j = 0; j < block->cells.count; j++) {
            free(block->cells.items[j].text);
        }
        free(block->cells.items);
        free(block->text);
        chart_free(&block->chart);
        free(block);
    }
    free(document->blocks.items);
    check_result_free(&document->own_checks);
    text_list_free(&document->verdict);
    free(document->title);
    free(document->subject);
    free(document);
}

struct block *document_add(struct document *document, enum block_kind kind)
{
    struct block *block = MEMORY_NEW(struct block, 1);
    block->kind = kind;
    *ARRAY_ADD(&document->blocks) = block;
    return block;
}

void document_add_heading(struct document *document, const char *format, ...)
{
    document_add(document, BLOCK_HEADING)->text = FORMATTED(format);
}

void document_add_note(struct document *document, enum tone tone, const char *format, ...)
{
    struct block *note = document_add(document, BLOCK_NOTE);
    note->tone = tone;
    note->text = FORMATTED(format);
}

struct chart *document_add_chart(struct document *document, const char *title_format, ...)
{
    struct chart *chart = &document_add(document, BLOCK_CHART)->chart;
    chart->title = FORMATTED(title_format);
    return chart;
}

static struct block *add_row(struct document *document, enum block_kind kind, size_t columns,
                             const char *label)
{
    size_t count = document->blocks.count;
    struct block *block = count > 0 && document->blocks.items[count - 1]->kind == kind
                              ? document->blocks.items[count - 1]
                              : document_add(document, kind);
    block->columns = columns;
    table_add_cell(block, TONE_PLAIN, "%s", label);
    return block;
}

void document_add_fact(struct document *document, const char *label, const char *format, ...)
{
    struct block *facts = add_row(document, BLOCK_FACTS, 2, label);
    *ARRAY_ADD(&facts->cells) = (struct cell){FORMATTED(format)};
}

void document_add_tile(struct document *document, const char *label, const char *figure,
                       const char *remark, enum tone tone)
{
    struct block *tiles = add_row(document, BLOCK_TILES, 3, label);
    table_add_cell(tiles, tone, "%s", figure);
    table_add_cell(tiles, TONE_PLAIN, "%s", remark);
}

void table_add_column(struct block *table, const char *name, bool is_number)
{
    *ARRAY_ADD(&table->cells) = (struct cell){text_copy(name), TONE_PLAIN, is_number};
    table->columns++;
}

void table_add_cell(struct block *table, enum tone tone, const char *format, ...)
{
    *ARRAY_ADD(&table->cells) = (struct cell){FORMATTED(format), tone};
}

static void add_lines(struct text_list *lines, const char *text)
{
    while (text != NULL && *text != '\0') {
        size_t length = strcspn(text, "\n");
        struct buffer line = {0};
        utf8_append_printable(&line, text, length);
        *ARRAY_ADD(lines) = buffer_take(&line);
        text += length + (text[length] == '\n');
    }
}

static void keep_ends(struct text_list *lines, size_t max_lines)
{
    struct text_list kept = {0};
    size_t head = max_lines / 2;
    size_t left_out = lines->count - 2 * head;
    for (size_t i = 0; i < lines->count; i++) {
        if (i == head) {
            text_list_add(&kept, "... %zu more lines, which --html and --json keep", left_out);
            i += left_out;
        }
        text_list_add(&kept, "%s", lines->items[i]);
    }
    text_list_free(lines);
    *lines = kept;
}

static void add_passage(struct passages *passages, const char *label, enum passage_style style,
                        const char *text, size_t max_lines)
{
    struct passage passage = {label, style};
    add_lines(&passage.lines, text);
    if (style == PASSAGE_EXCERPT && passage.lines.count - 1 > max_lines &&
        passage.lines.count > 0) {
        keep_ends(&passage.lines, max_lines);
    }
    if (passage.lines.count > 0) {
        *ARRAY_ADD(passages) = passage;
    }
}

struct passages evidence_passages(const struct check_entry *check, size_t max_lines)
{
    const struct evidence *evidence = &check->evidence;
    struct buffer observed = {0};
    struct buffer timeline = {0};
    text_list_join(&observed, &evidence->observed, "\n");
    for (size_t i = 0; i < evidence->timeline.count; i++) {
        const struct timeline_entry *entry = &evidence->timeline.items[i];
        buffer_printf(&timeline, "%7s  %s\n", units_duration(entry->at_ns).text, entry->what);
    }
    struct passages passages = {0};
    add_passage(&passages, "trigger", PASSAGE_PROSE, evidence->trigger, max_lines);
    add_passage(&passages, "expected", PASSAGE_PROSE, evidence->expected, max_lines);
    add_passage(&passages, "observed", PASSAGE_PROSE, observed.data, max_lines);
    add_passage(&passages, "request", PASSAGE_EXCERPT, evidence->request, max_lines);
    add_passage(&passages, "timeline", PASSAGE_EXCERPT, timeline.data, max_lines);
    add_passage(&passages, "wire", PASSAGE_EXCERPT, evidence->wire, max_lines);
    add_passage(&passages, "server", PASSAGE_EXCERPT, evidence->server_output, max_lines);
    add_passage(&passages, "usually", PASSAGE_PROSE, evidence->usually, max_lines);
    add_passage(&passages, "repeat", PASSAGE_COMMAND, evidence->repeat, max_lines);
    add_passage(&passages, "curl", PASSAGE_COMMAND, evidence->curl, max_lines);
    if (max_lines == SIZE_MAX) {
        add_passage(&passages, "script", PASSAGE_EXCERPT, evidence->script, max_lines);
    }
    add_passage(&passages, "id", PASSAGE_COMMAND, check->finding, max_lines);
    buffer_free(&observed);
    buffer_free(&timeline);
    return passages;
}

void passages_free(struct passages *passages)
{
    for (size_t i = 0; i < passages->count; i++) {
        text_list_free(&passages->items[i].lines);
    }
    free(passages->items);
}
