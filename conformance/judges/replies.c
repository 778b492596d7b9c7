/* The rules that one ordinary reply can break, with no other to compare it with. */
#include "conformance/judges/judges.h"

#include <inttypes.h>
#include <string.h>

#define EVENT_STREAM "text/event-stream"

/* Each returns whether its rule applied. */
typedef bool reply_judge(struct judgement *judgement, const struct record *record);

static bool has_content(const struct record *record)
{
    return record->facts->content_chunks > 0;
}

/* What a broken reply holds may be anything, such as the prompt. */
static bool has_sound_content(const struct record *record)
{
    return has_content(record) && record_first_failure(record) == NULL;
}

/* Special tokens and hidden reasoning have no text either, but not where the same greedy answer
 * came with an event for each token. */
static bool judge_missing_text(struct judgement *judgement, const struct record *record)
{
    if (record_is_ok(record) && record->account.doubt == DOUBT_NO_TEXT) {
        bool is_lost = false;
        FOR_EACH_RECORD (other, record->history) {
            is_lost |= other->is_ordinary && record_was_served(other) &&
                       !other->account.needs_count && other->ask.stream &&
                       ask_is_same_question(&other->ask, &record->ask);
        }
        verdict_give(judgement, is_lost ? VERDICT_FAIL : VERDICT_WARN, SYMPTOM_WRONG_TEXT, record,
                     "an answer has no text for the tokens that it spent%s",
                     is_lost ? ", though the same request got text" : "");
    }
    return has_content(record);
}

/* Ordinary prompts are far from any context's end. */
static bool judge_early_ending(struct judgement *judgement, const struct record *record)
{
    if (record_is_ok(record) && record->account.doubt == DOUBT_SHORT_OF_CAP &&
        record->account.output < TOKENS_MIN_OWN_CAP) {
        verdict_give(judgement, VERDICT_WARN, SYMPTOM_OWN, record,
                     "an answer finished with '%s' after %d of the %d tokens of its cap",
                     record->facts->finish_reason, record_tokens(record), record->cap);
    }
    return false;
}

static bool judge_any_stream(struct judgement *judgement UNUSED, const struct record *record)
{
    return record->ask.stream && has_content(record);
}

/* A 4xx may be for an option that the target was later found to refuse. */
static bool judge_answered(struct judgement *judgement, const struct record *record,
                           const char *what)
{
    enum symptom symptom = record_symptom(record);
    if (symptom == SYMPTOM_HANG || (symptom == SYMPTOM_FAILED && !record_was_refused(record))) {
        verdict_fail_by_outcome(judgement, record, "%s %s", what,
                                symptom == SYMPTOM_HANG ? "hung" : "failed");
    }
    return has_content(record);
}

static bool judge_lone_stream(struct judgement *judgement, const struct record *record)
{
    return !record->had_company && record->ask.stream &&
           judge_answered(judgement, record, "a lone stream");
}

static bool judge_lone_reply(struct judgement *judgement, const struct record *record)
{
    return !record->had_company && !record->ask.stream &&
           judge_answered(judgement, record, "a lone plain request");
}

static bool judge_in_company(struct judgement *judgement, const struct record *record)
{
    return record->had_company &&
           judge_answered(judgement, record, "one of several simultaneous requests");
}

static bool judge_body_end(struct judgement *judgement, const struct record *record)
{
    if (record_symptom(record) == SYMPTOM_LEFT_OPEN) {
        verdict_fail(judgement, record, "the body stayed open after the last event");
    }
    return judge_any_stream(judgement, record);
}

static bool judge_content_type(struct judgement *judgement, const struct record *record)
{
    const char *type = record->status->content_type;
    if (record->ask.stream && record->status->http_status / 100 == 2 &&
        strncasecmp(type, EVENT_STREAM, strlen(EVENT_STREAM)) != 0) {
        verdict_fail(judgement, record, "a stream has the content type '%s'", type);
    }
    return judge_any_stream(judgement, record);
}

/* Usage is a witness that needs no reference: it counts fewer tokens than there were events, and
 * events that repeat the one before make up the difference. */
