/* Compares results of `bench`: pairs their runs by load, and picks the metrics. */
#include "lib/base/json.h"
#include "reports/compare/abilities.h"
#include "reports/compare/compare.h"
#include "reports/compare/metrics.h"

#include <string.h>

/* The runs of every file of one side. */
struct pool {
    const char *name;
    struct measured_runs runs;
    struct load_groups loads;
};

static struct pool pool_of(const struct compare_side *side, struct text_list *invalid_reasons)
{
    struct pool pool = {side->name};
    for (size_t i = 0; i < side->set.results.count; i++) {
        const struct named_result *named = &side->set.results.items[i];
        struct assessment *assessment = assessment_create(named->result);
        for (size_t run = 0; run < assessment->runs.count; run++) {
            *ARRAY_ADD(&pool.runs) = assessment->runs.items[run];
        }
        if (assessment->invalid_reasons.count > 0) {
            text_list_add(invalid_reasons, "%s: %s", named->name,
                          assessment->invalid_reasons.items[0]);
        }
        assessment_destroy(assessment);
    }
    pool.loads = load_groups_form(&pool.runs);
    return pool;
}

static const struct load_group *find_load(const struct pool *pool, const struct offered_load *load)
{
    for (size_t i = 0; i < pool->loads.count; i++) {
        if (offered_load_equal(&pool->loads.items[i].load, load)) {
            return &pool->loads.items[i];
        }
    }
    return NULL;
}

static bool has_loads_of(const struct pool *pool, const struct pool *other, struct error *error)
{
    for (size_t i = 0; i < other->loads.count; i++) {
        const struct offered_load *load = &other->loads.items[i].load;
        if (find_load(pool, load) == NULL) {
            return error_set(error, "the workloads differ: %s has a run at %s, and %s has none",
                             other->name, offered_load_text(load).text, pool->name);
        }
    }
    return true;
}

/* A file need not state its load apart from its settings, which were found equal. */
static void assume_load(struct pool *pool, const struct pool *other)
{
    if (pool->loads.count == 1 && other->loads.count == 1 &&
        pool->runs.items->run->bare_figures != NULL &&
        offered_load_equal(&pool->loads.items->load, &(struct offered_load){0})) {
        pool->loads.items->load = other->loads.items->load;
    }
}

static bool check_side(const struct named_result *first, const struct compare_side *side,
                       bool needs_slo, struct error *error)
{
    for (size_t i = 0; i < side->set.results.count; i++) {
        const struct named_result *other = &side->set.results.items[i];
        if (needs_slo && memcmp(&first->result->bench.gate.slo, &other->result->bench.gate.slo,
                                sizeof(struct slo)) != 0) {
            return error_set(error,
                             "%s and %s have different SLOs, so their goodput does not compare",
                             first->name, other->name);
        }
    }
    return true;
}

static bool check_request(const struct compare_request *request, struct error *error)
{
    bool needs_slo = false;
    for (size_t i = 0; i < request->metrics.count; i++) {
        struct metric metric;
        if (!metric_parse(request->metrics.items[i], &metric, error)) {
            return error_wrap(error, "--metrics");
        }
        needs_slo |= (metric.field.traits & METRIC_UNDER_SLO) != 0;
    }
    const struct named_result *first = request->base.set.results.items;
    return check_side(first, &request->base, needs_slo, error) &&
           check_side(first, &request->new, needs_slo, error);
}

/* The error rate comes last. */
static struct text_list pick_metrics(const struct compare_request *request, const struct pool *base)
{
    struct text_list names = {0};
    for (size_t i = 0; i < request->metrics.count; i++) {
        const char *name = request->metrics.items[i];
        if (!text_ends_with(name, "error_rate") && !text_list_has(&names, name)) {
            text_list_add(&names, "%s", name);
        }
    }
    if (request->metrics.count == 0) {
        struct bench_figures all = figures_combine(base->runs.items, base->runs.count);
        text_list_add(&names,
                      all.output_tokens_per_s > 0 ? COMPARE_DEFAULT_RATE : "requests_per_s");
        text_list_add(&names, COMPARE_DEFAULT_DELAY);
        if (all.latency[LATENCY_TPOT].count > 0) {
            text_list_add(&names, COMPARE_DEFAULT_PACE);
        }
    }
    text_list_add(&names, "error_rate");
    return names;
}

/* Where no request failed, the error rate cannot raise a false alarm, and needs no correction. */
static size_t family_size(const struct pool *base, const struct pool *new, size_t metric_count)
{
    size_t size = 0;
    for (size_t i = 0; i < base->loads.count; i++) {
        const struct load_group *group = &base->loads.items[i];
        const struct load_group *other = find_load(new, &group->load);
        size += metric_count - 1;
        size += group->figures.failed > 0 || (other != NULL && other->figures.failed > 0);
    }
    return MAX(size, 1);
}

static void compare_load(struct result *result, struct metric_pair pair,
                         const struct text_list *metrics, bool name_load)
{
    struct units_text load = offered_load_text(&pair.base->load);
    char *place = name_load ? text_format(" at %s", load.text) : text_copy("");
    for (size_t i = 0; i < metrics->count; i++) {
        struct comparison *row = ARRAY_ADD(&result->compare.comparisons);
        *row = (struct comparison){
            .name = text_format("%s%s", metrics->items[i], place),
            .metric = text_copy(metrics->items[i]),
        };
        struct buffer summary = {0};
        pair.metric = metric_named(row->metric);
        metric_compare(&pair, row, &summary);
        check_result_add(&result->check, row->name, row->verdict, "%s", buffer_text(&summary));
        buffer_free(&summary);
    }
    abilities_compare(pair.base, pair.new, place, &result->check);
    free(place);
    if (pair.base->figures.ok == 0) {
        text_list_add(&result->invalid_reasons, "no base request succeeded at %s", load.text);
    }
}

static void compare_pools(const struct compare_request *request, const struct pool *base,
                          const struct pool *new, struct result *result)
{
    struct text_list metrics = pick_metrics(request, base);
    struct metric_pair pair = {.tolerance = request->tolerance,
                               .floor_ns = request->floor_ns,
                               .is_paired = request->is_paired,
                               .family_size = family_size(base, new, metrics.count)};
    for (size_t i = 0; i < base->loads.count; i++) {
        pair.base = &base->loads.items[i];
        pair.new = find_load(new, &pair.base->load);
        if (pair.new != NULL) {
            compare_load(result, pair, &metrics, base->loads.count > 1);
        }
    }
    text_list_free(&metrics);
}

bool compare_benches(const struct compare_request *request, struct result *result,
                     struct error *error)
{
    if (!check_request(request, error)) {
        return false;
    }
    const cJSON *workload = json_get(request->base.set.results.items->result->settings, "workload");
    if (workload != NULL) {
        json_set(result->settings, "workload", cJSON_Duplicate(workload, true));
    }
    struct pool base = pool_of(&request->base, &result->invalid_reasons);
    bool base_valid = result->invalid_reasons.count == 0;
    struct pool new = pool_of(&request->new, &result->invalid_reasons);
    assume_load(&base, &new);
    assume_load(&new, &base);
    /* An interrupted sweep lacks loads without being another workload. */
    bool comparable = result->invalid_reasons.count > 0 ||
                      (has_loads_of(&base, &new, error) && has_loads_of(&new, &base, error));
    if (comparable && base_valid && base.runs.count > 0) {
        compare_pools(request, &base, &new, result);
    }
    free(base.runs.items);
    free(base.loads.items);
    free(new.runs.items);
    free(new.loads.items);
    return comparable;
}
