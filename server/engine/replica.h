/* One executor, its scheduler and the thread that drives them. The functions here are for the
 * thread that made the replica: it sends commands and takes back updates, and never waits for a
 * step. */
#ifndef WEIR_ENGINE_REPLICA_H
#define WEIR_ENGINE_REPLICA_H

#include "lib/base/buffer.h"
#include "server/engine/engine.h"
#include "server/engine/scheduler.h"

enum update_kind {
    UPDATE_ADMITTED,
    UPDATE_SCORE,
    UPDATE_TOKEN,
    UPDATE_EMBEDDING,
    UPDATE_RELEASED, /* answers replica_release: this is the last update for its owner */
};

struct update {
    void *owner; /* of the sequence */
    enum update_kind kind;
    enum generation_state state;
    union {
        int32_t cached_tokens; /* UPDATE_ADMITTED */
        int32_t rank;          /* UPDATE_SCORE */
        int32_t token;         /* UPDATE_TOKEN */
    };
    size_t payload_size; /* a token's logprobs or an embedding, in bytes */
};

struct updates {
    ARRAY_OF(struct update) list;
    struct buffer payloads; /* of the updates, end to end */
};

struct replica_status {
    struct scheduler_counts counts;
    int64_t stalled_ns;
};

struct replica;

/* Borrows the executor. Adds one to the eventfd `wake_descriptor` when there are updates. */
struct replica *replica_create(struct executor *executor, const struct engine_settings *settings,
                               int wake_descriptor, struct error *error);

/* Every sequence must have been released. Waits for the steps in flight. */
void replica_destroy(struct replica *replica);

void replica_add(struct replica *replica, struct sequence *sequence);
void replica_release(struct replica *replica, struct sequence *sequence);

/* What has happened since the last call, valid until the next. */
const struct updates *replica_take_updates(struct replica *replica);

/* Why the executor failed, or NULL. */
const char *replica_failure(struct replica *replica);

/* A sequence that the thread has not yet seen counts as waiting. */
struct replica_status replica_status(struct replica *replica);

#endif
