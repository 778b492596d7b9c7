/* Finds a model's files: in a folder, in the Hugging Face cache, or by downloading into it. */
#ifndef WEIR_HUB_HUB_H
#define WEIR_HUB_HUB_H

#include "lib/base/error.h"

#include <stdint.h>

/* Each includes those before it. */
enum hub_files {
    HUB_TOKENIZER, /* the tokenizer's files and the chat template */
    HUB_CONFIG,    /* config.json and generation_config.json; the tokenizer may be missing */
    HUB_WEIGHTS,
};

/* `model` is a folder, or a hub name with an optional @revision. Returns the folder that holds the
 * files, which the caller frees. Shows progress on stderr. */
char *hub_fetch(const char *model, enum hub_files wanted, struct error *error);

/* The same, with `sleep_until` called for each second that it waits before a retry. */
char *hub_fetch_with_sleep(const char *model, enum hub_files wanted,
                           void (*sleep_until)(int64_t time_ns), struct error *error);

#endif
