#include "bench/workload/workload.h"
#include "lib/base/clock.h"
#include "lib/base/utf8.h"
#include "tests/support/program.h"

#include <string.h>

#define AZURE "TIMESTAMP,ContextTokens,GeneratedTokens\n"

static struct workload *load(const char *path, int32_t turns)
{
    struct error error;
    struct workload *workload =
        workload_create(&(struct workload_settings){path, .turns = turns, .stream = true}, &error);
    if (workload == NULL) {
        fail_msg("%s", error.message);
    }
    return workload;
}

/* A line for each request: its time in ms, its lengths, and its body unless that is filler. */
static char *transcript(const char *path, int32_t turns)
{
    static char model[] = "m";
    struct target target = {.dialect = &chat_dialect, .model = model};
    struct workload *workload = load(path, turns);
    struct buffer out = {0};
    struct turn turn = {0};
    for (int64_t item = 0; item < workload_size(workload); item++) {
        struct conversation *conversation = conversation_create(workload, item, 1);
        for (int32_t left = workload_turns(workload, item); left > 0; left--) {
            conversation_next(conversation, &target, "ANSWER", &turn);
            buffer_printf(&out, "%g %d %d %s\n", clock_to_ms(workload_arrival_ns(workload, item)),
                          turn.input_tokens, turn.request.expect.max_tokens,
                          turn.input_is_requested ? "-" : turn.request.body.data);
        }
        conversation_destroy(conversation);
    }
    turn_free(&turn);
    workload_destroy(workload);
    return buffer_take(&out);
}

