/* Walks the catalogue: in every API, each fault that acts on it gets its stated grade from its
 * check, and fails no other. In chat, that also holds when it strikes one request in ten. */
#include "conformance/runner/needs.h"
#include "tests/conformance/trials.h"

#include <string.h>

#define SHORT_DEADLINES "--first-token-timeout 4s --stall-timeout 4s"

/* What a check needs beyond the defaults. */
static const struct {
    const char *server_options;
    const char *check_options;
} settings[RULE_COUNT] = {
    [RULE_DISCONNECT_ABORT_QUEUED] = {"--max-running 32", ""},
    [RULE_DISCONNECT_SOAK] = {"", "--soak 20s"},
};

/* Where an API's own rules give a fault to another check, or to none. */
static const struct {
    const char *api;
    const char *fault;
    enum rule_id rule;
} exceptions[] = {
    {"triton", "truncate", RULE_ORDER_ALONE},          /* it has no event that ends a stream */
    {"triton", "never-closes", RULE_HANG_STREAMED},    /* likewise */
    {"embeddings", "embeddings-500", RULE_HANG_PLAIN}, /* no request at all is answered */
    {"responses", "leak-stop", RULE_COUNT},            /* the API has no stop strings */
    {"triton", "leak-stop", RULE_COUNT},               /* they are up to the back end */
    {"embeddings", "kills-bystander", RULE_DISCONNECT_PREFILL}, /* there is no decode */
    /* No request lasts long enough for its abort or its slot to be seen, and none has tokens. */
    {"embeddings", "ignore-disconnect", RULE_COUNT},
    {"embeddings", "ignore-queued-disconnect", RULE_COUNT},
    {"embeddings", "leak-slot", RULE_COUNT},
    {"embeddings", "stale-tokens", RULE_COUNT},
};

/* Where a rare fault is left to another check of the group, with the reason. */
static const struct {
    enum rule_id rule;
    enum rule_id instead; /* RULE_COUNT: that one's own row lists the fault as well */
} rare_faults[] = {
    {RULE_ORDER_ALONE, RULE_ORDER_UNDER_LOAD},  /* many streams at once take less time */
    {RULE_HANG_STREAMED, RULE_HANG_CONCURRENT}, /* likewise */
    {RULE_HANG_PLAIN, RULE_HANG_CONCURRENT},    /* likewise */
    {RULE_ORDER_SLOW_READER, RULE_COUNT},       /* it reads one stream */
    {RULE_HANG_UNCAPPED, RULE_COUNT},           /* likewise */
    {RULE_ANSWER_TEMPLATE, RULE_COUNT},         /* a setting is wrong for all requests */
    {RULE_ANSWER_ALONE, RULE_COUNT},            /* likewise */
    {RULE_ANSWER_UNDER_LOAD, RULE_COUNT},       /* they measure a share of tokens */
    {RULE_ANSWER_CACHE_HIT, RULE_COUNT},        /* likewise */
    {RULE_ANSWER_LONG_PROMPT, RULE_COUNT},      /* likewise */
    {RULE_DISCONNECT_SOAK, RULE_COUNT},         /* it is as thorough as it is long */
    {RULE_DISCONNECT_ABORT_PLAIN, RULE_COUNT},  /* it only warns, so it gets less time */
    {RULE_DISCONNECT_PREFILL, RULE_COUNT},      /* the phases share the repeats */
    {RULE_DISCONNECT_QUEUED, RULE_COUNT},       /* likewise */
};

struct expectation {
    enum rule_id rule;
    const char *grade;
    bool is_rare;
};

struct matrix {
    struct trials trials[2]; /* the second need calm */
    const struct dialect *dialect;
    char *reference; /* the option that names a sound server */
    bool is_rare;
    bool takes_each_pair; /* else only the first check of each fault */
    struct text_list faults;
    struct text_list tried;
};

/* These need streams that keep their pace, which dozens of runs side by side do not allow. */
static bool needs_calm(enum rule_id rule)
{
    return rule == RULE_HANG_SLOW_READER || rule == RULE_HANG_KV_PRESSURE ||
           rule == RULE_STREAM_INCREMENTAL || rule == RULE_DISCONNECT_ABORT_QUEUED;
}

static bool suits(enum rule_id rule, const struct dialect *dialect)
{
    struct target target = {.dialect = dialect};
    struct traits able = {.streams.works = true, .plain.works = true, .pairs.works = true};
    struct judgement judgement = {rule, &target};
    bool is_met = needs_are_met(check_for(rule), &able, &judgement);
    judgement_clear(&judgement);
    return is_met;
}

static enum rule_id rule_for(const struct matrix *matrix, enum rule_id rule, const char *fault)
{
    for (size_t index = 0; index < COUNT_OF(exceptions); index++) {
        if (text_equal(exceptions[index].api, matrix->dialect->name) &&
            text_equal(exceptions[index].fault, fault)) {
            return exceptions[index].rule;
        }
    }
    for (size_t index = 0; matrix->is_rare && index < COUNT_OF(rare_faults); index++) {
        if (rare_faults[index].rule == rule) {
            return rare_faults[index].instead;
        }
    }
    return rule;
}

