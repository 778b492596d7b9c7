/* Brings a model's modules from their files to a back end: splits fused tensors, reorders heads for
 * RoPE, and unpacks or quantises matrices. After a failure, it does nothing and returns NULL. */
#ifndef WEIR_MODEL_LOADER_H
#define WEIR_MODEL_LOADER_H

#include "server/model/checkpoint.h"
#include "server/model/config.h"
#include "server/model/workspace.h"

enum {
    MAX_PARTS = 3
};

struct loader {
    const struct model_config *config;
    struct checkpoint *checkpoint; /* NULL for random weights */
    int32_t quantise_bits;         /* 4, 8, or 0 to keep the weights as they are */
    struct backend *backend;
    struct workspace workspace;
    int32_t layer;
    bool failed;
    struct error *error;
};

/* Modules that follow each other, and are stacked into a matrix or joined into a vector. */
struct parts {
    enum module first;
    int32_t sizes[MAX_PARTS + 1]; /* up to a 0 */
};

/* Random weights keep a row's mean square near the square of `gain`. */
const struct matrix *loader_matrix(struct loader *loader, struct parts parts, int32_t columns,
                                   enum product_ending ending, float gain);

/* `kind` is "weight" or "bias". Random values lie within `spread` of `center`. */
const struct vector *loader_vector(struct loader *loader, struct parts parts, const char *kind,
                                   float center, float spread);

/* Whether the output head is the embedding table, and so needs no loading. */
bool loader_head_is_table(struct loader *loader);

#endif
