/* The threads and the memory with which one matrix is made ready for a back end. */
#ifndef WEIR_MODEL_WORKSPACE_H
#define WEIR_MODEL_WORKSPACE_H

#include "kernels/cpu/pool.h"
#include "lib/base/memory.h"

struct workspace {
    struct pool *pool;
    ARRAY_OF(void *) blocks;
};

/* Zeroed. It lasts until workspace_clear. */
static inline void *workspace_take(struct workspace *workspace, size_t count, size_t item_size)
{
    void *block = memory_zeroed(count, item_size);
    *ARRAY_ADD(&workspace->blocks) = block;
    return block;
}

static inline void workspace_clear(struct workspace *workspace)
{
    while (workspace->blocks.count > 0) {
        free(workspace->blocks.items[--workspace->blocks.count]);
    }
}

#endif
