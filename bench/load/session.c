#include "bench/load/session.h"

#include "bench/load/meter.h"
#include "lib/base/clock.h"
#include "lib/measure/outages.h"

#include <math.h>
#include <utlist.h>

/* Of the requests that are cancelled, the share that goes before the first token. */
#define EARLY_CANCEL_SHARE 0.25
/* Streams that one wedge stops do not all stop at the same instant. */
#define SAME_STOP_NS NS_PER_S
/* Rate limits are mostly counted by the minute. A longer wait means a spent quota. */
#define MAX_WAIT_NS (120 * NS_PER_S)
/* While a target is down requests fail at once, and a closed loop would spin. This also bounds the
 * error of the outage's measured length. */
#define OUTAGE_PAUSE_NS (100 * NS_PER_MS)
/* A closed loop's pause takes at most this share of a request's time, which bounds what it can
 * cost in throughput at half of that. */
#define MAX_PAUSE_SHARE 0.05
#define MIN_PAUSE_NS (100 * NS_PER_US) /* a timer is no more exact */
/* Its multiples fill the range from 0 to 1 more evenly than random numbers do. */
#define GOLDEN_FRACTION 0.6180339887498949

enum {
    NEVER = -1,
    USUAL_ANSWER_TOKENS = 64,
    /* With the lone request before the run that makes three, which is no longer chance. */
    MAX_HANGS_WITHOUT_SUCCESS = 2,
};

struct session {
    struct session_host *host;
    struct schedule_entry entry;
    struct prepared prepared;
    int32_t turns_sent;
    struct random random;
    struct event *timer; /* ends a think or a wait, or cancels a request before its first token */

    /* The request in flight. */
    struct call *call; /* NULL while thinking */
    int64_t start_ns;
    int64_t ready_ns;
    int64_t cancel_after_events; /* or NEVER */
    bool dropped;
    bool pausing; /* it is over, and keeps its stream until the timer */
    struct meter meter;

    struct session *prev;
    struct session *next;
};

static const struct load *load_of(const struct session *session)
{
    return session->host->shared->load;
}

static const struct target *target_of(const struct session *session)
{
    return &load_of(session)->targets[session->prepared.target];
}

static void set_timer(struct session *session, int64_t delay_ns)
{
    struct timeval delay = clock_timeval(delay_ns);
    evtimer_add(session->timer, &delay);
}

static void drop(struct session *session, bool as_hang)
{
    if (session->dropped) {
        return;
    }
    session->dropped = true;
    if (as_hang) {
        call_abandon(session->call);
    } else {
        call_drop(session->call, DROP_WITH_CLOSE);
    }
}

static void end_session(struct session *session)
{
    struct session_host *host = session->host;
    DL_DELETE(host->sessions, session);
    event_free(session->timer);
    prepared_free(&session->prepared);
    meter_free(&session->meter);
    free(session);
    host->on_session_end(host->context);
}

static bool others_advanced(const struct session *session, int64_t end_ns)
{
    int64_t since_ns = call_silent_since_ns(session->call);
    int64_t margin_ns = MIN((end_ns - since_ns) / 2, SAME_STOP_NS);
    return run_state_totals(session->host->shared).progress_ns > since_ns + margin_ns;
}

static int64_t since(int64_t origin_ns, int64_t time_ns)
{
    return time_ns < 0 ? time_ns : MAX(time_ns - origin_ns, 0);
}

/* Gives it the run's times and names. */
static void place_record(const struct session *session, struct request_record *record)
{
    const struct run_state *shared = session->host->shared;
    int64_t origin_ns = shared->origin_ns;
    record->start_ns = since(origin_ns, record->start_ns);
    record->sent_ns = since(origin_ns, record->sent_ns);
    record->first_token_ns = since(origin_ns, record->first_token_ns);
    record->last_token_ns = since(origin_ns, record->last_token_ns);
    record->longest_gap_end_ns = since(origin_ns, record->longest_gap_end_ns);
    record->end_ns = since(origin_ns, record->end_ns);
    const struct target_names *names = &shared->names[session->prepared.target];
    int32_t model = session->prepared.turn.model;
    record->model = (int16_t)(model != TARGET_MODEL ? model : names->model);
    record->url = names->url;
}

