/* Folders, the cache and downloads, against a mock hub. */
#include "lib/base/file.h"
#include "tests/hub/fetching.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(fills_the_standard_layout_and_then_needs_no_hub)
{
    expect_weights();
    char *commit = must_read(in_home(CACHED "/refs/main"));
    assert_string_equal(commit, MOCK_COMMIT);
    free(commit);
    char target[PATH_MAX] = "";
    assert_true(readlink(in_home(CACHED "/snapshots/" MOCK_COMMIT "/config.json"), target,
                         sizeof target - 1) > 0);
    assert_true(text_starts_with(target, "../../blobs/"));
    mock->requests = 0;
    expect_file(MODEL, HUB_WEIGHTS, "chat_template.jinja", "template");
    expect_file(MODEL "@" MOCK_COMMIT, HUB_TOKENIZER, "tokenizer.json", "tokens");
    assert_int_equal(mock->requests, 0);
}

TEST(takes_only_what_is_wanted)
{
    expect_file(MODEL "@refs/pr/1", HUB_TOKENIZER, "tokenizer.json", "tokens");
    assert_true(file_exists(in_home(CACHED "/refs/refs/pr/1")));
    mock->files[TOKENIZER_FILE].name = NULL;
    expect_file("owner/shape", HUB_CONFIG, "config.json", "shape");
    expect_error("owner/shape", "has no tokenizer.json");
    assert_int_equal(mock->stored_bytes_sent, 0);
}

TEST(takes_another_tokenizer_file_only_in_place_of_the_usual_one)
{
    mock->files[SPARE_FILE].name = "tokenizer.model";
    mock->files[SPARE_FILE].content = "pieces";
    expect_weights();
    assert_false(file_exists(in_home(CACHED "/snapshots/" MOCK_COMMIT "/tokenizer.model")));
    mock->files[TOKENIZER_FILE].name = "tokenization_chatglm.py";
    expect_file("owner/glm", HUB_TOKENIZER, "tokenizer.model", "pieces");
    expect_file("owner/glm", HUB_WEIGHTS, "tokenization_chatglm.py", "tokens");
    mock->files[SPARE_FILE].name = "qwen.tiktoken";
    expect_file("owner/qwen", HUB_WEIGHTS, "qwen.tiktoken", "pieces");
    mock->requests = 0;
    expect_file("owner/qwen", HUB_WEIGHTS, "qwen.tiktoken", "pieces");
    assert_int_equal(mock->requests, 0);
}

TEST(a_cache_in_doubt_is_completed_or_else_used)
{
    expect_weights();
    unlink(in_home(CACHED "/snapshots/" MOCK_COMMIT "/chat_template.jinja"));
    mock->refusal = "503 Down";
    expect_weights();
    mock->refusal = NULL;
    expect_file(MODEL, HUB_WEIGHTS, "chat_template.jinja", "template");
}

TEST(offline_asks_nobody)
{
    setenv("HF_HUB_OFFLINE", "True", true);
    expect_error(MODEL, "HF_HUB_OFFLINE is set");
    assert_int_equal(mock->requests, 0);
}

TEST(honours_the_cache_and_proxy_variables)
{
    setenv("HF_HUB_CACHE", scratch_path("elsewhere"), true);
    setenv("http_proxy", mock_hub_url(), true);
    expect_weights();
    assert_true(file_exists(scratch_path("elsewhere/models--owner--model/refs/main")));
    assert_int_equal(mock->through_proxy, mock->requests);
}

TEST(the_token_goes_to_the_hub_alone)
{
    setenv("HF_TOKEN", "hf_test", true);
    expect_weights();
    assert_int_equal(mock->with_token, mock->requests - 1);
    assert_int_equal(mock->stored_with_token, 0);

    unsetenv("HF_TOKEN");
    struct error error;
    assert_true(file_replace(in_home("/token"), "hf_test\r\n", strlen("hf_test\r\n"), &error));
    mock->with_token = 0;
    expect_file("owner/other", HUB_CONFIG, "config.json", "shape");
    assert_true(mock->with_token > 0);

    setenv("HF_TOKEN", "hf_test\r\nX-Other: 1", true);
    expect_error("owner/third", "white space inside");
}

