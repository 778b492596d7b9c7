#include "tests/bench/benching.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/status.h"
#include "lib/client/target/gauges.h"
#include "lib/client/transport/client.h"
#include "tests/support/chunks.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define PATIENCE_NS (60 * NS_PER_S)
#define POLL_NS (10 * NS_PER_MS)

PRINTF_LIKE(1, 0) static struct benching start(const char *format, va_list arguments)
{
    struct buffer command = {0};
    buffer_vprintf(&command, format, arguments);
    remove(scratch_path("result.json"));
    remove(scratch_path("records.jsonl"));
    buffer_printf(&command, " --json %s", scratch_path("result.json"));
    if (strstr(command.data, "weir bench") != NULL) {
        buffer_printf(&command, " --records %s", scratch_path("records.jsonl"));
    }
    struct benching benching = {program_start("%s", command.data)};
    buffer_free(&command);
    return benching;
}

struct benching benching_start(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct benching benching = start(format, arguments);
    va_end(arguments);
    return benching;
}

void benching_wait(struct benching *benching)
{
    program_wait(&benching->program);
    if (!file_exists(scratch_path("result.json"))) {
        fail_msg("there is no result, after exit %d:\n%s", benching->program.status,
                 benching->program.err);
    }
    benching->result = must_read_json(scratch_path("result.json"));
    if (file_exists(scratch_path("records.jsonl"))) {
        char *lines = must_read(scratch_path("records.jsonl"));
        benching->records = parse_lines(lines);
        free(lines);
    }
}

struct benching benching_run(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct benching benching = start(format, arguments);
    va_end(arguments);
    benching_wait(&benching);
    return benching;
}

void benching_free(struct benching *benching)
{
    program_free(&benching->program);
    cJSON_Delete(benching->result);
    cJSON_Delete(benching->records);
}

void assert_no_failure(const struct benching *benching)
{
    const cJSON *reasons = json_at(benching->result, "invalid_reasons");
    const cJSON *reason = NULL;
    cJSON_ArrayForEach (reason, reasons) {
        assert_contains(reason->valuestring, "the harness was the bottleneck");
    }
    assert_status(&benching->program,
                  cJSON_GetArraySize(reasons) > 0 ? STATUS_NO_VERDICT : STATUS_PASSED);
}

double result_number(const struct benching *benching, const char *path)
{
    return cJSON_GetNumberValue(json_at(benching->result, path));
}

double record_number(const struct benching *benching, int index, const char *key)
{
    return cJSON_GetNumberValue(json_at(cJSON_GetArrayItem(benching->records, index), key));
}

int max_open_at_once(const struct benching *benching)
{
    int most = 0;
    const cJSON *record = NULL;
    cJSON_ArrayForEach (record, benching->records) {
        double at_s = json_get_number(record, "sent_s", 0);
        int open = 0;
        const cJSON *other = NULL;
        cJSON_ArrayForEach (other, benching->records) {
            open += json_get_number(other, "sent_s", 0) <= at_s &&
                    json_get_number(other, "end_s", 0) > at_s;
        }
        most = MAX(most, open);
    }
    return most;
}

cJSON *parse_lines(const char *text)
{
    struct text_list lines = {0};
    text_list_split(&lines, text, '\n');
    cJSON *values = cJSON_CreateArray();
    for (size_t i = 0; i < lines.count; i++) {
        cJSON_AddItemToArray(values, must_parse(lines.items[i]));
    }
    text_list_free(&lines);
    return values;
}

static void wait_a_moment(int64_t began_ns)
{
    assert_true(clock_now_ns() < began_ns + PATIENCE_NS);
    clock_sleep_until(clock_now_ns() + POLL_NS);
}

int count_in_file(const char *path, const char *part)
{
    struct buffer text = {0};
    file_read(path, GIB, &text, &(struct error){0});
    int count = 0;
    for (const char *at = buffer_text(&text); (at = strstr(at, part)) != NULL; at++) {
        count++;
    }
    buffer_free(&text);
    return count;
}

void await_in_file(const char *path, const char *part, int count)
{
    for (int64_t began_ns = clock_now_ns(); count_in_file(path, part) < count;) {
        wait_a_moment(began_ns);
    }
}

static atomic_int *arrivals;

void meeting_open(void)
{
    if (arrivals == NULL) {
        arrivals =
            mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    }
    assert_true(arrivals != MAP_FAILED);
    *arrivals = 0;
}

int meeting_arrive(void)
{
    return ++*arrivals;
}

bool meeting_has(int count)
{
    return *arrivals >= count;
}

void meeting_await(int count)
{
    for (int64_t began_ns = clock_now_ns(); !meeting_has(count);) {
        wait_a_moment(began_ns);
    }
}

void await_running(const struct test_server *server, int requests)
{
    struct target target = {0};
    struct error error;
    assert_true(target_set_url(&target, server->url, &error));
    char *url = gauges_url(&target);
    struct gauges gauges = {0};
    for (int64_t began_ns = clock_now_ns(); gauges.running < requests;) {
        wait_a_moment(began_ns);
        struct call *call = call_run(&target, &(struct call_request){.url = url});
        assert_true(gauges_parse(buffer_text(&call_status(call)->body), &gauges));
        call_destroy(call);
    }
    free(url);
    target_free(&target);
}

struct benching benching_against(server_script script, const char *command, const char *options)
{
    struct scripted_server server = scripted_server_start(script);
    struct benching run = benching_run("%s %s %s", command, server.url, options);
    scripted_server_stop(&server);
    return run;
}

int exchange_cap(const struct exchange *exchange)
{
    return (int)json_get_integer(exchange->body, "max_tokens", 0);
}

int exchange_words(const struct exchange *exchange)
{
    int words = 1;
    for (const char *at = exchange->text; *at != '\0'; at++) {
        words += *at == ' ';
    }
    return words;
}

void exchange_finish(const struct exchange *exchange, const char *reason, int input, int output)
{
    exchange_send(
        exchange,
        FINISH("%s")
            CHUNK("\"choices\":[],\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d}") DONE,
        reason, input, output);
}
