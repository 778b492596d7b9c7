/* Makes the first request of each conversation ahead of time, on a thread of its own and in bounded
 * memory, so that writing a long prompt does not hold up a loop that is timing streams. */
#ifndef WEIR_BENCH_PREFETCH_H
#define WEIR_BENCH_PREFETCH_H

#include "bench/load/load.h"

/* A conversation, and its next request. */
struct prepared {
    struct conversation *conversation;
    struct turn turn;
    size_t target; /* among the load's */
};

/* With its first request made. */
struct prepared prepared_create(const struct load *load, int64_t item);
void prepared_free(struct prepared *prepared);

struct prefetch;

struct prefetch *prefetch_create(const struct load *load);
void prefetch_destroy(struct prefetch *prefetch);

/* The conversation of this shard's next entry, for the caller to free. Waits if it is not ready. */
struct prepared prefetch_take(struct prefetch *prefetch);

#endif
