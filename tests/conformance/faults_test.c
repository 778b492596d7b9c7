/* Walks the catalogue: each fault gets its stated grade from its check, both when it strikes every
 * request and when it strikes one in ten. */
#include "conformance/check.h"
#include "tests/conformance/trials.h"

#include <string.h>

#define SHORT_DEADLINES "--first-token-timeout 4s --stall-timeout 4s"

/* What a check needs beyond the defaults. */
static const struct {
    const char *id;
    const char *server_options;
    const char *check_options;
} settings[] = {
    {"disconnect/abort-queued", "--max-running 32", ""},
    {"disconnect/soak", "", "--soak 20s"},
};

/* Where a rare fault is left to another check of the group, with the reason. */
static const struct {
    const char *id;
    const char *instead; /* NULL: its own row lists the fault as well */
} rare_faults[] = {
    {"order/alone", "order/under-load"},  /* many streams at once take less time */
    {"hang/streamed", "hang/concurrent"}, /* likewise */
    {"hang/plain", "hang/concurrent"},    /* likewise */
    {"order/slow-reader", NULL},          /* it reads one stream */
    {"hang/uncapped", NULL},              /* likewise */
    {"disconnect/soak", NULL},            /* it is as thorough as it is long */
    {"disconnect/abort-plain", NULL},     /* it only warns, so it gets less time */
    {"disconnect/prefill", NULL},         /* the phases share the repeats */
    {"disconnect/queued", NULL},          /* likewise */
};

static void add_trial(struct trials *trials, const char *id, const char *fault, const char *keys,
                      const char *grade)
{
    const char *server_options = "";
    const char *check_options = text_starts_with(id, "hang/") ? SHORT_DEADLINES : "";
    for (size_t index = 0; index < COUNT_OF(settings); index++) {
        if (text_equal(settings[index].id, id)) {
            server_options = settings[index].server_options;
            check_options = settings[index].check_options;
        }
    }
    trials_add(trials, grade, text_format("--fault %s%s %s", fault, keys, server_options),
               text_format("--only %s %s", id, check_options));
}

static void add_trials(struct trials *trials, const char *id, const char *faults, const char *keys,
                       const char *grade)
{
    struct text_list names = {0};
    text_list_split(&names, faults != NULL ? faults : "", ',');
    for (size_t index = 0; index < names.count; index++) {
        add_trial(trials, id, names.items[index], keys, grade);
    }
    text_list_free(&names);
}

static const char *check_for_rare_faults(const char *id)
{
    for (size_t index = 0; index < COUNT_OF(rare_faults); index++) {
        if (text_equal(rare_faults[index].id, id)) {
            return rare_faults[index].instead;
        }
    }
    return id;
}

/* These need streams that keep their pace, which dozens of runs side by side do not allow. */
static bool needs_calm(const char *id)
{
    return text_equal(id, "hang/slow-reader") || text_equal(id, "hang/kv-pressure") ||
           text_equal(id, "stream/incremental") || text_equal(id, "disconnect/abort-queued");
}

/* Adds the trials of the checks that need calm, or of all the others. */
static void add_catalogue(struct trials *trials, bool rare, bool calm)
{
    for (size_t index = 0; check_at(index) != NULL; index++) {
        const struct check *check = check_at(index);
        const char *id = rare ? check_for_rare_faults(check->id) : check->id;
        if (id != NULL && !(check->needs & NEEDS_UPSTREAM) && needs_calm(id) == calm) {
            add_trials(trials, id, check->fails_on, rare ? ":probability=0.1" : "", "fail");
            add_trials(trials, id, check->warns_on, rare ? ":probability=0.1" : "", "warn");
        }
    }
}

static void walk_catalogue(bool rare, bool calm)
{
    struct trials trials = {0};
    add_catalogue(&trials, rare, calm);
    trials_run(&trials);
    int wrong = 0;
    for (size_t index = 0; index < trials.all.count; index++) {
        const struct trial *trial = &trials.all.items[index];
        const cJSON *entry = json_at(trial->result, "checks.0");
        if (!text_equal(json_get_text(entry, "verdict"), trial->subject) ||
            trial->check.status != (text_equal(trial->subject, "fail") ? 1 : 0)) {
            trial_explain(trial);
            wrong++;
        } else {
            assert_non_null(json_get_text(json_at(entry, "evidence"), "expected"));
            assert_non_null(json_get_text(json_at(entry, "evidence"), "usually"));
            assert_contains(json_at(entry, "evidence.repeat")->valuestring,
                            json_get_text(entry, "id"));
        }
    }
    trials_free(&trials);
    assert_int_equal(wrong, 0);
}

TEST(each_fault_gets_its_grade)
{
    walk_catalogue(false, false);
    walk_catalogue(false, true);
}

TEST(a_fault_that_strikes_one_request_in_ten_gets_it_too)
{
    walk_catalogue(true, false);
    walk_catalogue(true, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fault_gets_its_grade),
        cmocka_unit_test(a_fault_that_strikes_one_request_in_ten_gets_it_too),
    };
#ifdef __SANITIZE_ADDRESS__
    /* It measures how many repeats the checks make, and runs no code that the first does not. */
    cmocka_set_skip_filter("*one_request_in_ten*");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
