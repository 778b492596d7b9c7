/* A child process that runs a command for Weir and keeps the end of its output. It adopts whatever
 * the command leaves behind, and ends all of it when Weir closes the socket between them, which
 * also happens when Weir is killed. */
#ifndef WEIR_LAUNCH_KEEPER_H
#define WEIR_LAUNCH_KEEPER_H

#include "lib/base/error.h"

#include <stdint.h>
#include <sys/types.h>

enum {
    KEEPER_OUTPUT_BYTES = 128 * 1024 /* a dump of every thread, and the log of a reload */
};

struct keeper {
    pid_t process;
    int socket;
};

enum keeper_order {
    KEEPER_START,
    KEEPER_STOP, /* is answered once every process has gone */
    KEEPER_REPORT,
};

struct keeper_report {
    int exit_code;    /* as a shell gives it; -1 while the command runs */
    uint64_t written; /* bytes of output over all starts */
    size_t length;
    char output[KEEPER_OUTPUT_BYTES]; /* the last of them, of the latest start */
};

bool keeper_create(struct keeper *keeper, const char *command, struct error *error);
void keeper_destroy(struct keeper *keeper);

/* The caller frees the report. */
struct keeper_report *keeper_ask(const struct keeper *keeper, enum keeper_order order);

#endif
