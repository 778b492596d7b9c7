/* Collecting and merging the measurements of a run. */
#include "lib/measure/bench_result.h"

#include "lib/base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define FIRST_BIN_NS NS_PER_MS

enum {
    MAX_BINS = 2048,
    MAX_FAILURE_GROUPS = 32, /* beyond it, a failure joins any with its outcome and URL */
};

bool offered_load_equal(const struct offered_load *left, const struct offered_load *right)
{
    return left->concurrency == right->concurrency &&
           fabs(left->rate_per_s - right->rate_per_s) <= left->rate_per_s * 1e-9;
}

struct units_text offered_load_text(const struct offered_load *load)
{
    struct units_text out = {"as scheduled"};
    if (load->rate_per_s > 0 && load->concurrency > 0) {
        snprintf(out.text, sizeof out.text, "%.4g req/s, cap %" PRId64, load->rate_per_s,
                 load->concurrency);
    } else if (load->rate_per_s > 0) {
        snprintf(out.text, sizeof out.text, load->rate_per_s < 1e4 ? "%.4g req/s" : "%.0f req/s",
                 load->rate_per_s);
    } else if (load->concurrency > 0) {
        snprintf(out.text, sizeof out.text, "%" PRId64 " stream%s", load->concurrency,
                 text_plural((size_t)load->concurrency));
    }
    return out;
}

static void double_bins(struct token_series *series)
{
    double *bins = series->tokens.items;
    for (size_t i = 0; i < series->tokens.count; i++) {
        bins[i / 2] = i % 2 == 0 ? bins[i] : bins[i / 2] + bins[i];
    }
    series->tokens.count = howmany(series->tokens.count, 2);
    series->bin_ns *= 2;
}

static void reach(struct token_series *series, int64_t time_ns)
{
    series->bin_ns = MAX(series->bin_ns, FIRST_BIN_NS);
    while (time_ns >= series->bin_ns * MAX_BINS) {
        double_bins(series);
    }
    while ((int64_t)series->tokens.count * series->bin_ns <= time_ns) {
        *ARRAY_ADD(&series->tokens) = 0;
    }
}

static double overlap_ns(const struct token_series *series, int64_t bin, int64_t from_ns,
                         int64_t to_ns)
{
    return (double)(MIN(to_ns, (bin + 1) * series->bin_ns) - MAX(from_ns, bin * series->bin_ns));
}

void token_series_add(struct token_series *series, int64_t from_ns, int64_t to_ns, double tokens)
{
    to_ns = MAX(to_ns, from_ns + 1);
    if (to_ns <= 0) {
        return;
    }
    reach(series, to_ns - 1);
    double per_ns = tokens / (double)(to_ns - from_ns);
    for (int64_t bin = MAX(from_ns, 0) / series->bin_ns; bin * series->bin_ns < to_ns; bin++) {
        series->tokens.items[bin] += per_ns * overlap_ns(series, bin, from_ns, to_ns);
    }
}

double token_series_between(const struct token_series *series, int64_t from_ns, int64_t to_ns)
{
    double tokens = 0;
    for (int64_t bin = 0; bin < (int64_t)series->tokens.count; bin++) {
        double inside_ns = fmax(overlap_ns(series, bin, from_ns, to_ns), 0);
        tokens += series->tokens.items[bin] * inside_ns / (double)series->bin_ns;
    }
    return tokens;
}

void token_series_merge(struct token_series *series, const struct token_series *part,
                        int64_t shift_ns)
{
    for (size_t i = 0; i < part->tokens.count; i++) {
        int64_t from_ns = (int64_t)i * part->bin_ns + shift_ns;
        token_series_add(series, from_ns, from_ns + part->bin_ns, part->tokens.items[i]);
    }
}

/* Skips a word with a digit in it, such as a time, a port or an id. */
static const char *skip_number(const char *text)
{
    bool has_digit = false;
    const char *end = text;
    for (; isalnum((unsigned char)*end) || *end == '.' || *end == ','; end++) {
        has_digit |= isdigit((unsigned char)*end) != 0;
    }
    return has_digit ? end : text;
}

static bool same_cause(const char *left, const char *right)
{
    /* A status is a cause, unlike other numbers. */
    if (text_starts_with(left, "HTTP ") && strncmp(left, right, strlen("HTTP 500")) != 0) {
        return false;
    }
    for (bool in_word = false;; in_word = isalpha((unsigned char)*left++), right++) {
        if (!in_word) {
            left = skip_number(left);
            right = skip_number(right);
        }
        if (*left != *right || *left == '\0') {
            return *left == *right;
        }
    }
}

static void add_failures(struct bench_run *run, enum outcome outcome, const char *cause,
                         const char *url, int64_t count)
{
    struct failure_group *fallback = NULL;
    for (size_t i = 0; i < run->failures.count; i++) {
        struct failure_group *group = &run->failures.items[i];
        if (!text_equal(group->url, url)) {
            continue;
        }
        if (group->outcome == outcome && same_cause(group->example, cause)) {
            group->count += count;
            return;
        }
        fallback = group->outcome == outcome ? group : fallback;
    }
    if (fallback != NULL && run->failures.count >= MAX_FAILURE_GROUPS) {
        fallback->count += count;
    } else {
        *ARRAY_ADD(&run->failures) =
            (struct failure_group){outcome, count, text_copy(cause), text_copy(url)};
    }
}

void bench_run_add_failure(struct bench_run *run, enum outcome outcome, const char *cause,
                           const char *url)
{
    add_failures(run, outcome, cause != NULL ? cause : "", url, 1);
}

