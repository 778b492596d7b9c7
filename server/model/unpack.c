#include "server/model/unpack.h"

#include "kernels/weights.h"
#include "lib/base/text.h"
#include "server/model/fields.h"

enum {
    FP8_NAN = 0x7F, /* with either sign */
};

/* The tensors in which a packer stores one matrix. */
struct scheme {
    enum packer packer;
    struct field_layout codes;
    const char *scales;        /* transposed if the codes are */
    struct field_layout zeros; /* without them, the zero is the middle of the codes' range */
    const char *groups;        /* each column's, where those of a group are not neighbours */
};

static const uint8_t awq_nibbles[] = {0, 4, 1, 5, 2, 6, 3, 7};
static const uint8_t high_nibble_first[] = {1, 0};

static const struct scheme schemes[] = {
    {PACKER_AWQ,
     {"qweight", DTYPE_I32, .transposed = true, .packs_rows = true, .nibbles = awq_nibbles},
     "scales",
     {"qzeros", DTYPE_I32, .transposed = true, .packs_rows = true, .nibbles = awq_nibbles}},
    {PACKER_GPTQ,
     {"qweight", DTYPE_I32, .transposed = true},
     "scales",
     {"qzeros", DTYPE_I32, .transposed = true, .packs_rows = true},
     "g_idx"},
    {PACKER_COMPRESSED_TENSORS,
     {"weight_packed", DTYPE_I32},
     "weight_scale",
     {"weight_zero_point", DTYPE_I32, .packs_rows = true},
     "weight_g_idx"},
    {PACKER_COMPRESSED_TENSORS,
     {"weight", DTYPE_I8, .is_signed = true},
     "weight_scale",
     {"weight_zero_point", DTYPE_I8, .is_signed = true},
     "weight_g_idx"},
    {PACKER_COMPRESSED_TENSORS, {"weight", DTYPE_F8_E4M3}, "weight_scale"},
    {PACKER_FP8, {"weight", DTYPE_F8_E4M3}, "weight_scale"},
    {PACKER_FP8, {"weight", DTYPE_F8_E4M3}, "weight_scale_inv"},
    {PACKER_CHATGLM,
     {"weight", DTYPE_I8, .is_signed = true, .nibbles = high_nibble_first},
     "weight_scale"},
};

/* Weir does not quantise inputs, keys or values as the packer planned, so it needs no scales for
 * them. The shape is known from config.json. */
static const char *const needless_tensors[] = {"input_scale", "input_zero_point", "output_scale",
                                               "output_zero_point", "weight_shape"};

struct unpacker {
    struct checkpoint *checkpoint;
    const struct packing_config *packing;
    const char *module;
    struct workspace *workspace;
    struct host_tensor *tensor;
    struct error *error;
    const struct scheme *scheme;
    struct extent blocks; /* how many scales there are */
    struct extent block;  /* the weights that share one */
};

/* NULL if there is none, or no suffix. */
static struct stored_tensor *find(const struct unpacker *unpacker, const char *suffix)
{
    if (suffix == NULL) {
        return NULL;
    }
    char *name = text_format("%s.%s", unpacker->module, suffix);
    struct stored_tensor *stored = checkpoint_find(unpacker->checkpoint, name);
    free(name);
    return stored;
}

static struct stored_tensor *take(const struct unpacker *unpacker, const char *suffix)
{
    struct stored_tensor *stored = find(unpacker, suffix);
    if (stored != NULL) {
        stored->used = true;
    }
    return stored;
}

static bool has(const struct unpacker *unpacker, const struct field_layout *layout)
{
    const struct stored_tensor *stored = find(unpacker, layout->suffix);
    return stored != NULL && stored->dtype == layout->dtype;
}

static bool refuse_shape(const struct unpacker *unpacker, const struct stored_tensor *stored)
{
    stored_refuse_shape(stored, unpacker->tensor->rows, unpacker->tensor->columns, unpacker->error);
    return false;
}

/* How many of `size` weights share each of `count` scales; 0 if that does not come out. */
static int64_t block_length(int64_t size, int64_t count, int32_t configured)
{
    if (configured > 0 && count > 1 && howmany(size, configured) == count) {
        return configured;
    }
    return count > 0 && size % count == 0 ? size / count : 0;
}

