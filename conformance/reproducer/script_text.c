/* Text as Python's literals and comments, and a body's placeholders as its expressions. */
#include "conformance/reproducer/script.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

enum {
    LINE_COLUMNS = 92
};

/* In ASCII, so that it reads the same in every editor and report. A byte that is not UTF-8 becomes
 * the surrogate that Python encodes as that byte. */
void script_literal(struct script *script, const char *bytes, size_t length)
{
    struct buffer text = {0};
    buffer_append(&text, bytes, length);
    target_redact(script->target, &text);
    PUT(script, "'");
    for (size_t at = 0; at < text.length;) {
        int32_t point = 0;
        ssize_t size =
            utf8proc_iterate((uint8_t *)text.data + at, (ssize_t)(text.length - at), &point);
        point = size > 0 ? point : 0xDC00 + (uint8_t)text.data[at];
        if (point >= ' ' && point <= '~') {
            PUT(script, "%s%c", point == '\'' || point == '\\' ? "\\" : "", point);
        } else {
            PUT(script, point > UINT16_MAX ? "\\U%08x" : "\\u%04x", (unsigned)point);
        }
        at += (size_t)MAX(size, 1);
    }
    PUT(script, "'");
    buffer_free(&text);
}

void script_text(struct script *script, const char *text)
{
    script_literal(script, text, strlen(text));
}

void script_comment(struct script *script, const char *label, const char *text)
{
    if (text != NULL) {
        struct buffer line = {0};
        buffer_append_text(&line, text);
        target_redact(script->target, &line);
        PUT(script, "# %-9s", label);
        utf8_append_printable(&script->code, buffer_text(&line), line.length);
        PUT(script, "\n");
        buffer_free(&line);
    }
}

/* Whether `text` starts with "{{NAME", `count` numbers and "}}". Gives what follows, or NULL. */
static const char *match(const char *text, const char *name, int count, long *numbers)
{
    if (!text_starts_with(text, name)) {
        return NULL;
    }
    text += strlen(name);
    for (int i = 0; i < count && text[0] == ' ' && isdigit((unsigned char)text[1]); i++) {
        char *end = NULL;
        numbers[i] = strtol(text, &end, 10);
        text = end;
        if (i == count - 1 && text_starts_with(text, "}}")) {
            return text + strlen("}}");
        }
    }
    return count == 0 ? text : NULL;
}

/* If a placeholder starts at `text`, gives its expression, and in `*rest` what follows. */
static char *expression_at(const struct script *script, const char *text, int32_t number,
                           const char **rest)
{
    long numbers[3];
    if ((*rest = match(text, "{{model}}", 0, numbers)) != NULL) {
        return text_copy("MODEL");
    }
    if ((*rest = match(text, "{{fresh}}", 0, numbers)) != NULL) {
        return text_copy("fresh");
    }
    if ((*rest = match(text, "{{filler", 2, numbers)) != NULL) {
        return text_format("filler(%ld, %ld)", numbers[0], numbers[1]);
    }
    if ((*rest = match(text, "{{slice", 3, numbers)) != NULL) {
        return numbers[0] < 1 || numbers[0] >= number
                   ? text_copy("'~'")
                   : text_format("piece(step%ld%s, %ld, %ld)", numbers[0],
                                 first_of(script, (int32_t)numbers[0]), numbers[1], numbers[2]);
    }
    const char *digits = match(text, "{{bytes ", 0, numbers);
    size_t length = digits != NULL ? strspn(digits, "0123456789abcdef") : 0;
    *rest = digits != NULL && length % 2 == 0 ? match(digits + length, "}}", 0, numbers) : NULL;
    return *rest != NULL ? text_format("raw('%.*s')", (int)length, digits) : NULL;
}

static size_t column_of(const struct script *script)
{
    return strlen(strrchr(script->code.data, '\n') + 1);
}

/* Lines break after a comma, where no key is cut in two. */
void script_body(struct script *script, const char *body, int32_t number)
{
    const char *start = body;
    for (const char *at = body; *at != '\0';) {
        const char *rest = NULL;
        char *expression = expression_at(script, at, number, &rest);
        size_t width = column_of(script) + (size_t)(at - start) + strcspn(at, ",");
        if (expression != NULL || (at > start && at[-1] == ',' && width > LINE_COLUMNS)) {
            script_literal(script, start, (size_t)(at - start));
            PUT(script, expression != NULL ? " + %s + " : "%s\n        + ",
                expression != NULL ? expression : "");
            start = at = expression != NULL ? rest : at;
        } else {
            at++;
        }
        free(expression);
    }
    script_text(script, start);
}