static void record_measured(struct session *session, struct request_record record)
{
    const struct call_status *status = call_status(session->call);
    struct session_host *host = session->host;
    struct bench_run *run = &host->measurements.run;
    if (status->outcome == OUTCOME_HANG && others_advanced(session, record.end_ns)) {
        record.flags |= REQUEST_OTHERS_ADVANCED;
    }
    record.flags |= status->client_fault ? REQUEST_CLIENT_FAULT : 0;
    place_record(session, &record);
    *LARGE_ADD(&run->records) = record;
    /* The time that a new connection takes is the server's and the network's, not ours. */
    bool ours_until_sent = status->reused_connection && status->sent_ns > 0;
    histogram_add(&run->send_lag,
                  (ours_until_sent ? status->sent_ns : status->started_ns) - session->ready_ns);
    if (status->outcome == OUTCOME_OK) {
        meter_add_gaps(&session->meter, &run->itl);
        for (int by = 0; by < GROUPING_COUNT; by++) {
            if (host->shared->has_several[by]) {
                meter_add_gaps(&session->meter,
                               bench_run_itl_by(run, by, request_group(&record, by)));
            }
        }
    } else if (outcome_is_failure(status->outcome)) {
        bench_run_add_failure(run, status->outcome, status->cause,
                              load_target_label(load_of(session), session->prepared.target));
    }
}

void measurements_free(struct measurements *measurements)
{
    free(measurements->warmup_cause);
    encoded_request_free(&measurements->sample.request);
}

static void keep_sample(const struct session *session, struct measurements *measurements)
{
    const struct call_status *status = call_status(session->call);
    const struct turn *turn = &session->prepared.turn;
    if (measurements->sample.outcome == OUTCOME_OK && !status->client_fault &&
        profile_may_explain(status->outcome, status->http_status)) {
        encoded_request_copy(&measurements->sample.request, &turn->request);
        measurements->sample.outcome = status->outcome;
        measurements->sample_target = session->prepared.target;
    }
}

/* Returns whether it failed as in an outage. */
static bool record_request(struct session *session)
{
    const struct call_status *status = call_status(session->call);
    struct session_host *host = session->host;
    struct measurements *measurements = &host->measurements;
    struct request_record record =
        meter_record(&session->meter, session->call, &session->prepared.turn,
                     load_of(session)->tokenizer, session->start_ns);
    int64_t origin_ns = host->shared->origin_ns;
    bool failed = outcome_is_failure(status->outcome);
    pthread_mutex_lock(&host->run_lock);
    if (status->outcome == OUTCOME_OK) {
        if (host->counters->served++ == 0) {
            host->counters->first_end_ns = record.end_ns;
        }
        if (origin_ns != SCHEDULE_NOT_YET) {
            meter_add_arrivals(&session->meter, record.output_tokens, origin_ns,
                               &measurements->run.arrivals);
        }
    } else if (status->outcome == OUTCOME_HANG || status->outcome == OUTCOME_CONNECTION_ERROR) {
        host->counters->hung += status->outcome == OUTCOME_HANG;
        host->counters->trouble_target = session->prepared.target;
        host->counters->trouble_ns = record.end_ns;
    } else if (status->outcome == OUTCOME_HTTP_ERROR) {
        host->counters->refused++;
    }
    /* What a wedge caught in the warm-up is its proof, so that is measured after all. */
    enum halt halt = host->shared->halt;
    if (session->entry.measured || (failed && (halt == HALT_WEDGED || halt == HALT_ALL_HANG) &&
                                    record.start_ns >= origin_ns)) {
        record_measured(session, record);
        keep_sample(session, measurements);
    } else if (failed && measurements->warmup_failures++ == 0) {
        const char *url = load_target_label(load_of(session), session->prepared.target);
        measurements->warmup_cause =
            text_format("%s%s%s", url != NULL ? url : "", url != NULL ? ": " : "", status->cause);
    }
    pthread_mutex_unlock(&host->run_lock);
    return request_shows_outage(&record);
}

/* Such a target looks alive, and would cost a deadline for every wave of requests. */
static bool every_request_hangs(const struct session *session)
{
    const struct run_state *shared = session->host->shared;
    if (shared->load->suspect != target_of(session) ||
        call_status(session->call)->outcome != OUTCOME_HANG || session->meter.events == 0) {
        return false;
    }
    struct run_totals totals = run_state_totals(shared);
    return totals.served == 0 && totals.hung >= MAX_HANGS_WITHOUT_SUCCESS;
}

