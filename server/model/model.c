/* Puts a network on a back end, and presents the two to the engine as an executor. */
#include "server/model/model.h"

#include "lib/base/process.h"
#include "server/model/network.h"
#include "server/model/quantise.h"

#include <math.h>
#include <stdio.h>

enum {
    /* Each result takes a row of logits. However many sequences run, a prompt that is scored gets
     * this many of a step, which is enough for the products to pay for reading their weights. */
    MIN_EXTRA_RESULTS = 128,
};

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

static size_t weights_size(const struct loader *loader)
{
    const struct model_shape *shape = &loader->config->shape;
    size_t attention_rows = (size_t)2 * (shape->heads + shape->kv_heads) * shape->head_size;
    size_t layer_rows = attention_rows + (size_t)3 * shape->intermediate;
    size_t in_layers = shape->layers * layer_rows * shape->hidden;
    size_t in_tables =
        (size_t)shape->vocabulary * shape->hidden * (loader->config->tied_head ? 1 : 2);
    if (loader->quantise_bits != 0) {
        return quantised_size(loader->quantise_bits == 4 ? FORMAT_INT4 : FORMAT_INT8, in_layers) +
               quantised_size(FORMAT_INT8, in_tables);
    }
    return loader->checkpoint != NULL ? checkpoint_size(loader->checkpoint)
                                      : (in_layers + in_tables) * sizeof(uint16_t);
}

static struct backend_settings settle(const struct model_settings *settings,
                                      const struct loader *loader)
{
    const struct model_config *config = loader->config;
    const struct backend_defaults *defaults = &settings->backend->defaults;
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
        .score_scale = config->score_scale,
        .weights_size = weights_size(loader),
        .max_step_tokens = step_tokens,
        .max_step_spans = spans,
        .extra_results = results - spans,
        .max_context = settings->max_context > 0 ? settings->max_context : config->max_context,
        .threads = settings->threads,
        .gpu = settings->gpu,
        .use_graphs = settings->use_graphs,
        .memory_share = defaults->memory_share / (float)(1 + settings->replicas_to_come),
        .memory_reserved = settings->replicas_to_come * weights_size(loader),
    };
}

static bool load(struct model *model, const struct model_settings *settings,
                 const struct backend_settings *device, struct loader *loader)
{
    model->backend = loader->backend = settings->backend->create(device, loader->error);
    if (model->backend == NULL) {
        return false;
    }
    int32_t cores = process_core_count();
    loader->workspace.pool =
        pool_create(settings->threads > 0 ? MIN(settings->threads, cores) : cores, loader->error);
    if (loader->workspace.pool == NULL) {
        return false;
    }
    model->network = network_load(loader);
    pool_destroy(loader->workspace.pool);
    free(loader->workspace.blocks.items);
    return model->network != NULL &&
           settings->backend->prepare(model->backend, network_forward, model->network,
                                      &model->executor.pages, loader->error);
}

static struct executor *create(const struct model_settings *settings, struct loader *loader)
{
    const struct backend_defaults *defaults = &settings->backend->defaults;
    struct backend_settings device = settle(settings, loader);
    struct model *model = MEMORY_NEW(struct model, 1);
    model->executor = (struct executor){
        .pages = (int32_t)howmany((int64_t)settings->kv_tokens, KV_PAGE_TOKENS),
        .max_step_tokens = device.max_step_tokens,
        .max_step_spans = device.max_step_spans,
        .extra_results = device.extra_results,
        .embedding_size = device.shape.hidden,
        .steps_in_flight = defaults->steps_in_flight,
        .launch = launch,
        .amend = amend,
        .collect = collect,
        .destroy = destroy,
    };
    if (!load(model, settings, &device, loader)) {
        destroy(&model->executor);
        return NULL;
    }
    model->executor.cheap_rows = model->backend->cheap_rows;
    if (settings->kv_tokens == 0) {
        model->executor.cache_allowance =
            (int32_t)ceilf((float)model->executor.pages * defaults->cache_share);
    }
    const char *quantised = loader->quantise_bits == 4   ? ", int4"
                            : loader->quantise_bits == 8 ? ", int8"
                                                         : "";
    snprintf(model->executor.description, sizeof model->executor.description, "%s%s%s",
             model->backend->description, settings->random_weights ? ", random weights" : "",
             quantised);
    return &model->executor;
}

/* Random weights for a quantised model get its width, so that they cost about what it would. */
static bool choose_bits(const struct model_settings *settings, struct loader *loader)
{
    const struct packing_config *packing = &loader->config->packing;
    loader->quantise_bits = settings->quantise_bits;
    if (settings->random_weights && settings->quantise_bits == 0) {
        loader->quantise_bits = packing->bits;
    }
    return settings->random_weights || settings->quantise_bits == 0 ||
           packing->packer == PACKER_NONE ||
           error_set(loader->error, "%s is quantised already; leave out --quantize",
                     settings->folder);
}

struct executor *model_executor_create(const struct model_settings *settings, struct error *error)
{
    struct model_config config;
    struct loader loader = {&config, .error = error};
    if (!model_config_load(settings->folder, &config, error) || !choose_bits(settings, &loader)) {
        return NULL;
    }
    if (settings->random_weights) {
        return create(settings, &loader);
    }
    loader.checkpoint = checkpoint_open(settings->folder, error);
    if (loader.checkpoint == NULL) {
        return NULL;
    }
    struct executor *executor = create(settings, &loader);
    checkpoint_close(loader.checkpoint);
    return executor;
}
