#include "conformance/scenario/capture.h"

#include "lib/base/units.h"

#include <string.h>

/* Shorter pauses between requests are Weir's own work, and no part of the stimulus. */
#define MEANT_PAUSE_NS (20 * NS_PER_MS)
#define IDLE_NS (900 * NS_PER_MS)

enum {
    /* Of a long history, so many before the failure are kept: a burst, and what led up to it. */
    MAX_CAPTURED = 320
};

static bool overlap(const struct record *left, const struct record *right)
{
    return left->status->started_ns < right->status->ended_ns &&
           right->status->started_ns < left->status->ended_ns;
}

/* A target that went down may have failed earlier requests than the one that a judge cites. */
static const struct record *find_victim(const struct history *history, const struct record *culprit)
{
    const struct record *victim = NULL;
    FOR_EACH_RECORD (record, history) {
        if (history_ends_down(history) && !record_finished(record) && !record_was_refused(record) &&
            (victim == NULL || record->status->ended_ns < victim->status->ended_ns)) {
            victim = record;
        }
    }
    if (victim == NULL && history_ends_down(history)) {
        return history->last;
    }
    victim = victim != NULL ? victim : culprit;
    victim = victim != NULL ? victim : history_last(history, PURPOSE_SUBJECT);
    return victim != NULL ? victim : history->last;
}

/* The last client that left before the victim's answer stopped; else the last unusual request. */
static const struct record *find_cause(const struct record *victim)
{
    const struct record *leaver = NULL;
    const struct record *unusual = NULL;
    bool is_harmed = history_ends_down(victim->history) || victim->ask.purpose != PURPOSE_SUBJECT;
    FOR_EACH_RECORD (record, victim->history) {
        if (record->dropped_ns != 0 && record->dropped_ns <= victim->status->ended_ns &&
            (record->number <= victim->number || overlap(record, victim)) &&
            (leaver == NULL || record->dropped_ns > leaver->dropped_ns)) {
            leaver = record;
        }
        if (record->number <= victim->number && record->ask.purpose == PURPOSE_SUBJECT &&
            !ask_is_ordinary(&record->ask)) {
            unusual = record;
        }
    }
    return leaver != NULL && victim->dropped_ns == 0 ? leaver
           : unusual != NULL && is_harmed            ? unusual
                                                     : victim;
}

static void describe_options(struct buffer *out, const struct ask *ask)
{
    char *long_prompt = text_format("a prompt of %s words", units_count(ask->filler_words).text);
    const struct {
        bool is_used;
        const char *words;
    } options[] = {
        {ask->flaw != FLAW_NONE, ask->label},
        {ask->filler_words > 0, long_prompt},
        {ask->repeats_prompt, "a prompt that came before"},
        {ask->prompts != NULL, "a list of prompts"},
        {ask->choices > 1 && ask->prompts == NULL, "several choices"},
        {ask->sampling == SAMPLING_FORCED, "`logit_bias`"},
        {ask->sampling == SAMPLING_SEEDED, "a seed"},
        {ask->stop != NULL, "a stop string"},
        {ask->tools != TOOLS_NONE, "tools"},
        {ask->extra == EXTRA_LOGPROBS, "logprobs"},
        {ask->extra == EXTRA_REASONING, "reasoning"},
        {ask->extra == EXTRA_OTHER_CAP_NAME, "`max_completion_tokens`"},
        {ask->extra == EXTRA_UNKNOWN_MEMBER, "no cap and an unknown member"},
        {ask->extra == EXTRA_BASE64, "base64"},
        {ask->shares_connection, "a connection that is kept alive"},
    };
    const char *link = " with ";
    for (size_t index = 0; index < COUNT_OF(options); index++) {
        if (options[index].is_used && options[index].words != NULL) {
            buffer_printf(out, "%s%s", link, options[index].words);
            link = " and ";
        }
    }
    free(long_prompt);
}

static void describe_client(struct buffer *out, const struct record *record)
{
    if (record->paused_ns != 0) {
        buffer_append_text(out, " whose client stops reading");
    } else if (record->dropped_ns != 0) {
        buffer_printf(out, " whose client %s ",
                      record->ask.drop.style == DROP_WITH_RESET ? "resets the connection"
                                                                : "leaves");
        if (record->ask.drop.moment == DROP_AT_THE_END) {
            buffer_append_text(out, "at the end of its answer");
        } else if (record->deltas.count > 0) {
            buffer_printf(out, "after %zu token%s", record->deltas.count,
                          text_plural(record->deltas.count));
        } else {
            buffer_printf(out, "after %s, before any token",
                          units_duration(record->dropped_ns - record->status->started_ns).text);
        }
    }
}

