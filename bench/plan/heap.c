#include "bench/plan/heap.h"

#include <stdbool.h>

static bool precedes(struct heap_entry left, struct heap_entry right)
{
    return left.key < right.key || (left.key == right.key && left.request < right.request);
}

void heap_push(struct heap *heap, double key, size_t request)
{
    struct heap_entry entry = {key, request};
    ARRAY_RESERVE(heap, heap->count + 1);
    size_t at = heap->count++;
    for (; at > 0 && precedes(entry, heap->items[(at - 1) / 2]); at = (at - 1) / 2) {
        heap->items[at] = heap->items[(at - 1) / 2];
    }
    heap->items[at] = entry;
}

size_t heap_pop(struct heap *heap)
{
    size_t least = heap->items->request;
    struct heap_entry last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; child = 2 * at + 1) {
        child += child + 1 < heap->count && precedes(heap->items[child + 1], heap->items[child]);
        if (!precedes(heap->items[child], last)) {
            break;
        }
        heap->items[at] = heap->items[child];
        at = child;
    }
    heap->items[at] = last;
    return least;
}
