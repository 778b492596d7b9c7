/* Measures one request from its events. Whether it was ok is known only at its end, so the gaps are
 * held until then: a broken stream must add nothing to the figures. */
#ifndef WEIR_BENCH_METER_H
#define WEIR_BENCH_METER_H

#include "bench/load/repetition.h"
#include "bench/workload/workload.h"
#include "lib/client/transport/client.h"
#include "lib/measure/bench_result.h"

struct meter_call {
    struct buffer id;
    struct buffer name;
    struct buffer arguments;
};

/* All zero to begin with. */
struct meter {
    bool keeps_answer;
    bool has_choices; /* more than one */
    bool is_lump;     /* known at its end */
    struct buffer answer;
    struct buffer other_output; /* reasoning and tool calls: counted, but not fed back */
    int64_t events;             /* that bore content */
    int64_t chunk;              /* the last of those */
    int64_t first_ns;
    int64_t last_ns;
    int64_t answer_ns;      /* of the first content that is not reasoning; 0 until then */
    int64_t longest_gap_ns; /* within a choice */
    int64_t longest_gap_end_ns;
    ARRAY_OF(float) gaps_ns;           /* seven digits are plenty, at half the memory */
    ARRAY_OF(float) choice_gaps_ns;    /* those within each choice, where there are several */
    ARRAY_OF(struct meter_call) calls; /* of the first choice, where the answer is kept */
    struct text_tail tail;             /* of the first choice */
};

/* Empties it for another request. */
void meter_reset(struct meter *meter, const struct turn *turn, bool keeps_answer);
void meter_free(struct meter *meter);

/* Returns whether the event is the first content of its chunk. */
bool meter_observe(struct meter *meter, const struct reply_event *event);

/* Gives the conversation the tool calls of the answer. */
void meter_pass_calls(const struct meter *meter, struct conversation *conversation);

/* The record of a call that has ended, with times on the monotonic clock. `tokenizer` may be NULL;
 * if it is not, the meter must have kept the answer. That loses any echo of the prompt. */
struct request_record meter_record(struct meter *meter, const struct call *call,
                                   const struct turn *turn, const struct tokenizer *tokenizer,
                                   int64_t start_ns);

/* After meter_record. A lump has none. */
void meter_add_gaps(const struct meter *meter, struct histogram *gaps);

/* Shares `tokens` among the events, at the times when those came. */
void meter_add_arrivals(const struct meter *meter, int32_t tokens, int64_t origin_ns,
                        struct token_series *arrivals);

#endif
