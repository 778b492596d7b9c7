/* Corrupt bodies, damaged caches, false 404s and passing failures. */
#include "lib/base/file.h"
#include "tests/hub/fetching.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SNAPSHOT CACHED "/snapshots/" MOCK_COMMIT "/"
#define ABSENT CACHED "/.no_exist/" MOCK_COMMIT "/"
/* From sha256sum and git hash-object. */
#define WEIGHTS_BLOB \
    CACHED "/blobs/74e7e5bb9d22d6db26bf76946d40fff3ea9f0346b884fd0694920fccfad15e33"
#define CONFIG_BLOB CACHED "/blobs/0bc447faf22099aef7f442fca741a3f2e85c4e4f"

static char large_weights[2 * MIB];

/* Changes the first byte in place. The file's time becomes `time_s`. */
static void damage(const char *rest, time_t time_s)
{
    int descriptor = open(in_home(rest), O_WRONLY);
    assert_int_equal(write(descriptor, "!", 1), 1);
    assert_int_equal(futimens(descriptor, (struct timespec[]){{time_s}, {time_s}}), 0);
    close(descriptor);
}

static void expect_template(void)
{
    expect_file(MODEL, HUB_WEIGHTS, "chat_template.jinja", "template");
}

TEST(a_corrupt_body_never_enters_the_cache)
{
    mock->corruptions_left = 2;
    expect_error(MODEL, "does not have the hash");
    assert_false(file_exists(in_home(WEIGHTS_BLOB)));
    assert_false(file_exists(in_home(WEIGHTS_BLOB ".weir.incomplete")));
    mock->corruptions_left = 1;
    expect_weights();
    assert_true(file_exists(in_home(WEIGHTS_BLOB)));
    assert_true(file_exists(in_home(CONFIG_BLOB)));
}

TEST(small_files_are_held_to_git_s_hash)
{
    mock->etag = MOCK_COMMIT;
    expect_error(MODEL, "does not have the hash");
}

TEST(a_damaged_draft_is_not_built_on)
{
    mock->dead_from = 10;
    expect_error(MODEL, "run again to resume");
    damage(WEIGHTS_BLOB ".weir.incomplete", 1);
    mock->dead_from = 0;
    expect_weights();
}

TEST(damaged_entries_are_replaced_at_the_same_commit)
{
    expect_weights();
    damage(WEIGHTS_BLOB, 1);
    damage(CONFIG_BLOB, 1);
    assert_int_equal(truncate(in_home(SNAPSHOT "chat_template.jinja"), 2), 0);
    mock->commit = "ffffffffffffffffffffffffffffffffffffffff";
    expect_weights();
    expect_template();
    expect_file(MODEL, HUB_CONFIG, "config.json", "shape");
    assert_false(
        file_exists(in_home(CACHED "/snapshots/ffffffffffffffffffffffffffffffffffffffff")));
    char *edited = must_read(in_home(CONFIG_BLOB ".weir.damaged"));
    assert_string_equal(edited, "!hape");
    free(edited);
}

TEST(a_damaged_index_is_replaced_before_it_is_read)
{
    mock->files[WEIGHTS_FILE].name = "one.safetensors";
    mock->files[SPARE_FILE].name = "model.safetensors.index.json";
    mock->files[SPARE_FILE].content = "{\"weight_map\": {\"a\": \"one.safetensors\"}}";
    expect_file(MODEL, HUB_WEIGHTS, "one.safetensors", WEIGHTS);
    damage(SNAPSHOT "model.safetensors.index.json", 1);
    damage(WEIGHTS_BLOB, 1);
    expect_file(MODEL, HUB_WEIGHTS, "one.safetensors", WEIGHTS);
}

TEST(damage_that_cannot_be_mended_is_never_served)
{
    expect_weights();
    damage(SNAPSHOT "chat_template.jinja", 1);
    mock->refusal = "503 Down";
    expect_error(MODEL, "damaged chat_template.jinja");
    mock->refusal = "404 Proxy";
    expect_error(MODEL, "damaged chat_template.jinja");
    setenv("HF_HUB_OFFLINE", "1", true);
    expect_error(MODEL, "damaged chat_template.jinja");
}

