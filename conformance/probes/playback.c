#include "conformance/probes/playback.h"

#include "conformance/probes/concurrency.h"
#include "conformance/probes/context.h"
#include "conformance/probes/waiting.h"

#include <inttypes.h>
#include <string.h>

#define DYING_NS (150 * NS_PER_MS)
#define RELAYED_GAP_NS NS_PER_MS

enum {
    RELAYED_TOKENS = 8,
    /* An answer with no cap, or one that no model reaches, is given the time for this many. */
    UNBOUNDED_TOKENS = 1024,
    LONGEST_MEANT_CAP = 16384,
    FRESH_WORDS = 100000000,
};

struct progress {
    bool began;
    int64_t start_ns; /* when it is due; 0 until that is known */
    int64_t leave_ns;
    int64_t resume_ns;
};

struct player {
    struct check_context *check;
    struct playback *playback;
    struct progress *steps;
    char *fresh;
    int64_t wake_ns; /* the next time that something is due */
};

static bool has_ended(const struct player *player, size_t index)
{
    bool ended = player->steps[index].began;
    FOR_EACH_IN_BATCH (record, player->playback->records[index]) {
        ended &= record->ended;
    }
    return ended;
}

static bool have_ended(const struct player *player, size_t count)
{
    while (count > 0 && has_ended(player, count - 1)) {
        count--;
    }
    return count == 0;
}

static bool has_come(const struct player *player, const struct moment *moment, size_t own)
{
    if (moment->at == AT_NONE || moment->at == AT_ALL_ENDED) {
        return moment->at == AT_NONE || have_ended(player, own);
    }
    size_t index = (size_t)moment->step - 1;
    const struct record *record = player->playback->records[index];
    if (record == NULL || has_ended(player, index)) {
        return player->steps[index].began;
    }
    int64_t tokens = record->facts->content_chunks;
    return (moment->at == AT_SENT && record->status->sent_ns != 0) ||
           (moment->at == AT_TOKEN && tokens >= moment->tokens) ||
           (moment->at == AT_LAST_TOKEN &&
            (record->facts->finished || (record->cap > 0 && tokens >= record->cap)));
}

/* Fixes `*due_ns` once the moment's milestone is reached. */
static bool is_due(struct player *player, const struct moment *moment, size_t own, int64_t *due_ns)
{
    if (*due_ns == 0 && has_come(player, moment, own)) {
        *due_ns = clock_now_ns() + moment->delay_ns;
    }
    bool is_ahead = *due_ns > clock_now_ns();
    player->wake_ns = is_ahead ? MIN(player->wake_ns, *due_ns) : player->wake_ns;
    return *due_ns != 0 && !is_ahead;
}

/* A probe leaves at its own milestones itself, in the very callback that brings them. */
static struct drop_plan plan_drop(const struct step *step, size_t index)
{
    const struct moment *leave = &step->leave;
    struct drop_plan drop = {DROP_NEVER, step->resets ? DROP_WITH_RESET : DROP_WITH_CLOSE,
                             leave->delay_ns, leave->tokens};
    if ((size_t)leave->step != index + 1) {
        return drop;
    }
    if (leave->at == AT_SENT) {
        drop.moment = DROP_AFTER_SENDING;
    } else if (leave->delay_ns == 0 && (leave->at == AT_TOKEN || leave->at == AT_LAST_TOKEN)) {
        drop.moment = leave->at == AT_TOKEN ? DROP_AFTER_TOKENS : DROP_AT_THE_END;
    }
    return drop;
}

static int32_t write_body(const struct player *player, size_t index, struct buffer *body)
{
    const char **texts = MEMORY_NEW(const char *, index + 1);
    for (size_t earlier = 0; earlier < index; earlier++) {
        const struct record *record = player->playback->records[earlier];
        texts[earlier] = record != NULL ? record_text(record) : NULL;
    }
    struct scenario_values values = {player->check->target->model, player->fresh, texts, index};
    int32_t words =
        scenario_expand(body, player->playback->scenario->steps.items[index].body, &values);
    free(texts);
    return words;
}

