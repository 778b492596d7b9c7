/* The product for few rows, where all that counts is to keep the memory bus full.
 *
 * A sum may not be split, so a tile of weights is one chain of dependent mma steps, and the warp
 * that walks it has no time for anything else. Four other warps copy for it, through a ring of
 * stages in shared memory. There are no more blocks than multiprocessors, though two fit on one and
 * CUDA promises no placement. Each takes band after band of tiles without letting the ring drain.
 *
 * The ring is filled before the previous kernel ends, since weights depend on nothing. That keeps
 * the bus busy across the boundary on sm_90. Earlier cards cannot start a kernel early, so there a
 * kernel's last act is to ask for the start of the next matrix in the L2 cache.
 *
 * A class of Weights says how a stage of them is copied and summed:
 *   columns, most_stages   of a stage, and of the ring
 *   row_sets, block_rows   the input of a summing warp in sets of MMA_COLUMNS rows, and of a block
 *   own_tile, own_row      where that warp starts in the band, and in the block's rows
 *   copy, sum */
#ifndef WEIR_CUDA_PRODUCT_STREAM_CUH
#define WEIR_CUDA_PRODUCT_STREAM_CUH

#include "kernels/cuda/norm.cuh"
#include "kernels/cuda/product_stream_ending.cuh"

#include <algorithm>
#include <stdlib.h>

constexpr int SUMMING_WARPS = 4;
constexpr int COPYING_WARPS = NORM_THREADS / WARP_LANES - SUMMING_WARPS;

