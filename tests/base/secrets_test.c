#include "lib/base/base64.h"
#include "lib/base/random.h"
#include "lib/base/secrets.h"
#include "tests/support/testing.h"

#include <ctype.h>
#include <string.h>

enum {
    TRIALS = 2000,
    KEY_LENGTH = 40,
    MOST_ESCAPINGS = 3,
    TELLING_LENGTH = 12,
};

/* The caller frees it. */
static char *redacted(const char *secret, const char *text)
{
    struct text_list secrets = {0};
    struct buffer out = {0};
    secrets_add(&secrets, secret);
    buffer_append_text(&out, text);
    secrets_redact(&secrets, &out);
    text_list_free(&secrets);
    return buffer_take(&out);
}

TEST(only_the_secret_is_replaced)
{
    static const char *const cases[][3] = {
        {"sk-Zq9/Xw7+Lm3=", "bad sk-Zq9\\/Xw7\\u002BLm3=.", "bad [redacted]."},
        {"sk-Zq9/Xw7+Lm3=", "?key=sk-Zq9%252FXw7%2bLm3%3D&a", "?key=[redacted]&a"},
        {"sk-Zq9/Xw7+Lm3=", "<p>sk-Zq9&amp;#x2F;Xw7&plus;Lm3&#61;</p>", "<p>[redacted]</p>"},
        {"sk-Zq9/Xw7+Lm3=", "got 'SK-ZQ9/XW7 LM3='", "got '[redacted]'"},
        {"sk-Zq9/Xw7+Lm3=", "'sk-Zq9/Xw...' and '...9/Xw7+Lm3='",
         "'[redacted]...' and '...[redacted]'"},
        {"sk-Zq9/Xw7+Lm3=", "it ends in sk-Zq", "it ends in [redacted]"},
        {"p%40ss", "p@ss, p%40ss, cEBzcw==", "[redacted], [redacted], [redacted]"},
        {"p\xC3\xA4ss", "p\\u00e4ss p%C3%A4ss", "[redacted] [redacted]"},
        {"test", "the latest test", "the latest [redacted]"},
        {"EMPTY", "it is empty", "it is empty"},
        {"token-abc123", "only 1 token", "only 1 token"},
        {"sk-no-key-required", "field required", "field required"},
        {"1", "HTTP/1.1", "HTTP/1.1"},
        {"sk-Zq9/Xw7+Lm3=", "\\ % &# &#; &#99999999999; \\u12 %4",
         "\\ % &# &#; &#99999999999; \\u12 %4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = redacted(cases[i][0], cases[i][1]);
        assert_string_equal(text, cases[i][2]);
        free(text);
    }
}

static void escape_marks(struct buffer *text, uint64_t style)
{
    struct buffer out = {0};
    for (const char *at = text->data; *at != '\0'; at++) {
        if (isalnum((unsigned char)*at)) {
            buffer_append_char(&out, *at);
        } else if (style % 2 == 0) {
            buffer_printf(&out, style % 4 == 0 ? "%%%02X" : "\\u%04x", (unsigned)*at);
        } else {
            buffer_printf(&out, style % 4 == 1 ? "\\%c" : "&#%d;", *at);
        }
    }
    buffer_free(text);
    *text = out;
}

/* Runs of letters and digits pass through every escaping unchanged. */
static void assert_holds_no_run_of(const char *text, const char *secret)
{
    for (size_t at = 0; at + TELLING_LENGTH <= strlen(secret); at++) {
        assert_null(memmem(text, strlen(text), secret + at, TELLING_LENGTH));
    }
}

TEST(no_escaping_encoding_or_cut_lets_a_key_through)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    static const char marks[] = "/+=-_.!@\"'<";
    struct random random = random_stream(1, "secrets");
    for (int trial = 0; trial < TRIALS; trial++) {
        char key[KEY_LENGTH + 1] = {0};
        for (size_t i = 0; i < KEY_LENGTH; i++) {
            const char *from = random_next(&random) % 8 == 0 ? marks : letters;
            key[i] = from[random_next(&random) % strlen(from)];
        }
        char *plain = text_format("%.*s%s", trial % 3 + 4, "user: ", key);
        struct buffer form = {0};
        if (trial % 2 == 0) {
            base64_encode(&form, plain, strlen(plain));
        } else {
            buffer_append_text(&form, plain);
        }
        for (uint64_t left = random_next(&random) % (MOST_ESCAPINGS + 1); left > 0; left--) {
            escape_marks(&form, random_next(&random));
        }
        char *whole = redacted(key, form.data);
        if (trial % 2 == 1) {
            assert_true(text_ends_with(whole, SECRETS_REDACTED));
            assert_ptr_equal(strchr(whole, '['), strrchr(whole, '['));
        }
        assert_contains(whole, SECRETS_REDACTED);
        char *cut = text_format("(%.*s)", 30, plain + random_next(&random) % 10);
        char *rest = redacted(key, cut);
        assert_holds_no_run_of(whole, key);
        assert_holds_no_run_of(rest, key);
        free(rest);
        free(cut);
        free(whole);
        free(plain);
        buffer_free(&form);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_secret_is_replaced),
        cmocka_unit_test(no_escaping_encoding_or_cut_lets_a_key_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
