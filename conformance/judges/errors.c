/* api/: a bad request gets an error that can be read, and the embeddings route gets none. */
#include "conformance/judges/judges.h"
#include "lib/base/http_status.h"

/* The verdict for answering it as if nothing were wrong. A server with one model may answer to any
 * name, and one that names no limit may take any prompt. */
static enum verdict grade_of_serving(const struct record *record)
{
    if (record->ask.flaw == FLAW_JSON) {
        return VERDICT_FAIL;
    }
    return record->ask.filler_words > 0 && record->history->target->max_context > 0 ? VERDICT_WARN
                                                                                    : VERDICT_PASS;
}

static void judge_error(struct judgement *judgement, const struct record *record)
{
    const struct call_status *status = record->status;
    const char *what = record->ask.label;
    enum verdict served = grade_of_serving(record);
    /* A 413 is often from a proxy, in HTML; the status says it all. */
    if (record_was_rejected(record) || status->http_status == HTTP_STATUS_TOO_LARGE) {
        return;
    }
    if (record_is_ok(record) || record->facts->content_chunks > 0) {
        if (served != VERDICT_PASS) {
            verdict_give(judgement, served, SYMPTOM_OWN, record, "%s was answered with no error",
                         what);
        }
    } else if (status->outcome == OUTCOME_STREAM_ERROR) {
        verdict_warn(judgement, record, "%s got HTTP 200 and an error inside, where a 4xx was due",
                     what);
    } else if (status->outcome != OUTCOME_HTTP_ERROR) {
        /* A server may close on an upload that it will not take. */
        bool cut_upload =
            record->ask.filler_words > 0 && status->headers_ns == 0 && !record_hung(record);
        verdict_give(judgement, cut_upload ? VERDICT_WARN : VERDICT_FAIL,
                     served == VERDICT_FAIL ? SYMPTOM_OWN : record_symptom(record), record,
                     "%s got no readable error", what);
    } else if (!record_has_readable_error(record)) {
        verdict_give(judgement, record_was_refused(record) ? VERDICT_WARN : VERDICT_FAIL,
                     SYMPTOM_OWN, record, "%s got HTTP %d with no error in JSON", what,
                     status->http_status);
    } else if (!record_was_refused(record)) {
        verdict_warn(judgement, record, "%s got HTTP %d, where a 4xx was due", what,
                     status->http_status);
    }
}

void judge_errors(const struct history *history, struct judgement *judgement)
{
    bool has_oversize = false;
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == PURPOSE_SUBJECT) {
            judge_error(judgement, record);
            has_oversize |= record->ask.filler_words > 0;
        }
    }
    verdict_pass(judgement, "bad JSON%s were each refused readably, or served",
                 has_oversize ? ", an unknown model and an oversize prompt"
                              : " and an unknown model");
}

/* A server that answers every path with a completion has no such route either. */
static bool is_completion(const struct record *record)
{
    cJSON *body = json_parse(buffer_text(&record->wire), record->wire.length, &(struct error){0});
    bool is_one = record->ask.dialect != NULL && record->status->outcome == OUTCOME_MALFORMED &&
                  body != NULL && record->history->target->dialect->recognizes(body);
    cJSON_Delete(body);
    return is_one;
}

bool shows_no_embeddings(const struct record *record)
{
    return record_was_refused(record) || record_finds_no_service(record) ||
           record->status->http_status == HTTP_STATUS_NOT_IMPLEMENTED || is_completion(record);
}

static void judge_embedding(struct judgement *judgement, const struct record *record,
                            const struct record *sound)
{
    const char *what = record->ask.label;
    size_t got = record->choices[MAX(record->ask.choices, 1) - 1].vector.count;
    if (record_was_refused(record)) {
        verdict_warn(judgement, record, "embeddings were refused for %s", what);
    } else if (sound == NULL && record_has_readable_error(record)) {
        /* Servers with no embedding model say so with all kinds of status. */
        verdict_warn(judgement, record,
                     "embeddings got HTTP %d, where a server that has none answers 4xx or 501",
                     record->status->http_status);
    } else if (record_finding(record, FINDING_BAD_CHOICE_INDEX) != NULL) {
        verdict_give(judgement, VERDICT_FAIL, SYMPTOM_WRONG_INDEX, record,
                     "embeddings have wrong indices for %s", what);
    } else if (!record_is_ok(record) && !record_was_rejected(record)) {
        verdict_fail_by_outcome(judgement, record, "embeddings failed for %s", what);
    } else if (sound != NULL && record_is_ok(record) && got != sound->choices[0].vector.count) {
        verdict_fail(judgement, record, "an embedding has %zu dimensions for %s, and %zu otherwise",
                     got, what, sound->choices[0].vector.count);
    }
}

void judge_embeddings(const struct history *history, struct judgement *judgement)
{
    const struct record *first = history_first(history, PURPOSE_SUBJECT);
    if (first != NULL && shows_no_embeddings(first)) {
        verdict_skip(judgement, "the target has no embeddings: %s", first->status->cause);
        return;
    }
    const struct record *sound = NULL;
    struct text_list worked = {0};
    bool has_base64 = false;
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose == PURPOSE_SUBJECT && record_is_ok(record)) {
            sound = sound != NULL ? sound : record;
            has_base64 |= record->choices[0].came_as_base64;
            text_list_add(&worked, "%s", record->ask.label);
        }
    }
    FOR_EACH_RECORD (record, history) {
        if (record->ask.purpose != PURPOSE_SUBJECT) {
            continue;
        }
        judge_embedding(judgement, record, sound);
        if (!text_list_has(&worked, record->ask.label)) {
            verdict_inconclusive(judgement, "no embedding came for %s", record->ask.label);
        }
    }
    if (sound != NULL) {
        verdict_pass(judgement, "%zu dimensions, singly, batched and %s",
                     sound->choices[0].vector.count,
                     has_base64 ? "as base64" : "as numbers when base64 is asked for");
    }
    text_list_free(&worked);
}
