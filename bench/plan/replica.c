#include "bench/plan/replica.h"

#include "lib/base/macros.h"

/* So that a delay of just so many steps does not miss the last by a rounding error. */
#define ROUNDING_S 1e-10

void simulated_replica_free(struct simulated_replica *replica)
{
    free(replica->waiting.items);
    free(replica->starting.items);
    free(replica->decoding.items);
    free(replica->longest.items);
    free(replica->ended.items);
}

static double kv_need(const struct simulated_sequence *sequence)
{
    return (double)sequence->input_tokens + sequence->output_tokens;
}

/* Strictly by arrival, into room that there has been since `free_s`. A lone request always fits. */
static void admit(struct simulated_replica *replica, double free_s)
{
    const struct server_model *model = replica->model;
    while (replica->waiting.count > 0) {
        const struct simulated_sequence *next =
            &replica->sequences[replica->waiting.items->request];
        double running = (double)(replica->starting.count + replica->decoding.count);
        bool lacks_slot = model->slots > 0 && running >= model->slots;
        bool lacks_kv =
            model->kv_tokens > 0 && replica->kv_tokens + kv_need(next) > model->kv_tokens;
        if (running > 0 && (lacks_slot || lacks_kv)) {
            return;
        }
        replica->kv_tokens += kv_need(next);
        double delay_s =
            model->cost_s[COST_DELAY] +
            model->cost_s[COST_DELAY_TOKEN] * (next->input_tokens - next->computed_tokens);
        double due_s = fmax(free_s, heap_least(&replica->waiting)) + delay_s - ROUNDING_S;
        heap_push(&replica->starting, due_s, heap_pop(&replica->waiting));
    }
}

static double run_length_s(const struct simulated_replica *replica)
{
    double steps = replica->run_steps;
    return steps * replica->run_first_s + replica->run_growth_s * steps * (steps - 1) / 2;
}

/* Decoding goes on until a sequence ends, or until the first step by whose end a prompt is due. */
static void set_next(struct simulated_replica *replica)
{
    double due_s = heap_least(&replica->starting);
    if (replica->run_steps == 0) {
        replica->next_s = due_s;
        return;
    }
    double left_s = fdim(due_s, replica->run_from_s);
    if (!replica->run_prefills && left_s < run_length_s(replica)) {
        double linear_s = replica->run_first_s - replica->run_growth_s / 2;
        double root_s = sqrt(linear_s * linear_s + 2 * replica->run_growth_s * left_s);
        replica->run_steps = fmax(ceil(2 * left_s / (linear_s + root_s)), 1);
    }
    replica->next_s = replica->run_from_s + run_length_s(replica);
}

void simulated_replica_arrive(struct simulated_replica *replica, size_t request, double now_s)
{
    heap_push(&replica->waiting, now_s, request);
    admit(replica, now_s);
    set_next(replica);
}

/* Adds due prompts to the step that begins, and lists those that it completes in `ended`. */
static void add_prefill(struct simulated_replica *replica, double now_s)
{
    const struct server_model *model = replica->model;
    double budget = model->step_tokens > 0 ? ceil(model->step_tokens) : INFINITY;
    while (budget > 0 && heap_least(&replica->starting) <= now_s) {
        struct simulated_sequence *sequence = &replica->sequences[replica->starting.items->request];
        if (!sequence->begun) {
            double waited_s =
                fmin(now_s - heap_least(&replica->starting), model->cost_s[COST_STEP]);
            sequence->early_s = (1 - model->step_wait_share) * waited_s;
            sequence->begun = true;
            replica->run_first_s += model->cost_s[COST_PROMPT];
        }
        double tokens = fmin(sequence->input_tokens - sequence->computed_tokens, budget);
        replica->run_first_s +=
            tokens * (model->cost_s[COST_PREFILL_TOKEN] +
                      model->cost_s[COST_PREFILL_PAIR] * (sequence->computed_tokens + tokens / 2));
        budget -= tokens;
        sequence->computed_tokens += (int32_t)tokens;
        if (sequence->computed_tokens == sequence->input_tokens) {
            *ARRAY_ADD(&replica->ended) = heap_pop(&replica->starting);
        }
    }
}

static void begin_run(struct simulated_replica *replica, double now_s)
{
    const struct server_model *model = replica->model;
    double decoding = (double)replica->decoding.count;
    replica->run_prefills = heap_least(&replica->starting) <= now_s;
    replica->run_from_s = now_s;
    replica->run_first_s = model->cost_s[COST_STEP] +
                           model->cost_s[COST_SEQUENCE] * pow(decoding, model->sequence_power) +
                           model->cost_s[COST_CONTEXT_TOKEN] * replica->context_tokens;
    replica->run_growth_s = model->cost_s[COST_CONTEXT_TOKEN] * decoding;
    if (!replica->run_prefills) {
        replica->run_steps = decoding > 0 ? heap_least(&replica->decoding) - replica->steps : 0;
        return;
    }
    replica->run_steps = 1;
    size_t ended = replica->ended.count;
    add_prefill(replica, now_s);
    for (size_t i = ended; i < replica->ended.count; i++) {
        struct simulated_sequence *sequence = &replica->sequences[replica->ended.items[i]];
        sequence->first_token_s = now_s + replica->run_first_s - sequence->early_s;
        replica->context_tokens += sequence->input_tokens;
        heap_push(&replica->decoding, replica->steps + sequence->output_tokens,
                  replica->ended.items[i]);
    }
    replica->ended.count = ended;
}

static double longest_step_after(const struct simulated_replica *replica, double step)
{
    size_t low = 0;
    size_t high = replica->longest.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (replica->longest.items[middle].step > step) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low < replica->longest.count ? replica->longest.items[low].length_s : 0;
}

static void end_run(struct simulated_replica *replica, double now_s)
{
    replica->steps += replica->run_steps;
    replica->context_tokens += replica->run_steps * (double)replica->decoding.count;
    double last_s = replica->run_first_s + replica->run_growth_s * (replica->run_steps - 1);
    while (replica->longest.count > 0 &&
           replica->longest.items[replica->longest.count - 1].length_s <= last_s) {
        replica->longest.count--;
    }
    *ARRAY_ADD(&replica->longest) = (struct step_length){replica->steps, last_s};
    while (heap_least(&replica->decoding) <= replica->steps) {
        size_t request = heap_pop(&replica->decoding);
        struct simulated_sequence *sequence = &replica->sequences[request];
        sequence->last_token_s = now_s - sequence->early_s;
        sequence->longest_gap_s =
            longest_step_after(replica, replica->steps - sequence->output_tokens + 1);
        replica->kv_tokens -= kv_need(sequence);
        replica->context_tokens -= kv_need(sequence);
        *ARRAY_ADD(&replica->ended) = request;
        admit(replica, sequence->last_token_s);
    }
}

void simulated_replica_advance(struct simulated_replica *replica)
{
    double now_s = replica->next_s;
    replica->ended.count = 0;
    if (replica->run_steps > 0) {
        end_run(replica, now_s);
    }
    begin_run(replica, now_s);
    set_next(replica);
}
