/* A scenario as a Python program: its steps and its claim, above the parts that they use. */
#include "conformance/reproducer/headers.h"
#include "conformance/reproducer/parts.h"
#include "conformance/reproducer/reproducer.h"
#include "lib/base/clock.h"
#include "lib/base/utf8.h"
#include "lib/client/request/request.h"
#include "lib/client/target/target_redact.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#define MIN_TIMEOUT_NS (10 * NS_PER_S)
#define DIGITS "0123456789"

enum {
    /* Requests that overlap or leave race with the server, so one clean round proves little. */
    RACING_ROUNDS = 10,
    ORDERLY_ROUNDS = 2,
    LINE_COLUMNS = 96,
};

struct script {
    struct buffer code;
    const struct scenario *scenario;
    const struct target *target;
};

#define PUT(script, ...) buffer_printf(&(script)->code, __VA_ARGS__)

/* In ASCII, so that it reads the same in every editor and report. A byte that is not UTF-8 becomes
 * the surrogate that Python encodes as that byte. */
static void write_literal(struct script *script, const char *bytes, size_t length)
{
    struct buffer text = {0};
    buffer_append(&text, bytes, length);
    target_redact(script->target, &text);
    PUT(script, "'");
    for (size_t at = 0; at < text.length;) {
        int32_t point = 0;
        ssize_t size =
            utf8proc_iterate((uint8_t *)text.data + at, (ssize_t)(text.length - at), &point);
        point = size > 0 ? point : 0xDC00 + (uint8_t)text.data[at];
        if (point >= ' ' && point <= '~') {
            PUT(script, "%s%c", point == '\'' || point == '\\' ? "\\" : "", point);
        } else {
            PUT(script, point > UINT16_MAX ? "\\U%08x" : "\\u%04x", (unsigned)point);
        }
        at += (size_t)MAX(size, 1);
    }
    PUT(script, "'");
    buffer_free(&text);
}

static void write_text(struct script *script, const char *text)
{
    write_literal(script, text, strlen(text));
}

static void write_comment(struct script *script, const char *label, const char *text)
{
    if (text != NULL) {
        struct buffer line = {0};
        buffer_append_text(&line, text);
        target_redact(script->target, &line);
        PUT(script, "# %-9s", label);
        utf8_append_printable(&script->code, buffer_text(&line), line.length);
        PUT(script, "\n");
        buffer_free(&line);
    }
}

static const struct step *step_at(const struct script *script, int32_t number)
{
    return &script->scenario->steps.items[number - 1];
}

/* A step with copies is a list. */
static void write_all_of(struct script *script, int32_t number)
{
    PUT(script, ", %sstep%d", step_at(script, number)->copies > 1 ? "*" : "", number);
}

static void write_first_of(struct script *script, int32_t number)
{
    PUT(script, "step%d%s", number, step_at(script, number)->copies > 1 ? "[0]" : "");
}

/* Whether `text` starts with "{{NAME", `count` numbers and "}}". Gives what follows, or NULL. */
static const char *match(const char *text, const char *name, int count, long *numbers)
{
    if (!text_starts_with(text, name)) {
        return NULL;
    }
    text += strlen(name);
    for (int i = 0; i < count && text[0] == ' ' && isdigit((unsigned char)text[1]); i++) {
        char *end = NULL;
        numbers[i] = strtol(text, &end, 10);
        text = end;
        if (i == count - 1 && text_starts_with(text, "}}")) {
            return text + strlen("}}");
        }
    }
    return count == 0 ? text : NULL;
}

/* If a placeholder starts at `text`, gives its expression, and in `*rest` what follows. */
static char *expression_at(const struct script *script, const char *text, int32_t number,
                           const char **rest)
{
    long numbers[3];
    if ((*rest = match(text, "{{model}}", 0, numbers)) != NULL) {
        return text_copy("MODEL");
    }
    if ((*rest = match(text, "{{fresh}}", 0, numbers)) != NULL) {
        return text_copy("fresh");
    }
    if ((*rest = match(text, "{{filler", 2, numbers)) != NULL) {
        return text_format("filler(%ld, %ld)", numbers[0], numbers[1]);
    }
    if ((*rest = match(text, "{{slice", 3, numbers)) != NULL) {
        return numbers[0] < 1 || numbers[0] >= number
                   ? text_copy("''")
                   : text_format("piece(step%ld%s, %ld, %ld)", numbers[0],
                                 step_at(script, (int32_t)numbers[0])->copies > 1 ? "[0]" : "",
                                 numbers[1], numbers[2]);
    }
    const char *digits = match(text, "{{bytes ", 0, numbers);
    size_t length = digits != NULL ? strspn(digits, DIGITS "abcdef") : 0;
    *rest = digits != NULL && length % 2 == 0 ? match(digits + length, "}}", 0, numbers) : NULL;
    return *rest != NULL ? text_format("raw('%.*s')", (int)length, digits) : NULL;
}

