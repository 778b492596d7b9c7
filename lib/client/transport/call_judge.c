/* Gives a call that is over its one outcome, and a cause that a person can act on. */
#include "lib/base/http_status.h"
#include "lib/base/secrets.h"
#include "lib/base/units.h"
#include "lib/client/budget.h"
#include "lib/client/reply/error_body.h"
#include "lib/client/transport/transport.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* More than a lookup or a handshake has open at once, and has closed again by when it has failed.
 */
enum {
    DESCRIPTORS_TO_CONNECT = 8
};

static void redact(const struct call *call, struct buffer *cause)
{
    target_redact(call->client->target, cause);
    secrets_redact(&call->request.secrets, cause);
}

static enum outcome judge_refusal(const struct call *call, struct buffer *cause)
{
    const struct call_status *status = &call->status;
    buffer_printf(cause, "HTTP %d", status->http_status);
    if (call->location != NULL) {
        buffer_printf(cause, ", a redirect to %s: use that URL", call->location);
    } else if (status->body.length > 0) {
        buffer_append_text(cause, ": ");
        error_body_append_message(cause, status->body.data, status->body.length);
        redact(call, cause);
    }
    if (status->http_status == HTTP_STATUS_UNAUTHORIZED ||
        status->http_status == HTTP_STATUS_FORBIDDEN) {
        buffer_append_text(cause, call->client->target->api_key != NULL
                                      ? " (check the key in --api-key or WEIR_API_KEY)"
                                      : " (give a key with --api-key or WEIR_API_KEY)");
    }
    return outcome_of_refusal(call->client->target->dialect, status->http_status);
}

static enum outcome judge_silence(const struct call *call, struct buffer *cause)
{
    const struct call_status *status = &call->status;
    const struct reply_facts *facts = reply_facts(call->reply);
    struct units_text silence =
        units_duration(MAX(status->ended_ns - call_silent_since_ns(call), 0));
    if (status->sent_ns == 0) {
        buffer_printf(cause, "no connection was made within %s", silence.text);
        return call->stop == STOP_DEADLINE ? OUTCOME_CONNECTION_ERROR : OUTCOME_HANG;
    }
    if (status->headers_ns == 0) {
        buffer_printf(cause, "no response for %s", silence.text);
    } else if (facts->finished) {
        buffer_printf(cause, "the answer finished, but the body had not ended %s later",
                      silence.text);
    } else if (facts->overran) {
        buffer_printf(cause,
                      "it reasoned on for %s after it was far past its cap of %d tokens; if "
                      "reasoning is not capped, raise the cap or --stall-timeout",
                      silence.text, call->request.expect.max_tokens);
    } else if (facts->content_chunks == 0) {
        buffer_printf(cause, "HTTP %d, then no token for %s", status->http_status, silence.text);
    } else {
        buffer_printf(cause, "%" PRId64 " chunk%s of content, then no token for %s",
                      facts->content_chunks, text_plural((size_t)facts->content_chunks),
                      silence.text);
    }
    return OUTCOME_HANG;
}

/* Finding an address and reading certificates take descriptors too, and libcurl then reports only
 * that the step failed. The kernel also gives EADDRNOTAVAIL for ::1 on a machine without IPv6, so
 * it means that the ports have run out only once the address family is known to work. */
static bool blame_this_machine(const struct call *call, CURLcode code, int os_errno,
                               struct buffer *cause)
{
    bool was_reached = call->client->target->address_family != 0;
    if (call->socket_errno == EMFILE || call->socket_errno == ENFILE ||
        (code != CURLE_COULDNT_CONNECT && !client_can_open_descriptors(DESCRIPTORS_TO_CONNECT))) {
        buffer_append_text(cause, OUT_OF_DESCRIPTORS);
    } else if (os_errno == EADDRNOTAVAIL && was_reached) {
        buffer_append_text(cause, "this machine ran out of local ports: widen the sysctl "
                                  "net.ipv4.ip_local_port_range, or spread the load with --shard");
    } else if (code == CURLE_OUT_OF_MEMORY || code == CURLE_FAILED_INIT ||
               call->socket_errno == ENOBUFS || call->socket_errno == ENOMEM) {
        buffer_append_text(cause,
                           "this machine has no memory for another connection: lower the load");
    } else if (was_reached &&
               (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY ||
                code == CURLE_SSL_CACERT_BADFILE)) {
        buffer_printf(cause, "%s on this machine, though that worked before: check ulimit -n",
                      curl_easy_strerror(code));
    }
    return cause->length > 0;
}

static const char *connection_remedy(const struct call *call, CURLcode code)
{
    switch (code) {
    case CURLE_SSL_CONNECT_ERROR:
        return "; if the server does not use TLS, start the URL with http://";
    case CURLE_PEER_FAILED_VERIFICATION:
        return "; for a private authority, give its certificate to --cacert";
    case CURLE_COULDNT_RESOLVE_HOST:
        return "; check the host's name";
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        return "; what answered is not plain HTTP: check the port, or try https://";
    default:
        return call->client->target->http2 ? "; if the server lacks HTTP/2, leave out --http2" : "";
    }
}

