/* The simulator, behind the real engine. */
#include "lib/base/clock.h"
#include "lib/base/utf8.h"
#include "server/sim/sim.h"
#include "tests/engine/waiting.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

static struct model_card *card;
static const struct sim_settings instant = {.max_running = 64};

static struct engine *start(struct sim_settings settings)
{
    struct executor *executor = sim_executor_create(&settings, card);
    struct error error;
    struct engine *engine = engine_create(
        &executor, 1,
        &(struct engine_settings){.max_context = card->max_context, .prefix_cache = true}, &error);
    assert_non_null(engine);
    return engine;
}

static struct generation_request greedy(void)
{
    return (struct generation_request){.max_tokens = 2000,
                                       .stop_tokens = card->stop_tokens.items,
                                       .stop_token_count = (int32_t)card->stop_tokens.count,
                                       .sampling = {.top_p = 1, .repetition_penalty = 1}};
}

static struct generation *submit(struct engine *engine, const char *prompt,
                                 struct generation_request request)
{
    struct token_list tokens = {0};
    struct error error;
    assert_true(tokenizer_encode(card->tokenizer, prompt, strlen(prompt), false, &tokens, &error));
    request.prompt = tokens.items;
    request.prompt_length = (int32_t)tokens.count;
    struct generation *generation = engine_submit(engine, &request, ignore_progress, NULL);
    free(tokens.items);
    return generation;
}

/* Releases the generation. The text has its special tokens, and is valid until the next call. */
static const char *text_of(struct engine *engine, struct generation *generation)
{
    static struct buffer text;
    buffer_truncate(&text, 0);
    const struct generation_progress *progress = await_end(engine, generation);
    for (int32_t index = 0; index < progress->token_count; index++) {
        size_t length = 0;
        const char *piece = tokenizer_piece(card->tokenizer, progress->tokens[index], &length);
        buffer_append(&text, piece, length);
    }
    generation_release(generation);
    return buffer_text(&text);
}

static const char *ask(struct engine *engine, const char *prompt, struct generation_request request)
{
    return text_of(engine, submit(engine, prompt, request));
}

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (text = strstr(text, part); text != NULL; text = strstr(text + 1, part)) {
        count++;
    }
    return count;
}

TEST(answers_are_whole_utf8_and_end_by_themselves_at_any_temperature)
{
    struct engine *engine = start(instant);
    struct text_list answers = {0};
    for (int index = 0; index < 100; index++) {
        struct generation_request request = greedy();
        request.sampling.temperature = (float)(index % 3);
        char *prompt = text_format("%d is where the prompts differ, long before their end", index);
        struct generation *generation = submit(engine, prompt, request);
        const struct generation_progress *progress = await_end(engine, generation);
        assert_int_equal(progress->state, GENERATION_STOPPED);
        assert_in_range(progress->token_count, 50, 250);
        assert_in_range(progress->tokens[3], 0xC2, 0xF4);
        const char *text = text_of(engine, generation);
        assert_int_equal(utf8_valid_prefix(text, strlen(text)), strlen(text));
        assert_true(text_ends_with(text, ".<|im_end|>"));
        assert_false(text_list_has(&answers, text));
        text_list_add(&answers, "%s", text);
        free(prompt);
    }
    text_list_free(&answers);
    engine_destroy(engine);
}

TEST(sampling_follows_the_seed_and_the_cuts)
{
    struct engine *engine = start(instant);
    char *likeliest = text_copy(ask(engine, "hello", greedy()));
    struct generation_request request = greedy();
    request.sampling.temperature = 0.3F;
    char *seeded = text_copy(ask(engine, "hello", request));
    assert_string_not_equal(seeded, likeliest);
    assert_string_equal(ask(engine, "hello", request), seeded);
    request.sampling.seed = 1;
    assert_string_not_equal(ask(engine, "hello", request), seeded);

    const struct sampling narrowest[] = {
        {.temperature = 2, .top_p = 1, .repetition_penalty = 1, .top_k = 1},
        {.temperature = 2, .top_p = 0.001F, .repetition_penalty = 1},
        {.temperature = 2, .top_p = 1, .repetition_penalty = 1, .min_p = 1},
    };
    for (size_t index = 0; index < COUNT_OF(narrowest); index++) {
        request.sampling = narrowest[index];
        assert_string_equal(ask(engine, "hello", request), likeliest);
    }
    free(seeded);
    free(likeliest);
    engine_destroy(engine);
}

