/* What the environment says about the hub, read as huggingface_hub reads it. */
#ifndef WEIR_HUB_SETTINGS_H
#define WEIR_HUB_SETTINGS_H

#include "lib/base/error.h"

#include <stdint.h>

struct hub_settings {
    char *cache_root;
    char *token; /* NULL when there is none */
    const char *endpoint;
    bool offline;
    long answer_timeout_s;
    long stall_timeout_s;
    void (*sleep_until)(int64_t time_ns); /* between retries; the caller sets it */
};

/* Free the settings after a failure too. */
bool hub_settings_read(struct hub_settings *settings, struct error *error);
void hub_settings_free(struct hub_settings *settings);

#endif
