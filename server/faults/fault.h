/* What a fault is made of: a row in a table, with a function for each hook point that it needs. */
#ifndef WEIR_FAULTS_FAULT_H
#define WEIR_FAULTS_FAULT_H

#include "lib/base/json.h"
#include "lib/base/random.h"
#include "server/faults/faults.h"

#define STUCK_CACHE_SHARE 0.94 /* as in the field report */

enum {
    MAX_MEMBER_BYTES = 64,
    REMEMBERED_PROMPTS = 4096,
};

struct injection;

/* It passes the event on with injection_pass, or others in its place, or nothing. */
typedef void (*event_hook)(struct injection *injection, struct reply_event event);

struct fault_row {
    const char *name;
    const char *keys; /* those it takes, with their defaults, as "at=3,delay=1s"; or NULL */
    const char *summary;
    unsigned needs; /* it acts on the dialects that have any of these features; 0 is all */

    /* The hook points, in the order in which a request meets them. */
    void (*body)(struct injection *injection, cJSON *body); /* before it is read */
    void (*admit)(struct injection *injection);
    bool (*holds)(struct injection *injection); /* while true, the request stands still */
    /* A row has at most one of these two. What `event` does is taken for the truth by all that
     * follows: numbers, parts and final texts agree with it. `part` comes after those are made, and
     * sees only streams. */
    event_hook event;
    event_hook part;
    /* These three see what the dialect wrote, and are for oddities of spelling and for framing. */
    bool (*omits)(struct injection *injection, const cJSON *json); /* an event, and its number */
    void (*json)(struct injection *injection, cJSON *json);        /* an event, or a plain reply */
    void (*frame)(struct injection *injection, struct buffer *wire);
    void (*leave)(struct injection *injection); /* the client left before its answer was finished */
    bool (*gauges)(struct injection *injection, struct engine_gauges *gauges);

    /* Hooks for every request, whether it drew the fault or not: how the damage reaches others. */
    const struct fault_row *side_effect;
};

/* Each table ends with a row that has no name. */
extern const struct fault_row hang_faults[];
extern const struct fault_row disconnect_faults[];
extern const struct fault_row order_faults[];
extern const struct fault_row stream_faults[];
extern const struct fault_row part_faults[];
extern const struct fault_row api_faults[];
extern const struct fault_row load_faults[];
extern const struct fault_row option_faults[];
extern const struct fault_row answer_faults[];
extern const struct fault_row ageing_faults[];
extern const struct fault_row event_oddities[];
extern const struct fault_row json_oddities[];
extern const struct fault_row framing_oddities[];
extern const struct fault_row service_oddities[];

/* A fault as the user set it. */
struct fault {
    const struct fault_row *row;
    double probability;
    int64_t at; /* or AT_RANDOM */
    int64_t n;
    int64_t size;
    int64_t delay_ns;
    char member[MAX_MEMBER_BYTES]; /* of a request's body */
    struct random random;
};

enum {
    AT_RANDOM = -1
};

/* An event with its own copy of what it points to. */
struct held_event {
    bool is_set;
    struct reply_event event;
    struct buffer text;
    struct buffer name;
    struct buffer logprobs;
    struct usage usage;
};

/* A fault at work on one request. */
struct injection {
    struct fault fault; /* with `at` drawn */
    struct proxy *proxy;
    struct faults *faults;
    /* For the hooks to use as they like. Freed with the proxy. */
    int64_t count;
    int64_t time_ns;
    bool has_member;
    struct held_event held;
    struct buffer bytes;
    struct buffer withheld; /* taken from the wire; what is left goes out at the stream's end */
};

/* The filter's side of one outlet. Every request has one, since a fault may reach into any. */
struct proxy {
    struct faults *faults;
    struct outlet *outlet;
    struct request *request; /* for `admit` hooks */
    ARRAY_OF(struct injection) injections;
    struct event *timer;
    bool admitted;
    bool streams;             /* EVENT_START is on its way */
    bool cut;                 /* nothing more from the source reaches the client */
    bool waiting;             /* a fault holds it in a queue */
    bool blocks_others;       /* while its client is not reading */
    int64_t cancel_ns;        /* when the source will be cancelled, or 0 */
    int64_t ping_interval_ns; /* between the comments that a cut stream sends, or 0 */
    struct buffer last_token;
    struct proxy *prev;
    struct proxy *next;
};

