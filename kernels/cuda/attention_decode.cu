/* Attention for generated tokens, which is all reading. A unit of work is one split of one row for
 * one KV head, so one long sequence fills the device as well as many short ones. The query heads of
 * that KV head are the rows of one tile, 16 at a time.
 *
 * Each warp takes every fourth page of the split through a ring of its own, and so meets no other
 * until the end. The warps' results are folded in order, and then a second kernel folds the splits
 * in order. */
#include "kernels/cuda/attention_core.cuh"

#include <algorithm>

constexpr int ATTENTION_WARPS = 4;
constexpr int ATTENTION_THREADS = ATTENTION_WARPS * WARP_LANES;
constexpr int WARP_PAGES = SPLIT_KEYS / KV_PAGE_TOKENS / ATTENTION_WARPS;
constexpr int ROUND_KEYS = ATTENTION_WARPS * KV_PAGE_TOKENS; /* from a warp's page to its next */
constexpr int RING_BYTES = 16 * 1024;
constexpr int BLOCKS_PER_MULTIPROCESSOR = 3;
constexpr int RESERVED_SHARED_BYTES = 1024; /* what the driver keeps of each block's */
constexpr size_t PREFETCH_BYTES = 8 * MIB;  /* what the L2 cache keeps while a product streams */
constexpr int MERGE_THREADS = 128;
constexpr int MERGE_BATCH = 8; /* splits whose loads are in flight together */

/* Four of a head's values over some of the keys, before the division by the total. */
struct partial {
    float4 values;
    float peak;
    float total;
};

DEVICE_FUNCTION partial partial_load(const float *head, int head_size, int column)
{
    float2 extra = *(const float2 *)(head + head_size);
    return {*(const float4 *)(head + column), extra.x, extra.y};
}

/* `right` may have seen no key. */
DEVICE_FUNCTION partial fold(partial left, partial right, float scale)
{
    float peak = fmaxf(left.peak, right.peak);
    float keep = power_of_two((left.peak - peak) * scale);
    float take = power_of_two((right.peak - peak) * scale);
    auto mix = [=](float kept, float taken) { return fmaf(kept, keep, taken * take); };
    return {make_float4(mix(left.values.x, right.values.x), mix(left.values.y, right.values.y),
                        mix(left.values.z, right.values.z), mix(left.values.w, right.values.w)),
            peak, mix(left.total, right.total)};
}

DEVICE_FUNCTION void write_result(const attention_task &task, int row, int head, int column,
                                  partial whole)
{
    float scale = 1.0F / whole.total;
    float4 four = whole.values;
    store_four(task.output + ((size_t)row * task.heads + head) * task.head_size + column,
               make_float4(four.x * scale, four.y * scale, four.z * scale, four.w * scale));
}

DEVICE_FUNCTION float *partial_place(const attention_task &task, int round_split, int head)
{
    return task.partials +
           ((size_t)round_split * task.heads + head) * (task.head_size + PARTIAL_EXTRA_FLOATS);
}

struct decode_unit {
    decode_row owner;
    int round_split;
    int first_key; /* this warp's */
    int kv_head;
    int first_head;
    int head_count;
    int pages[WARP_PAGES];
};

static __host__ __device__ int units_per_split(const attention_task &task)
{
    return task.kv_heads * howmany(task.heads / task.kv_heads, MMA_ROWS);
}

DEVICE_FUNCTION decode_unit find_unit(const attention_task &task, int first_split, int index)
{
    decode_unit unit;
    int group = task.heads / task.kv_heads;
    int within = index % units_per_split(task);
    int group_head = within / task.kv_heads * MMA_ROWS;
    unit.kv_head = within % task.kv_heads;
    unit.first_head = unit.kv_head * group + group_head;
    unit.head_count = min(group - group_head, MMA_ROWS);
    unit.round_split = index / units_per_split(task);
    int split = first_split + unit.round_split;
    unit.owner = task.step->decode_rows[task.step->split_owners[split]];
    unit.first_key = (split - unit.owner.first_split) * SPLIT_KEYS + warp_index() * KV_PAGE_TOKENS;
#pragma unroll
    for (int i = 0; i < WARP_PAGES; i++) {
        int key = min(unit.first_key + i * ROUND_KEYS, unit.owner.key_count - 1);
        unit.pages[i] = task.step->pages[unit.owner.first_page + key / KV_PAGE_TOKENS];
    }
    return unit;
}

