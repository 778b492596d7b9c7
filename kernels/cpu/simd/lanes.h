/* The part of the vector layer that the compiler's vector types provide for any width. */
#ifndef WEIR_CPU_SIMD_LANES_H
#define WEIR_CPU_SIMD_LANES_H

#include <stdint.h>
#include <string.h>

#define SIMD static __attribute__((target(SIMD_TARGET)))
#define SIMD_INLINE SIMD inline __attribute__((always_inline))

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef int32_t integers __attribute__((vector_size(LANES * sizeof(int32_t))));

SIMD_INLINE floats load(const void *source)
{
    floats values;
    memcpy(&values, source, sizeof values);
    return values;
}

SIMD_INLINE void save(void *target, floats values)
{
    memcpy(target, &values, sizeof values);
}

/* `values` in the lanes where `left` is greater than `right`, and 0 in the others. */
SIMD_INLINE floats where_greater(floats left, floats right, floats values)
{
    return (floats)((words)values & (words)(left > right));
}

SIMD_INLINE float sum_of_lanes(floats values)
{
    float sum = 0;
    for (int i = 0; i < LANES; i++) {
        sum += values[i];
    }
    return sum;
}

SIMD_INLINE float largest_lane(floats values)
{
    float peak = values[0];
    for (int i = 1; i < LANES; i++) {
        peak = values[i] > peak ? values[i] : peak;
    }
    return peak;
}

#endif
