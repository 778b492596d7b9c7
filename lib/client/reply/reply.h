/* Reads and judges one response body: bytes, SSE events, a dialect's decoder, neutral events, the
 * validator, an outcome. It does no I/O, and takes the bytes split anywhere. */
#ifndef WEIR_CLIENT_REPLY_H
#define WEIR_CLIENT_REPLY_H

#include "lib/client/dialects/dialect.h"
#include "lib/client/reply/event.h"
#include "lib/client/reply/finding.h"
#include "lib/client/reply/fulfilment.h"
#include "lib/client/reply/outcome.h"
#include "lib/client/reply/tokens.h"

/* What the request asked for: see request_encode. */
struct reply_expectation {
    const struct dialect *dialect; /* NULL: recognise it from the first payload */
    bool stream;
    int32_t choices;    /* or embeddings; 0 means any number, without gaps */
    int32_t max_tokens; /* for each choice; 0 if none. A stream far beyond it is a runaway */
    bool recorded;      /* it is read from a file, so it ends, however long it is */
    struct demands demands;
    bool wants_tokens;     /* the listener gets an event for each logprob */
    int64_t request_bytes; /* which an answer may repeat; a call sets it */
    int64_t lone_wait_ns;  /* for the first token of a lone, brief answer; 0 if not known */
};

/* The first breach of one rule. */
struct reply_finding {
    enum finding finding;
    int64_t chunk;
    char *observed;
    char *excerpt; /* the start of that chunk, as it came; or NULL */
};

/* Text in here comes from the server: make it printable before it is shown. */
struct reply_facts {
    const struct dialect *dialect; /* NULL while none is recognised */
    int64_t foreign_payloads;      /* JSON objects that came until then, and are like none */
    int64_t bytes;
    int64_t chunks;         /* SSE events with data */
    int64_t content_chunks; /* those with text, reasoning, a tool call or an embedding */
    int64_t content_bytes;
    int64_t first_content_ns; /* 0 until there is some */
    int64_t last_content_ns;
    int64_t last_progress_ns; /* content or a finish; comments and role-only chunks are not */
    bool overran;             /* it reasons on far past its cap, which is no progress either */
    bool finished;            /* every choice has its finish reason */
    bool done;                /* the stream's last event came: its closing one, where it has that */
    bool has_usage;
    struct usage usage; /* the last given */
    struct token_evidence tokens;
    bool refused;              /* the model declined to answer */
    bool ended_at_stop_string; /* where its API says so */
    bool over_budget;          /* this process had no room to read it */
    char *shortfall;           /* once it has ended: which demand it did not meet; or NULL */
    bool may_fall_short; /* it meets its demands only if it was cut, and does not say that it was */
    enum finish finish;  /* of the first choice to finish */
    char finish_reason[32]; /* the API's word for that, for messages only */
    char *id;               /* or NULL */
    ARRAY_OF(struct reply_finding) findings;
};

typedef void (*reply_listener)(void *context, const struct reply_event *event);

struct reply;

/* `listener` may be NULL. */
struct reply *reply_create(const struct reply_expectation *expectation, reply_listener listener,
                           void *context);
void reply_destroy(struct reply *reply);

/* False when there is no use in reading on: the reply is oversized, a runaway or over budget. */
bool reply_feed(struct reply *reply, const char *bytes, size_t length, int64_t time_ns);

/* The body is over: properly if `whole`, else cut off. Judges what is missing. */
void reply_end(struct reply *reply, bool whole, int64_t time_ns);

const struct reply_facts *reply_facts(const struct reply *reply);

/* The breach of that rule, or NULL. */
const struct reply_finding *reply_finding(const struct reply *reply, enum finding finding);

/* Its tokens, and their pace: see tokens_account. */
struct token_account reply_account(const struct reply *reply, int64_t sent_ns, int64_t counted);

/* ok, stream_error, malformed or truncated, by the findings so far. Unless ok, `*cause` is the
 * finding that decided it. */
enum outcome reply_outcome(const struct reply *reply, const struct reply_finding **cause);

#endif
