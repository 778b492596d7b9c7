#include "tests/grammar/walker.h"
#include "tests/support/testing.h"

#include <string.h>

/* Schemas and texts are written here with ' for ". */
static char *requote(const char *text)
{
    char *copy = text_copy(text);
    for (char *at = copy; (at = strchr(at, '\'')) != NULL;) {
        *at = '"';
    }
    return copy;
}

static struct grammar *try_compile(const char *text, struct error *error)
{
    char *json = requote(text);
    cJSON *schema = must_parse(json);
    struct grammar *grammar = walker_compile(schema, error);
    cJSON_Delete(schema);
    free(json);
    return grammar;
}

static struct grammar *compile(const char *text)
{
    struct error error;
    struct grammar *grammar = try_compile(text, &error);
    if (grammar == NULL) {
        fail_msg("%.200s: %s", text, error.message);
    }
    return grammar;
}

/* The texts are parted by |. */
static void check_texts(struct grammar *grammar, const char *texts, bool wanted)
{
    char *copy = requote(texts);
    char *rest = copy;
    for (char *text; (text = strsep(&rest, "|")) != NULL;) {
        if (walker_accepts(grammar, text) != wanted) {
            fail_msg("%s is %s", text, wanted ? "refused" : "accepted");
        }
    }
    free(copy);
}

static void check_walks(struct grammar *grammar, bool writes_json)
{
    struct walk walk = {random_stream(7, "walks")};
    int ended = 0;
    for (int i = 0; i < 20; i++) {
        walk.checks_masks = i < 2;
        walk.token_limit = walk.checks_masks ? 100 : 2000;
        bool is_whole = walker_walk(grammar, &walk);
        ended += is_whole;
        if (is_whole && writes_json) {
            cJSON_Delete(must_parse(buffer_text(&walk.text)));
        }
    }
    assert_true(ended > 0);
    buffer_free(&walk.text);
}

