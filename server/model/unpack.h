/* Reads the matrices of quantised checkpoints, and brings them all to the one form that back ends
 * take. No weight changes its value. */
#ifndef WEIR_MODEL_UNPACK_H
#define WEIR_MODEL_UNPACK_H

#include "server/model/checkpoint.h"
#include "server/model/config.h"
#include "server/model/workspace.h"

/* Takes the weights of a module, such as "lm_head", whether they are quantised or were left alone.
 * `tensor` comes with the rows and columns that are expected, and may point into the workspace. */
bool unpack_matrix(struct checkpoint *checkpoint, const struct packing_config *packing,
                   const char *module, struct workspace *workspace, struct host_tensor *tensor,
                   struct error *error);

#endif
