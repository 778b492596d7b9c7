/* The catalogue, the server's faults, the validator's findings and the manual keep in step. */
#include "conformance/check.h"
#include "lib/client/reply/finding.h"
#include "tests/conformance/trials.h"

#include <string.h>

static struct text_list faults_of(const struct check *check)
{
    struct text_list faults = {0};
    text_list_split(&faults, check->fails_on != NULL ? check->fails_on : "", ',');
    text_list_split(&faults, check->warns_on != NULL ? check->warns_on : "", ',');
    return faults;
}

TEST(every_check_has_a_fault_and_every_fault_a_check)
{
    struct text_list served = names_listed_by("--list-faults");
    struct text_list claimed = {0};
    for (size_t index = 0; check_at(index) != NULL; index++) {
        struct text_list faults = faults_of(check_at(index));
        assert_true(faults.count > 0);
        for (size_t fault = 0; fault < faults.count; fault++) {
            text_list_add(&claimed, "%s", faults.items[fault]);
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

TEST(one_check_answers_for_each_finding)
{
    for (int finding = 0; finding < FINDING_COUNT; finding++) {
        int owners = 0;
        for (size_t index = 0; check_at(index) != NULL; index++) {
            owners += (check_at(index)->findings & FINDING_BIT(finding)) != 0;
        }
        if (owners != 1) {
            fail_msg("%d checks answer for %s", owners, finding_rules[finding].id);
        }
    }
}

TEST(no_id_starts_another_so_only_can_name_each_alone)
{
    for (size_t index = 0; check_at(index) != NULL; index++) {
        for (size_t other = 0; check_at(other) != NULL; other++) {
            assert_true(index == other ||
                        !text_starts_with(check_at(other)->id, check_at(index)->id));
        }
    }
}

TEST(the_manual_has_a_row_for_each_check_with_its_rule_and_faults)
{
    char *manual = must_read(WEIR_SOURCE_DIR "/docs/checks.md");
    size_t count = 0;
    for (; check_at(count) != NULL; count++) {
        const struct check *check = check_at(count);
        char *start = text_format("\n| `%s` |", check->id);
        assert_contains(manual, start);
        const char *found = strstr(manual, start) + 1;
        char *row = text_copy_bytes(found, strcspn(found, "\n"));
        assert_non_null(strcasestr(row, check->expected));
        struct text_list faults = faults_of(check);
        for (size_t fault = 0; fault < faults.count; fault++) {
            assert_contains(row, faults.items[fault]);
        }
        text_list_free(&faults);
        free(row);
        free(start);
    }
    struct program rows =
        program_run("grep -c '^| `[a-z]*/[a-z-]*` |' " WEIR_SOURCE_DIR "/docs/checks.md");
    assert_int_equal(strtol(rows.out, NULL, 10), count);
    program_free(&rows);
    free(manual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_check_has_a_fault_and_every_fault_a_check),
        cmocka_unit_test(one_check_answers_for_each_finding),
        cmocka_unit_test(no_id_starts_another_so_only_can_name_each_alone),
        cmocka_unit_test(the_manual_has_a_row_for_each_check_with_its_rule_and_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
