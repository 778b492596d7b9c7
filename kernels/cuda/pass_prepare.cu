/* Gets a recorded pass ready to run: its memory, its products and the KV pool. Host code only. */
#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/pass.cuh"
#include "kernels/cuda/quantised.cuh"

#include <algorithm>

/* Left free for what the driver allocates later: graphs, and kernels at their first launch. */
constexpr size_t DRIVER_RESERVE_BYTES = 512 * MIB;

static void allocate_for_quantised(struct gpu *gpu, struct pass *pass, size_t rows)
{
    size_t expanded = 0;
    size_t reordered = 0;
    for (const operation &operation : pass->operations) {
        const matrix *weights = operation.product.matrix;
        if (weights != NULL && weights->quantised.inputs != NULL) {
            reordered = std::max(reordered, rows * weights->columns);
        }
        if (operation.kind == OPERATION_MULTIPLY && is_quantised(*weights) &&
            rows > QUANTISED_STREAM_MAX_ROWS) {
            expanded = std::max(expanded, (size_t)weights->rows * weights->columns);
        }
    }
    auto allocate = [gpu](size_t count) {
        return count > 0 ? (bf16 *)gpu_allocate(gpu, count * sizeof(bf16), "the activations")
                         : NULL;
    };
    pass->expanded = allocate(expanded);
    pass->reordered = allocate(reordered);
}

void pass_allocate(struct gpu *gpu, struct pass *pass, const struct staging *staging,
                   const float *rope_frequencies)
{
    const struct model_shape *shape = &pass->shape;
    size_t rows = padded_rows(staging->settings.max_step_tokens);
    size_t results = padded_rows((int)max_step_results(&staging->settings));
    activation_buffer *buffers = pass->activations;
    size_t head_size = shape->head_size;
    size_t qkv_width = (shape->heads + 2 * shape->kv_heads) * head_size;
    buffers[ACTIVATION_HIDDEN] = activation_create(gpu, rows, shape->hidden, true);
    buffers[ACTIVATION_QKV] = activation_create(gpu, rows, qkv_width, false);
    buffers[ACTIVATION_ATTENTION] = activation_create(gpu, rows, shape->heads * head_size, false);
    buffers[ACTIVATION_GATED] = activation_create(gpu, rows, shape->intermediate, false);
    buffers[ACTIVATION_LOGITS] = activation_create(gpu, results, shape->vocabulary, true);
    pass->output_hidden = activation_create(gpu, results, shape->hidden, true);
    pass->output_attention = activation_create(gpu, results, shape->heads * head_size, false);

    auto allocate = [gpu](size_t bytes) { return gpu_allocate(gpu, bytes, "the activations"); };
    size_t sums_bytes = rows * std::max(2 * shape->intermediate, shape->hidden) * sizeof(bf16);
    size_t edited_bytes = results * buffers[ACTIVATION_LOGITS].row_values * sizeof(float);
    size_t partial_bytes = (head_size + PARTIAL_EXTRA_FLOATS) * sizeof(float);
    pass->normalised = (bf16 *)allocate(rows * shape->hidden * sizeof(bf16));
    pass->scratch = allocate(std::max(sums_bytes, edited_bytes));
    pass->partials = (float *)allocate(partial_bytes * shape->heads * staging->round_splits);
    pass->slices = (slice_winners *)allocate(results * howmany(shape->vocabulary, SLICE_LOGITS) *
                                             sizeof(slice_winners));
    pass->sampled = (int32_t *)allocate(results * sizeof(int32_t));
    allocate_for_quantised(gpu, pass, rows);

    size_t frequency_count = head_size / 2;
    float *frequencies = (float *)allocate(frequency_count * sizeof(float));
    gpu_copy(gpu, frequencies, rope_frequencies, frequency_count * sizeof(float));
    pass->start = {staging->on_device,
                   pass->sampled,
                   frequencies,
                   (int32_t)frequency_count,
                   (int32_t *)allocate(rows * sizeof(int32_t)),
                   (float2 *)allocate(rows * frequency_count * sizeof(float2))};
    gpu_wait(gpu);
}

/* The residual stream is floats and all else is bf16, which settles what a product can be. */
static bool is_supported(const struct pass *pass, const struct product &product)
{
    const activation_buffer &input = pass->activations[product.input];
    const activation_buffer &output = pass->activations[product.output];
    size_t outputs = product.matrix->rows / (product.ending == PRODUCT_SWIGLU ? 2 : 1);
    return input.floats == (product.norm != NULL) &&
           output.floats == (product.ending == PRODUCT_ADD) &&
           (product.bias == NULL || product.ending == PRODUCT_STORE) &&
           (product.ending != PRODUCT_SWIGLU || product.output == ACTIVATION_GATED) &&
           product.input != product.output && (size_t)product.matrix->columns == input.width &&
           outputs == output.width;
}

void pass_verify_products(struct gpu *gpu, struct pass *pass,
                          const struct backend_settings *settings)
{
    library_open(gpu, &pass->library);
    for (const operation &operation : pass->operations) {
        const struct matrix *weights = operation.product.matrix;
        if (operation.kind == OPERATION_FINISH && !is_quantised(*weights)) {
            library_add_shape(gpu, &pass->library, *weights, true,
                              padded_rows((int)max_step_results(settings)));
        } else if (operation.kind == OPERATION_MULTIPLY) {
            if (!is_supported(pass, operation.product)) {
                gpu_fail(gpu, "the CUDA back end has no kernel for a product with %d x %d weights",
                         weights->rows, weights->columns);
            }
            library_add_shape(gpu, &pass->library, *weights, false,
                              padded_rows(settings->max_step_tokens));
        }
    }
}

void pass_allocate_pool(struct gpu *gpu, struct pass *pass, int32_t pages,
                        const struct backend_settings *settings)
{
    const struct model_shape *shape = &pass->shape;
    size_t page_bytes =
        (size_t)shape->layers * shape->kv_heads * PAGE_ROWS * shape->head_size * sizeof(bf16);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (!gpu_wait(gpu) ||
        !gpu_check(gpu, cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the free memory")) {
        return;
    }
    size_t usable_bytes = free_bytes - std::min(free_bytes, DRIVER_RESERVE_BYTES);
    size_t most_pages = std::min(usable_bytes / page_bytes, (size_t)INT32_MAX / KV_PAGE_TOKENS);
    size_t shared_pages = most_pages - std::min(most_pages, settings->memory_reserved / page_bytes);
    pass->pages = pages > 0 ? pages : (int32_t)((double)shared_pages * settings->memory_share);
    if (pass->pages == 0) {
        gpu_fail(gpu, "no memory is left for the KV pool; stop other programs on this GPU, or use "
                      "a smaller model or --max-running");
    } else if ((size_t)pass->pages > most_pages) {
        gpu_fail(gpu, "a KV pool of %zu tokens does not fit; use --kv-tokens %zu or less",
                 (size_t)pass->pages * KV_PAGE_TOKENS, most_pages * KV_PAGE_TOKENS);
    }
    pass->kv_pool = (bf16 *)gpu_allocate(gpu, pass->pages * page_bytes, "the KV pool");
}
