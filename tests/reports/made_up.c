#include "tests/reports/made_up.h"

#include "reports/file/result_file.h"
#include "tests/support/testing.h"

#include <limits.h>
#include <stdio.h>

enum {
    GAPS = 10
};

struct request_record *add_request(struct bench_run *run, double start_ms, double ttft_ms,
                                   double tpot_ms)
{
    int64_t first_ns = MS(start_ms) + MS(ttft_ms);
    struct request_record *record = ARRAY_ADD(&run->records);
    *record = (struct request_record){
        .start_ns = MS(start_ms),
        .sent_ns = MS(start_ms),
        .first_token_ns = first_ns,
        .last_token_ns = first_ns + GAPS * MS(tpot_ms),
        .end_ns = first_ns + GAPS * MS(tpot_ms),
        .longest_gap_ns = MS(tpot_ms),
        .longest_gap_end_ns = first_ns + MS(tpot_ms),
        .paced_ns = GAPS * MS(tpot_ms),
        .paced_tokens = GAPS,
        .input_tokens = 100,
        .output_tokens = GAPS + 1,
        .http_status = 200,
        .flags = REQUEST_STREAMED,
    };
    histogram_add_many(&run->itl, MS(tpot_ms), GAPS);
    token_series_add(&run->arrivals, first_ns, record->end_ns, GAPS + 1);
    run->duration_ns = MAX(run->duration_ns, record->end_ns);
    return record;
}

struct request_record *add_failure(struct bench_run *run, enum outcome outcome, const char *cause)
{
    struct request_record *record = ARRAY_ADD(&run->records);
    *record = (struct request_record){
        .first_token_ns = -1, .last_token_ns = -1, .end_ns = MS(1), .outcome = outcome};
    run->duration_ns = MAX(run->duration_ns, record->end_ns);
    if (outcome_is_failure(outcome)) {
        bench_run_add_failure(run, outcome, cause, NULL);
    }
    return record;
}

struct result *made_up_result(enum result_kind kind)
{
    struct result *result = result_create(kind, NULL);
    result->target.url = text_copy("http://localhost:8000");
    result->target.model = text_copy("made-up");
    json_set(result->settings, "workload", must_parse("{\"input_tokens\": 100}"));
    return result;
}

struct bench_run *add_run(struct result *result, int count, double ttft_ms, double tpot_ms)
{
    struct bench_run *run = ARRAY_ADD(&result->bench.runs);
    *run = (struct bench_run){.load.concurrency = 1};
    for (int i = 0; i < count; i++) {
        add_request(run, clock_to_ms(run->duration_ns), ttft_ms, tpot_ms);
    }
    return run;
}

struct result *made_up_bench(int count, double ttft_ms, double tpot_ms)
{
    struct result *result = made_up_result(RESULT_BENCH);
    add_run(result, count, ttft_ms, tpot_ms);
    return result;
}

char *result_text(const struct result *result)
{
    struct assessment *assessment = assessment_create(result);
    struct buffer text = {0};
    result_file_write(&text, assessment, &(struct text_list){0});
    assessment_destroy(assessment);
    return buffer_take(&text);
}

const char *save_result(struct result *result, const char *name)
{
    char *text = result_text(result);
    const char *path = scratch_file(name, text);
    free(text);
    result_destroy(result);
    return path;
}

const char *sample_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, WEIR_SOURCE_DIR "/tests/reports/samples/%s", name);
    return path;
}