static void add_trial(struct matrix *matrix, enum rule_id rule, const char *fault,
                      const char *grade)
{
    struct expectation expectation = {rule, grade, matrix->is_rare};
    const char *server_options = settings[rule].server_options;
    const char *check_options = settings[rule].check_options;
    if (check_for(rule)->needs & NEEDS_REFERENCE) {
        check_options = matrix->reference;
    }
    if (rule == RULE_OVERLOAD_BURST) {
        server_options = "--ttft 500ms"; /* or they would end as fast as they are sent */
    }
    trials_add(&matrix->trials[needs_calm(rule)], memory_copy(&expectation, 1, sizeof expectation),
               text_format("--fault %s%s %s", fault, matrix->is_rare ? ":probability=0.1" : "",
                           server_options != NULL ? server_options : ""),
               text_format("--api %s --only %s %s %s", matrix->dialect->name, rules[rule].id,
                           text_starts_with(rules[rule].id, "hang/") ? SHORT_DEADLINES : "",
                           check_options != NULL ? check_options : ""));
}

static void add_faults(struct matrix *matrix, enum rule_id listed, const char *list,
                       const char *grade)
{
    struct text_list faults = faults_in(list);
    for (size_t index = 0; index < faults.count; index++) {
        char *name = fault_name(faults.items[index]);
        enum rule_id rule = rule_for(matrix, listed, name);
        bool is_wanted = text_list_has(&matrix->faults, name) &&
                         (matrix->takes_each_pair || !text_list_has(&matrix->tried, name));
        /* Those of exploring are caught, with their reproducers, in tests/reproducer. */
        is_wanted &= !text_starts_with(rules[listed].id, "explore/");
        if (is_wanted && rule != RULE_COUNT && suits(rule, matrix->dialect)) {
            add_trial(matrix, rule, faults.items[index], grade);
        }
        if (rule == RULE_COUNT || suits(rule, matrix->dialect)) {
            text_list_add(&matrix->tried, "%s", name);
        }
        free(name);
    }
    text_list_free(&faults);
}

/* Leaves out the faults that act on `known`, unless that is NULL. */
static void add_dialect(struct matrix *matrix, const struct dialect *dialect, const char *known)
{
    matrix->dialect = dialect;
    matrix->takes_each_pair = dialect == dialects[0];
    matrix->faults = names_listed_by("--list-faults", dialect->name);
    if (matrix->takes_each_pair) {
        text_list_add(&matrix->faults, "embeddings-500"); /* its check asks on that other route */
    }
    matrix->tried = known != NULL ? names_listed_by("--list-faults", known) : (struct text_list){0};
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        add_faults(matrix, rule, rules[rule].fails_on, "fail");
        add_faults(matrix, rule, rules[rule].warns_on, "warn");
    }
    for (size_t index = 0; index < matrix->faults.count; index++) {
        if (!text_list_has(&matrix->tried, matrix->faults.items[index])) {
            fail_msg("no check catches %s in %s", matrix->faults.items[index], dialect->name);
        }
    }
    text_list_free(&matrix->faults);
    text_list_free(&matrix->tried);
}

/* A rare fault may also show in a lighter check of the group, which then takes the blame. */
static const cJSON *find_objection(const struct trial *trial)
{
    const struct expectation *expectation = trial->subject;
    const char *id = rules[expectation->rule].id;
    size_t length = expectation->is_rare ? strcspn(id, "/") : strlen(id);
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(trial->result, "checks")) {
        if (text_equal(json_get_text(entry, "verdict"), expectation->grade) &&
            strncmp(json_get_text(entry, "id"), id, length) == 0) {
            break;
        }
    }
    return entry;
}

static int count_wrong(struct trials *trials)
{
    int wrong = 0;
    trials_run(trials);
    for (size_t index = 0; index < trials->all.count; index++) {
        const struct trial *trial = &trials->all.items[index];
        const cJSON *entry = find_objection(trial);
        int failures = text_equal(json_get_text(entry, "verdict"), "fail");
        if (entry == NULL || trial->check.status != failures ||
            count_verdicts(trial->result, "fail") != failures) {
            trial_explain(trial);
            wrong++;
        } else {
            assert_non_null(json_get_text(json_at(entry, "evidence"), "expected"));
            assert_non_null(json_get_text(json_at(entry, "evidence"), "usually"));
            assert_contains(json_at(entry, "evidence.repeat")->valuestring,
                            json_get_text(entry, "id"));
        }
        free((void *)trial->subject);
    }
    trials_free(trials);
    return wrong;
}

static void assert_grades(struct matrix *matrix)
{
    int wrong = count_wrong(&matrix->trials[false]);
    assert_int_equal(wrong + count_wrong(&matrix->trials[true]), 0);
}

TEST(each_fault_gets_its_grade_in_every_api)
{
    struct test_server reference = test_server_start("--quiet");
    struct matrix matrix = {.reference = text_format("--reference %s", reference.url)};
    for (size_t index = 0; dialects[index] != NULL; index++) {
        const char *known = NULL;
#ifdef __SANITIZE_ADDRESS__
        /* The other pairs run no code of the checks that these do not. */
        known = index > 0 ? dialects[0]->name : NULL;
#endif
        add_dialect(&matrix, dialects[index], known);
    }
    assert_grades(&matrix);
    test_server_stop(&reference);
    free(matrix.reference);
}

TEST(a_fault_that_strikes_one_request_in_ten_gets_it_too)
{
    struct matrix matrix = {.is_rare = true};
    add_dialect(&matrix, dialects[0], NULL);
    assert_grades(&matrix);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fault_gets_its_grade_in_every_api),
        cmocka_unit_test(a_fault_that_strikes_one_request_in_ten_gets_it_too),
    };
#ifdef __SANITIZE_ADDRESS__
    /* It measures how many repeats the checks make, and runs no code that the first does not. */
    cmocka_set_skip_filter("*one_request_in_ten*");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
