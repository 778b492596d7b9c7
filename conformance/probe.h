/* A probe is one request and the record of what came back. It belongs to the run, and stays valid
 * until its check ends or calls probes_retire. */
#ifndef WEIR_CONFORMANCE_PROBE_H
#define WEIR_CONFORMANCE_PROBE_H

#include "conformance/ask.h"
#include "lib/client/reply/sse.h"

enum {
    PROBE_MOST_CHOICES = 4,
    PROBE_MOST_TOOLS = 8,
};

struct tool_call {
    struct buffer name;
    struct buffer arguments;
};

/* One choice, or one embedding, put together again. */
struct choice {
    struct buffer text;
    struct buffer reasoning;
    struct tool_call tools[PROBE_MOST_TOOLS];
    int32_t tool_count;
    ARRAY_OF(float) vector;
    bool came_as_base64;
};

/* The content of one event of the first choice. */
struct piece {
    int64_t time_ns;
    size_t length;
    size_t text_end; /* the length of the choice's text after it */
};

struct probe {
    struct run *run;
    int32_t number; /* within its check, from 1 */
    struct ask ask; /* as it was sent; its strings are gone */
    char *url;
    char *body;
    struct call *call;
    const struct call_status *status;
    const struct reply_facts *facts;

    struct choice choices[PROBE_MOST_CHOICES];
    ARRAY_OF(struct piece) pieces;
    char *stray_id;          /* an id that came in the midst of the stream's own */
    bool own_id_returned;    /* after that one */
    struct buffer wire;      /* the end of the body */
    struct sse_parser lines; /* of the start of a stream, for unread_lines_judge */
    struct event *timer;     /* for a planned drop */
    int64_t dropped_ns;
    bool paused;
    bool ended;
    bool watched;
    bool had_company;  /* another request was open at some time */
    bool follows_drop; /* the target may still have been busy with a dropped request */
    bool is_aside;     /* no part of the stimulus: it asked for a sign of life, or was sent again */
};

/* Probes that were started one after another. */
struct batch {
    struct run *run;
    size_t first;
    size_t count;
};

/* A stream is asked for as a plain reply where the target has no streams, and the other way. Once
 * the run has stopped, a probe is cancelled before it is sent. */
struct probe *probe_start(struct check_context *check, struct ask ask);

/* Starts one, and waits for its end. A few in each check are sent again after a 429 or 503. */
struct probe *probe_run(struct check_context *check, struct ask ask);

void probe_drop(struct probe *probe, enum drop_style style);
void probe_pause(struct probe *probe, bool paused);
void probe_destroy(struct probe *probe);

struct batch batch_begin(struct check_context *check);
struct probe *batch_add(struct batch *batch, struct ask ask);
struct batch batch_start(struct check_context *check, struct ask ask, int32_t count);
struct probe *batch_at(const struct batch *batch, size_t index);
int32_t batch_served(const struct batch *batch);

bool probe_is_ok(const struct probe *probe);

/* It is ok, and brought text, reasoning, a tool call or an embedding. */
bool probe_was_served(const struct probe *probe);

/* It is ok, and brought nothing, though its cap left room for text. */
bool probe_is_empty(const struct probe *probe);

/* Its usage counts some output, and is not known to be wrong. */
bool probe_has_true_usage(const struct probe *probe);

/* It got 503 from a route other than the target's own, as where no model serves that route. */
bool probe_finds_no_service(const struct probe *probe);

/* The status was 4xx, and not for load. */
bool probe_was_refused(const struct probe *probe);

const char *probe_text(const struct probe *probe);
int64_t probe_duration_ns(const struct probe *probe);

/* Runs of characters between white space, in the text and the reasoning. */
int32_t probe_words(const struct probe *probe);

/* Of a choice, without reasoning that was not sent: by its usage, where the text bears that out;
 * else a guess that is seldom too high. */
int32_t probe_tokens(const struct probe *probe);

#endif
