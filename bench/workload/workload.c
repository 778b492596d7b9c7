/* A workload's settings, and which lengths each item has. */
#include "bench/workload/chat_row.h"
#include "bench/workload/workload_state.h"
#include "lib/base/console.h"
#include "lib/base/units.h"
#include "lib/client/budget.h"

#include <inttypes.h>

enum {
    DEFAULT_SYNTHETIC_TOKENS = 128,
    DEFAULT_ANSWER_CAP = 256,  /* for a row that gives no length */
    CONTEXT_SLACK_TOKENS = 16, /* for a prompt that comes out a little longer than asked */
    MIN_FILLER_WORDS = 16,
    IMAGE_COPIES = 4,
    BYTES_PER_PROMPT_TOKEN = 64, /* while requests are made: a few prompts, in a few copies each */
};

static bool set_up_synthetic(struct workload_settings *settings, struct error *error)
{
    const struct spread usual = {DEFAULT_SYNTHETIC_TOKENS, DEFAULT_SYNTHETIC_TOKENS};
    struct spread *input = &settings->input_tokens;
    if (input->max == 0) {
        *input = (struct spread){usual.min + settings->prefix_tokens,
                                 usual.max + settings->prefix_tokens};
    }
    settings->output_tokens = settings->output_tokens.max > 0 ? settings->output_tokens : usual;
    settings->prefix_count = MAX(settings->prefix_count, 1);
    settings->turns = MAX(settings->turns, 1);
    if (settings->prompt_field != NULL) {
        return error_set(error, "--prompt-field needs --dataset");
    }
    if (settings->prefix_tokens > spread_usual_min(input)) {
        return error_set(error,
                         "--prefix-tokens %d is more than the %" PRId64
                         " input tokens that it is part of",
                         settings->prefix_tokens, spread_usual_min(input));
    }
    input->min = MAX(input->min, settings->prefix_tokens);
    return true;
}

static void tell_members(const struct workload *workload, enum member_handling handling,
                         const char *verb)
{
    struct buffer names = {0};
    for (size_t i = 0; i < workload->dataset.members.count; i++) {
        const struct dataset_member *member = &workload->dataset.members.items[i];
        if (member->handling == handling) {
            buffer_printf(&names, "%s%.40s", names.length > 0 ? ", " : "", member->name);
        }
    }
    if (names.length > 0) {
        console_line("%s: %s the rows' %s", workload->settings.dataset, verb, names.data);
    }
    buffer_free(&names);
}

static bool set_up_dataset(struct workload *workload, struct error *error)
{
    const struct workload_settings *settings = &workload->settings;
    if (settings->input_tokens.max > 0 || settings->prefix_tokens > 0) {
        return error_set(error, "--input-tokens and --prefix-tokens shape synthetic prompts, so "
                                "they cannot go with --dataset");
    }
    struct dataset *dataset = &workload->dataset;
    dataset->tokenizer = settings->tokenizer;
    dataset->max_turns = settings->turns;
    dataset->dialect = settings->dialect;
    dataset->prompt_field = settings->prompt_field;
    dataset->ignores_models = settings->mix.names.count > 0;
    if (!dataset_load(dataset, settings->dataset, error)) {
        return false;
    }
    if (dataset->files_left_out.count > 0) {
        console_line("%s: left out %zu file%s of other kinds, such as %s", settings->dataset,
                     dataset->files_left_out.count, text_plural(dataset->files_left_out.count),
                     dataset->files_left_out.items[0]);
    }
    if (dataset->rows_left_out > 0) {
        console_line("%s: left out %s row%s with nothing to send; %s", settings->dataset,
                     units_count(dataset->rows_left_out).text,
                     text_plural((size_t)dataset->rows_left_out), dataset->first_left_out);
    }
    tell_members(workload, MEMBER_IS_SENT, "sending");
    tell_members(workload, MEMBER_IS_NOT_SENT, "not sending");
    return true;
}

