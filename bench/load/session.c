#include "bench/load/session.h"

#include "bench/load/meter.h"
#include "lib/base/clock.h"

#include <utlist.h>

/* Of the requests that are cancelled, the share that goes before the first token. */
#define EARLY_CANCEL_SHARE 0.25
/* Streams that one wedge stops do not all stop at the same instant. */
#define SAME_STOP_NS NS_PER_S
/* Rate limits are mostly counted by the minute. A longer wait means a spent quota. */
#define LONGEST_WAIT_NS (120 * NS_PER_S)

enum {
    NEVER = -1,
    USUAL_ANSWER_TOKENS = 64,
    MOST_FRUITLESS_HANGS = 2,
};

struct session {
    struct session_host *host;
    struct slot slot;
    struct script script;
    struct random random;
    struct event *timer; /* ends a think or a wait, or cancels a request before its first token */

    /* The request in flight. */
    struct call *call; /* NULL while thinking */
    int64_t start_ns;
    int64_t ready_ns;
    int64_t cancel_after_events; /* or NEVER */
    bool dropped;
    struct meter meter;

    struct session *prev;
    struct session *next;
};

static const struct load *load_of(const struct session *session)
{
    return session->host->stage->load;
}

static const struct target *target_of(const struct session *session)
{
    return &load_of(session)->targets[session->script.target];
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
    script_free(&session->script);
    meter_free(&session->meter);
    free(session);
    host->on_session_end(host->context);
}

static bool others_advanced(const struct session *session, int64_t end_ns)
{
    int64_t since_ns = call_silent_since_ns(session->call);
    int64_t margin_ns = MIN((end_ns - since_ns) / 2, SAME_STOP_NS);
    return stage_vitals(session->host->stage).progress_ns > since_ns + margin_ns;
}

static void book_measured(struct session *session, struct request_record record)
{
    const struct call_status *status = call_status(session->call);
    struct session_host *host = session->host;
    struct bench_run *run = &host->tally.run;
    if (status->outcome == OUTCOME_HANG && others_advanced(session, record.end_ns)) {
        record.flags |= REQUEST_OTHERS_ADVANCED;
    }
    record.flags |= status->client_fault ? REQUEST_CLIENT_FAULT : 0;
    *ARRAY_ADD(&run->records) = record;
    /* The time that a new connection takes is the server's and the network's, not ours. */
    bool ours_until_sent = status->reused_connection && status->sent_ns > 0;
    histogram_add(&run->send_lag,
                  (ours_until_sent ? status->sent_ns : status->started_ns) - session->ready_ns);
    host->pulse->ended++;
    if (status->outcome == OUTCOME_OK) {
        meter_add_gaps(&session->meter, &run->itl);
    } else if (outcome_is_failure(status->outcome)) {
        bench_run_add_failure(run, status->outcome, status->cause,
                              load_target_label(load_of(session), session->script.target));
        host->pulse->failed++;
    }
}

void tally_free(struct tally *tally)
{
    free(tally->warmup_cause);
    encoded_request_free(&tally->sample.request);
}

static void keep_sample(const struct session *session, struct tally *tally)
{
    const struct call_status *status = call_status(session->call);
    const struct turn *turn = &session->script.turn;
    if (tally->sample.outcome == OUTCOME_OK && !status->client_fault &&
        profile_may_explain(status->outcome, status->http_status)) {
        encoded_request_copy(&tally->sample.request, &turn->request);
        tally->sample.outcome = status->outcome;
        tally->sample_target = session->script.target;
    }
}

static void book(struct session *session)
{
    const struct call_status *status = call_status(session->call);
    struct session_host *host = session->host;
    struct tally *tally = &host->tally;
    struct request_record record =
        meter_record(&session->meter, session->call, &session->script.turn,
                     load_of(session)->tokenizer, session->start_ns);
    int64_t origin_ns = host->stage->origin_ns;
    bool failed = outcome_is_failure(status->outcome);
    if (status->outcome == OUTCOME_OK) {
        host->pulse->served++;
        tally->first_end_ns = tally->first_end_ns > 0 ? tally->first_end_ns : record.end_ns;
        if (origin_ns != SCHEDULE_NOT_YET) {
            meter_add_arrivals(&session->meter, record.output_tokens, origin_ns,
                               &tally->run.arrivals);
        }
    } else if (status->outcome == OUTCOME_HANG || status->outcome == OUTCOME_CONNECTION_ERROR) {
        host->pulse->hung += status->outcome == OUTCOME_HANG;
        host->pulse->trouble_target = session->script.target;
        host->pulse->trouble_ns = record.end_ns;
    } else if (status->outcome == OUTCOME_HTTP_ERROR) {
        host->pulse->refused++;
    }
    /* What a wedge caught in the warm-up is its proof, so that is measured after all. */
    enum halt halt = host->stage->halt;
    if (session->slot.measured || (failed && (halt == HALT_WEDGED || halt == HALT_ALL_HANG) &&
                                   record.start_ns >= origin_ns)) {
        book_measured(session, record);
        keep_sample(session, tally);
    } else if (failed && tally->warmup_failures++ == 0) {
        const char *url = load_target_label(load_of(session), session->script.target);
        tally->warmup_cause =
            text_format("%s%s%s", url != NULL ? url : "", url != NULL ? ": " : "", status->cause);
    }
}