/* A closed loop would else resend at once, without bound. An open loop's times are fixed. */
static int64_t told_to_wait_ns(const struct session *session)
{
    const struct call_status *status = call_status(session->call);
    bool waits = status->outcome == OUTCOME_REJECTED && !load_is_open(load_of(session));
    return waits ? status->retry_after_ns : 0;
}

/* An answer ends with a step of the server. A closed loop that sent at once would always meet the
 * same moment of the next step, so that every ttft of a run is either lucky or unlucky. A pause of
 * up to one gap between tokens spreads requests over the step. They still join the same one. */
static int64_t pause_ns(const struct session *session)
{
    const struct load *load = load_of(session);
    const struct meter *meter = &session->meter;
    if (load_is_open(load) || load->concurrency == 1 || meter->events < 2) {
        return 0;
    }
    double gap_ns = (double)(meter->last_ns - meter->first_ns) / (double)(meter->events - 1);
    double most_ns = fmin(gap_ns, MAX_PAUSE_SHARE * (double)(meter->last_ns - session->start_ns));
    double phase = fmod((double)(session->entry.item + session->entry.turns) * GOLDEN_FRACTION, 1);
    return most_ns < MIN_PAUSE_NS ? 0 : (int64_t)(phase * most_ns);
}

static int64_t outage_pause_ns(const struct session *session)
{
    const struct load *load = load_of(session);
    bool sends_next = !load_is_open(load) || session->entry.turns > 0;
    return load->ride_through_ns > 0 && sends_next ? OUTAGE_PAUSE_NS : 0;
}

static void seed_session(struct session *session)
{
    session->turns_sent = 0;
    session->random =
        random_stream(random_hash(load_of(session)->seed, (uint64_t)session->entry.item), "cancel");
}

/* Makes the next request, which after a wait may be that of another conversation: the session then
 * keeps its stream, so that no other starts in its place. */
static bool prepare_next(struct session *session, bool failed, bool waits)
{
    struct run_state *shared = session->host->shared;
    if (session->entry.turns > 0) {
        bool answered = !failed && session->meter.answer.length > 0;
        if (!failed && conversation_awaits_call(session->prepared.conversation)) {
            meter_pass_calls(&session->meter, session->prepared.conversation);
        }
        /* After a failure filler stands in for the answer, so that failing does not lighten the
         * load. */
        conversation_next(session->prepared.conversation, target_of(session),
                          answered ? session->meter.answer.data : NULL, &session->prepared.turn);
        session->entry.at_ns = session->ready_ns;
        return true;
    }
    struct prepared prepared;
    if (!waits || !run_state_take(shared, &session->entry, &prepared)) {
        return false;
    }
    prepared_free(&session->prepared);
    session->prepared = prepared;
    seed_session(session);
    return true;
}

static void on_end(void *context)
{
    struct session *session = context;
    const struct call_status *status = call_status(session->call);
    if (status->client_fault) {
        run_state_halt(session->host->shared, HALT_CLIENT_FAULT, status->cause);
    }
    if (every_request_hangs(session)) {
        run_state_halt(session->host->shared, HALT_ALL_HANG, status->cause);
    }
    bool shows_outage = record_request(session);
    bool failed = outcome_is_failure(status->outcome);
    int64_t wait_ns = told_to_wait_ns(session);
    int64_t think_ns =
        session->entry.turns > 0
            ? load_think_ns(load_of(session), session->entry.item, session->turns_sent)
            : 0;
    int64_t rest_ns =
        MAX(MAX(wait_ns, think_ns), shows_outage ? outage_pause_ns(session) : pause_ns(session));
    session->ready_ns = status->ended_ns + rest_ns;
    call_destroy(session->call);
    session->call = NULL;
    session->host->counters->open--;
    struct run_state *shared = session->host->shared;
    bool is_late = session->ready_ns >= shared->deadline_ns;
    bool stops = shared->halt != HALT_NONE || (is_late && wait_ns == 0);
    session->pausing = stops || !prepare_next(session, failed, wait_ns > 0);
    if (stops || (session->pausing && (rest_ns == 0 || wait_ns > 0))) {
        end_session(session);
        return;
    }
    session->host->measurements.waits += wait_ns > 0;
    int64_t delay_ns = MIN(session->ready_ns, shared->deadline_ns) - clock_now_ns();
    if (wait_ns > 0 &&
        MIN(wait_ns, delay_ns) > MAX(shared->load->silence_timeout_ns, MAX_WAIT_NS)) {
        run_state_halt(shared, HALT_TOLD_TO_WAIT, units_duration(wait_ns).text);
    }
    set_timer(session, delay_ns);
}

