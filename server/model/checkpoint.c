#include "server/model/checkpoint.h"

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SINGLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"
#define MAX_INDEX_SIZE (16 * MIB)

enum {
    MAX_SHARDS = 1024
};

struct shard {
    char *path;
    char *bytes; /* NULL for an empty file */
    size_t size;
};

struct checkpoint {
    char *folder;
    ARRAY_OF(struct shard) shards;
    tensor_list tensors; /* by name */
};

static bool map_file(struct shard *shard, struct error *error)
{
    int descriptor = open(shard->path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    void *bytes = MAP_FAILED;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        bytes = status.st_size == 0
                    ? NULL
                    : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    }
    if (bytes == MAP_FAILED) {
        error_format(error, "cannot read %s: %s", shard->path, strerror(errno));
    } else {
        shard->bytes = bytes;
        shard->size = (size_t)status.st_size;
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    return bytes != MAP_FAILED;
}

static bool add_shard(struct checkpoint *checkpoint, const char *name, struct error *error)
{
    struct shard *shard = ARRAY_ADD(&checkpoint->shards);
    *shard = (struct shard){.path = text_format("%s/%s", checkpoint->folder, name)};
    return map_file(shard, error) &&
           safetensors_parse(shard->bytes, shard->size, shard->path, &checkpoint->tensors, error);
}

static bool list_shards(const cJSON *index, struct text_list *names, struct error *error)
{
    const cJSON *entry;
    cJSON_ArrayForEach (entry, json_get(index, "weight_map")) {
        const char *name = cJSON_GetStringValue(entry);
        if (name == NULL || strchr(name, '/') != NULL) {
            return error_set(error, "weight_map must name files of the same folder");
        }
        if (!text_list_has(names, name)) {
            text_list_add(names, "%s", name);
        }
        if (names->count > MAX_SHARDS) {
            return error_set(error, "weight_map names over %d files", MAX_SHARDS);
        }
    }
    return names->count > 0 || error_set(error, "weight_map is missing or empty");
}

static bool list_files(const char *folder, struct text_list *names, struct error *error)
{
    char *single_path = text_format("%s/" SINGLE_FILE, folder);
    char *index_path = text_format("%s/" INDEX_FILE, folder);
    bool listed = true;
    if (file_exists(single_path)) {
        text_list_add(names, SINGLE_FILE);
    } else if (file_exists(index_path)) {
        cJSON *index = json_read_file(index_path, MAX_INDEX_SIZE, error);
        listed = index != NULL &&
                 (list_shards(index, names, error) || error_wrap(error, "%s", index_path));
        cJSON_Delete(index);
    } else {
        listed = error_set(error,
                           "%s has neither " SINGLE_FILE " nor " INDEX_FILE
                           "; save the weights as safetensors, or use --random-weights",
                           folder);
    }
    free(single_path);
    free(index_path);
    return listed;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct stored_tensor *)left)->name,
                  ((const struct stored_tensor *)right)->name);
}

static bool sort_tensors(struct checkpoint *checkpoint, struct error *error)
{
    struct stored_tensor *tensors = checkpoint->tensors.items;
    if (checkpoint->tensors.count == 0) {
        return error_set(error, "the safetensors in %s hold no tensor", checkpoint->folder);
    }
    qsort(tensors, checkpoint->tensors.count, sizeof *tensors, by_name);
    for (size_t i = 1; i < checkpoint->tensors.count; i++) {
        if (by_name(&tensors[i - 1], &tensors[i]) == 0) {
            return error_set(error, "%s: tensor %.200s is also in %s", tensors[i].path,
                             tensors[i].name, tensors[i - 1].path);
        }
    }
    return true;
}

struct checkpoint *checkpoint_open(const char *folder, struct error *error)
{
    struct checkpoint *checkpoint = MEMORY_NEW(struct checkpoint, 1);
    checkpoint->folder = text_copy(folder);
    struct text_list names = {0};
    bool opened = list_files(folder, &names, error);
    for (size_t i = 0; opened && i < names.count; i++) {
        opened = add_shard(checkpoint, names.items[i], error);
    }
    text_list_free(&names);
    if (!opened || !sort_tensors(checkpoint, error)) {
        checkpoint_close(checkpoint);
        return NULL;
    }
    return checkpoint;
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->shards.count; i++) {
        struct shard *shard = &checkpoint->shards.items[i];
        if (shard->bytes != NULL) {
            munmap(shard->bytes, shard->size);
        }
        free(shard->path);
    }
    free(checkpoint->shards.items);
    tensor_list_free(&checkpoint->tensors);
    free(checkpoint->folder);
    free(checkpoint);
}

struct stored_tensor *checkpoint_find(struct checkpoint *checkpoint, const char *name)
{
    struct stored_tensor key = {.name = (char *)name};
    return bsearch(&key, checkpoint->tensors.items, checkpoint->tensors.count, sizeof key, by_name);
}

size_t checkpoint_size(const struct checkpoint *checkpoint)
{
    size_t size = 0;
    for (size_t i = 0; i < checkpoint->shards.count; i++) {
        size += checkpoint->shards.items[i].size;
    }
    return size;
}

bool checkpoint_take(struct checkpoint *checkpoint, const char *name, struct host_tensor *tensor,
                     struct error *error)
{
    struct stored_tensor *stored = checkpoint_find(checkpoint, name);
    if (stored == NULL) {
        return error_set(error,
                         "config.json calls for tensor %s, which no safetensors file in %s has",
                         name, checkpoint->folder);
    }
    if (!stored_check_floats(stored, error)) {
        return false;
    }
    struct extent extent = stored_extent(stored, false);
    if (extent.rows != tensor->rows || extent.columns != tensor->columns) {
        return stored_refuse_shape(stored, tensor->rows, tensor->columns, error);
    }
    stored->used = true;
    tensor->format = dtype_format(stored->dtype);
    tensor->data = stored->data;
    return true;
}

void checkpoint_release(const struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->shards.count; i++) {
        madvise(checkpoint->shards.items[i].bytes, checkpoint->shards.items[i].size, MADV_DONTNEED);
    }
}

/* Older code saved RoPE's frequencies, which config.json implies. AutoGPTQ gave every matrix a bias
 * of zeros, and compressed-tensors its symmetric ones a zero point. The other scales are for a
 * cache in 8 bits, and Weir's has 16. */
static bool changes_nothing(const struct stored_tensor *tensor)
{
    static const char *const needless[] = {"_emb.inv_freq", ".q_scale", ".k_scale", ".v_scale",
                                           ".kv_scale"};
    for (size_t i = 0; i < COUNT_OF(needless); i++) {
        if (text_ends_with(tensor->name, needless[i])) {
            return true;
        }
    }
    bool is_offset =
        text_ends_with(tensor->name, ".bias") || text_ends_with(tensor->name, "_zero_point");
    for (size_t i = 0; is_offset && i < tensor->size; i++) {
        if (tensor->data[i] != 0) {
            return false;
        }
    }
    return is_offset;
}

bool checkpoint_check_all_taken(const struct checkpoint *checkpoint, struct error *error)
{
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const struct stored_tensor *tensor = &checkpoint->tensors.items[i];
        if (!tensor->used && !changes_nothing(tensor)) {
            return error_set(error, "%s: tensor %.200s has no place in the model of config.json",
                             tensor->path, tensor->name);
        }
    }
    return true;
}
