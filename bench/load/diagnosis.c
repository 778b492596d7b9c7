#include "bench/load/diagnosis.h"

#include "bench/load/doubts.h"
#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/units.h"
#include "lib/measure/outages.h"

/* Less than this may be a worker's tick or two, and not the cap. */
#define NOTABLE_BACKLOG_NS (100 * NS_PER_MS)

/* One stream in this many may come in bursts by chance, when either machine is busy. */
enum {
    CHANCE_BURSTS_ONE_IN = 10
};

/* Fewer are counted, but any model has a few. */
enum {
    NOTABLE_REPETITION_ONE_IN = 10
};

static void explain_halt(const struct run_state *shared, struct bench_run *run)
{
    enum halt halt = shared->halt;
    switch (halt) {
    case HALT_NONE:
        break;
    case HALT_INTERRUPTED:
        text_list_add(&run->invalid_reasons, "interrupted");
        break;
    case HALT_WEDGED:
        text_list_add(&run->invalid_reasons, "the server wedged during the run");
        text_list_add(&run->notes,
                      "The server is wedged: no stream was advancing, and new one-token requests "
                      "hung too (%s), so the run stopped there. weir check --only hang/ looks for "
                      "the trigger.",
                      shared->halt_cause);
        break;
    case HALT_ALL_HANG:
        text_list_add(&run->invalid_reasons, "every request hung, so the run was ended early");
        text_list_add(&run->notes,
                      "The server starts its answers but ends none, even for a request that is "
                      "alone (%s). weir check --only hang/ looks into it.",
                      shared->halt_cause);
        break;
    case HALT_DEAD:
        text_list_add(&run->invalid_reasons, "the server went down during the run");
        text_list_add(
            &run->notes,
            "The server went down and takes no new connections (%s), so the run stopped there.",
            shared->halt_cause);
        break;
    case HALT_REFUSED:
        text_list_add(&run->invalid_reasons, "no request was accepted, so the run was ended early");
        break;
    case HALT_TOLD_TO_WAIT:
        text_list_add(&run->invalid_reasons,
                      "the target asked for a wait of %s, so the run was ended early",
                      shared->halt_cause);
        break;
    case HALT_CLIENT_FAULT:
        text_list_add(&run->invalid_reasons, "the client gave out, not the server: %s",
                      shared->halt_cause);
        break;
    }
}

/* Behind a gateway that answers for it, a server that is down is neither dead nor wedged. */
static void require_return(const struct run_state *shared, struct bench_run *run)
{
    if (shared->load->ride_through_ns == 0 || shared->halt != HALT_NONE) {
        return;
    }
    struct outages outages = outages_find(run);
    for (size_t i = 0; i < outages.count; i++) {
        if (outages.items[i].back_ns == OUTAGE_NEVER) {
            text_list_add(&run->invalid_reasons, "%s was still down when the run ended",
                          run->names[BY_URL].items[outages.items[i].url]);
        }
    }
    free(outages.items);
}

static void explain_hangs(struct bench_run *run)
{
    int64_t starved = bench_run_count(run, OUTCOME_HANG, REQUEST_OTHERS_ADVANCED);
    if (starved > 0) {
        text_list_add(&run->notes,
                      "%s request%s hung while other streams were advancing, which points to a "
                      "long queue, starvation or lost requests rather than a wedged server.",
                      units_count(starved).text, text_plural((size_t)starved));
    }
}

static void explain_buffering(struct bench_run *run)
{
    int64_t buffered = bench_run_count(run, OUTCOME_OK, REQUEST_BUFFERED);
    int64_t streams = bench_run_count(run, OUTCOME_OK, REQUEST_STREAMED);
    if (buffered > 0 && bench_run_figures(run, &(struct slo){0}).harness_lagged) {
        /* A harness that reads late makes bursts of its own, so these prove nothing. */
        for (size_t i = 0; i < run->records.count; i++) {
            LARGE_AT(&run->records, i)->flags &= (uint16_t)~REQUEST_BUFFERED;
        }
    } else if (buffered * CHANCE_BURSTS_ONE_IN > streams) {
        text_list_add(&run->notes,
                      "%s of %s streams were buffered: their tokens came in one lump or in bursts. "
                      "So ttft is later than the model's own, and a lump has no tpot or itl. Look "
                      "for a proxy or a wrapper that holds output back. A server may also hold a "
                      "tool call until it is whole.",
                      units_count(buffered).text, units_count(streams).text);
    }
}

