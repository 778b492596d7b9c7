/* The one budget for all that clients can make the server hold: connections, bodies, what is made
 * of them, sequences, and replies. The model and its KV cache are apart from it. */
#ifndef WEIR_API_REQUEST_MEMORY_H
#define WEIR_API_REQUEST_MEMORY_H

#include "lib/base/quota.h"
#include "server/api/workers.h"

enum {
    MIN_REQUEST_MEMORY_MIB = 8
};

struct request_memory {
    struct quota_pool pool;
    struct workers *workers;
    struct event *check;
    struct task trim;
    bool is_trimming;
};

/* Sets malloc up so that what is freed can go back to the system. Call it before the engine's
 * threads start. */
void request_memory_prepare_allocator(void);

/* With a `limit` of 0, it goes by the memory that is left now. */
void request_memory_start(struct request_memory *memory, size_t limit, struct event_base *base,
                          struct workers *workers);

/* After the workers have been destroyed. */
void request_memory_stop(struct request_memory *memory);

#endif
