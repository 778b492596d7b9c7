/* Attention with SIMD. A head's part of a page is its keys, [head_size][slot], and then its values,
 * [slot][head_size], in fp16. So scores and weighted values are both tiles, as in a product. */
#ifndef WEIR_CPU_SIMD_ATTENTION_H
#define WEIR_CPU_SIMD_ATTENTION_H

#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/simd/tile.h"

enum {
    F16_SIZE = sizeof(uint16_t),
    PAGES_IN_TILE = PANEL_WIDTH / KV_PAGE_TOKENS,
};

/* An infinite value would spoil the rows that give it no weight. */
SIMD_INLINE floats within_f16(floats values)
{
    const floats largest = splat(65504);
    return smaller(largest, larger(-largest, values));
}

SIMD void store(const float *key, const float *value, int32_t head_size, int32_t slot, void *page)
{
    uint16_t *keys = page;
    uint16_t *values = keys + (KV_PAGE_TOKENS + slot) * head_size;
    for (int32_t i = 0; i < head_size; i += LANES) {
        uint16_t halves[LANES];
        store_f16(halves, within_f16(load(key + i)));
        for (int lane = 0; lane < LANES; lane++) {
            keys[(i + lane) * KV_PAGE_TOKENS + slot] = halves[lane];
        }
        store_f16(values + i, within_f16(load(value + i)));
    }
}

/* Where a row's score for a key lies. A page's scores are one chunk of input for the values. */
static inline int32_t score_index(int32_t row, int32_t key)
{
    return key / CHUNK * CHUNK_STRIDE + row * CHUNK + key % CHUNK;
}

/* Scores whole tiles of keys, also the stale slots after the last key. */
SIMD_INLINE void score_keys(const struct attention_block *block, int rows, const float *queries,
                            float *scores)
{
    for (int32_t key = 0; key < block->visible[rows - 1]; key += PANEL_WIDTH) {
        const void *const *pages = block->pages + key / KV_PAGE_TOKENS;
        int32_t ahead = MIN(key / KV_PAGE_TOKENS + PAGES_AHEAD, BLOCK_PAGES - PAGES_IN_TILE);
        struct weight_stream keys = {
            .left = pages[0],
            .right = (const char *)pages[PAGES_IN_TILE - 1] + LANES % KV_PAGE_TOKENS * F16_SIZE,
            .stride = KV_PAGE_TOKENS * F16_SIZE,
            /* At this pace, the values of those pages come with their keys. */
            .ahead = {(uintptr_t)block->pages[ahead],
                      (uintptr_t)block->pages[ahead + PAGES_IN_TILE - 1]},
            .ahead_stride = 2 * KV_PAGE_TOKENS * F16_SIZE,
        };
        struct tile tile;
        tile_clear(&tile, rows);
        for (int32_t i = 0; i < block->head_size / CHUNK; i++) {
            tile_add_chunk(&tile, rows, FORMAT_F16, &keys, queries + i * CHUNK_STRIDE, CHUNK);
        }
        tile_save(&tile, rows, scores + score_index(0, key), scores + score_index(0, key + LANES),
                  CHUNK);
    }
}

/* Turns a row's scores into weights, which are 0 from its last key up to `count`. */
SIMD void weigh_keys(int32_t row, int32_t visible, int32_t count, float *scores,
                     struct attention_sums *sums)
{
    for (int32_t key = visible; key < roundup(count, LANES); key++) {
        scores[score_index(row, key)] = -INFINITY;
    }
    floats peaks = splat(-INFINITY);
    for (int32_t key = 0; key < count; key += LANES) {
        peaks = larger(load(scores + score_index(row, key)), peaks);
    }
    float peak = largest_lane(peaks);
    floats total = {0};
    for (int32_t key = 0; key < count; key += LANES) {
        float *place = scores + score_index(row, key);
        floats weights = exponential(load(place) - peak);
        save(place, weights);
        total += weights;
    }
    sums->peak[row] = peak;
    sums->weight[row] = sum_of_lanes(total);
}

/* The values are in the cache by now, so this fetches the next pages, a piece at each turn. */
SIMD_INLINE void sum_values(const struct attention_block *block, int rows, const float *weights,
                            float *output)
{
    int32_t count = block->visible[rows - 1];
    size_t head_size = (size_t)block->head_size;
    size_t page_size = 2 * KV_PAGE_TOKENS * head_size * F16_SIZE;
    size_t piece_size = KV_PAGE_TOKENS * CACHE_LINE;
    size_t turn = 0;
    for (size_t first = 0; first < head_size; first += PANEL_WIDTH) {
        size_t offset = (KV_PAGE_TOKENS * head_size + first) * F16_SIZE;
        struct tile tile;
        tile_clear(&tile, rows);
        for (int32_t key = 0; key < count; key += KV_PAGE_TOKENS) {
            const char *start = (const char *)block->pages[key / KV_PAGE_TOKENS] + offset;
            uintptr_t ahead = (uintptr_t)block->next_pages[turn % PAGES_AHEAD] +
                              MIN(turn / PAGES_AHEAD * piece_size, page_size - piece_size);
            turn++;
            struct weight_stream values = {
                .left = start,
                .right = start + LANES * F16_SIZE,
                .stride = head_size * F16_SIZE,
                .ahead = {ahead, ahead},
                .ahead_stride = CACHE_LINE,
            };
            tile_add_chunk(&tile, rows, FORMAT_F16, &values, weights + score_index(0, key),
                           MIN(KV_PAGE_TOKENS, count - key));
        }
        tile_save(&tile, rows, output + first, output + first + LANES, head_size);
    }
}

#define DEFINE_ATTEND(rows)                                                                 \
    SIMD void attend_with_##rows(const struct attention_block *block, const float *queries, \
                                 struct attention_sums *sums)                               \
    {                                                                                       \
        _Alignas(floats) float scores[TILE_ROWS * BLOCK_KEYS];                              \
        score_keys(block, rows, queries, scores);                                           \
        for (int32_t row = 0; row < rows; row++) {                                          \
            weigh_keys(row, block->visible[row], block->visible[rows - 1], scores, sums);   \
        }                                                                                   \
        sum_values(block, rows, scores, sums->values);                                      \
    }
FOR_EACH_ROW_COUNT(DEFINE_ATTEND)

#define LIST_ATTEND(rows) [rows] = attend_with_##rows,
static void (*const attend_with[])(const struct attention_block *, const float *,
                                   struct attention_sums *) = {FOR_EACH_ROW_COUNT(LIST_ATTEND)};

SIMD void attend(const struct attention_block *block, struct attention_sums *sums)
{
    _Alignas(floats) float queries[TILE_ROWS * MAX_HEAD_SIZE];
    for (int32_t row = 0; row < block->rows; row++) {
        fill_chunks(block->queries[row], block->head_size, FORMAT_F16, row, queries);
    }
    attend_with[block->rows](block, queries, sums);
}

#endif
