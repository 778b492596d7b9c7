#include "server/model/loader.h"

#include "kernels/weights.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "server/model/quantise.h"
#include "server/model/unpack.h"

#include <math.h>

/* The caller frees it. */
static char *module_name(const struct loader *loader, const struct module_names *names,
                         enum module module)
{
    return module < MODULE_ATTENTION_NORM
               ? text_copy(names->modules[module])
               : text_format("%s.%d.%s", names->layers, loader->layer, names->modules[module]);
}

/* Back ends pair value i of a head with value i + head_size / 2. A score does not depend on the
 * order of the values, as long as queries and keys share it, so this gives the model's value that
 * belongs in each place. Those that do not rotate fill the pairs whose frequency is 0. */
static int32_t value_for_place(const struct model_config *config, int32_t place)
{
    int32_t half = config->shape.head_size / 2;
    return 2 * (place % half) + place / half;
}

static const void *reorder_heads(struct loader *loader, const void *rows, int32_t count,
                                 size_t row_size)
{
    int32_t head_size = loader->config->shape.head_size;
    char *reordered = workspace_take(&loader->workspace, count, row_size);
    for (int32_t row = 0; row < count; row++) {
        int32_t source = row - row % head_size + value_for_place(loader->config, row % head_size);
        memcpy(reordered + row * row_size, (const char *)rows + source * row_size, row_size);
    }
    return reordered;
}

/* Takes the first `rows` off `whole`, for `module`. */
static struct host_tensor split_off(struct loader *loader, struct host_tensor *whole, int32_t rows,
                                    enum module module)
{
    struct host_tensor part = *whole;
    part.rows = rows;
    size_t row_size = part.columns * format_size(part.format);
    bool reorders = loader->config->family->rotates_neighbours &&
                    (module == MODULE_QUERY || module == MODULE_KEY);
    whole->data = (const char *)whole->data + rows * row_size;
    part.data = reorders ? reorder_heads(loader, part.data, rows, row_size) : part.data;
    if (format_is_quantised(part.format)) {
        size_t groups = (size_t)(part.columns / part.quantisation.group);
        whole->quantisation.scalings += rows * groups;
        if (reorders) {
            part.quantisation.scalings =
                reorder_heads(loader, part.quantisation.scalings, rows, groups * sizeof(uint32_t));
        }
    }
    return part;
}

/* A vector, which has a `kind`, comes as one column. */
static bool take_module(struct loader *loader, enum module module, const char *kind,
                        struct host_tensor *tensor)
{
    char *name = module_name(loader, loader->config->family->names, module);
    bool taken;
    if (kind == NULL) {
        taken = unpack_matrix(loader->checkpoint, &loader->config->packing, name,
                              &loader->workspace, tensor, loader->error);
    } else {
        char *full_name = text_format("%s.%s", name, kind);
        taken = checkpoint_take(loader->checkpoint, full_name, tensor, loader->error);
        free(full_name);
    }
    free(name);
    return taken;
}

/* By Llama's names, since a random tensor cannot be split. */
static void make_random(const struct loader *loader, enum module module, const char *kind,
                        struct host_tensor *tensor)
{
    char *name = module_name(loader, &llama_names, module);
    char *full_name = text_format("%s.%s", name, kind != NULL ? kind : "weight");
    tensor->format = FORMAT_RANDOM;
    tensor->seed = random_stream(0, full_name).state;
    free(name);
    free(full_name);
}

/* Fills `tensors` like `pattern`, each with its own rows. Returns their number. */
static int32_t take_parts(struct loader *loader, struct parts parts, const char *kind,
                          struct host_tensor pattern, struct host_tensor *tensors)
{
    const char *const *names = loader->config->family->names->modules + parts.first;
    struct host_tensor whole = pattern;
    int32_t count = 0;
    for (; parts.sizes[count] != 0 && !loader->failed; count++) {
        if (loader->checkpoint == NULL) {
            tensors[count] = pattern;
            tensors[count].rows = parts.sizes[count];
            make_random(loader, parts.first + count, kind, &tensors[count]);
            continue;
        }
        if (count == 0 || !text_equal(names[count], names[count - 1])) {
            whole = pattern;
            for (int32_t i = count; parts.sizes[i] != 0 && text_equal(names[i], names[count]);
                 i++) {
                whole.rows += parts.sizes[i];
            }
            loader->failed = !take_module(loader, parts.first + count, kind, &whole);
        }
        if (!loader->failed) {
            tensors[count] = split_off(loader, &whole, parts.sizes[count], parts.first + count);
        }
    }
    return count;
}

