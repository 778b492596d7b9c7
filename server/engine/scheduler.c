/* `running` and `waiting` are each in order of arrival, and all of `running` came before all of
 * `waiting`: admission takes the head of one, and preemption puts the tail of the other back. */
#include "server/engine/scheduler.h"

#include "lib/base/macros.h"

#include <assert.h>
#include <utlist.h>

enum {
    /* Admission leaves one page in this many for the running sequences to grow into. */
    WATERMARK_DIVISOR = 100,
    /* Cached tokens cost no budget, but finding this many takes the host a few milliseconds, which
     * every running sequence waits for. */
    MAX_STEP_CACHED_TOKENS = 1 << 18,
};

struct batch_entry {
    struct sequence *sequence;
    int32_t scored;
    int32_t result_count;
    bool has_output;
};

/* A step in flight: one entry for each span. */
struct batch {
    struct batch_entry *entries;
    int32_t count;
};

struct scheduler {
    struct scheduler_settings settings;
    struct page_pool *pool;
    struct sequence *lists[PLACE_GONE];
    int32_t list_lengths[PLACE_GONE];
    struct batch batches[STEPS_IN_FLIGHT]; /* step n is at n % STEPS_IN_FLIGHT */
    struct span *spans;
    struct step step; /* the one being planned, or the latest */
    int32_t result_count;
    bool has_late_rules;
    /* Of the next step: what the running sequences need with their guesses so far, and leave. */
    int64_t rows_needed;
    int32_t spare_pages;
    struct scheduler_counts counts;
};

struct scheduler *scheduler_create(const struct scheduler_settings *settings)
{
    struct scheduler *scheduler = MEMORY_NEW(struct scheduler, 1);
    scheduler->settings = *settings;
    scheduler->pool = page_pool_create(settings->pages, settings->cache_allowance);
    scheduler->spans = MEMORY_NEW(struct span, (size_t)settings->max_running);
    for (size_t index = 0; index < STEPS_IN_FLIGHT; index++) {
        scheduler->batches[index].entries =
            MEMORY_NEW(struct batch_entry, (size_t)settings->max_running);
    }
    return scheduler;
}

void scheduler_destroy(struct scheduler *scheduler)
{
    assert(scheduler->lists[PLACE_WAITING] == NULL && scheduler->lists[PLACE_RUNNING] == NULL);
    struct sequence *sequence = NULL;
    struct sequence *next = NULL;
    DL_FOREACH_SAFE (scheduler->lists[PLACE_LEAVING], sequence, next) {
        sequence_destroy(sequence);
    }
    for (size_t index = 0; index < STEPS_IN_FLIGHT; index++) {
        free(scheduler->batches[index].entries);
    }
    free(scheduler->spans);
    page_pool_destroy(scheduler->pool);
    free(scheduler);
}

void scheduler_add(struct scheduler *scheduler, struct sequence *sequence)
{
    assert(howmany(sequence->max_length, KV_PAGE_TOKENS) <= scheduler->settings.pages);
    DL_APPEND(scheduler->lists[PLACE_WAITING], sequence);
    scheduler->list_lengths[PLACE_WAITING]++;
    scheduler->counts.added++;
}

static void move(struct scheduler *scheduler, struct sequence *sequence, enum sequence_place place)
{
    DL_DELETE(scheduler->lists[sequence->place], sequence);
    scheduler->list_lengths[sequence->place]--;
    sequence->place = place;
    if (place == PLACE_GONE) {
        return;
    }
    scheduler->list_lengths[place]++;
    if (place == PLACE_WAITING) {
        DL_PREPEND(scheduler->lists[place], sequence);
    } else {
        DL_APPEND(scheduler->lists[place], sequence);
    }
}

static int32_t available_pages(const struct scheduler *scheduler)
{
    struct page_counts pages = page_pool_counts(scheduler->pool);
    return pages.free + pages.cached;
}

/* It may have more than it needs, from guesses that were wrong. */
static int32_t missing_pages(const struct sequence *sequence, int32_t drafted)
{
    int32_t needed = howmany(sequence_length(sequence) + drafted, KV_PAGE_TOKENS);
    return MAX(0, needed - (int32_t)sequence->pages.count);
}

static void take_missing_pages(struct scheduler *scheduler, struct sequence *sequence,
                               int32_t drafted)
{
    while (missing_pages(sequence, drafted) > 0) {
        *ARRAY_ADD(&sequence->pages) = page_pool_take(scheduler->pool);
    }
}

