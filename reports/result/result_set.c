#include "reports/result/result_set.h"

#include "lib/base/file.h"
#include "reports/file/records_file.h"
#include "reports/file/result_file.h"

#include <dirent.h>

void result_set_add(struct result_set *set, const char *name, struct result *result)
{
    *ARRAY_ADD(&set->results) = (struct named_result){text_copy(name), result};
}

static bool read_file(struct result_set *set, const char *path, struct error *error)
{
    struct result *result = records_file_recognizes(path) ? records_file_read(path, error)
                                                          : result_file_read(path, error);
    if (result == NULL) {
        return false;
    }
    result_set_add(set, path, result);
    const struct named_result *first = set->results.items;
    return result->kind == first->result->kind ||
           error_set(error, "%s is a result of %s, but %s is one of %s; give results of one kind",
                     path, result_kind_name(result->kind), first->name,
                     result_kind_name(first->result->kind));
}

static int is_result_name(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".json");
}

bool result_paths_list(struct text_list *paths, const char *path, struct error *error)
{
    if (!file_is_folder(path)) {
        text_list_add(paths, "%s", path);
        return true;
    }
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_result_name, versionsort);
    if (count < 0) {
        return error_set(error, "cannot read %s: %m", path);
    }
    for (int i = 0; i < count; i++) {
        text_list_add(paths, "%s%s%s", path, text_ends_with(path, "/") ? "" : "/",
                      entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return count > 0 || error_set(error, "the folder %s holds no .json file", path);
}

bool result_set_read(struct result_set *set, const char *path, struct error *error)
{
    struct text_list files = {0};
    bool read = result_paths_list(&files, path, error);
    for (size_t i = 0; read && i < files.count; i++) {
        read = read_file(set, files.items[i], error);
    }
    text_list_free(&files);
    return read;
}

void result_set_free(struct result_set *set)
{
    for (size_t i = 0; i < set->results.count; i++) {
        free(set->results.items[i].name);
        result_destroy(set->results.items[i].result);
    }
    free(set->results.items);
    *set = (struct result_set){0};
}

static const char *first_difference(const cJSON *workload, const cJSON *other)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, workload) {
        if (member->string != NULL && !cJSON_IsNull(member) &&
            !cJSON_Compare(member, json_get(other, member->string), true)) {
            return member->string;
        }
    }
    return NULL;
}

bool settings_share_workload(const cJSON *first, const char *first_name, const cJSON *second,
                             const char *second_name, struct error *error)
{
    const cJSON *workloads[] = {json_get(first, "workload"), json_get(second, "workload")};
    if (workloads[0] == NULL && workloads[1] == NULL) {
        workloads[0] = first;
        workloads[1] = second;
    }
    const char *key = first_difference(workloads[0], workloads[1]);
    key = key != NULL ? key : first_difference(workloads[1], workloads[0]);
    if (key == NULL) {
        return true;
    }
    struct buffer values[2] = {0};
    json_write(&values[0], json_get(workloads[0], key));
    json_write(&values[1], json_get(workloads[1], key));
    error_format(error, "the workloads differ: \"%s\" is %.100s in %s, but %.100s in %s", key,
                 values[0].data, first_name, values[1].data, second_name);
    buffer_free(&values[0]);
    buffer_free(&values[1]);
    return false;
}
