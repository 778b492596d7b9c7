/* The figures of a run, as docs/metrics.md defines them. */
#include "lib/base/clock.h"
#include "lib/base/http_status.h"
#include "lib/measure/bench_result.h"
#include "lib/measure/drift.h"
#include "lib/measure/outages.h"

#include <math.h>

/* Lag matters when it is above the floor and above this share of what it is part of. */
#define LAG_FLOOR_MS 5.0
#define LAG_SHARE 0.1
/* A busy machine now and then keeps any process waiting this long. */
#define SCHEDULER_DELAY_MS 50.0

double request_latency_ms(const struct request_record *record, enum latency latency)
{
    bool streamed = (record->flags & REQUEST_STREAMED) != 0;
    bool has_text = record->first_token_ns >= 0;
    int64_t last_ns = has_text ? record->last_token_ns : record->end_ns;
    bool has_gaps = streamed && has_text && record->output_tokens > 1;
    if ((record->unmeasured & LATENCY_BIT(latency)) != 0) {
        return NAN;
    }
    switch (latency) {
    case LATENCY_TTFT:
        /* Without text, the end is the first that a user sees. */
        return clock_to_ms((has_text ? record->first_token_ns : last_ns) - record->start_ns);
    case LATENCY_TTFA:
        return request_latency_ms(record, LATENCY_TTFT) + clock_to_ms(record->reasoning_ns);
    case LATENCY_TPOT:
        return record->paced_tokens > 0 ? clock_to_ms(record->paced_ns) / record->paced_tokens
                                        : NAN;
    case LATENCY_ITL:
        return has_gaps ? clock_to_ms(record->longest_gap_ns) : NAN;
    default:
        return clock_to_ms(last_ns - record->start_ns);
    }
}

int64_t bench_run_count(const struct bench_run *run, enum outcome outcome, unsigned flags)
{
    int64_t count = 0;
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        count += record->outcome == outcome && (record->flags & flags) == flags;
    }
    return count;
}

struct sample bench_run_percentiles_ms(const struct bench_run *run, enum latency latency,
                                       size_t infinite_count, double *shares, size_t count)
{
    LARGE_ARRAY_OF(double) values = {0};
    struct sample sample = {0};
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        double value = request_latency_ms(record, latency);
        if (record->outcome == OUTCOME_OK && !isnan(value)) {
            *LARGE_ADD(&values) = value;
            sample_add(&sample, value);
        }
    }
    LARGE_SORT(&values, statistics_compare);
    for (size_t i = 0; i < count; i++) {
        shares[i] = statistics_percentile(values.items, values.count, infinite_count, shares[i]);
    }
    LARGE_FREE(&values);
    return sample;
}

