/* The files of a dataset that is a folder, and the places of their rows. */
#include "bench/workload/dataset.h"
#include "lib/base/file.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>

enum {
    MAX_DEPTH = 8, /* which also ends a loop of links */
    MAX_FILES = 100000,
};

/* Hidden files, and those that describe a Hugging Face dataset or a repository. */
static int is_candidate(const struct dirent *entry)
{
    static const char *const descriptions[] = {"dataset_info.json", "dataset_infos.json",
                                               "dataset_dict.json", "state.json",
                                               "__MACOSX",          NULL};
    const char *name = entry->d_name;
    return name[0] != '.' && !dataset_is_among(name, descriptions) &&
           strncasecmp(name, "readme", strlen("readme")) != 0 &&
           strncasecmp(name, "licen", strlen("licen")) != 0;
}

/* Also as a rotated or gzipped log has it: requests.jsonl.2.gz. Parquet is taken in order to be
 * refused by name. */
static bool has_data_extension(const char *name)
{
    static const char *const extensions[] = {".json", ".jsonl", ".ndjson", ".csv",
                                             ".tsv",  ".txt",   ".log",    ".parquet"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        for (const char *rest = name; (rest = strcasestr(rest, extensions[i])) != NULL;) {
            rest += strlen(extensions[i]);
            const char *end = rest + strspn(rest, ".-_0123456789");
            if (end[0] == '\0' || strcasecmp(end, "gz") == 0) {
                return true;
            }
        }
    }
    return false;
}

static bool list_folder(const char *folder, int depth, struct text_list *files,
                        struct text_list *others, struct error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_candidate, versionsort);
    bool listed = count >= 0 || error_set(error, "cannot read %s: %m", folder);
    for (int i = 0; i < count; i++) {
        char *path = text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/",
                                 entries[i]->d_name);
        if (listed && (depth == MAX_DEPTH || files->count + others->count >= MAX_FILES)) {
            listed = error_set(error, "%s is past the limit of %d files, or of %d folders deep",
                               path, MAX_FILES, MAX_DEPTH);
        } else if (listed && file_is_folder(path)) {
            listed = list_folder(path, depth + 1, files, others, error);
        } else if (listed) {
            text_list_add(has_data_extension(entries[i]->d_name) ? files : others, "%s", path);
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
    return listed;
}

bool dataset_list_files(const char *path, struct text_list *files, struct text_list *others,
                        struct error *error)
{
    if (!file_is_folder(path)) {
        text_list_add(files, "%s", path);
        return true;
    }
    return list_folder(path, 0, files, others, error) &&
           (files->count > 0 ||
            error_set(error, "the folder %s holds no .json, .jsonl, .csv, .tsv, .txt or .log file",
                      path));
}

char *dataset_place(const struct dataset *dataset, int64_t line)
{
    return text_format("%s, line %" PRId64, dataset->files.items[line / LINES_PER_FILE],
                       line % LINES_PER_FILE);
}

char *dataset_short_place(const struct dataset *dataset, int64_t line)
{
    return dataset->files.count > 1 ? dataset_place(dataset, line)
                                    : text_format("line %" PRId64, line);
}
