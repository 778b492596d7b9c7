/* The quantised checkpoints that tests/interop/pack_checkpoints.py wrote under WEIR_TEST_DATA. */
#ifndef WEIR_TESTS_PACKED_CHECKPOINTS_H
#define WEIR_TESTS_PACKED_CHECKPOINTS_H

#include "kernels/backend.h"

/* Runs those whose names match `pattern`, as a shell would. The root mean square of a checkpoint's
 * errors must stay below `tolerance` times that of its logits. */
void packed_checkpoints_check(const struct backend_operations *backend, const char *pattern,
                              double tolerance);

#endif
