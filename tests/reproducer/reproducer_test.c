/* Reproducers are run, against a server with the fault and against a sound one. */
#include "conformance/reproducer/reproducer.h"
#include "lib/base/random.h"
#include "tests/support/program.h"

#include <string.h>

#define PROMPT "'model':'{{model}}','messages':[{'role':'user','content':'{{fresh}}'}]"
#define HELLO PROMPT ",'temperature':0"
#define INPUT "'model':'{{model}}','temperature':0,'input':'{{fresh}}'"
#define STEP(api, body, more) "{'api':'" api "','body':{" body "}" more "}"
#define PLAIN(body, more) STEP("chat", HELLO "," body, more)
#define STREAM(body, more) STEP("chat", HELLO ",'stream':true," body, ",'stream':true" more)
#define SHORT "'max_tokens':12"
#define LONG "'max_tokens':60,'ignore_eos':true"
#define TOOL(name) "{'type':'function','function':{'name':'" name "'}}"
#define TWO_CALLS "'tool_choice':'required','tools':[" TOOL("f") "," TOOL("g") "]"
#define AFTER(step) ",'start':{'at':'ended','step':" #step "}"
#define BESIDE(step) ",'start':{'at':'token','tokens':1,'step':" #step "}"
#define RELATED(relation) AFTER(1) ",'relation':'" relation "','other':1"
#define CLAIM(claim, step, detail) "{'claim':'" claim "','step':" #step ",'detail':'" detail "'}"
#define SAME(step, member) "{'claim':'same','step':" #step ",'other':1,'detail':'" member "'}"
#define ALIVE "{'claim':'alive'}"
#define TWINS(api, body) \
    STEP(api, body, "") "," STEP(api, body ",'stream':true", ",'stream':true" RELATED("twin"))
#define TYPED(api, prompt) STEP(api, prompt "," SHORT ",'stream':true", ",'stream':true")

static const struct example {
    const char *fault;
    const char *steps;
    const char *failure;
    bool is_oddity; /* of which Weir only warns */
} examples[] = {
    {"option-crashes", PLAIN(SHORT ",'top_k':1", ""), ALIVE},
    {"option-500", PLAIN(SHORT ",'presence_penalty':1", ",'copies':2"), CLAIM("answered", 1, "")},
    {"mixed-batch-wedges", STREAM(LONG, "") "," PLAIN(SHORT ",'frequency_penalty':1", BESIDE(1)),
     ALIVE},
    {"mute-after-n:n=3", PLAIN(SHORT, ",'copies':2"), "{'claim':'alive','detail':'text'}"},
    {"crash-at-end", STREAM(SHORT, ",'leave':{'at':'last_token','step':1}"), ALIVE},
    {"kills-bystander",
     STREAM(LONG, "") "," STREAM(
         LONG, BESIDE(1) ",'resets':true,"
                         "'leave':{'at':'token','tokens':1,'step':2,'delay_ms':1}"),
     CLAIM("answered", 1, "")},
    {"close-after-stream",
     STREAM(SHORT, ",'shares_connection':true") "," PLAIN(SHORT,
                                                          ",'shares_connection':true" AFTER(1)),
     CLAIM("answered", 2, "")},
    {"pings-forever:at=2,delay=50ms", STREAM(SHORT, ",'pause_ms':10"), CLAIM("answered", 1, "")},
    {"wrong-tokens-on-cache-hit", PLAIN(SHORT, "") "," PLAIN(SHORT, RELATED("repeat")),
     SAME(2, "text")},
    {"wrong-tokens-on-cache-hit", PLAIN(SHORT, "") "," PLAIN("'max_tokens':9", RELATED("prefix")),
     SAME(2, "text")},
    {"stream-loses-logprobs", TWINS("chat", HELLO "," SHORT ",'logprobs':true"),
     SAME(2, "logprobs")},
    {"drop:at=2", TWINS("responses", INPUT ",'max_output_tokens':16"), SAME(2, "text")},
    {"drop:at=2", TWINS("messages", HELLO "," SHORT), SAME(2, "text")},
    {"drop:at=2", TWINS("completions", "'prompt':'a','temperature':0," SHORT), SAME(2, "text")},
    {"drop:at=2", TWINS("triton", "'text_input':'a','temperature':0," SHORT), SAME(2, "text")},
    {"embeddings-500", STEP("embeddings", "'input':'a'", ""), CLAIM("answered", 1, "")},
    {"leak-stop",
     PLAIN(LONG, "") "," STREAM(LONG ",'stop':'{{slice 1 50 3}}'", ",'start':{'at':'all_ended'}"),
     CLAIM("kept", 2, "stop")},
    {"ignore-max-tokens", PLAIN(SHORT, ""), CLAIM("kept", 1, "cap")},
    {"option-ignored:member=top_logprobs", PLAIN(SHORT ",'logprobs':true,'top_logprobs':3", ""),
     CLAIM("kept", 1, "top-logprobs")},
    {"option-ignored:member=logit_bias", PLAIN(SHORT ",'logit_bias':{'120':100}", ""),
     CLAIM("kept", 1, "bias")},
    {"option-ignored:member=n", STREAM(SHORT ",'n':2", ""), CLAIM("kept", 1, "choices")},
    {"option-ignored:member=top_k",
     PLAIN(SHORT, "") "," STEP("chat", PROMPT "," SHORT ",'top_k':1", RELATED("neutral")),
     CLAIM("kept", 2, "top-k")},
    {"option-ignored:member=max_tokens", STEP("chat", HELLO ",'max_tokens':0", ""),
     CLAIM("kept", 1, "zero-cap")},
    {"wedge-after-n:n=5",
     PLAIN(SHORT, "") "," PLAIN(SHORT, AFTER(1)) "," PLAIN(SHORT, AFTER(2)) "," PLAIN(
         SHORT, ",'start':{'at':'all_ended','delay_ms':1000}"),
     CLAIM("answered", 4, "")},
    {"wrong-usage", PLAIN(SHORT, ""), CLAIM("kept", 1, "usage-count")},
    {"wrong-finish-reason", TYPED("messages", HELLO), CLAIM("kept", 1, "finish")},
    {"end-token-in-stream", STREAM("'n':1", ""), CLAIM("kept", 1, "special-token")},
    {"split-utf8", STREAM(SHORT, ""), CLAIM("formed", 1, "stream/characters")},
    {"bad-json", STREAM(SHORT, ""), CLAIM("formed", 1, "stream/json")},
    {"no-done", STREAM(SHORT, ""), CLAIM("formed", 1, "stream/ending")},
    {"text-after-finish", STREAM(SHORT, ""), CLAIM("formed", 1, "order/events")},
    {"echo-user-choice", PLAIN(SHORT, ""), CLAIM("formed", 1, "api/shape")},
    {"id-varies", STREAM(SHORT, ""), CLAIM("formed", 1, "api/shape"), true},
    {"odd-finish-reason", STREAM(SHORT, ""), CLAIM("formed", 1, "api/shape"), true},
    {"content-array", STREAM(SHORT, ""), CLAIM("formed", 1, "api/shape"), true},
    {"tool-index-zero", STREAM(TWO_CALLS, ""), CLAIM("formed", 1, "api/tool-calls")},
    {"empty-refused", PLAIN(SHORT ",'stop':[]", ""), CLAIM("served", 1, "refused")},
    {"event-numbering", TYPED("responses", INPUT), CLAIM("formed", 1, "order/numbering")},
    {"part-lifecycle", TYPED("messages", HELLO), CLAIM("formed", 1, "order/lifecycle")},
    {"final-text-differs", TYPED("responses", INPUT), CLAIM("formed", 1, "order/final-text")},
};