TEST(edits_force_ban_and_discourage_tokens)
{
    struct engine *engine = start(instant);
    char *plain = text_copy(ask(engine, "hello", greedy()));
    struct generation_request request = greedy();
    request.frequency_penalty = 2;
    assert_string_not_equal(ask(engine, "hello", request), plain);
    request = greedy();
    request.sampling.repetition_penalty = 2;
    assert_string_not_equal(ask(engine, "hello", request), plain);
    free(plain);

    request = greedy();
    request.min_tokens = 300;
    struct generation *generation = submit(engine, "hello", request);
    assert_in_range(await_end(engine, generation)->token_count, 301, 317);
    generation_release(generation);

    struct token_bias biases[1000] = {{'x', 100}};
    request = greedy();
    request.sampling.temperature = 1;
    request.max_tokens = 8;
    request.biases = biases;
    request.bias_count = 1;
    assert_string_equal(ask(engine, "hello", request), "xxxxxxxx");

    for (int32_t token = 0; token < (int32_t)COUNT_OF(biases); token++) {
        biases[token] = (struct token_bias){token, -100};
    }
    request.bias_count = COUNT_OF(biases);
    generation = submit(engine, "hello", request);
    for (int32_t index = 0; index < request.max_tokens; index++) {
        assert_true(await_end(engine, generation)->tokens[index] >= request.bias_count);
    }
    generation_release(generation);
    engine_destroy(engine);
}

TEST(logprobs_are_a_distribution_and_embeddings_have_length_one)
{
    struct engine *engine = start(instant);
    struct generation_request request = greedy();
    request.sampling.logprobs = true;
    request.sampling.top_logprobs = MAX_TOP_LOGPROBS;
    struct generation *generation = submit(engine, "hello", request);
    const struct generation_progress *progress = await_end(engine, generation);
    for (int32_t index = 0; index < progress->token_count; index++) {
        const struct token_logprob *row = &progress->logprobs[index * (1 + MAX_TOP_LOGPROBS)];
        assert_int_equal(row[0].token, progress->tokens[index]);
        assert_memory_equal(&row[0], &row[1], sizeof *row);
        double total = 0;
        for (int rank = 1; rank <= MAX_TOP_LOGPROBS; rank++) {
            assert_true(row[rank].logprob <= row[rank - 1].logprob);
            total += expf(row[rank].logprob);
        }
        assert_near(total, 1, 1e-5);
    }
    generation_release(generation);

    request.embed = true;
    generation = submit(engine, "hello", request);
    double square_sum = 0;
    for (size_t index = 0; index < 64; index++) {
        square_sum += pow(await_end(engine, generation)->embedding[index], 2);
    }
    assert_near(square_sum, 1, 1e-5);
    generation_release(generation);
    engine_destroy(engine);
}

#define OFFER                                                                    \
    "<tools>\n"                                                                  \
    "{\"function\": {\"name\": \"weather\", \"parameters\": {\"properties\": "   \
    "{\"unit\": {\"enum\": [\"kelvin\"]}, \"days\": {\"type\": \"array\"}}}}}\n" \
    "{\"function\": {\"name\": \"time\"}}\n"                                     \
    "</tools><|im_start|>user\nhello"

