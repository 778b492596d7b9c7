/* Starting a thread, which like an allocation ends the process when it fails. */
#ifndef WEIR_BENCH_THREAD_H
#define WEIR_BENCH_THREAD_H

#include "lib/base/console.h"
#include "lib/base/status.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static inline pthread_t thread_start(void *(*run)(void *), void *context)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, context);
    if (failure != 0) {
        console_error("cannot start a thread (%s); lower --threads", strerror(failure));
        _Exit(STATUS_NO_VERDICT);
    }
    return thread;
}

#endif
