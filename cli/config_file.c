#include "cli/config_file.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <string.h>

#define MAX_FILE_BYTES (16 * MIB)
#define BLANKS " \t"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

static size_t trimmed(const char *text, size_t length)
{
    while (length > 0 && isblank((unsigned char)text[length - 1])) {
        length--;
    }
    return length;
}

/* Whether there is only a comment, or the backslash of a command that was pasted. */
static bool is_line_end(const char *rest)
{
    size_t blanks = strspn(rest, BLANKS);
    rest += blanks;
    return rest[0] == '\0' || (blanks > 0 && (rest[0] == '#' || text_equal(rest, "\\")));
}

/* Within double quotes a backslash escapes a quote or itself, as in a shell. */
static char *read_value(const char *text)
{
    struct buffer value = {0};
    if (text[0] == '\'' || text[0] == '"') {
        const char *at = text + 1;
        for (; *at != '\0' && *at != text[0]; at++) {
            at += text[0] == '"' && at[0] == '\\' && (at[1] == '"' || at[1] == '\\');
            buffer_append_char(&value, *at);
        }
        if (*at != '\0' && is_line_end(at + 1)) {
            return buffer_take(&value);
        }
        buffer_truncate(&value, 0);
    }
    for (bool in_quotes = false; *text != '\0' && (in_quotes || !is_line_end(text)); text++) {
        in_quotes ^= *text == '"' && (value.length == 0 || text[-1] != '\\');
        buffer_append_char(&value, *text);
    }
    return buffer_take(&value);
}

static struct config_line read_line(const char *text, int number)
{
    size_t dashes = text_starts_with(text, "--") ? 2 : 0;
    size_t length = strspn(text + dashes, NAME_LETTERS);
    const char *rest = text + dashes + length;
    bool has_colon = rest[0] == ':' && (isblank((unsigned char)rest[1]) || rest[1] == '\0');
    if (length == 0 || (!has_colon && strchr(BLANKS "=", rest[0]) == NULL)) {
        return (struct config_line){number, NULL, read_value(text)};
    }
    char *name = text_copy_bytes(text + dashes, length);
    for (char *at = name; *at != '\0'; at++) {
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    }
    if (is_line_end(rest)) {
        return (struct config_line){number, name};
    }
    rest += strspn(rest, BLANKS);
    rest += rest[0] == '=' || has_colon;
    bool is_empty = is_line_end(rest);
    return (struct config_line){number, name,
                                is_empty ? NULL : read_value(rest + strspn(rest, BLANKS))};
}

bool config_file_read(const char *path, struct config_file *config, struct error *error)
{
    struct buffer content = {0};
    bool read = file_read(path, MAX_FILE_BYTES, &content, error);
    const char *at = buffer_text(&content);
    read = read && ((strlen(at) == content.length &&
                     utf8_valid_prefix(at, content.length) == content.length) ||
                    error_set(error, "%s is not UTF-8 text; save it as UTF-8", path));
    at += utf8_bom_length(at, content.length);
    for (int number = 1; read && *at != '\0'; number++) {
        at += strspn(at, BLANKS);
        size_t length = strcspn(at, "\r\n");
        if (length > 0 && at[0] != '#') {
            char *text = text_copy_bytes(at, trimmed(at, length));
            struct config_line line = read_line(text, number);
            *ARRAY_ADD(&config->lines) = line;
            free(text);
        }
        at += length + text_starts_with(at + length, "\r\n");
        at += *at != '\0';
    }
    buffer_free(&content);
    return read;
}

void config_file_free(struct config_file *config)
{
    for (size_t i = 0; i < config->lines.count; i++) {
        free(config->lines.items[i].name);
        free(config->lines.items[i].value);
    }
    free(config->lines.items);
}
