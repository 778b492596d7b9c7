/* Chooses, verifies and runs cuBLASLt's algorithms.
 *
 * cuBLASLt is column-major. Seen that way our weights are columns x rows and the input is columns x
 * batch, so output = transpose(weights) * input, which is its fastest form. */
#include "kernels/cuda/product_library.cuh"

#include "kernels/cuda/block.cuh"
#include "kernels/noise.h"

extern "C" {
#include "lib/base/console.h"
}

#include <algorithm>
#include <assert.h>
#include <string>

constexpr int CANDIDATE_COUNT = 8;
constexpr int TRIAL_THREADS = 256;
constexpr uint64_t WEIGHTS_SEED = 1;
constexpr uint64_t INPUT_SEED = 2;

int padded_rows(int rows)
{
    static const struct {
        int up_to;
        int multiple;
    } ranges[] = {{2, 1}, {4, 4}, {16, 8}, {128, 16}, {512, 32}, {2048, 64}};
    for (auto range : ranges) {
        if (rows <= range.up_to) {
            return roundup(rows, range.multiple);
        }
    }
    return roundup(rows, 128);
}

static bool library_check(struct gpu *gpu, cublasStatus_t status, const char *action)
{
    if (status != CUBLAS_STATUS_SUCCESS) {
        gpu_fail(gpu, "cuBLASLt failed while %s: %s", action, cublasLtGetStatusString(status));
    }
    return !gpu->failed;
}

void library_open(struct gpu *gpu, product_library *library)
{
    const int32_t transpose = CUBLAS_OP_T;
    const uint64_t workspace_bytes = 0;
    const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_NONE;
    auto succeeds = [gpu](cublasStatus_t status) { return library_check(gpu, status, "starting"); };
    if (succeeds(cublasLtCreate(&library->handle)) &&
        succeeds(cublasLtMatmulDescCreate(&library->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F)) &&
        succeeds(cublasLtMatmulPreferenceCreate(&library->preference))) {
        succeeds(cublasLtMatmulDescSetAttribute(library->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                                &transpose, sizeof transpose));
        succeeds(cublasLtMatmulPreferenceSetAttribute(library->preference,
                                                      CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                      &workspace_bytes, sizeof workspace_bytes));
        succeeds(cublasLtMatmulPreferenceSetAttribute(library->preference,
                                                      CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                      &reductions, sizeof reductions));
    }
}

template <typename Handle> static void destroy_if_made(cublasStatus_t (*destroy)(Handle), Handle it)
{
    if (it != NULL) {
        destroy(it);
    }
}

void library_close(product_library *library)
{
    for (const library_shape &shape : library->shapes) {
        destroy_if_made(cublasLtMatrixLayoutDestroy, shape.weights);
        for (const library_batch &batch : shape.batches) {
            destroy_if_made(cublasLtMatrixLayoutDestroy, batch.input);
            destroy_if_made(cublasLtMatrixLayoutDestroy, batch.output);
        }
    }
    destroy_if_made(cublasLtMatmulPreferenceDestroy, library->preference);
    destroy_if_made(cublasLtMatmulDescDestroy, library->operation);
    destroy_if_made(cublasLtDestroy, library->handle);
}

static cublasLtMatrixLayout_t make_layout(struct gpu *gpu, cudaDataType type, int rows, int columns)
{
    cublasLtMatrixLayout_t layout = NULL;
    library_check(gpu, cublasLtMatrixLayoutCreate(&layout, type, columns, rows, columns),
                  "describing a matrix");
    return layout;
}

static cublasStatus_t run(struct gpu *gpu, const product_library *library,
                          const library_shape &shape, const library_batch &batch,
                          const product_task &task, void *sums)
{
    const float one = 1.0F;
    const float zero = 0.0F;
    return cublasLtMatmul(library->handle, library->operation, &one, task.weights.values,
                          shape.weights, task.input, batch.input, &zero, sums, batch.output, sums,
                          batch.output, &batch.algorithm, NULL, 0, gpu->stream);
}