TEST(a_trace_reads_the_same_however_it_was_saved)
{
    static const char *const spellings[][2] = {
        {"a.csv", AZURE "2023-11-16 23:59:59.7500000,1200,44\n2023-11-17 00:00:01.25,30,7\n"},
        {"b.CSV",
         UTF8_BOM "Export\r\n\r\nGenerated tokens;timestamp;CONTEXT_TOKENS;\r\n"
                  "7;17.11.2023 00:00:01,25;30.0;\r\n;;;\r\n44;16 Nov 2023 11:59:59.75 PM;1.2e3;"},
        {"c", "Timestamp\tModel\tRequest tokens\tResponse tokens\r5\t\"a\rb\"\t1200\t44\r"
              "6\tx\t99\t0\r  \r6.5\t\t 30 \t\"7\"\r"},
        {"us.csv", AZURE "11/16/2023 23:59:59.75,1200,44\n17/11/2023 00:00:01.25,30,7\n"},
        {"eu.csv", "Timestamp;Request tokens;Response tokens\n5;1200;44\n6,5;30;7\n"},
        {"d.csv", AZURE "2023-11-16T23:59:59.75Z,1200,44\n2023-11-17T01:00:01.25+01:00,30,7\n"},
        {"e", "{\"timestamp\": 10, \"input_length\": 1200, \"output_length\": 44}\r\n\r\n"
              "{\"output_length\": 7.0, \"input_length\": 30, \"timestamp\": 1510}"},
        {"f.json", "[{\n\"timestamp\": 10,\n\"input_length\": 1200, \"output_length\": 44},\n"
                   "{\"output_length\": 7, \"input_length\": 30, \"timestamp\": 1510}]"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *path = scratch_file(spellings[i][0], spellings[i][1]);
        struct program zip = program_run("gzip -k %s", path);
        char *zipped = text_format("%s.gz", path);
        for (int round = 0; round < 2; round++) {
            char *read = transcript(round == 0 ? path : zipped, 0);
            assert_string_equal(read, "0 1200 44 -\n1500 30 7 -\n");
            free(read);
        }
        free(zipped);
        program_free(&zip);
    }
}

TEST(a_bad_row_gets_its_line_and_cause)
{
    static const char *const cases[][3] = {
        {"a.csv", AZURE "1,2,3\n\n2,n/a,3\n",
         "a.csv, line 4: ContextTokens: 'n/a' is not a number"},
        {"a.csv", AZURE "1,1.000,3\n", "thousands separator"},
        {"a.csv", AZURE "1,1,200,3\n", "line 2: the row has 4 cells"},
        {"a.csv", AZURE "1,-2,3\n", "out of range"},
        {"a.csv", AZURE "01/02/2024 10:00:00,2,3\n", "the day or the month first"},
        {"a.csv", AZURE "1,2,\"3\n2,3,4\n", "line 2: a quote is never closed"},
        {"a.csv", AZURE, "has no rows"},
        {"a.csv", "prompt,Temperature\na,n/a\n", "line 2: `temperature` is a column of numbers"},
        {"a.csv", "prompt,typical_p\na,1\nb,#DIV/0!\nc,\nd,0.5\n", "line 3: `typical_p`"},
        {"a.csv", "when,in,out\n1,2,3\n", "needs the columns ContextTokens"},
        {"a.jsonl", "{\"prompt\":\"a\"}\n{\"prompt\":\"b\"\n{\"prompt\":\"c\"}\n",
         "line 2: not JSON"},
        {"a.jsonl", "{\"prompt\":\"a\"}\r\n\r\n{\"q\":1}\r\n", "line 3: the row has none of"},
        {"a.jsonl", "{\"prompt\":\"a\",\"max_tokens\":1.5}", "max_tokens is 1.5"},
        {"a.jsonl", "{\"messages\":[{\"content\":\"a\"}]}", "no `role`"},
        {"a.jsonl", "{\"input_length\":1,\"output_length\":1,\"timestamp\":null}", "`timestamp`"},
        {"a.jsonl", "```json\n{\"prompt\":\"a\"}\n```", "line 1: a row must be"},
        {"a.json", "[\n{\"prompt\":\"a\"},\n", "closing ]"},
        {"a.json", "[{\"conversations\":[{\"from\":\"bob\",\"value\":\"a\"}]}]", "`from` is 'bob'"},
        {"a.txt", "fine\ncaf\xE9\n", "line 2: it is not UTF-8"},
        {"a.txt", "\xFF\xFEh", "UTF-16"},
        {"a.gz", "\x1F\x8B\x08 cut short", "gzip"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct workload_settings settings = {scratch_file(cases[i][0], cases[i][1])};
        assert_null(workload_create(&settings, &error));
        assert_contains(error.message, cases[i][2]);
    }
}

TEST(rows_of_text_become_requests)
{
    static const char *const cases[][2] = {
        {"[one] \r\n\r\n", "0 2 256 "
                           "{\"model\":\"m\",\"messages\":[{\"role\":\"user\",\"content\":\"[one]"
                           "\"}],\"max_tokens\":256,"},
        {"{\"prompt\":\"a\\u0000\\\"}\",\"output_tokens\":9}",
         "a\\u0000\\\"}\"}],\"max_tokens\":9,"},
        {"{\"turns\":[\"a\",\"b\"]}", "\"ANSWER\"},{\"role\":\"user\",\"content\":\"b\"}]"},
        {"{\"id\":1,\"temperature\":0.50,\"messages\":[{\"role\":\"user\",\"content\":\"a\"},"
         "{\"role\":\"assistant\",\"content\":\"12345678\"}]}",
         "\"a\"}],\"max_tokens\":2,\"stream\":true,\"stream_options\":{\"include_usage\":true},"
         "\"ignore_eos\":true,\"temperature\":0.50}"},
        {"{\"url\":\"/v1/embeddings\",\"body\":{\"model\":\"x\",\"input\":[\"a\",\"b\"]}}",
         "{\"model\":\"x\",\"input\":[\"a\",\"b\"]}"},
        {"{\"body\":{\"prompt\":\"a\",\"max_completion_tokens\":3}}",
         "\"a\",\"max_completion_tokens\":3,\"stream\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *read = transcript(scratch_file("rows", cases[i][0]), 0);
        assert_contains(read, cases[i][1]);
        free(read);
    }
}

TEST(sharegpt_sends_the_first_exchange_unless_asked)
{
    const char *path = scratch_file(
        "chats.json",
        "[{\"conversations\":[]},{\"conversations\":[{\"from\":\"human\",\"value\":\"\\ud83d\"}]},"
        "{\"conversations\":[{\"from\":\"gpt\",\"value\":\"stray\"},{\"from\":\"system\",\"value\":"
        "\"rules\"},"
        "{\"from\":\"human\",\"value\":\"one\"},{\"from\":\"gpt\",\"value\":\"twelve bytes\"},"
        "{\"from\":\"human\",\"value\":\"two\"}]}]");
    char *first = transcript(path, 0);
    assert_contains(first, "\"rules\"},{\"role\":\"user\",\"content\":\"one\"}],\"max_tokens\":3,");
    assert_lacks(first, "two");
    assert_lacks(first, "stray");
    char *both = transcript(path, 5);
    assert_contains(both, "\"ANSWER\"},{\"role\":\"user\",\"content\":\"two\"}");
    free(first);
    free(both);
}

TEST(rows_survive_every_window_boundary)
{
    enum {
        ROWS = 40000
    };
    struct buffer lines = {0};
    struct buffer rows = {0};
    for (int i = 0; i < ROWS; i++) {
        buffer_printf(&lines, "%*d\\\"}\r\n", i % 61, i);
        buffer_printf(&rows, "{\"prompt\":\"%*d\\\\\\\"}\"}\r\n", i % 61, i);
    }
    char *from_lines = transcript(scratch_file("many.txt", lines.data), 0);
    char *from_rows = transcript(scratch_file("many.jsonl", rows.data), 0);
    assert_true(text_equal(from_lines, from_rows));
    buffer_append_text(&rows, "{}");
    struct error error;
    assert_null(workload_create(&(struct workload_settings){scratch_file("many.jsonl", rows.data)},
                                &error));
    assert_contains(error.message, "line 40001:");
    free(from_lines);
    free(from_rows);
    buffer_free(&lines);
    buffer_free(&rows);
}

TEST(public_samples_load)
{
    static const struct {
        const char *name;
        int64_t rows;
        int32_t turns;
    } samples[] = {{"traces/azure-conversation.csv", 19366, 1},
                   {"traces/mooncake-conversation.jsonl", 3000, 1},
                   {"prompts/mt-bench.jsonl", 80, 2},
                   {"prompts/sharegpt-format.json", 500, 1}};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct workload *workload = load(test_data_path(samples[i].name), 0);
        assert_int_equal(workload_size(workload), samples[i].rows);
        assert_int_equal(workload_turns(workload, 0), samples[i].turns);
        assert_int_equal(workload_is_trace(workload), text_starts_with(samples[i].name, "traces"));
        workload_destroy(workload);
    }
}

TEST(every_member_of_a_row_is_sent)
{
    static const char *const rows[][2] = {
        {"a.jsonl", "{\"id\":7,\"prompt\":\"a\",\"system\":\"s\",\"top_k\":5,\"new_option\":true}"},
        {"a.jsonl", "{\"turns\":[\"a\"],\"system_prompt\":\"s\",\"top_k\":5,\"new_option\":true}"},
        {"a.jsonl",
         "{\"system\":\"s\",\"top_k\":5,\"new_option\":true,\"images\":[],\"prompt\":\"b\","
         "\"messages\":[{\"role\":\"user\",\"content\":\"a\"}]}"},
        {"a.json", "[{\"conversations\":[{\"from\":\"human\",\"value\":\"a\"}],\"system\":\"s\","
                   "\"top_k\":5,\"new_option\":true}]"},
        {"a.csv", "ID;Prompt;System;Top K;new_option;unused\r\n7;a;s; 5 ;TRUE;\r\n"},
        {"a.csv", "system, prompt, top_k, new_option\ns, \"a\", 5, true\n"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *read = transcript(scratch_file(rows[i][0], rows[i][1]), 0);
        assert_string_equal(
            read, "0 2 256 {\"model\":\"m\",\"messages\":[{\"role\":\"system\",\"content\":\"s\"},"
                  "{\"role\":\"user\",\"content\":\"a\"}],\"max_tokens\":256,\"stream\":true,"
                  "\"stream_options\":{\"include_usage\":true},\"top_k\":5,\"new_option\":true}\n");
        free(read);
    }
    static const char *const cases[][3] = {
        {"a.csv", "prompt;top_p;max_completion_tokens\na;0,25;9\n", "\"top_p\":0.25}"},
        {"a.csv", "prompt;top_p;max_completion_tokens\na;0,25;9\n", "\"max_tokens\":9,"},
        {"a.csv", "prompt,max_tokens\n    def f(): , 4\n  ,  \n",
         "\"    def f(): \"}],\"max_tokens\":4,"},
        {"a.jsonl",
         "{\"body\":{\"prompt\":\"a\",\"stream_interval\":2,\"stream_options\":{\"x\":1}}}",
         "{\"include_usage\":true,\"x\":1},\"stream_interval\":2}"},
        {"a.jsonl",
         "{\"continue_final_message\":true,\"messages\":[{\"role\":\"user\",\"content\":\"a\"},"
         "{\"role\":\"assistant\",\"content\":\"b\"}]}",
         "\"assistant\",\"content\":\"b\"}]"},
        {"a.jsonl", "{\"prompt\":\"a\",\"max_completion_tokens\":3}",
         "}],\"max_completion_tokens\":3,\"stream\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *read = transcript(scratch_file(cases[i][0], cases[i][1]), 0);
        assert_contains(read, cases[i][2]);
        free(read);
    }
}

TEST(what_cannot_be_sent_is_refused_by_name)
{
    const char *spoken =
        "{\"conversations\":[{\"from\":\"human\",\"value\":\"a\",\"image\":\"b\",\"weight\":1}]}";
    const char *batch = "{\"url\":\"/v1/chat/"
                        "completions\",\"priority\":1,\"body\":{\"messages\":[{\"role\":\"user\","
                        "\"content\":\"a\"}]}}";
    const char *picture = "{\"prompt\":\"a\"}\n{\"messages\":[{\"role\":\"user\",\"content\":"
                          "[{\"type\":\"image_url\",\"image_url\":{\"url\":\"data:,\"}}]}]}";
    const struct {
        const char *rows;
        const char *options;
        int status;
        const char *said;
    } cases[] = {
        {picture, "", 0, ""},
        {spoken, "", 2, "`image` cannot be sent"},
        {spoken, "--extra-body '{\"image\":null}'", 0, "not sending the rows' weight"},
        {"{\"messages\":[{\"role\":\"user\",\"content\":\"a\",\"images\":[\"b\"]}]}",
         "--api triton", 2, "cannot carry `images`"},
        {batch, "", 0, "not sending the rows' priority"},
        {batch, "--api chat", 0, ""},
        {batch, "--api completions", 2, "line 1: the row is for the chat API"},
        {"{\"body\":{\"input\":\"a\"}}", "--api responses", 0, ""},
        {"prompt,title,answer,input_tokens,output_tokens\na,1984,1,1,1\nb,Dune,2,1,1\nc,Emma,none,"
         "1,1",
         "", 0, "sending the rows' title"},
        {picture, "--api completions", 2, "line 2: the completions API cannot carry `image_url`"},
        {"{\"prompt\":\"a\",\"stop\":\"b\"}", "--api responses", 2,
         "the responses API cannot carry `stop`"},
        {"{\"prompt\":\"a\",\"n\":2}", "--api messages", 2, "`n`"},
        {"{\"prompt\":\"a\",\"n\":1,\"logprobs\":false,\"top_k\":3}", "--api messages", 0, ""},
        {"{\"prompt\":\"a\",\"presence_penalty\":1}", "--api messages", 2, "`presence_penalty`"},
        {"{\"prompt\":\"a\",\"logit_bias\":{\"1\":1}}", "--api responses", 2, "`logit_bias`"},
        {"{\"prompt\":\"a\",\"tools\":[{\"type\":\"custom\"}]}", "--api responses", 2,
         "`tools` has a value"},
        {"{\"prompt\":\"a\",\"response_format\":{\"type\":\"json_object\"}}", "--api messages", 2,
         "`json_object`"},
        {"{\"messages\":[{\"role\":\"user\",\"content\":\"a\",\"name\":\"b\"}]}", "--api responses",
         2, "`name`"},
        {"{\"messages\":[{\"role\":\"user\",\"content\":[{\"type\":\"input_audio\"}]}]}",
         "--api messages", 2, "`input_audio`"},
        {"{\"messages\":[{\"role\":\"user\",\"content\":\"a\"},{\"role\":\"system\",\"content\":"
         "\"b\"}]}",
         "--api messages", 2, "`system`"},
        {"timestamp,input_tokens,output_tokens,Model,max_tokens\n1,2,3,x,4", "", 0,
         "not sending the rows' Model, max_tokens"},
        {"{\"prompt\":\"a\",\"stop\":\"b\"}", "--api responses --extra-body '{\"stop\":null}'", 0,
         ""},
        {picture, "--api embeddings", 2, "`image_url`"},
        {"{\"prompt\":\"a\",\"tools\":[{}]}", "--api triton", 2, "`tools`"},
        {"{\"prompt\":\"a\",\"image\":\"cat.png\"}", "", 2, "`image` cannot be sent"},
        {"{\"prompt\":\"a\",\"image\":\"cat.png\"}", "--extra-body '{\"image\":null}'", 0, ""},
        {"{\"turns\":[{\"text\":\"a\",\"delay\":5}]}", "", 2, "`delay`"},
        {"{\"prompt\":\"a\",\"model\":\"x\",\"id\":1}", "--model m", 0,
         "not sending the rows' model, id"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run = program_run("weir bench 127.0.0.1:0 --dry-run --dataset %s %s",
                                         scratch_file("rows", cases[i].rows), cases[i].options);
        assert_status(&run, cases[i].status);
        assert_contains(run.err, cases[i].said);
        program_free(&run);
    }
}

TEST(a_chat_row_is_converted_for_other_apis)
{
    static const char *const cases[][3] = {
        {"{\"prompt\":\"a\",\"system\":\"b\",\"stop\":\"c\"}", "messages",
         "\"system\":\"b\",\"messages\":[{\"role\":\"user\",\"content\":\"a\"}],\"max_tokens\":256,"
         "\"stop_sequences\":[\"c\"]"},
        {"{\"prompt\":\"a\",\"user\":\"b\",\"top_k\":3}", "messages",
         "\"metadata\":{\"user_id\":\"b\"},\"top_k\":3}"},
        {"{\"prompt\":\"a\",\"max_completion_tokens\":9,\"reasoning_effort\":\"low\"}", "responses",
         "\"max_output_tokens\":9,\"stream\":true,\"store\":false,\"reasoning\":{\"effort\":"
         "\"low\"}}"},
        {"{\"prompt\":\"a\",\"response_format\":{\"type\":\"json_object\"},\"verbosity\":\"low\"}",
         "responses", "\"text\":{\"format\":{\"type\":\"json_object\"},\"verbosity\":\"low\"}"},
        {"{\"url\":\"/v1/responses\",\"body\":{\"input\":\"a\",\"max_output_tokens\":9}}",
         "responses", "\"input\":\"a\",\"max_output_tokens\":9,"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program run = program_run("weir bench 127.0.0.1:0 --dry-run --dataset %s --api %s",
                                         scratch_file("rows", cases[i][0]), cases[i][1]);
        assert_status(&run, 0);
        assert_contains(run.out, cases[i][2]);
        program_free(&run);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trace_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_bad_row_gets_its_line_and_cause),
        cmocka_unit_test(rows_of_text_become_requests),
        cmocka_unit_test(sharegpt_sends_the_first_exchange_unless_asked),
        cmocka_unit_test(rows_survive_every_window_boundary),
        cmocka_unit_test(public_samples_load),
        cmocka_unit_test(every_member_of_a_row_is_sent),
        cmocka_unit_test(a_chat_row_is_converted_for_other_apis),
        cmocka_unit_test(what_cannot_be_sent_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