static struct distribution exact_distribution(const struct bench_run *run, enum latency latency)
{
    double at[] = {0, 0.50, 0.90, 0.95, 0.99, 1};
    struct sample sample = bench_run_percentiles_ms(run, latency, 0, at, COUNT_OF(at));
    return (struct distribution){
        .count = (int64_t)sample.count,
        .mean = sample.count > 0 ? sample.mean : NAN,
        .deviation = sample.count > 0 ? sqrt(sample.squares / sample.count) : NAN,
        .min = at[0],
        .p50 = at[1],
        .p90 = at[2],
        .p95 = at[3],
        .p99 = at[4],
        .max = at[5],
    };
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

static struct distribution pooled_distribution(const struct histogram *histogram)
{
    double mean_ns = ratio(histogram->sum_ns, (double)histogram->count);
    double mean_square = ratio(histogram->sum_of_squares, (double)histogram->count);
    return (struct distribution){
        .count = histogram->count,
        .mean = mean_ns / NS_PER_MS,
        .deviation = sqrt(fdim(mean_square, mean_ns * mean_ns)) / NS_PER_MS,
        .min = histogram_percentile_ns(histogram, 0) / NS_PER_MS,
        .p50 = histogram_percentile_ns(histogram, 0.50) / NS_PER_MS,
        .p90 = histogram_percentile_ns(histogram, 0.90) / NS_PER_MS,
        .p95 = histogram_percentile_ns(histogram, 0.95) / NS_PER_MS,
        .p99 = histogram_percentile_ns(histogram, 0.99) / NS_PER_MS,
        .max = histogram_percentile_ns(histogram, 1) / NS_PER_MS,
    };
}

static void count_ok(struct bench_figures *figures, const struct request_record *record,
                     const struct slo *slo)
{
    bool missed = false;
    bool unmeasured = (record->flags & REQUEST_IN_DOUBT) != 0;
    for (int i = 0; i < LATENCY_COUNT; i++) {
        if ((record->unmeasured & LATENCY_BIT(i)) != 0) {
            figures->unmeasured[i]++;
            unmeasured |= slo->limit_ns[i] > 0;
        } else if (slo->limit_ns[i] > 0 &&
                   request_latency_ms(record, i) > clock_to_ms(slo->limit_ns[i])) {
            figures->slo_misses[i]++;
            missed = true;
        }
    }
    figures->ok++;
    figures->good += !missed && !unmeasured;
    figures->undecided += !missed && unmeasured;
    figures->empty += (record->flags & REQUEST_EMPTY) != 0;
    figures->unconfirmed_input_tokens +=
        (record->flags & REQUEST_UNCONFIRMED_INPUT) != 0 ? record->input_tokens : 0;
    figures->unconfirmed_output_tokens +=
        (record->flags & REQUEST_UNCONFIRMED_OUTPUT) != 0 ? record->output_tokens : 0;
    figures->buffered += (record->flags & REQUEST_BUFFERED) != 0;
    figures->repetitive += (record->flags & REQUEST_REPETITIVE) != 0;
    figures->reasoning_tokens += record->reasoning_tokens;
    figures->answer_tokens += (int64_t)record->output_tokens - record->reasoning_tokens;
    figures->input_tokens += record->input_tokens;
    figures->output_tokens += record->output_tokens;
    figures->cached_tokens += record->cached_tokens;
    figures->requested_input_tokens += record->requested_input_tokens;
    figures->requested_output_tokens += record->requested_output_tokens;
    figures->token_source = MAX(figures->token_source, record->token_source);
}

static void count_requests(struct bench_figures *figures, const struct bench_run *run,
                           const struct slo *slo)
{
    int64_t key_refusals = 0;
    bool inputs_requested = true;
    bool outputs_requested = true;
    bool cache_reported = false;
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        figures->outcomes[record->outcome]++;
        if (record->outcome == OUTCOME_OK) {
            count_ok(figures, record, slo);
            cache_reported |= (record->flags & REQUEST_CACHE_REPORTED) != 0;
            inputs_requested &= record->requested_input_tokens > 0;
            outputs_requested &= record->requested_output_tokens > 0;
        } else if (outcome_is_failure(record->outcome)) {
            figures->failed++;
            figures->client_faults += (record->flags & REQUEST_CLIENT_FAULT) != 0;
            key_refusals += record->http_status == HTTP_STATUS_UNAUTHORIZED ||
                            record->http_status == HTTP_STATUS_FORBIDDEN;
        }
    }
    figures->key_refused = key_refusals > 0 && key_refusals == figures->ok + figures->failed;
    figures->sent = (int64_t)run->records.count;
    figures->requested_input_tokens *= inputs_requested;
    figures->requested_output_tokens *= outputs_requested;
    figures->attainment = ratio((double)figures->good, (double)(figures->ok + figures->failed));
    figures->error_rate = ratio((double)figures->failed, (double)(figures->ok + figures->failed));
    figures->repetition_rate = ratio((double)figures->repetitive, (double)figures->ok);
    figures->cache_hit_rate =
        cache_reported || figures->cached_tokens > 0
            ? ratio((double)figures->cached_tokens, (double)figures->input_tokens)
            : NAN;
}

static void count_outages(struct bench_figures *figures, const struct bench_run *run)
{
    struct outages outages = outages_find(run);
    figures->outages = (int64_t)outages.count;
    for (size_t i = 0; i < outages.count; i++) {
        const struct outage *outage = &outages.items[i];
        figures->requests_lost += outage->requests_lost;
        figures->outage_s = fmax(figures->outage_s, outage_seconds(outage, outage->back_ns));
        figures->recovery_s =
            fmax(figures->recovery_s, outage_seconds(outage, outage->recovered_ns));
    }
    free(outages.items);
}

static void measure_load(struct bench_figures *figures, const struct bench_run *run)
{
    bool steady = run->steady_to_ns > run->steady_from_ns;
    int64_t from_ns = steady ? run->steady_from_ns : 0;
    int64_t to_ns = steady ? run->steady_to_ns : run->duration_ns;
    double first_send_s = INFINITY;
    double last_send_s = 0;
    double sends = 0;
    double open_s = 0;
    double finished = 0;
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        if (record->sent_ns != -1) {
            sends++;
            first_send_s = fmin(first_send_s, clock_to_seconds(record->sent_ns));
            last_send_s = fmax(last_send_s, clock_to_seconds(record->sent_ns));
            int64_t open_ns = MIN(record->end_ns, to_ns) - MAX(record->sent_ns, from_ns);
            open_s += clock_to_seconds(MAX(open_ns, 0));
        }
        finished +=
            record->outcome == OUTCOME_OK && record->end_ns > from_ns && record->end_ns <= to_ns;
    }
    double window_s = clock_to_seconds(to_ns - from_ns);
    figures->mean_concurrency = ratio(open_s, window_s);
    bool closed_loop = run->load.rate_per_s == 0 && run->load.concurrency > 0;
    figures->sent_per_s = closed_loop ? ratio(sends, figures->duration_s)
                                      : ratio(sends - 1, last_send_s - first_send_s);
    double tokens = token_series_between(&run->arrivals, from_ns, to_ns);
    /* Requests of one length finish in waves, so tokens tell better how much work was done. */
    if (figures->output_tokens > 0) {
        finished = tokens * (double)figures->ok / (double)figures->output_tokens;
    }
    figures->steady_output_tokens_per_s = steady ? tokens / window_s : NAN;
    figures->steady_requests_per_s = steady ? finished / window_s : NAN;
}