static size_t column_of(const struct script *script)
{
    return strlen(strrchr(script->code.data, '\n') + 1);
}

/* Lines break after a comma, where no key is cut in two. */
static void write_body(struct script *script, const char *body, int32_t number)
{
    const char *start = body;
    for (const char *at = body; *at != '\0';) {
        const char *rest = NULL;
        char *expression = expression_at(script, at, number, &rest);
        size_t width = column_of(script) + (size_t)(at - start) + strcspn(at, ",");
        if (expression != NULL || (at > start && at[-1] == ',' && width > LINE_COLUMNS - 4)) {
            write_literal(script, start, (size_t)(at - start));
            PUT(script, expression != NULL ? " + %s + " : "%s\n        + ",
                expression != NULL ? expression : "");
            start = at = expression != NULL ? rest : at;
        } else {
            at++;
        }
        free(expression);
    }
    write_text(script, start);
}

static void write_point(struct script *script, struct moment moment)
{
    if (moment.at == AT_TOKEN) {
        PUT(script, "'token %d'", MAX(moment.tokens, 1));
    } else {
        PUT(script, "'%s'",
            moment.at == AT_SENT         ? "sent"
            : moment.at == AT_LAST_TOKEN ? "last token"
                                         : "ended");
    }
}

/* A function that returns at that moment. */
static void write_moment(struct script *script, struct moment moment, int32_t number)
{
    PUT(script, "lambda: wait(");
    write_point(script, moment);
    for (int32_t earlier = 1; moment.at == AT_ALL_ENDED && earlier < number; earlier++) {
        write_all_of(script, earlier);
    }
    if (moment.at != AT_ALL_ENDED && moment.at != AT_NONE) {
        write_all_of(script, moment.step);
    }
    if (moment.delay_ns > 0) {
        PUT(script, ", then=%g", clock_to_seconds(moment.delay_ns));
    }
    PUT(script, ")");
}

static void write_path(struct script *script, const struct dialect *dialect, bool stream)
{
    struct target bare = *script->target;
    bare.query = NULL;
    char *url = target_endpoint(&bare, dialect, stream);
    PUT(script, "        ");
    write_text(script, url + strlen(bare.root));
    PUT(script, ",\n        read_%s,\n        ", dialect->name);
    free(url);
}

/* The reader itself leaves, since another thread would be too late for the end of an answer. */
static bool leaves_by_itself(const struct step *step, int32_t number)
{
    return step->leave.at != AT_NONE && step->leave.at < AT_ENDED && step->leave.step == number &&
           step->leave.delay_ns == 0 && step->pause_ns == 0;
}

static const char *way_to_leave(const struct step *step)
{
    return step->resets ? "leave_with_reset" : "leave";
}

static void write_client(struct script *script, const struct step *step, int32_t number)
{
    if (step->start.at != AT_NONE || step->start.delay_ns > 0) {
        PUT(script, "        after=");
        write_moment(script, step->start, number);
        PUT(script, ",\n");
    }
    if (leaves_by_itself(step, number)) {
        PUT(script, "        on={");
        write_point(script, step->leave);
        PUT(script, ": %s},\n", way_to_leave(step));
    } else if (step->pause_ns > 0) {
        PUT(script, "        on={'token 1': lambda request: stop_reading(request, %g)},\n",
            clock_to_seconds(step->pause_ns));
    }
    if (step->header != NULL) {
        size_t length = strcspn(step->header, ":");
        PUT(script, "        headers={");
        write_literal(script, step->header, length);
        PUT(script, ": ");
        write_text(script, step->header + length + strspn(step->header + length, ": "));
        PUT(script, "},\n");
    }
    if (step->shares_connection && step->copies == 1) {
        PUT(script, "        connection=shared,\n");
    }
}

