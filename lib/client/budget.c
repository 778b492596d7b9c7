#include "lib/client/budget.h"

#include "lib/base/memory_limits.h"
#include "lib/base/units.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

/* A thread measures the process again once it has asked for this much. */
#define MEASURING_STEP_BYTES (2 * MIB)
/* A text below this makes a tree that is within the budget's margin. */
#define SMALL_TEXT_BYTES (64 * KIB)
/* Larger trees are built one at a time, so that two threads do not count on the same room. */
#define LARGE_TREE_BYTES (16 * MIB)

struct footprint {
    size_t mapped;
    size_t resident;
};

static pthread_once_t set_up_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t large_tree_lock = PTHREAD_MUTEX_INITIALIZER;
static struct footprint most;
static int statm; /* kept open, so that a shortage of descriptors does not blind it */

static struct footprint measure(void)
{
    char text[128] = "";
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (pread(statm, text, sizeof text - 1, 0) <= 0) {
        return (struct footprint){0};
    }
    char *rest = NULL;
    size_t mapped_pages = strtoull(text, &rest, 10);
    return (struct footprint){mapped_pages * page, strtoull(rest, NULL, 10) * page};
}

/* A quarter of the memory is left for writing the result. Of the address space it is half, because
 * a buffer that doubles takes its addresses long before it fills them. */
static void set_up(void)
{
    struct memory_limits limits = memory_limits_read();
    statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    most = (struct footprint){SIZE_MAX, limits.resident / 4 * 3};
    if (MIN(limits.address_space, limits.data) != SIZE_MAX) {
        size_t mapped = measure().mapped;
        most.mapped = MIN(limits.address_space / 2 + mapped / 2, limits.data / 2 + mapped);
    }
    memory_limits_fit_allocator();
}

size_t budget_room(void)
{
    pthread_once(&set_up_once, set_up);
    struct footprint now = measure();
    return MIN(most.mapped - MIN(now.mapped, most.mapped),
               most.resident - MIN(now.resident, most.resident));
}

bool budget_admit(size_t bytes)
{
    static _Thread_local size_t unmeasured = MEASURING_STEP_BYTES;
    unmeasured += bytes;
    if (unmeasured < MEASURING_STEP_BYTES) {
        return true;
    }
    bool admitted = bytes < budget_room() || (malloc_trim(0) && bytes < budget_room());
    unmeasured = admitted ? 0 : MEASURING_STEP_BYTES;
    return admitted;
}

bool budget_refuse(struct error *error)
{
    pthread_once(&set_up_once, set_up);
    return error_set(error, "Weir would pass its memory budget of %s, which follows from %s",
                     units_bytes(MIN(most.mapped, most.resident)).text,
                     most.mapped < most.resident ? "ulimit -v or -d"
                                                 : "the memory of this machine or container");
}

cJSON *budget_parse_json(const char *bytes, size_t length, bool *over_budget, struct error *error)
{
    *over_budget = false;
    if (length < SMALL_TEXT_BYTES) {
        return json_parse(bytes, length, error);
    }
    size_t tree_bytes = json_parse_cost(bytes, length) + length; /* callers copy its strings */
    if (tree_bytes > LARGE_TREE_BYTES) {
        pthread_mutex_lock(&large_tree_lock);
    }
    *over_budget = !budget_admit(tree_bytes) && !budget_refuse(error);
    cJSON *tree = *over_budget ? NULL : json_parse(bytes, length, error);
    if (tree_bytes > LARGE_TREE_BYTES) {
        pthread_mutex_unlock(&large_tree_lock);
    }
    return tree;
}
