#include "reports/file/figures.h"

#include "reports/file/run_data.h"

#include <math.h>

#define LARGEST_FIGURE 1e12
#define ROUNDING 1e-9 /* another machine's arithmetic is no edit */
#define OF(member) offsetof(struct distribution, member)

static const struct figure_field statistics[] = {
    {NULL, "count", OF(count), UNIT_COUNT},
    {NULL, "mean", OF(mean), UNIT_MS},
    {NULL, "deviation", OF(deviation), UNIT_MS},
    {NULL, "min", OF(min), UNIT_MS},
    {NULL, "p50", OF(p50), UNIT_MS},
    {NULL, "p90", OF(p90), UNIT_MS},
    {NULL, "p95", OF(p95), UNIT_MS},
    {NULL, "p99", OF(p99), UNIT_MS},
    {NULL, "max", OF(max), UNIT_MS},
};

static struct figure_field statistic_field(const struct figure_field *distribution, size_t index)
{
    struct figure_field field = statistics[index];
    field.section = distribution->section;
    field.offset += distribution->offset;
    return field;
}

static void write_field(cJSON *object, struct figure_field field,
                        const struct bench_figures *figures)
{
    cJSON_AddNumberToObject(object, field.key, figure_field_value(&field, figures));
}

void figures_write(cJSON *object, const struct offered_load *load,
                   const struct bench_figures *figures)
{
    members_write(members_section(object, "load"), offered_load_members, load);
    for (const struct figure_field *field = figure_fields; field->key != NULL; field++) {
        write_field(members_section(object, field->section), *field, figures);
    }
    /* These follow from the records alone, and are never read back. */
    json_set(members_section(object, "requests"), "empty", json_create_integer(figures->empty));
    json_set(members_section(object, "requests"), "undecided",
             json_create_integer(figures->undecided));
    cJSON *outcomes = members_section(members_section(object, "requests"), "outcomes");
    for (int i = 0; i < OUTCOME_COUNT; i++) {
        if (figures->outcomes[i] > 0) {
            write_field(outcomes, outcome_field(i), figures);
        }
    }
    cJSON_AddStringToObject(members_section(object, "tokens"), "source",
                            token_source_name(figures->token_source));
    for (int i = 0; i < DISTRIBUTION_COUNT; i++) {
        const struct figure_field *field = &distribution_fields[i];
        cJSON *parent = members_section(object, field->section);
        if (i < LATENCY_COUNT && figures->latency[i].count == 0) {
            cJSON_AddNullToObject(parent, field->key);
            continue;
        }
        for (size_t j = 0; j < COUNT_OF(statistics); j++) {
            write_field(members_section(parent, field->key), statistic_field(field, j), figures);
        }
    }
}

bool figures_section_is_of_best_load(const char *section)
{
    return text_equal(section, "load") || text_equal(section, "throughput") ||
           text_equal(section, "latency_ms");
}

/* An object of the file, and the runs that it speaks of, each with the figures of its measurements.
 * At the top level of a sweep, some sections speak only of the best load. */
struct statement {
    struct result *result;
    const cJSON *object;
    const struct load_group *all;
    const struct load_group *best;
};

static bool same(double left, double right)
{
    return isnan(left) ? isnan(right) : fabs(left - right) <= ROUNDING * (1 + fabs(left));
}

static void set_field(struct bench_figures *figures, const struct figure_field *field, double value)
{
    void *at = (char *)figures + field->offset;
    if (field->unit == UNIT_COUNT) {
        *(int64_t *)at = llround(value);
    } else {
        *(double *)at = value;
    }
}

static double combined_value(const struct load_group *group, const struct figure_field *field)
{
    struct measured_run *runs = MEMORY_NEW(struct measured_run, group->count);
    for (size_t i = 0; i < group->count; i++) {
        runs[i].figures = *group->runs[i].run->stated;
    }
    struct bench_figures combined = figures_combine(runs, group->count);
    free(runs);
    return figure_field_value(field, &combined);
}

