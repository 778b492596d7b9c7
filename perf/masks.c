/* Times masks on one thread, for perf/masks.py: masks TOKENIZER_JSON
 *
 * It reads one case to a line, {"schema": SCHEMA, "tokens": [ID, ...]}, and answers with a line of
 * processor times in nanoseconds: to compile, and then for each token's mask and step. The line is
 * empty if the schema or a token is refused. Each case has a new grammar, so nothing is warm. */
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/status.h"
#include "server/grammar/grammar.h"

#include <inttypes.h>

static bool time_case(const struct grammar_vocabulary *vocabulary, const cJSON *test,
                      uint32_t *mask, struct buffer *times)
{
    struct error error;
    struct grammar_choice choice = {.schema = json_get(test, "schema")};
    int64_t start_ns = clock_cpu_ns();
    struct grammar *grammar =
        grammar_compile(vocabulary, &(struct grammar_source){&choice, 1}, &error);
    if (grammar == NULL) {
        return false;
    }
    struct grammar_state *state = grammar_state_create(grammar);
    buffer_printf(times, "%" PRId64, clock_cpu_ns() - start_ns);
    bool taken = true;
    const cJSON *tokens = json_get(test, "tokens");
    for (const cJSON *token = tokens != NULL ? tokens->child : NULL; token != NULL && taken;
         token = token->next) {
        start_ns = clock_cpu_ns();
        grammar_state_mask(state, mask);
        taken = grammar_state_advance(state, token->valueint) &&
                (mask[token->valueint / 32] >> token->valueint % 32 & 1) != 0;
        buffer_printf(times, " %" PRId64, clock_cpu_ns() - start_ns);
    }
    grammar_state_destroy(state);
    grammar_release(grammar);
    return taken;
}

int main(int count, char **arguments)
{
    struct error error = {"usage: masks TOKENIZER_JSON"};
    struct tokenizer *tokenizer = count == 2 ? tokenizer_load(arguments[1], &error) : NULL;
    if (tokenizer == NULL) {
        console_error("%s", error.message);
        return STATUS_USAGE;
    }
    int32_t size = tokenizer_size(tokenizer);
    struct grammar_vocabulary *vocabulary = grammar_vocabulary_create(tokenizer, size);
    uint32_t *mask = MEMORY_NEW(uint32_t, howmany((size_t)size, 32));
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        struct buffer times = {0};
        cJSON *test = json_parse(line, (size_t)length, &error);
        puts(test != NULL && time_case(vocabulary, test, mask, &times) ? times.data : "");
        cJSON_Delete(test);
        buffer_free(&times);
    }
    free(line);
    free(mask);
    grammar_vocabulary_destroy(vocabulary);
    tokenizer_destroy(tokenizer);
    return STATUS_PASSED;
}
