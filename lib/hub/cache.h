/* One model's part of the Hugging Face cache, which other processes may be filling at the same
 * time:
 *
 *   .locks/models--ORG--NAME/ETAG.lock      held while that blob is written
 *   .locks/models--ORG--NAME/ETAG.verified  the size and time of a large blob when it was hashed
 *   models--ORG--NAME/blobs/ETAG            a file's bytes; ETAG.weir.incomplete until whole
 *   models--ORG--NAME/refs/REVISION         the commit of a branch or a tag
 *   models--ORG--NAME/snapshots/COMMIT/     links to blobs, under the files' own names
 *   models--ORG--NAME/.no_exist/COMMIT/     files named for those that the model does not have
 */
#ifndef WEIR_HUB_CACHE_H
#define WEIR_HUB_CACHE_H

#include "lib/hub/remote.h"

struct cache {
    char *folder;
    char *lock_folder;
    char commit[HUB_HASH_SIZE]; /* the one that the functions below work on */
};

struct cache cache_open(const char *root, const char *model);
void cache_close(struct cache *cache);

/* Between `commit` and the revision's name. One that has no entry is taken for a commit. */
void cache_read_revision(struct cache *cache, const char *revision);
void cache_write_revision(const struct cache *cache, const char *revision);

/* The caller frees it. */
char *cache_snapshot(const struct cache *cache);

/* Whether a file that is in the snapshot has other content than its blob is named for. */
bool cache_is_damaged(const struct cache *cache, const char *name);

/* Only by a note that the hub vouched for. Others, which are empty, may rest on a proxy's 404. */
bool cache_knows_absent(const struct cache *cache, const char *name);
void cache_note_absent(const struct cache *cache, const char *name);

/* Downloads the blob unless it is there and sound, and links it into the snapshot. */
bool cache_add(const struct cache *cache, struct remote *remote, const char *name,
               const struct remote_file *file, struct error *error);

#endif
