/* A pool of memory, and the estimate of a JSON tree that is counted in one. */
#include "lib/base/quota.h"
#include "lib/base/random.h"
#include "tests/support/testing.h"

#include <malloc.h>

TEST(a_holder_leaves_as_much_as_it_holds_and_the_reserve)
{
    struct quota_pool pool = {.limit = 1000, .reserve = 100, .holder_limit = 400};
    struct quota holders[8];
    struct random random = random_stream(1, "quota");
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        quota_init(&holders[i], &pool);
        holders[i].may_use_reserve = i == 0;
    }
    int outcomes[QUOTA_POOL_FULL + 1] = {0};
    for (int round = 0; round < 10000; round++) {
        struct quota *quota = &holders[random_between(&random, 0, COUNT_OF(holders) - 1)];
        size_t bytes = (size_t)random_between(&random, 0, 200);
        size_t wanted = quota->held + bytes;
        size_t used = 0;
        for (size_t i = 0; i < COUNT_OF(holders); i++) {
            used += holders[i].held;
        }
        assert_int_equal(pool.used, used);
        bool leaves_enough = used + bytes + wanted <= (quota == holders ? 1000 : 900);
        quota->refusal = QUOTA_GRANTED;
        bool granted = quota_take(quota, bytes);
        assert_int_equal(quota->refusal, wanted > 400    ? QUOTA_TOO_LARGE
                                         : leaves_enough ? QUOTA_GRANTED
                                                         : QUOTA_POOL_FULL);
        assert_int_equal(quota->held, granted ? wanted : wanted - bytes);
        outcomes[quota->refusal]++;
        if (round % 3 == 0) {
            quota_give_back(quota, (size_t)random_between(&random, 0, (int64_t)quota->held));
        }
    }
    assert_true(outcomes[QUOTA_GRANTED] > 0 && outcomes[QUOTA_TOO_LARGE] > 0 &&
                outcomes[QUOTA_POOL_FULL] > 0);
    assert_false(quota_take(&holders[0], SIZE_MAX));
}

static size_t allocated(const cJSON *item)
{
    size_t bytes = 0;
    for (; item != NULL; item = item->next) {
        bytes += malloc_usable_size((void *)item) + malloc_usable_size(item->string) +
                 malloc_usable_size(item->valuestring) + allocated(item->child);
    }
    return bytes;
}

TEST(the_cost_of_a_json_tree_is_not_underestimated)
{
    static const char *const items[] = {
        "1",
        "1.5",
        "1e5",
        "true",
        "\"\"",
        "[[]]",
        "{\"\":\"\"}",
        "12345678901234567890",
        "\"commas, [brackets] and \\\"quotes\\\", in a long text, cost no more\""};
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        struct buffer text = {0};
        for (int count = 0; count < 100; count++) {
            buffer_printf(&text, "%c%s", count == 0 ? '[' : ',', items[i]);
        }
        buffer_append_char(&text, ']');
        cJSON *tree = must_parse(text.data);
        assert_in_range(json_parse_cost(text.data, text.length), allocated(tree),
                        3 * allocated(tree));
        cJSON_Delete(tree);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_holder_leaves_as_much_as_it_holds_and_the_reserve),
        cmocka_unit_test(the_cost_of_a_json_tree_is_not_underestimated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
