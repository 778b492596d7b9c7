/* The safetensors format: an 8-byte length, a JSON header of that length, and the tensors' bytes.
 * This reads one file that is already in memory. */
#ifndef WEIR_MODEL_SAFETENSORS_H
#define WEIR_MODEL_SAFETENSORS_H

#include "kernels/backend.h"
#include "lib/base/memory.h"

enum {
    TENSOR_MAX_DIMENSIONS = 8
};

enum dtype {
    DTYPE_BF16 = FORMAT_BF16,
    DTYPE_F16 = FORMAT_F16,
    DTYPE_F32 = FORMAT_F32,
    DTYPE_F8_E4M3,
    DTYPE_I8,
    DTYPE_I32,
    DTYPE_I64,
};

const char *dtype_name(enum dtype dtype);
size_t dtype_size(enum dtype dtype);

/* Of the first three. */
static inline enum number_format dtype_format(enum dtype dtype)
{
    return (enum number_format)dtype;
}

struct stored_tensor {
    char *name;
    const char *path; /* of its file; not owned */
    enum dtype dtype;
    int32_t dimensions;
    int64_t shape[TENSOR_MAX_DIMENSIONS];
    const char *data;
    size_t size;
    bool used;
};

typedef ARRAY_OF(struct stored_tensor) tensor_list;

/* Adds the file's tensors, which point into `bytes`, once they are seen to fill it exactly. An
 * error names `path`. */
bool safetensors_parse(const char *bytes, size_t size, const char *path, tensor_list *tensors,
                       struct error *error);

void tensor_list_free(tensor_list *tensors);

struct extent {
    int64_t rows;
    int64_t columns;
};

/* As a matrix: a number is 1 x 1, and a vector one column. Anything else is 0 x 0. */
struct extent stored_extent(const struct stored_tensor *stored, bool transposed);

/* Whether it is in bf16, fp16 or fp32, and finite throughout. */
bool stored_check_floats(const struct stored_tensor *stored, struct error *error);

/* Say that its shape does not suit so many weights, or that a value is not finite. Both are false.
 */
bool stored_refuse_shape(const struct stored_tensor *stored, int32_t rows, int32_t columns,
                         struct error *error);
bool stored_refuse_values(const struct stored_tensor *stored, struct error *error);

#endif
