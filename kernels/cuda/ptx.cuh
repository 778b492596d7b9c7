/* The PTX instructions that the kernels use by name. The emulator in tests/cuda replaces this file
 * and ptx_hopper.cuh, and no other of ours.
 *
 * In the fragment layouts below, g is lane / 4 and t is lane % 4. A 32-bit register holds two bf16
 * values, the first in its low half. */
#ifndef WEIR_CUDA_PTX_CUH
#define WEIR_CUDA_PTX_CUH

#include <cuda_runtime.h>
#include <stdint.h>

#define DEVICE_FUNCTION static __device__ __forceinline__

/* All shared memory is dynamic, and sized by the launch. */
DEVICE_FUNCTION char *shared_memory()
{
    extern __shared__ __align__(1024) char shared_bytes[];
    return shared_bytes;
}

DEVICE_FUNCTION uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* The same pointer, computed here: the compiler then adds constants to it within the instructions
 * that use it, rather than computing each address afresh. */
template <typename Value> DEVICE_FUNCTION const Value *settled(const Value *pointer)
{
    asm("" : "+l"(pointer));
    return pointer;
}

/* Starts copying 16 aligned bytes, or zeros unless `present`. */
DEVICE_FUNCTION void copy_start(void *shared, const void *global, bool present)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
                 "l"(__cvta_generic_to_global(global)), "r"(present ? 16 : 0)
                 : "memory");
}

/* Makes one group of the copies that this thread started since the last one. It may be empty. */
DEVICE_FUNCTION void copy_commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all but this thread's newest PENDING groups. Other threads then need a barrier. */
template <int PENDING> DEVICE_FUNCTION void copy_wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* Lanes 8i to 8i + 7 name the 16-byte rows of matrix i. Register i gets [g][2t] and [g][2t + 1]. */
DEVICE_FUNCTION void load_matrices(uint32_t (&fragment)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* Register i gets [2t][g] and [2t + 1][g]. */
DEVICE_FUNCTION void load_matrices_transposed(uint32_t (&fragment)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* sums[16][8] += a[16][16] * b[16][8], by a whole warp. The pairs in `a` start at [g][2t],
 * [g + 8][2t], [g][2t + 8] and [g + 8][2t + 8]; those of b run down from [2t][g] and [2t + 8][g].
 * `sums` is [g][2t], [g][2t + 1], [g + 8][2t] and [g + 8][2t + 1]. */
DEVICE_FUNCTION void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_first,
                                  uint32_t b_second)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second));
}

/* Rounds to nearest, ties to even. The instruction names the high half first. */
DEVICE_FUNCTION uint32_t pack_bf16(float first, float second)
{
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

/* a * b + c for each of two bf16 values, rounded once. */
DEVICE_FUNCTION uint32_t pairs_multiply_add(uint32_t a, uint32_t b, uint32_t c)
{
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}

/* In this form the assembler folds them into the instruction that uses them. */
DEVICE_FUNCTION uint32_t first_twice(uint32_t pair)
{
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low};}" : "+r"(pair));
    return pair;
}

DEVICE_FUNCTION uint32_t second_twice(uint32_t pair)
{
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(pair));
    return pair;
}

/* (bits & MASK) ^ FLIP, for which the compiler would take two instructions. */
template <uint32_t MASK, uint32_t FLIP> DEVICE_FUNCTION uint32_t mask_and_flip(uint32_t bits)
{
    asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(bits) : "n"(MASK), "n"(FLIP));
    return bits;
}

DEVICE_FUNCTION float widen_f16(uint16_t bits)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

/* Within 2 units in the last place; exactly 1 for 0, and 0 for minus infinity. */
DEVICE_FUNCTION float power_of_two(float exponent)
{
    float value;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(exponent));
    return value;
}

/* Within 1 unit in the last place, and 0 for infinity. */
DEVICE_FUNCTION float reciprocal(float value)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

/* A barrier for all THREADS of a block, which its warps may reach in different places. */
template <int THREADS> DEVICE_FUNCTION void meet_other_role()
{
    asm volatile("barrier.sync 1, %0;" ::"n"(THREADS) : "memory");
}

DEVICE_FUNCTION void prefetch_to_l2(const void *global)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

/* Programmatic dependent launch; gpu.cuh has the rules. Before sm_90 both do nothing. */
DEVICE_FUNCTION void let_next_kernel_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE_FUNCTION void wait_for_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#endif
