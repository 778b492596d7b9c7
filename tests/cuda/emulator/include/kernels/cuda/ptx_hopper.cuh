/* Stands in for kernels/cuda/ptx_hopper.cuh, which says what each function does. */
#ifndef WEIR_CUDA_PTX_HOPPER_CUH
#define WEIR_CUDA_PTX_HOPPER_CUH

#include "kernels/cuda/ptx.cuh"

#include <cuda.h>

constexpr bool HAS_WARPGROUPS = true;
bool has_warpgroups();
uint32_t shared_operand(const void *start);
void show_copies_to_warpgroups();
void warpgroup_begin();
void warpgroup_commit();
void warpgroup_wait_for_all_but(size_t pending);
void warpgroup_from_shared(float (*sums)[4], int groups, uint32_t a, uint32_t b, int stride,
                           bool adds);
void warpgroup_from_registers(float (*sums)[4], const uint32_t (&a)[4], uint32_t b, int stride);

template <int PENDING> void warpgroup_wait()
{
    warpgroup_wait_for_all_but(PENDING);
}

template <int GROUPS> void pin_sums(float (&)[GROUPS][4])
{
}

template <int STRIDE, int GROUPS>
void warpgroup_multiply(float (&sums)[GROUPS][4], uint32_t a, uint32_t b, bool adds)
{
    warpgroup_from_shared(sums, GROUPS, a, b, STRIDE, adds);
}

template <int STRIDE>
void warpgroup_multiply_add(float (*sums)[4], const uint32_t (&a)[4], uint32_t b)
{
    warpgroup_from_registers(sums, a, b, STRIDE);
}

template <int COUNT> void give_up_registers()
{
}

template <int COUNT> void take_registers()
{
}

void meet_cluster();
void barrier_start(uint64_t *barrier, int arrivals);
void barrier_arrive_expecting(uint64_t *barrier, int bytes);
void barrier_arrive_in(uint64_t *barrier, int rank);
void barrier_wait(uint64_t *barrier, int parity);
void copy_box(void *shared, const CUtensorMap *map, int column, int row, uint64_t *barrier);
void copy_box_to_both(void *shared, const CUtensorMap *map, int column, int row, uint64_t *barrier);

#endif
