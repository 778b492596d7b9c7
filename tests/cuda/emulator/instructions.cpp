/* The PTX instructions of kernels/cuda/ptx.cuh. Fragments are decoded element by element, with the
 * formulas of the PTX ISA's sections on mma.m16n8k16 and ldmatrix. */
#include "kernels/cuda/ptx.cuh"
#include "machine.h"

#include <algorithm>
#include <float.h>

constexpr int COPY_BYTES = 16;
constexpr int BANK_ROW_BYTES = 128;

static void require_shared_chunk(const void *chunk)
{
    require(in_shared_memory(chunk, COPY_BYTES), "an address is outside shared memory");
    require((uintptr_t)chunk % COPY_BYTES == 0, "a shared address is misaligned");
}

/* The source is read at once, and the target holds NaN until the wait: the worst of both. */
void copy_start(void *shared, const void *global, bool present)
{
    require_shared_chunk(shared);
    require((uintptr_t)global % COPY_BYTES == 0, "a global address is misaligned");
    uint4 bytes = *(const uint4 *)global; /* even when absent, the address has to be valid */
    thread_copies &copies = own_copies();
    copies.pending.push_back({shared, present ? bytes : uint4{}, copies.groups});
    memset(shared, POISON_BYTE, COPY_BYTES);
}

void copy_commit()
{
    own_copies().groups++;
}

void copy_wait_for_all_but(size_t pending)
{
    thread_copies &copies = own_copies();
    auto next = copies.pending.begin();
    for (; next != copies.pending.end() && next->group + pending < copies.groups; ++next) {
        memcpy(next->target, &next->bytes, COPY_BYTES);
        copies.are_shown = false;
    }
    copies.pending.erase(copies.pending.begin(), next);
}

void __syncwarp()
{
    run_as_warp([](void *const(&)[LANES]) {}, NULL);
}

struct shuffle_operands {
    uint32_t given;
    int distance;
    uint32_t taken;
};

static void shuffle_warp(void *const (&operands)[LANES])
{
    for (int lane = 0; lane < LANES; lane++) {
        auto *own = (shuffle_operands *)operands[lane];
        own->taken = ((shuffle_operands *)operands[lane ^ own->distance])->given;
    }
}

uint32_t shuffle_xor(uint32_t bits, int distance)
{
    shuffle_operands operands = {bits, distance, 0};
    run_as_warp(shuffle_warp, &operands);
    return operands.taken;
}

struct load_operands {
    uint32_t *fragment;
    const void *row;
};

/* A bank conflict is no error on a device, but the kernels are laid out to have none. */
template <bool TRANSPOSED> static void load_warp(void *const (&operands)[LANES])
{
    for (int index = 0; index < 4; index++) {
        uint16_t matrix[8][8];
        const void *bank_users[BANK_ROW_BYTES / COPY_BYTES] = {};
        for (int row = 0; row < 8; row++) {
            const void *source = ((load_operands *)operands[8 * index + row])->row;
            require_shared_chunk(source);
            const void *&user = bank_users[(uintptr_t)source % BANK_ROW_BYTES / COPY_BYTES];
            require(user == NULL || user == source, "ldmatrix has a bank conflict");
            user = source;
            memcpy(matrix[row], source, COPY_BYTES);
        }
        for (int lane = 0; lane < LANES; lane++) {
            int row = lane / 4;
            int column = lane % 4 * 2;
            uint32_t low = TRANSPOSED ? matrix[column][row] : matrix[row][column];
            uint32_t high = TRANSPOSED ? matrix[column + 1][row] : matrix[row][column + 1];
            ((load_operands *)operands[lane])->fragment[index] = low | high << 16;
        }
    }
}

void load_matrices(uint32_t (&fragment)[4], const void *row)
{
    load_operands operands = {fragment, row};
    run_as_warp(load_warp<false>, &operands);
}

void load_matrices_transposed(uint32_t (&fragment)[4], const void *row)
{
    load_operands operands = {fragment, row};
    run_as_warp(load_warp<true>, &operands);
}

/* Its callers' buffers are checked already, and checking each element again is most of a test. */
__attribute__((no_sanitize("address", "undefined"))) float
add_products(float sum, const float *left, const float *right)
{
    float parts[4] = {};
    for (int first = 0; first < 16; first += 4) {
        for (int i = 0; i < 4; i++) {
            parts[i] += left[first + i] * right[first + i];
        }
    }
    return sum + ((parts[0] + parts[2]) + (parts[1] + parts[3]));
}

struct mma_operands {
    float *sums;
    const uint32_t *a;
    uint32_t b[2];
};

static float element(const uint32_t *fragment, int i)
{
    return same_bits<float>(fragment[i / 2] >> (i % 2 * 16) << 16);
}

static void multiply_warp(void *const (&operands)[LANES])
{
    float a[16][16];
    float b_transposed[8][16];
    for (int lane = 0; lane < LANES; lane++) {
        auto *own = (mma_operands *)operands[lane];
        int group = lane >> 2;
        int in_group = lane % 4;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
            a[row][in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = element(own->a, i);
        }
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            b_transposed[group][in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0)] = element(own->b, i);
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        float *sums = ((mma_operands *)operands[lane])->sums;
        for (int i = 0; i < 4; i++) {
            int row = (lane >> 2) + (i >= 2 ? 8 : 0);
            sums[i] = add_products(sums[i], a[row], b_transposed[lane % 4 * 2 + (i & 1)]);
        }
    }
}

void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_first, uint32_t b_second)
{
    mma_operands operands = {sums, a, {b_first, b_second}};
    run_as_warp(multiply_warp, &operands);
}

static uint32_t round_to_nearest_even(float value)
{
    uint32_t bits = same_bits<uint32_t>(value);
    return isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

uint32_t pack_bf16(float first, float second)
{
    return round_to_nearest_even(first) | round_to_nearest_even(second) << 16;
}

/* The kernels' sums and products are exact in a float, so this too rounds once. */
uint32_t pairs_multiply_add(uint32_t a, uint32_t b, uint32_t c)
{
    auto half = [=](int shift) {
        auto widen = [=](uint32_t pair) { return __uint_as_float(pair >> shift << 16); };
        return fmaf(widen(a), widen(b), widen(c));
    };
    return pack_bf16(half(0), half(16));
}

float widen_f16(uint16_t bits)
{
    int exponent = bits >> 10 & 0x1F;
    int fraction = bits & 0x3FF;
    float size = ldexpf((float)(fraction + (exponent > 0 ? 0x400 : 0)), std::max(exponent, 1) - 25);
    if (exponent == 0x1F) {
        size = fraction == 0 ? INFINITY : NAN;
    }
    return bits >> 15 != 0 ? -size : size;
}

float power_of_two(float exponent)
{
    float value = exp2f(exponent);
    return value < FLT_MIN ? 0.0F : value;
}

float reciprocal(float value)
{
    return 1.0F / value;
}

void prefetch_to_l2(const void *global)
{
    (void)*(const volatile char *)global;
    emulator.prefetches++;
}