/* Whether the token hf_test was sent for a model that is not yet in the cache. */
static bool sends_the_token(void)
{
    static int models;
    char *model = text_format("owner/model%d", models++);
    mock->with_token = 0;
    expect_file(model, HUB_CONFIG, "config.json", "shape");
    free(model);
    return mock->with_token > 0;
}

TEST(tokens_are_found_in_huggingface_hub_s_order)
{
    setenv("HF_TOKEN_PATH", scratch_file("token", "\xEF\xBB\xBFhf_test\n"), true);
    setenv("HF_TOKEN", " ", true);
    assert_true(sends_the_token());
    scratch_file("token", "hf_file");
    setenv("HF_TOKEN", "", true);
    setenv("HUGGING_FACE_HUB_TOKEN", "hf_test", true);
    assert_true(sends_the_token());
    setenv("HF_TOKEN", "hf_other", true);
    assert_false(sends_the_token());
    scratch_file("stored_tokens",
                 "[oauth-empty]\n\n[oauth-me]\nhf_token = hf_test\nexpires_at = 1\n");
    setenv("HF_PROFILE", "empty", true);
    assert_false(sends_the_token());
    setenv("HF_PROFILE", "me", true);
    assert_true(sends_the_token());
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", true);
    assert_false(sends_the_token());
}

TEST(honours_the_older_names_of_variables)
{
    setenv("HUGGINGFACE_HUB_CACHE", scratch_path("older"), true);
    expect_weights();
    assert_true(file_exists(scratch_path("older/models--owner--model/refs/main")));
    setenv("TRANSFORMERS_OFFLINE", "1", true);
    expect_error("owner/other", "OFFLINE is set");
}

TEST(resumes_after_each_break)
{
    mock->cut_after = 5;
    expect_weights();
    assert_int_equal(mock->stored_bytes_sent, strlen(WEIGHTS));
}

TEST(a_short_download_is_not_whole_and_the_next_run_resumes_it)
{
    mock->dead_from = 10;
    mock->hides_length = true;
    expect_error(MODEL, "run again to resume");
    setenv("HF_HUB_OFFLINE", "1", true);
    expect_error(MODEL "@" MOCK_COMMIT, "nor whole in the cache");
    unsetenv("HF_HUB_OFFLINE");
    mock->dead_from = 0;
    expect_weights();
    assert_int_equal(mock->stored_bytes_sent, strlen(WEIGHTS));
}

TEST(starts_over_when_ranges_are_ignored)
{
    mock->ignores_ranges = true;
    mock->cut_after = 10;
    expect_error(MODEL, "cannot download model.safetensors");
    mock->cut_after = 0;
    expect_weights();
}

TEST(a_long_download_is_not_whole)
{
    mock->hides_length = true;
    mock->extra = "more";
    expect_error(MODEL, "more than it announced");
    mock->extra = NULL;
    expect_weights();
}

TEST(concurrent_starts_download_once)
{
    pid_t children[4];
    mock->cut_after = 2;
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        children[i] = fork();
        if (children[i] == 0) {
            struct error error;
            _exit(hub_fetch(MODEL, HUB_WEIGHTS, &error) == NULL);
        }
    }
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        int status = -1;
        waitpid(children[i], &status, 0);
        assert_int_equal(status, 0);
    }
    expect_weights();
    assert_int_equal(mock->stored_bytes_sent, strlen(WEIGHTS));
}

TEST(takes_every_shard)
{
    mock->files[WEIGHTS_FILE].name = "one.safetensors";
    mock->files[SPARE_FILE].name = "model.safetensors.index.json";
    mock->files[SPARE_FILE].content = "{\"weight_map\": {\"a\": \"one.safetensors\","
                                      " \"b\": \"two.safetensors\", \"c\": \"one.safetensors\"}}";
    expect_error(MODEL, "has no two.safetensors");
    mock->files[SPARE_FILE + 1].name = "two.safetensors";
    mock->files[SPARE_FILE + 1].content = "second";
    expect_file(MODEL, HUB_WEIGHTS, "two.safetensors", "second");
    expect_file(MODEL, HUB_WEIGHTS, "one.safetensors", WEIGHTS);
}

