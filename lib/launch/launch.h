/* A server that Weir starts from a shell command, on a loopback port that stays the same across
 * restarts. However Weir ends, the server and all that it started end too. One thread uses a
 * launch; there may be several launches. */
#ifndef WEIR_LAUNCH_LAUNCH_H
#define WEIR_LAUNCH_LAUNCH_H

#include "lib/base/status.h"
#include "lib/client/target/target.h"

#define LAUNCH_PORT "{port}"

struct launch;

/* Reserves a port for each LAUNCH_PORT in `command`, and starts nothing yet. Each start may take
 * `ready_timeout_ns`. It forks, and adds to the process's secrets, so call it before any thread
 * starts. */
struct launch *launch_create(const char *command, int64_t ready_timeout_ns, struct error *error);

/* Ends the server, and returns when its last process has gone. NULL is allowed. */
void launch_destroy(struct launch *launch);

/* `text` with the port in place of each LAUNCH_PORT. The caller frees it. */
char *launch_expand(const struct launch *launch, const char *text);

/* Ends the server if it runs, starts it, and blocks until `target` answers for its models. A server
 * may still load its model on the first request. STATUS_USAGE: the shell could not run the command.
 */
enum status launch_start(struct launch *launch, const struct target *target, struct error *error);

/* The code with which the command ended by itself, as a shell gives it; -1 while it runs. */
int launch_exit_code(const struct launch *launch);

/* "was killed by SIGSEGV" or "exited with 1"; NULL while it runs. The caller frees it. */
char *launch_ending(const struct launch *launch);

/* Marks the present end of the server's output. */
uint64_t launch_mark(const struct launch *launch);

/* The last lines that the server wrote since `mark`, or since its latest start if that is later,
 * less secrets and colours, and then how it ended if it has. NULL when there is nothing to say, or
 * `launch` is NULL. The caller frees it. */
char *launch_output(const struct launch *launch, uint64_t mark);

#endif
