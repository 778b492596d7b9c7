/* The product for up to 16 rows, where all that counts is to keep the memory bus full.
 *
 * A sum may not be split, so a tile of weights is one chain of dependent mma steps, and the warp
 * that walks it has no time for anything else. Four other warps copy for it, through a ring of
 * stages in shared memory. There are no more blocks than multiprocessors, though two fit on one and
 * CUDA promises no placement. Each takes band after band of TILES tiles without letting the ring
 * drain. On an H100 a stage should arrive every 1,200 cycles or so, and both loops have to stay
 * well inside that.
 *
 * The ring is filled before the previous kernel ends, since weights depend on nothing. That keeps
 * the bus busy across the boundary on sm_90. Earlier cards cannot start a kernel early, so there a
 * kernel's last act is to ask for the start of the next matrix in the L2 cache. */
#include "kernels/cuda/norm.cuh"
#include "kernels/cuda/product_stream_ending.cuh"

#include <algorithm>

constexpr int STAGE_BYTES = 16 * 1024;
constexpr int MAX_STAGES = 6;
constexpr int MAX_BAND_TILES = 2;

constexpr int SUMMING_WARPS = MAX_BAND_TILES * STREAM_MAX_ROWS / MMA_COLUMNS;
constexpr int COPYING_WARPS = NORM_THREADS / WARP_LANES - SUMMING_WARPS;

static_assert(HALF_TILE_ROWS % COPYING_WARPS == 0, "they copy neighbouring rows of the weights");

constexpr size_t PREFETCH_BYTES = 8 * MIB;

template <int TILES> struct stage_layout {
    static constexpr int rows = TILES * WEIGHT_TILE_ROWS;
    static constexpr int row_bytes = STAGE_BYTES / rows;
    static constexpr int row_chunks = row_bytes / CHUNK_BYTES;
    static constexpr int columns = row_bytes / sizeof(bf16);
};

struct stream_plan {
    int band_tiles;
    int bands;
    int band_stages;     /* how many stages make up a band's columns */
    int stage_row_bytes; /* as in stage_layout, for sum_stage */
    int ring_stages;
    int input_offset; /* in shared memory; a fused norm keeps whole rows there, else it is a ring */
    int input_row_bytes;
};

/* The start of each of a matrix's first rows. */
struct prefetch_plan {
    const char *start;
    int rows;
    int row_bytes;
    int row_lines;
};

/* A place in the block's walk over its bands. */
struct stream_cursor {
    int band;
    int stage;
    int slot;
};

DEVICE_FUNCTION int next_slot(int slot, const stream_plan &plan)
{
    return slot + 1 == plan.ring_stages ? 0 : slot + 1;
}

DEVICE_FUNCTION void advance(stream_cursor &cursor, const stream_plan &plan)
{
    bool ends_band = cursor.stage + 1 == plan.band_stages;
    cursor = {cursor.band + (ends_band ? (int)gridDim.x : 0), ends_band ? 0 : cursor.stage + 1,
              next_slot(cursor.slot, plan)};
}

DEVICE_FUNCTION char *weights_slot(int slot)
{
    return shared_memory() + REDUCTION_BYTES + slot * STAGE_BYTES;
}

template <int TILES> DEVICE_FUNCTION char *input_slot(const stream_plan &plan, int slot)
{
    return shared_memory() + plan.input_offset + slot * stage_layout<TILES>::row_bytes;
}

DEVICE_FUNCTION int copying_warp()
{
    return warp_index() % COPYING_WARPS;
}

/* One stage of one row, by one warp. Zeros stand beyond the last column, and change no sum. */
template <int TILES>
DEVICE_FUNCTION void copy_row(char *target, const bf16 *row, int columns, int stage)
{
    using layout = stage_layout<TILES>;
#pragma unroll
    for (int chunk = 0; chunk < layout::row_chunks; chunk += WARP_LANES) {
        int column = stage * layout::columns + (chunk + lane_index()) * CHUNK_VALUES;
        bool present = column < columns;
        copy_start(target + chunk * CHUNK_BYTES, row + (present ? column : 0), present);
    }
}

