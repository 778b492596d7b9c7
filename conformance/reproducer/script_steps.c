/* A scenario's steps, as the statements that send them. */
#include "conformance/reproducer/script.h"
#include "lib/base/clock.h"

#include <string.h>

static void write_all_of(struct script *script, int32_t number)
{
    PUT(script, ", %sstep%d", step_at(script, number)->copies > 1 ? "*" : "", number);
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

void script_path(struct script *script, const struct dialect *dialect, bool stream)
{
    struct target bare = *script->target;
    bare.query = NULL;
    char *url = target_endpoint(&bare, dialect, stream);
    PUT(script, "        ");
    script_text(script, url + strlen(bare.root));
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
    if (!script->is_serial && (step->start.at != AT_NONE || step->start.delay_ns > 0)) {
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
        script_literal(script, step->header, length);
        PUT(script, ": ");
        script_text(script, step->header + length + strspn(step->header + length, ": "));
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
    script_path(script, step->dialect, step->stream);
    PUT(script, "%s%s", strstr(step->body, "{{slice ") != NULL ? "lambda: " : "",
        extends ? "extended(" : "");
    script_body(script, step->body, number);
    PUT(script, "%s,\n", extends ? ")" : "");
    write_client(script, step, number);
    if (step->copies > 1) {
        PUT(script, "    ) for _ in range(%d)]\n", step->copies);
    } else {
        PUT(script, "    )\n");
    }
}

bool script_can_be_serial(const struct scenario *scenario)
{
    bool serial = true;
    for (int32_t number = 1; number <= (int32_t)scenario->steps.count; number++) {
        const struct step *step = &scenario->steps.items[number - 1];
        serial &= number == 1 || step->start.at == AT_ALL_ENDED ||
                  (step->start.at == AT_ENDED && step->start.step == number - 1);
        serial &= step->leave.at == AT_NONE || leaves_by_itself(step, number);
    }
    return serial;
}

/* Whether the next step is the same, and nothing else refers to this one. */
static bool recurs(const struct script *script, int32_t number)
{
    const struct scenario *scenario = script->scenario;
    if ((size_t)number == scenario->steps.count || number == 1 ||
        number == scenario->failure.step || number == scenario->failure.other) {
        return false;
    }
    char *slice = text_format("{{slice %d ", number);
    bool is_named = false;
    for (size_t i = 0; i < scenario->steps.count; i++) {
        is_named |= scenario->steps.items[i].other == number ||
                    strstr(scenario->steps.items[i].body, slice) != NULL;
    }
    free(slice);
    const struct step *step = step_at(script, number);
    const struct step *next = step + 1;
    return !is_named && step->dialect == next->dialect && text_equal(step->body, next->body) &&
           text_equal(step->header, next->header) && step->copies == next->copies &&
           step->shares_connection == next->shares_connection && step->pause_ns == next->pause_ns &&
           step->start.delay_ns == next->start.delay_ns && step->leave.at == next->leave.at &&
           step->leave.tokens == next->leave.tokens && step->resets == next->resets;
}

/* Puts the lines from `start` on into a loop. */
static void wrap_in_loop(struct script *script, size_t start, int32_t times)
{
    char *lines = text_copy(script->code.data + start);
    buffer_truncate(&script->code, start);
    PUT(script, "    for _ in range(%d):\n", times);
    for (char *rest = lines; *rest != '\0';) {
        PUT(script, "    %s\n", strsep(&rest, "\n"));
    }
    free(lines);
}

static void write_serial_steps(struct script *script)
{
    for (int32_t number = 1; number <= (int32_t)script->scenario->steps.count; number++) {
        int32_t times = 1;
        for (; recurs(script, number); number++) {
            times++;
        }
        size_t start = script->code.length;
        if (step_at(script, number)->start.delay_ns > 0) {
            PUT(script, "    time.sleep(%g)\n",
                clock_to_seconds(step_at(script, number)->start.delay_ns));
        }
        write_step(script, number);
        PUT(script, "    wait('ended'");
        write_all_of(script, number);
        PUT(script, ")\n");
        if (times > 1) {
            wrap_in_loop(script, start, times);
        }
    }
}

static void write_overlapping_steps(struct script *script)
{
    int32_t count = (int32_t)script->scenario->steps.count;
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
}

void script_steps(struct script *script)
{
    if (script->is_serial) {
        write_serial_steps(script);
    } else {
        write_overlapping_steps(script);
    }
}