TEST(names_from_the_server_stay_in_the_cache)
{
    mock->commit = "../../../out";
    expect_error(MODEL, "no usable commit");
    mock->commit = NULL;
    mock->etag = "../../../out";
    expect_error(MODEL, "no usable commit");
    mock->etag = NULL;
    mock->files[WEIGHTS_FILE].name = "model.safetensors.index.json";
    mock->files[WEIGHTS_FILE].content = "{\"weight_map\": {\"a\": \"../../../../out\"}}";
    expect_error(MODEL, "is not the name of a file beside it");
    assert_false(file_exists(in_home("/out")));
}

TEST(explains_the_hub_s_refusals)
{
    static const char *const refusals[][2] = {
        {"401 No\r\nX-Error-Code: GatedRepo", "is gated: ask for access"},
        {"401 No\r\nX-Error-Code: RepoNotFound", "check the spelling"},
        {"404 No\r\nX-Error-Code: RevisionNotFound", "has no revision 'main'"},
        {"404 No", "with a config.json"},
        {"500 Oops", "answered HTTP 500"},
        {"302 Found\r\nLocation: /again", "redirects more than"},
        {"302 Found\r\nLocation: file:///nothing", "not https"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        mock->refusal = refusals[i][0];
        expect_error(MODEL, refusals[i][1]);
    }
    mock->refusal = NULL;
    mock->files[WEIGHTS_FILE].name = "pytorch_model.bin";
    expect_error(MODEL, "only as safetensors");
}

TEST(a_folder_needs_no_hub)
{
    mkdir(scratch_path("folder"), S_IRWXU);
    scratch_file("folder/config.json", "shape");
    expect_file(scratch_path("folder"), HUB_CONFIG, "config.json", "shape");
    expect_error(scratch_path("folder"), "has no tokenizer.json");
    expect_error(scratch_path("folder/config.json"), "is a file");
    expect_error(scratch_path("fodler"), "there is no folder");
    expect_error("./fodler", "there is no folder");
    expect_error(MODEL "@../x", "is not a branch");
    assert_int_equal(mock->requests, 0);
}

TEST(what_another_program_left_unfinished_is_not_resumed)
{
    struct error error;
    mock->etag = "same";
    mock->files[TOKENIZER_FILE].content = WEIGHTS;
    mock->files[CONFIG_FILE].content = WEIGHTS;
    mock->files[TEMPLATE_FILE].content = WEIGHTS;
    expect_weights();
    char *blob = text_format("%s" CACHED "/blobs/same", getenv("HF_HOME"));
    char *draft = text_format("%s.incomplete", blob);
    assert_true(file_replace(draft, "\0\0\0\0", 4, &error));
    assert_int_equal(unlink(blob), 0);
    expect_weights();
    free(draft);
    free(blob);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HUB_TEST(fills_the_standard_layout_and_then_needs_no_hub),
        HUB_TEST(takes_only_what_is_wanted),
        HUB_TEST(takes_another_tokenizer_file_only_in_place_of_the_usual_one),
        HUB_TEST(a_cache_in_doubt_is_completed_or_else_used),
        HUB_TEST(offline_asks_nobody),
        HUB_TEST(honours_the_cache_and_proxy_variables),
        HUB_TEST(the_token_goes_to_the_hub_alone),
        HUB_TEST(tokens_are_found_in_huggingface_hub_s_order),
        HUB_TEST(honours_the_older_names_of_variables),
        HUB_TEST(resumes_after_each_break),
        HUB_TEST(a_short_download_is_not_whole_and_the_next_run_resumes_it),
        HUB_TEST(starts_over_when_ranges_are_ignored),
        HUB_TEST(a_long_download_is_not_whole),
        HUB_TEST(concurrent_starts_download_once),
        HUB_TEST(takes_every_shard),
        HUB_TEST(names_from_the_server_stay_in_the_cache),
        HUB_TEST(explains_the_hub_s_refusals),
        HUB_TEST(a_folder_needs_no_hub),
        HUB_TEST(what_another_program_left_unfinished_is_not_resumed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
