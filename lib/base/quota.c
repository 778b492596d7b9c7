#include "lib/base/quota.h"

#include <stdatomic.h>

void quota_init(struct quota *quota, struct quota_pool *pool)
{
    *quota = (struct quota){.pool = pool, .limit = pool->holder_limit};
}

/* Two threads may race here, and leave the lower of their figures; it is only a hint. */
static void note_peak(struct quota_pool *pool, size_t used)
{
    if (used > pool->peak) {
        pool->peak = used;
    }
}

bool quota_take(struct quota *quota, size_t bytes)
{
    if (quota == NULL) {
        return true;
    }
    struct quota_pool *pool = quota->pool;
    size_t limit = quota->limit;
    if (bytes > limit || quota->held > limit - bytes) {
        quota->refusal = QUOTA_TOO_LARGE;
        return false;
    }
    size_t usable = pool->limit - (quota->may_use_reserve ? 0 : pool->reserve);
    size_t used = pool->used;
    do {
        if (used + bytes + (quota->held + bytes) > usable) {
            quota->refusal = QUOTA_POOL_FULL;
            return false;
        }
    } while (!atomic_compare_exchange_weak(&pool->used, &used, used + bytes));
    quota->held += bytes;
    note_peak(pool, used + bytes);
    return true;
}

void quota_give_back(struct quota *quota, size_t bytes)
{
    if (quota != NULL) {
        quota_set(quota, quota->held - bytes);
    }
}

bool quota_grow_to(struct quota *quota, size_t bytes)
{
    return bytes <= quota->held || quota_take(quota, bytes - quota->held);
}

void quota_set(struct quota *quota, size_t bytes)
{
    if (bytes != quota->held) {
        size_t change = bytes - quota->held; /* wraps around for less */
        note_peak(quota->pool, atomic_fetch_add(&quota->pool->used, change) + change);
        quota->held = bytes;
    }
}