static bool are_alike(const struct host_tensor *first, const struct host_tensor *second)
{
    const int32_t *inputs = first->quantisation.inputs;
    const int32_t *others = second->quantisation.inputs;
    if (!format_is_quantised(first->format) && !format_is_quantised(second->format)) {
        return true;
    }
    return first->format == second->format &&
           first->quantisation.group == second->quantisation.group &&
           (inputs != NULL && others != NULL
                ? memcmp(inputs, others, first->columns * sizeof *inputs) == 0
                : inputs == others);
}

static bool check_quantised(const struct loader *loader, enum module first,
                            const struct host_tensor *tensors, int32_t count)
{
    if (first == MODULE_TABLE && tensors[0].quantisation.inputs != NULL) {
        return error_set(loader->error, "a g_idx for the embedding table is not supported");
    }
    for (int32_t i = 1; i < count; i++) {
        if (!are_alike(&tensors[0], &tensors[i])) {
            const char *const *names = loader->config->family->names->modules + first;
            return error_set(loader->error,
                             "in layer %d, %s and %s differ in their bits, groups or g_idx, which "
                             "is not supported: Weir multiplies them as one matrix",
                             loader->layer, names[0], names[i]);
        }
    }
    return true;
}

/* Errors in the table and the head reach the logits undiluted, so those get 8 bits. */
static bool quantise_parts(struct loader *loader, enum module first, struct host_tensor *tensors,
                           int32_t count)
{
    bool four_bits = loader->quantise_bits == 4 && first >= MODULE_ATTENTION_NORM;
    for (int32_t i = 0; i < count; i++) {
        if (tensors[i].columns % SMALLEST_GROUP != 0) {
            return error_set(loader->error,
                             "--quantize needs sizes that are multiples of %d, and this model has "
                             "one of %d",
                             SMALLEST_GROUP, tensors[i].columns);
        }
        quantise(&tensors[i], four_bits ? FORMAT_INT4 : FORMAT_INT8, &loader->workspace);
    }
    return true;
}

static void after_upload(struct loader *loader, bool uploaded)
{
    if (!uploaded && !loader->failed) {
        loader->failed = true;
        error_prepend(loader->error, "cannot load the model");
    }
    workspace_clear(&loader->workspace);
    if (loader->checkpoint != NULL) {
        checkpoint_release(loader->checkpoint);
    }
}

const struct matrix *loader_matrix(struct loader *loader, struct parts parts, int32_t columns,
                                   enum product_ending ending, float gain)
{
    struct host_tensor pattern = {.columns = columns, .spread = gain * sqrtf(3 / (float)columns)};
    struct host_tensor tensors[MAX_PARTS];
    int32_t count = take_parts(loader, parts, NULL, pattern, tensors);
    const struct matrix *matrix = NULL;
    if (!loader->failed && check_quantised(loader, parts.first, tensors, count) &&
        (loader->quantise_bits == 0 || quantise_parts(loader, parts.first, tensors, count))) {
        matrix = loader->backend->operations->matrix_create(loader->backend, tensors, count, ending,
                                                            loader->error);
    }
    after_upload(loader, matrix != NULL);
    return matrix;
}

const struct vector *loader_vector(struct loader *loader, struct parts parts, const char *kind,
                                   float center, float spread)
{
    struct host_tensor pattern = {.columns = 1, .center = center, .spread = spread};
    struct host_tensor tensors[MAX_PARTS];
    int32_t count = take_parts(loader, parts, kind, pattern, tensors);
    const struct vector *vector = NULL;
    if (!loader->failed) {
        for (int32_t i = 0; i < count; i++) {
            tensors[i].columns = parts.sizes[i];
            tensors[i].rows = 1;
        }
        vector = loader->backend->operations->vector_create(loader->backend, tensors, count,
                                                            loader->error);
    }
    after_upload(loader, vector != NULL);
    return vector;
}

static struct stored_tensor *find_weights(const struct loader *loader, enum module module)
{
    char *name = text_format("%s.weight", loader->config->family->names->modules[module]);
    struct stored_tensor *stored = checkpoint_find(loader->checkpoint, name);
    free(name);
    return stored;
}

/* Some checkpoints store a tied head a second time. If that copy differs, it counts, as it does in
 * transformers. */
bool loader_head_is_table(struct loader *loader)
{
    if (!loader->config->tied_head || loader->checkpoint == NULL) {
        return loader->config->tied_head;
    }
    const struct stored_tensor *table = find_weights(loader, MODULE_TABLE);
    struct stored_tensor *head = find_weights(loader, MODULE_HEAD);
    if (table == NULL || head == NULL) {
        return true;
    }
    head->used = head->dtype == table->dtype && head->size == table->size &&
                 memcmp(head->data, table->data, head->size) == 0;
    checkpoint_release(loader->checkpoint);
    return head->used;
}