static char *describe_trigger(const struct record *cause)
{
    struct buffer text = {0};
    int32_t company = 0;
    int64_t busy_ns = 0;
    FOR_EACH_RECORD (other, cause->history) {
        company += other != cause && overlap(other, cause);
        busy_ns = other->number < cause->number ? MAX(busy_ns, other->status->ended_ns) : busy_ns;
    }
    buffer_append_text(&text, cause->ask.stream ? "a stream" : "a request");
    if (cause->ask.dialect != NULL) {
        buffer_printf(&text, " to %s", cause->ask.dialect->plain_path);
    }
    describe_options(&text, &cause->ask);
    describe_client(&text, cause);
    if (company > 0) {
        buffer_printf(&text, ", beside %d other%s", company, text_plural((size_t)company));
    } else if (busy_ns != 0 && cause->status->started_ns - busy_ns > IDLE_NS) {
        buffer_printf(&text, ", after %s of idleness",
                      units_duration(cause->status->started_ns - busy_ns).text);
    } else if (history_ends_down(cause->history) && cause->dropped_ns == 0 &&
               ask_is_ordinary(&cause->ask)) {
        buffer_printf(&text, ", after %d other%s in this check", cause->number - 1,
                      text_plural((size_t)cause->number - 1));
    } else {
        buffer_append_text(&text, ", alone");
    }
    return buffer_take(&text);
}

/* With placeholders for the model and the filler, and without the user's extra body. */
static char *capture_body(const struct record *record)
{
    const struct target *target = record->history->target;
    cJSON *body = dialect_json(record->body);
    if (!cJSON_IsObject(body)) {
        cJSON_Delete(body);
        return text_copy(record->body);
    }
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, target->extra_body) {
        cJSON_DeleteItemFromObjectCaseSensitive(body, member->string);
    }
    if (text_equal(json_get_text(body, "model"), target->model)) {
        cJSON_ReplaceItemInObjectCaseSensitive(body, "model", cJSON_CreateString("{{model}}"));
    }
    struct buffer text = {0};
    struct buffer filler = {0};
    json_write(&text, body);
    scenario_append_filler(&filler, record->ask.filler_words, record->ask.filler_seed);
    const char *found = filler.length > 0 ? strstr(text.data, filler.data) : NULL;
    char *captured = found == NULL ? text_copy(text.data)
                                   : text_format("%.*s{{filler %d %u}}%s", (int)(found - text.data),
                                                 text.data, record->ask.filler_words,
                                                 record->ask.filler_seed, found + filler.length);
    buffer_free(&filler);
    buffer_free(&text);
    cJSON_Delete(body);
    return captured;
}

static struct moment capture_leaving(const struct record *record, int32_t own)
{
    if (record->dropped_ns == 0) {
        return (struct moment){AT_NONE};
    }
    if (record->ask.drop.moment == DROP_AT_THE_END) {
        return (struct moment){AT_LAST_TOKEN, own};
    }
    if (record->deltas.count > 0) {
        return (struct moment){AT_TOKEN, own, (int32_t)record->deltas.count};
    }
    int64_t delay_ns =
        MAX(record->dropped_ns - MAX(record->status->sent_ns, record->status->started_ns), 0);
    return (struct moment){AT_SENT, own, 0, roundup(delay_ns, 100 * NS_PER_US)};
}

struct capture {
    struct scenario scenario;
    const struct record *previous;
    int64_t busy_ns; /* until when the captured requests were open */
};

static struct moment capture_start(const struct capture *capture, const struct record *record)
{
    const struct record *previous = capture->previous;
    if (previous == NULL) {
        return (struct moment){AT_NONE};
    }
    int64_t started_ns = record->status->started_ns;
    int32_t step = (int32_t)capture->scenario.steps.count;
    struct moment moment = {AT_SENT, step, 0, started_ns - previous->status->started_ns};
    if (capture->busy_ns <= started_ns) {
        moment = (struct moment){AT_ALL_ENDED, .delay_ns = started_ns - capture->busy_ns};
    } else if (previous->status->ended_ns <= started_ns) {
        moment = (struct moment){AT_ENDED, step, 0, started_ns - previous->status->ended_ns};
    } else if (previous->deltas.count > 0 && previous->facts->first_content_ns <= started_ns) {
        moment = (struct moment){AT_TOKEN, step, 1, started_ns - previous->facts->first_content_ns};
    }
    moment.delay_ns =
        moment.delay_ns < MEANT_PAUSE_NS ? 0 : moment.delay_ns / NS_PER_MS * NS_PER_MS;
    return moment;
}

