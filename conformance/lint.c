#include "conformance/lint.h"

#include "conformance/recording.h"
#include "lib/base/http_status.h"
#include "lib/base/units.h"

#include <inttypes.h>

/* What the recording would need for that rule to be put to the test; NULL when it has it. */
static const char *lacking(const struct recording *recording, enum finding finding)
{
    const struct reply_facts *facts = reply_facts(recording->reply);
    switch (finding) {
    case FINDING_NOT_SSE:
    case FINDING_BYTE_ORDER_MARK:
    case FINDING_EMPTY_EVENT:
    case FINDING_ERROR_FIELD:
    case FINDING_UNENDED_EVENT:
        return !recording->is_plain && facts->chunks > 0 ? NULL : "event";
    case FINDING_NO_DONE:
    case FINDING_DATA_AFTER_DONE:
        return facts->done ? NULL : "[DONE]";
    case FINDING_TEXT_AFTER_FINISH:
    case FINDING_FINISH_CHANGED:
    case FINDING_UNKNOWN_FINISH_REASON:
        return facts->finish_reason[0] != '\0' ? NULL : "finish reason";
    case FINDING_BAD_TOOL_INDEX:
        return recording->has_tools ? NULL : "tool call";
    case FINDING_WRONG_USAGE_SUM:
        return facts->has_usage ? NULL : "usage";
    case FINDING_UNSTEADY_ID:
        return facts->id != NULL ? NULL : "id";
    default:
        return recording->has_answer ? NULL : "answer";
    }
}

static struct evidence explain(const char *expected, const char *usually, const char *repeat)
{
    return (struct evidence){.expected = text_copy(expected),
                             .usually = text_copy(usually),
                             .repeat = text_copy(repeat)};
}

/* A refusal is right or wrong by the request, which a recording does not hold. */
static void judge_status(const struct recording *recording, const char *repeat,
                         struct result *result)
{
    static const char id[] = "api/status";
    int status = recording->http_status;
    if (recording->refusal == NULL) {
        check_result_add(&result->check, id, VERDICT_PASS, "HTTP %d", status);
        return;
    }
    bool fails = status / 100 == 5 && status != HTTP_STATUS_UNAVAILABLE;
    struct check_entry *entry = check_result_add(
        &result->check, id, fails ? VERDICT_FAIL : VERDICT_INCONCLUSIVE, "HTTP %d%s%s", status,
        recording->refusal[0] != '\0' ? ": " : "", recording->refusal);
    if (fails) {
        entry->evidence =
            explain("a request is answered with 200, or refused with 4xx or 503",
                    "an exception escaped the handler, or a proxy lost the server", repeat);
    } else {
        text_list_add(&result->invalid_reasons, "the status is %d, so there is no answer to judge",
                      status);
    }
    json_set(result->settings, "outcome",
             cJSON_CreateString(
                 outcome_name(status == HTTP_STATUS_TOO_MANY || status == HTTP_STATUS_UNAVAILABLE
                                  ? OUTCOME_REJECTED
                                  : OUTCOME_HTTP_ERROR)));
}

/* What the validator leaves to its caller. */
static void judge_stream(const struct recording *recording, const char *repeat,
                         struct check_result *checks)
{
    if (recording->content_type != NULL) {
        bool is_right = recording_is_labelled(recording, true);
        struct check_entry *entry =
            check_result_add(checks, "stream/content-type", is_right ? VERDICT_PASS : VERDICT_FAIL,
                             "the stream has the content type '%s'", recording->content_type);
        if (!is_right) {
            entry->evidence =
                explain("a stream has the content type text/event-stream",
                        "the framework's default content type was left in place", repeat);
        }
    }
}

static void judge_tool_arguments(const struct recording *recording, const char *repeat,
                                 struct check_result *checks)
{
    static const char id[] = "api/tool-arguments";
    static const char expected[] =
        "the arguments of a tool call join into JSON, unless the cap cut them";
    const char *shortfall = reply_facts(recording->reply)->shortfall;
    if (!recording->has_tools || !reply_facts(recording->reply)->finished) {
        check_result_add(checks, id, VERDICT_SKIP, "there is no finished tool call");
    } else if (shortfall == NULL) {
        check_result_add(checks, id, VERDICT_PASS, expected);
    } else {
        check_result_add(checks, id, VERDICT_FAIL, "%s", shortfall)->evidence = explain(
            expected, "the parser drops a piece, or passes on what the model wrote unchecked",
            repeat);
    }
}

