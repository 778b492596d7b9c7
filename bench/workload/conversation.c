/* Makes the requests of one item. */
#include "bench/workload/chat_row.h"
#include "bench/workload/workload_state.h"
#include "lib/base/random.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

/* Leaves room for a tokenizer that joins a few words after all. */
#define WHOLE_PROMPT_SHARE 0.95

enum {
    FIRST_IDEOGRAPH = 0x3400,
    LAST_IDEOGRAPH = 0x9FFF,
    /* On average; vocabularies made for Chinese reach about two. */
    MAX_IDEOGRAPHS_PER_TOKEN = 3,
    /* Likewise, of other scripts without spaces; vocabularies made for Thai reach about five. */
    MAX_LETTERS_PER_TOKEN = 8,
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
    struct chat_row said; /* from the first turn on: the row's members, and all messages so far */
    int64_t tokens;       /* in those messages */
    int64_t words;        /* likewise: see count_words */
    bool has_media;       /* or anything else that is not text */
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
    return conversation;
}

void conversation_destroy(struct conversation *conversation)
{
    if (conversation != NULL) {
        chat_row_free(&conversation->said);
        free(conversation);
    }
}

/* No tokenizer in use joins two words into one token, or many letters of a script without spaces.
 */
static int64_t count_words(const char *text)
{
    int64_t words = 0;
    for (const utf8proc_uint8_t *at = (const utf8proc_uint8_t *)text; *at != '\0';
         at += *at != '\0') {
        bool is_word = false;
        int64_t ideographs = 0;
        int64_t letters = 0; /* others beyond ASCII */
        while (*at > ' ') {
            utf8proc_int32_t point = *at;
            at += isascii(*at) ? 1 : MAX(utf8proc_iterate(at, -1, &point), 1);
            if (isascii(point)) {
                is_word |= isalnum(point) != 0;
            } else if (point >= FIRST_IDEOGRAPH && point <= LAST_IDEOGRAPH) {
                ideographs++;
            } else if (point > 0) {
                utf8proc_category_t category = utf8proc_category(point);
                letters += category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
            }
        }
        is_word |= ideographs + letters > 0;
        words +=
            MAX(is_word, ideographs / MAX_IDEOGRAPHS_PER_TOKEN + letters / MAX_LETTERS_PER_TOKEN);
    }
    return words;
}

/* What the assistant said is left out, since templates drop its reasoning. */
static int64_t count_row_words(const cJSON *item, bool *has_media)
{
    int64_t words = 0;
    if (item != NULL && cJSON_IsString(item)) {
        return count_words(item->valuestring);
    }
    if (cJSON_IsObject(item)) {
        const cJSON *content = json_get(item, json_get(item, "role") != NULL ? "content" : "text");
        *has_media |= content == NULL;
        words = count_row_words(content, has_media);
        return text_equal(json_get_text(item, "role"), "assistant") ? 0 : words;
    }
    const cJSON *part = NULL;
    cJSON_ArrayForEach (part, item) {
        words += count_row_words(part, has_media);
    }
    return words;
}

/* Takes `text`. */
static void say(struct conversation *conversation, enum request_role role, char *text)
{
    conversation->words += role == ROLE_USER ? count_words(text) : 0;
    chat_row_say(&conversation->said, role, text);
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
    say(conversation, use == USE_ANSWER ? ROLE_ASSISTANT : ROLE_USER, buffer_take(&text));
}

static void take_answer(struct conversation *conversation, const char *answer)
{
    if (answer != NULL) {
        say(conversation, ROLE_ASSISTANT, text_copy(answer));
    } else {
        say_filler(conversation, USE_ANSWER, conversation->last_output_tokens);
    }
    conversation->tokens += conversation->last_output_tokens;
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
                        struct turn *turn)
{
    const struct workload *workload = conversation->workload;
    struct reply_expectation *expect = &turn->request.expect;
    bool is_replaced = json_get(target->extra_body, expect->dialect->prompt_member) != NULL;
    bool may_be_cached = conversation->row != NULL || conversation->turns_made > 0 ||
                         workload->settings.prefix_tokens > 0;
    if (target->profile.counts_prompts && !(target->profile.omits_cached && may_be_cached) &&
        !is_replaced && !allows_cutting(conversation->said.members) &&
        !allows_cutting(target->extra_body)) {
        double least = (double)conversation->words * MIN(workload->filler.tokens_per_word, 1) *
                       WHOLE_PROMPT_SHARE;
        expect->demands.min_input_tokens = (int32_t)MIN(least, INT32_MAX);
    }
    int64_t most =
        (int64_t)turn->request.body.length + workload->template_tokens + TEMPLATE_SLACK_TOKENS;
    turn->max_input_tokens = conversation->has_media || is_replaced ? 0 : most * expect->choices;
}

static void begin(struct conversation *conversation, const struct target *target)
{
    struct chat_row *said = &conversation->said;
    bool read = chat_row_read(said, conversation->row, target, &(struct error){0});
    assert(read);
    conversation->words = count_row_words(said->prompt, &conversation->has_media);
    /* A row's own go beside the run's, where it has any. */
    if (!conversation->workload->settings.stream ||
        !dialect_can(said->request.dialect, FEATURE_STREAM_USAGE) ||
        (target->profile.refused & FEATURE_BIT(FEATURE_STREAM_USAGE)) != 0) {
        cJSON_DeleteItemFromObjectCaseSensitive(said->members, "stream_options");
    }
}

void turn_free(struct turn *turn)
{
    encoded_request_free(&turn->request);
    *turn = (struct turn){0};
}

void conversation_next(struct conversation *conversation, const struct target *target,
                       const char *answer, struct turn *turn)
{
    const struct workload *workload = conversation->workload;
    struct dataset_turn next =
        workload_turn(workload, conversation->item, conversation->turns_made);
    if (conversation->turns_made == 0) {
        begin(conversation, target);
    } else {
        take_answer(conversation, answer);
    }
    if (next.is_filler) {
        say_filler(conversation, USE_PROMPT, next.input_tokens);
    } else if (next.text != NULL) {
        say(conversation, ROLE_USER, text_copy(next.text));
    }
    conversation->tokens += next.input_tokens;
    conversation->last_output_tokens = next.output_tokens;

    struct request request = chat_row_request(&conversation->said);
    request.stream = workload->settings.stream;
    request.max_tokens = next.output_tokens;
    request.ignore_eos = next.holds_length;
    request.given |= FEATURE_BIT(FEATURE_SMALL_CAP);
    bool encoded = request_encode(&request, target, &turn->request, &(struct error){0});
    assert(encoded);
    bound_input(conversation, target, turn);
    turn->input_tokens = (int32_t)MIN(conversation->tokens, INT32_MAX);
    turn->input_is_requested = next.is_filler && conversation->turns_made == 0;
    conversation->turns_made++;
}