TEST(a_large_file_is_hashed_again_only_when_it_has_changed)
{
    const char *link = SNAPSHOT "model.safetensors";
    struct error error;
    mock->files[WEIGHTS_FILE].content = large_weights;
    expect_file(MODEL, HUB_WEIGHTS, "model.safetensors", large_weights);
    struct stat before;
    assert_int_equal(stat(in_home(link), &before), 0);
    damage(link, 1);
    /* With its time put back, only reading the file could show the damage. */
    assert_int_equal(
        utimensat(AT_FDCWD, in_home(link), (struct timespec[]){before.st_atim, before.st_mtim}, 0),
        0);
    mock->requests = 0;
    free(hub_fetch(MODEL, HUB_WEIGHTS, &error));
    assert_int_equal(mock->requests, 0);
    damage(link, 1);
    expect_file(MODEL, HUB_WEIGHTS, "model.safetensors", large_weights);
}

TEST(a_bare_404_is_not_remembered)
{
    mock->refusal = "404 Proxy";
    mock->refused_name = "chat_template.jinja";
    expect_weights();
    assert_false(file_exists(in_home(ABSENT "chat_template.jinja")));
    assert_true(file_exists(in_home(ABSENT "chat_template.json")));
    mock->refusal = NULL;
    expect_template();
}

TEST(the_listing_decides_what_a_bare_404_means)
{
    mock->lists_files = true;
    mock->absence = mock->refusal = "404 Mirror";
    mock->refused_name = "chat_template.jinja";
    expect_error(MODEL, "lists chat_template.jinja");
    mock->refusals_left = 1;
    expect_template();
    mock->requests = 0;
    expect_template();
    assert_int_equal(mock->requests, 0);
}

TEST(a_false_note_of_absence_is_removed)
{
    expect_weights();
    struct error error;
    assert_int_equal(unlink(in_home(SNAPSHOT "chat_template.jinja")), 0);
    assert_true(file_replace(in_home(ABSENT "chat_template.jinja"), "", 0, &error));
    expect_template();
    assert_false(file_exists(in_home(ABSENT "chat_template.jinja")));
}

TEST(passing_failures_are_waited_out)
{
    static const struct {
        const char *refusal;
        int count;
        int wait_s;
    } cases[] = {
        {"408 Slow", 1, 1},
        {"500 Oops", 2, 1 + 2},
        {"502 Bad", 3, 1 + 2 + 4},
        {"504 Late", 5, 1 + 2 + 4 + 8 + 8},
        {"503 Down\r\nRetry-After: 30", 1, 31},
        {"503 Down\r\nRetry-After: Wed, 21 Oct 2015 07:28:00 GMT", 1, 1},
        {"429 Many\r\nRateLimit: \"resolvers\";r=0;t=55\r\nRetry-After: 3", 2, 2 * 56},
        {"429 Many\r\nRateLimit: \"resolvers\";r=9;t=55", 1, 1},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        start_afresh(NULL);
        mock->refusal = cases[i / 2].refusal;
        mock->refusals_left = cases[i / 2].count;
        mock->refused_method = i % 2 == 0 ? "HEAD" : "GET";
        expect_weights();
        assert_int_equal(waited_s, cases[i / 2].wait_s);
    }
}

TEST(retries_have_an_end)
{
    mock->refusal = "503 Down";
    expect_error(MODEL, "HTTP 503");
    assert_int_equal(mock->requests, 6);
    waited_s = 0;
    mock->refusal = "429 Many\r\nRetry-After: 86400";
    expect_error(MODEL, "HTTP 429");
    mock->refusal = "401 No";
    expect_error(MODEL, "HTTP 401");
    assert_int_equal(waited_s, 0);
}

TEST(a_whole_cache_does_not_wait_for_the_hub)
{
    expect_weights();
    assert_int_equal(unlink(in_home(ABSENT "chat_template.json")), 0);
    mock->refusal = "503 Down";
    expect_weights();
    assert_int_equal(waited_s, 0);
}

int main(void)
{
    memset(large_weights, 'w', sizeof large_weights - 1);
    const struct CMUnitTest tests[] = {
        HUB_TEST(a_corrupt_body_never_enters_the_cache),
        HUB_TEST(small_files_are_held_to_git_s_hash),
        HUB_TEST(a_damaged_draft_is_not_built_on),
        HUB_TEST(damaged_entries_are_replaced_at_the_same_commit),
        HUB_TEST(a_damaged_index_is_replaced_before_it_is_read),
        HUB_TEST(damage_that_cannot_be_mended_is_never_served),
        HUB_TEST(a_large_file_is_hashed_again_only_when_it_has_changed),
        HUB_TEST(a_bare_404_is_not_remembered),
        HUB_TEST(the_listing_decides_what_a_bare_404_means),
        HUB_TEST(a_false_note_of_absence_is_removed),
        HUB_TEST(passing_failures_are_waited_out),
        HUB_TEST(retries_have_an_end),
        HUB_TEST(a_whole_cache_does_not_wait_for_the_hub),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
