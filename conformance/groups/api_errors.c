/* api/: a bad request gets an error that can be read, and the embeddings route gets none. */
#include "conformance/baseline.h"
#include "conformance/load.h"
#include "conformance/verdict.h"
#include "conformance/waiting.h"
#include "lib/base/http_status.h"

#include <string.h>

#define REPEATS_NS (4 * NS_PER_S)

static bool has_json_body(const struct probe *probe)
{
    struct error error;
    cJSON *body = json_parse(buffer_text(&probe->status->body), probe->status->body.length, &error);
    bool is_json = body != NULL;
    cJSON_Delete(body);
    return is_json;
}

/* `served` is the verdict for answering the request as if nothing were wrong with it. */
static void expect_readable_error(struct check_context *check, struct ask ask, const char *what,
                                  enum verdict served)
{
    const struct probe *probe = probe_run(check, ask);
    const struct call_status *status = probe->status;
    /* A 413 is often from a proxy, in HTML; the status says it all. */
    if (status->outcome == OUTCOME_REJECTED || status->http_status == HTTP_STATUS_TOO_LARGE) {
        return;
    }
    /* Where answers are broken anyway, one that is broken was served all the same. */
    bool is_broken = status->outcome == OUTCOME_TRUNCATED || status->outcome == OUTCOME_MALFORMED;
    if (status->outcome == OUTCOME_OK || (is_broken && check->run->breaks_unaided)) {
        if (served != VERDICT_PASS) {
            check_report(check, served, probe, "%s was answered with no error", what);
        }
    } else if (status->outcome == OUTCOME_STREAM_ERROR) {
        check_warn(check, probe, "%s got HTTP 200 and an error inside, where a 4xx was due", what);
    } else if (status->outcome != OUTCOME_HTTP_ERROR) {
        /* A server may close on an upload that it will not take, and be allowed to serve the rest.
         */
        bool excused =
            served != VERDICT_FAIL &&
            (ask.filler_words > 0 ? status->headers_ns == 0 && status->outcome != OUTCOME_HANG
                                  : probe->facts->content_chunks > 0);
        check_report(check, excused ? VERDICT_WARN : VERDICT_FAIL, probe,
                     "%s got no readable error", what);
    } else if (!has_json_body(probe)) {
        check_report(check, probe_was_refused(probe) ? VERDICT_WARN : VERDICT_FAIL, probe,
                     "%s got HTTP %d with no error in JSON", what, status->http_status);
    } else if (!probe_was_refused(probe)) {
        check_warn(check, probe, "%s got HTTP %d, where a 4xx was due", what, status->http_status);
    }
}

static void errors_are_readable(struct check_context *check)
{
    struct ask oversize = {
        .tokens = 1, .filler_words = baseline_oversize_words(check), .special = true};
    int modes = check->run->has & NEEDS_STREAMS ? 2 : 1;
    for (int mode = 0; mode < modes && check_goes_on(check); mode++) {
        oversize.stream = mode == 1;
        expect_readable_error(check, bad_request(check, BAD_JSON, oversize.stream),
                              bad_request_name(BAD_JSON), VERDICT_FAIL);
        /* A server with one model may answer to any name. */
        expect_readable_error(check, bad_request(check, BAD_MODEL, oversize.stream),
                              bad_request_name(BAD_MODEL), VERDICT_PASS);
        if (oversize.filler_words > 0) {
            expect_readable_error(check, oversize, "a very long prompt",
                                  check->run->target->max_context > 0 ? VERDICT_WARN
                                                                      : VERDICT_PASS);
        }
    }
    for (int32_t sent = 0; check_repeats(check, sent, AMPLE_REQUESTS, REPEATS_NS); sent++) {
        expect_readable_error(check, bad_request(check, BAD_JSON, false),
                              bad_request_name(BAD_JSON), VERDICT_FAIL);
    }
    check_pass(check, "bad JSON%s were each refused readably, or served",
               oversize.filler_words > 0 ? ", an unknown model and an oversize prompt"
                                         : " and an unknown model");
}

