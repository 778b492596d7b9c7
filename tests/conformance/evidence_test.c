/* A pass needs its evidence, and a reason must be the true one. */
#include "lib/base/clock.h"
#include "tests/conformance/trials.h"
#include "tests/support/chunks.h"
#include "tests/support/scripted_server.h"

#include <string.h>

#define LIMIT "Rate limit reached for tokens per min"

static int64_t cap_of(const struct exchange *exchange)
{
    return json_get_integer(exchange->body, "max_tokens", 0);
}

static bool asks_for(const struct exchange *exchange, const char *member)
{
    return json_get(exchange->body, member) != NULL;
}

static bool is_streamed(const struct exchange *exchange)
{
    return json_get_bool(exchange->body, "stream", false);
}

static void answer(const struct exchange *exchange)
{
    exchange_answer(exchange, NULL);
}

static void say_nothing(const struct exchange *exchange)
{
    exchange_answer(exchange, "");
}

static void say_blanks(const struct exchange *exchange)
{
    exchange_answer(exchange, " ");
}

static void reason_in_private(const struct exchange *exchange)
{
    exchange_answer(exchange, cap_of(exchange) > 500 ? " a" : "");
}

static void stream_nothing(const struct exchange *exchange)
{
    exchange_answer(exchange, is_streamed(exchange) ? "" : " a");
}

static void fall_silent(const struct exchange *exchange)
{
    exchange_answer(exchange, exchange->number > 16 ? "" : NULL);
}

static void begin_to_reason_in_private(const struct exchange *exchange)
{
    (exchange->number > 16 ? reason_in_private : answer)(exchange);
}

/* One token of text, and the rest of the cap spent on reasoning that is counted but not sent. */
static void reason_for_all_but_a_token(const struct exchange *exchange)
{
    int cap = (int)cap_of(exchange);
    if (!is_streamed(exchange)) {
        answer(exchange);
        return;
    }
    clock_sleep_until(clock_now_ns() + cap * NS_PER_MS);
    exchange_send(exchange,
                  "HTTP/1.1 200 OK\r\n\r\n" TEXT(" a") FINISH("length")
                      CHUNK("\"choices\":[],\"usage\":{\"completion_tokens\":%d,\"completion_"
                            "tokens_details\":{\"reasoning_tokens\":%d}}") DONE,
                  cap, cap - 1);
}

/* One-token requests still fit, so the target never seems to be down. */
static void run_out_of_tokens(const struct exchange *exchange)
{
    if (exchange->number > 8 && cap_of(exchange) != 1) {
        exchange_refuse(exchange, 429, LIMIT);
    } else {
        answer(exchange);
    }
}

static void run_out_for_good(const struct exchange *exchange)
{
    if (exchange->number > 30) {
        exchange_refuse(exchange, 429, LIMIT);
    } else {
        answer(exchange);
    }
}

static void run_out_of_credit(const struct exchange *exchange)
{
    if (exchange->number > 30) {
        exchange_refuse(exchange, 402, "no credit");
    } else {
        answer(exchange);
    }
}

static void limit_streams(const struct exchange *exchange)
{
    if (is_streamed(exchange)) {
        exchange_refuse(exchange, 429, LIMIT);
    } else {
        answer(exchange);
    }
}

static void limit_the_first_tool_call(const struct exchange *exchange)
{
    static int calls;
    if (asks_for(exchange, "tools") && calls++ == 0) {
        exchange_refuse(exchange, 429, LIMIT);
    } else {
        answer(exchange);
    }
}

static void refuse_long_prompts(const struct exchange *exchange)
{
    if (strlen(exchange->text) > 400 && cap_of(exchange) == 8) {
        exchange_refuse(exchange, 429, "too many requests");
    } else {
        answer(exchange);
    }
}

static void fail_with_options(const struct exchange *exchange)
{
    if (asks_for(exchange, "chat_template_kwargs") || asks_for(exchange, "stop")) {
        exchange_refuse(exchange, 500, "oops");
    } else {
        answer(exchange);
    }
}

static void stream_without_usage(const struct exchange *exchange)
{
    if (is_streamed(exchange)) {
        exchange_send(exchange, "HTTP/1.1 200 OK\r\n\r\n" TEXT(" a") END);
    } else {
        answer(exchange);
    }
}

static void lose_a_prefix(const struct exchange *exchange)
{
    if (is_streamed(exchange)) {
        exchange_send(exchange, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" TEXT(
                                    "a") " " TEXT("b") END);
    } else {
        answer(exchange);
    }
}

static void fail_readably_on_embeddings(const struct exchange *exchange)
{
    if (asks_for(exchange, "input")) {
        exchange_refuse(exchange, 500, "这个模型不能做嵌入");
    } else {
        answer(exchange);
    }
}

