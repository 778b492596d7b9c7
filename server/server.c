#include "server/server.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "server/api/log.h"
#include "server/api/request_memory.h"

#include <signal.h>
#include <unistd.h>

#define DRAIN_POLL_NS (10 * NS_PER_MS)
/* For clients to take the errors that end their requests. */
#define CLOSE_GRACE_NS (1 * NS_PER_S)

const struct server_settings server_defaults = {
    .prefix_cache = true,
    /* A step's tokens arrive together, and a harness takes bursts of over 8 for buffering. */
    .max_drafted = 6,
    .drain_timeout_ns = 25 * NS_PER_S,
    .limits = {.max_connections = 65536,
               .idle_timeout_ns = 120 * NS_PER_S,
               .write_timeout_ns = 60 * NS_PER_S},
    .api = {.max_queue = 4096, .health_timeout_ns = 60 * NS_PER_S},
};

struct server {
    const struct server_settings *settings;
    struct event_base *base;
    struct engine *engine;
    struct api *api;
    struct http_server *http;
    struct event *drain_poll;
    enum {
        SERVER_SERVING,
        SERVER_DRAINING,
        SERVER_CLOSING, /* every request has been ended */
    } phase;
    int64_t deadline_ns; /* of the phase */
};

static void enter_phase(struct server *server, int phase, int64_t duration_ns)
{
    struct timeval interval = clock_timeval(DRAIN_POLL_NS);
    server->phase = phase;
    server->deadline_ns = clock_now_ns() + duration_ns;
    event_add(server->drain_poll, &interval);
    event_active(server->drain_poll, EV_TIMEOUT, 0);
}

static void end_requests(struct server *server, int status, const char *message)
{
    api_abort(server->api, status, message);
    enter_phase(server, SERVER_CLOSING, CLOSE_GRACE_NS);
}

static void on_drain_poll(evutil_socket_t descriptor UNUSED, short what UNUSED, void *context)
{
    struct server *server = context;
    if (http_server_is_busy(server->http) && clock_now_ns() < server->deadline_ns) {
        return;
    }
    if (server->phase == SERVER_DRAINING) {
        end_requests(server, HTTP_STATUS_UNAVAILABLE, "the server is shutting down");
    } else {
        event_base_loopexit(server->base, NULL);
    }
}

static void on_signal(evutil_socket_t signal UNUSED, short what UNUSED, void *context)
{
    struct server *server = context;
    if (server->phase != SERVER_SERVING) {
        server->deadline_ns = 0;
        return;
    }
    if (http_server_is_busy(server->http) && request_log_has_room(0)) {
        console_line("draining: open requests have %s to finish; a second signal ends them now",
                     units_duration(server->settings->drain_timeout_ns).text);
    }
    api_drain(server->api);
    enter_phase(server, SERVER_DRAINING, server->settings->drain_timeout_ns);
}

static void on_engine_wake(evutil_socket_t descriptor UNUSED, short what UNUSED, void *context)
{
    struct server *server = context;
    engine_dispatch(server->engine);
    const char *failure = engine_failure(server->engine);
    if (failure != NULL && server->phase != SERVER_CLOSING) {
        char *message = text_format("the engine failed: %s", failure);
        console_error("%s", message);
        end_requests(server, HTTP_STATUS_INTERNAL_ERROR, message);
        free(message);
    }
}

static void run_loop(struct server *server)
{
    struct event *events[] = {
        evsignal_new(server->base, SIGTERM, on_signal, server),
        evsignal_new(server->base, SIGINT, on_signal, server),
        event_new(server->base, engine_wake_descriptor(server->engine), EV_READ | EV_PERSIST,
                  on_engine_wake, server),
    };
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        event_add(events[i], NULL);
    }
    server->drain_poll = event_new(server->base, -1, EV_PERSIST, on_drain_poll, server);
    console_line("listening on %s", http_server_url(server->http));
    event_base_dispatch(server->base);
    event_free(server->drain_poll);
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        event_free(events[i]);
    }
}

static bool serve(struct server *server, int socket, const struct served_model *model,
                  struct faults *faults, struct error *error)
{
    struct engine_gauges capacity = engine_gauges(server->engine);
    struct outlet_filter *filter = faults_start(faults, server->base, &capacity);
    server->api =
        api_create(server->base, &server->settings->api, model, server->engine, filter, error);
    if (server->api == NULL) {
        close(socket);
        return false;
    }
    struct http_application application = api_application(server->api);
    server->http =
        http_server_create(server->base, socket, &server->settings->limits, &application, error);
    if (server->http != NULL) {
        console_line("memory for requests: %zu MiB, and at most %zu MiB for one",
                     application.memory->limit / MIB, application.memory->holder_limit / MIB);
        run_loop(server);
        http_server_destroy(server->http);
    }
    api_destroy(server->api);
    return server->http != NULL;
}

static void describe(const struct served_model *model, const struct replicas *replicas)
{
    console_line("serving %s%s, with a context of %s tokens", model->name,
                 model->simulated ? " (a simulated model: its text and timing are made up)" : "",
                 units_count(model->max_context).text);
    for (size_t i = 0; i < replicas->executors.count; i++) {
        const struct executor *executor = replicas->executors.items[i];
        console_line("replica %zu: %s; KV cache of %s tokens; up to %s sequences at once", i,
                     executor->description,
                     units_count((int64_t)executor->pages * KV_PAGE_TOKENS).text,
                     units_count(executor->max_step_spans).text);
    }
}

enum status server_run(const struct server_settings *settings, int socket,
                       struct replicas *replicas, struct faults *faults)
{
    struct error error;
    struct engine_settings engine_settings = {replicas->max_context, settings->prefix_cache,
                                              settings->max_drafted};
    struct server server = {settings};
    request_memory_prepare_allocator();
    server.engine = engine_create(replicas->executors.items, replicas->executors.count,
                                  &engine_settings, &error);
    if (server.engine == NULL) {
        replicas->executors.count = 0;
        close(socket);
        console_error("%s", error.message);
        return STATUS_FAILED;
    }
    struct served_model model = {settings->model_name,
                                 replicas->card,
                                 replicas->simulated,
                                 engine_max_context(server.engine),
                                 replicas->executors.items[0]->embedding_size,
                                 grammars_create(replicas->card)};
    describe(&model, replicas);
    replicas->executors.count = 0;

    server.base = event_base_new();
    bool served = serve(&server, socket, &model, faults, &error);
    if (!served) {
        console_error("%s", error.message);
    }
    event_base_free(server.base);
    if (engine_gauges(server.engine).stalled_ns > settings->api.health_timeout_ns) {
        console_error("the engine is stuck in a step; leaving without waiting for it");
        _exit(STATUS_FAILED);
    }
    enum status status =
        served && engine_failure(server.engine) == NULL ? STATUS_PASSED : STATUS_FAILED;
    engine_destroy(server.engine);
    grammars_destroy(model.grammars);
    return status;
}
