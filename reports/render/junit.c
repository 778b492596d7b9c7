/* JUnit XML: a test case for each check, gate or compared metric. */
#include "lib/base/clock.h"
#include "lib/base/utf8.h"
#include "reports/render/render.h"

#include <string.h>

void render_escaped(struct buffer *out, const char *text)
{
    struct buffer clean = {0};
    utf8_append_printable(&clean, text, text != NULL ? strlen(text) : 0);
    for (size_t i = 0; i < clean.length; i++) {
        if (strchr("<>&\"'", clean.data[i]) != NULL) {
            buffer_printf(out, "&#%d;", clean.data[i]);
        } else {
            buffer_append_char(out, clean.data[i]);
        }
    }
    buffer_free(&clean);
}

static void put_attribute(struct buffer *out, const char *name, const char *value)
{
    buffer_printf(out, " %s=\"", name);
    render_escaped(out, value);
    buffer_append_char(out, '"');
}

/* Ends the element's opening tag, writes the lines of `content`, which it frees, and closes it. */
static void finish_element(struct buffer *out, const char *element, struct buffer *content)
{
    buffer_append_char(out, '>');
    for (char *rest = content->data; rest != NULL && *rest != '\0';) {
        render_escaped(out, strsep(&rest, "\n"));
        buffer_append_char(out, '\n');
    }
    buffer_printf(out, "</%s>\n", element);
    buffer_free(content);
}

static void put_case(struct buffer *out, const struct document *document,
                     const struct check_entry *check, const char *element)
{
    buffer_append_text(out, "    <testcase");
    put_attribute(out, "classname", document->title);
    put_attribute(out, "name", check->id);
    buffer_printf(out, " time=\"%.3f\">\n      <%s", clock_to_seconds(check->duration_ns), element);
    if (!text_equal(element, "system-out")) {
        char *message = text_format("%s%s", check->known ? "known failure: " : "", check->summary);
        put_attribute(out, "message", message);
        free(message);
    }
    struct buffer content = {0};
    render_check_text(&content, check);
    finish_element(out, element, &content);
    buffer_append_text(out, "    </testcase>\n");
}

/* A known failure is skipped, as test runners report an expected one. */
static const char *element_for(const struct check_result *checks, const struct check_entry *check)
{
    if (check_entry_fails(checks, check)) {
        return "failure";
    }
    return check->known || check->verdict == VERDICT_SKIP || check->verdict == VERDICT_INCONCLUSIVE
               ? "skipped"
               : "system-out";
}

void render_junit(struct buffer *out, const struct document *document)
{
    const struct check_result *checks = document->checks;
    size_t failures = 0;
    size_t skipped = 0;
    for (size_t i = 0; i < checks->checks.count; i++) {
        const char *element = element_for(checks, &checks->checks.items[i]);
        failures += text_equal(element, "failure");
        skipped += text_equal(element, "skipped");
    }
    /* CI systems show skipped cases as green, so the lack of a verdict is a case of its own. */
    size_t errors = document->status == STATUS_NO_VERDICT;
    char *totals = text_format(" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\"",
                               checks->checks.count + errors, failures, errors,
                               clock_to_seconds(document->duration_ns));
    buffer_printf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites%s>\n  <testsuite",
                  totals);
    put_attribute(out, "name", document->title);
    buffer_printf(out, "%s skipped=\"%zu\">\n", totals, skipped);
    free(totals);
    for (size_t i = 0; i < checks->checks.count; i++) {
        const struct check_entry *check = &checks->checks.items[i];
        put_case(out, document, check, element_for(checks, check));
    }
    if (errors > 0) {
        char id[] = "verdict";
        struct check_entry check = {id, VERDICT_INCONCLUSIVE, document->verdict.items[0]};
        put_case(out, document, &check, "error");
    }
    struct buffer report = {0};
    render_text(&report, document, false);
    buffer_append_text(out, "    <system-out");
    finish_element(out, "system-out", &report);
    buffer_append_text(out, "  </testsuite>\n</testsuites>\n");
}
