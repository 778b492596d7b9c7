/* Loads quantised weights. The host only copies bytes, and the device packs them. */
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/quantised.cuh"

constexpr int PACK_THREADS = 256;

/* A block to a row. The part's codes and scalings are on the device. */
static __global__ void pack_rows(host_tensor part, int first_row, int stride, matrix target)
{
    size_t row = blockIdx.x;
    size_t target_row = first_row + row / HALF_TILE_ROWS * stride + row % HALF_TILE_ROWS;
    const uint8_t *codes = (const uint8_t *)part.data + row * part.columns;
    int bytes = part.columns * format_code_bits(part.format) / 8;
    for (int i = (int)threadIdx.x; i < bytes; i += PACK_THREADS) {
        target.quantised.codes[target_row * bytes + i] =
            part.format == FORMAT_INT4 ? codes[2 * i] | codes[2 * i + 1] << 4 : codes[i];
    }
    int groups = part.columns / part.quantisation.group;
    for (int i = (int)threadIdx.x; i < groups; i += PACK_THREADS) {
        target.quantised.scalings[target_row * groups + i] =
            part.quantisation.scalings[row * groups + i];
    }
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
    gpu_launch(gpu, pack_rows, {dim3(part.rows), PACK_THREADS, 0}, part, first_row, stride, target);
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
    size_t count = (size_t)result.rows * result.columns;
    result.quantised = {
        (uint8_t *)allocate_zeros(gpu, count * format_code_bits(parts[0].format) / 8),
        (uint32_t *)allocate_zeros(gpu, count / source.group * sizeof(uint32_t)),
        source.inputs != NULL
            ? (const int32_t *)upload(gpu, source.inputs, result.columns * sizeof(int32_t))
            : NULL,
        parts[0].format, source.group};
    bool interleaved = ending == PRODUCT_SWIGLU;
    int first_row = 0;
    for (int32_t i = 0; i < part_count; i++) {
        load_part(gpu, parts[i], first_row, interleaved ? WEIGHT_TILE_ROWS : HALF_TILE_ROWS,
                  result);
        first_row += interleaved ? HALF_TILE_ROWS : parts[i].rows;
    }
    return result;
}
