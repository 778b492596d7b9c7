#include "reports/result/result.h"

#include "lib/base/clock.h"

const char *result_kind_name(enum result_kind kind)
{
    static const char *const names[RESULT_KIND_COUNT] = {
        [RESULT_CHECK] = "check",
        [RESULT_BENCH] = "bench",
        [RESULT_PLAN] = "plan",
        [RESULT_COMPARE] = "compare",
    };
    return names[kind];
}

struct result *result_create(enum result_kind kind, const struct target *target)
{
    struct result *result = MEMORY_NEW(struct result, 1);
    result->kind = kind;
    result->version = text_copy(WEIR_VERSION);
    result->started_s = clock_wall_ns() / NS_PER_S;
    result->settings = cJSON_CreateObject();
    result->bench.shard_count = 1;
    if (target != NULL) {
        result->target = (struct result_target){
            .url = text_copy(target->url),
            .api = text_copy(target->dialect != NULL ? target->dialect->name : "chat"),
            .model = text_copy(target->model),
            .server = text_copy(target->server),
        };
    }
    return result;
}

bool result_has_bare_figures(const struct result *result)
{
    bool has = false;
    for (size_t i = 0; i < result->bench.runs.count; i++) {
        has |= result->bench.runs.items[i].bare_figures != NULL;
    }
    for (size_t i = 0; i < result->plan.points.count; i++) {
        has |= result->plan.points.items[i].run.bare_figures != NULL;
    }
    return has;
}

static void free_bench(struct bench_result *bench)
{
    for (size_t i = 0; i < bench->runs.count; i++) {
        bench_run_free(&bench->runs.items[i]);
    }
    free(bench->runs.items);
    text_list_free(&bench->gate.requirements);
    free(bench->run_id);
}

static void free_compare(struct compare_result *compare)
{
    for (size_t i = 0; i < compare->comparisons.count; i++) {
        free(compare->comparisons.items[i].name);
        free(compare->comparisons.items[i].metric);
    }
    free(compare->comparisons.items);
    free(compare->base_name);
    free(compare->new_name);
}

void result_destroy(struct result *result)
{
    if (result == NULL) {
        return;
    }
    check_result_free(&result->check);
    free_bench(&result->bench);
    plan_result_free(&result->plan);
    free_compare(&result->compare);
    text_list_free(&result->invalid_reasons);
    text_list_free(&result->notes);
    cJSON_Delete(result->settings);
    free(result->target.url);
    free(result->target.api);
    free(result->target.model);
    free(result->target.server);
    free(result->version);
    free(result);
}
