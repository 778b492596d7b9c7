/* A growable array for what grows with a run or a dataset. Past a few MiB it is mapped from a
 * nameless file in $TMPDIR, or else /var/tmp, and only the pages used last stay in this process. So
 * memory is flat, as long as items are reached through LARGE_AT. Where no file can be had, the
 * array stays in memory.
 *
 * All zero is empty. Any number of threads may read one that none is changing. */
#ifndef WEIR_BASE_LARGE_ARRAY_H
#define WEIR_BASE_LARGE_ARRAY_H

#include "lib/base/memory.h"

struct large_file;

#define LARGE_ARRAY_OF(type)                                      \
    struct {                                                      \
        type *items;                                              \
        size_t count;                                             \
        size_t capacity;                                          \
        struct large_file *file; /* NULL while it is in memory */ \
    }

#define LARGE_ITEM_SIZE(array) sizeof(__typeof__(*(array)->items))

/* The address of an item. */
#define LARGE_AT(array, index) \
    (large_note_use((array)->file, LARGE_ITEM_SIZE(array)), &(array)->items[index])

/* Adds that many uninitialised items, and gives the address of the first. */
#define LARGE_EXTEND(array, added)                                                   \
    ((array)->items = large_grow((array)->items, &(array)->capacity, &(array)->file, \
                                 (array)->count, (added), LARGE_ITEM_SIZE(array)),   \
     &(array)->items[((array)->count += (added)) - (added)])
#define LARGE_ADD(array) LARGE_EXTEND(array, 1)

/* As qsort does. */
#define LARGE_SORT(array, compare)                                                   \
    ((array)->items = large_sort((array)->items, &(array)->capacity, &(array)->file, \
                                 (array)->count, LARGE_ITEM_SIZE(array), (compare)))

#define LARGE_FREE(array) \
    (large_free((array)->items, (array)->file), (void)(*(array) = (__typeof__(*(array))){0}))

/* Tells it that `bytes` more of it are being used, other than through LARGE_AT. */
void large_note_use(struct large_file *file, size_t bytes);

/* For the macros. */
NEVER_NULL void *large_grow(void *items, size_t *capacity, struct large_file **file, size_t count,
                            size_t added, size_t item_size);
void *large_sort(void *items, size_t *capacity, struct large_file **file, size_t count,
                 size_t item_size, int (*compare)(const void *, const void *));
void large_free(void *items, struct large_file *file);

#endif