void bench_run_copy_failures(struct bench_run *run, const struct bench_run *other)
{
    for (size_t i = 0; i < other->failures.count; i++) {
        const struct failure_group *group = &other->failures.items[i];
        add_failures(run, group->outcome, group->example, group->url, group->count);
    }
}

void texts_merge(struct text_list *list, const struct text_list *part)
{
    for (size_t i = 0; i < part->count; i++) {
        if (!text_list_has(list, part->items[i])) {
            text_list_add(list, "%s", part->items[i]);
        }
    }
}

const char *grouping_name(enum grouping grouping)
{
    return grouping == BY_MODEL ? "by_model" : "by_url";
}

int16_t bench_run_name(struct bench_run *run, enum grouping grouping, const char *name)
{
    struct text_list *names = &run->names[grouping];
    size_t place = 0;
    while (place < names->count && !text_equal(names->items[place], name)) {
        place++;
    }
    if (place == names->count) {
        text_list_add(names, "%s", name);
    }
    return (int16_t)MIN(place, INT16_MAX);
}

struct histogram *bench_run_itl_by(struct bench_run *run, enum grouping grouping, size_t place)
{
    while (run->itl_by[grouping].count <= place) {
        *ARRAY_ADD(&run->itl_by[grouping]) = (struct histogram){0};
    }
    return &run->itl_by[grouping].items[place];
}

static int by_start(const void *left, const void *right)
{
    const struct request_record *first = left;
    const struct request_record *second = right;
    return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

void bench_run_sort_records(struct bench_run *run)
{
    LARGE_SORT(&run->records, by_start);
}

static void merge_gaps(struct bench_run *run, const struct bench_run *part, enum grouping by,
                       const int16_t *places)
{
    /* The one name of a shard may be among several in the whole. */
    bool has_one = part->names[by].count == 1;
    for (size_t i = 0; i < (has_one ? 1 : part->itl_by[by].count); i++) {
        histogram_merge(
            bench_run_itl_by(run, by, part->names[by].count > 0 ? (size_t)places[i] : i),
            has_one ? &part->itl : &part->itl_by[by].items[i]);
    }
}

/* A shard has names of its own. A worker has none, and uses the run's. */
static void merge_named(struct bench_run *run, const struct bench_run *part)
{
    int16_t *places[GROUPING_COUNT];
    for (int by = 0; by < GROUPING_COUNT; by++) {
        places[by] = MEMORY_NEW(int16_t, part->names[by].count + 1);
        for (size_t i = 0; i < part->names[by].count; i++) {
            places[by][i] = bench_run_name(run, by, part->names[by].items[i]);
        }
        merge_gaps(run, part, by, places[by]);
    }
    for (size_t i = 0; i < part->records.count; i++) {
        struct request_record record = *LARGE_AT(&part->records, i);
        if (part->names[BY_MODEL].count > 0) {
            record.model = places[BY_MODEL][record.model];
        }
        if (part->names[BY_URL].count > 0) {
            record.url = places[BY_URL][record.url];
        }
        *LARGE_ADD(&run->records) = record;
    }
    free(places[BY_MODEL]);
    free(places[BY_URL]);
}

static void merge_window(struct bench_run *run, const struct bench_run *part)
{
    if (run->duration_ns == 0 && run->steady_to_ns == 0) {
        run->steady_from_ns = part->steady_from_ns;
        run->steady_to_ns = part->steady_to_ns;
    } else if (part->duration_ns > 0 || part->steady_to_ns > 0) {
        run->steady_from_ns = MAX(run->steady_from_ns, part->steady_from_ns);
        run->steady_to_ns = MIN(run->steady_to_ns, part->steady_to_ns);
    }
    run->duration_ns = MAX(run->duration_ns, part->duration_ns);
}

void bench_run_merge(struct bench_run *run, struct bench_run *part)
{
    merge_window(run, part);
    merge_named(run, part);
    token_series_merge(&run->arrivals, &part->arrivals, 0);
    histogram_merge(&run->itl, &part->itl);
    histogram_merge(&run->send_lag, &part->send_lag);
    histogram_merge(&run->read_lag, &part->read_lag);
    run->cpu_ns += part->cpu_ns;
    bench_run_copy_failures(run, part);
    /* Every part watched the same target, so one part's samples will do. */
    if (run->server.at_ns.count == 0 && part->server.at_ns.count > 0) {
        server_metrics_free(&run->server);
        run->server = part->server;
        part->server = (struct server_metrics){0};
    }
    texts_merge(&run->invalid_reasons, &part->invalid_reasons);
    texts_merge(&run->notes, &part->notes);
    bench_run_free(part);
}

void bench_run_free(struct bench_run *run)
{
    for (size_t i = 0; i < run->failures.count; i++) {
        free(run->failures.items[i].example);
        free(run->failures.items[i].url);
    }
    free(run->failures.items);
    LARGE_FREE(&run->records);
    for (int by = 0; by < GROUPING_COUNT; by++) {
        text_list_free(&run->names[by]);
        for (size_t i = 0; i < run->itl_by[by].count; i++) {
            histogram_free(&run->itl_by[by].items[i]);
        }
        free(run->itl_by[by].items);
    }
    free(run->arrivals.tokens.items);
    server_metrics_free(&run->server);
    free(run->bare_figures);
    histogram_free(&run->itl);
    histogram_free(&run->send_lag);
    histogram_free(&run->read_lag);
    text_list_free(&run->invalid_reasons);
    text_list_free(&run->notes);
    *run = (struct bench_run){0};
}
