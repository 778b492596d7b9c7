/* Makes the requests of one item. */
#include "bench/workload/workload_state.h"
#include "lib/base/random.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>

/* Leaves room for a tokenizer that joins a few words after all. */
#define WHOLE_PROMPT_SHARE 0.95

enum {
    /* In UTF-8, these start the characters from U+4000 to U+9FFF. */
    FIRST_IDEOGRAPH_BYTE = 0xE4,
    LAST_IDEOGRAPH_BYTE = 0xE9,
    MOST_IDEOGRAPHS_PER_TOKEN = 3,
    /* A template may add instructions of its own for tools or a schema. */
    TEMPLATE_SLACK_TOKENS = 1024,
};

/* Each kind of filler has seeds of its own. */
enum filler_use {
    USE_PREFIX,
    USE_BLOCK,
    USE_PROMPT,
    USE_ANSWER,
};

struct conversation {
    const struct workload *workload;
    const struct dataset_row *row; /* NULL for synthetic prompts */
    int64_t item;
    uint64_t salt;
    int32_t turns_made;
    cJSON *request;  /* the row's own members, or NULL */
    cJSON *messages; /* all that has been said */
    int64_t tokens;  /* in them */
    int32_t last_output_tokens;
};

struct conversation *conversation_create(const struct workload *workload, int64_t item,
                                         uint64_t salt)
{
    struct conversation *conversation = MEMORY_NEW(struct conversation, 1);
    *conversation = (struct conversation){workload, workload_row(workload, item), item, salt};
    const struct dataset_row *row = conversation->row;
    if (row != NULL) {
        /* A second pass over a trace must not find the first one's blocks in the cache. */
        conversation->salt = random_hash(salt, (uint64_t)(item / workload_size(workload)));
    }
    if (row != NULL && row->request != NULL) {
        struct error error;
        conversation->request = json_parse(row->request, strlen(row->request), &error);
        assert(conversation->request != NULL);
        conversation->messages =
            cJSON_DetachItemFromObjectCaseSensitive(conversation->request, "messages");
    }
    if (conversation->messages == NULL) {
        conversation->messages = cJSON_CreateArray();
    }
    return conversation;
}

void conversation_destroy(struct conversation *conversation)
{
    if (conversation != NULL) {
        cJSON_Delete(conversation->request);
        cJSON_Delete(conversation->messages);
        free(conversation);
    }
}

int32_t conversation_turns_left(const struct conversation *conversation)
{
    return workload_turns(conversation->workload, conversation->item) - conversation->turns_made;
}

/* Appends at most `tokens` of the `*left`, and takes them from it. */
static void append_filler(const struct conversation *conversation, struct buffer *text,
                          enum filler_use use, uint64_t which, int64_t tokens, int64_t *left)
{
    tokens = MAX(MIN(tokens, *left), 0);
    uint64_t seed = random_hash(random_hash(conversation->salt, use), which);
    filler_append(&conversation->workload->filler, text, seed, tokens);
    *left -= tokens;
}

/* Each round of items has every prefix once, but starts anywhere: in a fixed order, servers that
 * take requests in turn would each see only a few of the prefixes. */
static uint64_t choose_prefix(const struct workload_settings *settings, int64_t item)
{
    uint64_t count = (uint64_t)settings->prefix_count;
    uint64_t start = random_hash(settings->seed, (uint64_t)item / count) % count;
    return (start + (uint64_t)item) % count;
}

static void append_shared_start(const struct conversation *conversation, struct buffer *text,
                                int64_t *left)
{
    const struct workload *workload = conversation->workload;
    const struct dataset_row *row = conversation->row;
    if (row == NULL) {
        const struct workload_settings *settings = &workload->settings;
        append_filler(conversation, text, USE_PREFIX, choose_prefix(settings, conversation->item),
                      settings->prefix_tokens - 1 - workload->template_tokens, left);
        return;
    }
    for (uint32_t i = 0; i < row->block_count; i++) {
        append_filler(conversation, text, USE_BLOCK,
                      workload->dataset.blocks.items[row->first_block + i], BLOCK_TOKENS, left);
    }
}

static void say_filler(struct conversation *conversation, enum filler_use use, int64_t tokens)
{
    struct buffer text = {0};
    buffer_append_text(&text, FILLER_START);
    int64_t left = tokens - 1;
    if (conversation->turns_made == 0) {
        left -= conversation->workload->template_tokens;
        append_shared_start(conversation, &text, &left);
    }
    uint64_t which = random_hash((uint64_t)conversation->item, (uint64_t)conversation->turns_made);
    append_filler(conversation, &text, use, which, left, &left);
    cJSON_AddItemToArray(
        conversation->messages,
        prompt_create_message(use == USE_ANSWER ? "assistant" : "user", text.data));
    buffer_free(&text);
}

static void take_answer(struct conversation *conversation, const char *answer)
{
    if (answer != NULL) {
        cJSON_AddItemToArray(conversation->messages, prompt_create_message("assistant", answer));
    } else {
        say_filler(conversation, USE_ANSWER, conversation->last_output_tokens);
    }
    conversation->tokens += conversation->last_output_tokens;
}

/* They go beside the run's, where it has any. */
static void add_stream_options(cJSON *body, const cJSON *own)
{
    cJSON *options = cJSON_GetObjectItemCaseSensitive(body, "stream_options");
    for (const cJSON *option = own->child; options != NULL && option != NULL;
         option = option->next) {
        if (option->string != NULL) {
            json_set(options, option->string, cJSON_Duplicate(option, true));
        }
    }
}

/* Adds the row's own members, and returns the additions that they leave. The model and the
 * streaming are the run's, and so is the cap when the run sets the length; it goes under the name
 * that the row gave it. */
