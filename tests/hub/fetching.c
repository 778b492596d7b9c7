#include "tests/hub/fetching.h"

#include <limits.h>
#include <stdio.h>

struct mock_hub *mock;
int waited_s;

static void count_second(int64_t time_ns UNUSED)
{
    waited_s++;
}

int start_afresh(void **state UNUSED)
{
    static const char *const variables[] = {"HF_TOKEN",
                                            "HF_TOKEN_PATH",
                                            "HF_HUB_OFFLINE",
                                            "HF_HUB_CACHE",
                                            "http_proxy",
                                            "all_proxy",
                                            "ALL_PROXY",
                                            "no_proxy",
                                            "NO_PROXY",
                                            "HUGGING_FACE_HUB_TOKEN",
                                            "HF_PROFILE",
                                            "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                                            "HUGGINGFACE_HUB_CACHE",
                                            "TRANSFORMERS_OFFLINE"};
    static int homes;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        unsetenv(variables[i]);
    }
    waited_s = 0;
    mock = mock_hub_start();
    *mock = (struct mock_hub){.files = {{"tokenizer.json", "tokens"},
                                        {"config.json", "shape"},
                                        {"chat_template.jinja", "template"},
                                        {"model.safetensors", WEIGHTS}}};
    char *home = text_format("home%d", homes++);
    setenv("HF_HOME", scratch_path(home), true);
    setenv("HF_ENDPOINT", mock_hub_url(), true);
    free(home);
    return 0;
}

void expect_file(const char *model, enum hub_files wanted, const char *name, const char *content)
{
    struct error error;
    char *folder = hub_fetch_with_sleep(model, wanted, count_second, &error);
    if (folder == NULL) {
        fail_msg("%s", error.message);
    }
    char *path = text_format("%s/%s", folder, name);
    char *text = must_read(path);
    assert_string_equal(text, content);
    free(text);
    free(path);
    free(folder);
}

void expect_weights(void)
{
    expect_file(MODEL, HUB_WEIGHTS, "model.safetensors", WEIGHTS);
}

void expect_error(const char *model, const char *cause)
{
    struct error error;
    assert_null(hub_fetch_with_sleep(model, HUB_WEIGHTS, count_second, &error));
    assert_contains(error.message, cause);
    assert_lacks(error.message, "hf_test");
}

const char *in_home(const char *rest)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", getenv("HF_HOME"), rest);
    return path;
}