static struct scenario scenario_of(const char *steps, const char *failure)
{
    char *text =
        text_format("{'format':1,'kind':'scenario','steps':[%s],'failure':%s}", steps, failure);
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    cJSON *json = must_parse(text);
    struct scenario scenario = {0};
    struct error error;
    if (!scenario_from_json(&scenario, json, &error)) {
        fail_msg("%s: %s", text, error.message);
    }
    cJSON_Delete(json);
    free(text);
    return scenario;
}

static struct target target_at(const char *url)
{
    struct target target = {0};
    assert_true(target_set_url(&target, url, &(struct error){0}));
    assert_int_equal(target_discover(&target, 0, &(struct error){0}), DISCOVERY_READY);
    return target;
}

static const char *save_script(const struct scenario *scenario, const struct target *target)
{
    static int count;
    char *name = text_format("script%d.py", count++);
    char *script = reproducer_python(scenario, target);
    const char *path = scratch_file(name, script);
    free(script);
    free(name);
    return path;
}

static void assert_ends(struct program *run, int status)
{
    program_wait(run);
    assert_status(run, status);
    program_free(run);
}

TEST(a_script_fails_with_the_fault_and_passes_without)
{
    struct test_server sound = test_server_start("--ttft 1ms --itl 1ms");
    struct target target = target_at(sound.url);
    struct test_server faulty[COUNT_OF(examples)];
    struct program runs[COUNT_OF(examples)][2];
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        const struct example *example = &examples[i];
        bool hangs = strstr(example->fault, "wedge") || strstr(example->fault, "forever");
        struct scenario scenario = scenario_of(example->steps, example->failure);
        scenario.only_warns = example->is_oddity;
        faulty[i] = test_server_start("--ttft 1ms --itl 2ms --%s %s",
                                      example->is_oddity ? "oddity" : "fault", example->fault);
        runs[i][0] =
            program_start("python3 -IS %s %s/v1/", save_script(&scenario, &target), sound.url);
        target.stall_timeout_ns = hangs ? 2000000000 : 0;
        runs[i][1] =
            program_start("python3 -IS %s %s", save_script(&scenario, &target), faulty[i].url);
        target.stall_timeout_ns = 0;
        scenario_free(&scenario);
    }
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        assert_ends(&runs[i][0], 0);
        assert_ends(&runs[i][1], 1);
        test_server_kill(&faulty[i]);
    }
    target_free(&target);
    test_server_stop(&sound);
}

