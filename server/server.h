/* Joins HTTP, the API and the engine on one event loop, and runs them until it is told to stop. */
#ifndef WEIR_SERVER_SERVER_H
#define WEIR_SERVER_SERVER_H

#include "lib/base/status.h"
#include "server/api/api.h"
#include "server/faults/faults.h"
#include "server/replicas.h"

struct server_settings {
    const char *model_name;
    bool prefix_cache;
    int32_t max_drafted;
    int64_t drain_timeout_ns;
    struct http_limits limits;
    struct api_settings api;
};

extern const struct server_settings server_defaults;

/* Takes `socket`, which is from http_bind, and the replicas' executors. Returns once SIGTERM or
 * SIGINT has drained the server, or with STATUS_FAILED when the engine has failed. */
enum status server_run(const struct server_settings *settings, int socket,
                       struct replicas *replicas, struct faults *faults);

#endif
