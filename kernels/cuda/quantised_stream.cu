/* The streaming product for quantised weights. A summing warp turns codes into weights in its
 * registers, while it waits for its chain, and uses each for up to 32 rows of input. */
#include "kernels/cuda/product_stream.cuh"
#include "kernels/cuda/quantised.cuh"
#include "kernels/cuda/quantised_layout.cuh"

constexpr int STAGE_COLUMNS = 256;
constexpr int STAGE_GROUPS = STAGE_COLUMNS / SMALLEST_GROUP;
constexpr int GROUP_PAIRS = SMALLEST_GROUP / PAIR_SPAN;

static_assert(COPYING_WARPS == SUMMING_WARPS, "each copies the tile of one");
static_assert(WEIGHT_TILE_ROWS * STAGE_GROUPS * sizeof(uint32_t) == PIECE_BYTES,
              "the scalings of a stage are one piece");

/* A tile's stage holds the pieces of one half, those of the other, and then the scalings of both,
 * repeated so that every SMALLEST_GROUP columns have their own. */
template <number_format FORMAT, int SETS> struct code_stream {
    using layout = code_layout<FORMAT>;
    static constexpr int columns = STAGE_COLUMNS;
    static constexpr int pieces = columns / layout::piece_columns;
    static constexpr int tile_bytes = (2 * pieces + 1) * PIECE_BYTES;
    static constexpr int most_stages = 17; /* all of a tile of 4,096 columns, before the wait */
    static constexpr int row_sets = SETS;
    static constexpr int block_rows = SETS * MMA_COLUMNS;

    DEVICE_FUNCTION int own_tile()
    {
        return warp_index();
    }

    DEVICE_FUNCTION int own_row()
    {
        return 0;
    }

    template <typename Ending>
    DEVICE_FUNCTION void prefetch(const matrix &, const stream_plan &, const Ending &,
                                  stream_cursor, int)
    {
    } // KNOB

    template <typename Ending>
    DEVICE_FUNCTION void copy(const matrix &weights, const stream_plan &plan, const Ending &ending,
                              stream_cursor at)
    {
        int tile = at.band * plan.band_tiles + copying_warp();
        if (copying_warp() >= plan.band_tiles || tile * WEIGHT_TILE_ROWS >= weights.rows) {
            return;
        }
        char *target =
            weights_slot(plan, at.slot) + copying_warp() * tile_bytes + lane_index() * CHUNK_BYTES;
        int first_column = at.stage * columns;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const uint4 *source = (const uint4 *)layout::word_of(
                weights, ending.weight_row(tile, half * HALF_TILE_ROWS), first_column);
#pragma unroll
            for (int piece = 0; piece < pieces; piece++) {
                bool present = first_column + piece * layout::piece_columns < weights.columns;
                copy_start(target + (half * pieces + piece) * PIECE_BYTES,
                           source + (present ? piece * WARP_LANES + lane_index() : 0), present);
            }
        }
        constexpr int group_lanes = HALF_TILE_ROWS / CHUNK_WORDS;
        int half = lane_index() / (STAGE_GROUPS * group_lanes);
        int column = first_column + lane_index() / group_lanes % STAGE_GROUPS * SMALLEST_GROUP;
        int row = ending.weight_row(tile, half * HALF_TILE_ROWS +
                                              lane_index() % group_lanes * CHUNK_WORDS);
        bool present = column < weights.columns;
        copy_start(target + 2 * pieces * PIECE_BYTES,
                   scaling_of(weights, row, present ? column : 0), present);
    }

    DEVICE_FUNCTION void sum(float (&sums)[SETS][4], const stream_plan &, const char *weights,
                             const char *input, const int (&input_offsets)[SETS])
    {
        const uint4 *chunks = (const uint4 *)(weights + own_tile() * tile_bytes);
        const uint32_t *scalings = (const uint32_t *)(chunks + 2 * pieces * WARP_LANES);
        uint32_t words[2][pieces * CHUNK_WORDS];
        uint32_t own_scalings[2][STAGE_GROUPS];
#pragma unroll
        for (int i = 0; i < 2 * pieces; i++) {
            uint4 chunk = chunks[i * WARP_LANES + lane_index()];
            uint32_t *four = words[i / pieces] + i % pieces * CHUNK_WORDS;
            four[0] = chunk.x, four[1] = chunk.y, four[2] = chunk.z, four[3] = chunk.w;
        }
#pragma unroll
        for (int i = 0; i < 2 * STAGE_GROUPS; i++) {
            own_scalings[i / STAGE_GROUPS][i % STAGE_GROUPS] =
                scalings[i * HALF_TILE_ROWS + lane_index() / ROW_LANES];
        }
#pragma unroll
        for (int group = 0; group < STAGE_GROUPS; group++) {
            uint32_t inputs[SETS][4];
#pragma unroll
            for (int set = 0; set < SETS; set++) {
                load_matrices(inputs[set],
                              input + tile_advance(input_offsets[set],
                                                   group * SMALLEST_GROUP / CHUNK_VALUES));
            }
#pragma unroll
            for (int first = 0; first < GROUP_PAIRS; first += 2) {
                uint32_t operand[4];
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    int pair = group * GROUP_PAIRS + first + i / 2;
                    operand[i] =
                        weight_pair<FORMAT>(words[i % 2][pair / layout::word_pairs],
                                            pair % layout::word_pairs, own_scalings[i % 2][group]);
                }
#pragma unroll
                for (int set = 0; set < SETS; set++) {
                    multiply_add(sums[set], operand, inputs[set][first], inputs[set][first + 1]);
                }
            }
        }
    }
};

template <number_format FORMAT>
static void stream_codes(struct gpu *gpu, const product_task &task, const stream_extras &extras)
{
    auto launch = extras.norm != NULL            ? stream_launch<code_stream<FORMAT, 1>, true>
                  : task.rows <= MMA_COLUMNS     ? stream_launch<code_stream<FORMAT, 1>, false>
                  : task.rows <= 2 * MMA_COLUMNS ? stream_launch<code_stream<FORMAT, 2>, false>
                                                 : stream_launch<code_stream<FORMAT, 4>, false>;
    int tiles = howmany(task.weights.rows / WEIGHT_TILE_ROWS, gpu->multiprocessors);
    launch(gpu, task, extras, std::min(tiles, SUMMING_WARPS), code_stream<FORMAT, 1>::tile_bytes);
}

void quantised_stream(struct gpu *gpu, const product_task &task, const stream_extras &extras)
{
    FOR_FORMAT(stream_codes, task.weights)(gpu, task, extras);
}
