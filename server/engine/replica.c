#include "server/engine/replica.h"

#include "lib/base/clock.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

/* Several full steps with logprobs. Room that a backlog needed beyond this is given back. */
#define MAX_KEPT_UPDATE_BYTES (2 * MIB)

struct command {
    struct sequence *sequence;
    bool release; /* or else add */
};

struct commands {
    struct command *items;
    size_t count;
    size_t capacity;
};

/* All that the two threads share. The lock is held only to hand things over. */
struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t has_commands;
    struct commands commands;
    bool closing;
    struct updates updates;
    struct scheduler_counts counts;
    int64_t progress_ns; /* when work began or a step last ended; 0 when there is no work */
    bool failed;
};

struct replica {
    struct executor *executor;
    int wake_descriptor;
    pthread_t thread;
    struct mailbox mailbox;

    /* The replica's own thread. */
    struct scheduler *scheduler;
    struct span_result *results;
    struct commands commands;
    struct updates updates;
    bool failed;
    struct error failure; /* does not change once `failed` is posted */

    /* The thread that made it. */
    struct updates taken;
    int64_t added;
};

static void updates_free(struct updates *updates)
{
    free(updates->list.items);
    buffer_free(&updates->payloads);
    *updates = (struct updates){0};
}

static void updates_clear(struct updates *updates)
{
    if (updates->list.capacity * sizeof(struct update) + updates->payloads.capacity >
        MAX_KEPT_UPDATE_BYTES) {
        updates_free(updates);
    }
    updates->list.count = 0;
    buffer_truncate(&updates->payloads, 0);
}

/* Appends `source` to `target` and empties it. It copies only when the reader has fallen behind. */
static void updates_move(struct updates *target, struct updates *source)
{
    if (target->list.count == 0) {
        struct updates empty = *target;
        *target = *source;
        *source = empty;
        return;
    }
    for (size_t index = 0; index < source->list.count; index++) {
        *ARRAY_ADD(&target->list) = source->list.items[index];
    }
    buffer_append(&target->payloads, buffer_text(&source->payloads), source->payloads.length);
    updates_clear(source);
}

static void append_logprobs(struct buffer *payloads, const struct span_result *result, int32_t top)
{
    buffer_append(payloads, &result->sampled, sizeof result->sampled);
    buffer_append(payloads, result->top, (size_t)top * sizeof result->top[0]);
}

static void note_event(void *context, const struct scheduler_event *event)
{
    struct replica *replica = context;
    const struct sequence *sequence = event->sequence;
    const struct span_result *result = event->result;
    struct buffer *payloads = &replica->updates.payloads;
    size_t payload_start = payloads->length;
    struct update update = {.owner = sequence->owner, .state = event->state};
    if (result == NULL) {
        update.kind = UPDATE_ADMITTED;
        update.cached_tokens = event->cached_tokens;
    } else if (event->is_score) {
        update.kind = UPDATE_SCORE;
        update.rank = result->rank;
        append_logprobs(payloads, result, sequence->scored_top);
    } else if (sequence->embed) {
        update.kind = UPDATE_EMBEDDING;
        buffer_append(payloads, result->embedding,
                      (size_t)replica->executor->embedding_size * sizeof(float));
    } else {
        update.kind = UPDATE_TOKEN;
        update.token = result->sampled.token;
        if (sequence->sampling.logprobs) {
            append_logprobs(payloads, result, sequence->sampling.top_logprobs);
        }
    }
    update.payload_size = payloads->length - payload_start;
    *ARRAY_ADD(&replica->updates.list) = update;
}

static bool ask_executor(void *context, struct sequence *sequence)
{
    const struct replica *replica = context;
    return replica->executor->may_start(replica->executor, &sequence->times);
}

/* False once the replica is closing. */
static bool run_commands(struct replica *replica)
{
    struct mailbox *mailbox = &replica->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    struct commands commands = mailbox->commands;
    mailbox->commands = replica->commands;
    bool closing = mailbox->closing;
    pthread_mutex_unlock(&mailbox->lock);

    for (size_t index = 0; index < commands.count; index++) {
        struct sequence *sequence = commands.items[index].sequence;
        if (commands.items[index].release) {
            *ARRAY_ADD(&replica->updates.list) =
                (struct update){.owner = sequence->owner, .kind = UPDATE_RELEASED};
            scheduler_release(replica->scheduler, sequence);
        } else {
            scheduler_add(replica->scheduler, sequence);
        }
    }
    commands.count = 0;
    replica->commands = commands;
    return !closing;
}

static void post_updates(struct replica *replica)
{
    struct mailbox *mailbox = &replica->mailbox;
    struct scheduler_counts counts = scheduler_counts(replica->scheduler);
    bool has_work = counts.waiting + counts.running + counts.leaving > 0;

    pthread_mutex_lock(&mailbox->lock);
    /* Updates that are still in the mailbox have had their wake already. */
    bool wake = (replica->updates.list.count > 0 && mailbox->updates.list.count == 0) ||
                replica->failed != mailbox->failed;
    updates_move(&mailbox->updates, &replica->updates);
    if (!has_work) {
        mailbox->progress_ns = 0;
    } else if (mailbox->progress_ns == 0 || counts.steps > mailbox->counts.steps) {
        mailbox->progress_ns = clock_now_ns();
    }
    mailbox->counts = counts;
    mailbox->failed = replica->failed;
    pthread_mutex_unlock(&mailbox->lock);

    if (wake) {
        eventfd_write(replica->wake_descriptor, 1);
    }
}

static void await_commands(struct mailbox *mailbox, int64_t until_ns)
{
    struct timespec until = {.tv_sec = until_ns / NS_PER_S, .tv_nsec = until_ns % NS_PER_S};
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->commands.count == 0 && !mailbox->closing) {
        pthread_cond_clockwait(&mailbox->has_commands, &mailbox->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&mailbox->lock);
}

