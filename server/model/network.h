/* A decoder-only transformer on a back end: its weights, and the forward pass over them. */
#ifndef WEIR_MODEL_NETWORK_H
#define WEIR_MODEL_NETWORK_H

#include "server/model/loader.h"

struct network;

/* Without a checkpoint, the weights are random: the same ones on every run and back end. The back
 * end owns them, and the caller releases the network with free(). */
struct network *network_load(struct loader *loader);

/* A forward_pass. */
void network_forward(struct backend *backend, const void *network);

#endif