template <int TILES, typename Ending>
DEVICE_FUNCTION void copy_weights(const matrix &weights, const Ending &ending, stream_cursor at)
{
    using layout = stage_layout<TILES>;
    int first_row = ending.weight_row(at.band * TILES, copying_warp());
    const bf16 *rows = weights.values + (size_t)first_row * weights.columns;
#pragma unroll
    for (int first = 0; first < layout::rows; first += COPYING_WARPS) {
        /* Every band's rows lie as far apart as those of the first. */
        int further = ending.weight_row(first / WEIGHT_TILE_ROWS, first % WEIGHT_TILE_ROWS);
        copy_row<TILES>(weights_slot(at.slot) +
                            tile_offset(first + copying_warp(), lane_index(), layout::row_bytes),
                        rows + further * weights.columns, weights.columns, at.stage);
    }
}

template <int TILES>
DEVICE_FUNCTION void copy_input(const product_task &task, const stream_plan &plan, stream_cursor at)
{
    int columns = task.weights.columns;
#pragma unroll 1
    for (int row = copying_warp(); row < task.rows; row += COPYING_WARPS) {
        copy_row<TILES>(input_slot<TILES>(plan, at.slot) +
                            tile_offset(row, lane_index(), plan.input_row_bytes),
                        task.input + row * columns, columns, at.stage);
    }
}

/* The instruction takes only a constant. */
template <int MOST> DEVICE_FUNCTION void copy_wait_up_to(int pending)
{
    if (pending <= MOST) {
        copy_wait<MOST>();
    }
    if constexpr (MOST > 0) {
        copy_wait_up_to<MOST - 1>(pending);
    }
}

/* Calls copy(cursor) for all but one slot of the ring, a group each, and returns the next place. */
template <typename Copier>
DEVICE_FUNCTION stream_cursor fill_ring(const stream_plan &plan, Copier copy)
{
    stream_cursor at = {(int)blockIdx.x, 0, 0};
#pragma unroll 1
    for (; at.slot + 1 < plan.ring_stages; advance(at, plan)) {
        if (at.band < plan.bands) {
            copy(at);
        }
        copy_commit();
    }
    return at;
}

DEVICE_FUNCTION void prefetch_next(const prefetch_plan &next)
{
#pragma unroll 1
    for (int row = (int)blockIdx.x * COPYING_WARPS + copying_warp(); row < next.rows;
         row += (int)gridDim.x * COPYING_WARPS) {
#pragma unroll 1
        for (int line = lane_index(); line < next.row_lines; line += WARP_LANES) {
            prefetch_to_l2(next.start + (size_t)row * next.row_bytes + line * CACHE_LINE_BYTES);
        }
    }
}

/* Both roles meet once for each stage. It has then arrived, and the slot before it is free. */
template <int TILES, bool NORMS, typename Ending>
DEVICE_FUNCTION void copy_bands(const product_task &task, const stream_plan &plan,
                                const Ending &ending, stream_cursor ahead,
                                const prefetch_plan &next)
{
    if (!NORMS) {
        /* These groups follow those of the weights, so a wait for one covers the weights too. */
        fill_ring(plan, [&](stream_cursor at) { copy_input<TILES>(task, plan, at); });
    }
    auto hand_over = [&] {
        copy_wait_up_to<MAX_STAGES - 2>(plan.ring_stages - 2);
        meet_other_role<NORM_THREADS>();
    };
    int stages_left = howmany(plan.bands - (int)blockIdx.x, (int)gridDim.x) * plan.band_stages;
#pragma unroll 1
    for (; ahead.band < plan.bands; advance(ahead, plan), stages_left--) {
        hand_over();
        copy_weights<TILES>(task.weights, ending, ahead);
        if (!NORMS) {
            copy_input<TILES>(task, plan, ahead);
        }
        copy_commit();
    }
    prefetch_next(next);
#pragma unroll 1
    for (; stages_left > 0; stages_left--) {
        hand_over();
        copy_commit();
    }
}

/* The fragments of two mma steps. */
struct step_pair {
    uint32_t input[4];
    uint32_t weights[2][4];
};

/* Each turn of the loop loads the fragments of the next, so the chain waits for nothing but itself.
 * It must stay a loop: unrolled, the assembler moves every load down to its use. A constant
 * `row_bytes` would let it flatten the single turn that two tiles take. */
