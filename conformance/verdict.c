/* Verdicts and their evidence. What is shortened passes through `redacted` first, so that not even
 * the first letters of a secret are kept. */
#include "conformance/verdict.h"

#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <stdio.h>
#include <string.h>

enum {
    REQUEST_END_BYTES = 300, /* of each end of a long body */
    WIRE_BYTES = 900,
    QUOTE_LEAD_BYTES = 24,
    QUOTE_BYTES = 72,
    TIMELINE_COMPANIONS = 3,
};

static const int gravity[VERDICT_COUNT] = {
    [VERDICT_PASS] = 0, [VERDICT_SKIP] = 1, [VERDICT_INCONCLUSIVE] = 2,
    [VERDICT_WARN] = 3, [VERDICT_FAIL] = 4,
};

static char *redacted(const struct run *run, const char *bytes, size_t length)
{
    struct buffer text = {0};
    utf8_append_repaired(&text, bytes, length);
    target_redact(run->target, &text);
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

static void tell_hang(struct buffer *story, const struct probe *probe)
{
    const struct call_status *status = probe->status;
    int64_t last_ns =
        MAX(MAX(status->started_ns, status->headers_ns), probe->facts->last_progress_ns);
    if (status->headers_ns == 0) {
        buffer_append_text(story, "got no response");
    } else if (probe->facts->finished || probe->facts->done) {
        buffer_append_text(story, "got its last event, but the body stayed open");
    } else if (probe->pieces.count == 0) {
        buffer_printf(story, "got HTTP %d, then no token", status->http_status);
    } else {
        buffer_printf(story, "got %zu token%s, then no more", probe->pieces.count,
                      text_plural(probe->pieces.count));
    }
    buffer_printf(story, " for %s", units_duration(status->ended_ns - last_ns).text);
}

struct probe_story probe_story(const struct probe *probe)
{
    const struct call_status *status = probe->status;
    struct buffer text = {0};
    buffer_printf(&text, "#%d ", probe->number);
    if (!probe->ended) {
        buffer_append_text(&text, "is still open");
    } else if (status->outcome == OUTCOME_OK) {
        buffer_printf(&text, "finished in %s%s", units_duration(probe_duration_ns(probe)).text,
                      probe_was_served(probe) ? "" : ", with no content");
    } else if (status->outcome == OUTCOME_CANCELLED) {
        buffer_append_text(&text, "was dropped on purpose");
    } else if (status->outcome == OUTCOME_HANG) {
        tell_hang(&text, probe);
    } else {
        buffer_printf(&text, "ended as %s: %s", outcome_name(status->outcome), status->cause);
    }
    struct probe_story story;
    size_t length = utf8_whole_prefix(text.data, MIN(text.length, sizeof story.text - 1));
    snprintf(story.text, sizeof story.text, "%.*s", (int)length, text.data);
    buffer_free(&text);
    return story;
}

static char *describe_request(const struct probe *probe)
{
    const char *host = strstr(probe->url, "://");
    const char *path = host != NULL ? strchr(host + strlen("://"), '/') : NULL;
    char *body = redacted(probe->run, probe->body, strlen(probe->body));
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
static char *describe_wire(const struct probe *probe)
{
    const struct buffer *bytes = probe->wire.length > 0 ? &probe->wire : &probe->status->body;
    if (bytes->length == 0) {
        return NULL;
    }
    char *whole = redacted(probe->run, bytes->data, bytes->length);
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

static void add_moment(struct check_context *check, int64_t time_ns, char *what)
{
    if (time_ns == 0) {
        free(what);
        return;
    }
    struct evidence *evidence = &check->entry.evidence;
    struct timeline_entry entry = {time_ns - check->run->current->started_ns, what};
    struct timeline_entry *slot = ARRAY_ADD(&evidence->timeline);
    for (; slot > evidence->timeline.items && slot[-1].at_ns > entry.at_ns; slot--) {
        slot[0] = slot[-1];
    }
    *slot = entry;
}

static void add_moments(struct check_context *check, const struct probe *probe, bool in_full)
{
    const struct call_status *status = probe->status;
    add_moment(
        check, status->started_ns,
        text_format("#%d sent, %s", probe->number, probe->ask.stream ? "streamed" : "plain"));
    if (in_full) {
        add_moment(check, status->headers_ns,
                   text_format("#%d got HTTP %d", probe->number, status->http_status));
    }
    if (in_full && probe->ask.stream) {
        add_moment(check, probe->facts->first_content_ns,
                   text_format("#%d got its first token", probe->number));
        add_moment(
            check, probe->pieces.count > 1 ? probe->facts->last_content_ns : 0,
            text_format("#%d got the last of %zu pieces", probe->number, probe->pieces.count));
    }
    add_moment(check, status->ended_ns, text_copy(probe_story(probe).text));
}

/* The culprit, and the nearest requests that were open with it or dropped before it. */
static void add_timeline(struct check_context *check, const struct probe *culprit)
{
    const struct run *run = check->run;
    int companions = 0;
    add_moments(check, culprit, true);
    for (size_t index = run->probes.count; index-- > 0 && companions < TIMELINE_COMPANIONS;) {
        const struct probe *other = run->probes.items[index];
        bool is_near = other->number < culprit->number + TIMELINE_COMPANIONS;
        bool bears_on_it = !other->ended || (other->dropped_ns != 0 && culprit->dropped_ns == 0) ||
                           other->status->ended_ns > culprit->status->started_ns;
        if (other != culprit && is_near && bears_on_it &&
            (!culprit->ended || other->status->started_ns < culprit->status->ended_ns)) {
            add_moments(check, other, false);
            companions++;
        }
    }
}

static void gather_evidence(struct check_context *check, const struct probe *culprit)
{
    const struct run *run = check->run;
    struct evidence *evidence = &check->entry.evidence;
    bool seen_elsewhere = run->current != check && run->begun_count > 0;
    evidence->expected = text_copy(check->rule->expected);
    evidence->usually = text_copy(check->rule->usually);
    evidence->repeat =
        text_format("%s --only %s%s%s", run->settings->command, check->rule->id,
                    seen_elsewhere ? "," : "", seen_elsewhere ? run->current->rule->id : "");
    if (culprit == NULL) {
        return;
    }
    if (!probe_is_ok(culprit)) {
        text_list_add(&evidence->observed, "%s", probe_story(culprit).text);
    }
    evidence->request = describe_request(culprit);
    evidence->wire = describe_wire(culprit);
    add_timeline(check, culprit);
}

void check_report(struct check_context *check, enum verdict verdict, const struct probe *culprit,
                  const char *format, ...)
{
    struct check_entry *entry = &check->entry;
    check->takes_observations = false;
    if (check->run->stopped != NULL || check->was_paused) {
        return;
    }
    if (entry->summary != NULL && gravity[verdict] <= gravity[entry->verdict]) {
        check->occurrences += verdict == entry->verdict;
        return;
    }
    check_entry_free(entry);
    va_list arguments;
    va_start(arguments, format);
    *entry = (struct check_entry){.verdict = verdict, .summary = formatted(format, arguments)};
    va_end(arguments);
    check->occurrences = 1;
    check->takes_observations = true;
    if (gravity[verdict] >= gravity[VERDICT_WARN]) {
        gather_evidence(check, culprit);
    }
}

bool run_has_failed(const struct run *run, const char *prefix)
{
    for (size_t index = 0; index < run->checks.count; index++) {
        const struct check_context *check = &run->checks.items[index];
        if (check->chosen && check->entry.verdict == VERDICT_FAIL &&
            text_starts_with(check->rule->id, prefix)) {
            return true;
        }
    }
    return false;
}

void check_observe(struct check_context *check, const char *format, ...)
{
    if (check->takes_observations) {
        va_list arguments;
        va_start(arguments, format);
        *ARRAY_ADD(&check->entry.evidence.observed) = formatted(format, arguments);
        va_end(arguments);
    }
}

void check_quote(struct check_context *check, const char *label, const char *text, size_t offset)
{
    char *safe = redacted(check->run, text, strlen(text));
    size_t skipped = MIN(offset - MIN(offset, QUOTE_LEAD_BYTES), strlen(safe));
    const char *start = whole_from(safe + skipped);
    size_t length = utf8_whole_prefix(start, MIN(strlen(start), QUOTE_BYTES));
    check_observe(check, "%s: %s\"%.*s\"%s", label, skipped > 0 ? "..." : "", (int)length, start,
                  start[length] != '\0' ? "..." : "");
    free(safe);
}

static void replace(char **text, char *replacement)
{
    free(*text);
    *text = replacement;
}

void check_report_finding(struct check_context *check, const struct probe *probe,
                          const struct reply_finding *finding)
{
    const struct finding_rule *rule = &finding_rules[finding->finding];
    struct evidence *evidence = &check->entry.evidence;
    check_report(check, rule->grade == FINDING_FAILS ? VERDICT_FAIL : VERDICT_WARN, probe, "%s",
                 finding->observed);
    if (!check->takes_observations) {
        return;
    }
    replace(&evidence->expected, text_copy(rule->expected));
    replace(&evidence->usually, text_copy(rule->usually));
    if (finding->excerpt != NULL) {
        replace(&evidence->wire, redacted(check->run, finding->excerpt, strlen(finding->excerpt)));
    }
}
