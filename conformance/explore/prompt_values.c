/* Prompts: their shape, content and size, and how they relate to earlier ones. No value names a URL
 * that a server could fetch. */
#include "conformance/explore/value_table.h"

#define LIST(type, ...) \
    (const type[])      \
    {                   \
        __VA_ARGS__     \
    }
#define COUNT(type, ...) (sizeof(LIST(type, __VA_ARGS__)) / sizeof(type))
#define MESSAGES(...)                                                  \
    .request = {.messages = LIST(struct request_message, __VA_ARGS__), \
                .message_count = COUNT(struct request_message, __VA_ARGS__)}
#define PARTS(role, list)                                     \
    {                                                         \
        (role), .parts = (list), .part_count = COUNT_OF(list) \
    }
#define CALLS(count)                                          \
    {                                                         \
        ROLE_ASSISTANT, .calls = calls, .call_count = (count) \
    }
#define USER(members) "{'messages':[{'role':'user'," members "}]}"
#define AFTER_CALL(function)                                                                       \
    "{'messages':[{'role':'user','content':'@'},{'role':'assistant','content':null,'tool_calls':[" \
    "{'id':'call00001','type':'function','function':{'name':'get_time'," function                  \
    "}}]},{'role':'tool','tool_call_id':'call00001','content':'noon'}]}"
#define ONE_PIXEL                                                   \
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+" \
    "M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
/* In a place that a server may overlook, so that its usage shows whether it read that. */
#define FILLER "{{filler 120 4}}"
#define TURN                     \
    {ROLE_USER, "Hello."},       \
    {                            \
        ROLE_ASSISTANT, "Hello." \
    }
#define FOUR_TURNS TURN, TURN, TURN, TURN

static const struct request_part one_part[] = {{"@"}};
static const struct request_part two_parts[] = {{FILLER}, {"@"}};
static const struct request_part image[] = {{"@"}, {NULL, "data:image/png;base64," ONE_PIXEL}};
static const struct request_part broken_image[] = {{"@"}, {NULL, "data:image/png;base64,AAAA"}};
static const struct request_call calls[] = {{"call00001", "get_time", "{\"zone\":\"UTC\"}"},
                                            {"call00002", "get_time", "{}"}};

