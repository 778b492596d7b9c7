/* Threads for work that would hold up the event loop. The loop submits a task, a worker runs it,
 * and the loop is then told; in between, the task belongs to the worker. */
#ifndef WEIR_API_WORKERS_H
#define WEIR_API_WORKERS_H

#include "lib/base/error.h"

#include <event2/event.h>

struct task {
    void (*run)(void *context);  /* on a worker */
    void (*done)(void *context); /* on the loop */
    void *context;
    bool is_long; /* one worker takes none of these, so that they cannot hold up the others */
    bool is_waiting;
    struct task *prev;
    struct task *next;
};

struct workers;
struct workers *workers_create(struct event_base *base, struct error *error);

/* Calls `done` for every task, whether or not it has run. */
void workers_destroy(struct workers *workers);

void workers_submit(struct workers *workers, struct task *task);

/* False when the task has begun. Otherwise neither of its functions will be called. */
bool workers_withdraw(struct workers *workers, struct task *task);

#endif
