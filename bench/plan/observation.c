#include "bench/plan/observation.h"

#include "bench/plan/heap.h"
#include "lib/base/clock.h"
#include "lib/measure/statistics.h"

/* An answer this near its cap reached it: events, where they are the count, may hold two tokens. */
#define CAP_SHARE 0.9
/* A server caches whole pages and no last token, so it reports a little less than was shared. */
#define EXPLAINED_HITS 0.98
#define USUAL_SHARE 0.9
#define SMALLEST_CACHE_TOKENS 1e3
#define LARGEST_CACHE_TOKENS 1e10

enum {
    CACHE_HALVINGS = 8 /* which find its size to 7% */
};

static int by_sending(const void *left, const void *right)
{
    int64_t left_ns = ((const struct request_record *)left)->sent_ns;
    int64_t right_ns = ((const struct request_record *)right)->sent_ns;
    return (left_ns > right_ns) - (left_ns < right_ns);
}

static double median(double *values, size_t count)
{
    statistics_sort(values, count);
    return count > 0 ? statistics_percentile(values, count, 0, 0.5) : 0;
}

static double open_at_rejections(const struct request_record *records, size_t count)
{
    struct heap ends = {0};
    double *opens = MEMORY_NEW(double, count + 1);
    size_t rejections = 0;
    for (size_t i = 0; i < count; i++) {
        while (heap_least(&ends) <= (double)records[i].sent_ns) {
            heap_pop(&ends);
        }
        if (records[i].outcome == OUTCOME_REJECTED) {
            opens[rejections++] = (double)ends.count;
        } else {
            heap_push(&ends, (double)records[i].end_ns, i);
        }
    }
    double open = round(median(opens, rejections));
    free(opens);
    free(ends.items);
    return open;
}

/* Times count from the sending, so that the harness's lag in that is not taken for the target's. */
static void add_served(struct observation *observation, const struct request_record *record)
{
    size_t index = observation->served.count++;
    bool has_text = record->first_token_ns >= 0;
    int64_t first_ns = has_text ? record->first_token_ns : record->end_ns;
    int64_t last_ns = has_text ? record->last_token_ns : record->end_ns;
    struct timing *timing = &observation->timings[index];
    *timing = (struct timing){
        .start_s = clock_to_seconds(record->sent_ns),
        .input_tokens =
            record->input_tokens > 0 ? record->input_tokens : record->requested_input_tokens,
        .output_tokens = record->output_tokens,
        .cached_tokens = record->cached_tokens,
        .unjudged = record->outcome != OUTCOME_OK,
    };
    timing->latency_s[LATENCY_TTFT] = clock_to_seconds(MAX(first_ns - record->sent_ns, 0));
    timing->latency_s[LATENCY_E2E] = clock_to_seconds(MAX(last_ns - record->sent_ns, 0));
    timing->latency_s[LATENCY_TPOT] =
        record->paced_tokens > 0 && record->output_tokens > 1 && last_ns > first_ns
            ? clock_to_seconds(last_ns - first_ns) / (record->output_tokens - 1)
            : NAN;
    observation->caps[index] = record->requested_output_tokens;
    observation->served.streams |= !isnan(timing->latency_s[LATENCY_TPOT]);
    observation->served.requests[index] = (struct planned_request){
        .at = timing->start_s,
        .input_tokens = timing->input_tokens,
        .output_tokens = timing->output_tokens,
        .cached_tokens = timing->cached_tokens,
        .unjudged = timing->unjudged,
    };
}

void observations_add(struct observations *observations, const struct bench_run *run,
                      const struct traffic *planned, double rate_per_s)
{
    if (bench_run_count(run, OUTCOME_OK, 0) == 0) {
        return;
    }
    size_t count = run->records.count;
    struct request_record *records = memory_copy(run->records.items, count, sizeof *records);
    qsort(records, count, sizeof *records, by_sending);
    struct observation *observation = ARRAY_ADD(observations);
    *observation = (struct observation){
        .served = {MEMORY_NEW(struct planned_request, count), .is_recorded = true},
        .timings = MEMORY_NEW(struct timing, count),
        .caps = MEMORY_NEW(int32_t, count),
        .rejected_at = open_at_rejections(records, count),
        .planned = planned != NULL ? *planned : (struct traffic){0},
        .rate_per_s = rate_per_s,
    };
    for (size_t i = 0; i < count; i++) {
        if (records[i].outcome == OUTCOME_OK ||
            (records[i].outcome == OUTCOME_CANCELLED && records[i].sent_ns >= 0)) {
            add_served(observation, &records[i]);
        }
    }
    free(records);
}

void observations_free(struct observations *observations)
{
    for (size_t i = 0; i < observations->count; i++) {
        traffic_free(&observations->items[i].served);
        free(observations->items[i].timings);
        free(observations->items[i].caps);
    }
    free(observations->items);
}