static bool measure_blocks(struct unpacker *unpacker, const struct stored_tensor *scales)
{
    struct host_tensor *tensor = unpacker->tensor;
    unpacker->blocks = stored_extent(scales, unpacker->scheme->codes.transposed);
    unpacker->block = (struct extent){
        block_length(tensor->rows, unpacker->blocks.rows, unpacker->packing->block_rows),
        block_length(tensor->columns, unpacker->blocks.columns, unpacker->packing->block_columns)};
    if (unpacker->block.rows == 0 || unpacker->block.columns == 0) {
        return refuse_shape(unpacker, scales);
    }
    tensor->quantisation.group =
        MIN(group_dividing(tensor->columns), group_dividing((int32_t)unpacker->block.columns));
    return tensor->quantisation.group >= SMALLEST_GROUP ||
           error_set(unpacker->error,
                     "%s: tensor %s has a scale for each %d of %d weights, and both must be "
                     "multiples of %d",
                     scales->path, scales->name, (int32_t)unpacker->block.columns, tensor->columns,
                     SMALLEST_GROUP);
}

/* Sorts the columns by group, and notes the input that each then takes, unless none has moved. */
static bool sort_columns(const struct unpacker *unpacker, const struct stored_tensor *groups)
{
    int32_t columns = unpacker->tensor->columns;
    if (groups->dtype != DTYPE_I32 || groups->size != columns * sizeof(int32_t)) {
        return refuse_shape(unpacker, groups);
    }
    int32_t *inputs = workspace_take(unpacker->workspace, columns, sizeof *inputs);
    int32_t *filled = workspace_take(unpacker->workspace, unpacker->blocks.columns, sizeof *filled);
    for (int32_t column = 0; column < columns; column++) {
        int32_t group;
        memcpy(&group, groups->data + column * sizeof group, sizeof group);
        bool exists = group >= 0 && group < unpacker->blocks.columns;
        int64_t place = exists ? group * unpacker->block.columns + filled[group]++ : columns;
        if (place >= columns || filled[group] > unpacker->block.columns) {
            return error_set(unpacker->error, "%s: tensor %s does not make groups of %d columns",
                             groups->path, groups->name, (int32_t)unpacker->block.columns);
        }
        inputs[place] = column;
        if (place != column) {
            unpacker->tensor->quantisation.inputs = inputs;
        }
    }
    return true;
}

static void gather_row(const void *argument, int32_t row, int32_t thread UNUSED)
{
    const struct host_tensor tensor = *(const struct host_tensor *)argument;
    uint8_t *codes = (uint8_t *)tensor.data + (size_t)row * tensor.columns;
    uint8_t *stored = memory_copy(codes, tensor.columns, 1);
    for (int32_t i = 0; i < tensor.columns; i++) {
        codes[i] = stored[tensor.quantisation.inputs[i]];
    }
    free(stored);
}

static bool read_codes(const struct unpacker *unpacker)
{
    struct host_tensor *tensor = unpacker->tensor;
    const struct field_layout *layout = &unpacker->scheme->codes;
    const struct stored_tensor *stored = take(unpacker, layout->suffix);
    bool fp8 = layout->dtype == DTYPE_F8_E4M3;
    struct fields fields = {layout, stored, tensor->rows, tensor->columns, 4};
    fields.bits = !fp8 && fields_fit(&fields) ? 4 : 8;
    if (!fields_fit(&fields)) {
        return refuse_shape(unpacker, stored);
    }
    if (fp8) {
        tensor->format = FORMAT_FP8;
        tensor->data = stored->data;
        return (memchr(stored->data, FP8_NAN, stored->size) == NULL &&
                memchr(stored->data, FP8_NAN | 0x80, stored->size) == NULL) ||
               stored_refuse_values(stored, unpacker->error);
    }
    tensor->format = fields.bits == 4 ? FORMAT_INT4 : FORMAT_INT8;
    tensor->data = fields_read(&fields, unpacker->workspace);
    if (tensor->quantisation.inputs != NULL) {
        pool_run(unpacker->workspace->pool, gather_row, tensor, tensor->rows);
    }
    return true;
}

/* Some symmetric GPTQ files name the wrong checkpoint_format, which puts every zero off by one. */
static bool are_mislabelled(const struct unpacker *unpacker, const uint8_t *zeros, size_t count,
                            int middle)
{
    return unpacker->packing->symmetric && abs(zeros[0] - middle) == 1 &&
           memcmp(zeros, zeros + 1, count - 1) == 0;
}

