#include "server/engine/replica.h"

#include "lib/base/clock.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

/* Several full steps with logprobs. Room that a backlog needed beyond this is given back. */
#define MAX_KEPT_NEWS_BYTES (2 * MIB)

struct order {
    struct sequence *sequence;
    bool release; /* or else add */
};

struct orders {
    struct order *items;
    size_t count;
    size_t capacity;
};

/* All that the two threads share. The lock is held only to hand things over. */
struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t has_orders;
    struct orders orders;
    bool closing;
    struct news news;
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
    struct orders orders;
    struct news news;
    bool failed;
    struct error failure; /* does not change once `failed` is posted */

    /* The thread that made it. */
    struct news taken;
    int64_t added;
};

static void news_free(struct news *news)
{
    free(news->notices.items);
    buffer_free(&news->payloads);
    *news = (struct news){0};
}

static void news_clear(struct news *news)
{
    if (news->notices.capacity * sizeof(struct notice) + news->payloads.capacity >
        MAX_KEPT_NEWS_BYTES) {
        news_free(news);
    }
    news->notices.count = 0;
    buffer_truncate(&news->payloads, 0);
}

/* Appends `source` to `target` and empties it. It copies only when the reader has fallen behind. */
static void news_move(struct news *target, struct news *source)
{
    if (target->notices.count == 0) {
        struct news empty = *target;
        *target = *source;
        *source = empty;
        return;
    }
    for (size_t index = 0; index < source->notices.count; index++) {
        *ARRAY_ADD(&target->notices) = source->notices.items[index];
    }
    buffer_append(&target->payloads, buffer_text(&source->payloads), source->payloads.length);
    news_clear(source);
}

static void note_event(void *context, const struct scheduler_event *event)
{
    struct replica *replica = context;
    const struct sequence *sequence = event->sequence;
    const struct span_result *result = event->result;
    struct buffer *payloads = &replica->news.payloads;
    size_t payload_start = payloads->length;
    struct notice notice = {.owner = sequence->owner, .state = event->state};
    if (result == NULL) {
        notice.kind = NOTICE_ADMITTED;
        notice.cached_tokens = event->cached_tokens;
    } else if (sequence->embed) {
        notice.kind = NOTICE_EMBEDDING;
        buffer_append(payloads, result->embedding,
                      (size_t)replica->executor->embedding_size * sizeof(float));
    } else {
        notice.kind = NOTICE_TOKEN;
        notice.token = result->sampled.token;
        if (sequence->sampling.logprobs) {
            buffer_append(payloads, &result->sampled, sizeof result->sampled);
            buffer_append(payloads, result->top,
                          (size_t)sequence->sampling.top_logprobs * sizeof result->top[0]);
        }
    }
    notice.payload_size = payloads->length - payload_start;
    *ARRAY_ADD(&replica->news.notices) = notice;
}

static bool ask_executor(void *context, struct sequence *sequence)
{
    const struct replica *replica = context;
    return replica->executor->may_start(replica->executor, &sequence->times);
}

/* False once the replica is closing. */
static bool obey_orders(struct replica *replica)
{
    struct mailbox *mailbox = &replica->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    struct orders orders = mailbox->orders;
    mailbox->orders = replica->orders;
    bool closing = mailbox->closing;
    pthread_mutex_unlock(&mailbox->lock);

    for (size_t index = 0; index < orders.count; index++) {
        struct sequence *sequence = orders.items[index].sequence;
        if (orders.items[index].release) {
            *ARRAY_ADD(&replica->news.notices) =
                (struct notice){.owner = sequence->owner, .kind = NOTICE_FORGOTTEN};
            scheduler_release(replica->scheduler, sequence);
        } else {
            scheduler_add(replica->scheduler, sequence);
        }
    }
    orders.count = 0;
    replica->orders = orders;
    return !closing;
}

