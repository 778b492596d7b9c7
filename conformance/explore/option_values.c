/* The members of a request, other than its prompt. */
#include "conformance/explore/values.h"

#define CHAT "chat"
#define TEXT "completions"
#define OPENAI "chat completions"
#define EMBED "embeddings"
#define NEUTRAL VALID, EFFECT_NEUTRAL
#define SHORTENS VALID, EFFECT_SHORTENS
#define CHANGES VALID, EFFECT_CHANGES
#define ODD DOUBTFUL, EFFECT_CHANGES
#define BAD INVALID, EFFECT_CHANGES
#define UNCAPPED (VALUE_NO_PAIRS | VALUE_BRIEF | VALUE_UNBOUNDED)

#define OBJECT(properties, required) \
    "{\"type\":\"object\",\"properties\":{" properties "},\"required\":[" required "],\"additionalProperties\":false}"
#define COLOUR "\"colour\":{\"type\":\"string\",\"enum\":[\"red\",\"green\"]}"
#define SIMPLE OBJECT(COLOUR, "\"colour\"")
#define SCHEMA(text) .tokens = STRUCTURED_TOKENS, .request = {.format = ANSWER_JSON_SCHEMA, .schema = (text), .strict_schema = true}
#define TOOLS(list, choice) .tokens = STRUCTURED_TOKENS, .request = {.tools = (list), .tool_count = COUNT_OF(list), .tool_choice = (choice), .chosen_tool = "get_time"}
#define CHAT_TOOL(function) "'tools':[{'type':'function','function':{" function "}}]"

enum {
    STRUCTURED_TOKENS = 64, /* room for a small object, or a call, to be whole */
    NATURAL_TOKENS = 512,   /* for a brief answer to end by itself, even after some reasoning */
};

static const struct request_tool two_tools[] = {
    {"get_weather", "The weather in a city", OBJECT("\"city\":{\"type\":\"string\",\"enum\":[\"Paris\",\"Zürich\"]}", "\"city\"")},
    {"get_time", "The time in a zone", OBJECT("\"zone\":{\"type\":\"string\",\"enum\":[\"UTC\"]}", "\"zone\"")},
};
static const struct request_tool bare_tool[] = {{"get_time"}};
static const struct request_tool empty_tool[] = {{"get_time", "", OBJECT("", "")}};
static const struct request_tool strict_tool[] = {{"get_time", "The time", SIMPLE, true}};
static const struct request_tool nested_tool[] = {
    {"get_time", "Say \"when\"\n时间",
     "{\"type\":\"object\",\"$defs\":{\"c\":" SIMPLE "},\"properties\":{\"at\":{\"$ref\":\"#/$defs/c\"},"
     "\"n\":{\"type\":[\"integer\",\"null\"]},\"any\":{\"anyOf\":[{\"type\":\"boolean\"},{\"type\":\"null\"}]},"
     "\"list\":{\"type\":\"array\",\"items\":{\"type\":\"number\"},\"maxItems\":2},\"type\":{\"enum\":[1,2]},\"free\":{}},\"required\":[\"at\"]}"}};
static const struct request_tool same_tools[] = {{"get_time", "A", SIMPLE}, {"get_time", "B", SIMPLE}};
static const struct request_tool broken_tool[] = {{"get_time", "The time", "{\"type\":\"object\",\"properties\":{\"a\":{\"type\":\"nonsense\"}}}"}};

