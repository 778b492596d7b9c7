/* What one warp does in both attention kernels: it copies a page to shared memory, and it folds
 * some pages into a running softmax for a tile of 16 queries.
 *
 * A query's arithmetic does not depend on the queries beside it. A hidden key has the weight 0, and
 * pages that are hidden altogether leave the state exactly as it was, so it makes no difference to
 * a query how far its neighbours see. */
#ifndef WEIR_CUDA_ATTENTION_CORE_CUH
#define WEIR_CUDA_ATTENTION_CORE_CUH

#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/block.cuh"

static_assert(KV_PAGE_TOKENS == MMA_DEPTH, "a page of values is one mma step");

/* In shared memory, eight rows of heads are one or two atoms side by side. */
template <int HEAD> struct head_layout {
    static constexpr int row_bytes = HEAD * sizeof(bf16);
    static constexpr int row_chunks = HEAD / CHUNK_VALUES;
    static constexpr int warp_rows = WARP_LANES / row_chunks; /* copied by one instruction */
    static constexpr int tile_bytes = MMA_ROWS * row_bytes;
    static constexpr int page_bytes = PAGE_ROWS * row_bytes;
    static constexpr int atom_stride = ATOM_ROWS * row_bytes;

    DEVICE_FUNCTION int offset(int row, int chunk)
    {
        return row / ATOM_ROWS * atom_stride + chunk / SWIZZLE_CHUNKS * ATOM_BYTES +
               tile_offset(row % ATOM_ROWS, chunk % SWIZZLE_CHUNKS, ATOM_ROW_BYTES);
    }

    /* As tile_advance. */
    DEVICE_FUNCTION int advance(int from, int step)
    {
        return tile_advance(from, step % SWIZZLE_CHUNKS) + step / SWIZZLE_CHUNKS * ATOM_BYTES;
    }
};

/* A lane holds two queries of the tile, lane / 4 and eight further: its halves. The four lanes of
 * a query have the same peak, and each its own part of the total. */
template <int HEAD> struct softmax_state {
    float values[HEAD / MMA_COLUMNS][4] = {};
    float peak[2] = {-INFINITY, -INFINITY};
    float total[2] = {};
};

constexpr int QUERY_LANES = 4;

DEVICE_FUNCTION int half_query(int half)
{
    return lane_index() / QUERY_LANES + half * (MMA_ROWS / 2);
}

/* The first of the two columns that a lane holds of each MMA_COLUMNS. */
DEVICE_FUNCTION int lane_column()
{
    return lane_index() % QUERY_LANES * 2;
}

template <int HEAD>
DEVICE_FUNCTION const bf16 *page_of_head(const attention_task &task, int page, int kv_head)
{
    return task.pages + ((size_t)page * task.kv_heads + kv_head) * PAGE_ROWS * HEAD;
}

/* The keys of a page, or its values. Beyond `key_count` it holds anything, NaN included, so zeros
 * are copied in its place. */
template <int HEAD> DEVICE_FUNCTION void copy_tile(char *target, const bf16 *rows, int key_count)
{
    using layout = head_layout<HEAD>;
    const bf16 *source = settled(rows + lane_index() * CHUNK_VALUES);
    int lane_row = lane_index() / layout::row_chunks;
    int offset = layout::offset(lane_row, lane_index() % layout::row_chunks);
#pragma unroll
    for (int first = 0; first < KV_PAGE_TOKENS; first += layout::warp_rows) {
        int within = first % ATOM_ROWS;
        copy_start(target + tile_advance(offset, within) + within * ATOM_ROW_BYTES +
                       (first - within) * layout::row_bytes,
                   source + first * HEAD, first < key_count - lane_row);
    }
}

template <int HEAD, int GROUPS>
DEVICE_FUNCTION void score_keys(float (&scores)[GROUPS][4], const char *queries, const char *keys)
{
    using layout = head_layout<HEAD>;
    int query_offset = layout::offset(operand_a_row(), operand_a_chunk());
    int key_offset = layout::offset(operand_b_row(), operand_b_chunk());
#pragma unroll
    for (int chunk = 0; chunk < layout::row_chunks; chunk += 2) {
        uint32_t query[4];
        load_matrices(query, queries + layout::advance(query_offset, chunk));
#pragma unroll
        for (int page = 0; page < GROUPS / 2; page++) {
            uint32_t key[4];
            load_matrices(key,
                          keys + page * layout::tile_bytes + layout::advance(key_offset, chunk));
            multiply_add(scores[2 * page], query, key[0], key[1]);
            multiply_add(scores[2 * page + 1], query, key[2], key[3]);
        }
    }
}