static void post_news(struct replica *replica)
{
    struct mailbox *mailbox = &replica->mailbox;
    struct scheduler_counts counts = scheduler_counts(replica->scheduler);
    bool has_work = counts.waiting + counts.running + counts.leaving > 0;

    pthread_mutex_lock(&mailbox->lock);
    /* News that is still in the mailbox has had its wake already. */
    bool wake = (replica->news.notices.count > 0 && mailbox->news.notices.count == 0) ||
                replica->failed != mailbox->failed;
    news_move(&mailbox->news, &replica->news);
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

static void await_orders(struct mailbox *mailbox, int64_t until_ns)
{
    struct timespec until = {.tv_sec = until_ns / NS_PER_S, .tv_nsec = until_ns % NS_PER_S};
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->orders.count == 0 && !mailbox->closing) {
        pthread_cond_clockwait(&mailbox->has_orders, &mailbox->lock, CLOCK_MONOTONIC, &until);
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
    if (!replica->failed) {
        scheduler_complete(replica->scheduler, replica->results);
    }
}

/* Each turn plans a step, posts, launches, and then collects the oldest step, unless the executor
 * has room for another. News is posted before the launch, which may be where the work is done. */
static void *drive(void *context)
{
    struct replica *replica = context;
    struct executor *executor = replica->executor;
    while (obey_orders(replica)) {
        if (replica->failed) {
            post_news(replica);
            await_orders(&replica->mailbox, INT64_MAX);
            continue;
        }
        const struct step *step = scheduler_plan(replica->scheduler);
        post_news(replica);
        if (step != NULL) {
            replica->failed = !executor->launch(executor, step, &replica->failure);
        }
        int32_t flying = steps_in_flight(replica);
        if (flying == executor->steps_in_flight || (flying > 0 && step == NULL)) {
            collect(replica);
        } else if (step == NULL) {
            await_orders(&replica->mailbox, executor->idle_until_ns != NULL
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
    news_free(&replica->news);
    news_free(&replica->mailbox.news);
    news_free(&replica->taken);
    free(replica->orders.items);
    free(replica->mailbox.orders.items);
    free(replica->results);
    pthread_cond_destroy(&replica->mailbox.has_orders);
    pthread_mutex_destroy(&replica->mailbox.lock);
    free(replica);
}

struct replica *replica_create(struct executor *executor, bool prefix_cache, int wake_descriptor,
                               struct error *error)
{
    struct replica *replica = MEMORY_NEW(struct replica, 1);
    replica->executor = executor;
    replica->wake_descriptor = wake_descriptor;
    replica->results = MEMORY_NEW(struct span_result, (size_t)executor->max_step_spans);
    replica->scheduler = scheduler_create(&(struct scheduler_settings){
        .pages = executor->pages,
        .cache_allowance = executor->cache_allowance,
        .max_step_tokens = executor->max_step_tokens,
        .max_running = executor->max_step_spans,
        .prefix_cache = prefix_cache,
        .may_start = executor->may_start != NULL ? ask_executor : NULL,
        .listener = note_event,
        .context = replica,
    });
    replica->mailbox.counts = scheduler_counts(replica->scheduler);
    pthread_mutex_init(&replica->mailbox.lock, NULL);
    pthread_cond_init(&replica->mailbox.has_orders, NULL);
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
    pthread_cond_signal(&replica->mailbox.has_orders);
    pthread_join(replica->thread, NULL);
    replica_free(replica);
}

static void send_order(struct mailbox *mailbox, struct order order)
{
    pthread_mutex_lock(&mailbox->lock);
    *ARRAY_ADD(&mailbox->orders) = order;
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_signal(&mailbox->has_orders);
}

void replica_add(struct replica *replica, struct sequence *sequence)
{
    replica->added++;
    send_order(&replica->mailbox, (struct order){.sequence = sequence});
}

void replica_release(struct replica *replica, struct sequence *sequence)
{
    send_order(&replica->mailbox, (struct order){.sequence = sequence, .release = true});
}

const struct news *replica_take_news(struct replica *replica)
{
    news_clear(&replica->taken);
    pthread_mutex_lock(&replica->mailbox.lock);
    news_move(&replica->taken, &replica->mailbox.news);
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
