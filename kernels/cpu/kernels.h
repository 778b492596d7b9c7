/* The arithmetic of the CPU back end, once for each instruction set. A kernel is a pure function of
 * its arguments, and sums each output in one order whatever else is in the batch. */
#ifndef WEIR_CPU_KERNELS_H
#define WEIR_CPU_KERNELS_H

#include "kernels/quantised.h"

enum {
    MAX_PANEL_WIDTH = 32, /* rows of activations are padded to a multiple of this */
    MAX_TILE_ROWS = 12,
    MAX_HEAD_SIZE = 256,
    BLOCK_KEYS = 256, /* attention takes keys in blocks, counted from position 0 */
    BLOCK_PAGES = BLOCK_KEYS / KV_PAGE_TOKENS,
    PAGES_AHEAD = 4, /* are fetched before attention needs them */
    WORD_BITS = 32,
};

/* How the weights of a matrix lie in its panels (see matrix.h), and what its inputs must be. */
struct weight_layout {
    enum number_format format;
    int32_t columns;
    size_t panel_size;
    int32_t group;      /* if quantised: the columns that share a scaling */
    int32_t input_bits; /* if quantised: 8 or 16 for integers, 32 for floats */
};

/* A word of a quantised panel holds the codes of some consecutive columns of a row. They are placed
 * so that one shift and one mask leave those that meet a word of input, each under its input. */
static inline int code_shift(int code_bits, int input_bits, int column_in_word)
{
    int inputs_in_word = WORD_BITS / input_bits;
    return column_in_word % inputs_in_word * input_bits +
           column_in_word / inputs_in_word * code_bits;
}

/* The words of a row for each group: its codes, and then its scaling. */
static inline int32_t group_words(const struct weight_layout *layout)
{
    return layout->group * format_code_bits(layout->format) / WORD_BITS + 1;
}

/* The weights of one group of a row. `words` is its first, and the others follow `stride` apart. */
void group_widen(const struct weight_layout *layout, const uint32_t *words, size_t stride,
                 float *values);

/* One panel of a matrix (see matrix.h) times all the rows of a step. */
struct panel_product {
    const void *weights;
    const struct weight_layout *layout;
    const float *tiles; /* [tiles][tile_rows * columns], from fill_tile */
    int32_t rows;
    const float *bias; /* of the panel's first output, or NULL */
    enum product_ending ending;
    float *output; /* the panel's first output in the first row */
    size_t output_stride;
};

/* Some query rows that share a KV head, against one block of its keys. */
struct attention_block {
    int32_t rows;
    const float *queries[MAX_TILE_ROWS]; /* rotated and scaled */
    int32_t visible[MAX_TILE_ROWS];      /* keys of the block that a row sees; never falling */
    int32_t head_size;
    const void *pages[BLOCK_PAGES];      /* this head's part of each; the last one fills the list */
    const void *next_pages[PAGES_AHEAD]; /* what the thread is likely to read after this block */
};

/* A softmax over some keys, not yet divided by its sum. Undefined for a row that saw no key. */
struct attention_sums {
    float peak[MAX_TILE_ROWS]; /* the largest score; weights are exp(score - peak) */
    float weight[MAX_TILE_ROWS];
    float values[MAX_TILE_ROWS * MAX_HEAD_SIZE]; /* [rows][head_size] */
};

struct cpu_kernels {
    const char *name;
    bool (*runs_here)(void);
    int32_t size_multiple; /* of the hidden, intermediate and head sizes that it can take */
    int32_t panel_width;
    int32_t bf16_run; /* how many consecutive columns of a bf16 row lie together in a panel */
    int32_t tile_rows;
    size_t kv_value_size;
    /* How many of such weights one instruction multiplies. */
    int32_t (*weights_at_once)(const struct weight_layout *layout);

    /* A row of a FORMAT_RANDOM matrix, in bf16. Every set of kernels gives the same. */
    void (*random_row)(const struct host_tensor *tensor, int32_t row, uint16_t *values);

    float (*sum_of_squares)(const float *values, int32_t count);
    /* output = input * scale * weights, in place too. Without `weights`, they count as 1. */
    void (*scale)(const float *input, float scale, const float *weights, int32_t count,
                  float *output);
    /* output = output * keep + input * take */
    void (*blend)(float *output, float keep, const float *input, float take, int32_t count);

    /* Puts `values` in row `row` of a tile, as `multiply` wants them for such weights. */
    void (*fill_tile)(const float *values, const struct weight_layout *layout, int32_t row,
                      float *tile);
    void (*multiply)(const struct panel_product *product);

    /* RoPE, in place. `turns` holds head_size / 2 cosines, then as many sines. */
    void (*rotate)(float *head, const float *turns, int32_t head_size);
    /* `page` is one head's part of a page, which only `store` and `attend` can read. */
    void (*store)(const float *key, const float *value, int32_t head_size, int32_t slot,
                  void *page);
    void (*attend)(const struct attention_block *block, struct attention_sums *sums);

    /* For sampling; `count` is a multiple of MAX_PANEL_WIDTH. `maximum` passes over NaN. */
    float (*maximum)(const float *values, int32_t count);
    /* weights = exp((logits - peak) * scale). Returns their sum. */
    float (*exponentials)(const float *logits, int32_t count, float peak, float scale,
                          float *weights);
    /* The sum of the weights whose logit is above `floor`. */
    float (*weight_above)(const float *logits, const float *weights, int32_t count, float floor);
};

/* Plain C in fp32 throughout: it runs anywhere, and is the oracle of the others. */
extern const struct cpu_kernels portable_kernels;
extern const struct cpu_kernels avx2_kernels;
extern const struct cpu_kernels avx512_kernels;

/* The fastest that this processor and shape allow, or those that WEIR_CPU_KERNELS names. */
const struct cpu_kernels *cpu_kernels_choose(const struct model_shape *shape, struct error *error);

#endif