/* The last page goes first, so that the cache gives up a prefix from its end. */
static void release_pages(struct scheduler *scheduler, struct sequence *sequence)
{
    while (sequence->pages.count > 0) {
        page_pool_release(scheduler->pool, sequence->pages.items[--sequence->pages.count]);
    }
}

/* Takes an ended sequence as far towards being freed as it can go yet. */
static void retire(struct scheduler *scheduler, struct sequence *sequence)
{
    if (sequence->steps_holding > 0) {
        move(scheduler, sequence, PLACE_LEAVING);
        return;
    }
    if (sequence->place != PLACE_GONE) {
        release_pages(scheduler, sequence);
        move(scheduler, sequence, PLACE_GONE);
    }
    if (sequence->released) {
        sequence_destroy(sequence);
    }
}

void scheduler_release(struct scheduler *scheduler, struct sequence *sequence)
{
    sequence->ended = true;
    sequence->released = true;
    retire(scheduler, sequence);
}

/* Preempts from the newest until every running sequence can have its next page. False when the step
 * in flight must end first, since pages are short and it may free some. */
static bool make_room(struct scheduler *scheduler)
{
    int32_t needed = 0;
    scheduler->rows_needed = 0;
    struct sequence *sequence = NULL;
    DL_FOREACH (scheduler->lists[PLACE_RUNNING], sequence) {
        needed += missing_pages(sequence, 0);
        scheduler->rows_needed += sequence_length(sequence) - sequence->planned;
    }
    while (needed > available_pages(scheduler)) {
        if (scheduler->counts.steps_in_flight > 0) {
            return false;
        }
        assert(scheduler->list_lengths[PLACE_RUNNING] > 1);
        struct sequence *newest = scheduler->lists[PLACE_RUNNING]->prev;
        needed -= missing_pages(newest, 0);
        release_pages(scheduler, newest);
        move(scheduler, newest, PLACE_WAITING);
        scheduler->counts.preemptions++;
    }
    scheduler->spare_pages = available_pages(scheduler) - needed;
    return true;
}

/* Guesses take only the rows and pages that no running sequence needs. */
static int32_t draft(struct scheduler *scheduler, struct sequence *sequence)
{
    const struct scheduler_settings *settings = &scheduler->settings;
    if (settings->max_drafted == 0 || scheduler->rows_needed > settings->cheap_rows ||
        !sequence_decodes(sequence)) {
        return 0;
    }
    int32_t rows = (int32_t)scheduler->rows_needed;
    int32_t most_rows =
        MIN(settings->max_step_tokens, settings->max_running + settings->extra_results);
    int32_t pages = (int32_t)sequence->pages.count + missing_pages(sequence, 0) +
                    MIN(scheduler->spare_pages, howmany(MAX_DRAFTED, KV_PAGE_TOKENS));
    int32_t room = MIN(most_rows - rows, pages * KV_PAGE_TOKENS - sequence_length(sequence));
    return sequence_draft(sequence, (struct draft_terms){MIN(settings->max_drafted, room), rows,
                                                         settings->cheap_rows});
}

/* Where a sequence goes on after its guesses is known only once they are checked, and new ones need
 * the token that is in flight. */
static bool guesses_await_step(struct scheduler *scheduler)
{
    if (scheduler->counts.steps_in_flight == 0 || scheduler->settings.max_drafted == 0) {
        return false;
    }
    struct sequence *sequence = NULL;
    DL_FOREACH (scheduler->lists[PLACE_RUNNING], sequence) {
        if (sequence->drafted > 0 || (sequence->unseen > 0 && draft(scheduler, sequence) > 0)) {
            return true;
        }
    }
    return false;
}

static struct batch *batch_being_planned(struct scheduler *scheduler)
{
    int64_t number = scheduler->counts.steps + scheduler->counts.steps_in_flight;
    return &scheduler->batches[number % STEPS_IN_FLIGHT];
}

static struct step_room room_left(const struct scheduler *scheduler)
{
    const struct scheduler_settings *settings = &scheduler->settings;
    return (struct step_room){
        .tokens = settings->max_step_tokens - scheduler->step.token_count,
        .results = settings->max_running + settings->extra_results - scheduler->result_count,
        .first_result = scheduler->result_count,
    };
}

static bool step_is_full(const struct scheduler *scheduler)
{
    struct step_room room = room_left(scheduler);
    return room.tokens == 0 || room.results == 0;
}

