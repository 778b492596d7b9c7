#include "lib/base/base64.h"

#include <stdint.h>
#include <string.h>

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void encode_group(const uint8_t *in, char *text)
{
    uint32_t group = (uint32_t)in[0] << 16 | (uint32_t)in[1] << 8 | in[2];
    for (size_t i = 0; i < 4; i++) {
        text[i] = ALPHABET[(group >> (18 - 6 * i)) & 63];
    }
}

void base64_encode(struct buffer *out, const void *bytes, size_t length)
{
    const uint8_t *in = bytes;
    char *text = buffer_extend(out, howmany(length, 3) * 4);
    size_t whole = length / 3 * 3;
    for (size_t at = 0; at < whole; at += 3, text += 4) {
        encode_group(in + at, text);
    }
    if (whole < length) {
        uint8_t last[3] = {0};
        memcpy(last, in + whole, length - whole);
        encode_group(last, text);
        memset(text + 1 + length - whole, '=', 3 - (length - whole));
    }
}

bool base64_decode(struct buffer *out, const char *text, size_t length)
{
    uint8_t value_plus_one[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < sizeof ALPHABET - 1; i++) {
        value_plus_one[(uint8_t)ALPHABET[i]] = (uint8_t)(i + 1);
    }
    if (length % 4 != 0) {
        return false;
    }
    for (int padding = 0; padding < 2 && length > 0 && text[length - 1] == '='; padding++) {
        length--;
    }
    char *bytes = buffer_extend(out, length * 3 / 4);
    uint32_t bits = 0;
    int bit_count = 0;
    for (size_t at = 0; at < length; at++) {
        uint32_t entry = value_plus_one[(uint8_t)text[at]];
        if (entry == 0) {
            return false;
        }
        bits = (bits << 6) | (entry - 1);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            *bytes++ = (char)(bits >> bit_count);
        }
    }
    return true;
}
