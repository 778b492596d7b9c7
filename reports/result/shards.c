/* Merges the shards of a run. Their records are joined, so every figure is what one process would
 * have derived from the same requests. */
#include "lib/base/json.h"
#include "reports/result/result_set.h"

#include <string.h>

static bool is_shard(const struct result *result)
{
    return result->kind == RESULT_BENCH && result->bench.shard_count > 1;
}

static bool same_gate(const struct gate *left, const struct gate *right)
{
    bool same = memcmp(&left->slo, &right->slo, sizeof left->slo) == 0 &&
                left->max_error_rate == right->max_error_rate &&
                left->requirements.count == right->requirements.count;
    for (size_t i = 0; same && i < left->requirements.count; i++) {
        same = text_list_has(&right->requirements, left->requirements.items[i]);
    }
    return same;
}

static bool check_same_run(const struct named_result *first, const struct named_result *other,
                           struct error *error)
{
    const struct bench_result *run = &first->result->bench;
    const struct bench_result *bench = &other->result->bench;
    if (!is_shard(other->result)) {
        return error_set(error,
                         "%s is a whole run, but %s is a shard; merge the shards by themselves",
                         other->name, first->name);
    }
    if (result_has_bare_figures(other->result)) {
        return error_set(error,
                         "%s " BARE_FIGURES_NOTE "; but shards are merged from those, so give the "
                         "file that its shard wrote",
                         other->name);
    }
    if (bench->shard_count != run->shard_count) {
        error_format(error, "it is one of %d shards, not of %d", bench->shard_count,
                     run->shard_count);
    } else if (!text_equal(other->result->target.model, first->result->target.model)) {
        error_format(error, "its model differs");
    } else if (!text_equal(other->result->target.api, first->result->target.api)) {
        error_format(error, "its API differs");
    } else if (!same_gate(&bench->gate, &run->gate)) {
        error_format(error, "its --slo, --require or --max-error-rate differs");
    } else if (bench->runs.count > 1) {
        error_format(error, "it holds several runs");
    } else if (settings_share_workload(first->result->settings, first->name,
                                       other->result->settings, other->name, error)) {
        if (text_equal(bench->run_id, run->run_id)) {
            return true;
        }
        error_format(error, "its run id differs");
    }
    return error_wrap(error, "%s belongs to another run than %s", other->name, first->name);
}

static int lowest_index_first(const void *left, const void *right)
{
    return ((const struct named_result *)left)->result->bench.shard_index -
           ((const struct named_result *)right)->result->bench.shard_index;
}

/* The shards are in order. */
static bool check_complete(const struct named_result *shards, size_t count, struct error *error)
{
    int32_t total = shards[0].result->bench.shard_count;
    for (size_t i = 1; i < count; i++) {
        if (lowest_index_first(&shards[i - 1], &shards[i]) == 0) {
            return error_set(error, "shard %d/%d is given twice, as %s and as %s",
                             shards[i].result->bench.shard_index, total, shards[i - 1].name,
                             shards[i].name);
        }
    }
    size_t missing = 0;
    while (missing < count && shards[missing].result->bench.shard_index == (int32_t)missing) {
        missing++;
    }
    return count == (size_t)total ||
           error_set(error,
                     "shard %zu/%d is missing (%zu of %d were given); give the file of "
                     "every shard",
                     missing, total, count, total);
}

/* NULL when the shard sent nothing, as when it was interrupted early. */
static struct bench_run *run_of(const struct named_result *shard)
{
    struct bench_result *bench = &shard->result->bench;
    return bench->runs.count > 0 && bench->runs.items->records.count > 0 ? bench->runs.items : NULL;
}

