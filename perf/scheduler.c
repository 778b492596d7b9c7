/* What the host spends on each step: the scheduler alone, and the simulator behind it. Sequences
 * arrive as others end, so every figure includes admission, the prefix cache and paging. */
#include "server/engine/scheduler.h"
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "server/sim/sim.h"

#include <stdio.h>

enum {
    TOKENS_TO_TIME = 4000000
};

struct load {
    int32_t sequences;
    int32_t prompt_tokens;
    int32_t answer_tokens;
    float repetition_penalty;
};

struct run {
    struct load load;
    struct scheduler *scheduler;
    struct random random;
    int32_t *prompt;
    struct sequence **sequences;
    int64_t scheduler_ns;
    int64_t simulator_ns;
};

static void ignore_event(void *context UNUSED, const struct scheduler_event *event UNUSED)
{
}

static void replace_ended(struct run *run)
{
    const struct load *load = &run->load;
    for (struct sequence **slot = run->sequences; slot < run->sequences + load->sequences; slot++) {
        if (*slot != NULL && !(*slot)->ended) {
            continue;
        }
        if (*slot != NULL) {
            scheduler_release(run->scheduler, *slot);
        }
        for (int32_t at = 0; at < load->prompt_tokens; at++) {
            run->prompt[at] = (int32_t)random_between(&run->random, 1000, 30000);
        }
        struct generation_request request = {
            .prompt = run->prompt,
            .prompt_length = load->prompt_tokens,
            .max_tokens = (int32_t)random_between(&run->random, load->answer_tokens / 2,
                                                  load->answer_tokens * 3 / 2),
            .sampling = {.top_p = 1, .repetition_penalty = load->repetition_penalty},
        };
        *slot = sequence_create(&request, INT32_MAX, 0, NULL);
        scheduler_add(run->scheduler, *slot);
    }
}

static void take_step(struct run *run, struct executor *executor, struct span_result *results)
{
    struct error error;
    int64_t start_ns = clock_cpu_ns();
    const struct step *step = scheduler_plan(run->scheduler);
    int64_t planned_ns = clock_cpu_ns();
    executor->launch(executor, step, &error);
    executor->collect(executor, results, &error);
    int64_t computed_ns = clock_cpu_ns();
    scheduler_complete(run->scheduler, results);
    run->scheduler_ns += planned_ns - start_ns + clock_cpu_ns() - computed_ns;
    run->simulator_ns += computed_ns - planned_ns;
}

static void measure(struct load load, const struct model_card *card)
{
    struct executor *executor = sim_executor_create(
        &(struct sim_settings){.max_running = load.sequences,
                               .kv_tokens =
                                   load.sequences * (load.prompt_tokens + 2 * load.answer_tokens)},
        card);
    struct run run = {
        .load = load,
        .scheduler = scheduler_create(
            &(struct scheduler_settings){.pages = executor->pages,
                                         .max_step_tokens = executor->max_step_tokens,
                                         .max_running = load.sequences,
                                         .prefix_cache = true,
                                         .listener = ignore_event}),
        .prompt = MEMORY_NEW(int32_t, (size_t)load.prompt_tokens),
        .sequences = MEMORY_NEW(struct sequence *, (size_t)load.sequences),
    };
    struct span_result *results = MEMORY_NEW(struct span_result, (size_t)load.sequences);
    struct scheduler_counts counts = {0};
    while (counts.generated_tokens < TOKENS_TO_TIME) {
        replace_ended(&run);
        take_step(&run, executor, results);
        counts = scheduler_counts(run.scheduler);
    }
    printf("%9d %7d %7d %8.2f %14.1f %15.0f %15.0f\n", load.sequences, load.prompt_tokens,
           load.answer_tokens, load.repetition_penalty,
           (double)run.scheduler_ns / (double)(counts.steps * NS_PER_US),
           (double)run.scheduler_ns / (double)counts.generated_tokens,
           (double)run.simulator_ns / (double)counts.generated_tokens);
    for (int32_t index = 0; index < load.sequences; index++) {
        scheduler_release(run.scheduler, run.sequences[index]);
    }
    scheduler_destroy(run.scheduler);
    executor->destroy(executor);
    free(results);
    free(run.sequences);
    free(run.prompt);
}

int main(void)
{
    static const struct load loads[] = {
        {64, 128, 128, 1},     {1024, 128, 128, 1},  {10000, 128, 128, 1},
        {1024, 1000, 1000, 1}, {64, 32000, 8000, 1}, {256, 1000, 1000, 1.05F},
    };
    struct model_card *card = sim_card_create();
    printf("%34s %14s %15s %15s\n", "", "scheduler", "scheduler", "simulator");
    printf("sequences  prompt  answer  penalty %14s %15s %15s\n", "us per step", "ns per token",
           "ns per token");
    for (size_t index = 0; index < COUNT_OF(loads); index++) {
        measure(loads[index], card);
    }
    model_card_destroy(card);
    return 0;
}
