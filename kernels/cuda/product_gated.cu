/* The SwiGLU product of a large step on sm_90. cuBLASLt would write the sums of gate and up for
 * another kernel to read, which is more traffic than all else between a layer's products.
 *
 * A block takes 128 rows of input and 256 of weights. One of its threads has the copy engine fill a
 * ring of stages, and two warpgroups each multiply 64 of the rows. Two blocks, a cluster, take the
 * same weights for neighbouring rows, and each fetches half of them for both. A cluster stays on
 * its multiprocessors and takes tile after tile, so the ring fills for one while the last ends. */
#include "kernels/cuda/product_ending.cuh"
#include "kernels/cuda/ptx_hopper.cuh"

#include <algorithm>

constexpr int CLUSTER_BLOCKS = 2;
constexpr int WARPGROUP_THREADS = WARPGROUP_WARPS * WARP_LANES;
constexpr int SUMMING_GROUPS = 2;
constexpr int GATED_THREADS = (1 + SUMMING_GROUPS) * WARPGROUP_THREADS;
constexpr int GROUP_ROWS = WARPGROUP_WARPS * MMA_ROWS;
constexpr int BOX_ROWS = SUMMING_GROUPS * GROUP_ROWS; /* a block's input, or its half of weights */
constexpr int TILE_SIDE = CLUSTER_BLOCKS * BOX_ROWS;

constexpr int STAGE_COLUMNS = ATOM_ROW_BYTES / sizeof(bf16);
constexpr int BOX_BYTES = BOX_ROWS * ATOM_ROW_BYTES;
constexpr int GATED_STAGE_BYTES = (1 + CLUSTER_BLOCKS) * BOX_BYTES;
constexpr int RING_STAGES = 4;
constexpr int RESULT_ROW_BYTES = TILE_SIDE / 2 * sizeof(bf16);

/* Of the 168 that each thread starts with. */
constexpr int COPYING_REGISTERS = 40;
constexpr int SUMMING_REGISTERS = 232;

/* The input of a band of tiles stays in the L2 cache while all the weights pass. */
constexpr size_t BAND_BYTES = 16 * MIB;

/* The fusion saves about a twelfth of the time, so it is lost when more of the tiles is empty. */
constexpr double LEAST_FILLED = 0.9;

struct gated_memory {
    char stages[RING_STAGES][GATED_STAGE_BYTES]; /* the input, then the weights */
    char results[SUMMING_GROUPS * WARPGROUP_WARPS][MMA_ROWS * RESULT_ROW_BYTES];
    uint64_t filled[RING_STAGES];
    uint64_t emptied[RING_STAGES]; /* by every warpgroup of the cluster */
};

struct gated_plan {
    int row_tiles;
    int feature_tiles;
    int band_tiles; /* row tiles */
    int stages;     /* of a tile */
};

struct block_tile {
    int first_row;
    int first_feature;
};

DEVICE_FUNCTION gated_memory &memory()
{
    return *(gated_memory *)shared_memory();
}

DEVICE_FUNCTION int cluster_rank()
{
    return (int)(blockIdx.x % CLUSTER_BLOCKS);
}

/* Calls visit(tile, the number of stages before it) for this block's tiles. Every other band runs
 * backwards, and so starts with weights that are still in the cache. */
template <typename Visitor> DEVICE_FUNCTION void for_tiles(const gated_plan &plan, Visitor visit)
{
    unsigned stages_before = 0;
    for (int index = (int)(blockIdx.x / CLUSTER_BLOCKS);
         index < plan.row_tiles * plan.feature_tiles; index += (int)(gridDim.x / CLUSTER_BLOCKS)) {
        int band = index / (plan.band_tiles * plan.feature_tiles);
        int within = index - band * plan.band_tiles * plan.feature_tiles;
        int height = min(plan.band_tiles, plan.row_tiles - band * plan.band_tiles);
        int row_tile = band * plan.band_tiles + within % height;
        int feature_tile =
            band % 2 == 0 ? within / height : plan.feature_tiles - 1 - within / height;
        visit(
            block_tile{row_tile * TILE_SIDE + cluster_rank() * BOX_ROWS, feature_tile * TILE_SIDE},
            stages_before);
        stages_before += plan.stages;
    }
}

