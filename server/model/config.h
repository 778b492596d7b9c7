/* A model's config.json: its family and dimensions. Whatever would change the arithmetic and is not
 * implemented is refused by name. */
#ifndef WEIR_MODEL_CONFIG_H
#define WEIR_MODEL_CONFIG_H

#include "kernels/backend.h"
#include "lib/base/json.h"
#include "server/model/family.h"

enum {
    CONFIG_MAX_HEAD_SIZE = 256
};

/* Who wrote the quantised weights, if there are any. */
enum packer {
    PACKER_NONE,
    PACKER_AWQ,
    PACKER_GPTQ,
    PACKER_COMPRESSED_TENSORS,
    PACKER_FP8,
    PACKER_CHATGLM,
};

/* What the tensors of a quantised checkpoint do not show by themselves. */
struct packing_config {
    enum packer packer;
    int32_t bits;        /* of most codes */
    bool zeros_less_one; /* as stored */
    bool needs_zeros;
    bool symmetric; /* by its own word, though it stores zeros */
    /* Rows and columns that share a scale, or 0. The last block of a matrix may be smaller. */
    int32_t block_rows;
    int32_t block_columns;
};

struct model_config {
    const struct model_family *family;
    struct model_shape shape;
    int32_t max_context;
    bool tied_head; /* the output head is the embedding table */
    bool qkv_biases;
    int32_t rotated_pairs;                            /* of a head */
    float rope_frequencies[CONFIG_MAX_HEAD_SIZE / 2]; /* 0 after the rotated pairs */
    float score_scale;
    struct packing_config packing;
};

bool model_config_parse(const cJSON *json, struct model_config *config, struct error *error);

/* An error names the file. */
bool model_config_load(const char *folder, struct model_config *config, struct error *error);

#endif