TEST(no_secret_is_in_either_and_both_take_the_key_from_the_environment)
{
    struct test_server server = test_server_start("--api-key hidden-key-1");
    struct target target = {.api_key = text_copy("hidden-key-1"),
                            .extra_body =
                                must_parse("{\"max_tokens\":3,\"my_token\":\"hidden-2\"}")};
    text_list_add(&target.headers, "X-Tenant: hidden-3");
    char *url = text_format("%s/v1?sig=hidden-4", server.url);
    assert_true(target_set_url(&target, url, &(struct error){0}));
    assert_int_equal(target_discover(&target, 0, &(struct error){0}), DISCOVERY_READY);
    struct scenario scenario = scenario_of(PLAIN(SHORT, ""), CLAIM("kept", 1, "cap"));
    scenario.summary = text_copy("it said hidden-key-1");
    char *curl = reproducer_curl(&scenario, &target);
    const char *path = save_script(&scenario, &target);
    char *script = must_read(path);
    assert_lacks(curl, "hidden");
    assert_lacks(script, "hidden");

    struct program run = program_run("export WEIR_API_KEY=hidden-key-1 no_proxy='*'; %s", curl);
    assert_contains(run.out, "\"completion_tokens\":3");
    program_free(&run);
    run = program_start("WEIR_API_KEY=hidden-key-1 python3 -IS %s %s", path, server.url);
    assert_ends(&run, 0);
    run = program_start("python3 -IS %s %s", path, server.url);
    assert_ends(&run, 3);
    test_server_stop(&server);
    scenario_free(&scenario);
    target_free(&target);
    free(script);
    free(curl);
    free(url);
}

static char *odd_text(struct random *random, size_t kinds)
{
    static const char *const pieces[] = {
        "'",
        "\"",
        "\\",
        "$(echo run)",
        "`echo run`",
        "'''",
        "\"\"\"",
        ",",
        " ",
        "%s",
        "#",
        "{",
        "}}",
        "{{model}}",
        "{{filler 3 9}}",
        "{{filler 3}}",
        "é🌊",
        "@file",
        "!!",
        "coding: ascii",
        /* Those that no curl line can hold. */
        "\n",
        "\r",
        "\xE2\x80\xAE",
        "\xFF",
        "{{bytes c0}}",
    };
    struct buffer text = {0};
    for (int i = 0; i < 60; i++) {
        buffer_append_text(&text, pieces[random_next(random) % MIN(kinds, COUNT_OF(pieces))]);
    }
    return buffer_take(&text);
}

/* The script's own Request is replaced, and so is curl, by one that prints the body. */
TEST(any_body_is_sent_byte_for_byte)
{
    const char *printer = scratch_file(
        "printer.py", "import runpy, sys\n"
                      "scenario = runpy.run_path(sys.argv.pop(1))['scenario']\n"
                      "def show(path, read, body):\n"
                      "    sys.stdout.buffer.write(body.encode(errors='surrogateescape'))\n"
                      "    sys.exit()\n"
                      "scenario.__globals__['Request'] = show\n"
                      "scenario()\n");
    struct random random = random_stream(1, "bodies");
    struct target target = {.model = text_copy("it's \"$m\"")};
    assert_true(target_set_url(&target, "127.0.0.1:1", &(struct error){0}));
    for (int round = 0; round < 8; round++) {
        bool fits_curl = round % 2 == 0;
        struct scenario scenario = {.summary = odd_text(&random, SIZE_MAX),
                                    .failure = {CLAIM_ALIVE}};
        scenario_add(
            &scenario,
            (struct step){&chat_dialect, .body = odd_text(&random, fits_curl ? 20 : SIZE_MAX)});
        struct buffer body = {0};
        scenario_expand(&body, scenario.steps.items->body, &(struct scenario_values){target.model});
        struct program run =
            program_run("python3 -IS %s %s", printer, save_script(&scenario, &target));
        assert_string_equal(run.out, body.data);
        program_free(&run);
        char *curl = reproducer_curl(&scenario, &target);
        assert_int_equal(curl != NULL, fits_curl);
        if (curl != NULL) {
            run = program_run("curl() { for last; do :; done; printf %%s \"$last\"; }; %s", curl);
            assert_string_equal(run.out, body.data);
            program_free(&run);
        }
        free(curl);
        buffer_free(&body);
        scenario_free(&scenario);
    }
    target_free(&target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_script_fails_with_the_fault_and_passes_without),
        cmocka_unit_test(no_secret_is_in_either_and_both_take_the_key_from_the_environment),
        cmocka_unit_test(any_body_is_sent_byte_for_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
