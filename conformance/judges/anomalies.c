/* Whether each step was answered, and well formed; then its promises and its relation. */
#include "conformance/judges/anomalies.h"

#include "conformance/promises/promise.h"
#include "lib/base/http_status.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <stdio.h>
#include <string.h>

/* A delay that a user notices, and that no sharing of steps with a few others explains. */
#define HELD_UP_NS NS_PER_S

enum {
    HELD_UP_TIMES = 10
};

struct anomaly *anomalies_add(struct anomalies *anomalies, const struct exchange_view *view,
                              enum claim claim, const char *detail, const char *format, ...)
{
    struct anomaly *anomaly = ARRAY_ADD(&anomalies->all);
    *anomaly = (struct anomaly){claim,
                                detail,
                                view->number,
                                view->step != NULL ? view->step->other : 0,
                                .fixed_rule = RULE_COUNT,
                                .strength = STRENGTH_PLAIN,
                                .record = view->record};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(anomaly->what.text, sizeof anomaly->what.text, format, arguments);
    va_end(arguments);
    anomaly->what.text[utf8_whole_prefix(anomaly->what.text, strlen(anomaly->what.text))] = '\0';
    return anomaly;
}

const cJSON *view_member(const struct exchange_view *view, enum feature feature)
{
    const char *name = view->dialect->members[feature];
    return name != NULL ? json_get(view->body, name) : NULL;
}

const char *view_find_stop(const struct exchange_view *view, const char *text)
{
    const cJSON *stops = view_member(view, FEATURE_STOPS);
    const char *first = NULL;
    for (const cJSON *stop = cJSON_IsArray(stops) ? stops->child : stops; stop != NULL;
         stop = stop == stops ? NULL : stop->next) {
        const char *string = cJSON_GetStringValue(stop);
        const char *found = string != NULL && string[0] != '\0' ? strstr(text, string) : NULL;
        first = found != NULL && (first == NULL || found < first) ? found : first;
    }
    return first;
}

bool view_samples(const struct exchange_view *view)
{
    return view->dialect->generates && json_get_number(view->body, "temperature", 1) > 0;
}

/* In its message, or in a code such as "unsupported_parameter". */
static bool says_unsupported(const struct record *record)
{
    static const char *const phrases[] = {"not support", "unsupported", "not implemented"};
    bool says = record->status->http_status == HTTP_STATUS_NOT_IMPLEMENTED;
    for (size_t index = 0; index < COUNT_OF(phrases); index++) {
        says |= strcasestr(record->status->cause, phrases[index]) != NULL ||
                strcasestr(buffer_text(&record->status->body), phrases[index]) != NULL;
    }
    return says;
}

/* The very same request was served before, or one that asks for more. */
static bool must_be_served(const struct exchange_view *view)
{
    return view->other != NULL &&
           (view->step->relation == RELATION_REPEAT || view->step->relation == RELATION_LESSER);
}

/* A server may refuse only to stream a request, if it says so. */
static bool was_served_before(const struct exchange_view *view)
{
    return must_be_served(view) || (view->other != NULL && view->step->relation == RELATION_TWIN &&
                                    !view->record->facts->error_blames_request);
}

/* A server may end a request that it has no room for, or one that it was made to continue past the
 * end of the model's turn; and close on an upload that it will not take. */
static bool may_fail(const struct exchange_view *view)
{
    const struct record *record = view->record;
    bool is_readable = record_has_readable_error(record);
    bool is_refusal = record->status->outcome == OUTCOME_STREAM_ERROR &&
                      record->facts->content_chunks == 0 && !was_served_before(view);
    int32_t context = record->history->target->max_context;
    bool is_oversize = context > 0 && record->ask.filler_words > context;
    return is_refusal ||
           (is_readable && (record->ask.ignore_eos || record_was_under_pressure(record))) ||
           (is_oversize && record->status->outcome == OUTCOME_CONNECTION_ERROR);
}

/* It is legal, but a client that keeps to the API does not expect it. A 503 for a lone request is
 * not for load. */
static void judge_refusal(const struct exchange_view *view, struct anomalies *anomalies)
{
    const struct record *record = view->record;
    bool is_unavailable = record->status->http_status == HTTP_STATUS_UNAVAILABLE &&
                          !record->had_company && !record->follows_drop;
    if (view->step->validity == VALID && record->facts->content_chunks == 0 &&
        (record_blames_request(record) || is_unavailable) && !says_unsupported(record)) {
        anomalies_add(anomalies, view, CLAIM_SERVED, "refused", "a valid %s is refused: %s",
                      record->ask.stream ? "stream" : "request", record->status->cause)
            ->only_warns = true;
    }
}

