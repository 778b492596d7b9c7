#include "conformance/reproducer/parts.h"

#include "lib/base/text.h"

#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define FIRST_PART "# The parts.\n\n\n"
#define BETWEEN_PARTS "\n\n\n"

static const char source[] = {
#include "reproducer_parts.inc"
    0};

struct part {
    char *text;
    bool is_used;
};

bool parts_define(const char *name, const char *parameters)
{
    char *line = text_format("\ndef %s(%s", name, parameters);
    bool found = strstr(strstr(source, FIRST_PART), line) != NULL;
    free(line);
    return found;
}

/* Past the string that starts at `at`. */
static const char *skip_string(const char *at)
{
    const char *quote = text_starts_with(at, "\"\"\"") ? "\"\"\"" : *at == '"' ? "\"" : "'";
    for (at += strlen(quote); *at != '\0' && !text_starts_with(at, quote); at++) {
        at += at[0] == '\\' && at[1] != '\0';
    }
    return *at != '\0' ? at + strlen(quote) : at;
}

/* Adds the names in `code`, but not those of members. The fields of an f-string are code too. */
static void add_names(struct text_list *names, const char *code)
{
    for (const char *at = code; *at != '\0';) {
        size_t length = strspn(at, NAME_LETTERS);
        if (length == 1 && at[0] == 'f' && at[1] == '"') {
            const char *end = skip_string(at + 1);
            for (; (at = memchr(at, '{', (size_t)(end - at))) != NULL; at++) {
                text_list_add(names, "%.*s", (int)strspn(at + 1, NAME_LETTERS), at + 1);
            }
            at = end;
        } else if (length > 0) {
            char *name = text_copy_bytes(at, length);
            if ((at == code || at[-1] != '.') && !text_list_has(names, name)) {
                text_list_add(names, "%s", name);
            }
            free(name);
            at += length;
        } else {
            at = *at == '#'           ? at + strcspn(at, "\n")
                 : strchr("'\"", *at) ? skip_string(at)
                                      : at + 1;
        }
    }
}

static bool has_name_at(const struct text_list *names, const char *at)
{
    char *name = text_copy_bytes(at, strspn(at, NAME_LETTERS));
    bool found = text_list_has(names, name);
    free(name);
    return found;
}

static void append_imports(struct buffer *out, const struct text_list *names)
{
    struct text_list lines = {0};
    text_list_split(&lines, strstr(source, "\nimport "), '\n');
    for (size_t i = 0; i < lines.count && strstr(lines.items[i], "import ") != NULL; i++) {
        const char *line = lines.items[i];
        const char *list = strstr(line, "import ") + strlen("import ");
        const char *name = list;
        while (name != NULL && !has_name_at(names, name + (name != list))) {
            name = strchr(name + 1, ' ');
        }
        if (name != NULL) {
            buffer_printf(out, "%s\n", line);
        }
    }
    text_list_free(&lines);
}

void parts_assemble(struct buffer *out, const char *code)
{
    ARRAY_OF(struct part) parts = {0};
    for (const char *at = strstr(source, FIRST_PART) + strlen(FIRST_PART); at != NULL;) {
        const char *end = strstr(at, BETWEEN_PARTS);
        size_t length = end != NULL ? (size_t)(end - at) : strlen(at) - 1;
        *ARRAY_ADD(&parts) = (struct part){text_copy_bytes(at, length)};
        at = end != NULL ? end + strlen(BETWEEN_PARTS) : NULL;
    }
    struct text_list names = {0};
    text_list_add(&names, "__name__"); /* the part that calls main() */
    add_names(&names, code);
    for (size_t known = 0; known < names.count;) {
        known = names.count;
        for (struct part *part = parts.items; part < parts.items + parts.count; part++) {
            if (!part->is_used && has_name_at(&names, strchr(part->text, ' ') + 1)) {
                part->is_used = true;
                add_names(&names, part->text);
            }
        }
    }
    append_imports(out, &names);
    buffer_printf(out, "\n%s", code);
    for (size_t i = 0; i < parts.count; i++) {
        if (parts.items[i].is_used) {
            buffer_printf(out, "\n\n%s\n", parts.items[i].text);
        }
        free(parts.items[i].text);
    }
    free(parts.items);
    text_list_free(&names);
}
