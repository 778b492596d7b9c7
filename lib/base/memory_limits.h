/* How much memory the system allows this process. SIZE_MAX stands for no limit. */
#ifndef WEIR_BASE_MEMORY_LIMITS_H
#define WEIR_BASE_MEMORY_LIMITS_H

#include <stddef.h>

struct memory_limits {
    size_t resident;      /* the machine's memory, or its container's if that is less */
    size_t available;     /* what other programs leave of the machine's, just now */
    size_t address_space; /* ulimit -v */
    size_t data;          /* ulimit -d */
};

struct memory_limits memory_limits_read(void);

/* The most that the process could still take under all of them. */
size_t memory_limits_room(void);

/* Under a limit on addresses, keeps each thread from reserving 64 MiB that it may never use. */
void memory_limits_fit_allocator(void);

#endif