struct stream_plan {
    int band_tiles;
    int bands;
    int band_stages;     /* how many stages make up a band's columns */
    int stage_bytes;     /* of the weights */
    int stage_row_bytes; /* of the input */
    int ring_stages;
    int input_offset; /* in shared memory; a fused norm keeps whole rows there, else it is a ring */
    int input_row_bytes;
    int early_stages, ahead_mask; // KNOB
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

DEVICE_FUNCTION char *weights_slot(const stream_plan &plan, int slot)
{
    return shared_memory() + REDUCTION_BYTES + slot * plan.stage_bytes;
}

template <typename Weights> DEVICE_FUNCTION char *input_slot(const stream_plan &plan, int slot)
{
    return shared_memory() + plan.input_offset + slot * Weights::columns * (int)sizeof(bf16);
}

DEVICE_FUNCTION int copying_warp()
{
    return warp_index() % COPYING_WARPS;
}

template <typename Weights> DEVICE_FUNCTION int block_first_row()
{
    return (int)blockIdx.y * Weights::block_rows;
}

template <typename Weights> DEVICE_FUNCTION int block_row_count(const product_task &task)
{
    return min(task.rows - block_first_row<Weights>(), (int)Weights::block_rows);
}

/* One stage of one row, by one warp. Zeros stand beyond the last column, and change no sum. */
template <int STAGE_COLUMNS>
DEVICE_FUNCTION void copy_row(char *target, const bf16 *row, int columns, int stage)
{
#pragma unroll
    for (int chunk = 0; chunk < STAGE_COLUMNS / CHUNK_VALUES; chunk += WARP_LANES) {
        int column = stage * STAGE_COLUMNS + (chunk + lane_index()) * CHUNK_VALUES;
        bool present = column < columns;
        copy_start(target + chunk * CHUNK_BYTES, row + (present ? column : 0), present);
    }
}

template <typename Weights>
DEVICE_FUNCTION void copy_input(const product_task &task, const stream_plan &plan, stream_cursor at)
{
    int columns = task.weights.columns;
    const bf16 *rows = task.input + (size_t)block_first_row<Weights>() * columns;
#pragma unroll 1
    for (int row = copying_warp(); row < block_row_count<Weights>(task); row += COPYING_WARPS) {
        copy_row<Weights::columns>(input_slot<Weights>(plan, at.slot) +
                                       tile_offset(row, lane_index(), plan.input_row_bytes),
                                   rows + row * columns, columns, at.stage);
    }
}

/* The instruction takes only a constant, and each branch costs. */
template <int LEAST, int MOST> DEVICE_FUNCTION void copy_wait_within(int pending)
{
    constexpr int middle = (LEAST + MOST) / 2;
    if constexpr (LEAST == MOST) {
        copy_wait<MOST>();
    } else if (pending <= middle) {
        copy_wait_within<LEAST, middle>(pending);
    } else {
        copy_wait_within<middle + 1, MOST>(pending);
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
template <typename Weights, bool NORMS, typename Ending>
DEVICE_FUNCTION void copy_bands(const product_task &task, const stream_plan &plan,
                                const Ending &ending, stream_cursor ahead,
                                const prefetch_plan &next)
{
    if (!NORMS) {
        /* These groups follow those of the weights, so a wait for one covers the weights too. */
        fill_ring(plan, [&](stream_cursor at) { copy_input<Weights>(task, plan, at); });
    }
    auto hand_over = [&] {
        copy_wait_within<0, Weights::most_stages - 2>(plan.ring_stages - 2);
        meet_other_role<NORM_THREADS>();
    };
    int stages_left = howmany(plan.bands - (int)blockIdx.x, (int)gridDim.x) * plan.band_stages;
#pragma unroll 1
    for (int band = ahead.band; band < plan.bands; band += (int)gridDim.x) {
        /* A loop of its own, so that what depends only on the band is computed once. */
#pragma unroll 1
        for (; ahead.band == band; advance(ahead, plan), stages_left--) {
            hand_over();
            Weights::copy(task.weights, plan, ending, {band, ahead.stage, ahead.slot});
            if (!NORMS) {
                copy_input<Weights>(task, plan, ahead);
            }
            copy_commit();
            if (plan.ahead_mask && (ahead.stage & plan.ahead_mask) == 0) {            // KNOB
                stream_cursor then = ahead;                                           // KNOB
                advance(then, plan);                                                  // KNOB
                Weights::prefetch(task.weights, plan, ending, then, plan.ahead_mask); // KNOB
            }                                                                         // KNOB
        }
    }
    prefetch_next(next);
#pragma unroll 1
    for (; stages_left > 0; stages_left--) {
        hand_over();
        copy_commit();
    }
}

template <typename Weights, bool NORMS, typename Ending>
DEVICE_FUNCTION void sum_bands(const product_task &task, const stream_plan &plan,
                               const Ending &ending,
                               typename Ending::share (&own)[Weights::row_sets])
{
    constexpr int sets = Weights::row_sets;
    int first_row = block_first_row<Weights>() + Weights::own_row();
    int input_offsets[sets];
#pragma unroll
    for (int set = 0; set < sets; set++) {
        /* Rows beyond the last repeat it, and their sums are dropped. */
        int row = Weights::own_row() + set * MMA_COLUMNS + lane_index() % MMA_COLUMNS;
        input_offsets[set] = tile_offset(min(row, block_row_count<Weights>(task) - 1),
                                         lane_index() / MMA_COLUMNS, plan.input_row_bytes);
    }
    int slot = 0;
    for (int band = (int)blockIdx.x; band < plan.bands; band += (int)gridDim.x) {
        int tile = band * plan.band_tiles + Weights::own_tile();
        bool has_work = Weights::own_tile() < plan.band_tiles && first_row < task.rows &&
                        tile * WEIGHT_TILE_ROWS < task.weights.rows;
        float sums[sets][4] = {};
#pragma unroll
        for (int set = 0; set < sets && has_work; set++) {
            ending.load(own[set], task, tile, first_row + set * MMA_COLUMNS);
        }
#pragma unroll 1
        for (int stage = 0; stage < plan.band_stages; stage++) {
            meet_other_role<NORM_THREADS>();
            if (has_work) {
                Weights::sum(sums, plan, weights_slot(plan, slot),
                             input_slot<Weights>(plan, NORMS ? stage : slot), input_offsets);
            }
            slot = next_slot(slot, plan);
        }
#pragma unroll
        for (int set = 0; set < sets && has_work; set++) {
            ending.store(own[set], sums[set], task, tile, first_row + set * MMA_COLUMNS);
        }
    }
}

template <typename Weights>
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
            if (column < plan.band_stages * Weights::columns) {
                char *chunk = input_slot<Weights>(plan, 0) +
                              tile_offset(row, column / CHUNK_VALUES, plan.input_row_bytes);
                store_four((bf16 *)chunk + column % CHUNK_VALUES, share.pieces[piece]);
            }
        }
    }
}

