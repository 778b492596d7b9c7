/* Judges a recorded response with the validator that bench and check use. */
#ifndef WEIR_CONFORMANCE_LINT_H
#define WEIR_CONFORMANCE_LINT_H

#include "lib/client/dialects/dialect.h"
#include "reports/result/result.h"

#include <stdio.h>

/* Reads `input` to its end, and adds a check to `result` for each rule. It may hold a stream or a
 * plain reply, after the headers that curl -i prints. `dialect` may be NULL. Fails when the input
 * cannot be read, or is empty. */
bool lint_judge(FILE *input, const struct dialect *dialect, const char *repeat,
                struct result *result, struct error *error);

#endif
