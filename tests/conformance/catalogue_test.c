/* The catalogue, the server's faults, the validator's findings and the manual keep in step. */
#include "conformance/checks/check.h"
#include "tests/conformance/trials.h"

#include <string.h>

static struct text_list faults_of(enum rule_id rule)
{
    struct text_list faults = faults_in(rules[rule].fails_on);
    text_list_split(&faults, rules[rule].warns_on != NULL ? rules[rule].warns_on : "", ',');
    return faults;
}

TEST(every_rule_has_a_check_and_a_fault_and_every_fault_a_rule)
{
    struct text_list served = names_listed_by("--list-faults", "");
    struct text_list claimed = {0};
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        struct text_list faults = faults_of(rule);
        assert_non_null(check_for(rule));
        assert_true(faults.count > 0);
        for (size_t fault = 0; fault < faults.count; fault++) {
            *ARRAY_ADD(&claimed) = fault_name(faults.items[fault]);
        }
        text_list_free(&faults);
    }
    for (size_t index = 0; index < served.count; index++) {
        if (!text_list_has(&claimed, served.items[index])) {
            fail_msg("no check claims the fault %s", served.items[index]);
        }
    }
    text_list_free(&claimed);
    text_list_free(&served);
}

TEST(each_finding_belongs_to_a_rule)
{
    for (enum finding finding = 0; finding < FINDING_COUNT; finding++) {
        if (rule_of_finding(finding) == RULE_COUNT) {
            fail_msg("the catalogue has no %s", finding_rules[finding].id);
        }
    }
}

TEST(every_id_that_lint_prints_names_one_check)
{
    struct program lint = program_run(
        "printf 'HTTP/1.1 200 OK\\r\\n\\r\\ndata: {\"choices\":[{\"delta\":{}}]}\\n\\n' | "
        "weir lint --json -");
    cJSON *result = must_parse(lint.out);
    assert_true(cJSON_GetArraySize(json_at(result, "checks")) > 1);
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_at(result, "checks")) {
        const char *id = json_get_text(entry, "id");
        struct program list = program_run("weir check --list --only %s | cut -d ' ' -f 1", id);
        list.out[strcspn(list.out, "\n")] = '\0';
        assert_string_equal(list.out, id);
        program_free(&list);
    }
    cJSON_Delete(result);
    program_free(&lint);
}

TEST(no_id_starts_another_so_only_can_name_each_alone)
{
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        for (enum rule_id other = 0; other < RULE_COUNT; other++) {
            assert_true(rule == other || !text_starts_with(rules[other].id, rules[rule].id));
        }
    }
}

TEST(the_manual_has_a_row_for_each_check_with_its_rule_and_faults)
{
    char *manual = must_read(WEIR_SOURCE_DIR "/docs/checks.md");
    for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
        char *start = text_format("\n| `%s` |", rules[rule].id);
        assert_contains(manual, start);
        const char *found = strstr(manual, start) + 1;
        char *row = text_copy_bytes(found, strcspn(found, "\n"));
        assert_non_null(strcasestr(row, rules[rule].expected));
        struct text_list faults = faults_of(rule);
        for (size_t fault = 0; fault < faults.count; fault++) {
            assert_contains(row, faults.items[fault]);
        }
        text_list_free(&faults);
        free(row);
        free(start);
    }
    struct program rows =
        program_run("grep -c '^| `[a-z]*/[a-z-]*` |' " WEIR_SOURCE_DIR "/docs/checks.md");
    assert_int_equal(strtol(rows.out, NULL, 10), RULE_COUNT);
    program_free(&rows);
    free(manual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rule_has_a_check_and_a_fault_and_every_fault_a_rule),
        cmocka_unit_test(each_finding_belongs_to_a_rule),
        cmocka_unit_test(every_id_that_lint_prints_names_one_check),
        cmocka_unit_test(no_id_starts_another_so_only_can_name_each_alone),
        cmocka_unit_test(the_manual_has_a_row_for_each_check_with_its_rule_and_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
