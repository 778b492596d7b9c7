#include "bench/load/doubts.h"

enum {
    MIN_CONTEXT = 256, /* the least that llama.cpp gives a slot */
    /* Speculative decoding ends up to a step from a limit. */
    LIMIT_SLACK_TOKENS = 8,
};

/* Lengths at which a limit of the target's own could end an answer. No answer goes beyond a limit.
 */
struct limits {
    int64_t output;
    int64_t total;
};

static int64_t total_of(const struct request_record *record)
{
    return (int64_t)record->input_tokens + record->output_tokens;
}

static struct limits find_limits(const struct load *load, const struct bench_run *run)
{
    struct limits limits = {TOKENS_MIN_OWN_CAP,
                            MAX(load->targets->max_context, MIN_CONTEXT) - LIMIT_SLACK_TOKENS};
    for (size_t i = 0; i < run->records.count; i++) {
        const struct request_record *record = LARGE_AT(&run->records, i);
        if (record->outcome == OUTCOME_OK) {
            limits.output = MAX(limits.output, record->output_tokens - LIMIT_SLACK_TOKENS);
            limits.total = MAX(limits.total, total_of(record) - LIMIT_SLACK_TOKENS);
        }
    }
    return limits;
}

static void flag_doubts(const struct load *load, struct bench_run *run, int64_t *counts)
{
    struct limits limits = find_limits(load, run);
    for (size_t i = 0; i < run->records.count; i++) {
        struct request_record *record = LARGE_AT(&run->records, i);
        bool met_limit =
            record->doubt == DOUBT_SHORT_OF_CAP &&
            (record->output_tokens >= limits.output || total_of(record) >= limits.total);
        if (record->doubt != DOUBT_NONE && !met_limit) {
            record->flags |= REQUEST_IN_DOUBT;
            counts[record->doubt]++;
        }
    }
}

static void note_unconfirmed(struct bench_run *run, enum request_flag flag, const char *what)
{
    int64_t count = bench_run_count(run, OUTCOME_OK, flag);
    if (count > 0) {
        text_list_add(&run->notes,
                      "For %s of %s requests, usage counts more %s tokens than the text can "
                      "hold. They are in the rates, but no requirement passes on them.",
                      units_count(count).text,
                      units_count(bench_run_count(run, OUTCOME_OK, 0)).text, what);
    }
}

void doubts_settle(const struct load *load, struct bench_run *run)
{
    static const char *const explanations[DOUBT_COUNT] = {
        [DOUBT_NO_TEXT] = "had no text for the tokens that they spent: it was lost, or was special "
                          "tokens or undeclared reasoning",
        [DOUBT_SHORT_OF_CAP] = "said that a limit had cut them, but were short of their cap and of "
                               "any limit that the run shows",
        [DOUBT_WORK_UNDONE] = "lacked a tool call or whole JSON, and did not say whether a stop "
                              "string or a limit had cut them",
    };
    int64_t counts[DOUBT_COUNT] = {0};
    flag_doubts(load, run, counts);
    int64_t ok = bench_run_count(run, OUTCOME_OK, 0);
    int64_t empty = bench_run_count(run, OUTCOME_OK, REQUEST_EMPTY);
    /* A model may now and then end its turn at once, but not as a rule. */
    if (2 * empty > ok) {
        text_list_add(
            &run->invalid_reasons,
            "%s of %s answers had no text; if the model reasons unseen, raise --output-tokens",
            units_count(empty).text, units_count(ok).text);
        counts[DOUBT_NO_TEXT] = 0;
    }
    double judged =
        (double)((int64_t)run->records.count - bench_run_count(run, OUTCOME_CANCELLED, 0));
    double failed = judged - (double)ok;
    double doubted = (double)bench_run_count(run, OUTCOME_OK, REQUEST_IN_DOUBT);
    bool decides = failed / judged <= load->max_error_rate &&
                   (failed + doubted) / judged > load->max_error_rate;
    for (int i = DOUBT_NONE + 1; i < DOUBT_COUNT; i++) {
        if (counts[i] > 0) {
            text_list_add(decides ? &run->invalid_reasons : &run->notes, "%s of %s answers %s%s",
                          units_count(counts[i]).text, units_count(ok).text, explanations[i],
                          decides ? "" : ".");
        }
    }
    note_unconfirmed(run, REQUEST_UNCONFIRMED_INPUT, "input");
    note_unconfirmed(run, REQUEST_UNCONFIRMED_OUTPUT, "output");
}
