/* One self-contained page. It has no script, and its policy forbids loading anything. */
#include "reports/render/render.h"
#include "reports/render/style.h"

#include <string.h>

enum {
    MAX_UNFOLDED = 3, /* failures whose evidence starts out open */
    MIN_GROUPED = 8,
};

static const char *const tone_classes[] = {
    [TONE_PLAIN] = "plain", [TONE_GOOD] = "good",   [TONE_WARN] = "warn",
    [TONE_BAD] = "bad",     [TONE_MUTED] = "muted",
};

static void put_element(struct buffer *out, const char *element, const char *class,
                        const char *text)
{
    buffer_printf(out, class != NULL ? "<%s class='%s'>" : "<%s>", element, class);
    render_escaped(out, text);
    buffer_printf(out, "</%s>", element);
}

static void put_table(struct buffer *out, const struct block *table)
{
    buffer_append_text(out, "<div class='card scroll'><table>");
    for (size_t i = 0; i < table->cells.count; i++) {
        const struct cell *cell = &table->cells.items[i];
        char *class =
            text_format("%s%s", tone_classes[cell->tone],
                        table->cells.items[i % table->columns].is_number ? " number" : "");
        buffer_append_text(out, i % table->columns == 0 ? "\n<tr>" : "");
        put_element(out, i < table->columns ? "th" : "td", class, cell->text);
        free(class);
    }
    buffer_append_text(out, "</table></div>\n");
}

static void put_facts(struct buffer *out, const struct block *facts)
{
    buffer_append_text(out, "<dl class='card'>");
    for (size_t i = 0; i < facts->cells.count; i++) {
        put_element(out, i % 2 == 0 ? "dt" : "dd", NULL, facts->cells.items[i].text);
    }
    buffer_append_text(out, "</dl>\n");
}

static void put_tiles(struct buffer *out, const struct block *tiles)
{
    buffer_append_text(out, "<div class='tiles'>");
    for (size_t i = 0; i < tiles->cells.count; i += tiles->columns) {
        const struct cell *cells = &tiles->cells.items[i];
        buffer_append_text(out, "<div class='card'>");
        put_element(out, "span", NULL, cells[0].text);
        put_element(out, "b", tone_classes[cells[1].tone], cells[1].text);
        put_element(out, "span", NULL, cells[2].text);
        buffer_append_text(out, "</div>");
    }
    buffer_append_text(out, "</div>\n");
}

static void put_passages(struct buffer *out, const struct passages *passages)
{
    buffer_append_text(out, "<dl>");
    for (size_t i = 0; i < passages->count; i++) {
        const struct passage *passage = &passages->items[i];
        bool is_prose = passage->style == PASSAGE_PROSE;
        buffer_printf(out, "<dt>%s</dt><dd>%s", passage->label, is_prose ? "" : "<pre>");
        for (size_t j = 0; j < passage->lines.count; j++) {
            buffer_append_text(out, j == 0 ? "" : is_prose ? "<br>" : "\n");
            render_escaped(out, passage->lines.items[j]);
        }
        buffer_append_text(out, is_prose ? "</dd>" : "</pre></dd>");
    }
    buffer_append_text(out, "</dl>");
}

static void put_check(struct buffer *out, const struct check_entry *check, bool unfolded)
{
    struct passages passages = evidence_passages(check, SIZE_MAX);
    bool folds = passages.count > 0;
    buffer_append_text(out, !folds     ? "<div class='check'><div class='line'>"
                            : unfolded ? "<details class='check' open><summary class='line'>"
                                       : "<details class='check'><summary class='line'>");
    buffer_printf(out, "<span class='badge %s'>%s</span>", tone_classes[tone_of_check(check)],
                  check_entry_verdict_name(check));
    put_element(out, "code", NULL, check->id);
    put_element(out, "span", "finding", check->summary);
    buffer_append_text(out, folds ? "</summary>" : "</div>");
    if (folds) {
        put_passages(out, &passages);
    }
    buffer_append_text(out, folds ? "</details>\n" : "</div>\n");
    passages_free(&passages);
}

