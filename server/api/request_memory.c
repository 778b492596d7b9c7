#include "server/api/request_memory.h"

#include "lib/base/macros.h"
#include "lib/base/memory_limits.h"

#include <malloc.h>

/* Holds a full default queue of 50,000-token prompts. */
#define DEFAULT_LIMIT (2 * GIB)
/* Enough for the largest body of text, and for 2,048 embeddings of 4,096 numbers. */
#define USUAL_HOLDER_LIMIT (256 * MIB)
/* Less than this is not worth a walk over the heap. */
#define TRIM_BYTES (16 * MIB)
/* An array of this size gets a mapping of its own, which grows without a copy. */
#define MAPPING_BYTES (1 * MIB)

enum {
    /* Arrays double as they grow, so they can take twice what is counted; the heap has gaps; and a
     * KV cache on the CPU may yet claim half of what is left. */
    SHARE_OF_AVAILABLE = 4,
    /* By default this lets a thousand streams go on for 8,000 tokens more during a flood. */
    RESERVE_DIVISOR = 16,
    HOLDERS_IN_A_LARGE_POOL = 8,
};

void request_memory_prepare_allocator(void)
{
    mallopt(M_MMAP_THRESHOLD, MAPPING_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * MAPPING_BYTES);
    /* Fast bins would keep the millions of nodes of a freed JSON tree apart. */
    mallopt(M_MXFAST, 0);
    memory_limits_fit_allocator();
}

static void trim(void *context UNUSED)
{
    malloc_trim(0);
}

static void on_trimmed(void *context)
{
    struct request_memory *memory = context;
    memory->is_trimming = false;
}

/* Once most of a peak has been given back. Under steady load it would be needed again at once. */
static void on_check(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct request_memory *memory = context;
    size_t used = memory->pool.used;
    if (!memory->is_trimming && memory->pool.peak >= 2 * used + TRIM_BYTES) {
        memory->pool.peak = used;
        memory->is_trimming = true;
        workers_submit(memory->workers, &memory->trim);
    }
}

void request_memory_start(struct request_memory *memory, size_t limit, struct event_base *base,
                          struct workers *workers)
{
    if (limit == 0) {
        size_t share = memory_limits_room() / SHARE_OF_AVAILABLE / MIB * MIB;
        limit = MAX(MIN(share, DEFAULT_LIMIT), MIN_REQUEST_MEMORY_MIB * MIB);
    }
    size_t usual = MAX(USUAL_HOLDER_LIMIT, limit / HOLDERS_IN_A_LARGE_POOL);
    size_t reserve = limit / RESERVE_DIVISOR;
    /* Short of the half that the pool allows, so that on a nearly idle server a request is told
     * that it is too large, and not to try again. */
    size_t most = (limit - reserve) / 5 * 2;
    *memory = (struct request_memory){
        .pool = {.limit = limit, .reserve = reserve, .holder_limit = MIN(usual, most)},
        .workers = workers,
        .check = event_new(base, -1, EV_PERSIST, on_check, memory),
        .trim = {trim, on_trimmed, memory},
    };
    event_add(memory->check, &(struct timeval){.tv_sec = 1});
}

void request_memory_stop(struct request_memory *memory)
{
    event_free(memory->check);
}