DEVICE_FUNCTION int round_parity(unsigned stage)
{
    return (int)(stage / RING_STAGES % 2);
}

DEVICE_FUNCTION void copy_tile(const CUtensorMap *input, const CUtensorMap *weights, int stages,
                               block_tile tile, unsigned stages_before)
{
    for (int stage = 0; stage < stages; stage++) {
        unsigned slot = (stages_before + stage) % RING_STAGES;
        char *target = memory().stages[slot];
        uint64_t *filled = &memory().filled[slot];
        barrier_wait(&memory().emptied[slot], round_parity(stages_before + stage) ^ 1);
        barrier_arrive_expecting(filled, GATED_STAGE_BYTES);
        copy_box(target, input, stage * STAGE_COLUMNS, tile.first_row, filled);
        copy_box_to_both(target + (1 + cluster_rank()) * BOX_BYTES, weights, stage * STAGE_COLUMNS,
                         tile.first_feature + cluster_rank() * BOX_ROWS, filled);
    }
}

DEVICE_FUNCTION void release_stage(unsigned stage)
{
    int rank = (int)(threadIdx.x % WARPGROUP_THREADS);
    if (rank < CLUSTER_BLOCKS) {
        barrier_arrive_in(&memory().emptied[stage % RING_STAGES], rank);
    }
}

typedef float tile_sums[TILE_SIDE / MMA_COLUMNS][4];

/* A stage's products are queued before those of the last have ended. */
DEVICE_FUNCTION void sum_tile(tile_sums &sums, int group, int stages, unsigned stages_before)
{
    for (int stage = 0; stage < stages; stage++) {
        unsigned slot = (stages_before + stage) % RING_STAGES;
        uint32_t input =
            shared_operand(memory().stages[slot] + group * GROUP_ROWS * ATOM_ROW_BYTES);
        uint32_t weights = shared_operand(memory().stages[slot] + BOX_BYTES);
        barrier_wait(&memory().filled[slot], round_parity(stages_before + stage));
        warpgroup_begin();
#pragma unroll
        for (int chunk = 0; chunk < SWIZZLE_CHUNKS; chunk += 2) {
            warpgroup_multiply<ATOM_BYTES>(sums, input + chunk, weights + chunk,
                                           stage > 0 || chunk > 0);
        }
        warpgroup_commit();
        warpgroup_wait<1>();
        if (stage > 0) {
            release_stage(stages_before + stage - 1);
        }
    }
    warpgroup_wait<0>();
    pin_sums(sums);
    release_stage(stages_before + stages - 1);
}

/* A warp's results pass through shared memory, to leave in whole chunks. */
DEVICE_FUNCTION void end_tile(const tile_sums &sums, const product_task &task, block_tile tile,
                              int warp)
{
    constexpr int row_chunks = RESULT_ROW_BYTES / CHUNK_BYTES;
    char *results = memory().results[warp];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * row_chunks; i++) {
        int chunk = i / 2;
        int half = i % 2;
        uint32_t gate = pack_bf16(sums[2 * chunk][2 * half], sums[2 * chunk][2 * half + 1]);
        uint32_t up = pack_bf16(sums[2 * chunk + 1][2 * half], sums[2 * chunk + 1][2 * half + 1]);
        int offset = tile_offset(lane_index() / 4 + half * MMA_ROWS / 2, chunk, RESULT_ROW_BYTES);
        ((uint32_t *)(results + offset))[lane_index() % 4] =
            pack_bf16(swiglu(first_of(gate), first_of(up)), swiglu(second_of(gate), second_of(up)));
    }
    __syncwarp();
    int width = task.weights.rows / 2;
    int chunk = lane_index() % row_chunks;
    int column = tile.first_feature / 2 + chunk * CHUNK_VALUES;
