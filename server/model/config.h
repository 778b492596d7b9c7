/* A model's config.json: its family and dimensions. Whatever would change the arithmetic and is not
 * implemented is refused by name. */
#ifndef WEIR_MODEL_CONFIG_H
#define WEIR_MODEL_CONFIG_H

#include "kernels/backend.h"
#include "lib/base/json.h"

enum {
    CONFIG_MAX_HEAD_SIZE = 256
};

/* What sets a family apart, and its config.json does not say. */
struct model_family {
    const char *model_type;
    const char *architecture;
    bool qkv_biases;
    bool head_norms;
    bool has_window_switch;    /* sliding_window means nothing without use_sliding_window */
    int32_t default_head_size; /* 0 for hidden / heads */
    int32_t default_context;
};

struct model_config {
    const struct model_family *family;
    struct model_shape shape;
    int32_t max_context;
    bool tied_head; /* the output head is the embedding table */
    float rope_frequencies[CONFIG_MAX_HEAD_SIZE / 2];
};

bool model_config_parse(const cJSON *json, struct model_config *config, struct error *error);

/* An error names the file. */
bool model_config_load(const char *folder, struct model_config *config, struct error *error);

#endif
