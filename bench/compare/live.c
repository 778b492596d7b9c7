#include "bench/compare/live.h"

#include "bench/load/run.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "reports/result/assessment.h"

#include <math.h>

enum side {
    BASE,
    NEW,
    SIDES,
};

enum {
    /* Time enough for an error rate to fail. What is still missing after so many rounds will stay
     * so. Rounds lost to the harness's lag do not count, as a busy spell may pass. */
    PATIENCE_ROUNDS = 20,
    MAX_ROUNDS = 2000, /* each judges all before it again */
};

struct live {
    struct load load;
    struct compare_request *request;
    struct result *sides[SIDES];
    int64_t rounds;
    int64_t lagged_rounds;
    int64_t invalid_rounds;
    struct text_list invalid_reasons; /* of the last such round */
    enum halt halt;
    enum side halted;
    struct text_list notes;
};

/* Both sides get the same items, lengths, arrivals and text. */
static enum halt run_side(struct live *live, enum side side, struct bench_run *run)
{
    struct load load = live->load;
    const struct target *targets = load.targets;
    load.targets = &targets[side];
    load.target_count = 1;
    /* One server on both sides would find the text in its cache. */
    load.salt += side == NEW && text_equal(targets[BASE].url, targets[NEW].url);
    return run_load(&load, run);
}

static void move_on(struct live *live, const struct bench_run *runs)
{
    live->rounds++;
    live->load.seed++;
    live->load.salt = random_entropy();
    live->load.suspect = NULL;
    if (live->load.speed == 0) {
        live->load.first_item += live->load.warmup.requests +
                                 (int64_t)MAX(runs[BASE].records.count, runs[NEW].records.count);
    }
}

/* True if the round counts. The first only warms both targets up. */
static bool run_round(struct live *live)
{
    struct bench_run runs[SIDES] = {0};
    struct text_list reasons = {0};
    bool lagged = false;
    /* The sides take turns to go first, so that a drift falls on both alike. */
    for (int turn = 0; turn < SIDES && live->halt == HALT_NONE; turn++) {
        live->halted = (enum side)((live->rounds + turn) % SIDES);
        struct bench_run *run = &runs[live->halted];
        live->halt = run_side(live, live->halted, run);
        text_list_free(&live->notes);
        texts_merge(&live->notes, &run->notes);
        if (live->halt != HALT_NONE) {
            text_list_free(&reasons);
        }
        struct measured_run measured = {run,
                                        bench_run_figures(run, &live->sides[NEW]->bench.gate.slo)};
        measured_run_list_invalid(&measured, &reasons);
        lagged |= measured.figures.harness_lagged;
    }
    live->lagged_rounds += lagged;
    bool counts = live->rounds > 0 && reasons.count == 0;
    if (reasons.count > 0) {
        if (live->rounds > 0 && live->halt == HALT_NONE) {
            live->invalid_rounds++;
            console_line("a round is left out: %s", reasons.items[0]);
        }
        text_list_free(&live->invalid_reasons);
        live->invalid_reasons = reasons;
    }
    move_on(live, runs);
    for (int side = 0; side < SIDES; side++) {
        if (counts) {
            *ARRAY_ADD(&live->sides[side]->bench.runs) = runs[side];
        } else {
            bench_run_free(&runs[side]);
        }
    }
    return counts;
}

static bool can_be_settled(const struct live *live, const struct result *result)
{
    bool lacks_figure = result->compare.comparisons.count == 0 || result->invalid_reasons.count > 0;
    for (size_t i = 0; i < result->compare.comparisons.count; i++) {
        lacks_figure |= isnan(result->compare.comparisons.items[i].change);
    }
    return live->rounds - live->lagged_rounds < (lacks_figure ? PATIENCE_ROUNDS : MAX_ROUNDS);
}

static void show(const struct live *live, const struct result *result)
{
    struct buffer line = {0};
    for (size_t i = 0; i < result->compare.comparisons.count; i++) {
        const struct comparison *row = &result->compare.comparisons.items[i];
        buffer_printf(&line, "%s %s %s%s", i > 0 ? "," : "", row->name,
                      comparison_change_text(row, row->change).text,
                      row->verdict == VERDICT_INCONCLUSIVE ? "?" : "");
    }
    console_line("round %zu:%s", live->sides[BASE]->bench.runs.count, buffer_text(&line));
    buffer_free(&line);
}

static void explain(const struct live *live, struct result *result, bool ran_out_of_time)
{
    const char *reason = live->invalid_reasons.count > 0 ? live->invalid_reasons.items[0] : "";
    const char *who = live->halted == NEW ? "new" : "base";
    bool broke = live->halt == HALT_WEDGED || live->halt == HALT_ALL_HANG ||
                 live->halt == HALT_DEAD || live->halt == HALT_REFUSED;
    if (broke && live->halted == NEW) {
        check_result_add(&result->check, "survival", VERDICT_FAIL, "%s", reason)
            ->evidence.expected = text_copy("the new target carries the load that the base did");
    } else if (live->halt == HALT_INTERRUPTED) {
        text_list_add(&result->invalid_reasons, "interrupted");
    } else if (live->halt != HALT_NONE) {
        text_list_add(&result->invalid_reasons, "on the %s side, %s", who, reason);
    } else if (result->compare.comparisons.count == 0 && live->invalid_rounds > 0) {
        text_list_add(&result->invalid_reasons, "no round was valid: %s", reason);
    } else if (result->compare.comparisons.count == 0) {
        text_list_add(&result->invalid_reasons, "--time-limit left no time for a round");
    } else if (live->invalid_rounds > 0) {
        text_list_add(&result->notes, "%s of %s rounds were left out as invalid. In the last, %s.",
                      units_count(live->invalid_rounds).text, units_count(live->rounds - 1).text,
                      reason);
    }
    if (ran_out_of_time) {
        text_list_add(&result->notes, "--time-limit came before a verdict. The change may lie near "
                                      "the tolerance, or the machine may be too noisy for that.");
    }
    texts_merge(&result->notes, &live->sides[NEW]->notes);
    texts_merge(&result->notes, &live->notes);
}

struct result *live_compare(const struct load *load, struct compare_request *request,
                            int64_t time_limit_ns, struct error *error)
{
    struct live live = {
        *load,
        request,
        {request->base.set.results.items->result, request->new.set.results.items->result}};
    request->is_paired = true;
    int64_t began_ns = clock_now_ns();
    int64_t round_ns = 0;
    bool has_time = true;
    /* With no runs, this only checks the request. */
    struct result *result = compare_results(request, error);
    if (result != NULL) {
        text_list_free(&result->invalid_reasons);
    }
    while (result != NULL && live.halt == HALT_NONE && result_status(result) == STATUS_NO_VERDICT &&
           can_be_settled(&live, result) &&
           (has_time = clock_now_ns() + round_ns - began_ns <= time_limit_ns)) {
        if (run_round(&live)) {
            result_destroy(result);
            result = compare_results(request, error);
            if (result != NULL) {
                show(&live, result);
            }
        }
        round_ns = (clock_now_ns() - began_ns) / live.rounds;
    }
    if (result != NULL) {
        explain(&live, result, !has_time);
        result->started_s = live.sides[NEW]->started_s;
        result->duration_ns = clock_now_ns() - began_ns;
    }
    text_list_free(&live.invalid_reasons);
    text_list_free(&live.notes);
    return result;
}
