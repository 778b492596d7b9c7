/* Stands in for kernels/cuda/ptx.cuh, which says what each function does. */
#ifndef WEIR_CUDA_PTX_CUH
#define WEIR_CUDA_PTX_CUH

#include <cuda_runtime.h>

#define DEVICE_FUNCTION static inline

char *shared_memory();

template <typename Value> const Value *settled(const Value *pointer)
{
    return pointer;
}

void copy_start(void *shared, const void *global, bool present);
void copy_commit();
void copy_wait_for_all_but(size_t pending);

template <int PENDING> void copy_wait()
{
    copy_wait_for_all_but(PENDING);
}

template <int THREADS> void meet_other_role()
{
    __syncthreads();
}

void load_matrices(uint32_t (&fragment)[4], const void *row);
void load_matrices_transposed(uint32_t (&fragment)[4], const void *row);
void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_first, uint32_t b_second);

uint32_t pack_bf16(float first, float second);
uint32_t pairs_multiply_add(uint32_t a, uint32_t b, uint32_t c);

inline uint32_t first_twice(uint32_t pair)
{
    return pair << 16 | (pair & 0xFFFF);
}

inline uint32_t second_twice(uint32_t pair)
{
    return first_twice(pair >> 16);
}

template <uint32_t MASK, uint32_t FLIP> uint32_t mask_and_flip(uint32_t bits)
{
    return (bits & MASK) ^ FLIP;
}

float widen_f16(uint16_t bits);
float power_of_two(float exponent);
float reciprocal(float value);
void prefetch_to_l2(const void *global);

void let_next_kernel_start();
void wait_for_previous_kernel();

#endif
