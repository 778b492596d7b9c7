#include "reports/file/figures.h"

#include "reports/file/run_data.h"
#include "reports/file/server_data.h"

#include <math.h>

#define MAX_FIGURE 1e12 /* so that sums of them stay exact */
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

/* The load and the harness are the whole run's. */
static void write_parts(cJSON *object, const struct assessment *assessment, size_t load)
{
    for (int by = 0; by < GROUPING_COUNT; by++) {
        const struct load_parts *parts = assessment_parts(assessment, load, by);
        cJSON *section = members_section(object, grouping_name(by));
        for (size_t i = 0; i < parts->count; i++) {
            cJSON *part = cJSON_AddObjectToObject(section, parts->items[i].name);
            figures_write(part, &(struct offered_load){0}, &parts->items[i].figures);
            cJSON_DeleteItemFromObjectCaseSensitive(part, "load");
            cJSON_DeleteItemFromObjectCaseSensitive(part, "client");
        }
    }
}

void figures_write_summary(cJSON *root, const struct assessment *assessment)
{
    static const char *const of_best_load[] = {"load", "throughput", "latency_ms"};
    const struct load_group *best = assessment_best_load(assessment);
    struct bench_figures all = figures_combine(assessment->runs.items, assessment->runs.count);
    figures_write(root, best != NULL ? &best->load : &(struct offered_load){0}, &all);
    if (best != NULL) {
        write_parts(root, assessment, (size_t)(best - assessment->loads.items));
        json_set(root, "server", server_data_write_figures(&best->runs->run->server));
    }
    if (assessment->loads.count > 1) {
        cJSON *figures = cJSON_CreateObject();
        figures_write(figures, &best->load, &best->figures);
        for (size_t i = 0; i < COUNT_OF(of_best_load); i++) {
            json_set(root, of_best_load[i],
                     cJSON_DetachItemFromObjectCaseSensitive(figures, of_best_load[i]));
        }
        cJSON_Delete(figures);
    }
}

static cJSON *write_load(const struct load_group *group)
{
    static const char *const names[] = {
        "requests_per_s", "output_tokens_per_s",
        "goodput_per_s",  "ttft.p50",
        "ttft.p99",       "tpot.p50",
        "tpot.p99",       "e2e.p50",
        "e2e.p99",
    };
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "repeats", (double)group->count);
    figures_write(object, &group->load, &group->figures);
    cJSON *intervals = members_section(object, "intervals");
    for (size_t i = 0; i < COUNT_OF(names) && group->count > 1; i++) {
        struct metric metric = metric_named(names[i]);
        struct sample sample = load_group_sample(group, &metric);
        if (sample.count > 1) {
            cJSON *interval = members_section(intervals, names[i]);
            double margin = sample_margin(&sample);
            cJSON_AddNumberToObject(interval, "mean", sample.mean);
            cJSON_AddNumberToObject(interval, "low", sample.mean - margin);
            cJSON_AddNumberToObject(interval, "high", sample.mean + margin);
        }
    }
    return object;
}

cJSON *figures_write_loads(const struct assessment *assessment)
{
    cJSON *loads = cJSON_CreateArray();
    for (size_t i = 0; i < assessment->loads.count; i++) {
        cJSON *load = write_load(&assessment->loads.items[i]);
        write_parts(load, assessment, i);
        cJSON_AddItemToArray(loads, load);
    }
    return loads;
}

/* `parent` holds the figure, and `within` names it unless it is the figure's section. One that is
 * left out is unknown, or 0 if it is a count. */
static bool read_field(const cJSON *parent, const char *within, struct figure_field field,
                       struct bench_figures *figures, struct error *error)
{
    const cJSON *item = json_get(parent, field.key);
    double value = cJSON_GetNumberValue(item);
    if (item != NULL && !(value >= 0 && value <= MAX_FIGURE)) {
        return error_set(error, "\"%s%s%s%s%s\" is not a number from 0 to %g", field.section,
                         field.section[0] != '\0' ? "." : "", within, within[0] != '\0' ? "." : "",
                         field.key, MAX_FIGURE);
    }
    void *at = (char *)figures + field.offset;
    if (field.unit == UNIT_COUNT) {
        *(int64_t *)at = item != NULL ? llround(value) : 0;
    } else {
        *(double *)at = value;
    }
    return true;
}

static bool read_token_source(const cJSON *tokens, struct bench_figures *figures,
                              struct error *error)
{
    for (int source = 0; source <= TOKENS_FROM_EVENTS; source++) {
        if (text_equal(json_get_text(tokens, "source"), token_source_name(source))) {
            figures->token_source = source;
            return true;
        }
    }
    return json_get(tokens, "source") == NULL || members_refuse(error, "tokens.source");
}

static bool read_distribution(const cJSON *object, const struct figure_field *field,
                              struct bench_figures *figures, struct error *error)
{
    const cJSON *stated = json_get(json_get(object, field->section), field->key);
    struct distribution *distribution = (void *)((char *)figures + field->offset);
    bool has_values = false;
    for (size_t i = 0; i < COUNT_OF(statistics); i++) {
        if (!read_field(stated, field->key, statistic_field(field, i), figures, error)) {
            return false;
        }
        has_values |= json_get(stated, statistics[i].key) != NULL;
    }
    if (has_values && json_get(stated, "count") == NULL) {
        distribution->count = MAX(figures->ok, 1);
    }
    return true;
}

/* The outcomes decide the counts; without them, any two of sent, ok and failed give the third. */
static void derive_counts(const cJSON *requests, struct bench_figures *figures)
{
    int64_t listed = 0;
    int64_t failed = 0;
    for (int i = 0; i < OUTCOME_COUNT; i++) {
        listed += figures->outcomes[i];
        failed += outcome_is_failure(i) ? figures->outcomes[i] : 0;
    }
    if (listed > 0) {
        figures->ok = figures->outcomes[OUTCOME_OK];
        figures->failed = failed;
    } else if (json_get(requests, "ok") == NULL) {
        figures->ok = MAX(figures->sent - figures->failed, 0);
    } else if (json_get(requests, "failed") == NULL) {
        figures->failed = MAX(figures->sent - figures->ok, 0);
    }
    int64_t finished = figures->ok + figures->failed;
    figures->sent = finished + figures->outcomes[OUTCOME_CANCELLED];
    figures->error_rate = finished > 0 ? (double)figures->failed / (double)finished : NAN;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        figures->unmeasured[i] = figures->latency[i].count == 0 ? figures->undecided : 0;
    }
}

bool figures_read(const cJSON *object, struct bench_figures *figures, struct error *error)
{
    const cJSON *requests = json_get(object, "requests");
    bool read = read_token_source(json_get(object, "tokens"), figures, error);
    for (const struct figure_field *field = figure_fields; read && field->key != NULL; field++) {
        const cJSON *parent = field->section[0] != '\0' ? json_get(object, field->section) : object;
        read = read_field(parent, "", *field, figures, error);
    }
    for (int i = 0; read && i < OUTCOME_COUNT; i++) {
        read = read_field(json_get(requests, "outcomes"), "outcomes", outcome_field(i), figures,
                          error);
    }
    for (int i = 0; read && i < DISTRIBUTION_COUNT; i++) {
        read = read_distribution(object, &distribution_fields[i], figures, error);
    }
    derive_counts(requests, figures);
    return read && ((double)figures->sent <= MAX_FIGURE || members_refuse(error, "requests"));
}
