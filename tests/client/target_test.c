#include "lib/client/target/gauges.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

TEST(every_spelling_of_a_url_reaches_its_endpoint)
{
    static const char *const cases[][3] = {
        {"localhost:8000", "http://localhost:8000/v1/chat/completions", "http://localhost:8000"},
        {"localhost:8000/v1/", "http://localhost:8000/v1/chat/completions",
         "http://localhost:8000"},
        {"HTTP://h/v1/chat/completions", "http://h/v1/chat/completions", "http://h"},
        {"h/v1/completions/", "http://h/v1/completions", "http://h"},
        {"h/v1/models", "http://h/v1/chat/completions", "http://h"},
        {"https://h/llm", "https://h/llm/v1/chat/completions", "https://h/llm"},
        {"h/api/v4", "http://h/api/v4/chat/completions", "http://h/api"},
        {"h/v1beta/openai/", "http://h/v1beta/openai/chat/completions", "http://h/v1beta/openai"},
        {"h/v1/openai", "http://h/v1/openai/chat/completions", "http://h/v1/openai"},
        {"h/v100-pool/llm", "http://h/v100-pool/llm/v1/chat/completions", "http://h/v100-pool/llm"},
        {"u:p@h/d/chat/completions?v=1", "http://h/d/chat/completions?v=1", "http://h/d"},
        {"[::1]:9/v2/models/a%20b/generate", "http://[::1]:9/v2/models/a%20b/generate_stream",
         "http://[::1]:9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct target target = {0};
        struct error error;
        assert_true(target_set_url(&target, cases[i][0], &error));
        char *endpoint = target_endpoint(&target, target.dialect, true);
        assert_string_equal(endpoint, cases[i][1]);
        assert_string_equal(target.root, cases[i][2]);
        assert_null(strpbrk(target.url, "@?"));
        free(endpoint);
        target_free(&target);
    }
}

TEST(a_bad_url_is_explained)
{
    static const char *const cases[][2] = {{"", "empty"},
                                           {":8000", "no host"},
                                           {"file:///etc/hosts", "http://"},
                                           {"h:99999", "not valid"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct target target = {0};
        struct error error;
        assert_false(target_set_url(&target, cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
}

TEST(secrets_are_removed_even_when_cut)
{
    struct target target = {.api_key = text_copy("sk-secret-key")};
    text_list_add(&target.headers, "X-Auth: Token hush-hush");
    struct error error;
    assert_true(target_set_url(&target, "ann:sword%66ish@h?key=open-sesame", &error));
    assert_string_equal(target.login, "ann:swordfish");
    struct buffer text = {0};
    buffer_append_text(&text,
                       "sk-secret-key, hush-hush, YW5uOnN3b3JkZmlzaA==, open-sesame; sk-secr");
    target_redact(&target, &text);
    assert_string_equal(text.data, "[redacted], [redacted], [redacted], [redacted]; [redacted]");
    buffer_free(&text);
    target_free(&target);
}

TEST(extra_body_is_merged)
{
    struct target target = {
        .extra_body = must_parse("{\"max_tokens\":null,\"stream_options\":{\"x\":1},\"n\":2}")};
    struct encoded_request encoded = {0};
    assert_true(request_encode(&(struct request){&completions_dialect, true, "a", .max_tokens = 5},
                               &target, &encoded, &(struct error){0}));
    assert_string_equal(encoded.body.data,
                        "{\"model\":\"\",\"prompt\":\"a\",\"stream\":true,"
                        "\"stream_options\":{\"include_usage\":true,\"x\":1},\"n\":2}");
    assert_int_equal(encoded.expect.max_tokens, 0);
    assert_int_equal(encoded.expect.choices, 2);
    encoded_request_free(&encoded);
    target_free(&target);
}

TEST(gauges_add_up_over_replicas)
{
    struct gauges gauges;
    assert_true(gauges_parse("# HELP vllm:num_requests_running 9\n"
                             "vllm:num_requests_running{model=\"a\\\"} 9\"} 2.0\n"
                             "vllm:num_requests_running{engine=\"1\"} 3 1700000000\n"
                             "vllm:num_requests_waiting_by_reason 9\n"
                             "vllm:kv_cache_usage_perc 0.25\nvllm:kv_cache_usage_perc{e=\"1\"} 0.5",
                             &gauges));
    assert_near(gauges.running, 5, 0);
    assert_true(isnan(gauges.waiting));
    assert_near(gauges.kv_usage, 0.5, 0);
    assert_true(gauges_parse("sglang:num_running_reqs{priority=\"0\"} 4\n"
                             "sglang:num_running_reqs{priority=\"\"} 6\n"
                             "sglang:num_running_reqs{priority=\"1\"} 2\n"
                             "lmdeploy:num_requests_waiting{engine=\"0\"} 3\n",
                             &gauges));
    assert_near(gauges.running, 6, 0);
    assert_near(gauges.waiting, 3, 0);
    assert_false(gauges_parse("<html>not found</html>", &gauges));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_url_reaches_its_endpoint),
        cmocka_unit_test(a_bad_url_is_explained),
        cmocka_unit_test(secrets_are_removed_even_when_cut),
        cmocka_unit_test(extra_body_is_merged),
        cmocka_unit_test(gauges_add_up_over_replicas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
