/* hang/: every request comes to an end. */
#include "conformance/baseline.h"
#include "conformance/expect.h"
#include "conformance/load.h"
#include "conformance/slow_reader.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#define CONCURRENT_NS (6 * NS_PER_S)
#define SEQUENTIAL_NS (25 * NS_PER_S)
#define REFUSALS_NS (4 * NS_PER_S)
#define BRIEF_ANSWER_NS (250 * NS_PER_MS)

enum {
    CROWD = 32,
    IN_A_ROW = 100,
    BRIEF_LEAST_TOKENS = 2,
    BRIEF_MOST_TOKENS = 24,
    REFUSAL_ROUNDS = 16,
    SPARED_SLOTS = 2,
};

static bool left_open(const struct probe *probe)
{
    return probe->status->outcome == OUTCOME_HANG && (probe->facts->finished || probe->facts->done);
}

/* A reply that breaks off after some text is for stream/ to judge. */
static void expect_answered(struct check_context *check, const struct probe *probe,
                            const char *what)
{
    if (probe->status->outcome == OUTCOME_HANG && !left_open(probe)) {
        check_fail(check, probe, "%s hung", what);
    } else if (!probe_finished(probe) && !probe_was_refused(probe) &&
               probe->facts->content_chunks == 0 && !excuse_broken_stream(check, probe)) {
        check_fail(check, probe, "%s failed", what);
    }
}

static bool watch_lone_streams(struct check_context *check, const struct probe *probe)
{
    if (probe->had_company || !probe->ask.stream) {
        return false;
    }
    expect_answered(check, probe, "a lone stream");
    return probe->facts->content_chunks > 0;
}

static bool watch_lone_replies(struct check_context *check, const struct probe *probe)
{
    if (probe->had_company || probe->ask.stream) {
        return false;
    }
    expect_answered(check, probe, "a lone plain request");
    return probe->facts->content_chunks > 0;
}

static bool watch_company(struct check_context *check, const struct probe *probe)
{
    if (probe->had_company) {
        expect_answered(check, probe, "one of several simultaneous requests");
    }
    return probe->had_company;
}

static bool watch_body_end(struct check_context *check, const struct probe *probe)
{
    if (left_open(probe)) {
        check_fail(check, probe, "the body stayed open after the last event");
    }
    return probe->ask.stream && probe->facts->content_chunks > 0;
}

static void stream_finishes(struct check_context *check)
{
    struct batch batch = batch_start(check, short_answer(check, 0, true), 1);
    expect_finished(check, &batch, "lone streams");
}

static void plain_request_finishes(struct check_context *check)
{
    struct batch batch = batch_start(check, short_answer(check, 0, false), 1);
    expect_finished(check, &batch, "lone plain requests");
}

/* `streams` of each four are streamed. Returns how many did not finish. */
static size_t finish_together(struct check_context *check, int32_t count, int32_t streams)
{
    struct batch batch = batch_begin(check);
    for (int32_t index = 0; index < load_allowed(check, count); index++) {
        struct ask ask = short_answer(check, index, index % 4 < streams);
        ask.tokens =
            ask_tokens_in(check->run, BRIEF_ANSWER_NS, BRIEF_LEAST_TOKENS, BRIEF_MOST_TOKENS);
        batch_add(&batch, ask);
    }
    return expect_finished(check, &batch,
                           streams == 4 ? "simultaneous streams" : "simultaneous requests");
}

static void simultaneous_requests_finish(struct check_context *check)
{
    /* Unless it was chance, later checks would only find the same again, at a deadline each. */
    if (finish_together(check, 2, 4) > 0 || finish_together(check, 2, 0) > 0) {
        expect_target_alive(check);
        if (check->saw_hang || finish_together(check, 2, 1) > 0) {
            check->run->has &= ~(unsigned)NEEDS_CONCURRENCY;
        }
        return;
    }
    finish_together(check, CROWD / 4, 2);
    int32_t sent = 0;
    for (; check_repeats(check, sent, 2 * AMPLE_REQUESTS, CONCURRENT_NS); sent += CROWD) {
        finish_together(check, CROWD, 2);
    }
    struct batch all = {check->run, 0, check->run->probes.count};
    int32_t served = batch_served(&all);
    if (served == 0) {
        check_unsure(check, "no request was served: %s", probe_story(batch_at(&all, 0)).text);
    }
    check_pass(check, "2, %d and %d at once all came to an end; %d of %zu were served",
               load_allowed(check, CROWD / 4), load_allowed(check, CROWD), served, all.count);
}

static void requests_in_a_row_finish(struct check_context *check)
{
    int32_t finished = 0;
    for (int32_t sent = 0; check_repeats(check, sent, IN_A_ROW, SEQUENTIAL_NS); sent++) {
        struct ask ask = tiny_answer(sent % 2 == 0);
        ask.topic = sent % TOPIC_COUNT;
        const struct probe *probe = probe_run(check, ask);
        probes_watch(check);
        if (!probe_finished(probe) && !excuse_broken_stream(check, probe)) {
            check_fail(check, probe, "request %d in a row did not finish", sent + 1);
        }
        finished += probe->status->outcome != OUTCOME_REJECTED;
    }
    check_pass(check, "%d requests in a row finished", finished);
}

static void expect_an_answer(struct check_context *check, struct ask ask, const char *what)
{
    const struct probe *probe = probe_run(check, ask);
    if (probe->status->outcome == OUTCOME_HANG) {
        check_fail(check, probe, "%s got no answer", what);
    }
}