/* A group is the checks whose ids have one word before the slash; NULL is all of them. */
static void put_group(struct buffer *out, const struct check_result *checks, const char *group,
                      size_t *failures)
{
    struct buffer rows = {0};
    size_t count = 0;
    size_t passed = 0;
    for (size_t i = 0; i < checks->checks.count; i++) {
        const struct check_entry *check = &checks->checks.items[i];
        if (group == NULL ||
            (text_starts_with(check->id, group) && strcspn(check->id, "/") == strlen(group))) {
            put_check(&rows, check,
                      check_entry_fails(checks, check) && ++*failures <= MAX_UNFOLDED);
            passed += check->verdict == VERDICT_PASS;
            count++;
        }
    }
    if (group != NULL) {
        buffer_append_text(out, "<h2>");
        render_escaped(out, group);
        buffer_printf(out, " <small>%zu of %zu passed</small></h2>", passed, count);
    }
    if (count > 0) {
        buffer_printf(out, "<div class='card checks'>\n%s</div>\n", rows.data);
    }
    buffer_free(&rows);
}

static void put_checks(struct buffer *out, const struct document *document)
{
    const struct check_result *checks = document->checks;
    size_t failures = 0;
    if (!document->groups_checks || checks->checks.count < MIN_GROUPED) {
        put_group(out, checks, NULL, &failures);
        return;
    }
    struct text_list done = {0};
    for (size_t i = 0; i < checks->checks.count; i++) {
        const char *id = checks->checks.items[i].id;
        char *group = text_copy_bytes(id, strcspn(id, "/"));
        if (!text_list_has(&done, group)) {
            text_list_add(&done, "%s", group);
            put_group(out, checks, group, &failures);
        }
        free(group);
    }
    text_list_free(&done);
}

static void put_block(struct buffer *out, const struct document *document,
                      const struct block *block)
{
    switch (block->kind) {
    case BLOCK_HEADING:
        put_element(out, "h2", NULL, block->text);
        break;
    case BLOCK_NOTE:
        put_element(out, "p", block->tone == TONE_WARN ? "note" : "muted", block->text);
        break;
    case BLOCK_FACTS:
        put_facts(out, block);
        break;
    case BLOCK_TABLE:
        put_table(out, block);
        break;
    case BLOCK_CHECKS:
        put_checks(out, document);
        break;
    case BLOCK_TILES:
        put_tiles(out, block);
        break;
    case BLOCK_CHART:
        if (!chart_is_empty(&block->chart)) {
            render_chart(out, &block->chart);
        }
        break;
    }
}

static void put_verdict(struct buffer *out, const struct document *document)
{
    buffer_append_text(out, "<header>");
    put_element(out, "b", NULL, document->title);
    put_element(out, "span", NULL, document->subject);
    buffer_printf(out, "</header>\n<section class='card verdict %s'><span class='badge'>%s</span>",
                  tone_classes[tone_of_status(document->status)], status_word(document->status));
    for (size_t i = 0; i < document->verdict.count; i++) {
        put_element(out, i == 0 ? "h1" : "p", NULL, document->verdict.items[i]);
    }
    buffer_append_text(out, "</section>\n");
}

void render_html(struct buffer *out, const struct document *document)
{
    buffer_printf(out,
                  "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
                  "<meta http-equiv='Content-Security-Policy' "
                  "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                  "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
                  "<title>%s: %s</title>\n<style>\n%s</style>\n<main>\n",
                  document->title, status_word(document->status), page_style);
    put_verdict(out, document);
    for (size_t i = 0; i < document->blocks.count; i++) {
        put_block(out, document, document->blocks.items[i]);
    }
    buffer_append_text(out, "</main>\n</html>\n");
}
