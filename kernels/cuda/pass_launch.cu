/* Chooses the kernels for each operation of a step. The choice depends on the size of the step, and
 * the bits do not. Host code only. */
#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/pass.cuh"
#include "kernels/cuda/quantised.cuh"

#include <math.h>

struct launcher {
    struct gpu *gpu;
    const struct pass *pass;
    const step_extent &extent;
    int rows; /* padded */
    /* Sums in the scratch memory that the next operation's norm is to add to the residual stream.
     */
    const bf16 *addend;
    bool rotated; /* the last product did the next operation's RoPE */
    void *values[ACTIVATION_COUNT];
};

static void *values_of(const launcher &step, enum activation activation)
{
    return step.values[activation];
}

static const float *values_of(const struct vector *vector)
{
    return vector != NULL ? vector->values : NULL;
}

static row_norm hidden_norm(const launcher &step, const struct vector *weights)
{
    const struct model_shape &shape = step.pass->shape;
    return {(float *)values_of(step, ACTIVATION_HIDDEN), shape.hidden, values_of(weights),
            shape.norm_epsilon};
}

static const struct matrix *next_weights(const launcher &step, const operation *current)
{
    const operation *end = step.pass->operations.data() + step.pass->operations.size();
    for (const operation *next = current + 1; next < end; next++) {
        if (next->kind == OPERATION_MULTIPLY || next->kind == OPERATION_FINISH) {
            return is_quantised(*next->product.matrix) ? NULL : next->product.matrix;
        }
    }
    return NULL;
}

/* Whether the next operation starts by normalising all the rows. */
static bool norm_follows(const launcher &step, const operation *current)
{
    return current != &step.pass->operations.back() && current[1].product.norm != NULL &&
           (current[1].kind == OPERATION_MULTIPLY || step.extent.counts.embeddings == 0);
}

static attention_task attention_task_of(const launcher &step, const struct attention &attention)
{
    const struct pass *pass = step.pass;
    const struct model_shape &shape = pass->shape;
    size_t layer_values = (size_t)pass->pages * shape.kv_heads * PAGE_ROWS * shape.head_size;
    return {pass->start.step,
            shape.heads,
            shape.kv_heads,
            shape.head_size,
            (float)(M_LOG2E * pass->score_scale),
            (bf16 *)values_of(step, ACTIVATION_QKV),
            pass->kv_pool + attention.layer * layer_values,
            pass->partials,
            (bf16 *)values_of(step, ACTIVATION_ATTENTION)};
}

/* A head norm needs sums from several blocks, so it keeps RoPE in a kernel of its own. */
static bool plain_rope_follows(const launcher &step, const operation *current)
{
    return current != &step.pass->operations.back() && current[1].kind == OPERATION_ATTEND &&
           current->product.output == ACTIVATION_QKV && current[1].attention.query_norm == NULL &&
           current[1].attention.key_norm == NULL;
}

static void run_stream(launcher &step, const product_task &task, const row_norm *norm,
                       const operation *current)
{
    stream_extras extras = {norm, NULL, step.pass->start.rotations, next_weights(step, current)};
    attention_task attention;
    if (task.rows <= STREAM_MAX_ROWS && plain_rope_follows(step, current)) {
        attention = attention_task_of(step, current[1].attention);
        extras.attention = &attention;
        step.rotated = true;
    }
    (is_quantised(task.weights) ? quantised_stream : product_stream)(step.gpu, task, extras);
}

static bool streams(const product_task &task)
{
    return is_quantised(task.weights)
               ? task.rows <=
                         (getenv("X_ROWS") ? atoi(getenv("X_ROWS")) : QUANTISED_STREAM_MAX_ROWS) ||
                     task.ending == ENDING_LOGITS
               : task.rows <= STREAM_MAX_ROWS;
}

static void run_product(launcher &step, product_task task, const operation *current)
{
    if (task.weights.quantised.inputs != NULL) {
        quantised_reorder(step.gpu, task, step.pass->reordered);
        task.input = step.pass->reordered;
    }
    if (streams(task)) {
        run_stream(step, task, NULL, current);
        return;
    }
    if (is_quantised(task.weights)) {
        task.weights = quantised_expand(step.gpu, task.weights, step.pass->expanded);
    }
    if (product_gated(step.gpu, task)) {
        return;
    }
    bool in_place = task.ending == ENDING_STORE || task.ending == ENDING_LOGITS;
    void *sums = in_place ? task.output : step.pass->scratch;
    if (!library_multiply(step.gpu, &step.pass->library, task, sums)) {
        product_tiled(step.gpu, task);
    } else if (task.ending == ENDING_ADD && norm_follows(step, current)) {
        step.addend = (const bf16 *)sums;
    } else if (!in_place || task.bias != NULL) {
        product_end(step.gpu, task, (const bf16 *)sums);
    }
}

static void run_normalised(launcher &step, product_task task, const operation *current)
{
    row_norm norm = hidden_norm(step, current->product.norm);
    if (task.rows <= STREAM_MAX_NORM_ROWS && task.weights.quantised.inputs == NULL) {
        run_stream(step, task, &norm, current);
        return;
    }
    rows_normalise(step.gpu, norm, step.addend, step.pass->normalised, task.rows);
    step.addend = NULL;
    task.input = step.pass->normalised;
    run_product(step, task, current);
}

