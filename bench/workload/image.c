/* Encoding a picture costs more than reading a whole answer. So libjpeg encodes one, with a restart
 * marker after each tile, which makes the tiles independent; and every picture is a new mosaic of
 * those. */
#include "bench/workload/image.h"

#include "lib/base/base64.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <endian.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

enum {
    DEFAULT_SIDE = 512,
    TILE_SIDE = 16,           /* of what JPEG encodes as one unit, with its default sampling */
    MIN_SIDE = 2 * TILE_SIDE, /* smaller ones may come out alike */
    STOCK_SIDE = 512,
    STOCK_TILES = (STOCK_SIDE / TILE_SIDE) * (STOCK_SIDE / TILE_SIDE),
    MAX_SIDE = 8192,
    MAX_IMAGES = 256,
    CHANNELS = 3,
    GRAIN = 32,   /* levels, which over a flat colour make about the bytes that a photograph has */
    QUALITY = 75, /* libjpeg's own default */
};

/* Of the file format. A segment starts with its marker and its length, of two bytes each. */
enum {
    MARKER = 0xFF,
    MARKER_BYTES = 2,
    START_OF_FRAME = 0xC0,
    START_OF_SCAN = 0xDA,
    RESTART_MARKERS = 8,
    FRAME_SIZE_OFFSET = 5,
};

/* Made once, and then only read. */
static struct {
    unsigned char *bytes;
    size_t size_at;                  /* the height and the width */
    size_t tile_at[STOCK_TILES + 1]; /* a marker ends each */
} stock;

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

/* Each tile has a colour of its own. */
static void paint(struct jpeg_compress_struct *jpeg, struct random *random)
{
    uint8_t colours[STOCK_SIDE / TILE_SIDE][CHANNELS];
    uint8_t row[STOCK_SIDE][CHANNELS];
    for (int y = 0; y < STOCK_SIDE; y++) {
        for (size_t tile = 0; y % TILE_SIDE == 0 && tile < COUNT_OF(colours); tile++) {
            for (int channel = 0; channel < CHANNELS; channel++) {
                colours[tile][channel] = (uint8_t)random_between(random, 0, UINT8_MAX - GRAIN);
            }
        }
        for (int x = 0; x < STOCK_SIDE; x++) {
            uint64_t bits = random_next(random);
            for (int channel = 0; channel < CHANNELS; channel++, bits /= GRAIN) {
                row[x][channel] = (uint8_t)(colours[x / TILE_SIDE][channel] + bits % GRAIN);
            }
        }
        jpeg_write_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)row}, 1);
    }
}

/* libjpeg ends the process when it fails, which with these sizes is only for lack of memory. */
static void encode_stock(void)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned long length = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &stock.bytes, &length);
    jpeg.image_width = STOCK_SIDE;
    jpeg.image_height = STOCK_SIDE;
    jpeg.input_components = CHANNELS;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, QUALITY, TRUE);
    jpeg.restart_interval = 1;
    jpeg_start_compress(&jpeg, TRUE);
    paint(&jpeg, &(struct random){0});
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
}

static void make_stock(void)
{
    encode_stock();
    const unsigned char *bytes = stock.bytes;
    size_t at = MARKER_BYTES;
    for (int kind = 0; kind != START_OF_SCAN;
         at += MARKER_BYTES + (size_t)(bytes[at + 2] << 8 | bytes[at + 3])) {
        kind = bytes[at + 1];
        stock.size_at = kind == START_OF_FRAME ? at + FRAME_SIZE_OFFSET : stock.size_at;
    }
    stock.tile_at[0] = at;
    for (size_t tile = 1; tile <= STOCK_TILES; at++) {
        /* A zero after it makes it a byte of the data. */
        if (bytes[at] == MARKER && bytes[at + 1] != 0) {
            stock.tile_at[tile++] = at + MARKER_BYTES;
        }
    }
}

char *image_create_url(const struct image_settings *settings, uint64_t seed)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_stock);
    struct buffer jpeg = {0};
    buffer_append(&jpeg, stock.bytes, stock.tile_at[0]);
    uint16_t size[] = {htobe16((uint16_t)settings->height), htobe16((uint16_t)settings->width)};
    memcpy(jpeg.data + stock.size_at, size, sizeof size);
    struct random random = {seed};
    int tiles = howmany(settings->width, TILE_SIDE) * howmany(settings->height, TILE_SIDE);
    for (int i = 0; i < tiles; i++) {
        const size_t *at = &stock.tile_at[random_next(&random) % STOCK_TILES];
        buffer_append(&jpeg, stock.bytes + at[0], at[1] - at[0]);
        jpeg.data[jpeg.length - 1] =
            (char)(i + 1 < tiles ? JPEG_RST0 + i % RESTART_MARKERS : JPEG_EOI);
    }
    struct buffer url = {0};
    buffer_append_text(&url, "data:image/jpeg;base64,");
    base64_encode(&url, jpeg.data, jpeg.length);
    buffer_free(&jpeg);
    return buffer_take(&url);
}
