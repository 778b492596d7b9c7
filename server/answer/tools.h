/* Finds tool calls in an answer's text. A call is held back until it has shown a name and the start
 * of its arguments, which are then streamed as the model spells them. What proves to be no call
 * is passed on as the text that it was. */
#ifndef WEIR_ANSWER_TOOLS_H
#define WEIR_ANSWER_TOOLS_H

#include "server/answer/delta.h"
#include "server/model/card.h"

/* How a model's template writes calls, and so how a constraint has the model write them. */
struct call_spelling {
    const char *trigger; /* what shows that a call is coming; `before_name` starts with it */
    const char *before_name;
    const char *before_arguments;
    const char *after_arguments;
    const char *separator;
    bool may_follow_text;
};

const struct call_spelling *tool_call_spelling(enum tool_format format);

struct tool_parser;
struct tool_parser *tool_parser_create(enum tool_format format, struct delta_writer *writer);
void tool_parser_destroy(struct tool_parser *parser);

void tool_parser_add(struct tool_parser *parser, char byte);

/* Returns whether the text ended inside the arguments of a call. */
bool tool_parser_finish(struct tool_parser *parser);

#endif