/* A prefetch is safe before the wait, also of a page that is still being written. */
template <int HEAD>
DEVICE_FUNCTION void prefetch_pages(const attention_task &task, const decode_unit &unit)
{
    constexpr int page_lines = head_layout<HEAD>::page_bytes / CACHE_LINE_BYTES;
#pragma unroll
    for (int i = 0; i < WARP_PAGES; i++) {
        const char *page = (const char *)page_of_head<HEAD>(task, unit.pages[i], unit.kv_head);
#pragma unroll
        for (int line = 0; line < page_lines; line += WARP_LANES) {
            prefetch_to_l2(page + (line + lane_index()) * CACHE_LINE_BYTES);
        }
    }
}

template <int HEAD> DEVICE_FUNCTION char *warp_ring(int warp)
{
    return shared_memory() + head_layout<HEAD>::tile_bytes + warp * RING_BYTES;
}

template <int HEAD>
DEVICE_FUNCTION void copy_queries(const attention_task &task, const decode_unit &unit)
{
    using layout = head_layout<HEAD>;
    size_t first = (size_t)unit.owner.row * (task.heads + 2 * task.kv_heads) + unit.first_head;
    for (int i = (int)threadIdx.x; i < MMA_ROWS * layout::row_chunks; i += ATTENTION_THREADS) {
        int row = i / layout::row_chunks;
        bool exists = row < unit.head_count;
        copy_start(shared_memory() + layout::offset(row, i % layout::row_chunks),
                   task.qkv + first * HEAD + (exists ? i * CHUNK_VALUES : 0), exists);
    }
    copy_commit();
}

template <int HEAD>
DEVICE_FUNCTION void walk_split(softmax_state<HEAD> &state, const attention_task &task,
                                const decode_unit &unit)
{
    using layout = head_layout<HEAD>;
    constexpr int slots = RING_BYTES / layout::page_bytes;
    char *ring = warp_ring<HEAD>(warp_index());
    int end = unit.owner.key_count;
    auto copy_own_page = [&](int i) {
        int key = unit.first_key + i * ROUND_KEYS;
        if (i < WARP_PAGES && key < end) {
            char *slot = ring + i % slots * layout::page_bytes;
            const bf16 *page = page_of_head<HEAD>(task, unit.pages[i % WARP_PAGES], unit.kv_head);
            copy_tile<HEAD>(slot, page, end - key);
            copy_tile<HEAD>(slot + layout::tile_bytes, page + KV_PAGE_TOKENS * HEAD, end - key);
        }
        copy_commit();
    };
    copy_queries<HEAD>(task, unit);
#pragma unroll
    for (int i = 0; i < slots; i++) {
        copy_own_page(i);
    }
    copy_wait<slots>();
    __syncthreads(); /* the queries have arrived */
#pragma unroll
    for (int i = 0; i < WARP_PAGES; i++) {
        int key = unit.first_key + i * ROUND_KEYS;
        copy_wait<slots - 1>();
        __syncwarp();
        if (key < end) {
            attend_pages<HEAD, 1>(state, shared_memory(), ring + i % slots * layout::page_bytes,
                                  {{end - key, end - key}, end - key}, task.scale);
        }
        __syncwarp();
        copy_own_page(i + slots);
    }
}

/* The warp's ring is spent, and takes its partial results. */
template <int HEAD>
DEVICE_FUNCTION void publish(const softmax_state<HEAD> &state, const decode_unit &unit)
{
    constexpr int head_floats = HEAD + PARTIAL_EXTRA_FLOATS;
    static_assert(MMA_ROWS * head_floats * sizeof(float) <= RING_BYTES, "the results fit");
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float total = lanes_reduce<sum_of_floats>(state.total[half], QUERY_LANES);
        float *head = (float *)warp_ring<HEAD>(warp_index()) + half_query(half) * head_floats;
        if (half_query(half) < unit.head_count) {
#pragma unroll
            for (int group = 0; group < HEAD / MMA_COLUMNS; group++) {
                const float(&four)[4] = state.values[group];
                *(float2 *)(head + group * MMA_COLUMNS + lane_column()) =
                    make_float2(four[2 * half], four[2 * half + 1]);
            }
            if (lane_column() == 0) {
                *(float2 *)(head + HEAD) = make_float2(state.peak[half], total);
            }
        }
    }
}

