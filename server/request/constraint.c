/* Turns a response format, strict tools and a forced call into one grammar. */
#include "lib/base/text.h"
#include "server/answer/tools.h"
#include "server/request/reader.h"

/* What compiling is counted as. It is more than the loop may spend on a body, so a worker does it:
 * even a short schema can take milliseconds. */
#define COMPILING_BYTES MIB

bool read_format(struct reader *reader, const char *key, const cJSON *format, const cJSON *holder)
{
    const char *type = json_get_text(format, "type");
    if (format == NULL || text_equal(type, "text")) {
        return true;
    }
    reader->format_key = key;
    if (text_equal(type, "json_object")) {
        reader->schema = json_get(format, "schema"); /* where llama.cpp takes one */
        return true;
    }
    if (!text_equal(type, "json_schema")) {
        return refuse_field(reader, key, "needs the type text, json_object or json_schema");
    }
    reader->schema = json_get(holder, "schema");
    return reader->schema != NULL ||
           refuse_field(reader, key, "the type json_schema needs %sschema",
                        holder == format ? "a " : "json_schema.");
}

bool read_response_format(struct reader *reader)
{
    const cJSON *format = json_get(reader->body, "response_format");
    return read_format(reader, "response_format", format, json_get(format, "json_schema"));
}

static bool is_strict(const cJSON *tool)
{
    return json_get_bool(json_get(tool, "function"), "strict", false);
}

static bool has_strict_tool(const struct reader *reader)
{
    const cJSON *tool = NULL;
    cJSON_ArrayForEach (tool, reader->tools) {
        if (is_strict(tool)) {
            return true;
        }
    }
    return false;
}

struct choices {
    ARRAY_OF(struct grammar_choice) list;
    struct text_list texts; /* that the list points to */
    cJSON *no_arguments;
};

static const char *keep(struct choices *choices, char *text)
{
    *ARRAY_ADD(&choices->texts) = text;
    return text;
}

static void add_call(struct choices *choices, const struct call_spelling *spelling,
                     const cJSON *tool, bool keeps_to_schema)
{
    const cJSON *function = json_get(tool, "function");
    const cJSON *parameters = json_get(function, "parameters");
    const cJSON *schema = parameters != NULL ? parameters : choices->no_arguments;
    struct buffer before = {0};
    buffer_append_text(&before, spelling->before_name);
    json_write(&before, json_get(function, "name"));
    buffer_append_text(&before, spelling->before_arguments);
    *ARRAY_ADD(&choices->list) = (struct grammar_choice){
        .before = keep(choices, buffer_take(&before)),
        .schema = keeps_to_schema ? schema : NULL,
        .after = spelling->after_arguments,
        .is_call = true,
        .label = keep(choices, text_format("the tool %.64s", json_get_text(function, "name"))),
    };
}

static void add_calls(const struct reader *reader, bool all_strict, struct choices *choices,
                      struct grammar_source *source)
{
    const struct call_spelling *spelling = tool_call_spelling(reader->request->answer.tool_format);
    const cJSON *tool = NULL;
    cJSON_ArrayForEach (tool, reader->tools) {
        if (reader->named_tool == NULL || tool == reader->named_tool) {
            add_call(choices, spelling, tool, all_strict || is_strict(tool));
        }
    }
    if (reader->named_tool == NULL && !reader->request->one_tool_call) {
        source->separator = spelling->separator;
    }
    if (!reader->must_call && reader->format_key == NULL) {
        source->text = spelling->may_follow_text ? GRAMMAR_TEXT_BEFORE : GRAMMAR_TEXT_INSTEAD;
        source->trigger = spelling->trigger;
    }
}

static struct held_grammar *compile(struct reader *reader, bool all_strict)
{
    const struct answer_settings *answer = &reader->request->answer;
    struct choices choices = {.no_arguments = cJSON_CreateObject()};
    cJSON_AddFalseToObject(choices.no_arguments, "additionalProperties");
    struct grammar_source source = {
        .reasoning_start = answer->reasons && !answer->starts_in_reasoning ? REASONING_START : NULL,
        .reasoning_end = answer->reasons ? REASONING_END : NULL,
    };
    if (reader->format_key != NULL && !reader->must_call) {
        *ARRAY_ADD(&choices.list) = (struct grammar_choice){.schema = reader->schema};
    }
    if (reader->tools != NULL) {
        add_calls(reader, all_strict, &choices, &source);
    }
    source.choices = choices.list.items;
    source.choice_count = choices.list.count;
    struct held_grammar *grammar =
        grammars_hold(reader->model->grammars, &source, reader->quota, &reader->problem->error);
    cJSON_Delete(choices.no_arguments);
    text_list_free(&choices.texts);
    free(choices.list.items);
    return grammar;
}

bool compile_constraint(struct reader *reader)
{
    struct generation_request *generation = &reader->request->generation;
    if (reader->format_key == NULL && !reader->must_call && !has_strict_tool(reader)) {
        return true;
    }
    const char *key =
        reader->format_key != NULL && !reader->must_call ? reader->format_key : "tools";
    if (generation->stop_token_count == 0) {
        return refuse_field(reader, key,
                            "this model has no token to end with; give stop_token_ids");
    }
    if (!reader_reserve(reader, COMPILING_BYTES + reader->body_cost)) {
        return false;
    }
    /* A forced call keeps to its schema where that can be done, but only `strict` demands it. */
    struct held_grammar *grammar = reader->must_call ? compile(reader, true) : NULL;
    if (grammar == NULL && reader->quota->refusal == QUOTA_GRANTED) {
        grammar = compile(reader, false);
    }
    if (grammar == NULL) {
        bool names_tool = text_starts_with(reader->problem->error.message, "the tool ");
        reader->problem->code = "invalid_json_schema";
        reader->problem->field = names_tool ? "tools" : key;
        return error_wrap(&reader->problem->error, "%s", reader->problem->field);
    }
    reader->request->grammar = grammar;
    generation->grammar = held_grammar_get(grammar);
    generation->vocabulary_size = reader->model->card->vocabulary_size;
    return true;
}
