/* A step as the kernels read it. The host lays it out in pinned memory, and one copy takes it to a
 * fixed place on the device, so that a graph recorded once serves every step. Nothing writes it
 * while a kernel of the step runs. */
#ifndef WEIR_CUDA_STAGED_STEP_CUH
#define WEIR_CUDA_STAGED_STEP_CUH

#include "kernels/cuda/gpu.cuh"

/* Prefill attention takes this many queries to a block. A query is one head of one token, and the
 * heads that share a KV head follow each other, so that they share each read of it. */
constexpr int PREFILL_QUERIES = 128;

/* Decode attention cuts a sequence at multiples of this, whatever else is in the step. */
constexpr int SPLIT_KEYS = 256;

struct staged_row {
    int32_t token; /* when negative, ~token is the result of the step before that holds it */
    int32_t position;
    int32_t page;
};

/* PREFILL_QUERIES of the queries of one span's prompt tokens. */
struct prefill_tile {
    int32_t first_row; /* of the span, as is the position */
    int32_t position;
    int32_t query_count; /* of all those tokens, for one KV head */
    int32_t first_query;
    int32_t first_page; /* in `pages` */
};

/* A generated token: the newest of its sequence, or one that is replayed after preemption. */
struct alignas(16) decode_row {
    int32_t row;
    int32_t key_count;
    int32_t first_page;
    int32_t first_split;
};

/* Decode rows whose splits fit the memory for partial results. Most steps have one round. */
struct decode_round {
    int32_t first_row;
    int32_t row_count;
    int32_t first_split;
    int32_t split_count;
};

/* Whether any of its rows has more than one split. */
inline bool round_merges(const decode_round &round)
{
    return round.split_count > round.row_count;
}

struct staged_output {
    int32_t row;
    int32_t result;
    bool passed_over;     /* its rules are yet to come, or only others were amended */
    struct head_row head; /* its rules are on the host */
};

struct step_counts {
    int32_t rows;
    int32_t prefill_tiles;
    int32_t samples;
    int32_t embeddings;
};

struct staged_step {
    step_counts counts;
    const staged_row *rows;
    const int32_t *pages;
    const prefill_tile *prefill_tiles;
    const decode_row *decode_rows;
    const int32_t *split_owners; /* the decode row of each split */
    const decode_round *rounds;
    const staged_output *outputs; /* the samples, then the embeddings */
    struct span_result *results;  /* on the host */
    float *embedding_values;      /* [embeddings][hidden], on the host */
};

/* How much to launch. A graph is recorded with more than its steps hold, so a kernel takes what is
 * really there from the staged step. */
struct step_extent {
    step_counts counts;
    std::vector<decode_round> rounds;
};

/* Edits and masks stay on the host, where the device reads each once: the most that a step could
 * hold, a vocabulary for each span, would take gigabytes from the KV pool. */
struct rule_memory {
    char *bytes;
    size_t capacity;
};

/* The host's side of one step in flight. */
struct step_slot {
    char *bytes;
    struct span_result *results;
    float *embedding_values;
    rule_memory rules;
    int32_t result_count;
    /* For staging_amend, since the device may not yet have read the rest. */
    rule_memory late_rules;
    staged_output *late_samples;
    cudaEvent_t finished;
};

struct staging {
    struct backend_settings settings;
    int32_t round_splits; /* the most in one round */
    staged_step *on_device;
    step_slot slots[STEPS_IN_FLIGHT];
};

void staging_create(struct gpu *gpu, struct staging *staging,
                    const struct backend_settings *settings);
void staging_destroy(struct staging *staging);

/* Lays `step` out in `slot`, which no step in flight uses, and queues the copy to the device. */
step_extent staging_send(struct gpu *gpu, struct staging *staging, step_slot *slot,
                         const struct step *step);

/* Queues a new list of samples for the step that was last sent, in which only those with late rules
 * are to be done. Returns its length. */
int32_t staging_amend(struct gpu *gpu, const struct staging *staging, step_slot *slot,
                      const struct step *step);

inline size_t max_step_results(const struct backend_settings *settings)
{
    return (size_t)settings->max_step_spans + settings->extra_results;
}

#endif
