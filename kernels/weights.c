#include "kernels/weights.h"

enum {
    F16_SIGN = 0x8000,
    F16_INFINITY = 0x7C00,
    F32_INFINITY = 0x7F800000,
    F16_MISSING_BITS = 13, /* of a float's fraction */
};

static float from_bf16(uint16_t bits)
{
    return float_from_bits((uint32_t)bits << BF16_MISSING_BITS);
}

static float from_f16(uint16_t bits)
{
    uint32_t magnitude = (uint32_t)(bits & ~F16_SIGN) << F16_MISSING_BITS;
    /* The product corrects the exponent's bias, also for a subnormal number. */
    float value = (bits & F16_INFINITY) == F16_INFINITY ? float_from_bits(magnitude | F32_INFINITY)
                                                        : float_from_bits(magnitude) * 0x1p112F;
    return (bits & F16_SIGN) != 0 ? -value : value;
}

static uint16_t half_at(const void *data, size_t index)
{
    uint16_t bits;
    memcpy(&bits, (const char *)data + index * sizeof bits, sizeof bits);
    return bits;
}

size_t format_size(enum number_format format)
{
    static const size_t sizes[] = {
        [FORMAT_BF16] = 2, [FORMAT_F16] = 2, [FORMAT_F32] = 4, [FORMAT_RANDOM] = 0};
    return format_is_quantised(format) ? 1 : sizes[format];
}

void format_widen(enum number_format format, const void *data, size_t count, float *values)
{
    if (format == FORMAT_BF16) {
        for (size_t i = 0; i < count; i++) {
            values[i] = from_bf16(half_at(data, i));
        }
    } else if (format == FORMAT_F16) {
        for (size_t i = 0; i < count; i++) {
            values[i] = from_f16(half_at(data, i));
        }
    } else {
        memcpy(values, data, count * sizeof *values);
    }
}

/* Takes eight bytes at a time. Only an exponent of all ones carries into the sign's place when 1 is
 * added to it. */
bool format_all_finite(enum number_format format, const void *data, size_t count)
{
    static const uint64_t exponent_bits[] = {[FORMAT_BF16] = 0x7F807F807F807F80,
                                             [FORMAT_F16] = 0x7C007C007C007C00,
                                             [FORMAT_F32] = 0x7F8000007F800000};
    uint64_t exponents = exponent_bits[format];
    uint64_t ones = exponents & ~(exponents << 1);
    size_t size = count * format_size(format);
    size_t rest = size % sizeof(uint64_t);
    uint64_t word = 0;
    memcpy(&word, data, rest);
    uint64_t sums = (word & exponents) + ones;
    for (size_t offset = rest; offset < size; offset += sizeof word) {
        memcpy(&word, (const char *)data + offset, sizeof word);
        sums |= (word & exponents) + ones;
    }
    return (sums & ~exponents) == 0;
}

void host_tensor_read_row(const struct host_tensor *tensor, int32_t row, float *values)
{
    size_t columns = (size_t)tensor->columns;
    size_t first = (size_t)row * columns;
    if (tensor->format != FORMAT_RANDOM) {
        const char *data = (const char *)tensor->data + first * format_size(tensor->format);
        format_widen(tensor->format, data, columns, values);
        return;
    }
    for (size_t i = 0; i < columns; i++) {
        values[i] = from_bf16(host_tensor_random(tensor, first + i));
    }
}
