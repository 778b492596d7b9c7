#include "tests/conformance/trials.h"

#include "lib/base/clock.h"

#include <string.h>
#include <sys/wait.h>

#define PATIENCE_NS (60 * NS_PER_S)
#define POLL_NS (20 * NS_PER_MS)

enum {
    AT_ONCE = 36
};

void trials_add(struct trials *trials, const void *subject, char *server_options,
                char *check_options)
{
    *ARRAY_ADD(&trials->all) = (struct trial){server_options, check_options, subject};
}

/* It is left for program_wait to collect. */
static bool has_exited(const struct program *program)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)program->process, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
}

static void finish(struct trial *trial)
{
    program_wait(&trial->check);
    test_server_kill(&trial->server);
    trial->result = must_parse(trial->check.out);
}

/* Whichever ends first makes room, since some take ten times as long as others. If none does for
 * long, the oldest is waited for, which fails the test if it never ends. */
static void make_room(struct trials *trials, size_t started)
{
    int64_t until_ns = clock_now_ns() + PATIENCE_NS;
    for (;; clock_sleep_until(clock_now_ns() + POLL_NS)) {
        for (size_t index = 0; index < started; index++) {
            struct trial *trial = &trials->all.items[index];
            if (trial->result == NULL && (has_exited(&trial->check) || clock_now_ns() > until_ns)) {
                finish(trial);
                return;
            }
        }
    }
}

void trials_run(struct trials *trials)
{
    for (size_t index = 0; index < trials->all.count; index++) {
        struct trial *trial = &trials->all.items[index];
        if (index >= AT_ONCE) {
            make_room(trials, index);
        }
        trial->server = test_server_start("--quiet %s", trial->server_options);
        trial->check = program_start("exec weir check %s --json - %s", trial->server.url,
                                     trial->check_options);
    }
    for (size_t index = 0; index < trials->all.count; index++) {
        if (trials->all.items[index].result == NULL) {
            finish(&trials->all.items[index]);
        }
    }
}

void trials_free(struct trials *trials)
{
    for (size_t index = 0; index < trials->all.count; index++) {
        struct trial *trial = &trials->all.items[index];
        free(trial->server_options);
        free(trial->check_options);
        program_free(&trial->check);
        cJSON_Delete(trial->result);
    }
    free(trials->all.items);
}

const cJSON *entry_of(const cJSON *result, const char *id)
{
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(result, "checks")) {
        if (text_equal(json_get_text(entry, "id"), id)) {
            break;
        }
    }
    return entry;
}

const char *verdict_of(const cJSON *result, const char *id)
{
    const cJSON *entry = entry_of(result, id);
    return entry != NULL ? json_get_text(entry, "verdict") : "absent";
}

int count_verdicts(const cJSON *result, const char *verdict)
{
    int count = 0;
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(result, "checks")) {
        count += text_equal(json_get_text(entry, "verdict"), verdict);
    }
    return count;
}

bool all_say(const struct program *check, const char *verdict, const char *reason)
{
    cJSON *result = must_parse(check->out);
    bool agree = cJSON_GetArraySize(json_at(result, "checks")) > 0;
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(result, "checks")) {
        if (!text_equal(json_get_text(entry, "verdict"), verdict) ||
            strstr(json_get_text(entry, "summary"), reason) == NULL) {
            print_error("%s %s: %s\n", json_get_text(entry, "verdict"), json_get_text(entry, "id"),
                        json_get_text(entry, "summary"));
            agree = false;
        }
    }
    cJSON_Delete(result);
    return agree;
}

void trial_explain(const struct trial *trial)
{
    print_error("serve %s; check %s: exit %d\n", trial->server_options, trial->check_options,
                trial->check.status);
    const cJSON *checks = json_at(trial->result, "checks");
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, checks) {
        if (cJSON_GetArraySize(checks) == 1 ||
            !text_equal(json_get_text(entry, "verdict"), "pass")) {
            print_error("    %s %s: %s\n", json_get_text(entry, "verdict"),
                        json_get_text(entry, "id"), json_get_text(entry, "summary"));
        }
    }
}

struct text_list names_listed_by(const char *option, const char *api)
{
    struct program program =
        program_run("weir serve %s | grep 'apis=.*%s' | cut -d ' ' -f 1", option, api);
    struct text_list names = {0};
    text_list_split(&names, program.out, '\n');
    assert_true(names.count > 0);
    program_free(&program);
    return names;
}

struct text_list faults_in(const char *list)
{
    struct text_list faults = {0};
    text_list_split(&faults, list != NULL ? list : "", ',');
    return faults;
}

char *fault_name(const char *fault)
{
    return text_copy_bytes(fault, strcspn(fault, ":"));
}
