/* The streaming product for bf16 weights. On an H100 a stage should arrive every 1,200 cycles or
 * so, and the loops of both roles have to stay well inside that. */
#include "kernels/cuda/product_stream.cuh"

constexpr int STAGE_BYTES = 16 * 1024;
constexpr int MAX_BAND_TILES = SUMMING_WARPS * MMA_COLUMNS / STREAM_MAX_ROWS;
constexpr size_t PREFETCH_BYTES = 8 * MIB;

static_assert(HALF_TILE_ROWS % COPYING_WARPS == 0, "they copy neighbouring rows of the weights");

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

template <int TILES> struct bf16_stream {
    static constexpr int rows = TILES * WEIGHT_TILE_ROWS;
    static constexpr int row_bytes = STAGE_BYTES / rows;
    static constexpr int columns = row_bytes / sizeof(bf16);
    static constexpr int most_stages = 6;
    static constexpr int row_sets = 1;
    static constexpr int block_rows = STREAM_MAX_ROWS;

    DEVICE_FUNCTION int own_tile()
    {
        return warp_index() % TILES;
    }

    DEVICE_FUNCTION int own_row()
    {
        return warp_index() / TILES * MMA_COLUMNS;
    }

    template <typename Ending>
    DEVICE_FUNCTION void copy(const matrix &weights, const stream_plan &plan, const Ending &ending,
                              stream_cursor at)
    {
        int first_row = ending.weight_row(at.band * TILES, copying_warp());
        const bf16 *values = weights.values + (size_t)first_row * weights.columns;
#pragma unroll
        for (int first = 0; first < rows; first += COPYING_WARPS) {
            /* Every band's rows lie as far apart as those of the first. */
            int further = ending.weight_row(first / WEIGHT_TILE_ROWS, first % WEIGHT_TILE_ROWS);
            copy_row<columns>(weights_slot(plan, at.slot) +
                                  tile_offset(first + copying_warp(), lane_index(), row_bytes),
                              values + further * weights.columns, weights.columns, at.stage);
        }
    }

    /* A line for each copying thread makes a stage. */
    template <typename Ending>
    DEVICE_FUNCTION void prefetch(const matrix &weights, const stream_plan &plan,
                                  const Ending &ending, stream_cursor at, int stages)
    {
        constexpr int row_lines = row_bytes / CACHE_LINE_BYTES;
        int line = copying_warp() * WARP_LANES + lane_index();
        int row = line / row_lines;
#pragma unroll 1
        for (int i = 0; i < stages && at.band < plan.bands; i++, advance(at, plan)) {
            int column = at.stage * columns + line % row_lines * (columns / row_lines);
            size_t weight_row =
                ending.weight_row(at.band * TILES + row / WEIGHT_TILE_ROWS, row % WEIGHT_TILE_ROWS);
            prefetch_to_l2(weights.values + weight_row * weights.columns +
                           min(column, weights.columns - 1));
        }
    }

    DEVICE_FUNCTION void sum(float (&sums)[1][4], const stream_plan &plan, const char *weights,
                             const char *input, const int (&input_offsets)[1])
    {
        int offset = tile_offset(own_tile() * WEIGHT_TILE_ROWS + operand_a_row(), operand_a_chunk(),
                                 row_bytes);
        sum_stage(sums[0], plan.stage_row_bytes, weights, offset, input, input_offsets[0]);
    }
};

static int band_tiles_of(const struct gpu *gpu, const matrix &weights)
{
    int tiles = weights.rows / WEIGHT_TILE_ROWS;
    return tiles > gpu->multiprocessors && tiles % MAX_BAND_TILES == 0 ? MAX_BAND_TILES : 1;
}

prefetch_plan stream_plan_prefetch(const struct gpu *gpu, const matrix *next)
{
    if (next == NULL || (gpu->can_overlap && !knob("X_NEXT"))) {
        return {};
    }
    int band_rows = band_tiles_of(gpu, *next) * WEIGHT_TILE_ROWS;
    int rows = stream_blocks(gpu, next->rows / band_rows) * band_rows;
    int row_bytes = next->columns * (int)sizeof(bf16);
    int wanted_bytes = std::min(row_bytes, (int)(PREFETCH_BYTES / rows));
    if (gpu->can_overlap) { // KNOB
        int stage = STAGE_BYTES / band_rows, skip = 5 * stage;
        return {(const char *)next->values + skip, rows, row_bytes,
                std::max(0, std::min(row_bytes - skip, knob("X_NEXT") * stage)) / CACHE_LINE_BYTES};
    }
    return {(const char *)next->values, rows, row_bytes, wanted_bytes / CACHE_LINE_BYTES};
}

void product_stream(struct gpu *gpu, const product_task &task, const stream_extras &extras)
{
    static const decltype(&stream_launch<bf16_stream<1>, false>) launchers[MAX_BAND_TILES][2] = {
        {stream_launch<bf16_stream<1>, false>, stream_launch<bf16_stream<1>, true>},
        {stream_launch<bf16_stream<2>, false>, stream_launch<bf16_stream<2>, true>},
    };
    int tiles = band_tiles_of(gpu, task.weights);
    launchers[tiles - 1][extras.norm != NULL](gpu, task, extras, tiles, STAGE_BYTES / tiles);
}
