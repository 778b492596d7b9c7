#include "lib/base/memory_limits.h"

#include "lib/base/file.h"
#include "lib/base/macros.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The size that follows `label` in a file of the system; `fallback` where there is none. */
static size_t read_size(const char *path, const char *label, size_t unit, size_t fallback)
{
    struct buffer text = {0};
    file_read(path, MIB, &text, &(struct error){0});
    const char *place = strstr(buffer_text(&text), label);
    size_t count = place != NULL ? strtoull(place + strlen(label), NULL, 10) : 0; /* 0 for "max" */
    buffer_free(&text);
    return count != 0 ? count * unit : fallback;
}

static size_t resource_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(resource, &limit);
    return limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : SIZE_MAX;
}

struct memory_limits memory_limits_read(void)
{
    size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t container = read_size("/sys/fs/cgroup/memory.max", "", 1, SIZE_MAX);
    container = read_size("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1, container);
    return (struct memory_limits){
        .resident = MIN(machine, container),
        .available = read_size("/proc/meminfo", "MemAvailable:", KIB, SIZE_MAX),
        .address_space = resource_limit(RLIMIT_AS),
        .data = resource_limit(RLIMIT_DATA),
    };
}

static size_t left_of(size_t limit, const char *label)
{
    size_t used = read_size("/proc/self/status", label, KIB, 0);
    return limit - MIN(limit, used);
}

size_t memory_limits_room(void)
{
    struct memory_limits limits = memory_limits_read();
    size_t resident = left_of(limits.resident, "RssAnon:");
    size_t addresses = left_of(limits.address_space, "VmSize:");
    size_t data = left_of(limits.data, "VmData:");
    return MIN(MIN(limits.available, resident), MIN(addresses, data));
}

void memory_limits_fit_allocator(void)
{
    if (resource_limit(RLIMIT_AS) != SIZE_MAX || resource_limit(RLIMIT_DATA) != SIZE_MAX) {
        mallopt(M_ARENA_MAX, 1);
    }
}
