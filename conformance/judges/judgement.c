/* Reports and their evidence. What is shortened passes through `redacted` first, so that not even
 * the first letters of a secret are kept. */
#include "conformance/judges/judgement.h"

#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <string.h>

enum {
    REQUEST_END_BYTES = 300, /* of each end of a long body */
    WIRE_BYTES = 900,
    QUOTE_LEAD_BYTES = 24,
    QUOTE_BYTES = 72,
    TIMELINE_COMPANIONS = 3,
};

static char *redacted(const struct target *target, const char *bytes, size_t length)
{
    struct buffer text = {0};
    utf8_append_repaired(&text, bytes, length);
    target_redact(target, &text);
    return buffer_take(&text);
}

PRINTF_LIKE(1, 0) static char *formatted(const char *format, va_list arguments)
{
    struct buffer text = {0};
    buffer_vprintf(&text, format, arguments);
    return buffer_take(&text);
}

/* Moves on to the start of a character. */
static const char *whole_from(const char *text)
{
    while ((*text & 0xC0) == 0x80) {
        text++;
    }
    return text;
}

static char *describe_request(const struct record *record)
{
    const char *host = strstr(record->url, "://");
    const char *path = host != NULL ? strchr(host + strlen("://"), '/') : NULL;
    char *body = redacted(record->history->target, record->body, strlen(record->body));
    size_t length = strlen(body);
    struct buffer text = {0};
    path = path != NULL ? path : "/";
    buffer_printf(&text, "POST %.*s ", (int)strcspn(path, "?"), path);
    if (length <= (size_t)3 * REQUEST_END_BYTES) {
        buffer_append_text(&text, body);
    } else {
        buffer_append(&text, body, utf8_whole_prefix(body, REQUEST_END_BYTES));
        buffer_printf(&text, " [%s in all] %s", units_bytes(length).text,
                      whole_from(body + length - REQUEST_END_BYTES));
    }
    free(body);
    return buffer_take(&text);
}

/* The last lines of the body. */
static char *describe_wire(const struct record *record)
{
    const struct buffer *bytes = record->wire.length > 0 ? &record->wire : &record->status->body;
    if (bytes->length == 0) {
        return NULL;
    }
    char *whole = redacted(record->history->target, bytes->data, bytes->length);
    const char *start = whole;
    if (strlen(whole) > WIRE_BYTES) {
        start = whole_from(whole + strlen(whole) - WIRE_BYTES);
        const char *event = strstr(start, "\ndata:");
        start = event != NULL ? event + 1 : start;
    }
    char *wire = text_copy(start);
    free(whole);
    return wire;
}

static void add_moment(struct evidence *evidence, const struct record *record, int64_t time_ns,
                       char *what)
{
    if (time_ns == 0) {
        free(what);
        return;
    }
    struct timeline_entry entry = {time_ns - record->history->started_ns, what};
    struct timeline_entry *slot = ARRAY_ADD(&evidence->timeline);
    for (; slot > evidence->timeline.items && slot[-1].at_ns > entry.at_ns; slot--) {
        slot[0] = slot[-1];
    }
    *slot = entry;
}

static void add_moments(struct evidence *evidence, const struct record *record, bool in_full)
{
    const struct call_status *status = record->status;
    add_moment(
        evidence, record, status->started_ns,
        text_format("#%d sent, %s", record->number, record->ask.stream ? "streamed" : "plain"));
    if (in_full) {
        add_moment(evidence, record, status->headers_ns,
                   text_format("#%d got HTTP %d", record->number, status->http_status));
    }
    if (in_full && record->ask.stream) {
        add_moment(evidence, record, record->facts->first_content_ns,
                   text_format("#%d got its first token", record->number));
        add_moment(
            evidence, record, record->deltas.count > 1 ? record->facts->last_content_ns : 0,
            text_format("#%d got the last of %zu pieces", record->number, record->deltas.count));
    }
    add_moment(evidence, record, status->ended_ns, text_copy(record_describe(record).text));
}

/* The culprit, and the nearest requests that were open with it or dropped before it. */
static void add_timeline(struct evidence *evidence, const struct record *culprit)
{
    const struct record *nearest[TIMELINE_COMPANIONS] = {0};
    size_t count = 0;
    FOR_EACH_RECORD (other, culprit->history) {
        bool is_near = other->number < culprit->number + TIMELINE_COMPANIONS;
        bool bears_on_it = !other->ended || (other->dropped_ns != 0 && culprit->dropped_ns == 0) ||
                           other->status->ended_ns > culprit->status->started_ns;
        if (other != culprit && is_near && bears_on_it &&
            (!culprit->ended || other->status->started_ns < culprit->status->ended_ns)) {
            nearest[count++ % TIMELINE_COMPANIONS] = other;
        }
    }
    add_moments(evidence, culprit, true);
    for (size_t index = 0; index < MIN(count, TIMELINE_COMPANIONS); index++) {
        add_moments(evidence, nearest[index], false);
    }
}

