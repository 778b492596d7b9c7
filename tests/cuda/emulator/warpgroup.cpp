/* Products by a warpgroup, from the PTX ISA's sections on wgmma and its shared memory layouts. Each
 * thread computes its own sums, and only when it waits for them: an operand that is overwritten or
 * a sum that is read too soon then shows. */
#include "kernels/cuda/ptx_hopper.cuh"
#include "machine.h"

#include <array>

constexpr int DEPTH = 16;
constexpr int VALUE_BYTES = 2;
constexpr int CHUNK_BYTES = 16;
constexpr int ATOM_ROWS = 8;
constexpr int ATOM_ROW_BYTES = 128;

typedef std::array<float, DEPTH> line;

bool has_warpgroups()
{
    return emulator.capability == 9;
}

uint32_t shared_operand(const void *start)
{
    ptrdiff_t offset = (const char *)start - shared_memory();
    require(offset % (ATOM_ROWS * ATOM_ROW_BYTES) == 0, "an operand does not start with an atom");
    return (uint32_t)(offset / CHUNK_BYTES);
}

void show_copies_to_warpgroups()
{
    own_copies().are_shown = true;
}

void warpgroup_begin()
{
    require(has_warpgroups(), "only sm_90 has warpgroups");
    require(own_copies().are_shown, "a warpgroup reads copies that were not shown to it");
    __syncwarp();
}

static float value_at(uint32_t operand, int stride, int row, int column)
{
    size_t offset = (size_t)operand * CHUNK_BYTES + row / ATOM_ROWS * stride +
                    row % ATOM_ROWS * ATOM_ROW_BYTES + column * VALUE_BYTES;
    const char *address = shared_memory() + swizzled(offset);
    require(in_shared_memory(address, VALUE_BYTES), "an operand is outside shared memory");
    return same_bits<float>((uint32_t) * (const uint16_t *)address << 16);
}

static line read_line(uint32_t operand, int stride, int index, bool transposed)
{
    line values;
    for (int k = 0; k < DEPTH; k++) {
        values[k] =
            transposed ? value_at(operand, stride, k, index) : value_at(operand, stride, index, k);
    }
    return values;
}

static void add_step(float (*sums)[4], int groups, const std::array<line, 2> &rows, uint32_t b,
                     int stride, bool transposed)
{
    for (int i = 0; i < 2 * groups; i++) {
        line column =
            read_line(b, stride, i / 2 * 8 + (int)threadIdx.x % 4 * 2 + i % 2, transposed);
        for (int half = 0; half < 2; half++) {
            float &sum = sums[i / 2][2 * half + i % 2];
            sum = add_products(sum, rows[half].data(), column.data());
        }
    }
}

static void defer(std::function<void()> work)
{
    thread_products &products = own_products();
    products.pending.push_back({std::move(work), products.groups});
}

void warpgroup_from_shared(float (*sums)[4], int groups, uint32_t a, uint32_t b, int stride,
                           bool adds)
{
    int row = (int)(threadIdx.x / LANES % 4 * 16 + threadIdx.x % LANES / 4);
    defer([=] {
        if (!adds) {
            memset(sums, 0, groups * sizeof *sums);
        }
        add_step(sums, groups,
                 {read_line(a, stride, row, false), read_line(a, stride, row + 8, false)}, b,
                 stride, false);
    });
}

struct gather_operands {
    const uint32_t *a;
    std::array<line, 2> rows;
};

static void gather_rows(void *const (&operands)[LANES])
{
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < 2 * DEPTH; i++) {
            int half = i / DEPTH;
            int k = i % DEPTH;
            const uint32_t *a = ((gather_operands *)operands[lane / 4 * 4 + k % 8 / 2])->a;
            ((gather_operands *)operands[lane])->rows[half][k] =
                same_bits<float>(a[k / 8 * 2 + half] >> (k % 2 * 16) << 16);
        }
    }
}

void warpgroup_from_registers(float (*sums)[4], const uint32_t (&a)[4], uint32_t b, int stride)
{
    gather_operands operands = {a};
    run_as_warp(gather_rows, &operands);
    defer([=] { add_step(sums, 8, operands.rows, b, stride, true); });
}

void warpgroup_commit()
{
    own_products().groups++;
}

void warpgroup_wait_for_all_but(size_t pending)
{
    thread_products &products = own_products();
    auto next = products.pending.begin();
    for (; next != products.pending.end() && next->group + pending < products.groups; ++next) {
        next->work();
    }
    products.pending.erase(products.pending.begin(), next);
    __syncwarp();
}
