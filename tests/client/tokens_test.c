/* The token account, on streams whose times are made up, so that the right values are exact. */
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "lib/client/reply/reply.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

#define SENT_NS NS_PER_S
#define TOKEN_MS 20
#define COUNTS(input, output, total) \
    "\"prompt_tokens\":" #input ",\"completion_tokens\":" #output ",\"total_tokens\":" #total
#define CACHED(tokens) ",\"prompt_tokens_details\":{\"cached_tokens\":" #tokens "}"
#define REASONING(tokens) ",\"completion_tokens_details\":{\"reasoning_tokens\":" #tokens "}"

struct stream {
    struct reply *reply;
    int64_t now_ns;
};

/* Its first token comes after a second. */
static struct stream begin_with(struct reply_expectation expectation)
{
    return (struct stream){reply_create(&expectation, NULL, NULL), SENT_NS + NS_PER_S};
}

static struct stream begin(int32_t cap, int32_t choices)
{
    return begin_with(
        (struct reply_expectation){&chat_dialect, true, choices, cap, .request_bytes = 500});
}

PRINTF_LIKE(2, 3) static void feed(const struct stream *stream, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    reply_feed(stream->reply, text.data, text.length, stream->now_ns);
    buffer_free(&text);
}

static void send_words(const struct stream *stream, int choice, const char *member, int words)
{
    struct buffer text = {0};
    for (int i = 0; i < words; i++) {
        buffer_append_text(&text, " word");
    }
    feed(stream, CHOICE("\"index\":%d,\"delta\":{\"%s\":\"%s\"}"), choice, member, text.data);
    buffer_free(&text);
}

/* Each event comes when its last token has been made. */
static void flow(struct stream *stream, const char *member, int events, int words)
{
    for (int i = 0; i < events; i++) {
        stream->now_ns += (int64_t)words * TOKEN_MS * NS_PER_MS;
        send_words(stream, 0, member, words);
    }
}

struct ending {
    struct token_account account;
    enum outcome outcome;
    double tpot_ms;
};

static struct ending end(struct stream *stream, const char *reason, const char *usage)
{
    feed(stream, FINISH("%s"), reason);
    if (usage != NULL) {
        feed(stream, CHUNK("\"choices\":[],\"usage\":{%s}"), usage);
    }
    feed(stream, DONE);
    reply_end(stream->reply, true, stream->now_ns);
    const struct reply_finding *cause = NULL;
    struct ending ending = {reply_account(stream->reply, SENT_NS, -1),
                            reply_outcome(stream->reply, &cause), NAN};
    if (ending.account.paced_tokens > 0) {
        ending.tpot_ms = clock_to_ms(ending.account.paced_ns) / (double)ending.account.paced_tokens;
    }
    reply_destroy(stream->reply);
    return ending;
}

TEST(hidden_reasoning_gives_the_same_figures_however_it_is_counted)
{
    static const char *const usages[] = {
        COUNTS(30, 340, 370) REASONING(320),
        COUNTS(30, 20, 370) REASONING(320),
        COUNTS(30, 20, 50) REASONING(320),
        COUNTS(30, 20, 370),
        COUNTS(30, 340, 370) ",\"reasoning_tokens\":320",
        "\"prompt_tokens\":30,\"completion_tokens\":20" REASONING(320),
        COUNTS(30, 340, 370),
    };
    for (size_t i = 0; i < COUNT_OF(usages); i++) {
        struct stream stream = begin(340, 1);
        flow(&stream, "content", 20, 1);
        struct ending ending = end(&stream, "length", usages[i]);
        assert_int_equal(ending.outcome, OUTCOME_OK);
        assert_int_equal(ending.account.input, 30);
        assert_int_equal(ending.account.output, 340);
        assert_near(ending.tpot_ms, TOKEN_MS, 1e-9);
        assert_false(delivery_is_buffered(ending.account.delivery));
        assert_int_equal(ending.account.unconfirmed, i + 1 == COUNT_OF(usages));
    }
}

TEST(streamed_reasoning_is_part_of_the_pace)
{
    static const char *const usages[] = {COUNTS(9, 60, 69) REASONING(40),
                                         COUNTS(9, 20, 69) REASONING(40), COUNTS(9, 60, 69),
                                         COUNTS(9, 20, 69)};
    for (size_t i = 0; i < COUNT_OF(usages); i++) {
        struct stream stream = begin(60, 1);
        flow(&stream, "reasoning_content", 20, 2);
        flow(&stream, "content", 10, 2);
        struct ending ending = end(&stream, "length", usages[i]);
        assert_int_equal(ending.account.output, 60);
        assert_near(ending.tpot_ms, TOKEN_MS, 1e-9);
    }
}

