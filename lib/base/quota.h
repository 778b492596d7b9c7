/* A limit on the memory that many holders have together. Memory is counted here before it is
 * allocated, so that a shortage becomes a refusal and never ends the process.
 *
 * A holder may grow only while it leaves as much free as it then holds. So the largest is always
 * the first to be refused, and small ones get in until little is left. Beyond that
 * lies a reserve, for holders that must not be stopped halfway. */
#ifndef WEIR_BASE_QUOTA_H
#define WEIR_BASE_QUOTA_H

#include <stdbool.h>
#include <stddef.h>

/* Shared by any number of threads. */
struct quota_pool {
    size_t limit;
    size_t reserve;
    size_t holder_limit; /* at most half of the rest */
    _Atomic size_t used;
    _Atomic size_t peak; /* of `used`; the pool's owner may lower it */
};

enum quota_refusal {
    QUOTA_GRANTED,
    QUOTA_TOO_LARGE, /* for this holder, even in an empty pool */
    QUOTA_POOL_FULL,
};

/* One holder's part. One thread uses it at a time, though another may lower `limit` to stop it. */
struct quota {
    struct quota_pool *pool;
    _Atomic size_t limit;
    size_t held;
    bool may_use_reserve;
    enum quota_refusal refusal; /* the latest, until the holder clears it */
};

void quota_init(struct quota *quota, struct quota_pool *pool);

/* Holds that much more, or nothing more. A NULL quota grants everything. */
bool quota_take(struct quota *quota, size_t bytes);
void quota_give_back(struct quota *quota, size_t bytes);

/* Holds at least that much in all, or nothing more. */
bool quota_grow_to(struct quota *quota, size_t bytes);

/* Holds exactly that much, whatever the limits: for less than before, and for memory that has
 * passed from another holder. */
void quota_set(struct quota *quota, size_t bytes);

#endif
