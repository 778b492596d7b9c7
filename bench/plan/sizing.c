#include "bench/plan/sizing.h"

#include "lib/base/clock.h"

#include <math.h>

#define CURVE_STEP 0.1 /* of the capacity */

enum {
    CURVE_POINTS = 11,
    /* A larger fleet is taken for several of this size. Pooling more would only help it. */
    MAX_SIMULATED_REPLICAS = 64,
    /* A simulation starts empty, so it must replace what is open at once many times. */
    SIMULATED_WAVES = 50,
    MAX_SIMULATED_REQUESTS = 400000,
    MAX_PERIODS = 24,
    MIN_PERIOD_ROWS = 200, /* fewer say more about chance than about the time of day */
    MIN_PERIOD_REQUESTS = 2000,
};

struct sizer {
    const struct plan_result *plan;
    const struct load *load;
    struct plan_goal goal;
    enum routing routing;
    double most_replicas; /* that are simulated */
    double load_factor;   /* turns a demand into the load that the model must carry */
};

static size_t simulated_requests(const struct sizer *sizer, double replicas)
{
    double open = sizer->plan->concurrency * fmin(replicas, sizer->most_replicas);
    return (size_t)fmin(SIMULATED_WAVES * open, MAX_SIMULATED_REQUESTS);
}

/* NAN if no number holds, as when spreading the requests loses a cache that they need. */
static double replicas_needed(const struct sizer *sizer, const struct traffic *traffic,
                              double rate_per_s)
{
    struct question question = {&sizer->plan->model, traffic, &sizer->goal};
    double guess = ceil(rate_per_s / sizer->plan->predicted_requests_per_s);
    struct fleet fleet = {(size_t)fmin(guess, sizer->most_replicas), sizer->routing};
    size_t failing = 0;
    size_t holding = SIZE_MAX;
    for (size_t stride = 1; failing + 1 < holding; stride *= 2) {
        bool holds = capacity_limit(&question, rate_per_s, fleet) == NULL;
        *(holds ? &holding : &failing) = fleet.replicas;
        if ((double)failing >= sizer->most_replicas) {
            double carried_per_s =
                capacity_find(&question, fleet, rate_per_s, rate_per_s).rate_per_s;
            return carried_per_s > 0 ? ceil((double)failing * rate_per_s / carried_per_s) : NAN;
        }
        size_t reach = MIN(stride, (holding - failing) / 2);
        fleet.replicas =
            holds ? holding - reach : MIN(failing + reach, (size_t)sizer->most_replicas);
    }
    return (double)holding;
}

static void size_periods(const struct sizer *sizer, struct plan_result *plan, double speed)
{
    const struct workload *workload = sizer->load->workload;
    int64_t rows = workload_size(workload);
    int64_t periods = MIN(rows / MIN_PERIOD_ROWS, MAX_PERIODS);
    double span_s = clock_to_seconds(workload_arrival_ns(workload, rows - 1));
    int64_t to = 0;
    for (int64_t i = 0; periods > 1 && i < periods; i++) {
        struct plan_period period = {span_s * (double)i / (double)periods,
                                     span_s * (double)(i + 1) / (double)periods};
        int64_t from = to;
        while (to < rows && (i == periods - 1 ||
                             clock_to_seconds(workload_arrival_ns(workload, to)) < period.to_s)) {
            to++;
        }
        if (to > from) {
            size_t least = MAX(simulated_requests(sizer, plan->replicas), MIN_PERIOD_REQUESTS);
            struct traffic part = traffic_replay(sizer->load, from, to, least);
            period.requests_per_s = (double)part.pass_count / (period.to_s - period.from_s) * speed;
            period.replicas =
                replicas_needed(sizer, &part, part.trace_rate_per_s * speed * sizer->load_factor);
            traffic_free(&part);
        }
        *ARRAY_ADD(&plan->periods) = period;
    }
}

