/* kernels/backend.h on CUDA, and the module's entry. Host code only.
 *
 * A back end shares nothing with another but the device, and every call selects that anew, so any
 * thread may make it. The first CUDA failure is kept, and every later call reports it. */
#include "kernels/cuda/graphs.cuh"
#include "kernels/cuda/quantised.cuh"

extern "C" {
#include "kernels/cuda_module.h"
}

#include <assert.h>
#include <list>
#include <mutex>
#include <stdio.h>
#include <string.h>

struct cuda_state {
    struct backend base;
    struct backend_settings settings;
    std::vector<float> rope_frequencies;
    struct gpu gpu;
    std::list<matrix> matrices;
    std::list<vector> vectors;
    void *loading_buffer;
    struct staging staging;
    struct pass pass;
    decode_graphs graphs;
    uint64_t launched;
    uint64_t collected;
};

/* Back ends prepare and end one at a time. Each then sizes its pool from memory that no other is
 * borrowing, and none frees memory, which waits for the whole device, while another records. */
static std::mutex device_turn;

static cuda_state *state_of(struct backend *backend)
{
    return (cuda_state *)backend;
}

static void destroy(struct backend *backend)
{
    cuda_state *cuda = state_of(backend);
    std::lock_guard<std::mutex> turn(device_turn);
    gpu_select(&cuda->gpu);
    if (cuda->gpu.stream != NULL) {
        gpu_wait(&cuda->gpu);
    }
    graphs_destroy(&cuda->graphs);
    library_close(&cuda->pass.library);
    staging_destroy(&cuda->staging);
    gpu_close(&cuda->gpu);
    delete cuda;
}

static bool check_shape(const struct model_shape *shape, struct error *error)
{
    if (shape->head_size != 64 && shape->head_size != 128) {
        return error_set(error, "the CUDA back end takes a head size of 64 or 128, not %d",
                         shape->head_size);
    }
    if (shape->hidden > MAX_HIDDEN) {
        return error_set(error, "the CUDA back end takes a hidden size up to %d, not %d",
                         MAX_HIDDEN, shape->hidden);
    }
    if (shape->hidden % WEIGHT_TILE_ROWS != 0 || shape->intermediate % WEIGHT_TILE_ROWS != 0) {
        return error_set(error,
                         "the CUDA back end takes hidden and intermediate sizes that are multiples "
                         "of %d, not %d and %d",
                         WEIGHT_TILE_ROWS, shape->hidden, shape->intermediate);
    }
    return true;
}

static const struct backend_operations *cuda_operations();

static struct backend *create(const struct backend_settings *settings, struct error *error)
{
    if (!check_shape(&settings->shape, error)) {
        error_prepend(error, "this model runs only with --device cpu");
        return NULL;
    }
    cuda_state *cuda = new cuda_state();
    cuda->base.operations = cuda_operations();
    cuda->settings = *settings;
    cuda->rope_frequencies.assign(settings->rope_frequencies,
                                  settings->rope_frequencies + settings->shape.head_size / 2);
    /* Hundreds by bandwidth and rate, but a quantised product reads its weights for each 32. */
    cuda->base.cheap_rows = 32;
    cuda->pass.shape = settings->shape;
    cuda->pass.score_scale = settings->score_scale;
    gpu_open(&cuda->gpu, settings->gpu, cuda->base.description, sizeof cuda->base.description);
    if (!gpu_report(&cuda->gpu, error)) {
        destroy(&cuda->base);
        return NULL;
    }
    return &cuda->base;
}

static matrix *matrix_create(struct backend *backend, const struct host_tensor *parts,
                             int32_t part_count, enum product_ending ending, struct error *error)
{
    cuda_state *cuda = state_of(backend);
    gpu_select(&cuda->gpu);
    cuda->matrices.push_back(
        format_is_quantised(parts[0].format)
            ? quantised_load(&cuda->gpu, parts, part_count, ending)
            : weights_load_matrix(&cuda->gpu, &cuda->loading_buffer, parts, part_count, ending));
    return gpu_report(&cuda->gpu, error) ? &cuda->matrices.back() : NULL;
}

static vector *vector_create(struct backend *backend, const struct host_tensor *parts,
                             int32_t part_count, struct error *error)
{
    cuda_state *cuda = state_of(backend);
    gpu_select(&cuda->gpu);
    cuda->vectors.push_back(
        weights_load_vector(&cuda->gpu, &cuda->loading_buffer, parts, part_count));
    return gpu_report(&cuda->gpu, error) ? &cuda->vectors.back() : NULL;
}