template <int HEAD>
DEVICE_FUNCTION void fold_warps(const attention_task &task, const decode_unit &unit)
{
    for (int i = 4 * (int)threadIdx.x; i < unit.head_count * HEAD; i += 4 * ATTENTION_THREADS) {
        int head = i / HEAD;
        int column = i % HEAD;
        int offset = head * (HEAD + PARTIAL_EXTRA_FLOATS);
        partial sum = partial_load((const float *)warp_ring<HEAD>(0) + offset, HEAD, column);
#pragma unroll
        for (int warp = 1; warp < ATTENTION_WARPS; warp++) {
            const float *of_warp = (const float *)warp_ring<HEAD>(warp) + offset;
            sum = fold(sum, partial_load(of_warp, HEAD, column), task.scale);
        }
        if (unit.owner.key_count <= SPLIT_KEYS) {
            write_result(task, unit.owner.row, unit.first_head + head, column, sum);
        } else {
            float *place = partial_place(task, unit.round_split, unit.first_head + head);
            *(float4 *)(place + column) = sum.values;
            if (column == 0) {
                *(float2 *)(place + HEAD) = make_float2(sum.peak, sum.total);
            }
        }
    }
}

/* A block with no unit leaves at once, making room for the next product. The first has one. */
template <int HEAD>
static __global__ void __launch_bounds__(ATTENTION_THREADS, BLOCKS_PER_MULTIPROCESSOR)
    decode(attention_task task, int round_index)
{
    constexpr int unit_bytes = SPLIT_KEYS / KV_PAGE_TOKENS * head_layout<HEAD>::page_bytes;
    let_next_kernel_start();
    decode_round round = task.step->rounds[round_index];
    int units = round.split_count * units_per_split(task);
    for (int index = (int)blockIdx.x; index < units; index += (int)gridDim.x) {
        decode_unit unit = find_unit(task, round.first_split, index);
        if (index == (int)blockIdx.x) {
            if (units <= (int)(PREFETCH_BYTES / unit_bytes)) {
                prefetch_pages<HEAD>(task, unit);
            }
            wait_for_previous_kernel();
        }
        softmax_state<HEAD> state;
        walk_split(state, task, unit);
        publish(state, unit);
        __syncthreads();
        fold_warps<HEAD>(task, unit);
        __syncthreads();
    }
}

static __global__ void __launch_bounds__(MERGE_THREADS)
    merge_splits(attention_task task, int round_index)
{
    let_next_kernel_start();
    decode_round round = task.step->rounds[round_index];
    if ((int)blockIdx.x >= round.row_count) {
        return; /* never the first block */
    }
    decode_row owner = task.step->decode_rows[round.first_row + blockIdx.x];
    int index = 4 * (int)(blockIdx.y * MERGE_THREADS + threadIdx.x);
    int head = index / task.head_size;
    int column = index % task.head_size;
    int first = owner.first_split - round.first_split;
    int count = howmany(owner.key_count, SPLIT_KEYS);
    wait_for_previous_kernel();
    if (count == 1 || head >= task.heads) {
        return;
    }
    auto load = [&](int split) {
        return partial_load(partial_place(task, first + split, head), task.head_size, column);
    };
    partial sum = load(0);
    for (int split = 1; split < count; split += MERGE_BATCH) {
        partial batch[MERGE_BATCH];
#pragma unroll
        for (int i = 0; i < MERGE_BATCH; i++) {
            batch[i] = load(min(split + i, count - 1));
        }
#pragma unroll
        for (int i = 0; i < MERGE_BATCH; i++) {
            sum = split + i < count ? fold(sum, batch[i], task.scale) : sum;
        }
    }
    write_result(task, owner.row, head, column, sum);
}

void attention_decode(struct gpu *gpu, const attention_task &task, int round,
                      const decode_round &extent)
{
    int shared_bytes = MMA_ROWS * task.head_size * (int)sizeof(bf16) + ATTENTION_WARPS * RING_BYTES;
    int fitting = gpu->shared_bytes_per_multiprocessor / (shared_bytes + RESERVED_SHARED_BYTES);
    int blocks = std::min(gpu->multiprocessors * std::min(fitting, BLOCKS_PER_MULTIPROCESSOR),
                          extent.split_count * units_per_split(task));
    gpu_launch(gpu, task.head_size == 64 ? decode<64> : decode<128>,
               {dim3(blocks), ATTENTION_THREADS, shared_bytes}, task, round);
    if (round_merges(extent)) {
        dim3 rows(extent.row_count, howmany(task.heads * task.head_size, 4 * MERGE_THREADS));
        gpu_launch(gpu, merge_splits, {rows, MERGE_THREADS, 0}, task, round);
    }
}
