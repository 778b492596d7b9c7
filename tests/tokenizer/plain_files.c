#include "tests/tokenizer/plain_files.h"

#include "lib/base/base64.h"
#include "tests/support/testing.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

void write_byte_ranks(struct buffer *out)
{
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        base64_encode(out, &(uint8_t){(uint8_t)byte}, 1);
        buffer_printf(out, " %d\n", byte);
    }
}

void write_piece(struct buffer *out, const char *text, enum piece_kind kind, float score)
{
    int length = (int)strlen(text);
    buffer_printf(out, "\x0A%c\x0A%c%s\x18%c\x15", length + 9, length, text, kind);
    buffer_append(out, &score, sizeof score);
}

void write_sentencepiece_start(struct buffer *out)
{
    static const char settings[] = "\x12\x05\x18\x02\x98\x02\x01" /* BPE, byte_fallback */
                                   "\x1A\x02\x20\x00";            /* white space is kept */
    write_piece(out, "<unk>", PIECE_UNKNOWN, 0);
    write_piece(out, "<s>", PIECE_CONTROL, 0);
    write_piece(out, "</s>", PIECE_CONTROL, 0);
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        char name[16];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        write_piece(out, name, PIECE_BYTE, 0);
    }
    write_piece(out, "\u2581", PIECE_NORMAL, 0);
    buffer_append(out, settings, sizeof settings - 1);
}

static void write_file(const char *path, const char *bytes, size_t length)
{
    FILE *file = fopen(path, "wb");
    assert(file != NULL);
    fwrite(bytes, 1, length, file);
    fclose(file);
}

struct tokenizer *load_plain_file(const struct buffer *file, const char *settings,
                                  struct error *error)
{
    static const char *path;
    static const char *settings_path;
    if (path == NULL) {
        path = scratch_path("tokenizer.model");
        settings_path = scratch_path("tokenizer_config.json");
    }
    write_file(path, buffer_text(file), file->length);
    write_file(settings_path, settings, strlen(settings));
    return tokenizer_load(path, error);
}
