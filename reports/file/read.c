/* Reads a result file. Members that it does not know are ignored. */
#include "lib/base/file.h"
#include "lib/base/utf8.h"
#include "lib/client/budget.h"
#include "reports/file/consistency.h"
#include "reports/file/figures.h"
#include "reports/file/layout.h"
#include "reports/file/plan_file.h"
#include "reports/file/result_file.h"
#include "reports/file/run_data.h"

#include <inttypes.h>
#include <math.h>

#define MAX_FILE_BYTES (4 * GIB)

enum {
    MAX_SHARDS = 1000000,
    MAX_CHECKS = 20000,
};

static bool read_checks(const cJSON *root, struct check_result *checks, struct error *error)
{
    if (cJSON_GetArraySize(json_get(root, "checks")) > MAX_CHECKS) {
        return error_set(error, "it has more checks than the limit of %d", MAX_CHECKS);
    }
    if (!MEMBERS_READ_LIST(root, "checks", check_members, &checks->checks, error)) {
        return false;
    }
    struct check_entry *check = checks->checks.items;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(root, "checks")) {
        const cJSON *evidence = json_get(item, "evidence");
        if (!members_read(evidence, evidence_members, &check->evidence, error) ||
            (json_get(evidence, "timeline") != NULL &&
             !MEMBERS_READ_LIST(evidence, "timeline", timeline_members, &check->evidence.timeline,
                                error))) {
            return error_wrap(error, "the evidence of %s", check->id);
        }
        check++;
    }
    return true;
}

static bool read_check(const cJSON *root, struct result *result, struct error *error)
{
    return members_read(root, check_result_members, &result->check, error) &&
           (json_get(root, "coverage") == NULL ||
            MEMBERS_READ_LIST(root, "coverage", coverage_members, &result->check.coverage,
                              error)) &&
           read_checks(root, &result->check, error);
}

static bool read_shard(const cJSON *shard, struct bench_result *bench, struct error *error)
{
    int64_t index = json_get_integer(shard, "index", shard != NULL ? -1 : 0);
    int64_t count = json_get_integer(shard, "count", shard != NULL ? 0 : 1);
    if (index < 0 || index >= count || count > MAX_SHARDS) {
        return members_refuse(error, "shard");
    }
    bench->shard_index = (int32_t)index;
    bench->shard_count = (int32_t)count;
    bench->run_id = text_copy(json_get_text(shard, "run_id"));
    return true;
}

static bool read_run(const cJSON *object, struct bench_run *run, struct error *error)
{
    const cJSON *data = json_get(object, "data");
    if (data != NULL) {
        return (run_data_read(data, run, error) &&
                record_columns_read(json_get(data, "records"), run, error)) ||
               error_wrap(error, "data");
    }
    const cJSON *load = json_get(object, "load");
    run->bare_figures = MEMORY_NEW(struct bench_figures, 1);
    return (load == NULL || offered_load_read(load, &run->load, error)) &&
           figures_read(object, run->bare_figures, error);
}

static bool read_bench_run(const cJSON *object, struct bench_result *bench, struct error *error)
{
    struct bench_run *run = ARRAY_ADD(&bench->runs);
    *run = (struct bench_run){0};
    return read_run(object, run, error) &&
           (run->bare_figures == NULL || json_get(json_get(object, "requests"), "ok") != NULL ||
            members_refuse(error, "requests.ok"));
}

static bool read_bench_runs(const cJSON *root, struct bench_result *bench, struct error *error)
{
    const char *key = layout_runs_key(root, RESULT_BENCH);
    if (key == NULL) {
        return read_bench_run(root, bench, error);
    }
    const cJSON *runs = members_get_list(root, key, error);
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, runs) {
        if (!read_bench_run(item, bench, error)) {
            return error_wrap(error, "%s[%zu]", key, bench->runs.count - 1);
        }
    }
    return runs != NULL;
}

static bool read_terms(const cJSON *root, struct bench_result *bench, struct error *error)
{
    bool read = members_read(root, gate_members, &bench->gate, error) &&
                (!(bench->gate.max_error_rate < 0) || members_refuse(error, "max_error_rate")) &&
                members_read(json_get(root, "slo"), slo_members, &bench->gate.slo, error) &&
                read_shard(json_get(root, "shard"), bench, error);
    bench->gate.max_error_rate = fmax(bench->gate.max_error_rate, 0);
    return read;
}

static bool read_bench(const cJSON *root, struct result *result, struct error *error)
{
    return read_terms(root, &result->bench, error) && read_bench_runs(root, &result->bench, error);
}

static bool read_plan(const cJSON *root, struct result *result, struct error *error)
{
    struct plan_result *plan = &result->plan;
    if (!plan_file_read(root, plan, error)) {
        return false;
    }
    size_t index = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(root, "points")) {
        if (!read_run(item, &plan->points.items[index].run, error)) {
            return error_wrap(error, "points[%zu]", index);
        }
        index++;
    }
    return true;
}

static bool read_compare(const cJSON *root, struct result *result, struct error *error)
{
    struct compare_result *compare = &result->compare;
    return members_read(root, compare_members, compare, error) &&
           MEMBERS_READ_LIST(root, "comparisons", comparison_members, &compare->comparisons,
                             error) &&
           read_checks(root, &result->check, error);
}

