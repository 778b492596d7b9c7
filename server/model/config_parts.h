/* What the files that read config.json share. A key that is NULL counts as absent. */
#ifndef WEIR_MODEL_CONFIG_PARTS_H
#define WEIR_MODEL_CONFIG_PARTS_H

#include "server/model/config.h"

enum {
    CONFIG_REQUIRED = 0, /* as a fallback */
    CONFIG_MAX_CONTEXT = 1 << 24,
};

/* As Python's `not`. */
bool config_is_unset(const cJSON *item);

/* An item that is absent passes. */
bool config_require_text(const cJSON *item, const char *key, const char *wanted,
                         struct error *error);

bool config_read_positive(const cJSON *json, const char *key, double fallback, double *value,
                          struct error *error);

/* Needs the family, the shape and the context, which YaRN may lengthen. */
bool config_read_rope(const cJSON *json, struct model_config *config, struct error *error);

bool config_read_packing(const cJSON *json, struct packing_config *packing, struct error *error);

#endif
