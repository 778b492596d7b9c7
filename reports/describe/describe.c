/* What every kind of report has. */
#include "reports/describe/describe.h"

#include "lib/base/json.h"

#include <stdio.h>
#include <time.h>

enum {
    MAX_NAMED_IDS = 4,
    MAX_FAILURE_ROWS = 12,
};

static void (*const describers[RESULT_KIND_COUNT])(struct document *, const struct assessment *) = {
    [RESULT_CHECK] = describe_check,
    [RESULT_BENCH] = describe_bench,
    [RESULT_PLAN] = describe_plan,
    [RESULT_COMPARE] = describe_compare,
};

static char *subject_of(const struct result *result)
{
    if (result->kind == RESULT_COMPARE) {
        return text_format("%s against %s", result->compare.new_name, result->compare.base_name);
    }
    const char *parts[] = {result->target.url, result->target.api, result->target.model};
    struct buffer subject = {0};
    int urls = cJSON_GetArraySize(json_get(result->settings, "urls"));
    if (urls > 1) {
        buffer_printf(&subject, "%d URLs", urls);
        parts[0] = NULL;
    }
    int models = cJSON_GetArraySize(json_get(result->settings, "models"));
    struct units_text model_count;
    if (models > 1) {
        snprintf(model_count.text, sizeof model_count.text, "%d models", models);
        parts[2] = model_count.text;
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i] != NULL) {
            buffer_printf(&subject, "%s%s", subject.length > 0 ? ", " : "", parts[i]);
        }
    }
    return buffer_take(&subject);
}

static void add_settings(struct document *document, const cJSON *settings)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, settings) {
        if (cJSON_IsObject(member)) {
            add_settings(document, member);
        } else if (cJSON_IsString(member)) {
            document_add_fact(document, member->string, "%s", member->valuestring);
        } else if (!cJSON_IsNull(member) && !(cJSON_IsArray(member) && member->child == NULL)) {
            struct buffer value = {0};
            json_write(&value, member);
            document_add_fact(document, member->string, "%s", value.data);
            buffer_free(&value);
        }
    }
}

static void add_origin(struct document *document, const struct result *result)
{
    struct tm parts = {0};
    char date[64];
    gmtime_r(&(time_t){result->started_s}, &parts);
    strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S UTC", &parts);
    document_add_heading(document, "How it was run");
    if (result->version != NULL) {
        document_add_fact(document, "started", "%s", date);
        document_add_fact(document, "weir", "%s", result->version);
    }
    if (result->target.server != NULL) {
        document_add_fact(document, "server", "%s", result->target.server);
    }
    add_settings(document, result->settings);
}

struct document *describe_result(const struct assessment *assessment, bool as_page)
{
    const struct result *result = assessment->result;
    bool is_lint = text_equal(json_get_text(result->settings, "command"), "lint");
    struct document *document = MEMORY_NEW(struct document, 1);
    *document = (struct document){
        .is_page = as_page,
        .title = text_format("weir %s", is_lint ? "lint" : result_kind_name(result->kind)),
        .subject = subject_of(result),
        .status = assessment->status,
        .duration_ns = result->duration_ns,
        .checks = assessment->checks,
    };
    describers[result->kind](document, assessment);
    if (as_page) {
        add_origin(document, result);
    }
    return document;
}

void describe_notes(struct document *document, const struct assessment *assessment)
{
    struct text_list notes = {0};
    if (result_has_bare_figures(assessment->result)) {
        text_list_add(&notes, "The file " BARE_FIGURES_NOTE ".");
    }
    texts_merge(&notes, &assessment->result->notes);
    for (size_t i = 0; i < assessment->runs.count; i++) {
        texts_merge(&notes, &assessment->runs.items[i].run->notes);
    }
    for (size_t i = 0; i < notes.count; i++) {
        document_add_note(document, TONE_WARN, "%s", notes.items[i]);
    }
    text_list_free(&notes);
}

static int commonest_first(const void *left, const void *right)
{
    int64_t first = ((const struct failure_group *)left)->count;
    int64_t second = ((const struct failure_group *)right)->count;
    return (first < second) - (first > second);
}

void describe_failures(struct document *document, const struct assessment *assessment)
{
    struct bench_run all = {0};
    for (size_t i = 0; i < assessment->runs.count; i++) {
        bench_run_copy_failures(&all, assessment->runs.items[i].run);
    }
    if (all.failures.count == 0) {
        return;
    }
    qsort(all.failures.items, all.failures.count, sizeof *all.failures.items, commonest_first);
    if (document->is_page) {
        document_add_heading(document, "Failures by cause");
    }
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, "Failed", true);
    table_add_column(table, "Outcome", false);
    table_add_column(table, "For example", false);
    size_t shown =
        document->is_page ? all.failures.count : MIN(all.failures.count, MAX_FAILURE_ROWS);
    for (size_t i = 0; i < shown; i++) {
        const struct failure_group *group = &all.failures.items[i];
        table_add_cell(table, TONE_PLAIN, "%s", units_count(group->count).text);
        table_add_cell(table, TONE_BAD, "%s", outcome_name(group->outcome));
        table_add_cell(table, TONE_PLAIN, "%s%s%s", group->url != NULL ? group->url : "",
                       group->url != NULL ? ": " : "", group->example);
    }
    if (shown < all.failures.count) {
        document_add_note(document, TONE_MUTED, "--html and --json list %zu rarer causes as well.",
                          all.failures.count - shown);
    }
    bench_run_free(&all);
}

void describe_append_ids(struct buffer *out, const struct check_result *checks,
                         enum verdict verdict)
{
    size_t total = check_result_count(checks, verdict);
    size_t named = 0;
    for (size_t i = 0; i < checks->checks.count && named < MAX_NAMED_IDS; i++) {
        if (checks->checks.items[i].verdict == verdict && !checks->checks.items[i].known) {
            named++;
            const char *separator = named == 1 ? "" : named == total ? " and " : ", ";
            buffer_printf(out, "%s%s", separator, checks->checks.items[i].id);
        }
    }
    if (named < total) {
        buffer_printf(out, " and %zu more", total - named);
    }
}

void describe_invalid(struct document *document, const struct assessment *assessment)
{
    if (assessment->invalid_reasons.count > 0) {
        const char *reason = assessment->invalid_reasons.items[0];
        text_list_add(&document->verdict, "The result is not valid: %s%s", reason,
                      text_ends_with(reason, ".") ? "" : ".");
    }
}

const char *describe_token_word(const struct bench_figures *figures)
{
    return figures->token_source == TOKENS_FROM_EVENTS ? "events" : "tokens";
}
