/* Fits a workload to its target, before the run. */
#include "bench/workload/agent.h"
#include "bench/workload/workload_state.h"
#include "lib/base/random.h"
#include "lib/base/units.h"

#include <math.h>
#include <string.h>

/* A count outside these is no tokenizer's: the target makes its usage up. */
#define MIN_TOKENS_PER_WORD 0.25
#define MAX_TOKENS_PER_WORD 8.0

enum {
    /* Enough for an answer to a prompt of one word to end by itself. */
    PROBE_ANSWER_TOKENS = 8,
    /* Caches keep only whole blocks, or prompts of some length: up to 4,096 tokens in hosted APIs.
     */
    CACHED_PROMPT_TOKENS = 4096 + 256,
};

static int64_t tokens_in_all(const struct workload *workload, const struct target *target,
                             int64_t item)
{
    int64_t tokens = workload_turn(workload, item, 0).is_filler ? 0 : workload->template_tokens;
    int64_t longest_answer = spread_usual_max(&workload->settings.output_tokens);
    for (int32_t i = 0; i < workload_turns(workload, item); i++) {
        struct dataset_turn turn = workload_turn(workload, item, i);
        tokens += turn.input_tokens;
        if (target->dialect->generates) {
            tokens += longest_answer > 0 ? longest_answer : turn.output_tokens;
        }
    }
    return tokens;
}

static struct probe_result probe_with(struct target *target, const struct request *request)
{
    struct probe_result probe = profile_negotiate(target, request, NULL);
    int64_t *least_ns = &target->profile.lone_wait_ns;
    *least_ns = probe.wait_ns > 0 && (*least_ns == 0 || probe.wait_ns < *least_ns) ? probe.wait_ns
                                                                                   : *least_ns;
    return probe;
}

/* Whether the count falls when `request` is sent again; also true if that cannot be seen. */
static bool omits_cached(const struct target *target, const struct request *request,
                         struct usage first)
{
    struct usage again = first.input >= 0 ? profile_probe(target, request, NULL).usage : first;
    return again.input < 0 || again.input + MAX(again.cached, 0) < first.input;
}

/* With prompts and answers of those lengths. */
static int64_t longest_conversation(const struct workload_settings *settings, int64_t answer,
                                    int64_t prompt)
{
    int64_t rounds =
        settings->tool_turns * (spread_usual_max(&settings->tool_result_tokens) + answer);
    return settings->turns * (prompt + answer + rounds) -
           (int64_t)(settings->turns - 1) * settings->prefix_tokens;
}

/* A prompt as long as the run's longest is cached if any of them is. */
static int64_t cached_prompt_tokens(const struct workload *workload, const struct target *target)
{
    const struct workload_settings *settings = &workload->settings;
    int64_t longest = settings->dataset == NULL
                          ? longest_conversation(settings, settings->output_tokens.max,
                                                 settings->input_tokens.max) -
                                settings->output_tokens.max
                          : 0;
    for (int64_t i = 0; i < workload_size(workload) && longest < CACHED_PROMPT_TOKENS; i++) {
        int32_t answer = workload_turn(workload, i, workload_turns(workload, i) - 1).output_tokens;
        int64_t tokens =
            tokens_in_all(workload, target, i) - (target->dialect->generates ? answer : 0);
        /* Twice, since the length of a row's text is an estimate. */
        longest = MAX(longest, 2 * tokens);
    }
    int64_t room = target->max_context > 0 ? target->max_context * 3LL / 4 : INT32_MAX;
    return MIN(MIN(longest, room), CACHED_PROMPT_TOKENS);
}

/* What a word costs, by a second and longer prompt; NAN if that fails. Where the run's prompts may
 * be cached, it also learns whether that lowers their count. */
