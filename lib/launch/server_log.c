#include "lib/launch/server_log.h"

#include "lib/base/secrets.h"
#include "lib/base/utf8.h"

#include <string.h>
#include <unistd.h>

enum {
    MAX_LINES = 40, /* the end of a Python traceback, and what a server says as it dies */
    MAX_ALARMS = 6,
    MAX_LINE_BYTES = 400, /* some log whole prompts */
    MIN_SECRET_BYTES = 8, /* a shorter value is a switch or a number, which any text may hold */
};

/* By its last word, since --max-tokens and --tokenizer name none. */
static bool names_secret(const char *name, size_t length)
{
    static const char *const endings[] = {"key", "keys", "token", "secret", "password"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);
        if (length >= size && strncasecmp(name + length - size, endings[i], size) == 0) {
            return true;
        }
    }
    return false;
}

/* `setting` is NAME=VALUE, or a name whose value is `next`. */
static void hide_setting(const char *setting, const char *next)
{
    size_t name_length = strcspn(setting, "=");
    const char *value = setting[name_length] == '=' ? setting + name_length + 1 : next;
    if (names_secret(setting, name_length) && strlen(value) >= MIN_SECRET_BYTES &&
        strchr("$`-", value[0]) == NULL) {
        secrets_add(secrets_of_process(), value);
    }
}

/* Splits at the blanks outside quotes, and drops the quotes. */
static struct text_list words_of(const char *command)
{
    struct text_list words = {0};
    struct buffer word = {0};
    for (char quote = '\0'; *command != '\0'; command++) {
        if (quote != '\0' ? *command == quote : strchr("'\"", *command) != NULL) {
            quote = (char)(quote != '\0' ? '\0' : *command);
        } else if (quote != '\0' || strchr(" \t\n;&|\\", *command) == NULL) {
            buffer_append_char(&word, *command);
        } else if (word.length > 0) {
            *ARRAY_ADD(&words) = buffer_take(&word);
        }
    }
    *ARRAY_ADD(&words) = buffer_take(&word);
    return words;
}

void server_log_hide_secrets(const char *command)
{
    struct text_list words = words_of(command);
    for (size_t i = 0; i < words.count; i++) {
        bool takes_next = words.items[i][0] == '-' && i + 1 < words.count;
        hide_setting(words.items[i], takes_next ? words.items[i + 1] : "");
    }
    text_list_free(&words);
    for (char **variable = environ; *variable != NULL; variable++) {
        hide_setting(*variable, "");
    }
}

/* As a terminal would show it. */
static void append_plain(struct buffer *out, const char *bytes, size_t length)
{
    size_t line_start = out->length;
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '\x1b' && i + 1 < length && bytes[i + 1] == '[') {
            for (i += 2; i < length && bytes[i] >= ' ' && bytes[i] < '@'; i++) {
            }
        } else if (bytes[i] == '\r') {
            bool overwrites = i + 1 < length && bytes[i + 1] != '\n';
            buffer_truncate(out, overwrites ? line_start : out->length);
        } else if (bytes[i] != '\0' && (bytes[i] != '\n' || out->length > line_start)) {
            buffer_append_char(out, bytes[i]);
            line_start = bytes[i] == '\n' ? out->length : line_start;
        }
    }
}

static void append_line(struct buffer *out, const char *line)
{
    size_t size = strlen(line);
    bool is_cut = size > MAX_LINE_BYTES;
    utf8_append_repaired(out, line, is_cut ? utf8_whole_prefix(line, MAX_LINE_BYTES) : size);
    buffer_append_text(out, is_cut ? "...\n" : "\n");
}

static bool is_alarm(const char *line)
{
    static const char *const words[] = {"error",  "exception", "fatal",  "panic",
                                        "assert", "SIGSEGV",   "SIGABRT"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasestr(line, words[i]) != NULL) {
            return true;
        }
    }
    return false;
}

void server_log_append_last_lines(struct buffer *out, const char *bytes, size_t length)
{
    struct buffer plain = {0};
    append_plain(&plain, bytes, length);
    secrets_redact(secrets_of_process(), &plain);
    ARRAY_OF(const char *) lines = {0};
    for (char *rest = plain.data; rest != NULL && *rest != '\0';) {
        *ARRAY_ADD(&lines) = strsep(&rest, "\n");
    }
    size_t first = lines.count - MIN(lines.count, MAX_LINES);
    size_t alarms = 0;
    for (size_t i = 0; i < lines.count; i++) {
        buffer_append_text(out, i == first && alarms > 0 ? "...\n" : "");
        if (i >= first || (is_alarm(lines.items[i]) && ++alarms <= MAX_ALARMS)) {
            append_line(out, lines.items[i]);
        }
    }
    free(lines.items);
    buffer_free(&plain);
}