/* Rounding to bf16 hides nearly every change in the order of a sum. So the second half of each row
 * repeats the first, times `odd_sign` in odd rows. With -1 there, the true sums are zero, and what
 * comes out is the rounding error alone. */
static __global__ void fill_trial(bf16 *values, int columns, uint64_t seed, float odd_sign)
{
    int half = columns / 2;
    bf16 *row = values + (size_t)blockIdx.x * columns;
    for (int column = (int)threadIdx.x; column < half; column += TRIAL_THREADS) {
        float unit = random_weight(seed, (uint64_t)blockIdx.x * half + column, 0.0F, 1.0F);
        float value = unit * unit * unit; /* of many magnitudes, so that even a short sum rounds */
        row[column] = to_bf16(value);
        row[half + column] = to_bf16(blockIdx.x % 2 == 1 ? value * odd_sign : value);
    }
}

static __global__ void compare_rows(const uint4 *expected, const uint4 *actual, int row_chunks,
                                    int *differs)
{
    for (int chunk = (int)threadIdx.x; chunk < row_chunks; chunk += TRIAL_THREADS) {
        uint4 left = expected[(size_t)blockIdx.x * row_chunks + chunk];
        uint4 right = actual[(size_t)blockIdx.x * row_chunks + chunk];
        if (left.x != right.x || left.y != right.y || left.z != right.z || left.w != right.w) {
            atomicExch(differs, 1);
            return;
        }
    }
}

struct trial {
    product_task reference; /* its output holds the tiled kernel's sums */
    size_t row_bytes;
    void *actual;
    int *differs;
};

static trial trial_create(struct gpu *gpu, const library_shape &shape, int rows)
{
    auto allocate = [gpu](size_t bytes) { return gpu_allocate(gpu, bytes, "verifying products"); };
    size_t input_row_bytes = shape.columns * sizeof(bf16);
    bf16 *weights = (bf16 *)allocate(shape.rows * input_row_bytes);
    bf16 *input = (bf16 *)allocate(rows * input_row_bytes);
    trial made = {};
    made.row_bytes = shape.rows * (shape.logits ? sizeof(float) : sizeof(bf16));
    made.reference.weights = {weights, shape.rows, shape.columns};
    made.reference.input = input;
    made.reference.rows = rows;
    made.reference.ending = shape.logits ? ENDING_LOGITS : ENDING_STORE;
    made.reference.output = allocate(rows * made.row_bytes);
    made.actual = allocate(rows * made.row_bytes);
    made.differs = (int *)allocate(sizeof(int));
    gpu_launch(gpu, fill_trial, {dim3(shape.rows), TRIAL_THREADS, 0}, weights, shape.columns,
               WEIGHTS_SEED, 1.0F);
    gpu_launch(gpu, fill_trial, {dim3(rows), TRIAL_THREADS, 0}, input, shape.columns, INPUT_SEED,
               -1.0F);
    product_tiled(gpu, made.reference);
    return made;
}

static void trial_destroy(struct gpu *gpu, const trial &made)
{
    gpu_wait(gpu);
    gpu_release(gpu, made.reference.weights.values);
    gpu_release(gpu, (void *)made.reference.input);
    gpu_release(gpu, made.reference.output);
    gpu_release(gpu, made.actual);
    gpu_release(gpu, made.differs);
}

static bool gives_same_bits(struct gpu *gpu, const product_library *library,
                            const library_shape &shape, const library_batch &batch,
                            const trial &made)
{
    gpu_clear(gpu, made.actual, batch.rows * made.row_bytes);
    gpu_clear(gpu, made.differs, sizeof(int));
    if (gpu->failed ||
        run(gpu, library, shape, batch, made.reference, made.actual) != CUBLAS_STATUS_SUCCESS) {
        return false;
    }
    gpu_launch(gpu, compare_rows, {dim3(batch.rows), TRIAL_THREADS, 0},
               (const uint4 *)made.reference.output, (const uint4 *)made.actual,
               (int)(made.row_bytes / CHUNK_BYTES), made.differs);
    int differs = 1;
    gpu_copy(gpu, &differs, made.differs, sizeof differs);
    return gpu_wait(gpu) && differs == 0;
}

