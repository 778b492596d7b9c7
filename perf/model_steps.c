/* Times a model's steps without the engine or HTTP, for tuning kernels. Weights are random. */
#include "cli/options.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "server/model/model.h"

static const struct command_help help = {
    .name = "model_steps",
    .arguments = "FOLDER",
    .example = "model_steps shapes/smollm2-135m --streams 32 --context 128",
    .summary = "Times the prefill and the decode steps of a config.json, with random weights.",
};

struct trial {
    int32_t streams;
    int32_t context;
    int32_t steps;
    struct sampling sampling;
    struct executor *executor;
    int32_t *tokens;
    int32_t *pages;
    struct span *spans;
    struct span_result *results;
};

static struct span span_of(const struct trial *trial, int32_t stream, int32_t position,
                           int32_t length)
{
    return (struct span){
        .position = position,
        .length = length,
        .prompt_length = trial->context,
        .tokens = trial->tokens,
        .pages = trial->pages + stream * (trial->executor->pages / trial->streams),
        .output = position + length >= trial->context ? SPAN_SAMPLE : SPAN_NO_OUTPUT,
        .sampling = trial->sampling,
    };
}

/* Also keeps the least time that any step took for each token, which other programs hardly change.
 */
static bool run_step(const struct trial *trial, int32_t span_count, double *best_ms,
                     struct error *error)
{
    struct step step = {trial->spans, span_count, span_count * trial->spans[0].length};
    int64_t start_ns = clock_now_ns();
    bool ran = trial->executor->launch(trial->executor, &step, error) &&
               trial->executor->collect(trial->executor, trial->results, error);
    *best_ms = MIN(*best_ms, clock_to_ms(clock_now_ns() - start_ns) / step.token_count);
    return ran;
}

static bool time_prefill(const struct trial *trial, struct error *error)
{
    int32_t chunk = trial->executor->max_step_tokens;
    double best_ms = INT32_MAX;
    int64_t start_ns = clock_now_ns();
    for (int32_t stream = 0; stream < trial->streams; stream++) {
        for (int32_t position = 0; position < trial->context; position += chunk) {
            trial->spans[0] =
                span_of(trial, stream, position, MIN(chunk, trial->context - position));
            if (!run_step(trial, 1, &best_ms, error)) {
                return false;
            }
        }
    }
    double seconds = clock_to_seconds(clock_now_ns() - start_ns);
    printf("prefill %.0f tokens/s (best step %.0f), ", trial->streams * trial->context / seconds,
           1000 / best_ms);
    return true;
}

static bool time_decode(const struct trial *trial, struct error *error)
{
    double best_ms = INT32_MAX;
    int64_t start_ns = clock_now_ns();
    for (int32_t i = 0; i < trial->steps; i++) {
        for (int32_t stream = 0; stream < trial->streams; stream++) {
            trial->spans[stream] = span_of(trial, stream, trial->context + i, 1);
        }
        if (!run_step(trial, trial->streams, &best_ms, error)) {
            return false;
        }
    }
    printf("decode %.2f ms a step (best %.2f)\n",
           clock_to_ms(clock_now_ns() - start_ns) / trial->steps, best_ms * trial->streams);
    return true;
}

static bool run(struct trial *trial, struct model_settings *settings, struct error *error)
{
    settings->max_running = trial->streams;
    settings->kv_tokens = trial->streams * roundup(trial->context + trial->steps, KV_PAGE_TOKENS);
    int64_t start_ns = clock_now_ns();
    struct executor *executor = model_executor_create(settings, error);
    if (executor == NULL) {
        return false;
    }
    printf("%s: load %.2f s, ", executor->description, clock_to_seconds(clock_now_ns() - start_ns));
    trial->executor = executor;
    trial->tokens = MEMORY_NEW(int32_t, executor->max_step_tokens);
    trial->pages = MEMORY_NEW(int32_t, executor->pages);
    trial->spans = MEMORY_NEW(struct span, trial->streams);
    trial->results = MEMORY_NEW(struct span_result, trial->streams);
    for (int32_t i = 0; i < executor->max_step_tokens; i++) {
        trial->tokens[i] = i % UINT8_MAX;
    }
    for (int32_t i = 0; i < executor->pages; i++) {
        trial->pages[i] = i;
    }
    bool ran = time_prefill(trial, error) && time_decode(trial, error);
    executor->destroy(executor);
    free(trial->tokens);
    free(trial->pages);
    free(trial->spans);
    free(trial->results);
    return ran;
}

int main(int argc, char **argv)
{
    struct trial trial = {.streams = 1, .context = 128, .steps = 32};
    struct model_settings settings = {
        .random_weights = true, .backend = &cpu_backend, .use_graphs = true};
    bool cuda = false;
    double temperature = 0;
    double top_p = 1;
    struct options *options = options_create(&help);
    options_flag(options, "cuda", &cuda, "Run on the first GPU");
    options_int32(options, "threads", 0, 1024, &settings.threads, "Threads of the CPU");
    options_int32(options, "streams", 1, 1024, &trial.streams, "Sequences in a decode step");
    options_int32(options, "context", 1, 1 << 17, &trial.context, "Tokens of each prompt");
    options_int32(options, "steps", 1, 1 << 17, &trial.steps, "Decode steps");
    options_int32(options, "bits", 0, 8, &settings.quantise_bits, "Quantise to 4 or 8 bits");
    options_number(options, "temperature", "X", 0, 2, &temperature, "0 is greedy");
    options_number(options, "top-p", "X", 0, 1, &top_p, "1 is off");
    options_int32(options, "top-logprobs", 0, MAX_TOP_LOGPROBS, &trial.sampling.top_logprobs,
                  "0 is off");
    enum status status = STATUS_PASSED;
    if (options_parse(options, argc, argv, &status)) {
        trial.sampling.temperature = (float)temperature;
        trial.sampling.top_p = (float)top_p;
        trial.sampling.repetition_penalty = 1;
        trial.sampling.logprobs = trial.sampling.top_logprobs > 0;
        const struct text_list *arguments = options_arguments(options);
        settings.folder = arguments->count > 0 ? arguments->items[0] : ".";
        struct error error;
        int32_t gpus;
        if ((cuda && backend_find_cuda(&settings.backend, &gpus, &error) != GPU_READY) ||
            !run(&trial, &settings, &error)) {
            console_error("%s", error.message);
            status = STATUS_FAILED;
        }
    }
    options_destroy(options);
    return (int)status;
}
