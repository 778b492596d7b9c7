/* The Python in parts.py, which the build puts into the program. */
#ifndef WEIR_CONFORMANCE_REPRODUCER_PARTS_H
#define WEIR_CONFORMANCE_REPRODUCER_PARTS_H

#include "lib/base/buffer.h"

/* Whether there is such a function, whose parameters start so. */
bool parts_define(const char *name, const char *parameters);

/* Appends the imports that `code` needs, then `code`, then the definitions that it needs. Words in
 * its strings and comments need nothing. */
void parts_assemble(struct buffer *out, const char *code);

#endif
