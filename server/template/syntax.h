/* A compiled template: a tree of nodes, read-only once parsed. */
#ifndef WEIR_TEMPLATE_SYNTAX_H
#define WEIR_TEMPLATE_SYNTAX_H

#include "server/template/builtin.h"
#include "server/template/operators.h"

/* After each kind, what its `parts` are. One that ends in "..." is a chain, linked by `next`. */
enum node_kind {
    NODE_LITERAL,
    NODE_VARIABLE,
    NODE_SEQUENCE,  /* items...; `value` is the empty list or tuple */
    NODE_DICT,      /* keys and values in turn... */
    NODE_ATTRIBUTE, /* subject; `value` is the name */
    NODE_SUBSCRIPT, /* subject, key */
    NODE_SLICE,     /* subject, start, stop, step */
    NODE_CALL,      /* function or macro, arguments... */
    NODE_BUILTIN,   /* subject, arguments...: a filter or a test */
    NODE_METHOD,    /* subject, arguments...; `value` is the empty kind of subject that has it */
    NODE_MISSING,   /* subject, arguments...: a filter, test or method; `value` is its name */
    NODE_OPERATION, /* left, right */
    NODE_AND,       /* left, right */
    NODE_OR,        /* left, right */
    NODE_NOT,       /* operand */
    NODE_CHOICE,    /* condition, then, else */
    NODE_CAPTURE,   /* statements..., whose output is the value */

    NODE_OUTPUT, /* expression */
    NODE_IF,     /* condition, statements..., else statements... */
    NODE_FOR,    /* target, items, statements..., condition, else statements... */
    NODE_SET,    /* target, expression */
    NODE_MACRO,  /* parameters..., statements...; a parameter's part is its default */
    NODE_BREAK,
    NODE_CONTINUE,
};

enum {
    NODE_PART_LIMIT = 5,
    LOOP_VARIABLE = 0,
};

struct node {
    enum node_kind kind;
    int line;
    struct node *parts[NODE_PART_LIMIT];
    struct node *next;
    struct value value;       /* a literal's; a variable's or a macro's name */
    struct text_span keyword; /* of an argument that is given by name */
    size_t variable;          /* index into the template's names */
    enum operation operation;
    const struct builtin *builtin;
    enum builtin_kind missing_kind;
};

struct template
{
    struct sandbox sandbox; /* holds all the rest */
    const struct node *statements;
    struct dict *names; /* of the variables, each with its index as the value */
};

/* Fills in `statements` and `names`, or fails in the template's sandbox. */
void template_parse(struct template *compiled, const char *source);

#endif
