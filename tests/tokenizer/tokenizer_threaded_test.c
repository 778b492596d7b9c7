/* A tokenizer small enough to work out by hand, and the synthetic one. The interop suite compares
 * real ones with Hugging Face's. */
#include "lib/base/random.h"
#include "lib/tokenizer/nfc.h"
#include "lib/tokenizer/tokenizer.h"
#include "tests/support/testing.h"

#include <pthread.h>
#include <string.h>

/* small.json, with `old` replaced. */
static struct tokenizer *load_edited(const char *old, const char *new, struct error *error)
{
    char *text = must_read(WEIR_SOURCE_DIR "/tests/tokenizer/small.json");
    const char *at = strstr(text, old);
    assert_non_null(at);
    char *edited = text_format("%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
    struct tokenizer *tokenizer = tokenizer_load(scratch_file("tokenizer.json", edited), error);
    free(edited);
    free(text);
    return tokenizer;
}

static struct tokenizer *load_small(void)
{
    struct error error;
    struct tokenizer *tokenizer = load_edited("", "", &error);
    assert_non_null(tokenizer);
    return tokenizer;
}

static struct token_list encode(const struct tokenizer *tokenizer, const char *text, size_t length)
{
    struct token_list tokens = {0};
    struct error error;
    assert_true(tokenizer_encode(tokenizer, text, length, false, &tokens, &error));
    return tokens;
}

static void expect_ids(const struct tokenizer *tokenizer, const char *text, const char *expected)
{
    struct token_list tokens = encode(tokenizer, text, strlen(text));
    struct buffer ids = {0};
    for (size_t i = 0; i < tokens.count; i++) {
        buffer_printf(&ids, "%s%d", i > 0 ? " " : "", tokens.items[i]);
    }
    assert_string_equal(buffer_text(&ids), expected);
    buffer_free(&ids);
    free(tokens.items);
}

static void append_piece(struct buffer *out, const struct tokenizer *tokenizer, int32_t token)
{
    size_t length = 0;
    const char *piece = tokenizer_piece(tokenizer, token, &length);
    buffer_append(out, piece, length);
}

TEST(merges_by_rank_and_then_from_the_left)
{
    struct tokenizer *tokenizer = load_small();
    expect_ids(tokenizer, "", "");
    expect_ids(tokenizer, "abc abc", "0 4 3 0 4");
    expect_ids(tokenizer, "abc", "0 4");
    expect_ids(tokenizer, "aaaaa", "6 6 0");
    expect_ids(tokenizer, "aab", "0 5");
    expect_ids(tokenizer, "a   b", "0 11 3 1");
    /* A byte without a token is left out, after it has done its part in splitting. */
    expect_ids(tokenizer, "axb", "5");
    expect_ids(tokenizer, "a1b", "0 1");
    expect_ids(tokenizer, "e\u0301", "10");
    tokenizer_destroy(tokenizer);

    struct error error;
    tokenizer = load_edited("\"ignore_merges\": false", "\"ignore_merges\": true", &error);
    expect_ids(tokenizer, "abc abc", "7 3 0 4");
    tokenizer_destroy(tokenizer);
}

TEST(added_tokens_follow_their_flags)
{
    struct tokenizer *tokenizer = load_small();
    expect_ids(tokenizer, "a<s>b<s>>", "0 12 1 13");
    expect_ids(tokenizer, "a  <l> b", "0 14 3 1");
    expect_ids(tokenizer, "a <r>  b", "0 3 15 1");
    expect_ids(tokenizer, "cc acc", "17 3 0 2 2");
    assert_true(tokenizer_is_special(tokenizer, 12));
    assert_false(tokenizer_is_special(tokenizer, 13));
    assert_int_equal(tokenizer_find(tokenizer, "<s>"), 12);
    assert_int_equal(tokenizer_find(tokenizer, "  "), 11);
    assert_int_equal(tokenizer_find(tokenizer, "<s"), -1);
    assert_int_equal(tokenizer_size(tokenizer), 18);
    struct buffer text = {0};
    static const int32_t tokens[] = {-1, 10, 16, 13, 18};
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        append_piece(&text, tokenizer, tokens[i]);
    }
    assert_string_equal(text.data, "\u00e9<s>>");
    buffer_free(&text);
    tokenizer_destroy(tokenizer);
}

