/* A workload's settings, and which lengths each item has. */
#include "bench/workload/chat_row.h"
#include "bench/workload/workload_state.h"
#include "lib/base/console.h"
#include "lib/base/random.h"
#include "lib/base/units.h"
#include "lib/client/budget.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEFAULT_SYNTHETIC_TOKENS = 128,
    DEFAULT_ANSWER_CAP = 256, /* for a row that gives no length */
    MIN_FILLER_WORDS = 16,
    BYTES_PER_PROMPT_TOKEN = 64, /* while requests are made: a few prompts, in a few copies each */
};

bool token_range_parse(const char *text, struct token_range *range, struct error *error)
{
    const char *colon = strchr(text, ':');
    char *first = text_copy_bytes(text, strcspn(text, ":"));
    int64_t least = 0;
    int64_t most = 0;
    bool parsed =
        units_parse_integer(first, 1, DATASET_MAX_TOKENS, &least, error) &&
        units_parse_integer(colon != NULL ? colon + 1 : first, 1, DATASET_MAX_TOKENS, &most, error);
    free(first);
    if (!parsed) {
        return error_wrap(error, "write a length like 128, or a range like 64:256");
    }
    *range = (struct token_range){(int32_t)least, (int32_t)most};
    return least <= most || error_set(error, "in %s the smaller length must come first", text);
}

static bool set_up_synthetic(struct workload_settings *settings, struct error *error)
{
    const struct token_range usual = {DEFAULT_SYNTHETIC_TOKENS, DEFAULT_SYNTHETIC_TOKENS};
    if (settings->input_tokens.max == 0) {
        settings->input_tokens = (struct token_range){usual.min + settings->prefix_tokens,
                                                      usual.max + settings->prefix_tokens};
    }
    settings->output_tokens = settings->output_tokens.max > 0 ? settings->output_tokens : usual;
    settings->prefix_count = MAX(settings->prefix_count, 1);
    settings->turns = MAX(settings->turns, 1);
    return settings->prefix_tokens <= settings->input_tokens.min ||
           error_set(error,
                     "--prefix-tokens %d is more than the %d input tokens that it is part of",
                     settings->prefix_tokens, settings->input_tokens.min);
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
    if (!dataset_load(dataset, settings->dataset, error)) {
        return false;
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
        tokens = MAX(tokens, workload->dataset.turns.items[i].input_tokens);
    }
    return budget_admit((size_t)tokens * BYTES_PER_PROMPT_TOKEN) || budget_refuse(error) ||
           error_wrap(error, "a prompt of %s tokens is too long", units_count(tokens).text);
}

static bool check_row(const struct dataset_row *source, const struct target *target,
                      struct error *error)
{
    struct chat_row row;
    struct encoded_request encoded = {0};
    bool fits = chat_row_read(&row, source, target, error);
    struct request request = chat_row_request(&row);
    fits = fits && request_encode(&request, target, &encoded, error);
    encoded_request_free(&encoded);
    chat_row_free(&row);
    return fits;
}

bool workload_check(const struct workload *workload, const struct target *target,
                    struct error *error)
{
    const struct dataset *dataset = &workload->dataset;
    for (size_t i = 0; i < dataset->members.count; i++) {
        const struct dataset_member *member = &dataset->members.items[i];
        if (member->handling == MEMBER_IS_REFUSED &&
            !cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(target->extra_body, member->name))) {
            return error_set(error,
                             "%s, line %" PRId64
                             ": `%.40s` cannot be sent as it is. Write it as the "
                             "chat API takes it, with media as parts of `messages`; or do without "
                             "it, with --extra-body '{\"%.40s\": null}'",
                             workload->settings.dataset, member->line, member->name, member->name);
        }
    }
    for (size_t i = 0; i < dataset->rows.count; i++) {
        const struct dataset_row *row = &dataset->rows.items[i];
        bool is_sent_as_it_is = row->dialect == NULL && target->dialect->takes_chat_messages;
        if (row->request != NULL && !is_sent_as_it_is && !check_row(row, target, error)) {
            struct error cause = *error;
            return error_set(error, "%s, line %" PRId64 ": %s; use --api chat, or do without it",
                             workload->settings.dataset, row->line, cause.message);
        }
    }
    return admit_longest_prompt(workload, error);
}

struct workload *workload_create(const struct workload_settings *settings, struct error *error)
{
    struct workload *workload = MEMORY_NEW(struct workload, 1);
    workload->settings = *settings;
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
    return size > 0 ? &workload->dataset.rows.items[item % size] : NULL;
}

int32_t workload_turns(const struct workload *workload, int64_t item)
{
    const struct dataset_row *row = workload_row(workload, item);
    return row != NULL ? (int32_t)row->turn_count : workload->settings.turns;
}

bool workload_is_trace(const struct workload *workload)
{
    return workload->dataset.is_trace;
}

int64_t workload_arrival_ns(const struct workload *workload, int64_t item)
{
    return workload->dataset.rows.items[item].at_ns - workload->dataset.rows.items[0].at_ns;
}

static int32_t draw_length(const struct workload *workload, const char *purpose, int64_t item,
                           int32_t turn, struct token_range range)
{
    uint64_t stream = random_stream(workload->settings.seed, purpose).state;
    struct random random = {random_hash(random_hash(stream, (uint64_t)item), (uint64_t)turn)};
    return (int32_t)random_between(&random, range.min, range.max);
}

struct dataset_turn workload_turn(const struct workload *workload, int64_t item, int32_t turn)
{
    const struct workload_settings *settings = &workload->settings;
    const struct dataset_row *row = workload_row(workload, item);
    struct dataset_turn chosen = {0};
    if (row != NULL) {
        chosen = workload->dataset.turns.items[row->first_turn + (uint32_t)turn];
    } else {
        chosen.is_filler = true;
        chosen.input_tokens = draw_length(workload, "input", item, turn, settings->input_tokens);
        chosen.input_tokens -= turn > 0 ? settings->prefix_tokens : 0;
    }
    if (settings->output_tokens.max > 0) {
        chosen.output_tokens = draw_length(workload, "output", item, turn, settings->output_tokens);
        chosen.holds_length = true;
    } else if (chosen.output_tokens == 0 && row != NULL && row->dialect == NULL) {
        chosen.output_tokens = DEFAULT_ANSWER_CAP;
    }
    return chosen;
}

static void describe_range(cJSON *description, const char *key, struct token_range range)
{
    if (range.max > 0) {
        char *text = range.min == range.max ? text_format("%d", range.min)
                                            : text_format("%d:%d", range.min, range.max);
        json_set(description, key, cJSON_CreateString(text));
        free(text);
    }
}

void workload_describe(const struct workload *workload, cJSON *description)
{
    const struct workload_settings *settings = &workload->settings;
    if (settings->dataset != NULL) {
        char *name =
            text_format("%s %016" PRIx64, workload->dataset.format, workload->dataset.hash);
        json_set(description, "dataset", cJSON_CreateString(name));
        json_set(description, "rows", json_create_integer(workload_size(workload)));
        free(name);
    }
    /* The lengths of recorded answers depend on what measured them. */
    int64_t held_tokens = 0;
    for (size_t i = 0; settings->tokenizer != NULL && i < workload->dataset.turns.count; i++) {
        const struct dataset_turn *turn = &workload->dataset.turns.items[i];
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
    json_set(description, "stream", cJSON_CreateBool(settings->stream));
}