static bool admit_longest_prompt(const struct workload *workload, struct error *error)
{
    int64_t tokens = workload->settings.input_tokens.max;
    for (size_t i = 0; i < workload->dataset.turns.count; i++) {
        tokens = MAX(tokens, LARGE_AT(&workload->dataset.turns, i)->input_tokens);
    }
    const struct image_settings *images = &workload->settings.images;
    /* A JPEG in base64 is below a byte for each pixel. */
    size_t pixels = (size_t)images->count * (size_t)images->width * (size_t)images->height *
                    (size_t)MAX(workload->settings.turns, 1);
    if (!budget_admit(pixels * IMAGE_COPIES)) {
        return budget_refuse(error) || error_wrap(error, "the images are too many or too large");
    }
    return budget_admit((size_t)tokens * BYTES_PER_PROMPT_TOKEN) || budget_refuse(error) ||
           error_wrap(error, "a prompt of %s tokens is too long", units_count(tokens).text);
}

static bool check_row(const struct dataset *dataset, const struct dataset_row *source,
                      const struct target *target, struct error *error)
{
    struct chat_row row;
    struct encoded_request encoded = {0};
    bool fits = chat_row_read(&row, dataset, source, target, error);
    struct request request = chat_row_request(&row);
    fits = fits && request_encode(&request, target, &encoded, error);
    encoded_request_free(&encoded);
    chat_row_free(&row);
    return fits;
}

static bool refuse_at(const struct dataset *dataset, int64_t line, struct error *error)
{
    char *place = dataset_place(dataset, line);
    error_prepend(error, "%s", place);
    free(place);
    return false;
}

static bool check_additions(const struct workload_settings *settings, const struct dialect *dialect,
                            struct error *error)
{
    if (settings->images.count > 0 && !dialect_can(dialect, FEATURE_IMAGES)) {
        return error_set(error, "the %s API cannot carry --images", dialect->name);
    }
    return settings->tool_turns == 0 || dialect_can(dialect, FEATURE_TOOL_CALLS) ||
           error_set(error, "the %s API cannot carry --tool-turns", dialect->name);
}

static bool check_rows(const struct workload *workload, const struct target *target,
                       struct error *error)
{
    const struct dataset *dataset = &workload->dataset;
    const struct workload_settings *settings = &workload->settings;
    for (size_t i = 0; i < dataset->rows.count; i++) {
        const struct dataset_row *row = LARGE_AT(&dataset->rows, i);
        const struct dataset_turn *turn = LARGE_AT(&dataset->turns, row->first_turn);
        if ((settings->tool_turns > 0 && row->dialect != NULL) ||
            (settings->images.count > 0 && turn->text == 0 && !turn->is_filler)) {
            error_format(error, "the row is a whole request, to which %s cannot be added",
                         settings->images.count > 0 ? "--images" : "--tool-turns");
            return refuse_at(dataset, row->line, error);
        }
        bool is_sent_as_it_is = row->dialect == NULL && target->dialect->takes_chat_messages;
        struct error cause;
        if (row->request != 0 && !is_sent_as_it_is && !check_row(dataset, row, target, &cause)) {
            error_format(error, "%s; use --api chat, or do without it", cause.message);
            return refuse_at(dataset, row->line, error);
        }
    }
    return true;
}

bool workload_check(const struct workload *workload, const struct target *target,
                    struct error *error)
{
    const struct dataset *dataset = &workload->dataset;
    for (size_t i = 0; i < dataset->members.count; i++) {
        const struct dataset_member *member = &dataset->members.items[i];
        if (member->handling == MEMBER_IS_REFUSED &&
            !cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(target->extra_body, member->name))) {
            error_format(error,
                         "`%.40s` cannot be sent as it is. Write it as the chat API takes it, with "
                         "media as parts of `messages`; or do without it, with --extra-body "
                         "'{\"%.40s\": null}'",
                         member->name, member->name);
            return refuse_at(dataset, member->line, error);
        }
    }
    return check_additions(&workload->settings, target->dialect, error) &&
           check_rows(workload, target, error) && admit_longest_prompt(workload, error);
}