static void write_step(struct script *script, int32_t number)
{
    const struct step *step = step_at(script, number);
    bool extends = script->target->extra_body != NULL;
    PUT(script, "    step%d = %sRequest(\n", number, step->copies > 1 ? "[" : "");
    write_path(script, step->dialect, step->stream);
    PUT(script, "%s%s", strstr(step->body, "{{slice ") != NULL ? "lambda: " : "",
        extends ? "extended(" : "");
    write_body(script, step->body, number);
    PUT(script, "%s,\n", extends ? ")" : "");
    write_client(script, step, number);
    if (step->copies > 1) {
        PUT(script, "    ) for _ in range(%d)]\n", step->copies);
    } else {
        PUT(script, "    )\n");
    }
}

/* The name of the claim's judge, which may not exist. The caller frees it. */
static char *judge_of(const struct scenario_failure *failure, enum relation relation)
{
    const char *detail = failure->detail != NULL ? failure->detail : "text";
    bool is_prose = text_equal(detail, "text") || text_equal(detail, "reasoning");
    char *name = NULL;
    if (failure->claim == CLAIM_ANSWERED) {
        name = text_copy(relation == RELATION_REPEAT ? "refused_again" : "unanswered");
    } else if (failure->claim == CLAIM_PACE) {
        name = text_copy("slower");
    } else if (failure->claim == CLAIM_SAME) {
        name = text_format("unlike_%s", relation == RELATION_PREFIX && is_prose ? "start" : detail);
    } else {
        name = text_format("broken_%s", detail);
    }
    for (char *at = name; *at != '\0'; at++) {
        *at = (char)(isalnum((unsigned char)*at) ? *at : '_');
    }
    return name;
}

/* Writes what is wrong with `subject`, a request of the failing step. A refusal promises nothing.
 */
static void write_judgement(struct script *script, const char *judge, const char *subject)
{
    const struct scenario_failure *failure = &script->scenario->failure;
    struct buffer arguments = {0};
    buffer_append_text(&arguments, subject);
    if (parts_define(judge, "request: Request, other")) {
        int32_t other =
            failure->other != 0 ? failure->other : step_at(script, failure->step)->other;
        other = other != 0 ? other : 1;
        buffer_printf(&arguments, ", step%d%s", other,
                      step_at(script, other)->copies > 1 ? "[0]" : "");
    }
    PUT(script, "%s(%s)", judge, arguments.data);
    if (failure->claim == CLAIM_KEPT || failure->claim == CLAIM_SAME) {
        PUT(script, " if served(%s) else ''", arguments.data);
    }
    buffer_free(&arguments);
}

static void write_claim(struct script *script)
{
    const struct scenario_failure *failure = &script->scenario->failure;
    char *judge =
        failure->step != 0 ? judge_of(failure, step_at(script, failure->step)->relation) : NULL;
    PUT(script, "    return ");
    if (failure->claim == CLAIM_ALIVE) {
        PUT(script, "dead()");
    } else if (judge == NULL || !parts_define(judge, "")) {
        PUT(script, "dead() or cannot_judge(");
        write_first_of(script, failure->step != 0 ? failure->step : 1);
        PUT(script, ")");
    } else if (step_at(script, failure->step)->copies > 1) {
        PUT(script, "max(");
        write_judgement(script, judge, "each");
        PUT(script, " for each in step%d)", failure->step);
    } else {
        char *subject = text_format("step%d", failure->step);
        write_judgement(script, judge, subject);
        free(subject);
    }
    PUT(script, "\n");
    free(judge);
}

