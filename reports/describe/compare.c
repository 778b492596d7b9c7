/* The report of `compare`. */
#include "reports/describe/describe.h"

#include <math.h>

#define ROUNDING 1e-9

static void add_largest_regression(struct document *document, const struct assessment *assessment)
{
    const struct compare_result *compare = &assessment->result->compare;
    const struct comparison *largest = NULL;
    for (size_t i = 0; i < compare->comparisons.count; i++) {
        const struct comparison *row = &compare->comparisons.items[i];
        if (row->verdict == VERDICT_FAIL &&
            (largest == NULL || fabs(row->change) > fabs(largest->change))) {
            largest = row;
        }
    }
    const struct check_entry *check =
        largest != NULL ? check_result_find(assessment->checks, largest->name) : NULL;
    if (check != NULL) {
        text_list_add(&document->verdict, "%s went %s.", check->id, check->summary);
    }
}

static bool has_floor(const struct compare_result *compare)
{
    bool has = false;
    for (size_t i = 0; i < compare->comparisons.count; i++) {
        const struct comparison *row = &compare->comparisons.items[i];
        has |= !row->is_difference && row->allowed_change > compare->tolerance + ROUNDING;
    }
    return has;
}

static void add_verdict(struct document *document, const struct assessment *assessment)
{
    const struct compare_result *compare = &assessment->result->compare;
    bool of_metrics = compare->comparisons.count > 0;
    struct units_text tolerance = metric_text(UNIT_SHARE, compare->tolerance);
    struct buffer ids = {0};
    if (assessment->status == STATUS_FAILED) {
        describe_append_ids(&ids, assessment->checks, VERDICT_FAIL);
        text_list_add(&document->verdict, "There is a regression in %s.", buffer_text(&ids));
        add_largest_regression(document, assessment);
    } else if (assessment->status == STATUS_PASSED && of_metrics) {
        text_list_add(&document->verdict, "Nothing is worse by more than the tolerance of %s%s.",
                      tolerance.text,
                      has_floor(compare) ? ", or than the floor of a short latency" : "");
    } else if (assessment->status == STATUS_PASSED) {
        size_t skipped = check_result_count(assessment->checks, VERDICT_SKIP);
        text_list_add(&document->verdict, "No check newly fails, and no ability was lost%s.",
                      skipped > 0 ? ", among those that were compared" : "");
        if (skipped > 0) {
            text_list_add(&document->verdict,
                          "%zu of %zu were not run or had no verdict this time.", skipped,
                          assessment->checks->checks.count);
        }
    } else if (assessment->invalid_reasons.count == 0) {
        describe_append_ids(&ids, assessment->checks, VERDICT_INCONCLUSIVE);
        text_list_add(&document->verdict, "A regression%s%s can be neither shown nor ruled out.",
                      ids.length > 0 ? " in " : "", buffer_text(&ids));
    }
    describe_invalid(document, assessment);
    const struct comparison *first = compare->comparisons.items;
    if (of_metrics && compare->is_paired) {
        text_list_add(&document->verdict, "This rests on %s round%s in which the two took turns.",
                      units_count(first->base_runs).text, text_plural((size_t)first->base_runs));
    } else if (of_metrics && first->base_runs == 1 && first->new_runs == 1) {
        text_list_add(&document->verdict,
                      "With one run a side this is a plain threshold, which cannot tell a change "
                      "from noise; use bench --repeat 5 for a statistical test.");
    } else if (of_metrics && first->base_runs > 0 && first->new_runs > 0) {
        text_list_add(&document->verdict, "This rests on %s base and %s new runs%s.",
                      units_count(first->base_runs).text, units_count(first->new_runs).text,
                      assessment->status == STATUS_NO_VERDICT ? ""
                                                              : ", and allows for their noise");
    }
    buffer_free(&ids);
}