static double mean_paced_tokens(const struct bench_run *run)
{
    struct sample tokens = {0};
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        if (record->outcome == OUTCOME_OK && record->paced_tokens > 0) {
            sample_add(&tokens, record->paced_tokens);
        }
    }
    return tokens.mean;
}

double bench_run_lag_ms(const struct bench_run *run, enum latency latency, double share)
{
    /* fmax turns the NAN of an empty histogram into 0. */
    double send_ms = fmax(histogram_percentile_ns(&run->send_lag, share), 0) / NS_PER_MS;
    double read_ms = fmax(histogram_percentile_ns(&run->read_lag, share), 0) / NS_PER_MS;
    switch (latency) {
    case LATENCY_TPOT:
        return read_ms / fmax(mean_paced_tokens(run), 1);
    case LATENCY_ITL:
        return read_ms;
    default:
        return send_ms + read_ms;
    }
}

static bool matters(double lag_ms, double whole_ms)
{
    return lag_ms > LAG_FLOOR_MS && lag_ms > LAG_SHARE * whole_ms;
}

/* Whether some request missed the limit by so little that lag may be why. */
static bool missed_narrowly(const struct bench_run *run, enum latency latency, double limit_ms,
                            double lag_ms)
{
    for (size_t i = 0; i < run->records.count; i++) {
        double excess_ms = request_latency_ms(LARGE_AT(&run->records, i), latency) - limit_ms;
        if (LARGE_AT(&run->records, i)->outcome == OUTCOME_OK && excess_ms > 0 &&
            excess_ms <= lag_ms) {
            return true;
        }
    }
    return false;
}

static bool harness_lagged(const struct bench_figures *figures, const struct bench_run *run,
                           const struct slo *slo)
{
    double rare_ms = fmax(figures->send_lag.p99, figures->read_lag.p99);
    double frequent_ms = fmax(figures->send_lag.p90, figures->read_lag.p90);
    bool lagged =
        matters(rare_ms > SCHEDULER_DELAY_MS ? rare_ms : frequent_ms,
                figures->latency[LATENCY_E2E].p50) ||
        matters(bench_run_lag_ms(run, LATENCY_TTFT, 0.50), figures->latency[LATENCY_TTFT].p50);
    for (int i = 0; i < LATENCY_COUNT && !lagged; i++) {
        double limit_ms = clock_to_ms(slo->limit_ns[i]);
        double lag_ms = bench_run_lag_ms(run, i, 0.99);
        lagged = figures->slo_misses[i] > 0 && lag_ms > LAG_SHARE * limit_ms &&
                 missed_narrowly(run, i, limit_ms, lag_ms);
    }
    return lagged && rare_ms > LAG_FLOOR_MS;
}

struct bench_figures bench_run_figures(const struct bench_run *run, const struct slo *slo)
{
    if (run->bare_figures != NULL) {
        return *run->bare_figures;
    }
    struct bench_figures figures = {
        .duration_s = clock_to_seconds(run->duration_ns),
        .cpu_s = clock_to_seconds(run->cpu_ns),
        .send_lag = pooled_distribution(&run->send_lag),
        .read_lag = pooled_distribution(&run->read_lag),
    };
    count_requests(&figures, run, slo);
    figures.requests_per_s = ratio((double)figures.ok, figures.duration_s);
    figures.goodput_per_s = ratio((double)figures.good, figures.duration_s);
    figures.output_tokens_per_s = ratio((double)figures.output_tokens, figures.duration_s);
    figures.input_tokens_per_s = figures.token_source == TOKENS_FROM_EVENTS
                                     ? NAN
                                     : ratio((double)figures.input_tokens, figures.duration_s);
    measure_load(&figures, run);
    for (int i = 0; i < LATENCY_COUNT; i++) {
        figures.latency[i] =
            i == LATENCY_ITL ? pooled_distribution(&run->itl) : exact_distribution(run, i);
    }
    figures.ttft_drift = drift_measure(run, LATENCY_TTFT);
    figures.tpot_drift = drift_measure(run, LATENCY_TPOT);
    count_outages(&figures, run);
    figures.tails_lagged =
        matters(fmax(figures.send_lag.p99, figures.read_lag.p99), figures.latency[LATENCY_E2E].p50);
    figures.harness_lagged = harness_lagged(&figures, run, slo);
    return figures;
}

bool bench_figures_show(const struct bench_figures *figures, enum latency latency)
{
    return figures->latency[latency].count > 0 &&
           (latency != LATENCY_TTFA || figures->reasoning_tokens > 0);
}

enum latency bench_figures_unmeasured_limit(const struct bench_figures *figures,
                                            const struct slo *slo)
{
    enum latency latency = 0;
    while (latency < LATENCY_COUNT && (slo->limit_ns[latency] == 0 || figures->ok == 0 ||
                                       figures->unmeasured[latency] < figures->ok)) {
        latency++;
    }
    return latency;
}
