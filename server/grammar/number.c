/* Ranges of numbers, as automata that compare digit by digit. */
#include "server/grammar/nfa.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    DIGITS_SIZE = 352 /* the least double has 17 digits after 323 zeros */
};

/* Not negative, and written without its point. */
struct decimal {
    char digits[DIGITS_SIZE];
    int whole_length;
    int length; /* without zeros at the end of the fraction */
};

struct builder {
    struct nfa nfa;
    bool whole;
    int32_t end;
    int32_t any_fraction; /* more digits, or the end */
    int32_t
        any_rest[DIGITS_SIZE]; /* by the digits that the whole part still lacks; 0 if not made */
};

/* The shortest spelling that reads back. Reading rounds monotonically, so whatever lies within the
 * spelt bounds is read as a double within the true ones. */
static struct decimal spell(double value)
{
    struct decimal decimal = {0};
    int places = value == floor(value) ? 0 : MAX(1, DBL_DIG - 1 - (int)floor(log10(value)));
    do {
        decimal.length = snprintf(decimal.digits, DIGITS_SIZE, "%.*f", places++, value);
    } while (strtod(decimal.digits, NULL) != value);
    decimal.whole_length = (int)strcspn(decimal.digits, ".");
    if (decimal.whole_length < decimal.length) {
        char *point = decimal.digits + decimal.whole_length;
        memmove(point, point + 1, (size_t)(decimal.length-- - decimal.whole_length));
    }
    while (decimal.length > decimal.whole_length && decimal.digits[decimal.length - 1] == '0') {
        decimal.length--;
    }
    return decimal;
}

/* The end, or a point and then `fraction`. */
static int32_t after_whole_part(struct builder *builder, int32_t end, int32_t fraction)
{
    struct nfa *nfa = &builder->nfa;
    return builder->whole ? end : nfa_either(nfa, end, nfa_range(nfa, '.', '.', fraction));
}

static int32_t any_rest(struct builder *builder, int lacking)
{
    if (lacking < 0) {
        return builder->any_fraction;
    }
    if (builder->any_rest[lacking] == 0) {
        int32_t digit = nfa_range(&builder->nfa, '0', '9', any_rest(builder, lacking - 1));
        builder->any_rest[lacking] =
            lacking > 0 ? digit : after_whole_part(builder, builder->end, digit);
    }
    return builder->any_rest[lacking];
}

/* A number with `whole_length` digits before its point, from digit `at` on. A bound is given while
 * the digits so far equal its own. */
static int32_t digits_from(struct builder *builder, int at, int whole_length,
                           const struct decimal *low, const struct decimal *high)
{
    struct nfa *nfa = &builder->nfa;
    low = low != NULL && at < low->length ? low : NULL;
    if (low == NULL && high == NULL && at > 0) {
        return any_rest(builder, whole_length - at);
    }
    if (high != NULL && at >= high->length) {
        int32_t zeros = nfa_range_loop(nfa, '0', '0', builder->end);
        return at > whole_length
                   ? zeros
                   : after_whole_part(builder, builder->end, nfa_range(nfa, '0', '0', zeros));
    }
    int32_t first = low != NULL ? low->digits[at] : '0' + (at == 0);
    int32_t last = high != NULL ? high->digits[at] : '9';
    int32_t digit = nfa_range(nfa, first + (low != NULL), last - (high != NULL),
                              any_rest(builder, whole_length - at - 1));
    bool bounds_agree = low != NULL && high != NULL && first == last;
    if (low != NULL) {
        int32_t rest = digits_from(builder, at + 1, whole_length, low, bounds_agree ? high : NULL);
        digit = nfa_either(nfa, digit, nfa_range(nfa, first, first, rest));
    }
    if (high != NULL && !bounds_agree) {
        int32_t rest = digits_from(builder, at + 1, whole_length, NULL, high);
        digit = nfa_either(nfa, digit, nfa_range(nfa, last, last, rest));
    }
    int32_t end = low == NULL ? builder->end : NFA_NOTHING;
    if (at == whole_length) {
        return after_whole_part(builder, end, digit);
    }
    return at > whole_length ? nfa_either(nfa, end, digit) : digit;
}

