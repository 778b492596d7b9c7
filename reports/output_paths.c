#include "reports/output_paths.h"

#include "lib/base/file.h"
#include "reports/file/records_file.h"
#include "reports/result/result_set.h"

#define STANDARD_OUTPUT "/dev/stdout"

static const struct {
    const char *option;
    size_t offset;
} members[] = {
    {"--json", offsetof(struct output_paths, json)},
    {"--html", offsetof(struct output_paths, html)},
    {"--junit", offsetof(struct output_paths, junit)},
    {"--markdown", offsetof(struct output_paths, markdown)},
    {"--vllm-json", offsetof(struct output_paths, vllm_json)},
    {"--records", offsetof(struct output_paths, records)},
};

/* Whatever a command may write to, replace or remove. */
struct destination {
    const char *writer;
    char *path;
    bool is_named; /* by an option */
};

struct destinations {
    struct destination items[2 * COUNT_OF(members) + 3];
    size_t count;
};

bool output_is_standard(const char *path)
{
    return text_equal(path, "-") || text_equal(path, STANDARD_OUTPUT);
}

static const char *path_at(const struct output_paths *paths, size_t member)
{
    const char *path = *(const char *const *)((const char *)paths + members[member].offset);
    return output_is_standard(path) ? STANDARD_OUTPUT : path;
}

static struct destinations list_destinations(const struct output_paths *paths)
{
    struct destinations list = {0};
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const char *path = path_at(paths, i);
        if (path == NULL || text_equal(path, "/dev/null")) {
            continue;
        }
        list.items[list.count++] = (struct destination){members[i].option, text_copy(path), true};
        if (!file_is_written_in_place(path)) {
            list.items[list.count++] = (struct destination){members[i].option, file_aside(path)};
        }
        if (members[i].offset == offsetof(struct output_paths, records) &&
            !file_is_written_in_place(path)) {
            list.items[list.count++] = (struct destination){
                members[i].option, text_format("%s" RECORDS_STATE_SUFFIX, path)};
        }
    }
    list.items[list.count++] = (struct destination){"standard output", text_copy(STANDARD_OUTPUT)};
    list.items[list.count++] = (struct destination){"standard error", text_copy("/dev/stderr")};
    return list;
}

/* Streams that the shell has joined, as with 2>&1, only follow each other. */
static bool collide(const struct destination *first, const struct destination *second)
{
    if (file_is_written_in_place(first->path) && file_is_written_in_place(second->path)) {
        return first->is_named && second->is_named && text_equal(first->path, second->path);
    }
    return file_is_same(first->path, second->path);
}

static bool check_destination(const struct destinations *list, size_t index,
                              const struct text_list *inputs, struct error *error)
{
    const struct destination *own = &list->items[index];
    if (own->is_named && !text_equal(own->path, STANDARD_OUTPUT) &&
        !file_check_writable(own->path, error)) {
        return error_wrap(error, "%s", own->writer);
    }
    for (size_t i = 0; i < index; i++) {
        if (collide(&list->items[i], own)) {
            return error_set(error, "%s and %s would both write to %s; give each its own file",
                             list->items[i].writer, own->writer, list->items[i].path);
        }
    }
    for (size_t i = 0; i < inputs->count; i++) {
        if (file_is_same(own->path, inputs->items[i])) {
            return error_set(error, "%s would overwrite the input %s; name another file",
                             own->writer, inputs->items[i]);
        }
    }
    return true;
}

bool output_check(const struct output_paths *paths, const char *const *inputs, size_t input_count,
                  struct error *error)
{
    if (text_equal(paths->records, "-")) {
        return error_set(error, "--records needs a file, because the result goes to stdout");
    }
    struct text_list files = {0};
    for (size_t i = 0; i < input_count; i++) {
        if (inputs[i] != NULL) {
            /* Whoever reads it says what is wrong with it. */
            result_paths_list(&files, text_equal(inputs[i], "-") ? "/dev/stdin" : inputs[i],
                              &(struct error){0});
        }
    }
    struct destinations list = list_destinations(paths);
    bool harmless = true;
    for (size_t i = 0; harmless && i < list.count; i++) {
        harmless = check_destination(&list, i, &files, error);
    }
    for (size_t i = 0; i < list.count; i++) {
        free(list.items[i].path);
    }
    text_list_free(&files);
    return harmless;
}

bool output_begin(struct output_paths *paths, const char *const *inputs, size_t input_count,
                  struct error *error)
{
    if (!output_check(paths, inputs, input_count, error)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const char *path = path_at(paths, i);
        if (path == NULL || !file_exists(path) || file_is_written_in_place(path)) {
            continue;
        }
        if (!file_set_aside(path, error)) {
            output_cancel(paths);
            return error_wrap(error, "%s", members[i].option);
        }
        paths->set_aside |= 1U << i;
    }
    return true;
}

void output_cancel(struct output_paths *paths)
{
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (paths->set_aside & (1U << i)) {
            file_put_back(path_at(paths, i));
        }
    }
    paths->set_aside = 0;
}
