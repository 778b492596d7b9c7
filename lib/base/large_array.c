#include "lib/base/large_array.h"

#include "lib/base/text.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The most that stays in memory, and the step in which a file grows, is used and is sorted. */
#define STEP_BYTES (2 * MIB)

enum {
    /* Dropping pages takes time in proportion to the whole, so a huge file does it less often. */
    MAX_DROPS_PER_PASS = 512,
    GROWTH_ONE_IN = 8,
};

struct large_file {
    int descriptor;
    void *map;
    size_t size;
    _Atomic size_t used; /* since pages were last dropped. An update that is lost does no harm */
};

void large_note_use(struct large_file *file, size_t bytes)
{
    if (file == NULL) {
        return;
    }
    size_t used = atomic_load_explicit(&file->used, memory_order_relaxed) + bytes;
    if (used >= MAX(STEP_BYTES, file->size / MAX_DROPS_PER_PASS)) {
        /* The mapping is shared, so what was written stays in the file. */
        madvise(file->map, file->size, MADV_DONTNEED);
        used = 0;
    }
    atomic_store_explicit(&file->used, used, memory_order_relaxed);
}

/* Not /tmp, which is often memory. */
static struct large_file *open_file(void)
{
    const char *folder = getenv("TMPDIR");
    char *path = text_format("%s/weir-XXXXXX", folder != NULL ? folder : "/var/tmp");
    struct large_file *file = MEMORY_NEW(struct large_file, 1);
    file->descriptor = mkostemp(path, O_CLOEXEC);
    if (file->descriptor >= 0) {
        unlink(path);
    }
    free(path);
    return file;
}

/* The blocks are taken now, because a full disk would later be a SIGBUS. */
static bool enlarge(struct large_file *file, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur ||
        posix_fallocate(file->descriptor, (off_t)file->size, (off_t)(size - file->size)) != 0) {
        return false;
    }
    void *map = file->map == NULL
                    ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, 0)
                    : mremap(file->map, file->size, size, MREMAP_MAYMOVE);
    if (map == MAP_FAILED) {
        return false;
    }
    file->map = map;
    file->size = size;
    return true;
}

static void close_file(struct large_file *file)
{
    if (file->map != NULL) {
        munmap(file->map, file->size);
    }
    if (file->descriptor >= 0) {
        close(file->descriptor);
    }
    free(file);
}

void *large_grow(void *items, size_t *capacity, struct large_file **file, size_t count,
                 size_t added, size_t item_size)
{
    size_t needed = count + added;
    large_note_use(*file, added * item_size);
    if (needed <= *capacity && items != NULL) {
        return items;
    }
    if (*file == NULL && needed * item_size <= STEP_BYTES) {
        return memory_grow(items, capacity, needed, item_size);
    }
    size_t size = roundup(needed * item_size + needed * item_size / GROWTH_ONE_IN, STEP_BYTES);
    struct large_file *old = *file;
    struct large_file *grown = old != NULL ? old : open_file();
    if (!enlarge(grown, size)) {
        if (old != NULL) {
            items = memory_copy(items, count, item_size);
            *capacity = count;
        }
        close_file(grown);
        *file = NULL;
        return memory_grow(items, capacity, needed, item_size);
    }
    if (old == NULL && items != NULL) {
        memcpy(grown->map, items, count * item_size);
        free(items);
    }
    *file = grown;
    *capacity = size / item_size;
    return grown->map;
}

void large_free(void *items, struct large_file *file)
{
    if (file != NULL) {
        close_file(file);
    } else {
        free(items);
    }
}

/* A stretch of sorted items. */
struct stretch {
    const char *at;
    const char *end;
};

/* Moves the first stretch to its place among the others, which are in the order of their heads. */
static void sink_first(struct stretch *stretches, size_t count,
                       int (*compare)(const void *, const void *))
{
    for (size_t i = 1; i < count && compare(stretches[i - 1].at, stretches[i].at) > 0; i++) {
        struct stretch earlier = stretches[i];
        stretches[i] = stretches[i - 1];
        stretches[i - 1] = earlier;
    }
}

/* Sorts a step at a time, and merges the steps into a new file. */
void *large_sort(void *items, size_t *capacity, struct large_file **file, size_t count,
                 size_t item_size, int (*compare)(const void *, const void *))
{
    if (*file == NULL || count == 0) {
        if (count > 1) {
            qsort(items, count, item_size, compare);
        }
        return items;
    }
    size_t step = MAX(STEP_BYTES, (*file)->size / MAX_DROPS_PER_PASS) / item_size;
    size_t total = howmany(count, step);
    struct stretch *stretches = MEMORY_NEW(struct stretch, total);
    for (size_t i = total; i-- > 0;) {
        char *first = (char *)items + i * step * item_size;
        size_t length = MIN(step, count - i * step);
        qsort(first, length, item_size, compare);
        large_note_use(*file, length * item_size);
        stretches[i] = (struct stretch){first, first + length * item_size};
        sink_first(stretches + i, total - i, compare);
    }
    struct large_file *old = *file;
    *file = NULL;
    *capacity = 0;
    char *sorted = large_grow(NULL, capacity, file, 0, count, item_size);
    for (size_t i = 0, spent = 0; i < count; i++) {
        struct stretch *first = &stretches[spent];
        memcpy(sorted + i * item_size, first->at, item_size);
        large_note_use(old, item_size);
        large_note_use(*file, item_size);
        first->at += item_size;
        if (first->at == first->end) {
            spent++;
        } else {
            sink_first(first, total - spent, compare);
        }
    }
    free(stretches);
    close_file(old);
    return sorted;
}
