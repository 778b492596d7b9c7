/* Filters, tests, methods and global functions. Each is a row of a table. */
#ifndef WEIR_TEMPLATE_BUILTIN_H
#define WEIR_TEMPLATE_BUILTIN_H

#include "server/template/value.h"

enum builtin_kind {
    BUILTIN_FILTER,
    BUILTIN_TEST,
    BUILTIN_STRING_METHOD,
    BUILTIN_DICT_METHOD,
    BUILTIN_FUNCTION,
};

enum {
    BUILTIN_PARAMETER_LIMIT = 4,
    ARGUMENT_LIMIT = 32,
};

/* Those given by position come first, and have an undefined key. */
struct arguments {
    const struct entry *items;
    size_t count;
};

struct call {
    struct sandbox *sandbox;
    int64_t now_s;
    struct value subject; /* before the bar, the dot or `is` */
    struct arguments arguments;
    /* Set by builtin_call. A parameter that was left out is undefined. */
    int variant;
    struct value parameters[BUILTIN_PARAMETER_LIMIT];
};

struct builtin {
    const char *name; /* NULL ends a table */
    struct value (*function)(const struct call *call);
    const char
        *parameters[BUILTIN_PARAMETER_LIMIT]; /* {"*"} leaves the arguments to the function */
    int variant;                              /* for a function that serves several rows */
};

/* NULL when there is none of that name. */
const struct builtin *builtin_find(enum builtin_kind kind, struct text_span name);

/* Fails, naming it, when there is none. */
const struct builtin *builtin_need(struct sandbox *sandbox, enum builtin_kind kind,
                                   struct text_span name);

_Noreturn void builtin_refuse(struct sandbox *sandbox, enum builtin_kind kind,
                              struct text_span name);

struct value builtin_call(const struct builtin *builtin, struct call call);

extern const struct builtin STRING_FILTERS[];
extern const struct builtin STRING_METHODS[];
extern const struct builtin COLLECTION_FILTERS[];
extern const struct builtin DICT_METHODS[];
extern const struct builtin CONVERSION_FILTERS[];
extern const struct builtin PREDICATES[];
extern const struct builtin FUNCTIONS[];

#endif
