#include "tests/conformance/histories.h"

#include <string.h>

struct made_up *made_up_create(enum rule_id rule)
{
    struct made_up *made_up = MEMORY_NEW(struct made_up, 1);
    made_up->target.dialect = &chat_dialect;
    made_up->traits = (struct traits){
        .streams.works = true,
        .plain.works = true,
        .pairs.works = true,
        .first_token_ns = MADE_UP_TOKEN_NS,
        .token_ns = MADE_UP_TOKEN_NS,
        .concurrency = {.streams = 8, .is_limit = true, .gain = 8, .fill_ns = MADE_UP_TOKEN_NS},
        .long_answer = {.measured = true, .tokens = 500, .duration_ns = 5 * NS_PER_S},
    };
    made_up->history = (struct history){rule, &made_up->target, &made_up->traits};
    made_up->now_ns = NS_PER_S;
    return made_up;
}

void made_up_destroy(struct made_up *made_up)
{
    for (struct record *record = made_up->history.first; record != NULL; record = record->next) {
        buffer_free(&status_of(record)->body);
        free(record->status->cause);
        free(record->facts->findings.items);
        free(status_of(record));
        free(facts_of(record));
    }
    history_free(&made_up->history);
    free(made_up);
}

struct call_status *status_of(struct record *record)
{
    return (struct call_status *)record->status;
}

struct reply_facts *facts_of(struct record *record)
{
    return (struct reply_facts *)record->facts;
}

void add_finding(struct record *record, enum finding finding)
{
    static char observed[] = "a made-up finding";
    *ARRAY_ADD(&facts_of(record)->findings) = (struct reply_finding){finding, .observed = observed};
}

static void add_text(struct record *record, const char *text)
{
    struct reply_facts *facts = facts_of(record);
    buffer_append_text(&record->choices[0].text, text);
    for (size_t at = 0; text[at] != '\0';) {
        size_t length = 1 + strcspn(text + at + 1, " ");
        at += length;
        facts->last_content_ns =
            record->status->started_ns + ++facts->content_chunks * MADE_UP_TOKEN_NS;
        facts->first_content_ns = record->status->started_ns + MADE_UP_TOKEN_NS;
        *ARRAY_ADD(&record->deltas) = (struct delta){facts->last_content_ns, length, at};
    }
}

struct record *made_up_add(struct made_up *made_up, struct sketch sketch)
{
    struct record *before = made_up->history.last;
    struct record *record = history_add(&made_up->history, sketch.ask, !sketch.joins);
    struct call_status *status = MEMORY_NEW(struct call_status, 1);
    struct reply_facts *facts = MEMORY_NEW(struct reply_facts, 1);
    bool responds = sketch.outcome != OUTCOME_CONNECTION_ERROR &&
                    (sketch.outcome != OUTCOME_HANG || sketch.text != NULL);
    int64_t started_ns = sketch.joins ? before->status->started_ns : made_up->now_ns;
    *status = (struct call_status){
        .started_ns = started_ns,
        .sent_ns = started_ns,
        .headers_ns = responds ? started_ns : 0,
        .http_status = sketch.http_status != 0 ? sketch.http_status : responds * 200,
        .content_type = "text/event-stream",
        .outcome = sketch.outcome,
        .cause = text_copy(sketch.body != NULL ? sketch.body : "made up"),
    };
    buffer_append_text(&status->body, sketch.body != NULL ? sketch.body : "");
    *facts = (struct reply_facts){.finished = sketch.outcome == OUTCOME_OK,
                                  .finish = sketch.finish,
                                  .has_usage = sketch.usage > 0,
                                  .usage = {-1, sketch.usage > 0 ? sketch.usage : -1, -1, -1, -1}};
    record->status = status;
    record->facts = facts;
    add_text(record, sketch.text != NULL ? sketch.text : "");
    status->ended_ns = MAX(facts->last_content_ns, started_ns) + 1;
    made_up->now_ns = MAX(made_up->now_ns, status->ended_ns + 1);
    if (sketch.joins) {
        before->had_company = record->had_company = true;
    }
    record->cap = sketch.ask.tokens;
    record->choice_count = MAX(sketch.ask.choices, 1);
    record->url = text_copy("http://target/path");
    record->body = text_copy("{}");
    record->dropped_ns = sketch.outcome == OUTCOME_CANCELLED ? status->ended_ns - 1 : 0;
    record->is_ordinary = ask_is_ordinary(&sketch.ask);
    record->ended = true;
    record->answer = record_make_answer(record);
    return record;
}

void made_up_reference(struct made_up *made_up, struct ask question, const char *text)
{
    question.purpose = PURPOSE_REFERENCE;
    question.stream = false;
    for (int count = 0; count < 3; count++) {
        made_up_add(made_up, (struct sketch){question, .text = text});
    }
}

void check_judged(const struct made_up *made_up, judge_function *judge, enum verdict verdict,
                  const char *part, const char *file, int line)
{
    struct judgement judgement = {made_up->history.rule, &made_up->target};
    judge(&made_up->history, &judgement);
    const struct report *report = judgement_gravest(&judgement);
    enum verdict given = report != NULL ? report->entry.verdict : VERDICT_PASS;
    const char *summary = report != NULL ? report->entry.summary : "";
    bool agrees = given == verdict && strstr(summary, part) != NULL;
    if (!agrees) {
        print_error("expected %s with '%s', not %s: %s\n", verdict_name(verdict), part,
                    verdict_name(given), summary);
    }
    judgement_clear(&judgement);
    if (!agrees) {
        _fail(file, line);
    }
}
