/* Stop strings, matched in time linear in the text however many there are (Aho-Corasick). */
#ifndef WEIR_ANSWER_STOP_H
#define WEIR_ANSWER_STOP_H

#include "lib/base/buffer.h"

#include <stdint.h>

/* Prepared once for all the choices of a request. Strings that are empty, or are not UTF-8, can
 * never match. */
struct stop_set;
struct stop_set *stop_set_create(const struct buffer *strings, size_t count);
void stop_set_destroy(struct stop_set *stops);

/* In bytes. `stops` may be NULL. */
size_t stop_set_size(const struct stop_set *stops);

/* How one text stands against a set. All zero is the start of the text. */
struct stop_search {
    int32_t state;
    /* The end of the text so far that begins some stop string. Once one is found, its length. */
    size_t suspect_length;
    bool found;
};

/* Reads on until a stop string ends, and returns how many bytes that took; all of them if none
 * does. Of those that end at the same byte, the longest counts. Without `may_stop`, one that
 * ends in these bytes is passed over. */
size_t stop_search_advance(struct stop_search *search, const struct stop_set *stops, bool may_stop,
                           const char *bytes, size_t length);

#endif
