/* Loads quantised weights. The host only copies bytes, and the device packs them. */
#include "kernels/cuda/quantised.cuh"
#include "kernels/cuda/quantised_layout.cuh"

#include <assert.h>

constexpr int PACK_THREADS = 256;

/* A block to a row. The part's codes and scalings are on the device. */
template <number_format FORMAT>
static __global__ void pack_rows(host_tensor part, int first_row, int stride, matrix target)
{
    using layout = code_layout<FORMAT>;
    constexpr int word_columns = layout::word_pairs * PAIR_SPAN;
    size_t row = blockIdx.x;
    int target_row = first_row + (int)(row / HALF_TILE_ROWS * stride + row % HALF_TILE_ROWS);
    const uint8_t *codes = (const uint8_t *)part.data + row * part.columns;
    for (int i = (int)threadIdx.x; i < part.columns / word_columns * ROW_LANES; i += PACK_THREADS) {
        int column = i / ROW_LANES * word_columns;
        uint32_t word = 0;
        for (int index = 0; index < layout::word_pairs; index++) {
            const uint8_t *pair = codes + column + index * PAIR_SPAN + i % ROW_LANES * 2;
            word |= (pair[0] | (uint32_t)pair[1] << 16) << index * layout::bits;
        }
        layout::word_of(target, target_row, column)[i % ROW_LANES * CHUNK_WORDS] = word;
    }
    int groups = part.columns / part.quantisation.group;
    for (int i = (int)threadIdx.x; i < groups; i += PACK_THREADS) {
        *scaling_of(target, target_row, i * part.quantisation.group) =
            device_scaling<FORMAT>(part.quantisation.scalings[row * groups + i]);
    }
}

template <number_format FORMAT> static size_t code_bytes(const matrix &weights)
{
    return weights.rows / HALF_TILE_ROWS * code_layout<FORMAT>::half_tile_pieces(weights) *
           PIECE_BYTES;
}

static void *upload(struct gpu *gpu, const void *source, size_t bytes)
{
    void *copy = gpu_allocate(gpu, bytes, "the weights");
    gpu_copy(gpu, copy, source, bytes);
    return copy;
}

static void *allocate_zeros(struct gpu *gpu, size_t bytes)
{
    void *zeros = gpu_allocate(gpu, bytes, "the weights");
    gpu_clear(gpu, zeros, bytes);
    return zeros;
}

static void load_part(struct gpu *gpu, host_tensor part, int first_row, int stride,
                      const matrix &target)
{
    size_t count = (size_t)part.rows * part.columns;
    void *codes = upload(gpu, part.data, count);
    void *scalings =
        upload(gpu, part.quantisation.scalings, count / part.quantisation.group * sizeof(uint32_t));
    part.data = codes;
    part.quantisation.scalings = (const uint32_t *)scalings;
    gpu_launch(gpu, FOR_FORMAT(pack_rows, target), {dim3(part.rows), PACK_THREADS, 0}, part,
               first_row, stride, target);
    gpu_wait(gpu); /* the caller may now free the source */
    gpu_release(gpu, codes);
    gpu_release(gpu, scalings);
}

matrix quantised_load(struct gpu *gpu, const struct host_tensor *parts, int32_t part_count,
                      enum product_ending ending)
{
    int32_t rows = 0;
    for (int32_t i = 0; i < part_count; i++) {
        rows += parts[i].rows;
    }
    const struct quantisation &source = parts[0].quantisation;
    matrix result = {NULL, roundup(rows, WEIGHT_TILE_ROWS), parts[0].columns};
    assert(powerof2(source.group));
    quantised_weights &quantised = result.quantised;
    quantised = {parts[0].format, __builtin_ctz(source.group)};
    size_t groups = (size_t)result.rows * result.columns / source.group;
    quantised.codes = (uint32_t *)allocate_zeros(gpu, FOR_FORMAT(code_bytes, result)(result));
    quantised.scalings = (uint32_t *)allocate_zeros(gpu, groups * sizeof(uint32_t));
    if (source.inputs != NULL) {
        quantised.inputs = (int32_t *)upload(gpu, source.inputs, result.columns * sizeof(int32_t));
    }
    bool interleaved = ending == PRODUCT_SWIGLU;
    int first_row = 0;
    for (int32_t i = 0; i < part_count; i++) {
        load_part(gpu, parts[i], first_row, interleaved ? WEIGHT_TILE_ROWS : HALF_TILE_ROWS,
                  result);
        first_row += interleaved ? HALF_TILE_ROWS : parts[i].rows;
    }
    return result;
}
