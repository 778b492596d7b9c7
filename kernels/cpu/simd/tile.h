/* The inner loop of products and of attention. A tile is up to TILE_ROWS rows by two registers of
 * outputs. Each output has a lane to itself and adds its terms one after another, so its bits
 * cannot depend on the rows beside it.
 *
 * Inputs lie in chunks, [chunk][TILE_ROWS][CHUNK], which puts every row at a constant offset. */
#ifndef WEIR_CPU_SIMD_TILE_H
#define WEIR_CPU_SIMD_TILE_H

enum {
    PANEL_WIDTH = 2 * LANES,
    CHUNK = KV_PAGE_TOKENS,
    CHUNK_STRIDE = TILE_ROWS * CHUNK,
    CACHE_LINE = 64,
};

/* Rows and formats are constants wherever this is inlined, and the sums stay in registers. */
#define FOR_EACH_ROW(row, rows) _Pragma("GCC unroll 12") for (int row = 0; row < (rows); row++)

struct tile {
    floats left[TILE_ROWS];
    floats right[TILE_ROWS];
};

/* Where the two registers of weights come from, and two addresses to fetch early meanwhile. Those
 * may lie outside any object, so they are numbers. */
struct weight_stream {
    const char *left;
    const char *right;
    size_t stride;
    uintptr_t ahead[2];
    size_t ahead_stride;
};

SIMD_INLINE void tile_clear(struct tile *tile, int rows)
{
    FOR_EACH_ROW(row, rows)
    {
        tile->left[row] = tile->right[row] = (floats){0};
    }
}

SIMD_INLINE void tile_save(const struct tile *tile, int rows, float *left, float *right,
                           size_t stride)
{
    FOR_EACH_ROW(row, rows)
    {
        save(left + row * stride, tile->left[row]);
        save(right + row * stride, tile->right[row]);
    }
}

SIMD_INLINE void add_term(struct tile *tile, int rows, floats left, floats right,
                          const float *inputs)
{
    FOR_EACH_ROW(row, rows)
    {
        floats input = splat(inputs[row * CHUNK]);
        tile->left[row] = multiply_add(left, input, tile->left[row]);
        tile->right[row] = multiply_add(right, input, tile->right[row]);
    }
}

/* A lane of bf16 weights holds two columns. Returns how many words of input that took. */
SIMD_INLINE int add_bf16_terms(struct tile *tile, int rows, floats left, floats right,
                               const float *inputs)
{
#if SIMD_HAS_BF16_PRODUCT
    FOR_EACH_ROW(row, rows)
    {
        floats pair = splat(inputs[row * CHUNK]);
        tile->left[row] = multiply_add_bf16_pairs(left, pair, tile->left[row]);
        tile->right[row] = multiply_add_bf16_pairs(right, pair, tile->right[row]);
    }
    return 1;
#else
    const uint32_t high_half = 0xFFFF0000;
    add_term(tile, rows, (floats)((words)left << 16), (floats)((words)right << 16), inputs);
    add_term(tile, rows, (floats)((words)left & high_half), (floats)((words)right & high_half),
             inputs + 1);
    return 2;
#endif
}

SIMD_INLINE void fetch_early(uintptr_t address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): only a hint, which is never dereferenced */
    __builtin_prefetch((const void *)address, 0, 2);
}

SIMD_INLINE void stream_advance(struct weight_stream *weights)
{
    fetch_early(weights->ahead[0]);
    fetch_early(weights->ahead[1]);
    weights->left += weights->stride;
    weights->right += weights->stride;
    weights->ahead[0] += weights->ahead_stride;
    weights->ahead[1] += weights->ahead_stride;
}

/* Adds the first `count` words of a chunk of inputs, times the next weights of the stream. */
SIMD_INLINE void tile_add_chunk(struct tile *tile, int rows, enum number_format format,
                                struct weight_stream *weights, const float *chunk, int count)
{
    for (const float *inputs = chunk; inputs < chunk + count;) {
        if (format == FORMAT_BF16) {
            inputs += add_bf16_terms(tile, rows, load(weights->left), load(weights->right), inputs);
        } else if (format == FORMAT_F16) {
            add_term(tile, rows, load_f16(weights->left), load_f16(weights->right), inputs++);
        } else {
            add_term(tile, rows, load(weights->left), load(weights->right), inputs++);
        }
        stream_advance(weights);
    }
}

SIMD void fill_chunks(const float *values, int32_t columns, enum number_format format, int32_t row,
                      float *tile)
{
    float *target = tile + row * CHUNK;
#if SIMD_HAS_BF16_PRODUCT
    if (format == FORMAT_BF16) {
        for (int32_t i = 0; i < columns; i += 2 * LANES, target += CHUNK_STRIDE) {
            save(target, round_to_bf16_pairs(load(values + i), load(values + i + LANES)));
        }
        return;
    }
#else
    (void)format;
#endif
    for (int32_t i = 0; i < columns; i += CHUNK, target += CHUNK_STRIDE) {
        memcpy(target, values + i, CHUNK * sizeof *values);
    }
}

#endif
