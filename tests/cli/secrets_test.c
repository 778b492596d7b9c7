/* No secret comes out of any command, wherever it was put and however the server repeats it. */
#include "lib/client/target/target_redact.h"
#include "tests/support/chunks.h"
#include "tests/support/program.h"
#include "tests/support/scripted_server.h"

#include <ctype.h>
#include <string.h>

#define CORE "Lm3Pk8Rt5Vb2"
#define SECRET "Zq9+Xw7=" CORE "_Nc6"
#define REPORTS "--json r.json --html r.html --junit r.xml --markdown r.md"

/* The part of the request that holds the secret, so that no excerpt leaves it out. */
static const char *telling_part(const struct exchange *exchange)
{
    const char *basic = strstr(exchange->head, "Basic ");
    const char *own = strstr(exchange->head, "Zq9");
    const char *in_body = strstr(exchange->text, "Zq9");
    return basic != NULL ? basic : own != NULL ? own : in_body != NULL ? in_body : "";
}

/* In turn as a refusal, an error event, a finish reason and a chunk that is not JSON. */
static void repeat_the_request(const struct exchange *exchange)
{
    struct buffer escaped = {0};
    const char *part = telling_part(exchange);
    for (size_t i = 0; i < strcspn(part, "\r\""); i++) {
        buffer_printf(&escaped,
                      isalnum((unsigned char)part[i]) ? "%c"
                      : exchange->number % 3 == 0     ? "%%%02X"
                                                      : "&#%d;",
                      part[i]);
    }
    const char *said = buffer_text(&escaped);
    if (exchange->number % 4 == 0) {
        exchange_refuse(exchange, 500, said);
    } else {
        exchange_send(exchange, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" TEXT("a"));
        exchange_send(exchange,
                      exchange->number % 4 == 1   ? "data: {\"error\":\"%s\"}\n\n"
                      : exchange->number % 4 == 2 ? FINISH("%s") DONE
                                                  : "data: %s\n\n",
                      said);
    }
    buffer_free(&escaped);
}

TEST(no_report_holds_a_secret)
{
    static const char *const places[] = {
        "$url --api-key $secret",
        "$url --header \"X-Auth: Token $secret\"",
        "$url --header \"Cookie: a=1; session=$secret\"",
        "$url?key=$secret",
        "$url?$secret",
        "http://ann:$secret@${url#*//}",
        "http://$secret@${url#*//}",
        "$url --proxy http://ann:$secret@${url#*//}",
        "$url --extra-body '{\"auth\":{\"id\":\"" SECRET "\"}}'",
        "$url --extra-body '{\"tenant\":\"" SECRET "\"}'",
    };
    static const char *const commands[] = {
        "check --only stream/,api/shape",
        "bench --requests 8 --output-tokens 4 --records r.jsonl",
    };
    struct scripted_server server = scripted_server_start(repeat_the_request);
    for (size_t i = 0; i < COUNT_OF(places) * COUNT_OF(commands); i++) {
        struct program program = program_run(
            "cd %s; url=%s; secret=" SECRET "; weir %s %s " REPORTS " 2>&1; cat r.*; rm r.*",
            scratch_path(""), server.url, commands[i % COUNT_OF(commands)],
            places[i / COUNT_OF(commands)]);
        assert_contains(program.out, "[redacted]");
        assert_lacks(program.out, CORE);
        assert_lacks(program.out, "TG0zUGs4UnQ1"); /* CORE in base64, at each alignment */
        assert_lacks(program.out, "bTNQazhSdDVW");
        assert_lacks(program.out, "M1BrOFJ0NVZi");
        program_free(&program);
    }
    scripted_server_stop(&server);
}

TEST(the_key_of_the_environment_is_kept_out_of_lint_and_of_messages)
{
    const char *path = scratch_file("a.sse", "data: {\"error\":\"bad key " SECRET "\"}\n\n");
    struct program program = program_run(
        "export WEIR_API_KEY=" SECRET "; weir lint %s --json -; weir lint $WEIR_API_KEY", path);
    assert_contains(program.out, "bad key [redacted]");
    assert_lacks(program.out, CORE);
    assert_contains(program.err, "cannot read [redacted]");
    program_free(&program);
}

TEST(an_extra_body_is_shown_without_its_credentials)
{
    struct target target = {.extra_body = must_parse(
                                "{\"n\":4,\"max_tokens\":9,\"api_key\":\"abc\",\"effort\":\"high\","
                                "\"model\":\"Qwen/Qwen3-0.6B-Base\",\"user\":\"" SECRET "\"}")};
    cJSON *shown = target_shown_extra_body(&target);
    struct buffer text = {0};
    json_write(&text, shown);
    assert_contains(text.data, "{\"n\":4,\"max_tokens\":9,\"api_key\":\"[redacted]\",\"effort\":"
                               "\"high\",\"model\":\"Qwen/Qwen3-0.6B-Base\",\"user\":\"[redacted ");
    assert_lacks(text.data, CORE);
    buffer_free(&text);
    cJSON_Delete(shown);
    target_free(&target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_report_holds_a_secret),
        cmocka_unit_test(the_key_of_the_environment_is_kept_out_of_lint_and_of_messages),
        cmocka_unit_test(an_extra_body_is_shown_without_its_credentials),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