#pragma unroll
    for (int first = 0; first < MMA_ROWS; first += WARP_LANES / row_chunks) {
        int own_row = first + lane_index() / row_chunks;
        int row = tile.first_row + warp * MMA_ROWS + own_row;
        uint4 values = *(const uint4 *)(results + tile_offset(own_row, chunk, RESULT_ROW_BYTES));
        if (row < task.rows && column < width) {
            *(uint4 *)((bf16 *)task.output + (size_t)row * width + column) = values;
        }
    }
}

static __global__ void __launch_bounds__(GATED_THREADS, 1)
    gated_product(const __grid_constant__ CUtensorMap input,
                  const __grid_constant__ CUtensorMap weights, product_task task, gated_plan plan)
{
    if (threadIdx.x < RING_STAGES) {
        barrier_start(&memory().filled[threadIdx.x], 1);
        barrier_start(&memory().emptied[threadIdx.x], CLUSTER_BLOCKS * SUMMING_GROUPS);
    }
    meet_cluster();
    follow_previous_kernel();
    int summing_warp = uniform_warp_index() - WARPGROUP_WARPS;
    if (summing_warp < 0) {
        give_up_registers<COPYING_REGISTERS>();
        if (threadIdx.x == 0) {
            for_tiles(plan, [&](block_tile tile, unsigned stages_before) {
                copy_tile(&input, &weights, plan.stages, tile, stages_before);
            });
        }
    } else {
        take_registers<SUMMING_REGISTERS>();
        tile_sums sums;
        for_tiles(plan, [&](block_tile tile, unsigned stages_before) {
            sum_tile(sums, summing_warp / WARPGROUP_WARPS, plan.stages, stages_before);
            end_tile(sums, task, tile, summing_warp);
        });
    }
    meet_cluster(); /* the other block may still arrive at this one's barriers */
}

static CUtensorMap map_boxes(struct gpu *gpu, const bf16 *values, int rows, int columns)
{
    const cuuint64_t sizes[] = {(cuuint64_t)columns, (cuuint64_t)rows};
    const cuuint64_t row_bytes = columns * sizeof(bf16);
    const cuuint32_t box[] = {STAGE_COLUMNS, BOX_ROWS};
    const cuuint32_t steps[] = {1, 1};
    CUtensorMap map = {};
    CUresult result = gpu->encode_map(
        &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, COUNT_OF(sizes), (void *)values, sizes, &row_bytes,
        box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS) {
        gpu_fail(gpu, "CUDA failed while describing a matrix: error %d", result);
    }
    return map;
}

bool product_gated(struct gpu *gpu, const product_task &task)
{
    const matrix &weights = task.weights;
    int clusters = gpu->multiprocessors / CLUSTER_BLOCKS;
    if (task.ending != ENDING_SWIGLU || gpu->encode_map == NULL || gpu->tiled_only ||
        clusters == 0) {
        return false;
    }
    gated_plan plan = {howmany(task.rows, TILE_SIDE), howmany(weights.rows, TILE_SIDE),
                       std::max(1, (int)(BAND_BYTES / sizeof(bf16) / TILE_SIDE / weights.columns)),
                       howmany(weights.columns, STAGE_COLUMNS)};
    int places = roundup(plan.row_tiles * plan.feature_tiles, clusters);
    if ((double)task.rows * weights.rows < LEAST_FILLED * places * TILE_SIDE * TILE_SIDE) {
        return false;
    }
    gpu_launch(
        gpu, gated_product,
        {dim3(clusters * CLUSTER_BLOCKS), GATED_THREADS, sizeof(gated_memory), CLUSTER_BLOCKS},
        map_boxes(gpu, task.input, task.rows, weights.columns),
        map_boxes(gpu, weights.values, weights.rows, weights.columns), task, plan);
    return true;
}
