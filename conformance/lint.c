#include "conformance/lint.h"

#include "conformance/catalogue.h"
#include "conformance/recording.h"
#include "lib/base/units.h"

#include <inttypes.h>

/* One way in which the recording breaks a rule. The strings are borrowed. */
struct breach {
    enum rule_id rule;
    enum verdict verdict;
    const char *observed;
    const char *expected;
    const char *usually;
    const struct reply_finding *finding; /* that it comes from, or NULL */
};

struct breach_list {
    struct breach *items;
    size_t count;
    size_t capacity;
};

/* What the recording would need for that rule to be put to the test: "" when it has it, and NULL
 * when no recording can. */
static const char *lacking(const struct recording *recording, enum rule_id rule)
{
    const struct reply_facts *facts = reply_facts(recording->reply);
    const struct dialect *dialect = facts->dialect;
    bool has_events = !recording->is_plain && facts->chunks > 0;
    bool is_typed = has_events && dialect != NULL && dialect->has_typed_events;
    switch (rule) {
    case RULE_STREAM_FRAMING:
        return has_events ? "" : "event";
    case RULE_STREAM_JSON:
    case RULE_STREAM_CHARACTERS:
    case RULE_STREAM_ENDING:
    case RULE_STREAM_NO_ERROR:
    case RULE_API_SHAPE:
        return recording->has_answer ? "" : "answer";
    case RULE_ORDER_EVENTS:
        return facts->finished ? "" : "finish reason";
    case RULE_API_USAGE:
        return facts->has_usage ? "" : "usage";
    case RULE_API_TOOL_CALLS:
        return recording->has_tools && facts->finished ? "" : "finished tool call";
    case RULE_ORDER_NUMBERING:
        return is_typed && dialect->numbers_events ? "" : NULL;
    case RULE_ORDER_LIFECYCLE:
        return is_typed ? "" : NULL;
    case RULE_API_DELTA_KIND:
        return !is_typed ? NULL : facts->content_chunks > 0 ? "" : "delta";
    case RULE_ORDER_FINAL_TEXT:
        if (!is_typed || !dialect->repeats_text) {
            return NULL;
        }
        return facts->content_chunks > 0 && facts->finished ? "" : "final text";
    default:
        return NULL;
    }
}

static void list_findings(const struct recording *recording, struct breach_list *breaches)
{
    const struct reply_facts *facts = reply_facts(recording->reply);
    for (size_t i = 0; i < facts->findings.count; i++) {
        const struct reply_finding *finding = &facts->findings.items[i];
        const struct finding_rule *rule = &finding_rules[finding->finding];
        struct breach breach = {rule_of_finding(finding->finding),
                                rule->grade == FINDING_FAILS ? VERDICT_FAIL : VERDICT_WARN,
                                finding->observed,
                                rule->expected,
                                rule->usually,
                                finding};
        if (finding->finding == FINDING_ERROR_EVENT && recording->was_refused) {
            breach = (struct breach){RULE_API_ERRORS,
                                     VERDICT_WARN,
                                     finding->observed,
                                     "a bad request is refused with a 4xx status",
                                     "it is checked after the headers are sent",
                                     finding};
        }
        *ARRAY_ADD(breaches) = breach;
    }
}

/* What the validator leaves to its caller. `texts` keeps what is written for them. */
static void list_others(const struct recording *recording, struct breach_list *breaches,
                        struct text_list *texts)
{
    const struct reply_facts *facts = reply_facts(recording->reply);
    if (!recording->is_plain && facts->chunks > 0 && recording_is_labelled(recording, false)) {
        text_list_add(texts, "the stream has the content type '%s'", recording->content_type);
        *ARRAY_ADD(breaches) =
            (struct breach){RULE_STREAM_FRAMING, VERDICT_FAIL, texts->items[texts->count - 1]};
    }
    if (facts->finished && facts->shortfall != NULL) {
        *ARRAY_ADD(breaches) = (struct breach){
            RULE_API_TOOL_CALLS, VERDICT_FAIL, facts->shortfall,
            "the arguments of a tool call join into JSON, unless the cap cut them",
            "the parser drops a piece, or passes on what the model wrote unchecked"};
    }
    /* An ending may account for an empty answer, and one alone may be the model's own. */
    bool is_explained = facts->usage.reasoning > 0 || facts->ended_at_stop_string ||
                        facts->finish == FINISH_FILTERED;
    if (facts->content_chunks == 0 && !is_explained &&
        reply_outcome(recording->reply, &(const struct reply_finding *){NULL}) == OUTCOME_OK) {
        *ARRAY_ADD(breaches) = (struct breach){
            RULE_API_SHAPE, VERDICT_WARN, "the answer is empty",
            "an answer has text, reasoning, a tool call or an embedding",
            "the text is in a member that no client reads, or hidden reasoning used up the cap"};
    }
}

static struct check_entry *report(const struct breach *breach, const char *repeat,
                                  struct check_result *checks)
{
    const struct rule *rule = &rules[breach->rule];
    struct check_entry *entry =
        check_result_add(checks, rule->id, breach->verdict, "%s", breach->observed);
    entry->evidence = (struct evidence){
        .expected = text_copy(breach->expected != NULL ? breach->expected : rule->expected),
        .usually = text_copy(breach->usually != NULL ? breach->usually : rule->usually),
        .wire = text_copy(breach->finding != NULL ? breach->finding->excerpt : NULL),
        .repeat = text_copy(repeat)};
    return entry;
}

