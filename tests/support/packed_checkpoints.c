#include "tests/support/packed_checkpoints.h"

#include "lib/base/file.h"
#include "server/model/model.h"
#include "tests/support/testing.h"

#include <glob.h>
#include <math.h>
#include <string.h>

enum {
    TOKENS = 40,
    VOCABULARY = 64,
};

static void compute_logits(const struct backend_operations *backend, const char *folder,
                           float *logits)
{
    struct error error;
    struct model_settings settings = {.folder = folder,
                                      .backend = backend,
                                      .threads = 2,
                                      .kv_tokens = TOKENS,
                                      .max_step_tokens = TOKENS};
    struct executor *executor = model_executor_create(&settings, &error);
    if (executor == NULL) {
        fail_msg("%s", error.message);
    }
    int32_t counting[TOKENS];
    for (int32_t i = 0; i < TOKENS; i++) {
        counting[i] = i;
    }
    struct span span = {.length = TOKENS,
                        .prompt_length = TOKENS,
                        .tokens = counting,
                        .pages = counting,
                        .output = SPAN_SAMPLE};
    assert_true(executor->launch(executor, &(struct step){&span, 1, TOKENS}, &error));
    assert_true(executor->collect(executor, &(struct span_result){0}, &error));
    backend->read(model_executor_backend(executor), ACTIVATION_LOGITS, logits, VOCABULARY);
    executor->destroy(executor);
}

static double distance(const char *folder, const float *logits)
{
    struct error error;
    struct buffer file = {0};
    float expected[VOCABULARY];
    char *path = text_format("%s/logits.f32", folder);
    assert_true(file_read(path, sizeof expected, &file, &error));
    assert_int_equal(file.length, sizeof expected);
    memcpy(expected, file.data, sizeof expected);
    buffer_free(&file);
    free(path);
    double errors = 0;
    double squares = 0;
    for (int i = 0; i < VOCABULARY; i++) {
        errors += pow(logits[i] - expected[i], 2);
        squares += pow(expected[i], 2);
    }
    return sqrt(errors / squares);
}

void packed_checkpoints_check(const struct backend_operations *backend, const char *pattern,
                              double tolerance)
{
    char *paths = text_format("%s/%s", test_data_path("quantised"), pattern);
    glob_t folders;
    assert_int_equal(glob(paths, GLOB_BRACE, NULL, &folders), 0);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        float logits[VOCABULARY];
        compute_logits(backend, folders.gl_pathv[i], logits);
        double error = distance(folders.gl_pathv[i], logits);
        print_message("%s: %.2g\n", strrchr(folders.gl_pathv[i], '/') + 1, error);
        assert_near(error, 0, tolerance);
    }
    globfree(&folders);
    free(paths);
}