static unsigned add_own_members(const struct conversation *conversation,
                                const struct target *target, const struct prompt *prompt,
                                cJSON *body)
{
    bool is_whole_body = conversation->row != NULL && conversation->row->dialect != NULL;
    unsigned additions = profile_additions_in(target, body);
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, conversation->request) {
        const char *key = member->string;
        if (text_equal(key, "max_completion_tokens") && prompt->max_tokens > 0) {
            if (is_whole_body || target->dialect->takes_messages) {
                cJSON_DeleteItemFromObjectCaseSensitive(body, "max_tokens");
                json_set(body, key, json_create_integer(prompt->max_tokens));
            }
        } else if (text_equal(key, "stream_options")) {
            add_stream_options(body, member);
        } else if (!text_equal(key, "model") && !text_equal(key, "max_tokens") &&
                   !text_equal(key, "stream")) {
            json_set(body, key, cJSON_Duplicate(member, true));
        }
    }
    return additions & ~profile_additions_in(target, conversation->request);
}

/* No tokenizer in use joins two words into one token, or many ideographs. What the assistant said
 * is left out, since templates drop its reasoning. `*is_text` is cleared by an image or the like.
 */
static int64_t count_words(const cJSON *item, bool *is_text)
{
    int64_t words = 0;
    if (item != NULL && cJSON_IsString(item)) {
        int64_t ideographs = 0;
        unsigned char before = ' ';
        for (const unsigned char *at = (unsigned char *)item->valuestring; *at != '\0';
             before = *at++) {
            words += before <= ' ' && isalnum(*at);
            ideographs += *at >= FIRST_IDEOGRAPH_BYTE && *at <= LAST_IDEOGRAPH_BYTE;
        }
        return words + ideographs / MOST_IDEOGRAPHS_PER_TOKEN;
    }
    if (cJSON_IsObject(item)) {
        const cJSON *content = json_get(item, json_get(item, "role") != NULL ? "content" : "text");
        *is_text &= content != NULL;
        words = count_words(content, is_text);
        return text_equal(json_get_text(item, "role"), "assistant") ? 0 : words;
    }
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, item) {
        words += count_words(part, is_text);
    }
    return words;
}

static bool allows_cutting(const cJSON *body)
{
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, body) {
        if (text_starts_with(member->string, "truncat") && !cJSON_IsFalse(member)) {
            return true;
        }
    }
    return false;
}

/* The counts of input tokens between which a server has read the whole prompt, and no more. */
static void bound_input(const struct conversation *conversation, const struct target *target,
                        const cJSON *body, struct turn *turn)
{
    const struct workload *workload = conversation->workload;
    bool is_text = true;
    int64_t words = count_words(json_get(body, turn->expect.dialect->text_key), &is_text);
    bool may_be_cached = conversation->row != NULL || conversation->turns_made > 0 ||
                         workload->settings.prefix_tokens > 0;
    if (target->profile.counts_prompts && !(target->profile.omits_cached && may_be_cached) &&
        !allows_cutting(body)) {
        double least =
            (double)words * MIN(workload->filler.tokens_per_word, 1) * WHOLE_PROMPT_SHARE;
        turn->expect.demands.least_input_tokens = (int32_t)MIN(least, INT32_MAX);
    }
    int64_t most = (int64_t)turn->body.length + workload->template_tokens + TEMPLATE_SLACK_TOKENS;
    turn->most_input_tokens = is_text ? most * turn->expect.choices : 0;
}

/* What to expect follows from the finished body, since the row or --extra-body may have set it. */
static void finish_turn(const struct dialect *dialect, const cJSON *body, struct turn *turn)
{
    cJSON_Delete(turn->schema);
    free(turn->echo);
    turn->expect = reply_expect(dialect, body);
    turn->expect.demands.schema = turn->schema = cJSON_Duplicate(turn->expect.demands.schema, true);
    turn->echo = dialect->may_echo ? text_copy(json_get_text(body, dialect->text_key)) : NULL;
    buffer_truncate(&turn->body, 0);
    json_write(&turn->body, body);
}

void turn_free(struct turn *turn)
{
    buffer_free(&turn->body);
    cJSON_Delete(turn->schema);
    free(turn->echo);
    *turn = (struct turn){0};
}

void conversation_next(struct conversation *conversation, const struct target *target,
                       const char *answer, struct turn *turn)
{
    const struct workload *workload = conversation->workload;
    const struct dataset_row *row = conversation->row;
    struct dataset_turn next =
        workload_turn(workload, conversation->item, conversation->turns_made);
    if (conversation->turns_made > 0) {
        take_answer(conversation, answer);
    }
    if (next.is_filler) {
        say_filler(conversation, USE_PROMPT, next.input_tokens);
    } else if (next.text != NULL) {
        cJSON_AddItemToArray(conversation->messages, prompt_create_message("user", next.text));
    }
    conversation->tokens += next.input_tokens;
    conversation->last_output_tokens = next.output_tokens;

    const struct dialect *dialect =
        row != NULL && row->dialect != NULL ? row->dialect : target->dialect;
    struct prompt prompt = {
        .messages = conversation->messages,
        .max_tokens = next.output_tokens,
        .stream = workload->settings.stream && dialect->stream_path != NULL,
        .ignore_eos = next.holds_length,
    };
    cJSON *body = dialect->encode(target->model, &prompt);
    profile_apply(&target->profile, body);
    turn->additions = add_own_members(conversation, target, &prompt, body);
    target_apply_extra_body(target, body);
    finish_turn(dialect, body, turn);
    bound_input(conversation, target, body, turn);
    turn->input_tokens = (int32_t)MIN(conversation->tokens, INT32_MAX);
    turn->input_is_requested = next.is_filler && conversation->turns_made == 0;
    cJSON_Delete(body);
    conversation->turns_made++;
}
