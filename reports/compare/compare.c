#include "reports/compare/compare.h"

static bool check_kind(const struct compare_request *request, struct error *error)
{
    enum result_kind base = request->base.set.results.items->result->kind;
    if (base != RESULT_BENCH && base != RESULT_CHECK) {
        return error_set(error,
                         "compare takes results of bench or check, not of %s; weir report shows "
                         "any results side by side",
                         result_kind_name(base));
    }
    return base == RESULT_BENCH || request->metrics.count == 0 ||
           error_set(error, "results of check have no metrics; leave out --metrics");
}

static const char *command_of(const struct result *result)
{
    bool is_lint = text_equal(json_get_text(result->settings, "command"), "lint");
    return is_lint ? "lint" : result_kind_name(result->kind);
}

/* Both sides must have been asked the same. */
static bool check_subjects(const struct named_result *first, const struct result_set *set,
                           struct error *error)
{
    for (size_t i = 0; i < set->results.count; i++) {
        const struct named_result *other = &set->results.items[i];
        const char *apis[] = {first->result->target.api, other->result->target.api};
        if (!text_equal(command_of(first->result), command_of(other->result))) {
            return error_set(error, "%s is a result of %s, but %s is one of %s", first->name,
                             command_of(first->result), other->name, command_of(other->result));
        }
        if (apis[0] != NULL && apis[1] != NULL && !text_equal(apis[0], apis[1])) {
            return error_set(error, "the APIs differ: %s is of %s, but %s is of %s", first->name,
                             apis[0], other->name, apis[1]);
        }
        const cJSON *settings[] = {first->result->settings, other->result->settings};
        bool has_workload = first->result->kind == RESULT_BENCH ||
                            json_get(settings[0], "workload") != NULL ||
                            json_get(settings[1], "workload") != NULL;
        if (has_workload &&
            !settings_share_workload(settings[0], first->name, settings[1], other->name, error)) {
            return false;
        }
    }
    return true;
}

static void note_bare_figures(const struct result_set *set, struct text_list *notes)
{
    for (size_t i = 0; i < set->results.count; i++) {
        const struct named_result *named = &set->results.items[i];
        if (result_has_bare_figures(named->result)) {
            text_list_add(notes, "%s " BARE_FIGURES_NOTE ".", named->name);
        }
    }
}

struct result *compare_results(const struct compare_request *request, struct error *error)
{
    const struct named_result *first = request->base.set.results.items;
    if (!check_kind(request, error) || !check_subjects(first, &request->base.set, error) ||
        !check_subjects(first, &request->new.set, error)) {
        return NULL;
    }
    const struct result *base = request->base.set.results.items->result;
    const struct result *new = request->new.set.results.items->result;
    struct result *result = result_create(RESULT_COMPARE, NULL);
    result->compare.base_name = text_copy(request->base.name);
    result->compare.new_name = text_copy(request->new.name);
    result->compare.tolerance = request->tolerance;
    result->compare.is_paired = request->is_paired;
    result->target = (struct result_target){text_copy(new->target.url), text_copy(new->target.api),
                                            text_copy(new->target.model)};
    if (base->target.model != NULL && new->target.model != NULL &&
        !text_equal(base->target.model, new->target.model)) {
        text_list_add(&result->notes, "The models differ: the base is %s, and the new one is %s.",
                      base->target.model, new->target.model);
    }
    note_bare_figures(&request->base.set, &result->notes);
    note_bare_figures(&request->new.set, &result->notes);
    if (new->kind == RESULT_CHECK) {
        compare_checks(request, result);
    } else if (!compare_benches(request, result, error)) {
        result_destroy(result);
        return NULL;
    }
    return result;
}
