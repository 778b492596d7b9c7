/* Makes the requests of one item. */
#include "bench/workload/agent.h"
#include "bench/workload/chat_row.h"
#include "bench/workload/workload_state.h"
#include "lib/base/random.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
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
    MAX_CALLS_PER_ANSWER = 16,
};

/* Each kind of filler has seeds of its own. */
enum filler_use {
    USE_PREFIX,
    USE_BLOCK,
    USE_PROMPT,
    USE_ANSWER,
    USE_CALL,
    USE_RESULT,
    USE_IMAGE,
    USE_SESSION,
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
    ARRAY_OF(struct request_call) calls; /* that the last answer made */
    /* For all its turns. They are made with the first, which is off the loop that times streams. */
    struct text_list images;
    size_t images_used;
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
        free(conversation->calls.items);
        text_list_free(&conversation->images);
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

/* Takes `text`. Images come after it, so that they do not break a shared prefix. */
static void say_as_user(struct conversation *conversation, char *text)
{
    struct request_message *message = chat_row_say(&conversation->said, ROLE_USER, text);
    size_t images = (size_t)conversation->workload->settings.images.count;
    if (images == 0) {
        return;
    }
    struct request_part *parts =
        chat_row_keep(&conversation->said, MEMORY_NEW(struct request_part, 1 + images));
    parts[0].text = text;
    for (size_t i = 1; i <= images; i++) {
        parts[i].image_url = conversation->images.items[conversation->images_used++];
    }
    *message = (struct request_message){ROLE_USER, .parts = parts, .part_count = 1 + images};
}

static uint64_t seed_for(const struct conversation *conversation, enum filler_use use,
                         uint64_t which)
{
    return random_hash(random_hash(conversation->salt, use), which);
}

/* Differs for each part of each request. */
static uint64_t place_of(const struct conversation *conversation, size_t part)
{
    return random_hash((uint64_t)conversation->item, (uint64_t)conversation->turns_made) + part;
}

/* Appends at most `tokens` of the `*left`, and takes them from it. */
static void append_filler(struct conversation *conversation, struct buffer *text,
                          enum filler_use use, uint64_t which, int64_t tokens, int64_t *left)
{
    tokens = MAX(MIN(tokens, *left), 0);
    int64_t words = filler_append(&conversation->workload->filler, text,
                                  seed_for(conversation, use, which), tokens);
    conversation->words += use != USE_ANSWER && use != USE_RESULT ? words : 0;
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

static void append_shared_start(struct conversation *conversation, struct buffer *text,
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
                      *LARGE_AT(&workload->dataset.blocks, row->first_block + i), BLOCK_TOKENS,
                      left);
    }
}

void workload_outline(const struct workload *workload, int64_t item, struct item_outline *outline)
{
    const struct dataset_row *row = workload_row(workload, item);
    outline->turns.count = 0;
    outline->starts.count = 0;
    int64_t tokens = 0;
    for (int32_t i = 0; i < workload_turns(workload, item); i++) {
        struct dataset_turn turn = workload_turn(workload, item, i);
        tokens += turn.input_tokens;
        *ARRAY_ADD(&outline->turns) =
            (struct request_outline){(int32_t)MIN(tokens, INT32_MAX), turn.output_tokens};
        tokens += turn.output_tokens;
    }
    if (row == NULL && workload->settings.prefix_tokens > 0) {
        *ARRAY_ADD(&outline->starts) = (struct shared_start){
            choose_prefix(&workload->settings, item), workload->settings.prefix_tokens};
    }
    uint64_t key = row != NULL ? (uint64_t)(item / workload_size(workload)) : 0;
    for (uint32_t i = 0; row != NULL && i < row->block_count; i++) {
        key = random_hash(key, *LARGE_AT(&workload->dataset.blocks, row->first_block + i));
        int64_t end = MIN((i + 1LL) * BLOCK_TOKENS, outline->turns.items->input_tokens);
        *ARRAY_ADD(&outline->starts) = (struct shared_start){key, (int32_t)end};
    }
}

/* The caller frees it. */
static char *make_filler(struct conversation *conversation, enum filler_use use, size_t part,
                         int64_t tokens)
{
    struct buffer text = {0};
    buffer_append_text(&text, FILLER_START);
    conversation->words += use == USE_PROMPT;
    int64_t left = tokens - 1;
    if (conversation->turns_made == 0) {
        left -= conversation->workload->template_tokens;
        append_shared_start(conversation, &text, &left);
    }
    append_filler(conversation, &text, use, place_of(conversation, part), left, &left);
    return buffer_take(&text);
}

bool conversation_awaits_call(const struct conversation *conversation)
{
    return conversation->turns_made % (1 + conversation->workload->settings.tool_turns) != 0;
}

/* With an id of its own, in case the call that it stands for has none. */
static struct request_call make_up_call(struct conversation *conversation)
{
    return agent_make_up_call(
        seed_for(conversation, USE_CALL, place_of(conversation, conversation->calls.count)),
        chat_row_keep(&conversation->said, MEMORY_NEW(char, AGENT_CALL_ID_LENGTH + 1)));
}

void conversation_take_call(struct conversation *conversation, const struct request_call *call)
{
    cJSON *arguments = dialect_json(call->arguments);
    if (cJSON_IsObject(arguments) && call->name[0] != '\0' &&
        conversation->calls.count < MAX_CALLS_PER_ANSWER) {
        struct chat_row *said = &conversation->said;
        struct request_call kept = {call->id[0] != '\0' ? chat_row_keep(said, text_copy(call->id))
                                                        : make_up_call(conversation).id,
                                    chat_row_keep(said, text_copy(call->name)),
                                    chat_row_keep(said, text_copy(call->arguments))};
        *ARRAY_ADD(&conversation->calls) = kept;
    }
    cJSON_Delete(arguments);
}