TEST(adds_the_frame_on_request_and_refuses_bad_text)
{
    struct tokenizer *tokenizer = load_small();
    struct token_list tokens = {0};
    struct error error;
    assert_true(tokenizer_encode(tokenizer, "b", 1, true, &tokens, &error));
    assert_int_equal(tokens.count, 2);
    assert_int_equal(tokens.items[0], 12);
    assert_false(tokenizer_encode(tokenizer, "a\xC3", 2, false, &tokens, &error));
    assert_contains(error.message, "not valid UTF-8 at byte 1");
    free(tokens.items);
    tokenizer_destroy(tokenizer);
}

TEST(refuses_other_tokenizers_by_name)
{
    static const char *const edits[][3] = {
        {"NFC", "NFKC", "the normalizer NFKC is not supported"},
        {"Digits", "Whitespace", "the pre_tokenizer Whitespace"},
        {"Isolated", "Removed", "behavior Removed"},
        {"Regex", "String", "not a Regex"},
        {"(?!", "(?!(", "the pattern"},
        {"space\": false", "space\": true", "add_prefix_space"},
        {"TemplateProcessing", "BertProcessing", "BertProcessing"},
        {"[12]", "[18]", "adds the id 18"},
        {"BPE", "Unigram", "the model Unigram"},
        {"\"ignore_merges\": false", "\"dropout\": 0.1", "dropout"},
        {"\"ignore_merges\": false", "\"byte_fallback\": true", "byte_fallback"},
        {"\"ignore_merges\": false", "\"end_of_word_suffix\": \"</w>\"", "end_of_word_suffix"},
        {"\"b\": 1", "\"b\": 0", "two tokens have the id 0"},
        {"\"b\": 1", "\"b\": 4000000000", "a token's id"},
        {"\"a a\"", "\"a c\"", "merge 3"},
        {"\"<l>\"", "\"\"", "added token 14"},
        {"\"merges\"", "", "not JSON"},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        struct error error;
        assert_null(load_edited(edits[i][0], edits[i][1], &error));
        assert_contains(error.message, edits[i][2]);
        assert_contains(error.message, "tokenizer.json");
    }
}

TEST(a_pattern_cannot_backtrack_without_end)
{
    struct error error;
    struct tokenizer *tokenizer = load_edited(" ?\\\\p{L}+", "(a|aa)+$", &error);
    const char text[] =
        "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab";
    struct token_list tokens = {0};
    assert_false(tokenizer_encode(tokenizer, text, strlen(text), false, &tokens, &error));
    assert_contains(error.message, "cannot split");
    free(tokens.items);
    tokenizer_destroy(tokenizer);
}

TEST(takes_a_megabyte_of_one_thing)
{
    static const char *const units[] = {"aa", "  ", "e\u0301", "\u0301\u0323"};
    struct tokenizer *tokenizer = load_small();
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        struct buffer text = {0};
        size_t count = 0;
        for (; text.length < MIB; count++) {
            buffer_append_text(&text, units[i]);
        }
        struct token_list tokens = encode(tokenizer, text.data, text.length);
        assert_int_equal(tokens.count, i < 3 ? count : 0); /* the marks have no tokens */
        free(tokens.items);
        buffer_free(&text);
    }
    tokenizer_destroy(tokenizer);
}

