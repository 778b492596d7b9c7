/* The report of `plan`. */
#include "lib/base/clock.h"
#include "reports/describe/describe.h"
#include "reports/describe/plan_charts.h"

#include <math.h>

static const char *limit_in_words(const char *limited_by)
{
    static const char *const words[][2] = {
        {"ttft", "the time to first token (ttft)"},
        {"ttfa", "the time to the answer's first token (ttfa)"},
        {"tpot", "the time per output token (tpot)"},
        {"itl", "the longest gap between tokens (itl)"},
        {"e2e", "the end-to-end time (e2e)"},
        {"errors", "failed requests"},
        {"backlog", "throughput: requests arrive faster than they finish"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_equal(limited_by, words[i][0])) {
            return words[i][1];
        }
    }
    return limited_by;
}

static bool is_prediction(const struct plan_result *plan)
{
    return plan->has_model && plan->points.count == 0;
}

static void add_capacity(struct text_list *sentences, const struct plan_result *plan)
{
    struct buffer slo = {0};
    buffer_append_text(&slo, "the SLO");
    if (slo_is_set(&plan->slo)) {
        buffer_append_text(&slo, " (");
        slo_append(&slo, &plan->slo);
        buffer_printf(&slo, " for %s of requests)", metric_text(UNIT_SHARE, plan->attainment).text);
    }
    const char *subject =
        is_prediction(plan) ? "Predicted from a saved model: one replica" : "The target";
    bool is_bound = plan->ending != PLAN_BRACKETED && !is_prediction(plan);
    if (plan->ending == PLAN_NO_LOAD_MEETS_SLO) {
        text_list_add(sentences, "%s load meets %s, however light.",
                      is_prediction(plan) ? "Predicted from a saved model: no" : "No", slo.data);
    } else if (plan->requests_per_s > 0) {
        text_list_add(sentences,
                      "%s carries %s%s requests/s, about %s concurrent streams, within %s.",
                      subject, is_bound ? "at least " : "", units_number(plan->requests_per_s).text,
                      metric_text(UNIT_NUMBER, plan->concurrency).text, slo.data);
    } else {
        text_list_add(sentences, "No load was shown to meet %s.", slo.data);
    }
    buffer_free(&slo);
    if (plan->speed > 0) {
        text_list_add(sentences, "That is the trace, with its own bursts, at %s times its speed.",
                      units_number(plan->speed).text);
    }
    if (plan->requests_per_s > 0 && plan->failing_requests_per_s > 0) {
        text_list_add(
            sentences,
            "It missed the SLO at %s requests/s, so the true capacity lies between the two.",
            units_number(plan->failing_requests_per_s).text);
    }
    if (plan->limited_by != NULL && !text_equal(plan->limited_by, "harness") &&
        plan->ending != PLAN_HARNESS_GAVE_OUT) {
        text_list_add(sentences, "The limit that binds is %s.", limit_in_words(plan->limited_by));
    }
}

static void add_basis(struct text_list *sentences, const struct plan_result *plan)
{
    const struct plan_point *point = plan_result_capacity_point(plan);
    if (plan->by_trials && is_prediction(plan)) {
        text_list_add(sentences,
                      "That model did not explain its target's trials, and was scaled to "
                      "them. Take these figures as rough.");
    } else if (plan->by_trials && plan->requests_per_s > 0) {
        text_list_add(sentences, "The model fitted to the target did not explain its trials, so "
                                 "the trials decided, and what is predicted is rough.");
    } else if (plan->has_model && point != NULL && point->confirmation) {
        text_list_add(
            sentences, "This was predicted by a model of the target, and confirmed on %s.",
            plan->speed > 0 ? "the hardest stretch of the trace" : "a hard stretch of the load");
    } else if (plan->has_model && !is_prediction(plan)) {
        text_list_add(sentences, "A model of the target predicts %s requests/s, unconfirmed.",
                      metric_text(UNIT_NUMBER, plan->predicted_requests_per_s).text);
    }
}