static double calibrate(const struct workload *workload, struct target *target,
                        const struct dialect *dialect, int64_t shortest_tokens)
{
    const struct workload_settings *settings = &workload->settings;
    struct buffer text = {0};
    buffer_append_text(&text, FILLER_START);
    filler_append_all(&workload->filler, &text, random_entropy());
    struct request request = {dialect, settings->stream, text.data, .max_tokens = 1};
    struct usage usage = probe_with(target, &request).usage;
    double words = (double)workload->filler.words.count;
    double per_word = usage.input >= 0 ? (double)(usage.input - shortest_tokens) / words : NAN;
    target->profile.counts_prompts =
        per_word >= MIN_TOKENS_PER_WORD && per_word <= MAX_TOKENS_PER_WORD;
    if (target->profile.counts_prompts &&
        (settings->dataset != NULL || settings->turns > 1 || settings->tool_turns > 0 ||
         settings->prefix_tokens > 0)) {
        int64_t tokens = cached_prompt_tokens(workload, target);
        if (tokens > usage.input) {
            buffer_truncate(&text, strlen(FILLER_START));
            filler_append(&workload->filler, &text, random_entropy(),
                          llround((double)tokens / per_word * workload->filler.tokens_per_word));
            request.text = text.data;
            usage = profile_probe(target, &request, NULL).usage;
        }
        target->profile.omits_cached = omits_cached(target, &request, usage);
    }
    buffer_free(&text);
    return per_word;
}

static void size_prompts(struct workload *workload, int64_t shortest_tokens, double per_word,
                         struct text_list *notes)
{
    workload->template_tokens = (int32_t)MAX(shortest_tokens - 1, 0);
    workload->filler.tokens_per_word = isnan(per_word) ? 1 : per_word;
    int32_t least = (int32_t)spread_usual_min(&workload->settings.input_tokens);
    if (least > 0 && least <= shortest_tokens) {
        text_list_add(notes,
                      "The target's template takes %d tokens, which leaves prompts of %d no "
                      "room to differ; they are all alike, and may be longer than requested.",
                      workload->template_tokens, least);
    }
}

bool workload_holds_lengths(const struct workload *workload)
{
    bool holds = workload->settings.output_tokens.max > 0;
    for (size_t i = 0; !holds && i < workload->dataset.turns.count; i++) {
        holds = LARGE_AT(&workload->dataset.turns, i)->holds_length;
    }
    return holds;
}

/* vLLM refuses tools unless it was started with a parser for calls, or is told to make none. */
static void probe_tools(struct workload *workload, const struct target *target, const char *who,
                        struct text_list *notes)
{
    struct request request = {.text = FILLER_START,
                              .stream = workload->settings.stream,
                              .max_tokens = 1,
                              .tools = agent_tools,
                              .tool_count = AGENT_TOOL_COUNT};
    if (profile_probe(target, &request, NULL).outcome != OUTCOME_HTTP_ERROR) {
        return;
    }
    request.tool_choice = TOOL_CHOICE_NONE;
    if (profile_probe(target, &request, NULL).outcome == OUTCOME_OK) {
        workload->forbids_calls = true;
        text_list_add(notes, "%s takes tools only with tool_choice none, so every call is made up.",
                      who);
    }
}

bool workload_probe(struct workload *workload, struct target *target, bool sizes_prompts,
                    const char *who, struct text_list *notes)
{
    const struct dataset_row *row = workload_row(workload, 0);
    const struct dialect *dialect =
        row != NULL && row->dialect != NULL ? row->dialect : target->dialect;
    bool holds = workload_holds_lengths(workload) && dialect->generates;
    struct request request = {
        .dialect = dialect,
        .text = FILLER_START,
        .max_tokens = holds ? PROBE_ANSWER_TOKENS : 1,
        .stream = workload->settings.stream,
        .ignore_eos = holds,
    };
    struct probe_result probe = probe_with(target, &request);
    bool sent_ignore_eos =
        holds && (target->profile.refused & FEATURE_BIT(FEATURE_IGNORE_EOS)) == 0 &&
        cJSON_GetObjectItemCaseSensitive(target->extra_body, "ignore_eos") == NULL;
    if (sent_ignore_eos && probe.stopped_early) {
        text_list_add(notes, "%s ignores ignore_eos, so answers may be shorter than requested.",
                      who);
    }
    if (probe.usage.input >= 0) {
        double per_word = calibrate(workload, target, dialect, probe.usage.input);
        if (!isnan(per_word) && !target->profile.counts_prompts) {
            text_list_add(notes, "%s's count of input tokens does not follow the prompt.", who);
        } else if (sizes_prompts) {
            size_prompts(workload, probe.usage.input, per_word, notes);
        }
    }
    if (workload->settings.tool_turns > 0 && probe.outcome == OUTCOME_OK) {
        probe_tools(workload, target, who, notes);
    }
    profile_explain(target, who, notes);
    return probe.outcome != OUTCOME_HANG;
}

