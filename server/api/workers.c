#include "server/api/workers.h"

#include "lib/base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

enum {
    WORKER_COUNT = 3
};

struct workers {
    pthread_t threads[WORKER_COUNT];
    size_t thread_count;
    int wake_descriptor;
    struct event *wake;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct task *waiting;
    struct task *finished;
    int long_count; /* of the tasks that are running */
    bool stopping;
};

static struct task *oldest_allowed(const struct workers *workers)
{
    struct task *task = workers->waiting;
    while (task != NULL && task->is_long && workers->long_count == WORKER_COUNT - 1) {
        task = task->next;
    }
    return task;
}

static struct task *take_task(struct workers *workers)
{
    while (oldest_allowed(workers) == NULL && !workers->stopping) {
        pthread_cond_wait(&workers->changed, &workers->lock);
    }
    struct task *task = workers->stopping ? NULL : oldest_allowed(workers);
    if (task != NULL) {
        DL_DELETE(workers->waiting, task);
        task->is_waiting = false;
        workers->long_count += task->is_long;
    }
    return task;
}

static void *work(void *context)
{
    struct workers *workers = context;
    pthread_mutex_lock(&workers->lock);
    for (struct task *task = take_task(workers); task != NULL; task = take_task(workers)) {
        pthread_mutex_unlock(&workers->lock);
        task->run(task->context);
        pthread_mutex_lock(&workers->lock);
        workers->long_count -= task->is_long;
        pthread_cond_signal(&workers->changed);
        DL_APPEND(workers->finished, task);
        eventfd_write(workers->wake_descriptor, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static void report_done(struct task *tasks)
{
    struct task *task = NULL;
    struct task *next = NULL;
    DL_FOREACH_SAFE (tasks, task, next) {
        task->done(task->context);
    }
}

static void on_wake(evutil_socket_t descriptor, short what UNUSED, void *context)
{
    struct workers *workers = context;
    eventfd_t count = 0;
    eventfd_read(descriptor, &count);
    pthread_mutex_lock(&workers->lock);
    struct task *finished = workers->finished;
    workers->finished = NULL;
    pthread_mutex_unlock(&workers->lock);
    report_done(finished);
}

struct workers *workers_create(struct event_base *base, struct error *error)
{
    int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (descriptor < 0) {
        error_format(error, "cannot make an eventfd: %s", strerror(errno));
        return NULL;
    }
    struct workers *workers = MEMORY_NEW(struct workers, 1);
    workers->wake_descriptor = descriptor;
    workers->wake = event_new(base, descriptor, EV_READ | EV_PERSIST, on_wake, workers);
    event_add(workers->wake, NULL);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    for (; workers->thread_count < WORKER_COUNT; workers->thread_count++) {
        int problem = pthread_create(&workers->threads[workers->thread_count], NULL, work, workers);
        if (problem != 0) {
            error_format(error, "cannot start a thread: %s", strerror(problem));
            workers_destroy(workers);
            return NULL;
        }
    }
    return workers;
}

void workers_destroy(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->thread_count; i++) {
        pthread_join(workers->threads[i], NULL);
    }
    report_done(workers->finished);
    report_done(workers->waiting);
    event_free(workers->wake);
    close(workers->wake_descriptor);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void workers_submit(struct workers *workers, struct task *task)
{
    pthread_mutex_lock(&workers->lock);
    task->is_waiting = true;
    DL_APPEND(workers->waiting, task);
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}

bool workers_withdraw(struct workers *workers, struct task *task)
{
    pthread_mutex_lock(&workers->lock);
    bool was_waiting = task->is_waiting;
    if (was_waiting) {
        DL_DELETE(workers->waiting, task);
        task->is_waiting = false;
    }
    pthread_mutex_unlock(&workers->lock);
    return was_waiting;
}
