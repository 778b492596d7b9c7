/* One process's part in a run that several share. There is no coordinator: each works out the same
 * schedule, and sends every Nth entry. A launcher's environment can say which. */
#ifndef WEIR_BENCH_SHARD_H
#define WEIR_BENCH_SHARD_H

#include "lib/base/error.h"

#include <stdint.h>

struct shard {
    int32_t index; /* from 0 */
    int32_t count; /* 1 for a whole run */
};

/* How many of `total` things, dealt out in turn, fall to this shard. */
int64_t shard_share(struct shard shard, int64_t total);

struct shard_choice {
    struct shard shard;
    const char *launcher; /* the name of the one that gave the rank; or NULL */
    char *job;            /* what that launcher calls this launch, or NULL. The caller frees it */
};

/* `text` is "I/N", "auto", "auto/N" or "off". With NULL a launcher is followed only where its
 * variables prove that it started this process as one of several. */
bool shard_choose(const char *text, struct shard_choice *choice, struct error *error);

/* `path` with the index for "{shard}". The ranks of a launcher all have one command line, so there
 * a path without that mark gets the index before its extension. The caller frees it. */
char *shard_path(const struct shard_choice *choice, const char *path);

/* "2027-01-02T08:30:00Z", with any offset, or seconds since 1970. */
bool shard_parse_start(const char *text, int64_t *wall_ns, struct error *error);

#endif
