/* Which model each item asks. */
#include "bench/workload/workload_state.h"
#include "lib/base/units.h"

#include <math.h>
#include <string.h>

#define MAX_WEIGHT 1e9

bool model_mix_add(struct model_mix *mix, const char *text, struct error *error)
{
    const char *sign = strrchr(text, '=');
    double weight = 1;
    /* A name may have an equals sign of its own, though hardly with a number after it. */
    bool is_weighted = sign != NULL && strchr("0123456789.-", sign[1]) != NULL;
    char *number = is_weighted ? text_copy_bytes(sign + 1, strcspn(sign + 1, "%")) : NULL;
    bool parsed = !is_weighted || units_parse_number(number, 0, MAX_WEIGHT, &weight, error) ||
                  error_wrap(error, "the weight");
    free(number);
    char *name = text_copy_bytes(text, is_weighted ? (size_t)(sign - text) : strlen(text));
    bool is_known = text_list_has(&mix->names, name);
    parsed = parsed && (name[0] != '\0' || error_set(error, "it is empty")) &&
             (weight > 0 || error_set(error, "the weight of %s must be above 0", name)) &&
             (!is_known || !is_weighted || error_set(error, "%s is given twice", name)) &&
             (mix->names.count < WORKLOAD_MAX_MODELS ||
              error_set(error, "the limit is %d models", WORKLOAD_MAX_MODELS));
    if (parsed && !is_known) {
        text_list_add(&mix->names, "%s", name);
        *ARRAY_ADD(&mix->weights) = weight;
        mix->total_weight += weight;
    }
    free(name);
    return parsed;
}

void model_mix_free(struct model_mix *mix)
{
    text_list_free(&mix->names);
    free(mix->weights.items);
}

const struct text_list *workload_models(const struct workload *workload)
{
    const struct model_mix *mix = &workload->settings.mix;
    return mix->names.count > 1 ? &mix->names : &workload->dataset.models;
}

/* Multiples of an irrational number fill the range evenly, so even a short run has the shares that
 * were asked for; and they keep step with no number of URLs or shards. */
static int32_t draw_model(const struct workload_settings *settings, int64_t item)
{
    const struct model_mix *mix = &settings->mix;
    struct random random = random_stream(settings->seed, "models");
    double place = fmod(random_unit(&random) + (double)item * M_SQRT2, 1) * mix->total_weight;
    size_t model = 0;
    while (model + 1 < mix->weights.count && (place -= mix->weights.items[model]) >= 0) {
        model++;
    }
    return (int32_t)model;
}

int32_t workload_model(const struct workload *workload, int64_t item)
{
    if (workload->settings.mix.names.count > 1) {
        return draw_model(&workload->settings, item);
    }
    if (workload->dataset.models.count == 0) {
        return TARGET_MODEL;
    }
    int32_t own = workload_row(workload, item)->model;
    return own != TARGET_MODEL ? own : workload->default_model;
}

static void ask(struct target *target, const char *model)
{
    char *copy = text_copy(model);
    free(target->model);
    target->model = copy;
    target->max_context = target_model_context(target, copy);
}

bool workload_choose_models(struct workload *workload, struct target *target, bool is_first,
                            struct text_list *notes, struct error *error)
{
    struct dataset *dataset = &workload->dataset;
    const struct text_list *models = workload_models(workload);
    bool are_rows = models == &dataset->models;
    size_t refused = 0;
    size_t asked = 0;
    /* One that is refused and one that is not are enough to tell. */
    for (; asked < models->count && (refused == 0 || refused == asked); asked++) {
        refused += !target_serves(target, models->items[asked], error);
    }
    if (are_rows && is_first && refused > 0 && refused == models->count) {
        text_list_add(notes,
                      "The target serves none of the rows' models, such as %s, so all ask %s.",
                      models->items[0], target->model);
        text_list_free(&dataset->models);
        return true;
    }
    if (refused > 0) {
        return are_rows && error_wrap(error, "a row of %s names a model that cannot be asked",
                                      workload->settings.dataset);
    }
    if (are_rows && is_first && models->count > 0 &&
        dataset->rows_with_model < dataset->rows.count) {
        workload->default_model = dataset_model_place(dataset, target->model);
    }
    if (are_rows && models->count > 0) {
        ask(target, models->items[0]);
    }
    return true;
}