static int32_t magnitudes(struct builder *builder, double least, double most)
{
    struct nfa *nfa = &builder->nfa;
    if (least > most || isinf(least)) {
        return NFA_NOTHING;
    }
    struct decimal low = spell(least);
    struct decimal high = isinf(most) ? low : spell(most);
    int32_t start = NFA_NOTHING;
    for (int length = low.whole_length; length <= high.whole_length; length++) {
        int32_t digits = digits_from(builder, 0, length, length == low.whole_length ? &low : NULL,
                                     length == high.whole_length && !isinf(most) ? &high : NULL);
        start = nfa_either(nfa, start, digits);
    }
    if (isinf(most)) {
        int32_t longer = nfa_range_loop(nfa, '0', '9', any_rest(builder, low.whole_length));
        start = nfa_either(nfa, start, nfa_range(nfa, '1', '9', longer));
    }
    return start;
}

/* Up to 199, which leaves room for the digits before it within a double. */
static int32_t exponent(struct nfa *nfa, int32_t end)
{
    int32_t one_digit = nfa_range(nfa, '0', '9', end);
    int32_t two_digits = nfa_range(nfa, '0', '9', one_digit);
    int32_t digits = nfa_either(nfa, nfa_either(nfa, one_digit, two_digits),
                                nfa_range(nfa, '1', '1', two_digits));
    int32_t plus = nfa_range(nfa, '+', '+', digits);
    int32_t rest = nfa_either(nfa, nfa_either(nfa, plus, digits), nfa_range(nfa, '-', '-', digits));
    int32_t small = nfa_range(nfa, 'e', 'e', rest);
    return nfa_either(nfa, small, nfa_range(nfa, 'E', 'E', rest));
}

void number_compile(double least, double most, bool whole, struct automaton *automaton,
                    struct compilation *compilation)
{
    struct builder builder = {nfa_create(compilation), whole};
    struct nfa *nfa = &builder.nfa;
    least = whole ? ceil(least) : least;
    most = whole ? floor(most) : most;
    /* Only beside so large a bound can a number have digits enough to overflow. */
    most = least > sqrt(DBL_MAX) ? fmin(most, DBL_MAX) : most;
    least = most < -sqrt(DBL_MAX) ? fmax(least, -DBL_MAX) : least;
    builder.end = nfa_add(nfa, (struct nfa_node){NFA_AT_END, NFA_MATCH});
    /* An exponent keeps a number within these bounds, and no others. */
    if (!whole && (least == 0 || isinf(least)) && (most == 0 || isinf(most))) {
        builder.end = nfa_either(nfa, builder.end, exponent(nfa, builder.end));
    }
    builder.any_fraction = nfa_range_loop(nfa, '0', '9', builder.end);
    int32_t start = magnitudes(&builder, least > 0 ? least : 0, most == 0 ? 0 : most);
    if (least < 0) {
        int32_t negative = magnitudes(&builder, most < 0 ? -most : 0, -least);
        start = nfa_either(nfa, start, nfa_range(nfa, '-', '-', negative));
    }
    nfa_finish(nfa, start, automaton);
}

/* The state is the remainder of the digits so far. */
void number_keep_multiples(struct automaton *automaton, int32_t step,
                           struct compilation *compilation)
{
    struct automaton multiples = {0};
    for (int32_t rest = 0; rest < step && compilation_charge(compilation, 10 * sizeof(struct edge));
         rest++) {
        automaton_add_state(&multiples, rest == 0);
        automaton_add_edge(&multiples, (struct range){'-', '-'}, rest);
        for (int32_t digit = 0; digit < 10; digit++) {
            automaton_add_edge(&multiples, (struct range){'0' + digit, '0' + digit},
                               (10 * rest + digit) % step);
        }
    }
    automaton_narrow(automaton, &multiples, false, compilation);
    automaton_free(&multiples);
}
