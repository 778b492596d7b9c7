/* A few answers that lack what their ending promises are enough for an objection. */
#include "tests/conformance/trials.h"
#include "tests/support/chunks.h"
#include "tests/support/scripted_server.h"

static void stream_tokens(const struct exchange *exchange, int events, int tokens)
{
    if (!json_get_bool(exchange->body, "stream", false)) {
        exchange_answer(exchange, " a");
        return;
    }
    exchange_send(exchange, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n");
    for (int i = 0; i < events; i++) {
        exchange_send(exchange, TEXT(" a"));
    }
    exchange_send(
        exchange,
        FINISH("length") CHUNK("\"choices\":[],\"usage\":{\"completion_tokens\":%d}") DONE, tokens);
}

static void lose_some_answers(const struct exchange *exchange)
{
    int cap = (int)json_get_integer(exchange->body, "max_tokens", 0);
    stream_tokens(exchange, exchange->number > 8 && exchange->number % 5 == 0 ? 0 : cap, cap);
}

static void end_streams_at_once(const struct exchange *exchange)
{
    stream_tokens(exchange, 1, 1);
}

TEST(lost_text_fails_and_an_early_length_warns)
{
    static const struct {
        server_script script;
        const char *only;
        const char *said;
    } cases[] = {
        {lose_some_answers, "api/shape,stream/ending,order/under-load",
         "though the same request got text"},
        {end_streams_at_once, "api/finish-reason", "finished with 'length' after 1 of the"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scripted_server server = scripted_server_start(cases[i].script);
        struct program check =
            program_run("weir check %s --only %s --strict --json -", server.url, cases[i].only);
        assert_contains(check.out, cases[i].said);
        assert_status(&check, 1);
        program_free(&check);
        scripted_server_stop(&server);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lost_text_fails_and_an_early_length_warns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
