/* A scenario as a Python program: its settings, steps and claim, above the parts that they use. */
#include "conformance/reproducer/headers.h"
#include "conformance/reproducer/parts.h"
#include "conformance/reproducer/reproducer.h"
#include "conformance/reproducer/script.h"
#include "lib/base/clock.h"
#include "lib/client/request/request.h"
#include "lib/client/target/target_redact.h"

#include <ctype.h>
#include <string.h>

#define MIN_TIMEOUT_NS (10 * NS_PER_S)

enum {
    /* Requests that overlap or leave race with the server, so one clean round proves little. */
    RACING_ROUNDS = 10,
    ORDERLY_ROUNDS = 2,
    TELLING_TOKENS = 24, /* one or two may have no text */
};

/* The name of the claim's judge, which may not exist. The caller frees it. */
static char *judge_of(const struct scenario *scenario, const struct step *step)
{
    const struct scenario_failure *failure = &scenario->failure;
    enum relation relation = step->relation;
    const char *detail = failure->detail != NULL ? failure->detail : "text";
    bool is_prose = text_equal(detail, "text") || text_equal(detail, "reasoning");
    char *name = NULL;
    if (failure->claim == CLAIM_ANSWERED) {
        name =
            text_copy(relation == RELATION_REPEAT || relation == RELATION_LESSER ? "refused_again"
                                                                                 : "unanswered");
    } else if (failure->claim == CLAIM_SERVED) {
        name = text_copy("refused");
    } else if (failure->claim == CLAIM_PACE) {
        name = text_copy(failure->detail != NULL ? "held_up" : "slower");
    } else if (failure->claim == CLAIM_SAME) {
        name = text_format("unlike_%s", !is_prose                     ? detail
                                        : relation == RELATION_PREFIX ? "start"
                                        : relation == RELATION_ALIKE  ? "sense"
                                                                      : detail);
    } else if (failure->claim == CLAIM_FORMED && scenario->only_warns &&
               (text_equal(detail, "api/shape") || text_equal(detail, "api/tool-calls"))) {
        name = text_format("loose_%s", detail); /* these rules have lesser breaches too */
    } else if (step->validity == INVALID && text_equal(detail, "schema")) {
        name = text_copy("broken_json");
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
        buffer_printf(&arguments, ", step%d%s", other, first_of(script, other));
    }
    PUT(script, "%s(%s)", judge, arguments.data);
    if (failure->claim == CLAIM_KEPT || failure->claim == CLAIM_SAME) {
        PUT(script, " if served(%s) else ''", arguments.data);
    }
    buffer_free(&arguments);
}

static bool is_about_muteness(const struct script *script)
{
    const struct scenario_failure *failure = &script->scenario->failure;
    return failure->claim == CLAIM_ALIVE && failure->detail != NULL;
}

static void write_claim(struct script *script)
{
    const struct scenario_failure *failure = &script->scenario->failure;
    char *judge =
        failure->step != 0 ? judge_of(script->scenario, step_at(script, failure->step)) : NULL;
    PUT(script, "    return ");
    if (failure->claim == CLAIM_ALIVE) {
        PUT(script, "%s", is_about_muteness(script) ? "dead() or mute()" : "dead()");
    } else if (judge == NULL || !parts_define(judge, "")) {
        int32_t shown = MAX(failure->step, 1);
        PUT(script, "dead() or cannot_judge(step%d%s)", shown, first_of(script, shown));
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
    script_steps(script);
    write_claim(script);
}

static void write_canary(struct script *script)
{
    static char model[] = "{{model}}";
    struct target bare = *script->target;
    bare.model = model;
    bare.extra_body = target_shown_extra_body(script->target);
    struct encoded_request encoded = {0};
    request_encode(&(struct request){.text = "Hi",
                                     .max_tokens = is_about_muteness(script)
                                                       ? TELLING_TOKENS
                                                       : bare.dialect->generates},
                   &bare, &encoded, &(struct error){0});
    PUT(script, "\n\ndef canary() -> 'Request':\n    return Request(\n");
    script_path(script, bare.dialect, false);
    script_body(script, buffer_text(&encoded.body), 0);
    PUT(script, ",\n    )\n");
    encoded_request_free(&encoded);
    cJSON_Delete(bare.extra_body);
}

/* One that ages the server, or lets it rest, takes long and does not race. */
static int rounds_for(const struct script *script)
{
    const struct scenario *scenario = script->scenario;
    bool is_long = scenario->failure.claim == CLAIM_PACE;
    bool races = !script->is_serial || scenario->is_flaky;
    for (size_t i = 0; i < scenario->steps.count; i++) {
        const struct step *step = &scenario->steps.items[i];
        is_long |= step->start.delay_ns >= NS_PER_S;
        races |= step->copies > 1 || step->leave.at != AT_NONE || step->shares_connection;
    }
    return is_long ? 1 : races ? RACING_ROUNDS : ORDERLY_ROUNDS;
}

static void write_settings(struct script *script)
{
    const struct target *target = script->target;
    PUT(script, "MODEL = json.dumps(sys.argv[2] if sys.argv[2:] else ");
    script_text(script, target->model != NULL ? target->model : "");
    PUT(script, ")[1:-1]\nHEADERS = {\n");
    struct shown_headers headers = shown_headers_of(target);
    for (const struct shown_header *each = headers.items; each < headers.items + headers.count;
         each++) {
        PUT(script, "    ");
        script_text(script, each->name);
        PUT(script, ": ");
        script_text(script, each->text);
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
        script_text(script, json.data);
        PUT(script, ")\n");
        buffer_free(&json);
    }
    cJSON_Delete(extra);
    int64_t timeout_ns = MAX(target->first_token_timeout_ns, target->stall_timeout_ns);
    PUT(script, "ROUNDS = %d\nTIMEOUT = %g\n", rounds_for(script),
        clock_to_seconds(timeout_ns > 0 ? timeout_ns : MIN_TIMEOUT_NS));
}

char *reproducer_python(const struct scenario *scenario, const struct target *target)
{
    struct script script = {
        .scenario = scenario, .target = target, .is_serial = script_can_be_serial(scenario)};
    write_settings(&script);
    write_scenario(&script);
    write_canary(&script);
    char *code = buffer_take(&script.code);
    PUT(&script, "#!/usr/bin/env python3\n"
                 "# Usage: python3 THIS_FILE URL [MODEL]\n"
                 "# Exits with 1 while this fault is there, 0 when it is not, and 3 when it cannot "
                 "tell.\n"
                 "# It may crash a server that has the fault.\n\n");
    script_comment(&script, "finding", scenario->id);
    script_comment(&script, "fault", scenario->summary);
    script_comment(&script, "trigger", scenario->trigger);
    PUT(&script, "\n");
    parts_assemble(&script.code, code);
    free(code);
    return buffer_take(&script.code);
}