static void send_step(struct player *player, size_t index)
{
    struct check_context *check = player->check;
    const struct step *step = &player->playback->scenario->steps.items[index];
    struct buffer body = {0};
    struct encoded_request encoded = {0};
    int32_t words = write_body(player, index, &body);
    request_encode_body(step->dialect, step->stream, &body, check->target, &encoded);
    int32_t cap = encoded.expect.max_tokens;
    struct ask ask = {
        .purpose = PURPOSE_STEP,
        .dialect = step->dialect != check->target->dialect ? step->dialect : NULL,
        .stream = encoded.expect.stream,
        .tokens = !step->dialect->generates             ? 1
                  : cap > 0 && cap <= LONGEST_MEANT_CAP ? cap
                                                        : UNBOUNDED_TOKENS,
        .ignore_eos = strstr(step->body, "\"ignore_eos\":true") != NULL,
        .filler_words = MAX(words, (int32_t)(body.length / sizeof "word, ")),
        .prompt = "",
        .header = step->header,
        .is_timed = (int32_t)index + 1 == player->playback->timed_step,
        .shares_connection = step->shares_connection,
        .small_window = step->pause_ns > 0,
        .drop = plan_drop(step, index),
    };
    struct batch batch = {check};
    while (batch.count < concurrency_allowed(check, step->copies)) {
        batch_add_encoded(&batch, ask, &encoded);
    }
    player->playback->records[index] = batch.first;
    encoded_request_free(&encoded);
    buffer_free(&body);
}

static void act_as_client(struct player *player, size_t index)
{
    const struct step *step = &player->playback->scenario->steps.items[index];
    struct progress *progress = &player->steps[index];
    struct moment resume = {AT_TOKEN, (int32_t)index + 1, 1, step->pause_ns};
    bool resumes = step->pause_ns > 0 && is_due(player, &resume, index, &progress->resume_ns);
    bool pauses = progress->resume_ns != 0 && !resumes;
    struct drop_plan drop = plan_drop(step, index);
    bool leaves = step->leave.at != AT_NONE && drop.moment == DROP_NEVER &&
                  is_due(player, &step->leave, index, &progress->leave_ns);
    FOR_EACH_IN_BATCH (record, player->playback->records[index]) {
        if (leaves) {
            probe_drop(record, drop.style);
        } else if (record->probe->paused != pauses) {
            probe_pause(record, pauses);
        }
    }
}

static void on_wake(evutil_socket_t socket UNUSED, short what UNUSED, void *context UNUSED)
{
}

/* Once something has hung, what has not begun would only hang as well. */
static void advance(struct player *player)
{
    const struct scenario *scenario = player->playback->scenario;
    const struct check_context *check = player->check;
    player->wake_ns = INT64_MAX;
    for (size_t index = 0; index < scenario->steps.count; index++) {
        struct progress *progress = &player->steps[index];
        progress->began |= check->stopped != NULL || check->attempt.saw_hang;
        if (!progress->began &&
            is_due(player, &scenario->steps.items[index].start, index, &progress->start_ns)) {
            send_step(player, index);
            progress->began = true;
        }
        if (progress->began && !has_ended(player, index)) {
            act_as_client(player, index);
        }
    }
}

void playback_run(struct check_context *check, struct playback *playback)
{
    size_t count = playback->scenario->steps.count;
    struct player player = {check, playback, MEMORY_NEW(struct progress, count),
                            text_format("%" PRId64, check_random(check, 0, FRESH_WORDS))};
    for (size_t index = 0; index < count; index++) {
        player.steps[index].began = playback->records[index] != NULL;
    }
    playback->history = check_history(check);
    struct event *timer = evtimer_new(check->loop, on_wake, NULL);
    for (advance(&player); !have_ended(&player, count); advance(&player)) {
        if (player.wake_ns != INT64_MAX) {
            struct timeval delay = clock_timeval(player.wake_ns - clock_now_ns());
            evtimer_add(timer, &delay);
        }
        context_turn(check);
    }
    event_free(timer);
    free(player.steps);
    free(player.fresh);
}

struct playback playback_of(struct check_context *check, const struct scenario *scenario)
{
    if (check->upstream != NULL) {
        upstream_set_default(check->upstream,
                             &(struct upstream_plan){RELAYED_TOKENS, RELAYED_GAP_NS});
    }
    return (struct playback){scenario,
                             .records = MEMORY_NEW(const struct record *, scenario->steps.count),
                             .is_relayed = check->upstream != NULL};
}

void playback_ask_for_life(struct check_context *check)
{
    wait_for_time(check, DYING_NS);
    check_liveness(check);
}
