#include "server/model/safetensors.h"

#include "kernels/weights.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#define MAX_HEADER_SIZE (16 * MIB)
#define GIT_LFS_POINTER "version https://git-lfs"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [DTYPE_BF16] = {"BF16", 2},       [DTYPE_F16] = {"F16", 2}, [DTYPE_F32] = {"F32", 4},
    [DTYPE_F8_E4M3] = {"F8_E4M3", 1}, [DTYPE_I8] = {"I8", 1},   [DTYPE_I32] = {"I32", 4},
    [DTYPE_I64] = {"I64", 8},
};

const char *dtype_name(enum dtype dtype)
{
    return dtypes[dtype].name;
}

size_t dtype_size(enum dtype dtype)
{
    return dtypes[dtype].size;
}

static bool read_dtype(const cJSON *entry, struct stored_tensor *tensor, struct error *error)
{
    const char *name = json_get_text(entry, "dtype");
    for (size_t dtype = 0; dtype < COUNT_OF(dtypes); dtype++) {
        if (text_equal(name, dtypes[dtype].name)) {
            tensor->dtype = (enum dtype)dtype;
            return true;
        }
    }
    return error_set(error,
                     "dtype %.40s is not supported, only BF16, F16, F32, F8_E4M3, I8, I32 and I64",
                     name != NULL ? name : "(none)");
}

static bool read_shape(const cJSON *entry, struct stored_tensor *tensor, struct error *error)
{
    const cJSON *shape = json_get(entry, "shape");
    if (!cJSON_IsArray(shape) || cJSON_GetArraySize(shape) > TENSOR_MAX_DIMENSIONS) {
        return error_set(error, "its shape must list up to %d sizes", TENSOR_MAX_DIMENSIONS);
    }
    tensor->size = dtype_size(tensor->dtype);
    const cJSON *item;
    cJSON_ArrayForEach (item, shape) {
        int64_t *length = &tensor->shape[tensor->dimensions++];
        if (!json_integer(item, length) || *length < 0 ||
            __builtin_mul_overflow(tensor->size, *length, &tensor->size)) {
            return error_set(error, "its shape holds an impossible size");
        }
    }
    return true;
}

static bool locate(const cJSON *entry, const char *data, size_t data_size,
                   struct stored_tensor *tensor, struct error *error)
{
    const cJSON *offsets = json_get(entry, "data_offsets");
    int64_t begin;
    int64_t end;
    if (!json_integer(cJSON_GetArrayItem(offsets, 0), &begin) ||
        !json_integer(cJSON_GetArrayItem(offsets, 1), &end) || begin < 0 || end < begin ||
        (uint64_t)(end - begin) != tensor->size) {
        return error_set(error, "its data_offsets do not agree with its shape and dtype");
    }
    if ((uint64_t)end > data_size) {
        return error_set(error, "the file is truncated; download it again");
    }
    tensor->data = data + begin;
    return true;
}

static int by_place(const void *left, const void *right)
{
    const struct stored_tensor *first = left;
    const struct stored_tensor *second = right;
    if (first->data != second->data) {
        return first->data < second->data ? -1 : 1;
    }
    return (first->size > second->size) - (first->size < second->size);
}

static bool check_coverage(tensor_list *tensors, size_t first, const char *data, size_t data_size,
                           struct error *error)
{
    if (tensors->count > first) {
        qsort(tensors->items + first, tensors->count - first, sizeof *tensors->items, by_place);
    }
    const char *next = data;
    for (size_t i = first; i < tensors->count; i++) {
        const struct stored_tensor *tensor = &tensors->items[i];
        if (tensor->data != next) {
            return error_set(error, "tensor %.200s %s the one before it", tensor->name,
                             tensor->data < next ? "overlaps" : "leaves a gap after");
        }
        next += tensor->size;
    }
    if (next != data + data_size) {
        return error_set(error, "%s at its end belong to no tensor; download it again",
                         units_bytes((uint64_t)(data + data_size - next)).text);
    }
    return true;
}

