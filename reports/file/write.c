/* Writes a result file. */
#include "lib/base/clock.h"
#include "lib/measure/outages.h"
#include "lib/measure/time_series.h"
#include "reports/file/figures.h"
#include "reports/file/layout.h"
#include "reports/file/plan_file.h"
#include "reports/file/result_file.h"
#include "reports/file/run_data.h"
#include "reports/file/server_data.h"

#include <math.h>
#include <string.h>

/* Stands in the text for the records of a run. JSON has no such byte. */
#define RECORDS_MARK "\x01"

static void write_bins(cJSON *object, const char *key, const double *values, size_t count)
{
    cJSON *list = cJSON_AddArrayToObject(object, key);
    for (size_t i = 0; i < count; i++) {
        cJSON_AddItemToArray(list, cJSON_CreateNumber(round(values[i] * 100) / 100));
    }
}

static void write_validity(cJSON *object, const struct text_list *invalid_reasons)
{
    cJSON_AddBoolToObject(object, "valid", invalid_reasons->count == 0);
    json_set(object, "invalid_reasons", members_write_texts(invalid_reasons));
}

static void write_series(cJSON *object, const struct bench_run *run)
{
    static const struct {
        const char *key;
        enum latency latency;
        double share;
    } latencies[] = {{"ttft_p50_ms", LATENCY_TTFT, 0.50},
                     {"ttft_p99_ms", LATENCY_TTFT, 0.99},
                     {"tpot_p50_ms", LATENCY_TPOT, 0.50},
                     {"tpot_p99_ms", LATENCY_TPOT, 0.99}};
    struct time_series time;
    time_series_fill(&time, run);
    cJSON *series = members_section(object, "series");
    cJSON_AddNumberToObject(series, "bin_s", clock_to_seconds(time.bin_ns));
    write_bins(series, "output_tokens_per_s", time.output_tokens_per_s, time.count);
    write_bins(series, "open_streams", time.open_streams, time.count);
    write_bins(series, "sent", time.sent, time.count);
    write_bins(series, "ok", time.ok, time.count);
    write_bins(series, "failed", time.failed, time.count);
    for (size_t i = 0; i < COUNT_OF(latencies); i++) {
        double values_ms[TIME_SERIES_MAX_BINS];
        time_series_latency_ms(&time, run, latencies[i].latency, latencies[i].share, values_ms);
        write_bins(series, latencies[i].key, values_ms, time.count);
    }
}

static void write_outages(cJSON *object, const struct bench_run *run)
{
    struct outages outages = outages_find(run);
    cJSON *list = cJSON_AddArrayToObject(object, "outages");
    for (size_t i = 0; i < outages.count; i++) {
        const struct outage *outage = &outages.items[i];
        cJSON *item = cJSON_CreateObject();
        if (run->names[BY_URL].count > 0) {
            cJSON_AddStringToObject(item, "url", run->names[BY_URL].items[outage->url]);
        }
        cJSON_AddNumberToObject(item, "start_s", clock_to_seconds(outage->from_ns));
        cJSON_AddNumberToObject(item, "outage_s", outage_seconds(outage, outage->back_ns));
        cJSON_AddNumberToObject(item, "recovery_s", outage_seconds(outage, outage->recovered_ns));
        json_set(item, "requests_lost", json_create_integer(outage->requests_lost));
        cJSON_AddItemToArray(list, item);
    }
    free(outages.items);
}

static cJSON *write_run(cJSON *object, const struct measured_run *measured)
{
    struct text_list reasons = {0};
    measured_run_list_invalid(measured, &reasons);
    write_validity(object, &reasons);
    text_list_free(&reasons);
    figures_write(object, &measured->run->load, &measured->figures);
    if (measured->run->bare_figures != NULL) {
        return object;
    }
    json_set(object, "server", server_data_write_figures(&measured->run->server));
    write_outages(object, measured->run);
    write_series(object, measured->run);
    cJSON *data = run_data_write(measured->run);
    cJSON_AddRawToObject(data, "records", RECORDS_MARK);
    json_set(object, "data", data);
    return object;
}

static void write_failures(cJSON *root, const struct assessment *assessment)
{
    struct bench_run merged = {0};
    for (size_t i = 0; i < assessment->runs.count; i++) {
        bench_run_copy_failures(&merged, assessment->runs.items[i].run);
    }
    json_set(root, "failures", MEMBERS_WRITE_LIST(failure_group_members, &merged.failures));
    bench_run_free(&merged);
}

static void write_checks(cJSON *root, const struct check_result *checks)
{
    cJSON *list = cJSON_AddArrayToObject(root, "checks");
    for (size_t i = 0; i < checks->checks.count; i++) {
        const struct check_entry *check = &checks->checks.items[i];
        cJSON *object = members_write(NULL, check_members, check);
        cJSON *evidence =
            members_write(members_section(object, "evidence"), evidence_members, &check->evidence);
        json_set(evidence, "timeline",
                 MEMBERS_WRITE_LIST(timeline_members, &check->evidence.timeline));
        cJSON_AddItemToArray(list, object);
    }
}

