/* Everything that a client can vary, from the definitions of the APIs and the extensions of vLLM,
 * SGLang and llama.cpp. A request has at most one value of each row. To try something new, add a
 * line to a table. */
#ifndef WEIR_CONFORMANCE_EXPLORE_VALUES_H
#define WEIR_CONFORMANCE_EXPLORE_VALUES_H

#include "conformance/scenario/scenario.h"
#include "lib/client/request/request.h"

/* What it should do to the answer of a plain, greedy request. */
enum effect {
    EFFECT_CHANGES,
    EFFECT_NEUTRAL,
    EFFECT_REWORDS,  /* other tokens are chosen among the likely ones */
    EFFECT_SHORTENS, /* or lengthens: the one answer starts the other */
};

enum value_flag {
    VALUE_NO_PAIRS = 1 << 0,  /* it is tried only by itself */
    VALUE_BRIEF = 1 << 1,     /* with a prompt that invites the answer to end by itself */
    VALUE_UNBOUNDED = 1 << 2, /* nothing else may end it, so that must be known to happen */
    VALUE_SERIAL = 1 << 3,    /* its requests follow each other, on the same connection if shared */
    VALUE_FAMILY = 1 << 4,    /* and one with another topic comes between them */
    VALUE_SHARES = 1 << 5,    /* a connection */
    VALUE_RESETS = 1 << 6,
    VALUE_BY_NEIGHBOUR = 1 << 7, /* `leave` is a milestone of the next request */
    VALUE_FROM_END = 1 << 8,     /* `prompt_tokens` counts from the end of the context */
    VALUE_RESPELT = 1 << 9,      /* the body has white space between its members */
    VALUE_HITS_CACHE =
        1 << 10, /* with a part of its prompt, which an earlier request has put there */
    VALUE_IN_HISTORY = 1 << 11, /* `prompt_tokens` are those of an earlier turn */
    VALUE_CARRIER = 1 << 12, /* it has only logprobs, a brief prompt or a cap, as others have too */
};

/* In `raw`, a number that no other request of the scenario has. */
#define OWN_NUMBER "{{own}}"

/* In its strings, ' stands for " and @ for the topic's prompt. # is the number of the step that
 * asks the same with no value, and ^ that of the step which it `follows`. The members $cap, $stop
 * and $prompt have the API's own names, and one whose value is '-' is taken out. */
struct value {
    const char *name;    /* "row=value"; the first of a row is its usual one */
    const char *members; /* set in the body, as JSON; or NULL */
    enum validity validity;
    enum effect effect;
    const char *apis;  /* those that define it, with spaces between; NULL is all that generate */
    const char *words; /* "with an empty prompt"; NULL quotes the members */
    unsigned flags;
    int32_t tokens;         /* the cap that it needs, if more than the usual few */
    struct request request; /* what the APIs spell in different ways */
    int32_t prompt_tokens;  /* exactly, as far as usage lets that be arranged */
    const char *raw;        /* text put before the body's last brace, which need not be JSON */
    const char *whole;      /* in place of the body */
    const char *header;
    struct moment leave;
    int64_t pause_ns;
    /* The name of a value that asks for at least as much, by the API's own definition. A target
     * that serves that one has no lack to excuse its refusing this one. */
    const char *implied_by;
    const char *follows;   /* the name of one that is asked first, to quote or to compare with */
    const char *interlude; /* of one that is asked between its first request and its repeats */
    bool is_common;        /* among real clients, so it is to meet every other such value */
};

/* Each ends with a value that has no name. */
extern const struct value option_values[];
extern const struct value structure_values[];
extern const struct value prompt_values[];
extern const struct value client_values[];
extern const struct value type_values[];

enum {
    VALUE_TABLE_COUNT = 5
};
extern const struct value *const value_tables[VALUE_TABLE_COUNT];

/* Two that a request may not have together. */
bool values_share_row(const struct value *left, const struct value *right);

/* The first of its row that has the same validity, and that the API defines. */
const struct value *value_usual(const struct value *value, const struct dialect *dialect);

/* It must be in a table. */
const struct value *value_named(const char *name);

/* Whether a fault that `found` sets off is taken to be one of `value` too: for the usual value of
 * its row, a prompt that is shorter, a cap or an ending that `value` brings along, or a valid value
 * whose options `value` has as well. */
bool value_stands_for(const struct value *found, const struct value *value,
                      const struct dialect *dialect);

/* Whether the API defines it and can carry it. */
bool value_suits(const struct value *value, const struct dialect *dialect);

/* "with `"top_k":0`" */
void value_append_words(struct buffer *out, const struct value *value,
                        const struct dialect *dialect);

/* Its members, with the API's names; or NULL. The caller frees them. */
cJSON *value_members(const struct value *value, const struct dialect *dialect);

/* Gives `request` what the value's own has. */
void value_fill_request(const struct value *value, struct request *request);

#endif