/* Gives a running sequence a span, if it may start and the budget allows. */
static void add_span(struct scheduler *scheduler, struct sequence *sequence, int32_t drafted)
{
    const struct scheduler_settings *settings = &scheduler->settings;
    if (!sequence->started && settings->may_start != NULL &&
        !settings->may_start(settings->context, sequence)) {
        return;
    }
    sequence->started = true;
    if (step_is_full(scheduler)) {
        return;
    }
    scheduler->spare_pages -= missing_pages(sequence, drafted) - missing_pages(sequence, 0);
    take_missing_pages(scheduler, sequence, drafted);
    int32_t index = scheduler->step.span_count++;
    struct span *span = &scheduler->spans[index];
    sequence_plan_span(sequence, room_left(scheduler), drafted, span);
    scheduler->rows_needed += span->drafted;
    scheduler->counts.drafted_tokens += span->drafted;
    scheduler->step.token_count += span->length;
    scheduler->result_count += span_result_count(span);
    scheduler->has_late_rules |= span->rules_are_late;
    batch_being_planned(scheduler)->entries[index] = (struct batch_entry){
        .sequence = sequence,
        .scored = span->scored,
        .result_count = span_result_count(span),
        .has_output = span->output != SPAN_NO_OUTPUT,
    };
}

/* Lists the cached pages that the prompt starts with, without holding them, and returns how many of
 * them nobody holds. */
static int32_t find_cached_pages(const struct scheduler *scheduler, struct sequence *sequence)
{
    int32_t usable = sequence_cacheable_tokens(sequence) / KV_PAGE_TOKENS;
    int32_t idle = 0;
    sequence->prefix = EMPTY_PREFIX;
    for (int32_t index = 0; index < usable; index++) {
        int32_t page = page_pool_find(scheduler->pool, &sequence->prefix,
                                      &sequence->tokens.items[index * KV_PAGE_TOKENS]);
        if (page == NO_PAGE) {
            break;
        }
        *ARRAY_ADD(&sequence->pages) = page;
        idle += !page_pool_is_held(scheduler->pool, page);
    }
    return idle;
}

/* Gives a waiting sequence pages for all its tokens, so that no prefill can be left half done. */
static bool reserve_pages(struct scheduler *scheduler, struct sequence *sequence)
{
    int32_t idle = find_cached_pages(scheduler, sequence);
    bool alone = scheduler->lists[PLACE_RUNNING] == NULL;
    int32_t watermark = alone ? 0 : howmany(scheduler->settings.pages, WATERMARK_DIVISOR);
    if (idle + missing_pages(sequence, 0) + watermark > available_pages(scheduler)) {
        sequence->pages.count = 0;
        return false;
    }
    for (size_t index = 0; index < sequence->pages.count; index++) {
        page_pool_share(scheduler->pool, sequence->pages.items[index]);
    }
    sequence->published_pages = (int32_t)sequence->pages.count;
    sequence->planned = sequence->published_pages * KV_PAGE_TOKENS;
    take_missing_pages(scheduler, sequence, 0);
    return true;
}

static void note_first_admission(struct scheduler *scheduler, struct sequence *sequence)
{
    const struct scheduler_settings *settings = &scheduler->settings;
    sequence->admitted_before = true;
    scheduler->counts.prompt_tokens += sequence->prompt_length;
    scheduler->counts.cache_queried_tokens += settings->prefix_cache ? sequence->prompt_length : 0;
    scheduler->counts.cache_hit_tokens += sequence->planned;
    settings->listener(settings->context,
                       &(struct scheduler_event){.sequence = sequence,
                                                 .state = GENERATION_RUNNING,
                                                 .cached_tokens = sequence->planned});
}

static void admit(struct scheduler *scheduler)
{
    int64_t cached_tokens = 0;
    while (scheduler->lists[PLACE_WAITING] != NULL && cached_tokens < MAX_STEP_CACHED_TOKENS &&
           !step_is_full(scheduler) &&
           scheduler->list_lengths[PLACE_RUNNING] < scheduler->settings.max_running) {
        struct sequence *sequence = scheduler->lists[PLACE_WAITING];
        if (!reserve_pages(scheduler, sequence)) {
            return;
        }
        cached_tokens += sequence->planned;
        move(scheduler, sequence, PLACE_RUNNING);
        if (!sequence->admitted_before) {
            note_first_admission(scheduler, sequence);
        }
        add_span(scheduler, sequence, 0);
    }
}

/* Only whole pages of prompt tokens are cached: a generated token's KV may have other bits than the
 * same token would have in a prompt. */
static void publish_pages(struct scheduler *scheduler, struct sequence *sequence)
{
    int32_t whole = MIN(sequence->planned, sequence->prompt_length) / KV_PAGE_TOKENS;
    while (sequence->published_pages < whole) {
        int32_t index = sequence->published_pages++;
        page_pool_publish(scheduler->pool, sequence->pages.items[index], &sequence->prefix,
                          &sequence->tokens.items[index * KV_PAGE_TOKENS]);
    }
}