#define FOR_EACH_INJECTION(proxy, item)                      \
    for (struct injection *item = (proxy)->injections.items; \
         item != NULL && item < (proxy)->injections.items + (proxy)->injections.count; item++)

struct faults {
    struct outlet_filter filter; /* first, so that one pointer is both */
    ARRAY_OF(struct fault) chosen;
    bool header_allowed;
    struct event_base *base;
    struct engine_gauges capacity;
    struct proxy *admitted; /* oldest first, until each is freed */
    /* Damage that outlasts a request. */
    int64_t admitted_count;
    int64_t last_end_ns; /* of any request */
    uint64_t prompt_hashes[REMEMBERED_PROMPTS];
    int64_t stalled_until_ns;
    bool wedged;
    bool mute;
    bool cache_stuck;
    int64_t leaked_slots;
    struct buffer stale_text;
    cJSON *last_messages;
    struct engine_gauges old_gauges;
    int64_t old_gauges_ns;
};

extern const struct outlet_filter proxy_filter; /* all but the gauges */

/* Gives the proxy the faults that its request draws. */
bool faults_choose(struct faults *faults, struct proxy *proxy, struct error *error);

/* pipeline.c: the way of an event through the hooks. */
extern const struct encoder_taps pipeline_taps;
void pipeline_send(struct proxy *proxy, const struct reply_event *event);
void pipeline_deliver(struct proxy *proxy,
                      const struct reply_event *event); /* past `event` hooks */
void pipeline_send_data(struct proxy *proxy, const char *name, const struct buffer *data);
size_t pipeline_memory(const struct proxy *proxy);

/* Hands an event to the next fault, or to the client. */
void injection_pass(struct injection *injection, struct reply_event event);

/* Keeps an event back. If one is held already, this adds its text, logprobs and usage to that. */
void injection_hold(struct injection *injection, struct reply_event event);

/* Each does nothing unless an event is held, and leaves none held. */
void injection_pass_held(struct injection *injection);
void injection_drop_held(struct injection *injection);

/* A token is an event of a stream that has text or reasoning. */
bool injection_is_token(const struct injection *injection, struct reply_event event);

/* Counts the tokens, and is true for the one at the fault's position. */
bool injection_is_due(struct injection *injection, struct reply_event event);

/* Whether the event is an error in place of a reply; and one for a bad request, 400 or 404. */
bool injection_rejects(const struct injection *injection, struct reply_event event);
bool injection_refuses(const struct injection *injection, struct reply_event event);

bool proxy_is_working(const struct proxy *proxy); /* the engine has work of its request */
int64_t faults_working_count(const struct faults *faults);

/* Whether the prompts and answers of those requests overflow the fault's size or the KV cache. */
bool injection_overflows_cache(const struct injection *injection);

/* For a `holds` hook: a queue, first come first served. */
bool injection_waits_for_slot(struct injection *injection, int64_t slots);

/* For a `holds` hook: at least this long from each token to the next. */
bool injection_paces_tokens(struct injection *injection, int64_t gap_ns);

/* For an `admit` hook: the answer's tokens are drawn almost at random, and a greedy request gets
 * the same ones each time. */
void injection_scramble_tokens(struct injection *injection);

void injection_kill_server(struct injection *injection);

/* Hooks that faults and oddities share. */
void gather_tokens(struct injection *injection,
                   struct reply_event event); /* `n` to one; 0 for all */
void drop_done(struct injection *injection, struct reply_event event);
void vary_with_batch(struct injection *injection);

/* These work on any proxy, from any hook up to `event`. All of them cancel the work. */
void proxy_silence(struct proxy *proxy); /* the connection stays open */
void proxy_reset(struct proxy *proxy);
void proxy_fail(struct proxy *proxy, int status, const char *message); /* a readable error */
void proxy_crash(struct proxy *proxy); /* an uncaught exception: a bare 500, or a cut stream */

#endif