/* One empty answer may be the model's own, so it only warns. */
static void judge_content(const struct recording *recording, const char *repeat,
                          struct check_result *checks)
{
    static const char expected[] = "an answer has text, reasoning, a tool call or an embedding";
    if (reply_facts(recording->reply)->content_chunks > 0) {
        check_result_add(checks, "api/content", VERDICT_PASS, expected);
    } else if (reply_outcome(recording->reply, &(const struct reply_finding *){NULL}) ==
               OUTCOME_OK) {
        check_result_add(checks, "api/content", VERDICT_WARN, "the answer is empty")->evidence =
            explain(
                expected,
                "the text is in a member that no client reads, or hidden reasoning used up the cap",
                repeat);
    }
}

static void judge_rule(const struct recording *recording, enum finding finding, const char *repeat,
                       struct check_result *checks)
{
    const struct finding_rule *rule = &finding_rules[finding];
    const struct reply_finding *breach = reply_finding(recording->reply, finding);
    if (breach == NULL && lacking(recording, finding) != NULL) {
        check_result_add(checks, rule->id, VERDICT_SKIP, "there is no %s",
                         lacking(recording, finding));
        return;
    }
    if (breach == NULL) {
        check_result_add(checks, rule->id, VERDICT_PASS, "%s", rule->expected);
        return;
    }
    bool is_refusal = finding == FINDING_ERROR_EVENT && recording->was_refused;
    enum verdict verdict =
        rule->grade == FINDING_FAILS && !is_refusal ? VERDICT_FAIL : VERDICT_WARN;
    struct check_entry *entry = check_result_add(checks, rule->id, verdict, "%s", breach->observed);
    entry->evidence = is_refusal ? explain("a bad request is refused with a 4xx status",
                                           "it is checked after the headers are sent", repeat)
                                 : explain(rule->expected, rule->usually, repeat);
    entry->evidence.wire = text_copy(breach->excerpt);
    int64_t chunks = reply_facts(recording->reply)->chunks;
    if (!recording->is_plain && chunks > 0) {
        text_list_add(&entry->evidence.observed, "%s event %" PRId64 " of %" PRId64,
                      breach->excerpt != NULL ? "first in" : "after", breach->chunk + 1, chunks);
    }
}

static void describe(const struct recording *recording, struct result *result)
{
    const struct reply_facts *facts = reply_facts(recording->reply);
    const struct reply_finding *cause = NULL;
    result->target.api = facts->dialect != NULL ? text_copy(facts->dialect->name) : NULL;
    enum outcome own = reply_outcome(recording->reply, &cause);
    const char *outcome =
        outcome_name(own == OUTCOME_OK && facts->shortfall != NULL ? OUTCOME_UNFULFILLED : own);
    json_set(result->settings, "outcome", cJSON_CreateString(outcome));
    if (recording->is_plain) {
        text_list_add(&result->notes, "A plain reply, not a stream. Its outcome is %s.", outcome);
    } else {
        text_list_add(&result->notes, "%s event%s, %s with content. The outcome is %s.",
                      units_count(facts->chunks).text, text_plural((size_t)facts->chunks),
                      units_count(facts->content_chunks).text, outcome);
    }
    if (recording->was_refused) {
        text_list_add(&result->invalid_reasons,
                      "the request was refused, so there is no answer to judge");
    }
}

static void judge_body(const struct recording *recording, const char *repeat, struct result *result)
{
    for (int finding = 0; finding < FINDING_COUNT; finding++) {
        /* A recording does not say what its cap was. */
        if (finding != FINDING_RUNAWAY &&
            (finding < FINDING_UNREAD_LINE || reply_finding(recording->reply, finding) != NULL)) {
            judge_rule(recording, (enum finding)finding, repeat, &result->check);
        }
    }
    if (!recording->is_plain && reply_facts(recording->reply)->chunks > 0) {
        judge_stream(recording, repeat, &result->check);
    }
    judge_content(recording, repeat, &result->check);
    judge_tool_arguments(recording, repeat, &result->check);
    describe(recording, result);
}

bool lint_judge(FILE *input, const struct dialect *dialect, const char *repeat,
                struct result *result, struct error *error)
{
    struct recording recording;
    bool read = recording_read(&recording, input, dialect, error);
    free(result->target.api);
    result->target.api = NULL;
    if (read && recording.http_status != 0) {
        judge_status(&recording, repeat, result);
    }
    if (read && recording.refusal == NULL) {
        judge_body(&recording, repeat, result);
    }
    recording_free(&recording);
    return read;
}
