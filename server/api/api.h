/* The routes of the server, between HTTP and the engine. It belongs to the HTTP loop. */
#ifndef WEIR_API_API_H
#define WEIR_API_API_H

#include "server/outlet/filter.h"

struct api_settings {
    const char *key;            /* NULL lets everyone in */
    int32_t max_queue;          /* sequences held beyond those that can run at once */
    int32_t request_memory_mib; /* 0 goes by the memory that is available */
    int64_t health_timeout_ns;
    bool quiet;
};

struct api;

/* What it is given must outlive it. `filter` may be NULL. */
struct api *api_create(struct event_base *base, const struct api_settings *settings,
                       const struct served_model *model, struct engine *engine,
                       struct outlet_filter *filter, struct error *error);

/* After api_abort, and after the HTTP server is gone. */
void api_destroy(struct api *api);

struct http_application api_application(struct api *api);

/* From now on new work, and /health, get 503. */
void api_drain(struct api *api);

/* Drains, and ends every open request with this error. */
void api_abort(struct api *api, int status, const char *message);

#endif
