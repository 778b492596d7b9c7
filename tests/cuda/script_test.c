/* scripts/gpu-test, on a build whose kernel tests are shell scripts that fail in chosen ways. */
#include "tests/support/program.h"

#include <sys/stat.h>

static const char *const kernel_tests[] = {"product", "attention", "sampling", "model"};

/* `attention` is the body of that test, and the others pass. */
static struct program run_script(const char *attention, const char *options)
{
    struct program made = program_run("cd %s && mkdir -p tests/cuda && rm -f ran && "
                                      ": >libweir-cuda.so",
                                      scratch_path("."));
    assert_status(&made, 0);
    program_free(&made);
    for (size_t i = 0; i < COUNT_OF(kernel_tests); i++) {
        char *name = text_format("tests/cuda/cuda_%s_gpu", kernel_tests[i]);
        char *script = text_format("#!/bin/sh\necho output of %s\n%s\n", kernel_tests[i],
                                   text_equal(kernel_tests[i], "attention") ? attention : "");
        assert_int_equal(chmod(scratch_file(name, script), S_IRWXU), 0);
        free(name);
        free(script);
    }
    return program_run("cd %s && " WEIR_SOURCE_DIR "/scripts/gpu-test --rehearse --build . %s",
                       scratch_path("."), options);
}

TEST(a_pass_leaves_one_log)
{
    struct program run = run_script("true", "smoke kernels");
    assert_status(&run, 0);
    char *log = must_read(scratch_path("gpu-test.log"));
    assert_contains(log, "output of sampling");
    assert_contains(log, "pass  kernels-model");
    assert_contains(log, "Passed in");
    free(log);
    program_free(&run);
}

TEST(a_failed_kernel_test_is_diagnosed_and_ends_the_run)
{
    static const struct {
        const char *test;
        const char *finding;
    } cases[] = {
        {"test $WEIR_CUDA_NO_OVERLAP", "smoke-attention passes when no kernel starts early"},
        {"test $WEIR_CUDA_NO_LIBRARY", "smoke-attention passes with only the tiled product"},
        {"test -e ran || ! touch ran", "smoke-attention fails only sometimes"},
        {"exit 77", "smoke-attention is wrong in every setting"},
        {"test $WEIR_CUDA_MULTIPROCESSORS", "kernels-attention is wrong in every setting"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run = run_script(cases[i].test, "smoke kernels table");
        assert_status(&run, 1);
        assert_contains(run.out, cases[i].finding);
        assert_lacks(run.out, " table ");
        program_free(&run);
    }
}

TEST(the_deadline_ends_a_step_and_gives_no_verdict)
{
    struct program run = run_script("sleep 1000", "--deadline 2 smoke kernels");
    assert_status(&run, 3);
    assert_contains(run.out, "late  smoke-attention");
    assert_contains(run.out, "late  kernels-product");
    program_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pass_leaves_one_log),
        cmocka_unit_test(a_failed_kernel_test_is_diagnosed_and_ends_the_run),
        cmocka_unit_test(the_deadline_ends_a_step_and_gives_no_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