DEVICE_FUNCTION void sum_stage(float (&sums)[4], int row_bytes, const char *weights,
                               int weights_offset, const char *input, int input_offset)
{
    constexpr int pair_chunks = 2 * MMA_DEPTH / CHUNK_VALUES;
    constexpr int turn_pairs = 4;
    constexpr int turn_bytes = turn_pairs * pair_chunks * CHUNK_BYTES;
    step_pair pairs[turn_pairs];
    auto load = [&](int i, int start) {
        int chunk = i * pair_chunks;
        load_matrices(pairs[i].input, input + start + tile_advance(input_offset, chunk));
        load_matrices(pairs[i].weights[0], weights + start + tile_advance(weights_offset, chunk));
        load_matrices(pairs[i].weights[1],
                      weights + start + tile_advance(weights_offset, chunk + 2));
    };
    auto add = [&](int i) {
        multiply_add(sums, pairs[i].weights[0], pairs[i].input[0], pairs[i].input[1]);
        multiply_add(sums, pairs[i].weights[1], pairs[i].input[2], pairs[i].input[3]);
    };
#pragma unroll
    for (int i = 0; i < turn_pairs; i++) {
        load(i, 0);
    }
#pragma unroll 1
    for (int start = turn_bytes; start < row_bytes; start += turn_bytes) {
#pragma unroll
        for (int i = 0; i < turn_pairs; i++) {
            add(i);
            load(i, start);
        }
    }
#pragma unroll
    for (int i = 0; i < turn_pairs; i++) {
        add(i);
    }
}

/* The first of the rows of input that this warp takes. */
template <int TILES> DEVICE_FUNCTION int summing_row()
{
    return warp_index() / TILES * MMA_COLUMNS;
}

template <int TILES, bool NORMS, typename Ending>
DEVICE_FUNCTION void sum_bands(const product_task &task, const stream_plan &plan,
                               const Ending &ending, typename Ending::share own)
{
    using layout = stage_layout<TILES>;
    int band_tile = warp_index() % TILES;
    int first_row = summing_row<TILES>();
    int weights_offset = tile_offset(band_tile * WEIGHT_TILE_ROWS + operand_a_row(),
                                     operand_a_chunk(), layout::row_bytes);
    /* Rows beyond the last repeat it, and their sums are dropped. */
    int input_offset = tile_offset(min(first_row + lane_index() % MMA_COLUMNS, task.rows - 1),
                                   lane_index() / MMA_COLUMNS, plan.input_row_bytes);
    int slot = 0;
    for (int band = (int)blockIdx.x; band < plan.bands; band += (int)gridDim.x) {
        float sums[4] = {};
        ending.load(own, task, band * TILES + band_tile, first_row);
#pragma unroll 1
        for (int stage = 0; stage < plan.band_stages; stage++) {
            meet_other_role<NORM_THREADS>();
            if (first_row < task.rows) {
                sum_stage(sums, plan.stage_row_bytes, weights_slot(slot), weights_offset,
                          input_slot<TILES>(plan, NORMS ? stage : slot), input_offset);
            }
            slot = next_slot(slot, plan);
        }
        ending.store(own, sums, task, band * TILES + band_tile, first_row);
    }
}

template <int TILES>
DEVICE_FUNCTION void normalise_input(const product_task &task, const stream_plan &plan,
                                     const row_norm &norm, const row_share<MAX_PIECES> &weights)
{
#pragma unroll 1
    for (int row = 0; row < task.rows; row++) {
        row_share<MAX_PIECES> share;
        share_load(share, norm.hidden + row * norm.width, norm.width);
        share_normalise(share, weights, norm.width, norm.epsilon);
#pragma unroll
        for (int piece = 0; piece < MAX_PIECES; piece++) {
            int column = piece_column(piece);
            if (column < plan.band_stages * stage_layout<TILES>::columns) {
                char *chunk = input_slot<TILES>(plan, 0) +
                              tile_offset(row, column / CHUNK_VALUES, plan.input_row_bytes);
                store_four((bf16 *)chunk + column % CHUNK_VALUES, share.pieces[piece]);
            }
        }
    }
}