static bool prepare(struct backend *backend, forward_pass forward, const void *network,
                    int32_t *pages, struct error *error)
{
    cuda_state *cuda = state_of(backend);
    struct gpu *gpu = &cuda->gpu;
    std::lock_guard<std::mutex> turn(device_turn);
    forward(backend, network);
    gpu_select(gpu);
    gpu_wait(gpu);
    gpu_release(gpu, cuda->loading_buffer);
    cuda->loading_buffer = NULL;
    staging_create(gpu, &cuda->staging, &cuda->settings);
    pass_allocate(gpu, &cuda->pass, &cuda->staging, cuda->rope_frequencies.data());
    pass_verify_products(gpu, &cuda->pass, &cuda->settings);
    pass_allocate_pool(gpu, &cuda->pass, *pages, &cuda->settings);
    if (cuda->settings.use_graphs) {
        graphs_record(gpu, &cuda->graphs, &cuda->pass, &cuda->staging);
    }
    gpu_wait(gpu);
    *pages = cuda->pass.pages;
    if (cuda->pass.library.fallbacks > 0) {
        size_t used = strlen(backend->description);
        snprintf(backend->description + used, sizeof backend->description - used,
                 ", " CUDA_FALLBACK_NOTE);
    }
    return gpu_report(gpu, error);
}

static bool launch(struct backend *backend, const struct step *step, struct error *error)
{
    cuda_state *cuda = state_of(backend);
    struct gpu *gpu = &cuda->gpu;
    if (gpu_select(gpu)) {
        assert(cuda->launched - cuda->collected < STEPS_IN_FLIGHT);
        step_slot *slot = &cuda->staging.slots[cuda->launched++ % STEPS_IN_FLIGHT];
        step_extent extent = staging_send(gpu, &cuda->staging, slot, step);
        if (!gpu->failed && !graphs_launch(gpu, &cuda->graphs, extent)) {
            pass_launch(gpu, &cuda->pass, extent);
        }
        gpu_check(gpu, cudaEventRecord(slot->finished, gpu->stream), "queueing a step");
    }
    return gpu_report(gpu, error);
}

/* The step's logits stay until the next launch, so its sampling can be queued a second time. */
static bool amend(struct backend *backend, const struct step *step, struct error *error)
{
    cuda_state *cuda = state_of(backend);
    struct gpu *gpu = &cuda->gpu;
    if (gpu_select(gpu)) {
        assert(cuda->collected < cuda->launched);
        step_slot *slot = &cuda->staging.slots[(cuda->launched - 1) % STEPS_IN_FLIGHT];
        pass_sample(gpu, &cuda->pass, staging_amend(gpu, &cuda->staging, slot, step));
        gpu_check(gpu, cudaEventRecord(slot->finished, gpu->stream), "amending a step");
    }
    return gpu_report(gpu, error);
}

static bool collect(struct backend *backend, struct span_result *results, struct error *error)
{
    cuda_state *cuda = state_of(backend);
    struct gpu *gpu = &cuda->gpu;
    if (gpu_select(gpu)) {
        assert(cuda->collected < cuda->launched);
        const step_slot *slot = &cuda->staging.slots[cuda->collected++ % STEPS_IN_FLIGHT];
        if (gpu_check(gpu, cudaEventSynchronize(slot->finished), "running a step")) {
            memcpy(results, slot->results, slot->result_count * sizeof *results);
        }
    }
    return gpu_report(gpu, error);
}

static operation *record(struct backend *backend, operation_kind kind)
{
    std::vector<operation> &operations = state_of(backend)->pass.operations;
    operations.push_back({kind, {}, {}});
    return &operations.back();
}

static void embed(struct backend *backend, const matrix *table)
{
    record(backend, OPERATION_EMBED)->product.matrix = table;
}

static void multiply(struct backend *backend, const struct product *product)
{
    record(backend, OPERATION_MULTIPLY)->product = *product;
}

static void attend(struct backend *backend, const struct attention *attention)
{
    record(backend, OPERATION_ATTEND)->attention = *attention;
}

static void finish(struct backend *backend, const vector *norm, const matrix *head)
{
    struct product *product = &record(backend, OPERATION_FINISH)->product;
    product->norm = norm;
    product->matrix = head;
}

static void read_activation(struct backend *backend, enum activation source, float *values,
                            size_t count)
{
    cuda_state *cuda = state_of(backend);
    gpu_select(&cuda->gpu);
    activation_read(&cuda->gpu, cuda->pass.activations[source], values, count);
}

static void write_activation(struct backend *backend, enum activation target, const float *values,
                             size_t count)
{
    cuda_state *cuda = state_of(backend);
    gpu_select(&cuda->gpu);
    activation_write(&cuda->gpu, cuda->pass.activations[target], values, count);
}

static const struct backend_operations *cuda_operations()
{
    static const struct backend_operations operations = {
        .defaults = {.max_running = 1024,
                     .max_step_tokens = 4096,
                     .steps_in_flight = STEPS_IN_FLIGHT,
                     .memory_share = 0.9F},
        .create = create,
        .destroy = destroy,
        .matrix_create = matrix_create,
        .vector_create = vector_create,
        .prepare = prepare,
        .launch = launch,
        .amend = amend,
        .collect = collect,
        .embed = embed,
        .multiply = multiply,
        .attend = attend,
        .finish = finish,
        .read = read_activation,
        .write = write_activation,
    };
    return &operations;
}

bool weir_cuda_open(const struct backend_operations **operations, int32_t *gpu_count,
                    struct error *error)
{
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) {
        return error_set(
            error,
            "CUDA %d.%d does not start: %s; nvidia-smi shows the newest CUDA that the driver takes",
            CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, cudaGetErrorString(status));
    }
    *operations = cuda_operations();
    *gpu_count = count;
    return true;
}
