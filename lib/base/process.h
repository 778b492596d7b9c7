/* What belongs to the whole process: signals, limits and cores. */
#ifndef WEIR_BASE_PROCESS_H
#define WEIR_BASE_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

/* From now on SIGINT, SIGTERM and SIGHUP only set a flag, so that a run can write what it measured.
 * A further SIGINT or SIGTERM, a second or more later, ends the process. Under nohup, SIGHUP stays
 * ignored. */
void process_catch_interrupts(void);
bool process_interrupted(void);

/* Raises the limit on open files as far as is allowed, and returns it. */
int64_t process_raise_file_limit(void);

/* The cores that this process may keep busy, by its affinity and its container's quota. */
int process_core_count(void);

#endif
