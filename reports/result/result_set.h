/* The results that a command was given, each with the path that it came from. */
#ifndef WEIR_REPORTS_RESULT_SET_H
#define WEIR_REPORTS_RESULT_SET_H

#include "reports/result/result.h"

struct named_result {
    char *name;
    struct result *result;
};

/* All zero is empty. */
struct result_set {
    ARRAY_OF(struct named_result) results;
};

/* Takes `result`. */
void result_set_add(struct result_set *set, const char *name, struct result *result);

/* Adds the path of a file, or of every .json file in a folder. */
bool result_paths_list(struct text_list *paths, const char *path, struct error *error);

/* Adds the results in those files. All must be of one kind. */
bool result_set_read(struct result_set *set, const char *path, struct error *error);

/* If the set holds shards, it must hold each shard of one run once, and nothing else; they then
 * become one result. */
bool result_set_merge_shards(struct result_set *set, struct error *error);
void result_set_free(struct result_set *set);

/* An error names the first setting in which the two workloads differ. */
bool settings_share_workload(const cJSON *first, const char *first_name, const cJSON *second,
                             const char *second_name, struct error *error);

#endif
