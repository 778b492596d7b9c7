/* Notices that this process did not run for a while: Ctrl-Z, a frozen container, a laptop asleep.
 * A server's silence over such a time proves nothing. It belongs to its loop's thread. */
#ifndef WEIR_CLIENT_SUSPENSION_H
#define WEIR_CLIENT_SUSPENSION_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* All zero if there was none. */
struct suspension {
    int64_t resumed_ns; /* the end of the last */
    /* Of the last that was long enough for a server to give up on its connections. */
    int64_t long_resumed_ns;
    int64_t long_ns;
};

struct suspension_watch;

struct suspension_watch *suspension_watch_create(struct event_base *loop);
void suspension_watch_destroy(struct suspension_watch *watch);

/* It watches only while something is awaited, since the loop need not turn otherwise. */
void suspension_watch_set_awaiting(struct suspension_watch *watch, bool awaiting);

/* Knows of one that has only just ended, whichever event the loop runs first. */
struct suspension suspension_last(struct suspension_watch *watch);

#endif
