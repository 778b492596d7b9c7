#include "reports/result/known.h"

#include "lib/base/file.h"
#include "lib/base/utf8.h"

#include <string.h>

/* Around an id in a list, a table or a spreadsheet. No id holds one. */
#define SEPARATORS " \t,;|\"'`\xC2\xA0"

enum {
    MAX_FILE_BYTES = 1024 * 1024,
    MAX_IDS = 1000, /* a server has a few dozen findings at worst */
};

/* A bullet, a verdict before the id and a link after it are passed over. */
static bool read_line(char *line, bool may_be_title, struct text_list *ids, struct error *error)
{
    const char *id = NULL;
    const char *first = NULL;
    line[strcspn(line, "#")] = '\0';
    for (char *word; (word = strsep(&line, SEPARATORS)) != NULL;) {
        first = first == NULL && word[0] != '\0' ? word : first;
        if (strchr(word, '/') == NULL || strstr(word, "://") != NULL) {
            continue;
        }
        if (id != NULL) {
            return error_set(
                error, "it has both '%s' and '%s'; write one id, and # before a remark", id, word);
        }
        id = word;
    }
    if (id != NULL && !text_list_has(ids, id)) {
        text_list_add(ids, "%s", id);
    }
    return id != NULL || first == NULL || may_be_title ||
           error_set(error, "'%s' is no id, such as hang/concurrent; write # before a remark",
                     first);
}

static bool read_ids(struct buffer *text, struct text_list *ids, struct error *error)
{
    if (strlen(buffer_text(text)) != text->length) {
        return error_set(error, "it is not UTF-8 text; if it is UTF-16, save it as UTF-8");
    }
    size_t before = ids->count;
    char *rest = text->length > 0 ? text->data + utf8_bom_length(text->data, text->length) : NULL;
    for (int number = 1; rest != NULL; number++) {
        bool is_crlf = text_starts_with(rest + strcspn(rest, "\r\n"), "\r\n");
        if (!read_line(strsep(&rest, "\r\n"), ids->count == before, ids, error)) {
            return error_wrap(error, "line %d", number);
        }
        if (ids->count > MAX_IDS) {
            return error_set(error, "it has more ids than the limit of %d", MAX_IDS);
        }
        rest = is_crlf ? rest + 1 : rest;
    }
    return true;
}

bool known_parse_option(const char *path, void *known, struct error *error)
{
    struct buffer text = {0};
    bool parsed =
        file_read(path, MAX_FILE_BYTES, &text, error) &&
        (read_ids(&text, &((struct known *)known)->ids, error) || error_wrap(error, "%s", path));
    buffer_free(&text);
    return parsed;
}

/* Returns whether any entry is the one that `id` lists. */
static bool mark(struct check_result *checks, const char *id)
{
    bool found = false;
    for (size_t i = 0; i < checks->checks.count; i++) {
        struct check_entry *entry = &checks->checks.items[i];
        if ((entry->verdict == VERDICT_FAIL || entry->verdict == VERDICT_WARN) &&
            (strcasecmp(id, entry->id) == 0 || strcasecmp(id, check_entry_finding(entry)) == 0)) {
            entry->known = found = true;
        }
    }
    return found;
}

/* The checks that were never run could have failed. */
static void doubt_if_cut_short(struct result *result)
{
    for (size_t i = 0; i < result->check.checks.count; i++) {
        const struct check_entry *entry = &result->check.checks.items[i];
        if (entry->known && entry->ended_run) {
            text_list_add(&result->invalid_reasons,
                          "the known failure %s kept other checks from running; use --launch, "
                          "which restarts the server, or --skip it",
                          check_entry_finding(entry));
        }
    }
}

void known_apply(const struct known *known, struct result *result)
{
    struct check_result *checks = &result->check;
    for (size_t i = 0; i < known->ids.count; i++) {
        const char *id = known->ids.items[i];
        if (!mark(checks, id)) {
            bool was_sought =
                check_result_decides(checks, id) && result->invalid_reasons.count == 0;
            text_list_add(was_sought ? &checks->known_gone : &checks->known_unchecked, "%s", id);
        }
    }
    doubt_if_cut_short(result);
}

void known_free(struct known *known)
{
    text_list_free(&known->ids);
}
