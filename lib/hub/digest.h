/* The hub's ETag for a file is a hash of its content: SHA-256 for one in large-file storage, and
 * git's SHA-1 of the blob for any other. */
#ifndef WEIR_HUB_DIGEST_H
#define WEIR_HUB_DIGEST_H

#include <stdbool.h>

/* A mirror may have ETags of another kind, which prove nothing. */
bool digest_is_hash(const char *etag);

/* Reads the whole file, with progress under `name`. False too when it cannot be read. */
bool digest_matches(const char *path, const char *name, const char *hash);

#endif
