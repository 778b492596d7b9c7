/* A whole model: near the CPU's, and the same bits however it is scheduled. */
#include "lib/base/file.h"
#include "tests/cuda/answers.h"
#include "tests/cuda/pair.h"
#include "tests/support/program.h"

#include <pthread.h>
#include <unistd.h>

struct job {
    struct model_settings settings;
    struct prompts prompts;
    struct schedule schedule;
    struct answer answers[MAX_ANSWERS];
    bool succeeded;
    struct error error;
};

static void *run_job(void *argument)
{
    struct job *job = argument;
    job->succeeded =
        answers_generate(&job->settings, job->prompts, job->schedule, job->answers, &job->error);
    return NULL;
}

static struct job job_alone(const char *folder, struct prompts prompts, int32_t step_tokens)
{
    struct job job = {answers_settings(folder, device_operations(), prompts, step_tokens),
                      prompts,
                      {1, step_tokens}};
    run_job(&job);
    must_succeed(job.succeeded, &job.error);
    for (int32_t i = 0; i < prompts.count; i++) {
        float logprob = job.answers[i].logprobs[ANSWER_TOKENS - 1][0].logprob;
        assert_true(logprob < 0 && logprob > -50);
    }
    return job;
}

static void assert_same_answers(const struct job *job, const struct job *alone)
{
    must_succeed(job->succeeded, &job->error);
    assert_memory_equal(job->answers, alone->answers, alone->prompts.count * sizeof *job->answers);
}

static void check_schedule(const struct job *alone, struct schedule schedule, bool graphs)
{
    struct job job = *alone;
    job.schedule = schedule;
    job.settings.use_graphs = graphs;
    run_job(&job);
    assert_same_answers(&job, alone);
}

static void check_near_the_cpu(struct job alone)
{
    struct job cpu = alone;
    cpu.settings.backend = &cpu_backend;
    setenv("WEIR_CPU_KERNELS", "portable", 1);
    run_job(&cpu);
    must_succeed(cpu.succeeded, &cpu.error);
    for (int32_t i = 0; i < SCORED_TOKENS; i++) {
        assert_true(cpu.answers[0].scores[i].logprob < 0);
        assert_near(alone.answers[0].scores[i].logprob, cpu.answers[0].scores[i].logprob, 0.05);
    }
    for (int32_t i = 0; i < alone.prompts.count; i++) {
        for (int32_t token = 0; token < ANSWER_TOKENS; token++) {
            const struct token_logprob *actual = alone.answers[i].logprobs[token];
            const struct token_logprob *expected = cpu.answers[i].logprobs[token];
            assert_near(actual[1].logprob, expected[1].logprob, 0.05);
            assert_near(actual[2].logprob, expected[2].logprob, 0.05);
            if (actual[0].token != expected[0].token) {
                break; /* a near tie went the other way, and the texts part */
            }
        }
    }
}

TEST(the_first_logprobs_are_near_the_cpus)
{
    check_near_the_cpu(job_alone(answers_tiny_model("qwen3"), (struct prompts){3, 40, 9}, 64));
}

/* Random weights are quantised as the config says, the table and the head included. */
TEST(quantised_weights_with_yarn)
{
    scratch_file("config.json",
                 "{\"model_type\": \"qwen2\", \"num_hidden_layers\": 2, \"hidden_size\": 64,"
                 " \"num_attention_heads\": 1, \"intermediate_size\": 32, \"vocab_size\": 61,"
                 " \"quantization_config\": {\"quant_method\": \"awq\"},"
                 " \"rope_scaling\": {\"type\": \"yarn\", \"factor\": 4,"
                 " \"original_max_position_embeddings\": 64}, \"max_position_embeddings\": 256}");
    struct job alone = job_alone(scratch_path("."), (struct prompts){3, 40, 9}, 64);
    check_near_the_cpu(alone);
    check_schedule(&alone, (struct schedule){3, 13, true, true}, true);
}

TEST(any_batch_with_and_without_graphs)
{
    struct job alone = job_alone(answers_tiny_model("qwen2"), (struct prompts){18, 5, 3}, 64);
    check_schedule(&alone, (struct schedule){18, 64, true}, true);
    check_schedule(&alone, (struct schedule){7, 11, true}, false);
}

/* Up to 16 rows the product rotates, and above that a kernel of its own does. */
TEST(rope_in_the_product_for_several_wide_heads)
{
    const char *folder = answers_model("llama", (struct model_shape){1, 32, 4, 2, 128, 16, 61});
    struct job alone = job_alone(folder, (struct prompts){3, 40, 9}, 64);
    check_schedule(&alone, (struct schedule){3, 13, true, true}, true);
}

