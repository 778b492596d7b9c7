/* Files small enough to work out by hand. The interop suite compares real ones with their
 * libraries.
 */
#include "tests/support/testing.h"
#include "tests/tokenizer/plain_files.h"

#include <string.h>

#define QWEN "{\"tokenizer_class\": \"QWenTokenizer\"}"

static void expect_ids(const struct buffer *file, const char *settings, const char *text,
                       const char *expected)
{
    struct error error;
    struct tokenizer *tokenizer = load_plain_file(file, settings, &error);
    struct token_list tokens = {0};
    if (tokenizer == NULL ||
        !tokenizer_encode(tokenizer, text, strlen(text), true, &tokens, &error)) {
        fail_msg("%s", error.message);
    }
    struct buffer ids = {0};
    for (size_t i = 0; i < tokens.count; i++) {
        buffer_printf(&ids, "%s%d", i > 0 ? " " : "", tokens.items[i]);
    }
    assert_string_equal(buffer_text(&ids), expected);
    buffer_free(&ids);
    free(tokens.items);
    tokenizer_destroy(tokenizer);
}

static void expect_refusal(const struct buffer *file, const char *settings, const char *cause)
{
    struct error error;
    assert_null(load_plain_file(file, settings, &error));
    assert_contains(error.message, cause);
}

static struct buffer small_model(void)
{
    struct buffer file = {0};
    write_sentencepiece_start(&file);
    write_piece(&file, "a", PIECE_NORMAL, -9);       /* 260 */
    write_piece(&file, "b", PIECE_NORMAL, -9);       /* 261 */
    write_piece(&file, "\u2581a", PIECE_NORMAL, -2); /* 262 */
    write_piece(&file, "ba", PIECE_NORMAL, -1);      /* 263 */
    write_piece(&file, "ab", PIECE_NORMAL, -1);      /* 264 */
    return file;
}

TEST(sentencepiece_merges_by_score_and_then_from_the_left)
{
    struct buffer file = small_model();
    expect_ids(&file, "{}", "aba", "1 259 264 260");
    expect_ids(&file, "{}", "a\u2581a é", "1 262 262 259 198 172");
    expect_ids(&file, "{}", "", "1");
    buffer_free(&file);
}

TEST(settings_place_the_leading_space_and_the_frame)
{
    struct buffer file = small_model();
    expect_ids(&file, "{}", " a</s>a", "1 259 262 2 262");
    expect_ids(&file, "{\"legacy\": false}", " a</s>a", "1 262 2 260");
    expect_ids(&file,
               "{\"add_prefix_space\": false, \"add_bos_token\": false, \"add_eos_token\": true}",
               "a", "260 2");
    expect_ids(&file, "{\"pad_token\": \"<pad>\", \"sep_token\": \"ab\"}", "<pad>ab", "1 265 264");
    expect_ids(&file, "{\"tokenizer_class\": \"ChatGLMTokenizer\"}", "<|user|>\n a",
               "266 268 271 259 13 262");
    buffer_free(&file);
}

TEST(a_piece_is_what_it_writes)
{
    struct error error;
    struct buffer file = small_model();
    struct tokenizer *tokenizer = load_plain_file(&file, "{}", &error);
    size_t length = 0;
    assert_memory_equal(tokenizer_piece(tokenizer, 262, &length), " a", 2);
    assert_memory_equal(tokenizer_piece(tokenizer, 3 + 0xE6, &length), "\xE6", 1);
    assert_int_equal(length, 1);
    assert_true(tokenizer_is_special(tokenizer, 2));
    assert_string_equal(json_get_text(tokenizer_named_tokens(tokenizer), "eos_token"), "</s>");
    tokenizer_destroy(tokenizer);
    buffer_free(&file);
}

TEST(a_bad_model_is_refused_with_its_cause)
{
    struct buffer file = small_model();
    size_t whole = file.length;
    expect_refusal(&file, "{\"tokenizer_class\": \"BaichuanTokenizer\"}", "BaichuanTokenizer");
    expect_refusal(
        &file,
        "{\"tokenizer_class\": \"ChatGLMTokenizer\", \"added_tokens_decoder\": {\"274\": {}}}",
        "may not add tokens");
    const struct {
        const char *text;
        enum piece_kind kind;
        const char *cause;
    } pieces[] = {{"ab", PIECE_NORMAL, "repeats"},
                  {"ac", PIECE_NORMAL, "a character that is no piece"},
                  {"aa", PIECE_UNUSED, "UNUSED"},
                  {"<0xZZ>", PIECE_BYTE, "<0xHH>"},
                  {"\xFF", PIECE_NORMAL, "UTF-8"}};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        write_piece(&file, pieces[i].text, pieces[i].kind, 0);
        expect_refusal(&file, "{}", pieces[i].cause);
        buffer_truncate(&file, whole);
    }
    buffer_truncate(&file, whole - 1);
    expect_refusal(&file, "{}", "not a whole SentencePiece model");
    buffer_truncate(&file, 0);
    buffer_append_text(&file, "version https://git-lfs.github.com/spec/v1\n");
    expect_refusal(&file, "{}", "git lfs pull");
    buffer_free(&file);
}

TEST(tiktoken_merges_by_rank_and_takes_a_whole_word)
{
    struct buffer file = {0};
    buffer_append_text(&file, "\xEF\xBB\xBF");
    write_byte_ranks(&file);
    buffer_append_text(&file, "YmM= 256\r\nYWI= 257\n\neHl6 258\nMTI= 259"); /* bc ab xyz 12 */
    expect_ids(&file, QWEN, "abc\nxyz\nxyzz12<|im_end|>",
               "97 256 10 258 10 120 121 122 122 49 50 262");
    expect_ids(&file,
               "{\"tokenizer_class\": \"ChatGLM4Tokenizer\", \"added_tokens_decoder\": "
               "{\"260\": {\"content\": \"[gMASK]\"}, \"261\": {\"content\": \"<sop>\"}}}",
               "12", "260 261 259");
    expect_refusal(&file, "{\"tokenizer_class\": \"ChatGLM4Tokenizer\"}",
                   "needs the token [gMASK]");
    expect_refusal(&file, "{}", "needs a tokenizer_class");
    buffer_append_text(&file, "\nYQ== 261");
    expect_refusal(&file, QWEN, "the rank 260");
    buffer_truncate(&file, 0);
    expect_refusal(&file, QWEN, "no token for the byte 0x00");
    buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sentencepiece_merges_by_score_and_then_from_the_left),
        cmocka_unit_test(settings_place_the_leading_space_and_the_frame),
        cmocka_unit_test(a_piece_is_what_it_writes),
        cmocka_unit_test(a_bad_model_is_refused_with_its_cause),
        cmocka_unit_test(tiktoken_merges_by_rank_and_takes_a_whole_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
