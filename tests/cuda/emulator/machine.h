/* What the emulator's own files share. One lock, in runtime.cpp, covers all of it.
 *
 * The emulator is as unhelpful as a device may be: fresh memory is NaN, queued work runs as late as
 * possible, a kernel that may start early does, and warps run one at a time in a changing order. */
#ifndef WEIR_EMULATOR_MACHINE_H
#define WEIR_EMULATOR_MACHINE_H

#include <cuda_runtime.h>
#include <memory>
#include <vector>

extern "C" {
#include "emulator.h"
}

constexpr int LANES = 32;
constexpr int POISON_BYTE = 0xFF; /* NaN as bf16 and as a float, and -1 as an index */

/* Ends the test: the back end did something that a device would not forgive. */
[[noreturn]] void fault(const char *what);

inline void require(bool holds, const char *otherwise)
{
    if (!holds) {
        fault(otherwise);
    }
}

struct kernel_launch {
    dim3 blocks;
    dim3 threads;
    size_t shared_bytes;
    bool may_start_early;
    unsigned cluster_blocks;
    std::function<void()> thread_body;
};

struct pending_copy {
    void *target;
    uint4 bytes;
    size_t group;
};

struct thread_copies {
    std::vector<pending_copy> pending;
    size_t groups;
    bool are_shown; /* to warpgroups, since the last one arrived */
};

struct pending_product {
    std::function<void()> work;
    size_t group;
};

struct thread_products {
    std::vector<pending_product> pending;
    size_t groups;
};

/* Of the thread that is running. */
thread_copies &own_copies();
thread_products &own_products();
bool in_shared_memory(const void *start, size_t bytes);

/* The same place in the shared memory of block `rank` of the running thread's cluster. */
void *in_cluster_block(void *shared, int rank);

/* Lets other threads run until `holds`. */
void wait_until(const std::function<bool()> &holds);

/* The swizzle of 128 bytes: bits 7 to 9 of an address are added, without carry, to bits 4 to 6. */
inline size_t swizzled(size_t offset)
{
    return offset ^ (offset >> 3 & 0x70);
}

/* Waits for the warp's 32 lanes to bring their `operands` to the same instruction. */
typedef void (*warp_instruction)(void *const (&operands)[LANES]);
void run_as_warp(warp_instruction instruction, void *operands);

/* A kernel's first and last clusters, run up to their wait before the previous kernel begins. */
typedef std::vector<std::shared_ptr<struct cluster>> early_clusters;
early_clusters kernel_start_early(const kernel_launch &kernel);
void kernel_run(const kernel_launch &kernel, const early_clusters &started);

/* One mma step of one sum. The real order within a step is not published. */
float add_products(float sum, const float *left, const float *right);

/* For cuBLASLt. Both count as a call into CUDA, and return false if that fails. */
bool library_call();
bool queue_library_product(cudaStream_t stream, std::function<void()> work);

#endif
