/* Requests in the order of some time. All zero is empty; free `items`. */
#ifndef WEIR_BENCH_PLAN_HEAP_H
#define WEIR_BENCH_PLAN_HEAP_H

#include "lib/base/memory.h"

#include <math.h>

struct heap_entry {
    double key;
    size_t request; /* the earlier wins a tie */
};

struct heap {
    struct heap_entry *items;
    size_t count;
    size_t capacity;
};

void heap_push(struct heap *heap, double key, size_t request);

/* Removes the request with the least key. */
size_t heap_pop(struct heap *heap);

static inline double heap_least(const struct heap *heap)
{
    return heap->count > 0 ? heap->items->key : INFINITY;
}

#endif
