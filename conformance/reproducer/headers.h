/* The headers that reach a target, with the names of variables in place of its secrets. */
#ifndef WEIR_CONFORMANCE_REPRODUCER_HEADERS_H
#define WEIR_CONFORMANCE_REPRODUCER_HEADERS_H

#include "lib/client/target/target.h"

/* Its value is `text`, and then that of the environment's `variable` unless that is NULL. */
struct shown_header {
    char *name;
    char *text;
    char *variable;
};

struct shown_headers {
    struct shown_header *items;
    size_t count;
    size_t capacity;
};

struct shown_headers shown_headers_of(const struct target *target);
void shown_headers_free(struct shown_headers *headers);

#endif