static void add_fleet(struct text_list *sentences, const struct plan_result *plan)
{
    struct buffer demand = {0};
    buffer_printf(&demand, "%s requests/s", metric_text(UNIT_NUMBER, plan->demand_per_s).text);
    if (plan->trace_requests_per_s > 0) {
        buffer_printf(&demand, " (the trace at %.3gx)",
                      plan->demand_per_s / plan->trace_requests_per_s);
    }
    struct buffer fleet = {0};
    buffer_printf(&fleet, "%.0f replica%s", plan->replicas, plan->replicas == 1 ? "" : "s");
    if (plan->gpus > 0) {
        buffer_printf(&fleet, " (%.0f GPU%s)", plan->gpus, plan->gpus == 1 ? "" : "s");
    }
    if (plan->routing != NULL && plan->replicas > 1) {
        buffer_printf(&fleet, " under simulated %s routing", plan->routing);
    }
    if (plan->replicas_given) {
        text_list_add(sentences, "At %s on %s, %s of requests are predicted to meet the SLO.",
                      demand.data, fleet.data,
                      metric_text(UNIT_SHARE, plan->at_demand.attainment).text);
    } else if (plan->replicas > 0) {
        text_list_add(sentences, "A demand of %s needs %s, with %s headroom.", demand.data,
                      fleet.data, metric_text(UNIT_SHARE, plan->headroom).text);
    } else if (plan->routing != NULL) {
        text_list_add(sentences, "No number of replicas carries %s under %s routing.", demand.data,
                      plan->routing);
    }
    buffer_free(&demand);
    buffer_free(&fleet);
    double fewest = NAN;
    double most = NAN;
    for (size_t i = 0; i < plan->periods.count; i++) {
        fewest = fmin(fewest, plan->periods.items[i].replicas);
        most = fmax(most, plan->periods.items[i].replicas);
    }
    if (fewest < most) {
        text_list_add(sentences,
                      "Taken one by one, the %zu periods of the trace need from %.0f to %.0f.",
                      plan->periods.count, fewest, most);
    }
}

static void add_cost(struct text_list *sentences, const struct plan_result *plan)
{
    if (plan->cost_per_million_tokens > 0 || plan->cost_per_million_output_tokens > 0) {
        text_list_add(sentences,
                      "At capacity and %.2f per GPU hour, the cost is %s per million output "
                      "tokens, or %s per million counting input too.",
                      plan->gpu_hour_price,
                      metric_text(UNIT_NUMBER, plan->cost_per_million_output_tokens).text,
                      metric_text(UNIT_NUMBER, plan->cost_per_million_tokens).text);
    }
}

static void add_verdict(struct document *document, const struct assessment *assessment)
{
    static const char *const openings[PLAN_ENDING_COUNT] = {
        [PLAN_HARNESS_GAVE_OUT] =
            "The harness gave out before the target; give it more idle cores.",
        [PLAN_REACHED_LIMIT] = "The search reached its limit of rate or time before it was done.",
        [PLAN_INTERRUPTED] = "The search was interrupted.",
        [PLAN_TARGET_FAILED] = "The target died or wedged under load, and did not recover.",
    };
    const struct plan_result *plan = &assessment->result->plan;
    if (openings[plan->ending] != NULL && assessment->result->invalid_reasons.count == 0) {
        text_list_add(&document->verdict, "%s", openings[plan->ending]);
    } else {
        describe_invalid(document, assessment);
    }
    add_capacity(&document->verdict, plan);
    add_basis(&document->verdict, plan);
    add_fleet(&document->verdict, plan);
    add_cost(&document->verdict, plan);
}

static void add_tiles(struct document *document, const struct plan_result *plan)
{
    const struct {
        const char *label;
        enum metric_unit unit;
        double value;
        const char *remark;
    } tiles[] = {
        {"requests/s", UNIT_NUMBER, plan->requests_per_s,
         is_prediction(plan) ? "predicted" : "measured"},
        {"trace speed", UNIT_NUMBER, plan->speed, "on one replica"},
        {"concurrent streams", UNIT_NUMBER, plan->concurrency, "on average"},
        {"output tokens/s", UNIT_NUMBER, plan->output_tokens_per_s, "at capacity"},
        {"replicas", UNIT_COUNT, plan->replicas, "for the demand"},
        {"GPUs", UNIT_COUNT, plan->gpus, "for the demand"},
        {"cost per million", UNIT_NUMBER, plan->cost_per_million_output_tokens, "output tokens"},
    };
    for (size_t i = 0; i < COUNT_OF(tiles); i++) {
        if (tiles[i].value > 0) {
            document_add_tile(document, tiles[i].label,
                              metric_text(tiles[i].unit, tiles[i].value).text, tiles[i].remark,
                              TONE_PLAIN);
        }
    }
}