static void add_culprit(struct report *report, const struct record *culprit)
{
    struct evidence *evidence = &report->entry.evidence;
    report->seen_in = culprit->history->rule;
    report->number = culprit->number;
    report->is_plain = !culprit->ask.stream;
    report->under_pressure = record_was_under_pressure(culprit);
    FOR_EACH_RECORD (other, culprit->history) {
        report->after_drop |=
            other->dropped_ns != 0 && other->dropped_ns < culprit->status->ended_ns;
    }
    if (!record_is_ok(culprit)) {
        text_list_add(&evidence->observed, "%s", record_describe(culprit).text);
    }
    evidence->request = describe_request(culprit);
    evidence->wire = describe_wire(culprit);
    add_timeline(evidence, culprit);
}

int verdict_gravity(enum verdict verdict)
{
    static const int gravity[VERDICT_COUNT] = {
        [VERDICT_PASS] = 0, [VERDICT_SKIP] = 1, [VERDICT_INCONCLUSIVE] = 2,
        [VERDICT_WARN] = 3, [VERDICT_FAIL] = 4,
    };
    return gravity[verdict];
}

void verdict_give(struct judgement *judgement, enum verdict verdict, enum symptom symptom,
                  const struct record *culprit, const char *format, ...)
{
    struct report *report = &judgement->reports[symptom];
    struct check_entry *entry = &report->entry;
    judgement->latest = NULL;
    if (entry->summary != NULL && verdict_gravity(verdict) <= verdict_gravity(entry->verdict)) {
        bool is_same = culprit != NULL && culprit->history->rule == report->seen_in &&
                       culprit->number == report->number;
        report->occurrences += verdict == entry->verdict && !is_same;
        return;
    }
    check_entry_free(entry);
    va_list arguments;
    va_start(arguments, format);
    *report = (struct report){{.verdict = verdict, .summary = formatted(format, arguments)},
                              .occurrences = 1,
                              .seen_in = judgement->rule};
    va_end(arguments);
    judgement->latest = report;
    if (verdict_gravity(verdict) < verdict_gravity(VERDICT_WARN)) {
        return;
    }
    entry->evidence.expected = text_copy(rules[judgement->rule].expected);
    entry->evidence.usually = text_copy(rules[judgement->rule].usually);
    if (culprit != NULL) {
        add_culprit(report, culprit);
    }
}

static void replace(char **text, char *replacement)
{
    free(*text);
    *text = replacement;
}

void verdict_explain(struct judgement *judgement, const char *expected, const char *usually)
{
    if (judgement->latest != NULL) {
        replace(&judgement->latest->entry.evidence.expected, text_copy(expected));
        replace(&judgement->latest->entry.evidence.usually, text_copy(usually));
    }
}

void verdict_of_finding(struct judgement *judgement, enum symptom symptom,
                        const struct record *record, const struct reply_finding *finding)
{
    const struct finding_rule *rule = &finding_rules[finding->finding];
    verdict_give(judgement, rule->grade == FINDING_FAILS ? VERDICT_FAIL : VERDICT_WARN, symptom,
                 record, "%s", finding->observed);
    if (judgement->latest == NULL) {
        return;
    }
    verdict_explain(judgement, rule->expected, rule->usually);
    if (finding->excerpt != NULL) {
        replace(&judgement->latest->entry.evidence.wire,
                redacted(judgement->target, finding->excerpt, strlen(finding->excerpt)));
    }
}

void verdict_observe(struct judgement *judgement, const char *format, ...)
{
    if (judgement->latest != NULL) {
        va_list arguments;
        va_start(arguments, format);
        *ARRAY_ADD(&judgement->latest->entry.evidence.observed) = formatted(format, arguments);
        va_end(arguments);
    }
}

void verdict_quote(struct judgement *judgement, const char *label, const char *text, size_t offset)
{
    char *safe = redacted(judgement->target, text, strlen(text));
    size_t skipped = MIN(offset - MIN(offset, QUOTE_LEAD_BYTES), strlen(safe));
    const char *start = whole_from(safe + skipped);
    size_t length = utf8_whole_prefix(start, MIN(strlen(start), QUOTE_BYTES));
    verdict_observe(judgement, "%s: %s\"%.*s\"%s", label, skipped > 0 ? "..." : "", (int)length,
                    start, start[length] != '\0' ? "..." : "");
    free(safe);
}

struct report *judgement_gravest(struct judgement *judgement)
{
    struct report *gravest = NULL;
    for (size_t symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        struct report *report = &judgement->reports[symptom];
        if (report->entry.summary != NULL &&
            (gravest == NULL ||
             verdict_gravity(report->entry.verdict) > verdict_gravity(gravest->entry.verdict))) {
            gravest = report;
        }
    }
    return gravest;
}

bool judgement_fails(const struct judgement *judgement)
{
    bool fails = false;
    for (size_t symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        fails |= judgement->reports[symptom].entry.verdict == VERDICT_FAIL;
    }
    return fails;
}

void judgement_take_objections(struct judgement *into, struct judgement *from)
{
    for (size_t symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        int gravity = verdict_gravity(from->reports[symptom].entry.verdict);
        if (gravity >= verdict_gravity(VERDICT_WARN) &&
            gravity > verdict_gravity(into->reports[symptom].entry.verdict)) {
            check_entry_free(&into->reports[symptom].entry);
            into->reports[symptom] = from->reports[symptom];
            from->reports[symptom] = (struct report){0};
        }
    }
}

void judgement_clear(struct judgement *judgement)
{
    for (size_t symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        check_entry_free(&judgement->reports[symptom].entry);
    }
    judgement->latest = NULL;
}