/* Such a target looks alive, and would cost a deadline for every wave of requests. */
static bool every_request_hangs(const struct session *session)
{
    const struct stage *stage = session->host->stage;
    if (stage->load->suspect != target_of(session) ||
        call_status(session->call)->outcome != OUTCOME_HANG || session->meter.events == 0) {
        return false;
    }
    struct vitals vitals = stage_vitals(stage);
    return vitals.served == 0 && vitals.hung >= MOST_FRUITLESS_HANGS;
}

/* A closed loop would else resend at once, without bound. An open loop's times are fixed. */
static int64_t told_to_wait_ns(const struct session *session)
{
    const struct call_status *status = call_status(session->call);
    bool waits = status->outcome == OUTCOME_REJECTED && !load_is_open(load_of(session));
    return waits ? status->retry_after_ns : 0;
}

static void seed_session(struct session *session)
{
    session->random =
        random_stream(random_hash(load_of(session)->seed, (uint64_t)session->slot.item), "cancel");
}

/* Makes the next request, which after a wait may be that of another conversation: the session then
 * keeps its stream, so that no other starts in its place. */
static bool prepare_next(struct session *session, bool answered, bool waits)
{
    struct stage *stage = session->host->stage;
    if (session->slot.turns > 0) {
        /* After a failure filler stands in for the answer, so that failing does not lighten the
         * load. */
        conversation_next(session->script.conversation, target_of(session),
                          answered ? session->meter.answer.data : NULL, &session->script.turn);
        session->slot.at_ns = session->ready_ns;
        return true;
    }
    struct script script;
    if (!waits || !stage_take(stage, &session->slot, &script)) {
        return false;
    }
    script_free(&session->script);
    session->script = script;
    seed_session(session);
    return true;
}

static void on_end(void *context)
{
    struct session *session = context;
    const struct call_status *status = call_status(session->call);
    if (status->client_fault) {
        stage_halt(session->host->stage, HALT_CLIENT_FAULT, status->cause);
    }
    if (every_request_hangs(session)) {
        stage_halt(session->host->stage, HALT_ALL_HANG, status->cause);
    }
    book(session);
    bool answered = !outcome_is_failure(status->outcome) && session->meter.answer.length > 0;
    int64_t wait_ns = told_to_wait_ns(session);
    int64_t think_ns = session->slot.turns > 0 ? load_of(session)->think_ns : 0;
    session->ready_ns = status->ended_ns + MAX(wait_ns, think_ns);
    call_destroy(session->call);
    session->call = NULL;
    session->host->pulse->open--;
    struct stage *stage = session->host->stage;
    bool is_late = session->ready_ns >= stage->deadline_ns;
    if (stage->halt != HALT_NONE || (is_late && wait_ns == 0) ||
        !prepare_next(session, answered, wait_ns > 0)) {
        end_session(session);
        return;
    }
    session->host->tally.waits += wait_ns > 0;
    int64_t delay_ns = MIN(session->ready_ns, stage->deadline_ns) - clock_now_ns();
    if (wait_ns > 0 &&
        MIN(wait_ns, delay_ns) > MAX(stage->load->silence_timeout_ns, LONGEST_WAIT_NS)) {
        stage_halt(stage, HALT_TOLD_TO_WAIT, units_duration(wait_ns).text);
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
        atomic_store_explicit(&host->pulse->progress_ns, event->time_ns, memory_order_relaxed);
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
    const struct turn *turn = &session->script.turn;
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
    const struct turn *turn = &session->script.turn;
    session->slot.turns--;
    session->dropped = false;
    session->cancel_after_events = draw_cancel(session);
    meter_reset(&session->meter, turn, session->slot.turns > 0 || load->tokenizer != NULL);
    struct call_request request = call_request_for(&turn->request, target);
    request.on_sent = on_sent;
    request.on_event = on_event;
    request.on_end = on_end;
    request.context = session;
    session->host->pulse->open++;
    session->call = call_start(session->host->clients[session->script.target], &request);
    session->start_ns =
        load_is_open(load) ? session->slot.at_ns : call_status(session->call)->started_ns;
}

static void on_timer(evutil_socket_t socket UNUSED, short what UNUSED, void *context)
{
    struct session *session = context;
    if (session->call != NULL) {
        drop(session, false);
    } else if (session->ready_ns >= session->host->stage->deadline_ns) {
        end_session(session);
    } else {
        send_turn(session);
    }
}

void session_start(struct session_host *host, const struct slot *slot, struct script script,
                   int64_t ready_ns)
{
    struct session *session = MEMORY_NEW(struct session, 1);
    session->host = host;
    session->slot = *slot;
    session->script = script;
    seed_session(session);
    session->timer = evtimer_new(host->loop, on_timer, session);
    session->ready_ns = ready_ns;
    DL_APPEND(host->sessions, session);
    send_turn(session);
}

void sessions_wind_down(struct session_host *host)
{
    enum halt halt = host->stage->halt;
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
    int64_t too_early_ns = now_ns - host->stage->load->silence_timeout_ns;
    if (MAX(stage_vitals(host->stage).progress_ns, host->stage->began_ns) > too_early_ns) {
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
