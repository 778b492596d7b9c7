/* The start of a step, the token embeddings, the choice of rows for its end, and the norms. */
#include "kernels/cuda/rows.cuh"

#include "kernels/cuda/norm.cuh"

/* The first kernel of a step overlaps nothing, so the others may rely on the staged step. */
static __global__ void start_rows(step_start start)
{
    let_next_kernel_start();
    int index = (int)blockIdx.x;
    staged_row row = index < start.step->counts.rows ? start.step->rows[index] : staged_row{};
    if (threadIdx.x == 0) {
        start.tokens[index] = row.token < 0 ? start.sampled[~row.token] : row.token;
    }
    float sine;
    float cosine;
    sincosf((float)row.position * start.frequencies[threadIdx.x], &sine, &cosine);
    start.rotations[index * start.frequency_count + threadIdx.x] = make_float2(cosine, sine);
}

static __global__ void __launch_bounds__(NORM_THREADS)
    embed_rows(const int32_t *tokens, const bf16 *table, float *hidden, int width)
{
    follow_previous_kernel();
    const bf16 *source = table + (size_t)tokens[blockIdx.x] * width;
    float *target = hidden + (size_t)blockIdx.x * width;
    for (int column = CHUNK_VALUES * (int)threadIdx.x; column < width;
         column += CHUNK_VALUES * NORM_THREADS) {
        float values[CHUNK_VALUES];
        load_chunk(values, source + column);
        store_floats(target + column, values);
    }
}

/* The rows that only fill the batch repeat the first. */
static __global__ void __launch_bounds__(NORM_THREADS)
    gather_outputs(const staged_step *step, const uint4 *source, uint4 *target, int row_chunks)
{
    let_next_kernel_start();
    int index = (int)blockIdx.x;
    int row = step->outputs[index < step->counts.samples + step->counts.embeddings ? index : 0].row;
    wait_for_previous_kernel();
    for (int chunk = (int)threadIdx.x; chunk < row_chunks; chunk += NORM_THREADS) {
        target[(size_t)index * row_chunks + chunk] = source[(size_t)row * row_chunks + chunk];
    }
}

/* All loads come before the first store, which the compiler must assume could change them. */
template <int PIECES>
DEVICE_FUNCTION void add_to_row(row_share<PIECES> &share, float *row, const bf16 *addend, int width)
{
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++) {
        if (piece_column(piece) < width) {
            float4 four = share.pieces[piece];
            float4 more = load_four(addend + piece_column(piece));
            share.pieces[piece] =
                make_float4(four.x + more.x, four.y + more.y, four.z + more.z, four.w + more.w);
        }
    }
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++) {
        if (piece_column(piece) < width) {
            *(float4 *)(row + piece_column(piece)) = share.pieces[piece];
        }
    }
}

template <int PIECES>
DEVICE_FUNCTION void normalise_row(row_share<PIECES> &share, const row_norm &norm, int row,
                                   const bf16 *addend)
{
    let_next_kernel_start();
    row_share<PIECES> weights;
    share_load(weights, norm.weights, norm.width);
    wait_for_previous_kernel();
    size_t offset = (size_t)row * norm.width;
    share_load(share, norm.hidden + offset, norm.width);
    if (addend != NULL) {
        add_to_row(share, norm.hidden + offset, addend + offset, norm.width);
    }
    share_normalise(share, weights, norm.width, norm.epsilon);
}

template <int PIECES>
static __global__ void __launch_bounds__(NORM_THREADS)
    normalise_rows(row_norm norm, const bf16 *addend, bf16 *output)
{
    row_share<PIECES> share;
    normalise_row(share, norm, (int)blockIdx.x, addend);
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++) {
        if (piece_column(piece) < norm.width) {
            store_four(output + (size_t)blockIdx.x * norm.width + piece_column(piece),
                       share.pieces[piece]);
        }
    }
}

static __global__ void __launch_bounds__(NORM_THREADS)
    write_embeddings(row_norm norm, const staged_step *step)
{
    row_share<MAX_PIECES> share;
    normalise_row(share, norm, step->counts.samples + (int)blockIdx.x, NULL);
    float length = sqrtf(share_sum_of_squares(share));
    float scale = length > 0.0F ? 1.0F / length : 0.0F;
    float *target = step->embedding_values + (size_t)blockIdx.x * norm.width;
#pragma unroll
    for (int piece = 0; piece < MAX_PIECES; piece++) {
        if (piece_column(piece) < norm.width) {
            *(float4 *)(target + piece_column(piece)) = scale_four(share.pieces[piece], scale);
        }
    }
}

static launch_shape block_to_a_row(int rows)
{
    return {dim3(rows), NORM_THREADS, REDUCTION_BYTES};
}

/* Fewer pieces take fewer registers, so that a multiprocessor has more narrow rows in flight. */
static auto norm_kernel(int width)
{
    return width <= PIECE_COLUMNS       ? normalise_rows<1>
           : width <= 2 * PIECE_COLUMNS ? normalise_rows<2>
           : width <= 4 * PIECE_COLUMNS ? normalise_rows<4>
                                        : normalise_rows<MAX_PIECES>;
}

void rows_start(struct gpu *gpu, const step_start &start, int rows)
{
    gpu_launch(gpu, start_rows, {dim3(rows), start.frequency_count, 0}, start);
}

void rows_embed(struct gpu *gpu, const int32_t *tokens, const bf16 *table, float *hidden, int width,
                int rows)
{
    gpu_launch(gpu, embed_rows, block_to_a_row(rows), tokens, table, hidden, width);
}

void rows_gather_outputs(struct gpu *gpu, const staged_step *step, const void *source, void *target,
                         size_t row_bytes, int rows)
{
    gpu_launch(gpu, gather_outputs, block_to_a_row(rows), step, (const uint4 *)source,
               (uint4 *)target, (int)(row_bytes / CHUNK_BYTES));
}

void rows_normalise(struct gpu *gpu, const row_norm &norm, const bf16 *addend, bf16 *output,
                    int rows)
{
    gpu_launch(gpu, norm_kernel(norm.width), block_to_a_row(rows), norm, addend, output);
}

void rows_write_embeddings(struct gpu *gpu, const row_norm &norm, const staged_step *step, int rows)
{
    gpu_launch(gpu, write_embeddings, block_to_a_row(rows), norm, step);
}
