#include "conformance/reproducer/handover.h"

#include "conformance/reproducer/reproducer.h"
#include "lib/base/console.h"
#include "lib/base/file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_NAME_BYTES = 200 /* with its endings, within the 255 of a file system */
};

static void replace(char **text, char *replacement)
{
    free(*text);
    *text = replacement;
}

void handover_attach(struct check_entry *entry, struct scenario *scenario,
                     const struct target *target)
{
    struct evidence *evidence = &entry->evidence;
    if (scenario->id == NULL) {
        scenario->id = text_copy(entry->id);
    }
    replace(&scenario->summary, text_copy(entry->summary));
    cJSON *json = scenario_to_json(scenario);
    struct buffer text = {0};
    json_write_indented(&text, json);
    target_redact(target, &text);
    cJSON_Delete(json);
    replace(&evidence->trigger, text_copy(scenario->trigger));
    replace(&evidence->scenario, buffer_take(&text));
    replace(&evidence->curl, reproducer_curl(scenario, target));
    replace(&evidence->script, reproducer_python(scenario, target));
}

void handover_announce(const char *id, const struct check_entry *entry)
{
    console_line("%s %s: %s", entry->verdict == VERDICT_FAIL ? "FAIL" : "warn", id, entry->summary);
}

bool handover_prepare(const char *folder, struct error *error)
{
    if (mkdir(folder, S_IRWXU | S_IRWXG | S_IRWXO) != 0 && !file_is_folder(folder)) {
        return error_set(error, "cannot make the folder %s: %s", folder, strerror(errno));
    }
    char *path = text_format("%s/scenario.json", folder);
    bool is_writable = file_check_writable(path, error);
    free(path);
    return is_writable;
}

static bool write_file(const char *folder, const char *id, const char *ending, const char *text,
                       struct error *error)
{
    char *name = text_copy_bytes(id, MIN(strlen(id), (size_t)MAX_NAME_BYTES));
    for (char *letter = name; *letter != '\0'; letter++) {
        *letter = isalnum((unsigned char)*letter) || strchr("_+", *letter) != NULL ? *letter : '-';
    }
    char *path = text_format("%s/%s.%s", folder, name, ending);
    bool is_written = text == NULL || file_replace(path, text, strlen(text), error);
    free(path);
    free(name);
    return is_written;
}

bool handover_write(const char *folder, const struct check_result *result, struct error *error)
{
    for (size_t index = 0; index < result->checks.count; index++) {
        const struct check_entry *entry = &result->checks.items[index];
        if (check_result_fails(result, entry->verdict) &&
            (!write_file(folder, entry->id, "json", entry->evidence.scenario, error) ||
             !write_file(folder, entry->id, "py", entry->evidence.script, error))) {
            return false;
        }
    }
    return true;
}