TEST(a_summary_of_the_reasoning_counts_only_for_itself)
{
    struct stream stream = begin(4000, 1);
    flow(&stream, "reasoning", 10, 1);
    flow(&stream, "content", 40, 1);
    struct ending ending = end(&stream, "stop", COUNTS(9, 2040, 2049) REASONING(2000));
    assert_int_equal(ending.account.output, 2040);
    assert_near(ending.tpot_ms, TOKEN_MS, 0.5);
}

TEST(an_end_token_has_no_event)
{
    static const char *const usages[] = {COUNTS(9, 5, 14), COUNTS(9, 6, 15)};
    for (size_t i = 0; i < COUNT_OF(usages); i++) {
        struct stream stream = begin(100, 1);
        flow(&stream, "content", 5, 1);
        assert_near(end(&stream, "stop", usages[i]).tpot_ms, TOKEN_MS, 1e-9);
    }
}

TEST(any_chunking_of_any_number_of_choices_gives_the_true_pace)
{
    struct random random = random_stream(1, "chunks");
    for (int round = 0; round < 300; round++) {
        int choices = (int)random_between(&random, 1, 4);
        int most = (int)random_between(&random, 1, 20);
        int tokens = 0;
        struct stream stream = begin(1000, choices);
        for (int events = (int)random_between(&random, 2, 40); events > 0; events--) {
            int words = (int)random_between(&random, 1, most);
            tokens += words * choices;
            stream.now_ns += (int64_t)words * TOKEN_MS * NS_PER_MS;
            for (int choice = 0; choice < choices; choice++) {
                send_words(&stream, choice, "content", words);
            }
        }
        for (int choice = 1; choice < choices; choice++) {
            feed(&stream, CHOICE("\"index\":%d,\"finish_reason\":\"length\""), choice);
        }
        char *usage = text_format("\"prompt_tokens\":9,\"completion_tokens\":%d", tokens);
        struct ending ending = end(&stream, "length", usage);
        assert_int_equal(ending.outcome, OUTCOME_OK);
        assert_near(ending.tpot_ms, TOKEN_MS, 1e-9);
        free(usage);
    }
}

TEST(a_running_count_tells_what_the_first_event_held)
{
    struct stream stream = begin(100, 1);
    feed(&stream, CHUNK("\"choices\":[{\"delta\":{\"content\":\"12345678901234567890\"}}],"
                        "\"usage\":{" COUNTS(9, 20, 29) "}"));
    flow(&stream, "content", 10, 2);
    assert_near(end(&stream, "length", COUNTS(9, 40, 49)).tpot_ms, TOKEN_MS, 1e-9);
}

TEST(a_lump_has_no_pace_but_blocks_have_the_true_one)
{
    /* All at once, and as a loop that writes them, or a reader that is put aside, spreads them. */
    static const int64_t spreads_us[] = {0, 30, 400};
    for (size_t i = 0; i < COUNT_OF(spreads_us); i++) {
        struct stream stream = begin(64, 1);
        for (int token = 0; token < 64; token++) {
            stream.now_ns += spreads_us[i] * NS_PER_US + (token == 30 ? 5 * NS_PER_MS : 0);
            send_words(&stream, 0, "content", 1);
        }
        struct ending ending = end(&stream, "length", COUNTS(9, 64, 73));
        assert_true(isnan(ending.tpot_ms) && ending.account.lump &&
                    delivery_is_buffered(ending.account.delivery));
    }
    struct stream stream = begin(64, 1);
    for (int token = 0; token < 64; token++) {
        stream.now_ns += token % 32 == 0 ? NS_PER_MS * 32 * TOKEN_MS : 0;
        send_words(&stream, 0, "content", 1);
    }
    struct ending ending = end(&stream, "length", COUNTS(9, 64, 73));
    assert_near(ending.tpot_ms, TOKEN_MS, 1e-9);
    assert_true(delivery_is_buffered(ending.account.delivery));
}

