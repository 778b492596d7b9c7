/* Runs of `weir check`, each against a server of its own. They mostly wait, so many run at once. */
#ifndef WEIR_TESTS_CONFORMANCE_TRIALS_H
#define WEIR_TESTS_CONFORMANCE_TRIALS_H

#include "tests/support/program.h"

struct trial {
    char *server_options;
    char *check_options;
    const void *subject; /* the test's own */
    struct test_server server;
    struct program check;
    cJSON *result;
};

struct trials {
    ARRAY_OF(struct trial) all;
};

/* Takes both strings. */
void trials_add(struct trials *trials, const void *subject, char *server_options,
                char *check_options);
void trials_run(struct trials *trials);
void trials_free(struct trials *trials);

/* Of a finished `weir check --json -`. "absent" when the result has no such check. */
const char *verdict_of(const cJSON *result, const char *id);
const cJSON *entry_of(const cJSON *result, const char *id);
int count_verdicts(const cJSON *result, const char *verdict);

/* Whether each check of such a run has that verdict, and `reason` in its summary. Prints the
 * others. */
bool all_say(const struct program *check, const char *verdict, const char *reason);

/* Prints every check of the trial that did not pass. */
void trial_explain(const struct trial *trial);

/* The faults or oddities that `weir serve OPTION` lists for that API, or with "", for any. */
struct text_list names_listed_by(const char *option, const char *api);

/* Those of a rule's list, which may be NULL. Each may have keys. */
struct text_list faults_in(const char *list);

/* Without its keys. The caller frees it. */
char *fault_name(const char *fault);

#endif
