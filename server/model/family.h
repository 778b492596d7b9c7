/* What sets one family of models apart from the others, which all share one forward pass. */
#ifndef WEIR_MODEL_FAMILY_H
#define WEIR_MODEL_FAMILY_H

#include "lib/base/error.h"

#include <stdint.h>

enum module {
    MODULE_TABLE,
    MODULE_FINAL_NORM,
    MODULE_HEAD,
    /* Each layer has these. */
    MODULE_ATTENTION_NORM,
    MODULE_QUERY,
    MODULE_KEY,
    MODULE_VALUE,
    MODULE_QUERY_NORM,
    MODULE_KEY_NORM,
    MODULE_OUTPUT,
    MODULE_FEED_FORWARD_NORM,
    MODULE_GATE,
    MODULE_UP,
    MODULE_DOWN,
    MODULE_COUNT,
};

/* A tensor is called MODULE.weight or MODULE.bias, and in a layer LAYERS.N.MODULE.weight.
 * Neighbours in the list that have one name are one tensor, which stacks their rows. */
struct module_names {
    const char *layers;
    const char *modules[MODULE_COUNT];
};

/* How config.json spells each setting; NULL where it has no such key. */
struct config_keys {
    const char *layers;
    const char *intermediate;
    const char *vocabulary;
    const char *kv_heads;
    const char *head_size;
    const char *norm_epsilon;
    const char *context;
    const char *rope_base;
    const char *rope_base_factor;
    const char *rotated_share;
};

/* A key that the model's own code reads as true or false, of which Weir implements one case. */
struct fixed_switch {
    const char *key;
    bool absent; /* what it then means */
    bool needed;
    const char *otherwise; /* what the other case asks for */
};

enum {
    MAX_FIXED_SWITCHES = 7
};

struct model_family {
    const char *model_type;
    const char *architectures[2];
    const struct module_names *names;
    const struct config_keys *keys;
    struct fixed_switch switches[MAX_FIXED_SWITCHES];
    const char *qkv_bias_key; /* overrides qkv_biases */
    bool qkv_biases;
    bool head_norms;
    bool doubled_intermediate; /* the size in config.json counts gate and up */
    bool has_window_switch;    /* sliding_window means nothing without use_sliding_window */
    /* RoPE turns neighbours, and by default only in the first half of a head. Otherwise it pairs
     * each value with the one half a head further. */
    bool rotates_neighbours;

    /* For keys that are absent. */
    int32_t default_head_size; /* 0 for hidden / heads */
    int32_t default_kv_heads;  /* 0 for as many as heads */
    int32_t default_context;
    int32_t default_window; /* 0 for none */
    double default_norm_epsilon;
};

extern const struct module_names llama_names;

/* `model_type` may be NULL. */
const struct model_family *model_family_find(const char *model_type, struct error *error);

#endif