static void judge_ending(const struct exchange_view *view, struct anomalies *anomalies)
{
    const struct record *record = view->record;
    enum symptom symptom = record_symptom(record);
    if (record_finished(record) || (record_was_refused(record) && !must_be_served(view)) ||
        may_fail(view)) {
        judge_refusal(view, anomalies);
        return;
    }
    struct description description = record_describe(record);
    const char *account = strchr(description.text, ' ') + 1;
    struct anomaly *anomaly =
        anomalies_add(anomalies, view, CLAIM_ANSWERED,
                      symptom_name(symptom == SYMPTOM_ERROR_EVENT ? SYMPTOM_FAILED : symptom),
                      "%s %s", record->ask.stream ? "a stream" : "a request", account);
    anomaly->symptom = symptom;
    anomaly->only_warns = record_has_readable_error(record) && says_unsupported(record);
    if (record->status->lost_reused_connection) {
        anomaly->fixed_rule = RULE_CONNECTION_AFTER_STREAM;
    }
}

static void add_breach(const struct exchange_view *view, const struct reply_finding *finding,
                       struct anomalies *anomalies)
{
    const struct finding_rule *rule = &finding_rules[finding->finding];
    struct anomaly *anomaly =
        anomalies_add(anomalies, view, CLAIM_FORMED, rule->id, "%s", finding->observed);
    anomaly->symptom = SYMPTOM_MALFORMED;
    anomaly->finding = finding;
    anomaly->only_warns = rule->grade != FINDING_FAILS;
    anomaly->fixed_rule = view->record->choice_count > 1 && !anomaly->only_warns
                              ? RULE_ORDER_INDICES
                              : rule_of_finding(finding->finding);
}

/* What is made of an invalid request is not held to its cap, which may be the invalid part. */
static void judge_form(const struct exchange_view *view, struct anomalies *anomalies)
{
    const struct record *record = view->record;
    const struct reply_finding *finding = record_first_failure(record);
    for (size_t index = 0; finding == NULL && index < record->facts->findings.count; index++) {
        const struct reply_finding *other = &record->facts->findings.items[index];
        finding = finding_rules[other->finding].grade == FINDING_FAILS ? other : NULL;
    }
    if (finding != NULL && (record_symptom(record) == SYMPTOM_MALFORMED || record_is_ok(record)) &&
        (view->step->validity == VALID || finding->finding != FINDING_RUNAWAY)) {
        add_breach(view, finding, anomalies);
    }
    bool may_warn = finding == NULL && record_is_ok(record) && view->step->validity != INVALID;
    for (size_t index = 0; may_warn && index < record->facts->findings.count; index++) {
        add_breach(view, &record->facts->findings.items[index], anomalies);
    }
}

static void judge_promises(const struct exchange_view *view, struct anomalies *anomalies)
{
    const struct promise *promise = NULL;
    for (size_t index = 0; (promise = promise_at(index)) != NULL; index++) {
        enum keeping keeping =
            view->step->validity <= promise->binds_up_to ? promise->judge(view) : KEEPING_UNTOLD;
        if (keeping == KEEPING_KEPT && anomalies->kept_by[index] == 0) {
            anomalies->kept_by[index] = view->number;
        } else if (keeping == KEEPING_BROKEN) {
            struct anomaly *anomaly = anomalies_add(anomalies, view, CLAIM_KEPT, promise->name,
                                                    "the answer %s", promise->breach);
            anomaly->promise = promise;
            anomaly->strength = promise->strength;
            anomaly->only_warns = promise->warns_if_invalid && view->step->validity == INVALID;
            anomaly->fixed_rule = anomaly->only_warns ? RULE_API_ERRORS : promise->fixed_rule;
            anomaly->actual = text_copy(record_text(view->record));
        }
    }
}

/* A request that was sent with nothing else open has waited in no queue. With no gain from
 * batching, each other sequence may still cost it its own time again. */
