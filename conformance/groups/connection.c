/* connection/: a connection can be used again, unless the server said that it would close. These
 * are the only requests that share connections, and they go one at a time, so each is offered the
 * connection of the one before. */
#include "conformance/expect.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"

#define REUSE_NS (6 * NS_PER_S)

enum {
    STREAM_TOKENS = 3,
    /* A balancer may retire a connection now and then; a client notices that before it sends. */
    PROVING_CLOSES = 2,
};

struct reuse {
    int32_t offered;
    int32_t announced;
    int32_t closed;
};

static struct probe *run_shared(struct check_context *check, struct ask ask)
{
    ask.shares_connection = true;
    ask.special = true;
    return probe_run(check, ask);
}

static void expect_reuse(struct check_context *check, struct reuse *reuse,
                         const struct probe *before, const struct probe *after, const char *what)
{
    const struct call_status *status = after->status;
    bool ended_cleanly = probe_is_ok(before) || probe_was_refused(before);
    if (!ended_cleanly || before->status->announced_close) {
        reuse->announced += ended_cleanly;
        return;
    }
    reuse->offered++;
    if (status->lost_reused_connection) {
        check_fail(check, after, "a request was lost on the connection of %s", what);
    } else if (!status->reused_connection && status->sent_ns != 0) {
        check_report(check, ++reuse->closed >= PROVING_CLOSES ? VERDICT_FAIL : VERDICT_WARN, before,
                     "the connection was closed after %s, with no Connection: close", what);
    } else if (status->outcome == OUTCOME_HANG || status->outcome == OUTCOME_HTTP_ERROR ||
               status->outcome == OUTCOME_CONNECTION_ERROR) {
        check_fail(check, after, "a valid request failed on the connection of %s", what);
    } else {
        return;
    }
    check_observe(check, "before that, %s", probe_story(before).text);
}

static bool needs_more(const struct check_context *check, const struct reuse *reuse, int32_t sent)
{
    bool always_closes = reuse->offered == 0 && reuse->announced >= BAD_REQUEST_COUNT;
    int32_t effort = 1 + reuse->closed;
    return !always_closes && check_repeats(check, sent, effort * AMPLE_REQUESTS, effort * REUSE_NS);
}

static void conclude(struct check_context *check, const struct reuse *reuse)
{
    /* An idle connection would hold up a server that attends to one at a time. */
    if (!check->saw_hang) {
        run_shared(check, (struct ask){.tokens = 1, .ends_sharing = true});
    }
    if (reuse->offered > 0) {
        check_pass(check, "reused %d time%s", reuse->offered, text_plural((size_t)reuse->offered));
    } else if (reuse->announced > 0) {
        check_pass(check, "the target says that it will close each connection");
    } else {
        check_unsure(check, "no request ended in a way that leaves a connection to reuse");
    }
}

static void reusable_after_stream(struct check_context *check)
{
    struct reuse reuse = {0};
    struct ask ask = {.stream = true, .tokens = STREAM_TOKENS};
    const struct probe *before = run_shared(check, ask);
    ask.tokens = 1;
    for (int32_t sent = 0; needs_more(check, &reuse, sent); sent++) {
        const struct probe *after = run_shared(check, ask);
        expect_reuse(check, &reuse, before, after, "a stream");
        before = after;
    }
    conclude(check, &reuse);
}

static void reusable_after_refusal(struct check_context *check)
{
    struct reuse reuse = {0};
    for (int32_t sent = 0; needs_more(check, &reuse, sent); sent++) {
        /* An unknown path is refused before the body is read, so it is every second one. */
        enum bad_request kind = sent % 2 == 0 ? BAD_PATH : sent / 2 % BAD_PATH;
        const struct probe *before = run_shared(check, bad_request(check, kind, false));
        if (probe_was_refused(before)) {
            expect_reuse(check, &reuse, before, run_shared(check, tiny_answer(false)),
                         "a refused request");
        }
    }
    conclude(check, &reuse);
}

const struct check connection_checks[] = {
    {.id = "connection/after-stream",
     .expected = "a connection can be reused after a stream, or says that it will close",
     .usually = "the streaming handler closes the socket, though its headers offered keep-alive",
     .fails_on = "close-after-stream",
     .needs = NEEDS_STREAMS | NEEDS_HTTP1,
     .perform = reusable_after_stream},
    {.id = "connection/after-refusal",
     .expected = "a connection can be reused after a refused POST, or says that it will close",
     .usually = "the refused body is left unread, and is taken for the start of the next request",
     .fails_on = "unread-body",
     .needs = NEEDS_HTTP1,
     .perform = reusable_after_refusal},
    {0},
};
