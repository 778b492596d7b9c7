/* What the threads of a block do together: bf16 values, reductions in a fixed order, and the
 * layout of a tile in shared memory. */
#ifndef WEIR_CUDA_BLOCK_CUH
#define WEIR_CUDA_BLOCK_CUH

#include "kernels/cuda/gpu.cuh"
#include "kernels/cuda/ptx.cuh"

#include <math.h>

constexpr int WARP_LANES = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFFU;
constexpr float LOG2_E = 1.44269504F;

/* The unit of loads, stores and asynchronous copies. */
constexpr int CHUNK_BYTES = 16;
constexpr int CHUNK_VALUES = CHUNK_BYTES / sizeof(bf16);

constexpr int CACHE_LINE_BYTES = 128;

/* multiply_add takes MMA_ROWS by MMA_DEPTH values and MMA_DEPTH by MMA_COLUMNS values. */
constexpr int MMA_ROWS = 16;
constexpr int MMA_COLUMNS = 8;
constexpr int MMA_DEPTH = 16;

DEVICE_FUNCTION int lane_index()
{
    return (int)(threadIdx.x % WARP_LANES);
}

DEVICE_FUNCTION int warp_index()
{
    return (int)(threadIdx.x / WARP_LANES);
}

/* The same, in a form that the compiler knows to be the same for the whole warp, which calls it. */
DEVICE_FUNCTION int uniform_warp_index()
{
    return __shfl_sync(ALL_LANES, warp_index(), 0);
}

/* For a kernel with nothing to do before the previous one ends. */
DEVICE_FUNCTION void follow_previous_kernel()
{
    let_next_kernel_start();
    wait_for_previous_kernel();
}

DEVICE_FUNCTION float first_of(uint32_t pair)
{
    return __uint_as_float(pair << 16);
}

DEVICE_FUNCTION float second_of(uint32_t pair)
{
    return __uint_as_float(pair & 0xFFFF0000U);
}

DEVICE_FUNCTION bf16 to_bf16(float value)
{
    return (bf16)pack_bf16(value, 0.0F);
}

DEVICE_FUNCTION float round_to_bf16(float value)
{
    return first_of(pack_bf16(value, 0.0F));
}

DEVICE_FUNCTION float4 load_four(const bf16 *source)
{
    uint2 pairs = *(const uint2 *)source;
    return make_float4(first_of(pairs.x), second_of(pairs.x), first_of(pairs.y),
                       second_of(pairs.y));
}

DEVICE_FUNCTION void store_four(bf16 *target, float4 values)
{
    *(uint2 *)target = make_uint2(pack_bf16(values.x, values.y), pack_bf16(values.z, values.w));
}

DEVICE_FUNCTION void load_chunk(float (&values)[CHUNK_VALUES], const bf16 *source)
{
    uint4 chunk = *(const uint4 *)source;
    uint32_t pairs[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
    for (int i = 0; i < CHUNK_VALUES / 2; i++) {
        values[2 * i] = first_of(pairs[i]);
        values[2 * i + 1] = second_of(pairs[i]);
    }
}

DEVICE_FUNCTION void store_chunk(bf16 *target, const float (&values)[CHUNK_VALUES])
{
    *(uint4 *)target = make_uint4(pack_bf16(values[0], values[1]), pack_bf16(values[2], values[3]),
                                  pack_bf16(values[4], values[5]), pack_bf16(values[6], values[7]));
}

DEVICE_FUNCTION void store_floats(float *target, const float (&values)[CHUNK_VALUES])
{
    *(float4 *)target = make_float4(values[0], values[1], values[2], values[3]);
    *(float4 *)(target + 4) = make_float4(values[4], values[5], values[6], values[7]);
}

/* A tile's rows are a multiple of 128 bytes apart, so the same chunk of every row would lie in the
 * same banks. Each row therefore permutes its chunks, eight at a time, by its own number. */
constexpr int SWIZZLE_CHUNKS = 8;

DEVICE_FUNCTION int tile_offset(int row, int chunk, int row_bytes)
{
    return row * row_bytes + (chunk ^ (row % SWIZZLE_CHUNKS)) * CHUNK_BYTES;
}

/* From tile_offset(row, chunk) to tile_offset(row, chunk + step), where the two have no bit in
 * common. With a constant step most of this folds into the instruction that uses it. */
DEVICE_FUNCTION int tile_advance(int offset, int step)
{
    int within = step % SWIZZLE_CHUNKS;
    return (offset ^ (within * CHUNK_BYTES)) + (step - within) * CHUNK_BYTES;
}

/* A warpgroup reads tiles that are made of atoms, which are such tiles of the narrowest rows. */
constexpr int WARPGROUP_WARPS = 4;
constexpr int ATOM_ROWS = SWIZZLE_CHUNKS;
constexpr int ATOM_ROW_BYTES = SWIZZLE_CHUNKS * CHUNK_BYTES;
constexpr int ATOM_BYTES = ATOM_ROWS * ATOM_ROW_BYTES;

/* What this lane gives load_matrices, for 16 rows of 16 values as multiply_add's `a`. With
 * load_matrices_transposed it gives two b operands, for the left and the right 8 columns. */
DEVICE_FUNCTION int operand_a_row()
{
    return lane_index() % 16;
}

DEVICE_FUNCTION int operand_a_chunk()
{
    return lane_index() / 16;
}

/* The same for two b operands, of which each of 16 rows holds one column. */
DEVICE_FUNCTION int operand_b_row()
{
    return lane_index() / 16 * 8 + lane_index() % 8;
}

DEVICE_FUNCTION int operand_b_chunk()
{
    return lane_index() / 8 % 2;
}

/* A reduction names its value, its identity, and a commutative way to join two values. */
struct sum_of_floats {
    typedef float value;
    DEVICE_FUNCTION float identity()
    {
        return 0.0F;
    }
    DEVICE_FUNCTION float join(float left, float right)
    {
        return left + right;
    }
};

struct largest_float {
    typedef float value;
    DEVICE_FUNCTION float identity()
    {
        return -INFINITY;
    }
    DEVICE_FUNCTION float join(float left, float right)
    {
        return fmaxf(left, right);
    }
};

DEVICE_FUNCTION float exchange(float value, int distance)
{
    return __shfl_xor_sync(ALL_LANES, value, distance);
}

/* Over each run of `lanes` lanes, a power of two. The whole warp calls it. */
template <typename Reduction>
DEVICE_FUNCTION typename Reduction::value lanes_reduce(typename Reduction::value value, int lanes)
{
#pragma unroll
    for (int distance = 1; distance < lanes; distance *= 2) {
        value = Reduction::join(value, exchange(value, distance));
    }
    return value;
}

/* A kernel that calls block_reduce leaves it this much at the start of shared memory. */
constexpr int REDUCTION_BYTES = 256;

/* Gives every thread the same result. The whole block calls it. */
template <typename Reduction>
DEVICE_FUNCTION typename Reduction::value block_reduce(typename Reduction::value value)
{
    static_assert(sizeof value * WARP_LANES <= REDUCTION_BYTES, "one value for each warp");
    auto *of_warp = (typename Reduction::value *)shared_memory();
    value = lanes_reduce<Reduction>(value, WARP_LANES);
    if (lane_index() == 0) {
        of_warp[warp_index()] = value;
    }
    __syncthreads();
    int warps = (int)(blockDim.x / WARP_LANES);
    value = lane_index() < warps ? of_warp[lane_index()] : Reduction::identity();
    __syncthreads();
    return lanes_reduce<Reduction>(value, WARP_LANES);
}

#endif
