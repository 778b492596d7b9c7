/* Which path leads where, who may pass, and the pages that need no generation. */
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "server/api/job.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define TRITON_VERSION "/versions/1"

struct page {
    struct buffer body;
    const char *content_type;
    struct problem problem; /* when the page cannot be given */
};

static bool write_live(const struct api *api UNUSED, struct page *page)
{
    buffer_append_text(&page->body, "{\"status\":\"ok\"}");
    return true;
}

static bool is_open(const struct api *api, struct problem *problem)
{
    *problem = (struct problem){HTTP_STATUS_UNAVAILABLE, "shutting_down"};
    return !api->draining || error_set(&problem->error, "the server is shutting down");
}

static bool write_health(const struct api *api, struct page *page)
{
    struct engine_gauges gauges = engine_gauges(api->engine);
    if (api->filter != NULL) {
        api->filter->edit_gauges(api->filter, &gauges);
    }
    if (gauges.stalled_ns > api->settings.health_timeout_ns) {
        page->problem = (struct problem){HTTP_STATUS_UNAVAILABLE, "engine_stalled"};
        return error_set(&page->problem.error,
                         "the engine has work, but has made no progress for %s",
                         units_duration(gauges.stalled_ns).text);
    }
    return is_open(api, &page->problem) && write_live(api, page);
}

static bool write_metrics(const struct api *api, struct page *page)
{
    struct engine_gauges gauges = engine_gauges(api->engine);
    for (const struct job *job = api->jobs; job != NULL; job = job->next) {
        gauges.waiting +=
            job->submitted_count > 0 ? (int64_t)(job->choice_count - job->submitted_count) : 0;
    }
    if (api->filter != NULL && !api->filter->edit_gauges(api->filter, &gauges)) {
        page->problem = (struct problem){HTTP_STATUS_NOT_FOUND};
        return error_set(&page->problem.error, "this server has no metrics");
    }
    page->content_type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_write(api->metrics, &gauges, &page->body);
    metrics_write_memory(api->metrics, &api->memory.pool, &page->body);
    return true;
}

static bool write_model(const struct api *api, struct page *page)
{
    buffer_append_text(&page->body, "{\"id\":");
    write_text(&page->body, api->model.name);
    buffer_printf(&page->body,
                  ",\"object\":\"model\",\"created\":%" PRId64
                  ",\"owned_by\":\"weir\",\"max_model_len\":%d,\"simulated\":%s}",
                  api->started_s, api->model.max_context, api->model.simulated ? "true" : "false");
    return true;
}

static bool write_models(const struct api *api, struct page *page)
{
    buffer_append_text(&page->body, "{\"object\":\"list\",\"data\":[");
    write_model(api, page);
    buffer_append_text(&page->body, "]}");
    return true;
}

static bool write_triton_server(const struct api *api UNUSED, struct page *page)
{
    buffer_append_text(&page->body, "{\"name\":\"weir\",\"version\":\"" WEIR_VERSION
                                    "\",\"extensions\":[\"generate\"]}");
    return true;
}

static bool write_triton_model(const struct api *api, struct page *page)
{
    buffer_append_text(&page->body, "{\"name\":");
    write_text(&page->body, api->model.name);
    buffer_printf(&page->body,
                  ",\"versions\":[\"1\"],\"platform\":\"%s\","
                  "\"inputs\":[{\"name\":\"text_input\",\"datatype\":\"BYTES\",\"shape\":[1]}],"
                  "\"outputs\":[{\"name\":\"text_output\",\"datatype\":\"BYTES\",\"shape\":[-1]}]}",
                  api->model.simulated ? "weir_simulated" : "weir");
    return true;
}

static bool write_triton_index(const struct api *api, struct page *page)
{
    buffer_append_text(&page->body, "[{\"name\":");
    write_text(&page->body, api->model.name);
    buffer_append_text(&page->body, ",\"version\":\"1\",\"state\":\"READY\"}]");
    return true;
}

/* The first match is taken. A star stands for the model's name, which may hold slashes. */
static const struct route {
    const char *method;
    const char *path;
    const struct endpoint *endpoint;
    bool (*write_page)(const struct api *api, struct page *page);
    bool needs_no_key;
} routes[] = {
    {"POST", "/v1/chat/completions", &chat_endpoint},
    {"POST", "/v1/completions", &completions_endpoint},
    {"POST", "/v1/responses", &responses_endpoint},
    {"POST", "/v1/messages", &messages_endpoint},
    {"POST", "/v1/messages/count_tokens", &count_tokens_endpoint},
    {"POST", "/v1/embeddings", &embeddings_endpoint},
    {"POST", "/tokenize", &tokenize_endpoint},
    {"POST", "/detokenize", &detokenize_endpoint},
    {"GET", "/health", .write_page = write_health, .needs_no_key = true},
    {"GET", "/metrics", .write_page = write_metrics},
    {"GET", "/v1/models", .write_page = write_models},
    {"GET", "/v1/models/*", .write_page = write_model},
    {"GET", "/v2", .write_page = write_triton_server},
    {"GET", "/v2/health/live", .write_page = write_live, .needs_no_key = true},
    {"GET", "/v2/health/ready", .write_page = write_health, .needs_no_key = true},
    {"POST", "/v2/repository/index", .write_page = write_triton_index},
    {"POST", "/v2/models/*/generate", &triton_endpoint},
    {"POST", "/v2/models/*/generate_stream", &triton_stream_endpoint},
    {"GET", "/v2/models/*/ready", .write_page = write_health},
    {"GET", "/v2/models/*", .write_page = write_triton_model},
};