static void judge_delay(const struct exchange_view *view, struct anomalies *anomalies)
{
    const struct record *record = view->record;
    const struct step *step = view->step;
    if (view->other == NULL || view->other->had_company || step->start.at != AT_ALL_ENDED ||
        step->copies > 1 || step->pause_ns > 0 ||
        record->history->traits->concurrency.streams == 1 ||
        (step->relation != RELATION_TWIN && step->relation != RELATION_REPEAT) ||
        record_tokens(record) > record_tokens(view->other)) {
        return;
    }
    int64_t sequences = 0;
    FOR_EACH_RECORD (each, record->history) {
        sequences += MAX(each->choice_count, 1);
    }
    int64_t alone_ns = record_duration_ns(view->other);
    if (record_duration_ns(record) - record->stalled_ns >
        HELD_UP_NS + MAX(sequences, HELD_UP_TIMES) * alone_ns) {
        anomalies_add(anomalies, view, CLAIM_PACE, "held-up",
                      "a request is held up: it took %s, and %s by itself",
                      units_duration(record_duration_ns(record)).text,
                      units_duration(alone_ns).text)
            ->only_warns = true;
    }
}

static void judge_step(const struct playback *playback, size_t index, struct anomalies *anomalies)
{
    const struct step *step = &playback->scenario->steps.items[index];
    const struct record *first = playback->records[index];
    const struct record *other =
        step->relation != RELATION_NONE ? playback->records[step->other - 1] : NULL;
    other = other != NULL && record_is_ok(other) ? other : NULL;
    cJSON *body = dialect_json(first->body);
    cJSON *other_body = other != NULL ? dialect_json(other->body) : NULL;
    FOR_EACH_IN_BATCH (record, first) {
        struct exchange_view view = {step,  (int32_t)index + 1, record,       body,
                                     other, other_body,         step->dialect};
        judge_ending(&view, anomalies);
        judge_form(&view, anomalies);
        if (!record_is_ok(record)) {
            continue;
        }
        if (!playback->is_relayed) {
            judge_promises(&view, anomalies);
        }
        judge_delay(&view, anomalies);
        if (other != NULL && step->validity != INVALID && step->relation != RELATION_LESSER &&
            (!playback->is_relayed || step->relation != RELATION_PREFIX)) {
            judge_relation(&view, anomalies);
        }
    }
    cJSON_Delete(body);
    cJSON_Delete(other_body);
}

static int compare_gravity(const void *left_item, const void *right_item)
{
    const struct anomaly *left = left_item;
    const struct anomaly *right = right_item;
    if (left->only_warns != right->only_warns) {
        return left->only_warns ? 1 : -1;
    }
    if (left->strength != right->strength) {
        return (int)right->strength - (int)left->strength;
    }
    if (left->claim != right->claim) {
        return (int)left->claim - (int)right->claim;
    }
    return left->step != right->step ? left->step - right->step
                                     : strcmp(left->detail, right->detail);
}

void anomalies_find(const struct playback *playback, struct anomalies *anomalies)
{
    *anomalies = (struct anomalies){0};
    for (size_t index = 0; index < playback->scenario->steps.count; index++) {
        if (playback->records[index] != NULL) {
            judge_step(playback, index, anomalies);
        }
    }
    if (anomalies->all.count > 1) {
        qsort(anomalies->all.items, anomalies->all.count, sizeof(struct anomaly), compare_gravity);
    }
}

void anomalies_free(struct anomalies *anomalies)
{
    for (size_t index = 0; index < anomalies->all.count; index++) {
        free(anomalies->all.items[index].expected);
        free(anomalies->all.items[index].actual);
    }
    free(anomalies->all.items);
    *anomalies = (struct anomalies){0};
}

void anomaly_report(const struct anomaly *anomaly, struct judgement *judgement)
{
    if (anomaly->finding != NULL) {
        verdict_of_finding(judgement, anomaly->symptom, anomaly->record, anomaly->finding);
        return;
    }
    verdict_give(judgement, anomaly->only_warns ? VERDICT_WARN : VERDICT_FAIL, anomaly->symptom,
                 anomaly->record, "%s", anomaly->what.text);
    if (anomaly->claim == CLAIM_SERVED) {
        verdict_explain(judgement, "a valid request is served, or its error says \"not supported\"",
                        "the check of a request is narrower than the API, or the chat template is");
    }
    if (anomaly->expected != NULL) {
        verdict_quote(judgement, "due", anomaly->expected, anomaly->offset);
    }
    if (anomaly->actual != NULL) {
        verdict_quote(judgement, "got", anomaly->actual, anomaly->offset);
    }
}