TEST(a_buffer_shows_by_its_inner_blocks_and_one_stall_is_no_buffer)
{
    static const struct {
        int bursts[6]; /* in tokens; then single ones, up to 45 in all */
        enum delivery delivery;
    } cases[] = {
        {{12, 14, 14, 5}, DELIVERY_IN_BURSTS}, {{8, 10, 10, 10, 7}, DELIVERY_IN_BURSTS},
        {{45}, DELIVERY_IN_ONE_LUMP},          {{1, 1, 30}, DELIVERY_FLOWED},
        {{8, 8, 8, 8, 8, 5}, DELIVERY_FLOWED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stream stream = begin(45, 1);
        for (size_t burst = 0, sent = 0; sent < 45; burst++) {
            int size = burst < COUNT_OF(cases[i].bursts) ? MAX(cases[i].bursts[burst], 1) : 1;
            stream.now_ns += (int64_t)size * TOKEN_MS * NS_PER_MS;
            for (int token = 0; token < size; token++, sent++) {
                send_words(&stream, 0, "content", 1);
            }
        }
        assert_int_equal(end(&stream, "length", COUNTS(9, 45, 54)).account.delivery,
                         cases[i].delivery);
    }
}

TEST(impossible_usage_is_malformed)
{
    static const struct {
        int32_t cap;
        const char *usage;
        enum outcome outcome;
    } cases[] = {
        {64, COUNTS(9, 64, 73), OUTCOME_OK},
        {64, COUNTS(9, 66, 75), OUTCOME_OK},
        {64, COUNTS(9, 5064, 5073) REASONING(5000), OUTCOME_OK},
        {32, COUNTS(9, 64, 73), OUTCOME_OK}, /* it ignores the cap, but its count is true */
        {64, COUNTS(9, 128, 137), OUTCOME_MALFORMED},
        {64, COUNTS(9, 64000, 64009), OUTCOME_MALFORMED},
        {64, COUNTS(9, 64, 64009), OUTCOME_MALFORMED},
        {64, COUNTS(9, 64, 72), OUTCOME_MALFORMED},
        {64, COUNTS(9, 64, 80) REASONING(5), OUTCOME_MALFORMED},
        {64, COUNTS(9, 64, 9000073) REASONING(9000000), OUTCOME_MALFORMED},
        {64, COUNTS(9, 1, 10), OUTCOME_MALFORMED},
        {64, COUNTS(9, 64, 73) CACHED(100), OUTCOME_OK},
        {64, COUNTS(99999, 64, 100063) CACHED(99999), OUTCOME_OK},
        {64, COUNTS(9, 64, 73) CACHED(99999), OUTCOME_MALFORMED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stream stream = begin(cases[i].cap, 1);
        flow(&stream, "content", 64, 1);
        if (end(&stream, "length", cases[i].usage).outcome != cases[i].outcome) {
            fail_msg("%s", cases[i].usage);
        }
    }
}

TEST(tokens_without_any_text_are_not_believed)
{
    struct stream stream = begin(128, 1);
    struct ending ending = end(&stream, "length", COUNTS(9, 128, 137));
    assert_true(ending.account.empty);
    assert_int_equal(ending.account.output, 0);

    stream = begin(128, 1);
    ending = end(&stream, "length", COUNTS(9, 128, 137) REASONING(128));
    assert_true(ending.account.empty);
    assert_int_equal(ending.account.output, 128);

    /* One token may be a mark that the server keeps to itself. */
    stream = begin(1, 1);
    ending = end(&stream, "length", COUNTS(9, 1, 10));
    assert_false(ending.account.empty);
    assert_int_equal(ending.account.output, 1);
}

TEST(without_usage_events_are_counted)
{
    struct stream stream = begin(128, 1);
    flow(&stream, "content", 10, 1);
    struct token_account counted = reply_account(stream.reply, SENT_NS, 20);
    assert_int_equal(counted.source, TOKENS_FROM_TOKENIZER);
    assert_int_equal(counted.paced_tokens, 18);
    struct ending ending = end(&stream, "length", NULL);
    assert_int_equal(ending.account.source, TOKENS_FROM_EVENTS);
    assert_int_equal(ending.account.output, 10);
    assert_near(ending.tpot_ms, TOKEN_MS, 1e-9);
}

TEST(reasoning_far_past_the_cap_is_no_progress_until_an_answer_comes)
{
    struct stream stream = begin(8, 1);
    flow(&stream, "reasoning", 1000, 1);
    const struct reply_facts *facts = reply_facts(stream.reply);
    assert_true(facts->overran);
    assert_true(facts->last_progress_ns < stream.now_ns - 600 * NS_PER_MS * TOKEN_MS);
    flow(&stream, "content", 1, 1);
    assert_int_equal(facts->last_progress_ns, stream.now_ns);
    assert_int_equal(end(&stream, "stop", COUNTS(9, 1001, 1010)).outcome, OUTCOME_OK);
}

/* Each is replayed an event at a time, with its own count as the cap, which is the hardest case. */
TEST(recorded_providers_are_believed)
{
    static const struct {
        const char *name;
        int32_t output;
        int64_t paced; /* 0 where an event holds several tokens, and the recording cannot tell */
    } recordings[] = {
        {"azure-grok-chat-text", 8, 7},
        {"deepseek-chat-tool", 39},
        {"gpustack-chat-reasoning", 171, 169},
        {"groq-chat-tool", 49},
        {"mistral-chat-thinking", 66},
        {"ollama-cloud-chat-tool", 55},
        {"openai-chat-length", 1},
        {"openai-chat-moderation", 11, 1},
        {"openai-chat-parallel-tools", 60},
        {"openai-chat-text", 2, 1},
        {"openai-completions-usage", 25, 24},
        {"openrouter-chat-text", 9},
        {"vllm-crusoe-chat-text", 14, 12},
    };
    const char *folder = test_data_path("streams");
    for (size_t i = 0; i < COUNT_OF(recordings); i++) {
        char *path = text_format("%s/%s.sse", folder, recordings[i].name);
        char *text = must_read(path);
        struct reply_expectation expectation = {NULL, true, 1, recordings[i].output,
                                                .demands.json_arguments = true};
        struct reply *reply = reply_create(&expectation, NULL, NULL);
        int64_t now_ns = SENT_NS;
        for (size_t at = 0, length = 0; text[at] != '\0'; at += length) {
            length = strcspn(text + at, "\n");
            length += text[at + length] != '\0';
            reply_feed(reply, text + at, length, now_ns += NS_PER_MS);
        }
        reply_end(reply, true, now_ns);
        const struct reply_finding *cause = NULL;
        struct token_account account = reply_account(reply, SENT_NS, -1);
        assert_int_equal(reply_outcome(reply, &cause), OUTCOME_OK);
        assert_null(reply_facts(reply)->shortfall);
        assert_int_equal(account.output, recordings[i].output);
        if (recordings[i].paced > 0) {
            assert_int_equal(account.paced_tokens, recordings[i].paced);
        }
        reply_destroy(reply);
        free(text);
        free(path);
    }
}

TEST(a_fast_model_is_no_lump_if_one_token_takes_as_long_to_start)
{
    static const struct {
        int64_t lone_wait_ms;
        int64_t token_us;
        bool has_pace;
        enum delivery delivery;
    } cases[] = {
        {990, 500, true, DELIVERY_UNTOLD},
        {990, 100, false, DELIVERY_UNTOLD},
        {20, 500, false, DELIVERY_IN_ONE_LUMP},
        {20, 100, false, DELIVERY_IN_ONE_LUMP},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stream stream = begin_with((struct reply_expectation){
            &chat_dialect, true, 1, 32, .lone_wait_ns = cases[i].lone_wait_ms * NS_PER_MS});
        for (int token = 0; token < 32; token++) {
            stream.now_ns += cases[i].token_us * NS_PER_US;
            send_words(&stream, 0, "content", 1);
        }
        struct ending ending = end(&stream, "length", COUNTS(9, 32, 41));
        assert_int_equal(ending.account.delivery, cases[i].delivery);
        assert_int_equal(ending.account.spaced, cases[i].token_us == 500);
        assert_true(cases[i].has_pace ? ending.tpot_ms == 0.5 : isnan(ending.tpot_ms));
    }
}

TEST(several_tokens_in_an_event_flow_but_dozens_do_not)
{
    static const int sizes[] = {15, 20, 40};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct stream stream = begin(120, 1);
        flow(&stream, "content", 120 / sizes[i], sizes[i]);
        assert_int_equal(end(&stream, "length", COUNTS(9, 120, 129)).account.delivery,
                         sizes[i] < 40 ? DELIVERY_FLOWED : DELIVERY_IN_BURSTS);
    }
}

TEST(tokens_that_the_text_hardly_holds_give_no_pace_until_counted)
{
    struct stream stream = begin(200, 1);
    flow(&stream, "content", 30, 1);
    feed(&stream, CHUNK("\"choices\":[],\"usage\":{" COUNTS(9, 120, 129) "}"));
    struct token_account denied = reply_account(stream.reply, SENT_NS, 30);
    assert_true(denied.unconfirmed);
    assert_int_equal(denied.paced_tokens, 29);
    struct token_account confirmed = reply_account(stream.reply, SENT_NS, 110);
    assert_false(confirmed.unconfirmed);
    assert_int_equal(confirmed.paced_tokens, 116);
    struct ending ending = end(&stream, "stop", NULL);
    assert_true(ending.account.needs_count && isnan(ending.tpot_ms));
    assert_int_equal(ending.account.output, 120);
}

TEST(input_includes_cached_tokens_wherever_they_are_counted)
{
    static const char *const usages[] = {
        COUNTS(109, 1, 110) CACHED(100), COUNTS(9, 1, 110) CACHED(100),
        COUNTS(9, 1, 10) CACHED(100), COUNTS(109, 1, 110) ",\"cached_tokens\":100"};
    for (size_t i = 0; i < COUNT_OF(usages); i++) {
        struct stream stream = begin(1, 1);
        flow(&stream, "content", 1, 1);
        struct ending ending = end(&stream, "length", usages[i]);
        assert_int_equal(ending.outcome, OUTCOME_OK);
        assert_int_equal(ending.account.input, 109);
        assert_int_equal(ending.account.cached, 100);
    }
}

TEST(an_ending_that_promises_more_than_came_is_in_doubt)
{
    static const struct {
        int events;
        enum doubt doubt;
        const char *reason;
        const char *usage;
    } cases[] = {
        {0, DOUBT_NO_TEXT, "length", COUNTS(9, 60, 69)},
        {0, DOUBT_NO_TEXT, "length", NULL},
        {0, DOUBT_NO_TEXT, "stop", COUNTS(9, 40, 49)},
        {0, DOUBT_NO_TEXT, "stop", COUNTS(9, 40, 49) REASONING(10)},
        {0, DOUBT_NO_TEXT, "tool_calls", NULL},
        {0, DOUBT_NONE, "stop", COUNTS(9, 1, 10)},
        {0, DOUBT_NONE, "stop", NULL},
        {0, DOUBT_NONE, "length", COUNTS(9, 60, 69) REASONING(60)},
        {0, DOUBT_NONE, "content_filter", COUNTS(9, 40, 49)},
        {1, DOUBT_SHORT_OF_CAP, "length", COUNTS(9, 1, 10)},
        {1, DOUBT_NONE, "length", COUNTS(9, 1, 69)},
        {1, DOUBT_NONE, "stop", COUNTS(9, 1, 10)},
        {59, DOUBT_NONE, "length", COUNTS(9, 59, 68)},
        {20, DOUBT_NONE, "length", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stream stream = begin(60, 1);
        flow(&stream, "content", cases[i].events, 1);
        if (end(&stream, cases[i].reason, cases[i].usage).account.doubt != cases[i].doubt) {
            fail_msg("case %zu", i);
        }
    }
    struct stream stream = begin(60, 2);
    flow(&stream, "content", 60, 1);
    feed(&stream, CHOICE("\"index\":1,\"finish_reason\":\"length\""));
    assert_int_equal(end(&stream, "length", COUNTS(9, 120, 129)).account.doubt, DOUBT_NO_TEXT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hidden_reasoning_gives_the_same_figures_however_it_is_counted),
        cmocka_unit_test(streamed_reasoning_is_part_of_the_pace),
        cmocka_unit_test(a_summary_of_the_reasoning_counts_only_for_itself),
        cmocka_unit_test(an_end_token_has_no_event),
        cmocka_unit_test(any_chunking_of_any_number_of_choices_gives_the_true_pace),
        cmocka_unit_test(a_running_count_tells_what_the_first_event_held),
        cmocka_unit_test(a_lump_has_no_pace_but_blocks_have_the_true_one),
        cmocka_unit_test(a_buffer_shows_by_its_inner_blocks_and_one_stall_is_no_buffer),
        cmocka_unit_test(impossible_usage_is_malformed),
        cmocka_unit_test(tokens_without_any_text_are_not_believed),
        cmocka_unit_test(without_usage_events_are_counted),
        cmocka_unit_test(reasoning_far_past_the_cap_is_no_progress_until_an_answer_comes),
        cmocka_unit_test(recorded_providers_are_believed),
        cmocka_unit_test(a_fast_model_is_no_lump_if_one_token_takes_as_long_to_start),
        cmocka_unit_test(several_tokens_in_an_event_flow_but_dozens_do_not),
        cmocka_unit_test(tokens_that_the_text_hardly_holds_give_no_pace_until_counted),
        cmocka_unit_test(input_includes_cached_tokens_wherever_they_are_counted),
        cmocka_unit_test(an_ending_that_promises_more_than_came_is_in_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