/* Returns its step. Equal requests of one batch are copies of one. */
static int32_t capture_record(struct capture *capture, const struct record *record)
{
    struct scenario *scenario = &capture->scenario;
    const struct record *previous = capture->previous;
    const struct ask *ask = &record->ask;
    if (previous != NULL && previous->batch == record->batch &&
        text_equal(previous->body, record->body) &&
        (previous->dropped_ns == 0) == (record->dropped_ns == 0)) {
        scenario->steps.items[scenario->steps.count - 1].copies++;
    } else {
        bool is_invalid = ask->flaw != FLAW_NONE || record_was_refused(record);
        int64_t pause_ns =
            (record->resumed_ns != 0 ? record->resumed_ns : record->status->ended_ns) -
            record->paused_ns;
        scenario_add(scenario,
                     (struct step){
                         ask->dialect != NULL ? ask->dialect : record->history->target->dialect,
                         ask->stream,
                         capture_body(record),
                         .shares_connection = ask->shares_connection,
                         .start = capture_start(capture, record),
                         .leave = capture_leaving(record, (int32_t)scenario->steps.count + 1),
                         .resets = ask->drop.style == DROP_WITH_RESET,
                         .pause_ns = record->paused_ns != 0 ? roundup(pause_ns, NS_PER_MS) : 0,
                         .validity = is_invalid ? INVALID : VALID,
                     });
        capture->previous = record;
    }
    capture->busy_ns = MAX(capture->busy_ns, record->status->ended_ns);
    return (int32_t)scenario->steps.count;
}

static const struct record *find_reference(const struct record *victim)
{
    const struct record *reference = NULL;
    FOR_EACH_RECORD (record, victim->history) {
        bool is_one = record->ask.purpose == PURPOSE_REFERENCE && record_is_ok(record) &&
                      record->number < victim->number &&
                      ask_is_same_question(&record->ask, &victim->ask);
        reference = is_one ? record : reference;
    }
    return reference;
}

static struct scenario_failure choose_claim(const struct record *victim, enum symptom symptom,
                                            bool has_reference)
{
    const struct reply_finding *finding = record_first_failure(victim);
    if (history_ends_down(victim->history)) {
        return (struct scenario_failure){
            CLAIM_ALIVE, .detail = text_copy(history_death_detail(victim->history))};
    }
    if (!record_finished(victim) && !record_was_refused(victim) && victim->ask.flaw != FLAW_PATH) {
        return (struct scenario_failure){CLAIM_ANSWERED};
    }
    if (finding != NULL) {
        return (struct scenario_failure){CLAIM_FORMED,
                                         .detail = text_copy(finding_rules[finding->finding].id)};
    }
    if (symptom == SYMPTOM_TOO_LONG ||
        (victim->ask.stop != NULL && strstr(record_text(victim), victim->ask.stop) != NULL)) {
        return (struct scenario_failure){
            CLAIM_KEPT, .detail = text_copy(symptom == SYMPTOM_TOO_LONG ? "cap" : "stop")};
    }
    return has_reference ? (struct scenario_failure){CLAIM_SAME, .detail = text_copy("text")}
                         : (struct scenario_failure){CLAIM_CHECK};
}

/* A lone, ordinary request that goes wrong needs nothing before it, unless the target was idle. */
static bool is_captured(const struct record *record, const struct record *cause,
                        const struct record *victim, enum capture_extent extent)
{
    if (extent != CAPTURE_ALL) {
        return record == cause || (extent == CAPTURE_COMPANY && overlap(record, cause));
    }
    bool leads_up =
        record->number <= victim->number && record->number > victim->number - MAX_CAPTURED;
    return leads_up || record == cause || overlap(record, victim);
}

struct scenario capture_failure(const struct history *history, const struct record *culprit,
                                enum symptom symptom, enum capture_extent extent)
{
    struct capture capture = {0};
    const struct record *victim = find_victim(history, culprit);
    if (victim == NULL) {
        return capture.scenario;
    }
    const struct record *cause = find_cause(victim);
    const struct record *reference = symptom == SYMPTOM_WRONG_TEXT ? find_reference(victim) : NULL;
    struct scenario_failure failure = choose_claim(victim, symptom, reference != NULL);
    failure.claim = culprit == NULL && failure.claim != CLAIM_ALIVE ? CLAIM_CHECK : failure.claim;
    bool stands_alone = cause == victim && !victim->ask.shares_connection &&
                        history->rule != RULE_EXPLORE_IDLE && failure.claim != CLAIM_ALIVE &&
                        failure.claim != CLAIM_CHECK;
    extent = stands_alone ? MIN(extent, CAPTURE_COMPANY) : extent;
    FOR_EACH_RECORD (record, history) {
        if ((record == reference || is_captured(record, cause, victim, extent)) &&
            record->ask.flaw != FLAW_PATH) {
            int32_t step = capture_record(&capture, record);
            failure.step = record == victim && failure.claim != CLAIM_ALIVE ? step : failure.step;
            failure.other = record == reference ? step : failure.other;
        }
    }
    if (failure.claim == CLAIM_SAME && failure.step > 0) {
        struct step *step = &capture.scenario.steps.items[failure.step - 1];
        step->relation = step->stream ? RELATION_TWIN : RELATION_REPEAT;
        step->other = failure.other;
    }
    capture.scenario.failure = failure;
    capture.scenario.trigger = describe_trigger(cause);
    return capture.scenario;
}