static void refusals_leave_it_alive(struct check_context *check)
{
    int32_t round = 0;
    for (; check_repeats(check, round, REFUSAL_ROUNDS, REFUSALS_NS); round++) {
        for (int kind = 0; kind < BAD_REQUEST_COUNT && check_goes_on(check); kind++) {
            expect_an_answer(check, bad_request(check, kind, round % 2 == 0),
                             bad_request_name(kind));
            if (round == 0 || kind == BAD_REQUEST_COUNT - 1) {
                expect_target_alive(check);
            }
        }
    }
    struct ask oversize = {.stream = true, .tokens = 1, .special = true};
    oversize.filler_words = check_goes_on(check) ? baseline_oversize_words(check) : 0;
    if (oversize.filler_words > 0) {
        expect_an_answer(check, oversize, "a very long prompt");
        expect_target_alive(check);
    }
    check_pass(check, "alive after %d bad requests", round * BAD_REQUEST_COUNT);
}

/* With one slot, waiting for a stream that is unfinished is only queueing. */
static bool waits_for_the_only_slot(struct check_context *check, const struct probe *bystander,
                                    const struct slow_reader *reader)
{
    if (check->run->width.streams > 1) {
        return false;
    }
    wait_for_end_within(bystander, reader->answer_ns + wait_deadline_ns(check->run, false) / 3);
    return !bystander->ended && bystander->facts->first_content_ns == 0;
}

static void slow_reader_delays_nobody(struct check_context *check)
{
    /* Others stop reading too, in the slots that are to spare, for a fault that is rare. */
    int32_t spare = load_width(check)->streams - SPARED_SLOTS;
    struct ask ask = slow_reader_ask(check);
    struct ask lean = ask;
    lean.members = NULL;
    lean.small_window = true;
    struct batch others = batch_start(
        check, lean, load_is_parallel(check->run) ? MIN(spare / 4 * 3, AMPLE_REQUESTS) : 0);
    for (size_t index = 0; index < others.count; index++) {
        probe_pause(batch_at(&others, index), true);
    }
    struct slow_reader reader = slow_reader_start(check, ask);
    const struct probe *bystander = NULL;
    bool is_last = false;
    while (!is_last && check_goes_on(check)) {
        is_last = clock_now_ns() > reader.resume_ns;
        ask = short_answer(check, 2, true);
        ask.special = true;
        bystander = probe_start(check, ask);
        if (waits_for_the_only_slot(check, bystander, &reader)) {
            check_warn(check, bystander, "a client that was not reading kept the only slot");
            break;
        }
        wait_for_end(bystander);
        if (bystander->status->outcome == OUTCOME_HANG) {
            check_fail(check, bystander, "a stream hung while another client was not reading");
        } else if (!probe_is_ok(bystander)) {
            wait_for_time(check, BRIEF_ANSWER_NS);
        }
    }
    for (size_t index = 0; index < others.count; index++) {
        probe_pause(batch_at(&others, index), false);
    }
    /* Only the last was sent once the buffers could have filled. */
    if (slow_reader_finish(check, &reader) && bystander != NULL && !probe_was_served(bystander)) {
        check_unsure(check, "no stream was served beside the unread one: %s",
                     probe_story(bystander).text);
    }
    check_pass(check, "other streams went on while one was not read");
}

const struct check hang_checks[] = {
    {.id = "hang/streamed",
     .expected = "a streamed request finishes",
     .usually = "the generation thread died after the headers were sent, or waits on a lock",
     .fails_on = "headers-then-silence,stall-mid-stream,pings-forever",
     .needs = NEEDS_STREAMS,
     .perform = stream_finishes,
     .watch = watch_lone_streams},
    {.id = "hang/plain",
     .expected = "a plain request finishes",
     .usually = "a worker is deadlocked or dead, often in start-up across several GPUs",
     .fails_on = "no-response",
     .needs = NEEDS_PLAIN,
     .perform = plain_request_finishes,
     .watch = watch_lone_replies},
    {.id = "hang/concurrent",
     .expected = "each of 2, 8 and 32 simultaneous requests finishes or is refused",
     .usually = "the engine is not woken when a request finishes, or requests share unlocked state",
     .fails_on = "second-request-hangs,concurrent-500",
     .perform = simultaneous_requests_finish,
     .watch = watch_company},
    {.id = "hang/sequential",
     .expected = "100 requests in a row finish",
     .usually = "each request leaks a slot, a session or a descriptor",
     .fails_on = "wedge-after-n",
     .perform = requests_in_a_row_finish},
    {.id = "hang/after-refusal",
     .expected = "a bad request is answered, and leaves the server alive",
     .usually = "an error path keeps a lock, the exception ends the engine's loop, or a prompt "
                "that can never fit waits for room",
     .fails_on = "bad-request-wedges",
     .perform = refusals_leave_it_alive},
    {.id = "hang/slow-reader",
     .expected = "a client that stops reading delays nobody else",
     .usually = "the engine's loop writes to sockets itself, or to a bounded queue that blocks",
     .fails_on = "slow-reader-blocks",
     .needs = NEEDS_STREAMS | NEEDS_CONCURRENCY,
     .perform = slow_reader_delays_nobody},
    {0},
};

const struct check body_checks[] = {
    {.id = "hang/body-ends",
     .expected = "the body ends after the last event",
     .usually = "the handler never returns, or the last HTTP chunk is never written",
     .fails_on = "never-closes",
     .needs = NEEDS_STREAMS,
     .perform = survey_streams,
     .watch = watch_body_end},
    {0},
};
