#include "lib/measure/breakdown.h"

/* A part has the whole's duration, window and lag, by which its rates and verdicts are judged. */
static struct bench_run part_of(const struct bench_run *run)
{
    return (struct bench_run){
        .load = run->load,
        .duration_ns = run->duration_ns,
        .steady_from_ns = run->steady_from_ns,
        .steady_to_ns = run->steady_to_ns,
        .send_lag = run->send_lag,
        .read_lag = run->read_lag,
        .names[BY_URL] = run->names[BY_URL],
        .invalid_reasons = run->invalid_reasons,
    };
}

/* Those of its output tokens that came in the steady window, had they come evenly. */
static double steady_tokens(const struct bench_run *run, const struct request_record *record)
{
    int64_t to_ns = record->last_token_ns + 1;
    int64_t inside_ns =
        MIN(to_ns, run->steady_to_ns) - MAX(record->first_token_ns, run->steady_from_ns);
    return record->outcome == OUTCOME_OK && inside_ns > 0
               ? record->output_tokens * (double)inside_ns /
                     (double)(to_ns - record->first_token_ns)
               : 0;
}

/* Only the whole knows when each token came, those of the warm-up too. The parts share its steady
 * rate by their records, and each gets one bin that gives its share. */
static void share_steady_tokens(struct breakdown *breakdown, const struct bench_run *run,
                                enum grouping grouping)
{
    int64_t window_ns = run->steady_to_ns - run->steady_from_ns;
    if (window_ns <= 0 || run->steady_to_ns <= 0) {
        return;
    }
    double *bins = breakdown->sorted.arrivals.tokens.items = MEMORY_NEW(double, breakdown->count);
    double recorded = 0;
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        double tokens = steady_tokens(run, record);
        bins[request_group(record, grouping)] += tokens;
        recorded += tokens;
    }
    double per_ns = token_series_between(&run->arrivals, run->steady_from_ns, run->steady_to_ns) /
                    (double)window_ns;
    for (size_t i = 0; recorded > 0 && i < breakdown->count; i++) {
        bins[i] *= per_ns * (double)run->steady_to_ns / recorded;
        breakdown->parts[i].arrivals = (struct token_series){run->steady_to_ns, {&bins[i], 1}};
    }
}

/* A counting sort, which keeps each part in the order of its starts. */
struct breakdown breakdown_create(const struct bench_run *run, enum grouping grouping)
{
    size_t count = run->names[grouping].count;
    struct breakdown breakdown = {MEMORY_NEW(struct bench_run, count + 1), count};
    if (count <= 1) {
        breakdown.parts[0] = *run;
        return breakdown;
    }
    size_t *sizes = MEMORY_NEW(size_t, count);
    for (size_t i = 0; i < run->records.count; i++) {
        sizes[request_group(LARGE_AT(&run->records, i), grouping)]++;
    }
    struct request_record *room = LARGE_EXTEND(&breakdown.sorted.records, run->records.count + 1);
    for (size_t i = 0; i < count; room += sizes[i++]) {
        breakdown.parts[i] = part_of(run);
        if (i < run->itl_by[grouping].count) {
            breakdown.parts[i].itl = run->itl_by[grouping].items[i];
        }
        breakdown.parts[i].records.items = room;
        breakdown.parts[i].records.file = breakdown.sorted.records.file;
    }
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        struct bench_run *part = &breakdown.parts[request_group(record, grouping)];
        *LARGE_AT(&part->records, part->records.count++) = *record;
    }
    free(sizes);
    share_steady_tokens(&breakdown, run, grouping);
    return breakdown;
}

void breakdown_free(struct breakdown *breakdown)
{
    bench_run_free(&breakdown->sorted);
    free(breakdown->parts);
}
