/* A judge reads a history, and reports what it shows. It sends nothing, reads no clock and knows no
 * other check, so it can be tried on a history that is made up, or that is not complete yet. */
#ifndef WEIR_CONFORMANCE_JUDGES_JUDGES_H
#define WEIR_CONFORMANCE_JUDGES_JUDGES_H

#include "conformance/judges/judgement.h"

typedef void judge_function(const struct history *history, struct judgement *judgement);

/* For every history, after its own judge. */
judge_function judge_hangs;
judge_function judge_liveness;
judge_function judge_rejections;

/* Holds the ordinary requests of any history against the judgement's rule, if that can be judged in
 * one reply. So a rare fault has the whole run to show itself in. */
judge_function judge_ordinary_replies;

/* The first requests of a run: under hang/plain, and under api/shape. */
judge_function judge_first_requests;
judge_function judge_first_answers;

judge_function judge_lone_request;
judge_function judge_batches;
judge_function judge_concurrent;
judge_function judge_sequential;
judge_function judge_after_refusal;
judge_function judge_health;
judge_function judge_slow_reader;
judge_function judge_kv_pressure;
judge_function judge_uncapped;
judge_function judge_idle;

judge_function judge_order_alone;
judge_function judge_order_under_load;
judge_function judge_order_read_slowly;
judge_function judge_isolation;
judge_function judge_indices;
judge_function judge_determinism;

judge_function judge_incremental;
judge_function judge_characters;

judge_function judge_other_cap_name;
judge_function judge_finish_reason;
judge_function judge_usage;
judge_function judge_errors;
judge_function judge_embeddings;
judge_function judge_stop;
judge_function judge_tool_calls;
judge_function judge_reasoning;

judge_function judge_reuse;
judge_function judge_burst;

judge_function judge_queued_drops;
judge_function judge_prefill_drops;
judge_function judge_decode_drops;
judge_function judge_final_drops;
judge_function judge_soak;
judge_function judge_capacity;
judge_function judge_abort_streamed;
judge_function judge_abort_plain;
judge_function judge_abort_queued;

judge_function judge_gateway_bytes;
judge_function judge_gateway_delay;
judge_function judge_gateway_drop;
judge_function judge_gateway_silence;
judge_function judge_gateway_failures;
judge_function judge_gateway_once;

/* Parts that judges share, or that tell a check what to send next. */

/* "is wedged", of a target that is down; and the evidence of that, for the latest report. */
const char *liveness_words(enum liveness state);
void observe_liveness(const struct history *history, struct judgement *judgement);

/* Fails unless each request of the batch, described by `what`, finished. */
void judge_batch_finished(struct judgement *judgement, const struct record *first,
                          const char *what);

/* Fails for a reply that breaks a rule of the validator, unless ordinary replies do so too. */
void judge_well_formed(struct judgement *judgement, const struct record *record);

/* Inconclusive, and false, unless a stream that was not read for a while pressed on the server. */
bool judge_backpressure(struct judgement *judgement, const struct record *reader);

/* Whether a reply is longer than its cap allows. */
bool exceeds_cap(const struct record *record);

/* Whether any of the first requests brought text or a tool call. */
bool has_said_something(const struct history *history);

/* Whether a long request failed, or the gauges showed the KV cache full. */
bool shows_kv_pressure(const struct history *history);

/* Whether any stream came in bursts, in a round that proves it. */
bool batch_shows_buffering(const struct record *first);

/* The first stream with U+FFFD before its end; or NULL. */
const struct record *find_spoilt_stream(const struct history *history);

/* The text of two neighbouring events of `model`, at its first place in the answer and not at the
 * start; or NULL. The caller frees it. */
char *choose_stop_string(const struct record *model);

/* Ends a stop string that the answer only begins. */
#define NEVER_WRITTEN "~#~"

/* Whether the answer to a request for an embedding says that there are none. */
bool shows_no_embeddings(const struct record *record);

struct reuse {
    int32_t offered;
    int32_t announced; /* that it would close */
    int32_t closed;    /* without that */
};

struct reuse reuse_of(const struct history *history);

/* Whether a bystander or the next request lost, moved or gained text, with the rest intact. */
bool has_displaced_text(const struct record *record);

/* Whether judge_soak could make anything of the record. */
bool soak_may_cite(const struct record *record);

/* Whether the target has a limit, and one so low that requests can be made to queue again and
 * again. */
bool can_fill_slots(const struct traits *traits);
bool can_queue_behind_bystanders(const struct traits *traits);

/* Whether the dropped work is known to have stopped. */
bool release_was_prompt(const struct release *release);

/* How long a gateway may take to pass on a drop. */
#define GATEWAY_GRACE_NS (3 * NS_PER_S)

#endif