static void write_scenario(struct script *script)
{
    int32_t count = (int32_t)script->scenario->steps.count;
    bool is_fresh = false;
    bool shares = false;
    for (int32_t number = 1; number <= count; number++) {
        is_fresh |= strstr(step_at(script, number)->body, "{{fresh}}") != NULL;
        shares |= step_at(script, number)->shares_connection;
    }
    PUT(script, "\n\ndef scenario() -> str:\n%s%s",
        is_fresh ? "    fresh = os.urandom(4).hex()  # so that no cache has the prompt\n" : "",
        shares ? "    shared = connect()\n" : "");
    for (int32_t number = 1; number <= count; number++) {
        write_step(script, number);
    }
    for (int32_t number = 1; number <= count; number++) {
        const struct step *step = step_at(script, number);
        if (step->leave.at != AT_NONE && !leaves_by_itself(step, number)) {
            PUT(script, "    later(");
            write_moment(script, step->leave, number);
            PUT(script, ", %s", way_to_leave(step));
            write_all_of(script, number);
            PUT(script, ")\n");
        }
    }
    PUT(script, "    wait('ended'");
    for (int32_t number = 1; number <= count; number++) {
        write_all_of(script, number);
    }
    PUT(script, ")\n");
    write_claim(script);
}

static void write_canary(struct script *script)
{
    static char model[] = "{{model}}";
    struct target bare = *script->target;
    bare.model = model;
    bare.extra_body = target_shown_extra_body(script->target);
    struct encoded_request encoded = {0};
    request_encode(&(struct request){.text = "Hi", .max_tokens = bare.dialect->generates}, &bare,
                   &encoded, &(struct error){0});
    PUT(script, "\n\ndef canary() -> 'Request':\n    return Request(\n");
    write_path(script, bare.dialect, false);
    write_body(script, buffer_text(&encoded.body), 0);
    PUT(script, ",\n    )\n");
    encoded_request_free(&encoded);
    cJSON_Delete(bare.extra_body);
}

static bool races(const struct scenario *scenario)
{
    bool found = false;
    for (size_t i = 0; i < scenario->steps.count; i++) {
        const struct step *step = &scenario->steps.items[i];
        found |= step->copies > 1 || step->leave.at != AT_NONE || step->shares_connection ||
                 (i > 0 && step->start.at < AT_ENDED);
    }
    return found;
}

static void write_settings(struct script *script)
{
    const struct target *target = script->target;
    PUT(script, "MODEL = json.dumps(sys.argv[2] if sys.argv[2:] else ");
    write_text(script, target->model != NULL ? target->model : "");
    PUT(script, ")[1:-1]\nHEADERS = {\n");
    struct shown_headers headers = shown_headers_of(target);
    for (const struct shown_header *each = headers.items; each < headers.items + headers.count;
         each++) {
        PUT(script, "    ");
        write_text(script, each->name);
        PUT(script, ": ");
        write_text(script, each->text);
        if (each->variable != NULL) {
            PUT(script, " + os.environ.get('%s', '')", each->variable);
        }
        PUT(script, ",\n");
    }
    shown_headers_free(&headers);
    PUT(script, "}\n");
    cJSON *extra = target_shown_extra_body(target);
    if (extra != NULL) {
        struct buffer json = {0};
        json_write(&json, extra);
        PUT(script, "EXTRA_BODY = json.loads(");
        write_text(script, json.data);
        PUT(script, ")\n");
        buffer_free(&json);
    }
    cJSON_Delete(extra);
    int64_t timeout_ns = MAX(target->first_token_timeout_ns, target->stall_timeout_ns);
    PUT(script, "ROUNDS = %d\nTIMEOUT = %g\n",
        races(script->scenario) ? RACING_ROUNDS : ORDERLY_ROUNDS,
        clock_to_seconds(timeout_ns > 0 ? timeout_ns : MIN_TIMEOUT_NS));
}

char *reproducer_python(const struct scenario *scenario, const struct target *target)
{
    struct script script = {.scenario = scenario, .target = target};
    write_settings(&script);
    write_scenario(&script);
    write_canary(&script);
    char *code = buffer_take(&script.code);
    PUT(&script, "#!/usr/bin/env python3\n"
                 "# Usage: python3 THIS_FILE URL [MODEL]\n"
                 "# Exits with 1 while this fault is there, 0 when it is not, and 3 when it cannot "
                 "tell.\n"
                 "# It may crash a server that has the fault.\n\n");
    write_comment(&script, "finding", scenario->id);
    write_comment(&script, "fault", scenario->summary);
    write_comment(&script, "trigger", scenario->trigger);
    PUT(&script, "\n");
    parts_assemble(&script.code, code);
    free(code);
    return buffer_take(&script.code);
}
