/* One back end's hold on a GPU: its stream, its memory, its first failure, and how it launches a
 * kernel. One thread uses it at a time.
 *
 * On sm_90 a kernel of a step starts while the one before it still runs. So every such kernel
 * keeps three rules. Until wait_for_previous_kernel() it reads only weights and the staged step,
 * and writes only shared memory. At least one of its blocks waits, so that its end implies the end
 * of all kernels before it. And no pointer is __restrict__, which would let the compiler move a
 * load above the wait. */
#ifndef WEIR_CUDA_GPU_CUH
#define WEIR_CUDA_GPU_CUH

#include <cuda.h>
#include <cuda_runtime.h>
#include <vector>

extern "C" {
#include "kernels/backend.h"
}

typedef uint16_t bf16;

struct gpu {
    int index;
    cudaStream_t stream;
    int multiprocessors;
    int shared_bytes_per_multiprocessor;
    int shared_bytes_per_block;                   /* 99 KiB or more */
    int shared_bytes_alone;                       /* for a block that needs no other beside it */
    decltype(&cuTensorMapEncodeTiled) encode_map; /* NULL unless ptx_hopper.cuh runs here */
    bool tiled_only;                              /* for products of more than STREAM_MAX_ROWS */
    bool can_overlap;
    bool overlapping; /* set inside a step, where the last thing in the stream is a kernel */
    bool failed;      /* for good: from then on nothing is allocated or launched */
    struct error failure;
    std::vector<void *> device_memory;
    std::vector<void *> host_memory;
    std::vector<const void *> configured_kernels;
};

void gpu_open(struct gpu *gpu, int index, char *description, size_t description_size);
void gpu_close(struct gpu *gpu);

/* These record the first failure. The others return whether there has been none. */
PRINTF_LIKE(2, 3) void gpu_fail(struct gpu *gpu, const char *format, ...);
bool gpu_check(struct gpu *gpu, cudaError_t status, const char *action);
bool gpu_select(struct gpu *gpu); /* for the calling thread */
bool gpu_wait(struct gpu *gpu);
bool gpu_report(const struct gpu *gpu, struct error *error);

/* Memory lasts until it is released or the GPU is closed. It is NULL after a failure. Kernels can
 * address host memory from here directly. */
void *gpu_allocate(struct gpu *gpu, size_t bytes, const char *purpose);
void *gpu_allocate_host(struct gpu *gpu, size_t bytes);
void gpu_release(struct gpu *gpu, void *memory);

void gpu_copy(struct gpu *gpu, void *target, const void *source, size_t bytes);
void gpu_clear(struct gpu *gpu, void *target, size_t bytes);

bool gpu_configure_kernel(struct gpu *gpu, const void *kernel);

struct launch_shape {
    dim3 blocks;
    int threads;
    int shared_bytes;
    unsigned cluster_blocks; /* or 0 */
};

template <typename... Parameters, typename... Arguments>
void gpu_launch(struct gpu *gpu, void (*kernel)(Parameters...), launch_shape shape,
                Arguments... arguments)
{
    if (!gpu_configure_kernel(gpu, (const void *)kernel)) {
        return;
    }
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {};
    config.gridDim = shape.blocks;
    config.blockDim = dim3(shape.threads);
    config.dynamicSmemBytes = shape.shared_bytes;
    config.stream = gpu->stream;
    config.attrs = attributes;
    if (gpu->overlapping) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster_blocks > 0) {
        attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
        attributes[config.numAttrs++].val.clusterDim = {shape.cluster_blocks, 1, 1};
    }
    gpu_check(gpu, cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

#endif