/* Servers with no embedding model say so with all kinds of status. */
static bool lacks_embeddings(const struct probe *probe)
{
    static const char *const phrases[] = {"support",          "not implemented", "enable",
                                          "not an embedding", "not found",       "not available"};
    bool lacks = probe_was_refused(probe) || probe_finds_no_service(probe) ||
                 probe->status->http_status == HTTP_STATUS_NOT_IMPLEMENTED;
    for (size_t index = 0; index < COUNT_OF(phrases) && !probe_is_ok(probe); index++) {
        lacks |= strcasestr(probe->status->cause, phrases[index]) != NULL;
    }
    /* A server that answers every path with a completion has no such route either. */
    return lacks || (probe->status->outcome == OUTCOME_MALFORMED &&
                     strstr(buffer_text(&probe->wire), "\"choices\"") != NULL);
}

static void embeddings_work(struct check_context *check)
{
    static const struct {
        const char *what;
        struct ask ask;
    } forms[] = {
        {"one input", {.members = "{\"input\":\"The sea\"}"}},
        {"a batch",
         {.members = "{\"input\":[\"The sea\",\"A longer text, to be padded\"]}", .choices = 2}},
        {"base64", {.members = "{\"input\":\"The sea\",\"encoding_format\":\"base64\"}"}},
    };
    if (check->run->target->dialect == &triton_dialect) {
        check_skip(check, "only for OpenAI's APIs");
        return;
    }
    size_t dimensions = 0;
    bool worked[COUNT_OF(forms)] = {0};
    bool has_base64 = false;
    for (int32_t sent = 0; (sent < (int32_t)COUNT_OF(forms) && check_goes_on(check)) ||
                           check_repeats(check, sent, AMPLE_REQUESTS, REPEATS_NS);
         sent++) {
        struct ask ask = forms[(size_t)sent % COUNT_OF(forms)].ask;
        const char *what = forms[(size_t)sent % COUNT_OF(forms)].what;
        ask.dialect = &embeddings_dialect;
        ask.special = true;
        const struct probe *probe = probe_run(check, ask);
        size_t got = probe->choices[MAX(ask.choices, 1) - 1].vector.count;
        dimensions = dimensions == 0 && probe_is_ok(probe) ? got : dimensions;
        worked[(size_t)sent % COUNT_OF(forms)] |= probe_is_ok(probe);
        has_base64 |= probe->choices[0].came_as_base64;
        if (sent == 0 && lacks_embeddings(probe)) {
            check_skip(check, "the target has no embeddings: %s", probe->status->cause);
            return;
        }
        if (probe_was_refused(probe)) {
            check_warn(check, probe, "embeddings were refused for %s", what);
        } else if (!probe_is_ok(probe) && probe->status->outcome != OUTCOME_REJECTED) {
            check_fail(check, probe, "embeddings failed for %s", what);
        } else if (probe_is_ok(probe) && got == 0) {
            check_fail(check, probe, "an embedding is empty for %s", what);
        } else if (probe_is_ok(probe) && got != dimensions) {
            check_fail(check, probe, "an embedding has %zu dimensions for %s, and %zu otherwise",
                       got, what, dimensions);
        }
    }
    for (size_t index = 0; index < COUNT_OF(forms); index++) {
        if (!worked[index]) {
            check_unsure(check, "no embedding came for %s", forms[index].what);
        }
    }
    check_pass(check, "%zu dimensions, singly, batched and %s", dimensions,
               has_base64 ? "as base64" : "as numbers when base64 is asked for");
}

const struct check error_checks[] = {
    {.id = "api/errors",
     .expected = "bad JSON, an unknown model and an oversize prompt get an error that can be read",
     .usually = "an exception escapes the handler, or input is checked after the headers are sent",
     .fails_on = "unreadable-error",
     .perform = errors_are_readable},
    {.id = "api/embeddings",
     .expected = "embeddings work singly, batched and as base64",
     .usually = "the tokenizer has no pad token, or the route was never tried with this model",
     .fails_on = "embeddings-500",
     .needs = NEEDS_PLAIN,
     .perform = embeddings_work},
    {0},
};
