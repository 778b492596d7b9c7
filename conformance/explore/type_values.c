/* A member of another type than its own, at every depth of a body. */
#include "conformance/explore/value_table.h"

#define WRONG_TYPE(member, kind, json, apis)                          \
    {                                                                 \
        "type=" member "-" kind, "{'" member "':" json "}", BAD, apis \
    }
#define WRONG_WITHIN(name, member, json, apis)             \
    {                                                      \
        "type=" name, "{'" member "':" json "}", BAD, apis \
    }
#define WRONG_FORMAT(name, json) \
    WRONG_WITHIN(name, "response_format", "{'type':'json_schema','json_schema':" json "}", CHAT)
#define WRONG_FUNCTION(name, json) \
    WRONG_WITHIN(name, "tools", "[{'type':'function','function':" json "}]", CHAT)
#define WRONG_MESSAGE(name, json) \
    WRONG_WITHIN(                 \
        name, "$prompt",          \
        "[{'role':'user','content':'Hello.'}," json ",{'role':'user','content':'Go on.'}]", TALK)
#define WRONG_PART(name, json) WRONG_MESSAGE(name, "{'role':'user','content':[" json "]}")
#define WRONG_CALLS(name, json)                                                               \
    WRONG_WITHIN(name, "messages",                                                            \
                 "[{'role':'user','content':'Hello.'},{'role':'assistant','tool_calls':" json \
                 "},{'role':'tool','tool_call_id':'call00001','content':'noon'}]",            \
                 CHAT)

const struct value type_values[] = {
    WRONG_TYPE("messages", "object", "{'role':'user','content':'Hello.'}", "chat messages"),
    WRONG_TYPE("messages", "string", "'Hello.'", "chat messages"),
    WRONG_TYPE("prompt", "object", "{'text':'Hello.'}", TEXT),
    WRONG_TYPE("prompt", "number", "7", TEXT),
    WRONG_TYPE("input", "object", "{'text':'Hello.'}", "responses embeddings"),
    WRONG_TYPE("input", "number", "7", "responses embeddings"),
    WRONG_TYPE("model", "list", "['a']", "chat completions responses messages embeddings"),
    WRONG_TYPE("tools", "object", "{'type':'function'}", TALK),
    WRONG_TYPE("tools", "strings", "['get_time']", TALK),
    WRONG_TYPE("tool_choice", "word", "'always'", TALK),
    WRONG_TYPE("tool_choice", "object", "{'type':'function'}", TALK),
    WRONG_TYPE("stop", "object", "{'a':1}", OPENAI),
    WRONG_TYPE("stop", "number", "7", OPENAI),
    WRONG_TYPE("n", "string", "'two'", OPENAI),
    WRONG_TYPE("seed", "string", "'a'", OPENAI),
    WRONG_TYPE("seed", "fraction", "0.5", OPENAI),
    WRONG_TYPE("top_p", "list", "[1]", NULL),
    WRONG_TYPE("logit_bias", "list", "[[1000,false]]", OPENAI),
    WRONG_TYPE("logprobs", "string", "'yes'", OPENAI),
    WRONG_TYPE("user", "number", "7", OPENAI),
    WRONG_TYPE("response_format", "list", "[]", OPENAI),
    WRONG_TYPE("stop", "nested", "[['a']]", OPENAI),
    WRONG_TYPE("stop_token_ids", "strings", "['a']", OPENAI),
    WRONG_TYPE("metadata", "string", "'a'", TALK),
    WRONG_TYPE("system", "number", "7", "messages"),
    WRONG_WITHIN("bias-null", "logit_bias", "{'1000':null}", OPENAI),
    WRONG_WITHIN("include_usage-list", "stream_options", "{'include_usage':[]}", OPENAI),
    WRONG_WITHIN("prompts-mixed", "$prompt", "['a',[100],7]", BATCHED),
    WRONG_FORMAT("json_schema-string", "'a'"),
    WRONG_FORMAT("schema-string", "{'name':'a','schema':'{}'}"),
    WRONG_FORMAT("schema-null", "{'name':'a','schema':null}"),
    WRONG_FORMAT("properties-list",
                 "{'name':'a','schema':{'type':'object','properties':['a'],'required':'a'}}"),
    WRONG_FUNCTION("function-string", "'get_time'"),
    WRONG_FUNCTION("function-nameless", "{'parameters':{'type':'object'}}"),
    WRONG_FUNCTION("description-number", "{'name':'get_time','description':7}"),
    WRONG_FUNCTION("parameters-string", "{'name':'get_time','parameters':'{}'}"),
    WRONG_FUNCTION(
        "property-string",
        "{'name':'get_time','parameters':{'type':'object','properties':{'a':'string'}}}"),
    WRONG_MESSAGE("message-string", "'Hi.'"),
    WRONG_MESSAGE("role-number", "{'role':7,'content':'Hi.'}"),
    WRONG_MESSAGE("content-object", "{'role':'assistant','content':{'type':'text','text':'Hi.'}}"),
    WRONG_MESSAGE("assistant-bare", "{'role':'assistant'}"),
    WRONG_MESSAGE("result-without-id", "{'role':'tool','content':null}"),
    WRONG_PART("part-string", "'Hi.'"),
    WRONG_PART("part-typeless", "{'text':'Hi.'}"),
    WRONG_PART("text-null", "{'type':'text','text':null}"),
    WRONG_PART("image_url-empty", "{'type':'image_url','image_url':{}}"),
    WRONG_CALLS("tool_calls-object", "{'id':'call00001'}"),
    WRONG_CALLS("call-without-function", "[{'id':'call00001','type':'function'}]"),
    WRONG_CALLS(
        "arguments-list",
        "[{'id':'call00001','type':'function','function':{'name':'get_time','arguments':'[1]'}}]"),
    {NULL},
};