/* The first of its gravest breaches is the summary, and the others are observations. */
static void judge_rule(const struct recording *recording, const struct breach_list *breaches,
                       enum rule_id rule, const char *repeat, struct check_result *checks)
{
    const struct breach *gravest = NULL;
    for (size_t i = 0; i < breaches->count; i++) {
        const struct breach *breach = &breaches->items[i];
        if (breach->rule == rule && (gravest == NULL || (gravest->verdict == VERDICT_WARN &&
                                                         breach->verdict == VERDICT_FAIL))) {
            gravest = breach;
        }
    }
    const char *lack = lacking(recording, rule);
    if (gravest == NULL && lack != NULL && lack[0] != '\0') {
        check_result_add(checks, rules[rule].id, VERDICT_SKIP, "there is no %s", lack);
    } else if (gravest == NULL && lack != NULL) {
        check_result_add(checks, rules[rule].id, VERDICT_PASS, "held in this reply");
    }
    if (gravest == NULL) {
        return;
    }
    struct text_list *observed = &report(gravest, repeat, checks)->evidence.observed;
    int64_t chunks = reply_facts(recording->reply)->chunks;
    if (gravest->finding != NULL && !recording->is_plain && chunks > 0) {
        text_list_add(observed, "%s event %" PRId64 " of %" PRId64,
                      gravest->finding->excerpt != NULL ? "first in" : "after",
                      gravest->finding->chunk + 1, chunks);
    }
    for (size_t i = 0; i < breaches->count; i++) {
        if (breaches->items[i].rule == rule && &breaches->items[i] != gravest) {
            text_list_add(observed, "also, %s", breaches->items[i].observed);
        }
    }
}

static void set_outcome(struct result *result, enum outcome outcome)
{
    json_set(result->settings, "outcome", cJSON_CreateString(outcome_name(outcome)));
}

/* A refusal is right or wrong by the request, which a recording does not hold. */
static void judge_refusal(const struct recording *recording, const struct dialect *dialect,
                          const char *repeat, struct result *result)
{
    int status = recording->http_status;
    enum outcome outcome = outcome_of_refusal(dialect, status);
    char *observed = text_format("HTTP %d%s%s", status, recording->refusal[0] != '\0' ? ": " : "",
                                 recording->refusal);
    if (status / 100 == 5 && outcome != OUTCOME_REJECTED) {
        report(&(struct breach){RULE_API_ERRORS, VERDICT_FAIL, observed,
                                .usually = "an exception escaped the handler, or a proxy lost the "
                                           "server"},
               repeat, &result->check);
    } else {
        check_result_add(&result->check, rules[RULE_API_ERRORS].id, VERDICT_INCONCLUSIVE, "%s",
                         observed);
        text_list_add(&result->invalid_reasons, "the status is %d, so there is no answer to judge",
                      status);
    }
    set_outcome(result, outcome);
    free(observed);
}

static void report_unknown_api(struct result *result)
{
    struct text_list names = {0};
    for (size_t i = 0; dialects[i] != NULL; i++) {
        text_list_add(&names, "%s", dialects[i]->name);
    }
    struct buffer known = {0};
    text_list_join(&known, &names, ", ");
    check_result_add(&result->check, rules[RULE_API_SHAPE].id, VERDICT_INCONCLUSIVE,
                     "the JSON is of none of these APIs: %s", buffer_text(&known));
    text_list_add(&result->invalid_reasons,
                  "Weir does not know this API; to judge it as one that it knows, give --api");
    buffer_free(&known);
    text_list_free(&names);
}

static void describe(const struct recording *recording, struct result *result)
{
    const struct reply_facts *facts = reply_facts(recording->reply);
    result->target.api = facts->dialect != NULL ? text_copy(facts->dialect->name) : NULL;
    enum outcome outcome = reply_outcome(recording->reply, &(const struct reply_finding *){NULL});
    outcome = outcome == OUTCOME_OK && facts->shortfall != NULL ? OUTCOME_UNFULFILLED : outcome;
    set_outcome(result, outcome);
    if (recording->is_plain) {
        text_list_add(&result->notes, "A plain reply, not a stream. Its outcome is %s.",
                      outcome_name(outcome));
    } else {
        text_list_add(&result->notes, "%s event%s, %s with content. The outcome is %s.",
                      units_count(facts->chunks).text, text_plural((size_t)facts->chunks),
                      units_count(facts->content_chunks).text, outcome_name(outcome));
    }
    if (recording->was_refused) {
        text_list_add(&result->invalid_reasons,
                      "the request was refused, so there is no answer to judge");
    }
}

static void judge_body(const struct recording *recording, const char *repeat, struct result *result)
{
    struct breach_list breaches = {0};
    struct text_list texts = {0};
    list_findings(recording, &breaches);
    list_others(recording, &breaches, &texts);
    for (int rule = 0; rule < RULE_COUNT; rule++) {
        judge_rule(recording, &breaches, (enum rule_id)rule, repeat, &result->check);
    }
    describe(recording, result);
    text_list_free(&texts);
    free(breaches.items);
}

bool lint_judge(FILE *input, const struct dialect *dialect, const char *repeat,
                struct result *result, struct error *error)
{
    struct recording recording;
    bool read = recording_read(&recording, input, dialect, error);
    free(result->target.api);
    result->target.api = NULL;
    if (read && recording.refusal != NULL) {
        judge_refusal(&recording, dialect, repeat, result);
    } else if (read && recording.is_of_unknown_api) {
        report_unknown_api(result);
    } else if (read) {
        judge_body(&recording, repeat, result);
    }
    recording_free(&recording);
    return read;
}
