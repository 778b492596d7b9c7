/* How one text departs from the text that it should have been. A change of mind in the model gives
 * other words from some point on; a broken pipeline loses, doubles or moves some, and leaves the
 * rest intact. */
#ifndef WEIR_CONFORMANCE_JUDGES_DIFFERENCE_H
#define WEIR_CONFORMANCE_JUDGES_DIFFERENCE_H

#include <stdbool.h>
#include <stddef.h>

enum difference_kind {
    DIFFERENCE_NONE,
    DIFFERENCE_CHANGED,
    DIFFERENCE_CHARACTERS, /* only outside ASCII */
    DIFFERENCE_SWAP,
    DIFFERENCE_GAP,
    DIFFERENCE_EXTRA,
};

struct difference {
    enum difference_kind kind;
    size_t offset; /* of the first byte that differs */
};

struct difference difference_between(const char *expected, const char *actual);

/* A swap, a gap or extra text. */
bool difference_is_structural(enum difference_kind kind);

/* "lost text", as in "a stream lost text". */
const char *difference_verb(enum difference_kind kind);

/* The length of the shortest start of `text` that, repeated at least three times, makes all of it;
 * 0 when there is none. */
size_t text_period(const char *text);

#endif