/* Takes the first of cuBLASLt's suggestions, which come fastest first, that gives the same bits. */
static void add_batch(struct gpu *gpu, const product_library *library, library_shape *shape,
                      int rows, const trial &made)
{
    shape->batches.push_back(
        {rows, make_layout(gpu, CUDA_R_16BF, rows, shape->columns),
         make_layout(gpu, shape->logits ? CUDA_R_32F : CUDA_R_16BF, rows, shape->rows), NO_CHOICE});
    library_batch &batch = shape->batches.back();
    cublasLtMatmulHeuristicResult_t candidates[CANDIDATE_COUNT];
    int count = 0;
    if (gpu->failed || cublasLtMatmulAlgoGetHeuristic(
                           library->handle, library->operation, shape->weights, batch.input,
                           batch.output, batch.output, library->preference, CANDIDATE_COUNT,
                           candidates, &count) != CUBLAS_STATUS_SUCCESS) {
        return;
    }
    for (int i = 0; i < count && batch.choice == NO_CHOICE; i++) {
        batch.algorithm = candidates[i].algo;
        if (candidates[i].state == CUBLAS_STATUS_SUCCESS &&
            gives_same_bits(gpu, library, *shape, batch, made)) {
            batch.choice = i;
        }
    }
}

/* Says at which sizes `applies` holds, and returns their number. */
static int tell_sizes(struct gpu *gpu, const library_shape &shape, bool (*applies)(int choice),
                      const char *consequence)
{
    std::string sizes;
    int count = 0;
    for (const library_batch &batch : shape.batches) {
        if (applies(batch.choice)) {
            sizes += (count++ > 0 ? ", " : "") + std::to_string(batch.rows);
        }
    }
    if (count > 0 && !gpu->failed) {
        console_line("GPU %d: for %d x %d weights and %s rows, %s", gpu->index, shape.rows,
                     shape.columns, sizes.c_str(), consequence);
    }
    return count;
}

static const library_shape *find_shape(const product_library *library, const matrix &weights,
                                       bool logits)
{
    for (const library_shape &shape : library->shapes) {
        if (shape.rows == weights.rows && shape.columns == weights.columns &&
            shape.logits == logits) {
            return &shape;
        }
    }
    return NULL;
}

void library_add_shape(struct gpu *gpu, product_library *library, const matrix &weights,
                       bool logits, int max_rows)
{
    if (gpu->failed || max_rows <= STREAM_MAX_ROWS || gpu->tiled_only ||
        find_shape(library, weights, logits) != NULL) {
        return;
    }
    library->shapes.push_back({weights.rows, weights.columns, logits,
                               make_layout(gpu, CUDA_R_16BF, weights.rows, weights.columns)});
    library_shape *shape = &library->shapes.back();
    trial made = trial_create(gpu, *shape, max_rows);
    for (int rows = STREAM_MAX_ROWS; rows < max_rows;) {
        rows = padded_rows(rows + 1);
        add_batch(gpu, library, shape, rows, made);
    }
    trial_destroy(gpu, made);
    tell_sizes(
        gpu, *shape, [](int choice) { return choice > 0; },
        "cuBLASLt's first choice sums out of order, so a later one serves");
    library->fallbacks += tell_sizes(
        gpu, *shape, [](int choice) { return choice == NO_CHOICE; },
        "cuBLASLt has no ordered product, so Weir's own serves, which is slower");
}

bool library_multiply(struct gpu *gpu, const product_library *library, const product_task &task,
                      void *sums)
{
    const library_shape *shape = find_shape(library, task.weights, task.ending == ENDING_LOGITS);
    if (gpu->failed || shape == NULL) {
        return false;
    }
    auto batch = std::find_if(shape->batches.begin(), shape->batches.end(),
                              [&](const library_batch &it) { return it.rows == task.rows; });
    assert(batch != shape->batches.end());
    if (batch->choice == NO_CHOICE) {
        return false;
    }
    library_check(gpu, run(gpu, library, *shape, *batch, task, sums), "multiplying");
    return true;
}
