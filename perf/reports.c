/* Times every report format on a made-up run: reports [REQUESTS]. The default is a million. */
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "reports/compare/compare.h"
#include "reports/describe/describe.h"
#include "reports/file/result_file.h"
#include "reports/render/render.h"

#include <stdio.h>
#include <sys/resource.h>

#define RATE_PER_S 1000.0

static int64_t draw_ns(struct random *random, double mean_ms, double shape)
{
    return (int64_t)(random_gamma(random, shape) / shape * mean_ms * NS_PER_MS);
}

/* Every time and length is random, so that nothing compresses better than in a real run. */
static void fill_run(struct bench_run *run, int64_t count)
{
    struct random random = random_stream(1, "reports");
    *run = (struct bench_run){.load.rate_per_s = RATE_PER_S};
    int64_t now_ns = 0;
    for (int64_t i = 0; i < count; i++) {
        now_ns += draw_ns(&random, 1000 / RATE_PER_S, 1);
        struct request_record record = {
            .start_ns = now_ns,
            .sent_ns = now_ns + draw_ns(&random, 0.1, 1),
            .first_token_ns = now_ns + draw_ns(&random, 80, 4),
            .longest_gap_ns = draw_ns(&random, 30, 4),
            .input_tokens = (int32_t)random_between(&random, 100, 2000),
            .output_tokens = (int32_t)random_between(&random, 20, 400),
            .http_status = 200,
            .outcome = random_unit(&random) < 1e-4 ? OUTCOME_TRUNCATED : OUTCOME_OK,
            .flags = REQUEST_STREAMED,
        };
        int64_t gap_ns = draw_ns(&random, 10, 20);
        record.longest_gap_end_ns = record.first_token_ns + draw_ns(&random, 200, 2);
        record.last_token_ns = record.first_token_ns + gap_ns * record.output_tokens;
        record.paced_ns = gap_ns * record.output_tokens;
        record.paced_tokens = record.output_tokens;
        record.end_ns = record.last_token_ns + draw_ns(&random, 0.1, 1);
        *LARGE_ADD(&run->records) = record;
        histogram_add_many(&run->itl, gap_ns, record.output_tokens);
        token_series_add(&run->arrivals, record.first_token_ns, record.end_ns,
                         record.output_tokens);
        run->duration_ns = MAX(run->duration_ns, record.end_ns);
    }
}

/* Prints what was used since the last call. */
static void note(const char *step, size_t bytes)
{
    static int64_t since_ns;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%-24s %10s of CPU %10s   peak memory %s\n", step,
           units_duration(clock_cpu_ns() - since_ns).text, bytes > 0 ? units_bytes(bytes).text : "",
           units_bytes((uint64_t)usage.ru_maxrss * KIB).text);
    since_ns = clock_cpu_ns();
}

static void note_and_free(const char *step, struct buffer *out)
{
    note(step, out->length);
    buffer_free(out);
}

static void time_formats(const struct result *result, struct buffer *file)
{
    struct assessment *assessment = assessment_create(result);
    note("figures and verdict", 0);
    struct document *brief = describe_result(assessment, false);
    struct buffer out = {0};
    render_text(&out, brief, false);
    note_and_free("text", &out);
    render_markdown(&out, brief);
    note_and_free("Markdown", &out);
    render_junit(&out, brief);
    note_and_free("JUnit", &out);
    struct document *page = describe_result(assessment, true);
    render_html(&out, page);
    note_and_free("HTML", &out);
    result_file_write_vllm(&out, assessment);
    note_and_free("vLLM's JSON", &out);
    result_file_write(file, assessment, &brief->verdict);
    note("write the result file", file->length);
    document_destroy(page);
    document_destroy(brief);
    assessment_destroy(assessment);
}

static struct result *read_back(const struct buffer *file, struct error *error)
{
    cJSON *root = json_parse(file->data, file->length, error);
    struct result *result = result_from_json(root, error);
    cJSON_Delete(root);
    if (result == NULL) {
        abort();
    }
    return result;
}

int main(int argc, char **argv)
{
    struct error error;
    int64_t count = 1000000;
    if (argc > 1 && !units_parse_integer(argv[1], 1, INT32_MAX, &count, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return STATUS_USAGE;
    }
    struct result *result = result_create(RESULT_BENCH, NULL);
    fill_run(ARRAY_ADD(&result->bench.runs), count);
    note("make up the run", 0);
    struct buffer file = {0};
    time_formats(result, &file);
    result_destroy(result);

    struct compare_request request = {{"base"}, {"new"}, COMPARE_DEFAULT_TOLERANCE};
    result_set_add(&request.base.set, "base", read_back(&file, &error));
    note("read the result file", 0);
    result_set_add(&request.new.set, "new", read_back(&file, &error));
    note_and_free("read a second", &file);
    result_destroy(compare_results(&request, &error));
    note("compare the two", 0);

    for (int32_t index = 0; index < 2; index++) {
        struct bench_result *shard =
            &(index == 0 ? &request.base : &request.new)->set.results.items->result->bench;
        shard->shard_index = index;
        shard->shard_count = 2;
    }
    *ARRAY_ADD(&request.base.set.results) =
        request.new.set.results.items[--request.new.set.results.count];
    bool merged = result_set_merge_shards(&request.base.set, &error);
    note("merge the two as shards", 0);
    result_set_free(&request.base.set);
    result_set_free(&request.new.set);
    return merged ? STATUS_PASSED : STATUS_FAILED;
}