TEST(chunks_and_preemption_across_a_split)
{
    struct job alone = job_alone(answers_tiny_model("qwen3"), (struct prompts){3, 255, 20}, 256);
    check_schedule(&alone, (struct schedule){3, 100, true, true}, false);
    check_schedule(&alone, (struct schedule){3, 256, false}, true);
}

TEST(guesses_in_a_graph_and_across_a_split)
{
    struct job alone = job_alone(answers_tiny_model("qwen2"), (struct prompts){2, 254, 9}, 256);
    check_schedule(&alone, (struct schedule){2, 256, true, true, true}, true);
}

TEST(two_back_ends_share_a_device_on_two_threads)
{
    struct job alone = job_alone(answers_tiny_model("qwen2"), (struct prompts){2, 20, 5}, 32);
    struct job jobs[] = {alone, alone};
    pthread_t threads[COUNT_OF(jobs)];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i].schedule = (struct schedule){2, 32, true};
        jobs[i].settings.use_graphs = true;
        assert_int_equal(pthread_create(&threads[i], NULL, run_job, &jobs[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        pthread_join(threads[i], NULL);
    }
    assert_same_answers(&jobs[0], &alone);
    assert_same_answers(&jobs[1], &alone);
}

static const struct prompts real_prompts = {MAX_ANSWERS, 1022, 300};

static struct job real_job_alone(const char *folder)
{
    return job_alone(folder, real_prompts, 2048);
}

/* What this program does when it is given a folder and a file. */
static int write_real_answers(const char *folder, const char *path)
{
    struct job alone = real_job_alone(folder);
    must_succeed(file_replace(path, alone.answers, sizeof alone.answers, &alone.error),
                 &alone.error);
    return EXIT_SUCCESS;
}

/* cuBLASLt starts its own kernels early, which only the driver can stop, and only for a process. */
static void check_one_kernel_at_a_time(const struct job *alone)
{
    const char *path = scratch_path("answers");
    struct program serial =
        program_run("CUDA_LAUNCH_BLOCKING=1 WEIR_CUDA_NO_OVERLAP=1 /proc/%d/exe %s %s", getpid(),
                    alone->settings.folder, path);
    assert_status(&serial, EXIT_SUCCESS);
    program_free(&serial);
    struct buffer answers = {0};
    struct error error;
    must_succeed(file_read(path, sizeof alone->answers, &answers, &error), &error);
    assert_int_equal(answers.length, sizeof alone->answers);
    assert_memory_equal(answers.data, alone->answers, answers.length);
    buffer_free(&answers);
}

static void check_real_model(const char *folder)
{
    struct job alone = real_job_alone(folder);
    check_schedule(&alone, (struct schedule){MAX_ANSWERS, 2048, true}, true);
    check_schedule(&alone, (struct schedule){40, 700, true, true}, false);
    check_schedule(&alone, (struct schedule){13, 97, true, true}, true);
    check_schedule(&alone, (struct schedule){2, 2048, true}, true);
    check_schedule(&alone, (struct schedule){5, 2048, true, true, true}, true);
    check_one_kernel_at_a_time(&alone);

    struct model_settings default_sizes = alone.settings;
    default_sizes.max_running = default_sizes.max_step_tokens = 0;
    assert_false(answers_fall_back(&default_sizes));
}

TEST(the_shapes_of_real_models)
{
    if (!device_is_fast()) {
        skip();
    }
    check_real_model(
        answers_model("llama", (struct model_shape){4, 4096, 32, 8, 128, 14336, 128256}));
    check_real_model(answers_model("qwen2", (struct model_shape){6, 896, 14, 2, 64, 4864, 151936}));
}

int main(int argc, char **argv)
{
    device_operations();
    if (argc == 3) {
        return write_real_answers(argv[1], argv[2]);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_logprobs_are_near_the_cpus),
        cmocka_unit_test(quantised_weights_with_yarn),
        cmocka_unit_test(any_batch_with_and_without_graphs),
        cmocka_unit_test(rope_in_the_product_for_several_wide_heads),
        cmocka_unit_test(chunks_and_preemption_across_a_split),
        cmocka_unit_test(guesses_in_a_graph_and_across_a_split),
        cmocka_unit_test(two_back_ends_share_a_device_on_two_threads),
        cmocka_unit_test(the_shapes_of_real_models),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