static const enum latency shown_latencies[] = {LATENCY_TTFT, LATENCY_TPOT, LATENCY_E2E};

/* The median of each latency, and the percentile that was asked for. */
static struct block *add_latency_table(struct document *document, const struct plan_result *plan,
                                       const char *first, const char *second)
{
    struct block *table = document_add(document, BLOCK_TABLE);
    table_add_column(table, first, false);
    table_add_column(table, second, true);
    for (size_t i = 0; i < COUNT_OF(shown_latencies); i++) {
        for (int at_goal = shown_latencies[i] == LATENCY_E2E; at_goal <= 1; at_goal++) {
            char *name = text_format("%s p%g", latency_name(shown_latencies[i]),
                                     at_goal ? plan->attainment * 100 : 50);
            table_add_column(table, name, true);
            free(name);
        }
    }
    table_add_column(table, "in SLO", true);
    return table;
}

static void add_latencies(struct block *table, enum tone tone, const struct forecast *figures)
{
    for (size_t i = 0; i < COUNT_OF(shown_latencies); i++) {
        const double *values_ms = figures->latency_ms[shown_latencies[i]];
        if (shown_latencies[i] != LATENCY_E2E) {
            table_add_cell(table, tone, "%s", metric_text(UNIT_MS, values_ms[PERCENTILE_50]).text);
        }
        table_add_cell(table, tone, "%s", metric_text(UNIT_MS, values_ms[PERCENTILE_OF_GOAL]).text);
    }
    table_add_cell(table, tone, "%s", metric_text(UNIT_SHARE, figures->attainment).text);
}

static void add_outcome(struct block *table, const struct plan_point *point)
{
    if (point->met) {
        table_add_cell(table, TONE_GOOD, point->confirmation ? "confirmed" : "met");
    } else if (text_equal(point->limited_by, "unmeasured")) {
        table_add_cell(table, TONE_MUTED, "not measured");
    } else if (point->limited_by != NULL) {
        table_add_cell(table, TONE_BAD, "missed: %s", point->limited_by);
    } else {
        table_add_cell(table, TONE_MUTED, "too close to call");
    }
}

static void add_trials(struct document *document, const struct assessment *assessment)
{
    const struct plan_result *plan = &assessment->result->plan;
    struct block *table = add_latency_table(document, plan, "Trial", "requests");
    table_add_column(table, "Result", false);
    for (size_t i = 0; i < assessment->runs.count; i++) {
        const struct plan_point *point = &plan->points.items[i];
        struct forecast measured = plan_measured(&assessment->runs.items[i], plan->attainment);
        table_add_cell(table, TONE_PLAIN, "%s%s", offered_load_text(&point->run.load).text,
                       point->probe ? ", probe" : "");
        table_add_cell(table, TONE_PLAIN, "%s",
                       units_count(assessment->runs.items[i].figures.sent).text);
        add_latencies(table, TONE_PLAIN, &measured);
        add_outcome(table, point);
        if (point->predicted.requests_per_s > 0) {
            table_add_cell(table, TONE_MUTED, "predicted");
            table_add_cell(table, TONE_MUTED, "%s", "");
            add_latencies(table, TONE_MUTED, &point->predicted);
            table_add_cell(table, point->agreed ? TONE_MUTED : TONE_WARN,
                           point->agreed ? "agrees" : "differs");
        }
    }
    const struct plan_point *point = plan_result_capacity_point(plan);
    bool met_higher = false;
    for (size_t i = 0; i < plan->points.count; i++) {
        const struct plan_point *other = &plan->points.items[i];
        met_higher |= other->met && other->run.load.rate_per_s > plan->requests_per_s;
    }
    if (met_higher && plan->has_model) {
        document_add_note(document, TONE_PLAIN,
                          "A higher load met the SLO in a short trial, but cannot be relied on to "
                          "meet it for long.");
    }
    if (point != NULL && point->needed_attainment < plan->attainment) {
        document_add_note(document, TONE_PLAIN,
                          "The stretch that was sent starts %.0f s into the trace. It needed %s "
                          "within the SLO, as the rest of the trace is easier.",
                          point->trace_from_s,
                          metric_text(UNIT_SHARE, point->needed_attainment).text);
    }
}