static void on_sent(void *context)
{
    struct session *session = context;
    if (session->cancel_after_events == 0) {
        double wait_ns = random_unit(&session->random) * (double)session->host->last_ttft_ns;
        set_timer(session, (int64_t)wait_ns);
    }
}

static void on_event(void *context, const struct reply_event *event)
{
    struct session *session = context;
    if (!meter_observe(&session->meter, event)) {
        return;
    }
    struct session_host *host = session->host;
    if (event->kind != EVENT_REASONING || !reply_facts(call_reply(session->call))->overran) {
        atomic_store_explicit(&host->counters->progress_ns, event->time_ns, memory_order_relaxed);
    }
    if (session->meter.events == 1) {
        host->last_ttft_ns = event->time_ns - call_status(session->call)->started_ns;
    }
    if (session->cancel_after_events != NEVER &&
        session->meter.events >= session->cancel_after_events) {
        drop(session, false);
    }
}

static int64_t draw_cancel(struct session *session)
{
    const struct turn *turn = &session->prepared.turn;
    if (random_unit(&session->random) >= load_of(session)->cancel_share) {
        return NEVER;
    }
    int64_t tokens =
        turn->request.expect.max_tokens > 0 ? turn->request.expect.max_tokens : USUAL_ANSWER_TOKENS;
    if (!turn->request.expect.stream || tokens == 1 ||
        random_unit(&session->random) < EARLY_CANCEL_SHARE) {
        return 0;
    }
    /* Some tokens have no event of their own, so a later moment might never come. */
    return random_between(&session->random, 1, tokens * 3 / 4);
}

static void send_turn(struct session *session)
{
    const struct load *load = load_of(session);
    const struct target *target = target_of(session);
    const struct turn *turn = &session->prepared.turn;
    session->entry.turns--;
    session->turns_sent++;
    session->dropped = false;
    session->cancel_after_events = draw_cancel(session);
    meter_reset(&session->meter, turn, session->entry.turns > 0 || load->tokenizer != NULL);
    struct call_request request = call_request_for(&turn->request, target);
    request.url = turn->url;
    request.header = turn->header;
    request.on_sent = on_sent;
    request.on_event = on_event;
    request.on_end = on_end;
    request.context = session;
    session->host->counters->open++;
    session->call = call_start(session->host->clients[session->prepared.target], &request);
    session->start_ns =
        load_is_open(load) ? session->entry.at_ns : call_status(session->call)->started_ns;
}

static void on_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct session *session = context;
    if (session->call != NULL) {
        drop(session, false);
    } else if (session->pausing || session->ready_ns >= session->host->shared->deadline_ns) {
        end_session(session);
    } else {
        send_turn(session);
    }
}

void session_start(struct session_host *host, const struct schedule_entry *entry,
                   struct prepared prepared, int64_t ready_ns)
{
    struct session *session = MEMORY_NEW(struct session, 1);
    session->host = host;
    session->entry = *entry;
    session->prepared = prepared;
    seed_session(session);
    session->timer = evtimer_new(host->loop, on_timer, session);
    session->ready_ns = ready_ns;
    DL_APPEND(host->sessions, session);
    send_turn(session);
}

void sessions_wind_down(struct session_host *host)
{
    enum halt halt = host->shared->halt;
    struct session *session = NULL;
    struct session *following = NULL;
    DL_FOREACH_SAFE (host->sessions, session, following) {
        if (session->call == NULL) {
            end_session(session);
        } else if (halt != HALT_DEAD) { /* a dead server's streams end by themselves */
            drop(session, halt == HALT_WEDGED);
        }
    }
}

void sessions_check_silence(struct session_host *host, int64_t now_ns)
{
    int64_t too_early_ns = now_ns - host->shared->load->silence_timeout_ns;
    if (MAX(run_state_totals(host->shared).progress_ns, host->shared->began_ns) > too_early_ns) {
        return;
    }
    struct session *session = NULL;
    DL_FOREACH (host->sessions, session) {
        const struct target *target = target_of(session);
        int64_t own_timeout_ns =
            session->meter.events > 0 ? target->stall_timeout_ns : target->first_token_timeout_ns;
        if (session->call != NULL && own_timeout_ns == 0 &&
            call_silent_since_ns(session->call) <= too_early_ns) {
            drop(session, true);
        }
    }
}
