/* The numbers in replies, which are not written by printf. */
#include "lib/base/random.h"
#include "server/dialects/values.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

static void assert_reads_back(float value)
{
    struct buffer text = {0};
    struct error error;
    write_float(&text, value);
    cJSON *number = json_parse(text.data, text.length, &error);
    assert_true(isfinite(value) ? cJSON_IsNumber(number) && (float)number->valuedouble == value
                                : cJSON_IsNull(number));
    cJSON_Delete(number);
    buffer_free(&text);
}

TEST(every_float_reads_back_with_the_same_bits)
{
    struct random random = random_stream(1, "floats");
    for (int i = 0; i < 100000; i++) {
        uint32_t bits = (uint32_t)random_next(&random);
        float value = 0;
        memcpy(&value, &bits, sizeof value);
        assert_reads_back(value);
    }
    for (int exponent = -12; exponent <= 12; exponent++) {
        float power = (float)pow(10, exponent);
        assert_reads_back(nextafterf(power, 0));
        assert_reads_back(power);
        assert_reads_back(-nextafterf(power, INFINITY));
    }
    assert_reads_back(0);
}

TEST(counts_are_plain_decimals)
{
    struct buffer text = {0};
    write_count(&text, 0);
    write_count(&text, UINT64_MAX);
    assert_string_equal(text.data, "018446744073709551615");
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_float_reads_back_with_the_same_bits),
        cmocka_unit_test(counts_are_plain_decimals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