/* Finds the earliest time 0. Shards that never ran together did not add up to the load. */
static bool find_origin(const struct named_result *shards, size_t count, int64_t *origin_ns,
                        struct error *error)
{
    const struct named_result *earliest = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct bench_run *run = run_of(&shards[i]);
        if (run != NULL && (earliest == NULL || run->origin_wall_ns < *origin_ns)) {
            earliest = &shards[i];
            *origin_ns = run->origin_wall_ns;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct bench_run *run = run_of(&shards[i]);
        if (run != NULL && run->origin_wall_ns - *origin_ns > run_of(earliest)->duration_ns) {
            return error_set(error,
                             "%s began %s after %s, which had ended by then: they are not of one "
                             "run, or their machines' clocks disagree; start shards together with "
                             "--start-at",
                             shards[i].name, units_duration(run->origin_wall_ns - *origin_ns).text,
                             earliest->name);
        }
    }
    return true;
}

static void shift_record(struct request_record *record, int64_t shift_ns)
{
    record->start_ns += shift_ns;
    record->end_ns += shift_ns;
    record->sent_ns += record->sent_ns != -1 ? shift_ns : 0;
    record->first_token_ns += record->first_token_ns != -1 ? shift_ns : 0;
    record->last_token_ns += record->last_token_ns != -1 ? shift_ns : 0;
    record->longest_gap_end_ns += record->longest_gap_end_ns != 0 ? shift_ns : 0;
}

static void shift_run(struct bench_run *run, int64_t shift_ns)
{
    for (size_t i = 0; i < run->records.count; i++) {
        shift_record(LARGE_AT(&run->records, i), shift_ns);
    }
    for (size_t i = 0; i < run->server.at_ns.count; i++) {
        run->server.at_ns.items[i] += shift_ns;
    }
    struct token_series shifted = {0};
    token_series_merge(&shifted, &run->arrivals, shift_ns);
    free(run->arrivals.tokens.items);
    run->arrivals = shifted;
    run->duration_ns += shift_ns;
    run->steady_from_ns += shift_ns;
    run->steady_to_ns += shift_ns;
}

static void merge_into_first(const struct named_result *shards, size_t count, int64_t origin_ns)
{
    struct result *whole = shards[0].result;
    struct bench_run merged = {.origin_wall_ns = origin_ns};
    for (size_t i = 0; i < count; i++) {
        struct result *shard = shards[i].result;
        if (run_of(&shards[i]) != NULL) {
            shift_run(shard->bench.runs.items, shard->bench.runs.items->origin_wall_ns - origin_ns);
        }
        if (shard->bench.runs.count > 0) {
            merged.load.concurrency += shard->bench.runs.items->load.concurrency;
            merged.load.rate_per_s += shard->bench.runs.items->load.rate_per_s;
            bench_run_merge(&merged, shard->bench.runs.items);
        } else {
            text_list_add(&merged.invalid_reasons, "shard %zu measured nothing", i);
        }
        texts_merge(&whole->invalid_reasons, &shard->invalid_reasons);
        texts_merge(&whole->notes, &shard->notes);
        whole->started_s = MIN(whole->started_s, shard->started_s);
        whole->duration_ns = MAX(whole->duration_ns, shard->duration_ns);
    }
    bench_run_sort_records(&merged);
    whole->bench.runs.count = 0;
    *ARRAY_ADD(&whole->bench.runs) = merged;
    whole->bench.shard_count = 1;
    cJSON_DeleteItemFromObjectCaseSensitive(whole->settings, "shard");
    json_set(whole->settings, "merged_shards", cJSON_CreateNumber((double)count));
}

bool result_set_merge_shards(struct result_set *set, struct error *error)
{
    struct named_result *shards = set->results.items;
    size_t count = set->results.count;
    size_t first = 0;
    while (first < count && !is_shard(shards[first].result)) {
        first++;
    }
    if (first == count) {
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        if (!check_same_run(&shards[first], &shards[i], error)) {
            return false;
        }
    }
    qsort(shards, count, sizeof *shards, lowest_index_first);
    int64_t origin_ns = 0;
    if (!check_complete(shards, count, error) || !find_origin(shards, count, &origin_ns, error)) {
        return false;
    }
    merge_into_first(shards, count, origin_ns);
    for (; set->results.count > 1; set->results.count--) {
        free(shards[set->results.count - 1].name);
        result_destroy(shards[set->results.count - 1].result);
    }
    return true;
}
