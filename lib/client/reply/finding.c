#include "lib/client/reply/finding.h"

const struct finding_rule finding_rules[FINDING_COUNT] = {
    [FINDING_NOT_SSE] = {"stream/framing", FINDING_FAILS,
                         "a streamed reply is made of server-sent events",
                         "the server ignored \"stream\": true, or a proxy answered in its place"},
    [FINDING_INVALID_UTF8] = {"stream/utf8", FINDING_FAILS, "every event is valid UTF-8",
                              "a character that spans two tokens is sent a token at a time"},
    [FINDING_BAD_JSON] =
        {"stream/json", FINDING_FAILS, "the data of every event is one JSON value",
         "text is pasted into JSON without escaping, or a blank line between events is missing"},
    [FINDING_BAD_SHAPE] = {"api/shape", FINDING_FAILS,
                           "each member has the type that the API gives it",
                           "the server speaks another dialect; see --api"},
    [FINDING_OVERSIZED] = {"stream/size", FINDING_FAILS,
                           "an event is under 16 MiB, and a plain reply under 256 MiB",
                           "events are never ended with a blank line"},
    [FINDING_RUNAWAY] = {"api/runaway", FINDING_FAILS, "a stream ends near its token cap",
                         "the cap is not passed on to the engine"},
    [FINDING_TEXT_AFTER_FINISH] =
        {"order/text-after-finish", FINDING_FAILS, "a choice gets no text after its finish reason",
         "held-back text is flushed after the finish chunk instead of before it"},
    [FINDING_FINISH_CHANGED] = {"order/one-finish", FINDING_WARNS, "a choice has one finish reason",
                                "a wrapper adds a finish chunk of its own"},
    [FINDING_DATA_AFTER_DONE] =
        {"order/done-last", FINDING_WARNS, "[DONE] is the last event",
         "a wrapper adds events of its own; clients stop reading at the first [DONE]"},
    [FINDING_BAD_CHOICE_INDEX] =
        {"order/choice-index", FINDING_FAILS,
         "choices and embeddings are numbered from 0, without gaps or repeats",
         "the index is a constant, a chunk count or a position in the server's batch"},
    [FINDING_BAD_TOOL_INDEX] = {"api/tool-index", FINDING_FAILS,
                                "tool calls are numbered from 0, each with an index of its own",
                                "every call is sent with index 0, so clients join their arguments"},
    [FINDING_WRONG_ROLE] = {"api/role", FINDING_FAILS, "every choice is the assistant's",
                            "the whole conversation is returned as choices"},
    [FINDING_WRONG_USAGE_SUM] = {"api/usage-sum", FINDING_FAILS,
                                 "usage adds up, and fits the cap and the text",
                                 "the counts are taken at different places, or are made up"},
    [FINDING_ERROR_EVENT] =
        {"stream/no-error", FINDING_FAILS, "a reply with status 200 carries no error",
         "generation failed after the headers were sent; the server's log has the cause"},
    [FINDING_NO_FINISH] =
        {"stream/finish", FINDING_FAILS,
         "a reply ends with a finish reason for every choice, or with an error",
         "an exception ended the generator, a proxy timed out, or the finish chunk is never sent"},
    [FINDING_NO_DONE] = {"stream/done", FINDING_WARNS, "a stream ends with data: [DONE]",
                         "the server leaves out the last event, which some clients wait for"},
    [FINDING_UNSTEADY_ID] = {"api/id", FINDING_WARNS,
                             "every chunk of a reply has the same id, and it is not empty",
                             "the id is made for each chunk instead of each request"},
    [FINDING_WRONG_OBJECT] = {"api/object", FINDING_WARNS, "`object` names the kind of reply",
                              "one type serves both streamed and plain replies"},
    [FINDING_UNKNOWN_FINISH_REASON] =
        {"api/finish-reason", FINDING_WARNS,
         "a finish reason is stop, length, tool_calls, content_filter or function_call",
         "the engine's own name for it is passed through"},
    [FINDING_CONTENT_ARRAY] =
        {"api/content-string", FINDING_WARNS, "`content` is a string",
         "the server sends content parts, which clients that join strings cannot read"},
    [FINDING_BYTE_ORDER_MARK] =
        {"stream/no-bom", FINDING_WARNS,
         "a stream has no byte order mark, which makes openai-python lose the first event",
         "the text writer adds one by default"},
    [FINDING_EMPTY_EVENT] =
        {"stream/no-empty-event", FINDING_WARNS,
         "every event has JSON data; openai-python fails on one that has none",
         "a lone retry: field, or keep-alives sent as events instead of comments"},
    [FINDING_ERROR_FIELD] = {"stream/no-error-field", FINDING_WARNS,
                             "an error is sent as data; clients ignore any other line",
                             "the error is written without \"data: \" before it"},
    [FINDING_UNENDED_EVENT] =
        {"stream/last-event-ended", FINDING_WARNS,
         "the last event ends with a blank line; clients discard it otherwise",
         "the blank line is written before each event instead of after it"},
};