template <typename Weights, bool NORMS, typename Ending>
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
    typename Ending::share own[Weights::row_sets] = {};
    if (copies) {
        ahead = fill_ring(plan,
                          [&](stream_cursor at) { Weights::copy(task.weights, plan, ending, at); });
        Weights::prefetch(task.weights, plan, ending, ahead, plan.early_stages); // KNOB
    } else {
#pragma unroll
        for (int set = 0; set < Weights::row_sets; set++) {
            own[set] =
                ending.start(block_first_row<Weights>() + Weights::own_row() + set * MMA_COLUMNS);
        }
    }
    wait_for_previous_kernel();
    if (NORMS) {
        normalise_input<Weights>(task, plan, norm, norm_weights);
    }
    if (copies) {
        copy_bands<Weights, NORMS>(task, plan, ending, ahead, next);
    } else {
        sum_bands<Weights, NORMS>(task, plan, ending, own);
    }
}

/* The fewest blocks that need no more turns, so that all of them end together. */
inline int stream_blocks(const struct gpu *gpu, int bands)
{
    return howmany(bands, howmany(bands, gpu->multiprocessors));
}

prefetch_plan stream_plan_prefetch(const struct gpu *gpu, const matrix *next);

inline int knob(const char *name, int usual = 0)
{
    return getenv(name) ? atoi(getenv(name)) : usual;
} // KNOB

template <typename Weights, bool NORMS>
void stream_launch(struct gpu *gpu, const product_task &task, const stream_extras &extras,
                   int band_tiles, int tile_bytes)
{
    int rows = std::min(task.rows, (int32_t)Weights::block_rows);
    int row_bytes = Weights::columns * sizeof(bf16);
    stream_plan plan = {band_tiles, howmany(task.weights.rows / WEIGHT_TILE_ROWS, band_tiles),
                        howmany(task.weights.columns, Weights::columns), band_tiles * tile_bytes,
                        row_bytes};
    int room = gpu->shared_bytes_per_block - REDUCTION_BYTES;
    int fitting = NORMS ? (room - rows * plan.band_stages * row_bytes) / plan.stage_bytes
                        : room / (plan.stage_bytes + rows * row_bytes);
    plan.ring_stages = std::min(fitting, (int)Weights::most_stages);
    plan.input_offset = REDUCTION_BYTES + plan.ring_stages * plan.stage_bytes;
    plan.input_row_bytes = (NORMS ? plan.band_stages : plan.ring_stages) * row_bytes;
    plan.early_stages =
        knob(task.ending == ENDING_SWIGLU ? "X_GATE"
             : task.ending == ENDING_ADD && task.weights.rows == task.weights.columns
                 ? "X_O"
                 : "X_OTHERS");        // KNOB
    plan.ahead_mask = knob("X_AHEAD"); // KNOB

    launch_shape shape = {
        dim3(stream_blocks(gpu, plan.bands), howmany(task.rows, Weights::block_rows)), NORM_THREADS,
        plan.input_offset + rows * plan.input_row_bytes};
    row_norm norm = NORMS ? *extras.norm : row_norm{};
    prefetch_plan next = stream_plan_prefetch(gpu, extras.next);
    if (extras.attention == NULL) {
        gpu_launch(gpu, stream_product<Weights, NORMS, plain_ending>, shape, task, plan, norm,
                   plain_ending{}, next);
    } else if constexpr (Weights::block_rows <= STREAM_MAX_ROWS) {
        gpu_launch(gpu, stream_product<Weights, NORMS, rope_ending>, shape, task, plan, norm,
                   rope_ending{*extras.attention, extras.rotations}, next);
    }
}

#endif
