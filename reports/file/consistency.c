#include "reports/file/consistency.h"

#include "reports/file/figures.h"
#include "reports/file/plan_file.h"
#include "reports/file/server_data.h"

#include <math.h>

/* Allows for another machine's arithmetic, and for a tool that rewrites JSON with ten digits. */
#define ROUNDING_WITH_DATA 1e-6
/* A script that writes figures alone may round them to three decimals. */
#define ROUNDING_WITHOUT_DATA 1e-3

struct comparer {
    struct buffer path; /* of the member at hand */
    double rounding;
    const char *source; /* of the derived values: "its data" */
    struct error *error;
};

static bool same_number(double stated, double derived, double rounding)
{
    bool are_counts = stated == round(stated) && derived == round(derived);
    return fabs(stated - derived) <= (are_counts ? 0 : rounding * (1 + fabs(derived)));
}

static bool refuse(struct comparer *comparer, const cJSON *stated, const cJSON *derived)
{
    struct buffer texts[2] = {0};
    json_write(&texts[0], stated);
    json_write(&texts[1], derived);
    error_format(comparer->error, "\"%s\" is %.60s, but %s give %.60s",
                 buffer_text(&comparer->path), texts[0].data, comparer->source, texts[1].data);
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
    return false;
}

/* An outcome that is left out never came; but a file need not list any. */
static bool same_outcomes(const cJSON *stated, const cJSON *derived)
{
    bool same = true;
    for (int i = 0; i < OUTCOME_COUNT && stated->child != NULL; i++) {
        same &= json_get_number(stated, outcome_name(i), 0) ==
                json_get_number(derived, outcome_name(i), 0);
    }
    return same;
}

static bool agrees(struct comparer *comparer, const cJSON *stated, const cJSON *derived);

static bool parts_agree(struct comparer *comparer, const cJSON *stated, const cJSON *derived)
{
    size_t length = comparer->path.length;
    const cJSON *item = stated->child;
    size_t index = 0;
    for (const cJSON *part = derived->child; part != NULL; part = part->next) {
        if (part->string != NULL) {
            buffer_printf(&comparer->path, "%s%s", length > 0 ? "." : "", part->string);
            item = json_get(stated, part->string);
        } else {
            buffer_printf(&comparer->path, "[%zu]", index++);
        }
        if (item != NULL && !agrees(comparer, item, part)) {
            return false;
        }
        item = item != NULL ? item->next : NULL;
        buffer_truncate(&comparer->path, length);
    }
    return true;
}

static bool agrees(struct comparer *comparer, const cJSON *stated, const cJSON *derived)
{
    bool same = false;
    if (text_equal(derived->string, "outcomes")) {
        same = same_outcomes(stated, derived);
    } else if (cJSON_IsObject(stated) && cJSON_IsObject(derived)) {
        return parts_agree(comparer, stated, derived);
    } else if (cJSON_IsArray(stated) && cJSON_IsArray(derived)) {
        int sizes[] = {cJSON_GetArraySize(stated), cJSON_GetArraySize(derived)};
        return sizes[0] == sizes[1]
                   ? parts_agree(comparer, stated, derived)
                   : error_set(comparer->error, "\"%s\" lists %d, but %s give %d",
                               buffer_text(&comparer->path), sizes[0], comparer->source, sizes[1]);
    } else if (cJSON_IsNumber(stated) && cJSON_IsNumber(derived)) {
        same = same_number(stated->valuedouble, derived->valuedouble, comparer->rounding);
    } else {
        same = cJSON_Compare(stated, derived, true);
    }
    return same || refuse(comparer, stated, derived);
}

/* Owns `derived`. */
static bool check_object(struct comparer *comparer, const char *source, const cJSON *stated,
                         cJSON *derived)
{
    comparer->source = source;
    bool same = agrees(comparer, stated, derived);
    cJSON_Delete(derived);
    return same;
}

/* Causes are grouped by their wording, which may change, so only their number is held. */
static bool check_failures(const cJSON *object, int64_t failed, const char *within,
                           struct error *error)
{
    double listed = 0;
    const cJSON *group = NULL;
    cJSON_ArrayForEach (group, json_get(object, "failures")) {
        listed += json_get_number(group, "count", 0);
    }
    return listed <= (double)failed ||
           error_set(error, "\"%s%sfailures\" counts %.0f, but %s requests failed", within,
                     within[0] != '\0' ? "." : "", listed, units_count(failed).text);
}

