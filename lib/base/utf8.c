#include "lib/base/utf8.h"

#include <stdint.h>
#include <string.h>
#include <utf8proc.h>

#define HIGH_BITS UINT64_C(0x8080808080808080)

enum {
    LONGEST_CHARACTER = 4,
    FIRST_NON_ASCII = 0x80,
};

static size_t decode(const char *bytes, size_t length, int32_t *codepoint)
{
    utf8proc_ssize_t size = utf8proc_iterate(
        (const uint8_t *)bytes, (utf8proc_ssize_t)MIN(length, LONGEST_CHARACTER), codepoint);
    return size > 0 ? (size_t)size : 0;
}

size_t utf8_character_length(const char *bytes, size_t length)
{
    int32_t codepoint = 0;
    return decode(bytes, length, &codepoint);
}

size_t utf8_valid_prefix(const char *bytes, size_t length)
{
    size_t at = 0;
    while (at < length) {
        uint64_t word = HIGH_BITS;
        if (length - at >= sizeof word) {
            memcpy(&word, bytes + at, sizeof word);
        }
        if ((word & HIGH_BITS) == 0) {
            at += sizeof word;
            continue;
        }
        bool ascii = (uint8_t)bytes[at] < FIRST_NON_ASCII;
        size_t size = ascii ? 1 : utf8_character_length(bytes + at, length - at);
        if (size == 0) {
            break;
        }
        at += size;
    }
    return at;
}

size_t utf8_whole_prefix(const char *bytes, size_t length)
{
    for (size_t tail = 1; tail < LONGEST_CHARACTER && tail <= length; tail++) {
        size_t promised = (size_t)utf8proc_utf8class[(uint8_t)bytes[length - tail]];
        if (promised > 0) {
            return promised > tail ? length - tail : length;
        }
    }
    return length;
}

size_t utf8_bom_length(const char *bytes, size_t length)
{
    size_t size = strlen(UTF8_BOM);
    return length >= size && memcmp(bytes, UTF8_BOM, size) == 0 ? size : 0;
}

void utf8_append_repaired(struct buffer *out, const char *bytes, size_t length)
{
    size_t at = 0;
    while (at < length) {
        size_t valid = utf8_valid_prefix(bytes + at, length - at);
        buffer_append(out, bytes + at, valid);
        at += valid;
        if (at < length) {
            buffer_append_text(out, UTF8_REPLACEMENT);
            at++;
        }
    }
}

static bool acts_on_display(int32_t codepoint)
{
    const utf8proc_property_t *property = utf8proc_get_property(codepoint);
    switch (property->bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDI:
        return true;
    default:
        /* XML has no place for U+FFFE and U+FFFF. */
        return property->category == UTF8PROC_CATEGORY_CC ||
               property->category == UTF8PROC_CATEGORY_ZL ||
               property->category == UTF8PROC_CATEGORY_ZP || codepoint == 0xFEFF ||
               codepoint == 0xFFFE || codepoint == 0xFFFF;
    }
}

void utf8_append_printable(struct buffer *out, const char *bytes, size_t length)
{
    size_t at = 0;
    while (at < length) {
        int32_t codepoint = 0;
        size_t size = decode(bytes + at, length - at, &codepoint);
        if (size > 0 && !acts_on_display(codepoint)) {
            buffer_append(out, bytes + at, size);
        } else if (size > 1) {
            buffer_printf(out, "\\u%04x", (unsigned)codepoint);
        } else if (bytes[at] == '\n' || bytes[at] == '\r') {
            buffer_append_text(out, bytes[at] == '\n' ? "\\n" : "\\r");
        } else {
            buffer_printf(out, "\\x%02x", (uint8_t)bytes[at]);
        }
        at += MAX(size, 1);
    }
}
