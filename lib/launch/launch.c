#include "lib/launch/launch.h"

#include "lib/base/clock.h"
#include "lib/base/console.h"
#include "lib/base/http_status.h"
#include "lib/base/process.h"
#include "lib/base/units.h"
#include "lib/client/transport/client.h"
#include "lib/launch/keeper.h"
#include "lib/launch/port.h"
#include "lib/launch/server_log.h"

#include <signal.h>
#include <string.h>

#define LIST_TIMEOUT_NS (10 * NS_PER_S)
/* The pause between tries is a tenth of the time so far, within these. */
#define MIN_PAUSE_NS (5 * NS_PER_MS)
#define MAX_PAUSE_NS (250 * NS_PER_MS)

enum {
    SHELL_CANNOT_RUN = 126,
    SHELL_NOT_FOUND = 127,
    SHELL_SIGNALLED = 128,
};

struct launch {
    struct port port;
    struct keeper keeper;
    int64_t ready_timeout_ns;
};

struct launch *launch_create(const char *command, int64_t ready_timeout_ns, struct error *error)
{
    struct launch launch = {.ready_timeout_ns = ready_timeout_ns};
    if (!port_reserve(&launch.port, error)) {
        return NULL;
    }
    server_log_hide_secrets(command);
    char *expanded = launch_expand(&launch, command);
    bool created = keeper_create(&launch.keeper, expanded, error);
    free(expanded);
    if (!created) {
        port_release(&launch.port);
        return NULL;
    }
    return memory_copy(&launch, 1, sizeof launch);
}

void launch_destroy(struct launch *launch)
{
    if (launch != NULL) {
        keeper_destroy(&launch->keeper);
        port_release(&launch->port);
        free(launch);
    }
}

char *launch_expand(const struct launch *launch, const char *text)
{
    struct buffer out = {0};
    for (const char *at; (at = strstr(text, LAUNCH_PORT)) != NULL;
         text = at + strlen(LAUNCH_PORT)) {
        buffer_printf(&out, "%.*s%d", (int)(at - text), text, launch->port.number);
    }
    buffer_append_text(&out, text);
    return buffer_take(&out);
}

/* Any answer will do but those of a server that is loading, or of a proxy in front of one. */
static bool answers(const struct target *target, int64_t timeout_ns, struct error *error)
{
    char *url = target_locate(target, target->base, "/models");
    struct call *call =
        call_run(target, &(struct call_request){.url = url, .first_token_timeout_ns = timeout_ns});
    const struct call_status *status = call_status(call);
    bool answered = status->http_status != 0 && (status->http_status < HTTP_STATUS_BAD_GATEWAY ||
                                                 status->http_status > HTTP_STATUS_GATEWAY_TIMEOUT);
    if (!answered) {
        error_format(error, "%s", status->cause != NULL ? status->cause : "interrupted");
    }
    call_destroy(call);
    free(url);
    return answered;
}

/* False once the time is up or the process is interrupted, with that before the error's cause. */
static bool wait_more(const struct launch *launch, int64_t started_ns, struct error *error)
{
    int64_t waited_ns = clock_now_ns() - started_ns;
    if (process_interrupted()) {
        return error_set(error, "interrupted while the server was starting");
    }
    if (waited_ns >= launch->ready_timeout_ns) {
        return error_wrap(error, "the server was not ready on port %d within %s (see --wait-ready)",
                          launch->port.number, units_duration(launch->ready_timeout_ns).text);
    }
    if (waited_ns > NS_PER_S) {
        console_progress("waiting for the server on port %d: %s", launch->port.number,
                         units_duration(waited_ns).text);
    }
    clock_sleep_until(clock_now_ns() + MIN(MAX(waited_ns / 10, MIN_PAUSE_NS), MAX_PAUSE_NS));
    return true;
}

static bool await_port(const struct launch *launch, enum port_state worst, struct error *error)
{
    int64_t started_ns = clock_now_ns();
    bool waiting = true;
    while (waiting && port_state(&launch->port) > worst) {
        error_format(error, "something that Weir cannot end holds the port");
        waiting = wait_more(launch, started_ns, error);
    }
    return waiting;
}

static bool start_and_wait(struct launch *launch, const struct target *target, struct error *error)
{
    int64_t started_ns = clock_now_ns();
    free(keeper_ask(&launch->keeper, KEEPER_START));
    while (!answers(target, MIN(launch->ready_timeout_ns, LIST_TIMEOUT_NS), error)) {
        char *ending = launch_ending(launch);
        if (ending != NULL) {
            error_format(error, "the server %s before it was ready", ending);
            free(ending);
            return false;
        }
        if (!wait_more(launch, started_ns, error)) {
            return false;
        }
    }
    return true;
}

enum status launch_start(struct launch *launch, const struct target *target, struct error *error)
{
    free(keeper_ask(&launch->keeper, KEEPER_STOP));
    bool lingers = port_state(&launch->port) != PORT_FREE;
    bool ready = await_port(launch, PORT_LINGERING, error) && start_and_wait(launch, target, error);
    if (!ready && lingers && launch_exit_code(launch) > 0) {
        free(keeper_ask(&launch->keeper, KEEPER_STOP));
        ready = await_port(launch, PORT_FREE, error) && start_and_wait(launch, target, error);
    }
    console_progress_end();
    int code = launch_exit_code(launch);
    return ready                                                 ? STATUS_PASSED
           : code == SHELL_CANNOT_RUN || code == SHELL_NOT_FOUND ? STATUS_USAGE
                                                                 : STATUS_NO_VERDICT;
}

int launch_exit_code(const struct launch *launch)
{
    struct keeper_report *report = keeper_ask(&launch->keeper, KEEPER_REPORT);
    int code = report->exit_code;
    free(report);
    return code;
}

static char *describe_exit(int code)
{
    const char *name = code > SHELL_SIGNALLED ? sigabbrev_np(code - SHELL_SIGNALLED) : NULL;
    return code < 0       ? NULL
           : name != NULL ? text_format("was killed by SIG%s", name)
                          : text_format("exited with %d", code);
}

char *launch_ending(const struct launch *launch)
{
    return describe_exit(launch_exit_code(launch));
}

uint64_t launch_mark(const struct launch *launch)
{
    struct keeper_report *report =
        launch != NULL ? keeper_ask(&launch->keeper, KEEPER_REPORT) : NULL;
    uint64_t mark = report != NULL ? report->written : 0;
    free(report);
    return mark;
}

char *launch_output(const struct launch *launch, uint64_t mark)
{
    if (launch == NULL) {
        return NULL;
    }
    struct keeper_report *report = keeper_ask(&launch->keeper, KEEPER_REPORT);
    size_t length = (size_t)MIN(report->written - mark, report->length);
    struct buffer out = {0};
    server_log_append_last_lines(&out, report->output + report->length - length, length);
    char *ending = describe_exit(report->exit_code);
    if (ending != NULL) {
        buffer_printf(&out, "[the server %s]\n", ending);
    }
    free(ending);
    free(report);
    return out.length > 0 ? buffer_take(&out) : NULL;
}
