/* The weights in a model's folder, in one safetensors file or in shards, mapped while they load. */
#ifndef WEIR_MODEL_CHECKPOINT_H
#define WEIR_MODEL_CHECKPOINT_H

#include "server/model/safetensors.h"

struct checkpoint;

struct checkpoint *checkpoint_open(const char *folder, struct error *error);
void checkpoint_close(struct checkpoint *checkpoint);

/* NULL if there is none. Whoever reads it marks it as used. */
struct stored_tensor *checkpoint_find(struct checkpoint *checkpoint, const char *name);

/* Of all its files, in bytes. */
size_t checkpoint_size(const struct checkpoint *checkpoint);

/* Sets the format and data of `tensor`, whose rows and columns say which shape is expected.
 * A vector is one column. Its values must all be finite floats. */
bool checkpoint_take(struct checkpoint *checkpoint, const char *name, struct host_tensor *tensor,
                     struct error *error);

/* Lets the system have back the memory of what has been read, so that it is never held twice. */
void checkpoint_release(const struct checkpoint *checkpoint);

/* Fails if a tensor was never taken: the model that it belongs to is not the one configured. */
bool checkpoint_check_all_taken(const struct checkpoint *checkpoint, struct error *error);

#endif