static struct request_message *take_answer(struct conversation *conversation, const char *answer)
{
    char *text = answer != NULL || conversation->calls.count > 0
                     ? text_copy(answer)
                     : make_filler(conversation, USE_ANSWER, 0, conversation->last_output_tokens);
    conversation->tokens += conversation->last_output_tokens;
    return chat_row_say(&conversation->said, ROLE_ASSISTANT, text);
}

/* `asker` is the assistant's last message. Its calls share the results' tokens. */
static void answer_calls(struct conversation *conversation, struct request_message *asker,
                         int64_t tokens)
{
    if (conversation->calls.count == 0) {
        struct request_call call = make_up_call(conversation);
        *ARRAY_ADD(&conversation->calls) = call;
    }
    size_t count = conversation->calls.count;
    const struct request_call *calls = chat_row_keep(
        &conversation->said, memory_copy(conversation->calls.items, count, sizeof *calls));
    conversation->calls.count = 0;
    asker->calls = calls;
    asker->call_count = count;
    for (size_t i = 0; i < count; i++) {
        char *result = make_filler(conversation, USE_RESULT, i, tokens / (int64_t)count);
        chat_row_say(&conversation->said, ROLE_TOOL, result)->call_id = calls[i].id;
    }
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
    bool read = chat_row_read(said, &conversation->workload->dataset, conversation->row, target,
                              &(struct error){0});
    assert(read);
    conversation->words = count_row_words(said->prompt, &conversation->has_media);
    const struct workload_settings *settings = &conversation->workload->settings;
    if (settings->tool_turns > 0 && said->request.tool_count == 0) {
        said->request.tools = agent_tools;
        said->request.tool_count = AGENT_TOOL_COUNT;
        said->request.tool_choice =
            conversation->workload->forbids_calls ? TOOL_CHOICE_NONE : said->request.tool_choice;
    }
    int64_t prompts =
        workload_turns(conversation->workload, conversation->item) / (1 + settings->tool_turns);
    for (size_t i = 0; i < (size_t)(prompts * settings->images.count); i++) {
        uint64_t seed = seed_for(conversation, USE_IMAGE, place_of(conversation, i));
        *ARRAY_ADD(&conversation->images) = image_create_url(&settings->images, seed);
        conversation->has_media = true;
    }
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
    free(turn->url);
    free(turn->header);
    *turn = (struct turn){0};
}

/* In the form of a UUID, which is all that some routers take. */
static char *make_session_header(const struct conversation *conversation)
{
    const struct dataset_row *row = conversation->row;
    uint64_t high =
        seed_for(conversation, USE_SESSION,
                 row != NULL && row->session != 0 ? row->session : (uint64_t)conversation->item);
    char *digits = text_format("%016" PRIx64 "%016" PRIx64, high, random_hash(high, 0));
    char *header = text_format("%s: %.8s-%.4s-4%.3s-8%.3s-%.12s",
                               conversation->workload->settings.session_header, digits, digits + 8,
                               digits + 12, digits + 16, digits + 20);
    free(digits);
    return header;
}

/* `asked` is the target, with the conversation's model. */
static void address(const struct conversation *conversation, const struct target *asked,
                    struct turn *turn)
{
    const struct reply_expectation *expect = &turn->request.expect;
    free(turn->url);
    free(turn->header);
    turn->url = turn->model != TARGET_MODEL && expect->dialect->paths_from_root
                    ? target_endpoint(asked, expect->dialect, expect->stream)
                    : NULL;
    turn->header = conversation->workload->settings.session_header != NULL
                       ? make_session_header(conversation)
                       : NULL;
    turn->held_bytes = turn->request.body.length;
    for (size_t i = conversation->images_used; i < conversation->images.count; i++) {
        turn->held_bytes += strlen(conversation->images.items[i]);
    }
}

void conversation_next(struct conversation *conversation, const struct target *target,
                       const char *answer, struct turn *turn)
{
    const struct workload *workload = conversation->workload;
    struct dataset_turn next =
        workload_turn(workload, conversation->item, conversation->turns_made);
    if (conversation->turns_made == 0) {
        begin(conversation, target);
    } else if (next.is_tool_result) {
        answer_calls(conversation, take_answer(conversation, answer), next.input_tokens);
    } else {
        take_answer(conversation, answer);
    }
    if (next.is_filler && !next.is_tool_result) {
        say_as_user(conversation, make_filler(conversation, USE_PROMPT, 0, next.input_tokens));
    } else if (next.text != 0) {
        const char *text = dataset_text(&workload->dataset, next.text);
        conversation->words += count_words(text);
        say_as_user(conversation, text_copy(text));
    }
    conversation->tokens += next.input_tokens;
    conversation->last_output_tokens = next.output_tokens;

    struct request request = chat_row_request(&conversation->said);
    request.stream = workload->settings.stream;
    request.max_tokens = next.output_tokens;
    request.ignore_eos = next.holds_length;
    request.given |= FEATURE_BIT(FEATURE_SMALL_CAP);
    struct target asked = *target;
    turn->model = workload_model(workload, conversation->item);
    if (turn->model != TARGET_MODEL) {
        asked.model = workload_models(workload)->items[turn->model];
    }
    bool encoded = request_encode(&request, &asked, &turn->request, &(struct error){0});
    assert(encoded);
    address(conversation, &asked, turn);
    bound_input(conversation, target, turn);
    turn->input_tokens = (int32_t)MIN(conversation->tokens, INT32_MAX);
    turn->input_is_requested = next.is_filler && conversation->turns_made == 0 &&
                               !conversation->has_media && workload->settings.tool_turns == 0;
    conversation->turns_made++;
}
