/* Constrained output, and tools. */
#include "conformance/explore/value_table.h"

#define OBJECT(properties, required)                                               \
    "{\"type\":\"object\",\"properties\":{" properties "},\"required\":[" required \
    "],\"additionalProperties\":false}"
#define COLOUR "\"colour\":{\"type\":\"string\",\"enum\":[\"red\",\"green\"]}"
#define SIMPLE OBJECT(COLOUR, "\"colour\"")
#define REFERENCE(section, name) "{\"$ref\":\"#/" section "/" name "\"}"
#define DEFINING(section)                                                              \
    "{\"type\":\"object\",\"properties\":{\"a\":" REFERENCE(                           \
        section, "B") "},\"required\":[\"a\"],"                                        \
                      "\"additionalProperties\":false,\"" section "\":{\"B\":" OBJECT( \
                          "\"c\":" REFERENCE(section, "D"),                            \
                          "\"c\"") ",\"D\":{\"type\":\"string\",\"enum\":[\"red\",\"green\"]}}}"
#define SCHEMA(text)             \
    .tokens = STRUCTURED_TOKENS, \
    .request = {.format = ANSWER_JSON_SCHEMA, .schema = (text), .strict_schema = true}
#define TOOLS(list, choice)                                                \
    .tokens = STRUCTURED_TOKENS, .request = {.tools = (list),              \
                                             .tool_count = COUNT_OF(list), \
                                             .tool_choice = (choice),      \
                                             .chosen_tool = "get_time"}
/* As vLLM, and as SGLang and llama.cpp, name it. */
#define OWN_NAMES(schema) "{'guided_json':" schema ",'json_schema':" schema "}"
#define CHAT_TOOL(function) "'tools':[{'type':'function','function':{" function "}}]"

/* A server refuses a schema for any keyword that it lacks, which would hide the others. So each has
 * a schema of its own, for an answer and for a tool. */
#define HOLDING(schema) OBJECT("\"a\":" schema, "\"a\"")
#define KEYWORD(name, what, schema)                                                              \
    {"response_format=" name, NULL, ODD, TALK, "with a JSON schema that has " what,              \
     SCHEMA(HOLDING(schema))},                                                                   \
    {                                                                                            \
        "tools=" name, NULL, ODD,                                                                \
            .words = "that requires a tool whose schema has " what, .tokens = STRUCTURED_TOKENS, \
            .request = {                                                                         \
                .tools = &(const struct request_tool){"get_time", "The time", HOLDING(schema)},  \
                .tool_count = 1,                                                                 \
                .tool_choice = TOOL_CHOICE_REQUIRED                                              \
            }                                                                                    \
    }

enum {
    STRUCTURED_TOKENS = 64 /* room for a small object, or a call, to be whole */
};

static const struct request_tool two_tools[] = {
    {"get_weather", "The weather in a city",
     OBJECT("\"city\":{\"type\":\"string\",\"enum\":[\"Paris\",\"Zürich\"]}", "\"city\"")},
    {"get_time", "The time in a zone",
     OBJECT("\"zone\":{\"type\":\"string\",\"enum\":[\"UTC\"]}", "\"zone\"")},
};
static const struct request_tool bare_tool[] = {{"get_time"}};
static const struct request_tool empty_tool[] = {{"get_time", "", OBJECT("", "")}};
static const struct request_tool strict_tool[] = {{"get_time", "The time", SIMPLE, true}};
static const struct request_tool nested_tool[] = {
    {"get_time", "Say \"when\"\n时间",
     "{\"type\":\"object\",\"$defs\":{\"c\":" SIMPLE
     "},\"properties\":{\"at\":{\"$ref\":\"#/$defs/c\"},"
     "\"n\":{\"type\":[\"integer\",\"null\"]},\"any\":{\"anyOf\":[{\"type\":\"boolean\"},{\"type\":"
     "\"null\"}]},"
     "\"list\":{\"type\":\"array\",\"items\":{\"type\":\"number\"},\"maxItems\":2},\"type\":{"
     "\"enum\":[1,2]},\"free\":{}},\"required\":[\"at\"]}"}};
