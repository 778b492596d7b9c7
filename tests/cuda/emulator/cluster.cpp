/* Barriers in shared memory, and the copy engine. A box lands at once, which is the worst for a
 * stage that is still being read. */
#include "kernels/cuda/ptx_hopper.cuh"
#include "machine.h"

constexpr int VALUE_BYTES = 2;
constexpr int BOX_ROW_BYTES = 128;
constexpr int BOX_COLUMNS = BOX_ROW_BYTES / VALUE_BYTES;

struct barrier_state {
    uint8_t parity;
    uint8_t arrivals;
    int16_t missing_arrivals;
    int32_t missing_bytes;
};

static_assert(sizeof(barrier_state) == sizeof(uint64_t));

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, int, cuuint32_t rank, void *values,
                                const cuuint64_t *sizes, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *, int, int, int, int)
{
    *map = {(const char *)values, sizes[0], sizes[1], strides[0], box[1]};
    bool is_valid = rank == 2 && ((uintptr_t)values | strides[0]) % 16 == 0 &&
                    box[0] == BOX_COLUMNS && box[1] <= 256;
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void barrier_start(uint64_t *barrier, int arrivals)
{
    *(barrier_state *)barrier = {0, (uint8_t)arrivals, (int16_t)arrivals, 0};
}

static void count(void *barrier, int arrivals, int bytes)
{
    barrier_state &state = *(barrier_state *)barrier;
    require(state.parity <= 1, "a barrier was not started");
    require(state.missing_arrivals >= arrivals, "a barrier had too many arrivals");
    state.missing_arrivals = (int16_t)(state.missing_arrivals - arrivals);
    state.missing_bytes -= bytes;
    if (state.missing_arrivals == 0 && state.missing_bytes == 0) {
        state = {(uint8_t)(state.parity ^ 1), state.arrivals, state.arrivals, 0};
    }
}

void barrier_arrive_expecting(uint64_t *barrier, int bytes)
{
    count(barrier, 1, -bytes);
}

void barrier_arrive_in(uint64_t *barrier, int rank)
{
    count(in_cluster_block(barrier, rank), 1, 0);
}

void barrier_wait(uint64_t *barrier, int parity)
{
    wait_until([=] { return ((const barrier_state *)barrier)->parity != parity; });
}

static void land_box(void *target, const CUtensorMap &map, int column, int row, void *barrier)
{
    for (size_t i = 0; i < map.box_rows * BOX_COLUMNS; i++) {
        size_t source_row = row + i / BOX_COLUMNS;
        size_t source_column = column + i % BOX_COLUMNS;
        bool exists = source_row < map.rows && source_column < map.columns;
        *(uint16_t *)((char *)target + swizzled(i * VALUE_BYTES)) =
            exists ? ((const uint16_t *)(map.values + source_row * map.row_bytes))[source_column]
                   : 0;
    }
    count(barrier, 0, (int)map.box_rows * BOX_ROW_BYTES);
}

void copy_box(void *shared, const CUtensorMap *map, int column, int row, uint64_t *barrier)
{
    shared_operand(shared); /* requires the start of an atom */
    land_box(shared, *map, column, row, barrier);
}

void copy_box_to_both(void *shared, const CUtensorMap *map, int column, int row, uint64_t *barrier)
{
    shared_operand(shared);
    for (int rank = 0; rank < 2; rank++) {
        land_box(in_cluster_block(shared, rank), *map, column, row,
                 in_cluster_block(barrier, rank));
    }
}