static bool read_entries(const cJSON *header, const char *data, size_t data_size, const char *path,
                         tensor_list *tensors, struct error *error)
{
    if (!cJSON_IsObject(header)) {
        return error_set(error, "its header is not a JSON object");
    }
    size_t first = tensors->count;
    const cJSON *entry;
    cJSON_ArrayForEach (entry, header) {
        if (text_equal(entry->string, "__metadata__")) {
            continue;
        }
        struct stored_tensor tensor = {.path = path};
        if (!read_dtype(entry, &tensor, error) || !read_shape(entry, &tensor, error) ||
            !locate(entry, data, data_size, &tensor, error)) {
            return error_wrap(error, "tensor %.200s", entry->string);
        }
        tensor.name = text_copy(entry->string);
        *ARRAY_ADD(tensors) = tensor;
    }
    return check_coverage(tensors, first, data, data_size, error);
}

bool safetensors_parse(const char *bytes, size_t size, const char *path, tensor_list *tensors,
                       struct error *error)
{
    uint64_t header_size;
    if (size < sizeof header_size) {
        return error_set(error, "%s: the file is truncated; download it again", path);
    }
    if (size >= strlen(GIT_LFS_POINTER) &&
        memcmp(bytes, GIT_LFS_POINTER, strlen(GIT_LFS_POINTER)) == 0) {
        return error_set(error, "%s: this is a Git LFS pointer; run git lfs pull there", path);
    }
    memcpy(&header_size, bytes, sizeof header_size);
    header_size = le64toh(header_size);
    bytes += sizeof header_size;
    size -= sizeof header_size;
    if (header_size > MAX_HEADER_SIZE) {
        return error_set(error, "%s: not a safetensors file, or its header is over %s", path,
                         units_bytes(MAX_HEADER_SIZE).text);
    }
    if (header_size > size) {
        return error_set(error, "%s: the file is truncated in its header; download it again", path);
    }
    cJSON *header = json_parse(bytes, header_size, error);
    if (header == NULL) {
        return error_wrap(error, "%s: its header is damaged", path);
    }
    bool read = read_entries(header, bytes + header_size, size - header_size, path, tensors, error);
    cJSON_Delete(header);
    return read || error_wrap(error, "%s", path);
}

void tensor_list_free(tensor_list *tensors)
{
    for (size_t i = 0; i < tensors->count; i++) {
        free(tensors->items[i].name);
    }
    free(tensors->items);
}

struct extent stored_extent(const struct stored_tensor *stored, bool transposed)
{
    if (stored->dimensions == 2) {
        return (struct extent){stored->shape[transposed], stored->shape[!transposed]};
    }
    if (stored->dimensions < 2) {
        return (struct extent){stored->dimensions == 1 ? stored->shape[0] : 1, 1};
    }
    return (struct extent){0};
}

bool stored_check_floats(const struct stored_tensor *stored, struct error *error)
{
    if (stored->dtype > DTYPE_F32) {
        return error_set(error, "%s: tensor %s is %s, where BF16, F16 or F32 belongs", stored->path,
                         stored->name, dtype_name(stored->dtype));
    }
    size_t count = stored->size / dtype_size(stored->dtype);
    return format_all_finite(dtype_format(stored->dtype), stored->data, count) ||
           stored_refuse_values(stored, error);
}

bool stored_refuse_shape(const struct stored_tensor *stored, int32_t rows, int32_t columns,
                         struct error *error)
{
    struct buffer shape = {0};
    for (int32_t i = 0; i < stored->dimensions; i++) {
        buffer_printf(&shape, "%s%" PRId64, i > 0 ? " x " : "", stored->shape[i]);
    }
    error_format(error, "%s: tensor %s is %s, but config.json calls for %d x %d weights",
                 stored->path, stored->name, shape.length > 0 ? shape.data : "one number", rows,
                 columns);
    buffer_free(&shape);
    return false;
}

bool stored_refuse_values(const struct stored_tensor *stored, struct error *error)
{
    return error_set(error,
                     "%s: tensor %s holds NaN or infinity; the file is damaged, or the training or "
                     "conversion that wrote it overflowed",
                     stored->path, stored->name);
}