/* Without data, a run's own figures are all that there is, but its counts must add up. */
static bool check_run(struct comparer *comparer, const cJSON *object,
                      const struct measured_run *measured)
{
    cJSON *derived = cJSON_CreateObject();
    figures_write(derived, &measured->run->load, &measured->figures);
    if (measured->run->bare_figures != NULL) {
        cJSON *counts = cJSON_CreateObject();
        json_set(counts, "requests", cJSON_DetachItemFromObjectCaseSensitive(derived, "requests"));
        cJSON_Delete(derived);
        return check_object(comparer, "its other counts", object, counts);
    }
    json_set(derived, "server", server_data_write_figures(&measured->run->server));
    if (!check_object(comparer, "its data", object, derived)) {
        return false;
    }
    buffer_append_text(&comparer->path, comparer->path.length > 0 ? ".data" : "data");
    return check_failures(json_get(object, "data"), measured->figures.failed,
                          buffer_text(&comparer->path), comparer->error);
}

static bool check_runs(struct comparer *comparer, const char *key, const struct run_objects *runs,
                       const struct assessment *assessment)
{
    const struct result *result = assessment->result;
    for (size_t i = 0; i < assessment->runs.count; i++) {
        const struct measured_run *measured = &assessment->runs.items[i];
        size_t index =
            result->kind == RESULT_PLAN ? i : (size_t)(measured->run - result->bench.runs.items);
        if (key != NULL) {
            buffer_printf(&comparer->path, "%s[%zu]", key, index);
        }
        if (!check_run(comparer, runs->items[index], measured)) {
            return false;
        }
        buffer_truncate(&comparer->path, 0);
    }
    return true;
}

static bool check_bench(struct comparer *comparer, const cJSON *root, const char *key,
                        const struct assessment *assessment)
{
    cJSON *derived = cJSON_CreateObject();
    if (key != NULL) {
        figures_write_summary(derived, assessment);
    }
    bool has_runs = text_equal(key, "runs");
    if (has_runs) {
        json_set(derived, "loads", figures_write_loads(assessment));
    } else {
        /* Its lags are means over runs, which loads with unequal repeats do not give. */
        cJSON_DeleteItemFromObjectCaseSensitive(derived, "client");
    }
    int64_t failed = figures_combine(assessment->runs.items, assessment->runs.count).failed;
    return check_object(comparer, has_runs ? "its runs" : "its loads", root, derived) &&
           check_failures(root, failed, "", comparer->error);
}

/* Without data in its points, a plan's capacity is all that there is. */
static bool check_plan(struct comparer *comparer, const cJSON *root,
                       const struct assessment *assessment)
{
    struct plan_result plan = assessment->result->plan;
    if (plan.points.count == 0 || result_has_bare_figures(assessment->result)) {
        return true;
    }
    for (size_t i = 0; i < plan.points.count; i++) {
        double attainment = assessment->runs.items[i].figures.attainment;
        if (plan.points.items[i].met &&
            attainment < fmin(plan.attainment, plan.points.items[i].needed_attainment)) {
            return error_set(comparer->error,
                             "\"points[%zu].met\" is true, but its data give an attainment of %s",
                             i, metric_text(UNIT_SHARE, attainment).text);
        }
    }
    if ((plan.requests_per_s > 0 || plan.ending == PLAN_BRACKETED) &&
        plan_result_capacity_point(&plan) == NULL) {
        return error_set(comparer->error, "\"%s\" rests on no point that met the SLO",
                         plan.requests_per_s > 0 ? "capacity.requests_per_s" : "ending");
    }
    plan_result_derive(&plan);
    cJSON *derived = cJSON_CreateObject();
    plan_file_write_answer(derived, &plan);
    return check_object(comparer, "its points", root, derived);
}

bool consistency_check(const cJSON *root, const struct run_objects *runs,
                       const struct assessment *assessment, struct error *error)
{
    enum result_kind kind = assessment->result->kind;
    if (kind != RESULT_BENCH && kind != RESULT_PLAN) {
        return true;
    }
    bool is_bare = result_has_bare_figures(assessment->result);
    struct comparer comparer = {.rounding = is_bare ? ROUNDING_WITHOUT_DATA : ROUNDING_WITH_DATA,
                                .error = error};
    const char *key = layout_runs_key(root, kind);
    bool consistent = check_runs(&comparer, key, runs, assessment) &&
                      (kind == RESULT_PLAN ? check_plan(&comparer, root, assessment)
                                           : check_bench(&comparer, root, key, assessment));
    buffer_free(&comparer.path);
    if (consistent) {
        return true;
    }
    struct error cause = *error;
    return error_set(error, "the result contradicts itself: %s%s", cause.message,
                     kind == RESULT_BENCH && key != NULL
                         ? "; to have its top-level figures judged, remove \"runs\" and \"loads\""
                         : "");
}