static void share_out(const struct load_group *group, const struct figure_field *field,
                      double value)
{
    double old = combined_value(group, field);
    bool is_sum = field->unit == UNIT_COUNT || field->unit == UNIT_SECONDS;
    double owed = 0; /* by rounding counts */
    for (size_t i = 0; i < group->count; i++) {
        struct bench_figures *figures = group->runs[i].run->stated;
        double part = old > 0 ? value * (figure_field_value(field, figures) / old)
                              : value / (is_sum ? (double)group->count : 1);
        set_field(figures, field, part + owed);
        owed = field->unit == UNIT_COUNT ? fmax(owed + part - round(part + owed), -0.49) : 0;
    }
}

/* The first edit is the one that is told, or else the first gap. */
static void note_difference(struct result *result, const char *name, bool is_stated)
{
    if (is_stated ? !result->is_restated : result->caveat == NULL) {
        free(result->caveat);
        result->caveat = text_format(
            is_stated
                ? "was edited: its %s is not what its measurements give, and is used as stated"
                : "lacks %s, which was taken from its measurements",
            name);
    }
    result->is_restated |= is_stated;
}

/* `parent` holds the figure, and `within` names it unless it is the figure's section. */
static bool adopt_field(const struct statement *statement, const cJSON *parent, const char *within,
                        struct figure_field field, struct error *error)
{
    const struct load_group *group =
        figures_section_is_of_best_load(field.section) ? statement->best : statement->all;
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(parent, field.key);
    /* A latency that is null has no samples, and an outcome that is left out never came. */
    bool is_nothing = cJSON_IsNull(item) || cJSON_IsNull(parent) ||
                      (item == NULL && parent != NULL && text_equal(within, "outcomes"));
    double value = is_nothing && field.unit == UNIT_COUNT ? 0 : cJSON_GetNumberValue(item);
    bool is_stated = item != NULL || is_nothing;
    if ((is_nothing || cJSON_IsNumber(item)) &&
        same(value, figure_field_value(&field, &group->figures))) {
        return true;
    }
    char *name = text_format("%s%s%s%s%s", field.section, field.section[0] != '\0' ? "." : "",
                             within, within[0] != '\0' ? "." : "", field.key);
    bool fits = !is_stated || is_nothing || (value >= 0 && value <= LARGEST_FIGURE);
    if (!fits) {
        (void)members_refuse(error, name);
    } else if (is_stated) {
        share_out(group, &field, value);
    }
    note_difference(statement->result, name, is_stated);
    free(name);
    return fits;
}

static bool adopt_token_source(const struct statement *statement, struct error *error)
{
    const struct load_group *group = statement->all;
    const cJSON *item = json_get(json_get(statement->object, "tokens"), "source");
    for (int source = 0; item != NULL && source <= TOKENS_FROM_EVENTS; source++) {
        if (text_equal(cJSON_GetStringValue(item), token_source_name(source))) {
            for (size_t i = 0; i < group->count && source != (int)group->figures.token_source;
                 i++) {
                group->runs[i].run->stated->token_source = source;
            }
            return true;
        }
    }
    return item == NULL || members_refuse(error, "tokens.source");
}

static bool adopt(struct statement statement, struct error *error)
{
    const cJSON *object = statement.object;
    bool adopted = adopt_token_source(&statement, error);
    for (const struct figure_field *field = figure_fields; adopted && field->key != NULL; field++) {
        const cJSON *parent = field->section[0] != '\0' ? json_get(object, field->section) : object;
        adopted = adopt_field(&statement, parent, "", *field, error);
    }
    const cJSON *outcomes = json_get(json_get(object, "requests"), "outcomes");
    for (int i = 0; adopted && i < OUTCOME_COUNT; i++) {
        adopted = adopt_field(&statement, outcomes, "outcomes", outcome_field(i), error);
    }
    for (int i = 0; i < DISTRIBUTION_COUNT; i++) {
        const struct figure_field *field = &distribution_fields[i];
        const cJSON *parent =
            cJSON_GetObjectItemCaseSensitive(json_get(object, field->section), field->key);
        for (size_t j = 0; adopted && j < COUNT_OF(statistics); j++) {
            adopted = adopt_field(&statement, parent, field->key, statistic_field(field, j), error);
        }
    }
    return adopted;
}