struct workload *workload_create(const struct workload_settings *settings, struct error *error)
{
    struct workload *workload = MEMORY_NEW(struct workload, 1);
    workload->settings = *settings;
    workload->default_model = TARGET_MODEL;
    if (settings->tool_turns > 0 && settings->tool_result_tokens.max == 0) {
        workload->settings.tool_result_tokens =
            (struct spread){DEFAULT_SYNTHETIC_TOKENS, DEFAULT_SYNTHETIC_TOKENS};
    }
    filler_init(&workload->filler, settings->tokenizer);
    if (workload->filler.words.count < MIN_FILLER_WORDS) {
        error_format(error, "the tokenizer has too few English words to make prompts from");
    } else if (settings->dataset != NULL ? set_up_dataset(workload, error)
                                         : set_up_synthetic(&workload->settings, error)) {
        return workload;
    }
    workload_destroy(workload);
    return NULL;
}

void workload_destroy(struct workload *workload)
{
    if (workload != NULL) {
        dataset_free(&workload->dataset);
        filler_free(&workload->filler);
        free(workload);
    }
}

int64_t workload_size(const struct workload *workload)
{
    return (int64_t)workload->dataset.rows.count;
}

const struct dataset_row *workload_row(const struct workload *workload, int64_t item)
{
    int64_t size = workload_size(workload);
    return size > 0 ? LARGE_AT(&workload->dataset.rows, item % size) : NULL;
}

int32_t workload_turns(const struct workload *workload, int64_t item)
{
    const struct dataset_row *row = workload_row(workload, item);
    int64_t turns = row != NULL ? (int64_t)row->turn_count : workload->settings.turns;
    return (int32_t)MIN(turns * (1 + workload->settings.tool_turns), INT32_MAX);
}

bool workload_is_trace(const struct workload *workload)
{
    return workload->dataset.is_trace;
}

const char *workload_time_problem(const struct workload *workload)
{
    return workload->dataset.time_problem;
}

int64_t workload_arrival_ns(const struct workload *workload, int64_t item)
{
    return LARGE_AT(&workload->dataset.rows, item)->at_ns - workload->dataset.rows.items[0].at_ns;
}

/* The tail of a normal or lognormal length is cut where the context ends, as a real client's is. */
static void cut_to_context(const struct workload *workload, struct dataset_turn *turn)
{
    const struct workload_settings *settings = &workload->settings;
    int32_t room = workload->max_context - CONTEXT_SLACK_TOKENS;
    bool input_varies = settings->input_tokens.shape != SPREAD_UNIFORM;
    if (settings->output_tokens.shape != SPREAD_UNIFORM) {
        int64_t input = input_varies ? MIN(turn->input_tokens, settings->input_tokens.mean)
                                     : turn->input_tokens;
        input += turn->is_filler ? 0 : workload->template_tokens;
        turn->output_tokens = (int32_t)MIN(turn->output_tokens, MAX(room - input, 1));
    }
    if (input_varies) {
        turn->input_tokens = MIN(turn->input_tokens, MAX(room - turn->output_tokens, 1));
    }
}

