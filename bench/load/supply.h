/* Makes the first request of each conversation ahead of time, on a thread of its own and in bounded
 * memory, so that writing a long prompt does not hold up a loop that is timing streams. */
#ifndef WEIR_BENCH_SUPPLY_H
#define WEIR_BENCH_SUPPLY_H

#include "bench/load/load.h"

/* A conversation, and its next request. */
struct script {
    struct conversation *conversation;
    struct turn turn;
    size_t target; /* among the load's */
};

/* With its first request made. */
struct script script_create(const struct load *load, int64_t item);
void script_free(struct script *script);

struct supply;

struct supply *supply_create(const struct load *load);
void supply_destroy(struct supply *supply);

/* The script of this shard's next slot, for the caller to free. Waits if it is not ready. */
struct script supply_take(struct supply *supply);

#endif