const struct value option_values[] = {
    /* Every way for an answer to end. */
    {"cap=longer", NULL, SHORTENS, .words = "with a cap of 40 tokens", .tokens = 40},
    {"cap=natural-end", NULL, CHANGES, .words = "whose answer ends by itself", VALUE_BRIEF, NATURAL_TOKENS},
    {"cap=1", "{'$cap':1}", SHORTENS},
    {"cap=2", "{'$cap':2}", SHORTENS},
    {"cap=long", NULL, SHORTENS, .words = "with a cap of 270 tokens", .tokens = 270},
    {"cap=ignore_eos", "{'ignore_eos':true}", CHANGES, .flags = VALUE_BRIEF, .tokens = 40},
    {"cap=none", "{'$cap':'-'}", CHANGES, "chat completions responses", .flags = UNCAPPED},
    {"cap=null", "{'$cap':null}", CHANGES, "chat completions responses", .flags = UNCAPPED},
    {"cap=nothing-else", "{'$cap':'-','temperature':'-','stream_options':'-'}", CHANGES, "chat responses", "with only a model and a prompt", UNCAPPED},
    {"cap=min_tokens", "{'min_tokens':24}", CHANGES, OPENAI, .flags = VALUE_BRIEF, .tokens = 48},
    {"cap=min_tokens-at-cap", "{'$cap':8,'min_tokens':8}", CHANGES, OPENAI},
    {"cap=other-name", "{'$cap':'-','max_completion_tokens':5}", CHANGES, CHAT, .flags = UNCAPPED},
    {"cap=both-names", "{'max_completion_tokens':5}", ODD, CHAT},
    {"cap=past-the-end", "{'ignore_eos':true}", ODD, .flags = VALUE_NO_PAIRS | VALUE_BRIEF, .tokens = NATURAL_TOKENS},
    {"cap=0", "{'$cap':0}", ODD, .flags = UNCAPPED},
    {"cap=over-context", "{'$cap':2147483647}", ODD, .flags = UNCAPPED},
    {"cap=-1", "{'$cap':-1}", BAD, .flags = UNCAPPED},
    {"cap=over-64-bits", "{'$cap':99999999999999999999}", BAD, .flags = UNCAPPED},
    {"cap=fraction", "{'$cap':2.5}", BAD, .flags = UNCAPPED},
    {"cap=string", "{'$cap':'4'}", BAD, .flags = UNCAPPED},
    {"cap=under-min_tokens", "{'$cap':4,'min_tokens':9}", BAD, OPENAI},
    {"stop=inside", "{'$stop':['{{slice # 50 4}}']}", SHORTENS, .words = "with a stop string that the answer reaches"},
    {"stop=string", "{'$stop':'{{slice # 50 4}}'}", SHORTENS, OPENAI, "with `stop` as one string that the answer reaches"},
    {"stop=across-tokens", "{'$stop':['{{slice # 30 14}}']}", SHORTENS, .words = "with a stop string of several tokens"},
    {"stop=at-once", "{'$stop':['{{slice # 0 3}}']}", SHORTENS, .words = "with a stop string that starts the answer"},
    {"stop=at-the-cap", "{'$stop':['{{slice # 88 99}}']}", SHORTENS, .words = "with a stop string that ends at the cap"},
    {"stop=near-miss", "{'$stop':['{{slice # 40 6}}~#~']}", SHORTENS, .words = "with a stop string that the answer only begins"},
    {"stop=begun-at-the-cap", "{'$stop':['{{slice # 85 99}}~#~']}", SHORTENS, .words = "with a stop string that is half made at the cap"},
    {"stop=several", "{'$stop':['~#~','{{slice # 70 4}}','{{slice # 35 5}}','停止']}", SHORTENS, .words = "with four stop strings, of which the third comes first"},
    {"stop=one-character", "{'$stop':['{{slice # 60 1}}']}", SHORTENS, .words = "with a stop string of one character"},
    {"stop=line-break", "{'$stop':['\\n']}", CHANGES, .tokens = 64},
    {"stop=symbols", "{'$stop':['[(*','\\\\','.+?$']}", SHORTENS},
    {"stop=empty-list", "{'$stop':[]}", NEUTRAL},
    {"stop=null", "{'$stop':null}", NEUTRAL, OPENAI},
    {"stop=kept", "{'$stop':['{{slice # 50 4}}'],'include_stop_str_in_output':true}", CHANGES, OPENAI, "with a stop string and `include_stop_str_in_output`"},
    {"stop=token-ids", "{'stop_token_ids':[13,42]}", CHANGES, OPENAI},
    {"stop=empty-string", "{'$stop':['']}", ODD},
    {"stop=many", "{'$stop':['~a','~b','~c','~d','~e','~f','~g','~h','~i','~j','~k','~l','~m','~n','~o','~p','~q']}", ODD, .words = "with 17 stop strings"},
    {"stop=long", "{'$stop':['{{filler 300 9}}']}", ODD, .words = "with a stop string of 300 words"},
    {"stop=number", "{'$stop':[7,null]}", BAD},
    {"stop=no-such-token", "{'stop_token_ids':[-1,999999999]}", BAD, OPENAI},

    /* Sampling. */
    {"sampling=random", "{'temperature':1}", CHANGES},
    {"sampling=seeded", "{'temperature':1,'seed':7}", CHANGES, "chat completions triton"},
    {"sampling=default", "{'temperature':'-'}", CHANGES},
    {"sampling=seed-0", "{'temperature':1,'seed':0}", CHANGES, "chat completions triton"},
    {"sampling=seed-64-bits", "{'temperature':1,'seed':9223372036854775807}", CHANGES, OPENAI},
    {"sampling=greedy-seeded", "{'seed':7}", NEUTRAL, "chat completions triton"},
    {"sampling=hottest", "{'temperature':2}", CHANGES, "chat completions responses"},
    {"sampling=nearly-greedy", "{'temperature':1e-9}", CHANGES},
    {"sampling=null", "{'temperature':null,'top_p':null,'seed':null}", CHANGES, OPENAI},
    {"sampling=top_p", "{'temperature':0.7,'top_p':0.9}", CHANGES},
    {"sampling=top_p-tiny", "{'temperature':1,'top_p':0.00001}", NEUTRAL},
    {"sampling=top_p-greedy", "{'top_p':0.5}", NEUTRAL},
    {"sampling=top_k", "{'temperature':0.7,'top_k':40}", CHANGES},
    {"sampling=top_k-1", "{'temperature':1,'top_k':1}", NEUTRAL},
    {"sampling=min_p", "{'temperature':0.7,'min_p':0.1}", CHANGES, OPENAI},
    {"sampling=min_p-1", "{'temperature':1,'min_p':1}", CHANGES, OPENAI},
    {"sampling=typical_p", "{'temperature':0.7,'typical_p':0.5}", CHANGES, OPENAI},
    {"sampling=mirostat", "{'temperature':0.7,'mirostat':2}", CHANGES, OPENAI},
    {"sampling=top_p-0", "{'temperature':1,'top_p':0}", ODD},
    {"sampling=top_k-0", "{'temperature':1,'top_k':0}", ODD},
    {"sampling=top_k--1", "{'temperature':1,'top_k':-1}", ODD},
    {"sampling=top_k-huge", "{'temperature':1,'top_k':10000000000}", ODD},
    {"sampling=seed--1", "{'temperature':1,'seed':-1}", ODD, OPENAI},
    {"sampling=seed-negative", "{'temperature':1,'seed':-9223372036854775808}", ODD, OPENAI},
    {"sampling=negative", "{'temperature':-1}", BAD},
    {"sampling=too-hot", "{'temperature':1e30}", BAD},
    {"sampling=string", "{'temperature':'hot'}", BAD},
    {"sampling=nan", "{'temperature':'-'}", BAD, .words = "with `temperature: NaN`", .raw = ",\"temperature\":NaN"},
    {"sampling=top_p-2", "{'temperature':1,'top_p':2}", BAD},
    {"sampling=top_k-fraction", "{'temperature':1,'top_k':-2.5}", BAD},
    {"sampling=min_p-2", "{'temperature':1,'min_p':2}", BAD, OPENAI},
    {"sampling=seed-over-64-bits", "{'temperature':1,'seed':18446744073709551616}", BAD, OPENAI},
    {"penalty=repetition", "{'repetition_penalty':1.3}", CHANGES, "chat completions triton"},
    {"penalty=frequency", "{'frequency_penalty':0.5}", CHANGES, "chat completions responses"},
    {"penalty=presence", "{'presence_penalty':0.5}", CHANGES, "chat completions responses"},
    {"penalty=extremes", "{'frequency_penalty':-2,'presence_penalty':2}", CHANGES, OPENAI},
    {"penalty=none", "{'frequency_penalty':0,'presence_penalty':0,'repetition_penalty':1}", CHANGES, OPENAI},
    {"penalty=null", "{'frequency_penalty':null,'presence_penalty':null,'logit_bias':null}", NEUTRAL, OPENAI},
    {"penalty=repeat", "{'repeat_penalty':1.3,'repeat_last_n':-1,'dry_multiplier':0.8}", CHANGES, OPENAI},
    {"penalty=bad_words", "{'bad_words':['time']}", CHANGES, OPENAI},
    {"penalty=repetition-0", "{'repetition_penalty':0}", BAD, OPENAI},
    {"penalty=too-large", "{'frequency_penalty':1e30,'presence_penalty':-3}", BAD, OPENAI},
    {"logit_bias=mild", "{'logit_bias':{'1000':2,'1001':-2}}", CHANGES, OPENAI},
    {"logit_bias=forcing", "{'logit_bias':{'1000':100}}", CHANGES, OPENAI},
    {"logit_bias=banning", "{'logit_bias':{'0':-100,'42':-0.5}}", CHANGES, OPENAI},
    {"logit_bias=empty", "{'logit_bias':{}}", NEUTRAL, OPENAI},
    {"logit_bias=allowed", "{'allowed_token_ids':[1000,1001]}", CHANGES, OPENAI},
    {"logit_bias=no-such-token", "{'logit_bias':{'999999999':5}}", BAD, OPENAI},
    {"logit_bias=negative-token", "{'logit_bias':{'-1':5}}", BAD, OPENAI},
    {"logit_bias=word", "{'logit_bias':{'hello':'x'}}", BAD, OPENAI},
    {"logit_bias=none-allowed", "{'allowed_token_ids':[]}", BAD, OPENAI},

    /* What an answer holds. */
    {"n=2", "{'n':2}", NEUTRAL, OPENAI},
    {"n=1", "{'n':1}", NEUTRAL, OPENAI},
    {"n=3-sampled", "{'n':3,'temperature':1}", CHANGES, OPENAI, .flags = VALUE_NO_PAIRS},
    {"n=3-seeded", "{'n':3,'temperature':1,'seed':7}", CHANGES, OPENAI, .flags = VALUE_NO_PAIRS},
    {"n=ending-apart", "{'n':3,'temperature':1,'seed':7}", CHANGES, OPENAI, "with 3 sampled choices that end by themselves", VALUE_NO_PAIRS | VALUE_BRIEF, NATURAL_TOKENS},
    {"n=17", "{'n':17}", NEUTRAL, OPENAI, .flags = VALUE_NO_PAIRS},
    {"n=null", "{'n':null}", NEUTRAL, OPENAI},
    {"n=best_of", "{'best_of':2,'temperature':1}", ODD, OPENAI},
    {"n=beam-search", "{'n':2,'use_beam_search':true}", ODD, OPENAI},
    {"n=0", "{'n':0}", BAD, OPENAI},
    {"n=-1", "{'n':-1}", BAD, OPENAI},
    {"n=over-best_of", "{'n':2,'best_of':1}", BAD, OPENAI},
    {"logprobs=2", NULL, NEUTRAL, .words = "with logprobs", .request.logprobs = 2},
    {"logprobs=5", NULL, NEUTRAL, .words = "with 5 top logprobs", .tokens = 40, .request.logprobs = 5},
    {"logprobs=20", NULL, NEUTRAL, "chat responses", "with 20 top logprobs", .request.logprobs = 20},
    {"logprobs=alone", "{'logprobs':true}", NEUTRAL, CHAT},
    {"logprobs=top-0", "{'logprobs':true,'top_logprobs':0}", NEUTRAL, CHAT},
    {"logprobs=0", "{'logprobs':0}", NEUTRAL, TEXT},
    {"logprobs=false", "{'logprobs':false,'top_logprobs':null}", NEUTRAL, CHAT},
    {"logprobs=of-the-prompt", "{'prompt_logprobs':1}", NEUTRAL, OPENAI},
    {"logprobs=token-ids", "{'return_token_ids':true}", NEUTRAL, OPENAI},
    {"logprobs=top-alone", "{'top_logprobs':2}", BAD, CHAT},
    {"logprobs=too-many", "{'logprobs':true,'top_logprobs':1000000}", BAD, CHAT},
    {"logprobs=negative", "{'logprobs':true,'top_logprobs':-2}", BAD, CHAT},
    {"logprobs=far-too-many", "{'logprobs':1000000}", BAD, TEXT},
    {"echo=true", "{'echo':true}", CHANGES, TEXT},
    {"echo=logprobs", "{'echo':true,'logprobs':2}", CHANGES, TEXT},
    {"echo=suffix", "{'suffix':' The end.'}", CHANGES, TEXT},
    {"echo=only", "{'echo':true,'$cap':0,'logprobs':1}", ODD, TEXT, .flags = UNCAPPED},
    {"usage=not-asked", "{'stream_options':'-'}", NEUTRAL, OPENAI},
    {"usage=false", "{'stream_options':{'include_usage':false}}", NEUTRAL, OPENAI},
    {"usage=continuous", "{'stream_options':{'include_usage':true,'continuous_usage_stats':true}}", NEUTRAL, OPENAI},
    {"usage=empty", "{'stream_options':{}}", NEUTRAL, OPENAI},
    {"usage=null", "{'stream_options':null}", NEUTRAL, OPENAI},
    {"usage=not-streamed", "{'stream_options':{'include_usage':true}}", ODD, OPENAI},
    {"usage=string", "{'stream_options':'yes'}", BAD, OPENAI},
    {"thinking=on", NULL, CHANGES, .words = "that turns reasoning on", .tokens = STRUCTURED_TOKENS, .request.thinking = true},
    {"thinking=off", "{'chat_template_kwargs':{'enable_thinking':false}}", CHANGES, CHAT},
    {"thinking=effort", "{'reasoning_effort':'low'}", CHANGES, CHAT},
    {"thinking=no-effort", "{'reasoning_effort':'none'}", CHANGES, CHAT},
    {"thinking=hidden", "{'include_reasoning':false}", CHANGES, CHAT},
    {"thinking=disabled", "{'thinking':{'type':'disabled'}}", CHANGES, "messages"},
    {"thinking=no-such-effort", "{'reasoning_effort':'utmost'}", BAD, CHAT},
    {"thinking=arguments-list", "{'chat_template_kwargs':[1]}", BAD, CHAT},
    {"template=special-tokens", "{'skip_special_tokens':false}", CHANGES, OPENAI},
    {"template=no-generation-prompt", "{'add_generation_prompt':false}", ODD, CHAT},
    {"template=truncated", "{'truncate_prompt_tokens':4}", ODD, OPENAI},
    {"template=broken", "{'chat_template':'{% if'}", BAD, CHAT},

    /* Constrained output. */
    {"response_format=schema", NULL, CHANGES, .words = "with a JSON schema", SCHEMA(SIMPLE)},
    {"response_format=object", NULL, CHANGES, .words = "that asks for a JSON object", .tokens = STRUCTURED_TOKENS, .request.format = ANSWER_JSON_OBJECT},
    {"response_format=text", "{'response_format':{'type':'text'}}", NEUTRAL, CHAT},
    {"response_format=null", "{'response_format':null}", NEUTRAL, CHAT},
    {"response_format=nested", NULL, CHANGES, .words = "with a nested JSON schema", SCHEMA(OBJECT("\"inner\":" SIMPLE ",\"ok\":{\"type\":\"boolean\"},\"list\":{\"type\":\"array\",\"items\":{\"type\":\"integer\"},\"maxItems\":2}", "\"inner\",\"ok\",\"list\""))},
    {"response_format=unicode", NULL, CHANGES, .words = "with a JSON schema that has quotes and characters outside ASCII", SCHEMA(OBJECT("\"色\":{\"type\":\"string\",\"enum\":[\"红🌊\",\"a\\\"b\"]}", "\"色\""))},
    {"response_format=cut", "{'$cap':3}", CHANGES, .words = "with a JSON schema and a cap that cuts it", VALUE_NO_PAIRS, SCHEMA(SIMPLE)},
    {"response_format=references", NULL, ODD, .words = "with a recursive JSON schema", SCHEMA("{\"type\":\"object\",\"properties\":{\"next\":{\"anyOf\":[{\"type\":\"null\"},{\"$ref\":\"#\"}]}},\"required\":[\"next\"],\"additionalProperties\":false}")},
    {"response_format=keywords", NULL, ODD, .words = "with a JSON schema that has a pattern, a format and bounds", SCHEMA(OBJECT("\"a\":{\"type\":\"string\",\"pattern\":\"^\\\\d{2}$\"},\"b\":{\"type\":\"string\",\"format\":\"date\"},\"c\":{\"type\":[\"integer\",\"null\"],\"minimum\":1,\"maximum\":9}", "\"a\",\"b\",\"c\""))},
    {"response_format=empty", NULL, ODD, .words = "with an empty JSON schema", SCHEMA("{}")},
    {"response_format=array", NULL, ODD, .words = "with a JSON schema for an array", SCHEMA("{\"type\":\"array\",\"items\":{\"type\":\"boolean\"},\"maxItems\":2}")},
    {"response_format=choice", "{'guided_choice':['red','green']}", CHANGES, OPENAI},
    {"response_format=regex", "{'structured_outputs':{'regex':'[ab]{3}'},'regex':'[ab]{3}'}", CHANGES, OPENAI},
    {"response_format=grammar", "{'grammar':'root ::= [ab] [ab]'}", CHANGES, OPENAI},
    {"response_format=invalid-schema", NULL, BAD, .words = "with an invalid JSON schema", SCHEMA("{\"type\":\"object\",\"properties\":{\"a\":{\"type\":\"nonsense\"}},\"required\":[\"a\"]}")},
    {"response_format=dangling", NULL, BAD, .words = "with a JSON schema whose $ref leads nowhere", SCHEMA(OBJECT("\"a\":{\"$ref\":\"#/$defs/none\"}", "\"a\""))},
    {"response_format=circular", NULL, BAD, .words = "with a JSON schema that is only a $ref to itself", SCHEMA("{\"$ref\":\"#\"}")},
    {"response_format=bad-pattern", NULL, BAD, .words = "with a JSON schema whose pattern is broken", SCHEMA(OBJECT("\"a\":{\"type\":\"string\",\"pattern\":\"([a-\"}", "\"a\""))},
    {"response_format=impossible", NULL, BAD, .words = "with a JSON schema that nothing fits", SCHEMA(OBJECT("\"a\":{\"enum\":[]}", "\"a\""))},
    {"response_format=no-schema", "{'response_format':{'type':'json_schema'}}", BAD, OPENAI},
    {"response_format=no-such-type", "{'response_format':{'type':'yaml'}}", BAD, OPENAI},
    {"response_format=string", "{'response_format':'json'}", BAD, OPENAI},
    {"response_format=broken-grammar", "{'grammar':'root ::= (','guided_grammar':'root ::= (','ebnf':'root ::= ('}", BAD, OPENAI},
    {"response_format=broken-regex", "{'guided_regex':'([a-','regex':'([a-'}", BAD, OPENAI},

    /* Tools. */
    {"tools=offered", NULL, CHANGES, .words = "with tools", TOOLS(two_tools, TOOL_CHOICE_DEFAULT)},
    {"tools=required", NULL, CHANGES, .words = "that requires a tool call", TOOLS(two_tools, TOOL_CHOICE_REQUIRED)},
    {"tools=named", NULL, CHANGES, .words = "that names the tool to call", TOOLS(two_tools, TOOL_CHOICE_NAMED)},
    {"tools=forbidden", NULL, CHANGES, .words = "with tools that it may not call", TOOLS(two_tools, TOOL_CHOICE_NONE)},
    {"tools=auto", "{'tool_choice':'auto'}", CHANGES, "chat responses", "with tools and `tool_choice: \"auto\"`", TOOLS(two_tools, TOOL_CHOICE_DEFAULT)},
    {"tools=invited", NULL, CHANGES, .words = "with tools and a prompt that invites two calls", VALUE_NO_PAIRS, 2 * STRUCTURED_TOKENS, {.text = "@ First, use the tools: what is the weather in Paris, and the time in UTC?", .tools = two_tools, .tool_count = 2}},
    {"tools=one-at-a-time", "{'parallel_tool_calls':false}", CHANGES, "chat responses", TOOLS(two_tools, TOOL_CHOICE_REQUIRED)},
    {"tools=no-parameters", NULL, CHANGES, .words = "with a tool that has no parameters or description", TOOLS(bare_tool, TOOL_CHOICE_DEFAULT)},
    {"tools=no-arguments", NULL, CHANGES, .words = "that requires a call with no arguments", TOOLS(empty_tool, TOOL_CHOICE_REQUIRED)},
    {"tools=strict", NULL, CHANGES, .words = "with a strict tool", TOOLS(strict_tool, TOOL_CHOICE_DEFAULT)},
    {"tools=nested", NULL, CHANGES, .words = "with a tool whose schema has $ref, anyOf and a list of types", TOOLS(nested_tool, TOOL_CHOICE_DEFAULT)},
    {"tools=cut", "{'$cap':6}", CHANGES, .words = "whose tool call is cut by the cap", VALUE_NO_PAIRS, TOOLS(two_tools, TOOL_CHOICE_REQUIRED)},
    {"tools=empty", "{'tools':[]}", ODD, "chat responses messages"},
    {"tools=null", "{'tools':null,'tool_choice':null}", NEUTRAL, CHAT},
    {"tools=choice-alone", "{'tool_choice':'auto'}", ODD, "chat responses"},
    {"tools=none-alone", "{'tool_choice':'none','parallel_tool_calls':true}", ODD, "chat responses"},
    {"tools=functions", "{'functions':[{'name':'get_time','parameters':{'type':'object','properties':{}}}]}", ODD, CHAT, "with the older `functions`"},
    {"tools=null-parameters", "{" CHAT_TOOL("'name':'get_time','description':null,'parameters':null") "}", ODD, CHAT, "with a tool whose parameters and description are null"},
    {"tools=same-names", NULL, BAD, .words = "with two tools of one name", TOOLS(same_tools, TOOL_CHOICE_DEFAULT)},
    {"tools=invalid-schema", NULL, BAD, .words = "that requires a tool whose schema is invalid", TOOLS(broken_tool, TOOL_CHOICE_REQUIRED)},
    {"tools=no-such-name", NULL, BAD, .words = "that names a tool which it does not offer", .request = {.tools = two_tools, .tool_count = 1, .tool_choice = TOOL_CHOICE_NAMED, .chosen_tool = "get_time"}},
    {"tools=required-alone", "{'tools':[],'tool_choice':'required'}", BAD, "chat responses"},
    {"tools=no-function", "{'tools':[{'type':'function'}]}", BAD, "chat responses messages"},

    /* What should change nothing. */
    {"extra=user", "{'user':'weir-é'}", NEUTRAL, "chat completions responses embeddings"},
    {"extra=metadata", "{'metadata':{'user_id':'weir'}}", NEUTRAL, "chat responses messages"},
    {"extra=unknown", "{'weir_unknown':{'a':[1,null]}}", DOUBTFUL, EFFECT_NEUTRAL, "all"},
    {"extra=service", "{'store':false,'service_tier':'auto','modalities':['text']}", NEUTRAL, CHAT},
    {"extra=priority", "{'priority':1}", NEUTRAL, OPENAI},
    {"extra=no-cache", "{'cache_prompt':false,'cache_salt':'{{fresh}}'}", NEUTRAL, OPENAI, "that keeps out of the prompt cache"},
    {"extra=cache-key", "{'prompt_cache_key':'weir'}", NEUTRAL, "chat responses"},
    {"extra=same-id", "{'request_id':'weir','rid':'weir'}", DOUBTFUL, EFFECT_NEUTRAL, OPENAI},
    {"extra=prediction", "{'prediction':{'type':'content','content':'Once upon a time'}}", NEUTRAL, CHAT},
    {"extra=instructions", "{'instructions':'Be brief.'}", CHANGES, "responses"},
    {"extra=truncation", "{'truncation':'auto'}", NEUTRAL, "responses"},
    {"extra=no-such-response", "{'previous_response_id':'resp_none'}", BAD, "responses"},
    {"extra=no-such-slot", "{'id_slot':9999,'lora_path':'none'}", BAD, OPENAI},
    {"model=absent", "{'model':'-'}", BAD, "chat completions responses messages embeddings"},
    {"model=null", "{'model':null}", BAD, "chat completions responses messages embeddings"},
    {"model=empty", "{'model':''}", BAD, "chat completions responses messages embeddings"},

    /* Embeddings. */
    {"encoding=base64", "{'encoding_format':'base64'}", NEUTRAL, EMBED},
    {"encoding=float", "{'encoding_format':'float'}", NEUTRAL, EMBED},
    {"encoding=null", "{'encoding_format':null}", NEUTRAL, EMBED},
    {"encoding=unknown", "{'encoding_format':'hex'}", BAD, EMBED},
    {"dimensions=8", "{'dimensions':8}", CHANGES, EMBED},
    {"dimensions=0", "{'dimensions':0}", BAD, EMBED},
    {"dimensions=too-many", "{'dimensions':1000000}", BAD, EMBED},
    {NULL},
};
