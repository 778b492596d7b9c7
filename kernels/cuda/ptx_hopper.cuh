/* The instructions that only sm_90 has. The emulator in tests/cuda replaces this file.
 *
 * A warpgroup is four neighbouring warps. Its products run in the background, and their sums have
 * the bits and, warp by warp, the layout of multiply_add's. Their operands in shared memory are
 * made of atoms: eight rows of 128 bytes, swizzled as by tile_offset. */
#ifndef WEIR_CUDA_PTX_HOPPER_CUH
#define WEIR_CUDA_PTX_HOPPER_CUH

#include "kernels/cuda/ptx.cuh"

#include <cuda.h>

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HOPPER_ASM(...) asm volatile(__VA_ARGS__)
constexpr bool HAS_WARPGROUPS = true;
#else
#define HOPPER_ASM(...) __trap()
constexpr bool HAS_WARPGROUPS = false;
#endif

DEVICE_FUNCTION bool has_warpgroups()
{
    return HAS_WARPGROUPS;
}

/* An operand is where its first row starts, in chunks of 16 bytes. Each product is also told the
 * STRIDE, in bytes, from eight of its rows to the next eight. */
DEVICE_FUNCTION uint32_t shared_operand(const void *start)
{
    return (shared_address(start) & 0x3FFFF) >> 4;
}

template <int STRIDE> DEVICE_FUNCTION uint64_t descriptor(uint32_t operand)
{
    constexpr uint32_t swizzled_128 = 1U << 30;
    uint64_t whole;
    asm("mov.b64 %0, {%1, %2};" : "=l"(whole) : "r"(operand), "n"(swizzled_128 | STRIDE >> 4));
    return whole;
}

/* Between a thread's wait for its copies and the barrier, if a warpgroup is to read them. */
DEVICE_FUNCTION void show_copies_to_warpgroups()
{
    HOPPER_ASM("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Before a run of products, after their registers were last touched. */
DEVICE_FUNCTION void warpgroup_begin()
{
    HOPPER_ASM("wgmma.fence.sync.aligned;" ::: "memory");
}

/* Makes one group of the products since the last one. */
DEVICE_FUNCTION void warpgroup_commit()
{
    HOPPER_ASM("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits for all but the newest PENDING groups. */
template <int PENDING> DEVICE_FUNCTION void warpgroup_wait()
{
    HOPPER_ASM("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving a use of the sums across warpgroup_begin or warpgroup_wait. */
template <int GROUPS> DEVICE_FUNCTION void pin_sums(float (&sums)[GROUPS][4])
{
#pragma unroll
    for (int i = 0; i < 4 * GROUPS; i++) {
        asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
    }
}

#define SUMS_4(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SUMS_16(i) SUMS_4(i), SUMS_4((i) + 1), SUMS_4((i) + 2), SUMS_4((i) + 3)
#define SUMS_32(i) SUMS_16(i), SUMS_16((i) + 4)
#define FIRST_32_OPERANDS                                                                        \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, " \
    "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NEXT_96_OPERANDS                                                                         \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, " \
    "%50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, " \
    "%68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, " \
    "%86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, "   \
    "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, " \
    "%118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

/* sums[64][64] = a[64][16] * transpose(b[64][16]), plus what it held if `adds`. */
template <int STRIDE>
DEVICE_FUNCTION void warpgroup_multiply(float (&sums)[8][4], uint32_t a, uint32_t b, bool adds)
{
    HOPPER_ASM("{.reg .pred p; setp.ne.b32 p, %34, 0;"
               "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" FIRST_32_OPERANDS
               "}, %32, %33, p, 1, 1, 0, 0;}"
               : SUMS_32(0)
               : "l"(descriptor<STRIDE>(a)), "l"(descriptor<STRIDE>(b)), "r"((int)adds));
}

/* The same for 256 rows of b. */
template <int STRIDE>
DEVICE_FUNCTION void warpgroup_multiply(float (&sums)[32][4], uint32_t a, uint32_t b, bool adds)
{
    HOPPER_ASM("{.reg .pred p; setp.ne.b32 p, %130, 0;"
               "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {" FIRST_32_OPERANDS
               ", " NEXT_96_OPERANDS "}, %128, %129, p, 1, 1, 0, 0;}"
               : SUMS_32(0), SUMS_32(8), SUMS_32(16), SUMS_32(24)
               : "l"(descriptor<STRIDE>(a)), "l"(descriptor<STRIDE>(b)), "r"((int)adds));
}

/* sums[64][64] += a[64][16] * b[16][64], where each warp holds its rows of `a` as multiply_add's.
 */
template <int STRIDE>
DEVICE_FUNCTION void warpgroup_multiply_add(float (*sums)[4], const uint32_t (&a)[4], uint32_t b)
{
    HOPPER_ASM("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" FIRST_32_OPERANDS
               "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
               : SUMS_32(0)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor<STRIDE>(b)));
}

/* A warpgroup gives up registers down to COUNT a thread, so that others can take them. */
template <int COUNT> DEVICE_FUNCTION void give_up_registers()
{
    HOPPER_ASM("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> DEVICE_FUNCTION void take_registers()
{
    HOPPER_ASM("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

/* A barrier for all the threads of a cluster. It also shows them the barriers that were started. */
DEVICE_FUNCTION void meet_cluster()
{
    HOPPER_ASM(
        "fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;" ::
            : "memory");
}

/* A barrier in shared memory ends a phase when it has had its arrivals and the bytes it expects. */
DEVICE_FUNCTION void barrier_start(uint64_t *barrier, int arrivals)
{
    HOPPER_ASM("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)),
               "r"(arrivals)
               : "memory");
}

DEVICE_FUNCTION void barrier_arrive_expecting(uint64_t *barrier, int bytes)
{
    HOPPER_ASM(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(bytes)
        : "memory");
}

/* At the barrier in the same place in block `rank` of the cluster. */
DEVICE_FUNCTION void barrier_arrive_in(uint64_t *barrier, int rank)
{
    HOPPER_ASM("{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
               "mbarrier.arrive.shared::cluster.b64 _, [there];}" ::"r"(shared_address(barrier)),
               "r"(rank)
               : "memory");
}

/* Until the present phase's number has not this parity. The first phase is 0. */
DEVICE_FUNCTION void barrier_wait(uint64_t *barrier, int parity)
{
    HOPPER_ASM("{.reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
               "@!over bra again;}" ::"r"(shared_address(barrier)),
               "r"(parity)
               : "memory");
}

/* Starts copying the map's box from this column and row, as atoms, with zeros beyond the matrix.
 * The bytes count at `barrier`. */
DEVICE_FUNCTION void copy_box(void *shared, const CUtensorMap *map, int column, int row,
                              uint64_t *barrier)
{
    HOPPER_ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(shared)),
               "l"(map), "r"(column), "r"(row), "r"(shared_address(barrier))
               : "memory");
}

/* The same, into both blocks of a cluster of two, for one read. */
DEVICE_FUNCTION void copy_box_to_both(void *shared, const CUtensorMap *map, int column, int row,
                                      uint64_t *barrier)
{
    HOPPER_ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(shared)),
               "l"(map), "r"(column), "r"(row), "r"(shared_address(barrier)), "h"((uint16_t)3)
               : "memory");
}

#endif