static const struct {
    const char *schema;
    const char *accepted;
    const char *refused;
} examples[] = {
    {"true", "null|-0.5e+10|[1, {'a': [true]}]|\n {\n\t'': ''\n}",
     "|01|1.|[1,]|{'a'}|nul|1 |1e999"},
    {"{'type':'array'}", "[ ]|[\n\n    1]",
     "[  ]|[\n\n\n]|[1 ,2]|[\n                                 ]"},
    {"{'type':'string'}", "'é水🙂\x7F'|'\\u00e9\\ud83d\\uDE42\\/\\n'",
     "'\n'|'\\x'|'\\ud83d'|'\\ude42'|'\\ud83d\\u0041'|'\xC0\x80'|'\xE0\x9F\xBF'|'\xED\xA0\x80'|"
     "'\xF4\x90\x80\x80'|'\x80'|'\xE6\xB0'"},
    {"{'type':'string','minLength':2,'maxLength':3}", "'🙂🙂'|'\\ud83d\\ude42\\n水'",
     "'🙂'|'abcd'"},
    {"{'type':'string','minLength':30,'maxLength':90}", "'012345678901234567890123456789'", "''"},
    {"{'type':'string','pattern':'^(abc)+$','minLength':4,'maxLength':8}", "'abc\\u0061bc'",
     "'abc'|'abcabcabc'"},
    {"{'type':'string','pattern':'é[水-🙂]','maxLength':20}", "'aé🙂b'|'é\\u6c34'",
     "'é'|'é🙃'"},
    {"{'type':'string','pattern':'^.{2,9}$'}", "'a\\\\'", "'a\\n'|'a\u2028'|'0123456789'"},
    {"{'type':'integer','minimum':-12,'exclusiveMaximum':250}", "-12|0|99|249", "-13|250|1.5|1e1"},
    {"{'type':'integer'}", "-170141183460469231731687303715884105728",
     "100000000000000000000000000000000000000000"},
    {"{'type':'number','exclusiveMinimum':0.1,'maximum':2.5}", "0.11|2.500|1",
     "0.1|0.100000000000000001|2.501|-1"},
    {"{'minimum':1,'exclusiveMinimum':true}", "2|'a'", "1"},
    {"{'enum':['a','ab',1,12,null,[1,2],{'k':'v'}],'maxLength':1}", "'a'|1|12|[1, 2]|{'k':'v'}",
     "'ab'|2|[1]|[1,2,3]|{}"},
    {"{'type':'array','prefixItems':[{'const':0}],'items':{'type':'null'},'minItems':3,"
     "'maxItems':4}",
     "[0,null,null]|[0,null,null,null]", "[0,null]|[null,null,null]|[0,null,null,null,null]"},
    {"{'items':[{'type':'null'}],'additionalItems':false}", "[]|[null]", "[1]|[null,1]"},
    {"{'type':'object','properties':{'a':{'type':'null'},'foo':{'type':'integer'},'no':false},"
     "'required':['foo'],'additionalProperties':{'type':'string'}}",
     "{'foo':1}|{'a':null,'foo':1,'fo':'','fooo':''}",
     "{}|{'foo':1,'a':''}|{'foo':1,'\\u0061':''}|{'foo':1,'no':''}|{'foo':1,'b':1}"},
    {"{'allOf':[{'$ref':'#/$defs/a~1b'},{'properties':{'y':{'const':2}},'required':['y']}],"
     "'$defs':{'a/b':{'properties':{'x':{'const':1}}}}}",
     "{'x':1,'y':2}|{'y':2}", "{'x':1}|{'x':2,'y':2}"},
    {"{'oneOf':[{'type':'null'},{'type':'object','properties':{'t':{'const':1}},'required':['t']},"
     "{'type':'object','properties':{'t':{'enum':[2,3]}}}]}",
     "null|{'t':1}|{'t':3}|{}", "{'t':4}"},
    {"{'properties':{'never':{'type':'object','properties':{'a':{'$ref':'#/properties/never'}},"
     "'required':['a']}},'additionalProperties':false,'type':'object'}",
     "{}", "{'never':{}}"},
    {"{'type':'string','pattern':'^(?!\\\\d)(?!.*aa|b$)(?=.{2})'}", "'aba'|'b1'",
     "'1a'|'\u0663a'|'a\raa'|'b\n'|'a'"},
    {"{'type':'number','multipleOf':15,'minimum':-20,'maximum':100}", "-15|0|90", "5|105|1.5|-30"},
    {"{'enum':[3,4,4.5,'a'],'multipleOf':2}", "4|'a'", "3|4.5"},
    {"{'anyOf':[{'not':{},'type':'string'},{'type':'null'}]}", "null", "''|1"},
    {"{'type':'object','propertyNames':{'$ref':'#/$defs/k'},'$defs':{'k':{'enum':['a','b']}}}",
     "{}|{'b':1}|{'a':1,'b':2}", "{'c':1}|{'a':1,'a':2}"},
    {"{'type':'object','properties':{'a':{'const':1},'b':{}},'propertyNames':{'pattern':'^a',"
     "'maxLength':2}}",
     "{'a':1,'ab':2}", "{'b':1}|{'a':2}|{'abc':1}|{'ba':1}"},
    {"{'discriminator':{'propertyName':'t'},'oneOf':[{'type':'object','properties':{'t':{'const':"
     "1}}},{'type':'object','properties':{'t':{'const':2}}}]}",
     "{'t':1}|{'t':2}", "{}|{'t':3}"},
};

TEST(examples_are_judged_and_walked)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct grammar *grammar = compile(examples[i].schema);
        check_texts(grammar, examples[i].accepted, true);
        check_texts(grammar, examples[i].refused, false);
        check_walks(grammar, true);
        grammar_release(grammar);
    }
}