/* One for each block, row after row. NULL after an error. */
static const uint8_t *read_zeros(const struct unpacker *unpacker)
{
    const struct field_layout *layout = &unpacker->scheme->zeros;
    enum number_format format = unpacker->tensor->format;
    struct extent blocks = unpacker->blocks;
    size_t count = (size_t)(blocks.rows * blocks.columns);
    int middle = format == FORMAT_FP8 ? 0 : 1 << (format_code_bits(format) - 1);
    if (!has(unpacker, layout)) {
        if (unpacker->packing->needs_zeros && format != FORMAT_FP8) {
            error_format(unpacker->error,
                         "config.json calls for tensor %s.%s in %s, which is missing",
                         unpacker->module, layout->suffix, dtype_name(layout->dtype));
            return NULL;
        }
        return memset(workspace_take(unpacker->workspace, count, 1), middle, count);
    }
    struct fields fields = {layout,
                            take(unpacker, layout->suffix),
                            (int32_t)blocks.rows,
                            (int32_t)blocks.columns,
                            format_code_bits(format),
                            unpacker->packing->zeros_less_one};
    if (!fields_fit(&fields)) {
        refuse_shape(unpacker, fields.stored);
        return NULL;
    }
    uint8_t *zeros = fields_read(&fields, unpacker->workspace);
    return are_mislabelled(unpacker, zeros, count, middle) ? memset(zeros, middle, count) : zeros;
}

static void join_scalings(const struct unpacker *unpacker, const struct stored_tensor *stored,
                          const uint8_t *zeros)
{
    struct host_tensor *tensor = unpacker->tensor;
    struct extent blocks = unpacker->blocks;
    float *scales =
        workspace_take(unpacker->workspace, blocks.rows * blocks.columns, sizeof *scales);
    format_widen(dtype_format(stored->dtype), stored->data, blocks.rows * blocks.columns, scales);
    int32_t group = tensor->quantisation.group;
    uint32_t *scalings = workspace_take(unpacker->workspace, tensor->rows,
                                        tensor->columns / group * sizeof *scalings);
    tensor->quantisation.scalings = scalings;
    for (int32_t row = 0; row < tensor->rows; row++) {
        int64_t down = row / unpacker->block.rows;
        for (int32_t column = 0; column < tensor->columns; column += group) {
            int64_t across = column / unpacker->block.columns;
            int64_t block = down * blocks.columns + across;
            int64_t scale =
                unpacker->scheme->codes.transposed ? across * blocks.rows + down : block;
            *scalings++ = scaling_pack(scales[scale], zeros[block]);
        }
    }
}

static bool unpack(struct unpacker *unpacker)
{
    const struct stored_tensor *scales = take(unpacker, unpacker->scheme->scales);
    const struct stored_tensor *groups = take(unpacker, unpacker->scheme->groups);
    if (!stored_check_floats(scales, unpacker->error) || !measure_blocks(unpacker, scales) ||
        (groups != NULL && !sort_columns(unpacker, groups)) || !read_codes(unpacker)) {
        return false;
    }
    const uint8_t *zeros = read_zeros(unpacker);
    if (zeros == NULL) {
        return false;
    }
    join_scalings(unpacker, scales, zeros);
    for (size_t i = 0; i < COUNT_OF(needless_tensors); i++) {
        take(unpacker, needless_tensors[i]);
    }
    return true;
}

bool unpack_matrix(struct checkpoint *checkpoint, const struct packing_config *packing,
                   const char *module, struct workspace *workspace, struct host_tensor *tensor,
                   struct error *error)
{
    struct unpacker unpacker = {checkpoint, packing, module, workspace, tensor, error};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        unpacker.scheme = &schemes[i];
        if (schemes[i].packer == packing->packer && has(&unpacker, &schemes[i].codes) &&
            find(&unpacker, schemes[i].scales) != NULL) {
            return unpack(&unpacker);
        }
    }
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (has(&unpacker, &schemes[i].codes)) {
            const struct stored_tensor *codes = find(&unpacker, schemes[i].codes.suffix);
            return error_set(error,
                             "%s: tensor %s is quantised, but its scales are missing, or "
                             "config.json has no quantization_config for it",
                             codes->path, codes->name);
        }
    }
    char *name = text_format("%s.weight", module);
    bool taken = checkpoint_take(checkpoint, name, tensor, error);
    free(name);
    return taken;
}
