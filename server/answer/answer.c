/* Bytes pass through four stages, each holding back only what it cannot yet judge: characters, stop
 * strings, reasoning, and tool calls. */
#include "server/answer/answer.h"

#include "lib/base/utf8.h"
#include "server/answer/tag.h"
#include "server/answer/tools.h"

enum part {
    MAY_OPEN_REASONING,
    BEFORE_REASONING, /* white space after a tag is dropped */
    IN_REASONING,
    BEFORE_CONTENT,
    IN_CONTENT,
};

struct answer {
    const struct tokenizer *tokenizer;
    const struct stop_set *stops;
    struct buffer cut_character;
    struct buffer text; /* from `passed` on it may begin a stop string */
    size_t passed;
    struct stop_search search;
    int32_t tokens_owed; /* before a stop string counts */
    enum part part;
    int32_t reasoning_tokens;
    bool has_cut_call;
    struct tag_watch watch;
    struct tool_parser *tools; /* or NULL */
    struct delta_writer writer;
};

struct answer *answer_create(const struct answer_settings *settings, delta_sink sink, void *context)
{
    struct answer *answer = MEMORY_NEW(struct answer, 1);
    answer->tokenizer = settings->tokenizer;
    answer->stops = settings->stops;
    answer->tokens_owed = settings->min_tokens;
    answer->writer = (struct delta_writer){.sink = sink, .context = context};
    answer->part = IN_CONTENT;
    if (settings->reasons) {
        answer->part = settings->starts_in_reasoning ? BEFORE_REASONING : MAY_OPEN_REASONING;
    }
    if (settings->tool_format != TOOL_FORMAT_NONE) {
        answer->tools = tool_parser_create(settings->tool_format, &answer->writer);
    }
    return answer;
}

void answer_destroy(struct answer *answer)
{
    if (answer == NULL) {
        return;
    }
    tool_parser_destroy(answer->tools);
    buffer_free(&answer->cut_character);
    buffer_free(&answer->text);
    buffer_free(&answer->watch.held);
    buffer_free(&answer->writer.pending);
    free(answer);
}

static void add_content(struct answer *answer, const char *bytes, size_t length)
{
    if (answer->tools == NULL) {
        delta_writer_add(&answer->writer, DELTA_TEXT, bytes, length);
        return;
    }
    for (size_t at = 0; at < length; at++) {
        tool_parser_add(answer->tools, bytes[at]);
    }
}

/* What was held as a possible tag is none. */
static void release_watch(struct answer *answer)
{
    const struct buffer *held = &answer->watch.held;
    if (answer->part == IN_REASONING) {
        delta_writer_add(&answer->writer, DELTA_REASONING, held->data, held->length);
    } else {
        add_content(answer, held->data, held->length);
        answer->part = IN_CONTENT;
    }
    tag_watch_clear(&answer->watch);
}

/* For the parts before IN_CONTENT. False when the byte must be offered again. */
static bool part_reasoning(struct answer *answer, char byte)
{
    if (answer->part == BEFORE_REASONING || answer->part == BEFORE_CONTENT) {
        if (!is_white_space(byte)) {
            answer->part = answer->part == BEFORE_REASONING ? IN_REASONING : IN_CONTENT;
        }
        return is_white_space(byte);
    }
    bool reasoning = answer->part == IN_REASONING;
    enum tag_progress progress =
        tag_watch_add(&answer->watch, reasoning ? REASONING_END : REASONING_START, byte);
    if (progress == TAG_FOUND) {
        tag_watch_clear(&answer->watch);
        answer->part = reasoning ? BEFORE_CONTENT : BEFORE_REASONING;
    } else if (progress == TAG_MISSED && reasoning && answer->watch.held.length == 0) {
        delta_writer_add(&answer->writer, DELTA_REASONING, &byte, 1);
    } else if (progress == TAG_MISSED) {
        release_watch(answer);
        return false;
    }
    return true;
}

/* Passes on the text up to `end`, which no stop string can touch any more. */
static void pass_text(struct answer *answer, size_t end)
{
    const char *text = buffer_text(&answer->text);
    size_t at = answer->passed;
    while (at < end && answer->part != IN_CONTENT) {
        at += part_reasoning(answer, text[at]);
    }
    add_content(answer, text + at, end - at);
    answer->passed = end;
    /* Moving the rest only when it is the smaller part keeps a long near miss linear. */
    if (end > 0 && (answer->search.found || end >= answer->text.length - end)) {
        buffer_consume(&answer->text, end);
        answer->passed = 0;
    }
}

static void append_whole_characters(struct answer *answer, int32_t token)
{
    size_t length = 0;
    const char *piece = tokenizer_piece(answer->tokenizer, token, &length);
    struct buffer *bytes = &answer->cut_character;
    if (bytes->length == 0 && utf8_valid_prefix(piece, length) == length) {
        buffer_append(&answer->text, piece, length); /* nearly every token */
        return;
    }
    buffer_append(bytes, piece, length);
    size_t whole = utf8_whole_prefix(bytes->data, bytes->length);
    utf8_append_repaired(&answer->text, bytes->data, whole);
    buffer_consume(bytes, whole);
}

static bool is_reasoning(const struct answer *answer)
{
    return answer->part == BEFORE_REASONING || answer->part == IN_REASONING;
}

bool answer_add_token(struct answer *answer, int32_t token)
{
    bool may_stop = answer->tokens_owed == 0;
    bool was_reasoning = is_reasoning(answer);
    answer->tokens_owed -= !may_stop;
    answer->reasoning_tokens += was_reasoning;
    if (answer->search.found || tokenizer_is_special(answer->tokenizer, token)) {
        return !answer->search.found;
    }
    struct buffer *text = &answer->text;
    size_t searched = text->length;
    append_whole_characters(answer, token);
    if (answer->stops != NULL) {
        searched += stop_search_advance(&answer->search, answer->stops, may_stop,
                                        buffer_text(text) + searched, text->length - searched);
        buffer_truncate(text, searched);
    }
    pass_text(answer, text->length - answer->search.suspect_length);
    answer->reasoning_tokens += !was_reasoning && is_reasoning(answer);
    if (answer->search.found) {
        answer_finish(answer);
    }
    delta_writer_flush(&answer->writer);
    return !answer->search.found;
}

void answer_finish(struct answer *answer)
{
    if (!answer->search.found) {
        pass_text(answer, answer->text.length);
    }
    release_watch(answer);
    if (answer->tools != NULL) {
        answer->has_cut_call |= tool_parser_finish(answer->tools);
    }
    delta_writer_flush(&answer->writer);
}

const struct buffer *answer_matched_stop(const struct answer *answer)
{
    return answer->search.found ? &answer->text : NULL;
}

bool answer_has_cut_call(const struct answer *answer)
{
    return answer->has_cut_call;
}

int32_t answer_reasoning_tokens(const struct answer *answer)
{
    return answer->reasoning_tokens;
}

int32_t answer_tool_call_count(const struct answer *answer)
{
    return answer->writer.tool_calls;
}
