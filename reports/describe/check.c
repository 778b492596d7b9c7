/* The report of `check` and `lint`. */
#include "reports/describe/describe.h"

enum {
    MAX_NAMES = 12, /* in one sentence; a page and the result file have them all */
};

static const char *const verdict_words[VERDICT_COUNT] = {
    [VERDICT_PASS] = "passed",
    [VERDICT_WARN] = "warned",
    [VERDICT_FAIL] = "failed",
    [VERDICT_SKIP] = "skipped",
    [VERDICT_INCONCLUSIVE] = "inconclusive",
};

static void add_answer(struct document *document, const struct assessment *assessment)
{
    const struct check_result *checks = assessment->checks;
    size_t total = checks->checks.count;
    if (assessment->status == STATUS_FAILED) {
        enum verdict worst =
            check_result_count(checks, VERDICT_FAIL) > 0 ? VERDICT_FAIL : VERDICT_WARN;
        struct buffer ids = {0};
        describe_append_ids(&ids, checks, worst);
        text_list_add(&document->verdict, "%zu of %zu check%s %s: %s.",
                      check_result_count(checks, worst), total, text_plural(total),
                      worst == VERDICT_FAIL ? "failed" : "warned, which --strict counts as failing",
                      buffer_text(&ids));
        buffer_free(&ids);
    } else if (check_result_count(checks, VERDICT_PASS) == total &&
               document->status == STATUS_PASSED) {
        text_list_add(&document->verdict, "Every check passed (%zu of %zu).", total, total);
    } else if (assessment->status == STATUS_PASSED) {
        text_list_add(&document->verdict, "No check failed%s.",
                      check_result_count_known(checks) > 0 ? " but in the ways that are known"
                                                           : "");
    } else if (assessment->invalid_reasons.count == 0) {
        text_list_add(&document->verdict, "No check was conclusive.");
    }
    describe_invalid(document, assessment);
}

static void add_counts(struct document *document, const struct check_result *checks)
{
    struct buffer counts = {0};
    size_t kinds = 0;
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        size_t count = check_result_count(checks, verdict);
        if (count > 0) {
            buffer_printf(&counts, "%s%zu %s", kinds++ > 0 ? ", " : "", count,
                          verdict_words[verdict]);
        }
        document_add_tile(document, verdict_words[verdict], units_count((int64_t)count).text, "",
                          count > 0 ? tone_of_verdict(verdict) : TONE_MUTED);
    }
    size_t known = check_result_count_known(checks);
    if (known > 0) {
        buffer_printf(&counts, "%s%zu known", kinds++ > 0 ? ", " : "", known);
        document_add_tile(document, "known", units_count((int64_t)known).text, "", TONE_WARN);
    }
    if (kinds > 1) {
        text_list_add(&document->verdict, "In all, %s.", counts.data);
    }
    buffer_free(&counts);
}

/* The caller frees it. */
static char *list_names(const struct document *document, const struct text_list *names)
{
    size_t shown = document->is_page ? names->count : MIN(names->count, MAX_NAMES);
    struct buffer list = {0};
    text_list_join(&list, &(struct text_list){names->items, shown}, ", ");
    if (shown < names->count) {
        buffer_printf(&list, " and %zu more", names->count - shown);
    }
    return buffer_take(&list);
}

static void add_known(struct document *document, const struct check_result *checks)
{
    char *gone = list_names(document, &checks->known_gone);
    char *unchecked = list_names(document, &checks->known_unchecked);
    if (checks->known_gone.count > 0) {
        text_list_add(
            &document->verdict,
            "Known, but gone in this run: %s. Take what is fixed out of the --known file.", gone);
    }
    if (checks->known_unchecked.count > 0) {
        document_add_note(document, TONE_WARN,
                          "Known, but no check of that name had a verdict in this run: %s.",
                          unchecked);
    }
    free(gone);
    free(unchecked);
}

static void add_coverage_fact(struct document *document, const char *label,
                              const struct text_list *names)
{
    if (names->count > 0) {
        char *list = list_names(document, names);
        document_add_fact(document, label, "%s", list);
        free(list);
    }
}

static void add_coverage(struct document *document, const struct check_result *checks)
{
    if (checks->scenarios > 0) {
        document_add_fact(document, "explored", "%s scenario%s",
                          units_count(checks->scenarios).text,
                          text_plural((size_t)checks->scenarios));
    }
    for (size_t i = 0; i < checks->coverage.count; i++) {
        const struct coverage *coverage = &checks->coverage.items[i];
        document_add_fact(document, coverage->name, "%s of %s tried",
                          units_count(coverage->tried).text, units_count(coverage->total).text);
        add_coverage_fact(document, "refused", &coverage->refused);
        add_coverage_fact(document, "not tried", &coverage->untried);
    }
}

void describe_check(struct document *document, const struct assessment *assessment)
{
    const struct check_result *checks = assessment->checks;
    document->groups_checks = true;
    add_answer(document, assessment);
    add_counts(document, checks);
    if (checks->requests > 0) {
        text_list_add(
            &document->verdict, "It took %s, %s request%s, %s input tokens and %s output tokens.",
            units_duration(document->duration_ns).text, units_count(checks->requests).text,
            text_plural((size_t)checks->requests), units_count(checks->input_tokens).text,
            units_count(checks->output_tokens).text);
    }
    describe_notes(document, assessment);
    add_known(document, checks);
    add_coverage(document, checks);
    document_add(document, BLOCK_CHECKS);
}