template <int TILES, bool NORMS, typename Ending>
static __global__ void __launch_bounds__(NORM_THREADS, 2)
    stream_product(product_task task, stream_plan plan, row_norm norm, Ending ending,
                   prefetch_plan next)
{
    let_next_kernel_start();
    bool copies = warp_index() >= SUMMING_WARPS;
    row_share<MAX_PIECES> norm_weights;
    if (NORMS) {
        share_load(norm_weights, norm.weights, norm.width);
    }
    stream_cursor ahead = {};
    typename Ending::share own = {};
    if (copies) {
        ahead = fill_ring(plan,
                          [&](stream_cursor at) { copy_weights<TILES>(task.weights, ending, at); });
    } else {
        own = ending.start(summing_row<TILES>());
    }
    wait_for_previous_kernel();
    if (NORMS) {
        normalise_input<TILES>(task, plan, norm, norm_weights);
    }
    if (copies) {
        copy_bands<TILES, NORMS>(task, plan, ending, ahead, next);
    } else {
        sum_bands<TILES, NORMS>(task, plan, ending, own);
    }
}

static stream_plan plan_stream(const struct gpu *gpu, const matrix &weights, int rows, bool norms)
{
    stream_plan plan;
    int tiles = weights.rows / WEIGHT_TILE_ROWS;
    plan.band_tiles =
        tiles > gpu->multiprocessors && tiles % MAX_BAND_TILES == 0 ? MAX_BAND_TILES : 1;
    plan.bands = tiles / plan.band_tiles;
    int row_bytes = STAGE_BYTES / (plan.band_tiles * WEIGHT_TILE_ROWS);
    plan.stage_row_bytes = row_bytes;
    plan.band_stages = howmany(weights.columns * (int)sizeof(bf16), row_bytes);
    int room = gpu->shared_bytes_per_block - REDUCTION_BYTES;
    int fitting = norms ? (room - rows * plan.band_stages * row_bytes) / STAGE_BYTES
                        : room / (STAGE_BYTES + rows * row_bytes);
    plan.ring_stages = std::min(fitting, MAX_STAGES);
    plan.input_offset = REDUCTION_BYTES + plan.ring_stages * STAGE_BYTES;
    plan.input_row_bytes = (norms ? plan.band_stages : plan.ring_stages) * row_bytes;
    return plan;
}

/* The fewest blocks that need no more turns, so that all of them end together. */
static int count_blocks(const struct gpu *gpu, const stream_plan &plan)
{
    int turns = howmany(plan.bands, gpu->multiprocessors);
    return howmany(plan.bands, turns);
}

static prefetch_plan plan_prefetch(const struct gpu *gpu, const matrix *next)
{
    if (next == NULL || gpu->can_overlap) {
        return {};
    }
    stream_plan plan = plan_stream(gpu, *next, 1, false);
    int rows = count_blocks(gpu, plan) * plan.band_tiles * WEIGHT_TILE_ROWS;
    int row_bytes = next->columns * (int)sizeof(bf16);
    int wanted_bytes = std::min(row_bytes, (int)(PREFETCH_BYTES / rows));
    return {(const char *)next->values, rows, row_bytes, wanted_bytes / CACHE_LINE_BYTES};
}

template <typename Ending>
static void launch_stream(struct gpu *gpu, const product_task &task, const stream_extras &extras,
                          Ending ending)
{
    static const decltype(&stream_product<1, false, Ending>) kernels[MAX_BAND_TILES][2] = {
        {stream_product<1, false, Ending>, stream_product<1, true, Ending>},
        {stream_product<2, false, Ending>, stream_product<2, true, Ending>},
    };
    bool norms = extras.norm != NULL;
    stream_plan plan = plan_stream(gpu, task.weights, task.rows, norms);
    launch_shape shape = {dim3(count_blocks(gpu, plan)), NORM_THREADS,
                          plan.input_offset + task.rows * plan.input_row_bytes};
    gpu_launch(gpu, kernels[plan.band_tiles - 1][norms], shape, task, plan,
               norms ? *extras.norm : row_norm{}, ending, plan_prefetch(gpu, extras.next));
}

void product_stream(struct gpu *gpu, const product_task &task, const stream_extras &extras)
{
    if (extras.attention != NULL) {
        launch_stream(gpu, task, extras, rope_ending{*extras.attention, extras.rotations});
    } else {
        launch_stream(gpu, task, extras, plain_ending{});
    }
}