/* Where trials overruled the model, its latencies are taken at the load that stands for theirs. */
static struct forecast forecast_at(const struct sizer *sizer, const struct traffic *traffic,
                                   double rate_per_s, double replicas)
{
    const struct plan_result *plan = sizer->plan;
    double simulated = fmin(replicas, sizer->most_replicas);
    double share = simulated / replicas / (plan->by_trials ? plan->model.correction : 1);
    struct forecast forecast =
        capacity_forecast(&(struct question){&plan->model, traffic, &sizer->goal},
                          rate_per_s * share, (struct fleet){(size_t)simulated, sizer->routing});
    forecast.requests_per_s = rate_per_s;
    forecast.concurrency /= share;
    return forecast;
}

static void size_fleet(struct sizer *sizer, struct plan_result *plan, const struct demand *demand)
{
    double open = SIMULATED_WAVES * fmax(plan->concurrency, 1);
    sizer->most_replicas =
        fmax(fmin(floor(MAX_SIMULATED_REQUESTS / open), MAX_SIMULATED_REPLICAS), 1);
    sizer->load_factor = 1 / (plan->model.correction * (1 - demand->headroom));
    double rate_per_s = plan->demand_per_s * sizer->load_factor;
    bool is_trace = plan->trace_requests_per_s > 0;
    double expected = fmax(rate_per_s / plan->predicted_requests_per_s, demand->replicas);
    size_t least =
        MAX(simulated_requests(sizer, expected), capacity_sample_size(&sizer->goal, is_trace));
    struct traffic traffic =
        is_trace ? traffic_replay(sizer->load, 0, workload_size(sizer->load->workload), least)
                 : traffic_sample(sizer->load, least);
    plan->routing = text_copy(routing_name(demand->routing));
    plan->replicas_given = demand->replicas > 0;
    plan->replicas =
        plan->replicas_given ? demand->replicas : replicas_needed(sizer, &traffic, rate_per_s);
    if (plan->replicas > 0) {
        plan->at_demand = forecast_at(sizer, &traffic, plan->demand_per_s, plan->replicas);
    }
    traffic_free(&traffic);
    if (is_trace && plan->replicas > 0) {
        size_periods(sizer, plan, plan->demand_per_s / plan->trace_requests_per_s);
    }
}

static void measure_lengths(struct plan_result *plan, const struct traffic *traffic)
{
    struct timings timings =
        simulation_run(&plan->model, traffic, plan->predicted_requests_per_s, ONE_REPLICA);
    plan->mean_input_tokens = 0;
    plan->mean_output_tokens = 0;
    for (size_t i = 0; i < timings.count; i++) {
        double share = timings.items[i].unjudged ? 0 : 1 / (double)timings.count;
        plan->mean_input_tokens += timings.items[i].input_tokens * share;
        plan->mean_output_tokens += timings.items[i].output_tokens * share;
    }
    free(timings.items);
}

void sizing_fill(struct plan_result *plan, const struct load *load, const struct traffic *traffic,
                 const struct demand *demand)
{
    plan->trace_requests_per_s = traffic->pass_count > 0 ? traffic->trace_rate_per_s : NAN;
    plan->demand_per_s = !isnan(demand->requests_per_s) ? demand->requests_per_s
                         : !isnan(demand->speed)        ? plan->trace_requests_per_s * demand->speed
                                                        : plan->trace_requests_per_s;
    plan->headroom = demand->headroom;
    if (plan->has_model && plan->predicted_requests_per_s > 0) {
        struct sizer sizer = {plan, load, {plan->slo, plan->attainment}, demand->routing, 1};
        double capacity_per_s = plan->predicted_requests_per_s * plan->model.correction;
        for (int i = 1; i <= CURVE_POINTS; i++) {
            *ARRAY_ADD(&plan->curve) =
                forecast_at(&sizer, traffic, capacity_per_s * CURVE_STEP * i, 1);
        }
        plan->concurrency = plan->curve.items[lround(1 / CURVE_STEP) - 1].concurrency;
        measure_lengths(plan, traffic);
        if (plan->demand_per_s > 0 && plan->ending != PLAN_REACHED_LIMIT) {
            size_fleet(&sizer, plan, demand);
        }
        plan->concurrency = plan->requests_per_s > 0 ? plan->concurrency : NAN;
    }
    plan_result_derive(plan);
}