static bool judge_doubling(struct judgement *judgement, const struct record *record)
{
    int64_t surplus = (int64_t)record->deltas.count - record->facts->usage.output;
    if (!record_is_ok(record) || record->facts->usage.output <= 0 || surplus <= 0) {
        return false;
    }
    int64_t repeats = 0;
    size_t offset = 0;
    for (size_t index = 1; index < record->deltas.count; index++) {
        const struct delta *delta = &record->deltas.items[index];
        const char *end = record_text(record) + delta[-1].text_end;
        size_t length = delta->text_end - delta[-1].text_end;
        if (length > 1 && length == delta[-1].length && length <= delta[-1].text_end &&
            memcmp(end - length, end, length) == 0) {
            repeats++;
            offset = delta[-1].text_end;
        }
    }
    if (repeats == surplus) {
        verdict_give(judgement, VERDICT_FAIL, SYMPTOM_WRONG_TEXT, record,
                     "a stream doubled text: %zu events for %d tokens by its own usage",
                     record->deltas.count, record_tokens(record));
        verdict_quote(judgement, "text", record_text(record), offset);
    }
    return true;
}

static bool judge_doubling_alone(struct judgement *judgement, const struct record *record)
{
    return !record->had_company && judge_doubling(judgement, record);
}

static bool judge_doubling_in_company(struct judgement *judgement, const struct record *record)
{
    return record->had_company && judge_doubling(judgement, record);
}

static bool judge_foreign_text(struct judgement *judgement, const struct record *record)
{
    const char *text = record_text(record);
    for (int32_t topic = 0; topic < TOPIC_COUNT; topic++) {
        const char *found = strstr(text, topic_marker(topic));
        if (topic != record->ask.topic && found != NULL) {
            verdict_fail(judgement, record,
                         "an answer holds '%s', which only another request's prompt has",
                         topic_marker(topic));
            verdict_quote(judgement, "text", text, (size_t)(found - text));
        }
    }
    FOR_EACH_RECORD (other, record->history) {
        if (record->own_id_returned && text_equal(other->facts->id, record->stray_id)) {
            verdict_fail(judgement, record, "a stream holds an event with the id of #%d",
                         other->number);
        }
    }
    return has_content(record);
}

/* A word is usually at least one token. Where usage keeps to the cap, only twice as many words
 * refute it. With no usage, an event is a token too; a plain reply is allowed a quarter more words,
 * for tokens that hold two. */
bool exceeds_cap(const struct record *record)
{
    const struct usage *usage = &record->facts->usage;
    int32_t cap = record->cap;
    int32_t words = record_words(record);
    if (record->history->target->dialect->may_echo) {
        words -= TOPIC_PROMPT_TOKENS + record->ask.filler_words;
    }
    if (record_has_true_usage(record)) {
        return usage->output - MAX(usage->reasoning, 0) > (int64_t)cap * record->choice_count ||
               words > 2 * cap + 2;
    }
    if (record->choices[0].reasoning.length > 0) {
        return false; /* some servers do not count it against the cap */
    }
    return record->ask.stream ? MIN(words, (int32_t)record->deltas.count) > cap
                              : words > cap + cap / 4 + 1;
}

static bool judge_cap(struct judgement *judgement, const struct record *record)
{
    if (record->cap == 0 || !has_sound_content(record)) {
        return false;
    }
    if (exceeds_cap(record)) {
        verdict_give(judgement, VERDICT_FAIL, SYMPTOM_TOO_LONG, record,
                     "the cap was %d, but the answer has %d tokens", record->cap,
                     MAX(record_tokens(record), record_words(record)));
    }
    /* An answer that ended by itself did not put the cap to the test. */
    return record_hit_cap(record) || record_tokens(record) >= record->cap;
}

/* No tokenizer has two words to a token throughout, and no server two events. */
static bool judge_usage_count(struct judgement *judgement, const struct record *record)
{
    const struct usage *usage = &record->facts->usage;
    if (!has_sound_content(record) || !record->facts->has_usage) {
        return false;
    }
    int32_t events = record->ask.stream ? (int32_t)record->deltas.count : INT32_MAX;
    int32_t least = MIN(events, record_words(record));
    if (usage->output >= 0 && 2 * (usage->output + MAX(usage->reasoning, 0)) + 2 < least) {
        verdict_fail(judgement, record,
                     "usage counts %" PRId64 " completion tokens in an answer of %d words",
                     usage->output, record_words(record));
    }
    return true;
}

