/* The language, its refusals and its limits. */
#include "server/template/template.h"
#include "tests/support/testing.h"

/* Returns the text, or else the error. The caller frees it. */
static char *render(const char *source, const cJSON *variables, bool *rendered)
{
    struct error error;
    struct buffer out = {0};
    struct template *compiled = template_compile(source, &error);
    *rendered = compiled != NULL && template_render(compiled, variables, 0, &out, &error);
    template_destroy(compiled);
    if (!*rendered) {
        assert_int_equal(out.length, 0);
        buffer_append_text(&out, error.message);
    }
    return buffer_take(&out);
}

static void expect_failure(const char *source, const char *cause)
{
    bool rendered = false;
    char *text = render(source, NULL, &rendered);
    assert_contains(text, cause);
    assert_false(rendered);
    free(text);
}

/* The interop suite checks that transformers gives these expected texts. */
TEST(renders_as_transformers_does)
{
    cJSON *file = must_read_json(WEIR_SOURCE_DIR "/tests/template/cases.json");
    const cJSON *example = NULL;
    cJSON_ArrayForEach (example, json_at(file, "cases")) {
        bool rendered = false;
        char *text =
            render(json_get_text(example, "template"), json_at(file, "variables"), &rendered);
        assert_string_equal(text, json_get_text(example, "expected"));
        free(text);
    }
    cJSON_Delete(file);
}

TEST(refuses_what_it_lacks_by_name_and_line)
{
    expect_failure("\n\n{% include 'x' %}", "line 3: the tag 'include' is not supported");
    expect_failure("{% if true %}\n{{ x | wordwrap }}{% endif %}",
                   "line 2: the filter 'wordwrap'");
    expect_failure("{{ x is escaped }}", "the test 'escaped' is not supported");
    expect_failure("{{ 'a' is sameas 'a' }}", "'sameas' on equal values");
    expect_failure("{{ '{:>4}'.format(1) }}", "the format field {:>4}");
    expect_failure("{{ '{}{}'.format(1) }}", "the format field {} has no argument");
    expect_failure("{{ 'a{'.format(1) }}", "a brace without its partner");
    expect_failure("{{ x.append(1) }}", "the method 'append' is not supported");
    expect_failure("{{ 2 ** 3 }}", "the operator ** is not supported");
    expect_failure("{{ '%d' % 3 }}", "formatting a string with % is not supported");
    expect_failure("{{ [] | join(attribute='a') }}", "the argument 'attribute' of 'join'");
    expect_failure("{{ 'a'.startswith('a', 1) }}", "argument 2 of 'startswith'");
    expect_failure("{% for x in y recursive %}{% endfor %}", "a recursive loop");
    expect_failure("{% for x in [1] %}{{ loop.depth }}{% endfor %}", "loop.depth is not supported");
    expect_failure("{% for x in y %}{% macro f() %}{% endmacro %}{% endfor %}", "a macro inside");
}

TEST(explains_bad_syntax)
{
    expect_failure("{% if x %}\na", "line 2: expected endif, but the template ends");
    expect_failure("{% for x in y %}{% endif %}", "expected endfor, but found 'endif'");
    expect_failure("{% endif %}", "found 'endif'");
    expect_failure("{{ 1 + }}", "expected a value, but found '}}'");
    expect_failure("{{ 'a }}", "a string is not closed");
    expect_failure("{# a", "a comment is not closed");
    expect_failure("{{ '\\ud800' }}", "not a character");
    expect_failure("{% break %}", "must stand in a loop");
    expect_failure("\xFF", "not valid UTF-8");
}

TEST(explains_failures_while_rendering)
{
    expect_failure("a{{ raise_exception('Roles must alternate') }}", "Roles must alternate");
    expect_failure("\n{{ message.role }}", "line 2: 'message' is undefined");
    expect_failure("{{ 'a' + {}.content }}", "'content' is undefined");
    expect_failure("{{ 'a' + none }}", "cannot apply + to a string and none");
    expect_failure("{{ [].strip() }}", "a list has no method 'strip'");
    expect_failure("{% for x in none %}{% endfor %}", "cannot loop over none");
    expect_failure("{% set a, b = [1] %}", "cannot unpack 1 values");
    expect_failure("{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}", "does not take these arguments");
    expect_failure("{{ 1 // 0 }}", "division by zero");
    expect_failure("{{ 9223372036854775807 + 1 }}", "beyond 64 bits");
}

TEST(bounds_work_and_memory)
{
    expect_failure(
        "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "limit of work");
    expect_failure("{% set n = namespace(s='x') %}{% for i in range(99) %}"
                   "{% set n.s = n.s ~ n.s %}{% endfor %}",
                   "limit of memory");
    expect_failure("{% set s = 'x' * 99999 %}{% for i in range(99999) %}{{ s }}{% endfor %}",
                   "limit of memory");
    expect_failure("{{ range(999999999) }}", "a range passed its limit");
}

TEST(bounds_depth)
{
    expect_failure("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests more than");
    expect_failure("{% set n = namespace(l=[]) %}{% for i in range(9999) %}{% set n.l = [n.l] %}"
                   "{% endfor %}{{ n.l }}",
                   "nests more than");
    static const char *const shapes[][3] = {
        {"{{ ", "(", ""},      {"{{ ", "-", ""},       {"{{ ", "not ", ""},
        {"{{ 1", "+1", " }}"}, {"", "{% if 1 %}", ""}, {"{{ ", "1 if 1 else ", ""},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct buffer source = {0};
        buffer_append_text(&source, shapes[i][0]);
        for (int depth = 0; depth < 50000; depth++) {
            buffer_append_text(&source, shapes[i][1]);
        }
        buffer_append_text(&source, shapes[i][2]);
        expect_failure(source.data, "nests more than");
        buffer_free(&source);
    }
}

/* Copying the string or the list on each turn, or searching the mapping, would pass the limits. */
TEST(gathering_in_a_loop_is_linear)
{
    struct buffer json = {0};
    buffer_append_text(&json, "{\"wide\": {\"0\": \"x\"");
    for (int i = 1; i < 50000; i++) {
        buffer_printf(&json, ", \"%d\": \"abc\"", i);
    }
    buffer_append_text(&json, "}}");
    cJSON *variables = must_parse(json.data);
    bool rendered = false;
    char *text = render("{% set n = namespace(s='', l=[]) %}{% for key in wide %}"
                        "{% set n.s = n.s + wide[key] + ',' %}{% set n.l = n.l + [key] %}"
                        "{% endfor %}{{ n.s | length }} {{ n.l | length }}",
                        variables, &rendered);
    assert_string_equal(text, "199998 50000");
    free(text);
    cJSON_Delete(variables);
    buffer_free(&json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renders_as_transformers_does),
        cmocka_unit_test(refuses_what_it_lacks_by_name_and_line),
        cmocka_unit_test(explains_bad_syntax),
        cmocka_unit_test(explains_failures_while_rendering),
        cmocka_unit_test(bounds_work_and_memory),
        cmocka_unit_test(bounds_depth),
        cmocka_unit_test(gathering_in_a_loop_is_linear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
