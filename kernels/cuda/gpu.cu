/* The calls into the CUDA runtime that every other file shares. */
#include "kernels/cuda/gpu.cuh"

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/ptx_hopper.cuh"

extern "C" {
#include "lib/base/units.h"
}

#include <algorithm>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int AMPERE = 8;
constexpr int HOPPER = 9;

/* CUDA 12.3, from which a graph can hold an early start. A newer runtime runs on an older driver.
 */
constexpr int OVERLAP_DRIVER_VERSION = 12030;

/* A multiprocessor of an H100 holds two blocks of this size and a few small ones, which is what
 * lets one product load its weights while another runs. */
constexpr size_t MOST_SHARED_BYTES = 108 * KIB;

void gpu_fail(struct gpu *gpu, const char *format, ...)
{
    if (gpu->failed) {
        return;
    }
    gpu->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(gpu->failure.message, sizeof gpu->failure.message, format, arguments);
    va_end(arguments);
    error_prepend(&gpu->failure, "GPU %d", gpu->index);
}

bool gpu_check(struct gpu *gpu, cudaError_t status, const char *action)
{
    if (status != cudaSuccess) {
        gpu_fail(gpu, "CUDA failed while %s: %s", action, cudaGetErrorString(status));
    }
    return !gpu->failed;
}

bool gpu_select(struct gpu *gpu)
{
    return gpu_check(gpu, cudaSetDevice(gpu->index), "selecting the device");
}

bool gpu_wait(struct gpu *gpu)
{
    return gpu_check(gpu, cudaStreamSynchronize(gpu->stream), "waiting for the device");
}

bool gpu_report(const struct gpu *gpu, struct error *error)
{
    if (gpu->failed) {
        *error = gpu->failure;
    }
    return !gpu->failed;
}

/* Launches are planned for fewer where a test wants small shapes to take the paths of large ones.
 */
static int usable_multiprocessors(struct gpu *gpu, int present)
{
    const char *setting = getenv("WEIR_CUDA_MULTIPROCESSORS");
    int64_t most = present;
    struct error error;
    if (setting != NULL && !units_parse_integer(setting, 1, INT32_MAX, &most, &error)) {
        gpu_fail(gpu, "WEIR_CUDA_MULTIPROCESSORS: %s", error.message);
    }
    return std::min(present, (int)most);
}

static __global__ void tell_warpgroups(bool *has)
{
    *has = has_warpgroups();
}

/* A module that was built for other architectures than sm_90a runs there without that code. */
static bool runs_hopper_code(struct gpu *gpu)
{
    bool *has = (bool *)gpu_allocate_host(gpu, sizeof(bool));
    gpu_launch(gpu, tell_warpgroups, {dim3(1), WARP_LANES}, has);
    return gpu_wait(gpu) && *has;
}

static void find_driver_function(struct gpu *gpu, const char *name, void **function)
{
#if CUDART_VERSION >= 13000
    cudaError_t status = cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, 0);
#else
    cudaError_t status = cudaGetDriverEntryPoint(name, function, 0);
#endif
    gpu_check(gpu, status, "looking in the driver");
}

void gpu_open(struct gpu *gpu, int index, char *description, size_t description_size)
{
    gpu->index = index;
    cudaDeviceProp card;
    int driver_version = 0;
    if (!gpu_select(gpu) ||
        !gpu_check(gpu, cudaDriverGetVersion(&driver_version), "reading the driver's version") ||
        !gpu_check(gpu, cudaGetDeviceProperties(&card, index), "reading its properties")) {
        return;
    }
    if (card.major < AMPERE) {
        gpu_fail(gpu, "%s has compute capability %d.%d, and bf16 needs 8.0; use --device cpu",
                 card.name, card.major, card.minor);
        return;
    }
    gpu->multiprocessors = usable_multiprocessors(gpu, card.multiProcessorCount);
    gpu->shared_bytes_per_multiprocessor = (int)card.sharedMemPerMultiprocessor;
    gpu->shared_bytes_per_block = (int)std::min(card.sharedMemPerBlockOptin, MOST_SHARED_BYTES);
    gpu->shared_bytes_alone = (int)card.sharedMemPerBlockOptin;
    gpu_check(gpu, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking),
              "creating a stream");
    if (card.major == HOPPER && runs_hopper_code(gpu)) {
        find_driver_function(gpu, "cuTensorMapEncodeTiled", (void **)&gpu->encode_map);
    }
    gpu->tiled_only = getenv("WEIR_CUDA_NO_LIBRARY") != NULL;
    gpu->can_overlap = card.major >= HOPPER && driver_version >= OVERLAP_DRIVER_VERSION &&
                       getenv("WEIR_CUDA_NO_OVERLAP") == NULL;
    snprintf(description, description_size, "cuda, GPU %d, %.64s", index, card.name);
}

void gpu_close(struct gpu *gpu)
{
    for (void *memory : gpu->device_memory) {
        cudaFree(memory);
    }
    for (void *memory : gpu->host_memory) {
        cudaFreeHost(memory);
    }
    if (gpu->stream != NULL) {
        cudaStreamDestroy(gpu->stream);
    }
}

void *gpu_allocate(struct gpu *gpu, size_t bytes, const char *purpose)
{
    if (gpu->failed) {
        return NULL;
    }
    void *memory = NULL;
    cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
        gpu_fail(gpu,
                 "out of memory, with %zu MiB more needed for %s; stop other programs on this "
                 "GPU, or use a smaller model, --kv-tokens or --max-running",
                 howmany(bytes, MIB), purpose);
    }
    if (!gpu_check(gpu, status, "allocating memory")) {
        return NULL;
    }
    gpu->device_memory.push_back(memory);
    return memory;
}

void *gpu_allocate_host(struct gpu *gpu, size_t bytes)
{
    void *memory = NULL;
    if (gpu->failed ||
        !gpu_check(gpu, cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "pinning memory")) {
        return NULL;
    }
    gpu->host_memory.push_back(memory);
    return memory;
}

static bool forget(std::vector<void *> &list, void *memory)
{
    auto found = std::find(list.begin(), list.end(), memory);
    if (found == list.end()) {
        return false;
    }
    list.erase(found);
    return true;
}

void gpu_release(struct gpu *gpu, void *memory)
{
    if (forget(gpu->device_memory, memory)) {
        gpu_check(gpu, cudaFree(memory), "freeing memory");
    } else if (forget(gpu->host_memory, memory)) {
        gpu_check(gpu, cudaFreeHost(memory), "freeing pinned memory");
    }
}

void gpu_copy(struct gpu *gpu, void *target, const void *source, size_t bytes)
{
    if (!gpu->failed) {
        gpu_check(gpu, cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, gpu->stream),
                  "copying memory");
    }
}

void gpu_clear(struct gpu *gpu, void *target, size_t bytes)
{
    if (!gpu->failed) {
        gpu_check(gpu, cudaMemsetAsync(target, 0, bytes, gpu->stream), "clearing memory");
    }
}

/* All kernels ask for the same division between shared memory and cache, so that any two of them
 * can share a multiprocessor. */
bool gpu_configure_kernel(struct gpu *gpu, const void *kernel)
{
    std::vector<const void *> &known = gpu->configured_kernels;
    if (!gpu->failed && std::find(known.begin(), known.end(), kernel) == known.end()) {
        known.push_back(kernel);
        gpu_check(gpu,
                  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       gpu->shared_bytes_alone),
                  "loading a kernel");
        gpu_check(gpu,
                  cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                       cudaSharedmemCarveoutMaxShared),
                  "loading a kernel");
    }
    return !gpu->failed;
}
