/* One request, and what came back. */
#ifndef WEIR_CONFORMANCE_JUDGES_RECORD_H
#define WEIR_CONFORMANCE_JUDGES_RECORD_H

#include "conformance/gateway/upstream.h"
#include "conformance/judges/ask.h"
#include "conformance/judges/score.h"

/* Batching leaves two embeddings of one text within a few thousandths of each other. */
#define SAME_EMBEDDING_COSINE 0.98

enum {
    MAX_RECORDED_CHOICES = 4,
    MAX_RECORDED_TOOLS = 8,
};

struct recorded_call {
    struct buffer id;
    struct buffer name;
    struct buffer arguments;
};

struct recorded_token {
    char *text;
    double logprob;
    int64_t id;          /* or -1 */
    bool is_alternative; /* to the last one before it that is none */
};

/* One choice, or one embedding, put together again. */
struct choice {
    struct buffer text;
    struct buffer reasoning;
    struct recorded_call tools[MAX_RECORDED_TOOLS];
    int32_t tool_count;
    ARRAY_OF(struct recorded_token) tokens; /* where logprobs came */
    enum finish finish;
    ARRAY_OF(float) vector;
    bool came_as_base64;
};

/* The content of one event of the first choice. */
struct delta {
    int64_t time_ns;
    size_t length;
    size_t text_end; /* the length of the choice's text after it */
};

struct record {
    const struct history *history;
    struct record *next;
    int32_t number; /* within its history, from 1 */
    int32_t batch;  /* those that were sent together share it, and follow each other */
    struct ask ask; /* with the mode that was really used */
    /* As sent: the profile or --extra-body may have changed what was asked. */
    int32_t cap;
    int32_t choice_count;
    bool is_ordinary; /* by its ask, and by what else was going on */
    char *url;
    char *body;

    const struct call_status *status;
    const struct reply_facts *facts;
    struct choice choices[MAX_RECORDED_CHOICES];
    ARRAY_OF(struct delta) deltas;
    int32_t choices_seen; /* the highest index, and one */
    char *model;          /* as the reply first names it; or NULL */
    char *stray_id;       /* an id that came in the midst of the stream's own */
    bool own_id_returned; /* after that one */
    struct buffer wire;   /* the end of the body */

    int64_t dropped_ns;
    int64_t paused_ns;
    int64_t resumed_ns; /* when its client went on reading, after a pause */
    bool had_company;   /* another request was open at some time */
    bool follows_drop;  /* the target may still have been busy with a dropped request */

    /* Set when it has ended. */
    bool ended;
    char *answer; /* as from record_make_answer; empty until then */
    struct token_account account;
    int64_t tokens_in_flight; /* of all open requests, prompts and answers so far */
    int64_t stalled_ns;       /* of its life, for which Weir itself was not running */

    struct score *score;           /* by the server of --reference; or NULL */
    struct upstream_log *upstream; /* in gateway mode, what the other side saw; or NULL */
    struct probe *probe;           /* what sends it; no judge looks */
};

/* Reasoning and text, less what may rightly differ between modes: white space at the ends, an echo
 * of the prompt, and a last character that the cap cut short. The caller frees it. */
char *record_make_answer(const struct record *record);

/* `text` less white space at its ends, and a last character that a cap cut short. */
void record_append_trimmed(struct buffer *out, const char *text);

/* Frees it, with all that it holds but `status`, `facts` and `probe`. */
void record_destroy(struct record *record);

bool record_is_ok(const struct record *record);
bool record_hung(const struct record *record);

/* It is ok, and brought text, reasoning, a tool call or an embedding. */
bool record_was_served(const struct record *record);

/* It is ok, and brought nothing, though its cap left room. */
bool record_is_empty(const struct record *record);

/* As the last of a history: nothing has happened since that could have harmed the target. */
bool record_proves_life(const struct record *record);

/* The status was 4xx, and not for load. */
bool record_was_refused(const struct record *record);

/* It was refused, or got an error event that puts the fault in the request. */
bool record_blames_request(const struct record *record);

/* The status was 429 or 503. */
bool record_was_rejected(const struct record *record);

/* It got 503 from a route other than the target's own, as where no model serves that route. */
bool record_finds_no_service(const struct record *record);

/* It ended with an error event, or with an error status and a body of JSON. */
bool record_has_readable_error(const struct record *record);

/* Whether the reply says that it ended at its cap. */
bool record_hit_cap(const struct record *record);

/* It says that it ended at its cap, or gives a reason that no API lists. */
bool choice_may_be_cut(const struct choice *choice);

/* None are an empty object. NULL if they are not JSON; the caller frees them. */
cJSON *call_read_arguments(const struct recorded_call *call);

/* Of their embeddings; 0 if those differ in length. */
double choice_cosine(const struct choice *left, const struct choice *right);

/* Its usage counts some output, and is not known to be wrong. */
bool record_has_true_usage(const struct record *record);

const struct reply_finding *record_finding(const struct record *record, enum finding finding);

/* The first finding that fails the reply, or NULL. Later ones may only follow from it. */
const struct reply_finding *record_first_failure(const struct record *record);

/* How many of `choices` it has. */
int32_t record_choices(const struct record *record);

const char *record_text(const struct record *record);
int64_t record_duration_ns(const struct record *record);

/* Runs of characters between white space, in the text and the reasoning. */
int32_t record_words(const struct record *record);

/* Of a choice, without reasoning that was not sent: by its usage, where the text bears that out;
 * else a guess that is seldom too high. */
int32_t record_tokens(const struct record *record);

/* What it may cost at the most, prompt and answer, as far as that can be told beforehand. */
int64_t record_most_tokens(const struct record *record);

/* "#2 got HTTP 200, then nothing for 10.0 s", with no secret in it. */
struct description {
    char text[400];
};

struct description record_describe(const struct record *record);

#endif