static void add_table(struct document *document, const struct compare_result *compare)
{
    static const char *const columns[] = {"base", "new", "change", "interval", "allowed"};
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, "Metric", false);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        table_add_column(table, columns[i], true);
    }
    table_add_column(table, "Result", false);
    for (size_t i = 0; i < compare->comparisons.count; i++) {
        const struct comparison *row = &compare->comparisons.items[i];
        struct metric metric;
        enum metric_unit unit = metric_parse(row->metric, &metric, &(struct error){0})
                                    ? metric.field.unit
                                    : UNIT_NUMBER;
        table_add_cell(table, TONE_PLAIN, "%s", row->name);
        table_add_cell(table, TONE_PLAIN, "%s", metric_text(unit, row->base_value).text);
        table_add_cell(table, TONE_PLAIN, "%s", metric_text(unit, row->new_value).text);
        table_add_cell(table,
                       row->verdict == VERDICT_PASS ? TONE_PLAIN : tone_of_verdict(row->verdict),
                       "%s", comparison_change_text(row, row->change).text);
        if (isnan(row->change_low)) {
            table_add_cell(table, TONE_MUTED, "-");
        } else {
            table_add_cell(table, TONE_PLAIN, "%s to %s",
                           comparison_change_text(row, row->change_low).text,
                           comparison_change_text(row, row->change_high).text);
        }
        table_add_cell(table, TONE_MUTED, "%s",
                       comparison_change_text(row, row->allowed_change).text);
        table_add_cell(table, tone_of_verdict(row->verdict), "%s",
                       row->verdict == VERDICT_FAIL ? "regression" : verdict_name(row->verdict));
    }
}

static void add_chart(struct document *document, const struct compare_result *compare)
{
    static const struct {
        const char *name;
        enum verdict verdict;
        enum ink ink;
    } kinds[] = {{"within the tolerance", VERDICT_PASS, INK_GOOD},
                 {"inconclusive", VERDICT_INCONCLUSIVE, INK_WARN},
                 {"a regression", VERDICT_FAIL, INK_BAD}};
    struct chart *chart = document_add_chart(document, "How much worse the new runs are");
    chart->is_wide = true;
    chart->caption = text_copy("A dot is the measured change, and a bar its interval. Left of 0 "
                               "is better.");
    chart->x = (struct chart_axis){"worse by", AXIS_PERCENT};
    chart->y = (struct chart_axis){.unit = AXIS_ROWS};
    chart_add_rule(chart, true, 0, INK_MUTED, "no change");
    chart_add_rule(chart, true, compare->tolerance * 100, INK_BAD, "tolerance");
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        struct chart_series *bars = chart_add_series(chart, NULL, MARK_SPANS, kinds[kind].ink);
        struct chart_series *dots =
            chart_add_series(chart, kinds[kind].name, MARK_DOTS, kinds[kind].ink);
        for (size_t i = 0; i < compare->comparisons.count; i++) {
            const struct comparison *row = &compare->comparisons.items[i];
            if (row->verdict == kinds[kind].verdict && !row->is_difference &&
                isfinite(row->change)) {
                double scale = signbit(row->allowed_change) ? -100 : 100;
                double low = row->change_low * scale;
                double high = row->change_high * scale;
                chart_add_range(bars, fmin(low, high), fmax(low, high),
                                (double)chart->y.names.count);
                chart_add_point(dots, row->change * scale, (double)chart->y.names.count);
                text_list_add(&chart->y.names, "%s", row->name);
            }
        }
    }
}

void describe_compare(struct document *document, const struct assessment *assessment)
{
    const struct compare_result *compare = &assessment->result->compare;
    add_verdict(document, assessment);
    if (compare->comparisons.count == 0) {
        document->groups_checks = true;
        describe_notes(document, assessment);
        document_add(document, BLOCK_CHECKS);
        return;
    }
    add_table(document, compare);
    describe_notes(document, assessment);
    for (size_t i = 0; i < assessment->checks->checks.count; i++) {
        const struct check_entry *check = &assessment->checks->checks.items[i];
        if (check->verdict == VERDICT_INCONCLUSIVE) {
            document_add_note(document, TONE_WARN, "%s is inconclusive: %s.", check->id,
                              check->summary);
        } else if (check->evidence.expected != NULL) { /* of an ability, which has no row */
            document_add_note(document, TONE_WARN, "The target lost %s: %s.", check->id,
                              check->summary);
        }
    }
    add_chart(document, compare);
}
