/* Quantises a matrix while it loads, from its weights alone. */
#ifndef WEIR_MODEL_QUANTISE_H
#define WEIR_MODEL_QUANTISE_H

#include "kernels/backend.h"
#include "server/model/workspace.h"

/* Replaces `tensor`, whose columns are a multiple of SMALLEST_GROUP, with codes in the workspace.
 * `format` is FORMAT_INT4 or FORMAT_INT8. The result is the same on any machine. */
void quantise(struct host_tensor *tensor, enum number_format format, struct workspace *workspace);

/* What `count` weights then take on a device, in bytes, at most. */
size_t quantised_size(enum number_format format, size_t count);

#endif