static enum outcome judge_connection(struct call *call, CURLcode code, struct buffer *cause)
{
    struct call_status *status = &call->status;
    long os_errno = 0;
    curl_easy_getinfo(call->transfer.easy, CURLINFO_OS_ERRNO, &os_errno);
    status->lost_reused_connection |= status->reused_connection;
    status->client_fault =
        status->sent_ns == 0 && blame_this_machine(call, code, (int)os_errno, cause);
    if (status->client_fault) {
        return OUTCOME_CONNECTION_ERROR;
    }
    if (status->lost_reused_connection) {
        buffer_append_text(cause, "the server closed a kept-alive connection without a response");
    } else if (code == CURLE_COULDNT_CONNECT) {
        bool refused = os_errno == 0 || os_errno == EADDRNOTAVAIL || os_errno == EAFNOSUPPORT;
        buffer_printf(cause, "cannot connect%s: %s",
                      call->client->target->proxy ? " to the proxy" : "",
                      strerror(refused ? ECONNREFUSED : (int)os_errno));
    } else if (code == CURLE_GOT_NOTHING) {
        buffer_append_text(cause, "the server closed the connection without a response");
    } else {
        buffer_printf(cause, "%s%s", call->message[0] ? call->message : curl_easy_strerror(code),
                      connection_remedy(call, code));
    }
    return OUTCOME_CONNECTION_ERROR;
}

static enum outcome judge_page(const struct call *call, CURLcode code, struct buffer *cause)
{
    if (call->stop == STOP_UNREADABLE) {
        buffer_append_text(cause, "the body is larger than 32 MiB");
        return OUTCOME_MALFORMED;
    }
    if (code != CURLE_OK) {
        buffer_append_text(cause, curl_easy_strerror(code));
        return OUTCOME_TRUNCATED;
    }
    return OUTCOME_OK;
}

static enum outcome judge_reply(const struct call *call, struct buffer *cause)
{
    const struct reply_finding *finding = NULL;
    enum outcome outcome = reply_outcome(call->reply, &finding);
    if (outcome != OUTCOME_OK) {
        buffer_append_text(cause, finding->observed);
    }
    return outcome;
}

static enum outcome judge_over_budget(struct call *call, struct buffer *cause)
{
    struct error error;
    budget_refuse(&error);
    buffer_printf(cause, "%s: lower the load%s", error.message,
                  reply_facts(call->reply)->bytes > (int64_t)MIB
                      ? ", or find out why the server's replies are so large"
                      : "");
    call->status.client_fault = true;
    return OUTCOME_CONNECTION_ERROR;
}

static enum outcome judge(struct call *call, CURLcode code, struct buffer *cause)
{
    if (call->stop == STOP_OVER_BUDGET || reply_facts(call->reply)->over_budget) {
        return judge_over_budget(call, cause);
    }
    if (call->status.lacks_http2) {
        buffer_append_text(cause, "the answer came in HTTP/1.1, not HTTP/2: leave out --http2");
        return OUTCOME_CONNECTION_ERROR;
    }
    if (call->status.headers_ns != 0 && !call_was_accepted(call)) {
        return judge_refusal(call, cause);
    }
    if (call->stop == STOP_DROPPED) {
        enum outcome outcome = judge_reply(call, cause);
        buffer_append_text(cause, outcome == OUTCOME_OK ? "dropped on purpose" : "");
        return outcome == OUTCOME_OK ? OUTCOME_CANCELLED : outcome;
    }
    if (call->stop == STOP_DEADLINE || call->stop == STOP_ABANDONED) {
        return judge_silence(call, cause);
    }
    if (call->status.headers_ns == 0) {
        return judge_connection(call, code, cause);
    }
    if (call->request.expect.dialect == NULL) {
        return judge_page(call, code, cause);
    }
    if (call->stop == STOP_NOT) {
        reply_end(call->reply, code == CURLE_OK, call->status.ended_ns);
    }
    const struct reply_facts *facts = reply_facts(call->reply);
    if (facts->over_budget) {
        return judge_over_budget(call, cause);
    }
    enum outcome outcome = judge_reply(call, cause);
    if (outcome == OUTCOME_OK && facts->shortfall != NULL) {
        buffer_append_text(cause, facts->shortfall);
        return OUTCOME_UNFULFILLED;
    }
    if (outcome == OUTCOME_TRUNCATED && code != CURLE_OK && code != CURLE_PARTIAL_FILE) {
        buffer_printf(cause, " (%s)", call->message[0] ? call->message : curl_easy_strerror(code));
    }
    return outcome;
}

/* A server may rightly give up on a client that neither writes nor reads. */
static void excuse_if_suspended(struct call *call, struct buffer *cause)
{
    struct call_status *status = &call->status;
    struct suspension suspension = client_suspension(call->client);
    bool was_cut = status->outcome == OUTCOME_TRUNCATED ||
                   status->outcome == OUTCOME_STREAM_ERROR ||
                   status->outcome == OUTCOME_CONNECTION_ERROR;
    if (was_cut && !status->client_fault && suspension.long_resumed_ns > status->started_ns) {
        buffer_printf(cause, ", after Weir had been suspended for %s",
                      units_duration(suspension.long_ns).text);
        status->client_fault = true;
    }
}

void call_judge(struct call *call, CURLcode code)
{
    struct buffer cause = {0};
    call->status.outcome = judge(call, code, &cause);
    excuse_if_suspended(call, &cause);
    if (call->status.outcome != OUTCOME_OK) {
        redact(call, &cause);
        call->status.cause = buffer_take(&cause);
    }
    buffer_free(&cause);
}