TEST(refusals_name_the_keyword_and_its_place)
{
    static const char *const cases[][2] = {
        {"{'properties':{'a':{'anyOf':[{},{'not':{'const':1}}]}}}",
         "'not' at #/properties/a/anyOf/1: this keyword is not supported"},
        {"{'maxlength':1}", "'maxlength' at #: this keyword"},
        {"{'uniqueItems':true}", "'uniqueItems'"},
        {"{'\\u001b':1}", "'\\x1b' at #"},
        {"{'type':'text'}", "'type' at #: it must be null"},
        {"{'minItems':-1}", "'minItems' at #: it must be a whole number"},
        {"{'required':true}", "'required'"},
        {"{'items':3}", "'items' at #: a schema must be"},
        {"{'$ref':'other.json'}", "'$ref' at #: only a pointer"},
        {"{'$ref':'#/$defs/a'}", "points to nothing"},
        {"{'anyOf':[{'$ref':'#'}]}", "leads back to itself"},
        {"{'items':{'$id':'a','items':{'$ref':'#'}}}", "'$id' at #/items"},
        {"{'oneOf':[{'type':'integer'},{'type':'number'}]}", "'oneOf' at #"},
        {"{'pattern':'(?=a)'}", "'pattern' at #: lookahead"},
        {"{'pattern':'^(?=a)a|b'}", "must stand in a group"},
        {"{'pattern':'^(?=a'}", "not closed"},
        {"{'multipleOf':0.01}", "'multipleOf' at #: it is supported only"},
        {"{'multipleOf':1e9}", "too large"},
        {"{'multipleOf':2,'allOf':[{'multipleOf':3}]}", "only one multipleOf"},
        {"{'propertyNames':{'anyOf':[{}]}}", "'anyOf' at #/propertyNames: propertyNames may"},
        {"{'pattern':'(a)\\\\1'}", "the escape \\1 is not"},
        {"{'pattern':'[a'}", "ends inside a class"},
        {"{'pattern':'a','allOf':[{'pattern':'b'}]}", "only one"},
        {"{'pattern':'a[ab]{40}$'}", "'pattern' at #: the schema is too large"},
        {"{'pattern':'((a{999}){999}){999}'}", "too large"},
        {"{'minLength':1e9}", "too large"},
        {"{'type':'integer','minimum':0.2,'maximum':0.8}", "found no value"},
        {"{'type':'array','items':{'$ref':'#'},'minItems':1}", "found no value"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(try_compile(cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
}

static void repeat(struct buffer *out, const char *text, int count)
{
    for (int i = 0; i < count; i++) {
        buffer_append_text(out, text);
    }
}

/* Each level can be read in two ways until it closes, and one of them needs two more levels. */
TEST(nesting_is_bounded_without_a_dead_end)
{
    struct grammar *grammar =
        compile("{'anyOf':[{'const':0},{'type':'array','prefixItems':[{'$ref':'#'},{'const':1}],'"
                "minItems':2},"
                "{'type':'array','prefixItems':[{'$ref':'#'},{'const':[[2]]}],'minItems':2}]}");
    for (int depth = 61; depth <= 64; depth++) {
        for (int deep_end = 0; deep_end < 2; deep_end++) {
            struct buffer text = {0};
            repeat(&text, "[", depth);
            buffer_append_text(&text, deep_end ? "0,[[2]]]" : "0,1]");
            repeat(&text, ",1]", depth - 1);
            assert_int_equal(walker_accepts(grammar, text.data), depth + 2 * deep_end < 64);
            buffer_free(&text);
        }
    }
    struct grammar_state *place = grammar_state_create(grammar);
    int opened = 0;
    while (grammar_state_advance(place, '[')) {
        opened++;
    }
    assert_int_equal(opened, 63);
    grammar_state_destroy(place);
    grammar_release(grammar);
}

TEST(a_schema_that_makes_masks_costly_gives_up)
{
    struct buffer schema = {0};
    buffer_append_text(&schema, "{'anyOf':[false");
    for (int i = 0; i < 20000; i++) {
        buffer_printf(&schema, ",{'type':'string','maxLength':%d}", i);
    }
    buffer_append_text(&schema, "]}");
    struct grammar *grammar = compile(schema.data);
    struct grammar_state *place = grammar_state_create(grammar);
    uint32_t mask[WALKER_MASK_WORDS];
    assert_true(grammar_state_advance(place, '"'));
    assert_false(grammar_state_mask(place, mask));
    assert_false(grammar_state_may_end(place));
    assert_memory_equal(mask, (uint32_t[WALKER_MASK_WORDS]){0}, sizeof mask);
    grammar_state_destroy(place);
    grammar_release(grammar);
    buffer_free(&schema);
}

static void check_calls(struct grammar_source source, const char *accepted, const char *refused)
{
    struct error error;
    cJSON *schema = must_parse("{\"required\":[\"a\"]}");
    struct grammar_choice choices[] = {{"<call>f", schema, "</call>", true},
                                       {"<call>foo", NULL, "</call>", true}};
    source.choices = choices;
    source.choice_count = COUNT_OF(choices);
    struct grammar *grammar = grammar_compile(walker_vocabulary(), &source, &error);
    cJSON_Delete(schema);
    assert_non_null(grammar);
    check_texts(grammar, accepted, true);
    check_texts(grammar, refused, false);
    check_walks(grammar, false);
    grammar_release(grammar);
}

#define CALL "<call>f{'a':1}</call>"

TEST(calls_stand_among_text_and_reasoning)
{
    check_calls((struct grammar_source){0}, CALL "|<call>foo{}</call>",
                "|<call>f{}</call>|<call>f1</call>|" CALL CALL);
    check_calls((struct grammar_source){.separator = "\n"}, CALL "\n" CALL, CALL "\n");
    check_calls((struct grammar_source){.text = GRAMMAR_TEXT_BEFORE, .trigger = "<call>"},
                "|a <call|so <<" CALL "|so <"
                "c" CALL,
                "so <call>|<call>x|" CALL "x");
    check_calls((struct grammar_source){.text = GRAMMAR_TEXT_INSTEAD, .trigger = "<call>"},
                "a<call>|<cal|  " CALL, "   <call>x");
    struct grammar_source reasoning = {.reasoning_end = "</think>"};
    check_calls(reasoning, "<call></thin</think>\n\n" CALL,
                CALL "|a</think>|</think></think>" CALL);
    reasoning.reasoning_start = "<think>";
    check_calls(reasoning, CALL "|\n<think>a</think>" CALL, "a</think>" CALL "|<think>" CALL);
    reasoning.text = GRAMMAR_TEXT_INSTEAD;
    reasoning.trigger = "<call>";
    check_calls(reasoning, "a<think>|<think></think>a", "<think>a|<think></think>\n<call>x");
}

TEST(an_error_names_its_choice)
{
    struct error error;
    cJSON *schema = must_parse("{\"type\":\"string\"}");
    struct grammar_choice choices[] = {{"a", .label = "first"}, {"b", schema, "", true, "second"}};
    assert_null(grammar_compile(walker_vocabulary(), &(struct grammar_source){choices, 2}, &error));
    assert_string_equal(error.message, "second: found no object that satisfies the schema");
    cJSON_Delete(schema);
}

TEST(a_copy_goes_its_own_way_and_keeps_the_grammar)
{
    struct grammar *grammar = compile("{'enum':['a',12]}");
    struct grammar_state *first = grammar_state_create(grammar);
    grammar_release(grammar);
    assert_true(grammar_state_advance(first, '1'));
    struct grammar_state *second = grammar_state_copy(first);
    assert_false(grammar_state_advance(first, '3'));
    assert_true(grammar_state_advance(first, '2'));
    assert_true(grammar_state_may_end(first));
    grammar_state_destroy(first);
    assert_false(grammar_state_may_end(second));
    assert_true(grammar_state_advance(second, '2'));
    grammar_state_destroy(second);
}

TEST(tokens_without_text_are_never_allowed)
{
    struct grammar *grammar = compile("{'type':'string'}");
    struct grammar_state *place = grammar_state_create(grammar);
    assert_true(grammar_state_advance(place, '"'));
    const int32_t tokens[] = {-1, WALKER_SPECIAL_TOKEN, WALKER_TOKENS - 1, WALKER_TOKENS};
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        assert_false(grammar_state_advance(place, tokens[i]));
    }
    grammar_state_destroy(place);
    grammar_release(grammar);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples_are_judged_and_walked),
        cmocka_unit_test(refusals_name_the_keyword_and_its_place),
        cmocka_unit_test(nesting_is_bounded_without_a_dead_end),
        cmocka_unit_test(a_schema_that_makes_masks_costly_gives_up),
        cmocka_unit_test(calls_stand_among_text_and_reasoning),
        cmocka_unit_test(an_error_names_its_choice),
        cmocka_unit_test(a_copy_goes_its_own_way_and_keeps_the_grammar),
        cmocka_unit_test(tokens_without_text_are_never_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
