#include "lib/launch/keeper.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* From SIGTERM to SIGKILL. An idle server needs less, and a wedged one costs this at each restart.
 */
#define GRACE_NS (2 * NS_PER_S)
/* A process that is stuck in a driver, or is another user's, outlasts SIGKILL. */
#define KILL_PATIENCE_NS (30 * NS_PER_S)

enum {
    SOCKET = STDERR_FILENO + 1,
    REAP_INTERVAL_MS = 1000,
    STOP_INTERVAL_MS = 5,
    CANNOT_RUN = 126,
    SIGNALLED = 128,
};

struct keeping {
    const char *command;
    int pipe[2];
    pid_t shell;
    struct keeper_report report;
};

/* One read empties the pipe, and a server that writes without end cannot keep an order waiting. */
static void read_output(struct keeping *keeping)
{
    struct keeper_report *report = &keeping->report;
    char bytes[KEEPER_OUTPUT_BYTES];
    ssize_t count = read(keeping->pipe[0], bytes, sizeof bytes);
    if (count > 0) {
        size_t kept = MIN(report->length, sizeof bytes - (size_t)count);
        memmove(report->output, report->output + report->length - kept, kept);
        memcpy(report->output + kept, bytes, (size_t)count);
        report->length = kept + (size_t)count;
        report->written += (uint64_t)count;
    }
}

/* Returns whether a process is left. A command that puts its server in the background exits with 0,
 * and has ended only when that has. */
static bool reap(struct keeping *keeping)
{
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended == keeping->shell && status != 0) {
            keeping->report.exit_code =
                WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
        }
        keeping->shell = ended == keeping->shell ? 0 : keeping->shell;
    }
    if (ended < 0) {
        keeping->report.exit_code = MAX(keeping->report.exit_code, 0);
    }
    return ended == 0;
}

/* 0 when there is no such process. The file reads "PID (NAME) STATE PARENT ...". */
static pid_t parent_of(pid_t process)
{
    char *path = text_format("/proc/%d/stat", process);
    struct buffer stat = {0};
    file_read(path, 4 * KIB, &stat, &(struct error){0});
    const char *name_end = strrchr(buffer_text(&stat), ')');
    pid_t parent = name_end != NULL ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
    buffer_free(&stat);
    free(path);
    return parent;
}

/* By descent, since a process may leave its group and its session. */
static void signal_descendants(int number)
{
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes != NULL && (entry = readdir(processes)) != NULL;) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_t ancestor = process > 0 ? parent_of(process) : 0;
        while (ancestor > 0 && ancestor != getpid()) {
            ancestor = parent_of(ancestor);
        }
        if (ancestor > 0) {
            kill(process, number);
        }
    }
    if (processes != NULL) {
        closedir(processes);
    }
}

static void stop(struct keeping *keeping)
{
    int64_t started_ns = clock_now_ns();
    if (reap(keeping)) {
        signal_descendants(SIGTERM);
    }
    while (reap(keeping) && clock_now_ns() - started_ns < KILL_PATIENCE_NS) {
        if (clock_now_ns() - started_ns > GRACE_NS) {
            signal_descendants(SIGKILL);
        }
        poll(&(struct pollfd){keeping->pipe[0], POLLIN}, 1, STOP_INTERVAL_MS);
        read_output(keeping);
    }
}

static _Noreturn void become_shell(const struct keeping *keeping)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++) {
        signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(keeping->pipe[1], STDOUT_FILENO);
    dup2(keeping->pipe[1], STDERR_FILENO);
    closefrom(SOCKET);
    execl("/bin/sh", "sh", "-c", keeping->command, NULL);
    _exit(CANNOT_RUN);
}

static void start(struct keeping *keeping)
{
    keeping->report.length = 0;
    keeping->shell = fork();
    if (keeping->shell == 0) {
        become_shell(keeping);
    }
    keeping->report.exit_code = keeping->shell > 0 ? -1 : CANNOT_RUN;
}

/* With a session and a name of its own, it outlives what is aimed at Weir's group or name. */
static void detach(int socket)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    prctl(PR_SET_NAME, "launch-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    dup2(socket, SOCKET);
    closefrom(SOCKET + 1);
    for (int stream = STDIN_FILENO; stream < SOCKET; stream++) {
        close(stream);
        open("/dev/null", O_RDWR);
    }
}

static _Noreturn void keep(const char *command, int socket)
{
    detach(socket);
    struct keeping keeping = {command};
    bool serving = pipe(keeping.pipe) == 0 && fcntl(keeping.pipe[0], F_SETFL, O_NONBLOCK) == 0;
    while (serving) {
        struct pollfd waits[] = {{SOCKET, POLLIN}, {keeping.pipe[0], POLLIN}};
        poll(waits, COUNT_OF(waits), REAP_INTERVAL_MS);
        enum keeper_order order = KEEPER_REPORT;
        if (waits[0].revents != 0) {
            serving = recv(SOCKET, &order, sizeof order, MSG_WAITALL) == sizeof order;
        }
        if (!serving || order == KEEPER_STOP) {
            stop(&keeping);
        }
        reap(&keeping);
        read_output(&keeping);
        if (order == KEEPER_START) {
            start(&keeping);
        }
        if (waits[0].revents != 0) {
            send(SOCKET, &keeping.report, sizeof keeping.report, MSG_NOSIGNAL);
        }
    }
    _exit(0);
}

bool keeper_create(struct keeper *keeper, const char *command, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return error_set(error, "cannot start a process: %m");
    }
    *keeper = (struct keeper){fork(), ends[0]};
    if (keeper->process == 0) {
        keep(command, ends[1]);
    }
    if (keeper->process < 0) {
        error_format(error, "cannot start a process: %m");
        close(ends[0]);
    }
    close(ends[1]);
    return keeper->process > 0;
}

void keeper_destroy(struct keeper *keeper)
{
    close(keeper->socket);
    waitpid(keeper->process, NULL, 0);
}

struct keeper_report *keeper_ask(const struct keeper *keeper, enum keeper_order order)
{
    struct keeper_report *report = MEMORY_NEW(struct keeper_report, 1);
    send(keeper->socket, &order, sizeof order, MSG_NOSIGNAL);
    for (size_t got = 0; got < sizeof *report;) {
        ssize_t count = recv(keeper->socket, (char *)report + got, sizeof *report - got, 0);
        if (count == 0 || (count < 0 && errno != EINTR)) {
            /* Only SIGKILL ends a keeper, and it takes the command with it. */
            *report = (struct keeper_report){.exit_code = SIGNALLED + SIGKILL};
            break;
        }
        got += (size_t)MAX(count, 0);
    }
    return report;
}