struct dataset_turn workload_turn(const struct workload *workload, int64_t item, int32_t turn)
{
    const struct workload_settings *settings = &workload->settings;
    const struct dataset_row *row = workload_row(workload, item);
    int32_t rounds = 1 + settings->tool_turns;
    struct dataset_turn chosen = {.is_filler = true};
    if (row != NULL) {
        chosen = *LARGE_AT(&workload->dataset.turns, row->first_turn + (uint32_t)(turn / rounds));
    } else {
        chosen.input_tokens =
            (int32_t)spread_draw(&settings->input_tokens, settings->seed, "input", item, turn);
        chosen.input_tokens -= turn > 0 ? settings->prefix_tokens : 0;
    }
    if (turn % rounds != 0) {
        chosen.text = 0;
        chosen.is_filler = chosen.is_tool_result = true;
        chosen.input_tokens = (int32_t)spread_draw(&settings->tool_result_tokens, settings->seed,
                                                   "tool result", item, turn);
    }
    if (settings->output_tokens.max > 0) {
        chosen.output_tokens =
            (int32_t)spread_draw(&settings->output_tokens, settings->seed, "output", item, turn);
        chosen.holds_length = true;
    } else if (chosen.output_tokens == 0 && row != NULL && row->dialect == NULL &&
               !workload->dataset.is_log) {
        chosen.output_tokens = DEFAULT_ANSWER_CAP;
    }
    if (workload->max_context > 0 && turn == 0) {
        cut_to_context(workload, &chosen);
    }
    return chosen;
}

/* Takes `text`. */
static void describe_text(cJSON *description, const char *key, char *text)
{
    json_set(description, key, cJSON_CreateString(text));
    free(text);
}

static void describe_range(cJSON *description, const char *key, struct spread range)
{
    if (range.max > 0) {
        describe_text(description, key, spread_describe(&range, 1));
    }
}

static void describe_additions(const struct workload_settings *settings, cJSON *description)
{
    const struct image_settings *images = &settings->images;
    if (images->count > 0) {
        describe_text(description, "images",
                      text_format("%d:%dx%d", images->count, images->width, images->height));
    }
    if (settings->tool_turns > 0) {
        json_set(description, "tool_turns", json_create_integer(settings->tool_turns));
        describe_range(description, "tool_result_tokens", settings->tool_result_tokens);
    }
    if (settings->prompt_field != NULL) {
        json_set(description, "prompt_field", cJSON_CreateString(settings->prompt_field));
    }
    const struct model_mix *mix = &settings->mix;
    cJSON *shares =
        mix->names.count > 1 ? cJSON_AddObjectToObject(description, "model_shares") : NULL;
    for (size_t i = 0; shares != NULL && i < mix->names.count; i++) {
        cJSON_AddNumberToObject(shares, mix->names.items[i],
                                mix->weights.items[i] / mix->total_weight);
    }
}

void workload_describe(const struct workload *workload, cJSON *description)
{
    const struct workload_settings *settings = &workload->settings;
    if (settings->dataset != NULL) {
        describe_text(
            description, "dataset",
            text_format("%s %016" PRIx64, workload->dataset.format, workload->dataset.hash));
        json_set(description, "rows", json_create_integer(workload_size(workload)));
    }
    /* The lengths of recorded answers depend on what measured them. */
    int64_t held_tokens = 0;
    for (size_t i = 0; settings->tokenizer != NULL && i < workload->dataset.turns.count; i++) {
        const struct dataset_turn *turn = LARGE_AT(&workload->dataset.turns, i);
        held_tokens += turn->holds_length && !turn->is_filler ? turn->output_tokens : 0;
    }
    if (held_tokens > 0 && settings->output_tokens.max == 0) {
        json_set(description, "tokenized_answer_tokens", json_create_integer(held_tokens));
    }
    describe_range(description, "input_tokens", settings->input_tokens);
    describe_range(description, "output_tokens", settings->output_tokens);
    if (settings->prefix_tokens > 0) {
        json_set(description, "prefix_tokens", json_create_integer(settings->prefix_tokens));
        json_set(description, "prefix_count", json_create_integer(settings->prefix_count));
    }
    if (settings->turns > (settings->dataset != NULL ? 0 : 1)) {
        json_set(description, "turns", json_create_integer(settings->turns));
    }
    describe_additions(settings, description);
    json_set(description, "stream", cJSON_CreateBool(settings->stream));
}
