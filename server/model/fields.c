#include "server/model/fields.h"

#include <limits.h>
#include <string.h>

enum {
    /* A transposed tensor is read in tiles, which are small enough for the first cache. */
    TILE_ROWS = 32,
    TILE_ELEMENTS = 16,
    MOST_IN_ELEMENT = 8,
};

struct reading {
    const struct fields *fields;
    int in_element;
    int32_t rows; /* of elements */
    int32_t columns;
    uint8_t *bytes;
};

static struct reading measure(const struct fields *fields)
{
    int count = (int)dtype_size(fields->layout->dtype) * CHAR_BIT / fields->bits;
    bool packs_rows = fields->layout->packs_rows;
    return (struct reading){fields, count, packs_rows ? howmany(fields->rows, count) : fields->rows,
                            packs_rows ? fields->columns : howmany(fields->columns, count)};
}

bool fields_fit(const struct fields *fields)
{
    struct reading needed = measure(fields);
    struct extent extent = stored_extent(fields->stored, fields->layout->transposed);
    return extent.rows == needed.rows && extent.columns == needed.columns;
}

static uint32_t element_at(const struct reading *job, size_t row, size_t column)
{
    const struct fields *fields = job->fields;
    size_t index =
        fields->layout->transposed ? column * job->rows + row : row * job->columns + column;
    if (fields->layout->dtype != DTYPE_I32) {
        return (uint8_t)fields->stored->data[index];
    }
    uint32_t element;
    memcpy(&element, fields->stored->data + index * sizeof element, sizeof element);
    return element;
}

static void read_band(const void *argument, int32_t band, int32_t thread UNUSED)
{
    const struct reading job = *(const struct reading *)argument;
    const struct field_layout *layout = job.fields->layout;
    int bits = job.fields->bits;
    uint32_t mask = (1U << bits) - 1;
    uint32_t ones = UINT32_MAX / mask;
    uint32_t added = job.fields->less_one ? ones : 0;
    uint32_t signs = layout->is_signed ? ones << (bits - 1) : 0;
    int shifts[MOST_IN_ELEMENT] = {0};
    for (int i = 0; i < job.in_element; i++) {
        shifts[i] = bits * (bits == 4 && layout->nibbles != NULL ? layout->nibbles[i] : i);
    }
    size_t width = (size_t)job.fields->columns;
    size_t row_step = layout->packs_rows ? job.in_element * width : width;
    size_t column_step = layout->packs_rows ? 1 : job.in_element;
    size_t field_step = layout->packs_rows ? width : 1;
    for (int32_t first = 0; first < job.columns; first += TILE_ELEMENTS) {
        for (int32_t row = band * TILE_ROWS; row < MIN((band + 1) * TILE_ROWS, job.rows); row++) {
            for (int32_t column = first; column < MIN(first + TILE_ELEMENTS, job.columns);
                 column++) {
                uint32_t element = (element_at(&job, row, column) + added) ^ signs;
                uint8_t *target = job.bytes + row * row_step + column * column_step;
                for (int i = 0; i < job.in_element; i++) {
                    target[i * field_step] = (uint8_t)(element >> shifts[i] & mask);
                }
            }
        }
    }
}

uint8_t *fields_read(const struct fields *fields, struct workspace *workspace)
{
    struct reading job = measure(fields);
    job.bytes = workspace_take(workspace, (size_t)job.rows * job.columns, job.in_element);
    pool_run(workspace->pool, read_band, &job, howmany(job.rows, TILE_ROWS));
    return job.bytes;
}