static void write_check(cJSON *root, const struct assessment *assessment)
{
    members_write(root, check_result_members, assessment->checks);
    json_set(root, "coverage", MEMBERS_WRITE_LIST(coverage_members, &assessment->checks->coverage));
    write_checks(root, assessment->checks);
}

/* What the runs were held to, and which share of them this is. */
static void write_terms(cJSON *root, const struct bench_result *bench)
{
    members_write(root, gate_members, &bench->gate);
    members_write(members_section(root, "slo"), slo_members, &bench->gate.slo);
    cJSON *shard = members_section(root, "shard");
    cJSON_AddNumberToObject(shard, "index", bench->shard_index);
    cJSON_AddNumberToObject(shard, "count", MAX(bench->shard_count, 1));
    json_set(shard, "run_id",
             bench->run_id != NULL ? cJSON_CreateString(bench->run_id) : cJSON_CreateNull());
}

static void write_bench(cJSON *root, const struct assessment *assessment)
{
    figures_write_summary(root, assessment);
    write_failures(root, assessment);
    write_terms(root, &assessment->result->bench);
    write_checks(root, assessment->checks);
    json_set(root, "loads", figures_write_loads(assessment));
    cJSON *runs = cJSON_AddArrayToObject(root, "runs");
    for (size_t i = 0; i < assessment->runs.count; i++) {
        cJSON_AddItemToArray(runs, write_run(cJSON_CreateObject(), &assessment->runs.items[i]));
    }
}

static void write_plan(cJSON *root, const struct assessment *assessment)
{
    plan_file_write(root, &assessment->result->plan);
    cJSON *point = json_get(root, "points")->child;
    for (size_t i = 0; point != NULL; i++, point = point->next) {
        write_run(point, &assessment->runs.items[i]);
    }
}

static void write_compare(cJSON *root, const struct assessment *assessment)
{
    const struct compare_result *compare = &assessment->result->compare;
    members_write(root, compare_members, compare);
    json_set(root, "comparisons", MEMBERS_WRITE_LIST(comparison_members, &compare->comparisons));
    write_checks(root, assessment->checks);
}

static cJSON *write_head(const struct result *result)
{
    cJSON *root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "format", RESULT_FORMAT);
    return members_write(root, result_members, result);
}

static void write_setup(cJSON *root, const struct result *result)
{
    members_write(members_section(root, "target"), target_members, &result->target);
    json_set(root, "settings", cJSON_Duplicate(result->settings, true));
}

/* The runs that have data are in the tree in the assessment's order. */
static void print_with_records(FILE *out, const cJSON *root, const struct assessment *assessment)
{
    struct buffer text = {0};
    json_write_indented(&text, root);
    const struct measured_run *next = assessment->runs.items;
    const char *at = text.data;
    for (const char *mark = NULL; (mark = strstr(at, RECORDS_MARK)) != NULL; at = mark + 1) {
        while (next->run->bare_figures != NULL) {
            next++;
        }
        fwrite(at, 1, (size_t)(mark - at), out);
        record_columns_print(out, next++->run);
    }
    fprintf(out, "%s\n", at);
    buffer_free(&text);
}

void result_file_print(FILE *out, const struct assessment *assessment,
                       const struct text_list *summary)
{
    static void (*const writers[RESULT_KIND_COUNT])(cJSON *, const struct assessment *) = {
        [RESULT_CHECK] = write_check,
        [RESULT_BENCH] = write_bench,
        [RESULT_PLAN] = write_plan,
        [RESULT_COMPARE] = write_compare,
    };
    const struct result *result = assessment->result;
    cJSON *root = write_head(result);
    cJSON_AddNumberToObject(root, "exit_code", assessment->status);
    json_set(root, "summary", members_write_texts(summary));
    write_validity(root, &assessment->invalid_reasons);
    write_setup(root, result);
    writers[result->kind](root, assessment);
    print_with_records(out, root, assessment);
    cJSON_Delete(root);
}

void result_file_write(struct buffer *out, const struct assessment *assessment,
                       const struct text_list *summary)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream == NULL) {
        abort(); /* only memory can have run out */
    }
    result_file_print(stream, assessment, summary);
    fclose(stream);
    buffer_append(out, text, length);
    free(text);
}

void result_file_write_state(struct buffer *out, const struct result *result)
{
    cJSON *root = write_head(result);
    write_setup(root, result);
    write_terms(root, &result->bench);
    cJSON *runs = cJSON_AddArrayToObject(root, "unfinished_runs");
    for (size_t i = 0; i < result->bench.runs.count; i++) {
        cJSON_AddItemToArray(runs, run_data_write(&result->bench.runs.items[i]));
    }
    json_write(out, root);
    cJSON_Delete(root);
}
