#include "tests/conformance/trials.h"

#include <string.h>

enum {
    AT_ONCE = 36
};

void trials_add(struct trials *trials, const void *subject, char *server_options,
                char *check_options)
{
    *ARRAY_ADD(&trials->all) = (struct trial){server_options, check_options, subject};
}

void trials_run(struct trials *trials)
{
    for (size_t index = 0; index < trials->all.count + AT_ONCE; index++) {
        if (index >= AT_ONCE) {
            struct trial *trial = &trials->all.items[index - AT_ONCE];
            program_wait(&trial->check);
            test_server_kill(&trial->server);
            trial->result = must_parse(trial->check.out);
        }
        if (index < trials->all.count) {
            struct trial *trial = &trials->all.items[index];
            trial->server = test_server_start("--quiet %s", trial->server_options);
            trial->check = program_start("exec weir check %s --json - %s", trial->server.url,
                                         trial->check_options);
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

struct text_list names_listed_by(const char *option)
{
    struct program program = program_run("weir serve %s | cut -d ' ' -f 1", option);
    struct text_list names = {0};
    text_list_split(&names, program.out, '\n');
    assert_true(names.count > 0);
    program_free(&program);
    return names;
}
