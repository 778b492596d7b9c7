/* Feeds given tokens to a model, and writes its logits, for comparison with another implementation.
 *
 *     logits cpu|cuda FOLDER BITS PROMPT_LENGTH TOKEN...
 *
 * BITS is 4 or 8 to quantise the weights, or 0. The prompt goes in chunks, and the other tokens one
 * by one, as if generated. After each step, stdout gets the last position as an int32, and then the
 * vocabulary's logits as floats. */
#include "lib/base/console.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "server/model/config.h"
#include "server/model/model.h"

#include <string.h>

enum {
    CHUNK_TOKENS = 37, /* ends at every slot of a page in turn */
    FIRST_NUMBER = 4,
};

static bool run_steps(struct executor *executor, int32_t vocabulary, const int32_t *tokens,
                      int32_t count, int32_t prompt_length, struct error *error)
{
    struct backend *backend = model_executor_backend(executor);
    float *logits = MEMORY_NEW(float, vocabulary);
    int32_t *pages = MEMORY_NEW(int32_t, executor->pages);
    for (int32_t i = 0; i < executor->pages; i++) {
        pages[i] = executor->pages - 1 - i;
    }
    bool ran = true;
    struct span span = {.prompt_length = prompt_length,
                        .pages = pages,
                        .output = SPAN_SAMPLE,
                        .sampling = {.top_p = 1, .repetition_penalty = 1}};
    for (; ran && span.position < count; span.position += span.length) {
        span.tokens = tokens + span.position;
        span.length = MAX(1, MIN(CHUNK_TOKENS, prompt_length - span.position));
        struct span_result result;
        ran = executor->launch(executor, &(struct step){&span, 1, span.length}, error) &&
              executor->collect(executor, &result, error);
        if (ran) {
            int32_t position = span.position + span.length - 1;
            backend->operations->read(backend, ACTIVATION_LOGITS, logits, vocabulary);
            fwrite(&position, sizeof position, 1, stdout);
            fwrite(logits, sizeof *logits, vocabulary, stdout);
        }
    }
    free(pages);
    free(logits);
    return ran;
}

static bool run(int argc, char **argv, int32_t *tokens, struct error *error)
{
    int32_t count = argc - FIRST_NUMBER - 1;
    if (count < 1) {
        return error_set(error, "usage: logits cpu|cuda FOLDER BITS PROMPT_LENGTH TOKEN...");
    }
    struct model_settings settings = {.folder = argv[2],
                                      .backend = &cpu_backend,
                                      .use_graphs = true,
                                      .kv_tokens = count,
                                      .max_running = 1,
                                      .max_step_tokens = CHUNK_TOKENS};
    struct model_config config;
    int32_t gpus;
    int64_t bits;
    int64_t prompt_length;
    if ((strcmp(argv[1], "cpu") != 0 &&
         backend_find_cuda(&settings.backend, &gpus, error) != GPU_READY) ||
        !model_config_load(settings.folder, &config, error) ||
        !units_parse_integer(argv[3], 0, 8, &bits, error) ||
        !units_parse_integer(argv[FIRST_NUMBER], 1, count, &prompt_length, error)) {
        return false;
    }
    settings.quantise_bits = (int32_t)bits;
    int32_t vocabulary = config.shape.vocabulary;
    for (int32_t i = 0; i < count; i++) {
        int64_t token;
        if (!units_parse_integer(argv[FIRST_NUMBER + 1 + i], 0, vocabulary - 1, &token, error)) {
            return false;
        }
        tokens[i] = (int32_t)token;
    }
    struct executor *executor = model_executor_create(&settings, error);
    if (executor == NULL) {
        return false;
    }
    bool ran = run_steps(executor, vocabulary, tokens, count, (int32_t)prompt_length, error);
    executor->destroy(executor);
    return ran;
}

int main(int argc, char **argv)
{
    struct error error;
    int32_t *tokens = MEMORY_NEW(int32_t, argc);
    bool ran = run(argc, argv, tokens, &error);
    free(tokens);
    if (!ran) {
        console_error("%s", error.message);
    }
    return ran ? EXIT_SUCCESS : EXIT_FAILURE;
}
