#include "lib/base/process.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

static _Atomic int64_t interrupted_ns;

/* Launchers such as timeout and mpirun signal both the process and its group, so two signals in
 * quick succession count as one. A closing terminal hangs up more than once, with nobody there to
 * be impatient. */
static void on_interrupt(int number)
{
    int64_t now_ns = clock_now_ns();
    int64_t first_ns = 0;
    if (!atomic_compare_exchange_strong(&interrupted_ns, &first_ns, now_ns) &&
        now_ns - first_ns >= NS_PER_S && number != SIGHUP) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void process_catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) {
        sigaction(SIGHUP, &action, NULL);
    }
}

bool process_interrupted(void)
{
    return atomic_load_explicit(&interrupted_ns, memory_order_relaxed) != 0;
}

int64_t process_raise_file_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int64_t)MIN(limit.rlim_cur, INT32_MAX);
}

/* A container's share of the processor, in cores; INT_MAX where there is no limit. */
static int quota_cores(void)
{
    struct buffer text = {0};
    struct error ignored;
    file_read("/sys/fs/cgroup/cpu.max", KIB, &text, &ignored); /* "QUOTA PERIOD" or "max PERIOD" */
    char *rest = NULL;
    long quota_us = strtol(buffer_text(&text), &rest, 10);
    long period_us = strtol(rest, NULL, 10);
    buffer_free(&text);
    return quota_us > 0 && period_us > 0 ? (int)howmany(quota_us, period_us) : INT_MAX;
}

int process_core_count(void)
{
    cpu_set_t cores;
    int allowed = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    int quota = quota_cores();
    return MIN(allowed, quota);
}