TEST(it_reasons_and_calls_tools_when_the_prompt_says)
{
    struct engine *engine = start(instant);
    assert_lacks(ask(engine, "<think>\n\n</think>\n\n", greedy()), "</think>");
    assert_lacks(ask(engine, "what is <tools>?", greedy()), "<tool_call>");
    const char *text = ask(engine, OFFER "<think>\n", greedy());
    assert_contains(text, ".\n</think>\n\n<tool_call>\n{\"name\": \"weather\", \"arguments\": "
                          "{\"unit\":\"kelvin\",\"days\":[\"");
    assert_true(text_ends_with(text, "</tool_call>\n<tool_call>\n{\"name\": \"time\", "
                                     "\"arguments\": {}}\n</tool_call><|im_end|>"));
    assert_lacks(ask(engine, OFFER "<|im_start|>tool", greedy()), "<tool_call>");

    struct generation_request request = greedy();
    request.ignore_stop_tokens = true;
    assert_int_equal(occurrences(ask(engine, OFFER, request), "<|im_end|>"), 1);
    engine_destroy(engine);
}

static int32_t step(struct executor *executor, struct span span)
{
    struct error error;
    struct span_result result;
    span.output = SPAN_SAMPLE;
    assert_true(executor->launch(executor, &(struct step){&span, 1, span.length}, &error));
    assert_true(executor->collect(executor, &result, &error));
    return result.sampled.token;
}

/* The sum of 40 tokens generated after a 40-token prompt, of which `decode_pages` then hold the KV.
 */
static int32_t generate_from(struct executor *executor, const int32_t *decode_pages)
{
    struct span span = {.length = 40,
                        .prompt_length = 40,
                        .tokens = (int32_t[40]){7},
                        .pages = (int32_t[]){0, 1, 2}};
    int32_t token = step(executor, span);
    int32_t sum = 0;
    for (int32_t position = 40; position < 80; position++) {
        span = (struct span){position, 1, 40, &token, .pages = decode_pages};
        token = step(executor, span);
        sum += token;
    }
    return sum;
}

TEST(a_wrong_early_page_changes_the_text)
{
    struct executor *executor = sim_executor_create(&instant, card);
    int32_t right = generate_from(executor, (int32_t[]){0, 1, 2, 3, 4});
    assert_int_equal(generate_from(executor, (int32_t[]){0, 1, 2, 9, 8}), right);
    assert_int_not_equal(generate_from(executor, (int32_t[]){1, 1, 2, 3, 4}), right);
    executor->destroy(executor);
}

TEST(a_slot_is_held_for_the_whole_service_time)
{
    struct sim_settings paced = {
        .ttft_ns = 50 * NS_PER_MS, .itl_ns = 5 * NS_PER_MS, .max_running = 2};
    struct engine *engine = start(paced);
    struct generation_request request = greedy();
    request.max_tokens = 5;
    struct generation *generations[6];
    int64_t start_ns = clock_now_ns();
    for (size_t index = 0; index < COUNT_OF(generations); index++) {
        generations[index] = submit(engine, "hello", request);
    }
    for (size_t index = 0; index < COUNT_OF(generations); index++) {
        text_of(engine, generations[index]);
        int64_t rounds = (int64_t)index / paced.max_running + 1;
        assert_true(clock_now_ns() - start_ns >= rounds * (paced.ttft_ns + 4 * paced.itl_ns));
    }
    engine_destroy(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_are_whole_utf8_and_end_by_themselves_at_any_temperature),
        cmocka_unit_test(sampling_follows_the_seed_and_the_cuts),
        cmocka_unit_test(edits_force_ban_and_discourage_tokens),
        cmocka_unit_test(logprobs_are_a_distribution_and_embeddings_have_length_one),
        cmocka_unit_test(it_reasons_and_calls_tools_when_the_prompt_says),
        cmocka_unit_test(a_wrong_early_page_changes_the_text),
        cmocka_unit_test(a_slot_is_held_for_the_whole_service_time),
    };
    card = sim_card_create();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    model_card_destroy(card);
    return failures;
}