/* Of a mix, the smallest: which model an item asks depends on how many rows are left before it. */
static int32_t smallest_context(const struct workload *workload, const struct target *target)
{
    const struct text_list *mix = &workload->settings.mix.names;
    int32_t context = target->max_context;
    for (size_t i = 0; i < mix->count; i++) {
        context = MIN(context, target_model_context(target, mix->items[i]));
    }
    return context;
}

static bool leave_out_long_rows(struct workload *workload, const struct target *target,
                                struct text_list *notes, struct error *error)
{
    struct dataset *dataset = &workload->dataset;
    size_t total = dataset->rows.count;
    size_t kept = 0;
    int64_t first_line = 0;
    int32_t *contexts = MEMORY_NEW(int32_t, dataset->models.count + 1);
    for (size_t i = 0; i < dataset->models.count; i++) {
        contexts[i] = target_model_context(target, dataset->models.items[i]);
    }
    int32_t context = workload->max_context;
    for (size_t i = 0; i < total; i++) {
        const struct dataset_row *row = LARGE_AT(&dataset->rows, i);
        int32_t own = dataset->models.count > 0 ? contexts[workload_model(workload, (int64_t)i)]
                                                : workload->max_context;
        if (tokens_in_all(workload, target, (int64_t)i) > own) {
            context = first_line > 0 ? context : own;
            first_line = first_line > 0 ? first_line : row->line;
        } else if (kept++ < i) {
            *LARGE_AT(&dataset->rows, kept - 1) = *row;
        }
    }
    free(contexts);
    dataset->rows.count = kept;
    if (kept == 0) {
        return error_set(error,
                         "every row of %s, with its answer, is longer than the model's "
                         "context of %d tokens",
                         workload->settings.dataset, context);
    }
    if (kept < total) {
        bool estimated = dataset->tokenizer == NULL && (dataset->is_log || !dataset->is_trace);
        char *place = dataset_short_place(dataset, first_line);
        text_list_add(notes,
                      "Left out %s of %s rows as too long for the model's context of %s "
                      "tokens%s. The first is on %s.",
                      units_count((int64_t)(total - kept)).text, units_count((int64_t)total).text,
                      units_count(context).text,
                      estimated ? ", by an estimate that --tokenizer would make exact" : "", place);
        free(place);
    }
    return true;
}

static void note_long_synthetic(const struct workload *workload, const struct target *target,
                                struct text_list *notes)
{
    const struct workload_settings *settings = &workload->settings;
    int64_t answer = target->dialect->generates ? spread_usual_max(&settings->output_tokens) : 0;
    int64_t longest =
        longest_conversation(settings, answer, spread_usual_max(&settings->input_tokens));
    if (longest <= workload->max_context &&
        settings->input_tokens.max + (answer > 0 ? settings->output_tokens.max : 0) >
            workload->max_context) {
        text_list_add(notes, "The longest requests are cut to the model's context of %s tokens.",
                      units_count(workload->max_context).text);
    } else if (longest > workload->max_context) {
        text_list_add(notes, "Requests reach %s tokens, but the model's context is %s.",
                      units_count(longest).text, units_count(workload->max_context).text);
    }
}

bool workload_fit(struct workload *workload, const struct target *target, struct text_list *notes,
                  struct error *error)
{
    const struct dataset *dataset = &workload->dataset;
    if (dataset->rows_left_out > 0) {
        text_list_add(notes, "Left out %s row%s with nothing to send: %s.",
                      units_count(dataset->rows_left_out).text,
                      text_plural((size_t)dataset->rows_left_out), dataset->first_left_out);
    }
    workload->max_context = smallest_context(workload, target);
    if (target->max_context > 0 && dataset->rows.count == 0) {
        note_long_synthetic(workload, target, notes);
    }
    return target->max_context == 0 || dataset->rows.count == 0 ||
           leave_out_long_rows(workload, target, notes, error);
}