static bool check_format(const cJSON *root, struct error *error)
{
    int64_t format = json_get_integer(root, "format", 0);
    if (format < 1) {
        return error_set(error, "not a Weir result: it has no \"format\" number; give a file that "
                                "--json wrote");
    }
    if (format > RESULT_FORMAT) {
        return error_set(error,
                         "its format is %" PRId64 ", and this Weir (" WEIR_VERSION
                         ") reads up to format %d; use a newer Weir",
                         format, RESULT_FORMAT);
    }
    return true;
}

/* Why an object says that it is invalid; NULL if it does not. */
static const char *stated_invalidity(const cJSON *object)
{
    const char *reason =
        cJSON_GetStringValue(cJSON_GetArrayItem(json_get(object, "invalid_reasons"), 0));
    const cJSON *valid = json_get(object, "valid");
    return reason != NULL || valid == NULL || cJSON_IsTrue(valid) ? reason : "its file says so";
}

/* What was saved as invalid stays so, even if this release's rules would accept it. */
static void keep_invalid(const cJSON *root, const struct assessment *assessment,
                         const struct run_objects *objects, struct result *result)
{
    bool accepted = assessment->invalid_reasons.count == 0;
    for (size_t i = 0; result->kind == RESULT_BENCH && i < assessment->runs.count; i++) {
        const struct measured_run *measured = &assessment->runs.items[i];
        ptrdiff_t index = measured->run - result->bench.runs.items;
        const char *reason = stated_invalidity(objects->items[index]);
        if (reason != NULL && !measured_run_is_unusable(measured) &&
            !measured->figures.harness_lagged) {
            text_list_add(&result->bench.runs.items[index].invalid_reasons, "%s", reason);
            accepted = false;
        }
    }
    const char *reason = stated_invalidity(root);
    if (accepted && reason != NULL) {
        text_list_add(&result->invalid_reasons, "%s", reason);
        for (size_t i = 0; i < result->bench.runs.count; i++) {
            text_list_add(&result->bench.runs.items[i].invalid_reasons, "%s", reason);
        }
    }
}

static bool check_whole(const cJSON *root, struct result *result, struct error *error)
{
    struct assessment *assessment = assessment_create(result);
    struct run_objects objects = layout_run_objects(root, result->kind);
    bool consistent = consistency_check(root, &objects, assessment, error);
    keep_invalid(root, assessment, &objects, result);
    free(objects.items);
    assessment_destroy(assessment);
    return consistent;
}

static bool read_setup(const cJSON *root, struct result *result, struct error *error)
{
    const cJSON *settings = json_get(root, "settings");
    result->settings = settings != NULL ? cJSON_Duplicate(settings, true) : cJSON_CreateObject();
    return members_read(root, result_members, result, error) &&
           members_read(json_get(root, "target"), target_members, &result->target, error) &&
           (cJSON_IsObject(result->settings) || members_refuse(error, "settings"));
}

struct result *result_from_state(const cJSON *root, struct error *error)
{
    struct result *result = MEMORY_NEW(struct result, 1);
    bool read = check_format(root, error) && read_setup(root, result, error) &&
                (result->kind == RESULT_BENCH || members_refuse(error, "kind")) &&
                read_terms(root, &result->bench, error);
    const cJSON *data = NULL;
    cJSON_ArrayForEach (data, json_get(root, "unfinished_runs")) {
        struct bench_run *run = ARRAY_ADD(&result->bench.runs);
        *run = (struct bench_run){0};
        read = read && run_data_read(data, run, error);
    }
    if (!read) {
        result_destroy(result);
        return NULL;
    }
    return result;
}

struct result *result_from_json(const cJSON *root, struct error *error)
{
    static bool (*const readers[RESULT_KIND_COUNT])(const cJSON *, struct result *,
                                                    struct error *) = {
        [RESULT_CHECK] = read_check,
        [RESULT_BENCH] = read_bench,
        [RESULT_PLAN] = read_plan,
        [RESULT_COMPARE] = read_compare,
    };
    if (!check_format(root, error)) {
        return NULL;
    }
    struct result *result = MEMORY_NEW(struct result, 1);
    bool read = read_setup(root, result, error) && readers[result->kind](root, result, error);
    if ((read || error_wrap(error, "a damaged result")) && check_whole(root, result, error)) {
        return result;
    }
    result_destroy(result);
    return NULL;
}

struct result *result_file_read(const char *path, struct error *error)
{
    struct buffer text = {0};
    if (!file_read(path, MIN(MAX_FILE_BYTES, budget_room() / 2), &text, error)) {
        buffer_free(&text);
        return NULL;
    }
    size_t mark = utf8_bom_length(buffer_text(&text), text.length);
    cJSON *root =
        budget_parse_json(buffer_text(&text) + mark, text.length - mark, &(bool){false}, error);
    buffer_free(&text);
    struct result *result = root != NULL ? result_from_json(root, error) : NULL;
    if (result == NULL) {
        error_prepend(error, "%s", path);
    }
    cJSON_Delete(root);
    return result;
}
