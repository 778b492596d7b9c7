#include "server/answer/tools.h"

#include "lib/base/json.h"
#include "server/answer/tag.h"

struct call_syntax {
    const char *opening; /* NULL where a call is bare JSON, at the start or after another call */
    const char *closing;
    struct call_spelling spelling;
};

static const struct call_syntax syntaxes[] = {
    [TOOL_FORMAT_QWEN] = {.opening = "<tool_call>",
                          .closing = "</tool_call>",
                          .spelling = {"<tool_call>", "<tool_call>\n{\"name\": ",
                                       ", \"arguments\": ", "}\n</tool_call>", "\n", true}},
    [TOOL_FORMAT_LLAMA3] = {.closing = ";",
                            .spelling = {"{", "{\"name\": ", ", \"parameters\": ", "}", "; "}},
};

const struct call_spelling *tool_call_spelling(enum tool_format format)
{
    return &syntaxes[format].spelling;
}

enum phase {
    IN_TEXT,
    BEFORE_OBJECT,
    IN_HEAD, /* of an object that may yet prove to be no call */
    IN_ARGUMENTS,
    IN_TAIL, /* of the object, after its arguments */
    AFTER_OBJECT,
    AFTER_CLOSING,
};

struct tool_parser {
    const struct call_syntax *syntax;
    struct delta_writer *writer;
    enum phase phase;
    struct tag_watch watch; /* also holds all of a possible call */
    size_t object_start;    /* in what is held */
    size_t depth;
    bool in_string;
    bool escaped;
    bool tried_streaming;
};

static enum phase first_phase(const struct tool_parser *parser)
{
    return parser->syntax->opening != NULL ? IN_TEXT : BEFORE_OBJECT;
}

struct tool_parser *tool_parser_create(enum tool_format format, struct delta_writer *writer)
{
    struct tool_parser *parser = MEMORY_NEW(struct tool_parser, 1);
    parser->syntax = &syntaxes[format];
    parser->writer = writer;
    parser->phase = first_phase(parser);
    return parser;
}

void tool_parser_destroy(struct tool_parser *parser)
{
    if (parser != NULL) {
        buffer_free(&parser->watch.held);
        free(parser);
    }
}

static void drop_held(struct tool_parser *parser, enum phase next)
{
    tag_watch_clear(&parser->watch);
    parser->phase = next;
}

static void fall_back_to_text(struct tool_parser *parser)
{
    delta_writer_add(parser->writer, DELTA_TEXT, parser->watch.held.data,
                     parser->watch.held.length);
    drop_held(parser, IN_TEXT);
}

/* Follows the nesting of JSON. False at a '<' outside strings: a tag has cut the object short. */
static bool follow_json(struct tool_parser *parser, char byte)
{
    if (parser->in_string) {
        parser->in_string = parser->escaped || byte != '"';
        parser->escaped = !parser->escaped && byte == '\\';
        return true;
    }
    parser->in_string = byte == '"';
    parser->depth += byte == '{' || byte == '[';
    parser->depth -= byte == '}' || byte == ']';
    return byte != '<';
}

/* The object that is held, completed with `ending`; NULL unless it is JSON with a name. */
static cJSON *parse_call(const struct tool_parser *parser, const char *ending)
{
    const struct buffer *held = &parser->watch.held;
    struct buffer text = {0};
    buffer_append(&text, held->data + parser->object_start, held->length - parser->object_start);
    buffer_append_text(&text, ending);
    struct error error;
    cJSON *call = json_parse(text.data, text.length, &error);
    buffer_free(&text);
    const char *name = json_get_text(call, "name");
    if (name == NULL || name[0] == '\0') {
        cJSON_Delete(call);
        return NULL;
    }
    return call;
}

static const cJSON *arguments_of(const cJSON *call)
{
    const cJSON *arguments = json_get(call, "arguments");
    return arguments != NULL ? arguments : json_get(call, "parameters");
}

static void open_call(struct tool_parser *parser, const cJSON *call, const char *arguments,
                      size_t length, enum phase next)
{
    struct buffer name = {0};
    json_append_bytes(&name, json_get_text(call, "name"));
    delta_writer_add(parser->writer, DELTA_TOOL_NAME, name.data, name.length);
    delta_writer_add(parser->writer, DELTA_TOOL_ARGUMENTS, arguments, length);
    buffer_free(&name);
    drop_held(parser, next);
}

/* A first inner object has just opened. In the usual order of members it is the arguments. */
static void try_streaming(struct tool_parser *parser)
{
    parser->tried_streaming = true;
    cJSON *call = parse_call(parser, "}}");
    if (cJSON_IsObject(arguments_of(call))) {
        open_call(parser, call, "{", 1, IN_ARGUMENTS);
    }
    cJSON_Delete(call);
}