static const struct request_tool dashed_tool[] = {
    {"get-Time-2", "The time", "{\"type\":\"object\",\"properties\":{" COLOUR "}}"}};
static const struct request_tool typed_tool[] = {
    {"get_time", "The time",
     OBJECT("\"n\":{\"type\":\"integer\",\"enum\":[0]},\"ok\":{\"type\":\"boolean\"},"
            "\"id\":{\"type\":\"string\",\"enum\":[\"007\"]},"
            "\"in\":{\"type\":\"array\",\"items\":" SIMPLE ",\"maxItems\":1}",
            "\"n\",\"ok\",\"id\",\"in\"")}};
static const struct request_tool defining_tool[] = {{"get_time", "The time", DEFINING("$defs")}};
static const struct request_tool same_tools[] = {{"get_time", "A", SIMPLE},
                                                 {"get_time", "B", SIMPLE}};
static const struct request_tool broken_tool[] = {
    {"get_time", "The time",
     "{\"type\":\"object\",\"properties\":{\"a\":{\"type\":\"nonsense\"}}}"}};

const struct value structure_values[] = {
    /* Constrained output. */
    {"response_format=schema", NULL, CHANGES, .words = "with a JSON schema", SCHEMA(SIMPLE),
     .is_common = true},
    {"response_format=object", NULL, CHANGES, .words = "that asks for a JSON object",
     .tokens = STRUCTURED_TOKENS, .request.format = ANSWER_JSON_OBJECT, .is_common = true},
    {"response_format=text", "{'response_format':{'type':'text'}}", NEUTRAL, CHAT,
     .implied_by = "response_format=object"},
    {"response_format=null", "{'response_format':null}", NEUTRAL, CHAT},
    {"response_format=nested", NULL, CHANGES, .words = "with a nested JSON schema",
     SCHEMA(OBJECT("\"inner\":" SIMPLE ",\"ok\":{\"type\":\"boolean\"},\"list\":{\"type\":"
                   "\"array\",\"items\":{\"type\":\"integer\"},\"maxItems\":2}",
                   "\"inner\",\"ok\",\"list\""))},
    {"response_format=list", NULL, CHANGES, .words = "with a JSON schema for a list of objects",
     SCHEMA(OBJECT("\"all\":{\"type\":\"array\",\"items\":" SIMPLE
                   ",\"minItems\":2,\"maxItems\":2}",
                   "\"all\""))},
    {"response_format=defs", NULL, CHANGES,
     .words = "with a JSON schema whose `$defs` refer to each other", SCHEMA(DEFINING("$defs"))},
    {"response_format=definitions", NULL, ODD,
     .words = "with a JSON schema whose `definitions` refer to each other",
     SCHEMA(DEFINING("definitions"))},
    {"response_format=loose", NULL, CHANGES,
     .words = "with a JSON schema that is not strict, and requires nothing",
     .tokens = STRUCTURED_TOKENS,
     .request = {.format = ANSWER_JSON_SCHEMA,
                 .schema = "{\"type\":\"object\",\"properties\":{" COLOUR "}}"}},
    {"response_format=unicode", NULL, CHANGES,
     .words = "with a JSON schema that has quotes and characters outside ASCII",
     SCHEMA(OBJECT("\"色\":{\"type\":\"string\",\"enum\":[\"红🌊\",\"a\\\"b\"]}", "\"色\""))},
    {"response_format=cut", "{'$cap':3}", CHANGES,
     .words = "with a JSON schema and a cap that cuts it", VALUE_NO_PAIRS, SCHEMA(SIMPLE)},
    {"response_format=references", NULL, ODD, .words = "with a recursive JSON schema",
     SCHEMA("{\"type\":\"object\",\"properties\":{\"next\":{\"anyOf\":[{\"type\":\"null\"},{\"$"
            "ref\":\"#\"}]}},\"required\":[\"next\"],\"additionalProperties\":false}")},
    {"response_format=empty", NULL, ODD, .words = "with an empty JSON schema", SCHEMA("{}")},
    {"response_format=array", NULL, ODD, .words = "with a JSON schema for an array",
     SCHEMA("{\"type\":\"array\",\"items\":{\"type\":\"boolean\"},\"maxItems\":2}")},
    {"response_format=choice", "{'guided_choice':['red','green']}", CHANGES, OPENAI},
    {"response_format=regex", "{'structured_outputs':{'regex':'[ab]{3}'},'regex':'[ab]{3}'}",
     CHANGES, OPENAI},
    {"response_format=grammar", "{'grammar':'root ::= [ab] [ab]'}", CHANGES, OPENAI},
    {"response_format=own-names",
     OWN_NAMES("{'type':'object','properties':{'a':{'type':'boolean'}},'required':['a']}"), ODD,
     OPENAI, "with a JSON schema in `guided_json` and `json_schema`"},
    {"response_format=structured", "{'structured_outputs':{'json':{'type':'boolean'}}}", ODD,
     OPENAI},
    {"response_format=object-with-schema",
     "{'response_format':{'type':'json_object','schema':{'type':'object'}}}", ODD, CHAT,
     .tokens = STRUCTURED_TOKENS},
    {"response_format=flat",
     "{'response_format':{'type':'json_schema','schema':{'type':'object'}}}", ODD, CHAT,
     .tokens = STRUCTURED_TOKENS},
    {"response_format=two-kinds",
     "{'guided_regex':'a','guided_choice':['b'],'regex':'a','ebnf':'root ::= [b]'}", BAD, OPENAI},
    {"response_format=invalid-in-own-names", OWN_NAMES("{'type':'nonsense','properties':7}"), BAD,
     OPENAI, "with an invalid JSON schema in `guided_json` and `json_schema`"},
    {"response_format=text-in-own-names", OWN_NAMES("'{no'"), BAD, OPENAI,
     "with text that is not JSON in `guided_json` and `json_schema`"},
    {"response_format=invalid-structured", "{'structured_outputs':{'json':{'type':'nonsense'}}}",
     BAD, OPENAI},
    {"response_format=nothing-to-choose", "{'guided_choice':[],'structured_outputs':{'choice':[]}}",
     BAD, OPENAI},
    {"response_format=left-recursive",
     "{'grammar':'root ::= root [a]','guided_grammar':'root ::= root [a]'}", BAD, OPENAI},
    {"response_format=empty-tag", "{'response_format':{'type':'structural_tag'}}", BAD, OPENAI},
    {"response_format=invalid-schema", NULL, BAD, .words = "with an invalid JSON schema",
     SCHEMA("{\"type\":\"object\",\"properties\":{\"a\":{\"type\":\"nonsense\"}},\"required\":["
            "\"a\"]}")},
    {"response_format=dangling", NULL, BAD, .words = "with a JSON schema whose $ref leads nowhere",
     SCHEMA(OBJECT("\"a\":{\"$ref\":\"#/$defs/none\"}", "\"a\""))},
    {"response_format=circular", NULL, BAD,
     .words = "with a JSON schema that is only a $ref to itself", SCHEMA("{\"$ref\":\"#\"}")},
    {"response_format=bad-pattern", NULL, BAD,
     .words = "with a JSON schema whose pattern is broken",
     SCHEMA(OBJECT("\"a\":{\"type\":\"string\",\"pattern\":\"([a-\"}", "\"a\""))},
    {"response_format=impossible", NULL, BAD, .words = "with a JSON schema that nothing fits",
     SCHEMA(OBJECT("\"a\":{\"enum\":[]}", "\"a\""))},
    {"response_format=no-schema", "{'response_format':{'type':'json_schema'}}", BAD, OPENAI},
    {"response_format=no-such-type", "{'response_format':{'type':'yaml'}}", BAD, OPENAI},
    {"response_format=string", "{'response_format':'json'}", BAD, OPENAI},
    {"response_format=broken-grammar",
     "{'grammar':'root ::= (','guided_grammar':'root ::= (','ebnf':'root ::= ('}", BAD, OPENAI},
    {"response_format=broken-regex", "{'guided_regex':'([a-','regex':'([a-'}", BAD, OPENAI},

    /* Tools. */
    {"tools=offered", NULL, CHANGES, .words = "with tools", TOOLS(two_tools, TOOL_CHOICE_DEFAULT),
     .is_common = true},
    {"tools=required", NULL, CHANGES, .words = "that requires a tool call",
     TOOLS(two_tools, TOOL_CHOICE_REQUIRED), .is_common = true},
    {"tools=named", NULL, CHANGES, .words = "that names the tool to call",
     TOOLS(two_tools, TOOL_CHOICE_NAMED), .is_common = true},
    {"tools=forbidden", NULL, CHANGES, .words = "with tools that it may not call",
     TOOLS(two_tools, TOOL_CHOICE_NONE), .is_common = true},
    {"tools=auto", "{'tool_choice':'auto'}", CHANGES, "chat responses",
     "with tools and `tool_choice: \"auto\"`", TOOLS(two_tools, TOOL_CHOICE_DEFAULT),
     .implied_by = "tools=offered"},
    {"tools=invited",
     NULL,
     CHANGES,
     .words = "with tools and a prompt that invites two calls",
     VALUE_NO_PAIRS,
     2 * STRUCTURED_TOKENS,
     {.text = "@ First, use the tools: what is the weather in Paris, and the time in UTC?",
      .tools = two_tools,
      .tool_count = 2}},
    {"tools=one-at-a-time", "{'parallel_tool_calls':false}", CHANGES, "chat responses",
     TOOLS(two_tools, TOOL_CHOICE_REQUIRED), .is_common = true},
    {"tools=no-parameters", NULL, CHANGES,
     .words = "with a tool that has no parameters or description",
     TOOLS(bare_tool, TOOL_CHOICE_DEFAULT), .implied_by = "tools=offered"},
    {"tools=no-arguments", NULL, CHANGES, .words = "that requires a call with no arguments",
     TOOLS(empty_tool, TOOL_CHOICE_REQUIRED), .implied_by = "tools=required"},
    {"tools=strict", NULL, CHANGES, .words = "with a strict tool",
     TOOLS(strict_tool, TOOL_CHOICE_DEFAULT), .is_common = true},
    {"tools=nested", NULL, CHANGES,
     .words = "with a tool whose schema has $ref, anyOf and a list of types",
     TOOLS(nested_tool, TOOL_CHOICE_DEFAULT)},
    {"tools=odd-name", NULL, CHANGES,
     .words = "that requires a tool with dashes in its name and no required argument",
     TOOLS(dashed_tool, TOOL_CHOICE_REQUIRED), .implied_by = "tools=required"},
    {"tools=typed", NULL, CHANGES, .words = "that requires a call with arguments of every type",
     TOOLS(typed_tool, TOOL_CHOICE_REQUIRED)},
    {"tools=defs", NULL, CHANGES, .words = "that requires a tool whose `$defs` refer to each other",
     TOOLS(defining_tool, TOOL_CHOICE_REQUIRED)},
    {"tools=cut", "{'$cap':6}", CHANGES, .words = "whose tool call is cut by the cap",
     VALUE_NO_PAIRS, TOOLS(two_tools, TOOL_CHOICE_REQUIRED)},
    {"tools=empty", "{'tools':[]}", ODD, "chat responses messages"},
    {"tools=null", "{'tools':null,'tool_choice':null}", NEUTRAL, CHAT},
    {"tools=null-choice", "{'tool_choice':null,'parallel_tool_calls':null}", CHANGES, CHAT,
     "with tools and `tool_choice: null`", TOOLS(two_tools, TOOL_CHOICE_DEFAULT)},
    {"tools=choice-alone", "{'tool_choice':'auto'}", ODD, "chat responses"},
    {"tools=none-alone", "{'tool_choice':'none','parallel_tool_calls':true}", ODD,
     "chat responses"},
    {"tools=functions",
     "{'functions':[{'name':'get_time','parameters':{'type':'object','properties':{}}}]}", ODD,
     CHAT, "with the older `functions`"},
    {"tools=null-parameters",
     "{" CHAT_TOOL("'name':'get_time','description':null,'parameters':null") "}", ODD, CHAT,
     "with a tool whose parameters and description are null"},
    {"tools=same-names", NULL, BAD, .words = "with two tools of one name",
     TOOLS(same_tools, TOOL_CHOICE_DEFAULT)},
    {"tools=invalid-schema", NULL, BAD, .words = "that requires a tool whose schema is invalid",
     TOOLS(broken_tool, TOOL_CHOICE_REQUIRED)},
    {"tools=no-such-name", NULL, BAD, .words = "that names a tool which it does not offer",
     .request = {.tools = two_tools,
                 .tool_count = 1,
                 .tool_choice = TOOL_CHOICE_NAMED,
                 .chosen_tool = "get_time"}},
    {"tools=required-alone", "{'tools':[],'tool_choice':'required'}", BAD, "chat responses"},
    {"tools=no-function", "{'tools':[{'type':'function'}]}", BAD, "chat responses messages"},

    KEYWORD("type-list", "a list of types", "{\"type\":[\"boolean\",\"null\"]}"),
    KEYWORD("anyOf", "`anyOf`",
            "{\"anyOf\":[{\"type\":\"boolean\"},{\"type\":\"null\"}],\"default\":null}"),
    KEYWORD("oneOf", "`oneOf`",
            "{\"oneOf\":[{\"const\":\"a\"},{\"type\":\"integer\",\"enum\":[1]}]}"),
    KEYWORD("pointer", "a `$ref` to a part of another property",
            "{\"anyOf\":[{\"type\":\"boolean\"},{\"$ref\":\"#/properties/a/anyOf/0\"}]}"),
    KEYWORD("allOf", "`allOf`", "{\"allOf\":[{\"type\":\"boolean\"}]}"),
    KEYWORD("not", "`not`", "{\"anyOf\":[{\"not\":{}},{\"type\":\"boolean\"}]}"),
    KEYWORD("if", "`if` and `then`", "{\"type\":\"boolean\",\"if\":{\"const\":true},\"then\":{}}"),
    KEYWORD("multipleOf", "`multipleOf`", "{\"type\":\"integer\",\"enum\":[4],\"multipleOf\":2}"),
    KEYWORD("const", "`const`", "{\"const\":\"a b\"}"),
    KEYWORD("mixed-enum", "an `enum` of several types", "{\"enum\":[1,\"one\",null,true]}"),
    KEYWORD(
        "annotated", "a title, a description and examples",
        "{\"type\":\"boolean\",\"title\":\"A\",\"description\":\"\\\"É\\\"\",\"examples\":[true]}"),
    KEYWORD("lengths", "`minLength` and `maxLength`",
            "{\"type\":\"string\",\"minLength\":2,\"maxLength\":3}"),
    KEYWORD("pattern", "a pattern", "{\"type\":\"string\",\"pattern\":\"^\\\\d{2}$\"}"),
    KEYWORD("format", "a format", "{\"type\":\"string\",\"format\":\"date\"}"),
    KEYWORD("bounds", "bounds", "{\"type\":\"integer\",\"minimum\":-9,\"maximum\":-1}"),
    KEYWORD("fraction-bounds", "exclusive bounds that are fractions",
            "{\"type\":\"number\",\"exclusiveMinimum\":0.5,\"exclusiveMaximum\":1.5}"),
    KEYWORD("tuple", "`prefixItems`",
            "{\"type\":\"array\",\"prefixItems\":[{\"type\":\"boolean\"}],\"items\":false}"),
    KEYWORD("bare-array", "an array without `items`", "{\"type\":\"array\",\"maxItems\":1}"),
    KEYWORD("unique", "`uniqueItems`",
            "{\"type\":\"array\",\"items\":{\"type\":\"boolean\"},\"uniqueItems\":true}"),
    KEYWORD("map", "an object without `properties`",
            "{\"type\":\"object\",\"additionalProperties\":{\"type\":\"boolean\"}}"),
    KEYWORD("anything", "`true` as a schema", "true"),
    KEYWORD("large-bound", "a `maxLength` of 100,000",
            "{\"type\":\"string\",\"maxLength\":100000}"),
    {NULL},
};