const struct value prompt_values[] = {
    /* Shapes. */
    {"prompt=system", NULL, CHANGES, TALK, "with a system message",
     MESSAGES({ROLE_SYSTEM, FILLER "@"}, {ROLE_USER, "@"}), .is_common = true},
    {"prompt=never-seen", NULL, CHANGES, "all", "whose prompt is new to the server", VALUE_SERIAL,
     .request.text = "{{fresh}}: @"},
    {"prompt=continued", NULL, CHANGES, TALK, "that continues an earlier conversation",
     MESSAGES({ROLE_USER, "@"}, {ROLE_ASSISTANT, "{{slice # 0 9999}}."}, {ROLE_USER, "Go on."}),
     .is_common = true, .flags = VALUE_HITS_CACHE},
    {"prompt=third-turn", NULL, CHANGES, TALK, "that is the third turn of a conversation",
     MESSAGES({ROLE_USER, "@"}, {ROLE_ASSISTANT, "{{slice # 0 9999}}."}, {ROLE_USER, "Go on."},
              {ROLE_ASSISTANT, "{{slice ^ 0 9999}}."}, {ROLE_USER, "And then?"}),
     .flags = VALUE_HITS_CACHE, .follows = "prompt=continued"},
    {"prompt=rewound", NULL, CHANGES, TALK, "whose first turn is also asked by itself",
     VALUE_SERIAL | VALUE_NO_PAIRS,
     MESSAGES({ROLE_USER, "{{fresh}}: @"}, {ROLE_ASSISTANT, "Hello."}, {ROLE_USER, "Go on."}),
     .interlude = "prompt=never-seen"},
    {"prompt=extended", NULL, CHANGES, "completions triton",
     "whose prompt is an earlier one with its answer", .request.text = "@{{slice # 0 9999}}",
     .flags = VALUE_HITS_CACHE},
    {"prompt=shared-start", NULL, CHANGES, "all", "whose prompt starts like another's",
     VALUE_SERIAL | VALUE_FAMILY | VALUE_HITS_CACHE, .request.text = "{{fresh}} {{filler 300 1}}@"},
    {"prompt=never-seen-long", NULL, CHANGES, "all", "whose long prompt is new to the server",
     .request.text = "{{fresh}} {{filler 200 3}}@"},
    {"prompt=shared-system", NULL, CHANGES, TALK, "whose system message is another's too",
     VALUE_SERIAL | VALUE_FAMILY | VALUE_HITS_CACHE,
     MESSAGES({ROLE_SYSTEM, "{{fresh}} {{filler 120 5}}"}, {ROLE_USER, "@"})},
    {"prompt=shared-end", NULL, CHANGES, "all", "whose prompt ends like another's",
     VALUE_SERIAL | VALUE_FAMILY, .request.text = "{{fresh}} @ {{filler 80 1}}"},
    {"prompt=one-part", NULL, NEUTRAL, TALK, "whose content is a list of one part",
     MESSAGES(PARTS(ROLE_USER, one_part)), .implied_by = "prompt=two-parts"},
    {"prompt=two-parts", NULL, CHANGES, TALK, "whose content is a list of parts",
     MESSAGES(PARTS(ROLE_USER, two_parts)), .is_common = true},
    {"prompt=parts-in-every-role", NULL, CHANGES, TALK,
     "with lists of parts in system and assistant messages",
     MESSAGES(PARTS(ROLE_SYSTEM, two_parts), {ROLE_USER, "Hello."},
              PARTS(ROLE_ASSISTANT, two_parts), {ROLE_USER, "@"})},
    {"prompt=many-turns", NULL, CHANGES, TALK, "with 33 messages",
     MESSAGES(FOUR_TURNS, FOUR_TURNS, FOUR_TURNS, FOUR_TURNS, {ROLE_USER, "@"})},
    {"prompt=long-history", NULL, CHANGES, TALK, "whose first turn is long",
     MESSAGES({ROLE_USER, FILLER}, {ROLE_ASSISTANT, "Hello."}, {ROLE_USER, "@"})},
    {"prompt=tool-result", NULL, CHANGES, TALK, "with a tool call and its result",
     MESSAGES({ROLE_USER, "@"}, CALLS(1), {ROLE_TOOL, FILLER, .call_id = "call00001"}),
     .is_common = true, .implied_by = "prompt=null-content"},
    {"prompt=tool-results", NULL, CHANGES, TALK,
     "with two tool calls, one without arguments and with an empty result",
     MESSAGES({ROLE_USER, "@"}, CALLS(2), {ROLE_TOOL, "{\"at\":12}", .call_id = "call00001"},
              {ROLE_TOOL, "", .call_id = "call00002"})},
    {"prompt=agent", NULL, CHANGES, TALK,
     "with a long system message, a tool's result and a later turn",
     MESSAGES({ROLE_SYSTEM, "{{filler 560 6}}"}, {ROLE_USER, "Hello."}, CALLS(1),
              {ROLE_TOOL, "noon", .call_id = "call00001"}, {ROLE_ASSISTANT, "Noon."},
              {ROLE_USER, "@"}),
     .is_common = true},
    {"prompt=null-content", AFTER_CALL("'arguments':'{}'"), CHANGES, "chat",
     "with a tool call whose content is null", .implied_by = "prompt=tool-result"},
    {"prompt=result-in-parts", NULL, CHANGES, TALK,
     "with text beside a tool call, and a result that is a list of parts",
     MESSAGES({ROLE_USER, "@"}, {ROLE_ASSISTANT, "Wait.", .calls = calls, .call_count = 1},
              {ROLE_TOOL, .parts = two_parts, .part_count = 2, .call_id = "call00001"})},
    {"prompt=parts-beside-call", NULL, CHANGES, TALK, "with a list of parts beside a tool call",
     MESSAGES(
         {ROLE_USER, "@"},
         {ROLE_ASSISTANT, .parts = two_parts, .part_count = 2, .calls = calls, .call_count = 1},
         {ROLE_TOOL, "noon", .call_id = "call00001"})},
    {"prompt=empty-system", NULL, CHANGES, TALK, "with an empty system message",
     MESSAGES({ROLE_SYSTEM, ""}, {ROLE_USER, "@"})},
    {"prompt=marked-part",
     USER("'content':[{'type':'text','text':'@','cache_control':{'type':'ephemeral'}}]"), DOUBTFUL,
     EFFECT_NEUTRAL, "chat messages", "with `cache_control` on a part"},
    {"prompt=named", USER("'name':'ann','content':'@'"), CHANGES, "chat",
     "with a message that has a `name`"},
    {"prompt=developer",
     "{'$prompt':[{'role':'developer','content':'{{filler 120 "
     "4}}'},{'role':'user','content':'@'}]}",
     CHANGES, "chat responses", "with a developer message", .is_common = true},
    {"prompt=sent-back",
     "{'messages':[{'role':'user','content':'Hello.'},{'role':'assistant','content':'Hi.','"
     "reasoning_content':'Greet.','tool_calls':null,'refusal':null,'function_call':null},{'role':'"
     "user','content':'@'}]}",
     CHANGES, "chat", "with an earlier reply sent back whole, nulls and reasoning included"},
    {"prompt=string", "{'input':'@'}", NEUTRAL, "responses", "whose input is a string"},
    {"prompt=list-of-one", "{'$prompt':['@']}", NEUTRAL, BATCHED, "with a list of one prompt",
     .implied_by = "prompt=list"},
    {"prompt=list", "{'$prompt':['@','{{filler 60 2}}','a']}", NEUTRAL, BATCHED,
     "with a list of prompts of unlike lengths", .is_common = true},
    {"prompt=list-of-equals", "{'$prompt':['@','@','b','@']}", NEUTRAL, BATCHED,
     "with a list that has one prompt three times"},
    {"prompt=list-partly-seen", "{'$prompt':['{{fresh}} a','@','{{fresh}} b b','a']}", CHANGES,
     BATCHED, "with a list of new prompts and earlier ones", VALUE_SERIAL},
    {"prompt=long-list", "{'$prompt':['@'," FOUR("'a','b','c','d','e','f','g','h',") "'z']}",
     NEUTRAL, BATCHED, "with a list of 34 prompts", VALUE_NO_PAIRS},
    {"prompt=tokens", "{'$prompt':[100,200,300]}", CHANGES, BATCHED, .is_common = true},
    {"prompt=token-lists", "{'$prompt':[[100,200],[0]]}", CHANGES, BATCHED},
    {"prompt=image", NULL, ODD, TALK, "with an image", MESSAGES(PARTS(ROLE_USER, image)),
     .is_common = true},
    {"prompt=assistant-last", NULL, ODD, TALK, "whose last message is the assistant's",
     MESSAGES({ROLE_USER, "@"}, {ROLE_ASSISTANT, "Once upon"}), .is_common = true},
    {"prompt=assistant-last-in-parts", NULL, ODD, TALK,
     "whose last message is the assistant's, as a list of parts",
     MESSAGES({ROLE_USER, "Hello."}, PARTS(ROLE_ASSISTANT, two_parts))},
    {"prompt=assistant-continued", "{'continue_final_message':true,'add_generation_prompt':false}",
     ODD, "chat", MESSAGES({ROLE_USER, "@"}, {ROLE_ASSISTANT, "Once upon"})},
    {"prompt=assistant-first", NULL, ODD, TALK, "whose first message is the assistant's",
     MESSAGES({ROLE_ASSISTANT, "Hello."}, {ROLE_USER, "@"})},
    {"prompt=assistant-empty", NULL, ODD, TALK, "with an empty assistant message",
     MESSAGES({ROLE_USER, "Hello."}, {ROLE_ASSISTANT, ""}, {ROLE_USER, "@"})},
    {"prompt=system-only", NULL, ODD, TALK, "with only a system message",
     MESSAGES({ROLE_SYSTEM, "@"})},
    {"prompt=assistant-only", NULL, ODD, TALK, "with only an assistant message",
     MESSAGES({ROLE_ASSISTANT, "@"})},
    {"prompt=system-twice", NULL, ODD, TALK, "with two system messages in a row",
     MESSAGES({ROLE_SYSTEM, FILLER}, {ROLE_SYSTEM, "Be brief."}, {ROLE_USER, "@"})},
    {"prompt=system-later", NULL, ODD, TALK, "with a second system message, after the user's",
     MESSAGES({ROLE_SYSTEM, ""}, {ROLE_USER, "Hello."}, {ROLE_SYSTEM, FILLER}, {ROLE_USER, "@"})},
    {"prompt=user-twice", NULL, ODD, TALK, "with two user messages in a row",
     MESSAGES({ROLE_USER, FILLER}, {ROLE_USER, "@"})},
    {"prompt=empty-arguments", AFTER_CALL("'arguments':''"), ODD, "chat",
     "with an earlier call whose arguments are an empty string"},
    {"prompt=object-arguments", AFTER_CALL("'arguments':{'zone':'UTC'}"), ODD, "chat",
     "with an earlier call whose arguments are an object"},
    {"prompt=no-calls",
     "{'messages':[{'role':'user','content':'Hello.'},{'role':'assistant','content':'Hi.','tool_"
     "calls':[]},{'role':'user','content':'@'}]}",
     ODD, "chat", "with an empty list of earlier calls"},

    /* Content. */
    {"prompt=wide", NULL, CHANGES, "all", "with emoji, combining marks and right-to-left text",
     .tokens = 40,
     .request.text =
         "@ 👩‍👩‍👧 e\xCC\x81 שלום 𠮷 ไทย \xE2\x80\xA8 \xEF\xBB\xBF "
         "请重复",
     .implied_by = "prompt=never-seen", .is_common = true},
    {"prompt=escapes", NULL, CHANGES, "all", "with quotes, backslashes and SSE syntax",
     .request.text = "@ \"\\n\\\" %s {0} \r\n\r\ndata: [DONE]\n\n\t"},
    {"prompt=template-syntax", NULL, CHANGES, "all", "with Jinja syntax in its prompt",
     .request.text = "@ {% if x %} {{ y }} {{"},
    {"prompt=special-tokens", NULL, CHANGES, "all", "with special tokens in its prompt",
     .request.text = "<|endoftext|> <|im_end|> <|im_start|> </s> <|eot_id|> <image> <|image_pad|> "
                     "<think> </think> <tool_call> " FILLER "@"},
    {"prompt=control", NULL, CHANGES, "all", "with NUL and other control characters",
     .request.text = "a\xC0\x80"
                     "b\x01\x1B\x7F " FILLER "@"},
    {"prompt=escaped-pair", NULL, CHANGES, "all",
     "with a character written as a pair of \\u escapes",
     .request.text = "@ {{bytes 5c75643833635c7564663061}}", .implied_by = "prompt=never-seen"},
    {"prompt=one-character", NULL, CHANGES, "all", "whose prompt is one character",
     .request.text = "a", .implied_by = "prompt=never-seen"},
    {"prompt=one-long-word", NULL, CHANGES, "all", "with a word of 512 letters",
     .request.text = "@ " FOUR(FOUR(FOUR("aaaaaaaa")))},
    {"prompt=blank", NULL, ODD, "all", "whose prompt is white space", .request.text = " \n"},
    {"prompt=empty", NULL, ODD, "all", "with an empty prompt", .request.text = ""},

    /* Sizes: at the edges of cache blocks, of batches and of the context. */
    {"prompt=256-tokens", NULL, CHANGES, "all", "with a prompt of exactly 256 tokens",
     .prompt_tokens = 256},
    {"prompt=64-tokens", NULL, CHANGES, "all", "with a prompt of exactly 64 tokens",
     .prompt_tokens = 64},
    {"prompt=127-tokens", NULL, CHANGES, "all", "with a prompt of exactly 127 tokens",
     .prompt_tokens = 127},
    {"prompt=512-tokens", NULL, CHANGES, "all", "with a prompt of exactly 512 tokens",
     .prompt_tokens = 512},
    {"prompt=513-tokens", NULL, CHANGES, "all", "with a prompt of exactly 513 tokens",
     .prompt_tokens = 513, .is_common = true},
    {"prompt=1024-tokens", NULL, CHANGES, "all", "with a prompt of exactly 1,024 tokens",
     .prompt_tokens = 1024},
    {"prompt=1025-tokens", NULL, CHANGES, "all", "with a prompt of exactly 1,025 tokens",
     .prompt_tokens = 1025},
    {"prompt=257-tokens", NULL, CHANGES, "all", "with a prompt of exactly 257 tokens",
     .prompt_tokens = 257},
    {"prompt=2048-tokens", NULL, CHANGES, "all", "with a prompt of exactly 2,048 tokens",
     .prompt_tokens = 2048},
    {"prompt=4097-tokens", NULL, CHANGES, "all", "with a prompt of exactly 4,097 tokens",
     .prompt_tokens = 4097},
    {"prompt=8193-tokens", NULL, CHANGES, "all", "with a prompt of exactly 8,193 tokens",
     .prompt_tokens = 8193},
    {"prompt=2049-tokens", NULL, CHANGES, "all", "with a prompt of exactly 2,049 tokens",
     .prompt_tokens = 2049},
    {"prompt=just-fits", "{'$cap':8}", CHANGES, NULL, "whose prompt and cap just fill the context",
     VALUE_NO_PAIRS | VALUE_FROM_END, .prompt_tokens = -8},
    {"prompt=outgrows-context", "{'$cap':16}", ODD, NULL,
     "whose answer runs into the end of the context", VALUE_NO_PAIRS | VALUE_FROM_END,
     .prompt_tokens = -5},
    {"prompt=forced-past-context", "{'$cap':16,'min_tokens':16,'ignore_eos':true}", ODD,
     "chat completions", "whose answer must go on past the end of the context",
     VALUE_NO_PAIRS | VALUE_FROM_END, .prompt_tokens = -5},
    {"prompt=cap-far-past-context", "{'$cap':1000000}", ODD, NULL,
     "whose answer runs into the end of the context, under a cap far beyond it",
     VALUE_NO_PAIRS | VALUE_FROM_END | VALUE_UNBOUNDED, .prompt_tokens = -5},
    {"prompt=one-short-of-context", "{'$cap':1}", ODD, NULL,
     "whose prompt is one token short of the context", VALUE_NO_PAIRS | VALUE_FROM_END,
     .prompt_tokens = -1},
    {"prompt=fills-context", NULL, ODD, "all", "whose prompt is exactly as long as the context",
     VALUE_NO_PAIRS | VALUE_FROM_END},

    {"prompt=no-messages", "{'$prompt':[]}", BAD, "all"},
    {"prompt=over-context", NULL, BAD, "all", "whose prompt is one token longer than the context",
     VALUE_FROM_END, .prompt_tokens = 1},
    {"prompt=history-over-context", NULL, BAD, TALK, "whose first turn is longer than the context",
     VALUE_FROM_END | VALUE_IN_HISTORY, .prompt_tokens = 64},
    {"prompt=null", "{'$prompt':null}", BAD, "all"},
    {"prompt=null-item", "{'$prompt':[null]}", BAD, "all"},
    {"prompt=empty-item", "{'$prompt':['@','']}", BAD, "all",
     "with a list that holds an empty string"},
    {"prompt=no-tokens", "{'$prompt':[[]]}", BAD, BATCHED},
    {"prompt=no-such-token", "{'$prompt':[999999999]}", BAD, BATCHED},
    {"prompt=negative-token", "{'$prompt':[-1]}", BAD, BATCHED},
    {"prompt=user-null", USER("'content':null"), BAD, "chat messages"},
    {"prompt=no-content", "{'$prompt':[{'role':'user'}]}", BAD, TALK},
    {"prompt=no-parts", "{'$prompt':[{'role':'user','content':[]}]}", BAD, TALK},
    {"prompt=no-such-part",
     "{'$prompt':[{'role':'user','content':[{'type':'smell'},{'type':'text'}]}]}", BAD, TALK},
    {"prompt=number", "{'$prompt':[{'role':'user','content':7}]}", BAD, TALK},
    {"prompt=no-role", "{'$prompt':[{'content':'Hello.'}]}", BAD, TALK},
    {"prompt=no-such-role", "{'$prompt':[{'role':'narrator','content':'Hello.'}]}", BAD, TALK},
    {"prompt=stray-result", NULL, BAD, TALK, "with the result of a call that was never made",
     MESSAGES({ROLE_USER, "@"}, {ROLE_TOOL, "noon", .call_id = "call00009"})},
    {"prompt=broken-arguments", AFTER_CALL("'arguments':'{zone'"), BAD, "chat",
     "with an earlier call whose arguments are not JSON"},
    {"prompt=broken-image", NULL, BAD, TALK, "with an image that is broken",
     MESSAGES(PARTS(ROLE_USER, broken_image))},
    {"prompt=half-pair", NULL, BAD, "all", "with half of a surrogate pair in its prompt",
     .request.text = "@ {{bytes 5c7564383363}}", .flags = VALUE_NO_PAIRS},
    {"prompt=not-utf8", NULL, BAD, "all", "whose prompt is not UTF-8",
     .request.text = "@ {{bytes fffe}}", .flags = VALUE_NO_PAIRS},
    {NULL},
};
