#include "bench/workload/image.h"

#include "lib/base/base64.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

/* Grain of 32 levels over flat patches makes about the bytes for each pixel that a photograph has.
 */
#define GRAIN_MASK UINT64_C(0x1F1F1F1F1F1F1F1F)

enum {
    DEFAULT_SIDE = 512,
    MIN_SIDE = 16, /* smaller ones may come out alike */
    MAX_SIDE = 8192,
    MAX_IMAGES = 256,
    CHANNELS = 3,
    PATCH_SIDE = 32,
    GRAIN_PLACES = 1024,
    MAX_PATCH_LEVEL = 224, /* leaves room for the grain */
    QUALITY = 75,          /* libjpeg's own default */
};

bool image_settings_parse(const char *text, struct image_settings *settings, struct error *error)
{
    int64_t values[] = {0, DEFAULT_SIDE, DEFAULT_SIDE};
    char *count = text_copy(text);
    char *width = strchr(count, ':');
    char *height = width != NULL ? strpbrk(width, "xX") : NULL;
    bool parsed = width == NULL || height != NULL || error_set(error, "it has no height");
    if (height != NULL) {
        *width++ = *height++ = '\0';
        parsed = units_parse_integer(width, MIN_SIDE, MAX_SIDE, &values[1], error) &&
                 units_parse_integer(height, MIN_SIDE, MAX_SIDE, &values[2], error);
    }
    parsed = parsed && units_parse_integer(count, 0, MAX_IMAGES, &values[0], error);
    free(count);
    *settings = (struct image_settings){(int32_t)values[0], (int32_t)values[1], (int32_t)values[2]};
    return parsed || error_wrap(error, "write a count like 2, or with a size like 2:1024x768");
}

/* Each patch is near the one before it in colour. */
static void paint_patches(uint8_t *row, size_t width, struct random *random)
{
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        int64_t level = random_between(random, 0, MAX_PATCH_LEVEL);
        for (size_t x = 0; x < width; x++) {
            if (x % PATCH_SIDE == 0) {
                level += random_between(random, -PATCH_SIDE, PATCH_SIDE);
                level = MIN(MAX(level, 0), MAX_PATCH_LEVEL);
            }
            row[x * CHANNELS + channel] = (uint8_t)level;
        }
    }
}

static void paint(struct jpeg_compress_struct *jpeg, struct random *random)
{
    size_t words = howmany((size_t)jpeg->image_width * CHANNELS, sizeof(uint64_t));
    uint64_t *patches = MEMORY_NEW(uint64_t, words);
    uint64_t *row = MEMORY_NEW(uint64_t, words);
    /* Each row takes its grain from another place in this. */
    uint64_t *grain = MEMORY_NEW(uint64_t, words + GRAIN_PLACES);
    for (size_t i = 0; i < words + GRAIN_PLACES; i++) {
        grain[i] = random_next(random) & GRAIN_MASK;
    }
    while (jpeg->next_scanline < jpeg->image_height) {
        if (jpeg->next_scanline % PATCH_SIDE == 0) {
            paint_patches((uint8_t *)patches, jpeg->image_width, random);
        }
        const uint64_t *own_grain = grain + random_next(random) % GRAIN_PLACES;
        for (size_t i = 0; i < words; i++) {
            row[i] = patches[i] + own_grain[i];
        }
        jpeg_write_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)row}, 1);
    }
    free(grain);
    free(row);
    free(patches);
}

/* libjpeg ends the process when it fails, which with these sizes is only for lack of memory. */
char *image_create_url(const struct image_settings *settings, uint64_t seed)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL;
    unsigned long length = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &length);
    jpeg.image_width = (JDIMENSION)settings->width;
    jpeg.image_height = (JDIMENSION)settings->height;
    jpeg.input_components = CHANNELS;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, QUALITY, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
    paint(&jpeg, &(struct random){seed});
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    struct buffer url = {0};
    buffer_append_text(&url, "data:image/jpeg;base64,");
    base64_encode(&url, bytes, length);
    free(bytes);
    return buffer_take(&url);
}
