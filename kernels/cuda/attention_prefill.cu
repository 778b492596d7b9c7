/* Causal attention for prompt tokens. A block takes PREFILL_QUERIES queries of one KV head through
 * the keys from position 0, a stage at a time, while the next stage is on its way.
 *
 * On sm_90 warpgroups multiply, and a multiprocessor holds four of them, so that the tensor cores
 * work for some while the others weigh their keys. */
#include "kernels/cuda/attention_core.cuh"
#include "kernels/cuda/ptx_hopper.cuh"

constexpr int PREFILL_WARPS = PREFILL_QUERIES / MMA_ROWS;
constexpr int PREFILL_THREADS = PREFILL_WARPS * WARP_LANES;
constexpr int STAGE_PAGES = PREFILL_WARPS / 2; /* a warp copies the keys of one, or its values */
constexpr int STAGE_KEYS = STAGE_PAGES * KV_PAGE_TOKENS;
constexpr int PREFILL_STAGES = 2;

struct warp_queries {
    prefill_tile tile;
    int kv_head;
    int group;
    int warp;
    int first;
};

/* Queries beyond the span's last stand at its position, and their results are dropped. */
DEVICE_FUNCTION int key_end(const warp_queries &queries, int query)
{
    return queries.tile.position + min(query, queries.tile.query_count - 1) / queries.group + 1;
}

/* Calls visit(offset in the warp's tile, index in [rows][row_heads][HEAD], whether it exists) for
 * this lane's chunks of the warp's queries. */
template <int HEAD, typename Visitor>
DEVICE_FUNCTION void for_query_chunks(const warp_queries &queries, int row_heads, Visitor visit)
{
    using layout = head_layout<HEAD>;
    int chunk = lane_index() % layout::row_chunks;
#pragma unroll 4
    for (int row = lane_index() / layout::row_chunks; row < MMA_ROWS; row += layout::warp_rows) {
        int query = queries.first + row;
        size_t step_row = queries.tile.first_row + query / queries.group;
        int head = queries.kv_head * queries.group + query % queries.group;
        visit(layout::offset(row, chunk),
              (step_row * row_heads + head) * HEAD + chunk * CHUNK_VALUES,
              query < queries.tile.query_count);
    }
}

/* The results pass through the warp's own tile of queries, to leave in whole chunks. */
template <int HEAD>
DEVICE_FUNCTION void write_results(const softmax_state<HEAD> &state, const attention_task &task,
                                   const warp_queries &queries, char *warp_tile)
{
    using layout = head_layout<HEAD>;
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float scale = 1.0F / lanes_reduce<sum_of_floats>(state.total[half], QUERY_LANES);
        int offset = layout::offset(half_query(half), 0) + lane_column() * (int)sizeof(bf16);
#pragma unroll
        for (int chunk = 0; chunk < layout::row_chunks; chunk++) {
            const float(&four)[4] = state.values[chunk];
            *(uint32_t *)(warp_tile + layout::advance(offset, chunk)) =
                pack_bf16(four[2 * half] * scale, four[2 * half + 1] * scale);
        }
    }
    __syncwarp();
    for_query_chunks<HEAD>(queries, task.heads, [&](int offset, size_t index, bool exists) {
        if (exists) {
            *(uint4 *)(task.output + index) = *(const uint4 *)(warp_tile + offset);
        }
    });
}

template <int HEAD> DEVICE_FUNCTION char *query_tile(int warp)
{
    return shared_memory() + warp * head_layout<HEAD>::tile_bytes;
}

template <int HEAD> DEVICE_FUNCTION char *stage_at(int first_key)
{
    return query_tile<HEAD>(PREFILL_WARPS) +
           first_key / STAGE_KEYS % PREFILL_STAGES * STAGE_PAGES * head_layout<HEAD>::page_bytes;
}

/* As attend_pages, by the four warps together. */
template <int HEAD>
DEVICE_FUNCTION void attend_as_warpgroup(softmax_state<HEAD> &state, const char *queries,
                                         const char *stage, visible_keys visible, float scale)
{
    using layout = head_layout<HEAD>;
    constexpr int atom_chunks = ATOM_BYTES / CHUNK_BYTES;
    constexpr int tile_chunks = layout::tile_bytes / CHUNK_BYTES;
    uint32_t query_operand = shared_operand(queries);
    uint32_t stage_operand = shared_operand(stage);
    float scores[2 * STAGE_PAGES][4];
    warpgroup_begin();
#pragma unroll
    for (int chunk = 0; chunk < layout::row_chunks; chunk += 2) {
        int step = chunk / SWIZZLE_CHUNKS * atom_chunks + chunk % SWIZZLE_CHUNKS;
        warpgroup_multiply<layout::atom_stride>(scores, query_operand + step, stage_operand + step,
                                                chunk > 0);
    }
    warpgroup_commit();
    warpgroup_wait<0>();
    pin_sums(scores);

    uint32_t weights[STAGE_PAGES][4];
    weigh_keys<HEAD, STAGE_PAGES>(weights, state, scores, visible, scale);
    pin_sums(state.values);
    warpgroup_begin();
#pragma unroll
    for (int page = 0; page < STAGE_PAGES; page++) {
#pragma unroll
        for (int atom = 0; atom < layout::row_chunks / SWIZZLE_CHUNKS; atom++) {
            int step = (STAGE_PAGES + page) * tile_chunks + atom * atom_chunks;
            warpgroup_multiply_add<layout::atom_stride>(state.values + atom * SWIZZLE_CHUNKS,
                                                        weights[page], stage_operand + step);
        }
    }
    warpgroup_commit();
    warpgroup_wait<0>();
    pin_sums(state.values);
}

