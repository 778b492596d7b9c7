/* The one account of a reply's tokens, and of the time that each took, as docs/metrics.md defines
 * them. The validator gathers the evidence as events come; the sums are done once, at the end. */
#ifndef WEIR_CLIENT_TOKENS_H
#define WEIR_CLIENT_TOKENS_H

#include "lib/client/reply/event.h"

struct reply_expectation;
struct reply_facts;
struct validator;

enum token_source {
    TOKENS_FROM_USAGE,
    TOKENS_FROM_TOKENIZER,
    TOKENS_FROM_EVENTS, /* output is counted in events, and input is not known */
};

const char *token_source_name(enum token_source source);

struct content_count {
    int64_t events;
    int64_t bytes;
};

/* What came, summed over the choices. A burst is a run of events that arrived together. */
struct token_evidence {
    struct content_count all;
    struct content_count reasoning;
    struct content_count opening; /* each choice's first burst */
    int64_t opening_usage;        /* a running count that came with that burst's end; or 0 */
    int64_t bursts;
    int64_t last_burst_bytes;
    int64_t paced_ns; /* from each choice's first burst to its last event */
    int64_t choices;  /* that had content */
    int64_t stops;    /* choices that ended by themselves */
    int64_t tool_calls;
};

/* Of one choice. All zero to begin with. */
struct choice_pace {
    int64_t last_ns;
    int64_t last_chunk; /* from 1 */
    bool past_opening;
};

/* Takes `bytes` of content, and sets the event's gap. */
void tokens_observe(struct token_evidence *evidence, struct choice_pace *choice,
                    struct reply_event *event, int64_t bytes);

/* Records a breach if the reply's last usage does not add up, or cannot be true. */
void tokens_judge_usage(struct validator *validator);

/* How a stream's tokens arrived: the one judgement of buffering, for every command. */
enum delivery {
    DELIVERY_UNTOLD, /* not a stream; or too brief, or made too fast, for a buffer to show */
    DELIVERY_FLOWED,
    DELIVERY_IN_BURSTS,
    DELIVERY_IN_ONE_LUMP,
};

static inline bool delivery_is_buffered(enum delivery delivery)
{
    return delivery == DELIVERY_IN_BURSTS || delivery == DELIVERY_IN_ONE_LUMP;
}

/* Why a well-formed reply may not be the work that was asked for. Each has a harmless cause too,
 * which the reply does not show: so it is neither a failure nor a pass. */
enum doubt {
    DOUBT_NONE,
    DOUBT_NO_TEXT,      /* for tokens that it says it spent: lost, special, or hidden reasoning */
    DOUBT_SHORT_OF_CAP, /* though it says that a limit cut it: the server may have one of its own */
    DOUBT_WORK_UNDONE,  /* half its JSON, or no call, with an ending that may have cut it */
    DOUBT_COUNT,
};

enum {
    TOKENS_MIN_OWN_CAP = 16 /* the least that a server sets: the default of OpenAI's completions */
};

struct token_account {
    enum token_source source;
    int64_t input; /* -1 if not known */
    int64_t cached;
    int64_t output;    /* all that was generated, with any reasoning that was not sent */
    int64_t reasoning; /* of those; by its share of the text where usage does not say */
    /* The usage counts more than the text can hold, and does not call that reasoning. It may be
     * true, since special tokens have no text, but nothing shows it. With no text at all, such
     * tokens are left out of `output` instead. */
    bool unconfirmed;
    bool needs_count; /* a tokenizer's could change this account */
    enum doubt doubt;
    /* The time per output token is the one over the other. Both are 0 where it cannot be told. */
    int64_t paced_ns;
    int64_t paced_tokens;
    bool empty;  /* nothing came, though the cap left room for text */
    bool brief;  /* so few tokens that one event may rightly hold them all */
    bool lump;   /* they came all at once, so the gaps between them say nothing */
    bool spaced; /* most events had a read of their own, so a lump may be a fast answer that queued
                  */
    /* A reader that stalls makes bursts of its own, and time in a queue looks like time in a
     * buffer. The caller must rule those out. `token_evidence` has the number of bursts. */
    enum delivery delivery;
};

/* `counted` is a tokenizer's count of the text that came, or -1. */
struct token_account tokens_account(const struct reply_expectation *expectation,
                                    const struct reply_facts *facts, int64_t sent_ns,
                                    int64_t counted);

#endif
