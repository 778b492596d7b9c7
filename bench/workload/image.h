/* Made-up pictures. No two seeds give the same one, so that no cache of a server has seen it. */
#ifndef WEIR_WORKLOAD_IMAGE_H
#define WEIR_WORKLOAD_IMAGE_H

#include "lib/base/error.h"

#include <stdint.h>

struct image_settings {
    int32_t count; /* in each prompt */
    int32_t width;
    int32_t height;
};

/* "2" or "2:1024x768". */
bool image_settings_parse(const char *text, struct image_settings *settings, struct error *error);

/* A JPEG, as a data: URL. The caller frees it. */
char *image_create_url(const struct image_settings *settings, uint64_t seed);

#endif
