/* Markdown, in GitHub's dialect, for a pull-request comment or a job summary. */
#include "lib/base/utf8.h"
#include "reports/render/render.h"

#include <ctype.h>
#include <string.h>

#define WORD_JOINER "&#8288;"

/* GitHub refuses a comment of more than 65,536 characters. */
enum {
    EVIDENCE_BUDGET = 40000, /* no evidence is begun once the report is this long */
    MAX_CELL_LENGTH = 200,
    MAX_LISTED_CHECKS = 12, /* more are folded away */
};

static const char *const tone_signs[] = {
    [TONE_GOOD] = "✅", [TONE_WARN] = "⚠️", [TONE_BAD] = "❌", [TONE_MUTED] = "➖"};

/* An invisible joiner after `at` keeps a forge from making a link or a mention there. */
static bool starts_link(const char *text, size_t at)
{
    return text[at] == '@' || text[at] == '#' || text_starts_with(text + at, "://") ||
           (text[at] == '.' && at >= 3 && strncasecmp(text + at - 3, "www", 3) == 0);
}

static void put_text(struct buffer *out, const char *text)
{
    struct buffer clean = {0};
    utf8_append_printable(&clean, text, text != NULL ? strlen(text) : 0);
    for (size_t i = 0; i < clean.length; i++) {
        char character = clean.data[i];
        bool inside_word = character == '_' && i > 0 && isalnum((unsigned char)clean.data[i - 1]) &&
                           isalnum((unsigned char)clean.data[i + 1]);
        if (strchr("\\`*_[]<>|~&#$", character) != NULL && !inside_word) {
            buffer_append_char(out, '\\');
        }
        buffer_append_char(out, character);
        buffer_append_text(out, starts_link(clean.data, i) ? WORD_JOINER : "");
    }
    buffer_free(&clean);
}

static void put_cell(struct buffer *out, const char *text, bool strong)
{
    char *start = text_copy_bytes(text, utf8_whole_prefix(text, strnlen(text, MAX_CELL_LENGTH)));
    buffer_append_text(out, strong ? "| **" : "| ");
    put_text(out, start);
    buffer_append_text(out, text[strlen(start)] != '\0' ? "…" : "");
    free(start);
    buffer_append_text(out, strong ? "** " : " ");
}

static void put_table(struct buffer *out, const struct block *table)
{
    for (size_t i = 0; i < table->cells.count; i++) {
        put_cell(out, table->cells.items[i].text, table->cells.items[i].tone == TONE_BAD);
        buffer_append_text(out, (i + 1) % table->columns == 0 ? "|\n" : "");
        for (size_t j = 0; i + 1 == table->columns && j < table->columns; j++) {
            buffer_append_text(out, table->cells.items[j].is_number ? "|--:" : "|:--");
            buffer_append_text(out, j == i ? "|\n" : "");
        }
    }
    buffer_append_char(out, '\n');
}

static void put_facts(struct buffer *out, const struct block *facts)
{
    for (size_t i = 0; i < facts->cells.count; i += 2) {
        buffer_append_text(out, "- **");
        put_text(out, facts->cells.items[i].text);
        buffer_append_text(out, ":** ");
        put_text(out, facts->cells.items[i + 1].text);
        buffer_append_char(out, '\n');
    }
    buffer_append_char(out, '\n');
}

/* The quiet checks are those that passed or were skipped, and the loud ones are the rest. */
static void put_check_table(struct buffer *out, const struct check_result *checks, bool quiet,
                            bool loud)
{
    buffer_append_text(out, "| Verdict | Check | Finding |\n|:--|:--|:--|\n");
    for (size_t i = 0; i < checks->checks.count; i++) {
        const struct check_entry *check = &checks->checks.items[i];
        if (check->verdict == VERDICT_PASS || check->verdict == VERDICT_SKIP ? quiet : loud) {
            buffer_printf(out, "| %s %s ", tone_signs[tone_of_check(check)],
                          check_entry_verdict_name(check));
            put_cell(out, check->id, false);
            put_cell(out, check->summary != NULL ? check->summary : "", false);
            buffer_append_text(out, "|\n");
        }
    }
    buffer_append_char(out, '\n');
}

static void put_evidence(struct buffer *out, const struct check_result *checks)
{
    struct buffer text = {0};
    for (size_t i = 0; i < checks->checks.count; i++) {
        const struct check_entry *check = &checks->checks.items[i];
        if (check_entry_fails(checks, check) &&
            (check->evidence.expected != NULL || check->evidence.observed.count > 0)) {
            if (out->length + text.length > EVIDENCE_BUDGET) {
                buffer_append_text(&text,
                                   "\nThe rest is in the result file and the HTML report.\n");
                break;
            }
            buffer_append_text(&text, text.length > 0 ? "\n" : "");
            render_check_text(&text, check);
        }
    }
    /* No line of it can close the fence: each starts with a verdict, or is indented too far. */
    if (text.length > 0) {
        buffer_printf(out,
                      "<details><summary>Evidence</summary>\n\n```text\n%s```\n\n</details>\n\n",
                      text.data);
    }
    buffer_free(&text);
}

static void put_checks(struct buffer *out, const struct check_result *checks)
{
    size_t quiet =
        check_result_count(checks, VERDICT_PASS) + check_result_count(checks, VERDICT_SKIP);
    bool folded = checks->checks.count > MAX_LISTED_CHECKS && quiet > 0;
    if (checks->checks.count > (folded ? quiet : 0)) {
        put_check_table(out, checks, !folded, true);
    }
    put_evidence(out, checks);
    if (folded) {
        buffer_printf(out, "<details><summary>%zu passed or were skipped</summary>\n\n", quiet);
        put_check_table(out, checks, true, false);
        buffer_append_text(out, "</details>\n\n");
    }
}

void render_markdown(struct buffer *out, const struct document *document)
{
    buffer_printf(out, "### %s %s: %s\n\n**", tone_signs[tone_of_status(document->status)],
                  document->title, status_word(document->status));
    for (size_t i = 0; i < document->verdict.count; i++) {
        put_text(out, document->verdict.items[i]);
        buffer_append_text(out, i == 0 ? "**\n" : "\n");
    }
    buffer_append_text(out, "\n<sub>");
    put_text(out, document->subject);
    buffer_append_text(out, "</sub>\n\n");
    for (size_t i = 0; i < document->blocks.count; i++) {
        const struct block *block = document->blocks.items[i];
        if (block->kind == BLOCK_CHECKS) {
            put_checks(out, document->checks);
        } else if (block->kind == BLOCK_TABLE) {
            put_table(out, block);
        } else if (block->kind == BLOCK_FACTS) {
            put_facts(out, block);
        } else if (block->text != NULL) {
            buffer_append_text(out, block->kind == BLOCK_HEADING ? "#### " : "> Note: ");
            put_text(out, block->text);
            buffer_append_text(out, "\n\n");
        }
    }
}
