/* Quantised weights that use every code, for the tests of both back ends. */
#ifndef WEIR_TESTS_RANDOM_CODES_H
#define WEIR_TESTS_RANDOM_CODES_H

#include "kernels/quantised.h"

struct code_kind {
    enum number_format format;
    int32_t group;
    bool byte_inputs;
    bool shuffled; /* the columns take their inputs in reverse */
};

/* Every format and width of inputs, and every size of group. */
enum {
    CODE_KINDS = 6
};
extern const struct code_kind code_kinds[CODE_KINDS];

/* A row's length is near 1. */
struct host_tensor random_codes(const struct code_kind *kind, int32_t rows, int32_t columns,
                                uint64_t seed);
void random_codes_free(const struct host_tensor *tensor);

#endif
