/* The API's life, and what HTTP asks of it beside requests. */
#include "lib/base/clock.h"
#include "server/api/job.h"
#include "server/dialects/openai.h"

struct api *api_create(struct event_base *base, const struct api_settings *settings,
                       const struct served_model *model, struct engine *engine,
                       struct outlet_filter *filter, struct error *error)
{
    struct workers *workers = workers_create(base, error);
    if (workers == NULL) {
        return NULL;
    }
    struct engine_gauges gauges = engine_gauges(engine);
    struct api *api = MEMORY_NEW(struct api, 1);
    *api = (struct api){
        .settings = *settings,
        .model = *model,
        .base = base,
        .engine = engine,
        .filter = filter,
        .metrics = metrics_create(model->name),
        .workers = workers,
        .ids = random_stream(random_entropy(), "ids"),
        .started_s = clock_wall_ns() / NS_PER_S,
        .sequence_limit = gauges.slots + settings->max_queue,
        .sequence_window = (size_t)MAX(gauges.slots, MAX_CHOICES_PER_PROMPT),
    };
    request_memory_start(&api->memory, (size_t)settings->request_memory_mib * MIB, base, workers);
    return api;
}

void api_destroy(struct api *api)
{
    workers_destroy(api->workers);
    request_memory_stop(&api->memory);
    metrics_destroy(api->metrics);
    free(api);
}

void api_drain(struct api *api)
{
    api->draining = true;
}

void api_abort(struct api *api, int status, const char *message)
{
    struct problem problem = {status, "aborted"};
    error_format(&problem.error, "%s", message);
    api_drain(api);
    while (api->jobs != NULL) {
        job_fail(api->jobs, &problem);
    }
}

static void summarize(void *context, const struct http_summary *summary)
{
    struct api *api = context;
    metrics_count_response(api->metrics, summary->status);
    if (!api->settings.quiet) {
        request_log_add(&api->log, summary);
    }
}

static void write_refusal(struct buffer *out, int status, const char *message)
{
    struct problem problem = {status};
    error_format(&problem.error, "%s", message);
    openai_write_error(out, &problem);
}

struct http_application api_application(struct api *api)
{
    return (struct http_application){api_handle, summarize, write_refusal, api, &api->memory.pool};
}
