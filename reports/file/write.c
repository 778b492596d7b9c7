/* Writes a result file. */
#include "lib/base/clock.h"
#include "lib/measure/time_series.h"
#include "reports/file/figures.h"
#include "reports/file/layout.h"
#include "reports/file/plan_file.h"
#include "reports/file/result_file.h"
#include "reports/file/run_data.h"

#include <math.h>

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
    struct time_series time;
    time_series_fill(&time, measured->run);
    cJSON *series = members_section(object, "series");
    cJSON_AddNumberToObject(series, "bin_s", clock_to_seconds(time.bin_ns));
    write_bins(series, "output_tokens_per_s", time.output_tokens_per_s, time.count);
    write_bins(series, "open_streams", time.open_streams, time.count);
    write_bins(series, "sent", time.sent, time.count);
    write_bins(series, "ok", time.ok, time.count);
    write_bins(series, "failed", time.failed, time.count);
    json_set(object, "data", run_data_write(measured->run));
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
    write_checks(root, assessment->checks);
}

static void write_bench(cJSON *root, const struct assessment *assessment)
{
    const struct bench_result *bench = &assessment->result->bench;
    figures_write_summary(root, assessment);
    write_failures(root, assessment);
    members_write(root, gate_members, &bench->gate);
    members_write(members_section(root, "slo"), slo_members, &bench->gate.slo);
    write_checks(root, assessment->checks);
    cJSON *shard = members_section(root, "shard");
    cJSON_AddNumberToObject(shard, "index", bench->shard_index);
    cJSON_AddNumberToObject(shard, "count", MAX(bench->shard_count, 1));
    json_set(shard, "run_id",
             bench->run_id != NULL ? cJSON_CreateString(bench->run_id) : cJSON_CreateNull());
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

void result_file_write(struct buffer *out, const struct assessment *assessment,
                       const struct text_list *summary)
{
    static void (*const writers[RESULT_KIND_COUNT])(cJSON *, const struct assessment *) = {
        [RESULT_CHECK] = write_check,
        [RESULT_BENCH] = write_bench,
        [RESULT_PLAN] = write_plan,
        [RESULT_COMPARE] = write_compare,
    };
    const struct result *result = assessment->result;
    cJSON *root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "format", RESULT_FORMAT);
    members_write(root, result_members, result);
    cJSON_AddNumberToObject(root, "exit_code", assessment->status);
    json_set(root, "summary", members_write_texts(summary));
    write_validity(root, &assessment->invalid_reasons);
    members_write(members_section(root, "target"), target_members, &result->target);
    json_set(root, "settings", cJSON_Duplicate(result->settings, true));
    writers[result->kind](root, assessment);
    json_write_indented(out, root);
    buffer_append_char(out, '\n');
    cJSON_Delete(root);
}
