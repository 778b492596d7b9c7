/* Expressions, from the parts that bind tightest to those that bind loosest. */
#include "server/template/parser.h"

enum level {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_JOIN,
    LEVEL_PRODUCT,
    LEVEL_UNARY,
};

static const struct infix {
    const char *word;
    enum level level;
    enum operation operation;
} INFIXES[] = {
    {"or", LEVEL_OR},
    {"and", LEVEL_AND},
    {"==", LEVEL_COMPARISON, OPERATION_EQUAL},
    {"!=", LEVEL_COMPARISON, OPERATION_UNEQUAL},
    {"<", LEVEL_COMPARISON, OPERATION_LESS},
    {"<=", LEVEL_COMPARISON, OPERATION_LESS_OR_EQUAL},
    {">", LEVEL_COMPARISON, OPERATION_GREATER},
    {">=", LEVEL_COMPARISON, OPERATION_GREATER_OR_EQUAL},
    {"in", LEVEL_COMPARISON, OPERATION_IN},
    {"not", LEVEL_COMPARISON, OPERATION_NOT_IN},
    {"+", LEVEL_SUM, OPERATION_ADD},
    {"-", LEVEL_SUM, OPERATION_SUBTRACT},
    {"~", LEVEL_JOIN, OPERATION_JOIN},
    {"*", LEVEL_PRODUCT, OPERATION_MULTIPLY},
    {"/", LEVEL_PRODUCT, OPERATION_DIVIDE},
    {"//", LEVEL_PRODUCT, OPERATION_FLOOR_DIVIDE},
    {"%", LEVEL_PRODUCT, OPERATION_MODULO},
};

static struct node *literal(struct parser *parser, struct value value)
{
    struct node *node = parser_node(parser, NODE_LITERAL, NULL, NULL);
    node->value = value;
    return node;
}

static struct node *parse_name(struct parser *parser)
{
    struct text_span name = parser_expect_name(parser);
    bool is_true = span_is(name, "true") || span_is(name, "True");
    if (is_true || span_is(name, "false") || span_is(name, "False")) {
        return literal(parser, value_boolean(is_true));
    }
    if (span_is(name, "none") || span_is(name, "None")) {
        return literal(parser, (struct value){VALUE_NONE});
    }
    return parser_variable(parser, name);
}

/* After the opening bracket of a list or a mapping. */
static struct node *parse_collection(struct parser *parser, enum node_kind kind, const char *closer)
{
    struct node *node = parser_node(parser, kind, NULL, NULL);
    node->value = value_empty_list(VALUE_LIST);
    for (struct node **end = node->parts; parser_has_item(parser, closer, end == node->parts);
         end = &(*end)->next) {
        *end = parse_expression(parser);
        if (kind == NODE_DICT) {
            parser_expect(parser, ":");
            end = &(*end)->next;
            *end = parse_expression(parser);
        }
    }
    return node;
}

static struct node *parse_primary(struct parser *parser)
{
    if (parser->current.kind == LEXEME_NAME) {
        return parse_name(parser);
    }
    if (parser->current.kind == LEXEME_LITERAL) {
        struct value value = parser_advance(parser).value;
        while (value.kind == VALUE_STRING && parser->current.value.kind == VALUE_STRING) {
            value = value_concatenate(parser->sandbox, value, parser_advance(parser).value);
        }
        value.spare = NULL; /* a rendering must not grow into the template's memory */
        return literal(parser, value);
    }
    if (parser_accept(parser, "[")) {
        return parse_collection(parser, NODE_SEQUENCE, "]");
    }
    if (parser_accept(parser, "{")) {
        return parse_collection(parser, NODE_DICT, "}");
    }
    if (!parser_accept(parser, "(")) {
        parser_fail(parser, "a value");
    }
    struct node *inner = lexeme_is(&parser->current, ")")
                             ? literal(parser, value_empty_list(VALUE_TUPLE))
                             : parse_tuple(parser, true);
    parser_expect(parser, ")");
    return inner;
}