/* Lets what follows from an edited figure follow, unless it was edited too. */
static void reconcile(struct bench_figures *stated, const struct bench_figures *measured)
{
    int64_t failed = 0;
    for (int i = 0; i < OUTCOME_COUNT; i++) {
        failed += outcome_is_failure(i) ? stated->outcomes[i] : 0;
    }
    stated->failed = stated->failed == measured->failed ? failed : stated->failed;
    stated->sent = MAX(stated->sent, stated->ok + stated->failed);
    if (same(stated->error_rate, measured->error_rate) && stated->ok + stated->failed > 0) {
        stated->error_rate = (double)stated->failed / (double)(stated->ok + stated->failed);
    }
    for (int i = 0; i < DISTRIBUTION_COUNT; i++) {
        struct distribution *distribution =
            (void *)((char *)stated + distribution_fields[i].offset);
        for (size_t j = 0; j < COUNT_OF(statistics); j++) {
            struct figure_field field = statistic_field(&distribution_fields[i], j);
            double value = figure_field_value(&field, stated);
            distribution->is_restated |= !same(value, figure_field_value(&field, measured));
            if (distribution->count == 0 && field.unit == UNIT_MS && !isnan(value)) {
                distribution->count = MAX(stated->ok, 1);
            }
        }
    }
}

/* The runs at the load that `object` states. With only one load, it need not be stated. */
static const struct load_group *find_load(const struct load_groups *loads, const cJSON *object,
                                          struct error *error)
{
    const cJSON *stated = json_get(object, "load");
    struct offered_load load = {json_get_integer(stated, "concurrency", -1),
                                json_get_number(stated, "rate_per_s", -1)};
    for (size_t i = 0; i < loads->count; i++) {
        if (offered_load_equal(&loads->items[i].load, &load) ||
            (stated == NULL && loads->count == 1)) {
            return &loads->items[i];
        }
    }
    error_format(error, "\"load\" is not that of any of its runs");
    return NULL;
}

static bool adopt_summaries(const cJSON *root, struct measured_runs *runs, struct result *result,
                            struct error *error)
{
    struct load_groups loads = load_groups_form(runs);
    bool adopted = true;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get(root, "loads")) {
        const struct load_group *group = adopted ? find_load(&loads, item, error) : NULL;
        adopted = group != NULL && adopt((struct statement){result, item, group, group}, error);
    }
    struct load_group all = {.runs = runs->items,
                             .count = runs->count,
                             .figures = figures_combine(runs->items, runs->count)};
    const struct load_group *best =
        adopted || error_wrap(error, "loads") ? find_load(&loads, root, error) : NULL;
    adopted = best != NULL && adopt((struct statement){result, root, &all, best}, error);
    free(loads.items);
    return adopted;
}

bool figures_adopt(const cJSON *root, const cJSON *runs, struct result *result, struct error *error)
{
    bool is_plan = result->kind == RESULT_PLAN;
    struct measured_runs measured = {0};
    bool adopted = true;
    bool lacks_data = false;
    for (const cJSON *item = runs->child; adopted && item != NULL; item = item->next) {
        struct bench_run *run = is_plan ? &result->plan.points.items[measured.count].run
                                        : &result->bench.runs.items[measured.count];
        struct measured_run *next = ARRAY_ADD(&measured);
        *next = (struct measured_run){
            run, bench_run_figures(run, is_plan ? &result->plan.slo : &result->bench.gate.slo)};
        run->stated = MEMORY_NEW(struct bench_figures, 1);
        *run->stated = next->figures;
        lacks_data |= run->lacks_data;
        struct load_group group = {run->load, next, 1, next->figures};
        adopted = adopt((struct statement){result, item, &group, &group}, error);
    }
    if (adopted && !is_plan && measured.count > 0) {
        adopted = adopt_summaries(root, &measured, result, error);
    }
    for (size_t i = 0; i < measured.count; i++) {
        reconcile(measured.items[i].run->stated, &measured.items[i].figures);
    }
    if (lacks_data) {
        free(result->caveat);
        result->caveat =
            text_copy("holds figures without their measurements; they are used as stated");
        result->is_restated = true;
    }
    free(measured.items);
    return adopted;
}
