/* What a device must do to run a decoder-only transformer. server/model writes the forward pass
 * once, over these operations. `cuda` is the product; `cpu` runs anywhere and is its oracle.
 *
 * A back end owns all that it creates, until destroy. One thread uses it at a time. This header is
 * also read by nvcc, inside extern "C". */
#ifndef WEIR_KERNELS_BACKEND_H
#define WEIR_KERNELS_BACKEND_H

#include "kernels/step.h"
#include "lib/base/error.h"

#include <stddef.h>

struct backend; /* each back end starts its own state with one */
struct matrix;
struct vector;

struct model_shape {
    int32_t layers;
    int32_t hidden;
    int32_t heads;
    int32_t kv_heads;
    int32_t head_size;
    int32_t intermediate;
    int32_t vocabulary;
    float norm_epsilon;
};

struct backend_settings {
    struct model_shape shape;
    const float *rope_frequencies; /* [head_size / 2] radians per position; copied */
    float score_scale;             /* from the product of a query and a key to their score */
    size_t weights_size;           /* about, in bytes */
    int32_t max_step_tokens;
    int32_t max_step_spans;
    int32_t extra_results; /* a step has at most max_step_spans results, and so many more */
    int32_t max_context;
    int32_t threads; /* cpu */
    int32_t gpu;     /* cuda: the device's index */
    bool use_graphs; /* cuda */
    /* A KV pool of default size takes this share of the memory that is free after loading, less
     * what is reserved for the weights of replicas to come. */
    float memory_share;
    size_t memory_reserved;
};

enum number_format {
    FORMAT_BF16,
    FORMAT_F16,
    FORMAT_F32,
    FORMAT_RANDOM, /* no data: see kernels/noise.h */
    /* Quantised, for matrices only: see kernels/quantised.h. On the host a code takes a byte. */
    FORMAT_INT4,
    FORMAT_INT8,
    FORMAT_FP8,
};

/* The parts of a quantised matrix agree in their format, and in all of this but `scalings`. */
struct quantisation {
    int32_t group;            /* columns; it divides their number */
    const uint32_t *scalings; /* [rows][columns / group] */
    const int32_t *inputs;    /* [columns]: the input that each one takes; or NULL, for its own */
    bool byte_inputs; /* inputs may be rounded to 8 bits; only for int4 in the smallest groups */
};

/* Weights on the host, row after row, valid only during the call and not necessarily aligned. */
struct host_tensor {
    enum number_format format;
    const void *data;
    int32_t rows;    /* outputs; 1 for a vector */
    int32_t columns; /* inputs; a vector's length */
    uint64_t seed;   /* FORMAT_RANDOM: values lie within `spread` of `center` */
    float center;
    float spread;
    struct quantisation quantisation;
};

/* A step's values, one row for each token in span order. */
enum activation {
    ACTIVATION_HIDDEN,    /* [tokens][hidden], the residual stream */
    ACTIVATION_QKV,       /* [tokens][(heads + 2 * kv_heads) * head_size] */
    ACTIVATION_ATTENTION, /* [tokens][heads * head_size] */
    ACTIVATION_GATED,     /* [tokens][intermediate] */
    ACTIVATION_LOGITS,    /* [rows that sample or are scored][vocabulary], before any rule */
};

enum product_ending {
    PRODUCT_STORE,  /* output = product + bias */
    PRODUCT_ADD,    /* output += product */
    PRODUCT_SWIGLU, /* output = silu(gate) * up; the matrix was made from the parts gate and up */
};

struct product {
    enum activation input;
    const struct vector *norm; /* RMS-normalise the input with these weights first; or NULL */
    const struct matrix *matrix;
    const struct vector *bias; /* or NULL */
    enum product_ending ending;
    enum activation output;
};

/* Normalises each head of q and k if there are weights for that, applies RoPE (pairing element i
 * with i + head_size / 2), stores k and v in their pages, and attends: QKV to ATTENTION. */
struct attention {
    int32_t layer;
    const struct vector *query_norm;
    const struct vector *key_norm;
};

/* Calls the step operations, the same ones for every step. A back end may record the calls once and
 * replay them for later steps. */
typedef void (*forward_pass)(struct backend *backend, const void *network);

/* What suits the device, where the user says nothing. */
struct backend_defaults {
    int32_t max_running;
    int32_t max_step_tokens;
    int32_t steps_in_flight;
    float memory_share; /* for all the replicas on a device */
    float cache_share;  /* of a default KV pool, for the prefix cache; 0 for no limit */
};

struct backend_operations {
    struct backend_defaults defaults;

    struct backend *(*create)(const struct backend_settings *settings, struct error *error);
    void (*destroy)(struct backend *backend);

    /* Loading. A matrix stacks the rows of its parts, as q, k and v; a vector joins its parts. */
    struct matrix *(*matrix_create)(struct backend *backend, const struct host_tensor *parts,
                                    int32_t part_count, enum product_ending ending,
                                    struct error *error);
    struct vector *(*vector_create)(struct backend *backend, const struct host_tensor *parts,
                                    int32_t part_count, struct error *error);

    /* Ends loading: verifies the products, and makes the KV pool and all the memory that any step
     * can need. `*pages` is the size wanted, or 0 for the default, and becomes the size made. */
    bool (*prepare)(struct backend *backend, forward_pass forward, const void *network,
                    int32_t *pages, struct error *error);

    /* launch copies what it needs from `step`, and may return before the step has run. collect
     * waits for the oldest step in flight and fills in the results of its spans, in order.
     *
     * Where some rules were late, amend follows before the next launch, with the same step and
     * those rules in it. The device works on the step meanwhile. amend is NULL where launch itself
     * does the work. */
    bool (*launch)(struct backend *backend, const struct step *step, struct error *error);
    bool (*amend)(struct backend *backend, const struct step *step, struct error *error);
    bool (*collect)(struct backend *backend, struct span_result *results, struct error *error);

    /* Step operations, for the forward pass. A failure is reported by launch or collect. */
    void (*embed)(struct backend *backend, const struct matrix *table); /* tokens to HIDDEN */
    void (*multiply)(struct backend *backend, const struct product *product);
    void (*attend)(struct backend *backend, const struct attention *attention);
    /* Normalises the rows of HIDDEN that have an output, then samples, scores or embeds. */
    void (*finish)(struct backend *backend, const struct vector *norm, const struct matrix *head);

    /* For tests and comparisons, while no step is in flight: the first `count` values of an
     * activation. What is written stays until an operation overwrites it. */
    void (*read)(struct backend *backend, enum activation source, float *values, size_t count);
    void (*write)(struct backend *backend, enum activation target, const float *values,
                  size_t count);
};

struct backend {
    const struct backend_operations *operations;
    char description[128]; /* "cpu, 2 threads, AVX2" */
    /* After prepare: the rows that a step takes at little more than the cost of one. Too few only
     * forgo some gain of speculation, and too many lose time. */
    int32_t cheap_rows;
};

extern const struct backend_operations cpu_backend;

enum gpu_state {
    GPU_ABSENT,   /* this machine has no NVIDIA GPU */
    GPU_UNUSABLE, /* it has one, but the module, the driver or the card will not do */
    GPU_READY,
};

/* Loads the CUDA module. `error` says why for every state but GPU_READY. */
enum gpu_state backend_find_cuda(const struct backend_operations **operations, int32_t *gpu_count,
                                 struct error *error);

#endif
