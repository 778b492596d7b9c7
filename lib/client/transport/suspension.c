#include "lib/client/transport/suspension.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"
#include "lib/base/memory.h"

#include <time.h>

#define TICK_NS (100 * NS_PER_MS)
/* A busy machine keeps a process waiting for less than this. */
#define SUSPENDED_NS NS_PER_S
/* Servers close an idle or unread connection after 5 s or more, some of which may have passed. */
#define LONG_SUSPENSION_NS (3 * NS_PER_S)

struct suspension_watch {
    struct event *beat;
    int64_t awake_ns; /* 0 while nothing is awaited */
    struct suspension last;
};

/* Unlike the monotonic clock, this one runs while the machine sleeps. */
static int64_t boot_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

struct suspension suspension_last(struct suspension_watch *watch)
{
    int64_t away_ns = watch->awake_ns != 0 ? boot_time_ns() - watch->awake_ns : 0;
    watch->awake_ns += away_ns;
    if (away_ns >= SUSPENDED_NS) {
        watch->last.resumed_ns = clock_now_ns();
    }
    if (away_ns >= LONG_SUSPENSION_NS) {
        watch->last.long_resumed_ns = watch->last.resumed_ns;
        watch->last.long_ns = away_ns;
    }
    return watch->last;
}

static void on_beat(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    suspension_last(context);
}

struct suspension_watch *suspension_watch_create(struct event_base *loop)
{
    struct suspension_watch *watch = MEMORY_NEW(struct suspension_watch, 1);
    watch->beat = event_new(loop, -1, EV_PERSIST, on_beat, watch);
    return watch;
}

void suspension_watch_set_awaiting(struct suspension_watch *watch, bool awaiting)
{
    if (!awaiting) {
        watch->awake_ns = 0;
        evtimer_del(watch->beat);
    } else if (watch->awake_ns == 0) {
        struct timeval interval = clock_timeval(TICK_NS);
        watch->awake_ns = boot_time_ns();
        evtimer_add(watch->beat, &interval);
    }
}

void suspension_watch_destroy(struct suspension_watch *watch)
{
    event_free(watch->beat);
    free(watch);
}