/* Every check that is chosen must have the verdict, and say `reason`. */
static const struct {
    server_script script;
    const char *options;
    int status;
    const char *verdict;
    const char *reason;
} cases[] = {
    {say_nothing, "--only api/shape", 1, "fail", "no answer has any text"},
    {say_blanks, "--only api/shape", 1, "fail", "no answer has any text"},
    {reason_in_private, "--only order/alone,api/stop,determinism/", 3, "inconclusive",
     "no content"},
    {stream_nothing, "--only stream/,hang/streamed,hang/body-ends", 3, "inconclusive", ""},
    {fall_silent, "--only hang/concurrent", 1, "fail", "only empty answers"},
    {begin_to_reason_in_private, "--only hang/concurrent", 3, "pass", "were served"},
    {reason_for_all_but_a_token, "--only stream/incremental", 3, "inconclusive", "long and slow"},
    {stream_nothing, "--only order/alone", 1, "fail", "lost text"},
    {run_out_of_tokens,
     "--only hang/concurrent,order/alone,order/isolation,order/indices,determinism/,api/stop,"
     "api/finish-reason,api/usage,api/embeddings",
     3, "inconclusive", "refused: HTTP 429"},
    {run_out_of_tokens,
     "--only api/tool-calls,api/reasoning,overload/,hang/uncapped,order/slow-reader,"
     "stream/incremental,stream/characters,disconnect/abort-streamed",
     3, "inconclusive", "refused: HTTP 429"},
    {run_out_for_good, "--only overload/ --first-token-timeout 1s", 3, "skip", "stopped taking"},
    {run_out_of_credit, "--only hang/concurrent", 3, "skip", "stopped taking"},
    {limit_streams, "--only stream/json,api/shape", 3, "skip", "HTTP 429"},
    {limit_the_first_tool_call, "--only api/tool-calls", 3, "skip", "called no tool"},
    {refuse_long_prompts, "--only hang/kv-pressure", 3, "inconclusive", ""},
    {fail_with_options, "--only api/stop,api/reasoning", 3, "inconclusive", "no "},
    {stream_without_usage, "--only api/usage", 3, "skip", "streams have no usage"},
    {fail_readably_on_embeddings, "--only api/embeddings", 0, "warn", "4xx or 501"},
    {lose_a_prefix, "--only stream/framing", 1, "fail", "no client reads"},
    {answer, "--only determinism/seeded", 3, "inconclusive", "nothing was seen to be sampled"},
    {answer, "--only disconnect/queued", 3, "inconclusive", "could not be made to queue"},
    {answer, "--only api/token-caps --extra-body '{\"max_tokens\":40}'", 0, "pass", "held in"},
};

TEST(no_check_passes_or_gives_a_reason_without_evidence)
{
    struct scripted_server servers[COUNT_OF(cases)];
    struct program checks[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        servers[i] = scripted_server_start(cases[i].script);
        checks[i] = program_start("exec weir check %s --max-streams 10 --explore 0 --json - %s",
                                  servers[i].url, cases[i].options);
    }
    int wrong = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        program_wait(&checks[i]);
        scripted_server_stop(&servers[i]);
        if (!all_say(&checks[i], cases[i].verdict, cases[i].reason) ||
            checks[i].status != cases[i].status) {
            print_error("in case %zu, %s: exit %d\n", i, cases[i].options, checks[i].status);
            wrong++;
        }
        program_free(&checks[i]);
    }
    assert_int_equal(wrong, 0);
}

TEST(a_pass_beside_a_starved_check_is_no_pass_of_the_run)
{
    struct scripted_server server = scripted_server_start(run_out_of_tokens);
    struct program check = program_run("weir check %s --only hang/sequential,api/stop", server.url);
    assert_contains(check.out, "PASS");
    assert_contains(check.out, "limits kept api/stop from running");
    assert_status(&check, 3);
    program_free(&check);
    scripted_server_stop(&server);
}

/* As OpenAI's reasoning models do, and in words that name no member. */
static void refuse_like_a_hosted_api(const struct exchange *exchange)
{
    static const char *const members[] = {"max_tokens", "temperature", "ignore_eos"};
    bool refuses = json_get(exchange->body, "messages") == NULL ||
                   json_get_integer(exchange->body, "max_completion_tokens", INT32_MAX) < 16;
    for (size_t index = 0; index < COUNT_OF(members); index++) {
        refuses |= asks_for(exchange, members[index]);
    }
    if (refuses) {
        exchange_refuse(exchange, 400, "no");
    } else {
        answer(exchange);
    }
}

TEST(a_hosted_api_is_checked_with_default_options)
{
    struct scripted_server server = scripted_server_start(refuse_like_a_hosted_api);
    struct program check = program_run(
        "weir check %s --only hang/concurrent,hang/sequential,order/alone,stream/ending,"
        "api/token-caps,api/finish-reason,api/usage,disconnect/at-the-end --max-streams 10 --json "
        "-",
        server.url);
    assert_true(all_say(&check, "pass", ""));
    assert_contains(check.out, "refuses max_tokens");
    assert_contains(check.out, "refuses temperature");
    assert_status(&check, 0);
    program_free(&check);
    scripted_server_stop(&server);
}

TEST(one_slot_is_no_batch)
{
    struct test_server server = test_server_start("--quiet --max-running 1");
    struct program check = program_run(
        "weir check %s --only determinism/greedy,order/under-load --json -", server.url);
    assert_true(all_say(&check, "skip", "one request at a time"));
    program_free(&check);
    test_server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_check_passes_or_gives_a_reason_without_evidence),
        cmocka_unit_test(a_pass_beside_a_starved_check_is_no_pass_of_the_run),
        cmocka_unit_test(a_hosted_api_is_checked_with_default_options),
        cmocka_unit_test(one_slot_is_no_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
