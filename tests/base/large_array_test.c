#include "lib/base/large_array.h"
#include "lib/base/random.h"
#include "tests/support/testing.h"

#include <stdio.h>
#include <string.h>

struct item {
    uint64_t key;
    uint64_t check;
    char padding[240];
};

static int by_key(const void *left, const void *right)
{
    uint64_t first = ((const struct item *)left)->key;
    uint64_t second = ((const struct item *)right)->key;
    return (first > second) - (first < second);
}

static size_t resident_file_bytes(void)
{
    size_t kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "re");
    assert_non_null(status);
    while (fgets(line, sizeof line, status) != NULL) {
        if (text_starts_with(line, "RssFile:") || text_starts_with(line, "RssShmem:")) {
            kib += strtoul(strchr(line, ':') + 1, NULL, 10);
        }
    }
    fclose(status);
    return kib * KIB;
}

/* Returns whether it was kept in a file. */
static bool fill_and_sort(size_t count, uint64_t seed)
{
    LARGE_ARRAY_OF(struct item) array = {0};
    struct random random = random_stream(seed, "keys");
    size_t before = resident_file_bytes();
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = random_next(&random) % (count / 2 + 1);
        *LARGE_ADD(&array) = (struct item){key, random_hash(key, 1)};
        sum += random_hash(key, 1);
    }
    assert_true(resident_file_bytes() < before + 16 * MIB);
    LARGE_SORT(&array, by_key);
    for (size_t i = 0; i < count; i++) {
        const struct item *item = LARGE_AT(&array, i);
        assert_true(item->check == random_hash(item->key, 1) &&
                    (i == 0 || item[-1].key <= item->key));
        sum -= item->check;
    }
    assert_true(sum == 0 && array.count == count);
    assert_true(resident_file_bytes() < before + 16 * MIB);
    bool in_file = array.file != NULL;
    LARGE_FREE(&array);
    return in_file;
}

TEST(any_size_sorts_and_a_large_one_is_not_resident)
{
    static const size_t counts[] = {0, 1, 8192, 8193, 16384, 16385, 200000};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_int_equal(fill_and_sort(counts[i], i), counts[i] > 8192);
    }
}

TEST(without_a_folder_for_the_file_nothing_is_lost)
{
    setenv("TMPDIR", scratch_path("missing"), 1);
    assert_false(fill_and_sort(30000, 1));
    unsetenv("TMPDIR");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_size_sorts_and_a_large_one_is_not_resident),
        cmocka_unit_test(without_a_folder_for_the_file_nothing_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