/* After the opening parenthesis. */
static struct node *parse_arguments(struct parser *parser)
{
    struct node *first = NULL;
    size_t count = 0;
    bool named = false;
    for (struct node **end = &first; parser_has_item(parser, ")", count == 0);
         end = &(*end)->next) {
        if (++count > ARGUMENT_LIMIT) {
            sandbox_fail(parser->sandbox, "a call has more than %d arguments", ARGUMENT_LIMIT);
        }
        struct text_span keyword = {0};
        named = named || lexeme_is(&parser->following, "=");
        if (named) {
            keyword = parser_expect_name(parser);
            parser_expect(parser, "=");
        }
        *end = parse_expression(parser);
        (*end)->keyword = keyword;
    }
    return first;
}

/* As in Jinja, one that is missing fails only the renderings that reach it. Published templates
 * have branches that Python cannot run either, such as a list's append, which its sandbox forbids.
 */
static void find_builtin(struct node *node, enum builtin_kind kind, struct text_span name)
{
    node->builtin = builtin_find(kind, name);
    if (node->builtin == NULL) {
        node->kind = NODE_MISSING;
        node->value = value_string(name);
        node->missing_kind = kind;
    }
}

static struct node *parse_after_dot(struct parser *parser, struct node *subject)
{
    if (parser->current.value.kind == VALUE_INTEGER) {
        return parser_node(parser, NODE_SUBSCRIPT, subject, parse_primary(parser));
    }
    struct text_span name = parser_expect_name(parser);
    struct node *node = parser_node(parser, NODE_ATTRIBUTE, subject, NULL);
    node->value = value_string(name);
    if (parser_accept(parser, "(")) {
        bool of_dict = builtin_find(BUILTIN_DICT_METHOD, name) != NULL;
        node->kind = NODE_METHOD;
        node->value = (struct value){of_dict ? VALUE_DICT : VALUE_STRING};
        find_builtin(node, of_dict ? BUILTIN_DICT_METHOD : BUILTIN_STRING_METHOD, name);
        node->parts[1] = parse_arguments(parser);
    }
    return node;
}

static struct node *parse_bound(struct parser *parser)
{
    bool left_out = lexeme_is(&parser->current, ":") || lexeme_is(&parser->current, "]");
    return left_out ? literal(parser, (struct value){VALUE_NONE}) : parse_expression(parser);
}

static struct node *parse_in_brackets(struct parser *parser, struct node *subject)
{
    struct node *node = parser_node(parser, NODE_SUBSCRIPT, subject, parse_bound(parser));
    if (parser_accept(parser, ":")) {
        node->kind = NODE_SLICE;
        node->parts[2] = parse_bound(parser);
        parser_accept(parser, ":");
        node->parts[3] = parse_bound(parser);
    }
    parser_expect(parser, "]");
    return node;
}

static struct node *parse_postfixes(struct parser *parser, struct node *node)
{
    while (true) {
        if (parser_accept(parser, ".")) {
            node = parse_after_dot(parser, node);
        } else if (parser_accept(parser, "[")) {
            node = parse_in_brackets(parser, node);
        } else if (parser_accept(parser, "(")) {
            node = parser_node(parser, NODE_CALL, node, NULL);
            node->parts[1] = parse_arguments(parser);
        } else {
            return node;
        }
    }
}

static struct node *parse_builtin(struct parser *parser, enum builtin_kind kind,
                                  struct node *subject)
{
    struct text_span name = parser_expect_name(parser);
    struct node *node = parser_node(parser, NODE_BUILTIN, subject, NULL);
    find_builtin(node, kind, name);
    if (parser_accept(parser, "(")) {
        node->parts[1] = parse_arguments(parser);
    } else if (kind == BUILTIN_TEST && node->builtin != NULL &&
               node->builtin->parameters[0] != NULL) {
        node->parts[1] = parse_postfixes(parser, parse_primary(parser));
    }
    return node;
}

struct node *parse_filter(struct parser *parser, struct node *subject)
{
    return parse_builtin(parser, BUILTIN_FILTER, subject);
}