/* Steps run in order, so the next one may already read this step's pages and reuse its slots. */
static void commit_step(struct scheduler *scheduler)
{
    struct batch *batch = batch_being_planned(scheduler);
    batch->count = scheduler->step.span_count;
    for (int32_t index = 0; index < batch->count; index++) {
        struct sequence *sequence = batch->entries[index].sequence;
        if (scheduler->settings.prefix_cache) {
            publish_pages(scheduler, sequence);
        }
        if (sequence_length(sequence) == sequence->max_length) {
            move(scheduler, sequence, PLACE_LEAVING);
        }
    }
    scheduler->counts.steps_in_flight++;
}

const struct step *scheduler_plan(struct scheduler *scheduler)
{
    assert(scheduler->counts.steps_in_flight < STEPS_IN_FLIGHT && !scheduler->has_late_rules);
    int64_t preemptions_before = scheduler->counts.preemptions;
    if (!make_room(scheduler) || guesses_await_step(scheduler)) {
        return NULL;
    }
    scheduler->step = (struct step){.spans = scheduler->spans};
    scheduler->result_count = 0;
    struct sequence *sequence = NULL;
    DL_FOREACH (scheduler->lists[PLACE_RUNNING], sequence) {
        add_span(scheduler, sequence, sequence->unseen == 0 ? draft(scheduler, sequence) : 0);
    }
    if (scheduler->counts.preemptions == preemptions_before) {
        admit(scheduler);
    }
    if (scheduler->step.span_count == 0) {
        return NULL;
    }
    commit_step(scheduler);
    return &scheduler->step;
}

static void deliver(struct scheduler *scheduler, struct sequence *sequence,
                    const struct span_result *result)
{
    enum generation_state state = sequence_accept(sequence, result);
    sequence->ended = state != GENERATION_RUNNING;
    scheduler->counts.generated_tokens += !sequence->embed;
    scheduler->settings.listener(
        scheduler->settings.context,
        &(struct scheduler_event){.sequence = sequence, .state = state, .result = result});
}

static void take_results(struct scheduler *scheduler, const struct batch_entry *entry,
                         const struct span_result *results)
{
    struct sequence *sequence = entry->sequence;
    for (int32_t index = 0; index < entry->result_count && !sequence->ended; index++) {
        if (index < entry->scored) {
            scheduler->settings.listener(scheduler->settings.context,
                                         &(struct scheduler_event){.sequence = sequence,
                                                                   .state = GENERATION_RUNNING,
                                                                   .result = &results[index],
                                                                   .is_score = true});
        } else if (entry->has_output && sequence->unseen > 0) {
            scheduler->counts.accepted_tokens += index > entry->scored;
            deliver(scheduler, sequence, &results[index]);
        }
    }
}

void scheduler_complete(struct scheduler *scheduler, const struct span_result *results)
{
    assert(scheduler->counts.steps_in_flight > 0);
    const struct batch *batch = &scheduler->batches[scheduler->counts.steps % STEPS_IN_FLIGHT];
    scheduler->counts.steps++;
    scheduler->counts.steps_in_flight--;
    for (int32_t index = 0; index < batch->count; index++) {
        const struct batch_entry *entry = &batch->entries[index];
        entry->sequence->steps_holding--;
        take_results(scheduler, entry, results);
        results += entry->result_count;
        if (entry->sequence->ended) {
            retire(scheduler, entry->sequence);
        }
    }
}

const struct step *scheduler_amend(struct scheduler *scheduler)
{
    if (!scheduler->has_late_rules) {
        return NULL;
    }
    assert(scheduler->counts.steps_in_flight == 1);
    scheduler->has_late_rules = false;
    const struct batch *batch = &scheduler->batches[scheduler->counts.steps % STEPS_IN_FLIGHT];
    for (int32_t index = 0; index < batch->count; index++) {
        struct sequence *sequence = batch->entries[index].sequence;
        if (scheduler->spans[index].rules_are_late && !sequence->ended) {
            token_rules_attach(sequence->rules, &scheduler->spans[index]);
        }
    }
    return &scheduler->step;
}

struct scheduler_counts scheduler_counts(const struct scheduler *scheduler)
{
    struct scheduler_counts counts = scheduler->counts;
    counts.waiting = scheduler->list_lengths[PLACE_WAITING];
    counts.running = scheduler->list_lengths[PLACE_RUNNING];
    counts.leaving = scheduler->list_lengths[PLACE_LEAVING];
    counts.pages = page_pool_counts(scheduler->pool);
    return counts;
}