static void explain_answers(const struct load *load, struct bench_run *run)
{
    int64_t ok = bench_run_count(run, OUTCOME_OK, 0);
    int64_t repetitive = bench_run_count(run, OUTCOME_OK, REQUEST_REPETITIVE);
    if (repetitive * NOTABLE_REPETITION_ONE_IN > ok) {
        text_list_add(&run->notes,
                      "%s of %s answers collapsed into repetition, which flatters speculative "
                      "decoding. %s",
                      units_count(repetitive).text, units_count(ok).text,
                      workload_holds_lengths(load->workload)
                          ? "A healthy model does that too when it is held past its end."
                          : "Look at the sampling settings, the chat template and the weights.");
    }
}

/* A brief answer is excused from limits on its pace only beside answers that have one. */
static void require_some_pace(struct bench_run *run)
{
    unsigned unseen = run->itl.count == 0 ? LATENCY_BIT(LATENCY_ITL) : 0;
    unseen |= LATENCY_BIT(LATENCY_TPOT);
    for (size_t i = 0; i < run->records.count; i++) {
        if (LARGE_AT(&run->records, i)->outcome == OUTCOME_OK &&
            LARGE_AT(&run->records, i)->paced_tokens > 0) {
            return;
        }
    }
    for (size_t i = 0; i < run->records.count; i++) {
        LARGE_AT(&run->records, i)->unmeasured |=
            LARGE_AT(&run->records, i)->outcome == OUTCOME_OK ? unseen : 0;
    }
}

static void blame_additions(const struct run_state *shared, struct measurements *measurements)
{
    const struct load *load = shared->load;
    if (measurements->sample.outcome == OUTCOME_OK || load->additions_cleared ||
        (shared->halt != HALT_NONE && shared->halt != HALT_REFUSED)) {
        return;
    }
    console_progress("finding out whether requests failed over something that Weir added");
    struct target target = load_lone_target(load, measurements->sample_target);
    char *finding = addition_trial_run(&target, &measurements->sample, load->concurrency);
    console_progress_end();
    if (finding == NULL) {
        return;
    }
    struct bench_run *run = &measurements->run;
    *ARRAY_ADD(&run->invalid_reasons) = finding;
    for (size_t i = 0; i < run->records.count; i++) {
        struct request_record *record = LARGE_AT(&run->records, i);
        record->flags |= record->outcome == measurements->sample.outcome ? REQUEST_CLIENT_FAULT : 0;
    }
}

static void explain_load(const struct run_state *shared, struct measurements *measurements)
{
    const struct load *load = shared->load;
    struct text_list *notes = &measurements->run.notes;
    if (measurements->warmup_failures > 0) {
        text_list_add(notes, "%s warm-up request%s failed, outside the figures: %s",
                      units_count(measurements->warmup_failures).text,
                      text_plural((size_t)measurements->warmup_failures),
                      measurements->warmup_cause);
    }
    if (measurements->waits > 0) {
        text_list_add(
            notes, "Streams waited out a Retry-After %s time%s, so fewer were open than asked.",
            units_count(measurements->waits).text, text_plural((size_t)measurements->waits));
    }
    if (measurements->suspended_ns > 0) {
        text_list_add(&measurements->run.invalid_reasons,
                      "Weir was suspended for %s during the run",
                      units_duration(measurements->suspended_ns).text);
    }
    if (shared->backlog_ns > NOTABLE_BACKLOG_NS) {
        text_list_add(notes,
                      "The cap on concurrency held the load back: what was due in the last %s was "
                      "still queued at the end, and was not sent.",
                      units_duration(shared->backlog_ns).text);
    }
    int64_t rows = workload_size(load->workload);
    if (rows > 0 && load->script == NULL && load->first_item + shared->schedule.position > rows) {
        text_list_add(notes, "The dataset ran out and was started over. Rows that are sent again "
                             "may hit the server's prefix cache.");
    }
}

void diagnose(const struct run_state *shared, struct measurements *measurements)
{
    blame_additions(shared, measurements);
    explain_halt(shared, &measurements->run);
    require_return(shared, &measurements->run);
    if (shared->halt != HALT_WEDGED && shared->halt != HALT_ALL_HANG) {
        explain_hangs(&measurements->run);
    }
    require_some_pace(&measurements->run);
    doubts_settle(shared->load, &measurements->run);
    explain_buffering(&measurements->run);
    explain_answers(shared->load, &measurements->run);
    explain_load(shared, measurements);
}
