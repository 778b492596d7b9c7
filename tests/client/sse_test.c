#include "lib/base/random.h"
#include "lib/base/utf8.h"
#include "lib/client/reply/sse.h"
#include "tests/support/testing.h"

#include <string.h>

static void transcribe(void *context, const struct sse_event *event)
{
    if (event->has_data) {
        buffer_printf(context, "<%s|%s>", buffer_text(&event->type), buffer_text(&event->data));
    }
}

/* Feeds `text` in pieces of up to `longest` bytes, and returns the events. */
static char *parse(const char *text, size_t longest, struct random *random)
{
    struct sse_parser parser = {0};
    struct buffer events = {0};
    for (size_t left = strlen(text); left > 0;) {
        size_t length = (size_t)random_between(random, 1, (int64_t)MIN(longest, left));
        assert_true(sse_feed(&parser, text, length, transcribe, &events));
        text += length;
        left -= length;
    }
    buffer_append_text(&events, sse_end(&parser) ? "!" : "");
    sse_free(&parser);
    return buffer_take(&events);
}

TEST(follows_the_standard_at_any_split)
{
    static const char *const cases[][2] = {
        {"data: a\n\n", "<|a>"},
        {"data:a\r\rdata:  b\r\n\r\n", "<|a><| b>"},
        {"data: a\r\ndata: b\rdata: c\n\n", "<|a\nb\nc>"},
        {"data\n\ndata\ndata\n\n", "<|><|\n>"},
        {": comment\n\nretry: 5\n\nid: 1\ndata: a\n:x\n\n", "<|a>"},
        {"event: one\n\ndata: a\n\nevent: two\ndata: b\n\ndata: c\n\n", "<|a><two|b><|c>"},
        {UTF8_BOM "data: a\n\n" UTF8_BOM "data: b\n\n", "<|a>"},
        {"Data: a\n\ndata : b\n\n data: c\n\n", ""},
        {"data: a: b\n\ndata: cut\n", "<|a: b>!"},
        {"data: a\n\r\ndata: cut", "<|a>!"},
    };
    struct random random = {1};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t longest = 1; longest < 64; longest++) {
            char *events = parse(cases[i][0], longest, &random);
            assert_string_equal(events, cases[i][1]);
            free(events);
        }
    }
}

TEST(splitting_never_changes_the_events)
{
    static const char *const pieces[] = {"data", "event", ":", " ",     "\n",
                                         "\r",   "\r\n",  "x", "data:", UTF8_BOM};
    struct random random = {2};
    for (int round = 0; round < 3000; round++) {
        struct buffer text = {0};
        for (int i = 0; i < 40; i++) {
            buffer_append_text(&text, pieces[random_between(&random, 0, COUNT_OF(pieces) - 1)]);
        }
        char *coarse = parse(text.data, text.length, &random);
        char *fine = parse(text.data, 2, &random);
        assert_string_equal(coarse, fine);
        free(coarse);
        free(fine);
        buffer_free(&text);
    }
}

TEST(an_endless_event_is_refused)
{
    static char block[64 * 1024];
    memset(block, 'x', sizeof block);
    struct sse_parser parser = {0};
    size_t fed = 0;
    while (sse_feed(&parser, block, sizeof block, transcribe, NULL)) {
        fed += sizeof block;
        assert_true(fed <= SSE_MAX_EVENT_BYTES);
    }
    assert_int_equal(fed, SSE_MAX_EVENT_BYTES);
    sse_free(&parser);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_the_standard_at_any_split),
        cmocka_unit_test(splitting_never_changes_the_events),
        cmocka_unit_test(an_endless_event_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