template <int HEAD>
DEVICE_FUNCTION void walk_keys(softmax_state<HEAD> &state, const attention_task &task,
                               const warp_queries &queries)
{
    int block_end = key_end(queries, queries.tile.first_query + PREFILL_QUERIES - 1);
    int first_warp = queries.warp - queries.warp % WARPGROUP_WARPS;
    bool has_queries = queries.tile.first_query + first_warp * MMA_ROWS < queries.tile.query_count;
    visible_keys visible = {{key_end(queries, queries.first + half_query(0)),
                             key_end(queries, queries.first + half_query(1))},
                            key_end(queries, queries.first)};
    const int32_t *pages = task.step->pages + queries.tile.first_page;
    int warp_key = queries.warp % STAGE_PAGES * KV_PAGE_TOKENS;
    const bf16 *of_page_zero = page_of_head<HEAD>(task, 0, queries.kv_head) +
                               queries.warp / STAGE_PAGES * KV_PAGE_TOKENS * HEAD;
    int page = pages[min(warp_key, block_end - 1) / KV_PAGE_TOKENS];
    auto copy_stage = [&](int first_key) {
        if (first_key < block_end) {
            int key = first_key + warp_key;
            copy_tile<HEAD>(
                stage_at<HEAD>(first_key) + queries.warp * head_layout<HEAD>::tile_bytes,
                of_page_zero + (size_t)page * task.kv_heads * PAGE_ROWS * HEAD, block_end - key);
            page = pages[min(key + STAGE_KEYS, block_end - 1) / KV_PAGE_TOKENS];
        }
        copy_commit();
    };
    copy_stage(0);
#pragma unroll 1
    for (int first_key = 0; first_key < block_end; first_key += STAGE_KEYS) {
        copy_wait<0>();
        if (has_warpgroups()) {
            show_copies_to_warpgroups();
        }
        __syncthreads(); /* this stage has arrived, and every warp has left the other slot */
        copy_stage(first_key + STAGE_KEYS);
        const char *stage = stage_at<HEAD>(first_key);
        if (has_queries && has_warpgroups()) {
            attend_as_warpgroup(state, query_tile<HEAD>(first_warp), stage, visible, task.scale);
        } else if (has_queries) {
            attend_pages<HEAD, STAGE_PAGES>(state, query_tile<HEAD>(queries.warp), stage, visible,
                                            task.scale);
        }
        visible = {{visible.of_half[0] - STAGE_KEYS, visible.of_half[1] - STAGE_KEYS},
                   visible.least - STAGE_KEYS};
    }
}

template <int HEAD>
static __global__ void __launch_bounds__(PREFILL_THREADS, HAS_WARPGROUPS ? 2 : 1)
    prefill(attention_task task)
{
    let_next_kernel_start();
    warp_queries queries;
    queries.tile = task.step->prefill_tiles[blockIdx.x / task.kv_heads];
    queries.kv_head = (int)(blockIdx.x % task.kv_heads);
    queries.group = task.heads / task.kv_heads;
    queries.warp = uniform_warp_index();
    queries.first = queries.tile.first_query + queries.warp * MMA_ROWS;
    char *warp_tile = query_tile<HEAD>(queries.warp);
    wait_for_previous_kernel();

    for_query_chunks<HEAD>(
        queries, task.heads + 2 * task.kv_heads, [&](int offset, size_t index, bool exists) {
            copy_start(warp_tile + offset, task.qkv + (exists ? index : 0), exists);
        });
    softmax_state<HEAD> state;
    walk_keys(state, task, queries);
    write_results(state, task, queries, warp_tile);
}

void attention_prefill(struct gpu *gpu, const attention_task &task, int tiles)
{
    int rows = PREFILL_QUERIES + PREFILL_STAGES * STAGE_PAGES * PAGE_ROWS;
    launch_shape shape = {dim3(tiles * task.kv_heads), PREFILL_THREADS,
                          rows * task.head_size * (int)sizeof(bf16)};
    gpu_launch(gpu, task.head_size == 64 ? prefill<64> : prefill<128>, shape, task);
}