static struct node *parse_signed(struct parser *parser)
{
    bool negative = parser_accept(parser, "-");
    if (!negative && !parser_accept(parser, "+")) {
        return parse_postfixes(parser, parse_primary(parser));
    }
    sandbox_enter(parser->sandbox);
    struct node *node = parser_node(parser, NODE_OPERATION, literal(parser, value_integer(0)),
                                    parse_signed(parser));
    sandbox_leave(parser->sandbox);
    node->operation = negative ? OPERATION_SUBTRACT : OPERATION_ADD;
    return node;
}

static struct node *parse_unary(struct parser *parser)
{
    struct node *node = parse_signed(parser);
    while (true) {
        if (parser_accept(parser, "|")) {
            node = parse_filter(parser, node);
        } else if (parser_accept(parser, "is")) {
            bool negated = parser_accept(parser, "not");
            node = parse_builtin(parser, BUILTIN_TEST, node);
            node = negated ? parser_node(parser, NODE_NOT, node, NULL) : node;
        } else if (lexeme_is(&parser->current, "**")) {
            sandbox_fail(parser->sandbox, "the operator ** is not supported");
        } else {
            return node;
        }
    }
}

static const struct infix *accept_infix(struct parser *parser, enum level level)
{
    for (const struct infix *infix = INFIXES; infix < INFIXES + COUNT_OF(INFIXES); infix++) {
        if (infix->level == level && parser_accept(parser, infix->word)) {
            if (infix->operation == OPERATION_NOT_IN) {
                parser_expect(parser, "in");
            }
            return infix;
        }
    }
    return NULL;
}

static struct node *parse_level(struct parser *parser, enum level level)
{
    if (level == LEVEL_UNARY) {
        return parse_unary(parser);
    }
    sandbox_enter(parser->sandbox);
    struct node *node = level == LEVEL_COMPARISON && parser_accept(parser, "not")
                            ? parser_node(parser, NODE_NOT, parse_level(parser, level), NULL)
                            : parse_level(parser, level + 1);
    struct node *compared = NULL; /* a < b < c means a < b and b < c */
    for (const struct infix *infix = accept_infix(parser, level); infix != NULL;
         infix = accept_infix(parser, level)) {
        enum node_kind kind = level == LEVEL_OR    ? NODE_OR
                              : level == LEVEL_AND ? NODE_AND
                                                   : NODE_OPERATION;
        struct node *joined = parser_node(parser, kind, compared != NULL ? compared : node, NULL);
        joined->operation = infix->operation;
        joined->parts[1] = parse_level(parser, level + 1);
        node = compared != NULL ? parser_node(parser, NODE_AND, node, joined) : joined;
        compared = level == LEVEL_COMPARISON ? joined->parts[1] : NULL;
    }
    sandbox_leave(parser->sandbox);
    return node;
}

struct node *parse_expression(struct parser *parser)
{
    sandbox_enter(parser->sandbox);
    struct node *node = parse_level(parser, LEVEL_OR);
    while (parser_accept(parser, "if")) {
        node = parser_node(parser, NODE_CHOICE, parse_level(parser, LEVEL_OR), node);
        node->parts[2] = parser_accept(parser, "else") ? parse_expression(parser)
                                                       : literal(parser, (struct value){0});
    }
    sandbox_leave(parser->sandbox);
    return node;
}

static struct node *parse_tuple_item(struct parser *parser, bool choice)
{
    return choice ? parse_expression(parser) : parse_level(parser, LEVEL_OR);
}

struct node *parse_tuple(struct parser *parser, bool choice)
{
    struct node *item = parse_tuple_item(parser, choice);
    if (!lexeme_is(&parser->current, ",")) {
        return item;
    }
    struct node *tuple = parser_node(parser, NODE_SEQUENCE, item, NULL);
    tuple->value = value_empty_list(VALUE_TUPLE);
    while (parser_accept(parser, ",") && !lexeme_is(&parser->current, ")")) {
        item->next = parse_tuple_item(parser, choice);
        item = item->next;
    }
    return tuple;
}