/* The object has closed without being streamed: its name came last, or its arguments are a string
 * or absent. Bare JSON with no arguments is an ordinary answer that happens to have a "name". */
static void try_whole_call(struct tool_parser *parser)
{
    cJSON *call = parse_call(parser, "");
    const cJSON *arguments = arguments_of(call);
    struct buffer text = {0};
    if (cJSON_IsObject(arguments)) {
        json_write(&text, arguments);
    } else if (cJSON_IsString(arguments)) {
        json_append_bytes(&text, arguments->valuestring);
    } else if (call != NULL && arguments == NULL && parser->syntax->opening != NULL) {
        buffer_append_text(&text, "{}");
    }
    if (text.length > 0) {
        open_call(parser, call, text.data, text.length, AFTER_OBJECT);
    } else {
        fall_back_to_text(parser);
    }
    buffer_free(&text);
    cJSON_Delete(call);
}

/* Each phase returns whether it took the byte. If not, it has moved to a phase that may. */

static bool in_text(struct tool_parser *parser, char byte)
{
    const char *opening = parser->syntax->opening;
    enum tag_progress progress =
        opening != NULL ? tag_watch_add(&parser->watch, opening, byte) : TAG_MISSED;
    if (progress == TAG_FOUND) {
        parser->phase = BEFORE_OBJECT;
    } else if (progress == TAG_MISSED && parser->watch.held.length > 0) {
        fall_back_to_text(parser);
        return false;
    } else if (progress == TAG_MISSED) {
        delta_writer_add(parser->writer, DELTA_TEXT, &byte, 1);
    }
    return true;
}

static bool before_object(struct tool_parser *parser, char byte)
{
    if (is_white_space(byte)) {
        buffer_append_char(&parser->watch.held, byte);
        return true;
    }
    if (byte != '{') {
        fall_back_to_text(parser);
        return false;
    }
    parser->phase = IN_HEAD;
    parser->object_start = parser->watch.held.length;
    parser->depth = 0;
    parser->tried_streaming = false;
    return false;
}

static bool in_head(struct tool_parser *parser, char byte)
{
    if (!follow_json(parser, byte)) {
        fall_back_to_text(parser);
        return false;
    }
    buffer_append_char(&parser->watch.held, byte);
    if (parser->depth == 0) {
        try_whole_call(parser);
    } else if (parser->depth == 2 && !parser->tried_streaming) {
        try_streaming(parser);
    }
    return true;
}

static bool in_open_call(struct tool_parser *parser, char byte)
{
    if (!follow_json(parser, byte)) {
        parser->phase = AFTER_OBJECT;
        return false;
    }
    if (parser->phase == IN_ARGUMENTS) {
        delta_writer_add(parser->writer, DELTA_TOOL_ARGUMENTS, &byte, 1);
    }
    if (parser->depth <= 1) {
        parser->phase = parser->depth == 1 ? IN_TAIL : AFTER_OBJECT;
    }
    return true;
}

static bool after_object(struct tool_parser *parser, char byte)
{
    struct tag_watch *watch = &parser->watch;
    if (watch->matched == 0 && is_white_space(byte)) {
        return true;
    }
    enum tag_progress progress = tag_watch_add(watch, parser->syntax->closing, byte);
    if (progress == TAG_FOUND) {
        drop_held(parser, AFTER_CLOSING);
    } else if (progress == TAG_MISSED) {
        /* Both tags start with one '<', so that much may still be the next call's. */
        if (watch->matched > 1) {
            fall_back_to_text(parser);
        }
        parser->phase = first_phase(parser);
    }
    return progress != TAG_MISSED;
}

static bool after_closing(struct tool_parser *parser, char byte)
{
    if (is_white_space(byte)) {
        return true;
    }
    parser->phase = first_phase(parser);
    return false;
}

void tool_parser_add(struct tool_parser *parser, char byte)
{
    static bool (*const phases[])(struct tool_parser *, char) = {
        [IN_TEXT] = in_text,
        [BEFORE_OBJECT] = before_object,
        [IN_HEAD] = in_head,
        [IN_ARGUMENTS] = in_open_call,
        [IN_TAIL] = in_open_call,
        [AFTER_OBJECT] = after_object,
        [AFTER_CLOSING] = after_closing,
    };
    while (!phases[parser->phase](parser, byte)) {
    }
}

bool tool_parser_finish(struct tool_parser *parser)
{
    bool is_cut = parser->phase == IN_ARGUMENTS;
    if (parser->phase != AFTER_OBJECT) {
        fall_back_to_text(parser);
    }
    return is_cut;
}