/* Beside the findings of the validator, which every rule answers for. */
static reply_judge *const reply_judges[RULE_COUNT] = {
    [RULE_HANG_STREAMED] = judge_lone_stream,
    [RULE_HANG_PLAIN] = judge_lone_reply,
    [RULE_HANG_CONCURRENT] = judge_in_company,
    [RULE_HANG_BODY_ENDS] = judge_body_end,
    [RULE_ORDER_ALONE] = judge_doubling_alone,
    [RULE_ORDER_UNDER_LOAD] = judge_doubling_in_company,
    [RULE_ORDER_EVENTS] = judge_any_stream,
    [RULE_ORDER_NUMBERING] = judge_any_stream,
    [RULE_ORDER_LIFECYCLE] = judge_any_stream,
    [RULE_ORDER_FINAL_TEXT] = judge_any_stream,
    [RULE_ORDER_ISOLATION] = judge_foreign_text,
    [RULE_STREAM_FRAMING] = judge_content_type,
    [RULE_STREAM_JSON] = judge_any_stream,
    [RULE_STREAM_ENDING] = judge_any_stream,
    [RULE_STREAM_NO_ERROR] = judge_any_stream,
    [RULE_API_SHAPE] = judge_missing_text,
    [RULE_API_FINISH_REASON] = judge_early_ending,
    [RULE_API_DELTA_KIND] = judge_any_stream,
    [RULE_API_TOKEN_CAPS] = judge_cap,
    [RULE_API_USAGE] = judge_usage_count,
};

/* A plain reply has no framing and no order of events: what would be those is its shape. */
static enum rule_id rule_of(const struct record *record, const struct reply_finding *finding)
{
    enum rule_id rule = rule_of_finding(finding->finding);
    return record->ask.stream || text_starts_with(rules[rule].id, "api/") ? rule : RULE_API_SHAPE;
}

/* What goes wrong in a reply after its first failure may only follow from that: a broken event
 * leaves a gap in the numbers and in the text. So that is not reported, and not passed. */
static void judge_reply(struct judgement *judgement, const struct record *record)
{
    const struct reply_finding *failure = record_first_failure(record);
    bool is_judged = record_symptom(record) != SYMPTOM_FAILED;
    for (size_t index = 0; is_judged && index < record->facts->findings.count; index++) {
        const struct reply_finding *finding = &record->facts->findings.items[index];
        if (rule_of(record, finding) == judgement->rule &&
            (failure == NULL || finding <= failure)) {
            bool is_of_text = finding->finding == FINDING_FINAL_TEXT_DIFFERS;
            verdict_of_finding(judgement, is_of_text ? SYMPTOM_WRONG_TEXT : SYMPTOM_OWN, record,
                               finding);
        }
    }
    bool follows = false;
    for (size_t index = 0; failure != NULL && index < record->facts->findings.count; index++) {
        const struct reply_finding *finding = &record->facts->findings.items[index];
        follows |= finding > failure && rule_of(record, finding) == judgement->rule;
    }
    if (reply_judges[judgement->rule] != NULL) {
        judgement->replies += reply_judges[judgement->rule](judgement, record) && !follows;
    }
}

void judge_ordinary_replies(const struct history *history, struct judgement *judgement)
{
    FOR_EACH_RECORD (record, history) {
        if (record->ended && record->is_ordinary && !record_met_full_cache(record)) {
            judge_reply(judgement, record);
        }
    }
}

void judge_well_formed(struct judgement *judgement, const struct record *record)
{
    const struct reply_finding *failure = record_first_failure(record);
    if (failure != NULL && record_symptom(record) == SYMPTOM_MALFORMED) {
        bool is_own = rule_of(record, failure) == judgement->rule;
        verdict_of_finding(judgement, is_own ? SYMPTOM_OWN : SYMPTOM_MALFORMED, record, failure);
    }
}
