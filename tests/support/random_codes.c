#include "tests/support/random_codes.h"

#include "lib/base/memory.h"
#include "lib/base/random.h"

#include <math.h>

const struct code_kind code_kinds[CODE_KINDS] = {
    {FORMAT_INT4, 32, .byte_inputs = true}, {FORMAT_INT4, 128}, {FORMAT_INT4, 32, .shuffled = true},
    {FORMAT_INT8, 64, .shuffled = true},    {FORMAT_INT8, 128}, {FORMAT_FP8, 64},
};

struct host_tensor random_codes(const struct code_kind *kind, int32_t rows, int32_t columns,
                                uint64_t seed)
{
    struct random random = random_stream(seed, "codes");
    bool fp8 = kind->format == FORMAT_FP8;
    uint32_t range = 1U << format_code_bits(kind->format);
    size_t count = (size_t)rows * columns;
    uint8_t *codes = MEMORY_NEW(uint8_t, count);
    for (size_t i = 0; i < count; i++) {
        codes[i] = (uint8_t)(random_next(&random) % range);
        codes[i] -= fp8 && (codes[i] & 0x7F) == 0x7F; /* NaN */
    }
    uint32_t *scalings = MEMORY_NEW(uint32_t, count / kind->group);
    for (size_t i = 0; i < count / kind->group; i++) {
        float scale = (float)random_normal(&random) * 2.5F / (float)range / sqrtf((float)columns);
        scalings[i] = scaling_pack(scale, fp8 ? 0 : (uint32_t)(random_next(&random) % range));
    }
    int32_t *inputs = kind->shuffled ? MEMORY_NEW(int32_t, columns) : NULL;
    for (int32_t i = 0; inputs != NULL && i < columns; i++) {
        inputs[i] = columns - 1 - i;
    }
    return (struct host_tensor){kind->format, codes, rows, columns,
                                .quantisation = {kind->group, scalings, inputs, kind->byte_inputs}};
}

void random_codes_free(const struct host_tensor *tensor)
{
    free((void *)tensor->data);
    free((void *)tensor->quantisation.scalings);
    free((void *)tensor->quantisation.inputs);
}