/* `*model` becomes what the star stood for, which the caller frees. */
static bool path_matches(const char *pattern, const char *path, char **model)
{
    const char *star = strchr(pattern, '*');
    if (star == NULL) {
        return text_equal(pattern, path);
    }
    size_t before = (size_t)(star - pattern);
    size_t fixed = strlen(pattern) - 1;
    if (strlen(path) <= fixed || strncmp(path, pattern, before) != 0 ||
        !text_ends_with(path, star + 1)) {
        return false;
    }
    *model = text_copy_bytes(path + before, strlen(path) - fixed);
    if (text_ends_with(*model, TRITON_VERSION)) {
        (*model)[strlen(*model) - strlen(TRITON_VERSION)] = '\0';
    }
    return true;
}

static const struct route *find_route(const char *path, char **model)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (path_matches(routes[i].path, path, model)) {
            return &routes[i];
        }
    }
    return NULL;
}

/* Takes as long wherever the two differ. */
static bool is_secret(const char *given, const char *secret)
{
    size_t secret_length = strlen(secret);
    size_t given_length = strlen(given);
    volatile unsigned difference = given_length != secret_length;
    for (size_t i = 0; i < given_length; i++) {
        difference |= (unsigned char)(given[i] ^ secret[i % secret_length]);
    }
    return difference == 0;
}

static bool has_key(const struct api *api, struct http_exchange *exchange, struct problem *problem)
{
    static const char scheme[] = "Bearer ";
    const char *given = http_header(exchange, "Authorization");
    const char *bare = http_header(exchange, "x-api-key");
    if (api->settings.key == NULL || (bare != NULL && is_secret(bare, api->settings.key)) ||
        (given != NULL && strncasecmp(given, scheme, strlen(scheme)) == 0 &&
         is_secret(given + strlen(scheme), api->settings.key))) {
        return true;
    }
    http_add_header(exchange, "WWW-Authenticate", "Bearer");
    *problem = (struct problem){HTTP_STATUS_UNAUTHORIZED, "invalid_api_key"};
    return error_set(
        &problem->error,
        "the API key is %s; send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'",
        given == NULL && bare == NULL ? "missing" : "wrong");
}

static bool may_pass(const struct api *api, struct http_exchange *exchange,
                     const struct route *route, const char *model, struct problem *problem)
{
    const char *method = http_method(exchange);
    if ((route == NULL || !route->needs_no_key) && !has_key(api, exchange, problem)) {
        return false;
    }
    if (route == NULL) {
        *problem = (struct problem){HTTP_STATUS_NOT_FOUND, "unknown_url"};
        return error_set(&problem->error,
                         "there is nothing at %.200s; try /v1/models or /v1/chat/completions",
                         http_path(exchange));
    }
    if (!text_equal(route->method, text_equal(method, "HEAD") ? "GET" : method)) {
        http_add_header(exchange, "Allow", route->method);
        *problem = (struct problem){HTTP_STATUS_WRONG_METHOD, "wrong_method"};
        return error_set(&problem->error, "this path takes only %s", route->method);
    }
    return (model == NULL || served_model_is(&api->model, model, problem)) &&
           (route->endpoint == NULL || is_open(api, problem));
}

/* Whose shape an error has. */
static const struct endpoint *refusing_endpoint(const struct route *route, const char *path)
{
    if (route != NULL && route->endpoint != NULL) {
        return route->endpoint;
    }
    if (text_starts_with(path, "/v1/messages")) {
        return &messages_endpoint;
    }
    return text_starts_with(path, "/v2") ? &triton_endpoint : &chat_endpoint;
}

void api_handle(void *context, struct http_exchange *exchange)
{
    struct api *api = context;
    char *model = NULL;
    const struct route *route = find_route(http_path(exchange), &model);
    struct page page = {.content_type = HTTP_JSON};
    if (api->draining) {
        http_add_header(exchange, "Connection", "close");
    }
    bool passes = may_pass(api, exchange, route, model, &page.problem);
    if (passes && route->endpoint != NULL) {
        job_start(api, exchange, route->endpoint);
    } else if (passes && route->write_page(api, &page)) {
        http_reply(exchange, HTTP_STATUS_OK, page.content_type, &page.body);
    } else {
        api_refuse(api, exchange, refusing_endpoint(route, http_path(exchange)), &page.problem);
    }
    buffer_free(&page.body);
    free(model);
}
