#include "lib/client/transport/read_lag.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"
#include "lib/base/memory.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define TICK_NS (5 * NS_PER_MS)

struct read_lag {
    struct event *tick;
    lag_listener listener;
    void *context;
    bool awaiting;
    int64_t due_ns; /* 0 while no tick is set */
    bool has_peeked;
    int64_t peeked_ns;
};

static void set_tick(struct read_lag *lag)
{
    struct timeval delay = clock_timeval(TICK_NS);
    lag->due_ns = clock_now_ns() + TICK_NS;
    lag->has_peeked = false;
    lag->peeked_ns = 0;
    evtimer_add(lag->tick, &delay);
}

static void on_tick(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct read_lag *lag = context;
    int64_t late_ns = clock_now_ns() - lag->due_ns;
    lag->listener(lag->context, MAX(late_ns, lag->peeked_ns));
    for (late_ns -= TICK_NS; late_ns > 0; late_ns -= TICK_NS) {
        lag->listener(lag->context, late_ns);
    }
    lag->due_ns = 0;
    if (lag->awaiting) {
        set_tick(lag);
    }
}

struct read_lag *read_lag_create(struct event_base *loop, lag_listener listener, void *context)
{
    struct read_lag *lag = MEMORY_NEW(struct read_lag, 1);
    *lag = (struct read_lag){evtimer_new(loop, on_tick, lag), listener, context};
    return lag;
}

void read_lag_destroy(struct read_lag *lag)
{
    if (lag != NULL) {
        event_free(lag->tick);
        free(lag);
    }
}

void read_lag_watch_socket(const struct read_lag *lag, int socket)
{
    if (lag != NULL) {
        setsockopt(socket, SOL_SOCKET, SO_TIMESTAMPNS, &(int){1}, sizeof(int));
    }
}

void read_lag_before_read(struct read_lag *lag, int socket)
{
    if (lag == NULL || lag->has_peeked) {
        return;
    }
    lag->has_peeked = true;
    char byte = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    /* Reading from a socket that was reset would use up the error that libcurl is about to get. */
    int queued = 0;
    if (ioctl(socket, FIONREAD, &queued) != 0 || queued == 0 ||
        recvmsg(socket, &message, MSG_PEEK | MSG_DONTWAIT) != 1) {
        return;
    }
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header != NULL && header->cmsg_type == SCM_TIMESTAMPNS) {
        struct timespec received;
        memcpy(&received, CMSG_DATA(header), sizeof received);
        /* The kernel stamps packets by the wall clock. */
        lag->peeked_ns = clock_wall_ns() - (received.tv_sec * NS_PER_S + received.tv_nsec);
    }
}

void read_lag_set_awaiting(struct read_lag *lag, bool awaiting)
{
    if (lag != NULL) {
        lag->awaiting = awaiting;
        if (awaiting && lag->due_ns == 0) {
            set_tick(lag);
        }
    }
}
