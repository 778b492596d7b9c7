/* What a plan learnt of one replica, from outside. docs/plan.md describes the model. */
#ifndef WEIR_REPORTS_SERVER_MODEL_H
#define WEIR_REPORTS_SERVER_MODEL_H

/* The parts of a request's time, in seconds. */
enum model_cost {
    /* A step gives each decoding sequence one token and works on prompts. All wait for it. */
    COST_STEP,
    COST_SEQUENCE, /* times the decoding sequences, to the power `sequence_power` */
    COST_CONTEXT_TOKEN,
    COST_PROMPT,
    COST_PREFILL_TOKEN,
    COST_PREFILL_PAIR, /* of a prompt token and one before it */
    /* Before its first step, a request holds its slot and delays no other. */
    COST_DELAY,
    COST_DELAY_TOKEN,
    COST_TRANSIT, /* outside the slot: the network, a gateway, the tokenizer */
    COST_COUNT,
};

enum {
    ANSWER_QUANTILES = 16
};

/* A limit of 0 is one that the target never reached. */
struct server_model {
    double cost_s[COST_COUNT];
    double sequence_power;
    double step_wait_share; /* 1 if a new request waits for the step under way; 0 if it need not */
    double slots;
    double kv_tokens;
    double step_tokens; /* of prompts */
    double max_open;    /* beyond this many requests it rejects more */

    double cache_tokens;         /* how much new text a cached prefix outlasts; 0 is no cache */
    double always_cached_tokens; /* such as a template's */

    double input_scale; /* the target's count of a prompt, over Weir's */
    /* Equally likely lengths at which an answer ends by itself; 0 where it goes on to its cap. */
    double answer_tokens[ANSWER_QUANTILES];

    double most_running; /* that were seen at once */
    double error;        /* the median relative error of the fit, over requests */
    double margin;       /* capacities are for a target that is slower by this share */
    double correction;   /* the confirmed capacity over the model's */
};

#endif
