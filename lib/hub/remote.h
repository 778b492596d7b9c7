/* The hub over HTTP, through one connection that one thread owns. Proxy variables are honoured. */
#ifndef WEIR_HUB_REMOTE_H
#define WEIR_HUB_REMOTE_H

#include "lib/base/text.h"
#include "lib/hub/settings.h"

#include <stdint.h>

enum {
    HUB_HASH_SIZE = 129
};

struct remote;

enum remote_answer {
    REMOTE_FOUND,
    REMOTE_NO_SUCH_FILE, /* on the hub's own word */
    REMOTE_BARE_404,     /* from anything on the way, with no listing to confirm it */
    REMOTE_REFUSED,
    REMOTE_UNREACHABLE,
};

/* Both hashes are safe as file names. */
struct remote_file {
    char commit[HUB_HASH_SIZE];
    char etag[HUB_HASH_SIZE];
    int64_t size;
};

/* Whether `name` is letters, digits and "._-", does not start with a dot, and so stays inside its
 * folder and needs no escaping in a URL. */
bool hub_name_is_plain(const char *name);

/* Borrows both. The token is sent to the endpoint and nowhere else. */
struct remote *remote_create(const struct hub_settings *settings, const char *model);
void remote_destroy(struct remote *remote);

/* Sets `error` when refused or unreachable. Unless `patient`, it asks once, and briefly. */
enum remote_answer remote_describe(struct remote *remote, const char *revision, const char *name,
                                   bool patient, struct remote_file *file, struct error *error);

/* Appends to the open file whatever it lacks, resuming after breaks. True once it has all of it. */
bool remote_download(struct remote *remote, const char *name, const struct remote_file *file,
                     int descriptor, struct error *error);

#endif
