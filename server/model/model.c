/* Puts a network on a back end, and presents the two to the engine as an executor. */
#include "server/model/model.h"

#include "kernels/cpu/arena.h"
#include "lib/base/units.h"
#include "server/model/network.h"

#include <stdio.h>

enum {
    /* A CPU's pages take memory once used, so its prefix cache gets only this part of the pool. */
    CPU_CACHE_FRACTION = 8,
    /* Each result takes a row of logits. However many sequences run, a prompt that is scored gets
     * this many of a step, which is enough for the products to pay for reading their weights. */
    MIN_EXTRA_RESULTS = 128,
};

struct device_defaults {
    int32_t max_running;
    int32_t max_step_tokens;
    int32_t steps_in_flight;
    float memory_share;
    int32_t cheap_rows;
};

/* A CPU reaches its peak at some dozens of rows, so a larger step would only hold up the streams
 * that share it with a prompt. It also shares its memory with other programs. Its cheap rows
 * were measured at 18 for bf16 with AVX-512, and a GPU's are hundreds by its bandwidth and rate.
 * Both are taken lower, since too few only forgo some gain, and too many lose time. */
static const struct device_defaults cpu_defaults = {128, 256, 1, 0.5F, 12};
static const struct device_defaults gpu_defaults = {1024, 4096, STEPS_IN_FLIGHT, 0.9F, 32};

struct model {
    struct executor executor;
    struct backend *backend;
    struct network *network;
};

struct backend *model_executor_backend(struct executor *executor)
{
    return ((struct model *)executor)->backend;
}

static bool launch(struct executor *executor, const struct step *step, struct error *error)
{
    struct backend *backend = model_executor_backend(executor);
    return backend->operations->launch(backend, step, error);
}

static bool amend(struct executor *executor, const struct step *step, struct error *error)
{
    struct backend *backend = model_executor_backend(executor);
    return backend->operations->amend(backend, step, error);
}

static bool collect(struct executor *executor, struct span_result *results, struct error *error)
{
    struct backend *backend = model_executor_backend(executor);
    return backend->operations->collect(backend, results, error);
}

static void destroy(struct executor *executor)
{
    struct model *model = (struct model *)executor;
    if (model->backend != NULL) {
        model->backend->operations->destroy(model->backend);
    }
    free(model->network);
    free(model);
}

static size_t count_weights(const struct model_config *config)
{
    const struct model_shape *shape = &config->shape;
    size_t attention_rows = (size_t)2 * (shape->heads + shape->kv_heads) * shape->head_size;
    size_t layer_rows = attention_rows + (size_t)3 * shape->intermediate;
    size_t table_rows = (size_t)shape->vocabulary * (config->tied_head ? 1 : 2);
    return (shape->layers * layer_rows + table_rows) * shape->hidden;
}

/* Asked before anything is loaded, since the system kills a process that fills its memory. */
static bool fits_in_memory(const struct model_config *config, const struct checkpoint *checkpoint,
                           struct error *error)
{
    size_t value_size = checkpoint != NULL ? checkpoint_value_size(checkpoint) : sizeof(uint16_t);
    size_t needed = count_weights(config) * value_size;
    size_t room = arena_room(&(struct arena){0});
    return needed <= room ||
           error_set(error,
                     "the model's weights need %s of memory, and %s is available; use a GPU or a "
                     "smaller model",
                     units_bytes(needed).text, units_bytes(room).text);
}

static struct backend_settings settle(const struct model_settings *settings,
                                      const struct model_config *config,
                                      const struct device_defaults *defaults)
{
    int32_t running = settings->max_running > 0 ? settings->max_running : defaults->max_running;
    /* Every running sequence needs a token of each step, and prompts need room beside them. */
    int32_t step_tokens = settings->max_step_tokens > 0
                              ? settings->max_step_tokens
                              : MAX(defaults->max_step_tokens, running + defaults->max_running);
    int32_t spans = MIN(running, step_tokens);
    int32_t results = MIN(step_tokens, MAX(defaults->max_running, spans + MIN_EXTRA_RESULTS));
    return (struct backend_settings){
        .shape = config->shape,
        .rope_frequencies = config->rope_frequencies,
        .max_step_tokens = step_tokens,
        .max_step_spans = spans,
        .extra_results = results - spans,
        .max_context = settings->max_context > 0 ? settings->max_context : config->max_context,
        .threads = settings->threads,
        .gpu = settings->gpu,
        .use_graphs = settings->use_graphs,
        .memory_share = defaults->memory_share / (float)(1 + settings->replicas_to_come),
        .memory_reserved = settings->replicas_to_come * count_weights(config) * sizeof(uint16_t),
    };
}

static bool load(struct model *model, const struct model_settings *settings,
                 const struct model_config *config, const struct backend_settings *device,
                 struct error *error)
{
    struct checkpoint *checkpoint = NULL;
    if (!settings->random_weights) {
        checkpoint = checkpoint_open(settings->folder, error);
        if (checkpoint == NULL) {
            return false;
        }
    }
    if (settings->backend != &cpu_backend || fits_in_memory(config, checkpoint, error)) {
        model->backend = settings->backend->create(device, error);
    }
    if (model->backend != NULL) {
        model->network = network_load(config, checkpoint, model->backend, error);
    }
    if (checkpoint != NULL) {
        checkpoint_close(checkpoint);
    }
    return model->network != NULL &&
           settings->backend->prepare(model->backend, network_forward, model->network,
                                      &model->executor.pages, error);
}

struct executor *model_executor_create(const struct model_settings *settings, struct error *error)
{
    struct model_config config;
    if (!model_config_load(settings->folder, &config, error)) {
        return NULL;
    }
    const struct device_defaults *defaults =
        settings->backend == &cpu_backend ? &cpu_defaults : &gpu_defaults;
    struct backend_settings device = settle(settings, &config, defaults);
    struct model *model = MEMORY_NEW(struct model, 1);
    model->executor = (struct executor){
        .pages = (int32_t)howmany((int64_t)settings->kv_tokens, KV_PAGE_TOKENS),
        .max_step_tokens = device.max_step_tokens,
        .max_step_spans = device.max_step_spans,
        .extra_results = device.extra_results,
        .cheap_rows = defaults->cheap_rows,
        .embedding_size = config.shape.hidden,
        .steps_in_flight = defaults->steps_in_flight,
        .launch = launch,
        .amend = amend,
        .collect = collect,
        .destroy = destroy,
    };
    if (!load(model, settings, &config, &device, error)) {
        destroy(&model->executor);
        return NULL;
    }
    if (defaults == &cpu_defaults && settings->kv_tokens == 0) {
        model->executor.cache_allowance = howmany(model->executor.pages, CPU_CACHE_FRACTION);
    }
    snprintf(model->executor.description, sizeof model->executor.description, "%s%s",
             model->backend->description, settings->random_weights ? ", random weights" : "");
    return &model->executor;
}