static void add_forecasts(struct document *document, const struct plan_result *plan)
{
    bool has_fleet = plan->at_demand.requests_per_s > 0;
    if (!has_fleet && (!is_prediction(plan) || plan->curve.count == 0)) {
        return;
    }
    struct block *table = add_latency_table(document, plan, "Predicted", "replicas");
    for (size_t i = 0; is_prediction(plan) && i < plan->curve.count; i++) {
        table_add_cell(table, TONE_PLAIN, "%s req/s",
                       metric_text(UNIT_NUMBER, plan->curve.items[i].requests_per_s).text);
        table_add_cell(table, TONE_PLAIN, "1");
        add_latencies(table, TONE_PLAIN, &plan->curve.items[i]);
    }
    if (has_fleet) {
        table_add_cell(table, TONE_PLAIN, "the demand");
        table_add_cell(table, TONE_PLAIN, "%.0f", plan->replicas);
        add_latencies(table, TONE_PLAIN, &plan->at_demand);
    }
}

static struct units_text limit_text(double limit)
{
    return limit > 0 ? units_count(llround(limit)) : (struct units_text){"no limit seen"};
}

static void add_model(struct document *document, const struct server_model *model)
{
    const double *cost_s = model->cost_s;
    const double tokens = 1000;
    double prompt_s = cost_s[COST_PROMPT] + tokens * (cost_s[COST_PREFILL_TOKEN] +
                                                      tokens / 2 * cost_s[COST_PREFILL_PAIR]);
    double wait_s = cost_s[COST_TRANSIT] + cost_s[COST_DELAY] + tokens * cost_s[COST_DELAY_TOKEN];
    double sequence_s = cost_s[COST_CONTEXT_TOKEN] * tokens;
    double full_s = cost_s[COST_SEQUENCE] * pow(model->most_running, model->sequence_power) +
                    sequence_s * model->most_running;
    double ms = clock_to_ms(NS_PER_S);
    document_add_heading(document, "The model, for prompts of 1,000 tokens");
    document_add_fact(
        document, "Step", "%s alone, %s with %.0f sequences",
        metric_text(UNIT_MS, (cost_s[COST_STEP] + cost_s[COST_SEQUENCE] + sequence_s) * ms).text,
        metric_text(UNIT_MS, (cost_s[COST_STEP] + full_s) * ms).text, model->most_running);
    document_add_fact(document, "Prompt", "%s that holds up others, %s that does not",
                      metric_text(UNIT_MS, prompt_s * ms).text,
                      metric_text(UNIT_MS, wait_s * ms).text);
    document_add_fact(document, "Slots", "%s", limit_text(model->slots).text);
    document_add_fact(document, "KV tokens", "%s", limit_text(model->kv_tokens).text);
    if (model->max_open > 0) {
        document_add_fact(document, "Rejects", "beyond %.0f open requests", model->max_open);
    }
    document_add_fact(document, "Prefix cache", "%s%s",
                      model->cache_tokens > 0 ? limit_text(model->cache_tokens).text : "none seen",
                      model->cache_tokens > 0 ? " tokens or more" : "");
    document_add_fact(document, "Fit",
                      "median error %.1f%%; capacities allow for a target %.0f%% slower",
                      model->error * 100, model->margin * 100);
}

void describe_plan(struct document *document, const struct assessment *assessment)
{
    const struct plan_result *plan = &assessment->result->plan;
    add_verdict(document, assessment);
    add_tiles(document, plan);
    if (assessment->runs.count > 0) {
        add_trials(document, assessment);
    }
    add_forecasts(document, plan);
    describe_failures(document, assessment);
    describe_notes(document, assessment);
    if (plan->has_model) {
        add_model(document, &plan->model);
    }
    if (document->is_page) {
        plan_charts_add(document, assessment);
    }
}
