#include "lib/tokenizer/pair_queue.h"

#include "lib/base/macros.h"

#include <string.h>

enum {
    PAIRS_PER_SYMBOL = 3,
    MAX_TAILS = 1 << 16,
    NO_LINK = 0, /* link 0 is never used, and has the rank 0 of a link that has been taken */
};

struct pair_link {
    struct pair pair;
    uint32_t next;
};

struct pair_run {
    uint64_t order; /* of its first pair */
    uint32_t first;
};

void pair_queue_start(struct pair_queue *queue, size_t length)
{
    ARRAY_RESERVE(&queue->links, PAIRS_PER_SYMBOL * length + 1);
    ARRAY_RESERVE(&queue->heap, PAIRS_PER_SYMBOL * length + 1);
    queue->links.items[NO_LINK] = (struct pair_link){0};
    queue->links.count = 1;
    queue->heap.count = 0;
    queue->tails.count = 1;
    while (queue->tails.count < MIN(length, MAX_TAILS)) {
        queue->tails.count *= 2;
    }
    ARRAY_RESERVE(&queue->tails, queue->tails.count);
    memset(queue->tails.items, NO_LINK, queue->tails.count * sizeof *queue->tails.items);
}

static struct pair_run run_from(const struct pair_queue *queue, uint32_t link)
{
    struct pair pair = queue->links.items[link].pair;
    return (struct pair_run){(uint64_t)pair.rank << 32 | (uint32_t)pair.position, link};
}

void pair_queue_add(struct pair_queue *queue, struct pair pair)
{
    uint32_t link = (uint32_t)queue->links.count++;
    queue->links.items[link] = (struct pair_link){pair, NO_LINK};
    uint32_t *slot = &queue->tails.items[pair.rank & (queue->tails.count - 1)];
    struct pair_link *tail = &queue->links.items[*slot];
    *slot = link;
    if (tail->pair.rank == pair.rank && tail->pair.position < pair.position) {
        tail->next = link;
        return;
    }
    struct pair_run run = run_from(queue, link);
    struct pair_run *heap = queue->heap.items;
    size_t at = queue->heap.count++;
    for (; at > 0 && heap[(at - 1) / 2].order > run.order; at = (at - 1) / 2) {
        heap[at] = heap[(at - 1) / 2];
    }
    heap[at] = run;
}

bool pair_queue_take(struct pair_queue *queue, struct pair *pair)
{
    if (queue->heap.count == 0) {
        return false;
    }
    struct pair_run *heap = queue->heap.items;
    struct pair_link *taken = &queue->links.items[heap[0].first];
    *pair = taken->pair;
    taken->pair.rank = 0;
    struct pair_run run =
        taken->next != NO_LINK ? run_from(queue, taken->next) : heap[--queue->heap.count];
    size_t at = 0;
    for (size_t child = 1; child < queue->heap.count; child = 2 * at + 1) {
        child += child + 1 < queue->heap.count && heap[child + 1].order < heap[child].order;
        if (heap[child].order >= run.order) {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = run;
    return true;
}

void pair_queue_free(struct pair_queue *queue)
{
    free(queue->links.items);
    free(queue->heap.items);
    free(queue->tails.items);
}
