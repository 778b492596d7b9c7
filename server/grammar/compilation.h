/* What every stage of compiling shares: the work that is left, and the first error. After a
 * failure the stages return harmless values, and their loops stop at the next charge. */
#ifndef WEIR_GRAMMAR_COMPILATION_H
#define WEIR_GRAMMAR_COMPILATION_H

#include "lib/base/error.h"

#include <stddef.h>

struct compilation {
    /* Work is counted and not timed, so that a schema is accepted or refused on every machine
     * alike. A unit is a few nanoseconds, or about a byte that is kept. */
    size_t work_left;
    bool failed;
    struct error *error;
};

enum {
    COMPILATION_WORK_LIMIT = 16 * 1000 * 1000
};

/* False once the compilation has failed. */
bool compilation_charge(struct compilation *compilation, size_t work);

PRINTF_LIKE(2, 3) void compilation_fail(struct compilation *compilation, const char *format, ...);

#endif
