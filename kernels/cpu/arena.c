#include "kernels/cpu/arena.h"

#include "lib/base/memory_limits.h"
#include "lib/base/units.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define BLOCK_SIZE (256 * MIB)

enum {
    ALIGNMENT = 64
};

size_t arena_room(const struct arena *arena)
{
    struct memory_limits limits = memory_limits_read();
    return MIN(limits.available, limits.resident - MIN(arena->used, limits.resident));
}

static bool add_block(struct arena *arena, size_t size, struct error *error)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) {
        return error_set(error, "cannot reserve %s of memory: %s", units_bytes(size).text,
                         strerror(errno));
    }
    madvise(start, size, MADV_HUGEPAGE);
    *ARRAY_ADD(&arena->blocks) = (struct arena_block){start, size};
    arena->used_of_last_block = 0;
    return true;
}

void *arena_take(struct arena *arena, size_t size, struct error *error)
{
    size_t room = arena_room(arena);
    if (size > room) {
        error_format(error, "it needs another %s of memory, and %s is available",
                     units_bytes(size).text, units_bytes(room).text);
        return NULL;
    }
    size = roundup(size, ALIGNMENT);
    size_t count = arena->blocks.count;
    if ((count == 0 || size > arena->blocks.items[count - 1].size - arena->used_of_last_block) &&
        !add_block(arena, MAX(size, BLOCK_SIZE), error)) {
        return NULL;
    }
    char *memory = arena->blocks.items[arena->blocks.count - 1].start + arena->used_of_last_block;
    arena->used_of_last_block += size;
    arena->used += size;
    return memory;
}

void arena_free(struct arena *arena)
{
    for (size_t i = 0; i < arena->blocks.count; i++) {
        munmap(arena->blocks.items[i].start, arena->blocks.items[i].size);
    }
    free(arena->blocks.items);
}