/* Kaplan and Meier's estimate: an answer that reached its cap would have gone on for longer. */
static void read_answers(const struct observations *observations, struct server_model *model)
{
    struct heap answers = {0}; /* by length; the "request" is 1 where it reached its cap */
    for (size_t i = 0; i < observations->count; i++) {
        const struct observation *seen = &observations->items[i];
        for (size_t j = 0; seen->planned.count > 0 && j < seen->served.count; j++) {
            double tokens = seen->timings[j].output_tokens;
            if (!seen->timings[j].unjudged) {
                heap_push(&answers, fmax(tokens, 1),
                          seen->caps[j] > 0 && tokens >= CAP_SHARE * seen->caps[j]);
            }
        }
    }
    double going_on = 1;
    int quantile = 0;
    while (answers.count > 0) {
        double tokens = heap_least(&answers);
        double at_risk = (double)answers.count;
        going_on *= heap_pop(&answers) == 1 ? 1 : 1 - 1 / at_risk;
        while (quantile < ANSWER_QUANTILES && 1 - going_on >= (quantile + 0.5) / ANSWER_QUANTILES) {
            model->answer_tokens[quantile++] = tokens;
        }
    }
    while (quantile < ANSWER_QUANTILES) {
        model->answer_tokens[quantile++] = 0;
    }
    free(answers.items);
}

static double mean_input(const struct observation *seen, bool as_planned)
{
    struct sample tokens = {0};
    for (size_t i = 0; as_planned && i < seen->planned.count; i++) {
        sample_add(&tokens, seen->planned.requests[i].input_tokens);
    }
    for (size_t i = 0; !as_planned && i < seen->served.count; i++) {
        if (!seen->timings[i].unjudged) {
            sample_add(&tokens, seen->timings[i].input_tokens);
        }
    }
    return tokens.mean;
}

static double cached_share(struct timings timings)
{
    double cached = 0;
    double all = 0;
    for (size_t i = 0; i < timings.count; i++) {
        cached += timings.items[i].unjudged ? 0 : timings.items[i].cached_tokens;
        all += timings.items[i].unjudged ? 0 : timings.items[i].input_tokens;
    }
    return cached / fmax(all, 1);
}

static double simulated_share(struct server_model model, const struct observation *seen,
                              double cache_tokens)
{
    model.cache_tokens = cache_tokens;
    struct timings timings = simulation_run(&model, &seen->planned, seen->rate_per_s, ONE_REPLICA);
    double share = cached_share(timings);
    free(timings.items);
    return share;
}

/* The smallest cache that would have given the hits that the target reported. */
static double least_cache(const struct observation *seen, const struct server_model *model)
{
    double reported = cached_share((struct timings){seen->timings, seen->served.count});
    double wanted = fmin(reported, simulated_share(*model, seen, LARGEST_CACHE_TOKENS));
    if (simulated_share(*model, seen, 0) >= wanted * EXPLAINED_HITS) {
        return 0;
    }
    double low = SMALLEST_CACHE_TOKENS;
    double high = LARGEST_CACHE_TOKENS;
    for (int i = 0; i < CACHE_HALVINGS; i++) {
        double middle = sqrt(low * high);
        *(simulated_share(*model, seen, middle) >= wanted * EXPLAINED_HITS ? &high : &low) = middle;
    }
    return round(high);
}

void observations_read_off(const struct observations *observations, struct server_model *model)
{
    double counted = 0;
    double planned = 0;
    model->max_open = 0;
    for (size_t i = 0; i < observations->count; i++) {
        const struct observation *seen = &observations->items[i];
        counted += mean_input(seen, false) * (double)seen->planned.count;
        planned += mean_input(seen, true) * (double)seen->planned.count;
        model->max_open = seen->rejected_at > 0 ? seen->rejected_at : model->max_open;
        if (seen->planned.count == 0) { /* these prompts share nothing but the template */
            model->always_cached_tokens = seen->timings[seen->served.count - 1].cached_tokens;
        }
    }
    model->input_scale = planned > 0 ? counted / planned : 1;
    read_answers(observations, model);
    model->cache_tokens = 0;
    for (size_t i = 0; i < observations->count; i++) {
        if (observations->items[i].planned.count > 0) {
            model->cache_tokens =
                fmax(model->cache_tokens, least_cache(&observations->items[i], model));
        }
    }
}

struct occupancy observations_occupancy(const struct observations *observations, double lead_s,
                                        bool in_tokens)
{
    struct occupancy occupancy = {0};
    for (size_t i = 0; i < observations->count; i++) {
        const struct observation *seen = &observations->items[i];
        struct heap changes = {0}; /* twice a request's index as it enters, and one more to leave */
        for (size_t j = 0; j < seen->served.count; j++) {
            const struct timing *timing = &seen->timings[j];
            heap_push(&changes, timing->start_s + fdim(timing->latency_s[LATENCY_TTFT], lead_s),
                      2 * j);
            heap_push(&changes, timing->start_s + timing->latency_s[LATENCY_E2E], 2 * j + 1);
        }
        double *levels = MEMORY_NEW(double, seen->served.count);
        double level = 0;
        while (changes.count > 0) {
            size_t change = heap_pop(&changes);
            const struct timing *timing = &seen->timings[change / 2];
            double size = in_tokens ? (double)timing->input_tokens + timing->output_tokens : 1;
            level += change % 2 == 0 ? size : -size;
            levels[change / 2] = change % 2 == 0 ? level : levels[change / 2];
        }
        statistics_sort(levels, seen->served.count);
        occupancy.usual =
            fmax(occupancy.usual,
                 round(statistics_percentile(levels, seen->served.count, 0, USUAL_SHARE)));
        occupancy.most = fmax(occupancy.most, levels[seen->served.count - 1]);
        free(levels);
        free(changes.items);
    }
    return occupancy;
}
