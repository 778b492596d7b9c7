/* The vector layer (see simd/kernels.h) for AVX-512 with its bf16 dot product, which does twice the
 * work of an FMA. As on a GPU, the input of a product with bf16 weights is rounded to bf16. */
#include "kernels/cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define SIMD_TARGET "avx512f,avx512bw,avx512dq,avx512vnni,avx512bf16"
#define SIMD_KERNELS avx512_kernels
#define SIMD_NAME "AVX512"
#define SIMD_HAS_BF16_PRODUCT 1
#define LANES 16
#define TILE_ROWS 12
#define FOR_EACH_ROW_COUNT(apply)                                                              \
    apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7) apply(8) apply(9) apply(10) \
        apply(11) apply(12)

#include "kernels/cpu/simd/lanes.h"

static bool runs_here(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16");
}

SIMD_INLINE floats splat(float value)
{
    return _mm512_set1_ps(value);
}

SIMD_INLINE floats multiply_add(floats left, floats right, floats added)
{
    return _mm512_fmadd_ps(left, right, added);
}

SIMD_INLINE floats larger(floats candidate, floats otherwise)
{
    return _mm512_max_ps(candidate, otherwise);
}

SIMD_INLINE floats smaller(floats candidate, floats otherwise)
{
    return _mm512_min_ps(candidate, otherwise);
}

SIMD_INLINE floats load_f16(const void *source)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
}

SIMD_INLINE void store_f16(void *target, floats values)
{
    _mm256_storeu_si256(target, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

SIMD_INLINE float fold_largest(floats values)
{
    return _mm512_reduce_max_ps(values);
}

SIMD_INLINE float fold_sum(floats values)
{
    return _mm512_reduce_add_ps(values);
}

SIMD_INLINE void store_integers(void *target, floats values, int bits)
{
    if (bits == 8) {
        _mm_storeu_si128(target, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(values)));
    } else {
        _mm256_storeu_si256(target, _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(values)));
    }
}

/* With intrinsics, GCC 12 keeps each sum twice, as floats and as integers, and spills them. */
SIMD_INLINE floats multiply_add_shorts(floats left, floats right, floats added)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(added) : "v"(left), "v"(right));
    return added;
}

SIMD_INLINE floats multiply_add_bytes(floats nibbles, floats bytes, floats added)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(added) : "v"(nibbles), "v"(bytes));
    return added;
}

SIMD_INLINE integers byte_sums(floats added)
{
    return (integers)added;
}

SIMD_INLINE floats round_to_bf16_pairs(floats first, floats second)
{
    return (floats)_mm512_cvtne2ps_pbh(second, first);
}

SIMD_INLINE floats multiply_add_bf16_pairs(floats left, floats right, floats added)
{
    return _mm512_dpbf16_ps(added, (__m512bh)left, (__m512bh)right);
}

#include "kernels/cpu/simd/kernels.h"
#endif
