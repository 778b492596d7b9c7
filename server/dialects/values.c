#include "server/dialects/values.h"

#include "lib/base/json.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define MIN_PLAIN_FLOAT 1e-6
#define MIN_NINE_DIGITS 1e8

void write_text(struct buffer *out, const char *text)
{
    if (text != NULL) {
        json_write_string(out, text, strlen(text));
    } else {
        buffer_append_text(out, "null");
    }
}

void write_bytes(struct buffer *out, const struct buffer *bytes)
{
    json_write_string(out, buffer_text(bytes), bytes->length);
}

void write_slice(struct buffer *out, struct slice slice)
{
    json_write_string(out, slice.bytes, slice.length);
}

/* Writes at least `width` digits, which end at `end`, and returns where they start. */
static char *spell_digits(char *end, uint64_t value, int width)
{
    for (; width > 0 || value > 0; width--, value /= 10) {
        *--end = (char)('0' + value % 10);
    }
    return end;
}

void write_count(struct buffer *out, uint64_t value)
{
    char text[sizeof "18446744073709551615"];
    const char *start = spell_digits(text + sizeof text, value, 1);
    buffer_append(out, start, (size_t)(text + sizeof text - start));
}

/* Nine significant digits give back the same bits, with room to spare for the rounding here. printf
 * takes several times as long, and one reply may hold millions, so it gets only the extremes. */
void write_float(struct buffer *out, float value)
{
    double scaled = fabs((double)value);
    if (!isfinite(value)) {
        buffer_append_text(out, "null");
        return;
    }
    if (scaled < MIN_PLAIN_FLOAT || scaled >= MIN_NINE_DIGITS) {
        buffer_printf(out, "%.*g", FLT_DECIMAL_DIG, (double)value);
        return;
    }
    int decimals = 0;
    uint64_t unit = 1;
    while (scaled * (double)unit < MIN_NINE_DIGITS) {
        unit *= 10;
        decimals++;
    }
    uint64_t digits = (uint64_t)llrint(scaled * (double)unit);
    char text[sizeof "-0.000000123456789"];
    char *start = spell_digits(text + sizeof text, digits % unit, decimals);
    *--start = '.';
    start = spell_digits(start, digits / unit, 1);
    if (value < 0) {
        *--start = '-';
    }
    buffer_append(out, start, (size_t)(text + sizeof text - start));
}