template <int GROUPS> DEVICE_FUNCTION void hide_keys(float (&scores)[GROUPS][4], int half, int seen)
{
#pragma unroll
    for (int key = 0; key < 2 * GROUPS; key++) {
        if (key / 2 * MMA_COLUMNS + key % 2 >= seen - lane_column()) {
            scores[key / 2][2 * half + key % 2] = -INFINITY;
        }
    }
}

/* Turns one query's scores into weights, and brings its state to the new peak. */
template <int HEAD, int GROUPS>
DEVICE_FUNCTION void weigh_half(softmax_state<HEAD> &state, float (&scores)[GROUPS][4], int half,
                                float scale)
{
    float peak = state.peak[half];
#pragma unroll
    for (int key = 0; key < 2 * GROUPS; key++) {
        peak = fmaxf(peak, scores[key / 2][2 * half + key % 2]);
    }
    peak = lanes_reduce<largest_float>(peak, QUERY_LANES);
    float shrink = power_of_two((state.peak[half] - peak) * scale);
    float total = state.total[half] * shrink;
#pragma unroll
    for (int key = 0; key < 2 * GROUPS; key++) {
        float &score = scores[key / 2][2 * half + key % 2];
        score = power_of_two(fmaf(score, scale, -peak * scale));
        total += score;
    }
    state.peak[half] = peak;
    state.total[half] = total;
#pragma unroll
    for (int group = 0; group < HEAD / MMA_COLUMNS; group++) {
        state.values[group][2 * half] *= shrink;
        state.values[group][2 * half + 1] *= shrink;
    }
}

/* Which of some keys the queries see, counted from the first of those keys. Every query must see
 * the first key that it is ever shown. */
struct visible_keys {
    int of_half[2];
    int least; /* in the warp */
};

/* The sums of two mma steps side by side are already laid out as the `a` of the next. */
template <int HEAD, int PAGES>
DEVICE_FUNCTION void weigh_keys(uint32_t (&weights)[PAGES][4], softmax_state<HEAD> &state,
                                float (&scores)[2 * PAGES][4], visible_keys visible, float scale)
{
    if (visible.least < PAGES * KV_PAGE_TOKENS) {
        hide_keys(scores, 0, visible.of_half[0]);
        hide_keys(scores, 1, visible.of_half[1]);
    }
    weigh_half(state, scores, 0, scale);
    weigh_half(state, scores, 1, scale);
#pragma unroll
    for (int i = 0; i < 4 * PAGES; i++) {
        const float(&four)[4] = scores[i / 2];
        weights[i / 4][i % 4] = pack_bf16(four[i % 2 * 2], four[i % 2 * 2 + 1]);
    }
}

template <int HEAD, int PAGES>
DEVICE_FUNCTION void add_values(softmax_state<HEAD> &state, const uint32_t (&weights)[PAGES][4],
                                const char *values)
{
    using layout = head_layout<HEAD>;
    int offset = layout::offset(operand_a_row(), operand_a_chunk());
#pragma unroll
    for (int page = 0; page < PAGES; page++) {
#pragma unroll
        for (int chunk = 0; chunk < layout::row_chunks; chunk += 2) {
            uint32_t value[4];
            load_matrices_transposed(value, values + page * layout::tile_bytes +
                                                layout::advance(offset, chunk));
            multiply_add(state.values[chunk], weights[page], value[0], value[1]);
            multiply_add(state.values[chunk + 1], weights[page], value[2], value[3]);
        }
    }
}

/* `pages` holds the keys of PAGES pages, and then their values. */
template <int HEAD, int PAGES>
DEVICE_FUNCTION void attend_pages(softmax_state<HEAD> &state, const char *queries,
                                  const char *pages, visible_keys visible, float scale)
{
    float scores[2 * PAGES][4] = {};
    uint32_t weights[PAGES][4];
    score_keys<HEAD>(scores, queries, pages);
    weigh_keys<HEAD, PAGES>(weights, state, scores, visible, scale);
    add_values(state, weights, pages + PAGES * head_layout<HEAD>::tile_bytes);
}

#endif