static void launch_embed(launcher &step, const operation *current)
{
    const struct matrix &table = *current->product.matrix;
    const int32_t *tokens = step.pass->start.tokens;
    float *hidden = (float *)values_of(step, ACTIVATION_HIDDEN);
    if (is_quantised(table)) {
        quantised_embed(step.gpu, tokens, table, hidden, step.rows);
    } else {
        rows_embed(step.gpu, tokens, table.values, hidden, table.columns, step.rows);
    }
}

static void launch_multiply(launcher &step, const operation *current)
{
    static const ending_kind endings[] = {ENDING_STORE, ENDING_ADD, ENDING_SWIGLU};
    static_assert(PRODUCT_STORE == 0 && PRODUCT_ADD == 1 && PRODUCT_SWIGLU == 2, "in that order");
    const struct product &product = current->product;
    product_task task = {*product.matrix,
                         (const bf16 *)values_of(step, product.input),
                         step.rows,
                         endings[product.ending],
                         values_of(product.bias),
                         values_of(step, product.output)};
    if (product.norm != NULL) {
        run_normalised(step, task, current);
    } else {
        run_product(step, task, current);
    }
}

static void launch_attend(launcher &step, const operation *current)
{
    const struct attention &attention = current->attention;
    attention_task task = attention_task_of(step, attention);
    if (!step.rotated) {
        rope_task rope = {step.pass->start.rotations, values_of(attention.query_norm),
                          values_of(attention.key_norm), step.pass->shape.norm_epsilon};
        attention_rope(step.gpu, task, rope, step.extent.counts.rows);
    }
    step.rotated = false;
    if (step.extent.counts.prefill_tiles > 0) {
        attention_prefill(step.gpu, task, step.extent.counts.prefill_tiles);
    }
    for (size_t round = 0; round < step.extent.rounds.size(); round++) {
        attention_decode(step.gpu, task, (int)round, step.extent.rounds[round]);
    }
}

void pass_sample(struct gpu *gpu, const struct pass *pass, int32_t samples)
{
    const activation_buffer &logits = pass->activations[ACTIVATION_LOGITS];
    sampling_run(gpu,
                 {pass->start.step, pass->shape.vocabulary, (int32_t)logits.row_values,
                  (const float *)logits.values, (float *)pass->scratch, pass->slices,
                  pass->sampled},
                 samples);
}

static void launch_finish(launcher &step, const operation *current)
{
    const struct pass *pass = step.pass;
    const step_counts &counts = step.extent.counts;
    if (counts.embeddings > 0) {
        rows_write_embeddings(step.gpu, hidden_norm(step, current->product.norm), pass->start.step,
                              counts.embeddings);
    }
    if (counts.samples == 0) {
        return;
    }
    const struct matrix &head = *current->product.matrix;
    float *logits = (float *)values_of(step, ACTIVATION_LOGITS);
    run_normalised(step, {head, NULL, padded_rows(counts.samples), ENDING_LOGITS, NULL, logits},
                   current);
    pass_sample(step.gpu, pass, counts.samples);
}

/* The first operation that no later token depends on, if the pass finishes; else NULL. */
static const operation *first_for_outputs(const struct pass *pass)
{
    const operation *first = &pass->operations.back();
    if (first->kind != OPERATION_FINISH) {
        return NULL;
    }
    while (first != pass->operations.data() && first[-1].kind == OPERATION_MULTIPLY) {
        first--;
    }
    return first;
}

/* Goes on with only the rows that have an output. Returns false if there is none. */
static bool keep_outputs(launcher &step)
{
    const step_counts &counts = step.extent.counts;
    int outputs = counts.samples + counts.embeddings;
    auto gather = [&](enum activation source, const activation_buffer &target) {
        rows_gather_outputs(step.gpu, step.pass->start.step, step.values[source], target.values,
                            activation_row_bytes(target), step.rows);
        step.values[source] = target.values;
    };
    if (outputs > 0 && counts.samples < counts.rows) {
        step.rows = padded_rows(outputs);
        gather(ACTIVATION_HIDDEN, step.pass->output_hidden);
        gather(ACTIVATION_ATTENTION, step.pass->output_attention);
    }
    return outputs > 0;
}

void pass_launch(struct gpu *gpu, const struct pass *pass, const step_extent &extent)
{
    /* In the order of operation_kind. */
    static void (*const launchers[])(launcher &, const operation *) = {
        launch_embed, launch_multiply, launch_attend, launch_finish};
    launcher step = {gpu, pass, extent, padded_rows(extent.counts.rows), NULL};
    for (int i = 0; i < ACTIVATION_COUNT; i++) {
        step.values[i] = pass->activations[i].values;
    }
    const operation *narrows = first_for_outputs(pass);
    rows_start(gpu, pass->start, step.rows);
    gpu->overlapping = gpu->can_overlap;
    for (const operation &current : pass->operations) {
        if (&current == narrows && !keep_outputs(step)) {
            break;
        }
        launchers[current.kind](step, &current);
    }
    gpu->overlapping = false;
}