TEST(normalizes_to_nfc)
{
    static const char *const pairs[][2] = {
        {"a e\u0301 b", "a \u00e9 b"},
        {"\u212b", "\u00c5"},
        {"\u00e9\u0323", "\u1eb9\u0301"},
        {"q\u0307\u0323\u0301", "q\u0323\u0307\u0301"},
        {"\u1100\u1161\u11a8\uac00\u11a7", "\uac01\uac00\u11a7"},
        {"\u0958", "\u0915\u093c"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct buffer out = {0};
        nfc_append(&out, pairs[i][0], strlen(pairs[i][0]));
        assert_string_equal(out.data, pairs[i][1]);
        buffer_free(&out);
    }
}

TEST(every_synthetic_word_is_one_token)
{
    enum {
        SIZE = 152064,
        FIRST_WORD = TOKENIZER_SMALLEST_SYNTHETIC - 1,
    };
    struct tokenizer *tokenizer = tokenizer_create_synthetic(SIZE);
    struct buffer text = {0};
    for (int32_t token = FIRST_WORD; token < SIZE; token++) {
        append_piece(&text, tokenizer, token);
    }
    struct token_list tokens = encode(tokenizer, text.data, text.length);
    assert_int_equal(tokens.count, SIZE - FIRST_WORD);
    for (size_t i = 0; i < tokens.count; i++) {
        assert_int_equal(tokens.items[i], FIRST_WORD + i);
    }
    expect_ids(tokenizer, "<|im_start|>A the</think>", "257 65 263 260");
    free(tokens.items);
    buffer_free(&text);
    tokenizer_destroy(tokenizer);
}

TEST(synthetic_tokens_spell_any_text)
{
    static const char *const parts[] = {" the", "re", " ", "\n", "", "\u4e16", "<think>", "<", "7"};
    struct tokenizer *tokenizer = tokenizer_create_synthetic(1000);
    struct random random = random_stream(1, "texts");
    for (int round = 0; round < 500; round++) {
        struct buffer text = {0};
        struct buffer decoded = {0};
        for (int64_t left = random_between(&random, 0, 30); left > 0; left--) {
            const char *part = parts[random_next(&random) % COUNT_OF(parts)];
            buffer_append(&text, part, MAX(strlen(part), 1));
        }
        struct token_list tokens = encode(tokenizer, buffer_text(&text), text.length);
        for (size_t i = 0; i < tokens.count; i++) {
            append_piece(&decoded, tokenizer, tokens.items[i]);
        }
        assert_true(buffer_equal(&text, &decoded));
        free(tokens.items);
        buffer_free(&text);
        buffer_free(&decoded);
    }
    tokenizer_destroy(tokenizer);
}

enum {
    THREAD_COUNT = 4,
    THREAD_ROUNDS = 500,
};

struct worker {
    pthread_t thread;
    const struct tokenizer *tokenizer;
    struct token_list tokens;
};

static void *encode_repeatedly(void *context)
{
    struct worker *worker = context;
    struct error error;
    for (int i = 0; i < THREAD_ROUNDS; i++) {
        tokenizer_encode(worker->tokenizer, "ab1abc", strlen("ab1abc"), false, &worker->tokens,
                         &error);
    }
    return NULL;
}

TEST(threads_share_a_tokenizer)
{
    static const int32_t expected[] = {5, 0, 4};
    struct tokenizer *tokenizer = load_small();
    struct worker workers[THREAD_COUNT] = {0};
    for (int i = 0; i < THREAD_COUNT; i++) {
        workers[i].tokenizer = tokenizer;
        pthread_create(&workers[i].thread, NULL, encode_repeatedly, &workers[i]);
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(workers[i].thread, NULL);
        assert_int_equal(workers[i].tokens.count, THREAD_ROUNDS * COUNT_OF(expected));
        for (size_t at = 0; at < workers[i].tokens.count; at += COUNT_OF(expected)) {
            assert_memory_equal(workers[i].tokens.items + at, expected, sizeof expected);
        }
        free(workers[i].tokens.items);
    }
    tokenizer_destroy(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merges_by_rank_and_then_from_the_left),
        cmocka_unit_test(added_tokens_follow_their_flags),
        cmocka_unit_test(adds_the_frame_on_request_and_refuses_bad_text),
        cmocka_unit_test(refuses_other_tokenizers_by_name),
        cmocka_unit_test(a_pattern_cannot_backtrack_without_end),
        cmocka_unit_test(takes_a_megabyte_of_one_thing),
        cmocka_unit_test(normalizes_to_nfc),
        cmocka_unit_test(every_synthetic_word_is_one_token),
        cmocka_unit_test(synthetic_tokens_spell_any_text),
        cmocka_unit_test(threads_share_a_tokenizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
