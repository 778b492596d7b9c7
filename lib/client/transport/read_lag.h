/* Measures how long bytes wait in the kernel before a loop reads them, in two ways.
 *
 * One read in each tick peeks at the kernel's receive time. That alone would miss a long stall,
 * which makes few reads, and whose queued segments are merged under the latest time. So each tick
 * also counts how late it fired, and a tick that is very late stands for all that it displaced.
 * The samples are thus spread evenly over time. */
#ifndef WEIR_CLIENT_READ_LAG_H
#define WEIR_CLIENT_READ_LAG_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

typedef void (*lag_listener)(void *context, int64_t lag_ns);

struct read_lag;
struct read_lag *read_lag_create(struct event_base *loop, lag_listener listener, void *context);

/* Each of these does nothing when `lag` is NULL. */
void read_lag_destroy(struct read_lag *lag);
void read_lag_watch_socket(const struct read_lag *lag, int socket);
void read_lag_before_read(struct read_lag *lag, int socket);

/* There are samples only while something is awaited. */
void read_lag_set_awaiting(struct read_lag *lag, bool awaiting);

#endif
