/* The vector layer (see simd/kernels.h) for AVX2 with FMA and F16C. */
#include "kernels/cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define SIMD_TARGET "avx2,fma,f16c"
#define SIMD_KERNELS avx2_kernels
#define SIMD_NAME "AVX2"
#define SIMD_HAS_BF16_PRODUCT 0
#define LANES 8
#define TILE_ROWS 6
#define FOR_EACH_ROW_COUNT(apply) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6)

#include "kernels/cpu/simd/lanes.h"

/* Every processor with these two also has F16C, which Clang 14 cannot ask about. */
static bool runs_here(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

SIMD_INLINE floats splat(float value)
{
    return _mm256_set1_ps(value);
}

SIMD_INLINE floats multiply_add(floats left, floats right, floats added)
{
    return _mm256_fmadd_ps(left, right, added);
}

SIMD_INLINE floats larger(floats candidate, floats otherwise)
{
    return _mm256_max_ps(candidate, otherwise);
}

SIMD_INLINE floats smaller(floats candidate, floats otherwise)
{
    return _mm256_min_ps(candidate, otherwise);
}

SIMD_INLINE floats load_f16(const void *source)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
}

SIMD_INLINE void store_f16(void *target, floats values)
{
    _mm_storeu_si128(target, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

SIMD_INLINE float fold_largest(floats values)
{
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

SIMD_INLINE float fold_sum(floats values)
{
    __m128 four = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

SIMD_INLINE void store_integers(void *target, floats values, int bits)
{
    __m256i wide = _mm256_cvtps_epi32(values);
    __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    if (bits == 8) {
        _mm_storel_epi64(target, _mm_packs_epi16(shorts, shorts));
    } else {
        _mm_storeu_si128(target, shorts);
    }
}

/* With an intrinsic for the addition, GCC 12 keeps each sum twice and spills them. */
SIMD_INLINE floats multiply_add_shorts(floats left, floats right, floats added)
{
    __m256i products = _mm256_madd_epi16((__m256i)left, (__m256i)right);
    __asm__("vpaddd %1, %0, %0" : "+x"(added) : "x"(products));
    return added;
}

/* A lane holds two sums of 16 bits, which reach at most 8 * 2 * 15 * 127. */
SIMD_INLINE floats multiply_add_bytes(floats nibbles, floats bytes, floats added)
{
    __m256i products = _mm256_maddubs_epi16((__m256i)nibbles, (__m256i)bytes);
    __asm__("vpaddw %1, %0, %0" : "+x"(added) : "x"(products));
    return added;
}

SIMD_INLINE integers byte_sums(floats added)
{
    return (integers)_mm256_madd_epi16((__m256i)added, _mm256_set1_epi16(1));
}

#include "kernels/cpu/simd/kernels.h"
#endif
