#include "server/model/network.h"

#include <math.h>

/* Random weights keep a row's mean square near 1, times the square of these gains. Strong attention
 * would make all positions alike. */
#define TABLE_GAIN 2.0F
#define ATTENTION_GAIN 0.2F
#define NORM_SPREAD 0.1F
#define BIAS_SPREAD 0.1F

struct layer {
    struct product qkv;
    struct attention attention;
    struct product output;
    struct product gate_and_up;
    struct product down;
};

struct network {
    const struct matrix *table;
    const struct vector *norm;
    const struct matrix *head;
    int32_t layer_count;
    struct layer layers[];
};

void network_forward(struct backend *backend, const void *network)
{
    const struct network *model = network;
    const struct backend_operations *device = backend->operations;
    device->embed(backend, model->table);
    for (int32_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        device->multiply(backend, &layer->qkv);
        device->attend(backend, &layer->attention);
        device->multiply(backend, &layer->output);
        device->multiply(backend, &layer->gate_and_up);
        device->multiply(backend, &layer->down);
    }
    device->finish(backend, model->norm, model->head);
}

static const struct vector *load_norm(struct loader *loader, enum module module, int32_t size)
{
    return loader_vector(loader, (struct parts){module, {size}}, "weight", 1, NORM_SPREAD);
}

static void load_attention(struct loader *loader, struct layer *layer)
{
    const struct model_shape *shape = &loader->config->shape;
    int32_t queries = shape->heads * shape->head_size;
    int32_t keys = shape->kv_heads * shape->head_size;

    struct parts qkv = {MODULE_QUERY, {queries, keys, keys}};
    layer->qkv = (struct product){.input = ACTIVATION_HIDDEN, .output = ACTIVATION_QKV};
    layer->qkv.norm = load_norm(loader, MODULE_ATTENTION_NORM, shape->hidden);
    layer->qkv.matrix = loader_matrix(loader, qkv, shape->hidden, PRODUCT_STORE, 1);
    if (loader->config->qkv_biases) {
        layer->qkv.bias = loader_vector(loader, qkv, "bias", 0, BIAS_SPREAD);
    }
    if (loader->config->family->head_norms) {
        layer->attention.query_norm = load_norm(loader, MODULE_QUERY_NORM, shape->head_size);
        layer->attention.key_norm = load_norm(loader, MODULE_KEY_NORM, shape->head_size);
    }

    struct parts output = {MODULE_OUTPUT, {shape->hidden}};
    layer->output = (struct product){
        .input = ACTIVATION_ATTENTION, .ending = PRODUCT_ADD, .output = ACTIVATION_HIDDEN};
    layer->output.matrix = loader_matrix(loader, output, queries, PRODUCT_ADD, ATTENTION_GAIN);
}

static void load_feed_forward(struct loader *loader, struct layer *layer)
{
    const struct model_shape *shape = &loader->config->shape;

    struct parts both = {MODULE_GATE, {shape->intermediate, shape->intermediate}};
    layer->gate_and_up = (struct product){
        .input = ACTIVATION_HIDDEN, .ending = PRODUCT_SWIGLU, .output = ACTIVATION_GATED};
    layer->gate_and_up.norm = load_norm(loader, MODULE_FEED_FORWARD_NORM, shape->hidden);
    layer->gate_and_up.matrix = loader_matrix(loader, both, shape->hidden, PRODUCT_SWIGLU, 1);

    struct parts down = {MODULE_DOWN, {shape->hidden}};
    layer->down = (struct product){
        .input = ACTIVATION_GATED, .ending = PRODUCT_ADD, .output = ACTIVATION_HIDDEN};
    layer->down.matrix = loader_matrix(loader, down, shape->intermediate, PRODUCT_ADD, 1);
}

static const struct matrix *load_table(struct loader *loader, enum module module)
{
    const struct model_shape *shape = &loader->config->shape;
    struct parts table = {module, {shape->vocabulary}};
    return loader_matrix(loader, table, shape->hidden, PRODUCT_STORE, TABLE_GAIN);
}

struct network *network_load(struct loader *loader)
{
    const struct model_shape *shape = &loader->config->shape;
    struct network *network =
        memory_zeroed(1, sizeof *network + shape->layers * sizeof *network->layers);

    bool shared = loader_head_is_table(loader);
    network->table = load_table(loader, MODULE_TABLE);
    network->head = shared ? network->table : load_table(loader, MODULE_HEAD);
    /* With random weights of one sign here, a tied head would only repeat its input. */
    struct parts norm = {MODULE_FINAL_NORM, {shape->hidden}};
    network->norm = loader_vector(loader, norm, "weight", 0, sqrtf(3));
    network->layer_count = shape->layers;
    for (int32_t i = 0; i < shape->layers; i++) {
        loader->layer = network->layers[i].attention.layer = i;
        load_attention(loader, &network->layers[i]);
        load_feed_forward(loader, &network->layers[i]);
    }
    if (loader->failed || (loader->checkpoint != NULL &&
                           !checkpoint_check_all_taken(loader->checkpoint, loader->error))) {
        free(network);
        return NULL;
    }
    return network;
}
