/* How a client sends its request, and what it does meanwhile. */
#include "conformance/explore/value_table.h"
#include "lib/base/clock.h"

#define LEAVES NULL, VALID, EFFECT_SHORTENS, "all"

enum {
    LEAVER_TOKENS = 24 /* so that there is something left to leave */
};

const struct value client_values[] = {
    {"client=closes-in-decode", LEAVES, "whose client leaves after its first tokens", 0,
     LEAVER_TOKENS, .leave = {AT_TOKEN, .tokens = 2}, .is_common = true},
    {"client=closes-in-prefill", LEAVES, "whose client leaves in prefill", 0, LEAVER_TOKENS,
     .leave = {AT_SENT, .delay_ns = 3 * NS_PER_MS}, .is_common = true},
    {"client=closes-at-the-end", LEAVES, "whose client leaves at its last token",
     .leave = {AT_LAST_TOKEN}},
    {"client=closes-at-once", LEAVES, "whose client leaves as soon as it is sent",
     .leave = {AT_SENT}},
    {"client=resets-in-decode", LEAVES, "whose client resets the connection at its first token",
     VALUE_RESETS, LEAVER_TOKENS, .leave = {AT_TOKEN, .tokens = 1}},
    {"client=resets-in-prefill", LEAVES, "whose client resets the connection in prefill",
     VALUE_RESETS, LEAVER_TOKENS, .leave = {AT_SENT, .delay_ns = 3 * NS_PER_MS}},
    {"client=leaves-as-another-arrives", LEAVES, "whose client leaves as the next request is sent",
     VALUE_BY_NEIGHBOUR, LEAVER_TOKENS, .leave = {AT_SENT}},
    {"client=leaves-as-another-starts", LEAVES,
     "whose client leaves at the next request's first token", VALUE_BY_NEIGHBOUR, LEAVER_TOKENS,
     .leave = {AT_TOKEN, .tokens = 1}},
    {"client=leaves-as-another-ends", LEAVES,
     "whose client leaves at the next request's last token", VALUE_BY_NEIGHBOUR, 2 * LEAVER_TOKENS,
     .leave = {AT_LAST_TOKEN}},
    {"client=pauses", LEAVES, "whose client stops reading for a while", 0, LEAVER_TOKENS,
     .pause_ns = 150 * NS_PER_MS},
    {"connection=kept-alive", NULL, NEUTRAL, "all", "on a connection that is kept alive",
     VALUE_SHARES | VALUE_SERIAL},

    {"header=request-id", NULL, NEUTRAL, "all", .header = "X-Request-Id: weir"},
    {"header=chunked", NULL, NEUTRAL, "all", .header = "Transfer-Encoding: chunked"},
    {"header=continue", NULL, NEUTRAL, "all", .header = "Expect: 100-continue"},
    {"header=accept-json", NULL, NEUTRAL, "all", .header = "Accept: application/json"},
    {"header=accept-events", NULL, NEUTRAL, "all",
     .header = "Accept: text/event-stream, application/json"},
    {"header=close", NULL, NEUTRAL, "all", .header = "Connection: close"},
    {"header=origin", NULL, DOUBTFUL, EFFECT_NEUTRAL, "all", .header = "Origin: null"},
    {"header=trace", NULL, NEUTRAL, "all",
     .header = "traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},

    {"body=spaced", NULL, NEUTRAL, "all", "with line breaks in its JSON", VALUE_RESPELT},
    {"body=list", NULL, BAD, "all", "whose body is a JSON list", VALUE_NO_PAIRS, .whole = "[]"},
    {"body=null", NULL, BAD, "all", "whose body is null", VALUE_NO_PAIRS, .whole = "null"},
    {"body=empty", NULL, BAD, "all", "whose body is empty", VALUE_NO_PAIRS, .whole = ""},
    {"body=empty-object", NULL, BAD, "all", "whose body is {}", VALUE_NO_PAIRS, .whole = "{}"},
    {"body=deep", NULL, BAD, "all", "with a member that is nested 1,024 deep", VALUE_NO_PAIRS,
     .raw = ",\"weir\":" FOUR(FOUR(FOUR(FOUR("[[[[")))) FOUR(FOUR(FOUR(FOUR("]]]]"))))},
    {"body=trailing", NULL, BAD, "all", "with more after its JSON", VALUE_NO_PAIRS, .raw = "} {"},
    {NULL},
};