static int32_t steps_in_flight(const struct replica *replica)
{
    return replica->failed ? 0 : scheduler_counts(replica->scheduler).steps_in_flight;
}

static void collect(struct replica *replica)
{
    struct executor *executor = replica->executor;
    replica->failed = !executor->collect(executor, replica->results, &replica->failure);
    if (replica->failed) {
        return;
    }
    scheduler_complete(replica->scheduler, replica->results);
    const struct step *amended = scheduler_amend(replica->scheduler);
    replica->failed = amended != NULL && !executor->amend(executor, amended, &replica->failure);
}

/* Each turn plans a step, posts, launches, and then collects the oldest step, unless the executor
 * has room for another. Updates are posted before the launch, which may be where the work is done.
 */
static void *drive(void *context)
{
    struct replica *replica = context;
    struct executor *executor = replica->executor;
    while (run_commands(replica)) {
        if (replica->failed) {
            post_updates(replica);
            await_commands(&replica->mailbox, INT64_MAX);
            continue;
        }
        const struct step *step = scheduler_plan(replica->scheduler);
        post_updates(replica);
        if (step != NULL) {
            replica->failed = !executor->launch(executor, step, &replica->failure);
        }
        int32_t in_flight = steps_in_flight(replica);
        if (in_flight == executor->steps_in_flight || (in_flight > 0 && step == NULL)) {
            collect(replica);
        } else if (step == NULL) {
            await_commands(&replica->mailbox, executor->idle_until_ns != NULL
                                                  ? executor->idle_until_ns(executor)
                                                  : INT64_MAX);
        }
    }
    while (steps_in_flight(replica) > 0) {
        collect(replica);
    }
    return NULL;
}

static void replica_free(struct replica *replica)
{
    scheduler_destroy(replica->scheduler);
    updates_free(&replica->updates);
    updates_free(&replica->mailbox.updates);
    updates_free(&replica->taken);
    free(replica->commands.items);
    free(replica->mailbox.commands.items);
    free(replica->results);
    pthread_cond_destroy(&replica->mailbox.has_commands);
    pthread_mutex_destroy(&replica->mailbox.lock);
    free(replica);
}

struct replica *replica_create(struct executor *executor, const struct engine_settings *settings,
                               int wake_descriptor, struct error *error)
{
    struct replica *replica = MEMORY_NEW(struct replica, 1);
    replica->executor = executor;
    replica->wake_descriptor = wake_descriptor;
    replica->results =
        MEMORY_NEW(struct span_result, (size_t)executor->max_step_spans + executor->extra_results);
    replica->scheduler = scheduler_create(&(struct scheduler_settings){
        .pages = executor->pages,
        .cache_allowance = executor->cache_allowance,
        .max_step_tokens = executor->max_step_tokens,
        .max_running = executor->max_step_spans,
        .extra_results = executor->extra_results,
        .cheap_rows = executor->cheap_rows,
        .max_drafted = settings->max_drafted,
        .prefix_cache = settings->prefix_cache,
        .may_start = executor->may_start != NULL ? ask_executor : NULL,
        .listener = note_event,
        .context = replica,
    });
    replica->mailbox.counts = scheduler_counts(replica->scheduler);
    pthread_mutex_init(&replica->mailbox.lock, NULL);
    pthread_cond_init(&replica->mailbox.has_commands, NULL);
    int failure = pthread_create(&replica->thread, NULL, drive, replica);
    if (failure != 0) {
        error_format(error, "cannot start an engine thread: %s", strerror(failure));
        replica_free(replica);
        return NULL;
    }
    pthread_setname_np(replica->thread, "weir-engine");
    return replica;
}

void replica_destroy(struct replica *replica)
{
    pthread_mutex_lock(&replica->mailbox.lock);
    replica->mailbox.closing = true;
    pthread_mutex_unlock(&replica->mailbox.lock);
    pthread_cond_signal(&replica->mailbox.has_commands);
    pthread_join(replica->thread, NULL);
    replica_free(replica);
}

static void send_command(struct mailbox *mailbox, struct command command)
{
    pthread_mutex_lock(&mailbox->lock);
    *ARRAY_ADD(&mailbox->commands) = command;
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_signal(&mailbox->has_commands);
}

void replica_add(struct replica *replica, struct sequence *sequence)
{
    replica->added++;
    send_command(&replica->mailbox, (struct command){.sequence = sequence});
}

void replica_release(struct replica *replica, struct sequence *sequence)
{
    send_command(&replica->mailbox, (struct command){.sequence = sequence, .release = true});
}

const struct updates *replica_take_updates(struct replica *replica)
{
    updates_clear(&replica->taken);
    pthread_mutex_lock(&replica->mailbox.lock);
    updates_move(&replica->taken, &replica->mailbox.updates);
    pthread_mutex_unlock(&replica->mailbox.lock);
    return &replica->taken;
}

const char *replica_failure(struct replica *replica)
{
    pthread_mutex_lock(&replica->mailbox.lock);
    bool failed = replica->mailbox.failed;
    pthread_mutex_unlock(&replica->mailbox.lock);
    return failed ? replica->failure.message : NULL;
}

struct replica_status replica_status(struct replica *replica)
{
    pthread_mutex_lock(&replica->mailbox.lock);
    struct replica_status status = {.counts = replica->mailbox.counts};
    int64_t progress_ns = replica->mailbox.progress_ns;
    pthread_mutex_unlock(&replica->mailbox.lock);
    status.counts.waiting += (int32_t)(replica->added - status.counts.added);
    status.stalled_ns = progress_ns == 0 ? 0 : clock_now_ns() - progress_ns;
    return status;
}
